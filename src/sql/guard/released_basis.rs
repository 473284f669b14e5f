//! The digest that store format 5 bound a standing approval to.
//!
//! It is worked out once for each such approval, to check that the approval was still valid at the
//! upgrade. So the algorithm must stay exactly as it is.

use std::collections::BTreeSet;

use regex::regex;

use super::{CheckedSql, Guard};
use crate::ids::digest;
use crate::sql::catalog::{Table, TableKind, mentions};

impl Guard {
    /// A digest of the tables that a query names, of every view under them, and of the columns
    /// that a `*` may stand for.
    pub fn released_basis(&self, sql: &CheckedSql) -> Option<String> {
        let has_star = regex!(r"(?i)(?:\bselect|\bdistinct|\ball|[,.)\d])\s*\*\s*(?:[,)]|\b(?:from|except|replace)\b)|\btable\s").is_match(&sql.text);
        let mut parts = BTreeSet::from_iter(sql.facts.tables.iter().cloned());
        for table in self.tables_of(sql) {
            let name = table.lasting_name();
            parts.insert(digest([&name.schema, &name.table]));
            if has_star {
                parts.insert(digest(table.columns.iter().map(|column| &column.name)));
            }
            parts.extend(self.definitions_under(table)?);
        }
        Some(digest(parts))
    }

    /// The definitions of `top` and of the views under it. A view counts as being under any view
    /// whose text names it.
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
