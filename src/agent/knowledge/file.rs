//! The knowledge file, in TOML.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::note::{NotedJoin, TableNote, TableReference};
use super::{Aggregate, Formula, Knowledge, Metric};
use crate::config::read_toml;
use crate::sql::catalog::Pattern;
use crate::sql::result_shape::Unit;
use crate::store::SavedQuery;

/// The file that `knowledge` names.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KnowledgeFile {
    facts: Vec<String>,
    glossary: BTreeMap<String, String>,
    tables: BTreeMap<String, TableEntry>,
    metrics: BTreeMap<String, MetricEntry>,
    queries: Vec<QueryEntry>,
}

/// One entry under `[tables]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TableEntry {
    note: Option<String>,
    columns: BTreeMap<String, String>,
    /// The columns that together identify a row.
    key: Vec<String>,
    /// For each column, the `table.column` that it refers to.
    joins: BTreeMap<String, String>,
    /// For each column, `percent`, `fraction`, or any other name.
    units: BTreeMap<String, String>,
    /// The columns whose sums are meaningful.
    additive: Vec<String>,
}

/// One entry under `[metrics]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MetricEntry {
    table: String,
    expression: String,
    filter: Option<String>,
    time_column: Option<String>,
    label: Option<String>,
    description: Option<String>,
}

/// One entry under `[[queries]]`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct QueryEntry {
    question: String,
    sql: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    explanation: String,
}

/// Adds what the file says. An error gives the file, and the line or the entry.
pub fn read_into(knowledge: &mut Knowledge, path: &Path) -> Result<()> {
    let file: KnowledgeFile = read_toml(path)?;
    for (table, entry) in file.tables {
        let place = || format!("in {}, under [tables.{table}]", path.display());
        knowledge
            .notes
            .push(entry.into_note(&table).with_context(place)?);
    }
    for (name, entry) in file.metrics {
        // The knowledge file overrides dbt. It is easier to edit, so it is where a team corrects
        // what dbt says.
        let metrics = &mut knowledge.metrics;
        metrics.retain(|metric| !metric.name.eq_ignore_ascii_case(&name));
        metrics.push(entry.into_metric(name));
    }
    for entry in file.queries {
        knowledge.queries.push(SavedQuery {
            question: entry.question,
            sql: entry.sql,
            explanation: entry.explanation,
            ..SavedQuery::default()
        });
    }
    knowledge.glossary = file.glossary;
    knowledge.facts = file.facts;
    Ok(())
}

/// The text of the file at `path`, or of a new one, with these facts added and these queries in
/// place of its own.
///
/// # Errors
/// Fails when the file cannot be read.
pub fn export<'a>(
    path: Option<&Path>,
    taught_facts: impl Iterator<Item = &'a str>,
    queries: Vec<SavedQuery>,
) -> Result<String> {
    let mut file: toml::Table = path.map(read_toml).transpose()?.unwrap_or_default();
    let written_facts = file.remove("facts").map(toml::Value::try_into);
    let mut facts: Vec<String> = written_facts.transpose()?.unwrap_or_default();
    for fact in taught_facts {
        if !facts.iter().any(|known| known == fact) {
            facts.push(fact.to_owned());
        }
    }
    let entry = |saved: SavedQuery| QueryEntry {
        question: saved.question,
        sql: saved.sql,
        explanation: saved.explanation,
    };
    let queries: Vec<QueryEntry> = queries.into_iter().map(entry).collect();
    file.insert("facts".to_owned(), toml::Value::try_from(facts)?);
    file.insert("queries".to_owned(), toml::Value::try_from(queries)?);
    file.retain(|_, value| value.as_array().is_none_or(|items| !items.is_empty()));
    Ok(toml::to_string_pretty(&file)?)
}

impl TableEntry {
    fn into_note(self, table: &str) -> Result<TableNote> {
        let mut note = TableNote::on(reference(table));
        note.text = self.note;
        note.columns = self.columns;
        note.additive = self.additive;
        for (column, unit) in self.units {
            let unit = match unit.trim().to_lowercase().as_str() {
                "" => bail!(
                    "the unit of {column} is empty; write \"percent\", \"fraction\" or a name"
                ),
                "percent" | "percentage" | "%" => Unit::Percent,
                "fraction" => Unit::Fraction,
                _ => Unit::Named(unit.trim().to_owned()),
            };
            note.units.insert(column, unit);
        }
        if !self.key.is_empty() {
            note.unique_keys.push(self.key);
        }
        for (column, target) in self.joins {
            let (target, target_column) = target.rsplit_once('.').with_context(|| {
                format!("the join of {column} needs a table and a column, as in \"{target}.id\"")
            })?;
            note.joins.push(NotedJoin {
                columns: vec![column],
                target: reference(target),
                target_columns: vec![target_column.trim().to_owned()],
            });
        }
        Ok(note)
    }
}

impl MetricEntry {
    fn into_metric(self, name: String) -> Metric {
        let aggregate = Aggregate {
            table: reference(&self.table),
            expression: self.expression,
            filters: Vec::from_iter(self.filter),
            time_column: self.time_column,
        };
        Metric {
            name,
            label: self.label,
            description: self.description,
            formula: Formula::Aggregate(aggregate),
        }
    }
}

fn reference(table: &str) -> TableReference {
    TableReference {
        pattern: Pattern(table.to_owned()),
        is_from_dbt: false,
    }
}
