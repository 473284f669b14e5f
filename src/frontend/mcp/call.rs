//! One call of a tool: whose it is, and why it may come to nothing.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{McpClient, McpServer};
use crate::agent::DataSource;
use crate::app::chat::Chat;
use crate::job::people::Person;
use crate::render::count;
use crate::warehouse::WarehouseError;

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
