//! What in the catalog gives a query its meaning, so that a change to that can be noticed.

use std::collections::BTreeSet;

use regex::regex;

use super::{CheckedSql, Guard};
use crate::ids::digest;
use crate::sql::catalog::mentions;
use crate::sql::catalog::{Table, TableKind};

impl Guard {
    /// A digest of the tables that a query names, of every view under them, and of the columns
    /// that a `*` may stand for.
    ///
    /// # Errors
    /// Gives the name of a view that the query reads, if a definition is not shown to the login.
    pub fn basis(&self, sql: &CheckedSql) -> Result<String, String> {
        let has_star = regex!(r"(?i)(?:\bselect|\bdistinct|\ball|[,.)\d])\s*\*\s*(?:[,)]|\b(?:from|except|replace)\b)|\btable\s").is_match(&sql.text);
        let mut parts = BTreeSet::from_iter(sql.facts.tables.iter().cloned());
        for table in self.tables_of(sql) {
            // A series of daily tables gains one each day, and is still the same series.
            let name = table
                .shard
                .as_ref()
                .map_or(&table.name, |shard| &shard.series);
            parts.insert(digest([&name.schema, &name.table]));
            if has_star {
                parts.insert(digest(table.columns.iter().map(|column| &column.name)));
            }
            let definitions = self.definitions_under(table);
            parts.extend(definitions.ok_or_else(|| table.name.table.clone())?);
        }
        Ok(digest(parts))
    }

    /// A view counts as being under another whose text names it.
    fn definitions_under(&self, top: &Table) -> Option<Vec<String>> {
        let mut found = vec![top];
        let mut definitions = Vec::new();
        while let Some(TableKind::View { definition }) =
            found.get(definitions.len()).map(|next| &next.kind)
        {
            let definition = definition.as_ref()?;
            let text = definition.to_lowercase();
            for view in self
                .catalog()?
                .tables
                .iter()
                .filter(|table| table.is_view())
            {
                let is_named = mentions(&text, &view.name.table.to_lowercase());
                if is_named && found.iter().all(|known| known.name != view.name) {
                    found.push(view);
                }
            }
            definitions.push(definition.clone());
        }
        Some(definitions)
    }
}
