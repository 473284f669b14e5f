//! A turn: who has asked what, and where. Every job has one, and its id is on every post.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::ClientCall;
use super::people::Person;
use super::query::Query;
use crate::ids::{ChannelId, ClientName, FileId, MessageId, PersonId, ThreadId, TurnId, digest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub thread: ThreadId,
    /// The configured database, whose rules of review apply even where there is a `file`.
    pub database: String,
    /// Present if its SQL may also read an attached file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Box<AttachedFile>>,
    /// The person who answers for it, also where a schedule or a client acts for them.
    pub asker: Person,
    pub requester: Requester,
    pub context: ChannelContext,
    /// The mention's words.
    pub text: String,
    /// By the store's clock, from which it is set when the job starts.
    pub asked_ms: i64,
    /// Present once the mention has been edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
}

/// The kind of party that starts a turn. Rules depend on this, and never on where the posts go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requester {
    /// Someone whom Slack or Discord has identified.
    ChatMember,
    /// Whoever runs the program. They hold its credentials, and no platform has checked their name.
    TerminalUser,
    Schedule,
    /// An agent that calls over MCP.
    Client(Box<ClientCall>),
}

/// Where a question was asked, as things stood then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelContext {
    /// The listed channel whose database and rules apply. The terminal has none.
    pub channel: Option<ChannelId>,
    /// The message that asks.
    pub message: Option<MessageId>,
    /// Whether it came as a direct message, in which nothing can be approved.
    pub is_direct: bool,
    /// Whether its cards are announced in a review channel.
    pub is_announced: bool,
    /// The roles or groups that the asker was known to have. They decide pings, and nothing else.
    pub asker_groups: Vec<PersonId>,
}

/// A data file that stands beside the database in one thread. The store keeps its contents apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AttachedFile {
    pub id: FileId,
    pub name: String,
    /// Of the contents, so that the audit can tell which file it was after it has been erased.
    pub sha256: String,
    /// As the query of a URL, such as `decimal=comma&dates=dmy`.
    pub settings: String,
}

/// Tells one edited wording of a mention from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// By the platform's clock, which in Slack counts whole seconds.
    edited_ms: i64,
    digest: String,
}

impl Turn {
    /// A turn about the database itself, from a mention that has not been edited.
    pub fn new(
        id: TurnId,
        thread: ThreadId,
        database: &str,
        asker: &Person,
        requester: Requester,
        context: ChannelContext,
        text: &str,
    ) -> Self {
        Self {
            id,
            thread,
            database: database.to_owned(),
            file: None,
            asker: asker.clone(),
            requester,
            context,
            text: text.to_owned(),
            asked_ms: 0,
            version: None,
        }
    }

    /// A further turn with the same asker and words. `cause` tells it from any other of this one.
    pub(super) fn continued(&self, cause: &str, now_ms: i64) -> Self {
        Self {
            id: self.id.branch(cause),
            asked_ms: now_ms,
            version: None,
            ..self.clone()
        }
    }

    /// The MCP call that it serves, unless a person or a schedule has asked.
    pub fn call(&self) -> Option<&ClientCall> {
        match &self.requester {
            Requester::Client(call) => Some(call),
            Requester::ChatMember | Requester::TerminalUser | Requester::Schedule => None,
        }
    }

    pub(super) fn call_mut(&mut self) -> Option<&mut ClientCall> {
        match &mut self.requester {
            Requester::Client(call) => Some(call),
            Requester::ChatMember | Requester::TerminalUser | Requester::Schedule => None,
        }
    }

    pub fn client(&self) -> Option<&ClientName> {
        self.call().map(|call| &call.client)
    }

    pub fn is_in_terminal(&self) -> bool {
        self.requester == Requester::TerminalUser
    }

    /// The channel whose standing approvals apply. A direct message has none, as nobody would see
    /// them used.
    pub fn approval_channel(&self) -> Option<ChannelId> {
        if self.file.is_some() || self.context.is_direct {
            None
        } else if self.is_in_terminal() {
            Some(ChannelId::terminal())
        } else {
            self.context.channel.clone()
        }
    }

    /// Its file, or else its database, as a post names it.
    pub fn source_name(&self) -> String {
        match &self.file {
            Some(file) => format!("{} (attached)", file.name),
            None => self.database.clone(),
        }
    }

    /// What these queries of its own read, as a card names it.
    pub(super) fn source_of(&self, queries: &[Query]) -> String {
        let reads_file = |query: &Query| query.sent.as_ref().is_none_or(|sent| !sent.is_empty());
        if queries.iter().all(|query| query.sent.is_none()) {
            self.source_name()
        } else if queries.iter().any(reads_file) {
            format!("{}, with {}", self.database, self.source_name())
        } else {
            self.database.clone()
        }
    }

    /// Whether its SQL may read all the data that an earlier turn's could.
    pub fn can_read_all_of(&self, earlier: &Self) -> bool {
        self.database == earlier.database && (earlier.file.is_none() || self.file == earlier.file)
    }

    /// Whether `version` is news. An edit may come late or twice, or only take away a link's
    /// preview.
    pub fn is_outdated_by(&self, version: &Version) -> bool {
        match &self.version {
            Some(known) => version.digest != known.digest && version.edited_ms >= known.edited_ms,
            None => version.digest != digest([&self.text]),
        }
    }

    pub(super) fn audit_detail(&self) -> Value {
        let mut detail = json!({ "question": self.text, "database": self.database });
        if let Some(file) = &self.file {
            detail["file"] =
                json!({ "name": file.name, "sha256": file.sha256, "settings": file.settings });
        }
        if let Some(channel) = &self.context.channel {
            detail["channel"] = json!(channel);
        }
        if self.context.is_direct {
            detail["direct"] = json!(true);
        }
        if let Some(call) = self.call() {
            detail["client"] = json!(call.client);
            detail["reason"] = json!(call.reason);
        }
        detail
    }
}

impl Version {
    /// The version of a mention that has read `text` since `edited_ms`.
    pub fn new(text: &str, edited_ms: i64) -> Self {
        Self {
            edited_ms,
            digest: digest([text]),
        }
    }
}
