//! What has been hidden in each database.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::Store;
use super::engine::statement::sql;
use crate::sql::guard::Memory;
use crate::system::runtime::offload;

#[derive(Deserialize)]
struct MemoryRow {
    revision: i64,
    body: String,
}

impl Store {
    /// Replaces a database's memory with what `update` makes of it, and returns that with its
    /// revision. If another process gets there first, `update` is called again on its result.
    ///
    /// # Errors
    /// Fails when the store does not answer, or keeps changing.
    pub async fn update_memory(
        &self,
        database: &str,
        update: impl Fn(&Memory) -> Memory + Send + Sync + 'static,
    ) -> Result<(Memory, i64)> {
        let update = Arc::new(update);
        for _ in 0..10 {
            let stored = sql!(
                "SELECT revision, body FROM countersign_hidden WHERE warehouse = $1",
                database
            );
            let stored = self.engine.read(stored).await?.optional::<MemoryRow>()?;
            let revision = stored.as_ref().map_or(0, |row| row.revision);
            let update = update.clone();
            let (memory, changed_body) = offload(move || {
                let old: Memory = match stored {
                    Some(row) => {
                        serde_json::from_str(&row.body).context("the store holds damaged JSON")?
                    }
                    None => Memory::default(),
                };
                let new = update(&old);
                let body = (new != old)
                    .then(|| serde_json::to_string(&new))
                    .transpose()?;
                anyhow::Ok((new, body))
            })
            .await?;
            let Some(body) = changed_body else {
                return Ok((memory, revision));
            };
            let replace = sql!(
                "INSERT INTO countersign_hidden (warehouse, revision, body) VALUES ($1, $2, $3)
                 ON CONFLICT (warehouse) DO UPDATE SET revision = excluded.revision, body = \
                     excluded.body
                 WHERE countersign_hidden.revision = excluded.revision - 1 RETURNING revision",
                database,
                revision + 1,
                body
            );
            if self.engine.write(replace).await?.count() > 0 {
                return Ok((memory, revision + 1));
            }
        }
        bail!("other processes keep changing what is hidden in {database}")
    }

    /// Zero for a database of which nothing is remembered.
    pub async fn memory_revision(&self, database: &str) -> Result<i64> {
        let select = sql!(
            "SELECT revision FROM countersign_hidden WHERE warehouse = $1",
            database
        );
        let revision = self.engine.read(select).await?.value("revision")?;
        Ok(revision.unwrap_or(0))
    }
}
