//! A keeper's steps: it looks at what is due, fills in a run's dates, and judges the run's rows.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::checker::Checker;
use super::step::Step;
use crate::bot::identity_of;
use crate::guard::Guard;
use crate::render::{self, Snapshot};
use crate::runtime::offload_if_large;
use crate::sql::outline::Outline;
use crate::sql::rows::Rows;
use crate::store::StoredAllowance;
use crate::turn::allowance::{Allowance, Lapse};
use crate::turn::bulletin::RunFinding;
use crate::turn::watch::{Duty, Watch};
use crate::turn::{Origin, Progress, Rationale};

impl Step {
    pub(super) async fn tend(&self) -> Result<Progress> {
        let (watch, stored) = self.kept().await?;
        Ok(Progress::Tended(match stored {
            Some(stored) => watch.duty(stored.allowance().clone(), &zone_of(stored.allowance())),
            None => Duty::Retire,
        }))
    }

    /// The result goes through the guard and the match, as anyone's SQL would.
    pub(super) async fn fill_dates(&self, checker: &Checker<'_>) -> Result<Progress> {
        let (watch, stored) = self.kept().await?;
        let Some(allowance) = stored.as_ref().map(StoredAllowance::allowance) else {
            return Ok(Progress::Lapsed(Lapse::Revoked));
        };
        if self.bot.channels.get(&allowance.channel) != Some(&allowance.database) {
            return Ok(Progress::Lapsed(Lapse::DatabaseMoved));
        }
        let due_ms = watch.run.context("no run is due")?.due_ms;
        let sql = sql_on(due_ms, allowance, &checker.schema.guard)?;
        let mut draft = match checker
            .check(&sql, Origin::Scheduled, Rationale::default())
            .await
        {
            Progress::Drafted(draft) => draft,
            failure => return Ok(failure),
        };
        draft.identity = identity_of(&draft.sql, &checker.schema).ok();
        let allowance = self.bot.bound_allowance(allowance).await?;
        Ok(match self.cover(&allowance, &draft).await {
            Ok(cover) => Progress::Covered {
                draft,
                covers: vec![cover],
            },
            Err(lapse) => Progress::Lapsed(lapse),
        })
    }

    pub(super) async fn judge(
        &self,
        rows: Rows,
        outline: Outline,
        duration_ms: u64,
    ) -> Result<Progress> {
        let (watch, Some(stored)) = self.kept().await? else {
            return Ok(Progress::Lapsed(Lapse::Revoked));
        };
        let condition = stored
            .allowance()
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
                let (snapshot, change) = render::compare(&rows, &outline, earlier.as_ref());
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

    async fn kept(&self) -> Result<(&Watch, Option<StoredAllowance>)> {
        let watch = self.turn.watch.as_ref().context("the turn is no keeper")?;
        Ok((watch, self.bot.store.allowance(&watch.allowance).await?))
    }
}

/// The zone of its schedule. UTC stands in for none, and for one that this machine does not know.
pub(super) fn zone_of(allowance: &Allowance) -> TimeZone {
    let named = allowance
        .schedule
        .as_ref()
        .and_then(|schedule| TimeZone::get(&schedule.zone).ok());
    named.unwrap_or(TimeZone::UTC)
}

/// Its SQL, with the dates of a run at this time.
pub(super) fn sql_on(at_ms: i64, allowance: &Allowance, guard: &Guard) -> Result<String> {
    let Some(schedule) = &allowance.schedule else {
        return Ok(allowance.sql.clone());
    };
    let day = zone_of(allowance)
        .to_datetime(Timestamp::from_millisecond(at_ms)?)
        .date();
    let literals = schedule.literals_on(day, &allowance.identity.template);
    let sql = literals.and_then(|literals| guard.with_literals(&allowance.sql, &literals));
    sql.context("cannot fill in a schedule's dates")
}
