//! What each column of a query's result is.

use std::collections::HashMap;

use super::words::Words;
use super::{Analysis, times};
use crate::sql::guard::resolved::Output;
use crate::sql::guard::resolved::{Aggregate, ExprId, Operation, QueryId};
use crate::sql::result_shape::{Derivation, OutputColumn, ResultShape};

/// How many of a column's inputs are searched for a condition of its own.
const MAX_INPUTS: usize = 200;

impl Analysis<'_> {
    pub(super) fn result_shape(&self) -> ResultShape {
        let root = self.query.root;
        let rows = &self.rows[root.0];
        let words = Words::new(self.query);
        let mut columns = Vec::new();
        if !self.query[root].has_inexact_outputs {
            let outputs = self.query[root].outputs.iter();
            columns.extend(outputs.map(|output| self.output_column(output, &words)));
        }
        drop_shared_titles(&mut columns);
        ResultShape {
            columns,
            has_subtotals: rows.has_subtotals,
            may_hold_totals: rows.may_overlap || rows.is_combined,
            has_all_rows: !rows.is_excerpt,
        }
    }

    fn output_column(&self, output: &Output, words: &Words<'_>) -> OutputColumn {
        let query = self.query;
        let id = output.value;
        let rows = &self.rows[query.root.0];
        let may_overlap =
            rows.has_subtotals || rows.may_overlap || rows.has_old_versions || rows.is_combined;
        let derivation = match self.figures.derivation(id) {
            _ if self.is_group_key(id) => Derivation::Group,
            _ if self.figures.adds_up(query, query.root, id) && !may_overlap => {
                Derivation::Additive
            }
            Derivation::Additive => Derivation::Computed,
            other => other,
        };
        let origin = query
            .definitions(query.without_casts(id))
            .last()
            .unwrap_or(id);
        let mut inputs = query.walk([id], |id| query.inputs(id)).take(MAX_INPUTS);
        let is_conditional = |part: ExprId| {
            let tests = |&argument: &ExprId| {
                !matches!(query[argument].operation, Operation::Column(..))
                    && query
                        .parts([argument])
                        .into_iter()
                        .any(|own| query.is_test(own))
            };
            query[part].aggregate().is_some()
                && (query[part].call().is_some_and(|call| call.filter.is_some())
                    || query.arguments(part).iter().any(tests))
        };
        OutputColumn {
            derivation,
            unit: self.units.unit(id),
            time: self.times.unit(id),
            is_month_number: times::is_month_number(query, origin),
            is_key: query.definitions(id).any(|own| self.is_key(own)),
            is_conditional: inputs.any(is_conditional),
            is_highest: query[query.without_casts(origin)].aggregate() == Some(Aggregate::Highest),
            title: words
                .value(id)
                .filter(|_| !output.has_alias && query[origin].has_aggregate),
        }
    }

    /// Whether the result's rows are grouped by this output. Under a rollup, the output must also
    /// be NULL in the subtotal rows, since that is how they are told apart.
    fn is_group_key(&self, output: ExprId) -> bool {
        let query = self.query;
        let mut owner = query.root;
        for id in query.definitions(output) {
            if let Some(grouping) = &query[owner].grouping {
                let marks_totals = grouping.has_subtotals
                    && !query.tables.dialect.rules().fills_in_defaults
                    && !self.reads_subtotals(owner);
                let has_subtotals = self.rows[query.root.0].has_subtotals;
                return grouping.keys.contains(&id) && (marks_totals || !has_subtotals);
            }
            match query[id]
                .relation()
                .and_then(|relation| query[relation].query())
            {
                Some(source) => owner = source,
                None => break,
            }
        }
        false
    }

    pub(super) fn reads_subtotals(&self, id: QueryId) -> bool {
        let mut sources = self.query[id]
            .relations
            .iter()
            .filter_map(|&own| self.query[own].query());
        sources.any(|source| self.rows[source.0].has_subtotals)
    }

    /// Whether the expression is a one-column primary key or declared foreign key.
    fn is_key(&self, id: ExprId) -> bool {
        let table = self.query[id]
            .relation()
            .and_then(|relation| self.described.table(relation));
        table
            .zip(self.described.column(id))
            .is_some_and(|(table, column)| {
                let foreign = table
                    .foreign_keys
                    .iter()
                    .filter(|key| !key.is_guess)
                    .map(|key| &key.columns);
                let mut keys = table.unique_keys.iter().take(1).chain(foreign);
                keys.any(|key| matches!(&key[..], [only] if *only == column.name))
            })
    }
}

/// A title that two columns share would not tell them apart.
fn drop_shared_titles(columns: &mut [OutputColumn]) {
    let mut uses = HashMap::<String, usize>::new();
    for title in columns.iter().filter_map(|column| column.title.clone()) {
        *uses.entry(title).or_default() += 1;
    }
    for column in columns {
        column.title.take_if(|title| uses[title] > 1);
    }
}
