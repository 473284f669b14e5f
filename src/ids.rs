//! Identifiers, each its own type so that one cannot be passed for another.
//!
//! Invariant: their fields are private, so an id is made by a function here, or read from a payload
//! or the store.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::{EnumString, IntoStaticStr, VariantArray};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// The id as it is stored and shown.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

id! {
    /// `discord:<thread>`, `slack:<team>:<channel>:<ts>` or `terminal:<id>`.
    ThreadId
}
id! {
    /// One question and all that follows from it. It joins the card, the audit, the logs and the
    /// trace.
    TurnId
}
id! {
    /// A user, a Discord role or a Slack group, after its platform's name: `slack:U1`.
    PersonId
}
id! {
    /// A listed channel. A Discord thread counts as its parent.
    ChannelId
}
id! {
    /// A platform's own id for a message.
    MessageId
}

id! {
    /// A standing approval or a schedule, as `revoke` takes it.
    ApprovalId
}

id! {
    /// An MCP client, by the name of its section in the configuration.
    ClientName
}

id! {
    /// A data file that was attached in a thread.
    FileId
}

impl FileId {
    /// That of a file with this name and this digest, in this thread.
    pub fn of(thread: &ThreadId, name: &str, sha256: &str) -> Self {
        Self(digest([&thread.0, name, sha256])[..24].to_owned())
    }
}

impl ClientName {
    /// Reads a name that needs no quoting in a card, an id or a log.
    pub fn parse(text: &str) -> Option<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        let is_name = (1..=40).contains(&text.len()) && text.chars().all(is_plain);
        is_name.then(|| Self(text.to_owned()))
    }

    /// What stands for it where a person's id otherwise would.
    pub fn actor(&self) -> String {
        format!("mcp:{self}")
    }

    /// The thread, in the store alone, in which its calls wait for threads of their own.
    pub fn inbox(&self, platform: Platform, channel: &ChannelId) -> ThreadId {
        platform.thread(format_args!("inbox:{self}:{channel}"))
    }
}

impl ApprovalId {
    /// That of the one which is given on a turn's card.
    pub fn of_card(turn: &TurnId, revision: u32) -> Self {
        Self(digest([&turn.0, &revision.to_string()])[..12].to_owned())
    }

    /// Reads an id as a post gives it.
    pub fn parse(text: &str) -> Option<Self> {
        let is_id = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_lowercase()))
    }

    /// The id of its schedule job.
    pub fn job_id(&self) -> TurnId {
        TurnId(short_digest(["keeper", &self.0]))
    }

    /// The thread of that turn, if it was given in `origin`. The terminal has no such jobs.
    pub fn job_thread(&self, origin: &ThreadId) -> Option<ThreadId> {
        let platform = origin.platform().filter(|own| *own != Platform::Terminal)?;
        Some(platform.thread(format_args!("keeper:{self}")))
    }
}

impl TurnId {
    /// The same message always gives the same turn, so a redelivery meets the primary key.
    pub fn of_message(thread: &ThreadId, message: &MessageId) -> Self {
        Self(short_digest([&thread.0, &message.0]))
    }

    /// For a turn that no message starts.
    pub fn random() -> Self {
        Self(format!("{:016x}", fastrand::u64(..)))
    }

    /// Reads an id as a card or a button gives it.
    pub fn parse(text: &str) -> Option<Self> {
        let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_lowercase()))
    }

    /// The turn that the button of this name starts, under this one's answer.
    pub fn branch(&self, button: &str) -> Self {
        Self(short_digest([&self.0, button]))
    }

    /// What the rows of one query of its plans are stored under.
    pub fn of_query(&self, number: usize) -> Self {
        self.branch(&format!("query {number}"))
    }

    /// What a button carries in place of a turn, if it decides these cards.
    pub fn of_listing(cards: impl IntoIterator<Item = String>) -> Self {
        Self(short_digest(cards))
    }

    /// The turn for the next wording of the same message.
    pub fn successor(&self) -> Self {
        Self(short_digest([&self.0]))
    }
}

/// A place where threads live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Platform {
    Discord,
    Slack,
    Terminal,
}

impl Platform {
    /// The word that its ids start with.
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn of(id: &str) -> Option<Self> {
        let (name, _) = id.split_once(':')?;
        name.parse().ok()
    }

    /// The id of one of its users, roles or groups.
    pub fn person(self, id: impl fmt::Display) -> PersonId {
        PersonId(format!("{}:{id}", self.name()))
    }

    pub fn thread(self, id: impl fmt::Display) -> ThreadId {
        ThreadId(format!("{}:{id}", self.name()))
    }
}

impl ThreadId {
    /// Reads an id that starts with its platform's name.
    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(text.to_owned());
        id.platform().map(|_| id)
    }

    /// Where the thread lives. It is `None` for a platform that only a newer version knows.
    pub fn platform(&self) -> Option<Platform> {
        Platform::of(&self.0)
    }
}

impl PersonId {
    pub fn platform(&self) -> Option<Platform> {
        Platform::of(&self.0)
    }

    /// The platform's own id for them.
    pub fn own_part(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, own)| own)
    }
}

impl ChannelId {
    /// The terminal has no channels, so all its threads count as being in this one.
    pub fn terminal() -> Self {
        Self("terminal".to_owned())
    }

    /// Reads an id as the configuration gives it, in either letter case.
    pub fn parse(text: &str) -> Option<Self> {
        let is_id = !text.is_empty();
        is_id.then(|| Self(text.to_uppercase()))
    }

    /// For Discord, whose ids are numbers.
    pub fn from_number(number: u64) -> Self {
        Self(number.to_string())
    }
}

impl MessageId {
    /// For Discord, whose ids are numbers, and for the terminal, which makes up its own.
    pub fn from_number(number: u64) -> Self {
        Self(number.to_string())
    }
}

/// Where a thread's posts go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub channel: ChannelId,
    /// The message that starts the thread. Without one, posts go into the channel itself.
    pub root: Option<MessageId>,
    /// What to call the thread, on a platform where it must be opened.
    pub title: Option<String>,
    /// Whether the channel is that of one person's direct messages.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_direct: bool,
}

impl Address {
    /// A channel itself, outside any thread.
    pub fn channel(channel: ChannelId) -> Self {
        Self {
            channel,
            root: None,
            title: None,
            is_direct: false,
        }
    }

    /// A thread that needs no opening.
    pub fn thread(channel: ChannelId, root: MessageId) -> Self {
        Self {
            root: Some(root),
            ..Self::channel(channel)
        }
    }

    /// The thread's own id, or else the channel's.
    pub fn innermost(&self) -> &str {
        self.root
            .as_ref()
            .map_or(self.channel.as_str(), MessageId::as_str)
    }
}

/// SHA-256, in hex, of the parts. Each is preceded by its length as eight big-endian bytes, so
/// that no two lists give the same input.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

/// The start of a [`digest`], which is short enough for a button to carry.
pub fn short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    digest(parts)[..16].to_owned()
}
