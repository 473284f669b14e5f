//! MySQL and MariaDB.
//!
//! Values are read through the text protocol, as the server's own text. sqlx always lets that
//! protocol run several statements, so the same text is prepared first, which refuses a second one.
//! `START TRANSACTION READ ONLY` lets DDL through; making the whole session read-only does not.

mod catalog;
mod write;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use sqlx::mysql::{MySqlColumn, MySqlConnectOptions, MySqlDatabaseError, MySqlRow};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Executor, MySql, MySqlConnection, Row, SqlSafeStr, Statement, Type, TypeInfo,
};
use url::Url;

pub use self::write::MysqlWriter;
use super::collect::{Collector, MAX_ROW_BYTES};
use super::connections::Connections;
use super::introspect::{TextRow, text};
use super::{Error, Job, LARGE_TABLE_ROWS, Result, Settings, Warehouse};
use crate::catalog::Catalog;
use crate::dialect::Dialect::Mysql as SQL;
use crate::rows::{Estimate, Heading, Kind, Rows};

/// Up to this `max_allowed_packet`, which is MySQL's default, the server bounds a value by itself.
const SAFE_PACKET_BYTES: u64 = 64 << 20;

pub struct Mysql {
    connections: Connections<MySqlConnection>,
    settings: Settings,
}

struct Session {
    connection: MySqlConnection,
    id: String,
    database: String,
    is_mariadb: bool,
    max_packet_bytes: u64,
}

impl Mysql {
    pub(super) fn new(url: &Url, settings: Settings) -> anyhow::Result<Self> {
        // sqlx would make `||` join strings, which it does not in the team's own client.
        let options = MySqlConnectOptions::from_url(url)?.pipes_as_concat(false).statement_cache_capacity(16);
        Ok(Self { connections: Connections::new(options), settings })
    }

    async fn begin(&self, access: &str, timeout: Duration) -> Result<Session> {
        let mut connection = self.connections.take().await?;
        let facts = "SELECT connection_id(), database(), version(), @@max_allowed_packet, @@global.sql_mode";
        let facts = rows(&mut connection, facts.to_owned()).await?.pop().unwrap_or_default();
        let is_mariadb = text(&facts, 2).contains("MariaDB");
        // These modes would move the ends of strings and names from where the guard saw them.
        let changes_reading =
            ["ANSI", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "ORACLE", "MSSQL", "DB2", "MAXDB", "POSTGRESQL"];
        let modes = text(&facts, 4);
        let modes: Vec<&str> = modes.split(',').filter(|mode| !changes_reading.contains(mode)).collect();
        // The client's own timer fires first. This one holds if the client is gone.
        let limit = timeout + Duration::from_millis(500);
        let limit = if is_mariadb {
            format!("max_statement_time = {}", limit.as_secs_f64())
        } else {
            format!("max_execution_time = {}", limit.as_millis())
        };
        let setup = format!(
            "SET SESSION sql_mode = '{}', {limit}, group_concat_max_len = {MAX_ROW_BYTES}, lock_wait_timeout = {wait},
                 innodb_lock_wait_timeout = {wait}, sql_select_limit = 18446744073709551615;
             SET SESSION TRANSACTION {access}; START TRANSACTION",
            modes.join(","),
            wait = timeout.as_secs() + 1,
        );
        rows(&mut connection, setup).await?;
        self.set_time_zone(&mut connection).await?;
        let max_packet_bytes = text(&facts, 3).parse().unwrap_or(u64::MAX);
        Ok(Session { connection, id: text(&facts, 0), database: text(&facts, 1), is_mariadb, max_packet_bytes })
    }

    /// A server knows zones by name only if its admin loaded them. An offset will do in their
    /// place, but only for a zone whose offset does not change.
    async fn set_time_zone(&self, connection: &mut MySqlConnection) -> Result<()> {
        let (zone, now) = (&self.settings.time_zone, Timestamp::now());
        let name = zone.iana_name().unwrap_or("UTC");
        if name == "UTC" || rows(connection, format!("SET time_zone = {}", SQL.literal(name))).await.is_ok() {
            return Ok(());
        }
        if zone
            .following(now - SignedDuration::from_hours(24 * 365 * 20))
            .take(100)
            .any(|change| change.offset() != zone.to_offset(now))
        {
            return Err(Error::Fatal(format!(
                "the server does not know the time zone {name}; load its zone tables with mysql_tzinfo_to_sql"
            )));
        }
        rows(connection, format!("SET time_zone = '{}'", now.to_zoned_datetime(zone.clone()).strftime("%:z")))
            .await
            .map(drop)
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

    async fn stop(&self, running: Session) {
        let stop = async {
            let mut session = self.begin_read().await?;
            let outcome = rows(&mut session.connection, format!("KILL QUERY {}", running.id)).await;
            self.end(session, outcome).await
        };
        if !matches!(tokio::time::timeout(Duration::from_secs(5), stop).await, Ok(Ok(_))) {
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
        let mut session = self.begin("READ ONLY", Duration::from_secs(60)).await?;
        let catalog = catalog::read(&mut session, &self.settings.schemas).await;
        self.end(session, catalog).await
    }

    async fn plan(&self, sql: &str) -> Result<Estimate> {
        let mut session = self.begin_read().await?;
        let estimate = explain(&mut session.connection, sql).await;
        self.end(session, estimate).await
    }

    async fn read(&self, sql: &str, job: &Job) -> Result<Rows> {
        let mut session = job.bound(self.begin("READ ONLY", job.timeout)).await?;
        let outcome = job.bound(read(&mut session, sql, job)).await;
        if matches!(outcome, Ok(Rows { cut: None, .. }) | Err(Error::Sql(_))) {
            return self.end(session, outcome).await;
        }
        self.stop(session).await;
        outcome
    }

    async fn login_can_write(&self) -> Result<bool> {
        let mut session = self.begin_read().await?;
        let grants = rows(&mut session.connection, "SHOW GRANTS".to_owned()).await;
        let writes = |grant: &TextRow| {
            let grant = text(grant, 0);
            let privileges = grant.split(" ON ").next().unwrap_or_default();
            ["ALL PRIVILEGES", "INSERT", "UPDATE", "DELETE", "DROP", "ALTER"]
                .iter()
                .any(|name| privileges.contains(name))
        };
        self.end(session, grants.map(|grants| grants.iter().any(writes))).await
    }
}

async fn read(session: &mut Session, sql: &str, job: &Job) -> Result<Rows> {
    let statement = session.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await.map_err(failure)?;
    // SET, CALL and SELECT INTO OUTFILE return no columns, and a read-only session permits them.
    if statement.columns().is_empty() || !sql.trim_start_matches(['(', ' ', '\n']).get(..4).is_some_and(starts_query) {
        return Err(Error::Sql("only a query may run".to_owned()));
    }
    if session.max_packet_bytes > SAFE_PACKET_BYTES {
        refuse_huge_rows(&mut session.connection, sql, statement.columns(), job).await?;
    }
    // The driver takes a row that starts with a cell of 16 MiB for the end of the result, and the
    // rows after it for the next reply. So a result is whole only if that next reply is in step.
    let out_of_step = |error| match error {
        sqlx::Error::Protocol(_) if is_long(&statement.columns()[0]) => Error::RowTooLarge,
        other => failure(other),
    };
    let mut collector = Collector::new(statement.columns().iter().map(heading).collect(), job);
    let mut stream = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&mut session.connection);
    while let Some(row) = stream.try_next().await.map_err(out_of_step)? {
        if collector.push(cells(&row)?)?.is_break() {
            return Ok(collector.finish());
        }
    }
    drop(stream);
    let mark = fastrand::u64(..).to_string();
    let after = sqlx::raw_sql(AssertSqlSafe(format!("SHOW WARNINGS; SELECT '{mark}'")));
    let after = session.connection.fetch_all(after).await.map_err(out_of_step)?;
    let mut warnings = after.iter().map(cells).collect::<Result<Vec<_>>>()?;
    if warnings.pop() != Some(vec![Some(mark)]) {
        return Err(Error::RowTooLarge);
    }
    // The server answers some failures with a wrong result and a warning: NULL for a value above
    // `max_allowed_packet`, a shortened GROUP_CONCAT, or a recursion that was stopped.
    for warning in warnings {
        match text(&warning, 1).as_str() {
            "1301" | "1260" => return Err(Error::RowTooLarge),
            "1931" | "4188" => return Err(Error::Sql(text(&warning, 2))),
            _ => {}
        }
    }
    Ok(collector.finish())
}

fn starts_query(word: &str) -> bool {
    ["sele", "with", "valu", "tabl"].contains(&word.to_lowercase().as_str())
}

fn is_long(column: &MySqlColumn) -> bool {
    ["TEXT", "BLOB", "JSON", "GEOMETRY"].iter().any(|name| column.type_info().name().ends_with(name))
}

/// The driver holds a whole row in memory before it can be measured. Where the server would send a
/// huge one, it is asked first, at the cost of running the query twice.
async fn refuse_huge_rows(
    connection: &mut MySqlConnection,
    sql: &str,
    columns: &[MySqlColumn],
    job: &Job,
) -> Result<()> {
    let lengths: Vec<String> = columns
        .iter()
        .filter(|column| is_long(column))
        .map(|column| format!("coalesce(length(c{}), 0)", column.ordinal()))
        .collect();
    if lengths.is_empty() {
        return Ok(());
    }
    let names: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
    let probe = format!(
        "WITH countersign_approved ({}) AS (\n{sql}\n) SELECT 1 FROM (SELECT {} AS size FROM countersign_approved LIMIT {}) AS sizes WHERE size > {MAX_ROW_BYTES} LIMIT 1",
        names.join(", "),
        lengths.join(" + "),
        job.max_rows.saturating_add(1),
    );
    match sqlx::query(AssertSqlSafe(probe)).persistent(false).fetch_optional(connection).await.map_err(failure)? {
        Some(_) => Err(Error::RowTooLarge),
        None => Ok(()),
    }
}

async fn explain(connection: &mut MySqlConnection, sql: &str) -> Result<Estimate> {
    connection.prepare(AssertSqlSafe(sql).into_sql_str()).await.map_err(failure)?;
    // The optimizer evaluates constant parts, so an error here could quote a value. The statement
    // has been checked already, and only the estimate is lost.
    let plan = format!("EXPLAIN FORMAT=TRADITIONAL {sql}");
    let Ok(steps) = connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(plan))).await else {
        return Ok(Estimate::default());
    };
    let mut estimate = Estimate::default();
    for step in &steps {
        let cells = cells(step)?;
        let field = |name| step.try_column(name).map(|column| text(&cells, column.ordinal())).unwrap_or_default();
        let Ok(examined) = field("rows").parse::<u64>() else { continue };
        // With nothing to filter, sort or add up, the limit ends the scan early.
        if steps.len() == 1 && field("Extra").is_empty() && !sql.contains('(') {
            break;
        }
        estimate.rows_read = estimate.rows_read.max(Some(examined));
        if field("type") == "ALL" && examined >= LARGE_TABLE_ROWS && !field("table").starts_with('<') {
            estimate.full_scans.push((field("table"), examined));
        }
    }
    Ok(estimate)
}

fn heading(column: &MySqlColumn) -> Heading {
    let name = column.type_info().name();
    let kind = if name.contains("INT") || ["DECIMAL", "FLOAT", "DOUBLE"].contains(&name) {
        Kind::Number
    } else if <str as Type<MySql>>::compatible(column.type_info()) {
        Kind::Text
    } else {
        Kind::Other
    };
    Heading::new(column.name(), kind)
}

/// Runs SQL of our own.
async fn rows(connection: &mut MySqlConnection, sql: String) -> Result<Vec<TextRow>> {
    connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql))).await.map_err(failure)?.iter().map(cells).collect()
}

/// Bytes are shown as the client shows them with `--binary-as-hex`.
fn cells(row: &MySqlRow) -> Result<TextRow> {
    let cell = |column: &MySqlColumn| {
        let bytes: Option<&[u8]> = row.try_get_unchecked(column.ordinal()).map_err(failure)?;
        let name = column.type_info().name();
        // Text in a `_bin` collation has a binary type's name, but can be read as a string.
        let is_binary = ["BIT", "GEOMETRY", "VECTOR"].contains(&name)
            || ((name.ends_with("BLOB") || name.ends_with("BINARY"))
                && !<str as Type<MySql>>::compatible(column.type_info()));
        Ok(bytes.map(|bytes| match str::from_utf8(bytes) {
            Ok(text) if !is_binary => text.to_owned(),
            _ => format!("0x{}", hex::encode_upper(bytes)),
        }))
    };
    row.columns().iter().map(cell).collect()
}

fn failure(error: sqlx::Error) -> Error {
    let Some(error) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>()) else {
        return Error::Unavailable(error.to_string());
    };
    let message = error.message().to_owned();
    match error.number() {
        1153 => Error::RowTooLarge,
        // Interrupted, or past its time limit.
        1317 | 1969 | 3024 => Error::Fatal(message),
        // Out of connections or disk, shutting down, a lock wait, a deadlock, or a killed connection.
        1021 | 1040 | 1053 | 1205 | 1213 | 1927 => Error::Unavailable(message),
        _ => Error::Sql(message),
    }
}
