//! One piece of a turn's slow work: drafting, running or wording.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::report::{InterimReport, TaskReport};
use crate::agent::{self, DataSource, Wording};
use crate::app::bot::Bot;
use crate::app::chat::Chat;

use crate::job::people::Requester;
use crate::job::{Approved, Draft, DraftGoal, Progress, Run, State, Turn, Worded};
use crate::render;
use crate::store::Lease;
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::{Observation, Spending, Trace, data};
use crate::warehouse::profile::found_in;
use crate::warehouse::{RunResult, RunTokens, WarehouseError};

/// A query that runs this long gets a Cancel button.
const SLOW_QUERY: Duration = Duration::from_millis(1500);
/// So does a draft that takes this long.
const SLOW_DRAFT: Duration = Duration::from_secs(15);
/// The rows are ready, so they are shown alone if their wording takes longer.
const WORDING_TIMEOUT: Duration = Duration::from_secs(60);
/// Every call has its own timeout. This one is for a hang that none of them covers.
const DRAFT_TIMEOUT: Duration = Duration::from_secs(1800);

/// A turn as it stood when a step began, and the means to report on that step and to stop it.
pub struct Step {
    pub bot: Arc<Bot>,
    pub chat: Arc<dyn Chat>,
    pub lease: Lease,
    pub turn: Turn,
    pub cancel: CancellationToken,
    /// Fires just before `cancel` when the worker leaves the turn to another.
    pub hand_over: CancellationToken,
    pub interim: mpsc::UnboundedSender<InterimReport>,
}

impl Step {
    /// Has nothing to report if it was cancelled.
    pub async fn take(self) -> Result<Option<TaskReport>> {
        let turn = &self.turn;
        let source = match self.bot.source_of(turn).await? {
            Ok(source) => source,
            Err(error) => return Ok(Some(self.report(progress_for_error(&error, turn), None))),
        };
        let source = &*source;
        let trace = self
            .bot
            .trace(turn)
            .context("the turn's database is not open")?;
        let progress = match turn.state() {
            State::Running { approved, .. } if approved.revision.draft.plan.is_some() => {
                let running = Box::pin(self.run_plan(approved, source, &trace));
                self.showing_activity(self.offer_cancel_after(SLOW_QUERY, running))
                    .await?
            }
            State::Running { approved, .. } => {
                self.showing_activity(self.run(approved, source, &trace))
                    .await?
            }
            State::Drafting(goal) => {
                let drafting = self.showing_activity(self.draft_in_time(goal, source, &trace));
                self.cancel
                    .run_until_cancelled(drafting)
                    .await
                    .transpose()?
            }
            State::Answering(run) => {
                let wording = self.showing_activity(self.word(run, &trace));
                self.cancel.run_until_cancelled(wording).await.transpose()?
            }
            State::Awaiting { .. }
            | State::AwaitingLesson { .. }
            | State::Previewing { .. }
            | State::Resting { .. }
            | State::Ended(_) => None,
        };
        Ok(progress.map(|progress| self.report(progress, trace.spending())))
    }

    /// Reports in the middle of the step. The receiver hears when that has been committed.
    pub fn announce(&self, progress: Progress) -> oneshot::Receiver<()> {
        let (committed, hears_of_commit) = oneshot::channel();
        let report = self.report(progress, None);
        drop(self.interim.send(InterimReport { report, committed }));
        hears_of_commit
    }

    async fn draft_in_time(
        &self,
        goal: &DraftGoal,
        source: &DataSource,
        trace: &Trace,
    ) -> Result<Progress> {
        // It is boxed because its future is large, and every step would carry that size.
        let drafting = Box::pin(self.draft(goal, source, trace));
        let drafting = tokio::time::timeout(DRAFT_TIMEOUT, drafting);
        match self.offer_cancel_after(SLOW_DRAFT, drafting).await {
            Ok(progress) => progress,
            Err(_too_slow) => Ok(Progress::Interrupted("drafting took too long".to_owned())),
        }
    }

    async fn offer_cancel_after<T>(&self, patience: Duration, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        match tokio::time::timeout(patience, &mut work).await {
            Ok(outcome) => outcome,
            Err(_) => {
                // The button is a courtesy, so the outcome does not wait for it.
                let _committed = self.announce(Progress::StillRunning);
                work.await
            }
        }
    }

    pub(super) fn tokens(&self) -> RunTokens {
        RunTokens {
            cancel: self.cancel.clone(),
            hand_over: self.hand_over.clone(),
        }
    }

    fn report(&self, progress: Progress, spending: Option<Spending>) -> TaskReport {
        TaskReport::Stepped {
            from: self.turn.position(),
            progress,
            spending,
        }
    }

    async fn run(
        &self,
        approved: &Approved,
        source: &DataSource,
        trace: &Trace,
    ) -> Result<Option<Progress>> {
        let draft = &approved.revision.draft;
        let database = &source.database;
        let started = Timestamp::now();
        let clock = Instant::now();
        let run = async {
            let admitting = async {
                let permit = database.wait_for_place(&self.cancel).await?;
                Ok((permit, database.admit(draft).await?))
            };
            let (permit, admission) = match admitting.await {
                Ok(admitted) => admitted,
                Err(error) => return anyhow::Ok(Ok(Err(error))),
            };
            let turn = match self.confirm(approved, 0, &admission).await? {
                Ok(turn) => turn,
                Err(mismatch) => return Ok(Err(mismatch)),
            };
            let sql = turn
                .approved_sql()
                .context("the turn has no authority to run")?;
            Ok(Ok(database
                .run(&sql, &admission, self.tokens(), permit)
                .await))
        };
        let outcome = match self.offer_cancel_after(SLOW_QUERY, run).await? {
            Ok(outcome) => outcome,
            Err(mismatch) => return Ok(Some(Progress::Lapsed(mismatch))),
        };
        let duration_ms = u64::try_from(clock.elapsed().as_millis())?;

        observe_query(trace, draft, started, &outcome);
        let lookup = draft.lookup.as_ref();
        Ok(Some(match outcome {
            Ok(RunResult::Read(rows)) if self.turn.watch.is_some() => {
                self.judge(rows, draft.sql.facts().result_shape.clone(), duration_ms)
                    .await?
            }
            Ok(RunResult::Read(rows)) => {
                let found = lookup.map(|pending| found_in(&rows, &pending.columns));
                let rows = offload_if_large(rows.bytes(), move || rows.pack()).await;
                match found {
                    Some(found) => Progress::Found {
                        found,
                        rows,
                        duration_ms,
                    },
                    None => Progress::Ran { rows, duration_ms },
                }
            }
            // The draft can go on without the values.
            Err(error @ (WarehouseError::Timeout(_) | WarehouseError::RowTooLarge))
                if lookup.is_some() =>
            {
                Progress::RunFailed(error.to_string())
            }
            Ok(RunResult::Wrote(rows)) => Progress::Wrote { rows, duration_ms },
            Err(WarehouseError::Cancelled) => return Ok(None),
            Err(WarehouseError::Sql(error)) => Progress::RunFailed(error),
            Err(error) => progress_for_error(&error, &self.turn),
        }))
    }

    async fn word(&self, run: &Run, trace: &Trace) -> Result<Progress> {
        let turn = &self.turn;
        let draft = &run.approved.revision.draft;
        let permit = self.bot.unpacking.acquire().await?;
        let rows = self.bot.store.rows(&turn.id).await?.unwrap_or_default();
        drop(permit);
        let fills_a_limit = agent::may_have_more(&turn.question, draft, &rows);
        let row_count = rows.rows.len();
        let doubted = agent::doubted_values(draft, &rows);
        let period_outside = draft.rationale.period_outside.as_ref();
        let result_shape = &draft.sql.facts().result_shape;
        // Where there is no data, a model would word the zeros as a finding.
        let is_void = period_outside.is_some() && agent::found_nothing(&rows, result_shape);
        let mut wording = Wording::default();
        if turn.requester() == Requester::Schedule {
            wording.text.clone_from(&run.remark);
        } else if !doubted.is_empty() && !is_void {
            let may_look_up = draft.rationale.may_look_up && turn.call.is_none();
            wording.text = Some(render::doubt(&doubted, may_look_up));
        } else if let Some(agent) = &self.bot.agent
            && turn.call.is_none()
            && self.bot.words_answers
            && !is_void
        {
            let call = agent::word(agent, &turn.question, draft, rows, trace);
            wording = tokio::time::timeout(WORDING_TIMEOUT, call)
                .await
                .unwrap_or_default();
        }
        let may_have_more =
            fills_a_limit && !agent::names_the_count(&turn.question, &wording.locale, row_count);
        let sentences = wording.text.into_iter().chain(period_outside.cloned());
        Ok(Progress::Worded(Box::new(Worded {
            text: sentences.reduce(|all, next| format!("{all} {next}")),
            template: wording.template,
            locale: wording.locale,
            chart: wording.chart,
            may_have_more,
            doubted,
        })))
    }
}

/// Counts and traces one query's run.
pub fn observe_query(
    trace: &Trace,
    draft: &Draft,
    started: Timestamp,
    outcome: &Result<RunResult, WarehouseError>,
) {
    let metrics = trace.metrics();
    let duration = Timestamp::now().duration_since(started);
    metrics.query_wait.observe(duration.unsigned_abs());
    metrics
        .queries
        .add(if outcome.is_ok() { "ok" } else { "error" }, 1);
    trace.record(|| Observation {
        name: "query",
        kind: "tool",
        started,
        input: draft.sql.text().to_owned(),
        output: match outcome {
            Ok(RunResult::Read(rows)) => {
                Ok(json!({ "rows": rows.rows.len(), "cut": rows.cut }).to_string())
            }
            Ok(RunResult::Wrote(rows)) => Ok(json!({ "rows_changed": rows }).to_string()),
            Err(error) => Err(data(&error.to_string())),
        },
        extra: Vec::new(),
    });
}

/// What a failure that is not the SQL's own means for the turn.
pub fn progress_for_error(error: &WarehouseError, turn: &Turn) -> Progress {
    match error {
        WarehouseError::Unavailable(cause) => Progress::Stalled(format!(
            "the database {} cannot be reached ({cause})",
            turn.source_name()
        )),
        WarehouseError::Interrupted(cause) => Progress::Interrupted(format!(
            "the database {} broke off ({cause})",
            turn.source_name()
        )),
        WarehouseError::CommitLost => Progress::WriteLost,
        other => Progress::Failed(other.to_string()),
    }
}
