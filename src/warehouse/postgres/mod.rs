//! PostgreSQL.
//!
//! Every call is one transaction with only `SET LOCAL` and unnamed statements, so it works behind
//! PgBouncer in transaction mode. Values are read through the simple protocol, as the server's own
//! text. That protocol also runs any number of statements, and `…; COMMIT; INSERT …` would escape a
//! read-only transaction, so the same text is always prepared first, which refuses a second one.

mod catalog;
mod relay;
mod row_security;
mod write;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, PgConnection, Row, SqlSafeStr, TypeInfo};
use tokio::sync::OnceCell;

use self::relay::Relay;
use super::collect::{Collector, MAX_ROW_BYTES};
use super::connections::{IdleConnections, answers, log_in};
use super::introspect::{TextRow, firsts, text};
use super::transaction::{self, SessionServer, SessionSnapshot};
use super::{ReadJob, ReadSnapshot, Result, Settings, Warehouse, WarehouseError};
use crate::config::Server;
use crate::sql::catalog::{Catalog, Quoting};
use crate::sql::dialect::Dialect::Postgres as SQL;
use crate::sql::rows::{Estimate, Heading, Kind, Rows};

/// Raised by the server, on purpose, in place of a row that is too large to send.
const TOO_LARGE: &str = "countersign_row_too_large";

pub struct Postgres {
    relay: Relay,
    idle: IdleConnections<PgConnection>,
    /// Set once the server has shown itself to be PostgreSQL.
    is_supported: OnceCell<()>,
    settings: Settings,
}

pub struct PostgresSession {
    connection: PgConnection,
    backend: String,
    /// The allowed schemas, which head the search path.
    schemas: Vec<String>,
    quoting: Quoting,
}

impl Postgres {
    pub(super) fn new(server: &Server, mut settings: Settings) -> anyhow::Result<Self> {
        if settings.schemas.is_empty() {
            settings.schemas.clone_from(&server.schemas);
        }
        anyhow::ensure!(
            settings.schemas.starts_with(&server.schemas),
            "the URL's `currentSchema` or `schema` is not what `schemas` starts with; remove it \
             from the URL"
        );
        Ok(Self {
            relay: Relay::new(server)?,
            idle: IdleConnections::new(),
            is_supported: OnceCell::new(),
            settings,
        })
    }

    async fn connect(&self) -> Result<PgConnection> {
        while let Some(mut connection) = self.idle.take() {
            if answers(connection.ping()).await {
                return Ok(connection);
            }
        }
        let attempt = |password| self.relay.connect(password);
        let mut connection = log_in(&self.relay.server, SQL, attempt).await?;
        self.is_supported
            .get_or_try_init(|| refuse_other_engines(&mut connection))
            .await?;
        Ok(connection)
    }

    async fn begin_read(&self) -> Result<PostgresSession> {
        self.begin("READ ONLY", self.settings.timeout).await
    }
}

#[async_trait]
impl SessionServer for Postgres {
    type Session = PostgresSession;

    /// Starts a transaction with the login's own settings, but for those that the guard and the
    /// limits need.
    async fn begin(&self, access: &str, timeout: Duration) -> Result<PostgresSession> {
        // The client's own timer fires first. This one holds if the client is gone.
        let timeout_ms = (timeout.as_millis() + 500).min(i32::MAX as u128);
        let own_timeout_ms = "nullif(extract(epoch \
            FROM current_setting('statement_timeout')::interval) * 1000, 0)::int";
        let mut settings = vec![
            ("standard_conforming_strings", "'on'".to_owned()),
            // This changes how dates are written, and keeps the order in which they are read.
            ("DateStyle", "'ISO'".to_owned()),
            (
                "statement_timeout",
                format!("least({own_timeout_ms}, {timeout_ms})::text"),
            ),
            ("idle_in_transaction_session_timeout", "'60s'".to_owned()),
        ];
        if let Some(zone) = self.settings.zone_name() {
            settings.push(("TimeZone", SQL.literal(zone)));
        }
        // The login's own path follows, for types and operators. The guard keeps tables to the head
        // of it.
        if !self.settings.schemas.is_empty() {
            let head: Vec<String> = self
                .settings
                .schemas
                .iter()
                .map(|schema| SQL.quote(schema))
                .collect();
            let head = SQL.literal(&head.join(", "));
            settings.push((
                "search_path",
                format!("concat_ws(', ', {head}, nullif(current_setting('search_path'), ''))"),
            ));
        }
        let calls: Vec<String> = settings
            .iter()
            .map(|(name, value)| format!("set_config('{name}', {value}, true)"))
            .collect();
        let setup = format!(
            "BEGIN {access}; SELECT pg_backend_pid(), current_schema(), \
             current_setting('standard_conforming_strings'), {}",
            calls.join(", ")
        );

        let mut connection = self.connect().await?;
        let row = rows(&mut connection, &setup)
            .await?
            .pop()
            .unwrap_or_default();
        let schemas = if self.settings.schemas.is_empty() {
            vec![text(&row, 1)]
        } else {
            self.settings.schemas.clone()
        };
        let quoting = Quoting {
            backslashes_differ: text(&row, 2) == "off",
            ..Quoting::default()
        };
        Ok(PostgresSession {
            connection,
            backend: text(&row, 0),
            schemas,
            quoting,
        })
    }

    async fn query(session: &mut PostgresSession, sql: &str, job: &ReadJob) -> Result<Rows> {
        read(&mut session.connection, sql, job).await
    }

    /// This clears an error and gives up the query's locks, but keeps the snapshot.
    async fn rewind(session: &mut PostgresSession, job: &ReadJob) -> Result<()> {
        let rewind = rows(&mut session.connection, "ROLLBACK TO unread");
        job.within_job_limits(rewind).await.map(drop)
    }

    async fn end<T: Send>(&self, mut session: PostgresSession, outcome: Result<T>) -> Result<T> {
        if rows(&mut session.connection, "ROLLBACK").await.is_ok() {
            self.idle.hand_back(session.connection);
        }
        outcome
    }

    /// sqlx has no cancel request, so a second session stops the first. The first stays open until
    /// then, so that a pooler cannot have given its backend to someone else.
    async fn stop(&self, running: PostgresSession) {
        let stop = async {
            let mut session = self.begin_read().await?;
            let outcome = rows(
                &mut session.connection,
                &format!("SELECT pg_cancel_backend({})", running.backend),
            )
            .await;
            self.end(session, outcome).await
        };
        if !matches!(
            tokio::time::timeout(Duration::from_secs(5), stop).await,
            Ok(Ok(_))
        ) {
            tracing::warn!(
                "could not cancel a PostgreSQL query; its statement timeout will stop it"
            );
        }
    }
}

#[async_trait]
impl Warehouse for Postgres {
    async fn schema_version(&self) -> Result<String> {
        let mut session = self.begin_read().await?;
        let version = catalog::version(&mut session).await;
        self.end(session, version).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.idle.close_all();
        let mut session = self
            .begin(
                "ISOLATION LEVEL REPEATABLE READ, READ ONLY",
                Duration::from_secs(60),
            )
            .await?;
        let catalog = catalog::read(&mut session).await;
        self.end(session, catalog).await
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let mut session = self.begin_read().await?;
        let prepared = prepare(&mut session.connection, sql).await;
        self.end(session, prepared.map(|()| Estimate::default()))
            .await
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        transaction::read(self, sql, job).await
    }

    async fn snapshot(&self, timeout: Duration) -> Result<Option<Box<dyn ReadSnapshot + '_>>> {
        let access = "ISOLATION LEVEL REPEATABLE READ, READ ONLY";
        let mut session = self.begin(access, timeout).await?;
        rows(&mut session.connection, "SAVEPOINT unread").await?;
        Ok(Some(Box::new(SessionSnapshot {
            server: self,
            session: Some(session),
        })))
    }

    async fn login_can_write(&self) -> Result<bool> {
        let mut session = self.begin_read().await?;
        let sql = "
            SELECT 1
            FROM pg_class c
            JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_|^information_schema$'
                AND (has_table_privilege(c.oid, 'DELETE, TRUNCATE')
                  OR has_any_column_privilege(c.oid, 'INSERT, UPDATE')) LIMIT 1";
        let found = rows(&mut session.connection, sql).await;
        self.end(session, found.map(|rows| !rows.is_empty())).await
    }

    async fn other_readable_schemas(&self) -> Result<Vec<String>> {
        let mut session = self.begin_read().await?;
        let schemas = catalog::other_readable_schemas(&mut session).await;
        self.end(session, schemas.map(|rows| firsts(&rows))).await
    }
}

/// These speak PostgreSQL's protocol, but have catalogs, functions and transactions of their own.
async fn refuse_other_engines(connection: &mut PgConnection) -> Result<()> {
    const MARKS: [(&str, &str); 3] = [
        ("Redshift", "Redshift"),
        ("CockroachDB", "CockroachDB"),
        ("-YB-", "YugabyteDB"),
    ];
    let version = text(
        &rows(connection, "SELECT pg_catalog.version()")
            .await?
            .pop()
            .unwrap_or_default(),
        0,
    );
    match MARKS.into_iter().find(|(mark, _)| version.contains(mark)) {
        Some((_, engine)) => Err(WarehouseError::Fatal(format!(
            "this server is {engine}, which is not supported; a postgres:// URL must name \
             PostgreSQL itself"
        ))),
        None => Ok(()),
    }
}

async fn read(connection: &mut PgConnection, sql: &str, job: &ReadJob) -> Result<Rows> {
    // The server measures each row, so that an oversized one is never sent.
    // As a subquery, the statement can also be nothing but a query. OFFSET 0 has it computed once.
    let size = "octet_length(ROW(result.*)::text)";
    let capped = format!(
        "SELECT * FROM (SELECT * FROM (\n{sql}\n) AS approved OFFSET 0) AS result \
         WHERE CASE WHEN {size} <= {MAX_ROW_BYTES} THEN true ELSE ('{TOO_LARGE}' || \
         {size})::boolean END LIMIT {}",
        job.max_rows.saturating_add(1).min(i64::MAX as u64),
    );
    let mut collector = None;
    let mut stream = fetch_one_statement(connection, capped).await?;
    while let Some(row) = stream.try_next().await.map_err(failure)? {
        if collector
            .get_or_insert_with(|| Collector::new(headings(&row), job))
            .push(cells(&row)?)
            .await?
            .is_break()
        {
            break;
        }
    }
    drop(stream);
    if let Some(collector) = collector {
        return Ok(collector.finish());
    }
    // Only a row brings its columns, so this makes one of NULLs. Under LIMIT 0 nothing runs again.
    let blank = format!(
        "SELECT result.* FROM (SELECT * FROM (\n{sql}\n) AS approved LIMIT 0) AS result
         RIGHT JOIN (SELECT) AS one ON true"
    );
    let blank: Vec<PgRow> = fetch_one_statement(connection, blank)
        .await?
        .try_collect()
        .await
        .map_err(failure)?;
    Ok(Rows {
        columns: blank.iter().flat_map(headings).collect(),
        ..Rows::default()
    })
}

async fn fetch_one_statement(
    connection: &mut PgConnection,
    sql: String,
) -> Result<BoxStream<'_, sqlx::Result<PgRow>>> {
    prepare(connection, &sql).await?;
    Ok(sqlx::raw_sql(AssertSqlSafe(sql)).fetch(connection))
}

/// Has the server resolve one statement's names and types, and take its locks. It is not planned,
/// since a plan depends on stored values. What is prepared is its EXPLAIN, because sqlx fails to
/// describe some types, such as multiranges.
async fn prepare(connection: &mut PgConnection, sql: &str) -> Result<()> {
    connection
        .prepare(AssertSqlSafe(format!("EXPLAIN {sql}")).into_sql_str())
        .await
        .map(drop)
        .map_err(failure)
}

fn headings(row: &PgRow) -> Vec<Heading> {
    let kind = |type_name| match type_name {
        "INT2" | "INT4" | "INT8" | "NUMERIC" | "FLOAT4" | "FLOAT8" => Kind::Number,
        "TEXT" | "VARCHAR" | "CHAR" | "NAME" => Kind::Text,
        "DATE" | "TIMESTAMP" | "TIMESTAMPTZ" => Kind::Date,
        "MONEY" => Kind::Money,
        "BOOL" => Kind::Truth,
        _ => Kind::Other,
    };
    row.columns()
        .iter()
        .map(|column| Heading::new(column.name(), kind(column.type_info().name())))
        .collect()
}

/// Runs SQL of our own.
async fn rows(connection: &mut PgConnection, sql: &str) -> Result<Vec<TextRow>> {
    connection
        .fetch_all(sqlx::raw_sql(AssertSqlSafe(sql)))
        .await
        .map_err(failure)?
        .iter()
        .map(cells)
        .collect()
}

fn cells(row: &PgRow) -> Result<TextRow> {
    (0..row.len())
        .map(|at| row.try_get_unchecked(at).map_err(failure))
        .collect()
}

/// Only the message is kept: the detail and the hint can quote hidden columns and their values.
fn failure(error: sqlx::Error) -> WarehouseError {
    let sqlx::Error::Database(error) = error else {
        return WarehouseError::Unavailable(error.to_string());
    };
    let code = error.code().unwrap_or_default();
    let message = error.message().to_owned();
    match (code.get(..2).unwrap_or_default(), &*code) {
        (_, "22P02") if message.contains(TOO_LARGE) => WarehouseError::RowTooLarge,
        // Cancelled, or a file or library that is not there.
        (_, "57014" | "58P01") => WarehouseError::Fatal(message),
        // The query asks for more temporary space than the login may use.
        (_, "53400") => WarehouseError::Sql(message),
        // Of class 55, only an object in use or a lock wait passes by itself.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55006" | "55P03") => {
            WarehouseError::Unavailable(message)
        }
        _ => WarehouseError::Sql(message),
    }
}
