//! The places where a query bounds a column by a date that its author wrote.

use std::ops::ControlFlow;

use jiff::ToSpan;
use jiff::civil::Date;
use regex::regex;
use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, InTarget};

use super::calls::{arguments, name_of};
use super::comparisons::Surroundings;
use super::tree::{visit, visit_expressions};
use super::{CheckedSql, Guard};
use crate::sql::catalog::ColumnName;
use crate::sql::checks::{bare, string_in};
use crate::sql::moment::Moment;

/// The most bounds that are reported of one query.
const MAX_BOUNDS: usize = 50;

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
            let _ = visit(statement, &mut surroundings);
            let mut found = Vec::new();
            let _ = visit_expressions(statement, |expr| {
                for (tested, limit) in limits_in(expr).into_iter().chain(limits_of_list(expr)) {
                    let Some((named, limit)) = on_the_column(tested, limit) else {
                        continue;
                    };
                    if let [(table, column)] = surroundings.columns_named(bare(named))[..] {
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
        let moment = moment_in(date)?;
        let last_instant = moment.start.checked_sub(1.nanosecond()).ok()?;
        Some(DateLimit::Until(last_instant.date()))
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

/// The same for `IN`, by its earliest and its latest date.
fn limits_of_list(expr: &Expr) -> Vec<(&Expr, DateLimit)> {
    let Expr::In {
        expr,
        target: InTarget::List(list),
        negated: false,
        ..
    } = expr
    else {
        return Vec::new();
    };
    let moments: Vec<Moment> = list
        .iter()
        .map(moment_in)
        .collect::<Option<_>>()
        .unwrap_or_default();
    let from = moments
        .iter()
        .map(|own| own.start.date())
        .min()
        .map(DateLimit::From);
    let until = moments
        .iter()
        .map(|own| own.last_day())
        .max()
        .map(DateLimit::Until);
    from.into_iter()
        .chain(until)
        .map(|limit| (&**expr, limit))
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

/// The column under an expression, and what a limit on that expression means for it. Returns `None`
/// unless the expression only cuts a date back to its day, its month or its year.
fn on_the_column(tested: &Expr, limit: DateLimit) -> Option<(&Expr, DateLimit)> {
    let call = match bare(tested) {
        Expr::Extract {
            field: DateTimeField::Year,
            expr,
            ..
        } => return Some((expr, limit)),
        Expr::Function(call) => call,
        other => return Some((other, limit)),
    };
    let is_a_name =
        |own: &&Expr| matches!(bare(own), Expr::Identifier(_) | Expr::CompoundIdentifier(_));
    let column = arguments(call).find(is_a_name)?;
    let starts_with_year = regex!(r"'(?:%Y(?:-%m(?:-%d)?)?|(?i:yyyy(?:-mm(?:-dd)?)?))'");
    let limit = match (name_of(call).as_str(), limit) {
        ("date" | "year", _) if arguments(call).count() == 1 => limit,
        ("strftime" | "to_char" | "date_format", _)
            if arguments(call).count() == 2 && starts_with_year.is_match(&call.to_string()) =>
        {
            limit
        }
        ("date_trunc" | "timestamp_trunc", DateLimit::From(_)) => limit,
        // The date stands for a stretch that it begins, of up to a year.
        ("date_trunc" | "timestamp_trunc", DateLimit::Until(day)) => {
            let unit = regex!(r"(?i)'(day|month)'|, (day|month)\)")
                .find(&call.to_string())
                .map(|unit| unit.as_str().to_lowercase());
            DateLimit::Until(match unit {
                Some(unit) if unit.contains("day") => day,
                Some(_) => day.last_of_month(),
                None => day.saturating_add(6.days()).last_of_year(),
            })
        }
        _ => return None,
    };
    Some((column, limit))
}
