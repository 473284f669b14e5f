//! The store: every query about state, written once for SQLite and PostgreSQL.
//!
//! Invariants: a write locks its thread's row first, and makes no network call until it commits;
//! a job's change, its audit entries and its posts commit together; every write by a worker
//! presents a [`Lease`]; and all times come from the database's clock.

mod acts;
mod admin;
mod approvals;
mod audiences;
mod audit;
mod audit_search;
mod engine;
mod facts;
mod files;
mod grants;
mod hidden;
mod inbox;
mod jobs;
mod lease;
mod listings;
mod outbox;
mod pings;
mod private;
mod profiles;
mod results;
mod saved;
mod thread;
mod upgrade;
mod versions;
mod waiting;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub use self::admin::{TABLES, describe_connect_failure};
pub use self::approvals::{ApprovalKind, StoredApproval};
pub use self::audit_search::AuditClue;
use self::engine::Engine;
use self::engine::postgres::PostgresEngine;
use self::engine::sqlite::SqliteEngine;
use self::engine::statement::{Statement, sql};
pub use self::files::{FileUsage, ThreadFile};
pub use self::lease::{Lease, LeaseLost};
pub use self::outbox::{Delivery, Queued};
pub use self::profiles::{ProfileId, StoredProfile};
pub use self::results::LoadedResults;
pub use self::saved::{Dispute, SavedQuery};
pub use self::thread::{Decided, JobMovedOn, LockedThread};
pub use self::versions::{RowTally, Versions};
use crate::config::{DatabaseUrl, StoreConfig};
use crate::sql::dialect::Dialect;

/// A handle on the store. Its clones share their connections.
#[derive(Clone)]
pub struct Store {
    engine: Engine,
    url: DatabaseUrl,
    lease_term: Duration,
}

impl Store {
    /// Opens the store, creating or migrating it as needed.
    ///
    /// # Errors
    /// Fails when the store cannot be reached, or was written by a newer version.
    pub async fn open(url: &DatabaseUrl) -> Result<Self> {
        let engine = match url {
            DatabaseUrl::Sqlite(path) => {
                private::create_or_restrict(path);
                admin::migrate(url).await?;
                Engine::Sqlite(SqliteEngine::open(path)?)
            }
            DatabaseUrl::Postgres(server) => {
                ensure!(
                    server.schemas.is_empty(),
                    "a store's URL takes no `schema` or `currentSchema`; remove it, since the \
                     store is kept in the login's own schema"
                );
                admin::migrate(url).await?;
                Engine::Postgres(PostgresEngine::open(
                    server.driver_url(Dialect::Postgres).as_str(),
                )?)
            }
            _ => bail!("a store must be SQLite or PostgreSQL, not {url}"),
        };
        let store = Self {
            engine,
            url: url.clone(),
            lease_term: StoreConfig::default().lease,
        };
        let upgraded = upgrade::run(&store).await;
        upgraded.with_context(|| format!("cannot upgrade the store at {url}"))?;
        Ok(store)
    }

    pub fn with_lease_term(self, lease_term: Duration) -> Self {
        Self { lease_term, ..self }
    }

    /// How often a worker renews its lease, and looks for work that no signal has announced.
    pub fn poll_interval(&self) -> Duration {
        (self.lease_term / 10).min(Duration::from_secs(1))
    }

    /// Makes the cheapest read, to see whether the store answers.
    pub async fn ping(&self) -> Result<()> {
        let select = sql!("SELECT epoch FROM countersign_threads LIMIT 1");
        self.engine.read(select).await.map(drop)
    }

    /// Finishes the writes in hand, and lets the database go.
    pub async fn close(&self) {
        self.engine.close().await;
    }

    async fn count(&self, select: Statement) -> Result<i64> {
        Ok(self.engine.read(select).await?.value("count")?.unwrap_or(0))
    }
}
