//! A schedule's moving periods: in words, and as they come out in one run.

use jiff::ToSpan;

use crate::render::{count, line};
use crate::sql::moving::{
    self, Bound, Bounds, DateStep, DateUnit, MovingDate, MovingValue, Now, Period,
};

/// The start of the unit that lies so many from the run's own.
#[derive(Clone, Copy)]
struct UnitStart {
    unit: DateUnit,
    offset: i64,
}

pub fn period_in_words(period: &Period) -> String {
    match &period.bounds {
        Bounds::Between(from, until) => whole_units(from, until)
            .unwrap_or_else(|| format!("{}, {}", start_in_words(from), end_in_words(until))),
        Bounds::From(from) => start_in_words(from),
        Bounds::Until(until) => end_in_words(until),
        Bounds::Equal(value) | Bounds::Other(value) => value_in_words(value),
    }
}

/// Its dates in a run at `now`. A period of whole days is given by its first and its last.
pub fn period_in_run(period: &Period, now: &Now) -> String {
    let filled =
        |value: &MovingValue| line(&moving::fill(&value.text, now).unwrap_or_default(), 60);
    let shown = |value: &MovingValue| {
        let date = value
            .date
            .as_ref()
            .filter(|own| own.precision() <= Some(DateUnit::Day));
        match date.and_then(|date| date.start(now)) {
            Some(start) if is_midnight(value) => start.date().to_string(),
            Some(start) => start.strftime("%Y-%m-%d %H:%M").to_string(),
            None => filled(value),
        }
    };
    let start = |from: &Bound| match from.is_inclusive {
        true => format!("from {}", shown(&from.value)),
        false => format!("after {}", shown(&from.value)),
    };
    match &period.bounds {
        Bounds::Between(from, until) if let Some(days) = whole_days(from, until, now) => days,
        Bounds::Between(from, until) if from.is_inclusive => {
            let to = if until.is_inclusive { "to" } else { "until" };
            format!("{} {to} {}", shown(&from.value), shown(&until.value))
        }
        Bounds::Between(from, until) => format!("{}, until {}", start(from), shown(&until.value)),
        Bounds::From(from) => start(from),
        Bounds::Until(until) if until.is_inclusive => format!("up to {}", shown(&until.value)),
        Bounds::Until(until) => format!("before {}", shown(&until.value)),
        Bounds::Equal(value) | Bounds::Other(value) => shown(value),
    }
}

/// Each different period of a query, in a run at `now`.
pub fn periods_in_run(periods: &[Period], now: &Now) -> Vec<String> {
    let mut said = Vec::new();
    for period in periods.iter().filter(|own| own.column.is_some()) {
        let dates = period_in_run(period, now);
        if !said.contains(&dates) {
            said.push(dates);
        }
    }
    said
}

fn whole_days(from: &Bound, until: &Bound, now: &Now) -> Option<String> {
    let is_half_open = from.is_inclusive && !until.is_inclusive;
    if !is_half_open || !is_midnight(&from.value) || !is_midnight(&until.value) {
        return None;
    }
    let first = from.value.extent(now)?.0.date();
    let last = until.value.extent(now)?.0.date().saturating_sub(1.day());
    Some(match first.cmp(&last) {
        std::cmp::Ordering::Less => format!("{first} to {last}"),
        std::cmp::Ordering::Equal => first.to_string(),
        std::cmp::Ordering::Greater => "no day".to_owned(),
    })
}

/// Whether it is the start of a day in every run.
fn is_midnight(value: &MovingValue) -> bool {
    let steps = value.date.iter().flat_map(MovingDate::steps);
    steps.fold(false, |is_midnight, step| match step {
        DateStep::RoundDown(unit) => is_midnight || unit >= DateUnit::Day,
        DateStep::Shift(_, unit) => is_midnight && unit >= DateUnit::Day,
    })
}

/// Such as "last week" or "the last 7 whole days".
fn whole_units(from: &Bound, until: &Bound) -> Option<String> {
    if !from.is_inclusive || until.is_inclusive {
        return None;
    }
    let first = UnitStart::of(&from.value.date.as_ref()?.steps())?;
    let end = UnitStart::of(&until.value.date.as_ref()?.steps())?;
    let unit = first.unit;
    let is_current = first.offset == 0 && unit > DateUnit::Day;
    Some(match (end.unit, end.offset) {
        (DateUnit::Day, 0) if is_current => format!("this {unit}, up to and with yesterday"),
        (DateUnit::Day, 1) if is_current => format!("this {unit}, up to and with today"),
        (other, _) if other != unit => return None,
        (_, offset) if offset == first.offset + 1 => first.name(),
        (_, 0) if first.offset < 0 => format!("the last {} whole {unit}s", -first.offset),
        _ => return None,
    })
}

fn start_in_words(from: &Bound) -> String {
    let word = if from.is_inclusive { "from" } else { "after" };
    format!("{word} {}", value_in_words(&from.value))
}

fn end_in_words(until: &Bound) -> String {
    let word = if until.is_inclusive {
        "up to and with"
    } else {
        "before"
    };
    format!("{word} {}", value_in_words(&until.value))
}

fn value_in_words(value: &MovingValue) -> String {
    let Some(date) = &value.date else {
        return format!("'{}'", line(&value.text, 80));
    };
    let steps = date.steps();
    match UnitStart::of(&steps) {
        Some(start) if Some(start.unit) == date.precision() => start.name(),
        _ => steps_in_words(&steps),
    }
}

fn steps_in_words(steps: &[DateStep]) -> String {
    match (UnitStart::of(steps), steps) {
        (
            Some(UnitStart {
                unit: DateUnit::Minute,
                offset: 0,
            }),
            _,
        )
        | (None, []) => "the run".to_owned(),
        (Some(start), _) => format!("the start of {}", start.name()),
        (None, [earlier @ .., DateStep::Shift(offset, unit)]) => {
            let side = if *offset < 0 { "before" } else { "after" };
            let length = count(offset.unsigned_abs(), &unit.to_string());
            format!("{length} {side} {}", steps_in_words(earlier))
        }
        (None, [earlier @ .., DateStep::RoundDown(DateUnit::Minute)]) => steps_in_words(earlier),
        (None, [earlier @ .., DateStep::RoundDown(unit)]) => {
            format!(
                "the start of the {unit} that holds {}",
                steps_in_words(earlier)
            )
        }
    }
}

impl UnitStart {
    /// Returns `None` unless all the steps are in one unit, and one of them rounds down.
    fn of(steps: &[DateStep]) -> Option<Self> {
        let unit = steps.iter().find_map(|step| match step {
            DateStep::RoundDown(unit) => Some(*unit),
            DateStep::Shift(..) => None,
        })?;
        let mut offset = 0;
        for step in steps {
            match *step {
                DateStep::Shift(by, own) if own == unit => offset += by,
                DateStep::RoundDown(own) if own == unit => {}
                DateStep::Shift(..) | DateStep::RoundDown(_) => return None,
            }
        }
        Some(Self { unit, offset })
    }

    fn name(self) -> String {
        let unit = self.unit;
        match (unit, self.offset) {
            (DateUnit::Day, -1) => "yesterday".to_owned(),
            (DateUnit::Day, 0) => "today".to_owned(),
            (DateUnit::Day, 1) => "tomorrow".to_owned(),
            (DateUnit::Minute | DateUnit::Hour, -1) => format!("the last whole {unit}"),
            (_, -1) => format!("last {unit}"),
            (_, 0) => format!("this {unit}"),
            (_, 1) => format!("next {unit}"),
            (_, back @ ..0) => format!("the {unit} {} {unit}s back", -back),
            (_, ahead) => format!("the {unit} {ahead} {unit}s ahead"),
        }
    }
}
