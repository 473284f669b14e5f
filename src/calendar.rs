//! The months' names, and where each day, week, month, quarter and year starts and ends.
//!
//! Invariant: it reads no clock. The day is always passed in.

use jiff::civil::{Date, Weekday};
use jiff::{Span, ToSpan};
use serde::{Deserialize, Serialize};

/// A stretch of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum CalendarUnit {
    Year,
    Quarter,
    Month,
    /// From Monday.
    Week,
    Day,
}

/// The day on which a team's weeks start.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[strum(ascii_case_insensitive)]
#[serde(rename_all = "snake_case")]
pub enum WeekStart {
    #[default]
    Monday,
    Tuesday,
    Wednesday,
    Thursday,
    Friday,
    Saturday,
    Sunday,
}

impl WeekStart {
    /// The first day of the week that holds `day`.
    pub fn first_day(self, day: Date) -> Date {
        let first = Weekday::Monday.wrapping_add(self as i64);
        day.saturating_sub(day.weekday().since(first).days())
    }
}

impl CalendarUnit {
    /// The first day of the unit that holds `day`.
    pub fn first_day(self, day: Date) -> Date {
        match self {
            Self::Year => day.first_of_year(),
            Self::Quarter => day
                .first_of_month()
                .saturating_sub(((day.month() - 1) % 3).months()),
            Self::Month => day.first_of_month(),
            Self::Week => WeekStart::Monday.first_day(day),
            Self::Day => day,
        }
    }

    /// The last day of the unit that holds `day`.
    pub fn last_day(self, day: Date) -> Date {
        let next = self.first_day(day).saturating_add(self.span(1));
        next.saturating_sub(1.day())
    }

    pub fn span(self, count: i64) -> Span {
        match self {
            Self::Year => count.years(),
            Self::Quarter => (count * 3).months(),
            Self::Month => count.months(),
            Self::Week => count.weeks(),
            Self::Day => count.days(),
        }
    }
}

/// In English and in lower case, from the first to the last.
pub const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// The number, from 1 to 12, of the first month whose name passes the test.
pub fn find_month(is_it: impl Fn(&str) -> bool) -> Option<i8> {
    let mut months = (1..).zip(MONTH_NAMES);
    months.find_map(|(number, name)| is_it(name).then_some(number))
}
