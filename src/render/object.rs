//! A turn as one JSON object, for scripts and agents. They depend on its names.

use serde::Serialize;

use crate::ids::{ThreadId, TurnId};
use crate::job::ending::Outcome;
use crate::sql::rows::{Cut, Rows};

/// What `ask --json` prints.
#[derive(Serialize)]
pub struct TurnObject {
    /// The result that stands for the turn.
    #[serde(flatten)]
    pub main: ResultObject,
    pub status: ObjectStatus,
    pub answer: Option<String>,
    pub queries: Vec<QueryObject>,
    pub thread: Option<ThreadId>,
    pub turn: Option<TurnId>,
}

/// How a turn has gone, in the few words that a script tells apart.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ObjectStatus {
    Answered,
    Rejected,
    Refused,
    NeedsInput,
    Failed,
    /// Only an agent is told this, as a script waits for the end.
    Pending,
}

/// One query among a turn's.
#[derive(Serialize)]
pub struct QueryObject {
    #[serde(flatten)]
    pub result: ResultObject,
    pub purpose: Option<String>,
    pub error: Option<String>,
}

/// Some SQL, and the exact values that it gave.
#[derive(Clone, Default, Serialize)]
pub struct ResultObject {
    pub sql: Option<String>,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether more rows follow these.
    pub truncated: bool,
    #[serde(flatten)]
    pub page: Option<PageMarks>,
}

/// Which part of a result some rows are, where it comes in pages.
#[derive(Clone, Serialize)]
pub struct PageMarks {
    /// How many rows all its pages hold.
    pub row_count: usize,
    pub offset: usize,
    /// It is `None` on the last page.
    pub next_offset: Option<usize>,
    /// Present if the query had more rows than all the pages hold.
    pub cut: Option<Cut>,
}

impl ResultObject {
    /// Holds all the rows.
    pub fn new(sql: Option<String>, rows: Rows) -> Self {
        Self {
            sql,
            columns: rows.columns.into_iter().map(|column| column.name).collect(),
            rows: rows.rows,
            truncated: rows.cut.is_some(),
            page: None,
        }
    }
}

impl From<Outcome> for ObjectStatus {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Answered | Outcome::Replied => Self::Answered,
            Outcome::Rejected
            | Outcome::Discarded
            | Outcome::Cancelled
            | Outcome::Withdrawn
            | Outcome::Expired => Self::Rejected,
            Outcome::Refused => Self::Refused,
            Outcome::NeedsInput => Self::NeedsInput,
            Outcome::Failed | Outcome::Unknown => Self::Failed,
        }
    }
}
