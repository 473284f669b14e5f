//! Buttons: what each does, and the text that it carries to the platform and back.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ActRefusal;
use crate::ids::TurnId;

/// What a button or a form carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Button {
    pub action: Action,
    pub ticket: Ticket,
}

/// Names one revision of one turn. Buttons and forms carry it as `action:turn:revision:digest`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub turn: TurnId,
    pub revision: u32,
    pub digest: String,
}

/// A button.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    /// Approves, and lets the SQL run again, or a look-up's columns be read, with no click.
    AlwaysAllow,
    Reject,
    RejectWithReason,
    Edit,
    Revise,
    Cancel,
    Preview,
    Share,
    Discard,
    Save,
    /// Saves a query in place of the one that it corrects.
    Replace,
    Wrong,
    /// Finds out how the values of an empty answer are stored.
    LookUp,
    /// Asks for an answer's query to run by itself.
    Schedule,
    /// Lets everyone use what was taught in a private place.
    ShareWithEveryone,
}

impl Action {
    /// Every action, for reading one back from its name.
    pub const ALL: [Self; 16] = [
        Self::Approve,
        Self::AlwaysAllow,
        Self::Reject,
        Self::RejectWithReason,
        Self::Edit,
        Self::Revise,
        Self::Cancel,
        Self::Preview,
        Self::Share,
        Self::Discard,
        Self::Save,
        Self::Replace,
        Self::Wrong,
        Self::LookUp,
        Self::Schedule,
        Self::ShareWithEveryone,
    ];

    /// Whether it lets SQL run or something be seen, which no direct message can.
    pub fn needs_witnesses(self) -> bool {
        matches!(
            self,
            Self::Approve
                | Self::AlwaysAllow
                | Self::Preview
                | Self::Share
                | Self::ShareWithEveryone
        )
    }

    /// The word that a button carries, and the audit records.
    pub fn name(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::AlwaysAllow => "always_allow",
            Self::Reject => "reject",
            Self::RejectWithReason => "reject_with_reason",
            Self::Edit => "edit",
            Self::Revise => "revise",
            Self::Cancel => "cancel",
            Self::Preview => "preview",
            Self::Share => "share",
            Self::Discard => "discard",
            Self::Save => "save",
            Self::Replace => "replace",
            Self::Wrong => "wrong",
            Self::LookUp => "look_up",
            Self::Schedule => "schedule",
            Self::ShareWithEveryone => "share_with_everyone",
        }
    }
}

impl fmt::Display for Button {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ticket {
            turn,
            revision,
            digest,
        } = &self.ticket;
        write!(f, "{}:{turn}:{revision}:{digest}", self.action.name())
    }
}

impl FromStr for Button {
    type Err = ActRefusal;

    fn from_str(text: &str) -> Result<Self, ActRefusal> {
        let [action, turn, revision, digest] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(ActRefusal::Stale);
        };
        let action = Action::ALL
            .into_iter()
            .find(|known| known.name() == action)
            .ok_or(ActRefusal::Stale)?;
        let revision = revision.parse().map_err(|_| ActRefusal::Stale)?;
        let turn = TurnId::parse(turn).ok_or(ActRefusal::Stale)?;
        Ok(Self {
            action,
            ticket: Ticket {
                turn,
                revision,
                digest: digest.to_owned(),
            },
        })
    }
}
