//! `ask`: one turn, for a person or a script.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use serde_json::json;

use super::{ChatArgs, INTERRUPTED, close, finish, model_line, open};
use crate::agent::Agent;
use crate::cli::exit_code;
use crate::config::{Config, Provider};
use crate::intake::needs_model;
use crate::model;
use crate::render::{self};
use crate::sql::rows::Rows;
use crate::terminal::{Conversation, Finished, Input, Reviewer, Screen, Voice};
use crate::turn::post::Answer;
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

    let result = conversation.screen.take_rows(&id);
    let status = status_word(&turn, was_refused);
    if args.json {
        let object = outcome_as_json(&turn, status, result.as_ref());
        writeln!(std::io::stdout(), "{object}")?;
    }
    let written = result.map_or(Ok(()), |result| args.chat.write_files(&result, &turn, &bot));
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

fn outcome_as_json(
    turn: &Turn,
    status: &str,
    result: Option<&(Rows, Answer)>,
) -> serde_json::Value {
    let rows = result.map(|(rows, _)| rows);
    let reads_no_table = result.is_some_and(|(_, answer)| answer.reads_no_table);
    let shown = rows.cloned().unwrap_or_default();
    let ending = turn.ending();
    let sql = ending
        .and_then(|ending| ending.sql.as_deref())
        .or(turn.revision().map(|revision| revision.draft.sql.text()));
    let may_have_more = ending.is_some_and(|ending| ending.may_have_more);
    let wording = ending.and_then(|ending| ending.text.clone());
    let summary = rows.map(|rows| render::summary(rows, may_have_more));
    let caveat = summary.filter(|_| wording.is_none() || may_have_more);
    let sentences = wording
        .into_iter()
        .chain(caveat)
        .chain(reads_no_table.then(|| format!("The query read no table. {}", render::NO_TABLE)))
        .chain(render::row_security(&shown.filtered));
    let answer = sentences.reduce(|wording, caveat| format!("{wording} {caveat}"));
    let columns: Vec<&str> = shown
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .collect();
    json!({
        "status": status,
        "sql": sql,
        "columns": columns,
        "rows": shown.rows,
        "truncated": shown.cut.is_some(),
        "answer": answer,
        "thread": turn.thread,
        "turn": turn.id,
    })
}
