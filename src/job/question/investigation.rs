//! An investigation: the queries that a question's plans have run, round after round.
//!
//! Invariants: each query's end is committed before the next one starts, so none is run again once
//! it has finished; and however the question ends, its results are either reported or erased.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Question, State};
use crate::ids::TurnId;
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, Run, ran_detail};
use crate::job::change::{Effect, Output};
use crate::job::ending::run_failed_detail;
use crate::job::goal::Goal;
use crate::job::past_step::PastStep;
use crate::job::people::Person;
use crate::job::proposal::MAX_PLAN_QUERIES;
use crate::job::report::{Findings, FinishedQuery, QueryRun};
use crate::job::review::Rules;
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
    pub(super) rounds: usize,
    /// What the model made of the results when it last proposed more.
    pub found: Findings,
    pub(super) sharing: Sharing,
    /// Whether its last plan was a person's own SQL, which has no question for a model to answer.
    pub(super) is_own_sql: bool,
    /// Whether its queries could have a standing approval where it was asked.
    #[serde(default)]
    pub(super) may_be_scheduled: bool,
    /// What code has said of a scheduled run's results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

/// Whether the results have had to wait for an approver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sharing {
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
        let (query, rows) = end.finish(approved, place, rules, out)?;
        if rules.preview {
            self.sharing = Sharing::Held;
        }
        self.may_be_scheduled = approved.query().identity.is_some();
        let keep = |rows| Effect::KeepRows(turn.of_query(query.number), rows);
        out.effects.extend(rows.map(keep));
        self.queries.push(query);
        Some(())
    }

    /// A schedule's results, which wait for an approver.
    pub(super) fn held(queries: Vec<FinishedQuery>) -> Self {
        Self {
            queries,
            sharing: Sharing::Held,
            is_own_sql: true,
            ..Self::default()
        }
    }
}

impl QueryEnd {
    /// Audits the end of the query at this place. Returns what is kept of that, and its rows.
    pub(in crate::job) fn finish(
        self,
        approved: &Approved,
        place: usize,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<(FinishedQuery, Option<PackedRows>)> {
        let query = approved.queries().get(place)?;
        let outcome = self.outcome.map_err(|error| rules.showable_error(error));
        let (action, mut detail) = match &outcome {
            Ok(rows) => (AuditAction::Ran, ran_detail(rows, self.run.duration_ms)),
            Err(error) => (AuditAction::RunFailed, run_failed_detail(error)),
        };
        if approved.revision.proposal.plan().is_some() {
            detail["query"] = json!(self.number);
        }
        out.record(action, detail);
        let rows = outcome.as_ref();
        let finished = FinishedQuery {
            number: self.number,
            purpose: query.rationale.explanation.clone(),
            sql: query.sql.clone(),
            is_from_model: query.origin.is_from_model(),
            approver: approved.approver(place),
            outcome: rows.map(|rows| rows.digest.clone()).map_err(String::clone),
            row_count: rows.map_or(0, |rows| rows.count),
            is_cut: rows.is_ok_and(|rows| rows.cut.is_some()),
            caveats: approved.revision.proposal.caveats_of(place),
            run: self.run,
        };
        Some((finished, outcome.ok()))
    }
}

/// An approver has released the results of a plan.
pub(super) fn share_results(question: &mut Question, run: &Run, out: &mut Output) {
    if let Some(investigation) = &mut question.investigation {
        investigation.sharing = Sharing::Shared;
        investigation.remark.clone_from(&run.remark);
    }
    analyse(question, &run.approved.by, out);
}

pub(super) fn analyse(question: &mut Question, approver: &Person, out: &mut Output) {
    question.attempts.clear();
    question.past_steps.retain(|step| *step != PastStep::Ran);
    question.past_steps.push(PastStep::Ran);
    let approver = approver.clone();
    question.enter(State::Drafting(Goal::Analyse { approver }), out);
}
