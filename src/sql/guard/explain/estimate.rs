//! What a statement would cost, from the catalog alone.
//!
//! A planner's estimate is no use before approval: it comes from statistics on the stored values,
//! or from the values themselves, and so a card could be made to spell one out.

use crate::sql::catalog::{RowSecurity, Table, mentions};
use crate::sql::guard::resolved::{Aggregate, Distinct, ExprId, Operation, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard, Verb};
use crate::sql::rows::Estimate;

/// A full scan of a table with this many rows earns a warning on the card.
const LARGE_TABLE_ROWS: u64 = 1_000_000;

impl Guard {
    /// Warns of a full scan only where no index of the table could serve any part of the statement.
    pub fn estimate(&self, sql: &CheckedSql) -> Estimate {
        let Some(catalog) = self.catalog() else {
            return Estimate::default();
        };
        // The size of a filtered table would count rows that the login may not see.
        let size = |table: &Table| {
            table
                .estimated_rows
                .filter(|_| table.row_security == RowSecurity::Off)
        };
        let verb = sql.facts.write.as_ref().map(|write| write.verb);
        let tables = self.tables_of(sql);
        let mut estimate = Estimate::default();
        let is_large = |table: &Table| size(table) >= Some(LARGE_TABLE_ROWS);
        if verb != Some(Verb::Insert) && tables.iter().copied().any(is_large) {
            self.with_resolved(&sql.text, |query| {
                let searched = searched_values(query);
                let reads_on = verb.is_some() || !searched.is_empty() || folds_rows(query);
                for table in tables.iter().filter(|table| is_large(table) && reads_on) {
                    if !searched.iter().any(|&id| is_indexed(query, id, table)) {
                        estimate
                            .full_scans
                            .extend(size(table).map(|rows| (catalog.label(&table.name), rows)));
                    }
                }
            });
        }
        let filtered = tables
            .iter()
            .filter(|table| table.row_security != RowSecurity::Off);
        estimate.filtered = filtered.map(|table| catalog.label(&table.name)).collect();
        estimate.caveats = self.caveats(sql);
        let sizes = tables.iter().copied().map(size);
        estimate.table_rows = sizes.sum::<Option<u64>>().filter(|rows| *rows > 0);
        estimate
    }
}

/// All that the statement filters, joins or sorts by, or takes an extreme of.
fn searched_values(query: &ResolvedQuery<'_>) -> Vec<ExprId> {
    let mut values = Vec::new();
    for id in query.queries_under(query.root) {
        values.extend(query[id].joins.iter().flat_map(|join| &join.conditions));
        values.extend(query[id].conditions.iter().chain(&query[id].order));
    }
    let is_extreme = |&id: &ExprId| {
        matches!(
            query[id].aggregate(),
            Some(Aggregate::Highest | Aggregate::Lowest)
        )
    };
    values.extend(query.written_expressions().into_iter().filter(is_extreme));
    query.reachable(values, |id| match query[id].operation {
        Operation::Candidates => Vec::new(),
        _ => query[id]
            .operands
            .iter()
            .copied()
            .chain(query.definition(id))
            .collect(),
    })
}

/// Whether the query groups, removes duplicates or uses a window. If it does none of these, and
/// neither filters nor sorts, the row limit ends a scan early.
fn folds_rows(query: &ResolvedQuery<'_>) -> bool {
    let mut queries = query.queries_under(query.root).into_iter();
    queries.any(|id| query[id].grouping.is_some() || query[id].distinct != Distinct::No)
        || query
            .written_expressions()
            .into_iter()
            .any(|id| query[id].has_window)
}

fn is_indexed(query: &ResolvedQuery<'_>, id: ExprId, table: &Table) -> bool {
    let name = match (&query[id].operation, query.stored_column(id)) {
        (_, Some((_, column))) => &column.name,
        (Operation::UndeclaredColumn(_, name), _) => name,
        _ => return false,
    };
    let owner = query.table_of(id);
    owner.is_some_and(|owner| owner.name == table.name)
        && table
            .indexed
            .iter()
            .any(|index| mentions(index, &name.to_lowercase()))
}
