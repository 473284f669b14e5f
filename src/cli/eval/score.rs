//! Scores a model: runs a question set through the real loop, and compares whole results with those
//! of the gold queries.
//!
//! Gold SQL goes through the same guard and session as any other, but in a thread of its own, so
//! that it never reaches a prompt. Every card is approved, and no write can be.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::compare::{self, ColumnMatch, Order};
use crate::app::bot::Bot;
use crate::cli::numbered_lines;
use crate::config::read_text;
use crate::frontend::terminal::{Conversation, Reviewer, Screen, ShownResult, Voice};
use crate::ids::TurnId;
use crate::job::Job;
use crate::job::audit::AuditAction;
use crate::job::ending::Outcome;
use crate::job::goal::Goal;
use crate::job::grant::Grant;
use crate::job::saving::normalize_question;
use crate::sql::column_set::ColumnSet;
use crate::sql::rows::Rows;

/// One line of a question set: a question, and the gold SQL that answers it.
#[derive(Clone, Debug, Deserialize)]
pub struct Case {
    #[serde(default)]
    pub id: serde_json::Value,
    pub db: Option<String>,
    pub question: String,
    pub sql: String,
    #[serde(default)]
    pub sql_alternatives: Vec<String>,
    pub evidence: Option<String>,
}

/// How the model did on one case.
#[derive(Debug, Serialize)]
pub struct Score {
    pub id: serde_json::Value,
    pub question: String,
    /// The model's last SQL.
    pub sql: Option<String>,
    /// Absent when the result was right.
    pub miss: Option<String>,
    /// Whether no gold query could be run, which is no fault of the model's.
    pub unscored: bool,
    /// Whether the question ended with no result.
    pub dead_end: bool,
    /// How many cards it needed.
    pub cards: u32,
    /// How many queries ran for it, with any look-ups that needed authority, and any checks.
    pub queries: u32,
    pub latency_ms: u64,
}

/// Reads a question set from a file of JSON Lines.
///
/// # Errors
/// Names the line of the first mistake.
pub fn read_cases(path: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (number, line) in numbered_lines(&read_text(path)?) {
        let mut case: Case = serde_json::from_str(line).map_err(|error| {
            let cause = error.to_string();
            anyhow!(
                "{} line {number}: {}; each line is one JSON object with `question` and `sql`",
                path.display(),
                cause.split(" at line").next().unwrap_or(&cause)
            )
        })?;
        ensure!(
            !case.question.trim().is_empty() && !case.sql.trim().is_empty(),
            "{} line {number}: `question` or `sql` is empty",
            path.display()
        );
        if case.id.is_null() {
            case.id = format!("line {number}").into();
        }
        cases.push(case);
    }
    ensure!(!cases.is_empty(), "{} holds no questions", path.display());
    Ok(cases)
}

/// Takes out every saved query that would give an answer away.
pub fn withhold_gold(bot: &mut Bot, cases: &[Case]) {
    let bare = |sql: &str| {
        sql.to_lowercase()
            .replace(|c: char| c.is_whitespace() || ";\"`".contains(c), "")
    };
    let golds: Vec<String> = cases
        .iter()
        .flat_map(Case::golds)
        .map(|gold| bare(gold))
        .collect();
    let questions: Vec<String> = cases
        .iter()
        .map(|case| normalize_question(&case.question))
        .collect();
    for source in bot.sources.values_mut() {
        source.knowledge.freeze(|saved| {
            !questions.contains(&normalize_question(&saved.question))
                && !golds.iter().any(|gold| bare(&saved.sql).contains(gold))
        });
    }
}

/// Approves `learn` until it has nothing left to propose.
///
/// # Errors
/// Fails when the database shares no values, or cannot be read.
pub async fn learn(bot: &Arc<Bot>, database: &str) -> Result<()> {
    loop {
        let (job, _) = run(bot, database, "learn", Goal::Learn).await?;
        let ending = job.ending().context("learn did not end")?;
        let said = ending.text.as_deref().unwrap_or_default();
        ensure!(
            ending.outcome == Outcome::Replied,
            "cannot learn {database}: {said}"
        );
        if times(bot, &job, AuditAction::Proposed).await? == 0 {
            return Ok(());
        }
    }
}

/// Asks one question, approves the draft, and compares its result with the gold query's.
pub async fn score(
    bot: &Arc<Bot>,
    database: &str,
    case: &Case,
    columns: ColumnMatch,
) -> Result<Score> {
    let hint = case
        .evidence
        .as_deref()
        .filter(|evidence| !evidence.trim().is_empty())
        .map(|evidence| format!("\nHint: {evidence}"));
    let started = Instant::now();
    let (job, rows) = run(
        bot,
        database,
        &format!("{}{}", case.question, hint.unwrap_or_default()),
        Goal::Question,
    )
    .await?;
    let latency_ms = u64::try_from(started.elapsed().as_millis())?;
    let reason = |job: &Job| {
        format!(
            "{}: {}",
            job.status(),
            job.ending()
                .and_then(|ending| ending.text.as_deref())
                .unwrap_or("no reason given")
        )
    };

    let mut miss = None;
    let mut broken_gold = None;
    for gold in case.golds() {
        let (gold_job, gold_rows) = run(bot, database, gold, Goal::Sql(gold.clone())).await?;
        let Some(gold_rows) = gold_rows else {
            broken_gold.get_or_insert_with(|| {
                format!("the gold query did not run ({})", reason(&gold_job))
            });
            continue;
        };
        let guard = &bot.sources[database].database.schema().await?.guard;
        let order = match guard.check(gold).map(|gold| gold.facts().order.clone()) {
            Ok(Some(keys)) => Order::By(keys),
            _ => Order::Any,
        };
        match rows.as_ref().map_or_else(
            || Some(reason(&job)),
            |rows| compare::difference(&gold_rows, rows, &order, columns),
        ) {
            Some(difference) => drop(miss.get_or_insert(difference)),
            None => {
                (miss, broken_gold) = (None, None);
                break;
            }
        }
    }
    let unscored = miss.is_none() && broken_gold.is_some();
    let sql = job.ending().and_then(|ending| ending.sql.clone());
    Ok(Score {
        id: case.id.clone(),
        question: case.question.clone(),
        sql,
        miss: miss.or(broken_gold),
        unscored,
        dead_end: rows.is_none(),
        cards: times(bot, &job, AuditAction::Proposed).await?,
        queries: times(bot, &job, AuditAction::RunStarted).await?,
        latency_ms,
    })
}

/// How often the job's audit has this action.
async fn times(bot: &Bot, job: &Job, action: AuditAction) -> Result<u32> {
    let entries = bot.store.audit_of_turn(job.turn().id.as_str()).await?;
    let count = entries.iter().filter(|entry| entry.is(action)).count();
    Ok(u32::try_from(count)?)
}

/// Gives the turn's asker a grant of every visible column.
async fn grant_everything(bot: &Bot, id: &TurnId) -> Result<()> {
    let job = bot.store.job(id).await?.context("the turn has no job")?;
    let database = &bot.sources[&job.turn().database].database;
    let columns = ColumnSet::of_catalog(&database.schema().await?.visible);
    let now_ms = Timestamp::now().as_millisecond();
    let grant = Grant::for_eval(job.turn(), database.target(), columns, now_ms);
    bot.store
        .lend_grant(&grant.context("the turn can have no grant")?)
        .await
}

async fn run(
    bot: &Arc<Bot>,
    database: &str,
    text: &str,
    goal: Goal,
) -> Result<(Job, Option<Rows>)> {
    let conversation = Conversation::new(bot.clone(), database, Screen::new(Voice::Silent))?;
    let is_granted = goal == Goal::Question && bot.rules(database).standing_approvals;
    let id = conversation.ask(text, Some(goal)).await?;
    if is_granted {
        grant_everything(bot, &id).await?;
    }
    let finished = conversation
        .finish(&id, Reviewer::Yes, &CancellationToken::new())
        .await?;
    let results = conversation.screen.take_results(&id);
    let rows = ShownResult::main_of(&results).map(|result| result.rows.clone());
    Ok((finished.job, rows))
}

impl Case {
    fn golds(&self) -> impl Iterator<Item = &String> {
        [&self.sql].into_iter().chain(&self.sql_alternatives)
    }
}
