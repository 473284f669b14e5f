//! The places where a query bounds a column by a date that its author wrote.

use std::ops::ControlFlow;

use jiff::civil::Date;
use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, Visit, visit_expressions};

use super::calls::{arguments, name_of};
use super::comparisons::Surroundings;
use super::{CheckedSql, Guard};
use crate::sql::catalog::ColumnName;
use crate::sql::checks::{bare, string_in};
use crate::sql::moment::Moment;

/// The most bounds that are reported of one query.
const MAX_BOUNDS: usize = 50;
/// The functions that give a date's day, month or year, and so keep dates in their order.
const TRUNCATIONS: [&str; 9] = [
    "date",
    "date_format",
    "date_trunc",
    "datetime",
    "strftime",
    "substr",
    "timestamp_trunc",
    "to_char",
    "year",
];

/// One end of a period that a query asks about.
pub struct DateBound {
    pub column: ColumnName,
    pub limit: DateLimit,
}

/// Which days a bound lets through.
#[derive(Clone, Copy)]
pub enum DateLimit {
    From(Date),
    /// With this day itself.
    Until(Date),
}

impl Guard {
    /// The bounds on tables' own columns. This is advice, and may miss some.
    pub fn date_bounds(&self, sql: &CheckedSql) -> Vec<DateBound> {
        let Some(tables) = &self.tables else {
            return Vec::new();
        };
        let found = self.inspect(sql, |statement| {
            let mut surroundings = Surroundings::new(tables);
            let _ = statement.visit(&mut surroundings);
            let mut found = Vec::new();
            let _ = visit_expressions(statement, |expr| {
                for (tested, limit) in limits_in(expr) {
                    if let [(table, column)] = surroundings.columns_named(dated(tested))[..] {
                        let column = ColumnName::of(table, column);
                        found.push(DateBound { column, limit });
                    }
                }
                if found.len() >= MAX_BOUNDS {
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            });
            found
        });
        found.unwrap_or_default()
    }
}

/// What `expr` itself tests against a date, and which days it lets through.
pub(super) fn limits_in(expr: &Expr) -> Vec<(&Expr, DateLimit)> {
    let from = |date: &Expr| Some(DateLimit::From(moment_in(date)?.start.date()));
    let until = |date: &Expr| Some(DateLimit::Until(moment_in(date)?.last_day()));
    let before = |date: &Expr| {
        Some(DateLimit::Until(
            moment_in(date)?.start.date().yesterday().ok()?,
        ))
    };
    let (tested, limits) = match expr {
        Expr::Between {
            expr,
            negated: false,
            low,
            high,
            ..
        } => (expr, [from(low), until(high)]),
        Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::Gt | BinaryOperator::GtEq => (left, [from(right), None]),
            BinaryOperator::Lt => (left, [None, before(right)]),
            BinaryOperator::LtEq => (left, [None, until(right)]),
            BinaryOperator::Eq => (left, [from(right), until(right)]),
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    limits
        .into_iter()
        .flatten()
        .map(|limit| (&**tested, limit))
        .collect()
}

fn moment_in(expr: &Expr) -> Option<Moment> {
    let text = match bare(expr) {
        Expr::TypedString(typed) => typed.value.value.clone().into_string()?,
        Expr::Function(call) if ["date", "timestamp"].contains(&name_of(call).as_str()) => {
            let [only] = Vec::from_iter(arguments(call))[..] else {
                return None;
            };
            string_in(only)?
        }
        other => string_in(other).unwrap_or_else(|| other.to_string()),
    };
    Moment::read(&text)
}

/// The column whose day, month or year an expression takes, or else the expression itself.
fn dated(expr: &Expr) -> &Expr {
    let is_a_name =
        |own: &&Expr| matches!(bare(own), Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    bare(match bare(expr) {
        Expr::Extract {
            field: DateTimeField::Year,
            expr,
            ..
        } => expr,
        Expr::Function(call) if TRUNCATIONS.contains(&name_of(call).as_str()) => {
            arguments(call).find(is_a_name).unwrap_or(expr)
        }
        other => other,
    })
}
