//! Keeps a database's knowledge in step with its files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use tokio::sync::Mutex;

use super::{Knowledge, dbt, file};
use crate::config::{Config, DatabaseConfig};
use crate::store::SavedQuery;
use crate::system::runtime::offload;

/// The knowledge file and the dbt manifest of one database, and what they said when last read.
pub struct KnowledgeFiles {
    paths: KnowledgePaths,
    latest: Mutex<(Stamps, Arc<Knowledge>)>,
}

/// Where the two files are, if the configuration names them.
#[derive(Clone, Default)]
struct KnowledgePaths {
    file: Option<PathBuf>,
    manifest: Option<PathBuf>,
}

/// When each file was last written, and its size.
type Stamps = [Option<(SystemTime, u64)>; 2];

impl KnowledgeFiles {
    /// Reads the files that a database's configuration names. An error gives the file and the line.
    pub fn open(database: &DatabaseConfig, config: &Config) -> Result<Self> {
        let in_folder = |path: &PathBuf| config.folder.join(path);
        let paths = KnowledgePaths {
            file: database.knowledge.as_ref().map(in_folder),
            manifest: database.dbt_manifest.as_ref().map(in_folder),
        };
        let latest = Mutex::new((paths.stamps(), Arc::new(paths.read()?)));
        Ok(Self { paths, latest })
    }

    /// Reads the files again if they have changed. While a file has a mistake, the last good
    /// version stays in use.
    pub async fn current(&self) -> Arc<Knowledge> {
        let mut latest = self.latest.lock().await;
        let (stamps, knowledge) = &mut *latest;
        let stamps_now = self.paths.stamps();
        if *stamps != stamps_now {
            let paths = self.paths.clone();
            match offload(move || paths.read()).await {
                Ok(fresh) => *knowledge = Arc::new(fresh),
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::warn!(error, "keeping the team's knowledge as it was last read");
                }
            }
            *stamps = stamps_now;
        }
        knowledge.clone()
    }

    /// Keeps only the saved queries that `is_kept` accepts, and stops watching the files.
    pub fn freeze(&mut self, is_kept: impl Fn(&SavedQuery) -> bool) {
        self.paths = KnowledgePaths::default();
        let (stamps, knowledge) = self.latest.get_mut();
        *stamps = self.paths.stamps();
        Arc::make_mut(knowledge).queries.retain(is_kept);
    }
}

impl KnowledgePaths {
    fn stamps(&self) -> Stamps {
        [&self.file, &self.manifest].map(|path| {
            let metadata = path.as_ref()?.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len()))
        })
    }

    fn read(&self) -> Result<Knowledge> {
        let mut knowledge = Knowledge::default();
        if let Some(path) = &self.manifest {
            dbt::read_into(&mut knowledge, path)?;
        }
        if let Some(path) = &self.file {
            file::read_into(&mut knowledge, path)?;
        }
        Ok(knowledge)
    }
}
