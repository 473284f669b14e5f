//! What a worker needs from a place where threads live.

pub mod audience;
pub mod cache;
pub mod finding;
pub mod listener;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use backon::Retryable;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ids::{Address, ChannelId, MessageId, PersonId, ThreadId, TurnId};
use crate::job::people::{Actor, Person};
use crate::job::post::Answer;
use crate::job::report::Report;
use crate::render::{Limits, Message, Part};
use crate::sql::rows::Rows;
use crate::system::retry::backoffs;

/// Slack, Discord or the terminal, as a worker posts to it.
#[async_trait]
pub trait Chat: Send + Sync {
    fn limits(&self) -> &Limits;

    /// Starts a thread that no mention started, by posting `opening` in a listed channel.
    async fn open_thread(
        &self,
        channel: &ChannelId,
        key: &str,
        opening: &Opening,
    ) -> Result<OpenedThread, ChatError> {
        let message = Part::Message(opening.message.clone());
        let place = Address::channel(channel.clone());
        let root = self.post(&place, key, &message).await?;
        Ok(self.thread_under(&place, root, &opening.title))
    }

    /// The thread that starts from a message of the bot's own. Its first post opens it.
    /// Threads do not nest, so for a message in a thread it is that thread.
    fn thread_under(&self, place: &Address, message: MessageId, title: &str) -> OpenedThread;

    /// A person's present details, with those of the `listed` groups that they are in. Gives `None`
    /// if they have left, or, where nobody is listed, cannot see the channel.
    async fn verify_person(
        &self,
        person: &Person,
        channel: &ChannelId,
        listed: &[PersonId],
    ) -> Result<Option<Actor>, ChatError>;

    /// The name of a person's own time zone, on a platform that tells it.
    async fn time_zone_of(&self, _person: &PersonId) -> Option<String> {
        None
    }

    /// The channel that this one is a thread of, on a platform whose threads are channels.
    async fn parent_of(&self, _channel: &ChannelId) -> Result<Option<ChannelId>, ChatError> {
        Ok(None)
    }

    /// Makes the look-ups that a post would begin with. A worker checks its lease after this, so
    /// that no wait comes between that check and the post itself.
    async fn prepare_to_post(&self, _to: &Address) -> Result<(), ChatError> {
        Ok(())
    }

    /// `key` is the same for every try of this part, and differs from every other part's.
    async fn post(&self, to: &Address, key: &str, part: &Part) -> Result<MessageId, ChatError>;

    async fn update(
        &self,
        to: &Address,
        id: &MessageId,
        message: &Message,
    ) -> Result<(), ChatError>;

    /// Takes a message of the bot's own away.
    async fn delete(&self, to: &Address, id: &MessageId) -> Result<(), ChatError>;

    /// Looks in the thread for a part that an earlier try may have posted.
    async fn find(
        &self,
        to: &Address,
        key: &str,
        part: &Part,
    ) -> Result<Option<MessageId>, ChatError>;

    /// Shows that the bot is at work in a thread. Returns how soon that must be done again.
    async fn show_activity(&self, at: &Address) -> Duration;

    /// Removes the sign of activity, on a platform where a new message might not.
    async fn end_activity(&self, _at: &Address) {}

    /// What people wrote in a thread before a message, oldest first, less what they said to the
    /// bot.
    async fn messages_before(
        &self,
        _at: &Address,
        _message: &MessageId,
    ) -> Result<Vec<ThreadMessage>, ChatError> {
        Ok(Vec::new())
    }

    /// Whether a person may read what is posted there. With no person, whether everyone who can see
    /// its channel may.
    async fn is_open_to(&self, person: Option<&PersonId>, at: &Address) -> Result<bool, ChatError>;

    /// Whether every member of the workspace or the server can read a channel. It comes from no
    /// cache, as the channel may just have been made private.
    async fn is_public(&self, channel: &ChannelId) -> Result<bool, ChatError>;

    /// The URL of a message there, or else of the place itself.
    async fn link(&self, _at: &Address, _message: Option<&MessageId>) -> Option<String> {
        None
    }

    /// Hands over an answer's exact rows, for a front end that writes them out by itself.
    fn receive_rows(&self, _turn: &TurnId, _rows: &Rows, _answer: &Answer) {}

    /// Hands over a report's exact rows in the same way. `results` has an entry for each of its
    /// queries.
    fn receive_report(&self, _turn: &TurnId, _report: &Report, _results: &[Option<Rows>]) {}
}

pub struct ThreadMessage {
    pub author: PersonId,
    pub text: String,
}

/// The first message of a thread that the bot starts.
pub struct Opening {
    /// The thread's name, on a platform where it has one.
    pub title: String,
    pub message: Message,
}

/// A new thread, with all that a turn in it needs.
pub struct OpenedThread {
    pub thread: ThreadId,
    pub address: Address,
}

/// Why a call to a platform failed, by what the caller should do about it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ChatError {
    /// Nothing happened, and the platform says when to try again.
    #[error("rate limited for {0:?}")]
    Wait(Duration),
    /// Nothing happened, for a reason that passes by itself, such as a workspace's migration.
    #[error("{0}")]
    Postponed(String),
    /// The call may or may not have taken effect.
    #[error("{0}")]
    Unclear(String),
    /// Nothing happened, and trying again would not help.
    #[error("{0}")]
    Refused(String),
}

impl From<reqwest::Error> for ChatError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unclear(crate::system::http::describe(error))
    }
}

/// Reads a platform's reply. The parser's own message is left out, as it may quote what someone
/// wrote.
pub fn read_reply<T: DeserializeOwned>(reply: Value) -> Result<T, ChatError> {
    serde_json::from_value(reply)
        .map_err(|_| ChatError::Unclear("the reply lacks a field that it should have".to_owned()))
}

/// Repeats a call that is safe to repeat, through rate limits and outages, for up to `patience`.
///
/// # Errors
/// Fails when the call is refused, or is still failing when the time is up.
pub async fn retry_for<T, F>(patience: Duration, call: impl Fn() -> F) -> Result<T, ChatError>
where
    F: Future<Output = Result<T, ChatError>>,
{
    let deadline = Instant::now() + patience;
    let pause_after = |error: &ChatError, backoff: Option<Duration>| {
        let pause = match error {
            ChatError::Wait(pause) => *pause + pause.mul_f64(fastrand::f64() / 4.0),
            ChatError::Postponed(_) | ChatError::Unclear(_) => backoff?,
            ChatError::Refused(_) => return None,
        };
        (Instant::now() + pause <= deadline).then_some(pause)
    };
    let pauses = backoffs(Duration::from_secs(30));
    call.retry(pauses).adjust(pause_after).await
}
