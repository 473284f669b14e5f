//! As much of an investigation's results as a model is shown, and a report is filled in from.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Date;

use crate::agent::wording::Sheet;
use crate::render::{ColumnRole, Notation, read_columns, shorten};
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::outline::Derivation;
use crate::sql::rows::Rows;
use crate::telemetry::data;
use crate::turn::investigation::{AskedPeriod, FinishedQuery};

/// A larger result is not held while the model is at work, and so gets no breakdown.
const KEPT_BYTES: usize = 1 << 20;
/// A period's last rows may come this long before its end, as over a weekend.
const QUIET_DAYS: i64 = 2;

/// The results of all the queries that a turn has run.
pub struct Exhibits {
    all: Vec<Exhibit>,
    /// A sentence on a period that is not over, or whose data stops early, if there is one.
    pub partial_period: Option<String>,
}

/// One query, and its result.
pub(super) struct Exhibit {
    pub query: FinishedQuery,
    /// Absent if it failed, or read no table and so holds only what its author wrote.
    pub sheet: Option<Sheet>,
    pub rows: Option<Rows>,
}

impl Exhibits {
    /// Goes through every row of every result.
    pub fn new(queries: Vec<FinishedQuery>, results: Vec<Option<Rows>>) -> Self {
        let mut exhibits = Vec::new();
        let mut periods = Vec::new();
        for (query, rows) in queries.into_iter().zip(results) {
            let facts = query.sql.facts();
            let rows = rows.filter(|_| !facts.tables.is_empty());
            if let Some((period, rows)) = query.run.period.zip(rows.as_ref()) {
                periods.push((period, last_day_in(rows, &query)));
            }
            exhibits.push(Exhibit {
                sheet: rows.as_ref().map(|rows| Sheet::new(rows, facts)),
                rows: rows.filter(|rows| rows.bytes() <= KEPT_BYTES),
                query,
            });
        }
        Self {
            all: exhibits,
            partial_period: partial_period(&periods),
        }
    }

    /// Forgets a query, so that the model is told nothing of it.
    pub fn withhold(&mut self, number: usize) {
        self.all.retain(|own| own.query.number != number);
    }

    /// The SQL of each query.
    pub fn statements(&self) -> Vec<String> {
        let texts = self.all.iter().map(|own| own.query.sql.text());
        texts.map(str::to_owned).collect()
    }

    pub(super) fn exhibit(&self, number: usize) -> Option<&Exhibit> {
        self.all.iter().find(|own| own.query.number == number)
    }

    pub(super) fn for_prompt(&self) -> String {
        let mut paragraphs = Vec::new();
        for Exhibit { query, sheet, .. } in &self.all {
            let result = match (sheet, &query.outcome) {
                (Some(sheet), _) => sheet.for_prompt(),
                (None, Err(error)) => format!("It failed: {}", data(&shorten(error, 1000))),
                (None, Ok(_)) => "It read no table, so its result is no evidence.".to_owned(),
            };
            let FinishedQuery {
                number,
                purpose,
                sql,
                ..
            } = query;
            paragraphs.push(format!(
                "Query {number}: {purpose}\n{}\n{result}",
                sql.text()
            ));
        }
        paragraphs.extend(self.partial_period.as_deref().map(data));
        paragraphs.join("\n\n")
    }
}

/// The latest day that a whole result gives as a highest date, or in a series of days.
fn last_day_in(rows: &Rows, query: &FinishedQuery) -> Option<Date> {
    let facts = query.sql.facts();
    let may_have_more = rows.cut.is_some() || facts.limit == Some(rows.rows.len() as u64);
    let mut last_day = None;
    for (at, reading) in read_columns(rows, &facts.outline).into_iter().enumerate() {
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
        let holds_days = matches!(
            reading.role,
            ColumnRole::Time(TimeUnit::Day | TimeUnit::Instant)
        );
        if holds_days && tells_the_end && !may_have_more {
            last_day = last_day.max(days.into_iter().max());
        }
    }
    last_day
}

/// Takes each query's period, with the last day for which its result has data, if it shows that.
fn partial_period(periods: &[(AskedPeriod, Option<Date>)]) -> Option<String> {
    let today = periods.iter().map(|(period, _)| period.today).max()?;
    let end_of = |period: &AskedPeriod| period.last_day.unwrap_or(today).min(today);
    let dated = periods.iter().filter(|(_, last_day)| last_day.is_some());
    let asked_until = dated.map(|(period, _)| end_of(period)).max();
    let data_until = periods.iter().filter_map(|(_, last_day)| *last_day).max();
    if let Some((asked_until, data_until)) = asked_until.zip(data_until)
        && data_until.saturating_add(QUIET_DAYS.days()) < asked_until
    {
        return Some(format!(
            "The period up to {} is partial: the last date in the results is {}.",
            written(asked_until),
            written(data_until)
        ));
    }
    let is_open = |(period, _): &(AskedPeriod, _)| end_of(period) == today;
    periods.iter().any(is_open).then(|| {
        format!(
            "The latest period is partial: it runs up to the day of the query, {}.",
            written(today)
        )
    })
}

fn written(day: Date) -> String {
    Notation::new("en").day_in_full(day)
}
