//! A worker's side of the store: claiming a thread, and everything done under that claim.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;

use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use super::thread::{self, LockedThread};
use super::{Store, approvals, grants, outbox};
use crate::ids::{Address, ApprovalId, Platform, ThreadId};
use crate::job::grant::Grant;
use crate::job::{Job, StepId};
use crate::system::mutex::lock;

/// Proof of a claim. A later claim raises the thread's epoch, and this one's writes then fail.
#[derive(Clone, Debug)]
pub struct Lease {
    pub thread: ThreadId,
    pub address: Address,
    /// How long the thread stays with a worker that has gone quiet. Every write renews it.
    pub term: Duration,
    epoch: i64,
    /// A moment before the last renewal that is known to have committed.
    renewed_at: Arc<Mutex<Instant>>,
}

/// The error of a write under a lease that a later claim has replaced.
#[derive(Debug, thiserror::Error)]
#[error("another worker has taken the thread over")]
pub struct LeaseLost;

#[derive(Deserialize)]
struct ClaimRow {
    id: ThreadId,
    address: Json<Address>,
    epoch: i64,
}

impl Store {
    /// Claims up to `count` threads of one platform that need work and have no worker.
    pub async fn claim_due(&self, platform: Platform, count: usize) -> Result<Vec<Lease>> {
        let claim = sql!(
            "UPDATE countersign_threads SET epoch = epoch + 1, lease_until_ms = {now} + $1
             WHERE id IN (
                 SELECT id FROM countersign_threads
                 WHERE due_ms <= {now} AND lease_until_ms <= {now} AND platform = $2
                 ORDER BY due_ms LIMIT $3 {for_update} {skip_locked})
             RETURNING id, address, epoch",
            i64::try_from(self.lease_term.as_millis())?,
            platform.name(),
            i64::try_from(count)?
        );
        self.run_claim(claim).await
    }

    /// Claims one thread. Returns `None` while another worker holds it.
    pub async fn claim(&self, thread: &ThreadId) -> Result<Option<Lease>> {
        let claim = sql!(
            "UPDATE countersign_threads SET epoch = epoch + 1, lease_until_ms = {now} + $1
             WHERE id = $2 AND lease_until_ms <= {now}
             RETURNING id, address, epoch",
            i64::try_from(self.lease_term.as_millis())?,
            thread
        );
        Ok(self.run_claim(claim).await?.pop())
    }

    /// Renews the lease, and commits whatever `work` does to the thread, which comes with its
    /// unfinished jobs and its outbox.
    ///
    /// # Errors
    /// Fails with [`LeaseLost`] when another worker has claimed the thread. Nothing is written
    /// then.
    pub async fn with_lease<T: Send + 'static>(
        &self,
        lease: &Lease,
        work: impl FnOnce(&mut LockedThread) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let asked_at = Instant::now();
        let term_ms = i64::try_from(lease.term.as_millis())?;
        let claim = lease.clone();
        let first = [
            thread::lock(&lease.thread),
            thread::open_jobs(&lease.thread),
            outbox::select(&lease.thread),
        ];
        let renew = move |[locked, jobs, posts]: [Returned; 3]| {
            let mut thread = claim.load_thread(locked, jobs)?;
            thread.outbox = outbox::load(posts, thread.now_ms())?;
            thread.row.lease_until_ms = thread.now_ms() + term_ms;
            let outcome = work(&mut thread)?;
            Ok((outcome, thread.into_writes()?))
        };
        let outcome = self.engine.transact(Urgency::Routine, first, renew).await?;
        *lock(&lease.renewed_at) = asked_at;
        Ok(outcome)
    }

    /// Lets the query at this place in a clicked plan run, and returns the job as it then stands.
    ///
    /// # Errors
    /// Fails when the job has moved on, or another worker has its thread.
    pub async fn confirm_click(&self, lease: &Lease, step: StepId, place: usize) -> Result<Job> {
        self.with_lease(lease, move |thread| thread.confirm_run(&step, place))
            .await
    }

    /// Starts one try at a run under a standing approval, and returns the job as it then stands.
    /// Returns `None` if the approval has been revoked, or has ended.
    ///
    /// # Errors
    /// Fails when the job has moved on, or another worker has its thread.
    pub async fn use_approval(
        &self,
        lease: &Lease,
        step: StepId,
        place: usize,
        id: &ApprovalId,
        run: String,
    ) -> Result<Option<Job>> {
        let count_use = approvals::count_use(id, run);
        self.confirm_if_counted(lease, step, place, count_use).await
    }

    /// As [`Self::use_approval`], under a follow-up grant. It also returns `None` once that is used up.
    pub async fn use_grant(
        &self,
        lease: &Lease,
        step: StepId,
        place: usize,
        grant: &Grant,
    ) -> Result<Option<Job>> {
        let count_use = grants::take_query(grant);
        self.confirm_if_counted(lease, step, place, count_use).await
    }

    async fn confirm_if_counted(
        &self,
        lease: &Lease,
        step: StepId,
        place: usize,
        count_use: Statement,
    ) -> Result<Option<Job>> {
        let first = [
            thread::lock(&lease.thread),
            thread::one_job(&lease.thread, &step.turn),
            count_use,
        ];
        let lease = lease.clone();
        let start = move |[locked, jobs, used]: [Returned; 3]| {
            let mut thread = lease.load_thread(locked, jobs)?;
            if used.count() == 0 {
                return Ok((None, Vec::new()));
            }
            Ok((
                Some(thread.confirm_run(&step, place)?),
                thread.into_writes()?,
            ))
        };
        self.engine.transact(Urgency::Routine, first, start).await
    }

    async fn run_claim(&self, claim: Statement) -> Result<Vec<Lease>> {
        let asked_at = Instant::now();
        let claimed = self.engine.write(claim).await?;
        let lease = |row: ClaimRow| Lease {
            thread: row.id,
            address: row.address.0,
            term: self.lease_term,
            epoch: row.epoch,
            renewed_at: Arc::new(Mutex::new(asked_at)),
        };
        Ok(claimed.all()?.into_iter().map(lease).collect())
    }
}

impl Lease {
    /// Fails with [`LeaseLost`] unless this is still the thread's latest claim.
    fn load_thread(&self, locked: Returned, jobs: Returned) -> Result<LockedThread> {
        let thread = LockedThread::load(locked, jobs)?;
        let held = thread.filter(|thread| thread.row.epoch == self.epoch);
        Ok(held.ok_or(LeaseLost)?)
    }

    /// How long ago the lease was last renewed, by this process's own clock.
    pub fn age(&self) -> Duration {
        lock(&self.renewed_at).elapsed()
    }
}
