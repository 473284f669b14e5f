//! What one event does to a turn, built up move by move.

use serde_json::{Value, json};

use super::closing::{LastWords, ended_detail};
use super::knowledge::ApprovedFact;
use super::people::Person;
use super::post::{CardStatus, Notice, Outgoing, Post};
use super::review::Rules;
use super::saving::Saving;
use super::slot::{Slot, SlotKind};
use super::{Draft, Ending, NewApproval, Outcome, Revision, State, Turn};
use crate::ids::{ApprovalId, TurnId};
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;
use crate::job::audit::Record;
use crate::sql::rows::PackedRows;

/// All that one event does. The store commits it whole or not at all.
#[derive(Debug)]
pub struct Change {
    pub turn: Turn,
    pub records: Vec<Record>,
    pub posts: Vec<Outgoing>,
    pub effect: Effect,
    /// How long to wait before the next step.
    pub pause_ms: i64,
    /// The id that its entries, posts and rows go under, if that is not the turn's own.
    pub subject: Option<TurnId>,
}

/// What else the store must do in the same transaction.
#[derive(Debug)]
pub enum Effect {
    None,
    KeepRows {
        id: TurnId,
        rows: PackedRows,
    },
    /// Also replaces what the schedule's next run is compared with.
    KeepScheduledRows {
        rows: PackedRows,
        snapshot: Option<String>,
    },
    DropRows(Vec<TurnId>),
    SaveQuery(Saving, Audience),
    /// Saves a query for everyone, in the place of a private one.
    ShareQuery {
        private_id: String,
        saving: Saving,
    },
    ForgetQuery {
        id: String,
    },
    /// Marks any saved query that has this SQL.
    DisputeQuery {
        sql: String,
        note: String,
        audience: Audience,
    },
    KeepStanding(ApprovedFact, Audience),
    /// Keeps a lesson for everyone, in the place of a private one.
    ShareStanding {
        private_id: String,
        standing: ApprovedFact,
    },
    DropStanding(ApprovedFact),
    Give(Box<NewApproval>),
    Revoke(ApprovalId),
    /// Starts another turn in the same thread.
    Start(Box<Change>),
}

/// The moves that both people and workers make.
impl Change {
    pub(super) fn of(turn: &Turn) -> Self {
        Self {
            turn: turn.clone(),
            records: Vec::new(),
            posts: Vec::new(),
            effect: Effect::None,
            pause_ms: 0,
            subject: None,
        }
    }

    pub(super) fn record(&mut self, action: AuditAction, detail: Value) {
        self.records.push(Record::by_bot(action, detail));
    }

    pub(super) fn record_by(&mut self, person: &Person, action: AuditAction, mut detail: Value) {
        detail["name"] = json!(person.name);
        self.records.push(Record {
            actor: person.id.to_string(),
            action,
            detail,
        });
    }

    pub(super) fn post(&mut self, kind: SlotKind, post: Post) {
        let slot = Slot::OfRevision(kind, self.turn.revisions);
        self.posts.push(Outgoing::new(slot, post));
    }

    /// Like [`Self::post`], for what someone may have been waiting for.
    pub(super) fn post_awaited(
        &mut self,
        kind: SlotKind,
        post: Post,
        awaited_since_ms: Option<i64>,
    ) {
        let slot = Slot::OfRevision(kind, self.turn.revisions);
        self.posts.push(Outgoing {
            awaited_since_ms,
            ..Outgoing::new(slot, post)
        });
    }

    pub(super) fn repost(&mut self, kind: SlotKind, post: Post) {
        let slot = Slot::OfRevision(kind, self.turn.revisions);
        self.posts.push(Outgoing::edit(slot, post));
    }

    pub(super) fn notify(&mut self, kind: SlotKind, notice: Notice) {
        self.post(kind, Post::Notice(notice));
    }

    /// Moves to `state`, taking the Cancel button away if the thread has one.
    pub(super) fn enter(&mut self, state: State) {
        if let State::Running {
            announced: true, ..
        } = self.turn.state
        {
            self.repost(SlotKind::Running, Post::Running(None));
        }
        self.end_delay();
        self.turn.state = state;
        self.turn.reminder_ms = None;
        self.turn.tries = 0;
    }

    /// A try under an allowance may run only once the store has vouched for that anew.
    pub(super) fn count_try(&mut self) {
        self.turn.tries += 1;
        if let State::Running { approved, .. } = &mut self.turn.state
            && let Some(authority) = &mut approved.standing
        {
            authority.is_confirmed = false;
        }
    }

    pub(super) fn propose(
        &mut self,
        draft: Draft,
        replaces: Option<String>,
        rules: &Rules,
        now_ms: i64,
    ) {
        let revision = self.next_revision(draft, replaces);
        self.await_decision(revision, rules, now_ms);
    }

    pub(super) fn next_revision(&mut self, mut draft: Draft, replaces: Option<String>) -> Revision {
        self.turn.revisions += 1;
        if let Some(call) = &mut self.turn.call {
            call.is_write = draft.sql.facts().write.is_some();
        }
        if let (Some(call), Some(author), Some(_)) =
            (&mut self.turn.call, draft.origin.author(), &replaces)
        {
            call.changed_by = Some(author.name.clone());
        }
        if let Some(found) = draft.plan.as_ref().and_then(|plan| plan.found.as_ref()) {
            self.note_findings(found);
        }
        self.turn.schedule_request = draft
            .rationale
            .schedule_request
            .take()
            .map(|schedule_request| *schedule_request)
            .or(self.turn.schedule_request.take());
        Revision {
            number: self.turn.revisions,
            draft,
            replaces,
        }
    }

    pub(super) fn await_decision(&mut self, revision: Revision, rules: &Rules, now_ms: i64) {
        let deadline_ms = now_ms + rules.expires_ms;
        match revision.author() {
            Some(author) => self.record_by(author, AuditAction::Proposed, revision.detail()),
            None => self.record(AuditAction::Proposed, revision.detail()),
        }
        let awaited_since_ms = (revision.number == 1).then_some(self.turn.asked_ms);
        self.enter(State::Awaiting {
            revision,
            deadline_ms,
        });
        self.call_for_review(SlotKind::Card, rules, awaited_since_ms);
    }

    pub(super) fn retire_card(&mut self, revision: &Revision, status: CardStatus) {
        self.close_review(SlotKind::Card, self.turn.card(revision, status));
    }

    pub(super) fn end(&mut self, outcome: Outcome, words: Option<LastWords>, by: Option<&Person>) {
        let sql = self
            .turn
            .revision()
            .filter(|revision| revision.draft.lookup.is_none())
            .map(|revision| revision.draft.whole_text());
        self.record(AuditAction::Ended, ended_detail(outcome, words.as_ref()));
        self.break_off(outcome);
        self.turn.attempts.clear();
        self.turn.steps.clear();
        self.enter(State::Ended(Ending {
            outcome,
            sql,
            text: words.map(|words| words.text),
            by: by.cloned(),
            may_have_more: false,
            saveable: None,
            offers: None,
        }));
    }

    pub(super) fn end_with(&mut self, outcome: Outcome, notice: Notice) {
        let words = match (&self.turn.state, &notice) {
            // Some engines do not say which of their errors came from a row.
            (State::Running { .. }, Notice::Failed(_)) => {
                LastWords::with_values(notice.to_string(), None)
            }
            _ => LastWords::of_notice(&notice),
        };
        self.end(outcome, Some(words), None);
        self.notify(SlotKind::End, notice);
    }
}
