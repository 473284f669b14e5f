//! The steps of a read, for every engine that runs it in a session's transaction.
//!
//! Invariant: a session is used again only after its query has run to its end. Any other query is
//! stopped on the server, and its session is closed.

use std::time::Duration;

use async_trait::async_trait;

use super::{ReadJob, ReadSnapshot, Result, WarehouseError, snapshot_lost};
use crate::sql::rows::Rows;

#[async_trait]
pub trait SessionServer: Send + Sync {
    /// A connection inside a transaction. Dropping it rolls that back.
    type Session: Send;

    /// `access` is the transaction's mode in SQL, such as `READ ONLY`.
    async fn begin(&self, access: &str, timeout: Duration) -> Result<Self::Session>;

    async fn query(session: &mut Self::Session, sql: &str, job: &ReadJob) -> Result<Rows>;

    /// Readies a snapshot for its next query.
    async fn rewind(_session: &mut Self::Session, _job: &ReadJob) -> Result<()> {
        Ok(())
    }

    /// Rolls back, and keeps the connection if that works.
    async fn end<T: Send>(&self, session: Self::Session, outcome: Result<T>) -> Result<T>;

    async fn stop(&self, running: Self::Session);
}

/// A session that stays in its transaction from one read to the next.
pub struct SessionSnapshot<'a, S: SessionServer> {
    pub server: &'a S,
    pub session: Option<S::Session>,
}

/// Runs one query in a transaction of its own.
pub async fn read<S: SessionServer>(server: &S, sql: &str, job: &ReadJob) -> Result<Rows> {
    let beginning = server.begin("READ ONLY", job.timeout);
    let mut session = job.within_job_limits(beginning).await?;
    let reading = S::query(&mut session, sql, job);
    let outcome = job.within_job_limits(reading).await;
    if has_run_to_its_end(&outcome) {
        return server.end(session, outcome).await;
    }
    server.stop(session).await;
    outcome
}

#[async_trait]
impl<S: SessionServer> ReadSnapshot for SessionSnapshot<'_, S> {
    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let mut session = self.session.take().ok_or_else(snapshot_lost)?;
        let reading = S::query(&mut session, sql, job);
        let outcome = job.within_job_limits(reading).await;
        if !has_run_to_its_end(&outcome) {
            self.server.stop(session).await;
        } else if S::rewind(&mut session, job).await.is_ok() {
            self.session = Some(session);
        }
        outcome
    }

    fn is_open(&self) -> bool {
        self.session.is_some()
    }
}

fn has_run_to_its_end(outcome: &Result<Rows>) -> bool {
    matches!(
        outcome,
        Ok(Rows { cut: None, .. }) | Err(WarehouseError::Sql(_))
    )
}
