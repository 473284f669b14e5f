//! One configured database: its engine, its policy and its cached catalog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::profile::ProfileQuery;
use super::{Error, Job, Result, Warehouse, Writer};
use crate::catalog::Catalog;
use crate::config::{Config, DatabaseConfig, DatabaseUrl};
use crate::dialect::Dialect;
use crate::guard::{self, CheckedSql, Guard, PolicyError};
use crate::ids::digest;
use crate::offload::offload;
use crate::rows::{Estimate, Rows};
use crate::turn::ApprovedSql;

/// A catalog is read again after this long, even if its version has not changed.
const CATALOG_AGE: Duration = Duration::from_secs(300);
/// Bounds the calls that have no job of their own, should the server fall silent.
const METADATA_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Database {
    pub name: String,
    pub url: DatabaseUrl,
    pub config: DatabaseConfig,
    /// Identifies where SQL would run. An approval holds for this target only.
    target: String,
    warehouse: Box<dyn Warehouse>,
    writer: Option<Box<dyn Writer>>,
    cached: Mutex<Option<Cached>>,
    /// Checks have permits of their own, so that slow queries hold back no card.
    queries: Semaphore,
    checks: Semaphore,
}

/// The catalog at one moment, under the policy.
pub struct Schema {
    pub guard: Guard,
    /// What is left when everything hidden is taken out.
    pub visible: Catalog,
}

struct Cached {
    schema: Arc<Schema>,
    version: String,
    read_at: Instant,
    confirmed_at: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Refused(#[from] guard::Refusal),
    #[error(transparent)]
    Database(#[from] Error),
}

pub enum Outcome {
    Read(Rows),
    Wrote(u64),
}

impl Database {
    /// Connects, reads the catalog and applies the policy.
    ///
    /// # Errors
    /// Fails when the database cannot be reached, or an entry of the policy matches nothing.
    pub async fn open(name: &str, root: &Config) -> anyhow::Result<Self> {
        let Some(config) = root.databases.get(name) else {
            let known: Vec<&str> = root.databases.keys().map(String::as_str).collect();
            bail!("there is no database named {name}; the configuration has: {}", known.join(", "));
        };
        let place = || format!("in [databases.{name}]");
        let url = root.url(config.url.as_ref(), config.url_env.as_deref()).with_context(place)?;
        let write_url = config.writes.as_ref().map(|writes| root.url(writes.url.as_ref(), writes.url_env.as_deref()));
        let write_url = write_url.transpose().with_context(place)?;
        let urls = [Some(&url), write_url.as_ref()].map(|url| url.map(DatabaseUrl::to_string).unwrap_or_default());
        let database = Self {
            name: name.to_owned(),
            target: digest(urls.iter().chain(&config.schemas)),
            warehouse: super::open(&url, config, &root.env).with_context(place)?,
            writer: write_url
                .map(|write_url| super::open_writer(&write_url, &url, config))
                .transpose()
                .with_context(place)?,
            url,
            config: config.clone(),
            cached: Mutex::default(),
            queries: Semaphore::new(root.limits.queries.get()),
            checks: Semaphore::new(root.limits.queries.get()),
        };
        match database.schema().await {
            Ok(_) => Ok(database),
            Err(Error::Fatal(reason)) => Err(anyhow!(reason).context(place())),
            Err(error) => {
                bail!("cannot reach database {name} at {} ({error}); check that it is up, and its `url`", database.url)
            }
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.url.dialect()
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    /// The current catalog, read again if it has changed.
    ///
    /// # Errors
    /// Fails when the database does, or when a change has left a policy entry matching nothing.
    pub async fn schema(&self) -> Result<Arc<Schema>> {
        let asked_at = Instant::now();
        let mut cached = self.cached.lock().await;
        // Callers that queued behind one check share the next, rather than each making their own.
        if let Some(cached) = cached.as_ref().filter(|cached| cached.confirmed_at > asked_at) {
            return Ok(cached.schema.clone());
        }
        let confirmed_at = Instant::now();
        let version = bounded(self.warehouse.schema_version()).await?;
        if let Some(cached) =
            cached.as_mut().filter(|cached| cached.version == version && cached.read_at.elapsed() < CATALOG_AGE)
        {
            cached.confirmed_at = confirmed_at;
            return Ok(cached.schema.clone());
        }
        let catalog = bounded(self.warehouse.catalog()).await?;
        let (dialect, config) = (self.dialect(), self.config.clone());
        let schema = offload(move || Schema::new(catalog, dialect, &config)).await;
        let schema = Arc::new(schema.map_err(|error| Error::Fatal(error.to_string()))?);
        *cached = Some(Cached { schema: schema.clone(), version, read_at: confirmed_at, confirmed_at });
        Ok(schema)
    }

    /// Puts SQL to the guard, and then to the database, without running it.
    ///
    /// # Errors
    /// Fails with whichever of the two objects.
    pub async fn check(
        &self,
        sql: &str,
        schema: &Arc<Schema>,
    ) -> std::result::Result<(CheckedSql, Estimate), CheckError> {
        let sql = schema.check(sql).await?;
        let _permit = self.checks.acquire().await;
        let mut estimate = match (&sql.facts().write, &self.writer) {
            (Some(write), Some(writer)) => bounded(writer.plan_write(sql.text(), write)).await?,
            _ => bounded(self.warehouse.plan(sql.text())).await?,
        };
        // A plan sees through views, to tables that the card must not name.
        estimate.full_scans.retain(|(table, _)| !schema.guard.mentions_hidden(table));
        Ok((sql, estimate))
    }

    /// Runs approved SQL, if today's policy would still pass it unchanged.
    ///
    /// # Errors
    /// Fails when the policy or the target has changed, or when the database reports an error.
    pub async fn run(&self, approved: &ApprovedSql<'_>, cancel: CancellationToken) -> Result<Outcome> {
        let changed = |what: &str| Error::Fatal(format!("nothing was run, because {what}"));
        let draft = approved.draft();
        if draft.target != self.target {
            return Err(changed("the database's address has changed since the card was posted; ask again"));
        }
        let _permit = cancel.run_until_cancelled(self.queries.acquire()).await.ok_or(Error::Cancelled)?;
        let sql = self.schema().await?.check(draft.sql.text()).await;
        let sql = sql.map_err(|refusal| changed(&format!("the guard no longer passes the query: {refusal}")))?;
        if sql.text() != draft.sql.text() || sql.facts().write != draft.sql.facts().write {
            return Err(changed("the row cap has changed since the card was posted; ask again"));
        }
        if let (Some(write), Some(writer)) = (&sql.facts().write, &self.writer) {
            let write = writer.write(sql.text(), write);
            let outcome = tokio::time::timeout(self.config.timeout + METADATA_TIMEOUT, write).await;
            return outcome.unwrap_or(Err(Error::CommitLost)).map(Outcome::Wrote);
        }
        // A card clamped under a lower cap must still be reported as cut.
        let max_rows = match (draft.sql.facts().limit, sql.facts().limit) {
            (None, Some(old_clamp)) => old_clamp.saturating_sub(1),
            _ => self.config.max_rows,
        };
        let job = Job {
            key: approved.key(),
            max_rows,
            max_bytes: self.config.max_bytes,
            timeout: self.config.timeout,
            cancel,
        };
        self.warehouse.read(sql.text(), &job).await.map(Outcome::Read)
    }

    /// Runs one of the fixed queries on a column listed in `profile_columns`.
    ///
    /// # Errors
    /// Fails when the database does, or takes more than a few seconds.
    pub async fn profile(&self, query: &ProfileQuery) -> Result<Rows> {
        let _permit = self.checks.acquire().await;
        let job = Job {
            key: format!("profile-{:016x}", fastrand::u64(..)),
            max_rows: 100,
            max_bytes: 1 << 20,
            timeout: self.config.timeout.min(Duration::from_secs(5)),
            cancel: CancellationToken::new(),
        };
        self.warehouse.read(query.sql(), &job).await
    }

    /// Tries the login for writes, if there is one.
    pub async fn check_writer(&self) -> Option<Result<()>> {
        Some(bounded(self.writer.as_ref()?.ping()).await)
    }

    /// # Errors
    /// Fails when the database does.
    pub async fn login_can_write(&self) -> Result<bool> {
        bounded(self.warehouse.login_can_write()).await
    }
}

impl Schema {
    /// Puts SQL to the guard.
    ///
    /// # Errors
    /// Gives the guard's reason.
    pub async fn check(self: &Arc<Self>, sql: &str) -> std::result::Result<CheckedSql, guard::Refusal> {
        let (schema, sql) = (self.clone(), sql.to_owned());
        offload(move || schema.guard.check(&sql)).await
    }

    fn new(mut catalog: Catalog, dialect: Dialect, config: &DatabaseConfig) -> std::result::Result<Self, PolicyError> {
        for table in &mut catalog.tables {
            table.hidden = crate::store::TABLES.contains(&table.name.table.as_str());
        }
        let has_tables = |schema: &&String| catalog.tables.iter().any(|table| table.name.schema == **schema);
        if let Some(empty) = config.schemas.iter().find(|schema| !has_tables(schema)) {
            return Err(PolicyError { key: "schemas", entry: empty.clone() });
        }
        PolicyError::check_columns("profile_columns", &config.profile_columns, &catalog)?;
        let guard = Guard::new(dialect, catalog, &config.policy())?;
        Ok(Self { visible: guard.visible_catalog(), guard })
    }
}

async fn bounded<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(METADATA_TIMEOUT, call).await;
    outcome.unwrap_or_else(|_| Err(Error::Unavailable(format!("no answer within {METADATA_TIMEOUT:?}"))))
}
