//! What a query does, in words for an approver who reads no SQL. Code alone derives it.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{
    BinaryOperator, Distinct, Expr, GroupByExpr, JoinConstraint, Query, Select, SetExpr,
    TableFactor, Visit, Visitor, visit_expressions,
};

use super::calls::{OwnParts, name_of};
use super::comparisons::Surroundings;
use super::conditions::{bounds_a_date, describe, name_in, short};
use super::limit::is_aggregate;
use super::names::constraint_of;
use super::outline::{expr_of, grouping_keys, output_name};
use super::tables::Tables;
use crate::sql::catalog::ColumnName;
use crate::sql::checks::{bare, operands};
use crate::sql::outline::{Derivation, Outline};
use crate::sql::sensitive::looks_private;

/// How many columns, and how many conditions, are kept. The card says how many more there are.
const MAX_ITEMS: usize = 12;

/// The main facts of a query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gist {
    pub returns: RowKind,
    /// The columns that come back, less those in `groups`.
    pub columns: ShortList,
    /// What there is one row for each of.
    pub groups: ShortList,
    pub filters: ShortList,
    pub periods: ShortList,
    /// The columns that look personal or secret, and whose own values may come back.
    pub personal: ShortList,
    /// Whether the outermost query picks a row by its whole key.
    pub picks_by_key: bool,
}

/// What kind of rows a query gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    #[default]
    Records,
    Totals,
    /// Each different value once.
    DistinctValues,
}

/// The first few of some texts, each once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShortList {
    pub first: Vec<String>,
    pub more: usize,
}

/// Every SELECT of a query, outermost first.
#[derive(Default)]
struct Selects(Vec<Select>);

/// The gist of a query whose result has this outline.
pub fn of(query: &Query, outline: &Outline, tables: &Tables) -> Gist {
    let mut surroundings = Surroundings::new(tables);
    let _ = query.visit(&mut surroundings);
    let mut gist = Gist::default();
    let main = only_select(query);
    if let Some(select) = main.or(first_select(&query.body)) {
        gist.read_columns(select, outline);
    }
    if let Some(select) = main {
        gist.read_conditions(select, "");
        gist.picks_by_key = select.from.len() == 1 && picks_by_key(select, &surroundings);
    }
    let mut selects = Selects::default();
    let _ = query.visit(&mut selects);
    for select in &selects.0 {
        if Some(select) != main {
            gist.read_conditions(select, " (in a part of the query)");
        }
        gist.read_personal(select, &surroundings);
    }
    // A branch of a UNION may give records beside another's totals.
    let gives_records = |select: &Select| !is_grouped(select) && !select.from.is_empty();
    if outline.is_union && selects.0.iter().any(gives_records) {
        gist.returns = RowKind::Records;
    }
    gist
}

impl Gist {
    fn read_columns(&mut self, select: &Select, outline: &Outline) {
        let derivations = || outline.columns.iter().map(|column| column.derivation);
        // A window adds a figure to each record, and leaves it a record.
        let is_made_of_totals = derivations().any(Derivation::is_figure)
            && derivations().all(|own| own != Derivation::Plain);
        self.returns = if is_grouped(select) || is_made_of_totals {
            RowKind::Totals
        } else if select.distinct == Some(Distinct::Distinct) {
            RowKind::DistinctValues
        } else {
            RowKind::Records
        };
        for key in grouping_keys(select) {
            let item = select
                .projection
                .iter()
                .find(|item| expr_of(item) == Some(key));
            self.groups
                .add(item.and_then(output_name).unwrap_or_else(|| name_in(key)));
        }
        for (at, item) in select.projection.iter().enumerate() {
            let output = outline.columns.get(at);
            let name = output_name(item);
            let Some(expr) = expr_of(item) else {
                self.columns.add("every column".to_owned());
                continue;
            };
            // An alias is its author's word, so what it stands for is said too.
            let meaning = output.and_then(|output| output.description.clone());
            let meaning = meaning.unwrap_or_else(|| name_in(expr));
            let text = match name {
                Some(name) if self.groups.first.contains(&name) => continue,
                Some(name) if !name.eq_ignore_ascii_case(&meaning) => format!("{name} ({meaning})"),
                _ if self.groups.first.contains(&meaning) => continue,
                _ => meaning,
            };
            self.columns.add(text);
        }
    }

    fn read_conditions(&mut self, select: &Select, place: &str) {
        let mut conditions = Vec::new();
        for clause in select
            .selection
            .iter()
            .chain(&select.having)
            .chain(&select.qualify)
        {
            conditions.extend(
                operands(clause, &BinaryOperator::And)
                    .into_iter()
                    .map(|own| (own, place)),
            );
        }
        for join in select.from.iter().flat_map(|from| &from.joins) {
            if let Some(JoinConstraint::On(clause)) = constraint_of(&join.join_operator) {
                let own = operands(clause, &BinaryOperator::And).into_iter();
                conditions.extend(own.map(|own| (own, " (in a join)")));
            }
        }
        for (condition, place) in conditions.into_iter().filter(|(own, _)| !is_a_join(own)) {
            let list = if bounds_a_date(condition) {
                &mut self.periods
            } else {
                &mut self.filters
            };
            list.add(format!("{}{place}", describe(condition)));
        }
    }

    /// What a subquery selects may reach the result under another name, so it counts too.
    fn read_personal(&mut self, select: &Select, surroundings: &Surroundings<'_>) {
        let mut named = Vec::new();
        for item in &select.projection {
            let Some(expr) = expr_of(item) else {
                named.extend(surroundings.columns_under(&factors(select)));
                continue;
            };
            let hides_values =
                |call| ["count", "count_big", "sum", "avg"].contains(&name_of(call).as_str());
            if matches!(bare(expr), Expr::Function(call) if hides_values(call)) {
                continue;
            }
            let _ = visit_expressions(expr, |part| {
                named.extend(surroundings.tables_columns_named(part));
                ControlFlow::<()>::Continue(())
            });
        }
        for (table, column) in named {
            let name = ColumnName::of(table, column);
            let is_a_key = table
                .foreign_keys
                .iter()
                .any(|key| key.columns.contains(&column.name));
            if looks_private(&name) && !is_a_key && !name.column.to_lowercase().ends_with("id") {
                self.personal.add(name.to_string());
            }
        }
    }
}

fn picks_by_key(select: &Select, surroundings: &Surroundings<'_>) -> bool {
    let conditions = select
        .selection
        .iter()
        .flat_map(|own| operands(own, &BinaryOperator::And));
    conditions.into_iter().any(|condition| {
        let Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } = condition
        else {
            return false;
        };
        let mut columns = surroundings.columns_named(left).into_iter();
        let is_a_key =
            columns.any(|(table, column)| table.unique_keys.contains(&vec![column.name.clone()]));
        is_a_key && matches!(bare(right), Expr::Value(_))
    })
}

fn is_grouped(select: &Select) -> bool {
    let has_keys =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    has_keys
        || OwnParts::of(&select.projection)
            .calls
            .iter()
            .any(is_aggregate)
}

/// Whether it only makes two tables' columns equal.
fn is_a_join(condition: &Expr) -> bool {
    let is_a_name = |expr: &Expr| matches!(bare(expr), Expr::CompoundIdentifier(_));
    matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_a_name(left) && is_a_name(right))
}

fn only_select(query: &Query) -> Option<&Select> {
    match &*query.body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(inner) => only_select(inner),
        _ => None,
    }
}

fn first_select(mut body: &SetExpr) -> Option<&Select> {
    loop {
        body = match body {
            SetExpr::Select(select) => return Some(select),
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &inner.body,
            _ => return None,
        };
    }
}

fn factors(select: &Select) -> Vec<&TableFactor> {
    let joined = select.from.iter().flat_map(|from| &from.joins);
    let first = select.from.iter().map(|from| &from.relation);
    first.chain(joined.map(|join| &join.relation)).collect()
}

impl ShortList {
    fn add(&mut self, text: String) {
        let text = short(&text, 200);
        if self.first.contains(&text) {
            return;
        }
        if self.first.len() < MAX_ITEMS {
            self.first.push(text);
        } else {
            self.more += 1;
        }
    }
}

impl Visitor for Selects {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.0.push(select.clone());
        ControlFlow::Continue(())
    }
}
