//! The order in which the store's thread does what it is asked.
//!
//! Transactions that are waiting together share one commit, and so one wait for the disk. Each has
//! a savepoint of its own, so only a failure of the disk takes the others with it, and none is
//! answered before the commit. Urgent ones go first, and a round of routine work is cut off after
//! a short time, so a click never waits for a whole queue of large results.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

use super::connection::StoreConnection;
use crate::store::engine::statement::sql;
use crate::store::engine::work::Urgency;

/// After a commit that this many transactions shared, the next one lingers to gather more. A lone
/// conversation never gets that far, and so never waits.
const CROWD: usize = 3;
const LINGER: Duration = Duration::from_millis(1);
/// After this long, a round starts no further routine job.
const ROUND: Duration = Duration::from_millis(5);

pub enum StoreRequest {
    Read(StoreJob),
    Write(Urgency, StoreJob),
    /// The sender is dropped when the file has been closed.
    Close(oneshot::Sender<()>),
}

/// One read, or one transaction.
pub struct StoreJob {
    /// Does the work, and says whether what it wrote is to be kept.
    pub run: Box<dyn FnOnce(&mut StoreConnection<'_>) -> bool + Send>,
    /// Hears how the commit went.
    pub done: Done,
}

type Done = oneshot::Sender<Result<(), String>>;

/// The jobs that have been received and not yet run.
#[derive(Default)]
struct Backlog {
    urgent_writes: VecDeque<StoreJob>,
    routine_writes: VecDeque<StoreJob>,
    reads: VecDeque<StoreJob>,
    closer: Option<oneshot::Sender<()>>,
}

/// Runs jobs until the store is closed or dropped. Returns whoever is waiting for the close.
pub fn serve(
    mut connection: StoreConnection<'_>,
    requests: &Receiver<StoreRequest>,
) -> Option<oneshot::Sender<()>> {
    let mut backlog = Backlog::default();
    let mut is_crowded = false;
    while backlog.closer.is_none() || !backlog.is_empty() {
        if backlog.is_empty() {
            backlog.add(next_request(&mut connection, requests)?);
            if is_crowded {
                std::thread::sleep(LINGER);
            }
        } else if connection
            .erase_at
            .is_some_and(|erase_at| erase_at <= Instant::now())
        {
            connection.empty_log();
        }
        for request in requests.try_iter() {
            backlog.add(request);
        }
        backlog.run_reads(&mut connection);
        is_crowded = backlog.commit_writes(&mut connection) >= CROWD;
    }
    if connection.erase_at.is_some() {
        connection.empty_log();
    }
    backlog.closer
}

/// Waits for a request, and empties the log meanwhile if that falls due.
fn next_request(
    connection: &mut StoreConnection<'_>,
    requests: &Receiver<StoreRequest>,
) -> Option<StoreRequest> {
    while let Some(erase_at) = connection.erase_at {
        let wait = erase_at.checked_duration_since(Instant::now());
        match wait.map(|wait| requests.recv_timeout(wait)) {
            Some(Ok(request)) => return Some(request),
            Some(Err(RecvTimeoutError::Disconnected)) => return None,
            Some(Err(RecvTimeoutError::Timeout)) | None => connection.empty_log(),
        }
    }
    requests.recv().ok()
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.reads.is_empty() && !self.has_writes()
    }

    fn has_writes(&self) -> bool {
        !self.urgent_writes.is_empty() || !self.routine_writes.is_empty()
    }

    fn add(&mut self, request: StoreRequest) {
        match request {
            StoreRequest::Read(job) => self.reads.push_back(job),
            StoreRequest::Write(Urgency::Urgent, job) => self.urgent_writes.push_back(job),
            StoreRequest::Write(Urgency::Routine, job) => self.routine_writes.push_back(job),
            StoreRequest::Close(closer) => self.closer = Some(closer),
        }
    }

    fn run_reads(&mut self, connection: &mut StoreConnection<'_>) {
        let began = Instant::now();
        while let Some(job) = next_wanted(&mut self.reads) {
            (job.run)(connection);
            drop(job.done.send(Ok(())));
            if began.elapsed() > ROUND {
                break;
            }
        }
    }

    /// Makes one commit. Returns how many transactions shared it.
    fn commit_writes(&mut self, connection: &mut StoreConnection<'_>) -> usize {
        if !self.has_writes() {
            return 0;
        }
        let mut sharers = Vec::new();
        let outcome = self
            .try_commit(connection, &mut sharers)
            .map_err(|error| error.to_string());
        if connection.is_in_transaction() {
            drop(connection.run(&sql!("ROLLBACK")));
        }
        let count = sharers.len();
        for done in sharers {
            drop(done.send(outcome.clone()));
        }
        count
    }

    /// Adds to `sharers` everyone who is to hear the outcome.
    fn try_commit(
        &mut self,
        connection: &mut StoreConnection<'_>,
        sharers: &mut Vec<Done>,
    ) -> Result<()> {
        if let Err(error) = connection.run(&sql!("BEGIN IMMEDIATE")) {
            // Otherwise each would sit through the same wait for another process's lock.
            let waiting = self
                .urgent_writes
                .drain(..)
                .chain(self.routine_writes.drain(..));
            sharers.extend(waiting.map(|job| job.done));
            return Err(error.into());
        }
        while let Some(job) = next_wanted(&mut self.urgent_writes) {
            run_within_commit(job, connection, sharers)?;
        }
        let began = Instant::now();
        while let Some(job) = next_wanted(&mut self.routine_writes) {
            run_within_commit(job, connection, sharers)?;
            if began.elapsed() > ROUND {
                break;
            }
        }
        connection.run(&sql!("COMMIT"))?;
        Ok(())
    }
}

/// The oldest job whose caller has not given up.
fn next_wanted(jobs: &mut VecDeque<StoreJob>) -> Option<StoreJob> {
    std::iter::from_fn(|| jobs.pop_front()).find(|job| !job.done.is_closed())
}

fn run_within_commit(
    job: StoreJob,
    connection: &mut StoreConnection<'_>,
    sharers: &mut Vec<Done>,
) -> Result<()> {
    sharers.push(job.done);
    connection.run(&sql!("SAVEPOINT one"))?;
    let is_kept = (job.run)(connection);
    if !is_kept {
        ensure!(
            connection.is_in_transaction(),
            "another write failed on the disk, and undid this one"
        );
        connection.run(&sql!("ROLLBACK TO one"))?;
    }
    connection.run(&sql!("RELEASE one"))?;
    Ok(())
}
