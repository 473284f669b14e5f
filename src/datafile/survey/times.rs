//! A column's cells, read as times of day or as durations.

use super::{Conclusion, Fit};
use crate::datafile::column::ColumnType;
use crate::datafile::grid::{GridCell, Storage};
use crate::datafile::options::{FileOptions, TimeUnit};
use crate::datafile::time::{CellTime, DAY, TimeForm};

#[derive(Default)]
pub struct TimeSurvey {
    fit: Fit,
    /// How many cells are such as `45m`.
    lone_units: u64,
    has_two_parts: bool,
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
        self.lone_units += u64::from(time.form == TimeForm::OneUnit);
        self.has_two_parts |= time.form == TimeForm::TwoParts;
        self.has_duration |= cell.stored_as == Storage::Duration
            || matches!(time.form, TimeForm::Duration | TimeForm::OneUnit)
            || !(0..DAY).contains(&time.microseconds(TimeUnit::Hours));
        true
    }

    /// Absent if no cell is surely a time.
    pub fn fit(&self) -> Option<&Fit> {
        (self.fit.cells > self.lone_units).then_some(&self.fit)
    }

    pub fn conclude(&self, name: &str, options: &FileOptions) -> Conclusion {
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
        // A spreadsheet reads them so too, and their order is the same either way.
        if options.times.is_none() && self.has_two_parts {
            conclusion.notes.push(format!(
                "If {name} is in minutes and seconds, say times=minutes."
            ));
            conclusion
                .caveats
                .push(format!("{name} is read as hours and minutes."));
        }
        conclusion
    }
}
