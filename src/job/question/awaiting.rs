//! A card, from its posting to a person's decision or its deadline.

use serde_json::json;

use super::{Question, State, Wait, answering, ending, follow_ups, review_posts};
use crate::job::approval::{ApprovalRequest, Matching, Terms};
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, Running};
use crate::job::button::Action;
use crate::job::change::{Effect, Output};
use crate::job::decision::{Act, Decider};
use crate::job::ending::{LastWords, Outcome};
use crate::job::goal::Goal;
use crate::job::grant::{Grant, GrantTerms};
use crate::job::knowledge::{ApprovedFact, ColumnPermission, KnowledgeEntry};
use crate::job::new_approval::NewApproval;
use crate::job::notice::Notice;
use crate::job::past_step::PastStep;
use crate::job::people::Person;
use crate::job::post::{CardStatus, Decision, PreviewStatus, Verdict};
use crate::job::proposal::{Proposal, Revision};
use crate::job::query::Query;
use crate::job::refusal::ActRefusal;
use crate::job::review::Rules;
use crate::job::saving::PrivateEntry;
use crate::job::schedule::job::ScheduleJob;
use crate::job::slot::SlotKind;
use crate::sql::profile::Permission;

pub(super) fn next_revision(
    question: &mut Question,
    proposal: Proposal,
    replaces: Option<String>,
) -> Revision {
    question.revisions += 1;
    if let Some(call) = question.turn.call_mut() {
        call.is_write = proposal.is_write();
        if let Some(author) = proposal.author().filter(|_| replaces.is_some()) {
            call.changed_by = Some(author.name.clone());
        }
    }
    // The next round may never come to an end, and the report then tells what was found so far.
    let found = proposal.plan().and_then(|plan| plan.found.as_ref());
    if let Some((investigation, found)) = question.investigation.as_mut().zip(found) {
        investigation.found = found.clone();
    }
    if let Proposal::StandingApproval {
        asked_for: Some(request),
        ..
    } = &proposal
    {
        question.schedule_request = Some(request.clone());
    }
    Revision::new(question.revisions, proposal, replaces)
}

pub(super) fn show_card(
    question: &mut Question,
    revision: Revision,
    rules: &Rules,
    out: &mut Output,
) {
    if let Some(near) = &revision.near_grant {
        follow_ups::end_if_giver_is_gone(near, out);
    }
    let mut detail = revision.audit_detail();
    let mut awaited_since_ms = (revision.number == 1).then_some(question.turn.asked_ms);
    if let Proposal::Knowledge(proposal) = &revision.proposal {
        detail["lesson"] = json!(proposal.entry);
        awaited_since_ms = None;
    }
    match revision.proposal.author() {
        Some(author) => out.record_by(author, AuditAction::Proposed, detail),
        None => out.record(AuditAction::Proposed, detail),
    }
    let wait = Wait::new(&question.turn, rules, out.now_ms);
    question.enter(State::Awaiting { revision, wait }, out);
    review_posts::call_for_review(question, SlotKind::Card, awaited_since_ms, rules, out);
}

/// Ends a wait, for a card or for a preview, that no person has ended in time.
pub(super) fn expire(question: &mut Question, out: &mut Output) {
    if let State::Awaiting { revision, wait } = &question.state {
        let at_ms = wait.deadline_ms;
        review_posts::close_card(question, revision, CardStatus::Expired { at_ms }, out);
    } else {
        answering::discard(question, PreviewStatus::Expired, out);
    }
    ending::end(question, Outcome::Expired, None, None, out);
    review_posts::tell_asker(question, Notice::Expired, out);
}

/// Runs the waiting card with no click, if the matches suffice for that.
pub(super) fn allow(question: &mut Question, matching: &Matching, out: &mut Output) -> Option<()> {
    let State::Awaiting { revision, wait } = &question.state else {
        return None;
    };
    if out.now_ms >= wait.deadline_ms {
        return None;
    }
    let mut running = Running::new(Approved::by_matches(revision, matching, out.now_ms)?);
    running.was_shown = true;
    let status = match running.approved.grant() {
        Some(matched) => CardStatus::GrantedSince(matched.clone()),
        None => CardStatus::AllowedSince(matching.matches.clone()),
    };
    review_posts::close_card(question, revision, status, out);
    question.enter(State::Running(running), out);
    Some(())
}

pub(super) fn decide(
    question: &mut Question,
    revision: Revision,
    act: Act,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    let action = act.action();
    if matches!(
        action,
        Action::Approve | Action::AlwaysAllow | Action::AllowFollowUps
    ) {
        decider.may_approve(&question.turn, &revision)?;
    } else {
        decider.may_steer(&question.turn, &revision)?;
    }
    require_offered(&revision.proposal, action)?;
    if action == Action::AllowFollowUps && !decider.rules.standing_approvals {
        let reason = "Follow-up grants are switched off.";
        return Err(ActRefusal::Declined(reason.to_owned()));
    }

    let mut card = WaitingCard {
        question,
        revision: &revision,
        decider,
        out,
    };
    match act {
        Act::Press(Action::Approve) => card.approve()?,
        Act::Press(Action::AlwaysAllow) => card.always_allow()?,
        Act::Allow(terms) => card.allow_query(&terms)?,
        Act::Grant(terms) => card.allow_follow_ups(terms)?,
        Act::Press(Action::Reject) => card.reject(None),
        Act::Reject(reason) => card.reject(Some(reason)),
        Act::Edit(proposal) => card.edit(*proposal),
        Act::Revise(note) => card.revise(note),
        // These only open their forms.
        Act::Press(
            Action::Edit | Action::Revise | Action::RejectWithReason | Action::AllowFollowUps,
        ) => {}
        Act::Press(_) | Act::Dispute(_) | Act::EndGrant(_) | Act::Schedule(_) => {
            return Err(ActRefusal::Stale);
        }
    }
    Ok(())
}

/// The terminal, and a mention of `edit`, can ask for what the card has no button for.
fn require_offered(proposal: &Proposal, action: Action) -> Result<(), ActRefusal> {
    match (proposal, action) {
        (_, Action::Approve | Action::Reject) => Ok(()),
        (Proposal::Knowledge(_) | Proposal::Check(_), _) => Err(ActRefusal::Stale),
        (_, Action::AllowFollowUps) if !proposal.offers_grant() => Err(ActRefusal::Stale),
        (Proposal::Lookup { .. }, Action::Edit) => Err(ActRefusal::LookupCannotBeEdited),
        (_, Action::Edit | Action::Revise) if proposal.is_plain_renewal() => {
            Err(ActRefusal::RenewalCannotBeChanged)
        }
        (Proposal::Queries { .. } | Proposal::Write(_), _) => Ok(()),
        (Proposal::Lookup { .. } | Proposal::StandingApproval { .. }, _) => Ok(()),
    }
}

/// A card, and someone who may do to it what they ask.
struct WaitingCard<'a> {
    question: &'a mut Question,
    revision: &'a Revision,
    decider: Decider<'a>,
    out: &'a mut Output,
}

impl<'a> WaitingCard<'a> {
    fn approve(&mut self) -> Result<(), ActRefusal> {
        let approver = self.person();
        self.close(Verdict::Approved, AuditAction::Approved);
        match &self.revision.proposal {
            Proposal::Queries { .. } | Proposal::Write(_) | Proposal::Lookup { .. } => {
                let approved = Approved::by_click(self.revision.clone(), approver, self.out.now_ms);
                let running = State::Running(Running::new(approved));
                self.question.enter(running, self.out);
            }
            Proposal::Check(_) => return Err(ActRefusal::Stale),
            Proposal::StandingApproval {
                queries, request, ..
            } => {
                let query = queries.first().ok_or(ActRefusal::Stale)?;
                let given = self.give(query, ApprovalRequest::clone(request))?;
                ending::reply(self.question, given, Some(approver), self.out);
            }
            Proposal::Knowledge(proposal) => {
                let fact = self.keep(proposal.entry.clone())?;
                match fact.entry {
                    KnowledgeEntry::Fact(_) => {
                        let id = fact.id.clone();
                        let notice = Notice::Remembered { id };
                        ending::reply(self.question, notice, Some(approver), self.out);
                    }
                    KnowledgeEntry::Columns(_) => {
                        let approver = approver.clone();
                        let reading = State::ReadingValues { approver };
                        self.question.enter(reading, self.out);
                    }
                }
                self.offer_if_private(fact)?;
            }
        }
        Ok(())
    }

    fn always_allow(&mut self) -> Result<(), ActRefusal> {
        let Proposal::Lookup { query, pending } = &self.revision.proposal else {
            // With something to choose, the press only opens the form.
            if !self.revision.proposal.choices().is_empty() {
                return Ok(());
            }
            return self.allow_query(&Terms::default());
        };
        if self.question.turn.file.is_some() {
            return Err(ActRefusal::Stale);
        }
        self.approve()?;
        let fact = self.keep(KnowledgeEntry::Columns(ColumnPermission {
            target: query.target.clone(),
            columns: pending.columns.clone(),
            permission: Permission::AllValues,
        }))?;
        let allowed = Notice::Allowed {
            by: self.person().name.clone(),
            columns: pending.columns.clone(),
            id: fact.id.clone(),
        };
        self.out
            .notify(self.question.slot(SlotKind::Saved), allowed);
        self.offer_if_private(fact)
    }

    fn allow_query(&mut self, terms: &Terms) -> Result<(), ActRefusal> {
        let query = self.revision.proposal.allowable_query();
        let query = query.ok_or(ActRefusal::Stale)?;
        let request = ApprovalRequest::of_terms(terms, &self.question.turn, query)?;
        self.approve()?;
        let given = self.give(query, request)?;
        self.out.notify(self.question.slot(SlotKind::Saved), given);
        Ok(())
    }

    fn allow_follow_ups(&mut self, terms: GrantTerms) -> Result<(), ActRefusal> {
        let turn = &self.question.turn;
        let grant = Grant::new(terms, self.revision, turn, self.decider, self.out.now_ms)?;
        self.approve()?;
        if let State::Running(running) = &mut self.question.state {
            running.new_grant = Some(grant.id.clone());
        }
        follow_ups::give(self.question, grant, self.out);
        Ok(())
    }

    /// The reason stays with the question, for the thread's next draft.
    fn reject(&mut self, reason: Option<String>) {
        let person = self.person();
        self.close(Verdict::Rejected, AuditAction::Rejected);
        if let Some(reason) = &reason {
            let detail = json!({ "reason": reason });
            self.out.record_by(person, AuditAction::Noted, detail);
        }
        let words = reason.clone().map(LastWords::without_values);
        ending::end(
            self.question,
            Outcome::Rejected,
            words,
            Some(person),
            self.out,
        );
        if person.id != self.question.turn.asker.id {
            let by = person.name.clone();
            let notice = match self.question.turn.call() {
                Some(_) => Notice::RejectedForClient { by, reason },
                None => Notice::Rejected { by, reason },
            };
            review_posts::tell_asker(self.question, notice, self.out);
        }
    }

    fn edit(&mut self, proposal: Proposal) {
        self.close(Verdict::Edited, AuditAction::Edited);
        let replaces = Some(self.revision.proposal.whole_sql());
        let revision = next_revision(self.question, proposal, replaces);
        show_card(self.question, revision, self.decider.rules, self.out);
    }

    fn revise(&mut self, note: String) {
        let by = self.person().clone();
        self.close(Verdict::Revised, AuditAction::Revised);
        let detail = json!({ "note": note });
        self.out.record_by(&by, AuditAction::Noted, detail);
        let Revision {
            proposal, replaces, ..
        } = self.revision;
        self.question.attempts.clear();
        self.question.past_steps.push(PastStep::SentBack {
            sql: proposal.whole_sql(),
            note: note.clone(),
        });
        // The next card shows what has changed, which a look-up says nothing about.
        let sql = match proposal {
            Proposal::Lookup { .. } => replaces.clone().unwrap_or_default(),
            _ => proposal.whole_sql(),
        };
        let drafting = State::Drafting(Goal::Revise { sql, note, by });
        self.question.enter(drafting, self.out);
    }

    /// Gives a standing approval, and returns what the thread is to be told.
    fn give(&mut self, query: &Query, request: ApprovalRequest) -> Result<Notice, ActRefusal> {
        let turn = &self.question.turn;
        let now_ms = self.out.now_ms;
        let new = NewApproval::new(request, query, self.revision, turn, self.decider, now_ms)?;
        let person = self.person();
        self.out
            .record_by(person, AuditAction::Allowed, new.audit_detail());
        let given = Notice::Given(Box::new(new.approval.clone()));
        let job = ScheduleJob::start(&new.approval, turn).map(Box::new);
        self.out.effects.push(Effect::Approve(Box::new(new), job));
        Ok(given)
    }

    fn keep(&mut self, entry: KnowledgeEntry) -> Result<ApprovedFact, ActRefusal> {
        let audience = self.decider.audience()?;
        let database = &self.question.turn.database;
        let person = self.person();
        let fact = ApprovedFact::new(entry, database, audience, person, self.out.now_ms);
        let detail = json!({ "id": fact.id, "lesson": fact.entry, "audience": audience });
        self.out.record_by(person, AuditAction::Taught, detail);
        let keep = Effect::KeepFact(fact.clone(), audience.clone());
        self.out.effects.push(keep);
        Ok(fact)
    }

    fn offer_if_private(&mut self, fact: ApprovedFact) -> Result<(), ActRefusal> {
        let Question { turn, offers, .. } = self.question;
        let entry = PrivateEntry::of_fact(fact);
        offers.offer_if_private(turn, entry, self.decider.audience()?, self.out);
        Ok(())
    }

    fn close(&mut self, verdict: Verdict, action: AuditAction) {
        let person = self.person();
        self.out
            .record_by(person, action, self.revision.audit_detail());
        let status = CardStatus::Decided(Decision::new(verdict, person, self.out.now_ms));
        review_posts::close_card(self.question, self.revision, status, self.out);
    }

    fn person(&self) -> &'a Person {
        self.decider.person()
    }
}
