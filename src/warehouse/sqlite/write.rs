//! Writes to a SQLite file. Its authorizer reports every table that a statement would touch,
//! through triggers and cascading keys too, and admits only the one on the card.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use regex::regex;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags};
use tokio_util::sync::CancellationToken;

use super::authorizer::{CurrentBarrier, reads_only};
use super::{catalog, open, stop_on};
use crate::sql::guard::{Barrier, Verb, Write};
use crate::system::runtime::offload;
use crate::warehouse::introspect::text;
use crate::warehouse::{Result, Settings, WarehouseError, Writer, reaches_further, within_cap};

pub struct SqliteWriter {
    path: PathBuf,
    settings: Settings,
    barrier: CurrentBarrier,
}

impl SqliteWriter {
    pub(in crate::warehouse) fn new(path: PathBuf, settings: Settings) -> Self {
        Self {
            path,
            settings,
            barrier: CurrentBarrier::default(),
        }
    }
}

#[async_trait]
impl Writer for SqliteWriter {
    async fn ping(&self) -> Result<()> {
        let path = self.path.clone();
        offload(move || {
            Ok(open(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?
                .execute_batch("BEGIN IMMEDIATE; ROLLBACK")?)
        })
        .await
    }

    fn enforce(&self, barrier: Arc<Barrier>) {
        self.barrier.set(barrier);
    }

    async fn check_write(&self, sql: &str, write: &Write) -> Result<()> {
        let authorizer = self.barrier.before(sql, |_| Authorization::Allow);
        let path = self.path.clone();
        let sql = sql.to_owned();
        let write = write.clone();
        offload(move || {
            let mut connection = open(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            confine(&mut connection, &sql, &write)?;
            // Checking a key reads the other table, hidden or not, and that is no read of the
            // statement's own.
            connection.authorizer(Some(authorizer))?;
            connection.pragma_update(None, "foreign_keys", false)?;
            Ok(connection.prepare(&sql).map(drop)?)
        })
        .await
    }

    async fn write(&self, sql: &str, write: &Write) -> Result<u64> {
        let path = self.path.clone();
        let sql = sql.to_owned();
        let write = write.clone();
        let timeout = self.settings.timeout;
        offload(move || {
            // Closing the connection rolls back whatever was not committed.
            let mut connection = open(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.execute_batch("BEGIN IMMEDIATE")?;
            confine(&mut connection, &sql, &write)?;
            stop_on(&mut connection, timeout, CancellationToken::new())?;
            let rows = connection
                .execute(&sql, [])
                .map_err(|error| match WarehouseError::from(error) {
                    WarehouseError::Cancelled => WarehouseError::Timeout(timeout),
                    other => other,
                })?;
            let rows = within_cap(rows as u64, &write)?;
            connection.progress_handler(0, None::<fn() -> bool>)?;
            connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
            match connection.execute_batch("COMMIT") {
                Ok(()) => Ok(rows),
                // A deferred constraint or a busy file leaves the transaction open, and so undone.
                Err(error) if !connection.is_autocommit() => Err(error.into()),
                Err(_) => Err(WarehouseError::CommitLost),
            }
        })
        .await
    }
}

/// Compiles the statement under an authorizer that stays in place.
fn confine(connection: &mut Connection, sql: &str, write: &Write) -> Result<()> {
    let comment = regex!(r"'[^']*'|--[^\n]*|(?s:/\*.*?\*/)");
    let sql_of_table = "SELECT upper(sql) FROM sqlite_schema WHERE type = 'table' AND name = ?1";
    let definition = catalog::rows(connection, sql_of_table, [&write.target.table])?
        .first()
        .map(|row| text(row, 0))
        .unwrap_or_default();
    let definition = comment
        .replace_all(&definition, " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if definition.starts_with("CREATE VIRTUAL") {
        return Err(reaches_further(write, "is a virtual table"));
    }
    if write.verb != Verb::Delete && definition.contains("CONFLICT REPLACE") {
        return Err(reaches_further(
            write,
            "deletes rows that conflict with new ones",
        ));
    }
    // A table that cascades into itself looks, to the authorizer, like the statement itself.
    let own_keys = "
        SELECT 1
        FROM pragma_foreign_key_list(?1)
        JOIN pragma_table_xinfo(?1) AS parent
            ON coalesce(parent.name = \"to\" COLLATE NOCASE, parent.pk = seq + 1)
        WHERE \"table\" = ?1 COLLATE NOCASE
            AND CASE WHEN ?2 = 'DELETE' THEN on_delete WHEN ?2 = 'UPDATE'
              AND (parent.hidden OR parent.name IN (SELECT value FROM json_each(?3)))
              THEN on_update END NOT IN ('NO ACTION',
              'RESTRICT')";
    let parameters = [
        write.target.table.clone(),
        write.verb.to_string(),
        serde_json::json!(write.columns).to_string(),
    ];
    if !catalog::rows(connection, own_keys, parameters)?.is_empty() {
        return Err(reaches_further(write, "has a cascading foreign key"));
    }

    let hazard = Arc::new(OnceLock::new());
    let found = hazard.clone();
    let target = write.target.table.clone();
    let verb = write.verb;
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        let changed = match context.action {
            AuthAction::Insert { table_name } => Some((Verb::Insert, table_name)),
            AuthAction::Update { table_name, .. } => Some((Verb::Update, table_name)),
            AuthAction::Delete { table_name } => Some((Verb::Delete, table_name)),
            _ => None,
        };
        let reach = match changed {
            None => return reads_only(context),
            Some(_) if context.accessor.is_some() => "has a trigger",
            Some(change) if change != (verb, &target) => "has a cascading foreign key",
            Some(_) => return Authorization::Allow,
        };
        found.get_or_init(|| reach);
        Authorization::Deny
    }))?;
    connection.prepare(sql).map(drop).map_err(|error| {
        hazard
            .get()
            .map_or_else(|| error.into(), |reach| reaches_further(write, reach))
    })
}
