//! `learn`: the command of that name, from the shell.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use super::{Attendance, close, finish, open};
use crate::cli::{DatabaseArgs, exit_code};
use crate::config::Config;
use crate::frontend::terminal::{Conversation, Input, Reviewer, Screen, Voice};
use crate::job::ending::Outcome;
use crate::job::goal::Goal;

#[derive(Args)]
pub struct LearnArgs {
    /// Approve the card, as the local user
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    database: DatabaseArgs,
}

/// Shows the card, and reads the columns once it is approved. It fails if it is not.
pub async fn learn(mut config: Config, args: LearnArgs) -> Result<ExitCode> {
    let database = args.database.choose(&mut config)?;
    let bot = Arc::new(open(&mut config, &database, Attendance::of(args.yes)).await?);
    let screen = Screen::new(Voice::Stdout);
    let conversation = Conversation::new(bot.clone(), &database, screen)?;
    let id = conversation.ask("learn", Some(Goal::Learn)).await?;
    let mut input = Input::open()?;
    let reviewer = if args.yes {
        Reviewer::Yes
    } else {
        Reviewer::Person(&mut input)
    };
    let (finished, _) = finish(&conversation, &id, reviewer).await?;
    let outcome = finished.job.ending().map(|ending| ending.outcome);
    close(&bot, exit_code(outcome == Some(Outcome::Replied))).await
}
