//! The databases that questions are about.
//!
//! All that differs by engine sits behind [`Warehouse`], one folder each. An engine is read-only by
//! its own means, whatever SQL it is handed. The rest of the bot holds a [`Database`], which runs
//! nothing but [`crate::job::ApprovedSql`] and its own fixed queries.

mod bigquery;
mod clickhouse;
mod collect;
mod connections;
mod database;
mod duckdb;
mod endpoint;
mod introspect;
mod joined;
mod login;
mod meter;
mod mysql;
mod postgres;
pub mod profile;
mod reader;
mod schema;
mod snowflake;
mod sqlite;
mod sqlserver;
mod stream;
mod transaction;
mod trino;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use async_trait::async_trait;
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;

pub use self::database::{Admission, CheckError, Database, Executed, RunTokens};
pub use self::duckdb::remove_abandoned_copies;
pub use self::joined::{JoinedFile, is_joinable};
pub use self::schema::{Schema, explain_hold};
use crate::config::{CommandFailure, DatabaseConfig, DatabaseUrl, Env};
use crate::datafile::{Ambiguity, FileFormat, FileOptions};
use crate::job::turn::AttachedFile;
use crate::sql::catalog::{Catalog, Table};
use crate::sql::dialect::Dialect;
use crate::sql::guard::{Barrier, Write};
use crate::sql::rows::{Estimate, Rows};
use crate::system::memory::LazyReservation;

/// Bounds the calls that have no job of their own, should the server fall silent.
const METADATA_TIMEOUT: Duration = Duration::from_secs(90);

/// The limits on the data files that an admin has named.
const OWN_FILES: duckdb::ImportLimits = duckdb::ImportLimits {
    sheet_bytes: 1 << 30,
    sheets: usize::MAX,
    parquet_bytes: None,
    time: Duration::from_secs(900),
};

/// Anyone in a channel can attach a file, so what it may cost is far less.
const ATTACHED_FILE: duckdb::ImportLimits = duckdb::ImportLimits {
    sheet_bytes: 100 << 20,
    sheets: 100,
    parquet_bytes: Some(500 << 20),
    time: Duration::from_secs(60),
};

#[async_trait]
pub trait Warehouse: Send + Sync {
    /// Does whatever must come before the catalog is read, and may take longer than that.
    async fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// For data files, the first question that keeps them or one of their sheets from being read.
    async fn ambiguity(&self) -> Option<Ambiguity> {
        None
    }

    /// Text that changes whenever the catalog does, and is cheap to read.
    async fn schema_version(&self) -> Result<String>;

    async fn catalog(&self) -> Result<Catalog>;

    /// From now on, has the engine itself refuse what is hidden, if it can do so without a login's
    /// grants.
    fn enforce(&self, _barrier: Arc<Barrier>) {}

    /// Checks a query without running it. The outcome must not depend on any stored value.
    async fn check(&self, sql: &str) -> Result<Estimate>;

    /// Runs one query. The timeout and the cancellation both stop the work on the server.
    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows>;

    /// Fixes one state of the data for several reads, if the engine can. `timeout` is that of each.
    async fn snapshot(&self, _timeout: Duration) -> Result<Option<Box<dyn ReadSnapshot + '_>>> {
        Ok(None)
    }

    /// Whether an outage during a statement could be that statement's doing, as when it crashes a
    /// server.
    fn can_be_brought_down(&self) -> bool {
        true
    }

    /// Whether each query costs money, by the bytes that it reads.
    fn bills_by_bytes(&self) -> bool {
        false
    }

    /// Whether reads cost money, by their bytes or by waking the engine.
    fn charges_for_reads(&self) -> bool {
        self.bills_by_bytes()
    }

    /// Whether the login could change data, were the session not read-only.
    async fn login_can_write(&self) -> Result<bool>;

    /// Where only the login's grants keep a session read-only: those of unknown effect.
    async fn unknown_grants(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The schemas that are not allowed, but in which the login could read, where the engine can
    /// tell.
    async fn other_readable_schemas(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether one of these tables has changed in a way that [`Self::schema_version`] does not
    /// show.
    async fn has_changed(&self, _tables: &[&Table]) -> Result<bool> {
        Ok(false)
    }
}

/// A read-only transaction in which every query sees the same data. Dropping it ends it.
#[async_trait]
pub trait ReadSnapshot: Send {
    /// As [`Warehouse::read`]. A query that fails by its own fault leaves the snapshot open.
    async fn read(&mut self, sql: &str, job: &ReadJob) -> Result<Rows>;

    /// A query that had to be stopped may have taken the transaction with it.
    fn is_open(&self) -> bool;
}

/// What an engine must be able to do for writes, which use a login of their own.
#[async_trait]
pub trait Writer: Send + Sync {
    /// Opens a session, and does nothing in it.
    async fn ping(&self) -> Result<()>;

    /// As [`Warehouse::enforce`].
    fn enforce(&self, _barrier: Arc<Barrier>) {}

    /// Checks a write without running it, and refuses one that would reach further than its table.
    async fn check_write(&self, sql: &str, write: &Write) -> Result<()>;

    /// Runs a write once, in a transaction, and returns the number of rows changed. On any error
    /// but [`WarehouseError::CommitLost`], nothing has changed.
    async fn write(&self, sql: &str, write: &Write) -> Result<u64>;
}

/// The bounds of one read.
#[derive(Clone, Debug)]
pub struct ReadJob {
    /// The same for every try of the same run.
    pub key: String,
    pub max_rows: u64,
    pub max_bytes: usize,
    /// A lower cap than the database's own, where the engine bills by the byte.
    pub max_bytes_billed: Option<u64>,
    pub timeout: Duration,
    pub cancel: CancellationToken,
    /// Fires along with `cancel` when the query is still wanted, and another worker will take it
    /// up.
    pub hand_over: CancellationToken,
    /// What a large result must wait for. Our own reads are not counted.
    pub memory: Option<Arc<LazyReservation>>,
}

/// Why a database failed, by what the turn should do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WarehouseError {
    /// The statement is at fault, so other SQL may do better.
    #[error("{0}")]
    Sql(String),
    /// The database is at fault, so the same SQL may do better later.
    #[error("{0}")]
    Unavailable(String),
    /// The database failed once it had the statement, which may be the cause.
    #[error("{0}")]
    Interrupted(String),
    /// Neither other SQL nor another try would help.
    #[error("{0}")]
    Fatal(String),
    /// A data file needs a setting.
    #[error(transparent)]
    Ambiguous(Ambiguity),
    #[error("the query ran past the limit of {0:?} and was stopped")]
    Timeout(Duration),
    #[error(
        "a row of the result, or an error that quotes one, is larger than the limit of {} MiB; \
         select less of the large value",
        collect::MAX_ROW_BYTES >> 20
    )]
    RowTooLarge,
    /// The query ran out of time after it had waited for the memory budget.
    #[error("other large results and files fill the bot's `memory`")]
    NoMemory,
    #[error("the query was cancelled")]
    Cancelled,
    #[error("the connection was lost during the commit")]
    CommitLost,
}

/// A vault that is down now may be up later.
impl From<CommandFailure> for WarehouseError {
    fn from(failure: CommandFailure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}

pub type Result<T> = std::result::Result<T, WarehouseError>;

/// What every session of one database is set up with.
#[derive(Clone)]
struct Settings {
    /// Empty means the connection's own schema.
    schemas: Vec<String>,
    /// Absent means the database's own.
    time_zone: Option<TimeZone>,
    timeout: Duration,
}

/// Opens an engine. It connects when first used.
///
/// # Errors
/// Fails on a URL whose options the driver does not accept.
pub fn open(
    url: &DatabaseUrl,
    config: &DatabaseConfig,
    env: &Env,
) -> anyhow::Result<Box<dyn Warehouse>> {
    let settings = Settings::from(config);
    Ok(match url {
        DatabaseUrl::Sample => Box::new(sqlite::Sqlite::new(None, settings)),
        DatabaseUrl::Sqlite(path) => Box::new(sqlite::Sqlite::new(Some(path.clone()), settings)),
        DatabaseUrl::Postgres(url) => Box::new(postgres::Postgres::new(url, settings)?),
        DatabaseUrl::Mysql(url) => Box::new(mysql::Mysql::new(url, settings)?),
        DatabaseUrl::SqlServer(url) => Box::new(sqlserver::SqlServer::new(url, settings)),
        DatabaseUrl::Duckdb(path) => Box::new(duckdb::DuckDb::on_file(path.clone(), settings, env)),
        DatabaseUrl::Files(files) => {
            let source = duckdb::FileSource {
                path: files.path.clone(),
                contents: None,
                options: FileOptions {
                    withholds_names: config.policy().hides_anything(),
                    ..files.options.clone()
                },
                hidden_tables: config.hidden_tables.clone(),
                limits: OWN_FILES,
            };
            Box::new(duckdb::DuckDb::on_data_files(source, settings, env))
        }
        DatabaseUrl::Clickhouse(url) => Box::new(clickhouse::ClickHouse::new(url, settings)?),
        DatabaseUrl::Trino(url) => Box::new(trino::Trino::new(url, settings)?),
        DatabaseUrl::Snowflake(url) => Box::new(snowflake::Snowflake::new(url, config, env)?),
        DatabaseUrl::Bigquery(url) => Box::new(bigquery::BigQuery::new(url, config, env)?),
    })
}

fn open_writer(
    url: &DatabaseUrl,
    read_url: &DatabaseUrl,
    config: &DatabaseConfig,
) -> anyhow::Result<Box<dyn Writer>> {
    let settings = Settings::from(config);
    if url.server().is_some_and(|url| {
        read_url
            .server()
            .is_some_and(|read| read.user() == url.user())
    }) {
        bail!("writes need a login of their own; give the `url` under writes another user");
    }
    Ok(match (url, read_url) {
        (DatabaseUrl::Sqlite(path), DatabaseUrl::Sqlite(_)) => {
            Box::new(sqlite::SqliteWriter::new(path.clone(), settings))
        }
        (DatabaseUrl::Postgres(url), DatabaseUrl::Postgres(_)) => {
            Box::new(postgres::Postgres::new(url, settings)?)
        }
        (DatabaseUrl::Mysql(url), DatabaseUrl::Mysql(read)) => {
            Box::new(mysql::MysqlWriter::new(url, read, settings)?)
        }
        _ => bail!(
            "writes work on SQLite, PostgreSQL and MySQL, and their `url` must name the same \
             engine as the database's"
        ),
    })
}

impl Settings {
    /// The zone as an engine is told it, if one is set and has a name.
    fn zone_name(&self) -> Option<&str> {
        self.time_zone.as_ref()?.iana_name()
    }
}

impl From<&DatabaseConfig> for Settings {
    fn from(config: &DatabaseConfig) -> Self {
        Self {
            schemas: config.schemas.clone(),
            time_zone: config.timezone.clone(),
            timeout: config.timeout,
        }
    }
}

impl ReadJob {
    /// For a query of the bot's own, which nobody can cancel.
    fn of_our_own(max_rows: u64, max_bytes: usize, timeout: Duration) -> Self {
        Self {
            key: format!("own-{:016x}", fastrand::u64(..)),
            max_rows,
            max_bytes,
            max_bytes_billed: None,
            timeout,
            cancel: CancellationToken::new(),
            hand_over: CancellationToken::new(),
            memory: None,
        }
    }

    /// Runs `work` until it ends, is cancelled or times out. In the last two cases the caller must
    /// still stop it on the server.
    async fn within_job_limits<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            () = self.cancel.cancelled() => Err(WarehouseError::Cancelled),
            () = tokio::time::sleep(self.timeout) => Err(WarehouseError::Timeout(self.timeout)),
        }
    }
}

async fn with_metadata_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    in_time(METADATA_TIMEOUT, call).await
}

/// Counts a call that takes too long as an outage.
async fn in_time<T>(timeout: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = |_| WarehouseError::Unavailable(format!("no answer within {timeout:?}"));
    tokio::time::timeout(timeout, call)
        .await
        .map_err(too_slow)?
}

/// The error for a read in a snapshot that is no longer open.
fn snapshot_lost() -> WarehouseError {
    WarehouseError::Unavailable("the snapshot has ended".to_owned())
}

/// The refusal for a write whose effects the card could not state.
fn reaches_further(write: &Write, hazard: &str) -> WarehouseError {
    WarehouseError::Fatal(format!(
        "the {} is refused because {} {hazard}",
        write.verb, write.table
    ))
}

/// A list of their names in SQL. It ends with an empty name, since an empty list would not parse.
fn columns_set_by(write: &Write, dialect: Dialect) -> String {
    dialect.literals(&[&write.columns[..], &[String::new()]].concat())
}

fn within_cap(rows: u64, write: &Write) -> Result<u64> {
    if rows > write.max_rows {
        return Err(WarehouseError::Sql(format!(
            "it would change {rows} rows, above the cap of {}, so it was rolled back",
            write.max_rows
        )));
    }
    Ok(rows)
}

/// About how many bytes are in hand while an attached file of this size is read. What a workbook
/// unpacks to is known only afterwards.
pub fn bytes_to_read(file: &AttachedFile, size: usize) -> usize {
    match FileFormat::of(file.name.as_ref()) {
        Ok(Some(FileFormat::Excel)) => ATTACHED_FILE.sheet_bytes as usize,
        _ => size,
    }
}
