//! Where a read is sent: to a session of its own, or to the snapshot that a plan's queries share.

use tokio::sync::SemaphorePermit;

use super::{ReadJob, ReadSnapshot, Result, Warehouse};
use crate::sql::rows::Rows;

/// Reads a plan's queries one after another. It holds one place among the running queries for all
/// of them, so that no snapshot stays open while it waits for one.
pub struct PlanReader<'a> {
    warehouse: &'a dyn Warehouse,
    snapshot: Option<Box<dyn ReadSnapshot + 'a>>,
    snapshot_id: Option<u32>,
    /// The plan's queries divide the database's cap on a result's size among them.
    pub(super) max_bytes: usize,
    _permit: SemaphorePermit<'a>,
}

/// What takes the reads of one query.
pub(super) enum QueryReader<'a, 'b> {
    Alone(&'a dyn Warehouse),
    OfPlan(&'b mut PlanReader<'a>),
}

impl<'a> PlanReader<'a> {
    pub(super) fn new(
        warehouse: &'a dyn Warehouse,
        max_bytes: usize,
        permit: SemaphorePermit<'a>,
    ) -> Self {
        Self {
            warehouse,
            snapshot: None,
            snapshot_id: None,
            max_bytes,
            _permit: permit,
        }
    }

    /// Tells the snapshot of the last read from any other. It is `None` if the engine has none.
    pub fn snapshot_id(&self) -> Option<u32> {
        self.snapshot_id
    }

    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        self.snapshot.take_if(|snapshot| !snapshot.is_open());
        if self.snapshot.is_none() {
            let beginning = self.warehouse.snapshot(job.timeout);
            self.snapshot = job.within_job_limits(beginning).await?;
            self.snapshot_id = self.snapshot.is_some().then(|| fastrand::u32(..));
        }
        match &mut self.snapshot {
            Some(snapshot) => snapshot.read(sql, job).await,
            None => self.warehouse.read(sql, job).await,
        }
    }
}

impl QueryReader<'_, '_> {
    pub(super) async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        match self {
            Self::Alone(warehouse) => warehouse.read(sql, job).await,
            Self::OfPlan(reader) => reader.read(sql, job).await,
        }
    }
}
