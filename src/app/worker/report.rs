//! What a worker's tasks tell it.

use std::sync::Arc;

use crate::app::commands::CardEdit;
use crate::job::question::{self, RunResult};
use crate::job::tries::Failure;
use crate::job::{Progress, StepId, schedule};
use crate::store::Delivery;
use crate::system::memory::LazyReservation;
use crate::system::telemetry::Spending;

const NO_ROOM: &str = "the query ran, but the store would not take its result";

#[derive(Clone)]
pub enum TaskReport {
    Delivered {
        seq: i64,
        delivery: Delivery,
    },
    Stepped {
        from: StepId,
        progress: Progress,
        /// What the step's model calls have cost, if it made any.
        spending: Option<Spending>,
        /// The part of the budget that any rows in the report take up.
        _memory: Option<Arc<LazyReservation>>,
    },
    /// The step of the command `edit`, which changes two jobs.
    Edited(StepId, CardEdit),
}

impl TaskReport {
    /// The same report for a store that has no room for a result.
    pub fn without_rows(&self) -> Self {
        let mut report = self.clone();
        let Self::Stepped { progress, .. } = &mut report else {
            return report;
        };
        match progress {
            Progress::Question(question::Progress::Ran(_, RunResult::Read { .. }))
            | Progress::Schedule(schedule::job::Progress::Ran(..)) => {
                *progress = Progress::Failed(Failure::Fatal(NO_ROOM.to_owned()))
            }
            Progress::Question(question::Progress::QueryEnded(end)) if end.outcome.is_ok() => {
                end.outcome = Err(NO_ROOM.to_owned())
            }
            _ => {}
        }
        report
    }
}
