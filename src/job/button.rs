//! Buttons: what each does, and the text that it carries to the platform and back.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use super::refusal::ActRefusal;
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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    /// Approves, and lets the SQL run again, or a look-up's columns be read, with no click.
    AlwaysAllow,
    /// Approves, and gives a follow-up grant.
    AllowFollowUps,
    /// Ends the asker's follow-up grant.
    StopFollowUps,
    Reject,
    /// Gives the reason for a rejection, and rejects a card that still waits.
    RejectWithReason,
    /// Takes new SQL, or a note to the model.
    Edit,
    /// Takes only a note.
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
    /// Ends the schedule whose post it is on.
    Stop,
    /// Lets everyone use what was taught in a private place.
    ShareWithEveryone,
    /// Chooses one reading of an ambiguous file.
    ReadAs,
    /// Stands for saying "forget" with the id of an entry in a list. The ticket has the entry's
    /// number as its revision, and its id as its digest.
    Forget,
    /// The same for "revoke". With no number, its list has only that entry.
    Revoke,
}

impl Ticket {
    const LISTED: &str = "listed";

    /// Stands for all the cards that one entry of `pending` shows.
    pub fn of_listing(cards: &[Self]) -> Self {
        let names = cards
            .iter()
            .map(|own| format!("{}:{}:{}", own.turn, own.revision, own.digest));
        Self {
            turn: TurnId::of_listing(names),
            revision: 0,
            digest: Self::LISTED.to_owned(),
        }
    }

    pub fn is_of_a_listing(&self) -> bool {
        self.digest == Self::LISTED
    }

    /// For the Cancel button of a step that has no SQL yet, and so no digest.
    pub(super) fn without_sql(turn: &TurnId, revision: u32) -> Self {
        Self {
            turn: turn.clone(),
            revision,
            digest: "draft".to_owned(),
        }
    }
}

impl Action {
    /// Whether it lets SQL run or something be seen, which no direct message can.
    pub fn needs_witnesses(self) -> bool {
        matches!(
            self,
            Self::Approve
                | Self::AlwaysAllow
                | Self::AllowFollowUps
                | Self::Preview
                | Self::Share
                | Self::ShareWithEveryone
        )
    }

    pub(super) fn is_under_answers(self) -> bool {
        matches!(
            self,
            Self::Save | Self::Replace | Self::Wrong | Self::LookUp | Self::Schedule
        )
    }

    /// The id of the turn that this button starts, under the answer of another.
    pub fn started_turn(self, answered: &TurnId) -> TurnId {
        answered.branch(self.name())
    }

    /// The word that a button carries, and the audit records.
    pub fn name(self) -> &'static str {
        self.into()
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
        let action = action.parse().map_err(|_| ActRefusal::Stale)?;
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
