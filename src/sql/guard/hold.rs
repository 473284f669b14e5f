//! What stays hidden after a change to the schema.

use serde::{Deserialize, Serialize};

use crate::sql::catalog::{Catalog, TableName};
use crate::sql::credential::names_credential;

/// A table or a column that stays hidden until an admin releases it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub table: TableName,
    pub column: Option<String>,
    /// The hidden table or column whose values the held one may now have.
    pub source: String,
}

impl Hold {
    /// The full name, as `countersign release` takes it.
    pub fn name(&self) -> String {
        let TableName { schema, table } = &self.table;
        self.column.as_ref().map_or_else(
            || format!("{schema}.{table}"),
            |column| format!("{schema}.{table}.{column}"),
        )
    }

    /// Whether the source is named like a credential.
    pub fn is_for_a_credential(&self) -> bool {
        let source = self.source.rsplit_once('.');
        source.is_some_and(|(table, column)| names_credential(table, column))
    }

    /// Whether the held table or column is in the catalog. A hold is kept even when it is not,
    /// since a login with other grants may see it again.
    pub fn is_in(&self, catalog: &Catalog) -> bool {
        let table = catalog.table(&self.table);
        table.is_some_and(|table| {
            self.column
                .as_ref()
                .is_none_or(|column| table.column(column).is_some())
        })
    }
}
