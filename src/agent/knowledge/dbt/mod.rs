//! dbt's `manifest.json`: its descriptions, its metrics, and what its tests and constraints say
//! of keys and values.

mod constraints;
mod metrics;
mod semantic;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use regex::regex;
use serde::Deserialize;
use serde_json::Value;

use self::constraints::Constraint;
use self::semantic::{SemanticLayer, SemanticModel};
use super::Knowledge;
use super::note::{NotedJoin, TableNote, TableReference};
use crate::config::read_text;
use crate::sql::catalog::Pattern;

/// The parts of a manifest that are used.
#[derive(Deserialize)]
struct Manifest {
    nodes: BTreeMap<String, Node>,
    #[serde(default)]
    sources: BTreeMap<String, Node>,
    #[serde(default)]
    semantic_models: BTreeMap<String, SemanticModel>,
    #[serde(default)]
    metrics: BTreeMap<String, Value>,
}

/// A model, a seed, a snapshot, a source or a test.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    resource_type: String,
    schema: Option<String>,
    name: String,
    alias: Option<String>,
    identifier: Option<String>,
    description: Option<String>,
    columns: BTreeMap<String, NodeColumn>,
    constraints: Vec<Constraint>,
    config: NodeConfig,
    depends_on: Dependencies,
    test_metadata: Option<GenericTest>,
    /// The model that a test is on. A test on a source has none.
    attached_node: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeColumn {
    description: Option<String>,
    constraints: Vec<Constraint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeConfig {
    materialized: Option<String>,
    /// The condition that limits a test to some rows.
    r#where: Option<String>,
    severity: Option<String>,
    /// How many failing rows make a test fail, as in `!= 0`.
    error_if: Option<String>,
}

/// The ids of the nodes that a node reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependencies {
    nodes: Vec<String>,
}

/// A test such as `unique`, with its arguments.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GenericTest {
    name: String,
    kwargs: Value,
}

pub fn read_into(knowledge: &mut Knowledge, path: &Path) -> Result<()> {
    let mut manifest: Manifest = serde_json::from_str(&read_text(path)?)
        .with_context(|| format!("{} is not a dbt manifest", path.display()))?;
    manifest.nodes.append(&mut manifest.sources);
    for node in manifest.nodes.values() {
        let table = node.table().map(|table| table.pattern);
        knowledge.manifest_tables.extend(table);
        knowledge.notes.extend(node.descriptions());
        knowledge.notes.extend(manifest.note_from_test(node));
        knowledge
            .notes
            .extend(constraints::note_on(node, &manifest));
    }
    let layer = SemanticLayer(manifest.semantic_models.into_values().collect());
    knowledge.notes.extend(layer.keys());
    knowledge.metrics = metrics::read(manifest.metrics.into_values(), &layer);
    knowledge.manifest_metrics = knowledge.metrics.len();
    Ok(())
}

impl Manifest {
    /// A test with a `where` checks only some rows, and so says nothing of the table. A test that
    /// tolerates failing rows is trusted only for what to join.
    fn note_from_test(&self, node: &Node) -> Option<TableNote> {
        let test = node.test_metadata.as_ref()?;
        let may_be_broken = node.config.tolerates_failures() && test.name != "relationships";
        if node.config.r#where.is_some() || may_be_broken {
            return None;
        }
        let target = test.kwargs["to"].as_str();
        let target = target.and_then(|call| self.referred_to(node, call));
        let mut dependencies = node.depends_on.nodes.iter();
        let other_than_target = dependencies.find(|id| Some(*id) != target);
        let tested = node.attached_node.as_ref().or(other_than_target).or(target);
        let mut note = TableNote::on(self.table(tested?)?);

        let strings = |key: &str| Vec::<String>::deserialize(&test.kwargs[key]).ok();
        let column = |key: &str| test.kwargs[key].as_str().map(unquoted);
        match test.name.as_str() {
            "unique" => note.unique_keys.push(vec![column("column_name")?]),
            "unique_combination_of_columns" => {
                note.unique_keys.push(strings("combination_of_columns")?);
            }
            "accepted_values" => {
                note.values
                    .insert(column("column_name")?, strings("values")?);
            }
            "relationships" => note.joins.push(NotedJoin {
                columns: vec![column("column_name")?],
                target: self.table(target?)?,
                target_columns: vec![column("field")?],
            }),
            _ => return None,
        }
        Some(note)
    }

    /// The id of the node that another's `ref('users')` or `source('shop', 'users')` means.
    fn referred_to<'a>(&self, from: &'a Node, call: &str) -> Option<&'a String> {
        let is_source = call.contains("source(");
        let names = regex!(r#"['"]([^'"]+)['"]"#).captures_iter(call);
        let names: Vec<&str> = names.map(|found| found.extract::<1>().1[0]).collect();
        let is_meant = |node: &Node| {
            names.contains(&node.name.as_str()) && is_source == (node.resource_type == "source")
        };
        let mut ids = from.depends_on.nodes.iter();
        ids.find(|id| self.nodes.get(*id).is_some_and(is_meant))
    }

    fn table(&self, id: &str) -> Option<TableReference> {
        self.nodes.get(id)?.table()
    }
}

impl NodeConfig {
    fn tolerates_failures(&self) -> bool {
        let only_warns = |severity: &String| !severity.eq_ignore_ascii_case("error");
        let has_margin = |test: &String| !regex!(r"^\s*(?:!=|<>|>)\s*0\s*$").is_match(test);
        self.severity.iter().any(only_warns) || self.error_if.iter().any(has_margin)
    }
}

impl Node {
    /// An ephemeral model has no table. A table that has its name is something else.
    fn table(&self) -> Option<TableReference> {
        let kinds = ["model", "seed", "snapshot", "source"];
        let is_ephemeral = self.config.materialized.as_deref() == Some("ephemeral");
        if is_ephemeral || !kinds.contains(&self.resource_type.as_str()) {
            return None;
        }
        let table = self.alias.as_ref().or(self.identifier.as_ref());
        let schema = self.schema.as_deref().unwrap_or("*");
        Some(reference(schema, table.unwrap_or(&self.name)))
    }

    fn descriptions(&self) -> Option<TableNote> {
        let mut note = TableNote::on(self.table()?);
        note.text = self.description.clone();
        for (name, column) in &self.columns {
            if let Some(text) = &column.description {
                note.columns.insert(unquoted(name), text.clone());
            }
        }
        Some(note)
    }
}

fn reference(schema: &str, table: &str) -> TableReference {
    TableReference {
        pattern: Pattern(format!("{schema}.{table}")),
        is_from_dbt: true,
    }
}

fn unquoted(column: &str) -> String {
    column.trim_matches(['"', '`', '[', ']']).to_owned()
}
