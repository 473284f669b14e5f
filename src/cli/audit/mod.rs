//! `audit`: lists turns, shows one, reports runs, exports entries, and verifies their chains.

pub mod history;
mod report;
mod verify;

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use jiff::Timestamp;
use serde_json::json;

use self::history::{Filter, Summary};
use super::as_text;
use super::store::open_existing;
use crate::config::Config;
use crate::job::audit::{Chains, Entry};
use crate::render;
use crate::render::{TextTable, csv, line, time, visible};
use crate::sql::rows::{Heading, Kind, Rows};
use crate::store::Store;

#[derive(Args)]
pub struct AuditArgs {
    #[command(subcommand)]
    command: Option<AuditCommand>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Subcommand)]
enum AuditCommand {
    /// List turns, oldest first (the default)
    List,
    /// Show every entry of one turn
    Show { turn: String },
    /// Print entries. With a filter, JSON Lines holds the whole of each thread that matches, so
    /// that it verifies
    Export {
        #[arg(long, default_value = "jsonl", ignore_case = true)]
        format: ExportFormat,
    },
    /// Print a CSV with one row for each run, for an access review. --since and --until go by the
    /// time of the run
    Report,
    /// Check the hash chains of the store, or of an export
    Verify {
        /// An export in JSON Lines
        file: Option<PathBuf>,
        /// Also find this receipt, from the footer of an answer
        #[arg(long)]
        receipt: Option<String>,
        /// Also check that everything in this earlier export is still there
        #[arg(long, value_name = "FILE")]
        against: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum ExportFormat {
    Jsonl,
    Csv,
}

/// Runs the subcommand. Verifying a file needs no configuration.
pub async fn run(config: Option<&Path>, args: AuditArgs) -> Result<ExitCode> {
    let store = async || open_existing(&Config::load(config)?).await;
    let mut out = std::io::BufWriter::new(std::io::stdout());
    match args.command.unwrap_or(AuditCommand::List) {
        AuditCommand::List => list(
            &history::summaries(&store().await?, &args.filter).await?,
            &mut out,
        )?,
        AuditCommand::Show { turn } => show(&store().await?, &turn, &mut out).await?,
        AuditCommand::Export { format } => {
            export(&store().await?, &args.filter, format, &mut out).await?
        }
        AuditCommand::Report => report::write(&store().await?, &args.filter, &mut out).await?,
        AuditCommand::Verify {
            file,
            receipt,
            against,
        } => {
            let mut verifier = verify::Verifier::new(receipt, against.as_deref())?;
            match file {
                Some(file) => verifier.read_export(&file)?,
                None => verifier.read_store(&store().await?).await?,
            }
            writeln!(out, "{}", verifier.conclude()?)?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn list(turns: &[Summary], out: &mut impl Write) -> Result<()> {
    if turns.is_empty() {
        return Ok(writeln!(out, "No turns match.")?);
    }
    let header = [
        "asked", "turn", "asker", "approver", "outcome", "database", "tables", "question",
    ]
    .map(str::to_owned)
    .into();
    let row = |turn: &Summary| {
        let tables = turn.tables.iter().cloned().collect::<Vec<_>>().join(", ");
        let asker = turn.asker_with_client();
        let cells = [
            &time(turn.asked_ms),
            turn.turn.as_str(),
            &asker,
            &turn.approvers.join(", "),
            &turn.outcome,
            &turn.database,
            &tables,
        ];
        cells
            .into_iter()
            .map(|cell| line(cell, 200))
            .chain([line(&turn.question, 60)])
            .collect()
    };
    let table = TextTable {
        rows: [header].into_iter().chain(turns.iter().map(row)).collect(),
        numeric: vec![false; 8],
    };
    Ok(writeln!(out, "{}", table.aligned())?)
}

async fn show(store: &Store, turn: &str, out: &mut impl Write) -> Result<()> {
    let entries = store.audit_of_turn(turn).await?;
    ensure!(
        !entries.is_empty(),
        "the audit has no turn {turn}; copy its id from the foot of a card"
    );
    let own_thread = entries[0].thread.clone();
    writeln!(out, "Turn {turn} in {own_thread}")?;
    for entry in entries {
        let elsewhere = if entry.thread == own_thread {
            String::new()
        } else {
            format!(" of {}", entry.thread)
        };
        writeln!(
            out,
            "\n{}  {}  by {}  (entry {}{elsewhere})",
            instant(entry.at_ms),
            entry.action,
            entry.actor,
            entry.seq
        )?;
        for (key, value) in entry
            .detail
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            let value = visible(&as_text(value)).replace('\n', "\n        ");
            writeln!(out, "    {key}: {value}")?;
        }
    }
    Ok(())
}

async fn export(
    store: &Store,
    filter: &Filter,
    format: ExportFormat,
    out: &mut impl Write,
) -> Result<()> {
    let key = |thread: &str, turn: &str| {
        if matches!(format, ExportFormat::Jsonl) {
            thread.to_owned()
        } else {
            turn.to_owned()
        }
    };
    let mut chosen = (!filter.is_empty()).then(HashSet::new);
    if let Some(keys) = &mut chosen {
        let choose = |turn: Summary| {
            keys.insert(key(turn.thread.as_str(), turn.turn.as_str()));
        };
        history::visit_turns(store, filter, choose).await?;
    }
    let columns = [
        "time", "thread", "seq", "turn", "actor", "action", "detail", "hash",
    ]
    .map(|name| Heading::new(name, Kind::Text));
    if matches!(format, ExportFormat::Csv) {
        out.write_all(&csv::whole(&Rows {
            columns: columns.to_vec(),
            ..Rows::default()
        }))?;
    }
    let mut chains = Chains::default();
    let write = |entry: Entry| {
        if chosen.as_ref().is_some_and(|chosen| {
            !chosen.contains(&key(entry.thread.as_str(), entry.turn.as_str()))
        }) {
            return Ok(());
        }
        chains.count(&entry);
        Ok(match format {
            ExportFormat::Jsonl => writeln!(out, "{}", render::json(&json!(entry))),
            ExportFormat::Csv => {
                let Entry {
                    thread,
                    seq,
                    turn,
                    at_ms,
                    actor,
                    action,
                    detail,
                    hash,
                } = entry;
                let cells = [
                    instant(at_ms),
                    thread.to_string(),
                    seq.to_string(),
                    turn.to_string(),
                    actor,
                    action,
                    render::json(&detail),
                    hash,
                ]
                .map(Some);
                out.write_all(csv::row(&cells, &columns).as_bytes())
            }
        }?)
    };
    store.walk_audit_with(filter.clue(), write).await?;
    if matches!(format, ExportFormat::Jsonl) {
        writeln!(out, "{}", json!({ "summary": chains }))?;
    }
    Ok(())
}

fn instant(at_ms: i64) -> String {
    format!(
        "{:.3}",
        Timestamp::from_millisecond(at_ms).unwrap_or_default()
    )
}
