//! DuckDB, on a file of its own or on data files that have been copied into one.

mod catalog;
mod child;
mod import;
mod parts;
mod program;
mod scratch;
mod script;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use self::import::Import;
pub use self::import::{FileSource, ImportLimits};
use self::program::{DuckDbProgram, DuckDbSession};
pub use self::scratch::remove_abandoned_copies;
use super::introspect::TextRow;
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, stream};
use crate::config::Env;
use crate::datafile::Ambiguity;
use crate::sql::catalog::Catalog;
use crate::sql::rows::{Estimate, Rows};

pub struct DuckDb {
    program: DuckDbProgram,
    storage: DuckDbStorage,
    settings: Settings,
}

enum DuckDbStorage {
    OwnFile(PathBuf),
    /// The copy is made when it is first needed, and again whenever the files change.
    Imported(Box<FileSource>, Mutex<Option<Reading>>),
    /// Of a file that cannot change, and is not kept.
    Copy(Arc<Import>),
}

/// What has come of reading the files at one version. A broken file is not read twice.
struct Reading {
    version: String,
    outcome: Result<Arc<Import>>,
}

/// The file that statements run on. A copy lasts for as long as this does.
struct OpenFile {
    path: PathBuf,
    import: Option<Arc<Import>>,
}

impl DuckDb {
    pub(super) fn on_file(path: PathBuf, settings: Settings, env: &Env) -> Self {
        Self {
            program: DuckDbProgram::new(env),
            storage: DuckDbStorage::OwnFile(path),
            settings,
        }
    }

    pub(super) fn on_data_files(source: FileSource, settings: Settings, env: &Env) -> Self {
        Self {
            program: DuckDbProgram::new(env),
            storage: DuckDbStorage::Imported(Box::new(source), Mutex::default()),
            settings,
        }
    }

    /// Reads the files now.
    pub(super) async fn on_copy_of(
        source: FileSource,
        settings: Settings,
        env: &Env,
    ) -> Result<Self> {
        let program = DuckDbProgram::new(env);
        program.require().await?;
        let import = Import::of(&source, &program).await?;
        Ok(Self {
            program,
            storage: DuckDbStorage::Copy(Arc::new(import)),
            settings,
        })
    }

    async fn open(&self) -> Result<OpenFile> {
        let import = match &self.storage {
            DuckDbStorage::OwnFile(path) => {
                return Ok(OpenFile {
                    path: path.clone(),
                    import: None,
                });
            }
            DuckDbStorage::Copy(import) => import.clone(),
            DuckDbStorage::Imported(source, latest) => {
                self.import_if_changed(source, &mut *latest.lock().await)
                    .await?
            }
        };
        Ok(OpenFile {
            path: import.path(),
            import: Some(import),
        })
    }

    async fn import_if_changed(
        &self,
        source: &FileSource,
        latest: &mut Option<Reading>,
    ) -> Result<Arc<Import>> {
        let version = source.version()?;
        if let Some(reading) = latest.as_ref().filter(|own| own.version == version) {
            return reading.outcome.clone();
        }
        *latest = None;
        self.program.require().await?;
        let outcome = Import::of(source, &self.program).await.map(Arc::new);
        // Any other failure is the machine's, and may pass.
        if matches!(
            outcome,
            Ok(_) | Err(WarehouseError::Fatal(_) | WarehouseError::Ambiguous(_))
        ) {
            let outcome = outcome.clone();
            *latest = Some(Reading { version, outcome });
        }
        outcome
    }

    /// The configured zone, or else the machine's, as in DuckDB's shell.
    fn time_zone(&self) -> TimeZone {
        let zone = self
            .settings
            .time_zone
            .clone()
            .unwrap_or_else(TimeZone::system);
        Some(zone)
            .filter(|zone| zone.iana_name().is_some())
            .unwrap_or(TimeZone::UTC)
    }

    fn session(&self, timeout: Duration) -> DuckDbSession {
        DuckDbSession {
            zone: self.time_zone(),
            timeout,
            reads_rows: true,
        }
    }

    async fn fetch(&self, file: &OpenFile, sql: &str) -> Result<Vec<TextRow>> {
        let session = self.session(METADATA_TIMEOUT);
        let statement = self.program.statement(&file.path, sql, session);
        Ok(stream::fetch(statement.await?).await?.rows)
    }
}

#[async_trait]
impl Warehouse for DuckDb {
    async fn prepare(&self) -> Result<()> {
        self.open().await.map(drop)
    }

    async fn ambiguity(&self) -> Option<Ambiguity> {
        match self.open().await {
            Ok(file) => file.import?.findings.ambiguity.clone(),
            Err(WarehouseError::Ambiguous(ambiguity)) => Some(ambiguity),
            Err(_) => None,
        }
    }

    async fn schema_version(&self) -> Result<String> {
        match &self.storage {
            DuckDbStorage::Imported(source, _) => source.version(),
            DuckDbStorage::Copy(_) => Ok(String::new()),
            DuckDbStorage::OwnFile(path) => {
                let log = stamp(&path.with_added_extension("wal")).unwrap_or_default();
                Ok(stamp(path)? + &log)
            }
        }
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::read(self, &self.open().await?).await
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let file = self.open().await?;
        let session = DuckDbSession {
            reads_rows: false,
            ..self.session(METADATA_TIMEOUT)
        };
        stream::fetch(self.program.statement(&file.path, sql, session).await?).await?;
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let file = self.open().await?;
        let session = self.session(job.timeout);
        let statement = self.program.statement(&file.path, sql, session);
        stream::read(statement.await?, job).await
    }

    fn can_be_brought_down(&self) -> bool {
        false
    }

    async fn login_can_write(&self) -> Result<bool> {
        Ok(false)
    }
}

/// Text that changes whenever the file does.
fn stamp(path: &Path) -> Result<String> {
    let unreadable =
        |error| WarehouseError::Fatal(format!("cannot read {} ({error})", path.display()));
    let metadata = path.metadata().map_err(unreadable)?;
    Ok(format!(
        "{} {} {:?}\n",
        path.display(),
        metadata.len(),
        metadata.modified().ok()
    ))
}
