//! The lessons that approvers have agreed to.

use anyhow::Result;

use super::engine::statement::{Statement, sql};
use super::{ProfileId, Store, profiles};
use crate::turn::lesson::{Lesson, Standing};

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

    /// Gives another store the lessons of one database, and the values read under them.
    pub async fn lend_lessons(&self, database: &str, borrower: &Self) -> Result<()> {
        for standing in self.standings(database).await? {
            borrower.engine.write(insert(database, &standing)?).await?;
        }
        for stored in self.profiles(database).await? {
            borrower
                .keep_profile(database, stored.id, &stored.profile)
                .await?;
        }
        Ok(())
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

/// Any values that were read under it go with it.
pub(super) fn delete(database: &str, standing: &Standing) -> Vec<Statement> {
    let mut deletes = vec![sql!(
        "DELETE FROM countersign_standing WHERE warehouse = $1 AND id = $2",
        database,
        standing.id.as_str()
    )];
    if let Lesson::Columns(allowed) = &standing.lesson {
        for column in &allowed.columns {
            let id = ProfileId::new(database, &allowed.target, column, allowed.leave);
            deletes.push(profiles::delete(id));
        }
    }
    deletes
}
