//! What people do to a turn.

use serde_json::json;

use super::approval::{ApprovalRequest, STANDING_DAYS, Terms};
use super::closing::LastWords;
use super::knowledge::{ColumnPermission, KnowledgeEntry};
use super::people::{Actor, Person};
use super::post::{CardStatus, Decision, Notice, Post, PreviewStatus, Verdict};
use super::review::Rules;
use super::sharing::PrivateEntry;
use super::slot::SlotKind;
use super::steps::PastStep;
use super::{ActRefusal, Action, EarlierAct, Ticket};
use super::{Approved, Change, Draft, DraftGoal, Effect, Outcome, Revision, Run, State, Turn};
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;
use crate::job::schedule::Timetable;
use crate::sql::profile::Permission;

/// A button, or the form that it opened.
#[derive(Clone, Debug)]
pub enum Act {
    /// Pressing a button that only opens a form changes nothing.
    Press(Action),
    Edit(Box<Draft>),
    Revise(String),
    /// A rejection, with its reason.
    Reject(String),
    /// The note that Wrong asks for.
    Dispute(String),
    /// The form of Always allow.
    Allow(Terms),
    Schedule(Timetable),
}

impl Turn {
    /// What a person's act changes. Whatever it saves, teaches or allows is for `audience`.
    ///
    /// # Errors
    /// Refuses an act on anything but the live revision, or by someone who may not do it.
    pub fn decide(
        &self,
        actor: &Actor,
        ticket: &Ticket,
        act: Act,
        audience: &Audience,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<Change, ActRefusal> {
        if ticket.turn == self.id && act.action() == Action::ShareWithEveryone {
            return self.share(actor, ticket, rules, now_ms);
        }
        if ticket.turn != self.id
            || ticket.revision != self.revisions
            || self.ticket().is_some_and(|live| live != *ticket)
        {
            return Err(ActRefusal::Stale);
        }
        let mut turn_move = Move {
            change: Change::of(self),
            turn: self,
            actor,
            audience,
            rules,
            now_ms,
        };
        if self
            .deadline_ms()
            .is_some_and(|deadline_ms| now_ms >= deadline_ms)
        {
            return Err(ActRefusal::Expired);
        }
        match (&self.state, act) {
            (State::AwaitingLesson { proposal, .. }, Act::Press(action)) => {
                let change = &mut turn_move.change;
                change.decide_lesson(proposal, actor, action, audience, rules, now_ms)?
            }
            (State::Awaiting { revision, .. }, act) => turn_move.on_card(revision, act)?,
            (State::Running { approved, .. }, Act::Press(Action::Cancel)) => {
                turn_move.cancel(&approved.revision)?
            }
            (State::Drafting(_), Act::Press(Action::Cancel)) => turn_move.cancel_draft()?,
            (State::Previewing { run, .. }, Act::Press(action)) => {
                turn_move.on_result(run, action)?
            }
            (State::Ended(ending), act)
                if act.is_on_an_answer() && ending.outcome == Outcome::Answered =>
            {
                turn_move
                    .change
                    .act_on_answer(actor, act, audience, rules, now_ms)?
            }
            _ => return Err(self.too_late()),
        }
        turn_move.change.keep_for_client(now_ms);
        Ok(turn_move.change)
    }

    /// Whether the act would save, teach, dispute or allow something for later questions.
    pub fn would_keep_something(&self, act: &Act) -> bool {
        match act {
            Act::Press(Action::Save | Action::Replace | Action::AlwaysAllow)
            | Act::Dispute(_)
            | Act::Allow(_) => true,
            Act::Press(Action::Approve) => {
                matches!(self.state, State::AwaitingLesson { .. })
                    || self.revision().is_some_and(|own| own.draft.grant.is_some())
            }
            Act::Press(_) | Act::Edit(_) | Act::Revise(_) | Act::Reject(_) | Act::Schedule(_) => {
                false
            }
        }
    }

    /// A write's commit could cross the Cancel, and the thread would then be told something untrue.
    pub(super) fn require_stoppable(&self, running: &Revision) -> Result<(), ActRefusal> {
        let is_between_tries = self.delay.is_some() && self.tries == 0;
        if running.is_write() && !is_between_tries {
            return Err(ActRefusal::WriteCannotBeCancelled);
        }
        Ok(())
    }

    fn too_late(&self) -> ActRefusal {
        match &self.state {
            State::Running { approved, .. }
            | State::Previewing {
                run: Run { approved, .. },
                ..
            }
            | State::Answering(Run { approved, .. }) => ActRefusal::Decided {
                earlier: EarlierAct::Approved,
                by: Some(approved.by.clone()),
            },
            State::Drafting(DraftGoal::ReadValues { approver } | DraftGoal::Weigh { approver }) => {
                ActRefusal::Decided {
                    earlier: EarlierAct::Approved,
                    by: Some(approver.clone()),
                }
            }
            State::Drafting(DraftGoal::Revise { by, .. }) => ActRefusal::Decided {
                earlier: EarlierAct::SentBack,
                by: Some(by.clone()),
            },
            State::Ended(ending) => match ending.outcome {
                Outcome::Expired => ActRefusal::Expired,
                Outcome::Withdrawn => ActRefusal::Stale,
                Outcome::Answered | Outcome::Replied if ending.by.is_some() => {
                    ActRefusal::Decided {
                        earlier: EarlierAct::Approved,
                        by: ending.by.clone(),
                    }
                }
                Outcome::Rejected => ActRefusal::Decided {
                    earlier: EarlierAct::Rejected,
                    by: ending.by.clone(),
                },
                Outcome::Cancelled => ActRefusal::Decided {
                    earlier: EarlierAct::Cancelled,
                    by: ending.by.clone(),
                },
                Outcome::Discarded => ActRefusal::Decided {
                    earlier: EarlierAct::Discarded,
                    by: ending.by.clone(),
                },
                Outcome::Answered
                | Outcome::Replied
                | Outcome::NeedsInput
                | Outcome::Refused
                | Outcome::Failed
                | Outcome::Unknown => ActRefusal::Decided {
                    earlier: EarlierAct::Other,
                    by: None,
                },
            },
            State::Drafting(_)
            | State::Awaiting { .. }
            | State::AwaitingLesson { .. }
            | State::Resting { .. } => ActRefusal::Stale,
        }
    }
}

/// One act by one person, while it is being judged.
struct Move<'a> {
    change: Change,
    turn: &'a Turn,
    actor: &'a Actor,
    audience: &'a Audience,
    rules: &'a Rules,
    now_ms: i64,
}

impl Move<'_> {
    fn on_card(&mut self, revision: &Revision, act: Act) -> Result<(), ActRefusal> {
        let person = &self.actor.person;
        let sql = revision.draft.whole_text();
        match act {
            Act::Press(Action::Approve | Action::AlwaysAllow) | Act::Allow(_) => {
                self.rules.may_approve(self.actor, self.turn, revision)?
            }
            _ => self.rules.may_steer(self.actor, self.turn, revision)?,
        }
        match act {
            Act::Press(Action::Approve) if let Some(grant) = &revision.draft.grant => {
                self.approve_grant(revision, grant)?
            }
            Act::Press(Action::Approve) => self.approve(revision),
            Act::Press(Action::AlwaysAllow) if revision.draft.lookup.is_some() => {
                self.allow_columns(revision)?
            }
            // With something to choose, the press only opens the form.
            Act::Press(Action::AlwaysAllow) if !revision.choices().is_empty() => {}
            Act::Press(Action::AlwaysAllow) => self.allow_query(
                revision,
                &Terms {
                    chosen: Vec::new(),
                    days: STANDING_DAYS,
                },
            )?,
            Act::Allow(terms) => self.allow_query(revision, &terms)?,
            Act::Press(Action::Edit) | Act::Edit(_) if revision.draft.lookup.is_some() => {
                return Err(ActRefusal::LookupCannotBeEdited);
            }
            Act::Press(Action::Edit | Action::Revise) | Act::Edit(_) | Act::Revise(_)
                if revision.renewal().is_some() =>
            {
                return Err(ActRefusal::RenewalCannotBeChanged);
            }
            Act::Press(Action::Reject) => {
                self.retire(revision, Verdict::Rejected, AuditAction::Rejected);
                self.change.end_rejected(person, None);
            }
            Act::Reject(reason) => {
                self.retire(revision, Verdict::Rejected, AuditAction::Rejected);
                self.change.end_rejected(person, Some(reason));
            }
            Act::Press(Action::Edit | Action::Revise | Action::RejectWithReason) => {}
            Act::Press(_) | Act::Dispute(_) | Act::Schedule(_) => return Err(ActRefusal::Stale),
            Act::Edit(draft) => {
                self.retire(revision, Verdict::Edited, AuditAction::Edited);
                self.change
                    .propose(*draft, Some(sql), self.rules, self.now_ms);
            }
            Act::Revise(note) => {
                self.retire(revision, Verdict::Revised, AuditAction::Revised);
                self.change
                    .record_by(person, AuditAction::Noted, json!({ "note": note }));
                self.change.turn.attempts.clear();
                self.change.turn.steps.push(PastStep::SentBack {
                    sql: sql.clone(),
                    note: note.clone(),
                });
                // The next card shows what has changed, which a look-up says nothing about.
                let sql = match &revision.draft.lookup {
                    Some(_) => revision.replaces.clone().unwrap_or_default(),
                    None => sql,
                };
                self.change.enter(State::Drafting(DraftGoal::Revise {
                    sql,
                    note,
                    by: person.clone(),
                }));
            }
        }
        Ok(())
    }

    fn approve(&mut self, revision: &Revision) {
        self.retire(revision, Verdict::Approved, AuditAction::Approved);
        let approved = Approved {
            revision: revision.clone(),
            by: self.actor.person.clone(),
            at_ms: self.now_ms,
            standing: None,
        };
        self.change.enter(State::Running {
            approved,
            announced: false,
        });
    }

    fn approve_grant(
        &mut self,
        revision: &Revision,
        grant: &ApprovalRequest,
    ) -> Result<(), ActRefusal> {
        let person = &self.actor.person;
        self.retire(revision, Verdict::Approved, AuditAction::Approved);
        let given = self.change.give(
            grant.clone(),
            revision,
            person,
            self.audience,
            self.rules,
            self.now_ms,
        )?;
        self.change.end(
            Outcome::Replied,
            Some(LastWords::of_notice(&given)),
            Some(person),
        );
        self.change.notify(SlotKind::End, given);
        Ok(())
    }

    fn allow_query(&mut self, revision: &Revision, terms: &Terms) -> Result<(), ActRefusal> {
        if !revision.can_be_allowed() {
            return Err(ActRefusal::Stale);
        }
        let grant = ApprovalRequest::of_terms(terms, self.turn, &revision.draft)?;
        self.approve(revision);
        let given = self.change.give(
            grant,
            revision,
            &self.actor.person,
            self.audience,
            self.rules,
            self.now_ms,
        )?;
        self.change.notify(SlotKind::Saved, given);
        Ok(())
    }

    fn allow_columns(&mut self, revision: &Revision) -> Result<(), ActRefusal> {
        let pending = revision
            .draft
            .lookup
            .as_ref()
            .filter(|_| self.turn.file.is_none());
        let pending = pending.ok_or(ActRefusal::Stale)?;
        self.approve(revision);
        let entry = KnowledgeEntry::Columns(ColumnPermission {
            target: revision.draft.target.clone(),
            columns: pending.columns.clone(),
            permission: Permission::AllValues,
        });
        let person = &self.actor.person;
        let standing = self
            .change
            .keep_lesson(entry, self.audience, person, self.now_ms);
        let allowed = Notice::Allowed {
            by: person.name.clone(),
            columns: pending.columns.clone(),
            id: standing.id.clone(),
        };
        self.change.notify(SlotKind::Saved, allowed);
        self.change
            .offer_if_private(PrivateEntry::of_fact(standing), self.audience);
        Ok(())
    }

    fn retire(&mut self, revision: &Revision, verdict: Verdict, action: AuditAction) {
        self.change
            .record_by(&self.actor.person, action, revision.detail());
        self.change
            .retire_card(revision, CardStatus::Decided(self.decision(verdict)));
    }

    fn cancel(&mut self, revision: &Revision) -> Result<(), ActRefusal> {
        self.rules.may_steer(self.actor, self.turn, revision)?;
        self.turn.require_stoppable(revision)?;
        let person = &self.actor.person;
        self.change.record_by(
            person,
            AuditAction::Cancelled,
            json!({ "revision": revision.number }),
        );
        self.change.end(Outcome::Cancelled, None, Some(person));
        self.change.notify(
            SlotKind::End,
            Notice::Cancelled {
                by: person.name.clone(),
            },
        );
        Ok(())
    }

    fn cancel_draft(&mut self) -> Result<(), ActRefusal> {
        let person = &self.actor.person;
        self.rules.require_involved(self.actor, self.turn)?;
        self.change.record_by(
            person,
            AuditAction::Cancelled,
            json!({ "revision": self.turn.revisions }),
        );
        self.change.end(Outcome::Cancelled, None, Some(person));
        self.change.notify(
            SlotKind::End,
            Notice::DraftCancelled {
                by: person.name.clone(),
            },
        );
        Ok(())
    }

    fn on_result(&mut self, run: &Run, action: Action) -> Result<(), ActRefusal> {
        let person = &self.actor.person;
        let revision = &run.approved.revision;
        let detail = json!({ "result": run.digest });
        match action {
            Action::Preview => {
                self.rules.may_approve(self.actor, self.turn, revision)?;
                self.change
                    .record_by(person, AuditAction::Previewed, detail);
            }
            Action::Share => {
                self.rules.may_approve(self.actor, self.turn, revision)?;
                self.change.record_by(person, AuditAction::Shared, detail);
                self.change.close_review(
                    SlotKind::Preview,
                    Post::Preview(PreviewStatus::Decided(self.decision(Verdict::Shared))),
                );
                match revision.draft.plan {
                    Some(_) => self.change.share_results(&run.approved.by),
                    None => self.change.enter(State::Answering(run.clone())),
                }
            }
            Action::Discard => {
                self.rules.may_steer(self.actor, self.turn, revision)?;
                self.change
                    .record_by(person, AuditAction::Discarded, detail);
                self.change.close_review(
                    SlotKind::Preview,
                    Post::Preview(PreviewStatus::Decided(self.decision(Verdict::Discarded))),
                );
                self.change.effect = Effect::DropRows(vec![self.turn.id.clone()]);
                self.change.end(Outcome::Discarded, None, Some(person));
            }
            _ => return Err(self.turn.too_late()),
        }
        Ok(())
    }

    fn decision(&self, verdict: Verdict) -> Decision {
        Decision::new(verdict, &self.actor.person, self.now_ms)
    }
}

impl Change {
    /// The reason stays with the turn, for the thread's next draft.
    pub(super) fn end_rejected(&mut self, by: &Person, reason: Option<String>) {
        if let Some(reason) = &reason {
            self.record_by(by, AuditAction::Noted, json!({ "reason": reason }));
        }
        let words = reason.clone().map(LastWords::without_values);
        self.end(Outcome::Rejected, words, Some(by));
        if by.id != self.turn.asker.id {
            let by = by.name.clone();
            self.tell_asker(match self.turn.call {
                Some(_) => Notice::RejectedForClient { by, reason },
                None => Notice::Rejected { by, reason },
            });
        }
    }
}

impl Act {
    /// The button that this act is, or came from.
    pub fn action(&self) -> Action {
        match self {
            Self::Press(action) => *action,
            Self::Edit(_) => Action::Edit,
            Self::Revise(_) => Action::Revise,
            Self::Reject(_) => Action::RejectWithReason,
            Self::Dispute(_) => Action::Wrong,
            Self::Allow(_) => Action::AlwaysAllow,
            Self::Schedule(_) => Action::Schedule,
        }
    }

    fn is_on_an_answer(&self) -> bool {
        let on_answers = [
            Action::Save,
            Action::Replace,
            Action::Wrong,
            Action::LookUp,
            Action::Schedule,
        ];
        on_answers.contains(&self.action())
    }
}
