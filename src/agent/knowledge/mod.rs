//! What the team has written down: a knowledge file in TOML, and a dbt manifest.

mod dbt;
mod file;
mod files;
mod finder;
mod metric;
mod note;

use std::collections::{BTreeMap, BTreeSet};

pub use self::file::export;
pub use self::files::KnowledgeFiles;
pub use self::finder::ReferenceFinder;
pub use self::metric::{Aggregate, Formula, Metric};
use self::note::TableNote;

use crate::sql::catalog::{Catalog, Pattern};
use crate::store::SavedQuery;

/// All that the team has written down about one database.
#[derive(Clone, Default)]
pub struct Knowledge {
    pub facts: Vec<String>,
    pub glossary: BTreeMap<String, String>,
    pub metrics: Vec<Metric>,
    pub queries: Vec<SavedQuery>,
    notes: Vec<TableNote>,
    manifest_tables: Vec<Pattern>,
    manifest_metrics: usize,
}

/// How much a dbt manifest says of the tables that the bot can see.
#[derive(Default)]
pub struct ManifestYield {
    /// How many tables it has, and how many of those are visible in the database.
    pub tables: usize,
    pub found_tables: usize,
    pub descriptions: usize,
    pub keys: usize,
    pub joins: usize,
    pub value_lists: usize,
    pub metrics: usize,
}

impl Knowledge {
    /// A finder for the tables that the notes and metrics name. `visible` is `whole` less what is
    /// hidden.
    pub fn finder(&self, visible: &Catalog, whole: &Catalog) -> ReferenceFinder {
        ReferenceFinder::new(visible, whole, &self.manifest_tables)
    }

    /// Whether there is a note on any table.
    pub fn describes_tables(&self) -> bool {
        !self.notes.is_empty()
    }

    /// Adds the notes to the catalog, leaving out any text that is not `showable`.
    pub fn annotate(
        &self,
        catalog: &mut Catalog,
        finder: &ReferenceFinder,
        showable: impl Fn(&str) -> bool,
    ) {
        for note in &self.notes {
            note.add_to(catalog, finder, &showable);
        }
    }

    /// Counts what the manifest would add if the catalog had nothing but its tables and columns.
    pub fn manifest_yield(&self, visible: &Catalog, whole: &Catalog) -> ManifestYield {
        let mut catalog = visible.clone();
        for table in &mut catalog.tables {
            table.comment = None;
            table.unique_keys.clear();
            table.foreign_keys.clear();
            for column in &mut table.columns {
                column.comment = None;
                column.labels.clear();
            }
        }
        let finder = self.finder(visible, whole);
        let mut found = BTreeSet::new();
        for note in self.notes.iter().filter(|note| note.table.is_from_dbt) {
            note.add_to(&mut catalog, &finder, &|_| true);
            found.extend(note.table.find(&finder));
        }
        let mut counts = ManifestYield {
            tables: self.manifest_tables.len(),
            found_tables: found.len(),
            metrics: self.manifest_metrics,
            ..ManifestYield::default()
        };
        for table in &catalog.tables {
            counts.descriptions += usize::from(table.comment.is_some());
            counts.keys += table.unique_keys.len();
            counts.joins += table.foreign_keys.len();
            for column in &table.columns {
                counts.descriptions += usize::from(column.comment.is_some());
                counts.value_lists += usize::from(!column.labels.is_empty());
            }
        }
        counts
    }

    /// The tables and columns that the knowledge file names, but that the catalog does not show.
    pub fn unknown_names(&self, catalog: &Catalog) -> Vec<String> {
        let finder = ReferenceFinder::new(catalog, catalog, &[]);
        let notes = self.notes.iter().filter(|note| !note.table.is_from_dbt);
        let mut unknown_names: Vec<String> = notes
            .flat_map(|note| note.unknown_names(catalog, &finder))
            .collect();
        for metric in &self.metrics {
            if let Formula::Aggregate(aggregate) = &metric.formula
                && !aggregate.table.is_from_dbt
            {
                let name = &aggregate.table.pattern.0;
                let Some(&at) = aggregate.table.find(&finder).first() else {
                    unknown_names.push(name.clone());
                    continue;
                };
                let columns = aggregate.columns().into_iter();
                let absent = columns.filter(|column| catalog.tables[at].column(column).is_none());
                unknown_names.extend(absent.map(|column| format!("{name}.{column}")));
            }
        }
        unknown_names
    }
}
