//! Dates and times, read from the text that engines and queries give them in.

use jiff::civil::{Date, DateTime, ISOWeekDate, Time, Weekday};
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::calendar::CalendarUnit;

/// A stretch of time, by its start and its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// On the clock that the text was written in. Any offset is left out.
    pub start: DateTime,
    pub unit: TimeUnit,
}

/// How long a [`Moment`] is, from the shortest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeUnit {
    Instant,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Moment {
    /// Reads `2025`, `2025-Q1`, `2025-03`, `2025-W09`, a date, or a date and a time. A midnight is
    /// its day.
    pub fn read(text: &str) -> Option<Self> {
        if let Some(found) = regex!("^([12][0-9]{3})-W([0-9]{2})$").captures(text) {
            let week = ISOWeekDate::new(
                found[1].parse().ok()?,
                found[2].parse().ok()?,
                Weekday::Monday,
            );
            let start = week.ok()?.date().into();
            return Some(Self {
                start,
                unit: TimeUnit::Week,
            });
        }
        let form = regex!(
            r"(?x) ^ (?<year> [12][0-9]{3} )
            (?: [-\ ]? [Qq] (?<quarter> [1-4] )
              | - (?<month> [0-9]{2} )
                (?: - (?<day> [0-9]{2} )
                    (?: [\ T] (?<time> [0-9:.]+ ) \ ? (?: Z | UTC | [+-][0-9:]+ )? )? )? )? $"
        );
        let found = form.captures(text)?;
        let part = |name| found.name(name)?.as_str().parse::<i8>().ok();
        let time: Time = match found.name("time") {
            Some(time) => time.as_str().parse().ok()?,
            None => Time::midnight(),
        };
        let (month, unit) = match (part("quarter"), part("month"), part("day")) {
            (Some(quarter), ..) => (quarter * 3 - 2, TimeUnit::Quarter),
            (None, None, _) => (1, TimeUnit::Year),
            (None, Some(month), None) => (month, TimeUnit::Month),
            (None, Some(month), Some(_)) if time == Time::midnight() => (month, TimeUnit::Day),
            (None, Some(month), Some(_)) => (month, TimeUnit::Instant),
        };
        let year = found["year"].parse().ok()?;
        let date = Date::new(year, month, part("day").unwrap_or(1)).ok()?;
        let start = date.to_datetime(time);
        Some(Self { start, unit })
    }

    /// Whether it starts where a stretch of this length does.
    pub fn starts_a(self, unit: TimeUnit) -> bool {
        let first_day = unit.in_whole_days().first_day(self.start.date());
        unit == TimeUnit::Instant || self.start == DateTime::from(first_day)
    }

    /// The last day that it takes in.
    pub fn last_day(self) -> Date {
        self.unit.in_whole_days().last_day(self.start.date())
    }
}

impl TimeUnit {
    pub fn in_whole_days(self) -> CalendarUnit {
        match self {
            Self::Instant | Self::Day => CalendarUnit::Day,
            Self::Week => CalendarUnit::Week,
            Self::Month => CalendarUnit::Month,
            Self::Quarter => CalendarUnit::Quarter,
            Self::Year => CalendarUnit::Year,
        }
    }
}
