//! Runs statements on the store's file, and erases what they delete.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags};

use crate::store::engine::returned::{Returned, StoredValue};
use crate::store::engine::statement::{Parameter, Statement};

/// What every connection to the file sets first.
pub const SETTINGS: &str = "PRAGMA busy_timeout = 10000;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -1000";
/// The same as in [`SETTINGS`].
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Deleting zeroes the rows in the file, but the log keeps their copies until it is emptied. That
/// takes a wait for the disk, so the deletions of this long share one.
const ERASE_WITHIN: Duration = Duration::from_millis(200);

/// The file, with each statement that has been prepared on it.
pub struct StoreConnection<'a> {
    file: &'a Connection,
    prepared: HashMap<&'static str, Prepared<'a>>,
    /// When the log is next to be emptied.
    pub erase_at: Option<Instant>,
}

struct Prepared<'a> {
    statement: rusqlite::Statement<'a>,
    columns: Arc<[String]>,
}

/// Opens a file that exists, for use by one thread.
pub fn open(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let file = Connection::open_with_flags(path, flags)?;
    file.execute_batch(SETTINGS)?;
    // Otherwise a statement is planned again whenever a value is bound to it.
    file.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(file)
}

impl<'a> StoreConnection<'a> {
    /// The log is due to be emptied at once, as a process that was killed may have left deleted
    /// rows in it.
    pub fn new(file: &'a Connection) -> Self {
        Self {
            file,
            prepared: HashMap::new(),
            erase_at: Some(Instant::now()),
        }
    }

    /// SQLite ends a transaction by itself when the disk fails.
    pub fn is_in_transaction(&self) -> bool {
        !self.file.is_autocommit()
    }

    /// Runs a statement, and reads all its rows.
    pub fn run(&mut self, statement: &Statement) -> rusqlite::Result<Returned> {
        if statement.erases {
            self.erase_at
                .get_or_insert_with(|| Instant::now() + ERASE_WITHIN);
        }
        let prepared = match self.prepared.entry(statement.sql) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(prepare(self.file, statement.sql)?),
        };
        let columns = prepared.columns.clone();
        let parameters = rusqlite::params_from_iter(statement.parameters.iter().map(bind));
        let read_row = |row: &rusqlite::Row<'_>| {
            (0..columns.len())
                .map(|at| row.get_ref(at).map(value))
                .collect()
        };
        let rows: rusqlite::Result<_> = prepared
            .statement
            .query_map(parameters, read_row)?
            .collect();
        // A result that was bound here would otherwise stay in memory until the statement's next
        // use.
        prepared.statement.clear_bindings();
        Ok(Returned {
            columns,
            rows: rows?,
        })
    }

    /// Another process's reader can hold the log. Waiting for it would stall every turn, so this
    /// tries again later.
    pub fn empty_log(&mut self) {
        drop(self.file.busy_timeout(Duration::ZERO));
        let checkpoint = self
            .file
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        drop(self.file.busy_timeout(BUSY_TIMEOUT));
        let was_blocked = checkpoint.unwrap_or(true);
        self.erase_at = was_blocked.then(|| Instant::now() + ERASE_WITHIN);
    }
}

fn prepare<'a>(file: &'a Connection, sql: &str) -> rusqlite::Result<Prepared<'a>> {
    let statement = file.prepare(&spell(sql))?;
    let columns = statement.column_names().map(str::to_owned).collect();
    Ok(Prepared { statement, columns })
}

/// The write lock covers the whole file, so no row needs one.
fn spell(sql: &str) -> String {
    sql.replace("{now}", "CAST(unixepoch('subsec') * 1000 AS BIGINT)")
        .replace("{for_update}", "")
        .replace("{skip_locked}", "")
        .replace("{advisory_lock}", "$1")
        .replace('$', "?")
}

fn bind(parameter: &Parameter) -> ToSqlOutput<'_> {
    ToSqlOutput::Borrowed(match parameter {
        Parameter::Text(text) => ValueRef::Text(text.as_bytes()),
        Parameter::Number(Some(number)) => ValueRef::Integer(*number),
        Parameter::Number(None) => ValueRef::Null,
    })
}

fn value(stored: ValueRef<'_>) -> StoredValue {
    match stored {
        ValueRef::Null => StoredValue::Null,
        ValueRef::Integer(number) => StoredValue::Number(number),
        // The store writes none, so this is damage, which the row's reader will report.
        ValueRef::Real(number) => StoredValue::Text(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            StoredValue::Text(String::from_utf8_lossy(bytes).into_owned())
        }
    }
}
