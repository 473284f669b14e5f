//! Turns a statement's syntax tree and its bindings into a [`ResolvedQuery`].

use std::collections::{HashMap, HashSet};

use sqlparser::ast::{
    self, BinaryOperator, FromTable, GroupByExpr, GroupByWithModifier, LimitClause, OrderByKind,
    Select, SelectItem, SetExpr, SetOperator, SetQuantifier, Statement, TableWithJoins,
    UpdateTableFromKind,
};

use super::{
    Distinct, ExprId, Grouping, Limit, Operation, Output, Query, QueryId, Reads, RelationId,
    ResolvedQuery, SetOperation, Source,
};
use crate::sql::catalog::{Table, TableName};
use crate::sql::guard::bridge::Omissions;
use crate::sql::guard::calls::{arguments, name_of};
use crate::sql::guard::names::{Reading, Target};
use crate::sql::guard::rewrite::named_value;
use crate::sql::guard::tables::Tables;
use crate::sql::guard::tree::Node;
use crate::sql::guard::{Guard, limit, shape};

/// What is shared while a statement and the views under it are built.
pub(super) struct Builder<'a> {
    pub guard: &'a Guard,
    pub resolved: ResolvedQuery<'a>,
    pub known_expressions: HashMap<(Operation, Vec<ExprId>), ExprId>,
    /// Each view that has been met, with its definition once that has been built.
    pub views: HashMap<&'a TableName, Option<QueryId>>,
    /// How many views deep the work is.
    pub depth: usize,
    pub last_number: usize,
}

/// Builds one syntax tree: the statement's own, or a view's.
pub(super) struct TreeBuilder<'b, 'a> {
    pub shared: &'b mut Builder<'a>,
    pub reading: &'b Reading,
    pub omissions: Omissions,
    pub view: Option<&'a Table>,
    pub relations: HashMap<Node, RelationId>,
    pub ctes: HashMap<Node, QueryId>,
    pub expressions: HashMap<Node, ExprId>,
    /// Each column that has been named, in order.
    pub columns_named: Vec<ExprId>,
    /// The outputs that ORDER BY can name just now.
    pub outputs: Vec<ExprId>,
    /// The number of the SELECT that is being built.
    pub select: usize,
    /// Whether the tree has a clause that the guard does not understand. Only a view can have one.
    pub has_unknown_clause: bool,
}

/// `reading` must come from resolving the names of this same `statement`.
pub fn resolve<'a>(
    statement: &Statement,
    reading: &Reading,
    omissions: Omissions,
    guard: &'a Guard,
    tables: &'a Tables,
) -> ResolvedQuery<'a> {
    let mut builder = Builder::new(guard, tables);
    let mut tree = TreeBuilder::new(&mut builder, reading, omissions, None);
    let root = tree.statement(statement);
    tree.note_reads();
    ResolvedQuery {
        root,
        ..builder.resolved
    }
}

impl<'a> Builder<'a> {
    pub(super) fn new(guard: &'a Guard, tables: &'a Tables) -> Self {
        Self {
            guard,
            resolved: ResolvedQuery {
                tables,
                root: QueryId::default(),
                queries: Vec::new(),
                relations: Vec::new(),
                expressions: Vec::new(),
                reads: Reads::default(),
            },
            known_expressions: HashMap::new(),
            views: HashMap::new(),
            depth: 0,
            last_number: 0,
        }
    }
}

impl<'b, 'a> TreeBuilder<'b, 'a> {
    pub(super) fn new(
        shared: &'b mut Builder<'a>,
        reading: &'b Reading,
        omissions: Omissions,
        view: Option<&'a Table>,
    ) -> Self {
        Self {
            shared,
            reading,
            omissions,
            view,
            relations: HashMap::new(),
            ctes: HashMap::new(),
            expressions: HashMap::new(),
            columns_named: Vec::new(),
            outputs: Vec::new(),
            select: 0,
            has_unknown_clause: false,
        }
    }

    fn statement(&mut self, statement: &Statement) -> QueryId {
        let mut rows = Query::default();
        match statement {
            Statement::Query(query) => return self.query(query),
            Statement::Insert(insert) if let Some(source) = &insert.source => {
                return self.query(source);
            }
            Statement::Update(update) => {
                let others: &[TableWithJoins] = match &update.from {
                    Some(
                        UpdateTableFromKind::AfterSet(from) | UpdateTableFromKind::BeforeSet(from),
                    ) => from,
                    None => &[],
                };
                self.from([&update.table].into_iter().chain(others), &mut rows);
                rows.conditions = self.conditions(&update.selection);
                for assignment in &update.assignments {
                    let value = self.expression(&assignment.value);
                    rows.outputs.push(Output::unnamed(value));
                }
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                    &delete.from;
                self.from(from.iter().chain(delete.using.iter().flatten()), &mut rows);
                rows.conditions = self.conditions(&delete.selection);
            }
            _ => {}
        }
        self.add_query(rows)
    }

    pub(super) fn query(&mut self, query: &ast::Query) -> QueryId {
        self.has_unknown_clause |= shape::judge_query(query).is_err();
        let mut row_values = Vec::new();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            match named_value(cte) {
                Some(value)
                    if self
                        .reading
                        .bindings
                        .constant_values
                        .contains(&Node::of(value)) =>
                {
                    self.expression(value);
                }
                Some(value) => row_values.push(value),
                None => {
                    let id = self.query(&cte.query);
                    self.ctes.insert(Node::of(cte), id);
                }
            }
        }
        let outer_select = self.select;
        let mut built = match query.body.as_select() {
            Some(select) => self.select(select, &row_values),
            None => self.body(&query.body),
        };
        let outer_outputs = std::mem::take(&mut self.outputs);
        self.outputs.extend(built.values());
        if let Some(order_by) = &query.order_by {
            match &order_by.kind {
                OrderByKind::Expressions(terms) => {
                    for term in terms {
                        let key = self.expression(&term.expr);
                        built.order.push(self.by_position(key, &built));
                        built.makes_rows |= term.with_fill.is_some();
                    }
                }
                OrderByKind::All(_) => built.order = self.outputs.clone(),
            }
        }
        // The subqueries in a limit are read too.
        self.expressions_in(&query.limit_clause);
        self.expressions_in(&query.fetch);
        self.outputs = outer_outputs;
        self.select = outer_select;
        built.limit = self.limit_of(query);
        built.is_serialized = query.for_clause.is_some();
        self.add_query(built)
    }

    fn body(&mut self, body: &SetExpr) -> Query<'a> {
        let mut built = Query::default();
        match body {
            SetExpr::Select(select) => return self.select(select, &[]),
            SetExpr::Query(inner) => {
                let inner = self.query(inner);
                self.select_all(inner, &mut built);
            }
            SetExpr::SetOperation { .. } => return self.set_operation(body),
            SetExpr::Values(values) => {
                let cells = self.expressions_in(values);
                let value = self.add(Operation::Candidates, cells);
                built.outputs.push(Output::unnamed(value));
                built.has_inexact_outputs = true;
                built.makes_rows = true;
            }
            SetExpr::Table(table) => {
                if let Some(first) = table.schema_name.iter().chain(&table.table_name).next() {
                    return self.whole_table(first);
                }
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {}
        }
        built
    }

    /// Makes `outer` give the columns of `inner`, unchanged.
    fn select_all(&mut self, inner: QueryId, outer: &mut Query<'a>) {
        let relation = self.add_relation("", Source::Query(inner));
        outer.relations.push(relation);
        outer.has_inexact_outputs = self.shared.resolved[inner].has_inexact_outputs;
        for place in 0..self.shared.resolved[inner].outputs.len() {
            let value = self.add(Operation::Column(relation, place), Vec::new());
            let inner = &self.shared.resolved[inner].outputs[place];
            outer.outputs.push(Output {
                name: inner.name.clone(),
                value,
                ..*inner
            });
        }
    }

    /// A chain of one operator becomes one query, with a relation for each arm.
    fn set_operation(&mut self, body: &SetExpr) -> Query<'a> {
        let mut built = Query::default();
        let SetExpr::SetOperation {
            op, set_quantifier, ..
        } = body
        else {
            return built;
        };
        let mut arms = Vec::new();
        let mut first = body;
        while let SetExpr::SetOperation {
            left,
            op: own,
            set_quantifier: quantifier,
            right,
        } = first
            && (own, quantifier) == (op, set_quantifier)
        {
            arms.push(&**right);
            first = left;
        }
        arms.push(first);
        let mut selections = Vec::new();
        for arm in arms.into_iter().rev() {
            let mut query = stacker::maybe_grow(1 << 18, 1 << 22, || self.body(arm));
            if let SetExpr::Select(select) = arm
                && select.top.is_some()
            {
                query.limit.is_irregular = true;
            }
            let query = self.add_query(query);
            let mut selection = Query::default();
            self.select_all(query, &mut selection);
            selections.push(selection);
        }
        let by_name = matches!(
            set_quantifier,
            SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
        );
        let width = selections[0].outputs.len();
        let is_odd = |arm: &Query<'_>| arm.has_inexact_outputs || arm.outputs.len() != width;
        built.has_inexact_outputs = by_name || selections.iter().any(is_odd);
        built.relations = selections.iter().map(|arm| arm.relations[0]).collect();
        let rows = Vec::from_iter(
            built
                .relations
                .iter()
                .map(|&arm| self.add(Operation::Row(arm), Vec::new())),
        );
        let contributing_arms = match op {
            SetOperator::Except | SetOperator::Minus => &selections[..1],
            SetOperator::Union | SetOperator::Intersect => &selections[..],
        };
        for (place, output) in selections[0].outputs.iter().enumerate() {
            let value = match built.has_inexact_outputs {
                true => self.add(Operation::Candidates, rows.clone()),
                false => {
                    let arms = contributing_arms.iter().map(|arm| arm.outputs[place].value);
                    self.add(Operation::Combined, arms.collect())
                }
            };
            built.outputs.push(Output {
                name: output.name.clone(),
                value,
                ..*output
            });
        }
        built.set_operation = Some(SetOperation {
            operator: *op,
            keeps_duplicates: matches!(
                set_quantifier,
                SetQuantifier::All | SetQuantifier::AllByName
            ),
        });
        built
    }

    /// `named_values` are the `WITH value AS name` items that read this SELECT's rows.
    fn select(&mut self, select: &Select, named_values: &[&ast::Expr]) -> Query<'a> {
        self.has_unknown_clause |= shape::judge_clauses(select, self.shared.guard.dialect).is_err();
        let mut built = Query::default();
        self.from(&select.from, &mut built);
        self.select = self.next_number();
        for value in named_values {
            self.expression(value);
        }
        self.expressions_in(&select.projection);
        let aliased =
            HashSet::<Node>::from_iter(select.projection.iter().filter_map(|item| match item {
                SelectItem::ExprWithAlias { expr, .. } => Some(Node::of(expr)),
                _ => None,
            }));
        let reading = self.reading;
        if let Some(list) = reading.bindings.select_lists.get(&Node::of(select)) {
            built.has_inexact_outputs = list.is_inexact;
            for (name, target) in &list.columns {
                let value = match target {
                    Target::Expression(_) => self.target(target),
                    _ => self.named_column(target),
                };
                let has_alias = match target {
                    Target::Expression(node) => aliased.contains(node),
                    _ => false,
                };
                let is_renamed = self.shared.resolved.stored_column(value).is_none()
                    && self.shared.resolved[value].relation().is_some();
                built.outputs.push(Output {
                    name: name.clone(),
                    has_alias: has_alias || is_renamed,
                    value,
                });
            }
        }
        built.conditions = self.conditions(&select.prewhere);
        built.conditions.extend(self.conditions(&select.selection));
        built.late_conditions = self.conditions(&select.having);
        built
            .late_conditions
            .extend(self.conditions(&select.qualify));
        self.expressions_in(&select.named_window);
        self.expressions_in(&select.top);
        built.grouping = self.grouping(select, &built);
        built.distinct = match &select.distinct {
            None | Some(ast::Distinct::All) => Distinct::No,
            Some(ast::Distinct::Distinct) => Distinct::Rows,
            Some(ast::Distinct::On(keys)) => {
                let keys = self.expressions_in(keys).into_iter();
                Distinct::On(keys.map(|key| self.by_position(key, &built)).collect())
            }
        };
        let resolved = &self.shared.resolved;
        let values = built.values().chain(built.group_keys());
        built.makes_rows = resolved.returns_set(values.chain(built.all_conditions()));
        built
    }

    fn grouping(&mut self, select: &Select, built: &Query<'a>) -> Option<Grouping> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) =
            &select.group_by;
        let mut grouping = Grouping {
            keys: Vec::new(),
            has_subtotals: !modifiers.is_empty(),
        };
        let mut pending = Vec::from_iter(modifiers.iter().filter_map(|modifier| match modifier {
            GroupByWithModifier::GroupingSets(sets) => Some(sets),
            GroupByWithModifier::Rollup
            | GroupByWithModifier::Cube
            | GroupByWithModifier::Totals => None,
        }));
        match &select.group_by {
            GroupByExpr::Expressions(keys, _) => pending.extend(keys.iter().rev()),
            GroupByExpr::All(_) => {
                let resolved = &self.shared.resolved;
                let is_plain =
                    |&id: &ExprId| !resolved[id].has_aggregate && !resolved[id].has_window;
                grouping.keys.extend(built.values().filter(is_plain));
            }
        }
        let has_clause = !pending.is_empty() || !grouping.keys.is_empty();
        while let Some(key) = pending.pop() {
            if let Some(keys) = grouping_sets(key) {
                grouping.has_subtotals = true;
                pending.extend(keys.into_iter().rev());
            } else if let ast::Expr::Tuple(keys) = key {
                pending.extend(keys.iter().rev());
            } else {
                let key = self.expression(key);
                grouping.keys.push(self.by_position(key, built));
            }
        }
        let resolved = &self.shared.resolved;
        let mut values = built.values().chain(built.late_conditions.iter().copied());
        (has_clause || values.any(|id| resolved[id].has_aggregate)).then_some(grouping)
    }

    /// A whole number in GROUP BY or ORDER BY is the place of an output.
    fn by_position(&mut self, key: ExprId, query: &Query<'a>) -> ExprId {
        let Operation::Number(digits) = &self.shared.resolved[key].operation else {
            return key;
        };
        let place = digits
            .parse::<usize>()
            .ok()
            .and_then(|place| place.checked_sub(1));
        match place.and_then(|place| query.outputs.get(place)) {
            Some(output) if !query.has_inexact_outputs => output.value,
            _ => self.add(Operation::Candidates, Vec::new()),
        }
    }

    fn limit_of(&self, query: &ast::Query) -> Limit {
        let top = query
            .body
            .as_select()
            .and_then(|select| select.top.as_ref());
        let has_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties)
            || top.is_some_and(|top| top.with_ties);
        let (has_count, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.is_some(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, .. }) => (true, Some(offset)),
            None => (false, None),
        };
        let has_count = has_count || query.fetch.is_some() || top.is_some();
        let cuts_one_arm = self.shared.guard.dialect.rules().limit_binds_to_last_arm
            && matches!(*query.body, SetExpr::SetOperation { .. });
        let rows = limit::written(query).filter(|_| has_count && !has_ties && !cuts_one_arm);
        let skips_rows = offset.is_some_and(|offset| !limit::is_zero(offset));
        Limit {
            rows,
            is_irregular: skips_rows || (has_count && rows.is_none()),
        }
    }

    /// The operands of a chain of ANDs, from left to right.
    pub(super) fn conditions<'q>(
        &mut self,
        clause: impl IntoIterator<Item = &'q ast::Expr>,
    ) -> Vec<ExprId> {
        let tops = Vec::from_iter(clause.into_iter().map(|clause| self.expression(clause)));
        self.shared.resolved.chain(tops, &BinaryOperator::And)
    }

    pub(super) fn add_query(&mut self, mut query: Query<'a>) -> QueryId {
        query.view = self.view;
        let queries = &mut self.shared.resolved.queries;
        queries.push(query);
        QueryId(queries.len() - 1)
    }

    pub(super) fn next_number(&mut self) -> usize {
        self.shared.last_number += 1;
        self.shared.last_number
    }
}

/// The keys within `ROLLUP`, `CUBE` or `GROUPING SETS`. Some dialects read the first two as calls.
fn grouping_sets(key: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match key {
        ast::Expr::Rollup(sets) | ast::Expr::Cube(sets) | ast::Expr::GroupingSets(sets) => {
            Some(sets.iter().flatten().collect())
        }
        ast::Expr::Function(call) if ["rollup", "cube"].contains(&name_of(call).as_str()) => {
            Some(arguments(call).collect())
        }
        _ => None,
    }
}
