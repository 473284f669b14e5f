//! The store: every query about state, written once for SQLite and PostgreSQL.
//!
//! Invariants: a write locks its thread's row first, and makes no network call until it commits;
//! a turn's change, its audit entries and its posts commit together; every write by a worker
//! presents a [`Lease`]; and all times come from the database's clock.

mod audit;
mod lease;
mod maintenance;
mod saved;
mod thread;
mod turns;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions, AnyRow};
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, ConnectOptions, Connection, Row, SqlSafeStr, Transaction};

pub use self::lease::{Agenda, Busy, Delivery, LEASE, Lease, LeaseLost, Queued};
pub use self::saved::SavedQuery;
use crate::config::DatabaseUrl;

/// The store's tables. A warehouse never shows one of these names, so the store cannot be queried
/// even when it shares a database with the data.
pub const TABLES: [&str; 8] = [
    "countersign_threads",
    "countersign_turns",
    "countersign_results",
    "countersign_outbox",
    "countersign_messages",
    "countersign_audit",
    "countersign_saved",
    "countersign_migrations",
];

/// Listed by hand, since sqlx's `migrate!` would build all of sqlx a second time as a macro.
const MIGRATIONS: [(&str, &str); 1] = [("store", include_str!("../../migrations/0001_store.sql"))];

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    engine: Engine,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Engine {
    Sqlite,
    Postgres,
}

impl Store {
    /// Opens the store, creating or migrating it as needed.
    ///
    /// # Errors
    /// Fails when the store cannot be reached, or was written by a newer version.
    pub async fn open(url: &DatabaseUrl) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (engine, target) = match url {
            DatabaseUrl::Sqlite(path) => {
                let path = path.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
                (Engine::Sqlite, format!("sqlite:{path}?mode=rwc"))
            }
            DatabaseUrl::Postgres(url) => (Engine::Postgres, url.to_string()),
            _ => return Err(anyhow!("a store must be SQLite or PostgreSQL, not {url}")),
        };
        let options = target.parse::<AnyConnectOptions>()?.disable_statement_logging();
        let cannot_open = |error| anyhow!("cannot open the store at {url} ({error}); check `url` under [store]");

        // The first connection is made directly, because a pool hides the cause behind its timeout.
        let first = tokio::time::timeout(Duration::from_secs(10), options.connect()).await;
        let mut first = first.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(cannot_open)?;
        engine.prepare(&mut first).await.map_err(cannot_open)?;
        engine.migrate(&mut first).await.with_context(|| format!("cannot use the store at {url}"))?;
        first.close().await?;

        let pool = AnyPoolOptions::new()
            // SQLite has one writer at a time, and a queue is fairer than its busy handler.
            .max_connections(if engine == Engine::Sqlite { 1 } else { 8 })
            .test_before_acquire(engine == Engine::Postgres)
            .acquire_timeout(Duration::from_secs(20))
            .after_connect(move |connection, _| Box::pin(engine.prepare(connection)))
            .connect_lazy_with(options);
        Ok(Self { pool, engine })
    }

    /// # Errors
    /// Fails when the store does not answer.
    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1 FROM countersign_threads LIMIT 1").fetch_optional(&self.pool).await?;
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    async fn begin(&self) -> sqlx::Result<Transaction<'static, Any>> {
        self.pool.begin_with(self.engine.begin()).await
    }

    /// Fills in what the two engines spell differently.
    fn sql(&self, template: &'static str) -> AssertSqlSafe<String> {
        let (now, skip_locked) = match self.engine {
            Engine::Sqlite => ("CAST(unixepoch('subsec') * 1000 AS BIGINT)", ""),
            // As a subquery, the clock is read once and an index can be searched with it.
            Engine::Postgres => {
                ("(SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)", "FOR UPDATE SKIP LOCKED")
            }
        };
        AssertSqlSafe(template.replace("{now}", now).replace("{skip_locked}", skip_locked))
    }
}

impl Engine {
    fn begin(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE",
            Self::Postgres => "BEGIN",
        }
    }

    async fn prepare(self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let settings = match self {
            Self::Sqlite => {
                "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST"
            }
            // A replica that freezes inside a transaction must not hold a thread for ever.
            Self::Postgres => {
                "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s'; SET statement_timeout = '60s'"
            }
        };
        // Two processes that switch a new file to WAL together can fail with no wait at all.
        for _ in 0..20 {
            if sqlx::raw_sql(settings).execute(&mut *connection).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..50))).await;
        }
        sqlx::raw_sql(settings).execute(connection).await.map(drop)
    }

    async fn migrate(self, connection: &mut AnyConnection) -> Result<()> {
        let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
            // Line ends depend on the checkout, and must not change a migration's checksum.
            let sql = AssertSqlSafe(sql.replace("\r\n", "\n")).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        };
        let mut migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
        migrator.dangerous_set_table_name("countersign_migrations");
        // Replicas that start together take turns: by sqlx's advisory lock on PostgreSQL, and by
        // this transaction on SQLite.
        let outcome = match self {
            Self::Postgres => migrator.run(connection).await,
            Self::Sqlite => {
                let mut transaction = connection.begin_with(self.begin()).await?;
                let outcome = migrator.run(&mut *transaction).await;
                if outcome.is_ok() {
                    transaction.commit().await?;
                }
                outcome
            }
        };
        outcome.map_err(|error| match error {
            MigrateError::VersionMissing(version) => {
                anyhow!("it has format {version}, from a newer Countersign; upgrade this one, or restore a backup")
            }
            other => other.into(),
        })
    }
}

fn from_json<T: serde::de::DeserializeOwned>(row: &AnyRow, column: &str) -> Result<T> {
    serde_json::from_str(&row.try_get::<String, _>(column)?)
        .with_context(|| format!("the store holds a damaged `{column}`"))
}
