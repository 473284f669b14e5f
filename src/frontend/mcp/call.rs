//! One call of a tool: whose it is, which turns it may see, and how it waits for one.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::outcome::CallOutcome;
use super::page::PageRequest;
use super::{McpClient, McpServer};
use crate::agent::DataSource;
use crate::app::chat::Chat;
use crate::ids::TurnId;
use crate::job::Job;
use crate::job::ending::Ending;
use crate::job::people::Person;
use crate::render::{count, line};
use crate::warehouse::WarehouseError;

/// How often a wait looks in the store, which any replica may have changed.
const POLL: Duration = Duration::from_millis(200);
/// How long a Cancel waits for its turn's thread to be opened.
const OPENING_WAIT: Duration = Duration::from_secs(10);

/// A call from a client whose token has been checked.
pub struct ToolCall<'a> {
    pub server: &'a McpServer,
    pub client: &'a McpClient,
    /// Fires when the client no longer waits for the reply.
    pub abandoned: &'a CancellationToken,
}

/// Why a call has come to nothing.
pub enum CallError {
    /// The client should call in another way. The sentence says how.
    Refused(String),
    /// The same call may work later.
    Unavailable(String),
    Internal(anyhow::Error),
}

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
            let job = self.own_job(id).await?;
            if job.as_ref().is_some_and(&is_ready) {
                return Ok(job);
            }
            tokio::select! {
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

    /// The person who answers for the client, for as long as they could ask in its channel.
    pub(super) async fn responsible(&self) -> Result<Person, CallError> {
        let McpClient {
            person, channel, ..
        } = self.client;
        let unreachable = |cause: String| {
            CallError::Unavailable(format!("The chat cannot be reached ({cause}). Try again."))
        };
        let chat = self
            .chat()
            .ok_or_else(|| unreachable("it is not connected yet".to_owned()))?;
        match self.client.responsible(&*chat).await {
            Ok(Some(person)) => Ok(person),
            Ok(None) => Err(CallError::Refused(format!(
                "{person}, who answers for this client, cannot ask in channel {channel}. Tell \
                 whoever runs the bot."
            ))),
            Err(error) => Err(unreachable(error.to_string())),
        }
    }

    pub(super) fn chat(&self) -> Option<Arc<dyn Chat>> {
        let chat = self.server.chats.get(&self.client.platform)?;
        Some(chat.clone())
    }

    pub(super) fn source(&self) -> &DataSource {
        &self.server.bot.sources[&self.client.database]
    }
}

/// An argument as it can be stored.
///
/// # Errors
/// Refuses one that is longer than `chars`.
pub fn within(chars: usize, name: &str, text: &str) -> Result<String, CallError> {
    let text = crate::app::intake::clean(text);
    if text.chars().count() > chars {
        let limit = count(chars as u64, "character");
        return Err(CallError::Refused(format!(
            "`{name}` is too long: the limit is {limit}."
        )));
    }
    Ok(text)
}

fn read_id(text: &str) -> Result<TurnId, CallError> {
    TurnId::parse(text.trim()).ok_or_else(|| no_such_turn(text))
}

fn no_such_turn(id: &str) -> CallError {
    CallError::Refused(format!("This client has no turn {}.", line(id, 40)))
}

impl CallError {
    /// What the client is told. The cause of an internal failure goes to the log alone.
    pub fn into_sentence(self) -> String {
        match self {
            Self::Refused(sentence) | Self::Unavailable(sentence) => sentence,
            Self::Internal(error) => {
                tracing::warn!(error = format!("{error:#}"), "an MCP call failed");
                "That did not go through. It is safe to make the same call again.".to_owned()
            }
        }
    }
}

impl From<anyhow::Error> for CallError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

impl From<WarehouseError> for CallError {
    /// The cause may name a server, a login or a hidden column, so it goes to the log alone.
    fn from(error: WarehouseError) -> Self {
        tracing::warn!(%error, "an MCP call could not use its database");
        Self::Unavailable("The database cannot be used just now. Try again later.".to_owned())
    }
}
