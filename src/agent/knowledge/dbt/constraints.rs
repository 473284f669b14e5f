//! The keys that a dbt model declares as constraints. Many warehouses do not keep them, and no view
//! has any, so the manifest is often the only place where they stand.

use regex::regex;
use serde::Deserialize;

use super::{Manifest, Node, reference, unquoted};
use crate::agent::knowledge::note::{NotedJoin, TableNote, TableReference};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Constraint {
    r#type: String,
    /// Empty for a column's own constraint.
    columns: Vec<String>,
    /// A foreign key's table: a call such as `ref('users')`, or its name once dbt has compiled that.
    to: Option<String>,
    to_columns: Vec<String>,
    /// The older form of those two, as in `shop.users (id)`.
    expression: Option<String>,
}

pub(super) fn note_on(node: &Node, manifest: &Manifest) -> Option<TableNote> {
    let mut note = TableNote::on(node.table()?);
    let mut all = Vec::from_iter(node.constraints.iter().map(|own| (own, &own.columns[..])));
    for (name, column) in &node.columns {
        all.extend(
            column
                .constraints
                .iter()
                .map(|own| (own, std::slice::from_ref(name))),
        );
    }
    let mut primary_key = Vec::new();
    for (constraint, columns) in all {
        let columns = unquoted_all(columns.iter().map(String::as_str));
        match constraint.r#type.as_str() {
            // A table has one such key, so where several columns claim it, it is all of them.
            "primary_key" => primary_key.extend(columns),
            "unique" => note.unique_keys.push(columns),
            "foreign_key" => note.joins.extend(constraint.join(columns, node, manifest)),
            _ => {}
        }
    }
    note.unique_keys.insert(0, primary_key);
    Some(note)
}

impl Constraint {
    fn join(&self, columns: Vec<String>, node: &Node, manifest: &Manifest) -> Option<NotedJoin> {
        let (target, target_columns) = match &self.to {
            Some(to) => (
                to.as_str(),
                unquoted_all(self.to_columns.iter().map(String::as_str)),
            ),
            None => {
                let (table, list) = self.expression.as_ref()?.split_once('(')?;
                (table, unquoted_all(list.split_once(')')?.0.split(',')))
            }
        };
        let target = match target.contains('(') {
            true => manifest.table(manifest.referred_to(node, target)?)?,
            false => table_named(target, node)?,
        };
        (columns.len() == target_columns.len() && !columns.is_empty()).then_some(NotedJoin {
            columns,
            target,
            target_columns,
        })
    }
}

/// A name with no schema is in that of the node which gives it.
fn table_named(name: &str, node: &Node) -> Option<TableReference> {
    let parts = regex!(r#""[^"]*"|`[^`]*`|\[[^\]]*\]|[^.\s]+"#).find_iter(name);
    let mut parts = unquoted_all(parts.map(|part| part.as_str()));
    let table = parts.pop()?;
    Some(reference(parts.last().or(node.schema.as_ref())?, &table))
}

fn unquoted_all<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    names.map(|name| unquoted(name.trim())).collect()
}
