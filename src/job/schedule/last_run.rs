//! What a schedule keeps from one run to the next. It holds numbers and digests, and no text of a
//! row. Revoking the schedule erases it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::short_digest;
use crate::sql::moving::Stretch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    /// When the `results` were due, if that is known.
    pub due_ms: Option<i64>,
    /// Each is under [`Self::key_of`] its query, so that an edited query is compared with nothing.
    pub results: BTreeMap<String, Snapshot>,
    pub told: Told,
}

/// What is kept of one result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub digest: String,
    /// Absent for a result that was cut.
    pub rows: Option<u64>,
    /// By the column's name.
    pub totals: BTreeMap<String, String>,
    /// Each row's figures by their columns' names, under a digest of its labels.
    pub by_row: BTreeMap<String, BTreeMap<String, String>>,
    /// Whether the data stopped before the end of its period.
    pub was_partial: bool,
}

/// What an alert's channel has been told, and is still so.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    /// The rows that meet the condition, each by a digest of its labels.
    pub rows: BTreeSet<String>,
    /// Whether it has held, and missing values have since kept it from being seen to end.
    pub awaits_end: bool,
    /// The period that the last post was about.
    pub period: Option<Stretch>,
    /// The rows that have no value, likewise.
    pub without_data: BTreeSet<String>,
}

impl LastRun {
    /// `sql` has its moving dates as they were written.
    pub fn key_of(sql: &str) -> String {
        short_digest([sql])
    }
}

impl Snapshot {
    /// Stands for the name of the main column, where that is not known.
    pub const MAIN_FIGURE: &str = "";
}

impl Told {
    /// The identity of a row with no labels, and of a result with no rows.
    pub fn whole_result() -> String {
        short_digest([""; 0])
    }
}
