//! What the model may look up before it drafts. Every look-up but that of values is answered from
//! the catalog.

use std::collections::BTreeSet;

use serde_json::json;

use super::prompt_schema::PromptSchema;
use super::table_line::value_list;
use super::taught::Taught;
use crate::job::past_step::{Lookup, NearMiss, PendingLookup};
use crate::render::shorten;
use crate::sql::profile::Profile;
use crate::system::telemetry::data;
use crate::warehouse::profile::{Subject, ValueLookup, lookup_sql};

/// How long the answer to a look-up may be. The description of one table may be longer.
const ANSWER_CHARS: usize = 6000;
const TABLE_CHARS: usize = 12_000;

const NOTHING: &str = "Nothing by that name is available here.";

/// What must happen before a look-up can be answered.
pub enum LookupPlan {
    NothingToRead,
    Read(ValueLookup),
    /// Some column's values may not be read without approval, so the query needs a click like any
    /// other.
    Card {
        sql: String,
        pending: PendingLookup,
    },
}

/// Reads a look-up from the fields of the model's reply. An unknown `kind` gives `None`.
pub fn read(kind: &str, target: String, word: Option<String>) -> Option<Lookup> {
    let items = |list: &str| -> Vec<String> {
        let items = list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        items.take(Lookup::MAX_ITEMS).map(str::to_owned).collect()
    };
    Some(match kind {
        "schemas" => Lookup::Schemas,
        "tables" => Lookup::Tables { schema: target },
        "search" => Lookup::Search { words: target },
        "table" => Lookup::Table { name: target, word },
        "profile" => Lookup::Values {
            columns: items(&target),
            words: items(&word.unwrap_or_default()),
        },
        _ => return None,
    })
}

/// Rebuilds the reply in which the model asked for this look-up.
pub fn as_reply(lookup: &Lookup) -> String {
    let (kind, target, word) = match lookup {
        Lookup::Schemas => ("schemas", String::new(), String::new()),
        Lookup::Tables { schema } => ("tables", schema.clone(), String::new()),
        Lookup::Search { words } => ("search", words.clone(), String::new()),
        Lookup::Table { name, word } => ("table", name.clone(), word.clone().unwrap_or_default()),
        Lookup::Values { columns, words } => ("profile", columns.join(", "), words.join(", ")),
    };
    json!({ "action": "look_up", "look_up": kind, "target": target, "word": word }).to_string()
}

/// Says what must be read, if anything, and on whose authority.
pub fn plan_lookup(lookup: &Lookup, prompt_schema: &PromptSchema, taught: &Taught) -> LookupPlan {
    let Lookup::Values { columns, words } = lookup else {
        return LookupPlan::NothingToRead;
    };
    let mut subjects: Vec<Subject<'_>> = Vec::new();
    for subject in columns
        .iter()
        .filter_map(|name| prompt_schema.find_column(name))
    {
        if subjects.iter().all(|known| known.name() != subject.name()) {
            subjects.push(subject);
        }
    }
    if subjects.is_empty() || !taught.shares_values {
        return LookupPlan::NothingToRead;
    }
    let permits = subjects
        .iter()
        .map(|&subject| taught.allowed.permit(subject));
    match permits.collect::<Option<Vec<_>>>() {
        Some(permits) => LookupPlan::Read(ValueLookup::new(&permits, words)),
        None => LookupPlan::Card {
            sql: lookup_sql(&subjects, words),
            pending: PendingLookup {
                lookup: lookup.clone(),
                columns: subjects.iter().map(Subject::name).collect(),
            },
        },
    }
}

/// The answer that the model gets, under the current policy. `found` holds the values that were
/// read for the look-up.
pub fn answer(
    lookup: &Lookup,
    found: &[Profile],
    prompt_schema: &PromptSchema,
    taught: &Taught,
) -> String {
    let text = match lookup {
        Lookup::Schemas => shorten(&schemas(prompt_schema), ANSWER_CHARS),
        Lookup::Tables { schema } => shorten(&tables(schema, prompt_schema), ANSWER_CHARS),
        Lookup::Search { words } => shorten(&search(words, prompt_schema, taught), ANSWER_CHARS),
        Lookup::Table { name, word } => table(name, word.as_deref(), prompt_schema),
        Lookup::Values { .. } if !taught.shares_values => {
            "Values are withheld from you. Compare in any letter case, and say so among your \
             assumptions."
                .to_owned()
        }
        Lookup::Values { columns, .. } => {
            let chars = ANSWER_CHARS / columns.len().max(1);
            let line = |name: &String| values(name, found, chars, prompt_schema);
            Vec::from_iter(columns.iter().map(line)).join("\n")
        }
    };
    if text.is_empty() {
        NOTHING.to_owned()
    } else {
        text
    }
}

fn schemas(prompt_schema: &PromptSchema) -> String {
    let tables = prompt_schema.catalog.tables.iter();
    let schemas: BTreeSet<&str> = tables.map(|table| table.name.schema.as_str()).collect();
    Vec::from_iter(schemas).join(", ")
}

fn tables(schema: &str, prompt_schema: &PromptSchema) -> String {
    let catalog = &prompt_schema.catalog;
    let mut names = Vec::new();
    for table in &catalog.tables {
        if schema.is_empty() || table.name.schema.eq_ignore_ascii_case(schema) {
            names.push(catalog.spell(&table.name, prompt_schema.dialect));
        }
    }
    names.join(", ")
}

fn search(words: &str, prompt_schema: &PromptSchema, taught: &Taught) -> String {
    let chosen = prompt_schema.definitions_for(words, &taught.facts, prompt_schema.budget);
    let found = chosen.named.iter().chain(&chosen.related);
    let entries: String = found.map(|definition| definition.entry()).collect();
    let tables = prompt_schema.index.rank(words).into_iter().take(10);
    entries + &prompt_schema.text_of(tables)
}

/// `name` is either `table` or `table.column`.
fn table(name: &str, word: Option<&str>, prompt_schema: &PromptSchema) -> String {
    let Some(at) = prompt_schema.find(name) else {
        let describe = |subject: Subject<'_>| {
            let table_line = prompt_schema.table_line(subject.table);
            table_line.part(&[subject.column])
        };
        return prompt_schema
            .find_column(name)
            .map(describe)
            .unwrap_or_default();
    };
    prompt_schema.whole_line(at, word.unwrap_or_default(), TABLE_CHARS)
}

fn values(name: &str, found: &[Profile], chars: usize, prompt_schema: &PromptSchema) -> String {
    let Some(subject) = prompt_schema.find_column(name) else {
        return format!("{name}: {NOTHING}");
    };
    let column = subject.name();
    let Some(profile) = found.iter().find(|profile| profile.column == column) else {
        return format!("{name}: Its values could not be read. Draft without them.");
    };
    let list = data(&if profile.are_numbers {
        shorten(&profile.values.join(", "), chars)
    } else {
        value_list(&profile.values, prompt_schema.dialect, chars)
    });
    match (profile.is_whole, profile.values.is_empty()) {
        (true, false) => format!("{name} holds only: {list}"),
        (true, true) => format!("{name} holds no value."),
        (false, false) => format!("{name} holds, with any that have the word first: {list}, …"),
        (false, true) => format!("{name} has no such value that can be shown."),
    }
}

/// What the model is told of a draft whose strings are not stored as it wrote them.
pub fn correction(misses: &[NearMiss], prompt_schema: &PromptSchema, taught: &Taught) -> String {
    let dialect = prompt_schema.dialect;
    let mut text = String::new();
    for miss in misses {
        // The policy may have hidden the column since the draft. A list of labels comes from the
        // catalog, and so may be shown even where stored values may not.
        let Some(subject) = prompt_schema.subject(&miss.column) else {
            continue;
        };
        let may_be_shown = taught.shares_values || !subject.column.labels.is_empty();
        let column = prompt_schema.spell_column(&miss.column);
        let written = dialect.literal(&miss.text);
        text += &if miss.nearest.is_empty() || !may_be_shown {
            format!("{written} matches no known value of {column}; a profile lists them.\n")
        } else {
            let nearest = data(&value_list(&miss.nearest, dialect, ANSWER_CHARS));
            format!("{written} does not match these stored values of {column}: {nearest}\n")
        };
    }
    text + "Draft again with the values as they are stored, or repeat the SQL if it is right."
}
