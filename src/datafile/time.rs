//! Times of day and durations, as people write them.

use regex::regex;

use super::options::TimeUnit;

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
const MAX_CHARS: usize = 40;

pub struct CellTime {
    microseconds: i64,
    pub form: TimeForm,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TimeForm {
    /// As `9:05`, which may also be minutes and seconds.
    TwoParts,
    /// As `9:05:00`.
    ThreeParts,
    /// As `9:05 pm`.
    Clock,
    /// As `2 days 04:00:00`, `1h 30m` or `1:23.45`.
    Duration,
    /// As `45m`, which alone may as well be metres or millions.
    OneUnit,
}

impl CellTime {
    /// Gives `None` for text that has no such form.
    pub fn read(text: &str) -> Option<Self> {
        if text.len() > MAX_CHARS {
            return None;
        }
        Self::with_colons(text).or_else(|| Self::with_units(text))
    }

    /// The time since midnight, or the duration.
    pub fn microseconds(&self, first_part: TimeUnit) -> i64 {
        match (self.form, first_part) {
            (TimeForm::TwoParts, TimeUnit::Minutes) => self.microseconds / 60,
            _ => self.microseconds,
        }
    }

    fn with_colons(text: &str) -> Option<Self> {
        let form = regex!(
            r"(?xi) ^ (?<minus> - )? (?: (?<days> [0-9]{1,5} ) \ days? ,? \ )? (?<first> [0-9]{1,6} )
            (?: : (?<second> [0-5][0-9] ) (?: : (?<third> [0-5][0-9] ) )?
                (?: [.,] (?<fraction> [0-9]{1,9} ) )? | (?<whole_hour>) )
            (?: \s? (?<half> [ap] ) \.? m \.? )? $"
        );
        let may_match = text.contains(':') || text.ends_with(['m', 'M', '.']);
        let found = (may_match && form.is_match(text)).then(|| form.captures(text))??;
        let part = |name| found.name(name).map(|own| own.as_str());
        let number = |name| part(name).and_then(|own| own.parse::<i64>().ok());
        let fraction: i64 = format!("{:0<6.6}", part("fraction").unwrap_or(""))
            .parse()
            .ok()?;
        let first = number("first")?;
        let hours = match part("half").map(str::to_lowercase).as_deref() {
            None if part("whole_hour").is_some() => return None,
            None => first,
            Some(_) if first > 12 => return None,
            Some("a") => first % 12,
            Some(_) => first % 12 + 12,
        };
        let second = number("second").unwrap_or(0);
        let on_the_clock = hours * HOUR + second * MINUTE + number("third").unwrap_or(0) * SECOND;
        let (form, length) = match (number("days"), part("third"), part("fraction")) {
            // The sign then belongs to the days alone, as Python prints it.
            (Some(days), ..) if part("minus").is_some() => {
                (TimeForm::Duration, days * DAY - on_the_clock - fraction)
            }
            (Some(days), ..) => (TimeForm::Duration, days * DAY + on_the_clock + fraction),
            (None, None, Some(_)) => (TimeForm::Duration, on_the_clock / 60 + fraction),
            (None, None, None) if part("half").is_none() => (TimeForm::TwoParts, on_the_clock),
            _ if part("half").is_none() => (TimeForm::ThreeParts, on_the_clock + fraction),
            _ => (TimeForm::Clock, on_the_clock + fraction),
        };
        let microseconds = part("minus").map_or(length, |_| -length);
        Some(Self { microseconds, form })
    }

    fn with_units(text: &str) -> Option<Self> {
        let form = regex!(
            r"(?x) ^ (?: ( [0-9]{1,5} (?: \. [0-9]{1,2} )? ) \ ? (?: d | days? ) ,? \ ? )?
            (?: ( [0-9]{1,6} (?: \. [0-9]{1,2} )? ) \ ? (?: h | hrs? | hours? ) ,? \ ? )?
            (?: ( [0-9]{1,6} (?: \. [0-9]{1,2} )? ) \ ? (?: m | mins? | minutes? ) ,? \ ? )?
            (?: ( [0-9]{1,6} (?: \. [0-9]{1,2} )? ) \ ? (?: s | secs? | seconds? ) )? $"
        );
        let may_match = text.ends_with(|last: char| last.is_ascii_lowercase());
        let found = (may_match && form.is_match(text)).then(|| form.captures(text))??;
        let length = |(at, unit): (usize, i64)| {
            let amount: f64 = found.get(at)?.as_str().parse().ok()?;
            Some((amount * 100.0).round() as i64 * (unit / 100))
        };
        let lengths = Vec::from_iter((1..).zip([DAY, HOUR, MINUTE, SECOND]).filter_map(length));
        Some(Self {
            microseconds: lengths.iter().sum(),
            form: match lengths.len() {
                1 if text.matches(char::is_alphabetic).count() == 1 => TimeForm::OneUnit,
                _ => TimeForm::Duration,
            },
        })
    }
}

/// As SQL spells both a time of day and an interval.
pub fn spell(microseconds: i64) -> String {
    let sign = if microseconds < 0 { "-" } else { "" };
    let length = microseconds.abs();
    let whole = format!(
        "{sign}{:02}:{:02}:{:02}",
        length / HOUR,
        length % HOUR / MINUTE,
        length % MINUTE / SECOND
    );
    match length % SECOND {
        0 => whole,
        fraction => format!("{whole}.{fraction:06}"),
    }
}
