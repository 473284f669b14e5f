//! Some tables of a database, each with some of its columns.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Column, Table, TableName};

/// The tables keep the order in which they were added. One may have no column, as for `count(*)`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ColumnSet(Vec<TableColumns>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableColumns {
    pub table: TableName,
    /// The table's name for a person to read.
    pub label: String,
    pub columns: BTreeSet<String>,
}

impl ColumnSet {
    /// Every column of every table.
    pub fn of_catalog(catalog: &Catalog) -> Self {
        let mut all = Self::default();
        for table in &catalog.tables {
            all.add(catalog, table, &table.columns);
        }
        all
    }

    pub fn add<'a>(
        &mut self,
        catalog: &Catalog,
        table: &Table,
        columns: impl IntoIterator<Item = &'a Column>,
    ) {
        let names = columns.into_iter().map(|column| column.name.clone());
        match self.0.iter_mut().find(|own| own.table == table.name) {
            Some(known) => known.columns.extend(names),
            None => self.0.push(TableColumns {
                table: table.name.clone(),
                label: catalog.label(&table.name),
                columns: names.collect(),
            }),
        }
    }

    pub fn tables(&self) -> &[TableColumns] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `None` if it does not have the table.
    pub fn columns_of(&self, table: &TableName) -> Option<&BTreeSet<String>> {
        let found = self.0.iter().find(|own| own.table == *table);
        found.map(|own| &own.columns)
    }

    /// Those that the catalog has, as after some have been hidden or dropped.
    pub fn within(&self, catalog: &Catalog) -> Self {
        let mut kept = Self::default();
        for own in &self.0 {
            if let Some(table) = catalog.table(&own.table) {
                let columns = table.columns.iter();
                kept.add(
                    catalog,
                    table,
                    columns.filter(|column| own.columns.contains(&column.name)),
                );
            }
        }
        kept
    }

    pub fn by_label(&self) -> BTreeMap<&str, &BTreeSet<String>> {
        let tables = self.0.iter();
        tables
            .map(|own| (own.label.as_str(), &own.columns))
            .collect()
    }

    /// The tables and columns that `other` lacks.
    pub fn beyond(mut self, other: &Self) -> Self {
        self.0.retain_mut(|own| match other.columns_of(&own.table) {
            Some(known) => {
                own.columns.retain(|column| !known.contains(column));
                !own.columns.is_empty()
            }
            None => true,
        });
        self
    }
}
