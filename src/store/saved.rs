//! Queries that an approver saved from an answer.

use anyhow::Result;

use super::Store;
use super::engine::{Returned, Statement, sql};
use crate::ids::digest;

#[derive(Clone, Debug, PartialEq)]
pub struct SavedQuery {
    pub question: String,
    pub sql: String,
    /// What removes it. A query from the knowledge file has none.
    pub id: Option<String>,
}

impl SavedQuery {
    /// Two questions are the same if they differ only in letter case, spacing or the closing mark.
    pub fn normalize(question: &str) -> String {
        let words: Vec<&str> =
            question.trim_end_matches(['?', '.', '!', '？', '。', ' ', '\n']).split_whitespace().collect();
        words.join(" ").to_lowercase()
    }
}

impl Store {
    /// Newest first.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn saved_queries(&self, database: &str) -> Result<Vec<SavedQuery>> {
        let saved = sql!(
            "SELECT question, query, id FROM countersign_saved WHERE warehouse = $1 ORDER BY saved_ms DESC",
            database
        );
        let saved = self.engine.read(saved, Returned::rows).await?;
        Ok(saved.into_iter().map(|(question, sql, id)| SavedQuery { question, sql, id }).collect())
    }
}

/// Saving a question again replaces its query.
pub(super) fn insert(database: &str, question: &str, sql: &str, now_ms: i64) -> Statement {
    sql!(
        "INSERT INTO countersign_saved VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET query = excluded.query, saved_ms = excluded.saved_ms",
        digest([database, &SavedQuery::normalize(question)])[..12],
        database,
        question,
        sql,
        now_ms
    )
}

pub(super) fn delete(database: &str, id: &str) -> Statement {
    sql!("DELETE FROM countersign_saved WHERE warehouse = $1 AND id = $2", database, id)
}
