//! The lessons that approvers have agreed to.

use anyhow::Result;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::turn::lesson::Standing;

impl Store {
    /// What stands for a database, newest first.
    pub async fn standings(&self, database: &str) -> Result<Vec<Standing>> {
        let select = sql!(
            "SELECT body FROM countersign_standing
             WHERE warehouse = $1 ORDER BY given_ms DESC, id",
            database
        );
        self.engine.read(select).await?.bodies()
    }
}

/// Agreeing to the same lesson again changes only who gave it, and when.
pub(super) fn insert(database: &str, standing: &Standing) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO countersign_standing (id, warehouse, given_ms, body) VALUES ($1, $2, $3, $4)
         ON CONFLICT (id) DO UPDATE SET given_ms = excluded.given_ms, body = excluded.body",
        standing.id.as_str(),
        database,
        standing.given_ms,
        serde_json::to_string(standing)?
    ))
}

pub(super) fn delete(database: &str, standing: &Standing) -> Statement {
    sql!(
        "DELETE FROM countersign_standing WHERE warehouse = $1 AND id = $2",
        database,
        standing.id.as_str()
    )
}
