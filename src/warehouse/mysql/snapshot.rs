//! Several reads in one consistent snapshot. That holds for InnoDB's tables only.

use std::time::Duration;

use async_trait::async_trait;

use super::session::MysqlSession;
use super::{Mysql, read};
use crate::sql::rows::Rows;
use crate::warehouse::{ReadJob, ReadSnapshot, Result, has_run_to_its_end, snapshot_lost};

/// A session that stays in its transaction from one read to the next.
pub(super) struct MysqlSnapshot<'a> {
    server: &'a Mysql,
    session: Option<MysqlSession>,
}

pub(super) async fn begin(server: &Mysql, timeout: Duration) -> Result<MysqlSnapshot<'_>> {
    // The session stays read-only when its first transaction gives way to this one.
    let restart = "ROLLBACK; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
        START TRANSACTION WITH CONSISTENT SNAPSHOT";
    let mut session = server.begin("READ ONLY", timeout).await?;
    session.connection.rows(restart).await?;
    Ok(MysqlSnapshot {
        server,
        session: Some(session),
    })
}

#[async_trait]
impl ReadSnapshot for MysqlSnapshot<'_> {
    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let mut session = self.session.take().ok_or_else(snapshot_lost)?;
        let reading = read(&mut session.connection, sql, job);
        let outcome = job.within_job_limits(reading).await;
        if has_run_to_its_end(&outcome) {
            self.session = Some(session);
        } else {
            self.server.stop(session).await;
        }
        outcome
    }

    fn is_open(&self) -> bool {
        self.session.is_some()
    }
}
