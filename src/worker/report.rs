//! What a worker's tasks tell it.

use tokio::sync::oneshot;

use crate::store::Delivery;
use crate::telemetry::Spending;
use crate::turn::{Position, Progress};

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
            } => {
                let reason = "the query ran, but the store would not take its result";
                Self::Stepped {
                    from: from.clone(),
                    progress: Progress::Failed(reason.to_owned()),
                    spending: None,
                }
            }
            other => other.clone(),
        }
    }
}
