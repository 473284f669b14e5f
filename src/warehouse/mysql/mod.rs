//! MySQL and MariaDB.
//!
//! Values are read through the text protocol, as the server's own text. sqlx always lets that
//! protocol run several statements, so the same text is prepared first, which refuses a second one.
//! `START TRANSACTION READ ONLY` lets DDL through; making the whole session read-only does not.

mod catalog;
mod connection;
mod session;
mod values;
mod write;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, Statement};

use self::connection::{Connection, failure};
use self::session::MysqlSession;
pub use self::write::MysqlWriter;
use super::collect::Collector;
use super::connections::{IdleConnections, answers, log_in};
use super::introspect::{TextRow, firsts, text};
use super::transaction::{self, SessionServer, SessionSnapshot};
use super::{ReadJob, ReadSnapshot, Result, Settings, Warehouse, WarehouseError};
use crate::config::Server;
use crate::sql::catalog::Catalog;
use crate::sql::dialect::Dialect::Mysql as SQL;
use crate::sql::rows::{Estimate, Rows};

pub struct Mysql {
    server: Server,
    options: MySqlConnectOptions,
    idle: IdleConnections<MysqlSession>,
    settings: Settings,
}

impl Mysql {
    pub(super) fn new(server: &Server, mut settings: Settings) -> anyhow::Result<Self> {
        anyhow::ensure!(
            server.time_zone.is_none() || settings.time_zone.is_none(),
            "both the URL and `timezone` set a time zone; remove the URL's option"
        );
        settings.time_zone = settings.time_zone.or(server.time_zone.clone());
        // sqlx would move the session to UTC and change its modes, as the team's own client does
        // not.
        let options = MySqlConnectOptions::from_url(&server.driver_url(SQL))?
            .timezone(None)
            .set_names(server.option("collation").is_some())
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .statement_cache_capacity(16)
            .disable_statement_logging();
        Ok(Self {
            server: server.clone(),
            options,
            idle: IdleConnections::new(),
            settings,
        })
    }

    async fn connect(&self) -> Result<MysqlSession> {
        while let Some(mut session) = self.idle.take() {
            if answers(session.connection.driver.ping()).await {
                return Ok(session);
            }
        }
        let attempt = |password| Connection::open(&self.server, self.options.clone(), password);
        let connection = log_in(&self.server, SQL, attempt).await?;
        MysqlSession::new(connection, &self.server, self.settings.time_zone.as_ref()).await
    }

    async fn begin_read(&self) -> Result<MysqlSession> {
        self.begin("READ ONLY", self.settings.timeout).await
    }
}

#[async_trait]
impl SessionServer for Mysql {
    type Session = MysqlSession;

    async fn begin(&self, access: &str, timeout: Duration) -> Result<MysqlSession> {
        let mut session = self.connect().await?;
        session.begin(access, timeout).await?;
        Ok(session)
    }

    async fn query(session: &mut MysqlSession, sql: &str, job: &ReadJob) -> Result<Rows> {
        read(&mut session.connection, sql, job).await
    }

    async fn end<T: Send>(&self, mut session: MysqlSession, outcome: Result<T>) -> Result<T> {
        if session.connection.rows("ROLLBACK").await.is_ok() {
            self.idle.hand_back(session);
        }
        outcome
    }

    async fn stop(&self, running: MysqlSession) {
        let stop = async {
            let mut session = self.begin_read().await?;
            let outcome = session
                .connection
                .rows(&format!("KILL QUERY {}", running.id))
                .await;
            self.end(session, outcome).await
        };
        let stopped = tokio::time::timeout(Duration::from_secs(5), stop).await;
        // The server has no such query once it has noticed a closed connection.
        if !matches!(stopped, Ok(Ok(_) | Err(WarehouseError::Sql(_)))) {
            tracing::warn!("could not cancel a MySQL query; its time limit will stop it");
        }
    }
}

#[async_trait]
impl Warehouse for Mysql {
    async fn schema_version(&self) -> Result<String> {
        let mut session = self.begin_read().await?;
        let version = catalog::version(&mut session, &self.settings.schemas).await;
        self.end(session, version).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.idle.close_all();
        let mut session = self.begin("READ ONLY", Duration::from_secs(60)).await?;
        let catalog = catalog::read(&mut session, &self.settings.schemas).await;
        self.end(session, catalog).await
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let mut session = self.begin_read().await?;
        let prepared = session.connection.prepare(sql).await;
        self.end(session, prepared.map(|_| Estimate::default()))
            .await
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        transaction::read(self, sql, job).await
    }

    /// The snapshot holds for InnoDB's tables only.
    async fn snapshot(&self, timeout: Duration) -> Result<Option<Box<dyn ReadSnapshot + '_>>> {
        // The session stays read-only when its first transaction gives way to this one.
        let restart = "ROLLBACK; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
            START TRANSACTION WITH CONSISTENT SNAPSHOT";
        let mut session = self.begin("READ ONLY", timeout).await?;
        session.connection.rows(restart).await?;
        Ok(Some(Box::new(SessionSnapshot {
            server: self,
            session: Some(session),
        })))
    }

    async fn login_can_write(&self) -> Result<bool> {
        let mut session = self.begin_read().await?;
        let grants = session.connection.rows("SHOW GRANTS").await;
        let writes = |grant: &TextRow| {
            let grant = text(grant, 0);
            let privileges = grant.split(" ON ").next().unwrap_or_default();
            [
                "ALL PRIVILEGES",
                "INSERT",
                "UPDATE",
                "DELETE",
                "DROP",
                "ALTER",
            ]
            .iter()
            .any(|name| privileges.contains(name))
        };
        self.end(session, grants.map(|grants| grants.iter().any(writes)))
            .await
    }

    async fn other_readable_schemas(&self) -> Result<Vec<String>> {
        let mut session = self.begin_read().await?;
        let schemas = catalog::other_readable_schemas(&mut session, &self.settings.schemas).await;
        self.end(session, schemas.map(|rows| firsts(&rows))).await
    }
}

async fn read(connection: &mut Connection, sql: &str, job: &ReadJob) -> Result<Rows> {
    let statement = connection.prepare(sql).await?;
    // SET, CALL and SELECT INTO OUTFILE return no columns, and a read-only session permits them.
    if statement.columns().is_empty()
        || !sql
            .trim_start_matches(['(', ' ', '\n'])
            .get(..4)
            .is_some_and(starts_query)
    {
        return Err(WarehouseError::Sql("only a query may run".to_owned()));
    }
    // The driver takes a row that starts with a cell of 16 MiB for the end of the result, and the
    // rows after it for the next reply. So a result is whole only if that next reply is in step.
    let Connection { driver, meter } = connection;
    let out_of_step = |error| match error {
        sqlx::Error::Protocol(_) if values::is_long(&statement.columns()[0]) => {
            WarehouseError::RowTooLarge
        }
        other => failure(&other, meter),
    };
    let mut collector = Collector::new(
        statement.columns().iter().map(values::heading).collect(),
        job,
    );
    let mut stream = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&mut *driver);
    while let Some(row) = stream.try_next().await.map_err(out_of_step)? {
        meter.reset();
        if collector.push(values::cells(&row)?).await?.is_break() {
            return Ok(collector.finish());
        }
    }
    drop(stream);
    let mark = fastrand::u64(..).to_string();
    let after = sqlx::raw_sql(AssertSqlSafe(format!("SHOW WARNINGS; SELECT '{mark}'")));
    let after = driver.fetch_all(after).await.map_err(out_of_step)?;
    let mut warnings = after
        .iter()
        .map(values::cells)
        .collect::<Result<Vec<_>>>()?;
    if warnings.pop() != Some(vec![Some(mark)]) {
        return Err(WarehouseError::RowTooLarge);
    }
    // The server answers some failures with a wrong result and a warning: NULL for a value above
    // `max_allowed_packet`, a shortened GROUP_CONCAT, or a recursion that was stopped.
    for warning in warnings {
        match text(&warning, 1).as_str() {
            "1301" | "1260" => return Err(WarehouseError::RowTooLarge),
            "1931" | "4188" => return Err(WarehouseError::Sql(text(&warning, 2))),
            _ => {}
        }
    }
    Ok(collector.finish())
}

fn starts_query(word: &str) -> bool {
    ["sele", "with", "valu", "tabl"].contains(&word.to_lowercase().as_str())
}
