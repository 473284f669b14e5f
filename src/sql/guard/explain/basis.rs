//! A digest of the catalog entries that give a query its meaning, so that a change to them can be
//! noticed.

use std::collections::BTreeSet;

use super::reads::{Dependencies, composite_types};
use crate::ids::digest;
use crate::sql::guard::{CheckedSql, Guard};

impl Guard {
    /// A digest of every column that a query reads, and of every view and function that it reads
    /// through.
    ///
    /// # Errors
    /// Gives the name of a view or a function that the query uses, if the login is not shown its
    /// definition.
    pub fn basis(&self, sql: &CheckedSql) -> Result<String, String> {
        let basis = self.with_resolved(&sql.text, |query| {
            let dependencies = Dependencies::of(query, &sql.text);
            if let Some(name) = dependencies.unknown {
                return Err(name);
            }
            let mut parts = BTreeSet::new();
            for (table, places) in dependencies.reads.tables.values() {
                let name = table.lasting_name();
                let [schema, name] = [&name.schema, &name.table].map(String::as_str);
                let definition = table.definition().unwrap_or_default();
                parts.insert(digest(["table", schema, name, definition]));
                for column in places.iter().map(|&place| &table.columns[place]) {
                    let expression = column.generated_from.as_deref().unwrap_or_default();
                    let fields = if column.has_fields() {
                        column.data_type.as_str()
                    } else {
                        ""
                    };
                    parts.insert(digest([
                        "column",
                        schema,
                        name,
                        &column.name,
                        expression,
                        fields,
                    ]));
                }
            }
            let read = dependencies.reads.tables.values();
            let columns =
                read.flat_map(|(table, places)| places.iter().map(|&place| &table.columns[place]));
            for own in composite_types(columns, query.tables) {
                parts.insert(digest(["type", &own.name, &own.columns]));
            }
            for own in dependencies.definitions {
                parts.insert(digest([
                    "definition",
                    &own.name,
                    own.text.as_deref().unwrap_or_default(),
                ]));
            }
            for own in dependencies.read_whole {
                parts.insert(digest(["columns", &own.name, &own.columns]));
            }
            Ok(digest(parts))
        });
        basis.unwrap_or_else(|| Err("the query".to_owned()))
    }
}
