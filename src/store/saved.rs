//! Queries that an approver saved from an answer.

use anyhow::Result;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, Row};

use super::Store;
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
        let sql = "SELECT id, question, query FROM countersign_saved WHERE warehouse = $1 ORDER BY saved_ms DESC";
        let rows = sqlx::query(sql).bind(database).fetch_all(&self.pool).await?;
        rows.iter()
            .map(|row| Ok(SavedQuery { id: Some(row.try_get(0)?), question: row.try_get(1)?, sql: row.try_get(2)? }))
            .collect()
    }
}

/// Saving a question again replaces its query.
pub(super) fn insert(database: &str, question: &str, sql: String, now_ms: i64) -> Query<'static, Any, AnyArguments> {
    sqlx::query(
        "INSERT INTO countersign_saved VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET query = excluded.query, saved_ms = excluded.saved_ms",
    )
    .bind(digest([database, &SavedQuery::normalize(question)])[..12].to_owned())
    .bind(database.to_owned())
    .bind(question.to_owned())
    .bind(sql)
    .bind(now_ms)
}

pub(super) fn delete(database: &str, id: &str) -> Query<'static, Any, AnyArguments> {
    sqlx::query("DELETE FROM countersign_saved WHERE warehouse = $1 AND id = $2")
        .bind(database.to_owned())
        .bind(id.to_owned())
}
