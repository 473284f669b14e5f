//! Lets the database narrow down which threads of the audit need reading.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::ThreadId;
use crate::job::audit::{AuditAction, BOT, Entry};

/// Past this many threads, reading the whole audit in pages is quicker than reading each.
const MAX_CANDIDATES: usize = 20_000;

/// Something that a thread's entries must show. Text is matched as a part, in any letter case.
pub enum AuditClue {
    Thread(String),
    /// A turn that has not ended.
    OpenTurn,
    /// The id or the name of someone who acted.
    Person(String),
    /// Text in the detail of an entry with this action.
    Detail(AuditAction, String),
    AskedBetween {
        since_ms: i64,
        until_ms: i64,
    },
}

#[derive(Deserialize)]
struct RunDetail {
    #[serde(default)]
    tables: Vec<String>,
}

impl Store {
    /// How many of the latest runs have named each table, on any database. A schedule's do not count.
    pub async fn table_uses(&self) -> Result<HashMap<String, u32>> {
        let select = sql!(
            "SELECT detail AS body FROM (
                 SELECT thread_id, detail FROM countersign_audit WHERE action = 'run_started'
                 ORDER BY at_ms DESC LIMIT 2000) AS latest
             WHERE thread_id NOT LIKE '%:keeper:%'"
        );
        let mut uses = HashMap::new();
        for run in self.engine.read(select).await?.bodies::<RunDetail>()? {
            for table in run.tables {
                *uses.entry(table).or_default() += 1;
            }
        }
        Ok(uses)
    }

    /// Like [`Self::walk_audit`], but may skip threads that lack the clue. It may also visit
    /// others, so the caller still judges what it gets.
    pub async fn walk_audit_with(
        &self,
        clue: Option<AuditClue>,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let Some(clue) = clue else {
            return self.walk_audit(visit).await;
        };
        let candidates = self.engine.read(clue.select()).await?;
        if candidates.count() > MAX_CANDIDATES {
            return self.walk_audit(visit).await;
        }
        let mut threads: Vec<ThreadId> = candidates.column("thread_id")?;
        threads.sort();
        threads.dedup();
        for thread in threads {
            self.walk_audit_of(&thread, &mut visit).await?;
        }
        Ok(())
    }
}

impl AuditClue {
    /// DISTINCT is left to the caller: with it, SQLite reads the table through its index, which is
    /// slower.
    fn select(self) -> Statement {
        let limit = MAX_CANDIDATES as i64 + 1;
        match self {
            Self::Thread(thread) => {
                sql!(
                    "SELECT thread_id FROM countersign_audit WHERE thread_id = $1 LIMIT 1",
                    thread
                )
            }
            Self::OpenTurn => sql!(
                "SELECT id AS thread_id FROM countersign_threads WHERE due_ms IS NOT NULL LIMIT $1",
                limit
            ),
            Self::Person(person) => sql!(
                "SELECT thread_id FROM countersign_audit
                 WHERE (actor <> $1 OR lower($1) LIKE lower($2))
                   AND (lower(actor) LIKE lower($2) OR lower(detail) LIKE lower($2))
                 LIMIT $3",
                BOT,
                containing(&person),
                limit
            ),
            Self::Detail(action, text) => sql!(
                "SELECT thread_id FROM countersign_audit
                 WHERE action = $1 AND lower(detail) LIKE lower($2) LIMIT $3",
                action.name(),
                containing(&text),
                limit
            ),
            Self::AskedBetween { since_ms, until_ms } => sql!(
                "SELECT thread_id FROM countersign_audit
                 WHERE at_ms >= $1 AND at_ms < $2 AND action IN ($3, $4) LIMIT $5",
                since_ms,
                until_ms,
                AuditAction::Asked.name(),
                AuditAction::RunStarted.name(),
                limit
            ),
        }
    }
}

/// A pattern for LIKE. What JSON or LIKE would spell in another way matches anything.
fn containing(text: &str) -> String {
    let is_escaped = |c: char| c == '"' || c == '\\' || c.is_control();
    format!("%{}%", text.replace(is_escaped, "%"))
}
