//! Finds the visible tables that the knowledge file and a dbt manifest name.
//!
//! Invariant: what is said of one table never lands on another that only shares its name.

use std::collections::HashMap;

use crate::sql::catalog::{Catalog, Pattern};
use crate::sql::finder::TableFinder;

/// The visible tables, and where a manifest's tables are among them.
pub struct ReferenceFinder {
    pub(super) visible: TableFinder,
    /// For a manifest that was built for another target, the name here of each of its tables.
    pub(super) moved: HashMap<String, Pattern>,
}

/// A table that a manifest names.
#[derive(Clone)]
pub(super) struct ManifestTable {
    pub pattern: Pattern,
    /// A source stays where it is, whatever the target.
    pub is_source: bool,
}

impl ReferenceFinder {
    /// `whole` has the hidden tables too.
    pub(super) fn new(visible: &Catalog, whole: &Catalog, manifest: &[ManifestTable]) -> Self {
        Self {
            visible: TableFinder::new(visible),
            moved: moved_tables(whole, manifest),
        }
    }
}

/// A manifest that was built for another target names other schemas, and has no model that is
/// here. A table's name must then do, if only one table has it on either side.
fn moved_tables(whole: &Catalog, manifest: &[ManifestTable]) -> HashMap<String, Pattern> {
    let mut moved = HashMap::new();
    if manifest.is_empty() {
        return moved;
    }
    let finder = TableFinder::new(whole);
    let mut models = manifest.iter().filter(|table| !table.is_source);
    if models.any(|model| !finder.matching(&model.pattern).is_empty()) {
        return moved;
    }
    let mut by_name: HashMap<String, Vec<&ManifestTable>> = HashMap::new();
    for table in manifest {
        let (_, name) = table.pattern.0.split_once('.').unwrap_or_default();
        by_name.entry(name.to_lowercase()).or_default().push(table);
    }
    for (name, namesakes) in by_name {
        let name = Pattern(name);
        if let [only] = namesakes[..]
            && let Some((schema, _)) = only.pattern.0.split_once('.')
            && !finder.has_schema(schema)
            && finder.matching(&name).len() == 1
        {
            moved.insert(only.pattern.0.clone(), name);
        }
    }
    moved
}
