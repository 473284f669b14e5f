//! Follow-up grants.
//!
//! Invariant: a run under one starts in a transaction that takes one of its queries, and so locks its
//! row. Ending one deletes that row. So no run starts after its end, or past its count, on any replica.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Json;
use super::engine::statement::{Statement, sql};
use crate::ids::ApprovalId;
use crate::job::grant::{GRANT_QUERIES, Grant, HeldGrant, Holder};

/// For this long after its time has run out, a grant is still found, so that a card can say so.
pub(super) const REMEMBERED_MS: i64 = 3600 * 1000;

#[derive(Deserialize)]
struct GrantRow {
    body: Json<Grant>,
    queries_left: u32,
}

impl Store {
    /// The holder's grant, which may have run out. One that was revoked is gone.
    pub async fn grant_of(&self, holder: &Holder) -> Result<Option<HeldGrant>> {
        let select = sql!(
            "SELECT body, queries_left FROM countersign_grants
             WHERE holder = $1 AND ends_ms > {now} - $2",
            holder.key(),
            REMEMBERED_MS
        );
        let row: Option<GrantRow> = self.engine.read(select).await?.optional()?;
        Ok(row.map(HeldGrant::from))
    }

    /// A database's grants under which a query can still run, with the first to end first.
    pub async fn live_grants(&self, database: &str) -> Result<Vec<HeldGrant>> {
        let select = sql!(
            "SELECT body, queries_left FROM countersign_grants
             WHERE warehouse = $1 AND ends_ms > {now} AND queries_left > 0 ORDER BY ends_ms",
            database
        );
        let rows: Vec<GrantRow> = self.engine.read(select).await?.all()?;
        Ok(rows.into_iter().map(HeldGrant::from).collect())
    }

    /// Stores a grant with no card and no audit entry, in the store that `eval` throws away.
    pub async fn lend_grant(&self, grant: &Grant) -> Result<()> {
        self.engine.write(upsert(grant)?).await.map(drop)
    }

    pub(super) async fn prune_grants(&self) -> Result<()> {
        let delete = sql!(
            "DELETE FROM countersign_grants WHERE ends_ms <= {now} - $1",
            REMEMBERED_MS
        );
        self.engine.write(delete).await.map(drop)
    }
}

impl From<GrantRow> for HeldGrant {
    fn from(row: GrantRow) -> Self {
        Self {
            grant: row.body.0,
            queries_left: row.queries_left,
        }
    }
}

pub(super) fn upsert(grant: &Grant) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO countersign_grants (holder, id, warehouse, ends_ms, queries_left, body)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (holder) DO UPDATE SET id = excluded.id, ends_ms = excluded.ends_ms,
             queries_left = excluded.queries_left, body = excluded.body",
        grant.holder.key(),
        grant.id.as_str(),
        grant.holder.database.as_str(),
        grant.ends_ms,
        i64::from(GRANT_QUERIES),
        serde_json::to_string(grant)?
    ))
}

/// Returns a row unless the grant has been ended or replaced, or has no time or no query left.
pub(super) fn take_query(grant: &Grant) -> Statement {
    sql!(
        "UPDATE countersign_grants SET queries_left = queries_left - 1
         WHERE holder = $1 AND id = $2 AND ends_ms > {now} AND queries_left > 0 RETURNING id",
        grant.holder.key(),
        grant.id.as_str()
    )
}

pub(super) fn delete_of(holder: &Holder) -> Statement {
    sql!(
        "DELETE FROM countersign_grants WHERE holder = $1",
        holder.key()
    )
}

pub(super) fn delete(id: &ApprovalId) -> Statement {
    sql!("DELETE FROM countersign_grants WHERE id = $1", id.as_str())
}
