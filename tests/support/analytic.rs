//! Scratch databases on DuckDB, ClickHouse and Trino, reached without any code of the bot's.

use std::process::Stdio;

use countersign::internals::sql::dialect::Dialect;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::servers::{cases, required};
use super::workspace::Workspace;
use super::{items, string};

/// The rows in order, each as one line of text, or the engine's error.
pub type Printed = Result<Vec<String>, String>;

/// A new, empty database. On Trino it is a schema of the catalog `memory`.
pub struct Analytic {
    pub dialect: Dialect,
    pub name: String,
    pub url: String,
    client: reqwest::Client,
}

/// DuckDB's shell, kept open on one file.
pub struct DuckDbShell {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// Makes one test for each of these engines out of a function that takes a [`Dialect`].
#[macro_export]
macro_rules! on_each_analytic_engine {
    ($name:ident) => {
        mod $name {
            use countersign::internals::sql::dialect::Dialect;

            #[tokio::test]
            #[ignore = "needs DuckDB; use tests/run"]
            async fn duckdb() {
                super::$name(Dialect::Duckdb).await;
            }

            #[tokio::test]
            #[ignore = "needs ClickHouse; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
            async fn clickhouse() {
                super::$name(Dialect::Clickhouse).await;
            }

            #[tokio::test]
            #[ignore = "needs Trino; use tests/run with COUNTERSIGN_TEST_SLOW=1"]
            async fn on_trino() {
                super::$name(Dialect::Trino).await;
            }
        }
    };
}

/// Runs a script in DuckDB's own shell, on a file that it may write.
pub async fn duckdb(path: &str, script: &str) {
    let mut command = Command::new(required("COUNTERSIGN_DUCKDB"));
    let output = command
        .args([
            "-bail",
            path,
            "-cmd",
            "SET threads = 1",
            "-c",
            &format!("\n{script}"),
        ])
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

impl Analytic {
    pub async fn new(dialect: Dialect, workspace: &Workspace) -> Self {
        let name = format!("shop{:010x}", fastrand::u64(..1 << 40));
        let (url, create) = match dialect {
            Dialect::Duckdb => {
                let path = workspace.path(&format!("{name}.duckdb"));
                (path.display().to_string(), "CHECKPOINT".to_owned())
            }
            Dialect::Clickhouse => {
                let host = required("COUNTERSIGN_TEST_CLICKHOUSE");
                let url = format!("clickhouse://default:stand-in-secret@{host}/{name}");
                (url, format!("CREATE DATABASE {name}"))
            }
            _ => {
                let host = required("COUNTERSIGN_TEST_TRINO");
                (
                    format!("trino://bot@{host}/memory/{name}"),
                    format!("CREATE SCHEMA {name}"),
                )
            }
        };
        let mut scratch = Self {
            dialect,
            name: "default".to_owned(),
            url,
            client: reqwest::Client::new(),
        };
        scratch.execute(&create).await;
        scratch.name = name;
        scratch
    }

    /// The shop in `tests/cases`.
    pub async fn shop(dialect: Dialect, workspace: &Workspace) -> Self {
        let shop = Self::new(dialect, workspace).await;
        let script = std::fs::read_to_string(cases("fixture.analytic.sql")).unwrap();
        shop.execute(&script).await;
        shop
    }

    /// Each statement ends with its line. On ClickHouse a plain table gets an engine, and nulls.
    pub async fn execute(&self, script: &str) {
        if self.dialect == Dialect::Duckdb {
            return duckdb(&self.url, script).await;
        }
        for sql in script
            .split(";\n")
            .map(str::trim)
            .filter(|sql| !sql.is_empty())
        {
            let is_plain = sql.contains("CREATE TABLE") && !sql.contains("ENGINE");
            let suffix = match self.dialect {
                Dialect::Clickhouse if is_plain => {
                    " ENGINE = MergeTree ORDER BY () SETTINGS data_type_default_nullable = 1"
                }
                _ => "",
            };
            if let Err(error) = self.run(&format!("{sql}{suffix}")).await {
                panic!("{sql}: {error}");
            }
        }
    }

    pub async fn run(&self, sql: &str) -> Printed {
        match self.dialect {
            Dialect::Duckdb => DuckDbShell::open(&self.url).run(sql).await,
            Dialect::Clickhouse => self.run_on_clickhouse(sql).await,
            _ => self.run_on_trino(sql).await,
        }
    }

    pub async fn number(&self, sql: &str) -> i64 {
        let rows = self.run(sql).await.unwrap();
        rows[0].trim_matches(['[', ']']).parse().unwrap()
    }

    /// Configures the database `shop`, under the policy that the cases assume.
    pub fn guarded_config(&self) -> String {
        format!(
            "[databases.shop]\nurl = \"{}\"\nhidden_tables = [\"salaries\"]\n\
             hidden_columns = [\"customers.email\"]\n",
            self.url
        )
    }

    /// The session in which Trino has just run this SQL.
    pub async fn trino_session_of(&self, sql: &str) -> Value {
        let url = format!("http://{}/v1/query", required("COUNTERSIGN_TEST_TRINO"));
        let request = self.client.get(url).header("X-Trino-User", "admin");
        let queries: Value = request.send().await.unwrap().json().await.unwrap();
        let query = items(&queries).iter().find(|query| query["query"] == sql);
        query.unwrap()["session"].clone()
    }

    async fn run_on_clickhouse(&self, sql: &str) -> Printed {
        let host = required("COUNTERSIGN_TEST_CLICKHOUSE");
        let request = self
            .client
            .post(format!("http://{host}/?database={}", self.name));
        let request = request.basic_auth("default", Some("stand-in-secret"));
        let response = request.body(sql.to_owned()).send().await.unwrap();
        let is_success = response.status().is_success();
        match response.text().await.map_err(|error| error.to_string())? {
            text if is_success => Ok(text.lines().map(str::to_owned).collect()),
            error => Err(error),
        }
    }

    async fn run_on_trino(&self, sql: &str) -> Printed {
        let host = required("COUNTERSIGN_TEST_TRINO");
        let mut request = self
            .client
            .post(format!("http://{host}/v1/statement"))
            .header("X-Trino-Catalog", "memory")
            .header("X-Trino-Schema", &self.name)
            .body(sql.to_owned());
        let mut rows = Vec::new();
        loop {
            let response = request
                .header("X-Trino-User", "admin")
                .send()
                .await
                .unwrap();
            let page: Value = response.json().await.unwrap();
            if page["error"].is_object() {
                return Err(string(&page["error"]["message"]));
            }
            if page["data"].is_array() {
                rows.extend(items(&page["data"]).iter().map(Value::to_string));
            }
            match page["nextUri"].as_str() {
                Some(next) => request = self.client.get(next),
                None => return Ok(rows),
            }
        }
    }
}

impl DuckDbShell {
    pub fn open(path: &str) -> Self {
        let mut child = Command::new("sh")
            .args([
                "-c",
                "exec \"$@\" 2>&1",
                "sh",
                &required("COUNTERSIGN_DUCKDB"),
            ])
            .args(["-no-init", "-readonly", "-csv", "-noheader", path])
            .args([
                "-cmd",
                "SET threads = 1; SET autoinstall_known_extensions = false",
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    pub async fn run(&mut self, sql: &str) -> Printed {
        let script = format!("FROM query('{}');\n.print END\n", sql.replace('\'', "''"));
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(script.as_bytes()).await.unwrap();
        let mut rows = Vec::new();
        loop {
            match self.lines.next_line().await.unwrap().ok_or("it crashed")? {
                line if line == "END" => break,
                line => rows.push(line),
            }
        }
        match rows.iter().find(|line| line.contains(" Error: ")) {
            Some(error) => Err(error.clone()),
            None => Ok(rows),
        }
    }
}
