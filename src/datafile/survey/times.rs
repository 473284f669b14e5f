//! A column's cells, read as times of day or as durations.

use std::collections::BTreeSet;

use super::{Conclusion, Example, Fit, Subject};
use crate::datafile::ambiguity::{Ambiguity, Reading};
use crate::datafile::column::ColumnType;
use crate::datafile::grid::{GridCell, Storage};
use crate::datafile::options::{FileOptions, TimeUnit};
use crate::datafile::time::{self, CellTime, DAY, TimeForm};

#[derive(Default)]
pub struct TimeSurvey {
    fit: Fit,
    /// How many cells are such as `45m`, and their letters.
    lone_units: u64,
    lone_letters: BTreeSet<char>,
    /// The first cell such as `9:05`.
    of_two_parts: Option<Example>,
    /// Whether some cell leaves no doubt of its length, as `1:02:30` and `1h 30m` do.
    has_plain_length: bool,
    has_duration: bool,
}

impl TimeSurvey {
    /// Returns whether the cell is a time.
    pub fn add(&mut self, cell: &GridCell, line: u64, may_be_time: bool) -> bool {
        let time = may_be_time.then(|| CellTime::read(&cell.text)).flatten();
        self.fit.add(time.is_some(), cell, line);
        let Some(time) = time else {
            return false;
        };
        match time.form {
            TimeForm::TwoParts => Example::keep_first(&mut self.of_two_parts, cell, line),
            TimeForm::Clock => {}
            TimeForm::ThreeParts | TimeForm::Duration => self.has_plain_length = true,
            TimeForm::OneUnit => {
                self.has_plain_length = true;
                self.lone_units += 1;
                self.lone_letters.extend(cell.text.chars().last());
            }
        }
        self.has_duration |= cell.stored_as == Storage::Duration
            || matches!(time.form, TimeForm::Duration | TimeForm::OneUnit)
            || !(0..DAY).contains(&time.microseconds(TimeUnit::Hours));
        true
    }

    /// Absent unless the cells are surely times. `45m` may be metres, but not beside `2h`.
    pub fn fit(&self) -> Option<&Fit> {
        (self.fit.cells > self.lone_units || self.lone_letters.len() > 1).then_some(&self.fit)
    }

    pub fn conclude(
        &self,
        subject: &Subject<'_>,
        options: &FileOptions,
    ) -> Result<Conclusion, Ambiguity> {
        let name = subject.name;
        let unit = options
            .times
            .or(self.has_duration.then_some(TimeUnit::Hours));
        let mut conclusion =
            Conclusion::of(unit.map_or(ColumnType::TimeOfDay, ColumnType::Duration));
        if unit.is_some() {
            conclusion
                .notes
                .push(format!("To add up {name}, take its seconds with epoch()."));
        }
        let (None, Some(example)) = (options.times, &self.of_two_parts) else {
            return Ok(conclusion);
        };
        if self.has_plain_length {
            return Err(question_on(example, subject));
        }
        // A spreadsheet reads them so too, and their order is the same either way.
        let advice = format!("If {name} is in minutes and seconds, say times=minutes.");
        let caveat = format!("{name} is read as hours and minutes.");
        Ok(conclusion.with_note(advice).with_caveat(caveat))
    }
}

fn question_on(Example { line, text }: &Example, subject: &Subject<'_>) -> Ambiguity {
    let reading = |(label, unit): (&str, TimeUnit)| {
        let length = CellTime::read(text).map(|own| time::spell(own.microseconds(unit)));
        let sample = format!("{text} is {}", length.unwrap_or_default());
        Reading::new(label, &format!("times={unit}"), sample)
    };
    let readings = [
        ("Minutes and seconds", TimeUnit::Minutes),
        ("Hours and minutes", TimeUnit::Hours),
    ];
    let cause = format!(
        "the times of {} have several forms, and that on line {line} has two readings",
        subject.name
    );
    Ambiguity::new(cause, readings.map(reading)).within(subject.scope)
}
