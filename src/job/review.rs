//! Who may decide.

use super::people::{Actor, Requester};
use super::{ActRefusal, Revision, Turn};
use crate::ids::PersonId;

/// How one database's turns are reviewed.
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

    /// An error can quote a value, and under a preview no value may reach the thread unseen.
    pub(super) fn showable_error(&self, error: String) -> String {
        if self.preview {
            "the database's message is withheld, as it may quote a value".to_owned()
        } else {
            error
        }
    }

    fn reviews(&self, actor: &Actor, revision: &Revision) -> bool {
        if revision.is_write() {
            actor.is_among(&self.write_approvers)
        } else {
            self.is_approver(actor)
        }
    }

    /// For what lets data out or changes it: approving, previewing and sharing.
    pub(super) fn may_approve(
        &self,
        actor: &Actor,
        turn: &Turn,
        revision: &Revision,
    ) -> Result<(), ActRefusal> {
        if revision.is_write() && turn.requester() == Requester::TerminalUser {
            return Err(ActRefusal::WriteInTerminal);
        }
        if !self.reviews(actor, revision) {
            let listed = if revision.is_write() {
                &self.write_approvers
            } else {
                &self.approvers
            };
            return Err(not_among(listed, actor));
        }
        let is_own = revision.stems_from(&actor.person, turn);
        if is_own && (self.second_person || revision.is_write()) {
            return Err(ActRefusal::NeedsSecondPerson);
        }
        Ok(())
    }

    /// A lesson shapes every later answer, so it is approved under the rules for a read.
    pub(super) fn may_approve_knowledge(
        &self,
        actor: &Actor,
        turn: &Turn,
    ) -> Result<(), ActRefusal> {
        self.require_approver(actor)?;
        if self.second_person && actor.person.id == turn.asker.id {
            return Err(ActRefusal::NeedsSecondPerson);
        }
        Ok(())
    }

    pub(super) fn require_approver(&self, actor: &Actor) -> Result<(), ActRefusal> {
        if self.is_approver(actor) {
            Ok(())
        } else {
            Err(not_among(&self.approvers, actor))
        }
    }

    /// As [`Self::may_steer`], where no SQL is up for a decision.
    pub(super) fn require_involved(&self, actor: &Actor, turn: &Turn) -> Result<(), ActRefusal> {
        if actor.person.id == turn.asker.id || self.is_approver(actor) {
            Ok(())
        } else {
            Err(ActRefusal::NotInvolved.unless_groups_unknown(actor))
        }
    }

    /// For what runs nothing: rejecting, editing, revising, cancelling and discarding.
    pub(super) fn may_steer(
        &self,
        actor: &Actor,
        turn: &Turn,
        revision: &Revision,
    ) -> Result<(), ActRefusal> {
        if actor.person.id == turn.asker.id || self.reviews(actor, revision) {
            Ok(())
        } else {
            Err(ActRefusal::NotInvolved.unless_groups_unknown(actor))
        }
    }
}

/// Names those of the approvers whom the actor's platform knows.
fn not_among(approvers: &[PersonId], actor: &Actor) -> ActRefusal {
    let is_near = |id: &&PersonId| id.platform() == actor.person.id.platform();
    let near = approvers.iter().filter(is_near).cloned().collect();
    ActRefusal::NotApprover(near).unless_groups_unknown(actor)
}
