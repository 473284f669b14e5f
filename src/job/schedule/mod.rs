//! Schedules: their times, an alert's condition, what is kept from run to run, and their job.
//!
//! Invariant: a run's SQL and its verdict follow from these alone, and never from a model. The time
//! and its zone are passed in.

pub mod alert;
mod condition;
pub mod figures;
pub mod job;
pub mod last_run;
pub mod result;
mod timetable;

use serde::{Deserialize, Serialize};

pub use self::condition::Condition;
pub use self::timetable::Timetable;
use crate::calendar::WeekStart;
use crate::ids::ApprovalId;

/// How many queries one schedule can hold. An alert has one.
pub const MAX_SCHEDULED_QUERIES: usize = 10;
pub const MAX_TITLE_CHARS: usize = 130;

/// A schedule as someone asks for it, before it has SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRequest {
    pub timetable: Timetable,
    /// Present for an alert.
    pub condition: Option<Condition>,
    /// The question that its SQL answers, without the schedule. It is empty for a person's own SQL.
    pub subject: String,
    /// It is empty if nobody has given one.
    #[serde(default)]
    pub title: String,
    /// Present if it is to repeat SQL that was written for one day.
    #[serde(default)]
    pub earlier: Option<EarlierSql>,
    /// The schedule that it is an edit of.
    #[serde(default)]
    pub replaces: Option<ApprovalId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierSql {
    pub sql: String,
    pub written_ms: i64,
}

/// When some queries run by themselves, and by which calendar their dates move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub timetable: Timetable,
    /// The name of the zone of its times.
    pub zone: String,
    pub condition: Option<Condition>,
    /// As the database had it at the approval.
    pub week_starts: WeekStart,
    /// What the model assumed in writing its SQL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// The zone in which its dates are counted, if that is not the database's. Only a schedule from
    /// an earlier store format has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dates_zone: Option<String>,
    /// Whether it is from an earlier store format, and its dates could not be converted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_new_dates: bool,
}

impl ScheduleRequest {
    pub fn new(timetable: Timetable) -> Self {
        Self {
            timetable,
            condition: None,
            subject: String::new(),
            title: String::new(),
            earlier: None,
            replaces: None,
        }
    }
}

impl Schedule {
    /// The word that people use for it.
    pub fn noun(&self) -> &'static str {
        if self.condition.is_some() {
            "alert"
        } else {
            "schedule"
        }
    }
}
