//! Running approved SQL: what each try may do, and what follows from each result.

use serde_json::json;

use super::investigation::{self, QueryEnd, Sharing};
use super::{MAX_ATTEMPTS, Question, State, answering, awaiting, ending, follow_ups};
use crate::job::approval::{MismatchReason, NearApproval};
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, Authority, Run, ran_detail};
use crate::job::change::{Effect, Output};
use crate::job::check::CheckOutcome;
use crate::job::ending::{LastWords, Outcome, run_failed_detail};
use crate::job::goal::Goal;
use crate::job::grant::{GrantMismatch, NearGrant};
use crate::job::notice::Notice;
use crate::job::past_step::{Attempt, Lookup, PastStep};
use crate::job::post::{CardStatus, Post, Written};
use crate::job::proposal::Proposal;
use crate::job::query::Origin;
use crate::job::review::Rules;
use crate::job::slot::SlotKind;
use crate::sql::guard::Write;
use crate::sql::profile::Profile;
use crate::sql::rows::PackedRows;

/// What a client's thread is told in place of a database's message.
const WITHHELD: &str = "the database's message is for the agent alone, as it may quote a value";

#[derive(Clone, Debug)]
pub enum RunResult {
    Read {
        rows: PackedRows,
        duration_ms: u64,
    },
    /// A look-up has run. `rows` is there only for the audit's digest.
    LookedUp {
        lookup: Lookup,
        found: Vec<Profile>,
        rows: PackedRows,
        duration_ms: u64,
    },
    /// The same for a check.
    Checked {
        outcome: CheckOutcome,
        rows: PackedRows,
        duration_ms: u64,
    },
    Wrote {
        write: Write,
        rows: u64,
        duration_ms: u64,
    },
    /// The connection was lost while a write was being committed.
    WriteLost,
    /// The database reported an error. A write has been rolled back.
    QueryFailed(String),
    /// Every query of the plan has ended, and has been reported.
    PlanEnded,
    /// The standing approval or the grant that the next query was to run under no longer holds.
    Mismatch(MismatchReason),
}

pub(super) fn start(question: &mut Question, rules: &Rules, out: &mut Output) -> Option<()> {
    let State::Running(running) = &mut question.state else {
        return None;
    };
    running.await_confirmation();
    let approved = &running.approved;
    let proposal = &approved.revision.proposal;
    if proposal.is_write() && question.tries.has_started() {
        // An earlier start that reported nothing may have committed.
        ending::end_with(question, Outcome::Unknown, Notice::WriteUnknown, out);
    } else if out.now_ms >= approved.at_ms + rules.expires_ms {
        ending::end_with(question, Outcome::Expired, Notice::ApprovalTooOld, out);
    } else if let Err(reason) = question.tries.start() {
        ending::fail(question, reason, out);
    } else if approved.authority == Authority::Click && proposal.plan().is_none() {
        // This change is made under the thread's lock, which spares the commonest run a commit.
        out.records.push(running.confirm(0)?);
    }
    Some(())
}

pub(super) fn confirm(question: &mut Question, out: &mut Output) -> Option<()> {
    let place = question.next_place();
    let State::Running(running) = &mut question.state else {
        return None;
    };
    out.records.push(running.confirm(place)?);
    if !std::mem::replace(&mut running.was_shown, true) {
        let approved = running.approved.clone();
        let awaited_since_ms = (question.revisions == 1).then_some(question.turn.asked_ms);
        show_unclicked(question, &approved, awaited_since_ms, out);
    }
    Some(())
}

/// Shows the thread SQL that has needed no click, on a card that asks for no decision.
pub(super) fn show_unclicked(
    question: &Question,
    approved: &Approved,
    awaited_since_ms: Option<i64>,
    out: &mut Output,
) {
    let status = match &approved.authority {
        Authority::Click => return,
        Authority::StandingApprovals(matches) => CardStatus::Allowed(matches.clone()),
        Authority::Grant(matched) => CardStatus::Granted(matched.clone()),
    };
    let card = question.card(&approved.revision, status);
    out.post(question.slot(SlotKind::Card), card)
        .awaited_since_ms = awaited_since_ms;
}

/// Returns `None` unless the query is the next of the running plan, as a report can come twice.
pub(super) fn finish_plan_query(
    question: &mut Question,
    end: QueryEnd,
    rules: &Rules,
    out: &mut Output,
) -> Option<()> {
    let place = question.next_place();
    let State::Running(running) = &mut question.state else {
        return None;
    };
    let proposal = &running.approved.revision.proposal;
    if proposal.plan().is_none() || proposal.number_of(place) != end.number {
        return None;
    }
    let investigation = question.investigation.get_or_insert_default();
    investigation.add(&question.turn.id, &running.approved, place, end, rules, out)?;
    running.await_confirmation();
    question.tries.next_query();
    Some(())
}

pub(super) fn finish(
    question: &mut Question,
    approved: Approved,
    result: RunResult,
    rules: &Rules,
    out: &mut Output,
) -> Option<()> {
    match result {
        RunResult::Read { rows, duration_ms } => {
            out.record(AuditAction::Ran, ran_detail(&rows, duration_ms));
            let run = Run::new(approved, &rows);
            out.effects
                .push(Effect::KeepRows(question.turn.id.clone(), rows));
            answering::preview_or_answer(question, run, rules, out);
        }
        RunResult::LookedUp {
            lookup,
            found,
            rows,
            duration_ms,
        } => {
            out.record(AuditAction::Ran, ran_detail(&rows, duration_ms));
            resume_after_lookup(question, &approved, lookup, found, out);
        }
        RunResult::Checked {
            outcome,
            rows,
            duration_ms,
        } => {
            out.record(AuditAction::Ran, ran_detail(&rows, duration_ms));
            resume_after_check(question, &approved, outcome, out);
        }
        RunResult::Wrote {
            write,
            rows,
            duration_ms,
        } => {
            let detail = json!({ "rows": rows, "table": write.table, "duration_ms": duration_ms });
            out.record(AuditAction::Wrote, detail);
            let written = Written {
                write,
                rows,
                approver: approved.by.name.clone(),
            };
            let words = Some(LastWords::without_values(written.to_string()));
            ending::end(question, Outcome::Answered, words, Some(&approved.by), out);
            out.post(question.slot(SlotKind::End), Post::Written(written));
        }
        RunResult::WriteLost => {
            ending::end_with(question, Outcome::Unknown, Notice::WriteUnknown, out)
        }
        RunResult::QueryFailed(error) => match &approved.revision.proposal {
            // The draft can go on without the values.
            Proposal::Lookup { pending, .. } => {
                out.record(AuditAction::RunFailed, run_failed_detail(&error));
                resume_after_lookup(question, &approved, pending.lookup.clone(), Vec::new(), out);
            }
            Proposal::Check(_) => {
                out.record(AuditAction::RunFailed, run_failed_detail(&error));
                resume_after_check(question, &approved, CheckOutcome::Failed(error), out);
            }
            _ => repair_or_fail(question, &approved, rules.showable_error(error), out),
        },
        RunResult::PlanEnded => finish_round(question, approved, rules, out)?,
        RunResult::Mismatch(mismatch) => ask_for_a_click(question, approved, mismatch, rules, out)?,
    }
    Some(())
}

/// Goes on from a plan's last query, to a preview or to the analysis of the results.
fn finish_round(
    question: &mut Question,
    approved: Approved,
    rules: &Rules,
    out: &mut Output,
) -> Option<()> {
    if question.next_place() < approved.queries().len() {
        return None;
    }
    let investigation = question.investigation.as_mut()?;
    investigation.rounds += 1;
    investigation.is_own_sql = matches!(approved.query().origin, Origin::Written(_));
    if !rules.preview && investigation.sharing != Sharing::Held {
        investigation::analyse(question, &approved.by, out);
        return Some(());
    }
    investigation.sharing = Sharing::Held;
    let run = Run::of_finished(approved, &investigation.queries);
    answering::hold_for_preview(question, run, rules, out);
    Some(())
}

/// Keeps what a look-up found, and goes back to the draft that asked for it.
fn resume_after_lookup(
    question: &mut Question,
    approved: &Approved,
    lookup: Lookup,
    found: Vec<Profile>,
    out: &mut Output,
) {
    question
        .past_steps
        .push(PastStep::LookedUp { lookup, found });
    resume_draft(question, approved, out);
}

fn resume_after_check(
    question: &mut Question,
    approved: &Approved,
    outcome: CheckOutcome,
    out: &mut Output,
) {
    follow_ups::finish_check(question, outcome);
    resume_draft(question, approved, out);
}

fn resume_draft(question: &mut Question, approved: &Approved, out: &mut Output) {
    let sent_back = approved.revision.replaces.clone().unwrap_or_default();
    draft_again(question, &approved.query().origin, sent_back, out);
}

/// Only a model's read for a person goes back to the model, and only while attempts remain.
fn repair_or_fail(question: &mut Question, approved: &Approved, error: String, out: &mut Output) {
    out.record(AuditAction::RunFailed, run_failed_detail(&error));
    if question.turn.call().is_some() {
        let message = Notice::QueryFailed { error }.to_string();
        let error = WITHHELD.to_owned();
        let notice = Notice::QueryFailed { error };
        return ending::tell_client_alone(question, Outcome::Failed, message, notice, out);
    }
    let query = approved.query();
    let sql = query.sql.text().to_owned();
    question.attempts.push(Attempt {
        sql: sql.clone(),
        error: error.clone(),
        ran: true,
    });
    if !query.origin.is_from_model() || approved.revision.proposal.is_write() {
        ending::reply(question, Notice::QueryFailed { error }, None, out);
    } else if question.attempts.len() >= MAX_ATTEMPTS {
        let notice = Notice::GaveUp(question.attempts.clone());
        ending::reply(question, notice, None, out);
    } else {
        draft_again(question, &query.origin, sql, out);
        out.notify(
            question.slot(SlotKind::Repairing),
            Notice::Repairing { error },
        );
    }
}

/// A reviewer whose note led to the last draft counts as the author of the next one too.
fn draft_again(question: &mut Question, origin: &Origin, sql: String, out: &mut Output) {
    let goal = match origin.clone() {
        Origin::Revised { by, note } => Goal::Revise { sql, note, by },
        Origin::Model | Origin::Scheduled | Origin::Written(_) | Origin::Edited(_) => {
            Goal::Question
        }
    };
    question.enter(State::Drafting(goal), out);
}

/// The standing approval or the grant has gone between the draft and its run. If the thread has been
/// told that the SQL needs no click, a card with buttons would contradict that, so the question ends.
fn ask_for_a_click(
    question: &mut Question,
    approved: Approved,
    mismatch: MismatchReason,
    rules: &Rules,
    out: &mut Output,
) -> Option<()> {
    if let Proposal::Check(_) = approved.revision.proposal {
        let outcome = CheckOutcome::NotRun("The follow-up grant has ended.".to_owned());
        resume_after_check(question, &approved, outcome, out);
        return Some(());
    }
    let id = match approved.grant() {
        Some(matched) => matched.id.clone(),
        None => approved.approval_for(question.next_place())?.id.clone(),
    };
    if matches!(&question.state, State::Running(running) if running.was_shown) {
        let notice = Notice::NotRunAgain { id, mismatch };
        ending::end_with(question, Outcome::Refused, notice, out);
        return Some(());
    }
    let mut revision = approved.revision.clone();
    if approved.grant().is_some() {
        let mismatch = GrantMismatch::NotInForce(mismatch);
        revision.near_grant = Some(NearGrant { id, mismatch });
    } else {
        revision.near_approvals = vec![NearApproval {
            place: 0,
            id,
            sql: approved.query().sql.text().to_owned(),
            mismatch,
        }];
    }
    awaiting::show_card(question, revision, rules, out);
    Some(())
}
