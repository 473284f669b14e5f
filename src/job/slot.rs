//! Names for a turn's messages, so that a later post can edit an earlier one.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// What the name of a slot in the review channel starts with.
const REVIEW: &str = "review_";

/// One message's place within its turn. It is stored and audited as text, such as `card2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Slot {
    /// A message of which each revision has its own.
    OfRevision(SlotKind, u32),
    /// The same, in the review channel.
    Review(SlotKind, u32),
    /// The line about work that is delayed.
    Delay,
    /// Word that another post did not arrive.
    Apology,
}

/// What a revision's message is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum SlotKind {
    LookUp,
    Card,
    Running,
    #[strum(serialize = "held")]
    Preview,
    End,
    Report,
    Repairing,
    Saved,
    Grant,
    Disputed,
    Remark,
    Reworded,
    Reminder,
    /// The message that opens a client's thread.
    Opening,
    /// An offer to share a private entry. Its number is the offer's, and no revision's.
    Share,
}

/// Where a post goes. Each has its own queue, since a platform limits each channel by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Thread,
    ReviewChannel,
}

impl Slot {
    pub fn destination(self) -> Destination {
        match self {
            Self::Review(..) => Destination::ReviewChannel,
            Self::OfRevision(..) | Self::Delay | Self::Apology => Destination::Thread,
        }
    }
}

impl SlotKind {
    pub fn of(self, revision: u32) -> Slot {
        Slot::OfRevision(self, revision)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OfRevision(kind, revision) => write!(f, "{kind}{revision}"),
            Self::Review(kind, revision) => write!(f, "{REVIEW}{kind}{revision}"),
            Self::Delay => f.write_str("delay"),
            Self::Apology => f.write_str("apology"),
        }
    }
}

impl From<Slot> for String {
    fn from(slot: Slot) -> Self {
        slot.to_string()
    }
}

impl TryFrom<String> for Slot {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let kind = name.trim_start_matches(REVIEW).parse().ok();
        let revision = text[name.len()..].parse().ok();
        match (kind.zip(revision), text.as_str()) {
            (Some((kind, revision)), _) if name.starts_with(REVIEW) => {
                Ok(Self::Review(kind, revision))
            }
            (Some((kind, revision)), _) => Ok(Self::OfRevision(kind, revision)),
            (None, "delay") => Ok(Self::Delay),
            (None, "apology") => Ok(Self::Apology),
            (None, _) => Err(format!("{text} names no slot")),
        }
    }
}
