//! Schedules: their times, the dates that move with them, an alert's condition, and their job.
//!
//! Invariant: a run's SQL and its verdict follow from these alone, and never from a model. The time
//! and its zone are passed in.

mod condition;
mod dates;
pub mod job;
mod periods;
pub mod result;
mod timetable;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::condition::Condition;
pub use self::dates::MovingDate;
pub use self::periods::moving_dates;
pub use self::timetable::Timetable;
use crate::sql::guard::Template;

/// A schedule as someone asks for it, before it has SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRequest {
    pub timetable: Timetable,
    /// Present for an alert.
    pub condition: Option<Condition>,
    /// The question that its SQL answers, without the schedule. It is empty for a person's own SQL.
    pub subject: String,
    /// When its SQL was written, if that was before it was asked for.
    pub written_ms: Option<i64>,
}

/// When a query runs by itself, and for which dates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub timetable: Timetable,
    /// The name of the zone in which its times and its days are counted.
    pub zone: String,
    pub dates: Vec<MovingDate>,
    pub condition: Option<Condition>,
}

impl Schedule {
    /// The literals that a run on this day takes, each with its position in the template.
    pub fn literals_on(&self, day: Date, template: &Template) -> Option<Vec<(usize, String)>> {
        let literal = |date: &MovingDate| {
            let written = &template.literals.get(date.position)?.text;
            Some((date.position, date.spell(day, written)?))
        };
        self.dates.iter().map(literal).collect()
    }

    /// The word that people use for it.
    pub fn noun(&self) -> &'static str {
        if self.condition.is_some() {
            "alert"
        } else {
            "schedule"
        }
    }
}
