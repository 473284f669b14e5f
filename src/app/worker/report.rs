//! What a worker's tasks tell it.

use tokio::sync::oneshot;

use crate::job::investigation::QueryEnd;
use crate::job::{Position, Progress};
use crate::store::Delivery;
use crate::system::telemetry::Spending;

const NO_ROOM: &str = "the query ran, but the store would not take its result";

/// What a task has done.
#[derive(Clone)]
pub enum TaskReport {
    Delivered {
        seq: i64,
        delivery: Delivery,
    },
    Stepped {
        from: Position,
        progress: Progress,
        /// What the step's model calls have cost, if it made any.
        spending: Option<Spending>,
    },
}

/// A report from a step that goes on.
pub struct InterimReport {
    pub report: TaskReport,
    /// Tells the step that its report has been committed.
    pub committed: oneshot::Sender<()>,
}

impl TaskReport {
    /// The same report for a store that has no room for a result.
    pub fn without_rows(&self) -> Self {
        match self {
            Self::Stepped {
                from,
                progress: Progress::Ran { .. } | Progress::Checked { .. },
                ..
            } => Self::Stepped {
                from: from.clone(),
                progress: Progress::Failed(NO_ROOM.to_owned()),
                spending: None,
            },
            Self::Stepped {
                from,
                progress: Progress::QueryEnded(end),
                ..
            } => Self::Stepped {
                from: from.clone(),
                progress: Progress::QueryEnded(QueryEnd {
                    outcome: end.outcome.clone().and(Err(NO_ROOM.to_owned())),
                    ..end.clone()
                }),
                spending: None,
            },
            other => other.clone(),
        }
    }
}
