//! What is certain of a query's result before it runs, for checking an alert's condition.

use crate::sql::guard::resolved::{Query, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard};

impl Guard {
    /// The names of the result's columns, unless it may have others too. A column with no name of
    /// its own has an empty one.
    pub fn column_names(&self, sql: &CheckedSql) -> Option<Vec<String>> {
        self.with_resolved(&sql.text, |query| {
            let root = &query[query.root];
            let names = root.outputs.iter().map(|output| output.name.clone());
            (!root.has_inexact_outputs).then(|| names.collect())
        })?
    }

    /// Whether the query returns a row whatever its tables hold, as a lone `count(*)` does.
    pub fn always_has_a_row(&self, sql: &CheckedSql) -> bool {
        let found = self.with_resolved(&sql.text, |resolved| {
            let mut have_rows = Vec::new();
            for query in &resolved.queries {
                have_rows.push(always_has_a_row(resolved, query, &have_rows));
            }
            have_rows[resolved.root.0]
        });
        found.unwrap_or(false)
    }
}

/// `earlier` says the same of each query that comes before it.
fn always_has_a_row(resolved: &ResolvedQuery<'_>, query: &Query<'_>, earlier: &[bool]) -> bool {
    let may_drop_its_row = !query.late_conditions.is_empty()
        || query.limit.is_irregular
        || query.limit.rows == Some(0)
        || query.makes_rows
        || query.set_operation.is_some();
    let is_one_group = query.grouping.iter().any(|own| own.keys.is_empty());
    let mut sources = query.relations.iter().map(|&own| resolved[own].query());
    let passes_rows_on = query.all_conditions().next().is_none()
        && sources.all(|source| source.is_some_and(|id| earlier[id.0]));
    !may_drop_its_row && (is_one_group || passes_rows_on)
}
