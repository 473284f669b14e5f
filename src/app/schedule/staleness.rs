//! Tells a period with no sales from one whose data has not been loaded.

use std::collections::HashMap;

use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, ToSpan};

use super::judge::QueryResult;
use crate::app::step::{Step, StepError};
use crate::job::{Progress, schedule};
use crate::sql::catalog::ColumnName;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::moving::{Now, Period, Stretch};
use crate::warehouse::profile::{ByteBudget, LatestValue};

/// The highest value of each column that has been read, and `None` for one that is not allowed.
#[derive(Default)]
pub struct LatestDates(HashMap<ColumnName, Option<String>>);

pub enum Staleness {
    /// There is nothing to say.
    Fresh,
    NotAllowed(ColumnName),
    StopsEarly {
        column: ColumnName,
        latest: Moment,
        last_day: Date,
        /// Whether it stops before the period has begun.
        has_none: bool,
    },
}

/// Reads the allowed columns that the queries' periods are about, once the audit has that.
pub async fn read_latest_dates(
    step: &Step<'_>,
    results: &[QueryResult],
    now: &Now,
) -> Result<LatestDates, StepError> {
    let viewer = step.viewer;
    let periods = results.iter().flat_map(|result| &result.periods);
    let mut columns = Vec::from_iter(periods.filter_map(|own| Some(past_part(own, now)?.0)));
    columns.sort_by_key(ToString::to_string);
    columns.dedup();
    let mut latest = LatestDates::default();
    if columns.is_empty() {
        return Ok(latest);
    }
    let prompt_schema = viewer.prompt_schema().await?;
    let taught = viewer.taught(&prompt_schema).await?;
    let mut reads = Vec::new();
    for column in columns {
        let subject = prompt_schema.subject(column);
        match subject.and_then(|subject| taught.allowed.permit(subject)) {
            Some(permit) => reads.push((column, LatestValue::of(permit))),
            None => drop(latest.0.insert(column.clone(), None)),
        }
    }
    if !reads.is_empty() {
        let sql = reads.iter().map(|(_, read)| read.sql().to_owned());
        let reading = schedule::job::Progress::ReadingLatestDates(sql.collect());
        step.commit(Progress::Schedule(reading)).await?;
    }
    let database = &viewer.source.database;
    let budget = ByteBudget::new(database.profile_bytes_cap());
    for (column, read) in reads {
        if let Some(value) = read.read(database, &budget).await {
            latest.0.insert(column.clone(), Some(value));
        }
    }
    Ok(latest)
}

impl LatestDates {
    /// Judges by the period that the query is mainly about, and by how far any on its column reach.
    pub fn staleness(&self, periods: &[Period], now: &Now) -> Staleness {
        let parts = periods
            .iter()
            .filter_map(|own| Some((own, past_part(own, now)?)));
        let main = parts
            .clone()
            .max_by_key(|(_, (_, stretch))| stretch.start_ms);
        let Some((period, (column, stretch))) = main else {
            return Staleness::Fresh;
        };
        let value = match self.0.get(column) {
            Some(Some(value)) => value,
            Some(None) => return Staleness::NotAllowed(column.clone()),
            None => return Staleness::Fresh,
        };
        let zone = now.at.time_zone();
        let mut formats = period.values().into_iter().flat_map(|own| &own.date);
        let latest = Moment::read(value).or_else(|| formats.next()?.read_value(value, zone));
        let Some(latest) = latest else {
            return Staleness::Fresh;
        };
        let has_a_time = latest.unit == TimeUnit::Instant;
        // Its text holds times, among which such a bound does not mean what it does among dates.
        if has_a_time && period.date_taken_whole().is_some() && value.contains(':') {
            return Staleness::Fresh;
        }

        let on_the_clock = |at_ms| -> DateTime {
            zone.to_datetime(Timestamp::from_millisecond(at_ms).unwrap_or_default())
        };
        let on_that_column = parts.filter(|(_, (other, _))| *other == column);
        let ends = on_that_column.map(|(_, (_, stretch))| stretch.end_ms);
        let start = on_the_clock(stretch.start_ms);
        let mut last_day = on_the_clock(ends.fold(stretch.end_ms, i64::max) - 1).date();
        // A day that is not over may well be loaded only afterwards.
        if last_day == now.at.date() && start.date() < last_day {
            last_day = last_day.saturating_sub(1.day());
        }
        let has_none = match latest.unit {
            TimeUnit::Instant => latest.start < start,
            _ => latest.last_day() < start.date(),
        };
        // Business may be quiet for some hours, but hardly for a third of a longer period.
        let end = DateTime::from(last_day.saturating_add(1.day()));
        let is_over = end <= now.at.datetime();
        let gap = end.duration_since(latest.start);
        let stops_in_the_day = has_a_time && is_over && gap > end.duration_since(start) / 3;
        let is_of_days = on_the_clock(stretch.end_ms) == end;
        if !has_none && latest.last_day() >= last_day && !(is_of_days && stops_in_the_day) {
            return Staleness::Fresh;
        }
        Staleness::StopsEarly {
            column: column.clone(),
            latest,
            last_day,
            has_none,
        }
    }
}

impl Staleness {
    pub fn warning(&self, found_nothing: bool) -> Option<String> {
        match self {
            Self::Fresh => None,
            Self::NotAllowed(column) => found_nothing.then(|| {
                format!(
                    "This period's data may not have been loaded. I cannot tell, as I may not read \
                     {column} without an approval."
                )
            }),
            Self::StopsEarly {
                column,
                latest,
                last_day,
                has_none,
            } => {
                let latest = match latest.unit {
                    TimeUnit::Instant => latest.start.strftime("%Y-%m-%d %H:%M").to_string(),
                    _ => latest.last_day().to_string(),
                };
                Some(match has_none {
                    true => format!(
                        "There is no data for this period: the latest {column} is {latest}."
                    ),
                    false => format!(
                        "The period runs to {last_day}, but the latest {column} is {latest}."
                    ),
                })
            }
        }
    }
}

/// The column that a period is about, and as much of the period as has passed.
fn past_part<'a>(period: &'a Period, now: &Now) -> Option<(&'a ColumnName, Stretch)> {
    let mut stretch = period.stretch(now)?;
    stretch.end_ms = stretch.end_ms.min(now.at.timestamp().as_millisecond());
    (!stretch.is_empty()).then_some((period.column.as_ref()?, stretch))
}
