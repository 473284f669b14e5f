//! What every front end shares: the store, the databases, the agent, and the signal that work is
//! due.

mod approvals;
mod files;
mod knowledge;
mod last_results;
mod pending;
mod rebinding;
mod sharing;
mod wakers;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

pub use self::approvals::{identity_of, upcoming};
use self::files::OpenFiles;
pub use self::files::keep_erasing_files;
pub use self::knowledge::EXAMPLES;
use self::last_results::LastResults;
pub use self::pending::PendingReader;
use self::wakers::Wakers;
use crate::agent::{Agent, DataSource};
use crate::config::Config;
use crate::ids::{Address, ChannelId, Platform};
use crate::job::people::Person;
use crate::job::plan::Plan;
use crate::job::review::Rules;
use crate::job::{Act, ActRefusal, Draft, Origin, Rationale, Turn};
use crate::render::chart::Fonts;
use crate::store::{Decided, Store};
use crate::system::telemetry::{Telemetry, Trace};
use crate::warehouse::{CheckError, Database, WarehouseError};

/// Everything that one process has opened.
pub struct Bot {
    pub store: Store,
    /// Absent when the only SQL will be a person's own.
    pub agent: Option<Agent>,
    pub sources: BTreeMap<String, DataSource>,
    pub files: OpenFiles,
    pub rules: BTreeMap<String, Rules>,
    pub channels: BTreeMap<ChannelId, String>,
    review_channels: HashMap<Platform, ChannelId>,
    /// Whether the model may read what people wrote earlier in a thread.
    pub shares_threads: bool,
    pub telemetry: Arc<Telemetry>,
    pub fonts: Fonts,
    pub questions_per_hour: u32,

    /// Whether answers are put into words. `eval` has no use for them.
    pub words_answers: bool,
    pub wakers: Wakers,
    pub last_results: LastResults,
    /// Bounds how many stored results are being unpacked at once, as each takes several times its
    /// size.
    pub unpacking: Semaphore,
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
        let bot = Self::new(config, store, holds_store, databases)?;
        for DataSource { database, .. } in bot.sources.values() {
            database
                .schema()
                .await
                .map_err(|error| database.explain(error))?;
            bot.rebind_approvals(database).await?;
        }
        Ok(bot)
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
        let review_channel =
            |platform| Some((platform, config.platform(platform)?.review_channel.clone()?));
        let review_channels = [Platform::Slack, Platform::Discord]
            .into_iter()
            .filter_map(review_channel);
        Ok(Self {
            store: store.with_lease_term(config.store.lease),
            review_channels: review_channels.collect(),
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
            unpacking: Semaphore::new(2),
            background: TaskTracker::new(),
            workers_thread: Handle::current(),
        })
    }

    /// A database that has left the configuration has no rules, and its turns can only expire or
    /// fail.
    pub fn rules(&self, database: &str) -> Rules {
        self.rules.get(database).cloned().unwrap_or_default()
    }

    /// A platform's review channel, if it has one.
    pub fn review_address(&self, platform: Platform) -> Option<Address> {
        self.review_channels
            .get(&platform)
            .cloned()
            .map(Address::channel)
    }

    /// The turn's trace, unless its database has left the configuration.
    pub fn trace(&self, turn: &Turn) -> Option<Trace> {
        let dialect = self.dialect_of(&turn.database, turn.file.as_deref())?;
        Some(self.telemetry.trace(turn, dialect))
    }

    /// Checks a person's SQL as the next revision of `turn`.
    ///
    /// # Errors
    /// Gives what the guard or the database has against it.
    pub async fn check_edit(&self, turn: &Turn, by: &Person, sql: &str) -> Result<Act, ActRefusal> {
        let old = &turn.revision().ok_or(ActRefusal::Stale)?.draft;
        let refuse = |error: CheckError| match error {
            CheckError::Refused(refusal) => ActRefusal::Guard(refusal),
            CheckError::Database(
                WarehouseError::Unavailable(cause) | WarehouseError::Interrupted(cause),
            ) => ActRefusal::Outage(cause),
            CheckError::Database(error) => ActRefusal::Database(error.to_string()),
        };
        let source = self
            .source_of(turn)
            .await
            .map_err(|_| ActRefusal::NotRecorded(turn.id.clone()))?
            .map_err(|error| refuse(error.into()))?;
        let database = &source.database;
        let schema = database
            .schema()
            .await
            .map_err(|error| refuse(error.into()))?;
        let origin = match old.origin {
            // A turn that began as SQL has no question for a model to answer, however often it is
            // edited.
            Origin::Written(_) => Origin::Written(by.clone()),
            Origin::Model
            | Origin::Revised { .. }
            | Origin::Saved
            | Origin::Scheduled
            | Origin::Edited(_) => Origin::Edited(by.clone()),
        };
        if let Some(plan) = &old.plan {
            let checked = source.check_plan(sql, turn.plan_room(), &origin, &schema);
            // What the model said of the plan may not hold for the new text.
            let plan = Plan {
                rationale: Rationale::default(),
                ..Plan::clone(plan)
            };
            let draft = Draft::of_plan(checked.await.map_err(refuse)?, plan);
            return Ok(Act::Edit(Box::new(draft.ok_or(ActRefusal::Stale)?)));
        }
        let (sql, estimate) = database.check(sql, &schema).await.map_err(refuse)?;
        let sql = source.explain(sql, &schema).await;
        let rationale = Rationale {
            follows_up: old.rationale.follows_up,
            corrects_saved: old.rationale.corrects_saved.clone(),
            ..Rationale::default()
        };
        let mut draft = Draft::new(sql, database.target(), estimate, origin, rationale);
        let prepared = self.prepare_to_allow(turn, &mut draft, &schema).await;
        prepared
            .map_err(|_| ActRefusal::NotRecorded(turn.id.clone()))?
            .map_err(ActRefusal::Declined)?;
        Ok(Act::Edit(Box::new(draft)))
    }

    /// Has a worker take up what a person has just done to a turn.
    pub fn wake_after_act(&self, decided: &Decided) {
        if decided.was_open {
            self.log_if_ended(&decided.turn);
        }
        self.wakers.wake(&decided.turn.thread);
    }

    /// Logs and traces a turn's ending, if it has one.
    pub fn log_if_ended(&self, turn: &Turn) {
        let Some(ending) = turn.ending() else { return };
        let outcome = ending.outcome.name();
        tracing::info!(turn = %turn.id, thread = %turn.thread, outcome, "turn ended");
        if let Some(trace) = self.trace(turn) {
            trace.finish(turn);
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
