//! What a query does, in words for an approver who reads no SQL. Code alone derives it.

use std::ops::ControlFlow;

use regex::regex;
use serde::{Deserialize, Serialize};
use sqlparser::ast::{
    BinaryOperator, Distinct, Expr, Function, GroupByExpr, Query, Select, SelectItem, SetExpr,
};

use super::calls::{OwnParts, arguments, is_distinct, name_of};
use super::comparisons::Surroundings;
use super::conditions::{name_in, short};
use super::filters::{self, Nesting, RowFilter, factors};
use super::limit::is_aggregate;
use super::tree::{Visitor, visit, visit_expressions};

use super::outline::{expr_of, grouping_keys, output_name};
use super::tables::Tables;
use crate::sql::catalog::{Column, ColumnName, Table};
use crate::sql::checks::{bare, operands};
use crate::sql::outline::{Derivation, Outline, OutputColumn};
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
    /// Rows that each hold a list of many records' values.
    Lists,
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
    let _ = visit(query, &mut surroundings);
    let mut gist = Gist::default();
    let main = only_select(query);
    if let Some(select) = main.or(first_select(&query.body)) {
        gist.read_columns(select, outline);
    }
    if let Some(select) = main {
        gist.read_filters(select, Nesting::Outermost, &surroundings);
        gist.picks_by_key = factors(select).len() == 1 && picks_by_key(select, &surroundings);
    }
    let mut selects = Selects::default();
    let _ = visit(query, &mut selects);
    for select in &selects.0 {
        if Some(select) != main {
            gist.read_filters(select, Nesting::Inner, &surroundings);
        }
        gist.read_personal(select, &surroundings);
    }
    // A branch of a UNION may give records beside another's totals.
    let gives_records = |select: &Select| !is_grouped(select) && !select.from.is_empty();
    if outline.is_union && selects.0.iter().any(gives_records) {
        gist.returns = RowKind::Records;
    }
    let calls_of = |select: &Select| OwnParts::of(&select.projection).calls;
    // A window adds a figure to each record, and leaves it a record.
    let has_a_row_for_each = |select: &Select| {
        let reads_a_table = !surroundings.columns_under(&factors(select)).is_empty();
        reads_a_table
            && !is_grouped(select)
            && calls_of(select).iter().any(|call| call.over.is_some())
    };
    if !main.is_some_and(is_grouped) && selects.0.iter().any(has_a_row_for_each) {
        gist.returns = RowKind::Records;
    }
    if selects
        .0
        .iter()
        .flat_map(calls_of)
        .any(|call| gathers_values(&call))
    {
        gist.returns = RowKind::Lists;
    }
    gist
}

impl Gist {
    fn read_columns(&mut self, select: &Select, outline: &Outline) {
        let derivations = || outline.columns.iter().map(|column| column.derivation);
        let is_made_of_totals = derivations().any(Derivation::is_figure)
            && derivations().all(|own| own != Derivation::Plain);
        self.returns = if is_grouped(select) || is_made_of_totals {
            RowKind::Totals
        } else if select.distinct == Some(Distinct::Distinct) && outline.columns.len() == 1 {
            RowKind::DistinctValues
        } else {
            RowKind::Records
        };
        let keys = grouping_keys(select);
        for key in &keys {
            let item = select
                .projection
                .iter()
                .find(|item| expr_of(item) == Some(key));
            self.groups
                .add(item.map_or_else(|| name_in(key), |item| meaning_of(item, None)));
        }
        for (at, item) in select.projection.iter().enumerate() {
            let text = meaning_of(item, outline.columns.get(at));
            if !self.groups.first.contains(&text) {
                self.columns.add(text);
            }
        }
    }

    fn read_filters(&mut self, select: &Select, nesting: Nesting, surroundings: &Surroundings<'_>) {
        for filter in filters::of(select, nesting, surroundings) {
            match filter {
                RowFilter::Plain(text) => self.filters.add(text),
                RowFilter::Period(text) => self.periods.add(text),
            }
        }
    }

    /// What a subquery selects may reach the result under another name, so it counts too.
    fn read_personal(&mut self, select: &Select, surroundings: &Surroundings<'_>) {
        let mut named = Vec::new();
        for item in &select.projection {
            if let SelectItem::Wildcard(_) = item {
                named.extend(surroundings.columns_under(&factors(select)));
            }
            named.extend(under_stars(&item.to_string(), surroundings));
            let Some(expr) = expr_of(item) else {
                continue;
            };
            let hides_values =
                |call| ["count", "count_big", "sum", "avg"].contains(&name_of(call).as_str());
            if matches!(bare(expr), Expr::Function(call) if hides_values(call)) {
                continue;
            }
            let _ = visit_expressions(expr, |part| {
                let columns = surroundings.tables_columns_named(part);
                match part {
                    // A table's name, used as a value, is its whole row.
                    Expr::Identifier(name) if columns.is_empty() => {
                        named.extend(surroundings.columns_of(&name.value))
                    }
                    _ => named.extend(columns),
                }
                ControlFlow::Continue(())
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

/// An alias is its author's word, so what it stands for is said too.
fn meaning_of(item: &SelectItem, output: Option<&OutputColumn>) -> String {
    let Some(expr) = expr_of(item) else {
        return "every column".to_owned();
    };
    let described = output.and_then(|output| output.description.clone());
    let mut meaning = match bare(expr) {
        Expr::Function(call)
            if is_distinct(call)
                && let Some(argument) = arguments(call).next() =>
        {
            format!(
                "{} of the different values of {}",
                name_of(call),
                name_in(argument)
            )
        }
        _ => described.clone().unwrap_or_else(|| name_in(expr)),
    };
    if described.is_some() && output.is_some_and(|output| output.is_conditional) {
        meaning += ", under a condition";
    }
    match output_name(item) {
        Some(name) if !name.eq_ignore_ascii_case(&meaning) => format!("{name} ({meaning})"),
        _ => meaning,
    }
}

/// The columns that each `name.*` in a piece of SQL stands for.
fn under_stars<'a>(sql: &str, surroundings: &'a Surroundings<'_>) -> Vec<(&'a Table, &'a Column)> {
    let stars = regex!(r#"(?:(\w+)|["`\[]([^"`\]]+)["`\]])\.\*"#).captures_iter(sql);
    stars
        .flat_map(|star| surroundings.columns_of(star.extract::<1>().1[0]))
        .collect()
}

fn gathers_values(call: &Function) -> bool {
    regex!(r"agg$|agg_strict$|^group_concat$|^jsonb?_group_|^array$").is_match(&name_of(call))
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
