//! The prompt that drafts SQL. What is the same for every question comes first, for providers'
//! caches.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::attached::lookup_in_file;
use super::budget::Budget;
use super::definitions::{DEFINITIONS_CHARS, FACTS_CHARS};
use super::prompt_schema::{PromptSchema, SCHEMA_CHARS};
use super::task::{Exchange, Task};
use super::values::VALUES_CHARS;
use super::{follow_ups, lookup};
use crate::calendar::WeekStart;
use crate::config::DatabaseConfig;
use crate::job::past_step::{Attempt, PastStep};
use crate::job::schedule::{EarlierSql, ScheduleRequest};
use crate::model::{ModelRequest, PromptMessage};
use crate::render::{line, shorten, zone_name};
use crate::sql::dialect::Dialect;
use crate::sql::guard::Warning;
use crate::sql::moving::Now;
use crate::system::telemetry::data;

/// How many characters the thread may take, and each list of queries, before a [`Budget`] scales it.
const HISTORY_CHARS: usize = 5000;
const EXAMPLE_CHARS: usize = 3000;

const INSTRUCTIONS: &str = include_str!("instructions.txt").trim_ascii_end();

const ABOUT_DEFINITIONS: &str =
    "The team's definitions. Where one applies, follow it exactly, filter and all:";

const ABOUT_FILE: &str = "The tables are a file that was attached in this thread. The team's \
    database cannot be reached just now. If the question needs it, reply with that.";

static REPLY_SCHEMA: LazyLock<Value> = LazyLock::new(|| reply_schema(None));
static REPLY_SCHEMA_WITH_CHECKS: LazyLock<Value> = LazyLock::new(|| reply_schema(Some("check")));

/// Flat, with no nulls and no empty choice, which is the form that every provider's strict mode
/// accepts.
fn reply_schema(further_action: Option<&str>) -> Value {
    let text = json!({ "type": "string" });
    let mut actions = vec![
        "sql", "plan", "look_up", "ask", "catalog", "list", "chart", "reply",
    ];
    actions.extend(further_action);
    strict_object(json!({
        "action": { "type": "string", "enum": actions },
        "sql": text,
        "explanation": text,
        "question": text,
        "assumptions": { "type": "array", "items": text },
        "definitions": { "type": "array", "items": text },
        "message": text,
        "look_up": {
            "type": "string",
            "enum": ["none", "schemas", "tables", "search", "table", "profile"],
        },
        "schedule": text,
        "alert": text,
        "title": text,
        "target": text,
        "word": text,
    }))
}

/// The schema of an object that has all of these properties, and no others.
pub fn strict_object(properties: Value) -> Value {
    let required: Vec<&String> = properties
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys())
        .collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// All that goes into a drafting prompt.
pub struct PromptInput<'a> {
    pub task: &'a Task,
    pub prompt_schema: &'a PromptSchema,
    pub config: &'a DatabaseConfig,

    pub share_values: bool,
}

/// The call that asks for a draft.
pub fn request(input: &PromptInput<'_>) -> ModelRequest {
    let PromptInput {
        task,
        prompt_schema,
        ..
    } = *input;
    let budget = prompt_schema.budget;
    let definitions = task.definitions(prompt_schema);
    let shared_definitions = section(ABOUT_DEFINITIONS, &definitions.shared_text());
    let own_definitions = section(ABOUT_DEFINITIONS, &definitions.own_text());
    let examples = section(
        "Queries that the team saved as correct. Their dates and names may fit only the day and \
         the person they were written for:",
        &examples(task, budget.chosen(EXAMPLE_CHARS)),
    );
    let allowed = section(
        "Queries that run with no wait for approval. If one answers the question, write it \
         exactly, and change only values that may vary:",
        &allowed(task, budget.chosen(EXAMPLE_CHARS)),
    );
    let grant = follow_ups::section(task, prompt_schema);
    // What a larger context lets the shared definitions grow by is room of their own.
    let for_definitions = shared_definitions
        .len()
        .min(DEFINITIONS_CHARS + FACTS_CHARS)
        + own_definitions.len();
    let tables = task.tables(
        prompt_schema,
        for_definitions + examples.len() + allowed.len() + grant.len(),
    );
    let values = task.values.sections(prompt_schema, &tables, &task.matches);
    let wide_tables = section(
        "More about the wide tables:",
        &prompt_schema.columns_named(&tables, &task.subject()),
    );

    let remarks = section(
        "What people wrote in this thread before the question, which it may refer to:",
        &Vec::from_iter(task.remarks.iter().map(|remark| data(remark))).join("\n"),
    );

    let all_tables = prompt_schema.lines.len();
    let (shared_tables, own_tables) = if prompt_schema.fits_whole() {
        let whole = prompt_schema.text_of(0..all_tables);
        (format!("Tables:\n{whole}"), String::new())
    } else {
        let title = format!(
            "The likeliest {} of {all_tables} tables; look up others if these will not do:",
            tables.len()
        );
        (
            String::new(),
            section(&title, &prompt_schema.text_of(tables)),
        )
    };
    let system = paragraphs([
        rules(prompt_schema.dialect, input.config),
        if task.is_about_file {
            ABOUT_FILE.to_owned()
        } else {
            String::new()
        },
        shared_tables,
        shared_definitions,
        values.shared,
    ]);
    let zone = &prompt_schema.schema.time_zone;
    let briefing = paragraphs([
        own_tables,
        wide_tables,
        values.own,
        own_definitions,
        examples,
        allowed,
        grant,
        task.file.as_ref().map_or(String::new(), |file| {
            file.section(prompt_schema, dialect_rules(Dialect::Duckdb))
        }),
        remarks,
        today(zone, input.config.week_starts),
        task.schedule
            .as_ref()
            .map_or(String::new(), |own| about_schedule(own, zone)),
        format!("Question: {}", task.question),
    ]);

    let mut messages = history(
        &task.history,
        budget.chosen(HISTORY_CHARS),
        input.share_values,
    );
    // The tables that were chosen are sent again with each look-up and each repair.
    messages.push(PromptMessage {
        is_reused: !prompt_schema.fits_whole(),
        ..PromptMessage::user(briefing)
    });
    for step in &task.steps {
        messages.extend(retell(step, input));
    }
    for attempt in &task.attempts {
        let error = error_of(attempt, input.share_values);
        messages.extend([
            proposal(&attempt.sql),
            PromptMessage::user(format!("That failed: {error}\nCorrect it.")),
        ]);
    }
    ModelRequest {
        system,
        messages,
        schema: Some(match task.room_for_checks() {
            0 => &REPLY_SCHEMA,
            _ => &REPLY_SCHEMA_WITH_CHECKS,
        }),
        ..ModelRequest::default()
    }
}

fn rules(dialect: Dialect, config: &DatabaseConfig) -> String {
    let on_writes = match &config.writes {
        None => {
            "Write only SELECT. If asked to change data, reply that you can only read.".to_owned()
        }
        Some(writes) => {
            let tables: Vec<&str> = writes.tables.iter().map(|table| table.0.as_str()).collect();
            format!(
                "Only when plainly asked to change data, write one INSERT (naming its columns), \
                 UPDATE or DELETE (with WHERE, without RETURNING) on: {}.",
                tables.join(", ")
            )
        }
    };
    format!(
        "You write {dialect} for a team's questions about its data. {INSTRUCTIONS}\n{}\n\
         - {on_writes}",
        dialect_rules(dialect)
    )
}

fn today(zone: &TimeZone, week_starts: WeekStart) -> String {
    let today = Timestamp::now().to_zoned_datetime(zone.clone());
    let date = today.strftime("%A, %Y-%m-%d");
    let zone = zone_name(&today);
    format!("Today is {date} in the time zone {zone}. Weeks start on {week_starts}.")
}

fn about_schedule(request: &ScheduleRequest, zone: &TimeZone) -> String {
    let cron = request.timetable.cron();
    let mut text = format!("The SQL is for the schedule \"{cron}\", so write moving dates.");
    if let Some(condition) = &request.condition {
        text += &format!(" It is an alert for when {condition}.");
    }
    if let Some(EarlierSql { sql, written_ms }) = &request.earlier {
        let written = Now::new(*written_ms, zone, WeekStart::default()).at;
        text += &format!(
            " It repeats the SQL below, which was written on {}. Change only the dates that stand \
             for a period relative to that day. If the question names no period, say in the \
             assumptions how you read each date.\n```sql\n{sql}\n```",
            written.strftime("%A, %Y-%m-%d")
        );
    }
    text
}

/// A step as what the model said, and what it was told.
fn retell(step: &PastStep, input: &PromptInput<'_>) -> [PromptMessage; 2] {
    match step {
        PastStep::LookedUp { lookup, found } => {
            let file = input.task.file.as_ref().map(|file| &*file.alone);
            let file = file.filter(|file| lookup_in_file(lookup, file).is_some());
            let prompt_schema = file.unwrap_or(input.prompt_schema);
            let answer = lookup::answer(lookup, found, prompt_schema, &input.task.taught);
            [
                PromptMessage::assistant(lookup::as_reply(lookup)),
                PromptMessage::user(answer),
            ]
        }
        PastStep::Misspelt { sql, misses } => {
            let correction = lookup::correction(misses, input.prompt_schema, &input.task.taught);
            [proposal(sql), PromptMessage::user(correction)]
        }
        PastStep::Warned { sql, warning } => [
            proposal(sql),
            PromptMessage::user(format!("{warning} {}", remedy(warning))),
        ],
        PastStep::FoundNothing { sql } => [
            proposal(sql),
            PromptMessage::user("That found nothing. A value may be stored in another way."),
        ],
        PastStep::Checked(checks) => [
            PromptMessage::assistant(follow_ups::as_reply(checks)),
            PromptMessage::user(follow_ups::answer(checks, input.task.room_for_checks())),
        ],
        PastStep::Ran => [
            PromptMessage::assistant("(a plan)"),
            PromptMessage::user(&input.task.results),
        ],
        PastStep::SentBack { sql, note } => [
            proposal(sql),
            PromptMessage::user(format!("A reviewer asks for a new draft: {note}")),
        ],
    }
}

/// A title and a body, or nothing if the body is empty.
fn section(title: &str, body: &str) -> String {
    if body.is_empty() {
        String::new()
    } else {
        format!("{title}\n{}", body.trim_end())
    }
}

fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    let filled: Vec<String> = texts.into_iter().filter(|text| !text.is_empty()).collect();
    filled.join("\n\n")
}

/// A tiny drafting call, for `doctor`.
pub fn probe() -> ModelRequest {
    ModelRequest {
        system: format!(
            "You write SQLite. {INSTRUCTIONS}\n\nTables:\nusers(id INTEGER KEY, name TEXT)"
        ),
        messages: vec![PromptMessage::user("Question: How many users are there?")],
        schema: Some(&REPLY_SCHEMA),
        ..ModelRequest::default()
    }
}

/// The probe, filled with tables until it is as long as a prompt with a large schema, much knowledge
/// and a long thread.
pub fn full_size_probe(budget: Budget) -> ModelRequest {
    let mut request = probe();
    let prefix = budget.whole(SCHEMA_CHARS + VALUES_CHARS + DEFINITIONS_CHARS + FACTS_CHARS);
    let full_size = request.system.len() + prefix + budget.chosen(HISTORY_CHARS);
    let mut number = 0;
    while request.system.len() < full_size {
        number += 1;
        request.system += &format!(
            "\norder_archive_{number}(id INTEGER KEY, user_id INTEGER -> users.id, \
             shipping_address TEXT, created_at TEXT)"
        );
    }
    request
}

fn dialect_rules(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => {
            "- Strings take single quotes. LIKE and lower() ignore case in ASCII letters only. \
             Dates are text: use date() and strftime(), and never 'now', which is in UTC. Limit \
             with LIMIT."
        }
        Dialect::Postgres => {
            "- Keep the double quotes on names that are listed with them. Use ILIKE, date_trunc() \
             and ::numeric before round(). Limit with LIMIT."
        }
        Dialect::Mysql => {
            "- Quote names with backticks. Use CONCAT(), not ||; DATE_FORMAT() for periods; and \
             no FULL JOIN or variables. Limit with LIMIT."
        }
        Dialect::Tsql => {
            "- Quote names with [brackets]. Limit with SELECT TOP n, never LIMIT. A bit is 1 or \
             0, never TRUE or FALSE. Write N'…' for non-Latin text. No table hints or variables."
        }
        Dialect::Duckdb => {
            "- Keep the double quotes on names that are listed with them. Use ILIKE, date_trunc() \
             and strftime(date, format). Read tables by name, never files. No PIVOT, COLUMNS() or \
             x.f() calls. Limit with LIMIT."
        }
        Dialect::Clickhouse => {
            "- Names and functions are case-sensitive. Use ILIKE, toStartOfMonth(), countIf() and \
             uniqExact(). An outer join fills with 0 or '', not NULL. An alias hides the column of \
             that name, so choose new names. Put FINAL after a Replacing or Collapsing table. WITH \
             takes only subqueries. No SETTINGS or table functions. Limit with LIMIT."
        }
        Dialect::Trino => {
            "- Quote names with double quotes. Types are strict: write DATE '2026-01-31', and cast \
             before dividing whole numbers. Use lower(x) LIKE, date_trunc('month', x) and \
             date_diff('day', a, b). No ILIKE, :: or QUALIFY, and no alias in GROUP BY. Limit with \
             LIMIT."
        }
        Dialect::Snowflake => {
            "- Keep the double quotes on names that are listed with them, and add none. Use ILIKE, \
             DATE_TRUNC(), DATEADD(), DIV0() and QUALIFY. No PIVOT. Limit with LIMIT."
        }
        Dialect::Bigquery => {
            "- Quote names with backticks. Use LOWER(x) LIKE, UNNEST for arrays, and SAFE_DIVIDE. \
             Bytes read cost money: select few columns, and filter on the partition column. Limit \
             with LIMIT."
        }
    }
}

/// The latest exchanges that fit in `room` characters. The last one always does.
fn history(exchanges: &[Exchange], room: usize, share_values: bool) -> Vec<PromptMessage> {
    let mut pairs = Vec::new();
    let mut used = 0;
    for exchange in exchanges.iter().rev() {
        let mut said: Vec<String> = exchange
            .sql
            .iter()
            .map(|sql| proposal(sql).content)
            .collect();
        said.extend(
            exchange
                .answer
                .iter()
                .filter(|_| share_values || exchange.sql.is_none())
                .map(|answer| data(&shorten(answer, 400))),
        );
        said.push(match &exchange.reason {
            Some(reason) => format!(
                "({}; the reviewer's reason: {})",
                exchange.status,
                shorten(reason, 1000)
            ),
            None => format!("({})", exchange.status),
        });
        let pair = [
            PromptMessage::user(shorten(&exchange.question, 1500)),
            PromptMessage::assistant(said.join("\n")),
        ];
        used += pair
            .iter()
            .map(|message| message.content.len())
            .sum::<usize>();
        if used > room && !pairs.is_empty() {
            break;
        }
        pairs.push(pair);
    }
    pairs.into_iter().rev().flatten().collect()
}

fn examples(task: &Task, room: usize) -> String {
    let mut text = String::new();
    // A query that has just been found wanting is no example of a correct one.
    let was_sent_back = |sql: &str| task.steps.iter().any(|step| step.sql() == Some(sql));
    let undisputed = task.saved.iter().filter(|saved| saved.dispute.is_none());
    for saved in undisputed.filter(|saved| !was_sent_back(&saved.sql)) {
        let example = format!("-- {}\n{}\n", saved.question, saved.sql);
        if text.len() + example.len() <= room {
            text += &example;
        }
    }
    text
}

fn allowed(task: &Task, room: usize) -> String {
    let mut text = String::new();
    for approval in &task.allowed {
        let question = line(&approval.question, 300);
        let free = approval
            .query()
            .free_places()
            .map(|place| format!("-- May vary: {place}\n"));
        let example = format!(
            "-- {question}\n{}{}\n",
            String::from_iter(free),
            approval.query().sql
        );
        if text.len() + example.len() <= room {
            text += &example;
        }
    }
    text
}

fn proposal(sql: &str) -> PromptMessage {
    PromptMessage::assistant(if sql.is_empty() {
        "(no usable reply)".to_owned()
    } else {
        format!("```sql\n{sql}\n```")
    })
}

fn error_of(attempt: &Attempt, share_values: bool) -> String {
    match (attempt.ran, share_values) {
        (false, _) => attempt.error.clone(),
        (true, true) => data(&shorten(&attempt.error, 1000)),
        (true, false) => "it passed the database's check, but raised an error on the data. The \
            message is withheld; guard its casts, divisions and subqueries."
            .to_owned(),
    }
}

/// What the model can do about a warning.
fn remedy(warning: &Warning) -> &'static str {
    match warning {
        Warning::MultipliedSum { .. }
        | Warning::OverlappingGroups { .. }
        | Warning::UncheckedJoin { .. }
        | Warning::UnconditionedJoin { .. } => {
            "Add up before that join, or filter with EXISTS, or count distinct keys. Repeat the SQL \
             only if the repetition is meant."
        }
        Warning::SumOfSubtotals { .. } => {
            "Leave the rows of totals out, or read the tables under them."
        }
        Warning::DefaultForNull { .. } => {
            "Use NOT IN, LEFT ANTI JOIN, or toNullable() in a subquery on that side."
        }
        Warning::WithoutFinal { .. } => {
            "Put FINAL after the table. Repeat the SQL only if old versions are meant."
        }
    }
}
