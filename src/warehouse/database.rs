//! One configured database: its engine, its policy and its cached catalog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::duckdb::{DuckDb, FileSource};
use super::joined::JoinedFile;
use super::profile::{ByteBudget, ProfileQuery};
use super::reader::QueryReader;
use super::schema::{FreshSchema, Schema, SchemaCache};
use super::{
    ATTACHED_FILE, METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, Writer,
    with_metadata_timeout,
};
use crate::config::{Config, DataFiles, DatabaseConfig, DatabaseUrl, Env};
use crate::datafile::{Ambiguity, FileOptions};
use crate::ids::digest;
use crate::job::authority::ApprovedSql;
use crate::job::query::Query;
use crate::job::turn::AttachedFile;
use crate::render;
use crate::sql::catalog::{Pattern, RowSecurity, Table};
use crate::sql::dialect::Dialect;
use crate::sql::guard::{self, CheckedSql, Write};
use crate::sql::inline;
use crate::sql::rows::{Estimate, Rows};
use crate::store::Store;
use crate::system::memory::LazyReservation;

/// The bounds of one profile query: its time, its result, and the bytes that it is billed for.
const PROFILE_TIMEOUT: Duration = Duration::from_secs(5);
const PROFILE_BYTES: usize = 384 << 10;
const PROFILE_BYTES_BILLED: u64 = 1 << 30;
/// The least that BigQuery bills for a query.
const LEAST_BYTES_BILLED: u64 = 10 << 20;

/// The only way from the rest of the bot to a warehouse.
pub struct Database {
    pub name: String,
    pub url: DatabaseUrl,
    pub config: DatabaseConfig,
    target: String,
    warehouse: Box<dyn Warehouse>,
    writer: Option<Box<dyn Writer>>,
    schemas: SchemaCache,
    /// Checks have permits of their own, so that slow queries hold back no card. The files
    /// that are attached beside a database share its permits.
    queries: Arc<Semaphore>,
    checks: Arc<Semaphore>,
    /// For an attached file, its tables as the database beside it knows them.
    pub(super) joinable_tables: OnceCell<Vec<Table>>,
}

/// A place among a database's running queries, held while a file is read.
pub struct FilePlace<'a> {
    beside: &'a Database,
    _permit: Option<SemaphorePermit<'a>>,
}

/// Why SQL gets no card.
#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Refused(#[from] guard::Refusal),
    #[error(transparent)]
    Database(#[from] WarehouseError),
}

/// SQL that today's policy has just passed.
pub struct Admission {
    pub sql: CheckedSql,
    pub schema: Arc<Schema>,
    /// That SQL, with any cells of an attached file that it was approved with.
    statement: String,
}

/// The means to stop a run, as a [`ReadJob`] has them.
#[derive(Clone)]
pub struct RunTokens {
    pub cancel: CancellationToken,
    pub hand_over: CancellationToken,
}

/// What an approved statement gave: rows, or the number of rows that it changed.
pub enum Executed {
    Read(Rows),
    Wrote(Write, u64),
}

impl Database {
    /// Connects, reads the catalog and applies the policy. The `store` remembers what has been
    /// hidden.
    ///
    /// # Errors
    /// Fails when the database cannot be reached, or an entry of the policy matches nothing.
    pub async fn open(name: &str, root: &Config, store: Option<&Store>) -> anyhow::Result<Self> {
        let database = Self::new(name, root, store)?;
        database
            .schema()
            .await
            .map_err(|error| database.describe_error(error))?;
        Ok(database)
    }

    /// Like [`Self::open`], but leaves connecting to the first use.
    ///
    /// # Errors
    /// Fails on a mistake in the database's configuration.
    pub fn new(name: &str, root: &Config, store: Option<&Store>) -> anyhow::Result<Self> {
        let config = root.database(name)?;
        let place = || format!("in [databases.{name}]");
        let url = root.url_with_login(
            config.url.as_ref(),
            config.url_env.as_deref(),
            config.password_command.as_ref(),
        );
        let url = url.with_context(place)?;
        let write_url = config.writes.as_ref().map(|writes| {
            root.url_with_login(
                writes.url.as_ref(),
                writes.url_env.as_deref(),
                writes.password_command.as_ref(),
            )
        });
        let write_url = write_url.transpose().with_context(place)?;
        let urls = [Some(&url), write_url.as_ref()]
            .map(|url| url.map(DatabaseUrl::to_string).unwrap_or_default());
        Ok(Self {
            name: name.to_owned(),
            target: digest(urls.iter().chain(&config.schemas)),
            warehouse: super::open(&url, config, &root.env).with_context(place)?,
            writer: write_url
                .map(|write_url| super::open_writer(&write_url, &url, config))
                .transpose()
                .with_context(place)?,
            // A database named on the command line has no policy, and must not pass for one that
            // has.
            schemas: SchemaCache::new(
                name,
                url.dialect(),
                config,
                store.filter(|_| !config.is_ad_hoc).cloned(),
            ),
            url,
            config: config.clone(),
            queries: Arc::new(Semaphore::new(root.limits.queries.get())),
            checks: Arc::new(Semaphore::new(root.limits.queries.get())),
            joinable_tables: OnceCell::new(),
        })
    }

    /// Waits for a place among the running queries, in which to read an attached file.
    pub async fn place_for_file(&self) -> FilePlace<'_> {
        FilePlace {
            beside: self,
            _permit: self.queries.acquire().await.ok(),
        }
    }

    /// The database that a file's contents make. It takes the caps and the time zone of the one in
    /// whose place it is read, and none of its policy. The contents are not kept in memory.
    ///
    /// # Errors
    /// Says why the file cannot be read.
    pub async fn on_attached_file(
        file: &AttachedFile,
        contents: Vec<u8>,
        place: &FilePlace<'_>,
        env: &Env,
    ) -> Result<Self> {
        let beside = &place.beside.config;
        let config = DatabaseConfig {
            max_rows: beside.max_rows,
            max_bytes: beside.max_bytes,
            timeout: beside.timeout,
            timezone: beside.timezone.clone(),
            week_starts: beside.week_starts,
            preview: beside.preview,
            // Whoever can read the thread has the file itself.
            shown_columns: vec![Pattern("*.*".to_owned())],
            ..DatabaseConfig::default()
        };
        let mut options = FileOptions::default();
        let settings = options.take_leading(&file.settings);
        settings.map_err(|error| WarehouseError::Fatal(error.to_string()))?;
        let source = FileSource {
            path: file.name.replace(['/', '\\'], "_").into(),
            contents: Some(Arc::new(contents)),
            options,
            limits: ATTACHED_FILE,
            hidden_tables: Vec::new(),
        };
        let name = format!("file:{}", file.id);
        Ok(Self {
            url: DatabaseUrl::Files(DataFiles {
                path: source.path.clone(),
                options: source.options.clone(),
            }),
            target: digest([&name, &file.settings]),
            warehouse: Box::new(DuckDb::on_copy_of(source, Settings::from(&config), env).await?),
            writer: None,
            schemas: SchemaCache::new(&name, Dialect::Duckdb, &config, None),
            name,
            config,
            queries: place.beside.queries.clone(),
            checks: place.beside.checks.clone(),
            joinable_tables: OnceCell::new(),
        })
    }

    /// A failure to read the catalog, as an admin should be told it.
    pub fn describe_error(&self, error: WarehouseError) -> anyhow::Error {
        let Self { name, url, .. } = self;
        match error {
            WarehouseError::Ambiguous(ambiguity) => {
                self.describe_error(WarehouseError::Fatal(ambiguity.to_string()))
            }
            WarehouseError::Fatal(reason)
                if let DatabaseUrl::Files(files) = url
                    && reason.contains('=') =>
            {
                let path = files.path.file_name().unwrap_or_default().display();
                anyhow!(
                    "{reason}. A setting follows the path, as in \"{path}?NAME=VALUE&NAME=VALUE\""
                )
            }
            WarehouseError::Fatal(reason)
                if self.config.is_ad_hoc && url.dialect() == Dialect::Duckdb =>
            {
                anyhow!(reason)
            }
            WarehouseError::Fatal(reason) => {
                anyhow!(reason).context(format!("in [databases.{name}]"))
            }
            WarehouseError::Sql(reason) => {
                anyhow!("cannot read the catalog of database {name} at {url} ({reason})")
            }
            other if self.config.password_command.is_some() => {
                anyhow!("cannot reach database {name} at {url} ({other})")
            }
            other => anyhow!(
                "cannot reach database {name} at {url} ({other}); check that it is up, and its \
                 `url`"
            ),
        }
    }

    /// For data files, what has been made of them.
    pub fn understood(&self, schema: &Schema) -> Option<String> {
        matches!(self.url, DatabaseUrl::Files(_)).then(|| render::understood(&schema.visible))
    }

    /// The first question that keeps a data file, or one of its sheets, from being read.
    pub async fn ambiguity(&self) -> Option<Ambiguity> {
        self.warehouse.ambiguity().await
    }

    pub fn dialect(&self) -> Dialect {
        self.url.dialect()
    }

    /// A digest of where SQL would run. An approval holds for this target only.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The current catalog, read again if it has changed.
    ///
    /// # Errors
    /// Fails when the database does, or when a change has left a policy entry matching nothing.
    pub async fn schema(&self) -> Result<Arc<Schema>> {
        let schema = self.schemas.get(&*self.warehouse).await?;
        self.warehouse.enforce(schema.guard.barrier());
        if let Some(writer) = &self.writer {
            writer.enforce(schema.guard.barrier());
        }
        Ok(schema)
    }

    /// Reads the catalog in the background, if it will soon be too old.
    pub async fn read_schema_ahead(&self, now: Instant) -> Option<FreshSchema> {
        self.schemas.read_ahead(&*self.warehouse, now).await
    }

    /// Puts such a schema into use, unless a newer one is. Says whether it did.
    pub async fn adopt_schema(&self, fresh: FreshSchema) -> bool {
        self.schemas.adopt(fresh).await
    }

    /// Straightens SQL, and puts it to the guard and then to the database, without running it.
    ///
    /// # Errors
    /// Fails with whichever of the two objects.
    pub async fn check(
        &self,
        sql: &str,
        schema: &Arc<Schema>,
    ) -> std::result::Result<(CheckedSql, Estimate), CheckError> {
        let (sql, mut estimate) = schema.check_and_estimate(sql).await?;
        let tables = schema.guard.tables_of(&sql);
        let _permit = self.checks.acquire().await;
        if let (Some(write), Some(writer)) = (&sql.facts().write, &self.writer) {
            with_metadata_timeout(writer.check_write(sql.text(), write))
                .await
                .map_err(|error| self.during_statement(error))?;
            // What is known of row security holds for the login that reads.
            estimate.filtered.clear();
        } else if let Some(table) = tables
            .iter()
            .find(|table| table.row_security == RowSecurity::AdmitsNothing)
        {
            return Err(admits_nothing(table, schema).into());
        } else {
            // Before approval, the database gets an attached table's columns and none of its cells.
            let attached = schema.guard.attached_reads(&sql);
            let without_cells = |table| inline::cte(self.dialect(), table, &[Vec::new()]);
            let ctes = Vec::from_iter(attached.iter().map(without_cells));
            let text = inline::with_ctes(&ctes, sql.text());
            let Estimate {
                bytes, bytes_cap, ..
            } = with_metadata_timeout(self.warehouse.check(&text))
                .await
                .map_err(|error| self.during_statement(error))?;
            estimate = Estimate {
                bytes,
                bytes_cap,
                ..estimate
            };
        }
        Ok((sql, estimate))
    }

    /// Waits for a place among the running queries, which is held until the permit is dropped.
    ///
    /// # Errors
    /// Fails when `cancel` fires first.
    pub async fn reader(
        &self,
        cancel: &CancellationToken,
        memory: Arc<LazyReservation>,
    ) -> Result<QueryReader<'_>> {
        let permit = cancel.run_until_cancelled(self.queries.acquire()).await;
        let permit = permit.and_then(std::result::Result::ok);
        let permit = permit.ok_or(WarehouseError::Cancelled)?;
        Ok(QueryReader::new(
            &*self.warehouse,
            self.config.max_bytes,
            memory,
            permit,
        ))
    }

    /// Has today's policy pass a query unchanged. `file` is the one that is attached to its turn.
    ///
    /// # Errors
    /// Fails when the policy or the target has changed.
    pub async fn admit(&self, query: &Query, file: Option<&Self>) -> Result<Admission> {
        if query.target != self.target {
            return Err(not_run(
                "the database's address has changed since the card was posted; ask again",
            ));
        }
        let file = file.filter(|_| !query.sent_tables().is_empty());
        let file = file.map(|file| JoinedFile::new(file, self));
        let (sql, schema) = self.check_again(&query.sql, file).await?;
        let statement = match file {
            Some(file) => file.statement(query).await?,
            None => sql.text().to_owned(),
        };
        Ok(Admission {
            sql,
            schema,
            statement,
        })
    }

    /// Runs approved SQL, in the place that the reader holds.
    ///
    /// # Errors
    /// Fails when the database reports an error.
    pub async fn run(
        &self,
        approved: &ApprovedSql<'_>,
        admission: &Admission,
        tokens: &RunTokens,
        reader: &mut QueryReader<'_>,
    ) -> Result<Executed> {
        let job = self.job_for(approved, admission, tokens.clone(), reader)?;
        let sql = &admission.sql;
        let writer = self.writer.as_ref().filter(|_| !reader.is_for_plan);
        if let (Some(write), Some(writer)) = (&sql.facts().write, writer) {
            let writing = writer.write(sql.text(), write);
            let patience = self.config.timeout + METADATA_TIMEOUT;
            return match tokio::time::timeout(patience, writing).await {
                Ok(Ok(rows)) => Ok(Executed::Wrote(write.clone(), rows)),
                Ok(Err(error)) => Err(self.during_statement(error)),
                Err(_too_slow) => Err(WarehouseError::CommitLost),
            };
        }
        self.read(reader, admission, &job).await.map(Executed::Read)
    }

    /// Fails unless the SQL that was admitted is the SQL that was approved.
    fn job_for(
        &self,
        approved: &ApprovedSql<'_>,
        admission: &Admission,
        RunTokens { cancel, hand_over }: RunTokens,
        reader: &QueryReader<'_>,
    ) -> Result<ReadJob> {
        let carded = &approved.query().sql;
        if admission.sql.text() != carded.text() {
            return Err(not_run("other SQL was checked than was approved"));
        }
        // A card clamped under a lower cap must still be reported as cut.
        let max_rows = match (carded.facts().limit, admission.sql.facts().limit) {
            (None, Some(old_clamp)) => old_clamp.saturating_sub(1),
            _ => self.config.max_rows,
        };
        Ok(ReadJob {
            key: approved.key(),
            max_rows,
            max_bytes: reader.max_bytes,
            max_bytes_billed: None,
            timeout: self.config.timeout,
            cancel,
            hand_over,
            memory: Some(reader.memory.clone()),
        })
    }

    /// Puts approved SQL to today's guard, which must pass the very same text.
    async fn check_again(
        &self,
        approved: &CheckedSql,
        file: Option<JoinedFile<'_>>,
    ) -> Result<(CheckedSql, Arc<Schema>)> {
        let mut schema = self.schema().await?;
        let tables = schema.guard.tables_of(approved);
        if with_metadata_timeout(self.warehouse.has_changed(&tables)).await? {
            self.schemas.forget().await;
            schema = self.schema().await?;
        }
        if let Some(file) = file {
            schema = file.beside(schema).await?;
        }
        let sql = match schema.check(approved.text()).await {
            Ok(sql) => sql,
            Err(refusal) => {
                return Err(not_run(&format!(
                    "the guard no longer passes the query: {refusal}"
                )));
            }
        };
        if sql.text() != approved.text() || sql.facts().write != approved.facts().write {
            return Err(not_run(
                "the row cap has changed since the card was posted; ask again",
            ));
        }
        Ok((sql, schema))
    }

    async fn read(
        &self,
        reader: &mut QueryReader<'_>,
        Admission {
            sql,
            schema,
            statement,
        }: &Admission,
        job: &ReadJob,
    ) -> Result<Rows> {
        let mut filtered = Vec::new();
        for table in schema.guard.tables_of(sql) {
            if table.row_security != RowSecurity::Off {
                require_a_row(reader, table, schema, job).await?;
                filtered.push(schema.visible.label(&table.name));
            }
        }
        let rows = reader.read_on(&*self.warehouse, statement, job).await;
        let rows = rows.map_err(|error| self.during_statement(error))?;
        Ok(Rows {
            filtered,
            caveats: schema.guard.caveats(sql),
            ..rows
        })
    }

    /// An error, as it counts once a statement has been handed over.
    fn during_statement(&self, error: WarehouseError) -> WarehouseError {
        match error {
            WarehouseError::Unavailable(cause) if self.warehouse.can_be_brought_down() => {
                WarehouseError::Interrupted(cause)
            }
            other => other,
        }
    }

    /// Runs one of the fixed queries on allowed columns.
    pub(super) async fn profile(&self, query: &ProfileQuery, budget: &ByteBudget) -> Result<Rows> {
        let _permit = self.checks.acquire().await;
        let mut max_bytes_billed = None;
        if self.warehouse.bills_by_bytes() {
            let cap = self.profile_bytes_cap();
            let estimate = with_metadata_timeout(self.warehouse.check(query.sql())).await?;
            let bytes = estimate.bytes.unwrap_or(cap).max(LEAST_BYTES_BILLED);
            if bytes > cap || !budget.spend(bytes) {
                return Err(not_run("it would be billed for too many bytes"));
            }
            max_bytes_billed = Some(cap);
        }
        let timeout = self.config.timeout.min(PROFILE_TIMEOUT);
        let job = ReadJob {
            max_bytes_billed,
            ..ReadJob::of_our_own(u16::MAX.into(), PROFILE_BYTES, timeout)
        };
        self.warehouse.read(query.sql(), &job).await
    }

    /// Runs a query of our own on an attached file.
    pub(super) async fn read_own(
        &self,
        sql: &str,
        max_rows: u64,
        max_bytes: usize,
    ) -> Result<Rows> {
        let _permit = self.checks.acquire().await;
        let job = ReadJob::of_our_own(max_rows, max_bytes, METADATA_TIMEOUT);
        self.warehouse.read(sql, &job).await
    }

    /// The most that one profile query, or all those of one question, may be billed for.
    pub fn profile_bytes_cap(&self) -> u64 {
        self.config.max_bytes_billed.min(PROFILE_BYTES_BILLED)
    }

    /// Whether each read costs money.
    pub fn charges_for_reads(&self) -> bool {
        self.warehouse.charges_for_reads()
    }

    /// How long a profile is used before it is read again. That is longer where reads cost money.
    pub fn profile_age(&self) -> Duration {
        let hours = if self.charges_for_reads() { 24 } else { 1 };
        Duration::from_hours(hours)
    }

    /// Tries the login for writes, if there is one.
    pub async fn check_writer(&self) -> Option<Result<()>> {
        Some(with_metadata_timeout(self.writer.as_ref()?.ping()).await)
    }

    /// Whether the login for reads has more rights than it needs.
    pub async fn login_can_write(&self) -> Result<bool> {
        with_metadata_timeout(self.warehouse.login_can_write()).await
    }

    /// The login's grants that may do more than read.
    pub async fn unknown_grants(&self) -> Result<Vec<String>> {
        with_metadata_timeout(self.warehouse.unknown_grants()).await
    }

    /// Takes a constant query, which reads no table, through the check and the run of any other.
    ///
    /// # Errors
    /// Fails when either does.
    pub async fn try_a_query(&self, schema: &Arc<Schema>) -> std::result::Result<(), CheckError> {
        let (sql, _) = self.check("SELECT 1 AS one", schema).await?;
        let config = &self.config;
        let job = ReadJob::of_our_own(config.max_rows, config.max_bytes, config.timeout);
        self.warehouse.read(sql.text(), &job).await?;
        Ok(())
    }

    /// The schemas outside `schemas` in which the login could read.
    ///
    /// # Errors
    /// Fails when the database cannot be reached.
    pub async fn other_readable_schemas(&self) -> Result<Vec<String>> {
        with_metadata_timeout(self.warehouse.other_readable_schemas()).await
    }
}

/// A policy can apply to the login and still admit nothing, as when it reads a setting that only an
/// application sets. Every count would then be a false zero.
async fn require_a_row(
    reader: &mut QueryReader<'_>,
    table: &Table,
    schema: &Schema,
    job: &ReadJob,
) -> Result<()> {
    for probe in &table.row_security_probes {
        let sql = format!("SELECT 1 FROM {probe} LIMIT 1");
        if reader.read(&sql, job).await?.rows.is_empty() {
            return Err(admits_nothing(table, schema));
        }
    }
    Ok(())
}

impl CheckError {
    /// The same objection, said of one query among several.
    pub fn of_query(self, number: usize) -> Self {
        match self {
            Self::Refused(refusal) => refusal.of_query(number).into(),
            Self::Database(WarehouseError::Sql(error)) => {
                WarehouseError::Sql(format!("query {number}: {error}")).into()
            }
            outage @ Self::Database(_) => outage,
        }
    }
}

fn not_run(reason: &str) -> WarehouseError {
    WarehouseError::Fatal(format!("nothing was run, because {reason}"))
}

fn admits_nothing(table: &Table, schema: &Schema) -> WarehouseError {
    let under = if table.is_view() {
        " or of a table under it"
    } else {
        ""
    };
    WarehouseError::Fatal(format!(
        "row security lets the bot's login see no row of {}{under}, so any count would mislead; \
         `countersign doctor` tells an admin the cure",
        schema.visible.label(&table.name)
    ))
}
