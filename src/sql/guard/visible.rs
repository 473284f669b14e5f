//! The catalog with everything hidden taken out.

use super::shards;
use super::tables::Tables;
use crate::sql::catalog::{Catalog, TableKind, TableName};

impl Tables {
    /// All that a prompt may hold of the catalog.
    pub fn visible(&self) -> Catalog {
        let shows = |table: &TableName, columns: &[String]| {
            self.table(table).is_some_and(|found| {
                !found.hidden
                    && columns
                        .iter()
                        .all(|name| found.column(name).is_some_and(|c| !c.hidden))
            })
        };
        let mut catalog = Catalog {
            tables: shards::listed(self),
            definitions: None,
            ..self.catalog.clone()
        };
        catalog
            .tables
            .retain(|table| !table.hidden && table.kind != TableKind::Unlisted);
        for table in &mut catalog.tables {
            table.columns.retain(|column| !column.hidden);
            table.unique_keys.retain(|key| shows(&table.name, key));
            table.foreign_keys.retain(|key| {
                shows(&table.name, &key.columns) && shows(&key.target, &key.target_columns)
            });
            for comment in table
                .columns
                .iter_mut()
                .map(|column| &mut column.comment)
                .chain([&mut table.comment, &mut table.layout])
            {
                comment.take_if(|comment| self.mentions_hidden(comment));
            }
        }
        catalog
    }
}
