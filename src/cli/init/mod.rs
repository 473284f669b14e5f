//! `init`: the two files to start from, and the steps on each platform.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::private_file;
use crate::config::DEFAULT_PATH;
use crate::{discord, slack};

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

/// Writes the starting files, and prints what to do next.
pub fn run(path: Option<&Path>) -> Result<ExitCode> {
    let path = path.unwrap_or(Path::new(DEFAULT_PATH));
    let mut out = std::io::stdout();
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    for (path, text) in [
        (path.to_owned(), include_str!("../../bot.toml")),
        (path.with_file_name(".env.example"), ENV_EXAMPLE),
    ] {
        match private_file()
            .create_new(true)
            .open(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
        {
            Ok(()) => writeln!(out, "Wrote {}.", path.display())?,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                writeln!(out, "Kept {}, which exists already.", path.display())?
            }
            Err(error) => {
                return Err(error).with_context(|| format!("cannot write {}", path.display()));
            }
        }
    }
    writeln!(
        out,
        "
Copy .env.example to .env, and put a model's key in it. Then set up one platform, or both.

Slack
 1. At https://api.slack.com/apps choose Create New App, From a manifest, and paste:

{manifest:#}

 2. Under Basic Information, make an app-level token with connections:write.
    That is SLACK_APP_TOKEN.
 3. Under Install App, install it. The Bot User OAuth Token is SLACK_BOT_TOKEN.
 4. In the channel, type /invite @countersign, and put the channel's id under [slack] in {config}.

Discord
 1. At https://discord.com/developers/applications choose New Application.
 2. Under Installation, set Install Link to None, and save. Then, on the Bot page, turn Public Bot
    off and choose Reset Token. That is DISCORD_TOKEN. Leave every privileged intent off.
 3. Open this address, with the Application ID in place of APP_ID:
    https://discord.com/oauth2/authorize?client_id=APP_ID&scope=bot&permissions={bits}
    It asks for: {names}.
 4. With Developer Mode on, right-click the channel, choose Copy Channel ID, and put it under
    [discord] in {config}.

Then run `countersign doctor`, and `countersign serve`. To let the model see how values are stored,
for one approval, run `countersign learn` or mention the bot with \"learn\".",
        manifest = slack::manifest(),
        config = path.display(),
        bits = discord::PERMISSIONS.bits(),
        names = discord::permission_names(discord::PERMISSIONS),
    )?;
    Ok(ExitCode::SUCCESS)
}
