//! Standing approvals and schedules.
//!
//! Invariant: a run under one starts in a transaction that locks its row, and revoking one deletes
//! that row. So one of the two comes first, and no run starts after a revocation.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use crate::ids::{ApprovalId, ChannelId};
use crate::job::Job;
use crate::job::approval::StandingApproval;
use crate::job::audience::{Audience, ByAudience, Reader};
use crate::job::change::Renewed;
use crate::job::schedule::job::CLOCK_SLACK_MS;
use crate::job::turn::Turn;

/// Matches the JSON of a standing approval that has a digest of store format 5. Within a text, each
/// quote is escaped.
const RELEASED_BASIS: &str = r#"%,"basis":"%"#;

/// Which approvals a list holds. The variants' names are stored.
#[derive(Clone, Copy, PartialEq, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum ApprovalKind {
    Standing,
    Schedule,
}

/// A standing approval or a schedule, with what its row holds beside it.
#[derive(Deserialize)]
pub struct StoredApproval {
    body: Json<StandingApproval>,
    audience: Json<Audience>,
    pub uses: i64,
    pub used_ms: Option<i64>,
    pub snapshot: Option<String>,
}

/// A standing approval that is left as JSON.
#[derive(Deserialize)]
struct UnreadApproval {
    body: String,
    audience: Json<Audience>,
}

#[derive(Deserialize)]
struct IdRow {
    id: ApprovalId,
}

impl Store {
    /// One standing approval, unless it has been revoked. It is for running or ending that, and may
    /// be shown only through [`StoredApproval::shown_to`].
    pub async fn approval(&self, id: &ApprovalId) -> Result<Option<StoredApproval>> {
        let select = sql!(
            "SELECT body, audience, uses, used_ms, snapshot FROM countersign_allowances
             WHERE id = $1",
            id.as_str()
        );
        self.engine.read(select).await?.optional()
    }

    /// A database's standing approvals, newest first. They are left as JSON, as there may be many.
    pub async fn standing_approvals(&self, database: &str) -> Result<ByAudience<Vec<String>>> {
        let select = sql!(
            "SELECT body, audience FROM countersign_allowances
             WHERE warehouse = $1 AND kind = 'standing' AND audience <> '' ORDER BY given_ms DESC",
            database
        );
        let rows: Vec<UnreadApproval> = self.engine.read(select).await?.all()?;
        Ok(rows
            .into_iter()
            .map(|row| (row.audience.0, row.body))
            .collect())
    }

    /// Up to `most` of a channel's that the reader may see and that have not ended, with the last
    /// to be given or used first. It also gives how many of those there are in all.
    pub async fn approvals_in(
        &self,
        channel: &ChannelId,
        reader: &Reader,
        database: &str,
        kind: ApprovalKind,
        most: u32,
    ) -> Result<(Vec<StoredApproval>, u64)> {
        let mut listed: Vec<StoredApproval> = Vec::new();
        let mut all = 0;
        for audience in reader.audiences() {
            let select = sql!(
                "SELECT body, audience, uses, used_ms, CAST(NULL AS TEXT) AS snapshot
                 FROM countersign_allowances
                 WHERE channel = $1 AND warehouse = $2 AND kind = $3 AND audience = $4
                     AND ends_ms > {now}
                 ORDER BY coalesce(used_ms, given_ms) DESC LIMIT $5",
                channel.as_str(),
                database,
                kind.as_ref(),
                &audience,
                i64::from(most)
            );
            listed.extend(self.engine.read(select).await?.all()?);
            let count = sql!(
                "SELECT count(*) AS count FROM countersign_allowances
                 WHERE channel = $1 AND warehouse = $2 AND kind = $3 AND audience = $4
                     AND ends_ms > {now}",
                channel.as_str(),
                database,
                kind.as_ref(),
                &audience
            );
            all += self.count(count).await?.unsigned_abs();
        }
        listed.sort_by_key(|own| Reverse(own.used_ms.unwrap_or(own.body.0.given_ms)));
        listed.truncate(most as usize);
        Ok((listed, all))
    }

    /// A database's standing approvals that may still have the digest of store format 5.
    pub async fn approvals_with_released_basis(
        &self,
        database: &str,
    ) -> Result<Vec<StandingApproval>> {
        let select = sql!(
            "SELECT body FROM countersign_allowances WHERE warehouse = $1 AND body LIKE $2",
            database,
            RELEASED_BASIS
        );
        self.engine.read(select).await?.bodies()
    }

    /// Stores those with their new digests, unless another replica has been quicker.
    pub async fn rebind_approvals(&self, approvals: Vec<StandingApproval>) -> Result<()> {
        let mut writes = Vec::new();
        for approval in &approvals {
            writes.push(sql!(
                "UPDATE countersign_allowances SET body = $1 WHERE id = $2 AND body LIKE $3",
                serde_json::to_string(approval)?,
                approval.id.as_str(),
                RELEASED_BASIS
            ));
        }
        self.engine
            .transact(Urgency::Routine, [], move |[]: [Returned; 0]| {
                Ok(((), writes))
            })
            .await
    }

    /// Wakes each schedule whose last run lies in the future, as it does once a clock that was ahead
    /// has been set right. It would otherwise rest until that clock's next due time.
    pub async fn wake_schedules_from_the_future(&self) -> Result<()> {
        let select = sql!(
            "SELECT id FROM countersign_allowances WHERE used_ms > {now} + $1 AND kind = 'schedule'",
            CLOCK_SLACK_MS
        );
        for IdRow { id } in self.engine.read(select).await?.all()? {
            self.wake_schedule(&id).await?;
            let update = "UPDATE countersign_allowances SET used_ms = {now} WHERE id = $1";
            self.engine.write(sql!(update, id.as_str())).await?;
        }
        Ok(())
    }

    /// Has the job of a standing approval look at that again.
    pub(super) async fn wake_schedule(&self, id: &ApprovalId) -> Result<()> {
        if let Some(job) = self.job(&id.job_id()).await? {
            self.change_job(job.turn(), Job::wake).await?;
        }
        Ok(())
    }

    /// How many of a channel's have not ended, those of its private threads too.
    pub async fn count_approvals(
        &self,
        channel: &ChannelId,
        database: &str,
        kind: ApprovalKind,
    ) -> Result<i64> {
        self.count(count(channel, database, kind)).await
    }
}

impl StoredApproval {
    pub fn approval(&self) -> &StandingApproval {
        &self.body.0
    }

    pub(super) fn into_renewed(self) -> Renewed {
        Renewed {
            approval: self.body.0,
            audience: self.audience.0,
            snapshot: self.snapshot,
        }
    }

    /// The approval, if it is of the turn's channel and database, and may be shown to its reader.
    pub fn shown_to(self, turn: &Turn, reader: &Reader) -> Option<StandingApproval> {
        let approval = self.body.0;
        let is_at_home = approval.database == turn.database
            && turn.approval_channel().as_ref() == Some(&approval.channel);
        (is_at_home && reader.is_in(&self.audience.0)).then_some(approval)
    }
}

/// Selects one as a [`StoredApproval`], and locks its row.
pub(super) fn lock(id: &ApprovalId) -> Statement {
    sql!(
        "SELECT body, audience, uses, used_ms, snapshot FROM countersign_allowances \
         WHERE id = $1 {for_update}",
        id.as_str()
    )
}

/// Returns a row unless it has been revoked, or has ended. Every try at one `run` is the same use.
pub(super) fn count_use(id: &ApprovalId, run: String) -> Statement {
    sql!(
        "UPDATE countersign_allowances
             SET uses = uses + CASE WHEN used_by = $2 THEN 0 ELSE 1 END, used_by = $2, used_ms = \
                 {now}
             WHERE id = $1 AND ends_ms > {now} RETURNING id",
        id.as_str(),
        run
    )
}

pub(super) fn count(channel: &ChannelId, database: &str, kind: ApprovalKind) -> Statement {
    sql!(
        "SELECT count(*) AS count FROM countersign_allowances
         WHERE channel = $1 AND warehouse = $2 AND kind = $3 AND ends_ms > {now}",
        channel.as_str(),
        database,
        kind.as_ref()
    )
}

pub(super) fn insert(approval: &StandingApproval, audience: &Audience) -> Result<Statement> {
    let kind = approval
        .schedule
        .as_ref()
        .map_or(ApprovalKind::Standing, |_| ApprovalKind::Schedule);
    Ok(sql!(
        "INSERT INTO countersign_allowances (id, warehouse, channel, kind, given_ms, ends_ms, \
         uses, body, audience, format)
         VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8, 7)",
        approval.id.as_str(),
        approval.database.as_str(),
        approval.channel.as_str(),
        kind.as_ref(),
        approval.given_ms,
        approval.ends_ms,
        serde_json::to_string(approval)?,
        audience
    ))
}

pub(super) fn delete(id: &ApprovalId) -> Statement {
    sql!(
        "DELETE FROM countersign_allowances WHERE id = $1",
        id.as_str()
    )
    .erasing()
}

pub(super) fn replace_snapshot(id: &ApprovalId, snapshot: Option<String>) -> Statement {
    let replace = sql!(
        "UPDATE countersign_allowances SET snapshot = nullif($1, '') WHERE id = $2",
        snapshot.unwrap_or_default(),
        id.as_str()
    );
    replace.erasing()
}
