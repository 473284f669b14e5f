//! The release binary, with stand-ins for Slack and a model, and the means to measure it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::room::Who;
use crate::support::serve;
use crate::support::servers::required;
use crate::support::team::{Kind, Team, spawn};

const SQL: &str = "SELECT count(*) AS users FROM users WHERE age > 20";

/// The bot, on the Slack stand-in, with a model that answers after `delay`.
pub struct Rig {
    pub team: Team,
    model_url: String,
    pub model_calls: Arc<AtomicU64>,
    pub start: Duration,
}

impl Rig {
    pub async fn new(delay: Duration) -> Self {
        let model_calls = Arc::new(AtomicU64::new(0));
        let calls = model_calls.clone();
        let model = async move |Json(request): Json<Value>| {
            calls.fetch_add(1, Ordering::Relaxed);
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let draft =
                json!({ "action": "sql", "sql": SQL, "query": SQL, "explanation": "Counts them." });
            let content = if request["response_format"].is_object() {
                draft.to_string()
            } else {
                "There are 10.".to_owned()
            };
            Json(json!({
                "choices": [
                    {
                        "index": 0,
                        "finish_reason": "stop",
                        "message": { "role": "assistant", "content": content },
                    },
                ],
            }))
        };
        let model_url = format!(
            "http://127.0.0.1:{}/v1",
            serve(Router::new().fallback(model)).await
        );
        let rig = Self {
            team: Team::prepare(Kind::Slack, "").await,
            model_url,
            model_calls,
            start: Duration::ZERO,
        };
        rig.team.workspace.sqlite(
            "shop.db",
            include_str!("../src/warehouse/sqlite/sample.sql"),
        );
        rig.configure("[databases.shop]\nurl = \"shop.db\"");
        rig
    }

    pub fn configure(&self, database: &str) {
        let model = &self.model_url;
        let slack = self.team.platform.config();
        self.team.workspace.write(
            "bot.toml",
            format!(
                "[model]\nbase_url = \"{model}\"\n[limits]\nquestions_per_hour = 100000\n\
                {database}\n{slack}"
            ),
        );
    }

    pub async fn start(&mut self) {
        let began = Instant::now();
        self.team.bots.push(spawn(&self.team.workspace));
        while self.team.connections() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.start = began.elapsed();
    }

    /// Each turn's time from mention to answer, and its click's time to be acknowledged.
    pub async fn turns(&self, count: usize, at_once: usize) -> Vec<(Duration, Duration)> {
        let turn = async |number| {
            let began = Instant::now();
            let card = self.team.card_for(&question(number)).await;
            let clicked = Instant::now();
            self.team.click(Who::Bo, &card, "Approve").await;
            let acknowledged = clicked.elapsed();
            self.team.sees(&card.thread, "There are 10.").await;
            (began.elapsed(), acknowledged)
        };
        futures_util::stream::iter(0..count)
            .map(turn)
            .buffer_unordered(at_once)
            .collect()
            .await
    }

    /// The CPU for each of `count` turns, in milliseconds, and the turns in a second.
    pub async fn cost(&self, count: usize, at_once: usize) -> (f64, f64) {
        let cpu_before = self.cpu_ms();
        let began = Instant::now();
        self.turns(count, at_once).await;
        let rate = count as f64 / began.elapsed().as_secs_f64();
        ((self.cpu_ms() - cpu_before) / count as f64, rate)
    }

    pub async fn latency_ms(&self) -> f64 {
        spread(
            self.turns(200, 1)
                .await
                .into_iter()
                .map(|(turn, _)| turn.as_secs_f64() * 1000.0),
        )[1]
    }

    pub async fn peer(&self, count: usize, at_once: usize, checkpoints: Option<&str>) -> Value {
        let workspace = &self.team.workspace;
        workspace.write(
            "questions.jsonl",
            (0..count)
                .map(|number| format!("{}\n", json!({ "question": question(number) })))
                .collect::<String>(),
        );
        let mut peer = tokio::process::Command::new(required("COUNTERSIGN_PEER_PYTHON"));
        peer.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/peer/langgraph_peer.py"
        ))
        .current_dir(workspace.path(""))
        .env_clear();
        peer.args([
            &self.model_url,
            "shop.db",
            "questions.jsonl",
            &at_once.to_string(),
        ]);
        let output = peer.args(checkpoints).output().await.unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    pub fn pid(&self) -> u32 {
        self.team.bots[0].id().unwrap()
    }

    /// User and system time, which Linux counts in hundredths of a second.
    pub fn cpu_ms(&self) -> f64 {
        std::fs::read_to_string(format!("/proc/{}/stat", self.pid()))
            .unwrap()
            .split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap() * 10.0)
            .sum()
    }

    pub fn peak_mib(&self) -> f64 {
        memory_mib(self.pid(), "VmHWM").unwrap()
    }
}

/// One of the sizes in a process's status, unless it has ended.
pub fn memory_mib(pid: u32, name: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, rest) = status.split_once(&format!("{name}:"))?;
    let kib: f64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}

/// The lowest, the median and the highest.
pub fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [
        values[0],
        values[values.len() / 2],
        values[values.len() - 1],
    ]
}

pub fn question(number: usize) -> String {
    format!("How many users are older than twenty, for report {number}?")
}

/// A CTE named `numbers`, whose column `i` counts from 1.
pub fn numbers(count: usize) -> String {
    format!(
        "WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers \
         WHERE i < {count})"
    )
}
