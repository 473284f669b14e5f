//! Keeps the known values of allowed columns up to date.
//!
//! Only a question or `learn` starts a read, and records it in its own turn's audit first. So a
//! database that nobody asks about is left alone.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use jiff::Timestamp;
use regex::regex;
use tokio::time::{Instant, timeout_at};

use super::step::Step;
use crate::agent::{DataSource, KnownValues, PromptSchema, Task};
use crate::app::bot::Bot;
use crate::job::audience::Reader;
use crate::system::runtime::{offload, offload_if_large};

use crate::job::post::Notice;
use crate::job::steps::PastStep;
use crate::job::{Draft, Progress};
use crate::store::{ProfileId, Versions};
use crate::system::telemetry::Observation;
use crate::warehouse::Schema;
use crate::warehouse::profile::{ByteBudget, ProfilePlan};

/// How many columns of its likeliest tables a question keeps up to date.
const COLUMNS_FOR_A_QUESTION: usize = 60;
/// How long a question waits for columns that have never been read.
const QUESTION_WAIT: Duration = Duration::from_secs(6);
/// How long one round of reads may go on. What is left is read when a question needs it.
const ROUND_TIME: Duration = Duration::from_secs(600);
/// How many columns are read at once.
const READS_AT_ONCE: usize = 3;

/// The columns that are to be read.
#[derive(Default)]
struct DueColumns {
    plans: Vec<ProfilePlan>,
    /// Whether any of them has never been read, as against having grown old.
    has_unread: bool,
}

/// Where one reader's known values are.
struct ValueSource<'a> {
    bot: &'a Bot,
    source: &'a DataSource,
    prompt_schema: &'a Arc<PromptSchema>,
    reader: Reader,
}

impl Step {
    /// Gives the task the known values. Old ones are used as they are, and read again meanwhile.
    pub(super) async fn add_values(
        &self,
        task: &mut Task,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
        versions: Versions,
    ) -> Result<()> {
        let taught = task.taught.clone();
        let values = ValueSource {
            bot: &self.bot,
            source,
            prompt_schema,
            reader: self.reader(),
        };
        use_values(task, values.known_at(versions).await?).await;
        if taught.allowed.is_empty() {
            return Ok(());
        }
        let plans = taught.profile_plans(task.tables(prompt_schema, 0), prompt_schema);
        let due = values.due(plans.take(COLUMNS_FOR_A_QUESTION), &task.values);
        if due.plans.is_empty() {
            return Ok(());
        }

        let patience = if due.has_unread {
            QUESTION_WAIT
        } else {
            Duration::ZERO
        };
        let deadline = Instant::now() + patience;
        let Ok(turn_to_read) = timeout_at(deadline, source.reading.clone().lock_owned()).await
        else {
            return Ok(());
        };
        // Another question may have read them while this one waited.
        let known = values.known().await?;
        let plans = values.due(due.plans, &known).plans;
        if !plans.is_empty() {
            self.record_reads(&plans).await?;
            let bot = self.bot.clone();
            let name = self.turn.database.clone();
            let reading = self.bot.background.spawn(async move {
                let source = &bot.sources[&name];
                let budget = ByteBudget::new(source.database.profile_bytes_cap());
                read_and_keep(&bot, source, &plans, &known, &budget).await;
                drop(turn_to_read);
            });
            drop(timeout_at(deadline, reading).await);
        }
        if due.has_unread {
            use_values(task, values.known().await?).await;
        }
        Ok(())
    }

    /// Sends a draft back if one of its strings is stored in another way. Otherwise it notes those
    /// that nobody has seen, and a period with no data.
    pub(super) async fn check_literals(
        &self,
        mut draft: Box<Draft>,
        task: &Task,
        schema: &Arc<Schema>,
    ) -> Progress {
        if !regex!(r#"['"]|\d{4}"#).is_match(draft.sql.text()) {
            return Progress::Drafted(draft);
        }
        let schema = schema.clone();
        let sql = draft.sql.clone();
        let values = task.values.clone();
        let steps = task.steps.clone();
        let (check, period_outside) = offload(move || {
            let check = values.check_literals(&schema.guard.comparisons(&sql), &steps);
            (
                check,
                values.period_outside(&schema.guard.date_bounds(&sql)),
            )
        })
        .await;
        if !check.near_misses.is_empty() {
            return Progress::Stepped(PastStep::Misspelt {
                sql: draft.sql.text().to_owned(),
                misses: check.near_misses,
            });
        }
        draft.rationale.cautions.extend(check.cautions);
        draft.rationale.period_outside = period_outside;
        draft.rationale.unseen = check.unseen;
        draft.rationale.may_look_up = task.taught.shares_values;
        Progress::Drafted(draft)
    }

    /// `learn`: proposes the columns that are not yet allowed, or else reads those that are.
    pub(super) async fn learn(
        &self,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
    ) -> Result<Progress> {
        let taught = self.taught(source, prompt_schema).await?;
        if !taught.shares_values {
            return Ok(Progress::Replied(Notice::Declined(
                "No stored value goes to the model before an answer here, because of `preview` or \
                 `share_values`. So there is nothing to learn."
                    .to_owned(),
            )));
        }
        let target = source.database.target().to_owned();
        let schema = prompt_schema.clone();
        let propose = move || taught.still_to_learn(&target, &schema);
        match offload(propose).await {
            Some(proposal) => Ok(Progress::LessonProposed(proposal)),
            None => self.read_allowed(source, prompt_schema).await,
        }
    }

    /// Reads the allowed columns, and says how that went.
    pub(super) async fn read_allowed(
        &self,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
    ) -> Result<Progress> {
        let taught = self.taught(source, prompt_schema).await?;
        let values = ValueSource {
            bot: &self.bot,
            source,
            prompt_schema,
            reader: self.reader(),
        };
        let all_tables = 0..prompt_schema.catalog.tables.len();
        let plans: Vec<ProfilePlan> = taught.profile_plans(all_tables, prompt_schema).collect();
        let known = values.known().await?;
        let mut due = plans.clone();
        // Anyone may say "learn", so where reads are billed it repeats none that is still good.
        if source.database.charges_for_reads() {
            let (read, unread) = due.into_iter().partition(|plan| known.has(&plan.column));
            due = unread;
            due.extend(values.due(read, &known).plans);
        }
        if !due.is_empty() {
            self.record_reads(&due).await?;
            let budget = ByteBudget::new(source.database.config.max_bytes_billed);
            read_and_keep(&self.bot, source, &due, &known, &budget).await;
        }
        let known = values.known().await?;
        let columns = plans.into_iter().map(|plan| plan.column);
        let (read, unread): (Vec<_>, Vec<_>) = columns.partition(|column| known.has(column));
        Ok(Progress::Replied(Notice::Learnt {
            read: read.len(),
            unread,
        }))
    }

    /// Returns once the audit has them.
    async fn record_reads(&self, plans: &[ProfilePlan]) -> Result<()> {
        let sql = plans.iter().flat_map(ProfilePlan::sql).map(str::to_owned);
        let recorded = self.announce(Progress::LookingUp {
            what: "the values of allowed columns".to_owned(),
            sql: sql.collect(),
            shown: false,
        });
        if let Some(trace) = self.bot.trace(&self.turn) {
            trace.record(|| Observation {
                name: "look-up",
                kind: "tool",
                started: Timestamp::now(),
                input: Vec::from_iter(plans.iter().flat_map(ProfilePlan::sql)).join(";\n"),
                output: Ok("started".to_owned()),
                extra: Vec::new(),
            });
        }
        recorded.await.context("the thread was let go")
    }
}

impl ValueSource<'_> {
    async fn known(&self) -> Result<Arc<KnownValues>> {
        let versions = self.bot.store.versions(&self.source.database.name).await?;
        self.known_at(versions).await
    }

    /// Erases from the store any profile whose column is no longer allowed, or no longer visible.
    async fn known_at(&self, versions: Versions) -> Result<Arc<KnownValues>> {
        let store = &self.bot.store;
        let database = &self.source.database;
        let known = self
            .source
            .known_values(store, &self.reader, self.prompt_schema, versions)
            .await?;
        // A database from the command line may only share its name with the one they belong to.
        if !database.config.is_ad_hoc {
            for id in &known.lapsed {
                store.drop_profile(id.clone()).await?;
            }
        }
        Ok(known)
    }

    fn due(&self, plans: impl IntoIterator<Item = ProfilePlan>, known: &KnownValues) -> DueColumns {
        let too_old = Timestamp::now() - self.source.database.profile_age();
        let mut due = DueColumns::default();
        for plan in plans {
            let read_ms = known.read_ms(&plan.column);
            due.has_unread |= read_ms.is_none();
            if read_ms.is_none_or(|read_ms| read_ms < too_old.as_millisecond()) {
                due.plans.push(plan);
            }
        }
        due
    }
}

async fn use_values(task: &mut Task, values: Arc<KnownValues>) {
    let subject = task.subject();
    task.values = values.clone();
    task.matches = offload_if_large(values.bytes(), move || values.resembling(&subject)).await;
}

/// Keeps each profile as it comes, so that a round which is cut short has not been in vain. An
/// outage ends the round.
async fn read_and_keep(
    bot: &Bot,
    source: &DataSource,
    plans: &[ProfilePlan],
    known: &KnownValues,
    budget: &ByteBudget,
) {
    let database = &source.database;
    let read_one = |at: usize| async move {
        let plan = &plans[at];
        let profile = plan.read(database, budget).await?;
        let profile = profile.unwrap_or_else(|| known.outdated(&plan.column));
        let id = ProfileId::new(
            &database.name,
            database.target(),
            &plan.column,
            plan.permission,
        );
        bot.store.keep_profile(&database.name, id, &profile).await
    };
    let reads = futures_util::stream::iter(0..plans.len()).map(read_one);
    let mut outcomes = reads.buffer_unordered(READS_AT_ONCE);
    let deadline = Instant::now() + ROUND_TIME;
    while let Ok(Some(outcome)) = timeout_at(deadline, outcomes.next()).await {
        if let Err(error) = outcome {
            let error = format!("{error:#}");
            return tracing::warn!(database = database.name, error, "stopped reading values");
        }
    }
}
