//! A schedule's steps: it looks at what is due, prepares a run's SQL, and runs it.

use anyhow::Result;

use super::approvals::match_query;
use super::prepare::{PrepareError, Purpose, prepare, sql_on, zone_of};
use super::run::{Ran, run_queries};
use super::step::{Step, StepError};
use super::viewer::Viewer;
use crate::job::approval::MismatchReason;
use crate::job::authority::Approved;
use crate::job::query::Origin;
use crate::job::schedule::job::{DueAction, Progress, RunResult, ScheduleJob};
use crate::job::schedule::result::{DueRun, Finding};
use crate::render::{self, Snapshot};
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::Rows;
use crate::store::StoredApproval;
use crate::system::runtime::offload_if_large;
use crate::warehouse::{CheckError, Executed, WarehouseError};

pub async fn wake(
    viewer: Viewer<'_>,
    job: &ScheduleJob,
    at_ms: i64,
) -> Result<Progress, StepError> {
    Ok(Progress::Woke(
        match viewer.bot.store.approval(&job.approval).await? {
            Some(stored) => {
                let approval = stored.approval();
                job.due_action(approval.clone(), &zone_of(approval), at_ms)
            }
            None => DueAction::Retire,
        },
    ))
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
    let Some(approval) = stored.as_ref().map(StoredApproval::approval) else {
        return Ok(Progress::Mismatch(MismatchReason::Revoked));
    };
    if viewer.bot.channels.get(&approval.channel) != Some(&approval.database) {
        return Ok(Progress::Mismatch(MismatchReason::DatabaseMoved));
    }
    let sql = sql_on(run.due_ms, approval, &schema.guard)?;
    let proposal = match prepare(&sql, Origin::Scheduled, Purpose::ScheduledRun, viewer).await {
        Ok(proposal) => proposal,
        Err(PrepareError::Check(CheckError::Refused(refusal))) => {
            return Ok(Progress::Refused(refusal.to_string()));
        }
        Err(error) => return Err(error.into()),
    };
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
    let (rows, duration_ms) = match run_queries(step, approved, 0).await {
        Ok(Ran::Query(Executed::Read(rows), duration_ms)) => (rows, duration_ms),
        Ok(Ran::Query(Executed::Wrote(..), _) | Ran::Plan) => {
            return Err(anyhow::anyhow!("a schedule runs one read").into());
        }
        Ok(Ran::Mismatch(mismatch)) => return Ok(Progress::Mismatch(mismatch)),
        Err(StepError::Warehouse(WarehouseError::Sql(error))) => {
            return Ok(Progress::QueryFailed(error));
        }
        Err(error) => return Err(error),
    };
    let Some(stored) = step.viewer.bot.store.approval(&job.approval).await? else {
        return Ok(Progress::Mismatch(MismatchReason::Revoked));
    };
    let judge = Judge {
        stored,
        shape: approved.query().sql.facts().result_shape.clone(),
        was_holding: job.is_holding,
        // A comparison could give away a result that an approver had discarded.
        may_compare: !step.viewer.rules().preview,
    };
    let judged = offload_if_large(rows.bytes(), move || {
        Ok(RunResult {
            finding: judge.finding(&rows)?,
            rows: rows.pack(),
            duration_ms,
        })
    });
    Ok(match judged.await {
        Ok(result) => Progress::Ran(due, Box::new(approved.clone()), Box::new(result)),
        Err(reason) => Progress::QueryFailed(reason),
    })
}

/// What a run's rows are judged by.
struct Judge {
    stored: StoredApproval,
    shape: ResultShape,
    was_holding: bool,
    may_compare: bool,
}

impl Judge {
    /// # Errors
    /// Says why the rows cannot tell whether an alert's condition holds.
    fn finding(&self, rows: &Rows) -> Result<Finding, String> {
        let schedule = self.stored.approval().schedule.as_ref();
        let mut finding = Finding::default();
        if let Some(condition) = schedule.and_then(|own| own.condition.as_ref()) {
            let holds = condition.holds(rows)?;
            finding.holds = Some(holds);
            finding.remark = (holds != self.was_holding).then(|| render::verdict(condition, holds));
        } else if self.may_compare {
            let earlier = self.stored.snapshot.as_deref();
            let earlier = earlier.and_then(|text| serde_json::from_str::<Snapshot>(text).ok());
            let (snapshot, change) = render::compare(rows, &self.shape, earlier.as_ref());
            finding.snapshot = serde_json::to_string(&snapshot).ok();
            finding.remark = change;
        }
        Ok(finding)
    }
}
