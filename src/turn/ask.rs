//! How a turn begins.

use serde_json::json;

use super::people::{Person, Requester};
use super::post::Notice;
use super::slot::SlotKind;
use super::{Change, DraftGoal, Outcome, State, Turn, Version};
use crate::audit::AuditAction;
use crate::ids::{ThreadId, TurnId};

/// A mention, ready to become a turn.
#[derive(Clone, Debug)]
pub struct Question {
    pub id: TurnId,
    pub thread: ThreadId,
    pub database: String,
    pub asker: Person,
    pub requester: Requester,
    pub text: String,
    /// Present if this wording comes from an edit of the mention.
    pub version: Option<Version>,
    /// Something to say first, such as which files were not read.
    pub remark: Option<Notice>,
}

impl Question {
    /// A turn that begins by drafting.
    pub fn start(self, goal: DraftGoal, now_ms: i64) -> Change {
        let takes_time = goal == DraftGoal::Question;
        let mut change = self.open(goal, now_ms);
        if takes_time {
            change.notify(SlotKind::Working, Notice::Working);
        }
        change
    }

    /// A turn that ends at once, with help or a refusal.
    pub fn decline(self, notice: Notice, now_ms: i64) -> Change {
        let mut change = self.open(DraftGoal::Question, now_ms);
        change.turn.was_turned_away = notice.outcome() == Outcome::Refused;
        change.end_with(notice.outcome(), notice);
        change
    }

    fn open(self, goal: DraftGoal, now_ms: i64) -> Change {
        let Self {
            id,
            thread,
            database,
            asker,
            requester,
            text: question,
            version,
            remark,
        } = self;
        let detail = json!({ "question": question, "database": database });
        let state = State::Drafting(goal);
        let turn = Turn {
            id,
            thread,
            database,
            asker,
            requester: Some(requester),
            question,
            asked_ms: now_ms,
            version,
            revisions: 0,
            attempts: Vec::new(),
            tries: 0,
            steps: Vec::new(),
            second_try: None,
            delay: None,
            was_turned_away: false,
            state,
        };
        let mut change = Change::of(&turn);
        change.record_by(&turn.asker, AuditAction::Asked, detail);
        if let Some(remark) = remark {
            change.notify(SlotKind::Remark, remark);
        }
        change
    }
}
