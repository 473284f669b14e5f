//! The dates in a query that move with each run, and what each one stands for.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::civil::Date;
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::calendar::CalendarUnit;

/// A literal that stands for a day relative to the run's own, such as the start of last week.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovingDate {
    /// Its position among the query's literals.
    pub position: usize,
    unit: CalendarUnit,
    /// How many units from the one that holds the run's day.
    offset: i64,
    /// Whether it is that unit's last day, and not its first.
    pub(super) is_last_day: bool,
}

impl MovingDate {
    /// The first or last day of one of these units, if that is `day` for a run on `today`.
    pub(super) fn as_edge(
        position: usize,
        day: Date,
        unit: CalendarUnit,
        offsets: RangeInclusive<i64>,
        today: Date,
    ) -> Option<Self> {
        let edge = |is_last_day| {
            offsets.clone().map(move |offset| Self {
                position,
                unit,
                offset,
                is_last_day,
            })
        };
        let mut edges = edge(false).chain(edge(true));
        edges.find(|candidate| candidate.on(today) == Some(day))
    }

    /// Whether it is no older than the start of the unit before the run's own.
    pub(super) fn is_recent(self) -> bool {
        self.offset >= -1
    }

    /// The day that it stands for, in a run on `today`.
    pub fn on(self, today: Date) -> Option<Date> {
        let day = today.checked_add(self.unit.span(self.offset)).ok()?;
        if self.is_last_day {
            Some(self.unit.last_day(day))
        } else {
            Some(self.unit.first_day(day))
        }
    }

    /// That day, in the form of the literal that was `written`, and with any time of day kept.
    pub(super) fn spell(self, today: Date, written: &str) -> Option<String> {
        let old = date_form().find(written)?;
        let mut literal = written.to_owned();
        literal.replace_range(old.range(), self.on(today)?.to_string().get(..old.len())?);
        Some(literal)
    }
}

impl fmt::Display for MovingDate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match (self.unit, self.offset) {
            (CalendarUnit::Day, 0) => return f.write_str("the day of the run"),
            (CalendarUnit::Day, -1) => return f.write_str("the day before the run"),
            (CalendarUnit::Day, 1) => return f.write_str("the day after the run"),
            (CalendarUnit::Day, days @ ..0) => return write!(f, "{} days before the run", -days),
            (CalendarUnit::Day, days) => return write!(f, "{days} days after the run"),
            (CalendarUnit::Week | CalendarUnit::WeekFromSunday, _) => "week",
            (CalendarUnit::Month, _) => "month",
            (CalendarUnit::Quarter, _) => "quarter",
            (CalendarUnit::Year, _) => "year",
        };
        let edge = if self.is_last_day {
            "last day"
        } else {
            "start"
        };
        match self.offset {
            0 => write!(f, "the {edge} of this {unit}"),
            -1 => write!(f, "the {edge} of last {unit}"),
            1 => write!(f, "the {edge} of next {unit}"),
            units @ ..0 => write!(f, "the {edge} of the {unit} {} {unit}s back", -units),
            units => write!(f, "the {edge} of the {unit} {units} {unit}s ahead"),
        }
    }
}

pub(super) fn date_form() -> &'static regex::Regex {
    regex!(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?")
}
