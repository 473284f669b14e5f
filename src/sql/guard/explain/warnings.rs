//! The warnings that a card gives.

use serde::{Deserialize, Serialize};

use super::Analysis;
use super::words::Words;
use crate::sql::guard::resolved::{Aggregate, ExprId, JoinKind, Operation, QueryId, RelationId};

const MAX_WARNINGS: usize = 3;

/// A likely mistake that the card points out. A warning never stops a query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    UnconditionedJoin {
        left: String,
        right: String,
    },
    /// The join repeats each row of `one`, which the call then counts several times.
    MultipliedSum {
        call: String,
        one: String,
        many: String,
    },
    /// Each group is right, but a row of `one` can count in several.
    OverlappingGroups {
        call: String,
        one: String,
        many: String,
    },
    /// No known key says whether the join with this table repeats rows.
    UncheckedJoin {
        call: String,
        table: String,
    },
    /// The call takes in a rollup's totals along with the rows that those are totals of.
    SumOfSubtotals {
        call: String,
    },
    /// ClickHouse gives a default and not NULL for this column, where an outer join finds no row.
    DefaultForNull {
        column: String,
    },
    /// The table keeps old versions of its rows, and is read without FINAL.
    WithoutFinal {
        table: String,
    },
}

impl Warning {
    /// Whether the result is all but sure to be wrong, so that the model should draft again.
    pub fn calls_for_a_new_draft(&self) -> bool {
        match self {
            Self::MultipliedSum { .. }
            | Self::SumOfSubtotals { .. }
            | Self::DefaultForNull { .. }
            | Self::WithoutFinal { .. } => true,
            Self::UnconditionedJoin { .. }
            | Self::OverlappingGroups { .. }
            | Self::UncheckedJoin { .. } => false,
        }
    }

    fn urgency(&self) -> u8 {
        match self {
            Self::UnconditionedJoin { .. } => 0,
            Self::DefaultForNull { .. } | Self::WithoutFinal { .. } => 1,
            Self::MultipliedSum { .. } | Self::SumOfSubtotals { .. } => 2,
            Self::OverlappingGroups { .. } => 3,
            Self::UncheckedJoin { .. } => 4,
        }
    }
}

impl Analysis<'_> {
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let query = self.query;
        let words = Words::with_aliases(query);
        let mut found = self.proofs.warnings.clone();
        for id in query.queries_under(query.root) {
            let expressions = query.expressions_of(id);
            found.extend(self.sum_of_subtotals(id, &expressions, &words));
            found.extend(self.without_final(id, &words));
            found.extend(
                expressions
                    .iter()
                    .filter_map(|&part| self.default_for_null(part, &words)),
            );
        }
        found.sort_by_key(Warning::urgency);
        let mut warnings = Vec::new();
        for warning in found {
            // An unchecked join is reported only when there is no other warning.
            let is_a_doubt = matches!(warning, Warning::UncheckedJoin { .. });
            let is_news = !warnings.contains(&warning) && (!is_a_doubt || warnings.is_empty());
            if is_news && warnings.len() < MAX_WARNINGS {
                warnings.push(warning);
            }
        }
        warnings
    }

    /// Warns of a sum over a rollup's rows. A query with a condition or a grouping is exempt, since
    /// it may well be keeping the subtotals apart.
    fn sum_of_subtotals(
        &self,
        id: QueryId,
        expressions: &[ExprId],
        words: &Words<'_>,
    ) -> Option<Warning> {
        let query = self.query;
        let has_own_rollup = |&relation: &RelationId| {
            let source = query[relation].query().map(|own| &query[own]);
            source.is_some_and(|own| {
                own.late_conditions.is_empty()
                    && own.grouping.as_ref().is_some_and(|own| own.has_subtotals)
            })
        };
        let takes_all = query[id].all_conditions().next().is_none()
            && query[id].grouping.as_ref()?.keys.is_empty();
        if !takes_all || !query[id].relations.iter().any(has_own_rollup) {
            return None;
        }
        let is_a_plain_sum = |&&part: &&ExprId| {
            matches!(
                query[part].aggregate(),
                Some(Aggregate::Sum | Aggregate::Average)
            ) && matches!(query[part].operands[..], [only] if query[only].relation().is_some())
        };
        let call = words.call(*expressions.iter().find(is_a_plain_sum)?);
        Some(Warning::SumOfSubtotals { call })
    }

    /// Warns of a read without FINAL. If the table is read through a view, the warning names the
    /// view.
    fn without_final(&self, id: QueryId, words: &Words<'_>) -> Option<Warning> {
        let query = self.query;
        let lacks_it = |&&relation: &&RelationId| {
            let relation = &query[relation];
            relation
                .table()
                .is_some_and(|table| match relation.query() {
                    Some(definition) => self.rows[definition.0].has_old_versions,
                    None => table.needs_final && !relation.is_final,
                })
        };
        let relation = query[id]
            .relations
            .iter()
            .find(lacks_it)
            .filter(|_| self.rows[id.0].has_old_versions)?;
        Some(Warning::WithoutFinal {
            table: words.relation(*relation),
        })
    }

    /// Warns of an expression that expects NULL where an outer join has found no row.
    fn default_for_null(&self, id: ExprId, words: &Words<'_>) -> Option<Warning> {
        let query = self.query;
        if !query.tables.catalog.outer_joins_give_defaults {
            return None;
        }
        let tested = match (&query[id].operation, query[id].call(), query.arguments(id)) {
            (Operation::IsNull, ..) => query[id].operands[0],
            (_, Some(call), &[tested, ref others @ ..]) => {
                let gives_a_zero = others.iter().all(|&own| query[own].number() == Some(0.0));
                match call.name.as_str() {
                    "isnull" | "isnotnull" | "count" | "uniq" | "uniqexact" | "avg" | "min" => {
                        tested
                    }
                    "coalesce" | "ifnull" if !gives_a_zero => tested,
                    _ => return None,
                }
            }
            _ => return None,
        };
        let is_filled = query.definitions(tested).any(|own| {
            query[own]
                .relation()
                .is_some_and(|own| self.is_optional(own))
        });
        let column = query.passed_column(tested).map(|(_, column)| column);
        let is_nullable = column.is_some_and(|column| column.data_type.contains("Nullable("));
        (is_filled && !is_nullable).then(|| Warning::DefaultForNull {
            column: words.value_or_sources(tested),
        })
    }

    /// Whether the relation is on the optional side of an outer join.
    fn is_optional(&self, relation: RelationId) -> bool {
        self.query.queries.iter().any(|query| {
            let Some(at) = query.relations.iter().position(|&own| own == relation) else {
                return false;
            };
            query.joins.iter().any(|join| match join.kind {
                JoinKind::Left => join.right.contains(&at),
                JoinKind::Right => join.left.contains(&at),
                JoinKind::Full => join.left.contains(&at) || join.right.contains(&at),
                JoinKind::Inner | JoinKind::Semi(_) | JoinKind::Anti(_) => false,
            })
        })
    }
}
