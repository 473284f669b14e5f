//! What the model may look up before it drafts. All but a profile is answered from the catalog.

use std::collections::BTreeSet;

use super::prompt_schema::PromptSchema;
use crate::render::{line, shorten};
use crate::sql::rows::Rows;
use crate::telemetry::data;
use crate::warehouse::profile::{Aspect, COMMON_VALUES, ProfileQuery, Subject};
use crate::warehouse::{self, Database};

/// How long the answer to a look-up may be, and that for one table.
const ANSWER_CHARS: usize = 6000;
const TABLE_CHARS: usize = 12_000;

/// Something that the model has asked to see.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup {
    Schemas,
    Tables {
        schema: String,
    },
    Search {
        words: String,
    },
    Table {
        name: String,
        word: Option<String>,
    },
    Profile {
        column: String,
        word: Option<String>,
    },
}

/// How a look-up is to be answered.
pub enum Plan {
    Known(String),
    Profile(Vec<ProfileQuery>),
    /// A profile of a column that is not listed, which needs approval like any other query.
    Card {
        sql: String,
        explanation: String,
    },
}

impl Lookup {
    /// Reads a look-up from the fields of the model's reply. An unknown `kind` gives `None`.
    pub fn new(kind: &str, target: String, word: Option<String>) -> Option<Self> {
        Some(match kind {
            "schemas" => Self::Schemas,
            "tables" => Self::Tables { schema: target },
            "search" => Self::Search { words: target },
            "table" => Self::Table { name: target, word },
            "profile" => Self::Profile {
                column: target,
                word,
            },
            _ => return None,
        })
    }

    /// For the thread and the audit.
    pub fn describe(&self) -> String {
        let what = match self {
            Self::Schemas => "the schemas".to_owned(),
            Self::Tables { .. } => "the list of tables".to_owned(),
            Self::Search { words } => format!("tables about \"{words}\""),
            Self::Table { name, .. } => format!("the columns of {name}"),
            Self::Profile { column, word: None } => format!("the values of {column}"),
            Self::Profile {
                column,
                word: Some(word),
            } => format!("values like \"{word}\" in {column}"),
        };
        line(&what, 150)
    }

    /// Answers from the catalog where it can, and otherwise says what must be read.
    pub fn plan(
        &self,
        prompt_schema: &PromptSchema,
        database: &Database,
        share_values: bool,
    ) -> Plan {
        let tables = &prompt_schema.catalog.tables;
        let known = match self {
            Self::Schemas => tables
                .iter()
                .map(|table| table.name.schema.as_str())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect::<Vec<_>>()
                .join(", "),
            Self::Tables { schema } => {
                let listed = tables.iter().filter(|table| {
                    schema.is_empty() || table.name.schema.eq_ignore_ascii_case(schema)
                });
                listed
                    .map(|table| {
                        prompt_schema
                            .catalog
                            .spell(&table.name, prompt_schema.dialect)
                    })
                    .collect::<Vec<_>>()
                    .join(", ")
            }
            Self::Search { words } => {
                let definitions = prompt_schema.definitions_for(words).named;
                let entries: String = definitions.iter().map(|named| named.entry()).collect();
                let tables = prompt_schema.index.rank(words).into_iter().take(10);
                entries + &prompt_schema.text_of(tables)
            }
            Self::Table { name, word } => {
                let text = describe_table(name, word.as_deref(), prompt_schema);
                return Plan::Known(text.unwrap_or_else(nothing));
            }
            Self::Profile { column, word } => {
                return profile(
                    column,
                    word.as_deref(),
                    prompt_schema,
                    database,
                    share_values,
                );
            }
        };
        Plan::Known(if known.is_empty() {
            nothing()
        } else {
            shorten(&known, ANSWER_CHARS)
        })
    }
}

/// `name` is a table's, or a column's after its table's.
fn describe_table(name: &str, word: Option<&str>, prompt_schema: &PromptSchema) -> Option<String> {
    let Some(at) = prompt_schema.find(name) else {
        let (at, column) = prompt_schema.find_column(name)?;
        return Some(prompt_schema.table_line(at).part(&[column]));
    };
    let table_line = prompt_schema.table_line(at);
    let whole = table_line.whole(TABLE_CHARS);
    let picked = table_line.columns_about(word.unwrap_or_default());
    Some(if whole.is_abridged && !picked.is_empty() {
        shorten(&table_line.part(&picked), TABLE_CHARS)
    } else {
        whole.text
    })
}

fn nothing() -> String {
    "Nothing by that name is available here.".to_owned()
}

fn profile(
    target: &str,
    word: Option<&str>,
    prompt_schema: &PromptSchema,
    database: &Database,
    share_values: bool,
) -> Plan {
    let subject = prompt_schema
        .find_column(target)
        .map(|(at, column)| Subject {
            dialect: prompt_schema.dialect,
            catalog: &prompt_schema.catalog,
            table: &prompt_schema.catalog.tables[at],
            column,
        });
    let Some(subject) = subject else {
        return Plan::Known(nothing());
    };
    let aspects = [word.map_or(Aspect::Summary, Aspect::Near), Aspect::Common];
    let queries: Option<Vec<_>> = aspects
        .iter()
        .map(|&aspect| ProfileQuery::new(subject, aspect, &database.config.profile_columns))
        .collect();
    match queries {
        _ if !share_values => Plan::Known(
            "Values are withheld from you. Match partially, in any letter case.".to_owned(),
        ),
        Some(queries) => Plan::Profile(queries),
        None => Plan::Card {
            sql: subject.sql(word.map_or(Aspect::Common, Aspect::Near)),
            explanation: format!(
                "Lists values of {target}, which I need to see first. Ask again once it has run."
            ),
        },
    }
}

/// A profile's rows, for the model.
pub fn tell(outcome: &Result<Rows, warehouse::WarehouseError>) -> String {
    let Ok(rows) = outcome else {
        return "The profile could not be read in time.".to_owned();
    };
    let names: Vec<&str> = rows
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .collect();
    let cells = |row: &Vec<Option<String>>| {
        row.iter()
            .map(|cell| cell.as_ref().map(|text| shorten(text, 100)))
            .collect::<Vec<_>>()
    };
    format!(
        "{}: {}",
        names.join(", "),
        data(&serde_json::json!(rows.rows.iter().map(cells).collect::<Vec<_>>()).to_string())
    )
}

/// A column's common values on one line, for the prompt.
pub fn common_values(column: &str, rows: &Rows, prompt_schema: &PromptSchema) -> String {
    let values: Vec<String> = rows
        .column(0)
        .flatten()
        .filter(|value| value.len() <= 60)
        .map(|value| prompt_schema.dialect.literal(value))
        .collect();
    let more = if values.len() < rows.rows.len() || rows.rows.len() >= COMMON_VALUES {
        " and others"
    } else {
        ""
    };
    format!("{column}: {}{more}", data(&values.join(", ")))
}
