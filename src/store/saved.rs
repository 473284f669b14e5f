//! Queries that an approver saved from an answer, and the disputes of them.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Json;
use super::engine::statement::{Statement, sql};
use crate::ids::digest;
use crate::job::audience::{Audience, ByAudience};
use crate::job::knowledge::ENTRY_ID_DIGITS;
use crate::job::saving::{Saving, normalize_question};

/// A question, and SQL that an approver has found to answer it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedQuery {
    pub question: String,
    pub sql: String,
    /// What the SQL does, in a sentence. It may be empty.
    pub explanation: String,
    /// What removes it. A query from the knowledge file has none.
    pub id: Option<String>,
    /// Who has marked its answer as wrong, and why, if anyone has since it was saved.
    pub dispute: Option<String>,
    /// Whether it serves only the place where it was saved.
    pub is_private: bool,
}

/// Word that a saved query's answer is wrong. It has an audience of its own.
pub struct Dispute {
    pub saved_id: String,
    pub note: String,
}

#[derive(Deserialize)]
struct SavedRow {
    id: String,
    question: String,
    query: String,
    explanation: String,
    audience: Json<Audience>,
}

#[derive(Deserialize)]
struct DisputeRow {
    saved_id: String,
    note: String,
    audience: Json<Audience>,
}

impl Store {
    /// A database's saved queries, newest first, without their disputes.
    pub async fn saved_queries(&self, database: &str) -> Result<ByAudience<Vec<SavedQuery>>> {
        let select = sql!(
            "SELECT id, question, query, explanation, audience FROM countersign_saved
             WHERE warehouse = $1 AND audience <> '' ORDER BY saved_ms DESC",
            database
        );
        let with_audience = |row: SavedRow| {
            let query = SavedQuery {
                question: row.question,
                sql: row.query,
                explanation: row.explanation,
                id: Some(row.id),
                dispute: None,
                is_private: row.audience.0.is_private(),
            };
            (row.audience.0, query)
        };
        let rows = self.engine.read(select).await?.all()?;
        Ok(rows.into_iter().map(with_audience).collect())
    }

    pub async fn disputes(&self, database: &str) -> Result<ByAudience<Vec<Dispute>>> {
        let select = sql!(
            "SELECT saved_id, note, disputes.audience FROM countersign_disputes AS disputes
             JOIN countersign_saved AS saved ON saved.id = saved_id
             WHERE warehouse = $1 AND disputes.audience <> ''",
            database
        );
        let with_audience = |row: DisputeRow| {
            let dispute = Dispute {
                saved_id: row.saved_id,
                note: row.note,
            };
            (row.audience.0, dispute)
        };
        let rows = self.engine.read(select).await?.all()?;
        Ok(rows.into_iter().map(with_audience).collect())
    }
}

/// Saving a question again, for the same audience, replaces its query and ends its disputes.
pub(super) fn insert(
    database: &str,
    saving: Saving,
    audience: &Audience,
    now_ms: i64,
) -> Vec<Statement> {
    let id = saving.id(database, audience);
    // Up to store format 5, an id did not depend on the audience.
    let old_id = digest([database, &normalize_question(&saving.question)]);
    vec![
        sql!(
            "DELETE FROM countersign_saved WHERE id = $1 AND audience = $2",
            &old_id[..ENTRY_ID_DIGITS],
            audience
        ),
        sql!(
            "INSERT INTO countersign_saved
                 (id, warehouse, question, query, explanation, saved_ms, audience)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (id) DO UPDATE SET question = excluded.question, query = excluded.query,
                 explanation = excluded.explanation, saved_ms = excluded.saved_ms",
            id.as_str(),
            database,
            saving.question,
            saving.sql,
            saving.explanation,
            now_ms,
            audience
        ),
        delete_disputes(&id),
    ]
}

/// Saves a private query for everyone. The private entry goes, unless it has other SQL by now.
pub(super) fn share(database: &str, saving: Saving, id: &str, now_ms: i64) -> Vec<Statement> {
    let mut writes = vec![sql!(
        "DELETE FROM countersign_saved WHERE id = $1 AND query = $2",
        id,
        saving.sql.as_str()
    )];
    writes.extend(insert(database, saving, &Audience::Everyone, now_ms));
    writes
}

/// The query's time moves on, by which every replica sees the change.
pub(super) fn dispute(
    database: &str,
    query: &str,
    note: String,
    audience: &Audience,
) -> Vec<Statement> {
    vec![
        sql!(
            "INSERT INTO countersign_disputes (saved_id, audience, note)
             SELECT id, $3, $4 FROM countersign_saved WHERE warehouse = $1 AND query = $2
             ON CONFLICT (saved_id, audience) DO UPDATE SET note = excluded.note",
            database,
            query,
            audience,
            note
        ),
        sql!(
            "UPDATE countersign_saved SET saved_ms = saved_ms + 1
             WHERE warehouse = $1 AND query = $2",
            database,
            query
        ),
    ]
}

pub(super) fn delete(database: &str, id: &str) -> Vec<Statement> {
    let delete = sql!(
        "DELETE FROM countersign_saved WHERE warehouse = $1 AND id = $2",
        database,
        id
    );
    vec![delete, delete_disputes(id)]
}

/// Those of this id, and those whose query is gone.
fn delete_disputes(id: &str) -> Statement {
    sql!(
        "DELETE FROM countersign_disputes WHERE saved_id = $1
             OR NOT EXISTS (SELECT 1 FROM countersign_saved WHERE id = saved_id)",
        id
    )
}
