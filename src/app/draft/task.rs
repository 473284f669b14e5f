//! Gathers all that the model is given for a draft. Earlier and saved SQL is put to today's guard,
//! which keeps hidden names out of the prompt.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::values::add_values;
use crate::agent::{Exchange, FileTables, GrantInForce, PromptSchema, Task};
use crate::app::bot::Schemas;
use crate::app::chat::ThreadMessage;
use crate::app::grants;
use crate::app::step::{Step, StepError};
use crate::app::viewer::Viewer;
use crate::job::Job;
use crate::job::check::Check;
use crate::job::ending::Outcome;
use crate::job::goal::Goal;
use crate::job::past_step::{Attempt, PastStep};
use crate::job::question::{Question, State};
use crate::render::line;
use crate::store::Versions;
use crate::warehouse::{JoinedFile, Schema};

/// How many earlier turns a follow-up can build on.
pub const HISTORY_TURNS: u8 = 8;
/// A draft goes on without the thread's messages if they take longer to fetch.
const FETCH_TIME: Duration = Duration::from_secs(5);
/// How many of the latest messages go to the model, beside the thread's first.
const LATEST_MESSAGES: usize = 10;
const MESSAGE_CHARS: usize = 500;

/// `add_results` comes before the known values, which are chosen by all else that the task holds.
pub async fn gather(
    step: &Step<'_>,
    question: &Question,
    prompt_schema: &Arc<PromptSchema>,
    add_results: impl FnOnce(&mut Task),
) -> Result<Task, StepError> {
    let viewer = step.viewer;
    let Viewer { bot, source, .. } = viewer;
    let schema = &prompt_schema.schema;
    let schemas = viewer.schemas().await?;
    let file = match viewer.file {
        Some(file) => Some(FileTables {
            alone: file.prompt_schema(&file.database.schema().await?).await,
            joined: JoinedFile::new(&file.database, &source.database)
                .tables()
                .await?
                .to_vec(),
        }),
        None => None,
    };
    let reader = viewer.reader();
    let versions = viewer.versions().await?;
    // What the SQL is to answer leaves out the words that ask for a schedule.
    let subject = question.schedule_request.as_ref().map(|own| &own.subject);
    let subject = subject
        .filter(|own| !own.is_empty())
        .unwrap_or(&viewer.turn.text);
    let (saved, history, taught) = tokio::try_join!(
        bot.nearest_saved(source, &reader, subject, schema, versions),
        history(viewer, question, schema, &schemas),
        source.taught(&bot.store, &reader, prompt_schema, versions)
    )?;
    let mut task = Task {
        question: subject.clone(),
        is_about_file: viewer.is_on_file(),
        history,
        steps: showable_steps(
            &question.past_steps,
            prompt_schema,
            file.as_ref(),
            &schemas,
            source.shares_values(),
        )
        .await,
        file,
        attempts: showable_attempts(&question.attempts, &schemas).await,
        saved,
        taught,
        ..Task::default()
    };
    if let Some(mut request) = question.schedule_request.clone() {
        if let Some(earlier) = &request.earlier
            && !schema.passes(&earlier.sql).await
        {
            request.earlier = None;
        }
        task.schedule = Some(request);
    } else if let Some(grantee) = viewer.grantee() {
        let text = &viewer.turn.text;
        task.allowed = bot
            .nearest_allowed(source, &grantee, &reader, text, schema, versions)
            .await?;
        task.grant = grant_in_force(step, question, versions).await?;
    }
    if bot.agent.iter().any(|agent| !agent.model().is_small()) {
        task.remarks = remarks_in_thread(step, schema).await;
    }
    add_results(&mut task);
    Box::pin(add_values(step, &mut task, prompt_schema, versions)).await?;
    Ok(task)
}

async fn grant_in_force(
    step: &Step<'_>,
    question: &Question,
    versions: Versions,
) -> Result<Option<GrantInForce>> {
    let Viewer { turn, source, .. } = step.viewer;
    // What follows another person's note is not the asker's own.
    if let State::Drafting(Goal::Revise { by, .. }) = question.state()
        && by.id != turn.asker.id
    {
        return Ok(None);
    }
    // SQL that is written after a check may quote its values, and an agent's thread shows none.
    let allows_checks =
        source.shares_values() && turn.call().is_none() && question.investigation.is_none();
    let held = grants::in_force(step, versions).await?;
    Ok(held.map(|held| GrantInForce {
        columns: held.grant.columns,
        queries_left: held.queries_left as usize,
        allows_checks,
    }))
}

async fn history(
    viewer: Viewer<'_>,
    question: &Question,
    schema: &Schema,
    schemas: &Schemas,
) -> Result<Vec<Exchange>> {
    let mut earlier = viewer
        .bot
        .store
        .jobs_before(viewer.turn, HISTORY_TURNS)
        .await?;
    // The answer that this question has a second try at is among its own steps.
    let retried = question.second_try.as_ref().map(|own| &own.of);
    earlier
        .retain(|job| viewer.turn.can_read_all_of(job.turn()) && Some(&job.turn().id) != retried);
    let mut history = Vec::new();
    for mut exchange in earlier.iter().filter_map(exchange) {
        exchange
            .reason
            .take_if(|reason| schema.guard.mentions_hidden(reason));
        match &exchange.sql {
            Some(sql) if !schemas.pass(sql).await => {}
            _ => history.push(exchange),
        }
    }
    Ok(history)
}

/// An earlier job, as far as a follow-up may see it.
fn exchange(earlier: &Job) -> Option<Exchange> {
    let mut exchange = Exchange {
        question: earlier.turn().text.clone(),
        sql: None,
        answer: None,
        reason: None,
        status: earlier.status(),
    };
    let Some(ending) = earlier.ending() else {
        exchange.sql = Some(earlier.as_question()?.revision()?.proposal.asked_sql()?);
        return Some(exchange);
    };
    match ending.outcome {
        Outcome::Answered if earlier.as_question()?.is_disputed() => return None,
        Outcome::Answered => {
            exchange.sql.clone_from(&ending.sql);
            exchange.answer.clone_from(&ending.text);
        }
        Outcome::NeedsInput if !exchange.question.is_empty() => {
            exchange.answer.clone_from(&ending.text)
        }
        Outcome::Rejected => {
            exchange.sql = Some(ending.sql.clone()?);
            exchange.reason.clone_from(&ending.text);
        }
        Outcome::Expired | Outcome::Cancelled | Outcome::Failed => {
            exchange.sql = Some(ending.sql.clone()?)
        }
        Outcome::NeedsInput
        | Outcome::Replied
        | Outcome::Refused
        | Outcome::Discarded
        | Outcome::Withdrawn
        | Outcome::Unknown => return None,
    }
    Some(exchange)
}

/// The steps, less what has been hidden since they were taken. A reviewer's note stays.
async fn showable_steps(
    steps: &[PastStep],
    prompt_schema: &PromptSchema,
    file: Option<&FileTables>,
    schemas: &Schemas,
    shares_values: bool,
) -> Vec<PastStep> {
    let is_visible = |column| {
        prompt_schema.subject(column).is_some()
            || file.is_some_and(|file| file.alone.subject(column).is_some())
    };
    let mut kept = Vec::new();
    for step in steps {
        let mut found = step.found().iter();
        let mut is_showable = found.all(|profile| is_visible(&profile.column));
        if let Some(sql) = step.sql() {
            is_showable = schemas.pass(sql).await;
        }
        if let PastStep::Checked(checks) = step {
            kept.push(PastStep::Checked(
                showable_checks(checks, schemas, shares_values).await,
            ));
        } else if is_showable {
            kept.push(step.clone());
        } else if let PastStep::SentBack { note, .. } = step {
            let sql = String::new();
            let note = note.clone();
            kept.push(PastStep::SentBack { sql, note });
        }
    }
    kept
}

/// A check that may no longer be shown stays as an empty one, so that it still counts.
async fn showable_checks(checks: &[Check], schemas: &Schemas, shares_values: bool) -> Vec<Check> {
    let mut checks = checks.to_vec();
    for check in checks.iter_mut().filter(|check| check.has_run()) {
        if !shares_values || !schemas.pass(&check.sql).await {
            *check = Check::default();
        }
    }
    checks
}

/// The error of a run may quote a value of a column that has been hidden since.
async fn showable_attempts(attempts: &[Attempt], schemas: &Schemas) -> Vec<Attempt> {
    let mut attempts = attempts.to_vec();
    for attempt in attempts.iter_mut().filter(|attempt| attempt.ran) {
        if !schemas.pass(&attempt.sql).await {
            *attempt = Attempt::unrun("", "The database has changed since.");
        }
    }
    attempts
}

/// What people wrote before the question: a line for each message, with no name in it. A message
/// that names something hidden is left out.
async fn remarks_in_thread(step: &Step<'_>, schema: &Schema) -> Vec<String> {
    let Viewer { bot, turn, .. } = step.viewer;
    let Some(asking) = turn.context.message.as_ref().filter(|_| bot.shares_threads) else {
        return Vec::new();
    };
    let fetch = step.chat.messages_before(step.viewer.address, asking);
    let Ok(Ok(mut messages)) = tokio::time::timeout(FETCH_TIME, fetch).await else {
        tracing::warn!(turn = %turn.id, "cannot read the thread's earlier messages");
        return Vec::new();
    };
    messages.retain(|own| !own.text.trim().is_empty() && !schema.guard.mentions_hidden(&own.text));
    if messages.len() > LATEST_MESSAGES + 1 {
        messages.drain(1..messages.len() - LATEST_MESSAGES);
    }
    let remark = |message: ThreadMessage| {
        let who = if message.author == turn.asker.id {
            "The asker"
        } else {
            "A colleague"
        };
        format!("{who}: {}", line(&message.text, MESSAGE_CHARS))
    };
    messages.into_iter().map(remark).collect()
}
