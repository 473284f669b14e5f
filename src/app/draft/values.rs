//! Keeps the known values of allowed columns up to date.
//!
//! Only a question or `learn` starts a read, and records it in its own turn's audit first. So a
//! database that nobody asks about is left alone.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use crate::agent::{DataSource, KnownValues, PromptSchema, Task};
use crate::app::bot::Bot;
use crate::app::step::{Step, StepError};
use crate::app::viewer::Viewer;
use crate::job::notice::Notice;
use crate::job::{Progress, question};
use crate::store::{ProfileId, Versions};
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::Observation;
use crate::warehouse::profile::{ByteBudget, ProfilePlan};

/// How many columns of its likeliest tables a question keeps up to date.
const COLUMNS_FOR_A_QUESTION: usize = 60;
/// How long a question waits for columns that have never been read.
const QUESTION_WAIT: Duration = Duration::from_secs(6);
/// How long one round of reads may go on. What is left is read when a question needs it.
const ROUND_TIME: Duration = Duration::from_secs(600);
const READS_AT_ONCE: usize = 3;

/// The columns that are to be read.
#[derive(Default)]
struct DueColumns {
    plans: Vec<ProfilePlan>,
    /// Whether any of them has never been read, as against having grown old.
    has_unread: bool,
}

/// Gives the task the known values. Old ones are used as they are, and read again meanwhile.
pub async fn add_values(
    step: &Step<'_>,
    task: &mut Task,
    prompt_schema: &Arc<PromptSchema>,
    versions: Versions,
) -> Result<(), StepError> {
    let viewer = step.viewer;
    let taught = task.taught.clone();
    use_values(task, known_at(viewer, prompt_schema, versions).await?).await;
    if taught.allowed.is_empty() {
        return Ok(());
    }
    let plans = taught.profile_plans(task.tables(prompt_schema, 0), prompt_schema);
    let due = due_columns(viewer, plans.take(COLUMNS_FOR_A_QUESTION), &task.values);
    if due.plans.is_empty() {
        return Ok(());
    }

    let patience = if due.has_unread {
        QUESTION_WAIT
    } else {
        Duration::ZERO
    };
    let deadline = Instant::now() + patience;
    let lock = viewer.source.reading.clone().lock_owned();
    let Ok(turn_to_read) = timeout_at(deadline, lock).await else {
        return Ok(());
    };
    // Another question may have read them while this one waited.
    let known = known_now(viewer, prompt_schema).await?;
    let plans = due_columns(viewer, due.plans, &known).plans;
    if !plans.is_empty() {
        record_reads(step, &plans).await?;
        let bot = viewer.bot.clone();
        let name = viewer.turn.database.clone();
        let reading = viewer.bot.background.spawn(async move {
            let source = &bot.sources[&name];
            let budget = ByteBudget::new(source.database.profile_bytes_cap());
            read_and_keep(&bot, source, &plans, &known, &budget).await;
            drop(turn_to_read);
        });
        drop(timeout_at(deadline, reading).await);
    }
    if due.has_unread {
        use_values(task, known_now(viewer, prompt_schema).await?).await;
    }
    Ok(())
}

/// Reads every allowed column, and says how that went.
pub async fn read_all_allowed(step: &Step<'_>) -> Result<Notice, StepError> {
    let viewer = step.viewer;
    let database = &viewer.source.database;
    let prompt_schema = &viewer.prompt_schema().await?;
    let taught = viewer.taught(prompt_schema).await?;
    let all_tables = 0..prompt_schema.catalog.tables.len();
    let plans: Vec<ProfilePlan> = taught.profile_plans(all_tables, prompt_schema).collect();
    let known = known_now(viewer, prompt_schema).await?;
    let mut due = plans.clone();
    // Anyone may say "learn", so where reads are billed it repeats none that is still good.
    if database.charges_for_reads() {
        let (read, unread): (Vec<_>, _) = due.into_iter().partition(|plan| known.has(&plan.column));
        due = unread;
        due.extend(due_columns(viewer, read, &known).plans);
    }
    if !due.is_empty() {
        record_reads(step, &due).await?;
        let budget = ByteBudget::new(database.config.max_bytes_billed);
        read_and_keep(viewer.bot, viewer.source, &due, &known, &budget).await;
    }
    let known = known_now(viewer, prompt_schema).await?;
    let columns = plans.into_iter().map(|plan| plan.column);
    let (read, unread): (Vec<_>, Vec<_>) = columns.partition(|column| known.has(column));
    Ok(Notice::Learnt {
        read: read.len(),
        unread,
    })
}

/// Returns once the audit has them.
async fn record_reads(step: &Step<'_>, plans: &[ProfilePlan]) -> Result<(), StepError> {
    let sql = Vec::from_iter(plans.iter().flat_map(ProfilePlan::sql).map(str::to_owned));
    step.viewer.trace.record(|| Observation {
        name: "look-up",
        kind: "tool",
        started: Timestamp::now(),
        input: sql.join(";\n"),
        output: Ok("started".to_owned()),
        extra: Vec::new(),
    });
    let looking_up = question::Progress::LookingUp {
        what: "the values of allowed columns".to_owned(),
        sql,
        is_shown: false,
    };
    step.commit(Progress::Question(looking_up)).await
}

async fn known_now(
    viewer: Viewer<'_>,
    prompt_schema: &Arc<PromptSchema>,
) -> Result<Arc<KnownValues>> {
    known_at(viewer, prompt_schema, viewer.versions().await?).await
}

/// Erases from the store any profile whose column is no longer allowed, or no longer visible.
async fn known_at(
    viewer: Viewer<'_>,
    prompt_schema: &Arc<PromptSchema>,
    versions: Versions,
) -> Result<Arc<KnownValues>> {
    let Viewer { bot, source, .. } = viewer;
    let reader = viewer.reader();
    let known = source
        .known_values(&bot.store, &reader, prompt_schema, versions)
        .await?;
    // A database from the command line may only share its name with the one they belong to.
    if !source.database.config.is_ad_hoc {
        for id in &known.no_longer_allowed {
            bot.store.drop_profile(id.clone()).await?;
        }
    }
    Ok(known)
}

fn due_columns(
    viewer: Viewer<'_>,
    plans: impl IntoIterator<Item = ProfilePlan>,
    known: &KnownValues,
) -> DueColumns {
    let too_old = Timestamp::now() - viewer.source.database.profile_age();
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
