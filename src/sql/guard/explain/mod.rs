//! Says what a query does: its summary, the shape of its result, its warnings, and all that it
//! reads.
//!
//! Invariant: nothing here can refuse SQL or let it through, and nothing here looks a name up. Each
//! statement follows from the [`ResolvedQuery`], the catalog or the team's declarations, and what
//! does not follow is left unsaid.

mod basis;
mod caveats;
mod comparisons;
mod estimate;
mod figures;
mod filters;
mod grain;
mod lineage;
mod moving_periods;
mod outputs;
mod periods;
mod reads;
mod result_shape;
mod rows;
mod summary;
mod times;
mod units;
mod warnings;
mod words;

pub use self::comparisons::Comparison;
use self::figures::Figures;
use self::grain::Proofs;
pub use self::lineage::Lineage;
pub use self::periods::{DateBound, DateLimit};
pub(super) use self::reads::Dependencies;
use self::rows::RowFacts;
pub use self::summary::{RowKind, ShortList, Summary};
use self::times::Times;
use self::units::Units;
pub use self::warnings::Warning;
use super::resolved::{ExprId, RelationId, ResolvedQuery};
use super::{CheckedSql, Guard};
use crate::sql::catalog::{Catalog, Column, Table};

/// A resolved query, with its tables as the team has described them.
struct Described<'r> {
    query: &'r ResolvedQuery<'r>,
    /// Indexed by relation id. It is `None` for a relation that is no table or view.
    tables: Vec<Option<&'r Table>>,
}

/// All that has been worked out about one query.
struct Analysis<'r> {
    query: &'r ResolvedQuery<'r>,
    described: Described<'r>,
    proofs: Proofs,
    units: Units,
    times: Times,
    figures: Figures,
    /// Indexed by query id.
    rows: Vec<RowFacts<'r>>,
}

impl Guard {
    /// Adds all that a card and an answer may say of checked SQL. `described` is the visible
    /// catalog, with any keys and units that the team has added to it.
    pub fn explain(&self, mut sql: CheckedSql, described: &Catalog) -> CheckedSql {
        let mut facts = std::mem::take(&mut sql.facts);
        self.with_resolved(&sql.text, |query| {
            let analysis = Analysis::of(query, described);
            facts.warnings = analysis.warnings();
            facts.reads = reads::for_audit(query, &sql.text);
            if facts.write.is_none() {
                facts.result_shape = analysis.result_shape();
                facts.summary = Some(analysis.summary(self.max_rows));
                facts.matched_numbers = comparisons::matched_numbers(query);
            }
        });
        CheckedSql { facts, ..sql }
    }
}

impl<'r> Analysis<'r> {
    fn of(query: &'r ResolvedQuery<'r>, catalog: &'r Catalog) -> Self {
        let own_or_described = |table: &'r Table| catalog.table(&table.name).unwrap_or(table);
        let tables = query
            .relations
            .iter()
            .map(|own| own.table().map(own_or_described));
        let described = Described {
            query,
            tables: tables.collect(),
        };
        let proofs = grain::prove(&described);
        let units = Units::of(&described);
        let figures = Figures::of(&described, &proofs, &units);
        Self {
            query,
            rows: rows::of(query, &proofs, &figures),
            times: Times::of(query),
            described,
            proofs,
            units,
            figures,
        }
    }
}

impl<'r> Described<'r> {
    fn table(&self, relation: RelationId) -> Option<&'r Table> {
        self.tables[relation.0]
    }

    /// The table's or the view's own column that an expression names.
    fn column(&self, id: ExprId) -> Option<&'r Column> {
        let (_, stored) = self.query.stored_column(id)?;
        let relation = self.query[id].relation()?;
        Some(self.table(relation)?.column(&stored.name).unwrap_or(stored))
    }
}
