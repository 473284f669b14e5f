//! New jobs, reads and pruning. None of them needs a lease.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Store;
use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::engine::work::{Urgency, Writes};
use super::thread::{self, Decided, LockedThread};
use crate::ids::{Address, PersonId, ThreadId, TurnId};
use crate::job::Job;
use crate::job::change::Change;
use crate::job::question::Question;
use crate::job::turn::Turn;

impl Store {
    /// Starts a job, and sets its turn's time. Returns `None` if the turn already has one.
    ///
    /// # Errors
    /// After a failure the job may or may not have been recorded, so it is safe to start it again.
    pub async fn start_job(
        &self,
        turn: Turn,
        address: &Address,
        start: impl FnOnce(Turn) -> Change + Send + 'static,
    ) -> Result<Option<Job>> {
        let first = [
            thread::create(&turn.thread, address)?,
            thread::lock(&turn.thread),
            thread::one_job(&turn.thread, &turn.id),
        ];
        let decide = |[_, locked, jobs]: [Returned; 3]| start_in(locked, jobs, turn, start);
        self.engine.transact(Urgency::Urgent, first, decide).await
    }

    /// As [`Self::start_job`], but starts `turn_away` if the asker has had `per_hour` questions in
    /// the last hour. Mentions that come together are counted one after another.
    pub async fn start_job_within_limit(
        &self,
        turn: Turn,
        address: &Address,
        per_hour: u32,
        start: impl FnOnce(Turn) -> Change + Send + 'static,
        turn_away: impl FnOnce(Turn) -> Change + Send + 'static,
    ) -> Result<Option<Job>> {
        let first = [
            thread::create(&turn.thread, address)?,
            thread::lock(&turn.thread),
            thread::one_job(&turn.thread, &turn.id),
            Statement::lock_limit(format!("questions of {}", turn.asker.id)),
            count_questions(&turn.asker.id, per_hour),
        ];
        let decide = move |[_, locked, jobs, _, questions]: [Returned; 5]| {
            if questions.value("count")?.unwrap_or(0) < per_hour {
                start_in(locked, jobs, turn, start)
            } else {
                start_in(locked, jobs, turn, turn_away)
            }
        };
        self.engine.transact(Urgency::Urgent, first, decide).await
    }

    /// Stores what `decide` makes of a turn's job as it stands under the lock.
    pub async fn change_job(
        &self,
        turn: &Turn,
        decide: impl FnOnce(&Job, i64) -> Option<Change> + Send + 'static,
    ) -> Result<Decided> {
        let first = [
            thread::lock(&turn.thread),
            thread::one_job(&turn.thread, &turn.id),
        ];
        let id = turn.id.clone();
        let change = move |[locked, jobs]: [Returned; 2]| {
            let mut thread = LockedThread::load(locked, jobs)?.context("a job has no thread")?;
            let mut job = thread.job(&id).context("the job has been pruned")?.clone();
            let was_open = job.ending().is_none();
            if let Some(change) = decide(&job, thread.now_ms()) {
                job = thread.apply(change)?.clone();
            }
            Ok((Decided { job, was_open }, thread.into_writes()?))
        };
        self.engine.transact(Urgency::Urgent, first, change).await
    }

    /// Returns `None` also for a turn whose job is no question.
    pub async fn question(&self, id: &TurnId) -> Result<Option<Question>> {
        Ok(self.job(id).await?.and_then(Job::into_question))
    }

    /// A turn's job, unless it has been pruned.
    pub async fn job(&self, id: &TurnId) -> Result<Option<Job>> {
        let select = sql!("SELECT body FROM countersign_turns WHERE id = $1", id);
        Ok(self.engine.read(select).await?.bodies()?.pop())
    }

    /// The thread's unfinished jobs, oldest first.
    pub async fn open_jobs(&self, thread: &ThreadId) -> Result<Vec<Job>> {
        self.engine.read(thread::open_jobs(thread)).await?.bodies()
    }

    /// Up to `count` of the jobs that came before this one in its thread, oldest first.
    pub async fn jobs_before(&self, turn: &Turn, count: u8) -> Result<Vec<Job>> {
        let select = sql!(
            "SELECT body FROM countersign_turns
             WHERE thread_id = $1 AND seq < (SELECT seq FROM countersign_turns WHERE id = $2)
             ORDER BY seq DESC LIMIT $3",
            &turn.thread,
            &turn.id,
            i64::from(count)
        );
        let mut earlier = self.engine.read(select).await?.bodies()?;
        earlier.reverse();
        Ok(earlier)
    }

    /// Up to `count` of a thread's jobs, newest first.
    pub async fn latest_jobs(&self, thread: &ThreadId, count: u8) -> Result<Vec<Job>> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE thread_id = $1 ORDER BY seq DESC LIMIT $2",
            thread,
            i64::from(count)
        );
        self.engine.read(select).await?.bodies()
    }

    /// Someone's newest job in a thread, if they have any there.
    pub async fn last_job_in(&self, thread: &ThreadId, asker: &PersonId) -> Result<Option<Job>> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE thread_id = $1 AND asker = $2
             ORDER BY seq DESC LIMIT 1",
            thread,
            asker
        );
        Ok(self.engine.read(select).await?.bodies()?.pop())
    }

    /// Someone's newest job anywhere.
    pub async fn last_job_of(&self, asker: &PersonId) -> Result<Option<Job>> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE asker = $1 ORDER BY asked_ms DESC LIMIT 1",
            asker
        );
        Ok(self.engine.read(select).await?.bodies()?.pop())
    }

    /// Where a thread's posts go, if anything was ever asked in it.
    pub async fn address_of(&self, thread: &ThreadId) -> Result<Option<Address>> {
        let select = sql!(
            "SELECT address FROM countersign_threads WHERE id = $1",
            thread
        );
        let address = self.engine.read(select).await?.value("address")?;
        Ok(address.map(|Json(address)| address))
    }

    /// Whether someone has asked `limit` questions in the last hour.
    pub async fn is_at_hourly_limit(&self, asker: &PersonId, limit: u32) -> Result<bool> {
        Ok(self.count(count_questions(asker, limit)).await? >= limit.into())
    }

    /// Deletes finished jobs that were asked more than `age` ago, and counts them. The audit
    /// stays.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        self.prune_grants().await?;
        let mut pruned = 0;
        loop {
            // Small batches keep the write lock short.
            let batch = sql!(
                "DELETE FROM countersign_turns WHERE id IN (
                     SELECT turns.id FROM countersign_turns AS turns
                     WHERE due_ms IS NULL AND asked_ms < {now} - $1 AND NOT EXISTS (
                         SELECT 1 FROM countersign_outbox WHERE thread_id = turns.thread_id)
                     LIMIT 1000)
                 RETURNING id",
                i64::try_from(age.as_millis())?
            );
            match self.engine.write(batch.erasing()).await?.count() {
                0 => return Ok(pruned),
                deleted => pruned += deleted as u64,
            }
        }
    }
}

/// Takes the rows of [`thread::lock`] and [`thread::one_job`].
fn start_in(
    locked: Returned,
    jobs: Returned,
    turn: Turn,
    start: impl FnOnce(Turn) -> Change,
) -> Writes<Option<Job>> {
    let mut thread = LockedThread::load(locked, jobs)?.context("a new thread has no row")?;
    if thread.job(&turn.id).is_some() {
        return Ok((None, Vec::new()));
    }
    let asked_ms = thread.now_ms();
    let job = thread.apply(start(Turn { asked_ms, ..turn }))?.clone();
    Ok((Some(job), thread.into_writes()?))
}

/// Counts someone's questions of the last hour, or gives 0 if an index alone shows that they are
/// below `limit`. Mentions that were turned away are left out, so that trying again does not
/// lengthen a lockout.
fn count_questions(asker: &PersonId, limit: u32) -> Statement {
    sql!(
        "SELECT CASE WHEN count(*) < $2 THEN 0 ELSE (
             SELECT count(*) FROM countersign_turns
             WHERE asker = $1 AND asked_ms > {now} - 3600000 AND status <> $3) END AS count
         FROM countersign_turns WHERE asker = $1 AND asked_ms > {now} - 3600000",
        asker,
        i64::from(limit),
        thread::TURNED_AWAY
    )
}
