//! Where a read is sent: to a session of its own, or to the snapshot that a plan's queries share.

use std::sync::Arc;

use tokio::sync::SemaphorePermit;

use super::{ReadJob, ReadSnapshot, Result, Warehouse, WarehouseError};
use crate::sql::rows::Rows;
use crate::system::memory::LazyReservation;

/// Reads a list of queries one after another. It holds one place among the running queries for all
/// of them, so that no snapshot stays open while it waits for one.
pub struct QueryReader<'a> {
    warehouse: &'a dyn Warehouse,
    /// A plan's queries share a snapshot, and none of them may write.
    pub(super) is_for_plan: bool,
    snapshot: Option<Box<dyn ReadSnapshot + 'a>>,
    snapshot_id: Option<u32>,
    /// A plan's queries divide the database's cap on a result's size among them.
    pub(super) max_bytes: usize,
    /// One reservation serves all of the queries.
    pub(super) memory: Arc<LazyReservation>,
    _permit: SemaphorePermit<'a>,
}

impl<'a> QueryReader<'a> {
    pub(super) fn new(
        warehouse: &'a dyn Warehouse,
        max_bytes: usize,
        memory: Arc<LazyReservation>,
        permit: SemaphorePermit<'a>,
    ) -> Self {
        Self {
            warehouse,
            is_for_plan: false,
            snapshot: None,
            snapshot_id: None,
            max_bytes,
            memory,
            _permit: permit,
        }
    }

    pub fn for_plan_of(mut self, queries: usize) -> Self {
        self.is_for_plan = true;
        self.max_bytes /= queries;
        self
    }

    /// Tells the snapshot of the last read from any other. It is `None` if the engine has none.
    pub fn snapshot_id(&self) -> Option<u32> {
        self.snapshot_id
    }

    pub(super) async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        self.read_on(self.warehouse, sql, job).await
    }

    /// One query of a plan may be on an attached file, which never changes, and so is as good as part
    /// of the snapshot.
    pub(super) async fn read_on(
        &mut self,
        warehouse: &dyn Warehouse,
        sql: &str,
        job: &ReadJob,
    ) -> Result<Rows> {
        self.snapshot.take_if(|snapshot| !snapshot.is_open());
        if self.is_for_plan && self.snapshot.is_none() {
            let beginning = self.warehouse.snapshot(job.timeout);
            self.snapshot = job.within_job_limits(beginning).await?;
            self.snapshot_id = self.snapshot.is_some().then(|| fastrand::u32(..));
        }
        let outcome = match &mut self.snapshot {
            Some(snapshot) if std::ptr::addr_eq(warehouse, self.warehouse) => {
                snapshot.read(sql, job).await
            }
            _ => warehouse.read(sql, job).await,
        };
        match (outcome, self.memory.take_has_waited()) {
            (Err(WarehouseError::Timeout(_)), true) => Err(WarehouseError::NoMemory),
            (outcome, _) => outcome,
        }
    }
}
