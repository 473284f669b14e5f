//! Several reads in one `REPEATABLE READ` transaction.

use std::time::Duration;

use async_trait::async_trait;

use super::{Postgres, PostgresSession, read, rows};
use crate::sql::rows::Rows;
use crate::warehouse::{ReadJob, ReadSnapshot, Result, has_run_to_its_end, snapshot_lost};

/// A session that stays in its transaction from one read to the next.
pub(super) struct PostgresSnapshot<'a> {
    server: &'a Postgres,
    session: Option<PostgresSession>,
}

pub(super) async fn begin(server: &Postgres, timeout: Duration) -> Result<PostgresSnapshot<'_>> {
    let access = "ISOLATION LEVEL REPEATABLE READ, READ ONLY";
    let mut session = server.begin(access, timeout).await?;
    rows(&mut session.connection, "SAVEPOINT unread").await?;
    Ok(PostgresSnapshot {
        server,
        session: Some(session),
    })
}

#[async_trait]
impl ReadSnapshot for PostgresSnapshot<'_> {
    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let mut session = self.session.take().ok_or_else(snapshot_lost)?;
        let reading = read(&mut session.connection, sql, job);
        let outcome = job.within_job_limits(reading).await;
        if !has_run_to_its_end(&outcome) {
            self.server.stop(session).await;
            return outcome;
        }
        // This clears an error and gives up the query's locks, but keeps the snapshot.
        let rewind = rows(&mut session.connection, "ROLLBACK TO unread");
        if job.within_job_limits(rewind).await.is_ok() {
            self.session = Some(session);
        }
        outcome
    }

    fn is_open(&self) -> bool {
        self.session.is_some()
    }
}
