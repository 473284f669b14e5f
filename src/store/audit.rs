//! Reads the audit. Entries are only ever written by [`super::thread`].

use anyhow::Result;
use sqlx::Row;

use super::{Store, from_json};
use crate::audit::{Entry, Head};
use crate::ids::{ThreadId, TurnId};

const PAGE: i64 = 2000;

impl Store {
    /// Visits every entry, thread by thread and in order within each, holding a page at a time.
    ///
    /// # Errors
    /// Fails when the store or `visit` does.
    pub async fn walk_audit(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let (mut thread, mut seq) = (String::new(), i64::MIN);
        loop {
            let sql =
                "SELECT * FROM countersign_audit WHERE (thread_id, seq) > ($1, $2) ORDER BY thread_id, seq LIMIT $3";
            let rows = sqlx::query(sql).bind(&thread).bind(seq).bind(PAGE).fetch_all(&self.pool).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            (thread, seq) = (last.try_get("thread_id")?, last.try_get("seq")?);
            for row in &rows {
                visit(Entry {
                    thread: ThreadId(row.try_get("thread_id")?),
                    seq: row.try_get("seq")?,
                    turn: TurnId(row.try_get("turn_id")?),
                    at_ms: row.try_get("at_ms")?,
                    actor: row.try_get("actor")?,
                    action: row.try_get("action")?,
                    // Damage here is for the hash to report, with its place.
                    detail: from_json(row, "detail").unwrap_or_default(),
                    hash: row.try_get("hash")?,
                })?;
            }
        }
    }

    /// Where each thread's row says that its chain ends.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn audit_heads(&self) -> Result<Vec<(ThreadId, Head)>> {
        let rows =
            sqlx::query("SELECT id, audit_seq, audit_hash FROM countersign_threads").fetch_all(&self.pool).await?;
        rows.iter()
            .map(|row| Ok((ThreadId(row.try_get(0)?), Head { seq: row.try_get(1)?, hash: row.try_get(2)? })))
            .collect()
    }
}
