//! The calls of MCP clients, until each has a thread of its own.
//!
//! Invariant: a call leaves its inbox only after its turn has been stored. So whoever looks in the
//! inbox first, and among the turns second, finds it.

use anyhow::{Context, Result};

use super::engine::returned::Returned;
use super::engine::statement::sql;
use super::engine::work::Urgency;
use super::thread::{self, LockedThread};
use super::{Queued, Store, outbox};
use crate::ids::{Address, ThreadId, TurnId};
use crate::job::Job;
use crate::job::inbox::{Acceptance, Inbox, InboxLimits, StartedCall, Submission};
use crate::job::post::{Outgoing, Post};
use crate::job::slot::SlotKind;

impl Store {
    /// Queues a call as the turn `id`, unless it is a repeat or is over a limit.
    ///
    /// # Errors
    /// After a failure the call may or may not have been queued, so it is safe to make it again.
    pub async fn submit(
        &self,
        inbox: &ThreadId,
        channel: &Address,
        id: TurnId,
        submission: Submission,
        limits: InboxLimits,
    ) -> Result<Acceptance> {
        let client = submission.call.client.actor();
        let first = [
            thread::create(inbox, channel)?,
            thread::lock(inbox),
            outbox::select(inbox),
            sql!(
                "SELECT body FROM countersign_turns WHERE asker = $1 AND due_ms IS NOT NULL
                 ORDER BY asked_ms DESC",
                client.as_str()
            ),
            sql!(
                "SELECT asked_ms FROM countersign_turns
                 WHERE asker = $1 AND asked_ms > {now} - 3600000 AND status <> $2",
                client,
                thread::TURNED_AWAY
            ),
        ];
        let judge = move |[_, locked, posts, turns, started]: [Returned; 5]| {
            let thread = LockedThread::load(locked, Returned::default())?;
            let mut thread = thread.context("a new inbox has no row")?;
            let call_of = |post: Queued| match post.outgoing.post {
                Post::Submission(queued) => Some((post.turn, queued.call)),
                _ => None,
            };
            let posts = outbox::load(posts, thread.now_ms())?;
            let inbox = Inbox {
                queued: posts.into_iter().filter_map(call_of).collect(),
                turns: turns.bodies()?.iter().filter_map(started_call).collect(),
                started_ms: started.column("asked_ms")?,
            };
            let acceptance = inbox.judge(&submission.call, limits, thread.now_ms());
            if acceptance != Acceptance::New {
                return Ok((acceptance, Vec::new()));
            }
            let slot = SlotKind::Opening.of(0);
            thread.queue(
                &id,
                Outgoing::new(slot, Post::Submission(Box::new(submission))),
            )?;
            Ok((acceptance, thread.into_writes()?))
        };
        self.engine.transact(Urgency::Routine, first, judge).await
    }

    /// Whether a client has a turn in this thread.
    pub async fn is_a_clients_thread(&self, thread: &ThreadId) -> Result<bool> {
        let select = sql!(
            "SELECT id FROM countersign_turns WHERE thread_id = $1 AND asker LIKE 'mcp:%' LIMIT 1",
            thread
        );
        Ok(self.engine.read(select).await?.count() > 0)
    }

    /// Whether the call of this turn is still in the inbox.
    pub async fn is_queued(&self, inbox: &ThreadId, turn: &TurnId) -> Result<bool> {
        let select = sql!(
            "SELECT seq FROM countersign_outbox WHERE thread_id = $1 AND turn_id = $2",
            inbox,
            turn
        );
        Ok(self.engine.read(select).await?.count() > 0)
    }
}

fn started_call(job: &Job) -> Option<StartedCall> {
    Some(StartedCall {
        id: job.turn().id.clone(),
        call: job.turn().call()?.clone(),
        ending: job.ending().cloned(),
    })
}
