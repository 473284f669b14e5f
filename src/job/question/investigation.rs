//! An investigation: the queries that a question's plans have run, round after round.
//!
//! Invariants: each query's end is committed before the next one starts, so none is run again once
//! it has finished; and however the question ends, its results are either reported or erased.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::answer_buttons::AnswerButtons;
use super::{Goal, Question, State, answering, ending};
use crate::ids::{TurnId, digest};
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, Run, ran_detail};
use crate::job::change::{Effect, Output};
use crate::job::client::KeptResult;
use crate::job::ending::{LastWords, Outcome, run_failed_detail};
use crate::job::past_step::PastStep;
use crate::job::people::Person;
use crate::job::post::Post;
use crate::job::proposal::{MAX_PLAN_QUERIES, Origin};
use crate::job::report::{Findings, FinishedQuery, QueryRun, Report};
use crate::job::review::Rules;
use crate::job::slot::SlotKind;
use crate::sql::rows::PackedRows;

/// The budget of one question. No round is proposed once the model's calls have used that many
/// tokens.
const MAX_ROUNDS: usize = 3;
const MAX_QUERIES: usize = 12;
const MAX_TOKENS: u64 = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Investigation {
    /// The first is query 1.
    pub queries: Vec<FinishedQuery>,
    /// How many plans have run to their ends.
    rounds: usize,
    /// What the model made of the results when it last proposed more.
    pub found: Findings,
    sharing: Sharing,
    /// Whether its last plan was a person's own SQL, which has no question for a model to answer.
    is_own_sql: bool,
}

/// Whether the results have had to wait for an approver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sharing {
    #[default]
    Open,
    Held,
    Shared,
}

/// What one query of a plan has come to.
#[derive(Clone, Debug)]
pub struct QueryEnd {
    pub number: usize,
    pub outcome: Result<PackedRows, String>,
    pub run: QueryRun,
}

/// How many queries a plan may hold, after so many have run.
pub fn room_after(earlier_queries: usize) -> usize {
    MAX_PLAN_QUERIES.min(MAX_QUERIES.saturating_sub(earlier_queries))
}

impl Investigation {
    /// Whether a model may be shown the results, as far as the question can tell.
    pub fn is_for_a_model(&self) -> bool {
        self.sharing == Sharing::Open && !self.is_own_sql
    }

    /// How many queries another round may hold, once the question has used so many tokens.
    pub fn room_left(&self, tokens: u64) -> usize {
        if self.rounds >= MAX_ROUNDS || tokens >= MAX_TOKENS {
            return 0;
        }
        room_after(self.queries.len())
    }

    /// Keeps the end of the query at this place.
    pub(super) fn add(
        &mut self,
        turn: &TurnId,
        approved: &Approved,
        place: usize,
        end: QueryEnd,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        let query = approved.queries().get(place)?;
        let outcome = end.outcome.map_err(|error| rules.showable_error(error));
        let (action, mut detail) = match &outcome {
            Ok(rows) => (AuditAction::Ran, ran_detail(rows, end.run.duration_ms)),
            Err(error) => (AuditAction::RunFailed, run_failed_detail(error)),
        };
        detail["query"] = json!(end.number);
        out.record(action, detail);
        if rules.preview {
            self.sharing = Sharing::Held;
        }
        let rows = outcome.as_ref();
        self.queries.push(FinishedQuery {
            number: end.number,
            purpose: query.rationale.explanation.clone(),
            sql: query.sql.clone(),
            is_from_model: query.origin.is_from_model(),
            approver: approved.approver(place),
            outcome: rows.map(|rows| rows.digest.clone()).map_err(String::clone),
            row_count: rows.map_or(0, |rows| rows.count),
            is_cut: rows.is_ok_and(|rows| rows.cut.is_some()),
            run: end.run,
        });
        if let Ok(rows) = outcome {
            out.effects
                .push(Effect::KeepRows(turn.of_query(end.number), rows));
        }
        Some(())
    }
}

/// Goes on from a plan's last query, to a preview or to the analysis of the results.
pub(super) fn finish_round(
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
        analyse(question, &approved.by, out);
        return Some(());
    }
    investigation.sharing = Sharing::Held;
    let digests = investigation.queries.iter().flat_map(|own| &own.outcome);
    let run = Run {
        approved,
        rows: 0,
        is_cut: false,
        digest: digest(digests),
        duration_ms: 0,
        remark: None,
    };
    answering::hold_for_preview(question, run, rules, out);
    Some(())
}

/// An approver has released the results of a plan.
pub(super) fn share_results(question: &mut Question, approver: &Person, out: &mut Output) {
    if let Some(investigation) = &mut question.investigation {
        investigation.sharing = Sharing::Shared;
    }
    analyse(question, approver, out);
}

fn analyse(question: &mut Question, approver: &Person, out: &mut Output) {
    question.attempts.clear();
    question.steps.retain(|step| *step != PastStep::Ran);
    question.steps.push(PastStep::Ran);
    let approver = approver.clone();
    question.enter(State::Drafting(Goal::Analyse { approver }), out);
}

/// Ends the question with its report.
pub(super) fn conclude(
    question: &mut Question,
    findings: Findings,
    approver: Option<&Person>,
    out: &mut Output,
) -> Option<()> {
    let Investigation {
        queries, sharing, ..
    } = take(question, out)?;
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
    ending::end(question, outcome, words, approver, out);

    // A follow-up can build on the SQL that has run.
    let statements = queries.iter().map(|query| format!("{};", query.sql.text()));
    let sql = Vec::from_iter(statements).join("\n\n");
    question.ending_mut()?.sql = Some(sql.clone());
    if is_for_client {
        ending::hand_over(
            question,
            queries.iter().map(KeptResult::of_query).collect(),
            out,
        );
        return Some(());
    }
    if has_rows {
        ending::add_buttons(question, AnswerButtons::for_report(&sql));
    }
    let report = Report {
        findings,
        queries,
        unrun: Vec::new(),
        is_cut_short: false,
        was_shared: sharing == Sharing::Shared,
        ticket: question.ticket(),
    };
    out.post(
        question.slot(SlotKind::Report),
        Post::Report(Box::new(report)),
    );
    Some(())
}

/// Reports or erases the results of a question that is about to end before its conclusion.
pub(super) fn break_off(question: &mut Question, outcome: Outcome, out: &mut Output) {
    let place = question.next_place();
    let Some(investigation) = take(question, out) else {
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
        return ending::hand_over(
            question,
            queries.iter().map(KeptResult::of_query).collect(),
            out,
        );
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
    };
    out.post(
        question.slot(SlotKind::Report),
        Post::Report(Box::new(report)),
    );
}

fn take(question: &mut Question, out: &mut Output) -> Option<Investigation> {
    let investigation = question.investigation.take()?;
    out.drops_values = true;
    Some(*investigation)
}
