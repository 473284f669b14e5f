//! Lessons: what the team can teach the bot on a card that holds no SQL.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::closing::LastWords;
use super::people::{Actor, Person};
use super::post::{CardStatus, Decision, LessonCard, Notice, Post, Verdict};
use super::review::Rules;
use super::sharing::PrivateEntry;
use super::slot::SlotKind;
use super::{ActRefusal, Action, Change, DraftGoal, Effect, Outcome, State, Turn};
use crate::ids::digest;
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;
use crate::sql::catalog::ColumnName;
use crate::sql::profile::Permission;

/// How many hex digits the id of a lesson or of a saved query has.
pub const ENTRY_ID_DIGITS: usize = 12;

/// Something that an approver can agree to once, for later questions on a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnowledgeEntry {
    /// A fact or a definition, in a person's own words.
    Fact(String),
    Columns(ColumnPermission),
}

/// Leave to read some columns' values without a click, and to give them to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnPermission {
    /// Where the database was. The leave holds nowhere else.
    pub target: String,
    pub columns: Vec<ColumnName>,
    #[serde(rename = "leave")]
    pub permission: Permission,
}

/// A lesson that has been approved. It stands until an approver withdraws it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovedFact {
    /// What `forget` takes.
    pub id: String,
    #[serde(rename = "lesson")]
    pub entry: KnowledgeEntry,
    pub by: Person,
    pub given_ms: i64,
    /// Whether it serves only the place where it was taught.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

/// A lesson, put up for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnowledgeProposal {
    #[serde(rename = "lesson")]
    pub entry: KnowledgeEntry,
    /// What else the approver should know, such as what it leaves out.
    pub remarks: Vec<String>,
}

impl KnowledgeEntry {
    /// Its text, if it is a fact.
    pub fn fact(&self) -> Option<&str> {
        match self {
            Self::Fact(text) => Some(text),
            Self::Columns(_) => None,
        }
    }

    /// Each audience has it once, under an id of its own.
    pub fn id(&self, database: &str, audience: &Audience) -> String {
        let place = audience.is_private().then(|| audience.to_json());
        let parts = [database.to_owned(), self.digest()]
            .into_iter()
            .chain(place);
        digest(parts)[..ENTRY_ID_DIGITS].to_owned()
    }

    /// Covers the whole lesson, so that a click approves nothing but what it saw.
    pub fn digest(&self) -> String {
        digest([json!(self).to_string()])[..16].to_owned()
    }
}

impl ApprovedFact {
    pub(super) fn new(
        entry: KnowledgeEntry,
        database: &str,
        audience: &Audience,
        by: &Person,
        now_ms: i64,
    ) -> Self {
        Self {
            id: entry.id(database, audience),
            entry,
            by: by.clone(),
            given_ms: now_ms,
            is_private: audience.is_private(),
        }
    }
}

impl Turn {
    pub(super) fn lesson_card(&self, proposal: &KnowledgeProposal, status: CardStatus) -> Post {
        Post::KnowledgeEntry(Box::new(LessonCard {
            asker: self.asker.name.clone(),
            database: self.database.clone(),
            revision: self.revisions,
            proposal: proposal.clone(),
            status,
        }))
    }
}

impl Change {
    pub(super) fn propose_lesson(
        &mut self,
        proposal: KnowledgeProposal,
        rules: &Rules,
        now_ms: i64,
    ) {
        self.turn.revisions += 1;
        let deadline_ms = now_ms + rules.expires_ms;
        let detail = json!({
            "revision": self.turn.revisions,
            "digest": proposal.entry.digest(),
            "lesson": proposal.entry,
        });
        self.record(AuditAction::Proposed, detail);

        self.enter(State::AwaitingLesson {
            proposal,
            deadline_ms,
        });
        self.call_for_review(SlotKind::Card, rules, None);
    }

    pub(super) fn retire_lesson_card(&mut self, proposal: &KnowledgeProposal, status: CardStatus) {
        self.close_review(SlotKind::Card, self.turn.lesson_card(proposal, status));
    }

    /// What a press on a lesson's card does.
    pub(super) fn decide_lesson(
        &mut self,
        proposal: &KnowledgeProposal,
        actor: &Actor,
        action: Action,
        audience: &Audience,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<(), ActRefusal> {
        let (verdict, audit_action) = match action {
            Action::Approve => {
                rules.may_approve_knowledge(actor, &self.turn)?;
                (Verdict::Approved, AuditAction::Approved)
            }
            Action::Reject => {
                rules.require_involved(actor, &self.turn)?;
                (Verdict::Rejected, AuditAction::Rejected)
            }
            _ => return Err(ActRefusal::Stale),
        };
        let person = &actor.person;
        let entry = &proposal.entry;
        let detail = json!({ "revision": self.turn.revisions, "digest": entry.digest() });
        self.record_by(person, audit_action, detail);
        let decision = Decision::new(verdict, person, now_ms);
        self.retire_lesson_card(proposal, CardStatus::Decided(decision));
        if action == Action::Reject {
            self.end_rejected(person, None);
            return Ok(());
        }
        let standing = self.keep_lesson(entry.clone(), audience, person, now_ms);
        let id = standing.id.clone();
        match entry {
            KnowledgeEntry::Fact(_) => self.end_lesson(Notice::Remembered { id }, person),
            KnowledgeEntry::Columns(_) => self.enter(State::Drafting(DraftGoal::ReadValues {
                approver: person.clone(),
            })),
        }
        self.offer_if_private(PrivateEntry::of_fact(standing), audience);
        Ok(())
    }

    /// Makes a lesson stand for this audience.
    pub(super) fn keep_lesson(
        &mut self,
        entry: KnowledgeEntry,
        audience: &Audience,
        by: &Person,
        now_ms: i64,
    ) -> ApprovedFact {
        let standing = ApprovedFact::new(entry, &self.turn.database, audience, by, now_ms);
        let detail = json!({ "id": standing.id, "lesson": standing.entry, "audience": audience });
        self.record_by(by, AuditAction::Taught, detail);
        self.effect = Effect::KeepStanding(standing.clone(), audience.clone());
        standing
    }

    fn end_lesson(&mut self, notice: Notice, approver: &Person) {
        self.end(
            Outcome::Replied,
            Some(LastWords::of_notice(&notice)),
            Some(approver),
        );
        self.notify(SlotKind::End, notice);
    }

    /// Withdraws a lesson, on the word of the approver who asked for that.
    pub(super) fn forget_lesson(&mut self, standing: ApprovedFact) {
        let asker = self.turn.asker.clone();
        let detail = json!({ "id": standing.id, "lesson": standing.entry });
        self.record_by(&asker, AuditAction::Forgot, detail);
        self.end_with(Outcome::Replied, Notice::ForgotLesson(standing.clone()));
        self.effect = Effect::DropStanding(standing);
    }
}
