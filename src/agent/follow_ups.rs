//! What the model is told of a follow-up grant, and of the checks that it has run under one.

use serde_json::json;

use super::prompt_schema::PromptSchema;
use super::task::Task;
use crate::job::check::{Check, CheckOutcome, MAX_CHECKS};
use crate::job::past_step::PastStep;
use crate::job::query::titled_statements;
use crate::render::{count, shorten};
use crate::sql::column_set::{ColumnSet, TableColumns};
use crate::sql::rows::Rows;
use crate::system::telemetry::data;

const CHECKS: &str = include_str!("checks.txt").trim_ascii_end();
const COLUMNS_CHARS: usize = 2000;
/// How much of a check's result the model sees.
const SHOWN_ROWS: usize = 20;
const SHOWN_CHARS: usize = 3000;
const CELL_CHARS: usize = 200;

/// A grant that is in force for the asker.
pub struct GrantInForce {
    pub columns: ColumnSet,
    pub queries_left: usize,
    /// Whether the model may be shown the results of checks.
    pub allows_checks: bool,
}

impl Task {
    /// How many more checks may run. One of the grant's queries is kept for the answer.
    pub fn room_for_checks(&self) -> usize {
        let Some(grant) = self.grant.as_ref().filter(|grant| grant.allows_checks) else {
            return 0;
        };
        let asked_for = self.steps.iter().flat_map(PastStep::checks).count();
        let room = MAX_CHECKS.saturating_sub(asked_for);
        room.min(grant.queries_left.saturating_sub(1))
    }
}

/// The prompt's section on the grant. It is empty if there is none.
pub(super) fn section(task: &Task, prompt_schema: &PromptSchema) -> String {
    let Some(grant) = &task.grant else {
        return String::new();
    };
    let tables = grant.columns.tables().iter();
    let lines = Vec::from_iter(tables.filter_map(|own| table_line(own, prompt_schema)));
    let mut text = format!(
        "A query that reads only the columns below runs at once, with no approval. Use others \
         whenever the question needs them.\n{}",
        shorten(&lines.join("\n"), COLUMNS_CHARS)
    );
    let has_checked = task.steps.iter().any(|step| !step.checks().is_empty());
    if has_checked || task.room_for_checks() > 0 {
        text += &format!("\n\n{CHECKS}");
    }
    text
}

/// It leaves out whatever has been hidden since the grant was given.
fn table_line(granted: &TableColumns, prompt_schema: &PromptSchema) -> Option<String> {
    let table = &prompt_schema.catalog.tables[prompt_schema.place_of(&granted.table)?];
    let all = table.columns.iter().map(|column| column.name.as_str());
    let names = Vec::from_iter(all.filter(|&name| granted.columns.contains(name)));
    Some(match names.len() == table.columns.len() {
        true => format!("{}: all columns", granted.label),
        false => format!("{}: {}", granted.label, names.join(", ")),
    })
}

/// As much of a check's result as the model is shown.
pub fn check_outcome(rows: &Rows) -> CheckOutcome {
    let mut first = Rows {
        columns: rows.columns.clone(),
        cut: rows.cut,
        ..Rows::default()
    };
    let mut chars = 0;
    for row in rows.rows.iter().take(SHOWN_ROWS) {
        let short = |cell: &Option<String>| cell.as_ref().map(|text| shorten(text, CELL_CHARS));
        let row = Vec::from_iter(row.iter().map(short));
        chars += json!(row).to_string().len();
        if chars > SHOWN_CHARS {
            break;
        }
        first.rows.push(row);
    }
    let count = rows.rows.len();
    CheckOutcome::Rows { first, count }
}

/// Rebuilds the reply in which the model asked for these checks.
pub(super) fn as_reply(checks: &[Check]) -> String {
    let statements = checks.iter().map(|own| (&*own.purpose, &*own.sql));
    json!({ "action": "check", "sql": titled_statements(statements) }).to_string()
}

/// What the model is told of them. `room` is how many more may run now.
pub(super) fn answer(checks: &[Check], room: usize) -> String {
    let mut paragraphs = Vec::new();
    for (number, check) in (1..).zip(checks) {
        paragraphs.push(match &check.outcome {
            Some(CheckOutcome::Rows { first, count }) => {
                format!("Check {number} gave {}", describe(first, *count))
            }
            Some(CheckOutcome::Failed(error)) => {
                format!("Check {number} failed: {}", data(&shorten(error, 1000)))
            }
            Some(CheckOutcome::NotRun(reason)) => format!("Check {number} was not run. {reason}"),
            None => format!("Check {number} was not run."),
        });
    }
    paragraphs.push(match room {
        0 => "No further check can run. Now propose the SQL that answers the question.".to_owned(),
        _ => format!(
            "Now propose the SQL that answers the question. If you must, you may first run {} more.",
            count(room as u64, "check")
        ),
    });
    paragraphs.join("\n\n")
}

fn describe(first: &Rows, all: usize) -> String {
    let more = if first.cut.is_some() { "over " } else { "" };
    let shown = match first.rows.len() {
        shown if shown < all => format!(", of which you see {shown}"),
        _ => String::new(),
    };
    let names = Vec::from_iter(first.columns.iter().map(|column| &column.name));
    let rows = first.rows.iter().map(|row| json!(row).to_string());
    let lines = Vec::from_iter([json!(names).to_string()].into_iter().chain(rows));
    let size = count(all as u64, "row");
    format!("{more}{size}{shown}:\n{}", data(&lines.join("\n")))
}
