//! What a question does with a follow-up grant: give it, end it, and keep the outcomes of its checks.

use serde_json::json;

use super::Question;
use crate::job::approval::MismatchReason;
use crate::job::audit::AuditAction;
use crate::job::change::{Effect, Output};
use crate::job::check::CheckOutcome;
use crate::job::decision::Decider;
use crate::job::grant::{Grant, GrantMismatch, NearGrant};
use crate::job::notice::Notice;
use crate::job::past_step::PastStep;
use crate::job::post::Post;
use crate::job::refusal::ActRefusal;
use crate::job::slot::{Slot, SlotKind};

/// An approver in the review channel may be unable to read the thread, so they get a Stop of their own.
pub(super) fn give(question: &Question, grant: Grant, out: &mut Output) {
    out.record_by(&grant.by, AuditAction::Granted, grant.audit_detail());
    let grant = Box::new(grant);
    out.post(question.slot(SlotKind::Grant), Post::Grant(grant.clone()));
    if question.turn.context.is_announced {
        let slot = Slot::Review(SlotKind::Grant, question.revisions);
        out.post(slot, Post::Grant(grant.clone()));
    }
    out.effects.push(Effect::Grant(grant));
}

pub(super) fn stop(
    question: &Question,
    grant: &Grant,
    decider: Decider<'_>,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    decider.require_involved_or(&grant.by, &question.turn)?;
    out.end_grant(grant, decider.person());
    let notice = Notice::GrantsEnded {
        ids: vec![grant.id.clone()],
        by: decider.person().name.clone(),
    };
    if question.turn.context.is_announced {
        let slot = Slot::Review(SlotKind::Remark, question.revisions);
        out.notify(slot, notice.clone());
    }
    out.notify(question.slot(SlotKind::Remark), notice);
    Ok(())
}

/// A grant whose giver has been found to be no approver does not come back if they become one again.
pub(super) fn end_if_giver_is_gone(near: &NearGrant, out: &mut Output) {
    let reason = MismatchReason::GiverIsNoApprover;
    if near.mismatch == GrantMismatch::NotInForce(reason) {
        let detail = json!({ "id": near.id, "reason": reason });
        out.record(AuditAction::Revoked, detail);
        out.effects.push(Effect::EndGrant(near.id.clone()));
    }
}

/// Keeps the outcome of [`Question::next_check`].
pub(super) fn finish_check(question: &mut Question, outcome: CheckOutcome) {
    if let Some(PastStep::Checked(checks)) = question.past_steps.last_mut()
        && let Some(check) = checks.iter_mut().find(|check| check.outcome.is_none())
    {
        check.outcome = Some(outcome);
    }
}
