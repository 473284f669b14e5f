//! An investigation: the queries that a turn's plans have run, round after round.
//!
//! Invariants: each query's end is committed before the next one starts, so none is run again once
//! it has finished; and however the turn ends, its results are either reported or erased.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::KeptResult;
use super::closing::{LastWords, run_failed_detail};
use super::people::Person;
use super::plan::{MAX_PLAN_QUERIES, PlanRoom};
use super::post::Post;
use super::report::{Findings, Report};
use super::review::Rules;
use super::slot::SlotKind;
use super::steps::PastStep;
use super::{Approved, Change, DraftGoal, Effect, Origin, Outcome, Run, State, Turn};
use crate::ids::{TurnId, digest};
use crate::job::audit::AuditAction;
use crate::sql::catalog::ColumnName;
use crate::sql::guard::CheckedSql;
use crate::sql::rows::{PackedRows, Rows};

/// The budget of one turn. No round is proposed once the model's calls have used that many tokens.
const MAX_ROUNDS: usize = 3;
const MAX_QUERIES: usize = 12;
const MAX_TOKENS: u64 = 100_000;

/// What a turn has found out so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Investigation {
    /// The first is query 1.
    pub queries: Vec<FinishedQuery>,
    /// How many plans have run to their ends.
    rounds: usize,
    /// What the model made of the results when it last proposed more.
    found: Findings,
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

/// One query of a plan, once it has run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedQuery {
    pub number: usize,
    pub purpose: String,
    pub sql: CheckedSql,
    /// Whether a model chose its SQL, and with that any row limit.
    pub is_from_model: bool,
    pub approver: String,
    /// The digest of its rows, or else the database's error.
    pub outcome: Result<String, String>,
    #[serde(default)]
    pub row_count: u64,
    #[serde(default)]
    pub is_cut: bool,
    pub run: QueryRun,
}

/// How a query was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryRun {
    pub duration_ms: u64,
    /// Queries that have the same one saw the same data. It is `None` if the engine has no
    /// snapshots.
    pub snapshot: Option<u32>,
    /// Present if the query bounds a column by a date.
    pub period: Option<AskedPeriod>,
}

/// Where a query's period ends, and the database's date when it ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AskedPeriod {
    /// The first column that the query bounds by a date.
    pub column: ColumnName,
    /// It is `None` for a period that has a start and no end.
    pub last_day: Option<Date>,
    pub today: Date,
}

/// A worker's word that one query of a plan has ended.
#[derive(Clone, Debug)]
pub struct QueryEnd {
    pub number: usize,
    pub outcome: Result<PackedRows, String>,
    pub run: QueryRun,
}

impl Investigation {
    /// Whether a model may be shown the results, as far as the turn can tell.
    pub fn is_for_a_model(&self) -> bool {
        self.sharing == Sharing::Open && !self.is_own_sql
    }

    /// What the model made of the results when it last proposed more.
    pub fn found(&self) -> &Findings {
        &self.found
    }

    /// The ids under which its queries' rows are stored.
    fn result_ids(&self, turn: &TurnId) -> Vec<TurnId> {
        let numbers = self.queries.iter().map(|query| query.number);
        numbers.map(|number| turn.of_query(number)).collect()
    }
}

impl FinishedQuery {
    /// Whether a model's query gave its rows without reading any data.
    pub fn reads_no_table(&self) -> bool {
        self.is_from_model && self.sql.facts().tables.is_empty()
    }

    /// Whether its rows fill a limit that a model chose.
    pub fn may_have_more(&self, rows: &Rows) -> bool {
        self.is_from_model && self.sql.facts().limit == Some(rows.rows.len() as u64)
    }
}

impl Turn {
    /// The queries that its plans have run.
    pub fn finished_queries(&self) -> &[FinishedQuery] {
        self.investigation.as_ref().map_or(&[], |own| &own.queries)
    }

    /// The place, within the plan that is running, of the first query that has not finished.
    pub fn next_place(&self) -> usize {
        let plan = self.revision().and_then(|own| own.draft.plan.as_ref());
        plan.map_or(0, |plan| {
            self.finished_queries().len() - plan.earlier_queries
        })
    }

    /// What its next card has room for.
    pub fn plan_room(&self) -> PlanRoom {
        let finished = self.finished_queries().len();
        PlanRoom {
            first_number: finished + 1,
            queries: MAX_PLAN_QUERIES.min(MAX_QUERIES.saturating_sub(finished)),
        }
    }

    /// Whether the budget has room for another round.
    pub fn may_go_on(&self) -> bool {
        let rounds = self.investigation.as_ref().map_or(0, |own| own.rounds);
        rounds < MAX_ROUNDS && self.plan_room().queries > 0 && self.tokens < MAX_TOKENS
    }
}

impl Change {
    /// Records that a query of a clicked plan is about to run. Returns `None` unless it is the
    /// next.
    pub(super) fn start_query(&mut self, approved: &Approved, number: usize) -> Option<()> {
        let place = self.place_of(approved, number)?;
        self.record(AuditAction::RunStarted, approved.detail(place)?);
        Some(())
    }

    /// Keeps what one query has come to. Returns `None` unless it is the next.
    pub(super) fn finish_query(
        &mut self,
        approved: &Approved,
        end: QueryEnd,
        rules: &Rules,
    ) -> Option<()> {
        let number = end.number;
        let place = self.place_of(approved, number)?;
        let query = approved.revision.draft.queries().nth(place)?;
        let row_count = end.outcome.as_ref().map_or(0, |rows| rows.count);
        let is_cut = end.outcome.as_ref().is_ok_and(|rows| rows.cut.is_some());
        let outcome = match end.outcome {
            Ok(rows) => {
                self.record_run(&rows, end.run.duration_ms);
                let digest = rows.digest.clone();
                let id = self.turn.id.of_query(number);
                self.effect = Effect::KeepRows { id, rows };
                Ok(digest)
            }
            Err(error) => {
                let error = rules.showable_error(error);
                self.record(AuditAction::RunFailed, run_failed_detail(&error));
                Err(error)
            }
        };
        self.records.last_mut()?.detail["query"] = json!(number);
        let investigation = self.turn.investigation.get_or_insert_default();
        if rules.preview {
            investigation.sharing = Sharing::Held;
        }
        investigation.queries.push(FinishedQuery {
            number,
            purpose: query.rationale.explanation.clone(),
            sql: query.sql.clone(),
            is_from_model: query.origin.is_from_model(),
            approver: approved.approver(place),
            outcome,
            row_count,
            is_cut,
            run: end.run,
        });
        // The next query has had no try but the present one, and needs its own authority.
        self.turn.tries = 0;
        self.count_try();
        self.end_outage();
        Some(())
    }

    fn place_of(&self, approved: &Approved, number: usize) -> Option<usize> {
        let draft = &approved.revision.draft;
        let place = self.turn.next_place();
        (draft.plan.is_some() && draft.number_of(place) == number).then_some(place)
    }

    /// Goes on from a plan's last query, to a preview or to the weighing of the results.
    pub(super) fn finish_plan(
        &mut self,
        approved: &Approved,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<()> {
        let draft = &approved.revision.draft;
        if draft.queries().nth(self.turn.next_place()).is_some() {
            return None;
        }
        let investigation = self.turn.investigation.as_mut()?;
        investigation.rounds += 1;
        investigation.is_own_sql = matches!(draft.origin, Origin::Written(_));
        if rules.preview {
            investigation.sharing = Sharing::Held;
        }
        let is_held = investigation.sharing == Sharing::Held;
        let digests = investigation
            .queries
            .iter()
            .flat_map(|query| &query.outcome);
        let run = Run {
            approved: approved.clone(),
            rows: 0,
            is_cut: false,
            digest: digest(digests),
            duration_ms: 0,
            remark: None,
        };
        if is_held {
            self.hold(run, rules, now_ms);
        } else {
            self.analyse(&approved.by);
        }
        Some(())
    }

    /// An approver has released the results of a plan.
    pub(super) fn share_results(&mut self, approver: &Person) {
        if let Some(investigation) = &mut self.turn.investigation {
            investigation.sharing = Sharing::Shared;
        }
        self.analyse(approver);
    }

    fn analyse(&mut self, approver: &Person) {
        self.turn.attempts.clear();
        self.turn.steps.retain(|step| *step != PastStep::Ran);
        self.turn.steps.push(PastStep::Ran);
        self.enter(State::Drafting(DraftGoal::Weigh {
            approver: approver.clone(),
        }));
    }

    /// Keeps what has been found, in case the next round never comes to an end.
    pub(super) fn note_findings(&mut self, found: &Findings) {
        if let Some(investigation) = &mut self.turn.investigation {
            investigation.found = found.clone();
        }
    }

    /// Ends the turn with its report.
    pub(super) fn conclude(&mut self, findings: Findings, goal: &DraftGoal) -> Option<()> {
        let Investigation {
            queries, sharing, ..
        } = *self.turn.investigation.take()?;
        let has_rows = queries.iter().any(|query| query.outcome.is_ok());
        let outcome = if has_rows {
            Outcome::Answered
        } else {
            Outcome::Failed
        };
        let approver = match goal {
            DraftGoal::Weigh { approver } => Some(approver),
            _ => None,
        };
        // Findings quote values, which an ending would keep for longer than a client's rows.
        let text = findings.text().filter(|_| self.turn.call.is_none());
        let words = text.map(|text| LastWords::with_values(text, Some(findings.template())));
        self.end(outcome, words, approver);
        self.leave_sql(&queries);
        if self.turn.call.is_some() {
            self.hand_over(queries.iter().map(KeptResult::of_query).collect());
            return Some(());
        }
        if has_rows {
            self.offer_dispute();
        }
        let report = Report {
            findings,
            queries,
            unrun: Vec::new(),
            is_cut_short: false,
            was_shared: sharing == Sharing::Shared,
            ticket: self.turn.ticket(),
        };
        self.post(SlotKind::Report, Post::Report(Box::new(report)));
        Some(())
    }

    /// Reports or erases the results of a turn that is about to end before its conclusion.
    pub(super) fn break_off(&mut self, outcome: Outcome) {
        let place = self.turn.next_place();
        let Some(investigation) = self.turn.investigation.take() else {
            return;
        };
        let is_unwanted = matches!(outcome, Outcome::Cancelled | Outcome::Discarded);
        if is_unwanted || investigation.sharing == Sharing::Held {
            self.effect = Effect::DropRows(investigation.result_ids(&self.turn.id));
            return;
        }
        if self.turn.call.is_some() {
            return self.hand_over(
                investigation
                    .queries
                    .iter()
                    .map(KeptResult::of_query)
                    .collect(),
            );
        }
        let proposed = self.turn.revision().into_iter();
        let unrun = proposed.flat_map(|own| own.draft.queries().skip(place));
        let report = Report {
            findings: investigation.found,
            queries: investigation.queries,
            unrun: unrun.map(|own| own.rationale.explanation.clone()).collect(),
            is_cut_short: true,
            was_shared: investigation.sharing == Sharing::Shared,
            ticket: None,
        };
        self.post(SlotKind::Report, Post::Report(Box::new(report)));
    }

    /// A follow-up can build on the SQL that has run.
    fn leave_sql(&mut self, queries: &[FinishedQuery]) {
        let statements = queries.iter().map(|query| format!("{};", query.sql.text()));
        if let State::Ended(ending) = &mut self.turn.state {
            ending.sql = Some(Vec::from_iter(statements).join("\n\n"));
        }
    }
}
