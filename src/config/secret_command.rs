//! A program that prints a secret which expires, such as a cloud's token.
//!
//! Invariant: nothing that the program prints reaches a log or an error.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::{Env, Secret};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 64 << 10;
/// Well below the 15 minutes of the shortest token in common use, which is that of RDS.
const REUSE_FOR: Duration = Duration::from_mins(5);
/// The least time between two runs, so that a burst of failures starts one program.
const REST: Duration = Duration::from_secs(1);

/// A program and its arguments, as `bot.toml` lists them.
#[derive(Clone, PartialEq, Eq)]
pub struct CommandLine {
    program: String,
    arguments: Vec<String>,
}

/// A command, and what it last gave. Callers that overlap share one run.
pub struct SecretCommand {
    /// The setting that names it.
    pub key: &'static str,
    line: CommandLine,
    folder: PathBuf,
    env: Env,
    last_run: Mutex<Option<Run>>,
}

struct Run {
    ended: Instant,
    outcome: Result<Secret, CommandFailure>,
}

/// One sentence that names the setting and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CommandFailure(String);

/// Makes an attempt with the command's secret, or with `None` where there is no command. If the
/// secret is refused and the command then gives another, it makes one more.
///
/// # Errors
/// Fails when the command does.
pub async fn with_secret<T, Attempt: Future<Output = T>>(
    command: Option<&SecretCommand>,
    attempt: impl Fn(Option<Secret>) -> Attempt,
    is_refused: impl Fn(&T) -> bool,
) -> Result<T, CommandFailure> {
    let Some(command) = command else {
        return Ok(attempt(None).await);
    };
    let secret = command.secret_newer_than(REUSE_FOR).await?;
    let outcome = attempt(Some(secret.clone())).await;
    if !is_refused(&outcome) {
        return Ok(outcome);
    }
    let fresh = command.secret_newer_than(REST).await?;
    if fresh.expose() == secret.expose() {
        return Ok(outcome);
    }
    Ok(attempt(Some(fresh)).await)
}

impl SecretCommand {
    /// It will run in `folder`, and see the values of `.env`.
    pub fn new(key: &'static str, line: &CommandLine, folder: &Path, env: &Env) -> Self {
        Self {
            key,
            line: line.clone(),
            folder: folder.to_owned(),
            env: env.clone(),
            last_run: Mutex::default(),
        }
    }

    async fn secret_newer_than(&self, max_age: Duration) -> Result<Secret, CommandFailure> {
        let mut last_run = self.last_run.lock().await;
        if let Some(Run { ended, outcome }) = &*last_run
            && ended.elapsed() < if outcome.is_ok() { max_age } else { REST }
        {
            return outcome.clone();
        }
        let outcome = match tokio::time::timeout(TIMEOUT, self.run()).await {
            Ok(outcome) => outcome,
            Err(_too_slow) => Err(format!("did not end within {TIMEOUT:?}")),
        };
        let outcome = outcome.map_err(|cause| {
            CommandFailure(format!("`{}` {cause}; run it by hand to see why", self.key))
        });
        *last_run = Some(Run {
            ended: Instant::now(),
            outcome: outcome.clone(),
        });
        outcome
    }

    /// An error is the rest of a sentence about the command.
    async fn run(&self) -> Result<Secret, String> {
        let CommandLine { program, arguments } = &self.line;
        let is_a_path = Path::new(program).components().count() > 1;
        let program = if is_a_path {
            self.folder.join(program)
        } else {
            program.into()
        };
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(&self.folder)
            .envs(self.env.only_in_file())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| format!("could not be started ({error})"))?;
        let output = child.stdout.take().expect("its output is piped");
        let mut output = output.take(MAX_BYTES as u64 + 1);
        let mut printed = Vec::new();
        // A helper that it leaves running may hold its output open.
        let shortly_after_its_end = async {
            drop(child.wait().await);
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        let read_all = async { while let Ok(1..) = output.read_buf(&mut printed).await {} };
        tokio::select! {
            biased;
            () = read_all => {}
            () = shortly_after_its_end => {}
        }
        if printed.len() > MAX_BYTES {
            return Err(format!("printed more than {} KiB", MAX_BYTES >> 10));
        }
        let status = child.wait().await.map_err(|error| error.to_string())?;
        if !status.success() {
            return Err(format!("failed ({status})"));
        }
        let printed =
            String::from_utf8(printed).map_err(|_| "printed something other than text")?;
        match printed.trim_matches(['\r', '\n']) {
            "" => Err("printed nothing".to_owned()),
            lines if lines.contains(char::is_control) => {
                Err("printed more than one line of text".to_owned())
            }
            line => Ok(line.to_owned().into()),
        }
    }
}

impl PartialEq for SecretCommand {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line
    }
}

impl Eq for SecretCommand {}

/// An argument may be a secret too.
impl std::fmt::Debug for CommandLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CommandLine(…)")
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = Vec::<String>::deserialize(from).unwrap_or_default();
        match &words[..] {
            [program, arguments @ ..] if !program.trim().is_empty() => Ok(Self {
                program: program.clone(),
                arguments: arguments.to_vec(),
            }),
            _ => Err(D::Error::custom(
                "a command runs with no shell; write it as a list, such as [\"gcloud\", \"auth\", \
                 \"print-access-token\"]",
            )),
        }
    }
}
