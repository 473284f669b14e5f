//! Drafting: from what the mention asks for, to a card, a run with no click, or a reply.

use serde_json::json;

use super::{Question, State, awaiting, ending, follow_ups};
use crate::job::approval::Matching;
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, Running};
use crate::job::change::Output;
use crate::job::check::CheckOutcome;
use crate::job::ending::Outcome;
use crate::job::goal::Goal;
use crate::job::notice::Notice;
use crate::job::past_step::{Attempt, PastStep};
use crate::job::proposal::Proposal;
use crate::job::report::Findings;
use crate::job::review::Rules;

/// The guard's refusals, the database's refusals and errors on a run share these.
pub const MAX_ATTEMPTS: usize = 3;

#[derive(Clone, Debug)]
pub enum DraftResult {
    /// It needs no card if a standing approval matches each of its queries, or a grant covers them.
    Proposed(Box<Proposal>, Matching),
    /// The question has got further, and is to draft again.
    DraftAgain(PastStep),
    /// Why the next check cannot run.
    CheckNotRun(String),
    /// The guard said no.
    Refused(Attempt),
    /// The database's check said no, or the model's reply was unusable.
    Invalid(Attempt),
    Reply(Notice),
    AskedBack(String),
    /// No further plan is to follow.
    Report(Box<Findings>),
}

pub(super) fn finish(
    question: &mut Question,
    goal: Goal,
    result: DraftResult,
    rules: &Rules,
    out: &mut Output,
) -> Option<()> {
    let is_for_client = question.turn.call().is_some();
    match result {
        DraftResult::Proposed(proposal, matching) => {
            let replaces = match goal {
                Goal::Revise { sql, .. } if !sql.is_empty() => Some(sql),
                _ => None,
            };
            let mut revision = awaiting::next_revision(question, *proposal, replaces);
            if let Some(approved) = Approved::by_matches(&revision, &matching, out.now_ms) {
                question.enter(State::Running(Running::new(approved)), out);
                return Some(());
            }
            revision.near_approvals = matching.near;
            revision.near_grant = matching.grant.and_then(Result::err);
            awaiting::show_card(question, revision, rules, out);
        }
        DraftResult::CheckNotRun(reason) => {
            let detail = json!({ "sql": question.next_check()?.sql, "error": reason });
            out.record(AuditAction::DraftFailed, detail);
            follow_ups::finish_check(question, CheckOutcome::NotRun(reason));
            question.tries.next_step();
        }
        DraftResult::DraftAgain(step) => {
            if let Some(error) = step.objection() {
                let detail = json!({ "sql": step.sql(), "error": error });
                out.record(AuditAction::DraftFailed, detail);
            }
            if let Goal::LookUp(_) = goal {
                question.state = State::Drafting(Goal::Question);
            }
            question.past_steps.push(step);
            question.tries.next_step();
        }
        DraftResult::Refused(attempt) => count_attempt(question, attempt, Outcome::Refused, out),
        DraftResult::Invalid(attempt) => count_attempt(question, attempt, Outcome::Failed, out),
        DraftResult::Reply(Notice::Reply(text) | Notice::ModelReply(text)) if is_for_client => {
            ending::tell_client_alone(
                question,
                Outcome::Replied,
                text,
                Notice::RepliedToClient,
                out,
            )
        }
        DraftResult::AskedBack(text) if is_for_client => {
            let notice = Notice::RepliedToClient;
            ending::tell_client_alone(question, Outcome::NeedsInput, text, notice, out)
        }
        DraftResult::Reply(notice) => ending::reply(question, notice, None, out),
        DraftResult::AskedBack(text) => {
            ending::end_with(question, Outcome::NeedsInput, Notice::ModelReply(text), out)
        }
        DraftResult::Report(findings) => {
            let approver = match &goal {
                Goal::Analyse { approver } => Some(approver),
                _ => None,
            };
            ending::conclude(question, *findings, approver, out)?
        }
    }
    Some(())
}

/// The last attempt ends the question with `outcome`.
fn count_attempt(question: &mut Question, attempt: Attempt, outcome: Outcome, out: &mut Output) {
    let detail = json!({ "sql": attempt.sql, "error": attempt.error });
    out.record(AuditAction::DraftFailed, detail);
    question.attempts.push(attempt);
    question.tries.next_step();
    if question.attempts.len() >= MAX_ATTEMPTS {
        let notice = Notice::GaveUp(question.attempts.clone());
        ending::end_with(question, outcome, notice, out);
    }
}
