//! `audit report`: one CSV row for each run of approved SQL.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use serde::Deserialize;

use super::history::{self, Filter, Summary, who};
use super::instant;
use crate::job::audit::{AuditAction, Entry};
use crate::job::people::Person;
use crate::render::csv;
use crate::sql::catalog::{ColumnName, TableName};
use crate::sql::rows::{Heading, Kind, Rows};
use crate::sql::sensitive::looks_personal_or_secret;
use crate::store::Store;

const COLUMNS: [&str; 10] = [
    "time",
    "asker",
    "approver",
    "authority",
    "channel",
    "database",
    "tables",
    "personal_columns",
    "rows",
    "turn",
];

/// The runs of one turn, as its entries come.
#[derive(Default)]
pub struct Runs {
    all: Vec<Run>,
    /// Who has clicked for the card that runs next.
    approver: Option<String>,
}

struct Run {
    at_ms: i64,
    approver: String,
    authority: String,
    tables: BTreeSet<String>,
    /// Absent if the entry does not say which columns were read, as in store formats up to 5.
    personal_columns: Option<Vec<String>>,
    /// Absent if it failed, or was broken off.
    rows: Option<u64>,
}

/// The filter's times and table are those of the runs, and not of their questions.
pub async fn write(store: &Store, filter: &Filter, out: &mut impl Write) -> Result<()> {
    let columns = COLUMNS.map(|name| Heading::new(name, Kind::Text));
    let mut lines = Vec::new();
    let add_runs = |turn: Summary| {
        let runs = turn
            .runs
            .iter()
            .flat_map(|runs| &runs.all)
            .filter(|run| filter.admits_time(run.at_ms) && filter.admits_tables(&run.tables));
        lines.extend(runs.map(|run| (run.at_ms, csv::row(&cells(&turn, run), &columns))));
    };
    history::visit_turns_with_runs(store, filter, add_runs).await?;
    lines.sort_by_key(|(at_ms, _)| *at_ms);
    out.write_all(&csv::whole(&Rows {
        columns: columns.to_vec(),
        ..Rows::default()
    }))?;
    for (_, line) in lines {
        out.write_all(line.as_bytes())?;
    }
    Ok(())
}

fn cells(turn: &Summary, run: &Run) -> [Option<String>; COLUMNS.len()] {
    let personal_columns = match &run.personal_columns {
        Some(names) => names.join(", "),
        None => "not recorded".to_owned(),
    };
    let tables = Vec::from_iter(run.tables.iter().cloned()).join(", ");
    [
        instant(run.at_ms),
        turn.asker_with_client(),
        run.approver.clone(),
        run.authority.clone(),
        turn.channel.clone(),
        turn.database.clone(),
        tables,
        personal_columns,
        run.rows.map_or(String::new(), |rows| rows.to_string()),
        turn.turn.to_string(),
    ]
    .map(|cell| Some(cell).filter(|cell| !cell.is_empty()))
}

impl Runs {
    pub fn add(&mut self, entry: &Entry, is_scheduled: bool) {
        if entry.is(AuditAction::Approved) {
            self.approver = Some(who(entry));
        } else if entry.is(AuditAction::RunStarted) {
            self.all.push(self.started_by(entry, is_scheduled));
        } else if let Some(run) = self.all.last_mut()
            && (entry.is(AuditAction::Ran) || entry.is(AuditAction::Wrote))
        {
            run.rows = entry.detail["rows"].as_u64();
        }
    }

    fn started_by(&self, entry: &Entry, is_scheduled: bool) -> Run {
        let detail = &entry.detail;
        let (approver, authority) = match Person::deserialize(&detail["allowed_by"]) {
            Ok(giver) => {
                let noun = match detail.get("grant") {
                    Some(_) => "follow-up grant",
                    None if is_scheduled => "schedule",
                    None => "standing approval",
                };
                let id = history::authority_id(entry);
                (
                    history::named(&giver.name, giver.id.own_part()),
                    format!("{noun} {id}"),
                )
            }
            Err(_) => (
                self.approver.clone().unwrap_or_default(),
                "click".to_owned(),
            ),
        };
        let reads = BTreeMap::<String, Vec<String>>::deserialize(&detail["reads"]).ok();
        Run {
            at_ms: entry.at_ms,
            approver,
            authority,
            tables: history::tables_of(entry),
            personal_columns: reads.as_ref().map(personal_columns),
            rows: None,
        }
    }
}

/// Those that look personal or secret by their names, in whichever clause they were read.
fn personal_columns(reads: &BTreeMap<String, Vec<String>>) -> Vec<String> {
    let mut names = Vec::new();
    for (table, columns) in reads {
        let own_name = table.rsplit('.').next().unwrap_or(table);
        let looks_personal = |column: &&String| {
            looks_personal_or_secret(&ColumnName {
                table: TableName::new("", own_name),
                column: (*column).clone(),
            })
        };
        names.extend(
            columns
                .iter()
                .filter(looks_personal)
                .map(|column| format!("{table}.{column}")),
        );
    }
    names
}
