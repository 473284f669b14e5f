//! Notices that an investigation's period is not over, or that its data stops early.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Date;

use crate::job::report::FinishedQuery;
use crate::render::{Notation, read_columns};
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::result_shape::Derivation;
use crate::sql::rows::Rows;

/// A period's last rows may come this long before its end, as over a weekend.
const QUIET_DAYS: i64 = 2;

/// A sentence on the period of the first query that has one, if that period is partial.
pub fn partial_period(results: &[(&FinishedQuery, &Rows)]) -> Option<String> {
    let mut queries = results.iter().map(|(query, _)| query);
    let (main, period) = queries.find_map(|query| Some((query, query.run.period.as_ref()?)))?;
    let end = period.last_day.unwrap_or(period.today).min(period.today);
    // A segment that has stopped, such as one store, says nothing about the data as a whole.
    let speaks_for_all = |query: &FinishedQuery| {
        let is_on_its_dates = match &query.run.period {
            Some(own) => own.column == period.column,
            None => {
                matches!(&query.sql.facts().tables[..], [only] if only.ends_with(&period.column.table.table))
            }
        };
        is_on_its_dates
            && filters(query)
                .iter()
                .all(|filter| filters(main).contains(filter))
    };
    // A query that asks about less cannot show that the data stops.
    let reaches_the_end = |query: &FinishedQuery| {
        let last_day = query.run.period.as_ref().and_then(|own| own.last_day);
        last_day.is_none_or(|last_day| last_day >= end)
    };
    let witnesses = results
        .iter()
        .filter(|(query, _)| speaks_for_all(query) && reaches_the_end(query));
    let data_until = witnesses
        .filter_map(|(query, rows)| last_day_in(rows, query))
        .max();
    let written = |day| Notation::new("en").day_in_full(day);
    match data_until {
        Some(last) if last.saturating_add(QUIET_DAYS.days()) < end => Some(format!(
            "The period up to {} is partial: the last date in the results is {}.",
            written(end),
            written(last)
        )),
        _ if end == period.today => Some(format!(
            "The latest period is partial: it runs up to the day of the query, {}.",
            written(end)
        )),
        _ => None,
    }
}

/// Its conditions on anything but dates.
fn filters(query: &FinishedQuery) -> &[String] {
    let summary = query.sql.facts().summary.as_ref();
    summary.map_or(&[], |summary| &summary.filters.first)
}

/// The latest day that a whole result gives as a highest date, or in a series of days.
fn last_day_in(rows: &Rows, query: &FinishedQuery) -> Option<Date> {
    let facts = query.sql.facts();
    let may_have_more = rows.cut.is_some() || facts.limit == Some(rows.rows.len() as u64);
    let mut last_day = None;
    for (at, reading) in read_columns(rows, &facts.result_shape)
        .into_iter()
        .enumerate()
    {
        let days = rows.column(at).flatten().filter_map(Moment::read);
        let days = BTreeSet::from_iter(days.map(|moment| moment.start.date()));
        let tells_the_end = match reading.output.derivation {
            Derivation::Extreme => reading.output.is_highest,
            Derivation::Group => {
                let is_followed = |day: &Date| days.contains(&day.saturating_add(1.day()));
                days.iter().any(is_followed)
            }
            _ => false,
        };
        let holds_days = matches!(reading.time_order, Some(TimeUnit::Day | TimeUnit::Instant));
        if holds_days && tells_the_end && !may_have_more {
            last_day = last_day.max(days.into_iter().max());
        }
    }
    last_day
}
