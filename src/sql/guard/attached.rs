//! Queries that read the tables of an attached file beside those of the database.
//!
//! Such a table will be a CTE, so its bare name means it and no table of the database.

use super::{CheckedSql, Guard, Refusal, refuse};
use crate::sql::catalog::Table;
use crate::sql::inline;

impl Guard {
    /// A guard that also knows these tables, and lets nothing be written.
    pub fn with_attached(&self, attached: &[Table]) -> Self {
        let mut guard = self.clone();
        guard.writes = None;
        if let Some(tables) = &mut guard.tables {
            tables.attach(attached);
        }
        guard
    }

    /// The attached tables that a query reads, each with only the columns that it reads.
    pub fn attached_reads(&self, sql: &CheckedSql) -> Vec<Table> {
        if !self.tables_of(sql).iter().any(|own| own.name.is_attached()) {
            return Vec::new();
        }
        let reads = self.with_resolved(&sql.text, |query| {
            let reads = query.reads.tables.values();
            let attached = reads.filter(|(table, _)| table.name.is_attached());
            Vec::from_iter(attached.map(|&(table, ref places)| Table {
                name: table.name.clone(),
                estimated_rows: table.estimated_rows,
                columns: places.iter().map(|&at| table.columns[at].clone()).collect(),
                ..Table::default()
            }))
        });
        reads.unwrap_or_default()
    }

    /// Judges a query as the engine will get it, with a CTE for each of the `attached` tables. This
    /// guard does not know those, so a name that could reach past a CTE to a hidden table is refused.
    ///
    /// # Errors
    /// As [`Self::check`].
    pub fn check_with_ctes(&self, sql: &CheckedSql, attached: &[Table]) -> Result<(), Refusal> {
        let ctes = Vec::from_iter(
            attached
                .iter()
                .map(|own| inline::outline(self.dialect, own)),
        );
        match self.check(&inline::with_ctes(&ctes, &sql.text)) {
            Err(_) if !ctes.is_empty() => refuse!(
                "The file's table cannot be sent under its name; give the file another name, and \
                 attach it again."
            ),
            checked => checked.map(drop),
        }
    }
}
