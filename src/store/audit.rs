//! The audit's rows. Entries are only ever written under their thread's lock.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::{ThreadId, TurnId};
use crate::job::audit::{Entry, Head};

/// How many entries are held in memory at a time.
const PAGE: i64 = 2000;

#[derive(Deserialize)]
struct EntryRow {
    thread_id: ThreadId,
    seq: i64,
    turn_id: TurnId,
    at_ms: i64,
    actor: String,
    action: String,
    detail: String,
    hash: String,
}

/// What a thread's row says of its chain.
#[derive(Deserialize)]
struct HeadRow {
    id: ThreadId,
    audit_seq: i64,
    audit_hash: String,
}

impl Store {
    /// Visits every entry, thread by thread and in order within each, holding a page at a time.
    pub async fn walk_audit(&self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut last_thread = String::new();
        let mut last_seq = i64::MIN;
        loop {
            let page = sql!(
                "SELECT thread_id, seq, turn_id, at_ms, actor, action, detail, hash
                 FROM countersign_audit
                 WHERE (thread_id, seq) > ($1, $2) ORDER BY thread_id, seq LIMIT $3",
                last_thread,
                last_seq,
                PAGE
            );
            let rows = self.engine.read(page).await?.all::<EntryRow>()?;
            let Some(last) = rows.last() else {
                return Ok(());
            };
            last_thread = last.thread_id.to_string();
            last_seq = last.seq;
            for row in rows {
                visit(row.into_entry())?;
            }
        }
    }

    /// As [`Self::walk_audit`], for one thread.
    pub(super) async fn walk_audit_of(
        &self,
        thread: &ThreadId,
        visit: &mut impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut last_seq = i64::MIN;
        loop {
            let page = sql!(
                "SELECT thread_id, seq, turn_id, at_ms, actor, action, detail, hash
                 FROM countersign_audit WHERE thread_id = $1 AND seq > $2 ORDER BY seq LIMIT $3",
                thread,
                last_seq,
                PAGE
            );
            let rows = self.engine.read(page).await?.all::<EntryRow>()?;
            let is_last_page = (rows.len() as i64) < PAGE;
            for row in rows {
                last_seq = row.seq;
                visit(row.into_entry())?;
            }
            if is_last_page {
                return Ok(());
            }
        }
    }

    /// The entries of the turn with this id, oldest first. A schedule's run and a client's call each
    /// have entries in two threads.
    pub async fn audit_of_turn(&self, turn: &str) -> Result<Vec<Entry>> {
        let select = sql!(
            "SELECT thread_id, seq, turn_id, at_ms, actor, action, detail, hash
             FROM countersign_audit WHERE turn_id = $1 ORDER BY at_ms, thread_id, seq",
            turn.to_lowercase()
        );
        let rows = self.engine.read(select).await?.all::<EntryRow>()?;
        Ok(rows.into_iter().map(EntryRow::into_entry).collect())
    }

    /// Where each thread's row says that its chain ends.
    pub async fn audit_heads(&self) -> Result<Vec<(ThreadId, Head)>> {
        let select = sql!("SELECT id, audit_seq, audit_hash FROM countersign_threads");
        let rows = self.engine.read(select).await?.all::<HeadRow>()?;
        let head = |row: HeadRow| {
            (
                row.id,
                Head {
                    seq: row.audit_seq,
                    hash: row.audit_hash,
                },
            )
        };
        Ok(rows.into_iter().map(head).collect())
    }
}

impl EntryRow {
    fn into_entry(self) -> Entry {
        Entry {
            thread: self.thread_id,
            seq: self.seq,
            turn: self.turn_id,
            at_ms: self.at_ms,
            actor: self.actor,
            action: self.action,
            // Damage here is for the hash to report, with its place.
            detail: serde_json::from_str(&self.detail).unwrap_or_default(),
            hash: self.hash,
        }
    }
}

pub(super) fn insert(entry: Entry) -> Statement {
    sql!(
        "INSERT INTO countersign_audit (thread_id, seq, turn_id, at_ms, actor, action, detail, hash)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        &entry.thread,
        entry.seq,
        &entry.turn,
        entry.at_ms,
        entry.actor,
        entry.action,
        entry.detail.to_string(),
        entry.hash
    )
}
