//! A schedule's steps: it looks at what is due, prepares a run's SQL, and runs it.

mod judge;
mod staleness;

use std::sync::Arc;

use jiff::tz::TimeZone;

use self::judge::{Judge, QueryResult};
use super::approvals::{match_query, run_waiting_cards};
use super::prepare::{PrepareError, Purpose, prepare};
use super::run::{Ran, run_queries};
use super::step::{Step, StepError};
use crate::job::approval::{AllowedQuery, MismatchReason, StandingApproval};
use crate::job::authority::Approved;
use crate::job::query::Origin;
use crate::job::schedule::Schedule;
use crate::job::schedule::job::{DueAction, Progress, ScheduleJob};
use crate::job::schedule::result::DueRun;
use crate::sql::moving::{self, Now, Period};
use crate::store::StoredApproval;
use crate::system::runtime::{offload, offload_if_large};
use crate::warehouse::{CheckError, Schema};

pub async fn wake(step: &Step<'_>, job: &ScheduleJob, at_ms: i64) -> Result<Progress, StepError> {
    let Some(stored) = step.viewer.bot.store.approval(&job.approval).await? else {
        return Ok(Progress::Woke(DueAction::Retire));
    };
    let approval = stored.approval();
    let action = job.due_action(approval.clone(), &zone_of(approval), at_ms);
    if approval.schedule.is_none() && matches!(action, DueAction::Rest { .. }) {
        run_waiting_cards(step, &approval.id, &approval.channel).await?;
    }
    Ok(Progress::Woke(action))
}

/// The SQL with its dates filled in goes through the guard and the match, as anyone's would.
pub async fn prepare_run(
    step: &Step<'_>,
    job: &ScheduleJob,
    run: DueRun,
) -> Result<Progress, StepError> {
    let viewer = step.viewer;
    let schema = viewer.schema().await?;
    let stored = viewer.bot.store.approval(&job.approval).await?;
    let Some((approval, schedule)) = runnable(stored.as_ref()) else {
        return Ok(Progress::Mismatch(MismatchReason::Revoked));
    };
    if viewer.bot.channels.get(&approval.channel) != Some(&approval.database) {
        return Ok(Progress::Mismatch(MismatchReason::DatabaseMoved));
    }
    let now = now_at(run.due_ms, schedule, &schema);
    let purpose = Purpose::ScheduledRun { now: &now };
    let sql = AllowedQuery::whole_sql(&approval.queries);
    let proposal = match prepare(&sql, Origin::Scheduled, purpose, viewer).await {
        Ok(proposal) => proposal,
        Err(PrepareError::Check(CheckError::Refused(refusal))) => {
            return Ok(Progress::Refused(refusal.to_string()));
        }
        Err(error) => return Err(error.into()),
    };
    let periods = periods_of(approval, &now, &schema).await;
    let mut periods = periods.iter().flatten();
    if !run.is_first && periods.any(|period| period.is_undone_by_the_clocks(&now)) {
        return Ok(Progress::Skipped);
    }
    let mut matches = Vec::new();
    for query in proposal.queries() {
        match match_query(step, approval, query).await? {
            Ok(found) => matches.push(found),
            Err(mismatch) => return Ok(Progress::Mismatch(mismatch)),
        }
    }
    Ok(Progress::Prepared(Box::new(proposal), run, matches))
}

pub async fn run(
    step: &Step<'_>,
    job: &ScheduleJob,
    due: DueRun,
    approved: &Approved,
) -> Result<Progress, StepError> {
    let viewer = step.viewer;
    let ends = match run_queries(step, approved, 0).await? {
        Ran::Scheduled(ends) => ends,
        Ran::Mismatch(mismatch) => return Ok(Progress::Mismatch(mismatch)),
        Ran::Query(..) | Ran::Plan => {
            return Err(anyhow::anyhow!("a schedule was run as a question").into());
        }
    };
    let stored = viewer.bot.store.approval(&job.approval).await?;
    let Some((approval, schedule)) = runnable(stored.as_ref()) else {
        return Ok(Progress::Mismatch(MismatchReason::Revoked));
    };
    let schema = viewer.schema().await?;
    let now = now_at(due.due_ms, schedule, &schema);
    let periods = periods_of(approval, &now, &schema).await;
    let mut results = Vec::new();
    for (place, (end, periods)) in ends.into_iter().zip(periods).enumerate() {
        let facts = approved.queries()[place].sql.facts();
        results.push(QueryResult {
            warnings: facts.warnings.iter().map(ToString::to_string).collect(),
            end,
            periods,
            allowed_sql: approval.queries[place].sql.clone(),
            shape: facts.result_shape.clone(),
        });
    }
    let kept = stored.as_ref().and_then(|own| own.snapshot.as_deref());
    let judge = Judge {
        condition: schedule.condition.clone(),
        assumptions: schedule.assumptions.clone(),
        last_run: kept
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default(),
        lost_post: job.lost_post,
        // A comparison could give away a result that an approver had discarded.
        may_compare: !viewer.rules().preview,
        due,
        now,
        results,
    };
    let bytes = judge.bytes();
    let (judge, verdict) = offload_if_large(bytes, move || {
        let verdict = judge.verdict();
        (judge, verdict)
    })
    .await;
    let verdict = match verdict {
        Ok(verdict) => verdict,
        Err(reason) => return Ok(Progress::QueryFailed(reason)),
    };
    let latest = match verdict.is_to_be_posted() {
        true => staleness::read_latest_dates(step, &judge.results, &judge.now).await?,
        false => staleness::LatestDates::default(),
    };
    let result = offload_if_large(bytes, move || judge.finish(verdict, &latest)).await;
    Ok(Progress::Ran(
        due,
        Box::new(approved.clone()),
        Box::new(result),
    ))
}

/// One that needs new dates is paused when it next wakes.
fn runnable(stored: Option<&StoredApproval>) -> Option<(&StandingApproval, &Schedule)> {
    let approval = stored?.approval();
    let schedule = approval.schedule.as_ref()?;
    (!schedule.needs_new_dates).then_some((approval, schedule))
}

/// The periods of each of its queries.
async fn periods_of(
    approval: &StandingApproval,
    now: &Now,
    schema: &Arc<Schema>,
) -> Vec<Vec<Period>> {
    let mut all = Vec::new();
    for AllowedQuery { sql, .. } in &approval.queries {
        let mut periods = Vec::new();
        if moving::has_dates(sql) {
            let (sql, now, schema) = (sql.clone(), now.clone(), schema.clone());
            let checked = offload(move || schema.guard.check_moving(&sql, &now)).await;
            periods.extend(checked.into_iter().flat_map(|checked| checked.periods));
        }
        all.push(periods);
    }
    all
}

/// Dates are counted in the database's zone, since that is where the engine reads them.
pub(super) fn now_at(at_ms: i64, schedule: &Schedule, schema: &Schema) -> Now {
    let own_zone = schedule.dates_zone.as_deref().map(TimeZone::get);
    let zone = own_zone
        .and_then(Result::ok)
        .unwrap_or(schema.time_zone.clone());
    Now::new(at_ms, &zone, schedule.week_starts)
}

/// The zone of its times. UTC stands in for none, and for one that this machine does not know.
pub fn zone_of(approval: &StandingApproval) -> TimeZone {
    let schedule = approval.schedule.as_ref();
    let named = schedule.and_then(|schedule| TimeZone::get(&schedule.zone).ok());
    named.unwrap_or(TimeZone::UTC)
}
