//! Dates as people write them, with or without a time of day. A month stands for its first day.

use jiff::civil::{Date, Time};
use regex::{Captures, regex};

use super::options::DateOrder;
use crate::calendar::find_month;

/// Where POSIX starts the hundred years in which a year of two digits lies.
pub const USUAL_FIRST_YEAR: i16 = 1969;

/// A date whose parts may yet be read in several orders.
pub struct CellDate<'a> {
    parts: [&'a str; 3],
    pub time: Option<Time>,
    /// Its offset from UTC, such as `+02:00`.
    pub offset: Option<&'a str>,
    /// Whether it names no day.
    pub is_month: bool,
}

impl<'a> CellDate<'a> {
    /// Gives `None` for text that has no such form.
    pub fn read(text: &'a str) -> Option<Self> {
        // The usual form is settled without the slow pattern.
        if regex!("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").is_match(text) {
            return Some(Self {
                parts: [&text[..4], &text[5..7], &text[8..]],
                time: None,
                offset: None,
                is_month: false,
            });
        }
        Self::read_day(text).or_else(|| Self::read_month(text))
    }

    fn read_month(text: &'a str) -> Option<Self> {
        // With a space before it, a number of two digits is a day.
        let form = regex!(
            r"(?xi) ^ (?: ( (?:19|20)[0-9]{2} ) [-/m\ ] ( [0-9]{1,2} | [a-z]{3,9} )
            | ( [0-9]{1,2} ) [-/.] ( (?:19|20)[0-9]{2} )
            | ( [a-z]{3,9} ) [.,]? [-/\ ]? ( [0-9]{4} )
            | ( [a-z]{3,9} ) (?: [-/] | \ ? ['’] ) ( [0-9]{2} ) ) $"
        );
        let found = form.is_match(text).then(|| form.captures(text))??;
        let (_, [first, second]) = found.extract();
        let month = Self {
            parts: match (is_name(first), first.len()) {
                (true, _) => [first, "1", second],
                (false, 4) => [first, second, "1"],
                (false, _) => [second, first, "1"],
            },
            time: None,
            offset: None,
            is_month: true,
        };
        month.in_order(DateOrder::Ymd, USUAL_FIRST_YEAR)?;
        Some(month)
    }

    fn read_day(text: &'a str) -> Option<Self> {
        let form = regex!(
            r"(?xi) ^ ( [0-9]{1,4} | [a-z]{3,9} ) ( [-/.] | \.?\ ) ( [0-9]{1,2} | [a-z]{3,9} )
            ( [-/.] | [.,]?\ ) ( [0-9]{1,4} )
            (?: (?: T | ,?\ + ) (?<hour> [0-9]{1,2} ) : (?<minute> [0-9]{2} )
                (?: : (?<second> [0-9]{2} ) (?: [.,] (?<fraction> [0-9]{1,9} ) )? )?
                \s* (?<half> [ap] m )?
                \s* (?<offset> z | utc | [+-] [0-9]{2} (?: :? [0-9]{2} )? )? )? $"
        );
        let found = form.is_match(text).then(|| form.captures(text))??;
        let part = |at| found.get(at).map_or("", |part| part.as_str());
        let parts = [part(1), part(3), part(5)];
        let has_name = parts.into_iter().any(is_name);
        // Otherwise a version or a section, such as 1.2.10, would pass for a date.
        let has_long_year = parts.iter().any(|part| part.len() == 4);
        let is_padded = parts.iter().all(|part| part.len() == 2);
        let has_one_mark = part(2) == part(4) && part(2) != " ";
        if !has_name && !(has_one_mark && (part(2) == "/" || has_long_year || is_padded)) {
            return None;
        }
        let time = match found.name("hour") {
            Some(_) => Some(time_of(&found)?),
            None => None,
        };
        let offset = found.name("offset").map(|offset| offset.as_str());
        let offset = offset.map(|own| {
            if own.starts_with(['+', '-']) {
                own
            } else {
                "+00"
            }
        });
        Some(Self {
            parts,
            time,
            offset,
            is_month: false,
        })
    }

    /// The day that it is in this order, if it is one. A date that can have only one order has
    /// that, whichever is asked for. A year of two digits is `first_year` or one of the 99 after it.
    pub fn in_order(&self, order: DateOrder, first_year: i16) -> Option<Date> {
        let [first, second, third] = self.parts;
        let (year, month, day) = match order {
            _ if is_name(first) => (third, first, second),
            _ if first.len() == 4 => (first, second, third),
            _ if is_name(second) && (order != DateOrder::Ymd || third.len() == 4) => {
                (third, second, first)
            }
            DateOrder::Dmy => (third, second, first),
            DateOrder::Mdy => (third, first, second),
            DateOrder::Ymd => (first, second, third),
        };
        let year = match (year.len(), year.parse::<i16>().ok()?) {
            (4, year) => year,
            (2, year) => whole_year(year, first_year),
            _ => return None,
        };
        let named = || find_month(|name| name.starts_with(&month.to_lowercase()));
        let day = Some(day).filter(|day| day.len() <= 2)?.parse().ok()?;
        Date::new(year, month.parse().ok().or_else(named)?, day).ok()
    }

    /// Whether its month is a word. Its day then comes first, unless a setting says otherwise.
    pub fn names_its_month(&self) -> bool {
        self.parts.into_iter().any(is_name)
    }

    /// Whether it is such as `Jan-05`.
    pub fn may_be_a_day_of_no_year(&self) -> bool {
        self.is_month && is_name(self.parts[0]) && matches!(self.parts[2].parse(), Ok(1..=31))
    }

    /// Whether its century is left unsaid.
    pub fn has_short_year(&self) -> bool {
        let is_long_year = |part: &&str| part.len() == 4 && part.parse::<u16>().is_ok();
        !self.parts.iter().any(is_long_year)
    }
}

fn is_name(part: &str) -> bool {
    part.starts_with(char::is_alphabetic)
}

fn time_of(found: &Captures<'_>) -> Option<Time> {
    let text = |name| found.name(name).map_or("", |part| part.as_str());
    let number = |name| text(name).parse::<i8>().unwrap_or(0);
    let hour = match (text("half").to_lowercase().as_str(), number("hour")) {
        ("", hour) => hour,
        ("am", hour @ 0..=12) => hour % 12,
        (_, hour @ 1..=12) => hour % 12 + 12,
        _ => return None,
    };
    let nanoseconds = format!("{:0<9}", text("fraction")).parse().ok()?;
    Time::new(hour, number("minute"), number("second"), nanoseconds).ok()
}

/// The year that ends in the same two digits, and is `first_year` or one of the 99 after it.
pub fn whole_year(year: i16, first_year: i16) -> i16 {
    first_year + (year - first_year).rem_euclid(100)
}
