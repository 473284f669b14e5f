//! The commands: their arguments, their wiring, and how they end.

mod audit;
mod converse;
mod doctor;
pub mod eval;
mod export;
mod guard;
mod health;
mod init;
mod log;
mod login_sql;
mod platforms;
mod release;
mod serve;
mod store;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, CommandFactory, Parser, Subcommand};
use serde_json::Value;

use self::log::Log;
use crate::config::{Config, redact};

/// Drafts SQL for a question about your data, waits for a person to approve it, then answers.
///
/// With no command it starts a conversation in the terminal, on a built-in sample if no database
/// is configured.
#[derive(Parser)]
#[command(name = "countersign", version)]
struct Cli {
    /// The configuration file [default: ./bot.toml, if there is one]
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

/// The subcommands. Each one's comment is its line in `--help`.
#[derive(Subcommand)]
enum Command {
    /// Hold a conversation in the terminal
    Chat(converse::ChatArgs),
    /// Ask one question, or submit one statement
    Ask(converse::AskArgs),
    /// Let the model see how values are stored, for one approval
    Learn(converse::LearnArgs),
    /// Run the Discord and Slack bot
    Serve,
    /// Write a bot.toml and a .env.example, and print the steps for Slack and Discord
    Init,
    /// Check each part of the set-up, and say how to fix what fails
    Doctor,
    /// Try a policy on SQL, without running any
    Guard(guard::GuardArgs),
    /// Print SQL for a login that can read just what the policy shows
    LoginSql(login_sql::LoginSqlArgs),
    /// List what has stayed hidden since a change to the schema, or let it be read
    Release(release::ReleaseArgs),
    /// Score the model on questions that have known answers
    Eval(eval::EvalArgs),
    /// Print what the team has taught, as a knowledge file or as cases for eval
    Export(export::ExportArgs),
    /// List, show, export or verify the audit
    Audit(audit::AuditArgs),
    /// Report questions, outcomes, waits and tokens, by person and by channel
    Usage(usage::UsageArgs),
    /// Copy or prune the store
    #[command(subcommand)]
    Store(store::StoreCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The arguments that choose a database.
#[derive(Args, Default)]
struct DatabaseArgs {
    /// Which configured database to use, when there are several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// Use this database instead: a URL, or the path of a SQLite, DuckDB or data file
    #[arg(long, value_name = "URL", conflicts_with = "database")]
    database_url: Option<String>,
}

/// Runs the command that the arguments name, and reports any error on one line.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // A mistake in the arguments is quoted back, and may be a URL.
        Err(error) if error.use_stderr() => {
            eprint!("{}", redact(&error.to_string()));
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    // The libraries bring two crypto providers between them, and rustls panics rather than choose.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let log = if matches!(cli.command, Some(Command::Serve)) {
        Log::for_server()
    } else {
        Log::for_command()
    };
    // All workers share this thread: handing their tasks between threads costs more than the tasks
    // do.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli));
        // A thread that is still reading standard input must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    let is_closed_pipe = |error: &anyhow::Error| {
        error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    };
    log.finish(
        outcome
            .as_ref()
            .err()
            .filter(|error| !is_closed_pipe(error))
            .map(describe),
    );
    outcome.unwrap_or(ExitCode::FAILURE)
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let path = cli.config.as_deref();
    match cli
        .command
        .unwrap_or(Command::Chat(converse::ChatArgs::default()))
    {
        Command::Chat(args) => converse::chat(Config::load(path)?, args).await,
        Command::Ask(args) => converse::ask(Config::load(path)?, args).await,
        Command::Learn(args) => converse::learn(Config::load(path)?, args).await,
        Command::Serve => serve::run(Config::load(path)?).await,
        Command::Init => init::run(path).await,
        Command::Doctor => doctor::run(path).await,
        Command::Guard(args) => guard::run(path, args).await,
        Command::LoginSql(args) => login_sql::run(Config::load(path)?, args).await,
        Command::Release(args) => release::run(Config::load(path)?, args).await,
        Command::Eval(args) => eval::run(Config::load(path)?, args).await,
        Command::Export(args) => export::run(Config::load(path)?, args).await,
        Command::Audit(args) => audit::run(path, args).await,
        Command::Usage(args) => usage::run(Config::load(path)?, args).await,
        Command::Store(command) => store::run(Config::load(path)?, command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "countersign", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// An error and its causes, on one line and with no password.
fn describe(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        // Some libraries' errors already quote their source.
        if causes.last().is_none_or(|last| !last.contains(&cause)) {
            causes.push(cause);
        }
    }
    crate::render::line(&redact(&causes.join(": ")), 2000)
}

/// Options for writing a file that may hold results or secrets. A new one is its owner's alone.
fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// The lines of JSON Lines that are not blank, each with its number.
fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines());
    lines.filter(|(_, line)| !line.trim().is_empty())
}

/// A string without its quotes, or else the value as JSON.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

impl DatabaseArgs {
    /// The database to use, after putting any `--database-url` into the configuration.
    fn choose(&self, config: &mut Config) -> Result<String> {
        if let Some(url) = &self.database_url {
            config.use_only(url)?;
        }
        if let Some(name) = &self.database {
            return Ok(name.clone());
        }
        let names = Vec::from_iter(config.databases.keys().map(String::as_str));
        match names[..] {
            [only] => Ok(only.to_owned()),
            _ => bail!(
                "several databases are configured; choose one with --database: {}",
                names.join(", ")
            ),
        }
    }
}
