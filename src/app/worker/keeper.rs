//! A keeper's steps: it looks at what is due, fills in a run's dates, and judges the run's rows.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::checker::Checker;
use super::step::Step;
use crate::app::bot::identity_of;
use crate::job::approval::{MismatchReason, StandingApproval};
use crate::job::scheduled_result::RunFinding;
use crate::job::watch::{DueAction, Watch};
use crate::job::{Origin, Progress, Rationale};
use crate::render::{self, Snapshot};
use crate::sql::guard::Guard;
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::Rows;
use crate::store::StoredApproval;
use crate::system::runtime::offload_if_large;

impl Step {
    pub(super) async fn tend(&self) -> Result<Progress> {
        let (watch, stored) = self.kept().await?;
        Ok(Progress::Tended(match stored {
            Some(stored) => {
                watch.due_action(stored.approval().clone(), &zone_of(stored.approval()))
            }
            None => DueAction::Retire,
        }))
    }

    /// The result goes through the guard and the match, as anyone's SQL would.
    pub(super) async fn fill_dates(&self, checker: &Checker<'_>) -> Result<Progress> {
        let (watch, stored) = self.kept().await?;
        let Some(approval) = stored.as_ref().map(StoredApproval::approval) else {
            return Ok(Progress::Lapsed(MismatchReason::Revoked));
        };
        if self.bot.channels.get(&approval.channel) != Some(&approval.database) {
            return Ok(Progress::Lapsed(MismatchReason::DatabaseMoved));
        }
        let due_ms = watch.run.context("no run is due")?.due_ms;
        let sql = sql_on(due_ms, approval, &checker.schema.guard)?;
        let mut draft = match checker
            .check(&sql, Origin::Scheduled, Rationale::default())
            .await
        {
            Progress::Drafted(draft) => draft,
            failure => return Ok(failure),
        };
        draft.identity = identity_of(&draft.sql, &checker.schema).ok();
        let approval = self.bot.bound_approval(approval).await?;
        Ok(match self.cover(&approval, &draft).await {
            Ok(cover) => Progress::Covered {
                draft,
                covers: vec![cover],
            },
            Err(mismatch) => Progress::Lapsed(mismatch),
        })
    }

    pub(super) async fn judge(
        &self,
        rows: Rows,
        result_shape: ResultShape,
        duration_ms: u64,
    ) -> Result<Progress> {
        let (watch, Some(stored)) = self.kept().await? else {
            return Ok(Progress::Lapsed(MismatchReason::Revoked));
        };
        let condition = stored
            .approval()
            .schedule
            .as_ref()
            .and_then(|schedule| schedule.condition.clone());
        // A comparison could give away a result that an approver had discarded.
        let compares = !self.bot.rules(&self.turn.database).preview;
        let earlier = stored
            .snapshot
            .and_then(|text| serde_json::from_str::<Snapshot>(&text).ok());
        let was_holding = watch.is_holding;
        let bytes = rows.bytes();
        let judge = move || {
            let mut finding = RunFinding {
                holds: None,
                remark: None,
                snapshot: None,
            };
            if let Some(condition) = condition {
                let holds = match condition.holds(&rows) {
                    Ok(holds) => holds,
                    Err(reason) => return Ok(Progress::RunFailed(reason)),
                };
                finding.holds = Some(holds);
                finding.remark = (holds != was_holding).then(|| render::verdict(&condition, holds));
            } else if compares {
                let (snapshot, change) = render::compare(&rows, &result_shape, earlier.as_ref());
                finding.snapshot = Some(serde_json::to_string(&snapshot)?);
                finding.remark = change;
            }
            Ok(Progress::Checked {
                rows: rows.pack(),
                duration_ms,
                finding,
            })
        };
        offload_if_large(bytes, judge).await
    }

    async fn kept(&self) -> Result<(&Watch, Option<StoredApproval>)> {
        let watch = self.turn.watch.as_ref().context("the turn is no keeper")?;
        Ok((watch, self.bot.store.approval(&watch.approval).await?))
    }
}

/// The zone of its schedule. UTC stands in for none, and for one that this machine does not know.
pub(super) fn zone_of(approval: &StandingApproval) -> TimeZone {
    let named = approval
        .schedule
        .as_ref()
        .and_then(|schedule| TimeZone::get(&schedule.zone).ok());
    named.unwrap_or(TimeZone::UTC)
}

/// Its SQL, with the dates of a run at this time.
pub(super) fn sql_on(at_ms: i64, approval: &StandingApproval, guard: &Guard) -> Result<String> {
    let Some(schedule) = &approval.schedule else {
        return Ok(approval.sql.clone());
    };
    let day = zone_of(approval)
        .to_datetime(Timestamp::from_millisecond(at_ms)?)
        .date();
    let literals = schedule.literals_on(day, &approval.identity.template);
    let sql = literals.and_then(|literals| guard.with_literals(&approval.sql, &literals));
    sql.context("cannot fill in a schedule's dates")
}
