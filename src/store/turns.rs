//! Questions, decisions, reads and pruning. None of them needs a lease.

use std::time::Duration;

use std::ops::ControlFlow::{Break, Continue};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Store;
use super::engine::returned::Json;
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use super::thread::{self, Decided, LockedThread};
use crate::ids::{Address, PersonId, ThreadId, TurnId};
use crate::job::people::Person;
use crate::job::{ActRefusal, Button, Change, Effect, Question, Turn};

/// Where a thread is.
#[derive(Deserialize)]
struct AddressRow {
    address: Json<Address>,
}

/// The row of a statement that counts.
#[derive(Deserialize)]
pub(super) struct CountRow {
    pub count: i64,
}

impl Store {
    /// Starts a turn. Returns `None` if this message already has one.
    ///
    /// # Errors
    /// After a failure the question may or may not have been recorded, so it is safe to ask again.
    pub async fn ask(
        &self,
        question: Question,
        address: &Address,
        start: impl FnOnce(Question, i64) -> Change + Send + 'static,
    ) -> Result<Option<Turn>> {
        let id = &question.thread;
        let first = [
            thread::create(id, address)?,
            thread::lock(id),
            thread::one_turn(id, &question.id),
        ];
        let transaction = self
            .engine
            .transact(Urgency::Urgent, first, |[_, locked, turns]| {
                let mut thread =
                    LockedThread::load(locked, turns)?.context("a new thread has no row")?;
                if thread.turn(&question.id).is_some() {
                    return Ok((None, Vec::new()));
                }
                let change = start(question, thread.now_ms());
                let turn = thread.apply(change)?.clone();
                Ok((Some(turn), thread.into_writes()?))
            });
        transaction.await
    }

    /// Stores what `decide` makes of a turn as it stands under the lock, and returns the turn as it
    /// then stands.
    pub async fn change_turn(
        &self,
        turn: &Turn,
        decide: impl FnOnce(&Turn, i64) -> Option<Change> + Send + 'static,
    ) -> Result<Decided> {
        let first = [
            thread::lock(&turn.thread),
            thread::one_turn(&turn.thread, &turn.id),
        ];
        let id = turn.id.clone();
        let transaction = self
            .engine
            .transact(Urgency::Urgent, first, move |[locked, turns]| {
                let mut thread =
                    LockedThread::load(locked, turns)?.context("a turn has no thread")?;
                let mut turn = thread
                    .turn(&id)
                    .context("the turn has been pruned")?
                    .clone();
                let was_open = turn.ending().is_none();
                if let Some(change) = decide(&turn, thread.now_ms()) {
                    turn = thread.apply(change)?.clone();
                }
                Ok((Decided { turn, was_open }, thread.into_writes()?))
            });
        transaction.await
    }

    /// Puts a person's act to the turn as it stands under the lock. A final refusal is audited too.
    ///
    /// # Errors
    /// After a failure the decision may or may not have been recorded. A second try finds out.
    pub async fn record_act(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        decide: impl FnOnce(&Turn, i64) -> Result<Change, ActRefusal> + Clone + Send + 'static,
    ) -> Result<Result<Decided, ActRefusal>> {
        let first = [
            thread::lock(thread),
            thread::one_turn(thread, &button.ticket.turn),
        ];
        let act = (person.clone(), button.clone(), decide.clone());
        let transaction = self
            .engine
            .transact(Urgency::Urgent, first, move |[locked, turns]| {
                let (person, button, decide) = act;
                let Some(mut thread) = LockedThread::load(locked, turns)? else {
                    return Ok((Break(Err(ActRefusal::Stale)), Vec::new()));
                };
                match thread.judge(&button, decide) {
                    Ok(Change {
                        effect: Effect::Give(new_approval),
                        ..
                    }) if new_approval.needs_context() => Ok((Continue(new_approval), Vec::new())),
                    Err(refusal @ ActRefusal::AudienceUnknown) => {
                        Ok((Break(Err(refusal)), Vec::new()))
                    }
                    judged => {
                        let outcome = thread.apply_or_audit_refusal(&person, &button, judged)?;
                        Ok((Break(outcome), thread.into_writes()?))
                    }
                }
            });
        match transaction.await? {
            Break(outcome) => Ok(outcome),
            Continue(new_approval) => {
                self.record_new_approval(thread, person, button, &new_approval, decide)
                    .await
            }
        }
    }

    /// One turn, unless it has been pruned.
    pub async fn turn(&self, id: &TurnId) -> Result<Option<Turn>> {
        let select = sql!("SELECT body FROM countersign_turns WHERE id = $1", id);
        Ok(self.engine.read(select).await?.bodies()?.pop())
    }

    /// The thread's unfinished turns, oldest first.
    pub async fn open_turns(&self, thread: &ThreadId) -> Result<Vec<Turn>> {
        self.engine.read(thread::open_turns(thread)).await?.bodies()
    }

    /// Up to `count` of the turns that came before this one in its thread, oldest first.
    pub async fn turns_before(&self, turn: &Turn, count: u8) -> Result<Vec<Turn>> {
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

    /// Up to `count` of a thread's turns, newest first.
    pub async fn latest_turns(&self, thread: &ThreadId, count: u8) -> Result<Vec<Turn>> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE thread_id = $1 ORDER BY seq DESC LIMIT $2",
            thread,
            i64::from(count)
        );
        self.engine.read(select).await?.bodies()
    }

    /// Someone's newest turn in a thread, if they have any there.
    pub async fn last_turn_in(&self, thread: &ThreadId, asker: &PersonId) -> Result<Option<Turn>> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE thread_id = $1 AND asker = $2
             ORDER BY seq DESC LIMIT 1",
            thread,
            asker
        );
        Ok(self.engine.read(select).await?.bodies()?.pop())
    }

    /// Someone's newest turn anywhere.
    pub async fn last_turn_of(&self, asker: &PersonId) -> Result<Option<Turn>> {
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
        let row = self.engine.read(select).await?.optional::<AddressRow>()?;
        Ok(row.map(|row| row.address.0))
    }

    /// Whether someone has asked `limit` questions in the last hour. Mentions that were turned
    /// away are left out, so that trying again does not lengthen a lockout.
    pub async fn is_at_hourly_limit(&self, asker: &PersonId, limit: u32) -> Result<bool> {
        // An index alone answers this one, which settles it for anyone well below the limit.
        let mentions = sql!(
            "SELECT count(*) AS count FROM countersign_turns
             WHERE asker = $1 AND asked_ms > {now} - 3600000",
            asker
        );
        if self.count(mentions).await? < limit.into() {
            return Ok(false);
        }
        let questions = sql!(
            "SELECT count(*) AS count FROM countersign_turns
             WHERE asker = $1 AND asked_ms > {now} - 3600000 AND status <> $2",
            asker,
            thread::TURNED_AWAY
        );
        Ok(self.count(questions).await? >= limit.into())
    }

    pub(super) async fn count(&self, select: Statement) -> Result<i64> {
        let row = self.engine.read(select).await?.optional::<CountRow>()?;
        Ok(row.map_or(0, |row| row.count))
    }

    /// Deletes finished turns that were asked more than `age` ago, and counts them. The audit
    /// stays.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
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
