//! What every front end shares: the store, the databases, the agent, and the signal that work is
//! due.

mod examples;
mod files;
mod last_results;
mod old_approvals;
mod wakers;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use strum::VariantArray;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

pub use self::examples::EXAMPLES;
use self::files::OpenFiles;
pub use self::files::{FileReading, Schemas, keep_erasing_files};
use self::last_results::LastResults;
pub use self::old_approvals::bind_old_approvals;
use self::wakers::Wakers;
use crate::agent::{Agent, DataSource};
use crate::app::chat::cache::Cache;
use crate::config::{Config, PlatformConfig};
use crate::ids::{Address, ChannelId, Platform};
use crate::job::Job;
use crate::job::review::Rules;
use crate::job::turn::Turn;
use crate::render::chart::Fonts;
use crate::store::{Decided, Store};
use crate::system::memory::MemoryBudget;
use crate::system::telemetry::{Telemetry, Trace};
use crate::warehouse::Database;

/// Everything that one process has opened.
pub struct Bot {
    pub store: Store,
    /// Absent when the only SQL will be a person's own.
    pub agent: Option<Agent>,
    pub sources: BTreeMap<String, DataSource>,
    pub files: OpenFiles,
    pub rules: BTreeMap<String, Rules>,
    pub channels: BTreeMap<ChannelId, String>,
    pub platforms: HashMap<Platform, PlatformConfig>,
    /// Whether the model may read what people wrote earlier in a thread.
    pub shares_threads: bool,
    pub telemetry: Arc<Telemetry>,
    pub fonts: Fonts,
    pub questions_per_hour: u32,
    /// Whether answers are put into words. `eval` has no use for them.
    pub words_answers: bool,
    pub wakers: Wakers,
    pub last_results: LastResults,
    /// Whether a channel is public, for counting pings. Who may see an entry is always asked anew.
    pub public_channels: Cache<bool>,
    pub memory: MemoryBudget,
    /// The reads of values that go on after the question that started them has its draft.
    pub background: TaskTracker,
    /// Where a listener hands whatever talks to a database.
    pub workers_thread: Handle,
}

impl Bot {
    /// Opens the named databases, under what `holds_store` has kept hidden in them.
    /// The caller adds an [`Agent`] if there will be questions.
    ///
    /// # Errors
    /// Fails when a database, a knowledge file or the font cannot be opened.
    pub async fn open<'a>(
        config: &Config,
        store: Store,
        holds_store: Option<&Store>,
        databases: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self> {
        Self::new(config, store, holds_store, databases)?
            .connect()
            .await
    }

    /// Whether a card must say which database it is for.
    pub fn has_several_databases(&self) -> bool {
        self.sources.len() > 1
    }

    /// Reads the catalog of each database.
    ///
    /// # Errors
    /// Fails when one cannot be read.
    pub async fn connect(self) -> Result<Self> {
        for DataSource { database, .. } in self.sources.values() {
            database
                .schema()
                .await
                .map_err(|error| database.describe_error(error))?;
            bind_old_approvals(&self.store, database).await?;
        }
        Ok(self)
    }

    /// Like [`Self::open`], but connects to no database yet.
    ///
    /// # Errors
    /// Fails on a mistake in a database's configuration, a knowledge file or the font.
    pub fn new<'a>(
        config: &Config,
        store: Store,
        holds_store: Option<&Store>,
        databases: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self> {
        let mut sources = BTreeMap::new();
        let mut rules = BTreeMap::new();
        for name in databases {
            let database = Database::new(name, config, holds_store)?;
            rules.insert(name.clone(), config.rules(&database.config));
            sources.insert(name.clone(), DataSource::new(database, config)?);
        }
        let configured = |platform| Some((platform, config.platform(platform)?.clone()));
        let platforms = Platform::VARIANTS.iter().copied();
        Ok(Self {
            store: store.with_lease_term(config.store.lease),
            platforms: platforms.filter_map(configured).collect(),
            shares_threads: config.model.share_threads,
            agent: None,
            rules,
            sources,
            files: OpenFiles::new(config),
            channels: config.channel_databases()?,
            telemetry: Arc::new(Telemetry::new(config)?),
            fonts: fonts(config)?,
            questions_per_hour: config.limits.questions_per_hour,
            words_answers: true,
            wakers: Wakers::default(),
            last_results: LastResults::default(),
            public_channels: Cache::new(Duration::from_secs(30)),
            memory: MemoryBudget::new(config.limits.memory),
            background: TaskTracker::new(),
            workers_thread: Handle::current(),
        })
    }

    /// A database that has left the configuration has no rules, and its turns can only expire or
    /// fail.
    pub fn rules(&self, database: &str) -> &Rules {
        static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);
        self.rules.get(database).unwrap_or(&NO_RULES)
    }

    pub fn review_address(&self, platform: Platform) -> Option<Address> {
        let channel = self.platforms.get(&platform)?.review_channel.clone();
        channel.map(Address::channel)
    }

    /// The turn's trace, unless its database has left the configuration.
    pub fn trace(&self, turn: &Turn) -> Option<Trace> {
        let dialect = self.dialect_of(&turn.database, turn.file.as_deref())?;
        Some(self.telemetry.trace(turn, dialect))
    }

    /// Has a worker take up what a person has just done to a job.
    pub fn wake_after_act(&self, decided: &Decided) {
        if decided.was_open {
            self.log_if_ended(&decided.job);
        }
        self.wakers.wake(&decided.job.turn().thread);
    }

    /// Announces, logs and traces a job's ending, if it has one.
    pub fn log_if_ended(&self, job: &Job) {
        let Some(ending) = job.ending() else { return };
        let turn = job.turn();
        self.wakers.endings.announce(&turn.id);
        let outcome = ending.outcome.name();
        tracing::info!(turn = %turn.id, thread = %turn.thread, outcome, "turn ended");
        if let Some(trace) = self.trace(turn) {
            trace.finish(turn, ending);
        }
    }
}

/// The embedded font, and the one under `[charts]` if there is one.
///
/// # Errors
/// Fails when the configured font cannot be read.
pub fn fonts(config: &Config) -> Result<Fonts> {
    let Some(path) = &config.charts.font else {
        return Ok(Fonts::default());
    };
    let path = config.folder.join(path);
    let advice = || format!("cannot use the font {} under [charts]", path.display());
    let bytes = std::fs::read(&path).with_context(advice)?;
    Fonts::with_fallback(bytes).with_context(advice)
}
