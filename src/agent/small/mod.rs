//! Drafting with a small model, which copies patterns but cannot follow instructions.
//!
//! Code does all that it can. It finds the values and the period that the question names, and gives
//! them as hints. The model then writes a short SQL, within a grammar, and code adds the joins.

mod clauses;
mod examples;
mod grammar;
mod joins;
mod lexeme;
mod names;
mod period;
mod question;
mod terms;
mod translate;

use std::sync::Arc;

use jiff::Timestamp;
use regex::regex;

use self::grammar::ShortSql;
use self::names::{ShownColumn, ShownTable, shown_tables};
use self::translate::Translator;
use super::numerals::numerals;
use super::prompt_schema::{PromptSchema, TableClues};
use super::reply::DraftedSql;
use super::search::words;
use super::task::Task;
use super::values::NamedValue;
use super::{Agent, DraftEvent, Purpose};
use crate::model::{Fit, Grammar, ModelError, ModelRequest, PromptMessage, StopReason};
use crate::system::telemetry::{Trace, data};

const MAX_TABLES: usize = 5;
/// Where a column's values are not known, it may be compared with a run of up to this many words of
/// the question.
const MAX_QUOTED_WORDS: usize = 4;

/// A condition that the question calls for.
struct Hint {
    /// As in `orders.status`.
    column: String,
    operator: &'static str,
    /// The value as an SQL literal, with its quotes.
    string: String,
}

/// Asks the model for a draft. It gets one attempt, since it cannot learn from an error.
///
/// # Errors
/// Fails when the model call fails.
pub async fn draft(
    agent: &Agent,
    task: &Task,
    prompt_schema: &PromptSchema,
    about: String,
    trace: &Trace,
) -> Result<DraftEvent, ModelError> {
    let question = question::whole(task);
    if !task.attempts.is_empty() || question::is_too_hard(&question) {
        return Ok(DraftEvent::OutOfDepth);
    }
    let values = task.values.named_in(&question);
    let places = fixed_tables(prompt_schema)
        .unwrap_or_else(|| likeliest_tables(&question, &values, task, prompt_schema));
    let tables = shown_tables(prompt_schema, &places[..places.len().min(MAX_TABLES)]);
    let hints = hints(&question, &values, &tables, prompt_schema);
    let grammar = Arc::new(grammar_for(&question, task, &tables, &hints));

    let mut request = start_of_request(&tables, prompt_schema);
    let conditions = Vec::from_iter(hints.iter().map(Hint::condition));
    request.messages.push(PromptMessage::user(with_hints(
        &question, conditions, &tables,
    )));
    request.grammar = Some(grammar.clone());
    request.about = about;
    let reply = agent.call(Purpose::Draft, &request, trace).await?;

    let is_whole =
        reply.stop_reason == StopReason::Complete && grammar.fit(&reply.text) == Fit::Whole;
    if !is_whole || question::is_misread(&question, &reply.text) {
        return Ok(DraftEvent::OutOfDepth);
    }
    let translator = Translator {
        catalog: &prompt_schema.catalog,
        dialect: prompt_schema.dialect,
        tables: &tables,
        wants_names_only: regex!(r"(?i)^(?:who|which|name)\b").is_match(&question)
            && !regex!(r"(?i)\bhow (?:much|many)\b|\b(?:and|with) (?:the|their|its|what)\b")
                .is_match(&question),
    };
    let pieces = lexeme::lexemes(&reply.text);
    Ok(match pieces.and_then(|pieces| translator.query(&pieces)) {
        Some(sql) => DraftEvent::Sql(DraftedSql::unexplained(sql)),
        None => DraftEvent::OutOfDepth,
    })
}

/// The start that every request on this database shares. Returns `None` if the tables depend on the
/// question.
pub fn fixed_start(prompt_schema: &PromptSchema) -> Option<ModelRequest> {
    let tables = shown_tables(prompt_schema, &fixed_tables(prompt_schema)?);
    Some(start_of_request(&tables, prompt_schema))
}

/// A tiny drafting call, for `doctor`.
pub fn probe() -> ModelRequest {
    let grammar = ShortSql {
        tables: vec!["pets".to_owned(), "toys".to_owned()],
        columns: ["pets.id", "toys.id"]
            .map(|word| (word.to_owned(), Vec::new()))
            .into(),
        ..ShortSql::default()
    };
    ModelRequest {
        system: "Translate the question into one SQL query.\npets(id)\ntoys(id)".to_owned(),
        messages: vec![
            PromptMessage::user("Count the pets."),
            PromptMessage::assistant("SELECT COUNT(*) FROM pets;"),
            PromptMessage::user("Count the toys."),
        ],
        grammar: Some(Arc::new(grammar)),
        ..ModelRequest::default()
    }
}

/// All the tables, if they are few enough to be shown for every question.
fn fixed_tables(prompt_schema: &PromptSchema) -> Option<Vec<usize>> {
    let count = prompt_schema.catalog.tables.len();
    (count <= MAX_TABLES).then(|| (0..count).collect())
}

/// The tables for a question, best first. The thread's earlier SQL is ignored, since the model is
/// not shown it.
fn likeliest_tables(
    question: &str,
    values: &[NamedValue],
    task: &Task,
    prompt_schema: &PromptSchema,
) -> Vec<usize> {
    let holding = values
        .iter()
        .filter_map(|value| prompt_schema.place_of(&value.column.table));
    let clues = TableClues {
        subject: question,
        definitions: &task.definitions(prompt_schema),
        earlier_sql: "",
        with_values: &Vec::from_iter(holding),
    };
    prompt_schema.select(&clues, 0)
}

/// The tables and the examples. They hold no stored value, since the model keeps them in a file.
fn start_of_request(tables: &[ShownTable<'_>], prompt_schema: &PromptSchema) -> ModelRequest {
    let mut system = "Translate the question into one SQL query. The tables are already joined, \
        so use any of these columns and write no JOIN. If the columns cannot answer it, write \
        NONE."
        .to_owned();
    for table in tables {
        let words = Vec::from_iter(table.columns.iter().map(|column| column.word.as_str()));
        system += &format!("\n{}", words.join(", "));
    }
    let mut messages = Vec::new();
    for example in examples::examples(tables) {
        let asked = with_hints(&example.question, example.conditions, tables);
        messages.extend([
            PromptMessage::user(asked),
            PromptMessage::assistant(example.reply),
        ]);
    }
    if let Some(last) = messages.last_mut() {
        last.is_reused = fixed_tables(prompt_schema).is_some();
    }
    ModelRequest {
        system,
        messages,
        ..ModelRequest::default()
    }
}

/// The question, with what its words stand for and the conditions that it calls for.
fn with_hints(question: &str, conditions: Vec<String>, tables: &[ShownTable<'_>]) -> String {
    match [terms::terms(question, tables), conditions]
        .concat()
        .join(", ")
    {
        hints if hints.is_empty() => question.to_owned(),
        hints => format!("{question} {}", data(&hints)),
    }
}

fn hints(
    question: &str,
    values: &[NamedValue],
    tables: &[ShownTable<'_>],
    prompt_schema: &PromptSchema,
) -> Vec<Hint> {
    let columns = || tables.iter().flat_map(|table| &table.columns);
    let mut hints = Vec::new();
    for value in values {
        let Some(column) = columns().find(|own| own.name == value.column && own.column.is_text())
        else {
            continue;
        };
        // In "sales per country" both words stand for columns, whatever values have them too.
        let is_a_term = |word: &String| {
            let mut nouns = tables
                .iter()
                .map(ShownTable::noun)
                .chain(columns().map(ShownColumn::noun));
            nouns.any(|noun| words(&noun) == words(word)) || !terms::terms(word, tables).is_empty()
        };
        if value.words.iter().all(is_a_term) {
            continue;
        }
        let pattern = format!("%{}%", value.text);
        hints.push(
            match (value.is_an_item, question::leaves_out(question, value)) {
                (true, false) => Hint::new(column, "LIKE", &pattern),
                (true, true) => Hint::new(column, "NOT LIKE", &pattern),
                (false, false) => Hint::new(column, "=", &value.text),
                (false, true) => Hint::new(column, "<>", &value.text),
            },
        );
    }
    let today = prompt_schema
        .schema
        .time_zone
        .to_datetime(Timestamp::now())
        .date();
    let date = terms::date(question, tables);
    if let Some((column, days)) = date.zip(period::period_of(question, today)) {
        hints.push(Hint::new(column, ">=", &days.start.to_string()));
        hints.push(Hint::new(column, "<", &days.end.to_string()));
    }
    hints
}

fn grammar_for(question: &str, task: &Task, tables: &[ShownTable<'_>], hints: &[Hint]) -> ShortSql {
    // A period alone does not show that the question is about the tables.
    let names_a_value = hints
        .iter()
        .any(|hint| ![">=", "<"].contains(&hint.operator));
    let names_a_term = !terms::terms(question, tables).is_empty();
    let mut grammar = ShortSql {
        may_decline: hints.is_empty() || !(names_a_value || names_a_term),
        ..ShortSql::default()
    };
    let phrases = phrases(question);
    for table in tables {
        grammar.tables.push(table.word.clone());
        for column in &table.columns {
            let mut strings = match task.values.short_list(&column.name) {
                _ if column.column.is_date() => {
                    let dates = regex!(r"\d{4}-\d\d-\d\d").find_iter(question);
                    dates.map(|date| quoted(date.as_str())).collect()
                }
                _ if !column.column.is_text() && column.column.labels.is_empty() => Vec::new(),
                Some(values) => values.iter().map(|value| quoted(value)).collect(),
                None => phrases.clone(),
            };
            let own_hints = hints.iter().filter(|hint| hint.column == column.word);
            strings.extend(own_hints.map(|hint| hint.string.clone()));
            grammar.columns.insert(column.word.clone(), strings);
        }
    }

    grammar.numbers.extend(
        numerals(question, "en")
            .into_iter()
            .map(|numeral| numeral.value),
    );
    grammar
}

/// Each run of the question's words as a string, alone and within a pattern.
fn phrases(question: &str) -> Vec<String> {
    let words = Vec::from_iter(
        regex!(r"[\w@&/-]+(?:[.'][\w@-]+)*")
            .find_iter(question)
            .take(40),
    );
    let mut phrases = Vec::new();
    for run in (1..=MAX_QUOTED_WORDS).flat_map(|length| words.windows(length)) {
        let phrase = &question[run[0].start()..run[run.len() - 1].end()];
        phrases.extend([quoted(phrase), quoted(&format!("%{phrase}%"))]);
    }
    phrases
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Hint {
    fn new(column: &ShownColumn<'_>, operator: &'static str, text: &str) -> Self {
        Self {
            column: column.word.clone(),
            operator,
            string: quoted(text),
        }
    }

    fn condition(&self) -> String {
        format!("{} {} {}", self.column, self.operator, self.string)
    }
}
