//! A store in a SQLite file: one thread owns the connection, and callers queue for it.
//!
//! Transactions that are waiting together share one commit, and so one wait for the disk. Each has
//! a savepoint of its own, so only a failure of the disk takes the others with it, and none is
//! answered before the commit. This is rusqlite because sqlx crosses threads for every statement.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Returned, Statement, sql};

pub const SETTINGS: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                            PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -1000";
/// The same as in [`SETTINGS`].
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Covers two waits for another process's lock: that of the commit in hand, and the caller's own.
const TIMEOUT: Duration = Duration::from_secs(30);
/// After a commit that this many transactions shared, the next one lingers to gather more. A lone
/// conversation never gets that far, and so never waits.
const CROWD: usize = 3;
const LINGER: Duration = Duration::from_millis(1);

/// Deleting zeroes the rows in the file, but the log keeps their copies until it is emptied. That
/// takes a wait for the disk, so the deletions of this long share one.
const ERASE_WITHIN: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Sqlite(mpsc::Sender<Request>);

enum Request {
    Read(Job),
    Write(Job),
    Close(oneshot::Sender<()>),
}

struct Job {
    /// Says whether what it wrote is to be kept.
    run: Box<dyn FnOnce(&mut Session<'_>) -> bool + Send>,
    done: oneshot::Sender<Result<(), String>>,
}

struct Session<'a> {
    connection: &'a Connection,
    prepared: HashMap<&'static str, rusqlite::Statement<'a>>,
    /// When the log is next to be emptied.
    erase_at: Option<Instant>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.execute_batch(SETTINGS)?;
        // Otherwise a statement is planned again whenever a value is bound to it.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let (queue, requests) = mpsc::channel();
        std::thread::Builder::new().name("store".to_owned()).spawn(move || {
            // A process that was killed may have left deleted rows in the log.
            let erase_at = Some(Instant::now());
            let closing = Session { connection: &connection, prepared: HashMap::new(), erase_at }.serve(&requests);
            drop(connection);
            drop(closing);
        })?;
        Ok(Self(queue))
    }

    pub async fn read<T: Send + 'static>(
        &self,
        statement: Statement,
        decode: impl FnOnce(Returned) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(Request::Read, move |session| decode(session.run(&statement)?)).await
    }

    pub async fn transact<const N: usize, T: Send + 'static>(
        &self,
        first: [Statement; N],
        decide: impl FnOnce([Returned; N]) -> Result<(T, Vec<Statement>)> + Send + 'static,
    ) -> Result<T> {
        let work = move |session: &mut Session<'_>| {
            let mut returned = std::array::from_fn(|_| Returned::default());
            for (statement, returned) in first.iter().zip(&mut returned) {
                *returned = session.run(statement)?;
            }
            let (outcome, writes) = decide(returned)?;
            for statement in writes {
                session.run(&statement)?;
            }
            Ok(outcome)
        };
        self.submit(Request::Write, work).await
    }

    /// Returns once the log has been folded into the file.
    pub async fn close(&self) {
        let (closing, closed) = oneshot::channel();
        drop(self.0.send(Request::Close(closing)));
        drop(closed.await);
    }

    async fn submit<T: Send + 'static>(
        &self,
        request: fn(Job) -> Request,
        work: impl FnOnce(&mut Session<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((reply, outcome), (done, is_done)) = (oneshot::channel(), oneshot::channel());
        let run = Box::new(move |session: &mut Session<'_>| {
            // One turn's panic must not stop the store.
            let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| work(session))) else { return false };
            let is_kept = outcome.is_ok();
            drop(reply.send(outcome));
            is_kept
        });
        drop(self.0.send(request(Job { run, done })));
        let is_done = tokio::time::timeout(TIMEOUT, is_done).await.context("the store did not answer in time")?;
        match (is_done.context("the store is closed")?, outcome.await) {
            (_, Ok(Err(own))) => Err(own),
            (Err(shared), _) => Err(anyhow!(shared)),
            (Ok(()), outcome) => outcome.context("a transaction panicked")?,
        }
    }
}

impl Session<'_> {
    /// Returns whoever is waiting for the store to close.
    fn serve(mut self, requests: &mpsc::Receiver<Request>) -> Option<oneshot::Sender<()>> {
        let (mut is_crowded, mut closing) = (false, None);
        while closing.is_none() {
            let first = self.next_request(requests)?;
            if is_crowded {
                std::thread::sleep(LINGER);
            }
            let mut writes = Vec::new();
            for request in [first].into_iter().chain(requests.try_iter()).collect::<Vec<_>>() {
                match request {
                    Request::Read(job) | Request::Write(job) if job.done.is_closed() => {}
                    Request::Read(job) => {
                        (job.run)(&mut self);
                        drop(job.done.send(Ok(())));
                    }
                    Request::Write(job) => writes.push(job),
                    Request::Close(waiting) => closing = Some(waiting),
                }
            }
            is_crowded = writes.len() >= CROWD;
            if !writes.is_empty() {
                self.commit(writes);
            }
        }
        if self.erase_at.is_some() {
            self.empty_log();
        }
        closing
    }

    /// Empties the log meanwhile, if that falls due.
    fn next_request(&mut self, requests: &mpsc::Receiver<Request>) -> Option<Request> {
        while let Some(erase_at) = self.erase_at {
            let wait = erase_at.checked_duration_since(Instant::now());
            match wait.map(|wait| requests.recv_timeout(wait)) {
                Some(Ok(request)) => return Some(request),
                Some(Err(mpsc::RecvTimeoutError::Disconnected)) => return None,
                Some(Err(mpsc::RecvTimeoutError::Timeout)) | None => self.empty_log(),
            }
        }
        requests.recv().ok()
    }

    /// Another process's reader can hold the log. Waiting for it would stall every turn, so this tries again later.
    fn empty_log(&mut self) {
        drop(self.connection.busy_timeout(Duration::ZERO));
        let is_blocked = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        drop(self.connection.busy_timeout(BUSY_TIMEOUT));
        self.erase_at = is_blocked.unwrap_or(true).then(|| Instant::now() + ERASE_WITHIN);
    }

    fn commit(&mut self, writes: Vec<Job>) {
        let (runs, waiting): (Vec<_>, Vec<_>) = writes.into_iter().map(|job| (job.run, job.done)).unzip();
        let commit = || {
            self.run(&sql!("BEGIN IMMEDIATE"))?;
            for run in runs {
                self.run(&sql!("SAVEPOINT one"))?;
                if !run(self) {
                    ensure!(!self.connection.is_autocommit(), "another write failed on the disk, and undid this one");
                    self.run(&sql!("ROLLBACK TO one"))?;
                }
                self.run(&sql!("RELEASE one"))?;
            }
            Ok(self.run(&sql!("COMMIT")).map(drop)?)
        };
        let outcome = commit().map_err(|error| error.to_string());
        if !self.connection.is_autocommit() {
            drop(self.run(&sql!("ROLLBACK")));
        }
        for done in waiting {
            drop(done.send(outcome.clone()));
        }
    }

    fn run(&mut self, statement: &Statement) -> rusqlite::Result<Returned> {
        if statement.erases {
            self.erase_at.get_or_insert_with(|| Instant::now() + ERASE_WITHIN);
        }
        let prepared = match self.prepared.entry(statement.sql) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.connection.prepare(&spell(statement.sql))?),
        };
        let values = statement.values.iter().map(|value| {
            ToSqlOutput::Borrowed(match value {
                Value::String(text) => ValueRef::Text(text.as_bytes()),
                number => number.as_i64().map_or(ValueRef::Null, ValueRef::Integer),
            })
        });
        let width = prepared.column_count();
        let rows = prepared
            .query_map(rusqlite::params_from_iter(values), |row| {
                (0..width).map(|at| row.get_ref(at).map(cell)).collect()
            })?
            .collect::<rusqlite::Result<_>>();
        // A result that was bound here would otherwise stay in memory until the statement's next use.
        prepared.clear_bindings();
        rows.map(Returned)
    }
}

/// The write lock covers the whole file, so no row needs one.
fn spell(sql: &str) -> String {
    sql.replace("{now}", "CAST(unixepoch('subsec') * 1000 AS BIGINT)")
        .replace("{for_update}", "")
        .replace("{skip_locked}", "")
        .replace('$', "?")
}

fn cell(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
