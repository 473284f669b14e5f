//! DuckDB, on a file of its own or on data files that have been copied into one.

mod catalog;
mod child;
mod import;
mod program;
mod scratch;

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
    Imported(FileSource, Mutex<Option<Arc<Import>>>),
}

/// The file that statements run on. A copy lasts for as long as this does.
struct OpenFile {
    path: PathBuf,
    _import: Option<Arc<Import>>,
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
            storage: DuckDbStorage::Imported(source, Mutex::default()),
            settings,
        }
    }

    async fn open(&self) -> Result<OpenFile> {
        let (source, latest) = match &self.storage {
            DuckDbStorage::Imported(source, latest) => (source, latest),
            DuckDbStorage::OwnFile(path) => {
                return Ok(OpenFile {
                    path: path.clone(),
                    _import: None,
                });
            }
        };
        let mut latest = latest.lock().await;
        let version = source.version()?;
        let import = match latest.take().filter(|import| import.version == version) {
            Some(import) => import,
            None => Arc::new(Import::of(source, version, &self.program).await?),
        };
        *latest = Some(import.clone());
        Ok(OpenFile {
            path: import.path(),
            _import: Some(import),
        })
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

    async fn schema_version(&self) -> Result<String> {
        match &self.storage {
            DuckDbStorage::Imported(source, _) => source.version(),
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
