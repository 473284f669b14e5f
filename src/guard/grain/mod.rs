//! Finds sums, averages and counts that a join multiplies.
//!
//! A relation's grain is what identifies its rows. Keys, equalities and groupings each say that
//! some values fix others. An aggregate is right if the rows that it adds up, with its groups, fix
//! a row of everything else in the join. Subqueries, CTEs and views are followed down to tables.

mod from;
mod model;
mod scope;
mod verdict;

use sqlparser::ast::{
    BinaryOperator, Cte, Distinct, Expr, Function, GroupByExpr, OrderBy, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, Statement, WindowType,
};

use self::model::{Attribute, AttributeFacts, GrainModel, RowSource};
use self::scope::{Grain, GrainScope};
use self::verdict::{AggregateKind, AggregateUse};
use super::calls::{OwnParts, arguments, is_distinct, name_of};
use super::limit::{self, is_aggregate};
use super::outline::{grouping_keys, output_name};
use super::tables::Tables;
use super::{CheckedSql, Guard, Warning};
use crate::sql::catalog::Catalog;
use crate::sql::outline::Derivation;

/// Bounds on the work for one statement. A CTE is followed anew wherever it is used.
const MAX_QUERIES: usize = 200;
const MAX_ATTRIBUTES: usize = 100_000;
const MAX_RULES: usize = 1500;
const MAX_AGGREGATES: usize = 60;
const MAX_JOINED_ROWS: usize = 40;
/// The most warnings that a card gets of this kind.
const MAX_WARNINGS: usize = 3;

/// The CTEs that a name can mean, outermost first.
type Ctes = [Cte];

/// The work on one statement.
struct Analysis<'a> {
    guard: &'a Guard,
    tables: &'a Tables,
    keys: &'a Catalog,
    model: GrainModel,
    warnings: Vec<Warning>,
    queries: usize,
    aggregates: usize,
    /// Whether a name was met that is no visible table's.
    met_unknown_table: bool,
}

impl Guard {
    /// Adds the warnings about double counting. `keys` is the visible catalog, with any keys that
    /// the team has added to it.
    pub fn with_grain_warnings(&self, mut sql: CheckedSql, keys: &Catalog) -> CheckedSql {
        let Some(tables) = &self.tables else {
            return sql;
        };
        let found = self.inspect(&sql, |statement| {
            let mut analysis = Analysis {
                guard: self,
                tables,
                keys,
                model: GrainModel::default(),
                warnings: Vec::new(),
                queries: 0,
                aggregates: 0,
                met_unknown_table: false,
            };
            if let Statement::Query(query) = statement {
                analysis.query(query, "the query", &[], Vec::new());
            }
            analysis.warnings
        });
        let mut found = found.unwrap_or_default();
        found.sort_by_key(|warning| !warning.is_double_count());
        // Sums whose groups overlap have no total, in a sentence or in a stack of bars.
        let columns = sql.facts.outline.columns.iter_mut();
        let overlaps = found.iter().any(|warning| overlap_in(warning).is_some());
        for column in columns.filter(|own| overlaps && own.derivation == Derivation::Additive) {
            column.derivation = Derivation::Computed;
        }
        // One doubt is enough, and none is needed beside a join that has no condition at all.
        let warnings = &mut sql.facts.warnings;
        for warning in found {
            let is_a_doubt = matches!(warning, Warning::UncheckedJoin { .. });
            let is_news = !warnings.contains(&warning) && (!is_a_doubt || warnings.is_empty());
            if is_news && warnings.len() < MAX_WARNINGS {
                warnings.push(warning);
            }
        }
        sql
    }
}

impl Analysis<'_> {
    /// `outer` holds the relations that a lateral subquery sees.
    fn query(&mut self, query: &Query, label: &str, ctes: &Ctes, outer: Vec<Grain>) -> Grain {
        self.queries += 1;
        let (attributes, _) = self.model.size();
        if self.queries > MAX_QUERIES || attributes > MAX_ATTRIBUTES {
            return self.unknown(label);
        }
        let own_ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        let all_ctes: Vec<Cte>;
        let mut ctes = ctes;
        if query.with.is_some() {
            all_ctes = ctes.iter().chain(own_ctes).cloned().collect();
            ctes = &all_ctes;
        }
        let grain = match &*query.body {
            SetExpr::Select(select) => {
                let scope = GrainScope::within(outer);
                self.select(select, query.order_by.as_ref(), label, ctes, scope)
            }
            body => self.combination(body, label, ctes),
        };
        if limit::written(query) == Some(1) {
            return self.one_row(grain, label);
        }
        grain
    }

    /// A UNION and its like, whose branches are each judged by themselves.
    fn combination(&mut self, body: &SetExpr, label: &str, ctes: &Ctes) -> Grain {
        let mut branches = Vec::new();
        let mut pending = vec![body];
        while let Some(branch) = pending.pop() {
            let grain = match branch {
                SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([&**right, &**left]);
                    continue;
                }
                SetExpr::Select(select) => {
                    self.select(select, None, label, ctes, GrainScope::default())
                }
                SetExpr::Query(query) => self.query(query, label, ctes, Vec::new()),
                _ => continue,
            };
            branches.push(grain);
        }
        if let (SetExpr::Query(_), Some(grain)) = (body, branches.first()) {
            return grain.clone();
        }
        let mut grain = self.unknown(label);
        let row = grain.rows[0];
        let names = branches
            .first()
            .into_iter()
            .flat_map(|first| &first.columns);
        for (at, (name, _)) in names.enumerate() {
            let column = self.model.add_column(row);
            if let Some(repeats) = branches
                .iter()
                .find_map(|branch| self.repetition_in(branch, at))
            {
                let mark = self.model.add(AttributeFacts {
                    source: Some(RowSource {
                        repeats: Some(repeats),
                        ..RowSource::default()
                    }),
                    ..AttributeFacts::default()
                });
                self.model.facts_mut(column).amounts_of.push(mark);
            }
            grain.columns.push((name.clone(), column));
        }
        if let SetExpr::SetOperation {
            op, set_quantifier, ..
        } = body
            && (*op != SetOperator::Union || *set_quantifier != SetQuantifier::All)
        {
            let key = grain.columns.iter().map(|(_, column)| *column).collect();
            self.model.add_key(key, row);
        }
        grain
    }

    /// What would be counted twice in a sum of a branch's column, if anything surely would.
    fn repetition_in(&self, branch: &Grain, column: usize) -> Option<[String; 2]> {
        let amounts_of = self
            .model
            .facts(branch.columns.get(column)?.1)
            .amounts_of
            .clone();
        let (_, rules) = self.model.size();
        if branch.rows.len() < 2
            || amounts_of.is_empty()
            || column >= MAX_AGGREGATES
            || rules > MAX_RULES / 5
        {
            return None;
        }
        let sum = AggregateUse {
            call: String::new(),
            kind: AggregateKind::Sum,
            amounts_of,
            groups: &[],
            rows: &branch.rows,
        };
        match sum.judge(&self.model)? {
            Warning::MultipliedSum { one, many, .. } => Some([one, many]),
            _ => None,
        }
    }

    fn select(
        &mut self,
        select: &Select,
        order_by: Option<&OrderBy>,
        label: &str,
        ctes: &Ctes,
        mut scope: GrainScope,
    ) -> Grain {
        for from in &select.from {
            self.join(from, &mut scope, ctes);
        }
        if let Some(condition) = &select.selection {
            scope.assume(condition, None, &mut self.model);
        }
        let mut groups = Vec::new();
        for key in grouping_keys(select) {
            groups.push(scope.attribute(key, &mut self.model));
        }
        let mut parts = OwnParts::of(&select.projection);
        parts.add(&select.having);
        parts.add(&order_by.cloned());
        parts.add(&select.selection);
        for subquery in &parts.subqueries {
            self.query(subquery, "a subquery", ctes, Vec::new());
        }
        let windows = Vec::from_iter(parts.calls.extract_if(.., |call| call.over.is_some()));
        parts.calls.retain(is_aggregate);
        let earlier_warnings = self.warnings.len();
        for call in &parts.calls {
            self.judge(call, &groups, &mut scope);
        }
        for call in windows
            .iter()
            .filter(|_| parts.calls.is_empty() && groups.is_empty())
        {
            self.judge(call, &[], &mut scope);
        }
        let repeats = self.warnings[earlier_warnings..]
            .iter()
            .find_map(overlap_in);

        let has_groups =
            !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let group_row =
            (has_groups || !parts.calls.is_empty()).then(|| self.keyed_row(groups, label));
        if let Some(row) = group_row
            && let Some(source) = &mut self.model.facts_mut(row).source
        {
            source.repeats = repeats;
        }
        let mut grain = self.outputs(select, group_row, &mut scope);
        if let Some(condition) = &select.qualify {
            self.assume_ranked(condition, &grain, &mut scope);
        }
        match &select.distinct {
            Some(Distinct::Distinct) => {
                let key = grain.columns.iter().map(|(_, column)| *column).collect();
                grain.rows = vec![self.keyed_row(key, label)];
            }
            Some(Distinct::On(keys)) => {
                let key: Vec<_> = keys
                    .iter()
                    .map(|key| scope.attribute(key, &mut self.model))
                    .collect();
                for &row in &grain.rows {
                    self.model.add_key(key.clone(), row);
                }
            }
            Some(Distinct::All) | None => {}
        }
        grain
    }

    /// The select list's columns. `group_row` is present if the rows have been grouped.
    fn outputs(
        &mut self,
        select: &Select,
        group_row: Option<Attribute>,
        scope: &mut GrainScope,
    ) -> Grain {
        let mut grain = Grain {
            rows: group_row.map_or_else(|| scope.rows(), |row| vec![row]),
            ..Grain::default()
        };
        for item in &select.projection {
            let expr = match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => expr,
                _ => {
                    for relation in scope
                        .relations
                        .iter()
                        .filter(|relation| is_starred(item, relation))
                    {
                        grain.columns.extend(relation.columns.iter().cloned());
                        grain.is_open |= relation.is_open;
                    }
                    continue;
                }
            };
            let calls = OwnParts::of(expr).calls;
            let column = match group_row {
                _ if calls.iter().any(|call| call.over.is_some()) => {
                    self.window(expr, &grain.rows, scope)
                }
                Some(row) if calls.iter().any(is_aggregate) => {
                    let column = self.total_of(row);
                    if self.picks_a_key(expr, scope) {
                        self.model.add_key(vec![column], row);
                    }
                    column
                }
                _ => scope.attribute(expr, &mut self.model),
            };
            if let Some(row) = group_row {
                self.model.add_rule(vec![row], column);
            }
            grain
                .columns
                .push((output_name(item).unwrap_or_default(), column));
        }
        grain
    }

    /// Whether it is the highest or lowest id of one table's group, which no other group can have.
    fn picks_a_key(&mut self, expr: &Expr, scope: &mut GrainScope) -> bool {
        let Expr::Function(call) = expr else {
            return false;
        };
        let argument = arguments(call).next();
        let column = argument.and_then(|own| scope.column(own, &mut self.model));
        ["min", "max"].contains(&name_of(call).as_str())
            && scope.rows().len() == 1
            && column.is_some_and(|column| self.model.facts(column).is_unique)
    }

    /// An aggregate's column. A grand total is meant to stand beside each row that it is joined to,
    /// so it carries no row's amount.
    fn total_of(&mut self, group_row: Attribute) -> Attribute {
        let column = self.model.add_column(group_row);
        let source = self.model.facts(group_row).source.as_ref();
        if source.is_some_and(|source| source.key_parts.is_empty()) {
            self.model.facts_mut(column).amounts_of.clear();
        }
        column
    }

    /// A row's number within its partition is a key, which `WHERE number = 1` then uses.
    fn window(&mut self, expr: &Expr, rows: &[Attribute], scope: &mut GrainScope) -> Attribute {
        let column = self.model.add(AttributeFacts::default());
        self.model.add_rule(rows.to_vec(), column);
        if let Expr::Function(call) = expr
            && name_of(call) == "row_number"
            && let Some(WindowType::WindowSpec(window)) = &call.over
        {
            let partition = window.partition_by.iter();
            let mut key: Vec<_> = partition
                .map(|part| scope.attribute(part, &mut self.model))
                .collect();
            key.push(column);
            self.model.facts_mut(column).is_row_number = true;
            for &row in rows {
                self.model.add_rule(key.clone(), row);
            }
        }
        column
    }

    /// `QUALIFY row_number() OVER (…) = 1`, or the same by the number's alias.
    fn assume_ranked(&mut self, condition: &Expr, grain: &Grain, scope: &mut GrainScope) {
        let Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            ..
        } = condition
        else {
            return;
        };

        let number = match &**left {
            Expr::Identifier(alias) => grain.column(&alias.value),
            other => Some(self.window(other, &grain.rows, scope)),
        };
        if let Some(number) = number {
            self.model.add_rule(Vec::new(), number);
        }
    }

    /// New rows, one for each value of the key.
    fn keyed_row(&mut self, key: Vec<Attribute>, label: &str) -> Attribute {
        let row = self.model.add_row(label.to_owned());
        for &part in &key {
            self.model.add_rule(vec![row], part);
        }
        self.model.add_key(key, row);
        row
    }

    /// A query that ends with `LIMIT 1`.
    fn one_row(&mut self, mut grain: Grain, label: &str) -> Grain {
        let row = self.keyed_row(Vec::new(), label);
        for (_, column) in &mut grain.columns {
            *column = self.total_of(row);
        }
        grain.rows = vec![row];
        grain
    }

    fn judge(&mut self, call: &Function, groups: &[Attribute], scope: &mut GrainScope) {
        let kind = match name_of(call).as_str() {
            _ if is_distinct(call) => return,
            "sum" | "total" => AggregateKind::Sum,
            "avg" => AggregateKind::Average,
            "count" | "count_big" => AggregateKind::Count,
            _ => return,
        };
        let rows = scope.rows();
        let mut amounts_of = Vec::new();
        for argument in arguments(call) {
            amounts_of.extend(scope.amounts_in(argument, &mut self.model));
        }
        let is_sound = |row: &Attribute| {
            let source = self.model.facts(*row).source.as_ref();
            rows.contains(row) && source.is_none_or(|source| source.repeats.is_none())
        };
        if rows.len() < 2 && amounts_of.iter().all(is_sound) {
            return;
        }
        let shown = call.to_string();
        self.aggregates += 1;
        let (_, rules) = self.model.size();
        if self.aggregates > MAX_AGGREGATES || rules > MAX_RULES || rows.len() > MAX_JOINED_ROWS {
            let table = "so large a query".to_owned();
            return self
                .warnings
                .push(Warning::UncheckedJoin { call: shown, table });
        }
        let aggregate = AggregateUse {
            call: shown,
            kind,
            amounts_of,
            groups,
            rows: &rows,
        };
        self.warnings.extend(aggregate.judge(&self.model));
    }
}

/// Whether `*` or `name.*` takes in this relation's columns.
fn is_starred(item: &SelectItem, relation: &Grain) -> bool {
    match item {
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
            let last = name.0.last().and_then(|part| part.as_ident());
            last.is_some_and(|last| last.value.eq_ignore_ascii_case(&relation.name))
        }
        SelectItem::Wildcard(_) => true,
        _ => false,
    }
}

fn overlap_in(warning: &Warning) -> Option<[String; 2]> {
    match warning {
        Warning::OverlappingGroups { one, many, .. } => Some([one.clone(), many.clone()]),
        _ => None,
    }
}
