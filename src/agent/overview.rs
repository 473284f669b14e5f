//! The answer to "What can I ask?": the main subjects, and a few questions to try.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::prompt_schema::PromptSchema;
use crate::job::saving::normalize_question;
use crate::render::{count, line};
use crate::sql::catalog::{Column, Table, in_words};
use crate::store::SavedQuery;

const SUBJECTS: usize = 8;
const METRICS: usize = 8;
const QUESTIONS: usize = 5;

/// Whether this is "What can I ask?", which needs no model.
pub fn asks_for_overview(question: &str) -> bool {
    [
        "what can i ask",
        "what can i ask you",
        "what can i ask about",
        "what can we ask",
    ]
    .contains(&normalize_question(question).as_str())
}

/// `saved` holds the team's own questions, which are the best ones to suggest. `uses` says how often
/// each table has been queried. Among the others the largest come first, as they record what happens.
pub fn overview(
    prompt_schema: &PromptSchema,
    database: &str,
    saved: &[SavedQuery],
    uses: &HashMap<String, u32>,
) -> String {
    let catalog = &prompt_schema.catalog;
    let all_tables = prompt_schema.index.by_joins().into_iter();
    let mut tables: Vec<&Table> = all_tables.map(|at| &catalog.tables[at]).collect();
    tables.sort_by_cached_key(|table| {
        let used = Reverse(uses.get(&catalog.label(&table.name)));
        let size = Reverse(table.estimated_rows);
        (only_links_others(table), used, table.is_view(), size)
    });
    let others = tables.split_off(tables.len().min(SUBJECTS));
    if tables.is_empty() {
        return format!("No table is available in {database}.");
    }

    let mut text = String::new();
    let metrics: Vec<String> = prompt_schema.metric_names().map(in_words).collect();
    if !metrics.is_empty() {
        let listed = metrics[..metrics.len().min(METRICS)].join(", ");
        let more = if metrics.len() > METRICS { ", …" } else { "" };
        text += &format!("The team's metrics: {listed}{more}\n");
    }
    text += &format!("In {database} you can ask about:");
    for table in tables.iter().filter(|table| !only_links_others(table)) {
        text += &format!("\n• {}", line(&in_words(&table.name.table), 80));
        if let Some(comment) = &table.comment {
            text += &format!(": {}", line(comment, 100));
        }
    }
    if !others.is_empty() {
        let others = count(others.len() as u64, "more table");
        text += &format!("\n…and {others}. Name a subject, and I will find its tables.");
    }

    let mut questions: Vec<String> = saved.iter().map(|saved| saved.question.clone()).collect();
    questions.extend(
        metrics
            .first()
            .map(|metric| format!("Show {metric} by month.")),
    );
    questions.extend(made_up_questions(&tables));
    text += "\nTry:";
    for question in questions.iter().take(QUESTIONS) {
        text += &format!("\n• {}", line(question, 200));
    }
    text
}

/// One question of each common shape that the tables allow.
fn made_up_questions(tables: &[&Table]) -> Vec<String> {
    let first_with = |suits: fn(&Column) -> bool| {
        tables.iter().find_map(|table| {
            let column = table.columns.iter().find(|column| suits(column))?;
            Some((plural(table), in_words(&column.name)))
        })
    };
    let mut questions = Vec::new();
    if let Some((subject, _)) = first_with(Column::is_date_of_event) {
        questions.push(format!("How many {subject} are there for each month?"));
    }
    if let Some((subject, column)) = first_with(is_category) {
        questions.push(format!("Count the {subject} by {column}."));
    }
    if let Some((subject, column)) = first_with(is_amount) {
        questions.push(format!("Which 5 {subject} have the highest {column}?"));
    }
    let subject = plural(tables[0]);
    questions.push(format!("How many {subject} are there?"));
    questions
}

/// The table's name as an English plural.
fn plural(table: &Table) -> String {
    let name = in_words(&table.name.table);
    match name.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if name.ends_with("ss") => format!("{name}es"),
        _ if name.ends_with('s') => name,
        _ => format!("{name}s"),
    }
}

fn is_category(column: &Column) -> bool {
    !column.labels.is_empty() || ends_in(column, &["status", "category", "type", "country"])
}

fn is_amount(column: &Column) -> bool {
    ends_in(column, &["amount", "total", "price", "revenue", "cost"])
}

fn ends_in(column: &Column, endings: &[&str]) -> bool {
    let name = in_words(&column.name);
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether the table holds little but the keys of two other tables.
fn only_links_others(table: &Table) -> bool {
    table.foreign_keys.len() == 2 && table.columns.len() <= 3 && {
        let is_in_a_key = |column: &Column| {
            let mut keys = table.foreign_keys.iter();
            keys.any(|key| key.columns.contains(&column.name))
        };
        let mut columns = table.columns.iter();
        columns
            .all(|column| is_in_a_key(column) || (column.is_date() && !column.is_date_of_event()))
    }
}
