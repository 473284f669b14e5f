//! How a turn begins.

use serde_json::{Value, json};

use super::people::{Person, Requester};
use super::post::Notice;
use super::slot::SlotKind;
use super::{AttachedFile, Change, ChannelContext, DraftGoal, Outcome, State, Turn, Version};
use crate::ids::{ThreadId, TurnId};
use crate::job::audit::AuditAction;
use crate::job::schedule::ScheduleRequest;

/// A mention, ready to become a turn.
#[derive(Clone, Debug)]
pub struct Question {
    pub id: TurnId,
    pub thread: ThreadId,
    pub database: String,
    /// Present if it is about an attached file, and not about that database.
    pub file: Option<AttachedFile>,
    pub asker: Person,
    pub requester: Requester,
    pub context: ChannelContext,
    pub text: String,
    /// Present if this wording comes from an edit of the mention.
    pub version: Option<Version>,
    /// Something to say first, such as which files were not read.
    pub remark: Option<Notice>,
    /// Present if it asks for a schedule in words that need no model.
    pub schedule_request: Option<ScheduleRequest>,
}

impl Question {
    /// A turn that begins by drafting.
    pub fn start(self, goal: DraftGoal, now_ms: i64) -> Change {
        self.open(goal, now_ms)
    }

    /// A turn that ends at once, with help or a refusal.
    pub fn decline(self, notice: Notice, now_ms: i64) -> Change {
        let mut change = self.open(DraftGoal::Question, now_ms);
        change.turn.was_turned_away = notice.outcome() == Outcome::Refused;
        change.end_with(notice.outcome(), notice);
        change
    }

    fn open(mut self, goal: DraftGoal, now_ms: i64) -> Change {
        let remark = self.remark.take();
        let turn = self.into_turn(goal, now_ms);
        let mut change = Change::of(&turn);
        change.record_by(&turn.asker, AuditAction::Asked, turn.asked_detail());
        if let Some(remark) = remark {
            change.notify(SlotKind::Remark, remark);
        }
        change
    }

    pub(super) fn into_turn(self, goal: DraftGoal, now_ms: i64) -> Turn {
        let Self {
            id,
            thread,
            database,
            file,
            asker,
            requester,
            context,
            text: question,
            version,
            remark: _,
            schedule_request,
        } = self;

        let state = State::Drafting(goal);
        Turn {
            schedule_request,
            watch: None,
            call: None,
            id,
            thread,
            database,
            file: file.map(Box::new),
            asker,
            requester: Some(requester),
            context,
            reminder_ms: None,
            share_offers: Vec::new(),
            question,
            asked_ms: now_ms,
            version,
            revisions: 0,
            attempts: Vec::new(),
            tries: 0,
            steps: Vec::new(),
            investigation: None,
            tokens: 0,
            second_try: None,
            delay: None,
            was_turned_away: false,
            state,
        }
    }
}

impl Turn {
    /// What the audit says of its question.
    pub(super) fn asked_detail(&self) -> Value {
        let mut detail = json!({ "question": self.question, "database": self.database });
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
        if let Some(call) = &self.call {
            detail["client"] = json!(call.client);
            detail["reason"] = json!(call.reason);
        }
        detail
    }
}
