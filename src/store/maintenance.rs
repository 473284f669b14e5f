//! Work on the store as a whole: moving it and pruning it.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Column, Row};

use super::{Store, TABLES};

impl Store {
    /// Copies everything into an empty store, in one transaction. Returns the rows copied by table.
    ///
    /// # Errors
    /// Fails, having copied nothing, when the target holds data or either store fails.
    pub async fn copy_into(&self, target: &Self) -> Result<Vec<(&'static str, u64)>> {
        // Holding the source's write lock gives one consistent picture of it.
        let (mut from, mut to) = (self.begin().await?, target.begin().await?);
        let mut counts = Vec::new();
        for table in TABLES.into_iter().filter(|table| *table != "countersign_migrations") {
            let taken =
                sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1"))).fetch_optional(&mut *to).await?;
            ensure!(taken.is_none(), "the target store already holds data; copy into an empty database");
            let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(&mut *from);
            let mut count = 0;
            while let Some(row) = rows.try_next().await? {
                let places: Vec<String> = (1..=row.len()).map(|place| format!("${place}")).collect();
                let mut insert =
                    sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({})", places.join(", "))));
                for at in row.columns().iter().map(Column::ordinal) {
                    // Every column is TEXT or BIGINT, and only the latter is ever NULL.
                    insert = match row.try_get::<Option<i64>, _>(at) {
                        Ok(number) => insert.bind(number),
                        Err(_) => insert.bind(row.try_get::<String, _>(at)?),
                    };
                }
                insert.execute(&mut *to).await?;
                count += 1;
            }
            counts.push((table, count));
        }
        to.commit().await?;
        Ok(counts)
    }

    /// Deletes finished turns that were asked more than `age` ago. The audit stays.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        let mut pruned = 0;
        loop {
            // Small batches keep the write lock short.
            let sql = self.sql(
                "DELETE FROM countersign_turns WHERE id IN (
                     SELECT turns.id FROM countersign_turns AS turns
                     WHERE due_ms IS NULL AND asked_ms < {now} - $1
                       AND NOT EXISTS (SELECT 1 FROM countersign_outbox WHERE thread_id = turns.thread_id)
                     LIMIT 1000)",
            );
            match sqlx::query(sql).bind(i64::try_from(age.as_millis())?).execute(&self.pool).await?.rows_affected() {
                0 => return Ok(pruned),
                deleted => pruned += deleted,
            }
        }
    }
}
