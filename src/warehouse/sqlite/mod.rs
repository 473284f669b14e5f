//! SQLite, through rusqlite on blocking threads.
//!
//! Opening a file read-only still allows `ATTACH`, temporary tables and `VACUUM INTO`. So an
//! authorizer admits nothing but reads, and no second database may be attached.

mod authorizer;
mod catalog;
mod snapshot;
mod values;
mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::authorizer::{CurrentBarrier, reads_only};
pub use self::write::SqliteWriter;
use super::collect::{Collector, MAX_ROW_BYTES};
use super::{ReadJob, ReadSnapshot, Result, Settings, Warehouse, WarehouseError};
use crate::sql::catalog::Catalog;
use crate::sql::guard::Barrier;
use crate::sql::rows::{Estimate, Heading, Kind, Rows};
use crate::system::mutex::lock;
use crate::system::runtime::offload;

/// All that SQLite may allocate in this process. One row can hold two thousand large values.
const MAX_HEAP_BYTES: i64 = 1 << 30;

/// A SQLite file, opened for reading, or the built-in sample.
pub struct Sqlite {
    /// Absent for the sample, which each connection builds in memory.
    path: Option<PathBuf>,
    settings: Settings,
    idle: Arc<Mutex<Vec<IdleConnection>>>,
    barrier: CurrentBarrier,
}

struct IdleConnection {
    connection: Connection,
    /// The file's time when it was opened. Another time may mean another file in its place.
    modified: Option<SystemTime>,
}

impl Sqlite {
    pub(super) fn new(path: Option<PathBuf>, settings: Settings) -> Self {
        Self {
            path,
            settings,
            idle: Arc::default(),
            barrier: CurrentBarrier::default(),
        }
    }

    /// One read, for a blocking thread. Dropping the guard stops that thread too.
    fn reading(
        &self,
        sql: &str,
        job: &ReadJob,
    ) -> (
        impl FnOnce(&mut Connection) -> Result<Rows> + Send + use<>,
        DropGuard,
    ) {
        let authorizer = self.barrier.before(sql, reads_only);
        let sql = sql.to_owned();
        let job = ReadJob {
            cancel: job.cancel.child_token(),
            ..job.clone()
        };
        let stop = job.cancel.clone().drop_guard();
        let reading = move |connection: &mut Connection| {
            connection.authorizer(Some(authorizer))?;
            stop_on(connection, job.timeout, job.cancel.clone())?;
            read(connection, &sql, &job).map_err(|error| match error {
                WarehouseError::Cancelled if !job.cancel.is_cancelled() => {
                    WarehouseError::Timeout(job.timeout)
                }
                other => other,
            })
        };
        (reading, stop)
    }

    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path.clone();
        let pool = self.idle.clone();
        offload(move || {
            let modified = path
                .as_ref()
                .and_then(|path| path.metadata().and_then(|file| file.modified()).ok());
            let idle = lock(&pool).pop().filter(|idle| idle.modified == modified);
            let mut connection = match idle {
                Some(idle) => idle.connection,
                None => connect(path.as_deref())?,
            };
            let outcome = work(&mut connection);
            connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
            connection.progress_handler(0, None::<fn() -> bool>)?;
            lock(&pool).push(IdleConnection {
                connection,
                modified,
            });
            outcome
        })
        .await
    }
}

#[async_trait]
impl Warehouse for Sqlite {
    async fn schema_version(&self) -> Result<String> {
        self.with_connection(|connection| catalog::version(connection))
            .await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.with_connection(|connection| catalog::read(connection))
            .await
    }

    fn enforce(&self, barrier: Arc<Barrier>) {
        self.barrier.set(barrier);
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let authorizer = self.barrier.before(sql, reads_only);
        let sql = sql.to_owned();
        let timeout = self.settings.timeout;
        self.with_connection(move |connection| {
            connection.authorizer(Some(authorizer))?;
            stop_on(connection, timeout, CancellationToken::new())?;
            connection.prepare(&sql)?;
            Ok(Estimate::default())
        })
        .await
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let (reading, _stop) = self.reading(sql, job);
        self.with_connection(reading).await
    }

    async fn snapshot(&self, _timeout: Duration) -> Result<Option<Box<dyn ReadSnapshot + '_>>> {
        Ok(Some(Box::new(snapshot::begin(self).await?)))
    }

    async fn login_can_write(&self) -> Result<bool> {
        Ok(false)
    }
}

fn read(connection: &Connection, sql: &str, job: &ReadJob) -> Result<Rows> {
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(WarehouseError::Sql("only a query may run".to_owned()));
    }
    let headings = statement
        .column_names()
        .map(|name| Heading::new(name, Kind::Other))
        .collect();
    // A type belongs to each value, so a column's kind is known only once its values are.
    let mut kinds = vec![None; statement.column_count()];
    let mut collector = Collector::new(headings, job);
    let runtime = Handle::current();
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let mut cells = Vec::with_capacity(kinds.len());
        let mut row_bytes = 0;
        for (at, known) in kinds.iter_mut().enumerate() {
            // The collector refuses such a row, so the rest of it need not be copied.
            if row_bytes > MAX_ROW_BYTES {
                break;
            }
            let cell = values::text(row.get_ref(at)?);
            if let Some((text, kind)) = &cell {
                row_bytes += text.len();
                *known = Some(if known.is_none_or(|known| known == *kind) {
                    *kind
                } else {
                    Kind::Other
                });
            }
            cells.push(cell.map(|(text, _)| text));
        }
        if runtime.block_on(collector.push(cells))?.is_break() {
            break;
        }
    }
    let mut rows = collector.finish();
    for (heading, kind) in rows.columns.iter_mut().zip(kinds) {
        heading.kind = kind.unwrap_or(Kind::Other);
    }
    Ok(rows)
}

/// A connection for reads. With no path, it holds the sample.
fn connect(path: Option<&Path>) -> Result<Connection> {
    match path {
        Some(path) => open(path, OpenFlags::SQLITE_OPEN_READ_ONLY),
        None => open_sample(),
    }
}

fn open(path: &Path, mode: OpenFlags) -> Result<Connection> {
    if !path.is_file() {
        return Err(WarehouseError::Unavailable(
            "there is no such file".to_owned(),
        ));
    }
    configure(Connection::open_with_flags(
        path,
        mode | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?)
}

fn open_sample() -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.execute_batch(include_str!("sample.sql"))?;
    connection.pragma_update(None, "query_only", true)?;
    configure(connection)
}

fn configure(connection: Connection) -> Result<Connection> {
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    // One function call can build a huge value between two checks of the deadline.
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES as i32)?;
    connection.pragma_update(None, "hard_heap_limit", MAX_HEAP_BYTES)?;
    // Otherwise a misspelt "column" is read as a string, and comes back as data.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    values::add_math_functions(&connection)?;
    Ok(connection)
}

fn stop_on(
    connection: &mut Connection,
    timeout: Duration,
    cancel: CancellationToken,
) -> Result<()> {
    let deadline = Instant::now() + timeout;
    Ok(connection.progress_handler(
        1000,
        Some(move || cancel.is_cancelled() || Instant::now() >= deadline),
    )?)
}

impl From<rusqlite::Error> for WarehouseError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode as Code;
        match (error.sqlite_error_code(), error) {
            // Its own message would confirm that the hidden column exists.
            (Some(Code::AuthorizationForStatementDenied), _) => {
                Self::Sql("the statement uses something that may not be used here".to_owned())
            }
            // Its full text would repeat the whole statement.
            (_, rusqlite::Error::SqlInputError { msg, .. }) => Self::Sql(msg),
            (Some(Code::OperationInterrupted), _) => Self::Cancelled,
            (Some(Code::TooBig), _) => Self::RowTooLarge,
            (Some(Code::OutOfMemory), _) => {
                Self::Sql("the query needs more than 1 GiB of memory".to_owned())
            }
            (
                Some(
                    Code::DatabaseBusy
                    | Code::DatabaseLocked
                    | Code::CannotOpen
                    | Code::SystemIoFailure
                    | Code::DiskFull
                    | Code::NotADatabase,
                ),
                error,
            ) => Self::Unavailable(error.to_string()),
            (_, error) => Self::Sql(error.to_string()),
        }
    }
}
