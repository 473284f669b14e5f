//! `get_result` and `cancel`: which turns a call may see, and how it waits for one.

use std::time::Duration;

use super::call::{CallError, ToolCall};
use super::outcome::CallOutcome;
use super::page::PageRequest;
use crate::ids::TurnId;
use crate::job::Job;
use crate::job::ending::Ending;
use crate::render::line;

/// How often a wait looks in the store, which any replica may have changed.
const POLL: Duration = Duration::from_millis(200);
/// How long a Cancel waits for its turn's thread to be opened.
const OPENING_WAIT: Duration = Duration::from_secs(10);

impl ToolCall<'_> {
    /// Waits for one of the client's own turns to end, and says how it stands.
    pub async fn get_result(
        &self,
        turn: &str,
        wait: Duration,
        page: PageRequest,
    ) -> Result<CallOutcome, CallError> {
        self.await_outcome(&read_id(turn)?, wait, page).await
    }

    /// Ends one of its own turns, if that can still be done, and says how it stands.
    pub async fn cancel(&self, turn: &str) -> Result<CallOutcome, CallError> {
        let id = read_id(turn)?;
        let Some(job) = self.wait_for(&id, OPENING_WAIT, |_| true).await? else {
            let reason = "Its thread is still being opened, so it is not cancelled. Try again.";
            return Err(CallError::Unavailable(reason.to_owned()));
        };
        let bot = &self.server.bot;
        let decided = bot.store.change_job(job.turn(), Job::withdraw).await?;
        bot.wake_after_act(&decided);
        let is_withdrawn = decided.job.ending().is_some_and(Ending::is_by_client);
        let mut outcome = self.outcome_of(decided.job, PageRequest::default()).await?;
        if !is_withdrawn {
            outcome.say_first("It was too late to cancel it.");
        }
        Ok(outcome)
    }

    pub(super) async fn await_outcome(
        &self,
        id: &TurnId,
        wait: Duration,
        page: PageRequest,
    ) -> Result<CallOutcome, CallError> {
        match self
            .wait_for(id, wait, |job| job.ending().is_some())
            .await?
        {
            Some(job) => self.outcome_of(job, page).await,
            None => Ok(CallOutcome::of_queued(id)),
        }
    }

    /// The turn once it `is_ready`, or else as it stands when the time is up. Gives `None` while
    /// it has no thread yet.
    async fn wait_for(
        &self,
        id: &TurnId,
        wait: Duration,
        is_ready: impl Fn(&Job) -> bool,
    ) -> Result<Option<Job>, CallError> {
        let mut time_up = std::pin::pin!(tokio::time::sleep(wait));
        loop {
            let ending = self.server.bot.wakers.endings.of(id);
            let job = self.own_job(id).await?;
            if job.as_ref().is_some_and(&is_ready) {
                return Ok(job);
            }
            tokio::select! {
                () = ending => {}
                () = tokio::time::sleep(POLL) => {}
                () = &mut time_up => return self.own_job(id).await,
                () = self.server.stop.cancelled() => return Ok(job),
                () = self.abandoned.cancelled() => return Ok(job),
            }
        }
    }

    /// The only way from an id to a turn. Anyone else's is like one that does not exist.
    async fn own_job(&self, id: &TurnId) -> Result<Option<Job>, CallError> {
        let store = &self.server.bot.store;
        let client = self.client;
        let is_own = |job: &Job| {
            let turn = job.turn();
            turn.client() == Some(&client.name)
                && turn.asker.id == client.person
                && turn.database == client.database
        };
        let is_queued = store.is_queued(&client.inbox(), id).await?;
        match store.job(id).await?.filter(is_own) {
            None if !is_queued => Err(no_such_turn(id.as_str())),
            job => Ok(job),
        }
    }
}

fn read_id(text: &str) -> Result<TurnId, CallError> {
    TurnId::parse(text.trim()).ok_or_else(|| no_such_turn(text))
}

fn no_such_turn(id: &str) -> CallError {
    CallError::Refused(format!("This client has no turn {}.", line(id, 40)))
}
