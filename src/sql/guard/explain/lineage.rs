//! Traces a view's columns back to the tables that they are taken from.

use crate::sql::catalog::{ColumnName, Table};
use crate::sql::guard::Guard;
use crate::sql::guard::resolved::{QueryId, ResolvedQuery, Source, resolve_view};

/// A longer definition is seldom plain, and would be slow to read on a catalog of many views.
const MAX_DEFINITION_BYTES: usize = 6000;

pub struct Lineage {
    /// The columns that are another table's, unchanged, each under its name in the view.
    pub columns: Vec<(String, ColumnName)>,
    /// Whether the view reads a single table, and gives none of its rows twice.
    pub repeats_no_row: bool,
}

impl Guard {
    /// Follows a view as far as the tables and views that it names. Returns `None` if its
    /// definition cannot be read.
    pub fn lineage(&self, view: &Table) -> Option<Lineage> {
        let definition = view.definition()?;
        if definition.len() > MAX_DEFINITION_BYTES {
            return None;
        }
        let query = resolve_view(view, self, self.tables.as_ref()?)?;
        let root = &query[query.root];
        if root.has_inexact_outputs || root.outputs.len() != view.columns.len() {
            return None;
        }
        let mut columns = Vec::new();
        for (own, output) in view.columns.iter().zip(&root.outputs) {
            let origin = query.passed_column(output.value);
            if let Some((table, column)) =
                origin.filter(|(table, column)| !table.hidden && !column.hidden)
            {
                columns.push((own.name.clone(), ColumnName::of(table, column)));
            }
        }
        Some(Lineage {
            columns,
            repeats_no_row: repeats_no_row(&query, query.root),
        })
    }
}

fn repeats_no_row(resolved: &ResolvedQuery<'_>, mut id: QueryId) -> bool {
    loop {
        let query = &resolved[id];
        let ([only], None, false) = (&query.relations[..], &query.grouping, query.makes_rows)
        else {
            return false;
        };
        match resolved[*only].source {
            Source::Query(inner) => id = inner,
            _ => return resolved[*only].table().is_some(),
        }
    }
}
