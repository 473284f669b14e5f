//! What `eval` prints: the score, its cost, and each miss.

use std::io::{self, Write};

use serde::Serialize;

use super::score::Score;
use crate::cli::as_text;
use crate::render::{count, line};
use crate::system::telemetry::Metrics;

/// The report, with the fields that `--json` gives.
#[derive(Serialize)]
pub struct EvalReport<'a> {
    model: &'a str,
    questions: usize,
    pub scored: usize,
    correct: usize,
    accuracy: f64,
    /// The questions that ended with no result at all.
    dead_ends: usize,
    /// The approvals that people would have had to give.
    cards: u64,
    queries: u64,
    attempts: u64,
    model_calls: u64,
    tokens: TokenTotals,
    latency_ms: Latency,
    misses: Vec<&'a Score>,
}

#[derive(Serialize)]
struct TokenTotals {
    input: u64,
    output: u64,
}

#[derive(Serialize)]
struct Latency {
    median: u64,
    p95: u64,
}

impl<'a> EvalReport<'a> {
    /// `scores` must not be empty.
    pub fn new(model: &'a str, scores: &'a [Score], metrics: &Metrics) -> Self {
        let scored = scores.iter().filter(|score| !score.unscored).count();
        let misses: Vec<&Score> = scores.iter().filter(|score| score.miss.is_some()).collect();
        let correct = scores.len() - misses.len();
        let mut latencies: Vec<u64> = scores.iter().map(|score| score.latency_ms).collect();
        latencies.sort_unstable();
        let percentile = |percent| latencies[(latencies.len() - 1) * percent / 100];
        Self {
            model,
            questions: scores.len(),
            scored,
            correct,
            accuracy: correct as f64 / scored.max(1) as f64,
            dead_ends: scores.iter().filter(|score| score.dead_end).count(),
            cards: scores.iter().map(|score| u64::from(score.cards)).sum(),
            queries: scores.iter().map(|score| u64::from(score.queries)).sum(),
            attempts: metrics.drafts.get("passed") + metrics.drafts.get("failed"),
            model_calls: metrics.model_calls.get("ok"),
            tokens: TokenTotals {
                input: metrics.model_tokens.get("input"),
                output: metrics.model_tokens.get("output"),
            },
            latency_ms: Latency {
                median: percentile(50),
                p95: percentile(95),
            },
            misses,
        }
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        for miss in &self.misses {
            let id = as_text(&miss.id);
            let mark = if miss.unscored { "UNSCORED" } else { "MISS" };
            writeln!(out, "{mark} {id}: {}", line(&miss.question, 200))?;
            for detail in miss.sql.iter().chain(&miss.miss) {
                writeln!(out, "    {}", line(detail, 600))?;
            }
        }
        let Self {
            model,
            correct,
            scored,
            ..
        } = self;
        let percent = self.accuracy * 100.0;
        let unscored = self.questions - scored;
        writeln!(
            out,
            "{model}: {correct} of {scored} correct ({percent:.1}%), {unscored} unscored"
        )?;
        let cards = count(self.cards, "card");
        let dead_ends = count(self.dead_ends as u64, "question");
        writeln!(out, "{cards}, {dead_ends} with no result")?;
        let attempts = count(self.attempts, "attempt");
        let calls = count(self.model_calls, "model call");
        let TokenTotals { input, output } = self.tokens;
        writeln!(out, "{attempts}, {calls}, {input} tokens in, {output} out")?;
        writeln!(out, "queries run: {}", self.queries)?;
        let Latency { median, p95 } = self.latency_ms;
        writeln!(out, "latency: median {median} ms, 95th percentile {p95} ms")
    }
}
