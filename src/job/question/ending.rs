//! The ways in which a question ends. Each goes through [`end`], which leaves nothing behind.

use serde_json::json;

use super::answer_buttons::AnswerButtons;
use super::investigation::{Investigation, Sharing};
use super::{Question, State, review_posts};
use crate::job::audit::AuditAction;
use crate::job::button::Action;
use crate::job::change::{Effect, Output};
use crate::job::client::{Keeping, KeptResult};
use crate::job::ending::{Ending, LastWords, Outcome};
use crate::job::notice::Notice;
use crate::job::people::Person;
use crate::job::post::{CardStatus, Decision, Post, Verdict};
use crate::job::query::titled_statements;
use crate::job::refusal::ActRefusal;
use crate::job::report::{Findings, Report};
use crate::job::schedule::MAX_SCHEDULED_QUERIES;
use crate::job::slot::SlotKind;
use crate::job::turn::{Requester, Version};

pub(super) fn end(
    question: &mut Question,
    outcome: Outcome,
    words: Option<LastWords>,
    by: Option<&Person>,
    out: &mut Output,
) {
    let (mut ending, detail) = Ending::new(outcome, words, by);
    ending.sql = question.revision().and_then(|own| own.proposal.asked_sql());
    out.record(AuditAction::Ended, detail);
    break_off(question, outcome, out);
    out.drops_values |= !question.past_steps.is_empty();
    question.attempts.clear();
    question.past_steps.clear();
    if let Some(call) = question.turn.call_mut() {
        call.keeping = Keeping::Kept {
            ended_ms: out.now_ms,
            fetched_ms: None,
        };
    }
    let buttons = None;
    question.enter(State::Ended { ending, buttons }, out);
}

/// Ends it in the way that the notice tells of.
pub(super) fn reply(
    question: &mut Question,
    notice: Notice,
    by: Option<&Person>,
    out: &mut Output,
) {
    end(
        question,
        notice.outcome(),
        Some(notice.last_words()),
        by,
        out,
    );
    out.notify(question.slot(SlotKind::End), notice);
}

/// For a notice that can go with more than one outcome.
pub(super) fn end_with(
    question: &mut Question,
    outcome: Outcome,
    notice: Notice,
    out: &mut Output,
) {
    end(question, outcome, Some(notice.last_words()), None, out);
    out.notify(question.slot(SlotKind::End), notice);
}

/// A step gets no further try.
pub(super) fn fail(question: &mut Question, reason: String, out: &mut Output) {
    let notice = Notice::Failed(reason);
    let words = match question.state {
        // Some engines do not say which of their errors came from a row.
        State::Running(_) => LastWords::with_values(notice.to_string(), None),
        _ => notice.last_words(),
    };
    end(question, Outcome::Failed, Some(words), None, out);
    out.notify(question.slot(SlotKind::End), notice);
}

/// Gives the answer that has just ended the question its buttons.
pub(super) fn add_buttons(question: &mut Question, added: AnswerButtons) {
    if let State::Ended { buttons, .. } = &mut question.state {
        *buttons = Some(added);
    }
}

/// The reason stays with the question, for the thread's next draft or for its client.
pub(super) fn add_reason(question: &mut Question, reason: String, by: &Person, out: &mut Output) {
    out.record_by(by, AuditAction::Noted, json!({ "reason": reason }));
    if let Some(ending) = question.ending_mut() {
        ending.text = Some(reason.clone());
    }
    let by = by.name.clone();
    out.notify(
        question.slot(SlotKind::Remark),
        Notice::Reason { by, reason },
    );
}

pub(super) fn cancel(
    question: &mut Question,
    by: &Person,
    out: &mut Output,
) -> Result<(), ActRefusal> {
    let notice = cancelled_notice(question, by.name.clone())?;
    let detail = json!({ "revision": question.revisions });
    out.record_by(by, AuditAction::Cancelled, detail);
    end(question, Outcome::Cancelled, None, Some(by), out);
    out.notify(question.slot(SlotKind::End), notice);
    Ok(())
}

/// A write's commit could cross the Cancel, and the thread would then be told something untrue.
pub(super) fn cancelled_notice(question: &Question, by: String) -> Result<Notice, ActRefusal> {
    match question.revision() {
        None => Ok(Notice::DraftCancelled { by }),
        Some(running) if running.proposal.is_write() && !question.tries.is_between_tries() => {
            Err(ActRefusal::WriteCannotBeCancelled)
        }
        Some(_) => Ok(Notice::Cancelled { by }),
    }
}

/// The asker has edited the mention.
pub(super) fn reword(question: &mut Question, version: Version, out: &mut Output) {
    let asker = question.turn.asker.clone();
    out.record_by(&asker, AuditAction::Reworded, json!({}));
    let is_undecided = question.investigation.is_none();
    match &question.state {
        State::Drafting(_) if is_undecided => {}
        State::Awaiting { revision, .. } if is_undecided => {
            let decision = Decision::new(Verdict::Reworded, &asker, out.now_ms);
            review_posts::close_card(question, revision, CardStatus::Decided(decision), out);
        }
        _ => {
            question.turn.version = Some(version);
            out.notify(question.slot(SlotKind::Reworded), Notice::RewordedTooLate);
            return;
        }
    }
    end(question, Outcome::Withdrawn, None, Some(&asker), out);
    out.notify(question.slot(SlotKind::End), Notice::Reworded);
}

/// Ends with words that only the MCP client is given. The thread gets the notice.
pub(super) fn tell_client_alone(
    question: &mut Question,
    outcome: Outcome,
    message: String,
    notice: Notice,
    out: &mut Output,
) {
    if let Some(call) = question.turn.call_mut() {
        call.message = Some(message);
    }
    end_with(question, outcome, notice, out);
}

/// Lets the MCP client read these results, and tells the thread how many rows they hold.
pub(super) fn hand_over(question: &mut Question, results: Vec<KeptResult>, out: &mut Output) {
    let slot = question.slot(SlotKind::Report);
    if let Some(call) = question.turn.call_mut() {
        out.post(
            slot,
            Post::Handover(call.client.clone(), call.keep_results(results)),
        );
    }
}

/// Ends the question with its report.
pub(super) fn conclude(
    question: &mut Question,
    findings: Findings,
    approver: Option<&Person>,
    out: &mut Output,
) -> Option<()> {
    let Investigation {
        queries,
        sharing,
        may_be_scheduled,
        ..
    } = take_investigation(question, out)?;
    let has_rows = queries.iter().any(|query| query.outcome.is_ok());
    let outcome = if has_rows {
        Outcome::Answered
    } else {
        Outcome::Failed
    };
    let is_for_client = question.turn.call().is_some();
    // Findings quote values, which an ending would keep for longer than a client's rows.
    let text = findings.text().filter(|_| !is_for_client);
    let words = text.map(|text| LastWords::with_values(text, Some(findings.template())));
    end(question, outcome, words, approver, out);

    // A follow-up can build on the SQL that has run.
    let sql = titled_statements(queries.iter().map(|query| ("", query.sql.text())));
    question.ending_mut()?.sql = Some(sql.clone());
    if is_for_client {
        let results = queries.iter().map(KeptResult::of_query).collect();
        hand_over(question, results, out);
        return Some(());
    }
    if has_rows {
        let is_schedulable = may_be_scheduled
            && question.turn.requester == Requester::ChatMember
            && queries.len() <= MAX_SCHEDULED_QUERIES;
        let subject = is_schedulable.then(|| question.turn.text.clone());
        add_buttons(question, AnswerButtons::for_report(&sql, subject));
    }
    let report = Report {
        findings,
        queries,
        unrun: Vec::new(),
        is_cut_short: false,
        was_shared: sharing == Sharing::Shared,
        ticket: question.ticket(),
        has_schedule_button: question.answer_actions().contains(&Action::Schedule),
    };
    out.post(
        question.slot(SlotKind::Report),
        Post::Report(Box::new(report)),
    );
    Some(())
}

/// Reports or erases the results of a question that is about to end before its conclusion.
fn break_off(question: &mut Question, outcome: Outcome, out: &mut Output) {
    let place = question.next_place();
    let Some(investigation) = take_investigation(question, out) else {
        return;
    };
    let queries = investigation.queries;
    let is_unwanted = matches!(outcome, Outcome::Cancelled | Outcome::Discarded);
    if is_unwanted || investigation.sharing == Sharing::Held {
        let ids = queries
            .iter()
            .map(|own| question.turn.id.of_query(own.number));
        return out.effects.extend(ids.map(Effect::DropRows));
    }
    if question.turn.call().is_some() {
        let results = queries.iter().map(KeptResult::of_query).collect();
        return hand_over(question, results, out);
    }
    let proposed = question.revision().into_iter();
    let unrun = proposed.flat_map(|own| own.proposal.queries().iter().skip(place));
    let report = Report {
        findings: investigation.found,
        queries,
        unrun: unrun.map(|own| own.rationale.explanation.clone()).collect(),
        is_cut_short: true,
        was_shared: investigation.sharing == Sharing::Shared,
        ticket: None,
        has_schedule_button: false,
    };
    out.post(
        question.slot(SlotKind::Report),
        Post::Report(Box::new(report)),
    );
}

fn take_investigation(question: &mut Question, out: &mut Output) -> Option<Investigation> {
    let investigation = question.investigation.take()?;
    out.drops_values = true;
    Some(*investigation)
}
