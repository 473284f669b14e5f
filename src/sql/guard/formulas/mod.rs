//! Whether a query computes a metric's formula, over only the rows that pass the metric's filter.
//!
//! Both are resolved, and compared expression by expression. So aliases, CTEs, views and the order
//! of conditions make no difference, but a condition that is put in other terms is not recognised.
//! Only the figures that reach the query's result count.

mod comparison;
mod plain_forms;
mod table_uses;

use self::comparison::Comparison;
use self::table_uses::TableUse;
use super::Guard;
use super::resolved::{Operation, ResolvedQuery, Spelling};

/// What a query does with a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormulaUse {
    Follows,
    /// The query aggregates what the metric does, without the whole filter.
    LacksFilter,
    /// Some of its figures have the filter, and some do not.
    PartlyFiltered,
    /// The query neither plainly computes the metric, nor leaves out its filter.
    Absent,
    /// The two cannot be compared.
    Unknown,
}

impl FormulaUse {
    /// What two queries do together.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Absent, only) | (only, Self::Absent) => only,
            (Self::Unknown, Self::Follows) | (Self::Follows, Self::Unknown) => Self::Unknown,
            (Self::Unknown, lacking) | (lacking, Self::Unknown) => lacking,
            _ => Self::PartlyFiltered,
        }
    }
}

impl Guard {
    /// What `sql` does with each metric. A metric is a SELECT of one value from one table.
    pub fn formula_uses(&self, sql: &str, metrics: &[&str]) -> Vec<FormulaUse> {
        let found = self.with_resolved(sql, |query| {
            let table_uses = table_uses::find(query);
            let of_metric = |metric: &&str| {
                let found = self.with_resolved(metric, |metric| use_of(metric, query, &table_uses));
                found.unwrap_or(FormulaUse::Unknown)
            };
            Vec::from_iter(metrics.iter().map(of_metric))
        });
        found.unwrap_or_else(|| vec![FormulaUse::Unknown; metrics.len()])
    }
}

fn use_of(
    metric: &ResolvedQuery<'_>,
    query: &ResolvedQuery<'_>,
    table_uses: &[TableUse],
) -> FormulaUse {
    let select = &metric[metric.root];
    let (&[relation], [output]) = (&select.relations[..], &select.outputs[..]) else {
        return FormulaUse::Unknown;
    };
    let mut parts = metric.expressions_of(metric.root).into_iter();
    if parts.any(|part| !is_comparable(&metric[part].operation)) {
        return FormulaUse::Unknown;
    }
    let wanted = metric[relation].table().map(|table| &table.name);
    let of_its_table = table_uses.iter().filter(|own| {
        let table = own.path.last().and_then(|&last| query[last].table());
        table.is_some_and(|table| Some(&table.name) == wanted)
    });
    let judge = |table_use| Comparison::new(metric, output.value, query, table_use).judge();
    of_its_table
        .map(judge)
        .fold(FormulaUse::Absent, FormulaUse::and)
}

/// Whether the operation means the same in any statement that has it.
fn is_comparable(operation: &Operation) -> bool {
    match operation {
        Operation::Call(call) => !matches!(call.clauses, Some(Spelling::Unique(_))),
        Operation::Subquery(_)
        | Operation::Exists(_)
        | Operation::InQuery(_)
        | Operation::UndeclaredColumn(..)
        | Operation::Candidates
        | Operation::Other(_) => false,
        _ => true,
    }
}
