//! The places where a query bounds a column by a date that its author wrote.

use jiff::ToSpan;
use jiff::civil::Date;
use sqlparser::ast::BinaryOperator;

use super::times::{Truncation, truncation};
use crate::sql::catalog::ColumnName;
use crate::sql::guard::resolved::{ExprId, Operation, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard};
use crate::sql::moment::{Moment, TimeUnit};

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
        let found = self.with_resolved(&sql.text, |query| {
            let expressions = query.written_expressions().into_iter();
            expressions
                .flat_map(|id| {
                    limits_in(query, id)
                        .into_iter()
                        .map(move |limit| (id, limit))
                })
                .filter_map(|(id, limit)| on_the_column(query, query[id].operands[0], limit))
                .take(MAX_BOUNDS)
                .collect()
        });
        found.unwrap_or_default()
    }
}

/// Which days a test lets through, of those that its first operand gives.
fn limits_in(query: &ResolvedQuery<'_>, id: ExprId) -> Vec<DateLimit> {
    let from = |date| Some(DateLimit::From(moment_in(query, date)?.start.date()));
    let until = |date| Some(DateLimit::Until(moment_in(query, date)?.last_day()));
    let before = |date| {
        let last_instant = moment_in(query, date)?
            .start
            .checked_sub(1.nanosecond())
            .ok()?;
        Some(DateLimit::Until(last_instant.date()))
    };
    let limits = match (&query[id].operation, &query[id].operands[..]) {
        _ if is_negated(query, id) => return Vec::new(),
        (Operation::Between, &[_, low, high]) => [from(low), until(high)],
        (Operation::Binary(BinaryOperator::Gt | BinaryOperator::GtEq), &[_, date]) => {
            [from(date), None]
        }
        (Operation::Binary(BinaryOperator::Lt), &[_, date]) => [None, before(date)],
        (Operation::Binary(BinaryOperator::LtEq), &[_, date]) => [None, until(date)],
        (Operation::Binary(BinaryOperator::Eq), &[_, date]) => [from(date), until(date)],
        (Operation::InList, [_, dates @ ..]) => {
            let moments = dates.iter().map(|&date| moment_in(query, date));
            let moments: Vec<Moment> = moments.collect::<Option<_>>().unwrap_or_default();
            let first = moments.iter().map(|own| own.start.date()).min();
            let last = moments.iter().map(|own| own.last_day()).max();
            [first.map(DateLimit::From), last.map(DateLimit::Until)]
        }
        _ => return Vec::new(),
    };
    limits.into_iter().flatten().collect()
}

fn is_negated(query: &ResolvedQuery<'_>, id: ExprId) -> bool {
    let mut later = query.expressions[id.0..].iter();
    query.is_test(id) && later.any(|own| own.operation == Operation::Not && own.operands == [id])
}

fn moment_in(query: &ResolvedQuery<'_>, id: ExprId) -> Option<Moment> {
    Moment::read(literal_in(query, id)?)
}

/// The literal that an expression is, or only converts.
pub(super) fn literal_in<'a>(query: &'a ResolvedQuery<'_>, id: ExprId) -> Option<&'a str> {
    let mut id = query.without_casts(id);
    if let (Some(call), &[only]) = (query[id].call(), query.arguments(id))
        && ["date", "timestamp"].contains(&call.name.as_str())
    {
        id = only;
    }
    match &query[id].operation {
        Operation::Text(text) | Operation::Number(text) => Some(text),
        _ => None,
    }
}

/// What a limit on an expression means for the column under it. Returns `None` unless the
/// expression only cuts a date back to its day, its month or its year.
fn on_the_column(
    query: &ResolvedQuery<'_>,
    tested: ExprId,
    mut limit: DateLimit,
) -> Option<DateBound> {
    let cut = truncation(query, query.without_casts(tested));
    if let (
        DateLimit::Until(day),
        Some(Truncation {
            unit,
            gives_start: true,
            ..
        }),
    ) = (limit, cut)
    {
        // The date stands for a stretch that it begins, of up to a year.
        limit = DateLimit::Until(match unit {
            Some(TimeUnit::Day) => day,
            Some(TimeUnit::Month) => day.last_of_month(),
            _ => day.saturating_add(6.days()).last_of_year(),
        });
    }
    let column = column_under(query, tested)?;
    Some(DateBound { column, limit })
}

/// The column that an expression is, or only cuts back to a day, a month or a year.
pub(super) fn column_under(query: &ResolvedQuery<'_>, tested: ExprId) -> Option<ColumnName> {
    let mut tested = query.without_casts(tested);
    if let Some(Truncation { date, .. }) = truncation(query, tested) {
        tested = date;
    } else if let (Some(call), &[date]) = (query[tested].call(), query.arguments(tested))
        && call.name == "date"
    {
        tested = date;
    }
    let (table, column) = query.passed_column(query.without_casts(tested))?;
    Some(ColumnName::of(table, column))
}
