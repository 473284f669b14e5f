//! A step is one piece of a job's slow work. This is what every step is given, and how one fails.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::chat::Chat;
use super::viewer::Viewer;
use crate::job::tries::Failure;
use crate::job::{Job, Progress, StepId};
use crate::store::{JobMovedOn, Lease};
use crate::system::memory::LazyReservation;
use crate::warehouse::{RunTokens, WarehouseError};

pub struct Step<'a> {
    pub viewer: Viewer<'a>,
    /// As it stood when the step began.
    pub job: &'a Job,
    pub chat: &'a dyn Chat,
    pub lease: &'a Lease,
    pub tokens: &'a RunTokens,
    /// For the results of its queries. It lasts until they have been stored.
    pub memory: &'a Arc<LazyReservation>,
    pub interim: &'a mpsc::UnboundedSender<InterimReport>,
}

/// A report from a step that goes on.
pub struct InterimReport {
    pub from: StepId,
    pub progress: Progress,
    /// Tells the step that its report has been committed.
    pub committed: oneshot::Sender<()>,
}

/// Why a step has no result.
pub enum StepError {
    Failed(Failure),
    Warehouse(WarehouseError),
    /// The job has moved on, as after a Cancel, so there is nothing to report.
    Overtaken,
    /// It is logged, and the step is tried again as after a crash.
    Internal(anyhow::Error),
}

impl<'a> Step<'a> {
    /// The same step, in another view of its turn.
    pub fn seen_by(&self, viewer: Viewer<'a>) -> Self {
        Self { viewer, ..*self }
    }

    pub fn cancel(&self) -> &CancellationToken {
        &self.tokens.cancel
    }

    /// Reports in the middle of the step. The receiver hears when that has been committed.
    pub fn announce(&self, progress: Progress) -> oneshot::Receiver<()> {
        let (committed, hears_of_commit) = oneshot::channel();
        let from = self.job.step_id();
        drop(self.interim.send(InterimReport {
            from,
            progress,
            committed,
        }));
        hears_of_commit
    }

    /// Reports in the middle of the step, and returns once the store has that.
    pub async fn commit(&self, progress: Progress) -> Result<(), StepError> {
        let committed = self.cancel().run_until_cancelled(self.announce(progress));
        let committed = committed.await.and_then(Result::ok);
        committed.ok_or(StepError::Overtaken)
    }
}

impl From<WarehouseError> for StepError {
    fn from(error: WarehouseError) -> Self {
        match error {
            WarehouseError::Cancelled => Self::Overtaken,
            error => Self::Warehouse(error),
        }
    }
}

impl From<anyhow::Error> for StepError {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<JobMovedOn>() {
            return Self::Overtaken;
        }
        let from_warehouse = error.downcast::<WarehouseError>();
        from_warehouse.map_or_else(Self::Internal, Self::from)
    }
}
