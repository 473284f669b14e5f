//! What `chat`, `ask` and `learn` share.

mod ask;
mod chat;
mod learn;
mod readings;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use tokio_util::sync::CancellationToken;

pub use self::ask::{AskArgs, ask};
pub use self::chat::chat;
pub use self::learn::{LearnArgs, learn};
use super::{DatabaseArgs, private_file};
use crate::agent::Agent;
use crate::app::bot::Bot;
use crate::config::Config;
use crate::ids::TurnId;
use crate::render::chart::{self, ChartInput, ChartRequest};
use crate::render::csv;

use crate::frontend::terminal::{Conversation, Finished, Reviewer, ShownResult, Voice, picture};
use crate::job::turn::Turn;
use crate::store::Store;

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;
/// How long values that are still being read may delay the end of a command.
const BACKGROUND_WAIT: Duration = Duration::from_secs(5);

#[derive(Args, Default)]
pub struct ChatArgs {
    #[command(flatten)]
    database: DatabaseArgs,
    /// Go on with an earlier thread, and any card that waits in it
    #[arg(long, visible_alias = "resume", value_name = "ID")]
    thread: Option<String>,
    /// Write each answer's rows to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write each answer's chart to this PNG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// Whether a person may be asked how a data file is to be read.
#[derive(Clone, Copy, PartialEq)]
enum Attendance {
    Attended,
    Unattended,
}

impl Attendance {
    /// `--yes` is for scripts, which must not wait for anyone.
    fn of(says_yes: bool) -> Self {
        match std::io::stdin().is_terminal() && !says_yes {
            true => Self::Attended,
            false => Self::Unattended,
        }
    }
}

async fn open(config: &mut Config, database: &String, attendance: Attendance) -> Result<Bot> {
    let store = Store::open(&config.store_url()?).await?;
    let mut chosen = None;
    loop {
        let bot = Bot::new(config, store.clone(), Some(&store), [database])?;
        if attendance == Attendance::Attended
            && let Some(files) = readings::ask(&bot.sources[database].database).await?
        {
            config.use_files(database, &files);
            chosen = Some(files.options);
            continue;
        }
        if let Some(options) = chosen {
            eprintln!("To be spared the question next time, end the path with ?{options}");
        }
        return bot.connect().await;
    }
}

async fn close(bot: &Bot, code: ExitCode) -> Result<ExitCode> {
    bot.background.close();
    drop(tokio::time::timeout(BACKGROUND_WAIT, bot.background.wait()).await);
    tokio::join!(bot.telemetry.flush(), bot.store.close());
    Ok(code)
}

/// Returns the turn, and whether Ctrl-C was pressed.
async fn finish(
    conversation: &Conversation,
    id: &TurnId,
    reviewer: Reviewer<'_>,
) -> Result<(Finished, bool)> {
    let interrupt = CancellationToken::new();
    let watch = async {
        if tokio::signal::ctrl_c().await.is_ok() {
            interrupt.cancel();
        }
        std::future::pending().await
    };
    let finished = tokio::select! {
        finished = conversation.finish(id, reviewer, &interrupt) => finished?,
        never = watch => never,
    };
    if finished.job.ending().is_none() {
        eprintln!(
            "The turn is kept. To go on with it, on the same database: countersign chat \
             --thread {}",
            conversation.thread
        );
    }
    Ok((finished, interrupt.is_cancelled()))
}

fn model_line(agent: &Agent) -> String {
    let model = agent.model();
    let caveat = "It is for trying the product, on simple questions. For real use, set \
        ANTHROPIC_API_KEY or OPENAI_API_KEY.";
    if model.is_small() {
        format!("Model: {}, built in. {caveat}", model.name())
    } else {
        format!("Model: {}", model.name())
    }
}

impl ChatArgs {
    /// Writes the files that were asked for. With none for it, a chart is shown to a person who is
    /// watching.
    fn write_files(
        &self,
        results: &[ShownResult],
        turn: &Turn,
        bot: &Bot,
        voice: Voice,
    ) -> Result<()> {
        let Some(result) = ShownResult::main_of(results) else {
            return Ok(());
        };
        let write = |path: &PathBuf, bytes: Vec<u8>| {
            let written = private_file()
                .create(true)
                .truncate(true)
                .open(path)
                .and_then(|mut file| file.write_all(&bytes));
            written.with_context(|| format!("cannot write {}", path.display()))
        };
        if let Some(path) = &self.csv {
            write(path, csv::whole(&result.rows))?;
        }
        let request = ChartRequest::read(&turn.text);
        let draw = |request| {
            let input = ChartInput {
                rows: &result.rows,
                presentation: &result.presentation,
                request,
                is_partial: result.may_have_more,
            };
            chart::draw(&input, &bot.fonts)?.png(&bot.fonts)
        };
        match &self.chart {
            // The flag is itself a request for a chart; the question may still say which kind.
            Some(path) => match draw(request.kind().into()) {
                Ok(png) => write(path, png)?,
                Err(reason) => eprintln!("No chart was written: {reason}."),
            },
            None if matches!(voice, Voice::Stdout) && std::io::stdout().is_terminal() => {
                match draw(request) {
                    Ok(png) => picture::show(&png)?,
                    Err(reason) if request.wants_one() => println!("There is no chart: {reason}."),
                    Err(_) => {}
                }
            }
            None => {}
        }
        Ok(())
    }
}
