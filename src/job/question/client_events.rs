//! What an MCP client does to its own question, and the end of the time for its results.

use serde_json::json;

use super::{Question, State, answering, ending, review_posts};
use crate::job::audit::AuditAction;
use crate::job::change::{Effect, Output};
use crate::job::client::{Keeping, clear_errors};
use crate::job::ending::Outcome;
use crate::job::post::{CardStatus, Decision, PreviewStatus, Verdict};
use crate::job::slot::SlotKind;

/// The MCP client that asked has cancelled. Returns `None` if the question has ended, or is just
/// about to.
pub(in crate::job) fn withdraw(question: &mut Question, out: &mut Output) -> Option<()> {
    let call = question.turn.call()?;
    let by = call.client.to_string();
    let decision = Decision {
        verdict: Verdict::Withdrawn,
        by: by.clone(),
        by_id: None,
        at_ms: out.now_ms,
    };
    let detail = json!({ "revision": question.revisions });
    out.record_by_client(&call.client, AuditAction::Cancelled, detail);
    match &question.state {
        State::Drafting(_) if question.investigation.is_some() => return None,
        State::Drafting(_) | State::Running(_) => {
            let notice = ending::cancelled_notice(question, by).ok()?;
            out.notify(question.slot(SlotKind::End), notice);
        }
        State::Awaiting { revision, .. } => {
            review_posts::close_card(question, revision, CardStatus::Decided(decision), out)
        }
        State::Previewing { .. } => {
            answering::discard(question, PreviewStatus::Decided(decision), out)
        }
        State::ReadingValues { .. } | State::Answering(_) | State::Ended { .. } => return None,
    }
    ending::end(question, Outcome::Cancelled, None, None, out);
    Some(())
}

/// Returns `None` unless the outcome is being fetched for the first time.
pub(in crate::job) fn note_fetch(question: &mut Question, out: &mut Output) -> Option<()> {
    let call = question
        .turn
        .call_mut()
        .filter(|call| call.is_unfetched())?;
    if let Keeping::Kept { fetched_ms, .. } = &mut call.keeping {
        *fetched_ms = Some(out.now_ms);
    }
    if !call.results.is_empty() {
        out.record_by_client(&call.client, AuditAction::Fetched, json!({}));
    }
    Some(())
}

pub(super) fn erase_results(question: &mut Question, out: &mut Output) -> Option<()> {
    let turn = question.turn.id.clone();
    let call = question.turn.call_mut()?;
    call.keeping = Keeping::Erased;
    clear_errors(&mut call.results);
    if call.message.take().is_some() || !call.results.is_empty() {
        let ids = call.results.iter().map(|kept| kept.rows_id(&turn));
        out.effects.extend(ids.map(Effect::DropRows));
        out.drops_values = true;
        out.record(AuditAction::Erased, json!({}));
    }
    Some(())
}
