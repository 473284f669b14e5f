//! PostgreSQL.
//!
//! Every call is one transaction with only `SET LOCAL` and unnamed statements, so it works behind
//! PgBouncer in transaction mode. Values are read through the simple protocol, as the server's own
//! text. That protocol also runs any number of statements, and `…; COMMIT; INSERT …` would escape a
//! read-only transaction, so the same text is always prepared first, which refuses a second one.

mod catalog;
mod write;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use serde_json::Value;
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Executor, PgConnection, Row, SqlSafeStr, TypeInfo};
use url::Url;

use super::collect::{Collector, MAX_ROW_BYTES};
use super::connections::Connections;
use super::introspect::{TextRow, text};
use super::{Error, Job, LARGE_TABLE_ROWS, Result, Settings, Warehouse};
use crate::catalog::Catalog;
use crate::dialect::Dialect::Postgres as SQL;
use crate::rows::{Estimate, Heading, Kind, Rows};

/// Raised by the server, on purpose, in place of a row that is too large to send.
const TOO_LARGE: &str = "countersign_row_too_large";

pub struct Postgres {
    connections: Connections<PgConnection>,
    settings: Settings,
}

struct Session {
    connection: PgConnection,
    backend: String,
    /// The allowed schemas, which are also the search path.
    schemas: Vec<String>,
}

impl Postgres {
    pub(super) fn new(url: &Url, settings: Settings) -> anyhow::Result<Self> {
        // PgBouncer refuses `extra_float_digits` at start-up, so each transaction sets it.
        let options = PgConnectOptions::from_url(url)?
            .extra_float_digits(None)
            .statement_cache_capacity(0)
            .application_name("countersign");
        Ok(Self { connections: Connections::new(options), settings })
    }

    async fn begin(&self, access: &str, timeout: std::time::Duration) -> Result<Session> {
        let mut connection = self.connections.take().await?;
        let path = match &self.settings.schemas[..] {
            [] => "coalesce(quote_ident(current_schema()), '')".to_owned(),
            schemas => SQL.literal(&schemas.iter().map(|schema| SQL.quote(schema)).collect::<Vec<_>>().join(", ")),
        };
        let setup = format!(
            "BEGIN {access}; SET LOCAL standard_conforming_strings = on; SET LOCAL extra_float_digits = 1;
             SET LOCAL statement_timeout = {timeout_ms}; SET LOCAL idle_in_transaction_session_timeout = 60000;
             SET LOCAL TimeZone = {zone};
             SELECT pg_backend_pid(), current_schema(), set_config('search_path', {path}, true)",
            // The client's own timer fires first. This one holds if the client is gone.
            timeout_ms = timeout.as_millis() + 500,
            zone = SQL.literal(self.settings.time_zone.iana_name().unwrap_or("UTC")),
        );
        let row = rows(&mut connection, setup).await?.pop().unwrap_or_default();
        let schemas =
            if self.settings.schemas.is_empty() { vec![text(&row, 1)] } else { self.settings.schemas.clone() };
        Ok(Session { connection, backend: text(&row, 0), schemas })
    }

    async fn begin_read(&self) -> Result<Session> {
        self.begin("READ ONLY", self.settings.timeout).await
    }

    /// Rolls back, and keeps the connection if that works.
    async fn end<T>(&self, mut session: Session, outcome: Result<T>) -> Result<T> {
        if rows(&mut session.connection, "ROLLBACK".to_owned()).await.is_ok() {
            self.connections.hand_back(session.connection);
        }
        outcome
    }

    /// sqlx has no cancel request, so a second session stops the first. The first stays open until
    /// then, so that a pooler cannot have given its backend to someone else.
    async fn stop(&self, running: Session) {
        let stop = async {
            let mut session = self.begin_read().await?;
            let outcome = rows(&mut session.connection, format!("SELECT pg_cancel_backend({})", running.backend)).await;
            self.end(session, outcome).await
        };
        if !matches!(tokio::time::timeout(std::time::Duration::from_secs(5), stop).await, Ok(Ok(_))) {
            tracing::warn!("could not cancel a PostgreSQL query; its statement timeout will stop it");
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
        let mut session =
            self.begin("ISOLATION LEVEL REPEATABLE READ, READ ONLY", std::time::Duration::from_secs(60)).await?;
        let catalog = catalog::read(&mut session).await;
        self.end(session, catalog).await
    }

    async fn plan(&self, sql: &str) -> Result<Estimate> {
        let mut session = self.begin_read().await?;
        let estimate = explain(&mut session.connection, sql).await;
        self.end(session, estimate).await
    }

    async fn read(&self, sql: &str, job: &Job) -> Result<Rows> {
        let mut session = job.bound(self.begin("READ ONLY", job.timeout)).await?;
        let outcome = job.bound(read(&mut session.connection, sql, job)).await;
        if matches!(outcome, Ok(Rows { cut: None, .. }) | Err(Error::Sql(_))) {
            return self.end(session, outcome).await;
        }
        self.stop(session).await;
        outcome
    }

    async fn login_can_write(&self) -> Result<bool> {
        let mut session = self.begin_read().await?;
        let sql = "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^pg_|^information_schema$'
                     AND (has_table_privilege(c.oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(c.oid, 'INSERT, UPDATE')) LIMIT 1";
        let found = rows(&mut session.connection, sql.to_owned()).await;
        self.end(session, found.map(|rows| !rows.is_empty())).await
    }
}

async fn read(connection: &mut PgConnection, sql: &str, job: &Job) -> Result<Rows> {
    // The driver holds a whole row in memory before it can be measured, so the server measures it.
    // As a subquery, the statement can also be nothing but a query. OFFSET 0 has it computed once.
    let size = "octet_length(ROW(result.*)::text)";
    let capped = format!(
        "SELECT * FROM (SELECT * FROM (\n{sql}\n) AS approved OFFSET 0) AS result \
         WHERE CASE WHEN {size} <= {MAX_ROW_BYTES} THEN true ELSE ('{TOO_LARGE}' || {size})::boolean END LIMIT {}",
        job.max_rows.saturating_add(1).min(i64::MAX as u64),
    );
    let (mut collector, mut stream) = (None, fetch_one_statement(connection, capped).await?);
    while let Some(row) = stream.try_next().await.map_err(failure)? {
        if collector.get_or_insert_with(|| Collector::new(headings(&row), job)).push(cells(&row)?)?.is_break() {
            break;
        }
    }
    drop(stream);
    if let Some(collector) = collector {
        return Ok(collector.finish());
    }
    // Only a row brings its columns, so this makes one of NULLs. Under LIMIT 0 nothing runs again.
    let blank = format!(
        "SELECT result.* FROM (SELECT * FROM (\n{sql}\n) AS approved LIMIT 0) AS result RIGHT JOIN (SELECT) AS one ON true"
    );
    let blank: Vec<PgRow> = fetch_one_statement(connection, blank).await?.try_collect().await.map_err(failure)?;
    Ok(Rows { columns: blank.iter().flat_map(headings).collect(), ..Rows::default() })
}

/// What is prepared is the statement's EXPLAIN, because sqlx fails to describe some types, such as multiranges.
async fn fetch_one_statement(connection: &mut PgConnection, sql: String) -> Result<BoxStream<'_, sqlx::Result<PgRow>>> {
    connection.prepare(AssertSqlSafe(format!("EXPLAIN {sql}")).into_sql_str()).await.map_err(failure)?;
    Ok(sqlx::raw_sql(AssertSqlSafe(sql)).fetch(connection))
}

fn headings(row: &PgRow) -> Vec<Heading> {
    let kind = |type_name| match type_name {
        "INT2" | "INT4" | "INT8" | "NUMERIC" | "FLOAT4" | "FLOAT8" => Kind::Number,
        "TEXT" | "VARCHAR" | "CHAR" | "NAME" => Kind::Text,
        _ => Kind::Other,
    };
    row.columns().iter().map(|column| Heading::new(column.name(), kind(column.type_info().name()))).collect()
}

async fn explain(connection: &mut PgConnection, sql: &str) -> Result<Estimate> {
    // VERBOSE would name each table's schema, but also print every constant in the result, however large.
    let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN (FORMAT JSON) {sql}"))).persistent(false);
    let row = explain.fetch_one(&mut *connection).await.map_err(failure)?;
    let plan: Value = serde_json::from_str(&text(&cells(&row)?, 0)).unwrap_or_default();
    let top = &plan[0]["Plan"];
    let produces = match (top["Node Type"].as_str(), top["Plans"].as_array()) {
        (Some("ModifyTable"), Some(children)) => {
            children.iter().find(|child| child["Parent Relationship"] == "Outer").unwrap_or(top)
        }
        _ => top,
    };

    let (mut scanned, mut nodes) = (Vec::new(), vec![(top, false)]);
    while let Some((node, stops_early)) = nodes.pop() {
        if node["Node Type"] == "Seq Scan" && !(stops_early && node["Filter"].is_null()) {
            scanned.push(format!(
                "to_regclass({})",
                SQL.literal(&SQL.quote(node["Relation Name"].as_str().unwrap_or_default()))
            ));
        }
        nodes.extend(node["Plans"].as_array().into_iter().flatten().map(|child| (child, node["Node Type"] == "Limit")));
    }
    let mut estimate = Estimate { rows: produces["Plan Rows"].as_f64().map(|rows| rows as u64), ..Estimate::default() };
    if !scanned.is_empty() {
        let sizes = format!(
            "SELECT relname, reltuples::bigint FROM pg_class WHERE reltuples >= {LARGE_TABLE_ROWS} AND oid IN ({})",
            scanned.join(", ")
        );
        let sizes = rows(connection, sizes).await?;
        estimate.full_scans =
            sizes.iter().map(|row| (text(row, 0), text(row, 1).parse().unwrap_or_default())).collect();
    }
    Ok(estimate)
}

/// Runs SQL of our own.
async fn rows(connection: &mut PgConnection, sql: String) -> Result<Vec<TextRow>> {
    connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql))).await.map_err(failure)?.iter().map(cells).collect()
}

fn cells(row: &PgRow) -> Result<TextRow> {
    (0..row.len()).map(|at| row.try_get_unchecked(at).map_err(failure)).collect()
}

/// Only the message is kept: the detail and the hint can quote hidden columns and their values.
fn failure(error: sqlx::Error) -> Error {
    let sqlx::Error::Database(error) = error else { return Error::Unavailable(error.to_string()) };
    let (code, message) = (error.code().unwrap_or_default(), error.message().to_owned());
    match (code.get(..2).unwrap_or_default(), &*code) {
        (_, "22P02") if message.contains(TOO_LARGE) => Error::RowTooLarge,
        (_, "57014") => Error::Fatal(message),
        ("08" | "40" | "53" | "55" | "57" | "58", _) => Error::Unavailable(message),
        _ => Error::Sql(message),
    }
}
