//! Names for a turn's messages, so that a later post can edit an earlier one.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One message's place within its turn. It is stored and audited as text, such as `card2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Slot {
    /// A message of which each revision has its own.
    OfRevision(SlotKind, u32),
    /// The line about work that is delayed.
    Delay,
    /// Word that another post did not arrive.
    Apology,
}

/// What a revision's message is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    Working,
    LookUp,
    Card,
    Running,
    Preview,
    End,
    Repairing,
    Saved,
    Disputed,
    Remark,
    Reworded,
}

impl SlotKind {
    const ALL: [Self; 11] = [
        Self::Working,
        Self::LookUp,
        Self::Card,
        Self::Running,
        Self::Preview,
        Self::End,
        Self::Repairing,
        Self::Saved,
        Self::Disputed,
        Self::Remark,
        Self::Reworded,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::LookUp => "lookup",
            Self::Card => "card",
            Self::Running => "running",
            Self::Preview => "held",
            Self::End => "end",
            Self::Repairing => "repairing",
            Self::Saved => "saved",
            Self::Disputed => "disputed",
            Self::Remark => "remark",
            Self::Reworded => "reworded",
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OfRevision(kind, revision) => write!(f, "{}{revision}", kind.name()),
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
        let kind = SlotKind::ALL.into_iter().find(|kind| kind.name() == name);
        let revision = text[name.len()..].parse().ok();
        match (kind.zip(revision), text.as_str()) {
            (Some((kind, revision)), _) => Ok(Self::OfRevision(kind, revision)),
            (None, "delay") => Ok(Self::Delay),
            (None, "apology") => Ok(Self::Apology),
            (None, _) => Err(format!("{text} names no slot")),
        }
    }
}
