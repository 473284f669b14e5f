//! What happens to a turn when its asker edits the mention.
//!
//! A turn answers one wording. So an edit withdraws the turn, if nothing has been decided yet, and
//! the new wording gets a turn of its own.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::post::{CardStatus, Decision, Notice, Verdict};
use super::slot::SlotKind;
use super::{Change, DraftGoal, Outcome, State, Turn};
use crate::ids::digest;
use crate::job::audit::AuditAction;

/// Tells one edited wording of a mention from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// By the platform's clock, which in Slack counts whole seconds.
    edited_ms: i64,
    digest: String,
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

impl Turn {
    /// Whether `version` is news. An edit may come late or twice, or only take away a link's
    /// preview.
    pub fn is_outdated_by(&self, version: &Version) -> bool {
        match &self.version {
            Some(known) => version.digest != known.digest && version.edited_ms >= known.edited_ms,
            None => version.digest != digest([&self.question]),
        }
    }

    /// Whether it has ended with nothing decided, so that a new wording may take its place.
    pub fn gives_way(&self) -> bool {
        self.ending()
            .is_some_and(|ending| ending.outcome == Outcome::Withdrawn || self.revisions == 0)
    }

    /// Withdraws the turn, or says that it is too late for that. Returns `None` if neither is
    /// needed.
    pub fn reword(&self, version: Version, now_ms: i64) -> Option<Change> {
        if !self.is_outdated_by(&version) || self.gives_way() {
            return None;
        }
        let mut change = Change::of(self);
        change.record_by(&self.asker, AuditAction::Reworded, json!({}));
        let withdrawn = CardStatus::Decided(Decision::new(Verdict::Reworded, &self.asker, now_ms));
        let has_run = self.investigation.is_some();
        match &self.state {
            State::Awaiting { revision, .. } if !has_run => change.retire_card(revision, withdrawn),
            State::AwaitingLesson { proposal, .. } => {
                change.retire_lesson_card(proposal, withdrawn);
            }
            State::Drafting(goal) if !has_run && !matches!(goal, DraftGoal::ReadValues { .. }) => {}
            State::Drafting(_)
            | State::Awaiting { .. }
            | State::Running { .. }
            | State::Previewing { .. }
            | State::Answering(_)
            | State::Resting { .. }
            | State::Ended(_) => {
                change.turn.version = Some(version);
                change.notify(SlotKind::Reworded, Notice::RewordedTooLate);
                return Some(change);
            }
        }
        change.end(Outcome::Withdrawn, None, Some(&self.asker));
        change.notify(SlotKind::End, Notice::Reworded);
        Some(change)
    }
}
