//! All that one event does to a job and around it.

use serde_json::{Value, json};

use super::Job;
use super::approval::StandingApproval;
use super::audience::Audience;
use super::audit::{AuditAction, Record};
use super::grant::{Grant, Holder};
use super::knowledge::ApprovedFact;
use super::new_approval::NewApproval;
use super::notice::Notice;
use super::people::Person;
use super::post::{Outgoing, Post};
use super::refusal::ActRefusal;
use super::saving::Saving;
use super::schedule::Condition;
use super::slot::Slot;
use super::turn::Turn;
use crate::ids::{ApprovalId, ClientName, PersonId, TurnId};
use crate::sql::rows::PackedRows;

/// The store commits a change whole or not at all.
#[derive(Debug)]
pub struct Change {
    pub job: Job,
    pub output: Output,
}

/// What goes into the store beside the job itself.
#[derive(Debug, Default)]
pub struct Output {
    /// The store's time at the event.
    pub now_ms: i64,
    pub records: Vec<Record>,
    pub posts: Vec<Outgoing>,
    pub effects: Vec<Effect>,
    /// How long to wait before the next step.
    pub pause_ms: i64,
    /// The id that the entries, posts and rows go under, if that is not the turn's own.
    pub subject: Option<TurnId>,
    /// Whether the job has dropped stored values, of which the store may then keep no old copy.
    pub drops_values: bool,
}

/// A write to another of the store's tables.
#[derive(Debug)]
pub enum Effect {
    KeepRows(TurnId, PackedRows),
    DropRows(TurnId),
    /// Replaces what a schedule keeps of its last run.
    KeepSnapshot(ApprovalId, Option<String>),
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
    KeepFact(ApprovedFact, Audience),
    /// Keeps a fact for everyone, in the place of a private one.
    ShareFact {
        private_id: String,
        fact: ApprovedFact,
    },
    ForgetFact(ApprovedFact),
    /// The change starts the approval's own job. The terminal has nothing that would wake one.
    Approve(Box<NewApproval>, Option<Box<Change>>),
    Revoke(ApprovalId),
    /// It takes the place of any that its holder has.
    Grant(Box<Grant>),
    EndGrantOf(Holder),
    EndGrant(ApprovalId),
    /// Starts another job in the same thread.
    Start(Box<Change>),
}

impl Change {
    /// The standing approval that it gives, if it gives one.
    pub fn new_approval(&self) -> Option<&NewApproval> {
        self.output.effects.iter().find_map(|effect| match effect {
            Effect::Approve(new, _) => Some(&**new),
            _ => None,
        })
    }

    /// The fact in a person's words that it adds, if it adds one, and whom that serves.
    pub fn new_fact(&self) -> Option<(&ApprovedFact, &Audience)> {
        let mut added = self
            .output
            .effects
            .iter()
            .filter_map(|effect| match effect {
                Effect::KeepFact(fact, audience) => Some((fact, audience)),
                Effect::ShareFact { fact, .. } => Some((fact, &Audience::Everyone)),
                _ => None,
            });
        added.find(|(fact, _)| fact.entry.fact().is_some())
    }

    /// Has the renewal that it gives go on from where the renewed approval stands.
    ///
    /// # Errors
    /// Refuses an edit that would take a private thread's words out into its channel.
    pub fn carry_over(&mut self, renewed: Renewed) -> Result<(), ActRefusal> {
        for effect in &mut self.output.effects {
            let Effect::Approve(new, _) = effect else {
                continue;
            };
            match &new.audience {
                own if *own == renewed.audience => {}
                Audience::Thread(_) if new.is_an_edit => return Err(ActRefusal::EditedInPrivate),
                // The channel has been made private since.
                Audience::Channel(_) if new.is_an_edit && !renewed.audience.is_private() => {}
                _ => new.audience = renewed.audience.clone(),
            }
            new.approval.client.clone_from(&renewed.approval.client);
            // What an alert has told is no guide to another condition, or to other rows.
            if watched_by(&new.approval) == watched_by(&renewed.approval) {
                new.snapshot.clone_from(&renewed.snapshot);
            }
        }
        Ok(())
    }
}

/// An alert's condition and its SQL.
fn watched_by(approval: &StandingApproval) -> Option<(&Condition, &str)> {
    let condition = approval.schedule.as_ref()?.condition.as_ref()?;
    Some((condition, &approval.query().sql))
}

/// What a renewal takes over, wherever and by whomever it was asked for.
pub struct Renewed {
    pub approval: StandingApproval,
    pub audience: Audience,
    pub snapshot: Option<String>,
}

impl Output {
    pub(super) fn at(now_ms: i64) -> Self {
        Self {
            now_ms,
            ..Self::default()
        }
    }

    /// The start of a turn's first change, which audits its question.
    pub(super) fn of_new_turn(turn: &Turn) -> Self {
        let mut output = Self::at(turn.asked_ms);
        output.record_by(&turn.asker, AuditAction::Asked, turn.audit_detail());
        output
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

    pub(super) fn record_by_client(
        &mut self,
        client: &ClientName,
        action: AuditAction,
        detail: Value,
    ) {
        self.records.push(Record {
            actor: client.actor(),
            action,
            detail,
        });
    }

    /// Ends a follow-up grant on this person's word, and with it any that has just replaced it.
    pub(super) fn end_grant(&mut self, grant: &Grant, by: &Person) {
        self.record_by(by, AuditAction::Revoked, json!({ "id": grant.id }));
        self.effects.push(Effect::EndGrantOf(grant.holder.clone()));
    }

    pub(super) fn post(&mut self, slot: Slot, post: Post) -> &mut Outgoing {
        self.posts.push_mut(Outgoing::new(slot, post))
    }

    pub(super) fn notify(&mut self, slot: Slot, notice: Notice) -> &mut Outgoing {
        self.post(slot, Post::Notice(notice))
    }

    pub(super) fn ping(&mut self, person: &PersonId, slot: Slot, notice: Notice) {
        self.notify(slot, notice).pings = vec![person.clone()];
    }

    /// Replaces the earlier post in this slot.
    pub(super) fn edit(&mut self, slot: Slot, post: Post) {
        self.post(slot, post).replaces = true;
    }
}
