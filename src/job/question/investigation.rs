//! An investigation: the queries that a question's plans have run, round after round.
//!
//! Invariants: each query's end is committed before the next one starts, so none is run again once
//! it has finished; and however the question ends, its results are either reported or erased.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Question, State};
use crate::ids::TurnId;
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, ran_detail};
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

/// An approver has released the results of a plan.
pub(super) fn share_results(question: &mut Question, approver: &Person, out: &mut Output) {
    if let Some(investigation) = &mut question.investigation {
        investigation.sharing = Sharing::Shared;
    }
    analyse(question, approver, out);
}

pub(super) fn analyse(question: &mut Question, approver: &Person, out: &mut Output) {
    question.attempts.clear();
    question.past_steps.retain(|step| *step != PastStep::Ran);
    question.past_steps.push(PastStep::Ran);
    let approver = approver.clone();
    question.enter(State::Drafting(Goal::Analyse { approver }), out);
}
