//! What a person does to a job, and whether they may.

use super::approval::Terms;
use super::audience::Audience;
use super::button::Action;
use super::grant::{Grant, GrantTerms};
use super::people::{Actor, Person};
use super::proposal::{Proposal, Revision};
use super::refusal::ActRefusal;
use super::review::Rules;
use super::schedule::Timetable;
use super::turn::Turn;
use crate::ids::PersonId;

/// A button, or the form that it opened.
#[derive(Clone, Debug)]
pub enum Act {
    /// Pressing a button that only opens a form changes nothing.
    Press(Action),
    Edit(Box<Proposal>),
    Revise(String),
    /// A rejection, with its reason.
    Reject(String),
    /// The note that Wrong asks for.
    Dispute(String),
    /// The form of Always allow.
    Allow(Terms),
    /// The form of Allow follow-ups.
    Grant(GrantTerms),
    /// Stop, with the grant that the turn's asker has now.
    EndGrant(Box<Grant>),
    Schedule(Timetable),
}

/// The person who acts, and the rules that they act under.
#[derive(Clone, Copy)]
pub struct Decider<'a> {
    pub actor: &'a Actor,
    pub rules: &'a Rules,
    /// Who may see whatever the act saves, teaches or allows. The platform is asked only if an act
    /// is refused for want of it.
    pub audience: Option<&'a Audience>,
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
            Self::Grant(_) => Action::AllowFollowUps,
            Self::EndGrant(_) => Action::StopFollowUps,
            Self::Schedule(_) => Action::Schedule,
        }
    }
}

impl<'a> Decider<'a> {
    pub(super) fn person(self) -> &'a Person {
        &self.actor.person
    }

    pub(super) fn audience(self) -> Result<&'a Audience, ActRefusal> {
        self.audience.ok_or(ActRefusal::AudienceUnknown)
    }

    pub(super) fn require_approver(self) -> Result<(), ActRefusal> {
        if self.rules.is_approver(self.actor) {
            return Ok(());
        }
        Err(self.not_among(&self.rules.approvers))
    }

    /// For what lets data out or changes it: approving, previewing and sharing. Knowledge shapes
    /// every later answer, so it is approved under the rules for a read.
    pub(super) fn may_approve(self, turn: &Turn, revision: &Revision) -> Result<(), ActRefusal> {
        let is_write = revision.proposal.is_write();
        if is_write && turn.is_in_terminal() {
            return Err(ActRefusal::WriteInTerminal);
        }
        if !self.reviews(revision) {
            return Err(self.not_among(revision.proposal.approvers(self.rules)));
        }
        let is_own = revision.proposal.stems_from(self.person(), turn);
        if is_own && (self.rules.second_person || is_write) {
            return Err(ActRefusal::NeedsSecondPerson);
        }
        Ok(())
    }

    /// For what runs nothing: rejecting, editing, revising, cancelling and discarding.
    pub(super) fn may_steer(self, turn: &Turn, revision: &Revision) -> Result<(), ActRefusal> {
        self.require_asker_or(self.reviews(revision), turn)
    }

    /// For acts that run nothing, where no card is up for a decision.
    pub(super) fn require_involved(self, turn: &Turn) -> Result<(), ActRefusal> {
        self.require_asker_or(self.rules.is_approver(self.actor), turn)
    }

    /// For stopping a schedule or a grant, which whoever gave it may do too.
    pub(super) fn require_involved_or(self, giver: &Person, turn: &Turn) -> Result<(), ActRefusal> {
        let is_giver = self.person().id == giver.id;
        self.require_asker_or(is_giver || self.rules.is_approver(self.actor), turn)
    }

    fn require_asker_or(self, is_approver: bool, turn: &Turn) -> Result<(), ActRefusal> {
        if is_approver || self.person().id == turn.asker.id {
            return Ok(());
        }
        Err(self.unless_groups_unknown(ActRefusal::NotInvolved))
    }

    fn reviews(self, revision: &Revision) -> bool {
        if revision.proposal.is_write() {
            self.actor.is_among(&self.rules.write_approvers)
        } else {
            self.rules.is_approver(self.actor)
        }
    }

    /// Names those of the approvers whom the actor's platform knows.
    fn not_among(self, approvers: &[PersonId]) -> ActRefusal {
        let mut near = approvers.to_vec();
        near.retain(|id| id.platform() == self.person().id.platform());
        self.unless_groups_unknown(ActRefusal::NotApprover(near))
    }

    /// Someone who is not listed by name may be in a group that is.
    fn unless_groups_unknown(self, refusal: ActRefusal) -> ActRefusal {
        if self.actor.has_unknown_groups {
            ActRefusal::GroupsUnknown
        } else {
            refusal
        }
    }
}
