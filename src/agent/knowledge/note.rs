//! What the team says of one table, and how that is added to the catalog.

use std::collections::BTreeMap;

use super::finder::ReferenceFinder;
use crate::sql::catalog::{Catalog, ForeignKey, Pattern, Table};
use crate::sql::result_shape::Unit;

/// A table, as a file names it.
#[derive(Clone)]
pub struct TableReference {
    pub pattern: Pattern,
    /// A manifest describes the whole project, so its names need not match anything in this
    /// database.
    pub is_from_dbt: bool,
}

/// Descriptions, keys and lists of values for one table.
#[derive(Clone)]
pub struct TableNote {
    pub table: TableReference,
    pub text: Option<String>,
    /// Descriptions, by column.
    pub columns: BTreeMap<String, String>,
    /// The values that are allowed, by column.
    pub values: BTreeMap<String, Vec<String>>,
    pub units: BTreeMap<String, Unit>,
    /// The columns whose sums are meaningful.
    pub additive: Vec<String>,
    pub unique_keys: Vec<Vec<String>>,
    pub joins: Vec<NotedJoin>,
}

/// Columns that refer to as many columns of another table.
#[derive(Clone)]
pub struct NotedJoin {
    pub columns: Vec<String>,
    pub target: TableReference,
    pub target_columns: Vec<String>,
}

impl TableReference {
    /// The catalog positions of the visible tables that the reference matches.
    pub fn find(&self, finder: &ReferenceFinder) -> Vec<usize> {
        let exact = finder.visible.matching(&self.pattern);
        if !exact.is_empty() || !self.is_from_dbt {
            return exact;
        }
        let moved = finder.moved.get(&self.pattern.0);
        moved.map_or_else(Vec::new, |name| finder.visible.matching(name))
    }
}

impl TableNote {
    pub fn on(table: TableReference) -> Self {
        Self {
            table,
            text: None,
            columns: BTreeMap::new(),
            values: BTreeMap::new(),
            units: BTreeMap::new(),
            additive: Vec::new(),
            unique_keys: Vec::new(),
            joins: Vec::new(),
        }
    }

    /// Adds the note to each matching table. A part that names a table or a column that the catalog
    /// lacks is left out.
    pub fn add_to(
        &self,
        catalog: &mut Catalog,
        finder: &ReferenceFinder,
        showable: &impl Fn(&str) -> bool,
    ) {
        let foreign_key = |join: &NotedJoin| join.foreign_key(catalog, finder);
        let foreign_keys: Vec<ForeignKey> = self.joins.iter().filter_map(foreign_key).collect();
        for at in self.table.find(finder) {
            let table = &mut catalog.tables[at];
            self.describe(table, showable);
            self.list_values(table);
            self.declare_measures(table);
            for key in &self.unique_keys {
                table.add_unique_key(key);
            }
            for key in &foreign_keys {
                table.add_foreign_key(key.clone());
            }
        }
    }

    fn describe(&self, table: &mut Table, showable: &impl Fn(&str) -> bool) {
        let add = |comment: &mut Option<String>, text: &str| {
            if text.trim().is_empty() || !showable(text) || comment.as_deref() == Some(text) {
                return;
            }
            *comment = Some(match comment.take() {
                Some(old) => format!("{text} {old}"),
                None => text.to_owned(),
            });
        };
        add(&mut table.comment, self.text.as_deref().unwrap_or_default());
        for (name, text) in &self.columns {
            if let Some(column) = table.column_mut(name) {
                add(&mut column.comment, text);
            }
        }
    }

    /// A list that the engine enforces is more reliable than the note's, so it is never replaced.
    fn list_values(&self, table: &mut Table) {
        for (name, values) in &self.values {
            if let Some(column) = table.column_mut(name)
                && column.labels.is_empty()
            {
                column.labels = values.clone();
            }
        }
    }

    fn declare_measures(&self, table: &mut Table) {
        for (name, unit) in &self.units {
            if let Some(column) = table.column_mut(name) {
                column.unit = Some(unit.clone());
            }
        }
        for name in &self.additive {
            if let Some(column) = table.column_mut(name) {
                column.is_additive = true;
            }
        }
    }

    /// The tables and columns that the note names, but that the catalog does not show.
    pub fn unknown_names(&self, catalog: &Catalog, finder: &ReferenceFinder) -> Vec<String> {
        let table = &self.table.pattern.0;
        let Some(&at) = self.table.find(finder).first() else {
            return vec![table.clone()];
        };
        let mut unknown_names = Vec::new();
        let in_keys = self.unique_keys.iter().flatten();
        let in_joins = self.joins.iter().flat_map(|join| &join.columns);
        let measures = self.units.keys().chain(&self.additive);
        for name in self
            .columns
            .keys()
            .chain(in_keys)
            .chain(in_joins)
            .chain(measures)
        {
            if catalog.tables[at].column(name).is_none() {
                unknown_names.push(format!("{table}.{name}"));
            }
        }
        for join in &self.joins {
            if join.foreign_key(catalog, finder).is_none() {
                let target = &join.target.pattern.0;
                unknown_names.push(format!("{target}.{}", join.target_columns.join(", ")));
            }
        }
        unknown_names
    }
}

impl NotedJoin {
    fn foreign_key(&self, catalog: &Catalog, finder: &ReferenceFinder) -> Option<ForeignKey> {
        let target = &catalog.tables[*self.target.find(finder).first()?];
        Some(ForeignKey {
            columns: self.columns.clone(),
            target: target.name.clone(),
            target_columns: target.spell_columns(&self.target_columns)?,
            is_guess: false,
        })
    }
}
