//! `eval`: its arguments and its wiring.

pub mod compare;
mod recording;
mod report;
mod score;

use std::collections::BTreeSet;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use serde_json::json;

use self::compare::ColumnMatch;
use self::recording::{Recorder, Replay};
use self::report::EvalReport;
use self::score::{Case, Score};
use super::DatabaseArgs;
use crate::agent::Agent;
use crate::app::bot::Bot;
use crate::config::{Config, DatabaseConfig, DatabaseUrl};
use crate::model::{self, Model};
use crate::render;
use crate::store::Store;

/// Results are compared whole, so the row cap is lifted and the byte cap raised to this.
const MAX_BYTES: usize = 1 << 30;

#[derive(Args)]
pub struct EvalArgs {
    /// JSON Lines with "question" and "sql", and optionally "id", "db", "evidence" and
    /// "sql_alternatives"
    file: PathBuf,
    #[command(flatten)]
    database: DatabaseArgs,
    /// Find each question's "db" in this folder, as NAME.sqlite
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["database", "database_url"])]
    sqlite_folder: Option<PathBuf>,
    /// How many questions to run at once
    #[arg(long, default_value = "4", value_name = "N")]
    concurrency: NonZeroUsize,
    /// Approve `learn` on each database first, for this run only
    #[arg(long)]
    learn: bool,
    /// Ask each question under a follow-up grant of every column, so that the model can check its work
    #[arg(long)]
    grant: bool,
    /// Count a result as right if it has the gold query's columns among others
    #[arg(long)]
    allow_extra_columns: bool,
    /// Write each request to the model, and its reply, to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Take the replies from this file, as --record writes it, and call no model
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(mut config: Config, args: EvalArgs) -> Result<ExitCode> {
    let cases = score::read_cases(&args.file)?;
    let databases = databases(&mut config, &args, &cases)?;
    for database in config.databases.values_mut() {
        (database.max_rows, database.max_bytes, database.writes) = (1_000_000_000, MAX_BYTES, None);
    }
    // The turns are no part of the team's audit, so they go in a store of their own.
    let scratch = tempfile::tempdir()?;
    let store = Store::open(&DatabaseUrl::Sqlite(scratch.path().join("eval.db"))).await?;
    let memory = super::store::open_for_hiding(&config).await?;
    let names: BTreeSet<&String> = databases.iter().collect();
    if let Some(teams_store) = &memory {
        for name in &names {
            teams_store.lend_facts(name, &store).await?;
        }
    }
    let mut bot = Bot::open(&config, store, memory.as_ref(), names.iter().copied()).await?;
    for rules in bot.rules.values_mut() {
        *rules = crate::job::review::Rules {
            expires_ms: 3_600_000,
            standing_approvals: args.grant,
            ..Default::default()
        };
    }
    let agent = Agent::new(open_model(&config, &args).await?, &config);
    // The built-in model takes one question at a time, and waiting for it is not latency.
    let concurrency = if agent.model().is_small() {
        1
    } else {
        args.concurrency.get()
    };
    let model = agent.model().name().to_owned();
    (bot.agent, bot.words_answers) = (Some(agent), false);
    score::withhold_gold(&mut bot, &cases);

    let bot = Arc::new(bot);
    for name in names.into_iter().filter(|_| args.learn) {
        score::learn(&bot, name).await?;
    }
    let columns = if args.allow_extra_columns {
        ColumnMatch::GoldAmongOthers
    } else {
        ColumnMatch::Exact
    };
    let bar = ProgressBar::new(cases.len() as u64);
    let scoring = cases
        .iter()
        .zip(&databases)
        .map(|(case, database)| score::score(&bot, database, case, columns));
    let scores: Vec<Score> = futures_util::stream::iter(scoring)
        .buffered(concurrency)
        .inspect(|_| bar.inc(1))
        .try_collect()
        .await?;
    bar.finish_and_clear();
    tokio::join!(bot.telemetry.flush(), bot.store.close());

    let report = EvalReport::new(&model, &scores, &bot.telemetry.metrics);
    let mut out = std::io::stdout();
    if args.json {
        writeln!(out, "{}", render::json(&json!(report)))?;
    } else {
        report.print(&mut out)?;
    }
    Ok(super::exit_code(report.scored > 0))
}

async fn open_model(config: &Config, args: &EvalArgs) -> Result<Box<dyn Model>> {
    let model = match &args.replay {
        Some(path) => Box::new(Replay::read(path)?),
        None => model::open(config).await?,
    };
    let Some(path) = &args.record else {
        return Ok(model);
    };
    // Replies may have cost money or time, so a file that has any is never written over.
    let file = super::private_file().create_new(true).open(path);
    let file =
        file.with_context(|| format!("cannot record to {}; name a new file", path.display()))?;
    let file = Mutex::new(file);
    Ok(Box::new(Recorder { model, file }))
}

/// The database of each case.
fn databases(config: &mut Config, args: &EvalArgs, cases: &[Case]) -> Result<Vec<String>> {
    if let Some(folder) = &args.sqlite_folder {
        for name in cases.iter().filter_map(|case| case.db.as_ref()) {
            let url = std::path::absolute(folder.join(format!("{name}.sqlite")))?
                .display()
                .to_string();
            config
                .databases
                .entry(name.clone())
                .or_insert_with(|| DatabaseConfig {
                    url: Some(url.into()),
                    ..DatabaseConfig::default()
                });
        }
    }
    let is_chosen = args.database.database.is_some() || args.database.database_url.is_some();
    let names: BTreeSet<_> = cases.iter().map(|case| &case.db).collect();
    let mut database = |case: &Case| match &case.db {
        Some(name) if !is_chosen && config.databases.contains_key(name) => Ok(name.clone()),
        Some(name) if !is_chosen && names.len() > 1 => {
            bail!(
                "question {} is about \"{name}\"; add [databases.{name}], or use --sqlite-folder",
                case.id
            )
        }
        _ => args.database.choose(config),
    };
    cases.iter().map(&mut database).collect()
}
