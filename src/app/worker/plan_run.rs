//! Runs what is left of an approved plan, one query after another.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::step::{Step, observe_query, progress_for_error};
use crate::agent::DataSource;
use crate::job::approval::MismatchReason;
use crate::job::investigation::{AskedPeriod, QueryEnd, QueryRun};
use crate::job::{Approved, Progress, Turn};
use crate::sql::guard::DateLimit;
use crate::system::runtime::{offload, offload_if_large};
use crate::system::telemetry::Trace;
use crate::warehouse::{Admission, RunResult, WarehouseError};

/// What came of asking the store for leave to run the next query.
enum Start {
    Granted(Box<Turn>),
    Lapsed(MismatchReason),
    /// The turn has moved on, as after a Cancel.
    Overtaken,
}

impl Step {
    /// Has nothing to report if it was cancelled.
    pub(super) async fn run_plan(
        &self,
        approved: &Approved,
        source: &DataSource,
        trace: &Trace,
    ) -> Result<Option<Progress>> {
        let database = &source.database;
        let draft = &approved.revision.draft;
        let Ok(permit) = database.wait_for_place(&self.cancel).await else {
            return Ok(None);
        };
        let mut reader = database.plan_reader(draft.queries().count(), permit);
        for (place, query) in draft.queries().enumerate().skip(self.turn.next_place()) {
            let started = Timestamp::now();
            let clock = Instant::now();
            let mut period = None;
            let outcome = match database.admit(query).await {
                Ok(admission) => {
                    let turn = match self.start_query(approved, place, &admission).await? {
                        Start::Granted(turn) => turn,
                        Start::Lapsed(mismatch) => return Ok(Some(Progress::Lapsed(mismatch))),
                        Start::Overtaken => return Ok(None),
                    };
                    let sql = turn
                        .approved_sql()
                        .context("the turn has no authority to run")?;
                    period = asked_period(&admission).await;
                    let reading =
                        database.run_in_plan(&sql, &admission, self.tokens(), &mut reader);
                    reading.await.map(RunResult::Read)
                }
                Err(error) => Err(error),
            };
            let run = QueryRun {
                duration_ms: u64::try_from(clock.elapsed().as_millis())?,
                snapshot: reader.snapshot_id(),
                period,
            };
            observe_query(trace, query, started, &outcome);
            let outcome = match outcome {
                Ok(RunResult::Read(rows)) => {
                    Ok(offload_if_large(rows.bytes(), move || rows.pack()).await)
                }
                Ok(RunResult::Wrote(_)) => bail!("a plan has no writes"),
                Err(WarehouseError::Cancelled) => return Ok(None),
                Err(outage @ (WarehouseError::Unavailable(_) | WarehouseError::Interrupted(_))) => {
                    return Ok(Some(progress_for_error(&outage, &self.turn)));
                }
                Err(error) => Err(error.to_string()),
            };
            let end = QueryEnd {
                number: draft.number_of(place),
                outcome,
                run,
            };
            if !self.commit(Progress::QueryEnded(end)).await {
                return Ok(None);
            }
        }
        Ok(Some(Progress::PlanEnded))
    }

    /// Has the audit say that the query starts, and on whose authority.
    async fn start_query(
        &self,
        approved: &Approved,
        place: usize,
        admission: &Admission,
    ) -> Result<Start> {
        if self.cancel.is_cancelled() {
            return Ok(Start::Overtaken);
        }
        if approved.standing.is_some() {
            return Ok(match self.confirm(approved, place, admission).await? {
                Ok(turn) => Start::Granted(Box::new(turn)),
                Err(mismatch) => Start::Lapsed(mismatch),
            });
        }
        let number = approved.revision.draft.number_of(place);
        if !self.commit(Progress::QueryStarting(number)).await {
            return Ok(Start::Overtaken);
        }
        let turn = self.bot.store.turn(&self.turn.id).await?;
        let is_in_step =
            |turn: &Turn| turn.position() == self.turn.position() && turn.next_place() == place;
        let turn = turn.filter(is_in_step).map(Box::new);
        Ok(turn.map_or(Start::Overtaken, Start::Granted))
    }

    /// Returns once the store has the report, or else `false` if the step is to stop.
    async fn commit(&self, progress: Progress) -> bool {
        let committed = self.cancel.run_until_cancelled(self.announce(progress));
        matches!(committed.await, Some(Ok(())))
    }
}

/// Where the query's period ends, if it asks about one.
async fn asked_period(Admission { sql, schema }: &Admission) -> Option<AskedPeriod> {
    let today = schema.time_zone.to_datetime(Timestamp::now()).date();
    let schema = Arc::clone(schema);
    let sql = sql.clone();
    let bounds = offload(move || schema.guard.date_bounds(&sql)).await;
    let column = bounds.first()?.column.clone();
    let mut last_start = None;
    let mut last_end = None;
    for bound in bounds.iter().filter(|bound| bound.column == column) {
        match bound.limit {
            DateLimit::From(day) => last_start = last_start.max(Some(day)),
            DateLimit::Until(day) => last_end = last_end.max(Some(day)),
        }
    }
    Some(AskedPeriod {
        column,
        last_day: last_end.filter(|&end| Some(end) >= last_start),
        today,
    })
}
