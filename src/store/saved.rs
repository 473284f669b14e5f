//! Queries that an approver saved from an answer.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::digest;
use crate::turn::Saving;
use crate::turn::lesson::ENTRY_ID_DIGITS;

/// A question, and SQL that an approver has found to answer it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct SavedQuery {
    pub question: String,
    pub sql: String,
    /// What the SQL does, in a sentence. It may be empty.
    pub explanation: String,
    /// What removes it. A query from the knowledge file has none.
    pub id: Option<String>,
    /// Who has marked its answer as wrong, and why, if anyone has since it was saved.
    pub dispute: Option<String>,
}

impl SavedQuery {
    /// Two questions are the same if they differ only in letter case, spacing or the closing mark.
    pub fn normalize(question: &str) -> String {
        let words: Vec<&str> = question
            .trim_end_matches(['?', '.', '!', '？', '。', ' ', '\n'])
            .split_whitespace()
            .collect();
        words.join(" ").to_lowercase()
    }
}

impl Store {
    /// A database's saved queries, newest first.
    pub async fn saved_queries(&self, database: &str) -> Result<Vec<SavedQuery>> {
        let select = sql!(
            "SELECT question, query AS sql, explanation, id, dispute FROM countersign_saved
             WHERE warehouse = $1 ORDER BY saved_ms DESC",
            database
        );
        self.engine.read(select).await?.all()
    }
}

/// Saving a question again replaces its query.
pub(super) fn insert(database: &str, saving: Saving, now_ms: i64) -> Statement {
    let id = digest([database, &SavedQuery::normalize(&saving.question)]);
    sql!(
        "INSERT INTO countersign_saved (id, warehouse, question, query, explanation, saved_ms)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (id) DO UPDATE SET query = excluded.query,
             explanation = excluded.explanation, saved_ms = excluded.saved_ms, dispute = NULL",
        &id[..ENTRY_ID_DIGITS],
        database,
        saving.question,
        saving.sql,
        saving.explanation,
        now_ms
    )
}

/// Its time moves on, by which every replica sees the change.
pub(super) fn dispute(database: &str, query: String, dispute: String) -> Statement {
    sql!(
        "UPDATE countersign_saved SET dispute = $3, saved_ms = saved_ms + 1
         WHERE warehouse = $1 AND query = $2",
        database,
        query,
        dispute
    )
}

pub(super) fn delete(database: &str, id: &str) -> Statement {
    sql!(
        "DELETE FROM countersign_saved WHERE warehouse = $1 AND id = $2",
        database,
        id
    )
}
