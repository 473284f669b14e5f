//! Finds the visible tables that the knowledge file and a dbt manifest name.

use std::collections::HashMap;

use crate::sql::catalog::{Catalog, Pattern};
use crate::sql::finder::TableFinder;

/// The visible tables, and where a manifest's tables are among them.
pub struct ReferenceFinder {
    pub(super) visible: TableFinder,
    /// If the manifest was built for another dbt target, maps each of its tables to the name that
    /// the table has in this database.
    pub(super) moved: HashMap<String, Pattern>,
}

impl ReferenceFinder {
    /// `whole` has the hidden tables too.
    pub(super) fn new(visible: &Catalog, whole: &Catalog, manifest: &[Pattern]) -> Self {
        Self {
            visible: TableFinder::new(visible),
            moved: moved_tables(whole, manifest),
        }
    }
}

/// Matches a manifest that was built for another dbt target. None of its tables is in this
/// database, and neither are their schemas. A table is then matched by its bare name, if only one
/// table on each side has that name.
fn moved_tables(whole: &Catalog, manifest: &[Pattern]) -> HashMap<String, Pattern> {
    let mut moved = HashMap::new();
    if manifest.is_empty() {
        return moved;
    }
    let finder = TableFinder::new(whole);
    if manifest.iter().any(|own| !finder.matching(own).is_empty()) {
        return moved;
    }
    let mut by_name: HashMap<String, Vec<(&str, &Pattern)>> = HashMap::new();
    for table in manifest {
        let (schema, name) = table.0.split_once('.').unwrap_or_default();
        let same_named = by_name.entry(name.to_lowercase()).or_default();
        same_named.push((schema, table));
    }
    for (name, same_named) in by_name {
        let name = Pattern(name);
        if let [(schema, only)] = same_named[..]
            && !finder.has_schema(schema)
            && !whole.schemas.contains(&schema.to_lowercase())
            && finder.matching(&name).len() == 1
        {
            moved.insert(only.0.clone(), name);
        }
    }
    moved
}
