//! Moving dates, such as `{{now-1w/w}}`, which code fills in for each run of a schedule.
//!
//! Invariant: what is filled in holds only digits and date separators. The guard still has to pass
//! the filled text.

mod date;
mod period;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use regex::regex;

pub use self::date::{DateStep, DateUnit, MovingDate};
pub use self::period::{Bound, Bounds, MovingValue, Period, Stretch};
use crate::calendar::WeekStart;

/// What `now` stands for, and the calendar by which it is rounded.
#[derive(Clone, Debug)]
pub struct Now {
    pub at: ZonedDateTime,
    pub week_starts: WeekStart,
}

impl Now {
    pub fn new(at_ms: i64, zone: &TimeZone, week_starts: WeekStart) -> Self {
        let at = Timestamp::from_second(at_ms / 1000).unwrap_or_default();
        Self {
            at: at.to_zoned_datetime(zone.clone()),
            week_starts,
        }
    }
}

/// The text with each moving date filled in.
///
/// # Errors
/// Gives a sentence on the first that cannot be read, or that lies outside the calendar.
pub fn fill(text: &str, now: &Now) -> Result<String, String> {
    replace_dates(text, |written, date| {
        date.write(now)
            .ok_or_else(|| format!("{written} lies outside the calendar."))
    })
}

/// The text with some dates filled in, for finding out whether it is SQL that the guard passes.
pub fn filled_for_checking(text: &str) -> String {
    const SOME_DAY_MS: i64 = 1_800_000_000_000;
    let now = Now::new(SOME_DAY_MS, &TimeZone::UTC, WeekStart::default());
    fill(text, &now).unwrap_or_else(|_| text.to_owned())
}

/// Whether the text has a moving date, or something that was meant as one.
pub fn has_dates(text: &str) -> bool {
    text.contains('{') && placeholder().is_match(text)
}

/// Puts what `replace` gives in the place of each moving date. It is told how that was written.
///
/// # Errors
/// Gives a sentence on the first that cannot be read, or what `replace` gives.
pub fn replace_dates(
    text: &str,
    mut replace: impl FnMut(&str, MovingDate) -> Result<String, String>,
) -> Result<String, String> {
    if !has_dates(text) {
        return Ok(text.to_owned());
    }
    let mut replaced = String::new();
    let mut done = 0;
    for found in placeholder().find_iter(text) {
        replaced += &text[done..found.start()];
        replaced += &replace(found.as_str(), MovingDate::read(found.as_str())?)?;
        done = found.end();
    }
    Ok(replaced + &text[done..])
}

/// It also matches a mistake, such as `{{today}}` or a brace that is missing, which would otherwise
/// be compared as plain text. It leaves PostgreSQL's arrays, such as `{{1,2},{3,4}}`, alone.
fn placeholder() -> &'static regex::Regex {
    regex!(
        r"(?x) \{\{ \s* (?: (?i:now) \b [^{}'\n]{0,100} \}{0,2} | [A-Za-z_$] [^{},'\n]{0,100} \}\} )
        | \{ now [-+/] [^{},'\n]{0,100} \}{1,2}"
    )
}
