//! `init`: the two files to start from, and the steps on each platform.

mod answers;
mod interview;
mod steps;

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::private_file;
use crate::config::DEFAULT_PATH;

/// The configuration that comes with the source, in which nothing has been chosen yet.
const STARTING_CONFIG: &str = include_str!("../../../bot.toml");

const ENV_EXAMPLE: &str = "\
# Copy this file to .env, fill in what you use, and keep .env out of version control.

# The model: one of these.
ANTHROPIC_API_KEY=
OPENAI_API_KEY=

# Slack: the Bot User OAuth Token (xoxb-...) and an app-level token (xapp-...).
SLACK_BOT_TOKEN=
SLACK_APP_TOKEN=

# Discord: the token from the application's Bot page.
DISCORD_TOKEN=

# Tracing is off unless all three are set.
LANGFUSE_PUBLIC_KEY=
LANGFUSE_SECRET_KEY=
LANGFUSE_HOST=
";

/// Asks its questions if it has a terminal, and there is no configuration of the person's own yet.
/// Otherwise it writes the starting files, and prints what to do next.
pub async fn run(path: Option<&Path>) -> Result<ExitCode> {
    let path = path.unwrap_or(Path::new(DEFAULT_PATH));
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let is_untouched = !path.exists() || std::fs::read(path)? == STARTING_CONFIG.as_bytes();
    if is_untouched && std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        interview::run(path).await?;
        return Ok(ExitCode::SUCCESS);
    }
    write_new(path, STARTING_CONFIG)?;
    write_new(&path.with_file_name(".env.example"), ENV_EXAMPLE)?;
    writeln!(
        std::io::stdout(),
        "\nCopy .env.example to .env, and put a model's key in it. Then set up one platform, or \
         both, and put\nits channel's id under [slack] or [discord] in {}.\n\n{}\n\n{}\n\n{}",
        path.display(),
        steps::slack(),
        steps::discord(),
        steps::LAST
    )?;
    Ok(ExitCode::SUCCESS)
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let mut out = std::io::stdout();
    let file = private_file().create_new(true).open(path);
    match file.and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => writeln!(out, "Wrote {}.", path.display())?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            writeln!(out, "Kept {}, which exists already.", path.display())?
        }
        Err(error) => {
            return Err(error).with_context(|| format!("cannot write {}", path.display()));
        }
    }
    Ok(())
}
