//! The facts that approvers have agreed to.

use anyhow::Result;
use serde::Deserialize;

use super::engine::returned::Json;
use super::engine::statement::{Statement, sql};
use super::{ProfileId, Store, profiles};
use crate::job::audience::{Audience, ByAudience, Reader};
use crate::job::knowledge::{ApprovedFact, KnowledgeEntry};

/// An approved fact, with the database that it is about.
#[derive(Deserialize)]
pub(super) struct FactRow {
    pub warehouse: String,
    pub body: Json<ApprovedFact>,
}

#[derive(Deserialize)]
struct AudienceRow {
    body: Json<ApprovedFact>,
    audience: Json<Audience>,
}

impl Store {
    /// A database's approved facts, newest first.
    pub async fn facts(&self, database: &str) -> Result<ByAudience<Vec<ApprovedFact>>> {
        let select = sql!(
            "SELECT body, audience FROM countersign_standing
             WHERE warehouse = $1 AND audience <> '' ORDER BY given_ms DESC, id",
            database
        );
        let with_audience = |row: AudienceRow| {
            let approved = ApprovedFact {
                is_private: row.audience.0.is_private(),
                ..row.body.0
            };
            (row.audience.0, approved)
        };
        let rows = self.engine.read(select).await?.all()?;
        Ok(rows.into_iter().map(with_audience).collect())
    }

    /// Gives another store the approved facts that serve everyone on one database, and the values
    /// that have been read of it.
    pub async fn lend_facts(&self, database: &str, borrower: &Self) -> Result<()> {
        for approved in self.facts(database).await?.list_for(&Reader::anyone()) {
            let insert = insert(database, &approved, &Audience::Everyone)?;
            borrower.engine.write(insert).await?;
        }
        for stored in self.profiles(database).await? {
            borrower
                .keep_profile(database, stored.id, &stored.profile)
                .await?;
        }
        Ok(())
    }
}

/// Selects what serves this audience.
pub(super) fn select_for(database: &str, audience: &Audience) -> Statement {
    sql!(
        "SELECT body FROM countersign_standing WHERE warehouse = $1 AND audience IN ($2, $3)",
        database,
        audience,
        &Audience::Everyone
    )
}

/// Agreeing to the same fact again changes only who gave it, and when.
pub(super) fn insert(
    database: &str,
    approved: &ApprovedFact,
    audience: &Audience,
) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO countersign_standing (id, warehouse, given_ms, body, audience)
         VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (id) DO UPDATE SET given_ms = excluded.given_ms, body = excluded.body",
        approved.id.as_str(),
        database,
        approved.given_ms,
        serde_json::to_string(approved)?,
        audience
    ))
}

/// Keeps a copy of an approved fact for this audience.
pub(super) fn copy(
    database: &str,
    approved: &ApprovedFact,
    audience: &Audience,
) -> Result<Statement> {
    let copy = ApprovedFact {
        id: approved.entry.id(database, audience),
        ..approved.clone()
    };
    insert(database, &copy, audience)
}

/// Puts an approved fact for everyone in the place of the private one with this id.
pub(super) fn share(database: &str, approved: &ApprovedFact, id: &str) -> Result<Vec<Statement>> {
    let insert = insert(database, approved, &Audience::Everyone)?;
    Ok(vec![delete_row(database, id), insert])
}

/// Any values that were read under it go with it.
pub(super) fn delete(database: &str, approved: &ApprovedFact) -> Vec<Statement> {
    let mut deletes = vec![delete_row(database, &approved.id)];
    if let KnowledgeEntry::Columns(allowed) = &approved.entry {
        for column in &allowed.columns {
            let id = ProfileId::new(database, &allowed.target, column, allowed.permission);
            deletes.push(profiles::delete(id));
        }
    }
    deletes
}

pub(super) fn delete_row(database: &str, id: &str) -> Statement {
    sql!(
        "DELETE FROM countersign_standing WHERE warehouse = $1 AND id = $2",
        database,
        id
    )
}
