//! Checks: small queries by which the model tests its reading of the data before it answers. They
//! run only under a follow-up grant, and their rows go to the model alone.

use serde::{Deserialize, Serialize};

use crate::sql::rows::Rows;

/// How many checks one question may have.
pub const MAX_CHECKS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub purpose: String,
    pub sql: String,
    /// It is `None` until the check has had its turn.
    pub outcome: Option<CheckOutcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Rows {
        /// As many as the model is shown.
        first: Rows,
        count: usize,
    },
    /// The database's message on the run, which may quote a value.
    Failed(String),
    /// Why the guard, the database or the grant would not have it.
    NotRun(String),
}

impl Check {
    /// The cells that the model is shown.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let rows = match &self.outcome {
            Some(CheckOutcome::Rows { first, .. }) => &first.rows[..],
            Some(CheckOutcome::Failed(_) | CheckOutcome::NotRun(_)) | None => &[],
        };
        rows.iter().flatten().flatten().map(String::as_str)
    }

    pub fn has_run(&self) -> bool {
        matches!(
            self.outcome,
            Some(CheckOutcome::Rows { .. } | CheckOutcome::Failed(_))
        )
    }
}
