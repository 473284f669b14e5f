//! A folder with a `bot.toml`, and the real binary run in it.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::model::{self, Model};
use super::{discord, slack};

pub struct Workspace {
    pub model: Model,
    pub env: Vec<(String, String)>,
    folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Workspace {
    /// `config` follows a `[model]` section that names the stand-in, so it may start with more of
    /// its keys.
    pub async fn new(config: &str) -> Self {
        let keys = [
            ("OPENAI_API_KEY", model::KEY),
            ("SLACK_BOT_TOKEN", slack::BOT_TOKEN),
            ("SLACK_APP_TOKEN", slack::APP_TOKEN),
            ("DISCORD_TOKEN", discord::TOKEN),
            ("BIGQUERY_ACCESS_TOKEN", "bigquery-stand-in-secret"),
            ("HF_HUB_OFFLINE", "1"),
        ];
        let env = keys
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        let workspace = Self {
            model: Model::start().await,
            env,
            folder: tempfile::tempdir().unwrap(),
        };
        workspace.configure(config);
        workspace
    }

    pub fn configure(&self, config: &str) {
        self.write(
            "bot.toml",
            format!("{}{config}\n", self.model.config("openai")),
        );
    }

    /// Configures the database `shop`, with more of its keys.
    pub fn use_database(&self, url: &str, keys: &str) {
        self.configure(&format!("[databases.shop]\nurl = \"{url}\"\n{keys}"));
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn sqlite(&self, name: &str, script: &str) {
        rusqlite::Connection::open(self.path(name))
            .unwrap()
            .execute_batch(script)
            .unwrap();
    }

    /// It inherits nothing, so that no real key can reach it.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(
            std::env::var("COUNTERSIGN_TEST_BINARY")
                .as_deref()
                .unwrap_or(env!("CARGO_BIN_EXE_countersign")),
        );
        command
            .args(args)
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.path(""))
            .env("PATH", "/usr/bin:/bin")
            .envs(std::env::vars().filter(|(name, _)| name == "COUNTERSIGN_DUCKDB"));
        command
            .envs(self.env.iter().cloned())
            .kill_on_drop(true)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub async fn run(&self, args: &[&str]) -> Ran {
        self.type_into(args, "").await
    }

    pub async fn type_into(&self, args: &[&str], input: &str) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
        drop(
            child
                .stdin
                .take()
                .unwrap()
                .write_all(input.as_bytes())
                .await,
        );
        let output = tokio::time::timeout(super::PATIENCE * 8, child.wait_with_output())
            .await
            .expect("the command ends")
            .unwrap();
        let ran = Ran {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        };
        super::assert_lacks(
            &format!("{}{}", ran.out, ran.err),
            &["stand-in-secret", "panicked"],
        );
        ran
    }

    pub async fn ask(&self, question: &str) -> Value {
        self.run(&["ask", "--yes", "--json", question]).await.json()
    }

    pub async fn ask_sql(&self, sql: &str) -> Value {
        self.run(&["ask", "--yes", "--json", "--sql", sql])
            .await
            .json()
    }

    /// The first value that the SQL gives, or else what the bot says instead.
    pub async fn value_of(&self, sql: &str) -> String {
        let answer = self.ask_sql(sql).await;
        answer["rows"][0][0]
            .as_str()
            .map_or_else(|| super::string(&answer["answer"]), str::to_owned)
    }

    /// All that is shown for the SQL when nobody approves it, but for its last lines, which hold
    /// times and ids.
    pub async fn card_for(&self, sql: &str) -> String {
        let shown = self.run(&["ask", "--sql", sql]).await.out;
        let is_fixed = |line: &&str| !line.contains("Turn ") && !line.contains(" UTC");
        shown
            .lines()
            .filter(is_fixed)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The audit's entries for one action.
    pub async fn audited(&self, action: &str) -> Vec<Value> {
        self.run(&["audit", "export"])
            .await
            .lines()
            .into_iter()
            .filter(|entry| entry["action"] == action)
            .collect()
    }

    /// The guard's verdict on each statement, under the policy of the database `shop`.
    pub async fn judge<'a>(
        &self,
        statements: impl IntoIterator<Item = &'a str>,
        against: [&str; 2],
    ) -> Vec<Value> {
        let lines: Vec<String> = statements
            .into_iter()
            .map(|sql| serde_json::json!({ "sql": sql }).to_string())
            .collect();
        self.write("statements.jsonl", lines.join("\n"));
        let ran = self
            .run(&["guard", against[0], against[1], "statements.jsonl"])
            .await;
        assert_eq!(
            (ran.code, ran.lines().len()),
            (0, lines.len()),
            "{}",
            ran.err
        );
        ran.lines()
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("expected JSON: {self:?}"))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Asserts a failure that is told in one line.
    #[track_caller]
    pub fn fails_with(&self, parts: &[&str]) {
        assert_eq!((self.code, self.err.lines().count()), (1, 1), "{self:?}");
        super::assert_has(&self.err, parts);
    }
}
