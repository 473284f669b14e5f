//! The prompt for a small model, which copies patterns but cannot follow instructions: a compact
//! schema, examples made from that schema as earlier turns, and a reply already begun.

use super::prompt_schema::{PromptSchema, TableClues};
use super::search::words;

use super::task::Task;
use crate::model::{ModelRequest, PromptMessage};
use crate::sql::catalog::{Column, Table};
use crate::sql::dialect::Dialect;

const MAX_COLUMNS: usize = 24;

/// The call that asks a small model for a draft.
pub fn request(task: &Task, prompt_schema: &PromptSchema) -> ModelRequest {
    // It is not shown the thread's earlier turns, so their tables must not steer it either.
    let clues = TableClues {
        subject: &task.question,
        definitions: &task.definitions(prompt_schema),
        earlier_sql: "",
        with_values: &[],
    };
    let ranked: Vec<&Table> = prompt_schema
        .select(&clues, 0)
        .into_iter()
        .map(|at| &prompt_schema.catalog.tables[at])
        .collect();
    // Each further table is a chance to pick the wrong one, so only those that the question names
    // join the first.
    let asked = words(&task.question);
    let is_named = |table: &&Table| {
        words(&table.name.table)
            .iter()
            .all(|word| asked.contains(word))
    };
    let tables: Vec<&Table> = ranked
        .iter()
        .copied()
        .take(1)
        .chain(ranked.iter().copied().skip(1).filter(is_named).take(2))
        .collect();

    let dialect = prompt_schema.dialect;
    let catalog = &prompt_schema.catalog;
    let line = |table: &&Table| {
        let columns: Vec<String> = table
            .columns
            .iter()
            .take(MAX_COLUMNS)
            .map(|column| dialect.spell(&column.name))
            .collect();
        format!(
            "{}({})",
            catalog.spell(&table.name, dialect),
            columns.join(", ")
        )
    };
    let system = format!(
        "Translate the question into one {dialect} query.\nTables:\n{}",
        tables.iter().map(line).collect::<Vec<_>>().join("\n")
    );

    let mut turns = tables
        .first()
        .map(|table| examples(table, &catalog.spell(&table.name, dialect), dialect))
        .unwrap_or_default();
    // It cannot learn from an error, and would repeat itself. Another order of examples gives
    // another draft.
    let shift = (task.attempts.len() * 3).min(turns.len());
    turns.rotate_left(shift);
    let mut messages: Vec<PromptMessage> = turns
        .into_iter()
        .flat_map(|(question, sql)| {
            [
                PromptMessage::user(question),
                PromptMessage::assistant(sql + ";"),
            ]
        })
        .collect();
    let note: String = task.notes().map(|note| format!(" {note}")).collect();
    messages.extend([
        PromptMessage::user(format!("{}{note}", task.question)),
        PromptMessage::assistant("SELECT"),
    ]);
    ModelRequest {
        system,
        messages,
        ..ModelRequest::default()
    }
}

/// A tiny drafting call, for `doctor`.
pub fn probe() -> ModelRequest {
    let messages = vec![
        PromptMessage::user("Count the pets."),
        PromptMessage::assistant("SELECT COUNT(*) FROM pets;"),
        PromptMessage::user("Count the toys."),
        PromptMessage::assistant("SELECT"),
    ];
    ModelRequest {
        system: "Translate the question into one SQLite query.\nTables:\npets(id)\ntoys(id)"
            .to_owned(),
        messages,
        ..ModelRequest::default()
    }
}

/// One example of each common shape of query, on the table's own columns.
fn examples(table: &Table, from: &str, dialect: Dialect) -> Vec<(String, String)> {
    let is_key = |column: &&Column| words(&column.name).last().is_some_and(|word| word == "id");
    let is_number = |column: &&Column| {
        ["int", "real", "num", "dec", "float", "double"]
            .iter()
            .any(|name| column.data_type.to_lowercase().contains(name))
    };
    let plain = || {
        table
            .columns
            .iter()
            .take(MAX_COLUMNS)
            .filter(|column| !is_key(column))
    };
    // A column as a question says it, and as SQL spells it.
    let names = |column: &Column| {
        (
            column.name.replace('_', " ").to_lowercase(),
            dialect.spell(&column.name),
        )
    };
    let Some((label, label_sql)) = plain()
        .find(|column| column.is_text())
        .or(table.columns.first())
        .map(names)
    else {
        return Vec::new();
    };
    let rows = table.name.table.replace('_', " ").to_lowercase();
    let (top, limit) = if dialect == Dialect::Tsql {
        ("TOP 4 ", "")
    } else {
        ("", " LIMIT 4")
    };

    let mut examples = vec![(
        format!("Show the {label} of all {rows}."),
        format!("SELECT {label_sql} FROM {from}"),
    )];
    if let Some((number, number_sql)) = plain().rfind(is_number).map(names) {
        examples.extend([
            (
                format!("Which {rows} have {number} below 7?"),
                format!("SELECT {label_sql} FROM {from} WHERE {number_sql} < 7"),
            ),
            (
                format!("What is the sum of {number}?"),
                format!("SELECT SUM({number_sql}) FROM {from}"),
            ),
            (
                format!("Which 4 {rows} have the highest {number}?"),
                format!("SELECT {top}{label_sql} FROM {from} ORDER BY {number_sql} DESC{limit}"),
            ),
            (
                format!("How many {rows} have {number} above 12?"),
                format!("SELECT COUNT(*) FROM {from} WHERE {number_sql} > 12"),
            ),
        ]);
    }
    if let Some((kind, kind_sql)) = plain().rfind(|column| column.is_text()).map(names) {
        examples.extend([
            (
                format!("What is the {kind} of Kim Lee?"),
                format!("SELECT {kind_sql} FROM {from} WHERE {label_sql} = 'Kim Lee'"),
            ),
            (
                format!("Count the {rows} for each {kind}."),
                format!("SELECT {kind_sql}, COUNT(*) FROM {from} GROUP BY {kind_sql}"),
            ),
            (
                format!("Which {rows} have {kind} Alpha?"),
                format!("SELECT {label_sql} FROM {from} WHERE {kind_sql} = 'Alpha'"),
            ),
        ]);
    }
    examples.push((
        format!("Count the {rows}."),
        format!("SELECT COUNT(*) FROM {from}"),
    ));
    examples
}
