//! Several reads in one transaction. Unless the file is in WAL mode, writers wait for its end.

use async_trait::async_trait;
use rusqlite::Connection;

use super::{Sqlite, connect};
use crate::sql::rows::Rows;
use crate::system::runtime::offload;
use crate::warehouse::{ReadJob, ReadSnapshot, Result, snapshot_lost};

/// A connection that stays in its transaction from one read to the next.
pub(super) struct SqliteSnapshot<'a> {
    file: &'a Sqlite,
    connection: Option<Connection>,
}

pub(super) async fn begin(file: &Sqlite) -> Result<SqliteSnapshot<'_>> {
    let path = file.path.clone();
    let open = move || -> Result<Connection> {
        let connection = connect(path.as_deref())?;
        connection.execute_batch("BEGIN")?;
        Ok(connection)
    };
    Ok(SqliteSnapshot {
        file,
        connection: Some(offload(open).await?),
    })
}

#[async_trait]
impl ReadSnapshot for SqliteSnapshot<'_> {
    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let mut connection = self.connection.take().ok_or_else(snapshot_lost)?;
        let (reading, _stop) = self.file.reading(sql, job);
        let (outcome, connection) = offload(move || (reading(&mut connection), connection)).await;
        self.connection = Some(connection).filter(|connection| !connection.is_autocommit());
        outcome
    }

    fn is_open(&self) -> bool {
        self.connection.is_some()
    }
}
