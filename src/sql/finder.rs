//! Finds the tables that a pattern matches, without trying every table.

use std::collections::{HashMap, HashSet};

use super::catalog::{Catalog, Pattern, TableName};

pub struct TableFinder {
    names: Vec<TableName>,
    /// Positions in the catalog, by the [`last_part`] of the table's name.
    by_last_part: HashMap<String, Vec<usize>>,
    /// In lower case.
    schemas: HashSet<String>,
}

impl TableFinder {
    /// Takes time in proportion to the number of tables.
    pub fn new(catalog: &Catalog) -> Self {
        let names: Vec<TableName> = catalog
            .tables
            .iter()
            .map(|table| table.name.clone())
            .collect();
        let mut by_last_part: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, name) in names.iter().enumerate() {
            by_last_part
                .entry(last_part(&name.table))
                .or_default()
                .push(at);
        }
        let schemas = names
            .iter()
            .map(|name| name.schema.to_ascii_lowercase())
            .collect();
        Self {
            names,
            by_last_part,
            schemas,
        }
    }

    /// The catalog positions of the tables that match, in order.
    pub fn matching(&self, pattern: &Pattern) -> Vec<usize> {
        let last_part = last_part(&pattern.0);
        let mut candidates = if last_part.contains('*') {
            (0..self.names.len()).collect()
        } else {
            self.by_last_part
                .get(&last_part)
                .cloned()
                .unwrap_or_default()
        };
        candidates.retain(|&at| pattern.matches_table(&self.names[at]));
        candidates
    }

    /// Whether any table is in this schema, in any letter case.
    pub fn has_schema(&self, schema: &str) -> bool {
        self.schemas.contains(&schema.to_ascii_lowercase())
    }
}

/// The last part of a dotted name, normalised. A pattern with no star in that part has the same
/// last part as every name that it matches.
fn last_part(name: &str) -> String {
    // A capital sigma lower-cases to ς or σ depending on its neighbours, so the two are merged.
    let name = name.to_lowercase().replace('ς', "σ");
    let last = name.rsplit('.').next().unwrap_or_default();
    last.trim_matches(|c: char| c == '"' || c == '`' || c.is_whitespace())
        .to_owned()
}
