//! What is hidden, in a form that an engine can enforce by itself as it resolves a statement's
//! names.

use std::collections::HashSet;

use super::tables::Tables;
use crate::sql::catalog::{Table, TableName, mentions};

/// The hidden tables and columns of one schema. All names are in lower case.
#[derive(Debug, Default)]
pub struct Barrier {
    tables: HashSet<String>,
    columns: HashSet<(String, String)>,
    /// The definitions of the views that may read what is hidden, and of the views under them.
    allowed_views: String,
}

impl Barrier {
    pub(super) fn new(tables: &Tables, may_read_hidden: impl Fn(&TableName) -> bool) -> Self {
        let mut barrier = Self::default();
        for table in &tables.catalog.tables {
            let name = table.name.table.to_lowercase();
            let hidden_columns = table.columns.iter().filter(|column| column.hidden);
            barrier
                .columns
                .extend(hidden_columns.map(|column| (name.clone(), column.name.to_lowercase())));
            if table.hidden {
                barrier.tables.insert(name);
            }
        }
        let mut views: Vec<&Table> = tables.catalog.tables.iter().collect();
        while let Some(at) = views.iter().position(|view| {
            view.is_view() && (may_read_hidden(&view.name) || barrier.is_under_allowed_view(view))
        }) {
            if let Some(definition) = views.swap_remove(at).definition() {
                barrier.allowed_views += &format!("{}\n", definition.to_lowercase());
            }
        }
        barrier
    }

    /// `view` is the view or CTE whose definition names the column, if there is one.
    pub fn may_read(&self, table: &str, column: &str, view: Option<&str>) -> bool {
        let table = table.to_lowercase();
        let is_hidden =
            self.tables.contains(&table) || self.columns.contains(&(table, column.to_lowercase()));
        !is_hidden || view.is_some_and(|view| mentions(&self.allowed_views, &view.to_lowercase()))
    }

    /// Whether a statement may use a table's rows and none of its columns.
    pub fn may_count(&self, table: &str) -> bool {
        let table = table.to_lowercase();
        !self.tables.contains(&table) || mentions(&self.allowed_views, &table)
    }

    fn is_under_allowed_view(&self, view: &Table) -> bool {
        mentions(&self.allowed_views, &view.name.table.to_lowercase())
    }
}
