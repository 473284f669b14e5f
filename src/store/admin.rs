//! Work on the store as a whole, over a connection of its own: migrating it and moving it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::TryStreamExt;
use sqlx::any::AnyConnectOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{
    Any, AnyConnection, AssertSqlSafe, Column, ConnectOptions, Connection, Row, SqlSafeStr,
    Transaction,
};

use super::Store;
use super::engine::{postgres, sqlite};
use crate::config::{DatabaseUrl, Server};
use crate::sql::dialect::Dialect;

/// The store's tables. A warehouse never shows one of these names, so the store cannot be queried
/// even when it shares a database with the data.
pub const TABLES: [&str; 19] = [
    "countersign_threads",
    "countersign_turns",
    "countersign_results",
    "countersign_outbox",
    "countersign_messages",
    "countersign_audit",
    "countersign_saved",
    "countersign_hidden",
    "countersign_standing",
    "countersign_profiles",
    "countersign_suggested",
    "countersign_allowances",
    "countersign_files",
    "countersign_disputes",
    "countersign_listings",
    "countersign_pings",
    "countersign_pinged_cards",
    "countersign_grants",
    MIGRATIONS_TABLE,
];
const MIGRATIONS_TABLE: &str = "countersign_migrations";

/// Listed by hand, since sqlx's `migrate!` would build all of sqlx a second time as a macro.
const MIGRATIONS: [(&str, &str); 7] = [
    ("store", include_str!("../../migrations/0001_store.sql")),
    ("hidden", include_str!("../../migrations/0002_hidden.sql")),
    ("taught", include_str!("../../migrations/0003_taught.sql")),
    (
        "allowances",
        include_str!("../../migrations/0004_allowances.sql"),
    ),
    ("files", include_str!("../../migrations/0005_files.sql")),
    (
        "audiences",
        include_str!("../../migrations/0006_audiences.sql"),
    ),
    ("jobs", include_str!("../../migrations/0007_jobs.sql")),
];

pub(super) async fn migrate(url: &DatabaseUrl) -> Result<()> {
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        // Line ends depend on the checkout, and must not change a migration's checksum.
        let sql = AssertSqlSafe(sql.replace("\r\n", "\n")).into_sql_str();
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    };
    let mut migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
    migrator.dangerous_set_table_name(MIGRATIONS_TABLE);
    let mut connection = connect(url).await?;
    // Replicas that start together take turns: by this transaction on SQLite, and by sqlx's
    // advisory lock on PostgreSQL.
    let run = async {
        if !matches!(url, DatabaseUrl::Sqlite(_)) {
            return migrator.run(&mut connection).await;
        }
        erase_format_1_leftovers(&mut connection).await?;
        let mut transaction = begin(&mut connection, url).await?;
        migrator.run(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    };
    let outcome = run.await.map_err(|error| match error {
        MigrateError::VersionMissing(version) => {
            anyhow!(
                "it has format {version}, from a newer Countersign; upgrade this one, or restore \
                 a backup"
            )
        }
        other => other.into(),
    });
    outcome.with_context(|| format!("cannot use the store at {url}"))?;
    Ok(connection.close().await?)
}

/// A SQLite store of format 1 still has deleted results in its free pages. Rebuilding it drops
/// them.
async fn erase_format_1_leftovers(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let format = sqlx::query_scalar::<_, i64>(AssertSqlSafe(format!(
        "SELECT max(version) FROM {MIGRATIONS_TABLE}"
    )));
    // A new store has no such table yet.
    if format
        .fetch_one(&mut *connection)
        .await
        .is_ok_and(|format| format == 1)
    {
        sqlx::raw_sql("PRAGMA temp_store = FILE; VACUUM")
            .execute(connection)
            .await?;
    }
    Ok(())
}

impl Store {
    /// Copies everything into an empty store, in one transaction. Returns the rows copied by table.
    ///
    /// # Errors
    /// Fails, having copied nothing, when the target holds data or either store fails.
    pub async fn copy_into(&self, target: &Self) -> Result<Vec<(&'static str, u64)>> {
        let mut from = connect(&self.url).await?;
        let mut to = connect(&target.url).await?;
        let mut from = begin(&mut from, &self.url).await?;
        let mut to = begin(&mut to, &target.url).await?;
        let mut counts = Vec::new();
        for table in TABLES
            .into_iter()
            .filter(|table| *table != MIGRATIONS_TABLE)
        {
            let taken = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1")))
                .fetch_optional(&mut *to)
                .await?;
            ensure!(
                taken.is_none(),
                "the target store already holds data; copy into an empty database"
            );
            let mut rows =
                sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(&mut *from);
            let mut count = 0;
            while let Some(row) = rows.try_next().await? {
                let places: Vec<String> =
                    (1..=row.len()).map(|place| format!("${place}")).collect();
                let columns: Vec<&str> = row.columns().iter().map(Column::name).collect();
                let insert = format!(
                    "INSERT INTO {table} ({}) VALUES ({})",
                    columns.join(", "),
                    places.join(", ")
                );
                let mut insert = sqlx::query(AssertSqlSafe(insert));
                for at in 0..row.len() {
                    // Every column is TEXT or BIGINT, and either takes a NULL that is sent as a
                    // number.
                    insert = match row.try_get::<Option<i64>, _>(at) {
                        Ok(number) => insert.bind(number),
                        Err(_) => insert.bind(row.try_get::<String, _>(at)?),
                    };
                }
                insert.execute(&mut *to).await?;
                count += 1;
            }
            counts.push((table, count));
        }
        to.commit().await?;
        Ok(counts)
    }
}

/// A direct connection names the cause of a failure, which a pool would hide behind its timeout.
async fn connect(url: &DatabaseUrl) -> Result<AnyConnection> {
    sqlx::any::install_default_drivers();
    let (target, settings) = match url {
        DatabaseUrl::Sqlite(path) => {
            let path = path
                .to_string_lossy()
                .replace('%', "%25")
                .replace('?', "%3F")
                .replace('#', "%23");
            (format!("sqlite:{path}?mode=rwc"), sqlite::SETTINGS)
        }
        _ => {
            let server = url.server().context("a store is a file or a server")?;
            (
                server.driver_url(Dialect::Postgres).to_string(),
                postgres::SETTINGS,
            )
        }
    };
    let options = target
        .parse::<AnyConnectOptions>()?
        .disable_statement_logging();
    let connect = async {
        let mut connection = options.connect().await?;
        // Two processes that switch a new file to WAL together can fail with no wait at all.
        for _ in 0..20 {
            if sqlx::raw_sql(settings)
                .execute(&mut connection)
                .await
                .is_ok()
            {
                return Ok(connection);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..50))).await;
        }
        sqlx::raw_sql(settings)
            .execute(&mut connection)
            .await
            .map(|_| connection)
    };
    let patience = url
        .server()
        .map_or(Duration::from_secs(15), |server| server.connect_timeout);
    let outcome = match tokio::time::timeout(patience, connect).await {
        Ok(outcome) => outcome.map_err(|error| describe_connect_failure(&error, Dialect::Postgres)),
        Err(_) => Err("it did not answer in time".to_owned()),
    };
    outcome.map_err(|cause| {
        anyhow!("cannot open the store at {url} ({cause}); check `url` under [store]")
    })
}

/// Why sqlx could not connect, with what to do about a failed TLS handshake.
pub fn describe_connect_failure(error: &sqlx::Error, dialect: Dialect) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Tls(cause) => Server::tls_failure(&cause.to_string(), dialect),
        // This is how rustls reports a certificate that it does not accept.
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
            Server::tls_failure(&cause.to_string(), dialect)
        }
        other => other.to_string(),
    }
}

/// Begins a transaction that sees one picture of the whole store. On PostgreSQL it may sit idle, as
/// one side of a copy does while the other works.
async fn begin<'a>(
    connection: &'a mut AnyConnection,
    url: &DatabaseUrl,
) -> sqlx::Result<Transaction<'a, Any>> {
    let begin = match url {
        DatabaseUrl::Sqlite(_) => "BEGIN IMMEDIATE",
        _ => {
            "BEGIN ISOLATION LEVEL REPEATABLE READ;
             SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
        }
    };
    connection.begin_with(begin).await
}
