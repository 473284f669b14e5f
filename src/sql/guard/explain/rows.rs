//! What the rows of each query are, whether they are all of them, and how many there can be.

use std::collections::BTreeSet;

use sqlparser::ast::SetOperator;

use super::RowKind;
use super::figures::Figures;
use super::grain::Proofs;
use crate::sql::catalog::{RowSecurity, TableName};
use crate::sql::guard::resolved::{
    Aggregate, CallKind, Computation, Distinct, ExprId, Operation, Query, QueryId, Relation,
    ResolvedQuery, Source, TablePart,
};

/// What is known of the rows of a query or a relation.
#[derive(Clone, Default)]
pub struct RowFacts<'a> {
    pub kind: RowKind,
    /// If the rows are totals, the query that grouped them.
    pub grouped_by: Option<QueryId>,
    /// Whether the rows include a rollup's subtotals, or are made from them.
    pub has_subtotals: bool,
    /// Whether, rollups aside, the rows may include a total or the same amount twice.
    pub may_overlap: bool,
    /// Whether the rows may include old versions of a table's rows, or be made from them.
    pub has_old_versions: bool,
    /// Whether the rows come from a set operation.
    pub is_combined: bool,
    /// Whether rows may have been left out by their figures, their rank or by chance. The query's
    /// own plain limit does not count, since the result shows whether that was reached.
    pub is_excerpt: bool,
    /// A bound that follows from the limits in the SQL.
    pub most_rows: Option<u64>,
    /// An estimate of the most stored records that the rows can show.
    pub most_records: Option<u64>,
    tables: BTreeSet<&'a TableName>,
}

/// The facts of each query, by its id.
pub(super) fn of<'a>(
    resolved: &ResolvedQuery<'a>,
    proofs: &Proofs,
    figures: &Figures,
) -> Vec<RowFacts<'a>> {
    let mut all: Vec<RowFacts<'a>> = Vec::new();
    for (at, query) in resolved.queries.iter().enumerate() {
        let id = QueryId(at);
        let relations = query.relations.iter();
        let sources =
            Vec::from_iter(relations.map(|&own| of_relation(resolved, &resolved[own], &all)));
        let mut rows = match query.set_operation {
            Some(operation) => combined(operation.operator, &sources),
            None => joined(&sources),
        };
        let expressions = resolved.expressions_of(id);
        let is_unknown = |&part: &ExprId| {
            resolved[part]
                .call()
                .is_some_and(|call| call.kind == CallKind::Unknown)
        };
        if query.makes_rows || expressions.iter().any(is_unknown) {
            rows.most_rows = None;
        }
        let outputs = Vec::from_iter(query.values());
        if sources.is_empty() && outputs.iter().any(|&own| figures.involves_a_figure(own)) {
            rows.kind = RowKind::Totals;
        }
        // A function of the team's own may be an aggregate.
        let may_fold = query.grouping.is_none() && resolved.parts(outputs).iter().any(is_unknown);
        if may_fold || (query.makes_rows && rows.kind != RowKind::Records) {
            rows.kind = RowKind::Rows;
        }
        let picks = |part| {
            let is_excerpt =
                |subquery: QueryId| all[subquery.0].is_excerpt || has_a_limit(&resolved[subquery]);
            figures.involves_a_figure(part) || resolved[part].subquery().is_some_and(is_excerpt)
        };
        rows.is_excerpt |= !query.late_conditions.is_empty()
            || query.limit.is_irregular
            || matches!(query.distinct, Distinct::On(_))
            || resolved
                .parts(query.all_conditions())
                .into_iter()
                .any(picks);
        rows.has_old_versions &= !picks_versions(resolved, &expressions);
        rows.fold(resolved, id, proofs);
        if proofs.one_row.contains(&id) {
            rows.most_records = at_most(rows.most_records, Some(1));
        }
        rows.most_rows = at_most(rows.most_rows, query.limit.rows);
        rows.most_records = at_most(rows.most_records, query.limit.rows);
        all.push(rows);
    }
    all
}

fn of_relation<'a>(
    resolved: &ResolvedQuery<'a>,
    relation: &Relation<'a>,
    earlier: &[RowFacts<'a>],
) -> RowFacts<'a> {
    let mut rows = RowFacts {
        kind: RowKind::Rows,
        ..RowFacts::default()
    };
    match (&relation.source, relation.query()) {
        (_, Some(query)) => {
            rows = earlier[query.0].clone();
            rows.is_excerpt |= has_a_limit(&resolved[query]);
        }
        (Source::Table(table), _) => {
            rows.kind = RowKind::Records;
            rows.has_old_versions = table.needs_final && !relation.is_final;
            let is_all_seen = table.row_security == RowSecurity::Off && table.shard.is_none();
            rows.most_records = table.estimated_rows.filter(|&size| is_all_seen && size > 0);
        }
        (
            Source::Computed {
                kind: Computation::Series | Computation::Unnest,
                ..
            }
            | Source::Recursive,
            _,
        ) => {
            rows.most_records = Some(0);
        }
        (Source::View { view, .. }, _) => rows.may_overlap = !view.is_filled_by_inserts,
        (Source::Computed { .. }, _) => rows.may_overlap = true,
        (Source::Unlisted(_) | Source::Query(_), _) => {}
    }
    rows.tables
        .extend(relation.table().map(|table| &table.name));
    rows.is_excerpt |= matches!(relation.part, Some(TablePart::Sample));
    rows
}

fn joined<'a>(sources: &[RowFacts<'a>]) -> RowFacts<'a> {
    let mut rows = together(sources);
    let mut grouped = sources.iter().filter_map(|source| source.grouped_by);
    match sources {
        [] => rows.most_rows = Some(1),
        [only] => rows.most_rows = only.most_rows,
        _ => {}
    }
    rows.grouped_by = grouped.next();
    if rows.kind == RowKind::Totals && grouped.next().is_some() {
        rows.kind = RowKind::Rows;
    }
    rows
}

fn combined<'a>(operator: SetOperator, arms: &[RowFacts<'a>]) -> RowFacts<'a> {
    let mut rows = together(arms);
    let read_in_all: usize = arms.iter().map(|arm| arm.tables.len()).sum();
    rows.is_combined = true;
    rows.may_overlap |= read_in_all > rows.tables.len();
    rows.is_excerpt |= operator != SetOperator::Union;
    if arms.iter().any(|arm| arm.grouped_by.is_some()) && rows.kind == RowKind::Totals {
        rows.kind = RowKind::Rows;
    }
    rows
}

/// The facts that hold whether the sources are joined or combined in a set operation.
fn together<'a>(sources: &[RowFacts<'a>]) -> RowFacts<'a> {
    let any = |test: fn(&RowFacts<'_>) -> bool| sources.iter().any(test);
    let kind = if any(|own| own.kind == RowKind::Records) {
        RowKind::Records
    } else if sources.is_empty() || any(|own| own.kind != RowKind::Totals) {
        RowKind::Rows
    } else {
        RowKind::Totals
    };
    let mut records = sources.iter().map(|source| source.most_records);
    RowFacts {
        kind,
        grouped_by: None,
        has_subtotals: any(|own| own.has_subtotals),
        may_overlap: any(|own| own.may_overlap),
        has_old_versions: any(|own| own.has_old_versions),
        is_combined: any(|own| own.is_combined),
        is_excerpt: any(|own| own.is_excerpt),
        most_rows: None,
        most_records: records.try_fold(0_u64, |all, next| Some(all.saturating_add(next?))),
        tables: sources
            .iter()
            .flat_map(|source| &source.tables)
            .copied()
            .collect(),
    }
}

impl RowFacts<'_> {
    /// Applies a query's GROUP BY and its DISTINCT.
    fn fold(&mut self, resolved: &ResolvedQuery<'_>, id: QueryId, proofs: &Proofs) {
        let query = &resolved[id];
        let has_aggregate = resolved.shows_an_aggregate(id);
        let has_records = self.most_records != Some(0);
        if let Some(grouping) = &query.grouping {
            self.has_subtotals |= grouping.has_subtotals;
            self.is_combined = false;
            if grouping.has_subtotals {
                self.most_rows = None;
            } else if grouping.keys.is_empty() && !query.makes_rows {
                self.most_rows = Some(1);
            }
        } else if query.distinct != Distinct::Rows || self.kind == RowKind::Totals {
            return;
        }
        self.grouped_by = None;
        let is_one_each = proofs.groups_are_rows.contains(&id)
            || (!has_aggregate && proofs.groups_name_records.contains(&id));
        if is_one_each && has_records {
            return;
        }
        let shows_all = query.distinct == Distinct::Rows
            || query
                .group_keys()
                .all(|key| query.values().any(|value| value == key));
        if has_aggregate {
            self.kind = RowKind::Totals;
            self.grouped_by = query
                .grouping
                .as_ref()
                .filter(|own| !own.keys.is_empty())
                .map(|_| id);
            self.most_records = Some(0);
        } else {
            self.kind = if shows_all {
                RowKind::DistinctValues
            } else {
                RowKind::Rows
            };
            if query.outputs.len() == 1
                && !query.has_inexact_outputs
                && shows_all
                && !shows_a_row(resolved, query)
            {
                self.most_records = Some(0);
            }
        }
    }
}

/// Whether a query takes each row's last version by itself, as with `argMax`.
fn picks_versions(resolved: &ResolvedQuery<'_>, expressions: &[ExprId]) -> bool {
    use Aggregate::{Highest, Lowest, Pick};
    let aggregates = Vec::from_iter(
        expressions
            .iter()
            .filter_map(|&part| resolved[part].aggregate()),
    );
    aggregates.contains(&Pick)
        && aggregates
            .iter()
            .all(|own| matches!(own, Pick | Highest | Lowest))
}

/// Whether one of the query's outputs holds a whole row.
fn shows_a_row(resolved: &ResolvedQuery<'_>, query: &Query<'_>) -> bool {
    let values = query.values();
    let inputs = resolved.reachable(values, |id| resolved.inputs(id));
    inputs
        .into_iter()
        .any(|id| matches!(resolved[id].operation, Operation::Row(_)))
}

fn has_a_limit(query: &Query<'_>) -> bool {
    query.limit.rows.is_some()
}

fn at_most(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.into_iter().chain(other).min()
}
