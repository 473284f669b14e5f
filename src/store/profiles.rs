//! The values of the columns that may be read before approval, as they were last read.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::digest;
use crate::sql::catalog::ColumnName;
use crate::sql::profile::{Permission, Profile};
use crate::system::runtime::offload_if_large;

/// A profile, with when it was read, and under what permission.
pub struct StoredProfile {
    pub id: ProfileId,
    pub read_ms: i64,
    pub profile: Profile,
}

/// Names one column's profile under one permission, on the database as it was then configured. A
/// profile that was read under any other terms thus has another id, and is not used.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct ProfileId(String);

#[derive(Deserialize)]
struct ProfileRow {
    id: ProfileId,
    read_ms: i64,
    body: String,
}

impl ProfileId {
    /// `target` is the digest of where the database named `database` is.
    pub fn new(database: &str, target: &str, column: &ColumnName, permission: Permission) -> Self {
        let terms = serde_json::json!([database, target, column, permission]);
        Self(digest([terms.to_string()]))
    }
}

impl Store {
    pub async fn profiles(&self, database: &str) -> Result<Vec<StoredProfile>> {
        let select = sql!(
            "SELECT id, read_ms, body FROM countersign_profiles WHERE warehouse = $1",
            database
        );
        let rows: Vec<ProfileRow> = self.engine.read(select).await?.all()?;
        let bytes = rows.iter().map(|row| row.body.len()).sum();
        let unpack = |row: ProfileRow| {
            Ok(StoredProfile {
                profile: serde_json::from_str(&row.body)?,
                id: row.id,
                read_ms: row.read_ms,
            })
        };
        offload_if_large(bytes, move || rows.into_iter().map(unpack).collect()).await
    }

    /// Keeps a profile that has just been read, in place of the last.
    pub async fn keep_profile(
        &self,
        database: &str,
        id: ProfileId,
        profile: &Profile,
    ) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO countersign_profiles (id, warehouse, read_ms, body)
             VALUES ($1, $2, {now}, $3)
             ON CONFLICT (id) DO UPDATE SET read_ms = excluded.read_ms, body = excluded.body",
            id.0,
            database,
            serde_json::to_string(profile)?
        );
        self.engine.write(upsert).await.map(drop)
    }

    /// Erases a profile that may no longer be used.
    pub async fn drop_profile(&self, id: ProfileId) -> Result<()> {
        self.engine.write(delete(id)).await.map(drop)
    }

    /// Notes that `learn` is being suggested for a database. Says whether that is the first time.
    pub async fn mark_suggested(&self, database: &str) -> Result<bool> {
        let insert = sql!(
            "INSERT INTO countersign_suggested (warehouse) VALUES ($1)
             ON CONFLICT (warehouse) DO NOTHING RETURNING warehouse",
            database
        );
        Ok(self.engine.write(insert).await?.count() > 0)
    }
}

pub(super) fn delete(id: ProfileId) -> Statement {
    sql!("DELETE FROM countersign_profiles WHERE id = $1", id.0).erasing()
}
