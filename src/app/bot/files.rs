//! The databases that attached files make.
//!
//! Invariant: the store says whether a file may still be used. What is open here is only a copy,
//! which may be lost at any time and is made again.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dashmap::DashMap;
use futures_util::FutureExt;

use super::Bot;
use crate::agent::DataSource;
use crate::config::{Config, Env};
use crate::job::file_question::FileQuestion;
use crate::job::notice::{FileReport, Notice};
use crate::job::query::Query;
use crate::job::turn::{AttachedFile, Turn};
use crate::render;
use crate::sql::dialect::Dialect;
use crate::warehouse::{self, Database, JoinedFile, Schema, WarehouseError};

/// How long a copy that nobody uses stays open, and how many may be open.
const IDLE_TIME: Duration = Duration::from_secs(600);
const MAX_OPEN: usize = 16;

/// The copies that this process has open, and the limits on files.
pub struct OpenFiles {
    pub max_bytes: usize,
    /// How long a thread may be quiet before its file is erased.
    pub kept_for: Duration,
    open: DashMap<AttachedFile, (Arc<DataSource>, Instant)>,
    env: Env,
}

/// What a turn's SQL runs on.
pub enum TurnSource<'a> {
    Configured(&'a DataSource),
    Attached(Arc<DataSource>),
}

/// A database's schema, or else a file's and that of the database with the file beside it.
pub struct Schemas(pub Vec<Arc<Schema>>);

impl Schemas {
    /// Whether today's guard passes an earlier text, for any of them.
    pub async fn pass(&self, text: &str) -> bool {
        for schema in &self.0 {
            if schema.passes(text).await {
                return true;
            }
        }
        false
    }
}

/// What has come of reading a file.
pub enum FileReading {
    /// With any question about a sheet that was left out.
    Read(FileReport, Option<FileQuestion>),
    /// The reply that says why not.
    NotRead(Notice),
}

impl Bot {
    /// The turn's file, or else its database.
    ///
    /// # Errors
    /// The outer error is the store's. The inner one says why there is nothing to run on.
    pub async fn source_of(&self, turn: &Turn) -> Result<Result<TurnSource<'_>, WarehouseError>> {
        Ok(match &turn.file {
            Some(file) => self
                .open_file(file, &turn.database)
                .await?
                .map(TurnSource::Attached),
            None => self.configured(&turn.database).map(TurnSource::Configured),
        })
    }

    /// The schemas that a turn's SQL may be written for. `source` is the one from [`Self::source_of`].
    ///
    /// # Errors
    /// Fails when the file or the database cannot be read.
    pub async fn schemas_of(
        &self,
        turn: &Turn,
        source: &DataSource,
    ) -> Result<Schemas, WarehouseError> {
        let mut schemas = vec![source.database.schema().await?];
        if turn.file.is_some() {
            let database = &self.configured(&turn.database)?.database;
            let file = JoinedFile::new(&source.database, database);
            schemas.push(file.beside(database.schema().await?).await?);
        }
        Ok(Schemas(schemas))
    }

    /// The whole text of a query that sends cells of its turn's file to the database.
    ///
    /// # Errors
    /// As [`Self::source_of`].
    pub async fn statement_of(
        &self,
        turn: &Turn,
        query: &Query,
    ) -> Result<Result<String, WarehouseError>> {
        let file = self.source_of(turn).await?;
        let write = async {
            let database = &self.configured(&turn.database)?.database;
            JoinedFile::new(&file?.database, database)
                .statement(query)
                .await
        };
        Ok(write.await)
    }

    /// The SQL of a turn that is about `file`, if there is one, or else about `database`. It is
    /// `None` if that database is not open.
    pub fn dialect_of(&self, database: &str, file: Option<&AttachedFile>) -> Option<Dialect> {
        let source = self.sources.get(database)?;
        Some(match file {
            Some(_) => Dialect::Duckdb,
            None => source.database.dialect(),
        })
    }

    /// Reads a file that the store keeps, beside the database named `database`.
    ///
    /// # Errors
    /// As [`Self::source_of`].
    pub async fn open_file(
        &self,
        file: &AttachedFile,
        database: &str,
    ) -> Result<Result<Arc<DataSource>, WarehouseError>> {
        let beside = match self.configured(database) {
            Ok(beside) => beside,
            Err(error) => return Ok(Err(error)),
        };
        let Some(size) = self.store.size_of_file(&file.id).await? else {
            return Ok(Err(erased(file)));
        };
        if let Some(source) = self.files.get(file) {
            return Ok(Ok(source));
        }
        // It is boxed because it is large, and every step and post would carry that size.
        Box::pin(self.read_file(file, size, beside)).await
    }

    /// Reads a file, and says what its thread is to be told.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn report_on_file(&self, file: &AttachedFile, database: &str) -> Result<FileReading> {
        let source = match self.open_file(file, database).await? {
            Ok(source) => source,
            Err(WarehouseError::Ambiguous(ambiguity)) => {
                return Ok(FileReading::NotRead(Notice::FileAmbiguous(FileQuestion {
                    ambiguity,
                    is_about_a_left_out_sheet: false,
                })));
            }
            Err(error) => {
                return Ok(FileReading::NotRead(Notice::FileUnreadable(
                    error.to_string(),
                )));
            }
        };
        let report = FileReport {
            name: file.name.clone(),
            understood: render::understood(&source.database.schema().await?.visible),
            database: database.to_owned(),
            kept_for: self.files.kept_for,
            unread: Vec::new(),
        };
        let question = source
            .database
            .ambiguity()
            .await
            .map(|ambiguity| FileQuestion {
                ambiguity,
                is_about_a_left_out_sheet: true,
            });
        Ok(FileReading::Read(report, question))
    }

    async fn read_file(
        &self,
        file: &AttachedFile,
        size: usize,
        beside: &DataSource,
    ) -> Result<Result<Arc<DataSource>, WarehouseError>> {
        let bytes = warehouse::bytes_to_read(file, size);
        // It waits for neither while it holds the other, so that it holds up no query.
        let (place, _reservation) = loop {
            let place = beside.database.place_for_file().await;
            if let Some(reservation) = self.memory.reserve(bytes).now_or_never() {
                break (place, reservation);
            }
            drop(place);
            let reservation = self.memory.reserve(bytes).await;
            if let Some(place) = beside.database.place_for_file().now_or_never() {
                break (place, reservation);
            }
        };
        if let Some(source) = self.files.get(file) {
            return Ok(Ok(source));
        }
        let Some(contents) = self.store.file_contents(&file.id).await? else {
            return Ok(Err(erased(file)));
        };
        let database =
            match Database::on_attached_file(file, contents, &place, &self.files.env).await {
                Ok(database) => database,
                Err(error) => return Ok(Err(error)),
            };
        if let Err(error) = database.schema().await {
            return Ok(Err(error));
        }
        let source = Arc::new(beside.substitute(database)?);
        self.files.insert(file, source.clone());
        Ok(Ok(source))
    }

    /// Erases the files of quiet threads, and closes the copies that are idle or of erased files.
    ///
    /// # Errors
    /// After a failure, the next call does what this one has left.
    pub async fn erase_old_files(&self) -> Result<()> {
        let open = &self.files.open;
        open.retain(|_, (_, used)| used.elapsed() < IDLE_TIME);
        self.store.erase_quiet_files(self.files.kept_for).await?;
        for file in Vec::from_iter(open.iter().map(|entry| entry.key().clone())) {
            if self.store.size_of_file(&file.id).await?.is_none() {
                open.remove(&file);
            }
        }
        Ok(())
    }

    fn configured(&self, database: &str) -> Result<&DataSource, WarehouseError> {
        self.sources.get(database).ok_or_else(|| {
            WarehouseError::Fatal(format!("the database {database} is no longer configured"))
        })
    }
}

fn erased(file: &AttachedFile) -> WarehouseError {
    WarehouseError::Fatal(format!("{} has been erased; attach it again", file.name))
}

/// Drops old results, and does [`Bot::erase_old_files`], for ever. It begins with the copies
/// that a killed process left.
pub async fn keep_erasing_files(bot: Arc<Bot>) {
    warehouse::remove_abandoned_copies();
    let pause = (bot.files.kept_for / 4).min(Duration::from_secs(60));
    loop {
        bot.last_results.drop_old();
        if let Err(error) = bot.erase_old_files().await {
            tracing::warn!(error = format!("{error:#}"), "cannot erase old files yet");
        }
        tokio::time::sleep(pause).await;
    }
}

impl OpenFiles {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            max_bytes: config.limits.file_bytes,
            kept_for: config.limits.keep_files,
            open: DashMap::new(),
            env: config.env.clone(),
        }
    }

    /// Removes every copy from the disk, once no query is using it.
    pub fn close(&self) {
        self.open.clear();
    }

    fn get(&self, file: &AttachedFile) -> Option<Arc<DataSource>> {
        let mut entry = self.open.get_mut(file)?;
        let (source, used) = entry.value_mut();
        *used = Instant::now();
        Some(source.clone())
    }

    fn insert(&self, file: &AttachedFile, source: Arc<DataSource>) {
        let last_uses = self.open.iter().map(|entry| entry.value().1);
        if let Some(oldest) = last_uses.min().filter(|_| self.open.len() >= MAX_OPEN) {
            self.open.retain(|_, (_, used)| *used > oldest);
        }
        self.open.insert(file.clone(), (source, Instant::now()));
    }
}

impl Deref for TurnSource<'_> {
    type Target = DataSource;

    fn deref(&self) -> &DataSource {
        match self {
            Self::Configured(source) => source,
            Self::Attached(source) => source,
        }
    }
}
