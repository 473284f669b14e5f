//! Finds everything in one SELECT that leaves rows out, and puts each into words.

use std::ops::ControlFlow;

use regex::regex;
use sqlparser::ast::{
    BinaryOperator, Expr, Ident, JoinConstraint, Select, TableFactor, TableWithJoins,
    visit_expressions_mut,
};

use super::calls::OwnParts;
use super::comparisons::Surroundings;
use super::conditions::{bounds_a_date, describe};
use super::names::constraint_of;
use super::tree::visit_expressions;
use crate::sql::checks::{bare, operands};

/// One thing that leaves rows out.
pub enum RowFilter {
    Plain(String),
    /// A condition on a date.
    Period(String),
}

/// Whether a SELECT is the query itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    Outermost,
    Inner,
}

/// Those of its own clauses, and not of its subqueries.
pub fn of(select: &Select, nesting: Nesting, surroundings: &Surroundings<'_>) -> Vec<RowFilter> {
    let place = match nesting {
        Nesting::Outermost => "",
        Nesting::Inner => " (in a part of the query)",
    };
    // Only with commas, or from within a subquery, is a WHERE needed to join tables.
    let joins_in_where = select.from.len() > 1 || nesting == Nesting::Inner;
    let mut clauses = Vec::from_iter(
        select
            .selection
            .iter()
            .map(|own| (own, place, joins_in_where)),
    );
    clauses.extend(
        select
            .having
            .iter()
            .chain(&select.qualify)
            .map(|own| (own, place, false)),
    );
    let calls = OwnParts::of(&select.projection).calls;
    let of_calls = calls.iter().filter_map(|call| call.filter.as_deref());
    clauses.extend(of_calls.map(|own| (own, " (for one figure)", false)));

    let mut filters = Vec::new();
    for from in joined_tables(select) {
        for join in &from.joins {
            if let Some(JoinConstraint::On(clause)) = constraint_of(&join.join_operator) {
                clauses.push((clause, " (in a join)", true));
            }
        }
    }
    for factor in factors(select) {
        if let TableFactor::Table {
            name,
            sample: Some(_),
            ..
        } = factor
        {
            filters.push(RowFilter::Plain(format!("only a sample of {name}")));
        }
    }
    for (clause, place, may_join) in clauses {
        for condition in operands(clause, &BinaryOperator::And) {
            if is_always_true(condition) || (may_join && is_a_join(condition)) {
                continue;
            }
            let is_of_dates = bounds_a_date(condition) || compares_a_date(condition, surroundings);
            let text = describe(&with_clear_names(condition, surroundings), is_of_dates) + place;
            filters.push(if is_of_dates {
                RowFilter::Period(text)
            } else {
                RowFilter::Plain(text)
            });
        }
    }
    filters
}

/// Every item of a FROM clause, also those within brackets.
pub fn factors(select: &Select) -> Vec<&TableFactor> {
    joined_tables(select)
        .into_iter()
        .flat_map(own_factors)
        .collect()
}

fn joined_tables(select: &Select) -> Vec<&TableWithJoins> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(&select.from);
    while let Some(from) = pending.pop() {
        for factor in own_factors(from) {
            if let TableFactor::NestedJoin {
                table_with_joins, ..
            } = factor
            {
                pending.push(table_with_joins);
            }
        }
        found.push(from);
    }
    found
}

fn own_factors(from: &TableWithJoins) -> impl Iterator<Item = &TableFactor> {
    [&from.relation]
        .into_iter()
        .chain(from.joins.iter().map(|join| &join.relation))
}

/// Whether it only makes the columns of two different tables equal.
fn is_a_join(condition: &Expr) -> bool {
    let table_of = |expr: &Expr| match bare(expr) {
        Expr::CompoundIdentifier(path) => Some(path[path.len() - 2].value.to_lowercase()),
        _ => None,
    };
    let sides =
        equal_sides(condition).and_then(|[left, right]| table_of(left).zip(table_of(right)));
    sides.is_some_and(|(left, right)| left != right)
}

fn is_always_true(condition: &Expr) -> bool {
    regex!(r"(?i)^(?:true|1 = 1|0 = 0)$").is_match(&bare(condition).to_string())
}

fn equal_sides(condition: &Expr) -> Option<[&Expr; 2]> {
    match bare(condition) {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } => Some([left, right]),
        _ => None,
    }
}

/// Whether what it tests is a date, or a part of one.
fn compares_a_date(condition: &Expr, surroundings: &Surroundings<'_>) -> bool {
    let tested = match condition {
        Expr::BinaryOp {
            op: BinaryOperator::Or,
            ..
        } => return false,
        Expr::BinaryOp { left: tested, .. } | Expr::Between { expr: tested, .. } => tested,
        _ => return false,
    };
    let mut are_dates = Vec::new();
    let _ = visit_expressions(tested, |part| {
        let columns = surroundings.tables_columns_named(part).into_iter();
        are_dates.extend(
            columns.map(|(_, column)| regex!("(?i)date|timestamp").is_match(&column.data_type)),
        );
        ControlFlow::Continue(())
    });
    let is_worked_out = matches!(bare(tested), Expr::BinaryOp { .. })
        || tested.to_string().to_lowercase().starts_with("count");
    !are_dates.is_empty() && !are_dates.contains(&false) && !is_worked_out
}

/// The condition, with its table before each column whose name alone could mislead.
fn with_clear_names(condition: &Expr, surroundings: &Surroundings<'_>) -> Expr {
    let mut condition = condition.clone();
    let _ = visit_expressions_mut(&mut condition, |part| {
        if let [(table, column)] = surroundings.tables_columns_named(part)[..]
            && surroundings.is_unclear(table, column)
        {
            *part = Expr::Identifier(Ident::new(format!("{}.{}", table.name.table, column.name)));
        }
        ControlFlow::<()>::Continue(())
    });
    condition
}
