//! The periods that a query's moving dates mark out.

use jiff::{ToSpan, ZonedDateTime};
use regex::regex;
use serde::{Deserialize, Serialize};

use super::{DateUnit, MovingDate, Now, fill, placeholder};
use crate::sql::catalog::ColumnName;
use crate::sql::moment::{Moment, TimeUnit};

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    /// The table's own column, if the bounds are known to be all that is asked of it. Without one,
    /// they may be shifted or incomplete, and are not to be stated as a period.
    pub column: Option<ColumnName>,
    /// Whether the values that are compared are known to have a time of day.
    pub has_times: bool,
    pub bounds: Bounds,
}

/// What one condition, or two that must both hold, ask of one expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Bounds {
    Between(Bound, Bound),
    From(Bound),
    Until(Bound),
    Equal(MovingValue),
    /// A date that the query uses in some other way.
    Other(MovingValue),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub value: MovingValue,
    pub is_inclusive: bool,
}

/// A literal that holds a moving date.
#[derive(Clone, Debug, PartialEq)]
pub struct MovingValue {
    /// Without its quotes.
    pub text: String,
    /// Present if the literal says no more than this date does.
    pub date: Option<MovingDate>,
}

/// The time that a period covers in one run. Its end is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub start_ms: i64,
    pub end_ms: i64,
}

impl Period {
    /// A date of which nothing is known but its value.
    pub fn of_other(value: MovingValue) -> Self {
        Self {
            column: None,
            has_times: false,
            bounds: Bounds::Other(value),
        }
    }

    /// Itself if it is known, or else each of its dates alone.
    pub fn as_stated(&self) -> Vec<Self> {
        match self.column {
            Some(_) => vec![self.clone()],
            None => Vec::from_iter(self.values().into_iter().cloned().map(Self::of_other)),
        }
    }

    /// A date with no time that is compared by `=`, `>` or `<=`. Among dates it stands for a whole
    /// day, and among times only for its midnight.
    pub fn date_taken_whole(&self) -> Option<&MovingValue> {
        let values = match &self.bounds {
            Bounds::Between(from, until) => [from.if_exclusive(), until.if_inclusive()],
            Bounds::From(from) => [from.if_exclusive(), None],
            Bounds::Until(until) => [until.if_inclusive(), None],
            Bounds::Equal(value) => [Some(value), None],
            Bounds::Other(_) => [None, None],
        };
        let has_no_time = |date: &MovingDate| date.precision() >= Some(DateUnit::Day);
        let mut values = values.into_iter().flatten();
        values.find(|value| value.date.as_ref().is_some_and(has_no_time))
    }

    /// The stretch that a run is mainly about. Earlier ones are what that is compared with.
    pub fn latest_stretch(periods: &[Self], now: &Now) -> Option<Stretch> {
        let is_a_comparison = |period: &Self| !matches!(period.bounds, Bounds::Other(_));
        let stretches = periods.iter().filter_map(|period| {
            let stretch = period.stretch(now)?;
            Some((is_a_comparison(period), stretch.start_ms, stretch))
        });
        let latest = stretches.max_by_key(|&(is_compared, start_ms, _)| (is_compared, start_ms));
        latest.map(|(.., stretch)| stretch)
    }

    /// A period with no end runs up to `now`. One with no start has no stretch, and nor has a time
    /// of day that the query does not compare with anything.
    pub fn stretch(&self, now: &Now) -> Option<Stretch> {
        let (start, end) = match &self.bounds {
            Bounds::Between(from, until) => (from.as_start(now)?, until.as_end(now)?),
            Bounds::From(from) => (
                from.as_start(now)?,
                now.at.clone().saturating_add(1.second()),
            ),
            Bounds::Until(_) => return None,
            Bounds::Other(value) if value.date.as_ref()?.precision() < Some(DateUnit::Day) => {
                return None;
            }
            Bounds::Equal(value) | Bounds::Other(value) => value.extent(now)?,
        };
        Some(Stretch {
            start_ms: start.timestamp().as_millisecond(),
            end_ms: end.timestamp().as_millisecond(),
        })
    }

    pub fn values(&self) -> Vec<&MovingValue> {
        match &self.bounds {
            Bounds::Between(from, until) => vec![&from.value, &until.value],
            Bounds::From(bound) | Bounds::Until(bound) => vec![&bound.value],
            Bounds::Equal(value) | Bounds::Other(value) => vec![value],
        }
    }

    /// Whether one of its times comes twice on that day, because the clocks go back.
    pub fn has_a_repeated_time(&self, now: &Now) -> bool {
        let dates = self.values().into_iter().flat_map(|value| &value.date);
        let clock_times = dates.filter(|date| date.is_clock_time());
        let mut times = clock_times.filter_map(|date| date.start(now));
        times.any(|at| {
            let zone = at.time_zone();
            zone.to_ambiguous_timestamp(at.datetime()).is_ambiguous()
        })
    }

    /// Whether the clocks have gone back by so much that, as it is written, it holds no time.
    pub fn is_undone_by_the_clocks(&self, now: &Now) -> bool {
        let Bounds::Between(from, until) = &self.bounds else {
            return false;
        };
        let ends = from.as_start(now).zip(until.as_end(now));
        self.has_a_repeated_time(now)
            && ends.is_some_and(|(start, end)| start < end && start.datetime() >= end.datetime())
    }
}

impl Bound {
    fn if_inclusive(&self) -> Option<&MovingValue> {
        self.is_inclusive.then_some(&self.value)
    }

    fn if_exclusive(&self) -> Option<&MovingValue> {
        (!self.is_inclusive).then_some(&self.value)
    }

    fn as_start(&self, now: &Now) -> Option<ZonedDateTime> {
        let (start, end) = self.value.extent(now)?;
        Some(if self.is_inclusive { start } else { end })
    }

    fn as_end(&self, now: &Now) -> Option<ZonedDateTime> {
        let (start, end) = self.value.extent(now)?;
        Some(if self.is_inclusive { end } else { start })
    }
}

impl MovingValue {
    pub fn new(text: &str) -> Self {
        let is_only_midnight = |rest| regex!(r"^(?:[ T]00:00(?::00(?:\.0+)?)?)?$").is_match(rest);
        let leading = placeholder().find(text).filter(|found| found.start() == 0);
        let whole = leading.filter(|found| is_only_midnight(&text[found.end()..]));
        Self {
            text: text.to_owned(),
            date: whole.and_then(|found| MovingDate::read(found.as_str()).ok()),
        }
    }

    /// The first moment that it stands for, and the first after that which it does not.
    pub fn extent(&self, now: &Now) -> Option<(ZonedDateTime, ZonedDateTime)> {
        if let Some(date) = &self.date {
            return date.start(now).zip(date.end(now));
        }
        let moment = Moment::read(&fill(&self.text, now).ok()?)?;
        let end = match moment.unit {
            TimeUnit::Instant => moment.start.checked_add(1.second()).ok()?,
            _ => moment.last_day().tomorrow().ok()?.into(),
        };
        let in_zone = |time| now.at.time_zone().to_zoned_datetime(time).ok();
        in_zone(moment.start).zip(in_zone(end))
    }
}

impl Stretch {
    /// Two that share only the second in which one ends and the other starts do not overlap.
    pub fn overlaps(self, other: Self) -> bool {
        let shared_ms = self.end_ms.min(other.end_ms) - self.start_ms.max(other.start_ms);
        self == other || shared_ms > 1000
    }

    pub fn is_empty(self) -> bool {
        self.start_ms >= self.end_ms
    }
}
