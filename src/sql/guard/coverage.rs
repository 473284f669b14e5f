//! Whether a query stays within some columns, in every clause and through every view.
//!
//! Invariant: two checks must agree. The resolved query must list nothing else, and the guard must
//! pass the text again with all other columns hidden. So a mistake in the first lets nothing through.

use serde::{Deserialize, Serialize};

use super::explain::Dependencies;
use super::resolved::ResolvedQuery;
use super::tables::Tables;
use super::{CheckedSql, Guard};
use crate::sql::catalog::{Table, TableKind};
use crate::sql::column_set::ColumnSet;

/// Why a query may not stay within some columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncovered {
    /// It also reads these.
    Columns(ColumnSet),
    /// What it reads cannot be listed exactly. The reason is not kept, as it may be something hidden.
    Inexact,
}

impl Guard {
    /// All that a query reads, with the views that it reads through and the columns under them.
    /// Returns `None` unless that is known exactly, and all of it can be named to a person.
    pub fn columns_read(&self, sql: &CheckedSql) -> Option<ColumnSet> {
        self.with_resolved(&sql.text, |query| columns_read(query, &sql.text))?
    }

    /// # Errors
    /// Says what else the query reads, or may read.
    pub fn require_within(&self, sql: &CheckedSql, columns: &ColumnSet) -> Result<(), Uncovered> {
        let read = self.columns_read(sql).ok_or(Uncovered::Inexact)?;
        let others = read.beyond(columns);
        if !others.is_empty() {
            return Err(Uncovered::Columns(others));
        }
        let narrowed = self.narrowed_to(columns).ok_or(Uncovered::Inexact)?;
        let passed = narrowed.check(&sql.text);
        passed.map(drop).map_err(|_| Uncovered::Inexact)
    }

    /// A guard for which the other columns of these tables are hidden, and which passes no write.
    fn narrowed_to(&self, columns: &ColumnSet) -> Option<Self> {
        let mut catalog = self.catalog()?.clone();
        for table in &mut catalog.tables {
            let Some(kept) = columns.columns_of(&table.name) else {
                continue;
            };
            for column in &mut table.columns {
                column.hidden |= !kept.contains(&column.name);
            }
        }
        Some(Self {
            tables: Some(Tables::new(catalog, self.dialect, Default::default())),
            extension_functions: self.extension_functions.clone(),
            ..Self::without_catalog(self.dialect, self.max_rows)
        })
    }
}

fn columns_read(query: &ResolvedQuery<'_>, sql: &str) -> Option<ColumnSet> {
    let reads = &query.reads;
    let is_exact = !reads.has_inexact_name
        && reads.opaque_functions.is_empty()
        && reads.unresolved.is_empty()
        && Dependencies::of(query, sql).definitions.is_empty();
    if !is_exact {
        return None;
    }
    let mut read = ColumnSet::default();
    for &(table, ref places) in reads.tables.values() {
        let columns = places.iter().map(|&place| &table.columns[place]);
        if !is_listed(table) || columns.clone().any(|column| column.hidden) {
            return None;
        }
        read.add(&query.tables.catalog, table, columns);
    }
    Some(read)
}

/// Whether the visible catalog has the table under its own name.
fn is_listed(table: &Table) -> bool {
    !table.hidden && table.kind != TableKind::Unlisted && table.shard.is_none()
}
