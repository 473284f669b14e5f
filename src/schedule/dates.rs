//! The dates in a query that move with each run, and what each one stands for.

use std::fmt;

use jiff::civil::{Date, Weekday};
use jiff::{Span, ToSpan};
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::guard::{LiteralKind, Template};

/// A literal that stands for a day relative to the run's own, such as the start of last week.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovingDate {
    /// Its position among the query's literals.
    pub position: usize,
    unit: CalendarUnit,
    /// How many units from the one that holds the run's day.
    offset: i64,
    /// Whether it is that unit's last day, and not its first.
    is_last_day: bool,
}

/// A stretch of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CalendarUnit {
    Year,
    Quarter,
    Month,
    Week,
    WeekFromSunday,
    Day,
}

/// A date that a query compares with something.
#[derive(Clone, Copy)]
struct WrittenDate {
    position: usize,
    day: Date,
}

impl MovingDate {
    /// Works out which dates of a query, written `today` for these `words`, stand for a recent
    /// period. A date that the words spell out, or that lies well before that period, stays fixed.
    pub fn find(template: &Template, words: &str, today: Date) -> Vec<Self> {
        let words = words.to_lowercase();
        let mut dates = written_dates(template);
        // In "last week (2026-12-21 to 2026-12-27)" the dates only explain the period.
        let words = regex!(r"\([^)]*\)").replace_all(&words, "");
        let is_spelt_out = |date: &WrittenDate| words.contains(&date.day.to_string());
        dates.retain(|date| !is_spelt_out(date));
        let is_relative = regex!(
            r"\b(?:last|past|previous|prior|this|current|next|ago|older|yesterday|today|to date)\b"
        )
        .is_match(&words);
        let names_a_fixed_time = regex!(r"\b(?:in|for|of|since|from|during|after|before) (?:q[1-4] )?(?:20\d\d|(?:\d+ )?(?:jan|febr)uary|(?:\d+ )?(?:march|april|may|june|july|august|october|(?:sept|nov|dec)ember))\b").is_match(&words);
        if names_a_fixed_time && !is_relative {
            return Vec::new();
        }
        let (named, others): (Vec<_>, Vec<_>) = CalendarUnit::ALL
            .into_iter()
            .partition(|unit| unit.is_named_in(&words));
        let is_just_today = dates.iter().all(|date| date.day >= today);
        let others = if is_just_today {
            vec![CalendarUnit::Day]
        } else {
            others
        };
        for (units, must_be_recent) in [(named, !is_relative), (others, true)] {
            for fixed in 0..dates.len() {
                let in_unit = |unit: &CalendarUnit| unit.explain(&dates[fixed..], today);
                // The last date of a recent period is no older than the start of the unit before.
                let is_recent = |moving: &Vec<Self>| {
                    !must_be_recent || moving.last().is_some_and(|last| last.offset >= -1)
                };
                if let Some(moving) = units.iter().filter_map(in_unit).find(is_recent) {
                    return moving;
                }
            }
        }
        Vec::new()
    }

    /// The day that it stands for, in a run on `today`.
    pub fn on(self, today: Date) -> Option<Date> {
        let units = self.offset + i64::from(self.is_last_day);
        let start = self
            .unit
            .start(today)
            .checked_add(self.unit.span(units))
            .ok()?;
        if self.is_last_day {
            start.yesterday().ok()
        } else {
            Some(start)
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

impl CalendarUnit {
    const ALL: [Self; 6] = [
        Self::Year,
        Self::Quarter,
        Self::Month,
        Self::Week,
        Self::WeekFromSunday,
        Self::Day,
    ];

    /// Returns `None` unless the earliest date starts such a unit, and each other one starts or
    /// ends one, or is today or tomorrow.
    fn explain(self, dates: &[WrittenDate], today: Date) -> Option<Vec<MovingDate>> {
        let mut moving = Vec::new();
        for date in dates {
            let as_edge_of =
                |unit: Self, is_last_day: bool, reach: std::ops::RangeInclusive<i64>| {
                    let position = date.position;
                    let mut candidates = reach.map(|offset| MovingDate {
                        position,
                        unit,
                        offset,
                        is_last_day,
                    });
                    candidates.find(|candidate| candidate.on(today) == Some(date.day))
                };
            let mut found = as_edge_of(self, false, -self.reach()..=self.reach());
            if date.day != dates[0].day {
                found = found.or_else(|| as_edge_of(Self::Day, false, 0..=1));
                found = found.or_else(|| as_edge_of(self, true, -self.reach()..=self.reach()));
            }
            moving.push(found?);
        }
        Some(moving)
    }

    /// How many units away a moving date can be.
    fn reach(self) -> i64 {
        match self {
            Self::Year => 3,
            Self::Quarter => 8,
            Self::Month => 25,
            Self::Week | Self::WeekFromSunday => 53,
            Self::Day => 400,
        }
    }

    fn start(self, day: Date) -> Date {
        let back = |days: i8| day.saturating_sub(days.days());
        match self {
            Self::Year => day.first_of_year(),
            Self::Quarter => day
                .first_of_month()
                .saturating_sub(((day.month() - 1) % 3).months()),
            Self::Month => day.first_of_month(),
            Self::Week => back(day.weekday().since(Weekday::Monday)),
            Self::WeekFromSunday => back(day.weekday().since(Weekday::Sunday)),
            Self::Day => day,
        }
    }

    fn span(self, count: i64) -> Span {
        match self {
            Self::Year => count.years(),
            Self::Quarter => (count * 3).months(),
            Self::Month => count.months(),
            Self::Week | Self::WeekFromSunday => count.weeks(),
            Self::Day => count.days(),
        }
    }

    /// "Every week" says when a schedule runs, and "by month" how it groups. Neither is its period.
    fn is_named_in(self, words: &str) -> bool {
        let words = regex!(r"\b(?:every|each|per|by|a) \w+").replace_all(words, "");
        let pattern = match self {
            Self::Year => regex!(r"years?\b|\bytd\b|jahr|année|\ba[ñn]o\b"),
            Self::Quarter => regex!(r"quarters?\b|quartal|trimestre"),
            Self::Month => regex!(r"months?\b|\bmtd\b|monat|\b(?:mois|m[eê]s)\b"),
            Self::Week | Self::WeekFromSunday => regex!(r"weeks?\b|woche|semaine|semana"),
            Self::Day => regex!(r"\b(?:days?|yesterday|today|tagen?|jours?|d[ií]as?)\b"),
        };
        pattern.is_match(&words)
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

/// Earliest first. A month counts as its first day.
fn written_dates(template: &Template) -> Vec<WrittenDate> {
    let read = |(position, _): (usize, &str)| {
        let literal = template
            .literals
            .get(position)
            .filter(|own| own.kind == LiteralKind::Date)?;
        let text = date_form().find(&literal.text)?.as_str();
        let day = text
            .parse()
            .or_else(|_| format!("{text}-01").parse())
            .ok()?;
        Some(WrittenDate { position, day })
    };
    let mut dates = Vec::from_iter(template.choices().filter_map(read));
    dates.sort_by_key(|date| date.day);
    dates
}

fn date_form() -> &'static regex::Regex {
    regex!(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?")
}
