//! `ask`: one turn, for a person or a script.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::{ChatArgs, INTERRUPTED, close, finish, model_line, open};
use crate::agent::Agent;
use crate::cli::exit_code;
use crate::config::{Config, Provider};
use crate::intake::needs_model;
use crate::model;
use crate::render::{self};
use crate::sql::rows::Rows;
use crate::terminal::{Conversation, Finished, Input, Reviewer, Screen, ShownResult, Voice};

use crate::turn::{DraftGoal, Outcome, Turn};

/// The arguments of `ask`.
#[derive(Args)]
#[command(group = ArgGroup::new("subject")
    .args(["question", "sql", "thread"])
    .required(true)
    .multiple(true))]
pub struct AskArgs {
    /// The question, in words
    question: Vec<String>,
    /// Your own SQL, in place of a question
    #[arg(long, conflicts_with = "question", allow_hyphen_values = true)]
    sql: Option<String>,
    /// Approve whatever is drafted, as the local user
    #[arg(long, short)]
    yes: bool,
    /// Print the outcome as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    chat: ChatArgs,
}

/// Takes one turn. It succeeds if that is answered, gives 130 on Ctrl-C, and fails otherwise.
pub async fn ask(mut config: Config, args: AskArgs) -> Result<ExitCode> {
    let database = args.chat.database.choose(&mut config)?;
    let question = args.question.join(" ");
    let mut bot = open(&config, &database).await?;
    let dialect = bot.sources[&database].database.dialect();
    // A waiting turn may go back to drafting.
    let resumes = args.sql.is_none() && args.question.is_empty();
    bot.agent = if resumes || (args.sql.is_none() && needs_model(&question, dialect)) {
        Some(agent_for_drafting(&config).await?)
    } else {
        agent_for_revising(&config).await
    };
    let bot = Arc::new(bot);
    let voice = if args.json {
        Voice::Stderr
    } else {
        Voice::Stdout
    };
    let screen = Screen::new(voice);
    let screen = if args.yes {
        screen.without_waits()
    } else {
        screen
    };
    let mut conversation = Conversation::new(bot.clone(), &database, screen)?;
    let waiting = match &args.chat.thread {
        Some(thread) => conversation.resume(thread).await?,
        None => Vec::new(),
    };
    let id = match &args.sql {
        Some(sql) => {
            conversation
                .ask(sql, Some(DraftGoal::Sql(sql.clone())))
                .await?
        }
        None if args.question.is_empty() => {
            waiting
                .into_iter()
                .next()
                .context("nothing is waiting in that thread; add a question")?
                .id
        }
        None => conversation.ask(&question, None).await?,
    };
    let mut input = Input::open()?;
    let reviewer = if args.yes {
        Reviewer::Yes
    } else {
        Reviewer::Person(&mut input)
    };
    let (Finished { turn, was_refused }, was_interrupted) =
        finish(&conversation, &id, reviewer).await?;

    let results = conversation.screen.take_results(&id);
    let status = status_word(&turn, was_refused);
    if args.json {
        let object = outcome_as_json(&turn, status, &results);
        writeln!(std::io::stdout(), "{object}")?;
    }
    let written = args.chat.write_files(&results, &turn, &bot, voice);
    let code = if was_interrupted {
        ExitCode::from(INTERRUPTED)
    } else {
        exit_code(status == "answered")
    };
    let closed = close(&bot, code).await;
    written.and(closed)
}

async fn agent_for_drafting(config: &Config) -> Result<Agent> {
    let agent = Agent::open(config).await?;
    if agent.model().is_small() {
        eprintln!("{}", model_line(&agent));
    }
    Ok(agent)
}

/// Only Revise could need it, which is no reason to download a model or to insist on a key.
async fn agent_for_revising(config: &Config) -> Option<Agent> {
    match model::provider(config)? {
        Provider::Builtin => None,
        Provider::Openai | Provider::Anthropic => Agent::open(config).await.ok(),
    }
}

/// The `status` of `ask --json`. Scripts depend on these five words.
fn status_word(turn: &Turn, was_refused: bool) -> &'static str {
    match turn.ending().map(|ending| ending.outcome) {
        Some(Outcome::Answered | Outcome::Replied) => "answered",
        Some(
            Outcome::Rejected
            | Outcome::Discarded
            | Outcome::Cancelled
            | Outcome::Withdrawn
            | Outcome::Expired,
        ) => "rejected",
        Some(Outcome::Refused) => "refused",
        None if was_refused => "refused",
        Some(Outcome::NeedsInput) | None => "needs_input",
        Some(Outcome::Failed | Outcome::Unknown) => "failed",
    }
}

/// The fields beside `queries` are those of the turn's main result.
fn outcome_as_json(turn: &Turn, status: &str, results: &[ShownResult]) -> Value {
    let ending = turn.ending();
    let last_sql = ending.and_then(|ending| ending.sql.clone());
    let last_sql = last_sql.or(turn.revision().map(|revision| revision.draft.whole_text()));
    let main = ShownResult::main_of(results);
    let mut object = result_as_json(main, last_sql.as_deref());
    let listed = |result: &ShownResult| {
        let query = result.query.as_ref();
        let mut entry = result_as_json(Some(result), last_sql.as_deref());
        entry["purpose"] = json!(query.map(|query| &query.purpose));
        entry["error"] = json!(query.and_then(|query| query.outcome.as_ref().err()));
        entry
    };
    object["status"] = json!(status);
    object["answer"] = json!(answer(ending.and_then(|ending| ending.text.clone()), main));
    object["queries"] = results.iter().map(listed).collect();
    object["thread"] = json!(turn.thread);
    object["turn"] = json!(turn.id);
    object
}

/// `last_sql` stands for the SQL of any result that is not a plan's.
fn result_as_json(result: Option<&ShownResult>, last_sql: Option<&str>) -> Value {
    let none = Rows::default();
    let rows = result.map_or(&none, |result| &result.rows);
    let query = result.and_then(|result| result.query.as_ref());
    json!({
        "sql": query.map(|query| query.sql.text()).or(last_sql),
        "columns": Vec::from_iter(rows.columns.iter().map(|column| &column.name)),
        "rows": rows.rows,
        "truncated": rows.cut.is_some(),
    })
}

/// The turn's last words, with all that must be said of its result.
fn answer(wording: Option<String>, result: Option<&ShownResult>) -> Option<String> {
    let Some(result) = result else {
        return wording;
    };
    let wording = result.finding.clone().or(wording);
    let needs_summary = wording.is_none() || result.may_have_more;
    let mut sentences = Vec::from_iter(wording);
    if needs_summary {
        sentences.push(render::summary(&result.rows, result.may_have_more));
    }
    if result.reads_no_table {
        sentences.push(format!("The query read no table. {}", render::NO_TABLE));
    }
    sentences.extend(render::row_security(&result.rows.filtered));
    Some(sentences.join(" "))
}
