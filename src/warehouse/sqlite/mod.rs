//! SQLite, through rusqlite on blocking threads.
//!
//! Opening a file read-only still allows `ATTACH`, temporary tables and `VACUUM INTO`. So an
//! authorizer admits nothing but reads, and no second database may be attached.

mod catalog;
mod values;
mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio_util::sync::CancellationToken;

pub use self::write::SqliteWriter;
use super::collect::{Collector, MAX_ROW_BYTES};
use super::{Error, Job, Result, Settings, Warehouse};
use crate::catalog::Catalog;
use crate::offload::offload;
use crate::rows::{Estimate, Heading, Kind, Rows};

pub struct Sqlite {
    /// Absent for the sample, which each connection builds in memory.
    path: Option<PathBuf>,
    settings: Settings,
    idle: Arc<Mutex<Vec<Idle>>>,
}

struct Idle {
    connection: Connection,
    /// The file's time when it was opened. Another time may mean another file in its place.
    modified: Option<SystemTime>,
}

impl Sqlite {
    pub(super) fn new(path: Option<PathBuf>, settings: Settings) -> Self {
        Self { path, settings, idle: Arc::default() }
    }

    async fn with_connection<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (path, pool) = (self.path.clone(), self.idle.clone());
        offload(move || {
            let modified = path.as_ref().and_then(|path| path.metadata().and_then(|file| file.modified()).ok());
            let idle =
                pool.lock().unwrap_or_else(PoisonError::into_inner).pop().filter(|idle| idle.modified == modified);
            let mut connection = match (idle, &path) {
                (Some(idle), _) => idle.connection,
                (None, Some(path)) => open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
                (None, None) => open_sample()?,
            };
            let outcome = work(&mut connection);
            connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
            connection.progress_handler(0, None::<fn() -> bool>)?;
            pool.lock().unwrap_or_else(PoisonError::into_inner).push(Idle { connection, modified });
            outcome
        })
        .await
    }
}

#[async_trait]
impl Warehouse for Sqlite {
    async fn schema_version(&self) -> Result<String> {
        self.with_connection(|connection| catalog::version(connection)).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        self.with_connection(|connection| catalog::read(connection)).await
    }

    async fn plan(&self, sql: &str) -> Result<Estimate> {
        let (sql, timeout) = (sql.to_owned(), self.settings.timeout);
        self.with_connection(move |connection| {
            let large_tables = catalog::large_tables(connection);
            connection.authorizer(Some(reads_only))?;
            stop_on(connection, timeout, CancellationToken::new())?;
            connection.prepare(&sql)?;
            Ok(Estimate { full_scans: catalog::full_scans(connection, &sql, &large_tables)?, ..Estimate::default() })
        })
        .await
    }

    async fn read(&self, sql: &str, job: &Job) -> Result<Rows> {
        // Dropping this future stops the blocking thread too.
        let (sql, job) = (sql.to_owned(), Job { cancel: job.cancel.child_token(), ..job.clone() });
        let _stop = job.cancel.clone().drop_guard();
        self.with_connection(move |connection| {
            connection.authorizer(Some(reads_only))?;
            stop_on(connection, job.timeout, job.cancel.clone())?;
            read(connection, &sql, &job).map_err(|error| match error {
                Error::Cancelled if !job.cancel.is_cancelled() => Error::Timeout(job.timeout),
                other => other,
            })
        })
        .await
    }

    async fn login_can_write(&self) -> Result<bool> {
        Ok(false)
    }
}

fn read(connection: &Connection, sql: &str, job: &Job) -> Result<Rows> {
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(Error::Sql("only a query may run".to_owned()));
    }
    let headings = statement.column_names().map(|name| Heading::new(name, Kind::Other)).collect();
    // A type belongs to each value, so a column's kind is known only once its values are.
    let mut kinds = vec![None; statement.column_count()];
    let (mut collector, mut rows) = (Collector::new(headings, job), statement.query([])?);
    while let Some(row) = rows.next()? {
        let mut cells = Vec::with_capacity(kinds.len());
        for (at, known) in kinds.iter_mut().enumerate() {
            let cell = values::text(row.get_ref(at)?);
            if let Some((_, kind)) = &cell {
                *known = Some(if known.is_none_or(|known| known == *kind) { *kind } else { Kind::Other });
            }
            cells.push(cell.map(|(text, _)| text));
        }
        if collector.push(cells)?.is_break() {
            break;
        }
    }
    let mut rows = collector.finish();
    for (heading, kind) in rows.columns.iter_mut().zip(kinds) {
        heading.kind = kind.unwrap_or(Kind::Other);
    }
    Ok(rows)
}

fn open(path: &Path, mode: OpenFlags) -> Result<Connection> {
    if !path.is_file() {
        return Err(Error::Unavailable("there is no such file".to_owned()));
    }
    configure(Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?)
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
    // Otherwise a misspelt "column" is read as a string, and comes back as data.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    values::add_math_functions(&connection)?;
    Ok(connection)
}

fn reads_only(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => Authorization::Deny,
        AuthAction::Read { table_name, .. } if table_name.starts_with("pragma_") => Authorization::Deny,
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Function { .. } | AuthAction::Recursive => {
            Authorization::Allow
        }
        // A full-text table asks this of its own accord.
        AuthAction::Pragma { pragma_name: "data_version", pragma_value: None } => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn stop_on(connection: &mut Connection, timeout: Duration, cancel: CancellationToken) -> Result<()> {
    let deadline = Instant::now() + timeout;
    Ok(connection.progress_handler(1000, Some(move || cancel.is_cancelled() || Instant::now() >= deadline))?)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode as Code;
        match (error.sqlite_error_code(), error) {
            // Its full text would repeat the whole statement.
            (_, rusqlite::Error::SqlInputError { msg, .. }) => Self::Sql(msg),
            (Some(Code::OperationInterrupted), _) => Self::Cancelled,
            (Some(Code::TooBig), _) => Self::RowTooLarge,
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
