//! The one loop that runs approved SQL, for questions and schedules alike.
//!
//! Before each query, today's guard must pass its very text, and its authority must be confirmed
//! under the thread's lock.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;

use super::approvals::{identity_of, match_query, run_waiting_cards};
use super::grants;
use super::step::{Step, StepError};
use crate::agent::check_outcome;
use crate::job::approval::MismatchReason;
use crate::job::authority::{Approved, Running};
use crate::job::grant::GrantMatch;
use crate::job::proposal::Proposal;
use crate::job::query::Query;
use crate::job::question::investigation::QueryEnd;
use crate::job::question::{self, Question, RunResult};
use crate::job::report::{AskedPeriod, QueryRun};
use crate::job::{Job, Progress};
use crate::sql::guard::DateLimit;
use crate::sql::rows::{PackedRows, Rows};
use crate::system::runtime::{offload, offload_if_large};
use crate::system::telemetry::{Observation, Trace, data};
use crate::warehouse::profile::found_in;
use crate::warehouse::{Admission, Executed, WarehouseError};

pub enum Ran {
    /// The only query has ended, after so many milliseconds.
    Query(Executed, u64),
    /// Each query of the plan has been reported as it ended.
    Plan,
    /// A schedule's queries are reported together, as an alert keeps no rows unless it has news.
    Scheduled(Vec<QueryEnd>),
    Mismatch(MismatchReason),
}

/// Runs the queries from this place in their list on.
///
/// # Errors
/// Fails on an outage, and when a question's only query fails.
pub async fn run_queries(
    step: &Step<'_>,
    approved: &Approved,
    first_place: usize,
) -> Result<Ran, StepError> {
    let own = &step.viewer.source.database;
    let beside = step
        .viewer
        .on_database()
        .map(|viewer| &viewer.source.database);
    let database_of = |query: &Query| beside.filter(|_| query.sent.is_some());
    let main = approved
        .queries()
        .iter()
        .find_map(database_of)
        .unwrap_or(own);
    let proposal = &approved.revision.proposal;
    let is_plan = proposal.plan().is_some();
    let is_scheduled = matches!(step.job, Job::Schedule(_));
    let mut unreported = Vec::new();
    let mut clock = Instant::now();
    let mut reader = main.reader(step.cancel(), step.memory.clone()).await?;
    if is_plan {
        reader = reader.for_plan_of(approved.queries().len());
    }
    for (place, query) in approved.queries().iter().enumerate().skip(first_place) {
        let mut period = None;
        let database = database_of(query).unwrap_or(own);
        let outcome = match database.admit(query, beside.and(Some(own))).await {
            Ok(admission) => {
                let job = match confirm(step, approved, place, &admission).await? {
                    Ok(job) => job,
                    Err(mismatch) => return Ok(Ran::Mismatch(mismatch)),
                };
                let sql = job
                    .approved_sql()
                    .context("the job has no authority to run")?;
                if is_plan && !is_scheduled {
                    period = asked_period(&admission).await;
                }
                database
                    .run(&sql, &admission, step.tokens, &mut reader)
                    .await
            }
            Err(error) => Err(error),
        };
        let duration_ms = observe(step.viewer.trace, query, clock, &outcome);
        if !is_plan && !is_scheduled {
            return Ok(Ran::Query(outcome?, duration_ms));
        }
        let end = QueryEnd {
            number: proposal.number_of(place),
            outcome: outcome_in_plan(outcome).await?,
            run: QueryRun {
                duration_ms,
                snapshot: reader.snapshot_id(),
                period,
            },
        };
        if is_scheduled {
            unreported.push(end);
        } else {
            let ended = question::Progress::QueryEnded(end);
            step.commit(Progress::Question(ended)).await?;
        }
        clock = Instant::now();
    }
    Ok(match is_scheduled {
        true => Ran::Scheduled(unreported),
        false => Ran::Plan,
    })
}

/// The running step of a question.
pub async fn run(
    step: &Step<'_>,
    question: &Question,
    running: &Running,
) -> Result<RunResult, StepError> {
    let approved = &running.approved;
    if let Some(grant) = &running.new_grant
        && let Some(channel) = question.turn.approval_channel()
    {
        run_waiting_cards(step, grant, &channel).await?;
    }
    let proposal = &approved.revision.proposal;
    let is_for_a_draft = matches!(proposal, Proposal::Lookup { .. } | Proposal::Check(_));
    Ok(
        match run_queries(step, approved, question.next_place()).await {
            Ok(Ran::Query(Executed::Read(rows), duration_ms)) => match proposal {
                Proposal::Lookup { pending, .. } => RunResult::LookedUp {
                    lookup: pending.lookup.clone(),
                    found: found_in(&rows, &pending.columns),
                    rows: pack(rows).await,
                    duration_ms,
                },
                Proposal::Check(_) => RunResult::Checked {
                    outcome: check_outcome(&rows),
                    rows: pack(rows).await,
                    duration_ms,
                },
                _ => RunResult::Read {
                    rows: pack(rows).await,
                    duration_ms,
                },
            },
            Ok(Ran::Query(Executed::Wrote(write, rows), duration_ms)) => RunResult::Wrote {
                write,
                rows,
                duration_ms,
            },
            Ok(Ran::Plan | Ran::Scheduled(_)) => RunResult::PlanEnded,
            Ok(Ran::Mismatch(mismatch)) => RunResult::Mismatch(mismatch),
            Err(StepError::Warehouse(WarehouseError::Sql(error))) => RunResult::QueryFailed(error),
            Err(StepError::Warehouse(WarehouseError::CommitLost)) => RunResult::WriteLost,
            // The draft can go on without the values.
            Err(StepError::Warehouse(
                error @ (WarehouseError::Timeout(_) | WarehouseError::RowTooLarge),
            )) if is_for_a_draft => RunResult::QueryFailed(error.to_string()),
            Err(error) => return Err(error),
        },
    )
}

/// The job once the query at this place may run, or why its standing approval or its grant no
/// longer lets it.
async fn confirm<'a>(
    step: &Step<'a>,
    approved: &Approved,
    place: usize,
    admission: &Admission,
) -> Result<Result<Cow<'a, Job>, MismatchReason>, StepError> {
    if step.job.approved_sql().is_some() {
        return Ok(Ok(Cow::Borrowed(step.job)));
    }
    if let Some(matched) = approved.grant() {
        let query = &approved.queries()[place];
        let confirmed = confirm_grant(step, matched, query, place, admission).await?;
        return Ok(confirmed.map(Cow::Owned));
    }
    let bot = step.viewer.bot;
    let from = step.job.step_id();
    let Some(matched) = approved.approval_for(place) else {
        let confirmed = bot.store.confirm_click(step.lease, from, place).await?;
        return Ok(Ok(Cow::Owned(confirmed)));
    };
    let Some(stored) = bot.store.approval(&matched.id).await? else {
        return Ok(Err(MismatchReason::Revoked));
    };
    // What its names stand for may have changed since the draft.
    let query = Query {
        identity: identity_of(&admission.sql, &admission.schema).ok(),
        ..approved.queries()[place].clone()
    };
    if let Err(mismatch) = match_query(step, stored.approval(), &query).await? {
        return Ok(Err(mismatch));
    }
    // All the queries of one scheduled run are one use of their approval.
    let run = approved.run_key(&from.turn, if matched.is_schedule { 0 } else { place });
    let confirmed = bot
        .store
        .use_approval(step.lease, from, place, &matched.id, run)
        .await;
    // The first confirmation queues the card that shows the SQL.
    bot.wakers.wake(&step.lease.thread);
    Ok(confirmed?.map(Cow::Owned).ok_or(MismatchReason::Revoked))
}

async fn confirm_grant(
    step: &Step<'_>,
    matched: &GrantMatch,
    query: &Query,
    place: usize,
    admission: &Admission,
) -> Result<Result<Job, MismatchReason>, StepError> {
    let bot = step.viewer.bot;
    let still_covering = || grants::still_covering(step, matched, query, &admission.schema);
    let grant = match still_covering().await? {
        Ok(grant) => grant,
        Err(mismatch) => return Ok(Err(mismatch)),
    };
    let from = step.job.step_id();
    let confirmed = bot.store.use_grant(step.lease, from, place, &grant).await;
    // The first confirmation queues the card that shows the SQL.
    bot.wakers.wake(&step.lease.thread);
    match confirmed? {
        Some(job) => Ok(Ok(job)),
        // It has ended just now, and a second look tells how.
        None => Ok(Err(still_covering()
            .await?
            .err()
            .unwrap_or(MismatchReason::Ended))),
    }
}

/// A plan goes on after a query's own failure, but not through an outage.
async fn outcome_in_plan(
    outcome: Result<Executed, WarehouseError>,
) -> Result<Result<PackedRows, String>, StepError> {
    match outcome {
        Ok(Executed::Read(rows)) => Ok(Ok(pack(rows).await)),
        Ok(Executed::Wrote(..)) => Err(anyhow::anyhow!("a plan has no writes").into()),
        Err(
            stop @ (WarehouseError::Cancelled
            | WarehouseError::NoMemory
            | WarehouseError::Unavailable(_)
            | WarehouseError::Interrupted(_)),
        ) => Err(stop.into()),
        Err(error) => Ok(Err(error.to_string())),
    }
}

async fn pack(rows: Rows) -> PackedRows {
    offload_if_large(rows.bytes(), move || rows.pack()).await
}

/// Counts and traces one query's run, and returns how many milliseconds it took.
fn observe(
    trace: &Trace,
    query: &Query,
    clock: Instant,
    outcome: &Result<Executed, WarehouseError>,
) -> u64 {
    let metrics = trace.metrics();
    let duration = clock.elapsed();
    metrics.query_wait.observe(duration);
    metrics
        .queries
        .add(if outcome.is_ok() { "ok" } else { "error" }, 1);
    trace.record(|| Observation {
        name: "query",
        kind: "tool",
        started: Timestamp::now() - duration,
        input: query.sql.text().to_owned(),
        output: match outcome {
            Ok(Executed::Read(rows)) => {
                Ok(json!({ "rows": rows.rows.len(), "cut": rows.cut }).to_string())
            }
            Ok(Executed::Wrote(_, rows)) => Ok(json!({ "rows_changed": rows }).to_string()),
            Err(error) => Err(data(&error.to_string())),
        },
        extra: Vec::new(),
    });
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// Where the query's period ends, if it asks about one.
async fn asked_period(Admission { sql, schema, .. }: &Admission) -> Option<AskedPeriod> {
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
