//! A database's catalog under its policy, kept until the catalog changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use super::{Result, Warehouse, WarehouseError, with_metadata_timeout};
use crate::config::DatabaseConfig;
use crate::sql::catalog::{Catalog, Table};
use crate::sql::dialect::Dialect;
use crate::sql::guard::{self, CheckedSql, Guard, Hold, Memory, Policy, PolicyError, straighten};
use crate::sql::rows::Estimate;
use crate::store::Store;
use crate::system::runtime::{offload, offload_if_large};

/// A catalog is read again after this long, even if its version has not changed.
const CATALOG_AGE: Duration = Duration::from_secs(300);
/// From this age on, it is read again in the background, so that no question has to wait for that.
const READ_AHEAD_AGE: Duration = Duration::from_secs(200);
/// A database that nobody has asked about for this long is left alone, as waking it may cost money.
const IN_USE_FOR: Duration = Duration::from_secs(20 * 60);
/// How long an outage is remembered, so that callers who were queueing for a permit do not each
/// meet it again.
const OUTAGE_AGE: Duration = Duration::from_millis(500);

/// The catalog at one moment, under the policy.
pub struct Schema {
    pub guard: Guard,
    /// What is left when everything hidden is taken out.
    pub visible: Catalog,
    /// What is hidden only because it may have taken over hidden values.
    pub holds: Vec<Hold>,
    /// The zone in which "today" is counted.
    pub time_zone: TimeZone,
    /// Present if its guard also knows the tables of an attached file.
    without_file: Option<Arc<Self>>,
}

/// Builds one database's [`Schema`], and keeps the latest.
pub struct SchemaCache {
    database: String,
    dialect: Dialect,
    config: DatabaseConfig,
    /// Where hiding is remembered, if anywhere.
    store: Option<Store>,
    state: Mutex<CacheState>,
}

#[derive(Default)]
struct CacheState {
    cached: Option<Cached>,
    last_asked_at: Option<Instant>,
    /// The last outage that a caller met, and until when later callers are simply told of it.
    outage: Option<(WarehouseError, Instant)>,
}

/// A schema, and what tells whether it is still current.
struct Cached {
    schema: Arc<Schema>,
    version: String,
    /// The revision of the memory that it was built with.
    revision: i64,
    read_at: Instant,
    confirmed_at: Instant,
}

/// A catalog that has been compared with the last one.
struct RememberedCatalog {
    catalog: Arc<Catalog>,
    holds: Vec<Hold>,
    /// The revision of the store's memory afterwards.
    revision: i64,
}

/// A schema that was read in the background, and is not yet in use.
pub struct FreshSchema {
    cached: Cached,
    replaces: Arc<Schema>,
}

impl FreshSchema {
    /// What will be in use if it is adopted.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.cached.schema
    }
}

impl SchemaCache {
    pub fn new(
        database: &str,
        dialect: Dialect,
        config: &DatabaseConfig,
        store: Option<Store>,
    ) -> Self {
        Self {
            database: database.to_owned(),
            dialect,
            config: config.clone(),
            store,
            state: Mutex::default(),
        }
    }

    /// The current schema, built again if the catalog has changed or an admin has released
    /// something.
    pub async fn get(&self, warehouse: &dyn Warehouse) -> Result<Arc<Schema>> {
        let asked_at = Instant::now();
        let mut state = self.state.lock().await;
        state.last_asked_at = Some(asked_at);
        // Otherwise each caller in the queue would sit through the same timeout, one after another.
        if let Some((error, _)) = state.outage.as_ref().filter(|(_, until)| *until > asked_at) {
            return Err(error.clone());
        }
        let outcome = self.refresh(&mut state.cached, warehouse, asked_at).await;
        if let Err(error @ WarehouseError::Unavailable(_)) = &outcome {
            state.outage = Some((error.clone(), Instant::now() + OUTAGE_AGE));
        }
        outcome
    }

    async fn refresh(
        &self,
        cached: &mut Option<Cached>,
        warehouse: &dyn Warehouse,
        asked_at: Instant,
    ) -> Result<Arc<Schema>> {
        // Callers that queued behind one check share the next, rather than each making their own.
        if let Some(cached) = cached
            .as_ref()
            .filter(|cached| cached.confirmed_at > asked_at)
        {
            return Ok(cached.schema.clone());
        }
        let confirmed_at = Instant::now();
        let version = with_metadata_timeout(warehouse.schema_version()).await?;
        if let Some(cached) = cached.as_mut()
            && cached.version == version
            && cached.read_at.elapsed() < CATALOG_AGE
            && !self.may_have_release(cached).await
        {
            cached.confirmed_at = confirmed_at;
            return Ok(cached.schema.clone());
        }
        let previous = cached.as_ref().map(|cached| &*cached.schema);
        warehouse.prepare().await?;
        let catalog = with_metadata_timeout(warehouse.catalog()).await?;
        // This comes before the policy is checked, so that it counts even if an entry now matches
        // nothing.
        let remembered = self.remember(catalog).await?;
        let fresh = self
            .build(remembered, version, confirmed_at, previous)
            .await?;
        Ok(cached.insert(fresh).schema.clone())
    }

    /// Reads the catalog without holding anyone up, if that is due at `now`. A failure or a change
    /// of version is left for the next question to meet, and nothing more is read until then.
    pub async fn read_ahead(&self, warehouse: &dyn Warehouse, now: Instant) -> Option<FreshSchema> {
        let state = self.state.lock().await;
        let cached = state.cached.as_ref()?;
        let is_in_use = now.duration_since(state.last_asked_at?) < IN_USE_FOR;
        if !is_in_use || now.duration_since(cached.read_at) < READ_AHEAD_AGE {
            return None;
        }
        let replaces = cached.schema.clone();
        let version = cached.version.clone();
        drop(state);

        let Some(cached) = self.read_same_version(warehouse, version, &replaces).await else {
            self.state.lock().await.last_asked_at = None;
            return None;
        };
        Some(FreshSchema { cached, replaces })
    }

    async fn read_same_version(
        &self,
        warehouse: &dyn Warehouse,
        version: String,
        replaces: &Arc<Schema>,
    ) -> Option<Cached> {
        let read_at = Instant::now();
        let current_version = with_metadata_timeout(warehouse.schema_version()).await;
        if current_version.ok()? != version {
            return None;
        }
        let catalog = with_metadata_timeout(warehouse.catalog()).await.ok()?;
        // A question may have read a newer catalog meanwhile, and the store must not go back from
        // it.
        let state = self.state.lock().await;
        if !state.is_using(replaces) {
            return None;
        }
        let remembered = self.remember(catalog).await.ok()?;
        drop(state);
        self.build(remembered, version, read_at, Some(replaces))
            .await
            .ok()
    }

    /// Puts a schema into use, unless a question has read a newer one meanwhile. Says whether it
    /// did.
    pub async fn adopt(&self, fresh: FreshSchema) -> bool {
        let mut state = self.state.lock().await;
        let is_newest = state.is_using(&fresh.replaces);
        if is_newest {
            state.cached = Some(fresh.cached);
        }
        is_newest
    }

    /// Logs each hold that the `previous` schema did not have.
    async fn build(
        &self,
        remembered: RememberedCatalog,
        version: String,
        read_at: Instant,
        previous: Option<&Schema>,
    ) -> Result<Cached> {
        let RememberedCatalog {
            catalog,
            holds,
            revision,
        } = remembered;
        let dialect = self.dialect;
        let config = self.config.clone();
        let schema =
            offload(move || Schema::new(Arc::unwrap_or_clone(catalog), dialect, &config, holds))
                .await;
        let schema = Arc::new(schema.map_err(|error| WarehouseError::Fatal(error.to_string()))?);

        let was_logged =
            |hold: &Hold| previous.is_some_and(|previous| previous.holds.contains(hold));
        for hold in schema.holds.iter().filter(|hold| !was_logged(hold)) {
            tracing::warn!("{}", explain_hold(hold, &self.database));
        }
        Ok(Cached {
            schema,
            version,
            revision,
            read_at,
            confirmed_at: read_at,
        })
    }

    /// Makes the next [`Self::get`] read the catalog, whatever its version.
    pub async fn forget(&self) {
        self.state.lock().await.cached = None;
    }

    async fn may_have_release(&self, cached: &Cached) -> bool {
        let Some(store) = self
            .store
            .as_ref()
            .filter(|_| !cached.schema.holds.is_empty())
        else {
            return false;
        };
        store
            .memory_revision(&self.database)
            .await
            .is_ok_and(|revision| revision != cached.revision)
    }

    /// Compares the catalog with the last one, and stores it.
    async fn remember(&self, catalog: Catalog) -> Result<RememberedCatalog> {
        let catalog = Arc::new(catalog);
        let Some(store) = &self.store else {
            return Ok(RememberedCatalog {
                catalog,
                holds: Vec::new(),
                revision: 0,
            });
        };
        let latest = catalog.clone();
        let policy = self.config.policy();
        let update = move |memory: &Memory| {
            let has_credential = |table: &Table| {
                let mut columns = table.columns.iter();
                columns.any(|column| policy.hides_by_default(&table.name, column))
            };
            let is_needed = policy.hides_anything()
                || *memory != Memory::default()
                || latest.tables.iter().any(has_credential);
            if is_needed {
                memory.after(&latest, &policy)
            } else {
                Memory::default()
            }
        };
        match store.update_memory(&self.database, update).await {
            Ok((memory, revision)) => Ok(RememberedCatalog {
                catalog,
                holds: memory.holds,
                revision,
            }),
            Err(error) => Err(WarehouseError::Unavailable(format!(
                "the store failed: {error:#}"
            ))),
        }
    }
}

impl CacheState {
    fn is_using(&self, schema: &Arc<Schema>) -> bool {
        self.cached
            .as_ref()
            .is_some_and(|cached| Arc::ptr_eq(&cached.schema, schema))
    }
}

/// Why something is held, and how an admin releases it.
pub fn explain_hold(hold: &Hold, database: &str) -> String {
    let name = hold.name();
    let command = shlex::try_join(["countersign", "release", "--database", database, &name])
        .unwrap_or_default();
    format!(
        "{name} stays hidden, because since a change to the schema it may hold the values of {}; \
         if it may be read, run: {command}",
        hold.source
    )
}

impl Schema {
    /// Straightens SQL, and puts it to the guard.
    ///
    /// # Errors
    /// Gives the guard's reason.
    pub async fn check(
        self: &Arc<Self>,
        sql: &str,
    ) -> std::result::Result<CheckedSql, guard::Refusal> {
        let schema = self.clone();
        let sql = sql.to_owned();
        offload_if_large(sql.len(), move || schema.judge(&sql)).await
    }

    /// Whether the guard passes an earlier text, which may have several statements or moving dates.
    pub async fn passes(self: &Arc<Self>, text: &str) -> bool {
        let schema = self.clone();
        let text = crate::sql::moving::filled_for_checking(text);
        offload_if_large(text.len(), move || {
            let statements = guard::statements(&text, schema.guard.dialect());
            let passes = |own: &guard::TitledSql| schema.judge(&own.sql).is_ok();
            !statements.is_empty() && statements.iter().all(passes)
        })
        .await
    }

    pub(super) async fn check_and_estimate(
        self: &Arc<Self>,
        sql: &str,
    ) -> std::result::Result<(CheckedSql, Estimate), guard::Refusal> {
        let schema = self.clone();
        let sql = sql.to_owned();
        offload_if_large(sql.len(), move || {
            let checked = schema.judge(&sql)?;
            let estimate = schema.guard.estimate(&checked);
            Ok((checked, estimate))
        })
        .await
    }

    fn judge(&self, sql: &str) -> std::result::Result<CheckedSql, guard::Refusal> {
        let sql = self.guard.check(&straighten(sql, self.guard.dialect()))?;
        if let Some(own) = &self.without_file {
            own.guard
                .check_with_ctes(&sql, &self.guard.attached_reads(&sql))?;
        }
        Ok(sql)
    }

    /// The same, under which SQL may also read these tables of an attached file.
    pub(super) fn with_file(self: &Arc<Self>, tables: &[Table]) -> Self {
        Self {
            guard: self.guard.with_attached(tables),
            visible: self.visible.clone(),
            holds: Vec::new(),
            time_zone: self.time_zone.clone(),
            without_file: Some(self.clone()),
        }
    }

    /// The database's own schema.
    pub fn without_file(self: &Arc<Self>) -> &Arc<Self> {
        self.without_file.as_ref().unwrap_or(self)
    }

    fn new(
        mut catalog: Catalog,
        dialect: Dialect,
        config: &DatabaseConfig,
        mut holds: Vec<Hold>,
    ) -> std::result::Result<Self, PolicyError> {
        for table in &mut catalog.tables {
            table.hidden = crate::store::TABLES.contains(&table.name.table.as_str());
        }
        let has_tables = |schema: &&String| {
            catalog
                .tables
                .iter()
                .any(|table| table.name.schema == **schema)
        };
        if let Some(empty) = config.schemas.iter().find(|schema| !has_tables(schema)) {
            return Err(PolicyError {
                key: "schemas",
                entry: empty.clone(),
            });
        }
        PolicyError::check_columns("profile_columns", &config.profile_columns, &catalog)?;
        let policy = Policy {
            holds: holds.clone(),
            ..config.policy()
        };
        holds.retain(|hold| hold.is_in(&catalog));
        let time_zone = config
            .timezone
            .clone()
            .or(catalog.time_zone.clone())
            .unwrap_or(TimeZone::UTC);
        let guard = Guard::new(dialect, catalog, &policy)?;
        Ok(Self {
            visible: guard.visible_catalog(),
            guard,
            holds,
            time_zone,
            without_file: None,
        })
    }
}
