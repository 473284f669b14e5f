//! `ask`: one turn, for a person or a script.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use serde_json::json;

use super::{Attendance, ChatArgs, INTERRUPTED, close, finish, model_line, open};
use crate::agent::Agent;
use crate::app::intake::needs_model;
use crate::cli::exit_code;
use crate::config::{Config, Provider};
use crate::frontend::terminal::{
    Conversation, Finished, Input, Reviewer, Screen, ShownResult, Voice,
};
use crate::render::object::{ObjectStatus, QueryObject, ResultObject, TurnObject};
use crate::sql::dialect::Dialect;
use crate::sql::rows::Rows;
use crate::{model, render};

use crate::job::Job;
use crate::job::goal::Goal;
use crate::job::question::Question;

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
    let mut bot = open(&mut config, &database, Attendance::of(args.yes)).await?;
    let opened = &bot.sources[&database].database;
    let dialect = opened.dialect();
    if dialect == Dialect::Duckdb
        && let Some(tables) = opened.understood(&*opened.schema().await?)
    {
        eprintln!("{tables}");
    }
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
    let mut conversation = Conversation::new(bot.clone(), &database, screen)?;
    let waiting = match &args.chat.thread {
        Some(thread) => conversation.resume(thread).await?,
        None => Vec::new(),
    };
    let id = match &args.sql {
        Some(sql) => conversation.ask(sql, Some(Goal::Sql(sql.clone()))).await?,
        None if args.question.is_empty() => waiting
            .into_iter()
            .next()
            .context("nothing is waiting in that thread; add a question")?,
        None => conversation.ask(&question, None).await?,
    };
    let mut input = Input::open()?;
    let reviewer = if args.yes {
        Reviewer::Yes
    } else {
        Reviewer::Person(&mut input)
    };
    let (Finished { job, was_refused }, was_interrupted) =
        finish(&conversation, &id, reviewer).await?;

    let results = conversation.screen.take_results(&id);
    let status = status_of(&job, was_refused);
    if args.json {
        let object = render::json(&json!(object_of(&job, status, &results)));
        writeln!(std::io::stdout(), "{object}")?;
    }
    let written = args.chat.write_files(&results, job.turn(), &bot, voice);
    let code = if was_interrupted {
        ExitCode::from(INTERRUPTED)
    } else {
        exit_code(status == ObjectStatus::Answered)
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

fn status_of(job: &Job, was_refused: bool) -> ObjectStatus {
    match job.ending() {
        Some(ending) => ending.outcome.into(),
        None if was_refused => ObjectStatus::Refused,
        None => ObjectStatus::NeedsInput,
    }
}

fn object_of(job: &Job, status: ObjectStatus, results: &[ShownResult]) -> TurnObject {
    let turn = job.turn();
    let ending = job.ending();
    let last_sql = job.as_question().and_then(Question::last_sql);
    let object_for = |result: &ShownResult| {
        let own_sql = result
            .query
            .as_ref()
            .map(|query| query.sql.text().to_owned());
        ResultObject::new(own_sql.or(last_sql.clone()), result.rows.clone())
    };
    let listed = |result: &ShownResult| {
        let query = result.query.as_ref();
        QueryObject {
            result: object_for(result),
            purpose: query.map(|query| query.purpose.clone()),
            error: query.and_then(|query| query.outcome.clone().err()),
        }
    };
    let main = ShownResult::main_of(results);
    TurnObject {
        main: main.map_or_else(
            || ResultObject::new(last_sql.clone(), Rows::default()),
            object_for,
        ),
        status,
        answer: answer(ending.and_then(|ending| ending.text.clone()), main),
        queries: results.iter().map(listed).collect(),
        thread: Some(turn.thread.clone()),
        turn: Some(turn.id.clone()),
    }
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
        let summary = render::summary(&result.rows, result.may_have_more);
        sentences.push(match &result.query {
            Some(query) => format!("Query {}: {summary}", query.number),
            None => summary,
        });
    }
    if result.reads_no_table {
        sentences.push(format!("The query read no table. {}", render::NO_TABLE));
    }
    sentences.extend(render::caveats(&result.rows));
    sentences.extend(render::caveat_sentences(&result.caveats));
    Some(sentences.join(" "))
}
