//! What a reader must know of the columns of a data file that a statement uses.

use std::collections::BTreeSet;

use sqlparser::ast::BinaryOperator::{Gt, GtEq, Lt, LtEq};

use crate::sql::guard::resolved::{Aggregate, CallKind, ExprId, Operation, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard};

impl Guard {
    /// What the catalog has to say of the columns that the statement reads.
    pub fn caveats(&self, sql: &CheckedSql) -> Vec<String> {
        let tables = self.tables_of(sql);
        let mut columns = tables.iter().flat_map(|table| &table.columns);
        if !columns.any(|column| column.sorts_as_words || !column.caveats.is_empty()) {
            return Vec::new();
        }
        self.with_resolved(&sql.text, caveats).unwrap_or_default()
    }
}

fn caveats(query: &ResolvedQuery<'_>) -> Vec<String> {
    let mut caveats = Vec::new();
    for (table, places) in query.reads.tables.values() {
        let columns = places.iter().map(|&place| &table.columns[place]);
        caveats.extend(columns.flat_map(|column| &column.caveats).cloned());
    }
    let ordered = ordered_values(query).into_iter();
    let columns = ordered.filter_map(|id| Some(query.passed_column(id)?.1));
    let names = BTreeSet::from_iter(
        columns
            .filter(|own| own.sorts_as_words)
            .map(|own| &own.name),
    );
    let caveat = |name| format!("{name} is text, and sorts as words do.");
    caveats.extend(names.into_iter().map(caveat));
    caveats
}

/// All that the statement sorts by, compares by size, or takes an extreme of.
fn ordered_values(query: &ResolvedQuery<'_>) -> Vec<ExprId> {
    let mut values = Vec::new();
    for id in query.queries_under(query.root) {
        values.extend(&query[id].order);
    }
    for id in query.written_expressions() {
        let operands = &query[id].operands;
        match &query[id].operation {
            Operation::Binary(Gt | GtEq | Lt | LtEq) | Operation::Between => {
                values.extend(operands)
            }
            Operation::Call(call) => match &call.kind {
                CallKind::Aggregate {
                    function: Aggregate::Highest | Aggregate::Lowest,
                    ..
                } => values.extend(query.arguments(id)),
                CallKind::Window { partition } => {
                    let is_order =
                        |own: &&ExprId| partition.iter().flatten().all(|key| key != *own);
                    values.extend(operands[call.arguments..].iter().filter(is_order));
                }
                _ => {}
            },
            _ => {}
        }
    }
    values
}
