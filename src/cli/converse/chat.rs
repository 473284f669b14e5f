//! `chat`: a conversation in the terminal.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use regex::regex;

use super::{Attendance, ChatArgs, INTERRUPTED, close, finish, model_line, open};
use crate::agent::Agent;
use crate::app::bot::Bot;
use crate::cli::describe;
use crate::config::{Config, DatabaseUrl};
use crate::frontend::terminal::{Conversation, Finished, Input, Reviewer, Screen, Voice};
use crate::ids::TurnId;
use crate::job::button::Action;
use crate::job::question::Question;
use crate::render::{self, Block, Message};

/// The words that stand for the buttons under an answer.
const ANSWER_COMMANDS: [(&str, Action); 4] = [
    ("look up", Action::LookUp),
    ("save", Action::Save),
    ("replace", Action::Replace),
    ("wrong", Action::Wrong),
];

/// A count, a chart, and a card with a warning.
const SAMPLE_QUESTIONS: &str = "
  How many orders were refunded?
  What is the revenue for each category?
  Who spent the most? And then: Only last month";

/// Takes one question after another, until the input ends.
pub async fn chat(mut config: Config, args: ChatArgs) -> Result<ExitCode> {
    let database = args.database.choose(&mut config)?;
    let mut bot = open(&mut config, &database, Attendance::of(false)).await?;
    bot.agent = Some(Agent::open(&config).await?);
    let bot = Arc::new(bot);
    let mut conversation = Conversation::new(bot.clone(), &database, Screen::new(Voice::Stdout))?;
    let mut input = Input::open()?;
    tokio::spawn(read_ahead(bot.clone(), database.clone()));
    let waiting = match &args.thread {
        Some(thread) => conversation.resume(thread).await?,
        None => {
            conversation
                .screen
                .show(&first_screen(&bot, &database, &conversation).await?);
            Vec::new()
        }
    };
    let mut queue: Vec<TurnId> = waiting.into_iter().rev().collect();
    let mut last = None;
    loop {
        let id = match queue.pop() {
            Some(id) => id,
            None => {
                println!();
                let Some(line) = input.line("> ").await else {
                    break;
                };
                // As in "wrong: only the active ones". With no such sign it may be a question.
                let with_note = regex!(r"(?is)^\s*wrong\s*(?:[:,.!]|\s-)\s*(\S.*)").captures(&line);
                let mut note = with_note.map(|found| found[1].to_owned());
                let command = if note.is_some() { "wrong" } else { line.trim() };
                match command.to_lowercase().as_str() {
                    "" => continue,
                    "exit" | "quit" | "\\q" => break,
                    word if let Some(&(_, action)) =
                        ANSWER_COMMANDS.iter().find(|(own, _)| *own == word) =>
                    {
                        if action == Action::Wrong && note.is_none() && last.is_some() {
                            let typed = input.line("What is wrong with it? ").await;
                            note = Some(typed.unwrap_or_default());
                        }
                        queue.extend(
                            conversation
                                .act_on_answer(last.as_ref(), action, note)
                                .await?,
                        );
                        continue;
                    }
                    _ => conversation.ask(&line, None).await?,
                }
            }
        };
        let cards_before = conversation.screen.prompts_shown();
        let (Finished { job, .. }, was_interrupted) =
            finish(&conversation, &id, Reviewer::Person(&mut input)).await?;
        // The command `edit` brings the next card of another turn.
        if job.as_question().is_none() && conversation.screen.prompts_shown() > cards_before {
            queue.extend(
                conversation
                    .screen
                    .last_prompted()
                    .filter(|other| *other != id),
            );
        }
        let results = conversation.screen.take_results(&id);
        if let Err(error) = args.write_files(&results, job.turn(), &bot, Voice::Stdout) {
            eprintln!("error: {}", describe(&error));
        }
        if was_interrupted && job.ending().is_none() {
            return close(&bot, ExitCode::from(INTERRUPTED)).await;
        }
        let actions = job
            .as_question()
            .map_or(Vec::new(), Question::answer_actions);
        conversation.screen.show(&commands_for(&actions));
        if !actions.is_empty() {
            last = Some(id);
        }
    }
    close(&bot, ExitCode::SUCCESS).await
}

/// Uses the time in which the person reads the first screen, and types.
async fn read_ahead(bot: Arc<Bot>, database: String) {
    let source = &bot.sources[&database];
    if let Some(agent) = bot.agent.as_ref().filter(|agent| agent.model().is_small())
        && let Ok(schema) = source.database.schema().await
    {
        agent
            .read_ahead(&*source.prompt_schema(&schema).await)
            .await;
    }
}

/// A line on what may be typed about a turn's answer. It is empty if there is nothing.
fn commands_for(actions: &[Action]) -> Message {
    let offered = ANSWER_COMMANDS
        .iter()
        .filter(|(_, action)| actions.contains(action));
    let words = offered.map(|(word, _)| format!("\"{word}\""));
    let words = words.reduce(|all, next| format!("{all} or {next}"));
    let note = words.map(|words| Block::Note(format!("For this answer, you can type {words}.")));
    Message {
        blocks: Vec::from_iter(note),
        buttons: Vec::new(),
    }
}

async fn first_screen(bot: &Bot, database: &str, conversation: &Conversation) -> Result<Message> {
    let database = &bot.sources[database].database;
    let schema = database.schema().await?;
    let tables = &schema.visible.tables;
    let field = |label: &str, value: &str| Block::Field {
        label: label.to_owned(),
        value: render::visible(value),
    };
    let mut blocks = Vec::from_iter(bot.agent.iter().map(|agent| Block::Text(model_line(agent))));
    if database.url == DatabaseUrl::Sample {
        blocks.push(field("Database", "the sample, an invented shop"));
        for table in tables {
            let columns = Vec::from_iter(table.columns.iter().map(|column| column.name.as_str()));
            blocks.push(Block::Text(format!(
                "  {}: {}",
                table.name.table,
                columns.join(", ")
            )));
        }
        blocks.push(field("Try", SAMPLE_QUESTIONS));
    } else {
        let size = render::count(tables.len() as u64, "table");
        let about = format!("{} ({}, {size})", database.url, database.dialect());
        blocks.push(field("Database", &about));
        blocks.extend(database.understood(&schema).map(Block::Text));
        blocks.push(field("Try", "What can I ask?"));
    }
    blocks.push(Block::Note(format!(
        "Nothing runs until you approve it. Ctrl-D leaves. Thread {}",
        conversation.thread
    )));
    Ok(Message {
        blocks,
        buttons: Vec::new(),
    })
}
