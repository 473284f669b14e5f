//! `usage`: questions, outcomes, waits and tokens, as the audit tells them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::audit::history::{self, Filter, Summary, instant};
use super::store::open_existing;
use crate::config::Config;
use crate::model::TokenUsage;
use crate::render;
use crate::render::{TextTable, grouped, line};

#[derive(Args)]
pub struct UsageArgs {
    /// Only turns asked at or after this date or time, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = instant)]
    since: Option<Timestamp>,
    /// Only turns asked before this date or time
    #[arg(long, value_name = "TIME", value_parser = instant)]
    until: Option<Timestamp>,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct UsageReport {
    total: UsageTally,
    of_clients: UsageTally,
    /// By id.
    by_person: BTreeMap<String, UsageTally>,
    by_channel: BTreeMap<String, UsageTally>,
    by_client: BTreeMap<String, UsageTally>,
    /// When each person last asked, and their name then.
    names: BTreeMap<String, (i64, String)>,
}

#[derive(Default, Serialize)]
struct UsageTally {
    questions: u64,
    scheduled_runs: u64,
    outcomes: BTreeMap<String, u64>,
    disputed: u64,
    /// From each card to its approval.
    #[serde(rename = "approval_waits", serialize_with = "summarize")]
    waits_ms: Vec<i64>,
    models: BTreeSet<String>,
    model_calls: u64,
    tokens: TokenUsage,
}

/// Prints the whole, each person, each channel, and each MCP client.
pub async fn run(config: Config, args: UsageArgs) -> Result<ExitCode> {
    let store = open_existing(&config).await?;
    let mut report = UsageReport::default();
    let filter = Filter::between(args.since, args.until);
    history::visit_turns(&store, &filter, |turn| report.add(&turn)).await?;
    let UsageReport {
        total,
        of_clients,
        by_person,
        by_channel,
        by_client,
        names,
    } = report;
    let mut out = std::io::stdout();
    if args.json {
        let report = json!({
            "total": total,
            "by_person": by_person,
            "by_channel": by_channel,
            "by_client": by_client,
        });
        writeln!(out, "{}", render::json(&report))?;
    } else if by_person.is_empty() {
        writeln!(out, "Nothing was asked in that time.")?;
    } else {
        let outcomes = total
            .outcomes
            .iter()
            .map(|(name, count)| format!("{count} {name}"));
        if total.questions > 0 {
            writeln!(out, "Outcomes: {}", Vec::from_iter(outcomes).join(", "))?;
        }
        let models = Vec::from_iter(total.models.iter().cloned()).join(", ");
        writeln!(
            out,
            "Models: {}",
            if models.is_empty() { "none" } else { &models }
        )?;
        let by_name = by_person.iter().map(|(id, tally)| (&names[id].1, tally));
        writeln!(out, "\n{}", table("person", by_name, &total))?;
        writeln!(out, "\n{}", table("channel", &by_channel, &total))?;
        if !by_client.is_empty() {
            writeln!(out, "\n{}", table("agent", &by_client, &of_clients))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn table<'a>(
    subject: &str,
    tallies: impl IntoIterator<Item = (&'a String, &'a UsageTally)>,
    total: &'a UsageTally,
) -> String {
    let header = [
        subject,
        "questions",
        "answered",
        "rejected",
        "expired",
        "disputed",
        "scheduled runs",
        "median wait",
        "longest wait",
        "tokens in",
        "cached",
        "tokens out",
    ];
    let mut tallies = Vec::from_iter(
        tallies
            .into_iter()
            .map(|(name, tally)| (name.as_str(), tally)),
    );
    tallies.sort_by_key(|(name, tally)| (std::cmp::Reverse(tally.questions), *name));
    tallies.push(("all", total));
    let mut rows = vec![header.map(str::to_owned).into()];
    rows.extend(tallies.into_iter().map(|(name, tally)| tally.row(name)));
    let numeric = (0..header.len()).map(|at| at > 0).collect();
    TextTable { rows, numeric }.aligned()
}

impl UsageReport {
    fn add(&mut self, turn: &Summary) {
        if !turn.is_a_question() {
            return;
        }
        let add_under = |key: &String, tallies: &mut BTreeMap<String, UsageTally>| {
            tallies.entry(key.clone()).or_default().add(turn);
        };
        self.total.add(turn);
        add_under(&turn.asker_id, &mut self.by_person);
        add_under(&turn.channel, &mut self.by_channel);
        if let Some(client) = &turn.client {
            add_under(client, &mut self.by_client);
            self.of_clients.add(turn);
        }
        let latest = self.names.entry(turn.asker_id.clone()).or_default();
        if turn.asked_ms >= latest.0 {
            *latest = (turn.asked_ms, turn.asker.clone());
        }
    }
}

impl UsageTally {
    fn add(&mut self, turn: &Summary) {
        if turn.is_scheduled {
            self.scheduled_runs += 1;
            return;
        }
        self.questions += 1;
        *self.outcomes.entry(turn.outcome.clone()).or_default() += 1;
        self.disputed += u64::from(turn.is_disputed);
        self.waits_ms.extend(&turn.approval_waits_ms);
        for spending in &turn.spendings {
            self.models.insert(spending.model.clone());
            self.model_calls += spending.calls;
            self.tokens += spending.tokens;
        }
    }

    fn row(&self, name: &str) -> Vec<String> {
        let number = |number: u64| grouped(&number.to_string());
        let outcome = |name: &str| number(self.outcomes.get(name).copied().unwrap_or(0));
        let [median, longest] = median_and_longest(&self.waits_ms).map(|wait_ms| match wait_ms {
            None => "-".to_owned(),
            Some(wait_ms @ ..120_000) => format!("{} s", wait_ms / 1000),
            Some(wait_ms @ ..7_200_000) => format!("{} min", wait_ms / 60_000),
            Some(wait_ms) => format!("{} h", wait_ms / 3_600_000),
        });
        let tokens = self.tokens;
        vec![
            line(name, 60),
            number(self.questions),
            outcome("answered"),
            outcome("rejected"),
            outcome("expired"),
            number(self.disputed),
            number(self.scheduled_runs),
            median,
            longest,
            number(tokens.input + tokens.input_cache_creation),
            number(tokens.input_cached_tokens),
            number(tokens.output),
        ]
    }
}

fn median_and_longest(waits_ms: &[i64]) -> [Option<i64>; 2] {
    let mut sorted = waits_ms.to_vec();
    sorted.sort_unstable();
    let middle = sorted
        .get(sorted.len().saturating_sub(1) / 2)
        .zip(sorted.get(sorted.len() / 2));
    [
        middle.map(|(low, high)| low.midpoint(*high)),
        sorted.last().copied(),
    ]
}

fn summarize<S: serde::Serializer>(waits_ms: &[i64], to: S) -> Result<S::Ok, S::Error> {
    let [median_ms, longest_ms] = median_and_longest(waits_ms);
    json!({ "count": waits_ms.len(), "median_ms": median_ms, "longest_ms": longest_ms })
        .serialize(to)
}
