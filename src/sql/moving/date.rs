//! One moving date, in the date arithmetic that Grafana and Elasticsearch use.

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{RoundMode, Span, ToSpan, Unit, ZonedDateTime, ZonedDateTimeRound};
use regex::regex;

use super::Now;
use crate::calendar::CalendarUnit;
use crate::sql::moment::{Moment, TimeUnit};

const FORM: &str = "Write it like {{now-1w/w}}: after now, -N or +N and a unit shifts, and / and a \
    unit rounds down. The units are m h d w M Q y.";

#[derive(Clone, Debug, PartialEq)]
pub struct MovingDate {
    steps: Vec<DateStep>,
    /// As `strftime` takes it.
    format: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateStep {
    Shift(i64, DateUnit),
    RoundDown(DateUnit),
}

/// From the shortest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
pub enum DateUnit {
    #[strum(serialize = "m", to_string = "minute")]
    Minute,
    #[strum(serialize = "h", to_string = "hour")]
    Hour,
    #[strum(serialize = "d", to_string = "day")]
    Day,
    #[strum(serialize = "w", to_string = "week")]
    Week,
    #[strum(serialize = "M", to_string = "month")]
    Month,
    #[strum(serialize = "Q", to_string = "quarter")]
    Quarter,
    #[strum(serialize = "y", to_string = "year")]
    Year,
}

impl MovingDate {
    /// Reads one with its braces.
    ///
    /// # Errors
    /// Gives a sentence on what is wrong.
    pub fn read(written: &str) -> Result<Self, String> {
        let form = regex!(
            r"(?x) ^ \{\{ \s* (?i:now) (?<steps> (?: \s* (?: [+-] \s* [0-9]{1,5} | / ) \s* [mhdwMQy] ){0,8} )
            \s* (?: : \s* (?<format> .*? ) )? \s* \}\} $"
        );
        let found = form.captures(written);
        let found = found.ok_or_else(|| format!("{written} is no moving date. {FORM}"))?;
        let spelt_steps = found["steps"].replace(char::is_whitespace, "");
        let mut steps = Vec::new();
        for step in regex!("(/|[+-][0-9]+)(.)").captures_iter(&spelt_steps) {
            let unit = step[2].parse().expect("the form has only known units");
            steps.push(match step[1].parse() {
                Ok(count) => DateStep::Shift(count, unit),
                Err(_) => DateStep::RoundDown(unit),
            });
        }
        let has_a_time = steps.iter().any(|step| step.unit() < DateUnit::Day);
        let format = match found.name("format") {
            Some(format) => format.as_str(),
            None if has_a_time => "%Y-%m-%d %H:%M:%S",
            None => "%Y-%m-%d",
        };
        let allowed = regex!(r"^[-0-9/.:_ T]*(?:%[YyqmdHMSsFT][-0-9/.:_ T]*)+$");
        if !allowed.is_match(format) {
            return Err(format!(
                "The format of {written} may hold only %Y %y %q %m %d %H %M %S %s %F %T, digits and \
                 date separators."
            ));
        }
        let format = format.to_owned();
        Ok(Self { steps, format })
    }

    /// The text that a run at `now` has in its place.
    pub fn write(&self, now: &Now) -> Option<String> {
        let at = self.start(now).filter(|at| at.year() >= 1)?;
        Some(at.strftime(&self.format).to_string())
    }

    /// Its steps, and then the rounding that its format does.
    pub fn steps(&self) -> Vec<DateStep> {
        let mut steps = self.steps.clone();
        if let Some(precision) = self.precision() {
            let last_rounding = steps
                .iter()
                .rposition(|step| matches!(step, DateStep::RoundDown(_)));
            let keeps_whole_units = |step: &DateStep| {
                step.unit() >= precision
                    && (step.unit() != DateUnit::Week || precision <= DateUnit::Day)
            };
            if !last_rounding.is_some_and(|at| steps[at..].iter().all(keeps_whole_units)) {
                steps.push(DateStep::RoundDown(precision));
            }
        }
        steps
    }

    /// The shortest unit that its format shows. It is `None` if that shows seconds.
    pub fn precision(&self) -> Option<DateUnit> {
        let unit_of = |field: &str| match field.chars().next()? {
            'M' => Some(DateUnit::Minute),
            'H' => Some(DateUnit::Hour),
            'd' | 'F' => Some(DateUnit::Day),
            'm' => Some(DateUnit::Month),
            'q' => Some(DateUnit::Quarter),
            'Y' | 'y' => Some(DateUnit::Year),
            _ => None,
        };
        self.format.split('%').skip(1).map(unit_of).min()?
    }

    /// Whether its text gives a time of day, but not which side of a change of the clocks it is on.
    pub fn is_clock_time(&self) -> bool {
        self.precision() < Some(DateUnit::Day) && !self.format.contains("%s")
    }

    /// The first moment that its text stands for.
    pub fn start(&self, now: &Now) -> Option<ZonedDateTime> {
        let mut steps = self.steps().into_iter();
        steps.try_fold(now.at.clone(), |at, step| step.apply(&at, now))
    }

    /// The first moment after those that its text stands for.
    pub fn end(&self, now: &Now) -> Option<ZonedDateTime> {
        let length = self.precision().map_or(1.second(), |unit| unit.span(1));
        self.start(now)?.checked_add(length).ok()
    }

    /// Reads a stored value that is in the same format.
    pub fn read_value(&self, text: &str, zone: &TimeZone) -> Option<Moment> {
        let fields = BrokenDownTime::parse(&self.format, text).ok()?;
        let (start, unit) = match fields.timestamp() {
            Some(instant) => (zone.to_datetime(instant), TimeUnit::Instant),
            None => (fields.to_date().ok()?.into(), TimeUnit::Day),
        };
        Some(Moment { start, unit })
    }
}

impl DateStep {
    fn unit(self) -> DateUnit {
        let (Self::Shift(_, unit) | Self::RoundDown(unit)) = self;
        unit
    }

    /// Minutes and hours are time that passes. Longer units follow the calendar.
    fn apply(self, at: &ZonedDateTime, now: &Now) -> Option<ZonedDateTime> {
        let zone = at.time_zone();
        let start_of = |day: Date| on_that_day(day.into(), zone);
        let cut_to = |unit| {
            let rounding = ZonedDateTimeRound::new().smallest(unit);
            at.round(rounding.mode(RoundMode::Trunc)).ok()
        };
        match self {
            Self::Shift(count, unit @ (DateUnit::Minute | DateUnit::Hour)) => {
                at.checked_add(unit.span(count)).ok()
            }
            Self::Shift(0, _) => Some(at.clone()),
            Self::Shift(count, DateUnit::Year) if count.abs() > 9999 => None,
            Self::Shift(count, DateUnit::Quarter) if count.abs() > 39_999 => None,
            Self::Shift(count, unit) => {
                on_that_day(at.datetime().checked_add(unit.span(count)).ok()?, zone)
            }
            Self::RoundDown(DateUnit::Minute) => cut_to(Unit::Minute),
            Self::RoundDown(DateUnit::Hour) => cut_to(Unit::Hour),
            Self::RoundDown(DateUnit::Day) => start_of(at.date()),
            Self::RoundDown(DateUnit::Week) => start_of(now.week_starts.first_day(at.date())),
            Self::RoundDown(DateUnit::Month) => start_of(at.date().first_of_month()),
            Self::RoundDown(DateUnit::Quarter) => {
                start_of(CalendarUnit::Quarter.first_day(at.date()))
            }
            Self::RoundDown(DateUnit::Year) => start_of(at.date().first_of_year()),
        }
    }
}

impl DateUnit {
    fn span(self, count: i64) -> Span {
        match self {
            Self::Minute => count.minutes(),
            Self::Hour => count.hours(),
            Self::Day => count.days(),
            Self::Week => count.weeks(),
            Self::Month => count.months(),
            Self::Quarter => CalendarUnit::Quarter.span(count),
            Self::Year => count.years(),
        }
    }
}

/// A time that summer time skips is moved forward, unless that would take it into the next day.
fn on_that_day(time: DateTime, zone: &TimeZone) -> Option<ZonedDateTime> {
    let candidates = zone.to_ambiguous_zoned_datetime(time);
    let usual = candidates.clone().compatible().ok()?;
    if usual.date() == time.date() {
        return Some(usual);
    }
    candidates.earlier().ok()
}
