//! How one database's jobs are reviewed.

use super::people::Actor;
use super::turn::Turn;
use crate::ids::PersonId;

/// How long an outage is waited out by default. In the terminal, a person or a script is waiting
/// too.
const CHAT_WAIT_MS: i64 = 5 * 60 * 1000;
const TERMINAL_WAIT_MS: i64 = 45 * 1000;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Empty means anyone who can reach the card.
    pub approvers: Vec<PersonId>,
    /// Empty means nobody.
    pub write_approvers: Vec<PersonId>,
    pub second_person: bool,
    /// Whether an approver may let SQL run again with no click.
    pub standing_approvals: bool,
    pub schedules_per_channel: u32,
    /// Whether a result waits for an approver to share it.
    pub preview: bool,
    /// How long a card waits, and how long an approval holds.
    pub expires_ms: i64,
    /// How long a step waits out an outage, if not for the default time.
    pub outage_wait_ms: Option<i64>,
}

impl Rules {
    /// Whether they may approve reads.
    pub fn is_approver(&self, actor: &Actor) -> bool {
        self.approvers.is_empty() || actor.is_among(&self.approvers)
    }

    pub(super) fn outage_wait_ms(&self, turn: &Turn) -> i64 {
        self.outage_wait_ms.unwrap_or(if turn.is_in_terminal() {
            TERMINAL_WAIT_MS
        } else {
            CHAT_WAIT_MS
        })
    }

    /// An error can quote a value, and under a preview no value may reach the thread unseen.
    pub(super) fn showable_error(&self, error: String) -> String {
        if self.preview {
            "the database's message is withheld, as it may quote a value".to_owned()
        } else {
            error
        }
    }
}
