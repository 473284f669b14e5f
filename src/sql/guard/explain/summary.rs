//! What a query does, in words for an approver who reads no SQL.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Analysis;
use super::words::Words;
use crate::sql::catalog::{Column, ColumnName, Table};
use crate::sql::guard::resolved::{Aggregate, ExprId, Operation, Output};
use crate::sql::sensitive::{looks_personal_or_secret, looks_secret};

/// How many columns, and how many conditions, are kept. The card says how many more there are.
const MAX_ITEMS: usize = 12;
/// A listing that can show no more records than this does not count as an export.
const FEW_RECORDS: u64 = 100;

/// The main facts of a query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub returns: RowKind,
    /// The columns that come back, less those in `groups`.
    pub columns: ShortList,
    /// The group keys: the result has one row for each of their values.
    pub groups: ShortList,
    /// Whether some rows total others.
    pub has_subtotals: bool,
    /// The most rows that the query's own limits let through, where that is within the row cap.
    pub most_rows: Option<u64>,
    pub filters: ShortList,
    pub periods: ShortList,
    /// Whether the query's own text has a condition that stored values can fail.
    pub has_conditions: bool,
    /// Whether a join may leave out the rows that have no match.
    pub has_joins: bool,
    /// The columns that look personal or secret, and whose own values may come back.
    pub personal: ShortList,
    /// True unless the query is known to list few records, or none.
    pub may_export: bool,
}

/// What kind of rows a query gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    /// Nothing more specific is known.
    #[default]
    Rows,
    Records,
    Totals,
    /// Each different value once.
    DistinctValues,
    /// Rows that each hold a list of many records' values.
    Lists,
}

/// The first few distinct texts of a list, and how many more there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShortList {
    pub first: Vec<String>,
    pub more: usize,
}

impl Analysis<'_> {
    pub(super) fn summary(&self, row_cap: u64) -> Summary {
        let root = &self.query[self.query.root];
        let rows = &self.rows[self.query.root.0];
        let filters = self.filters();
        let is_one_total =
            rows.kind == RowKind::Totals && rows.grouped_by.is_none() && !rows.is_combined;
        let mut summary = Summary {
            returns: rows.kind,
            has_subtotals: rows.has_subtotals && rows.kind == RowKind::Totals && !is_one_total,
            most_rows: rows
                .most_rows
                .filter(|&most| most <= row_cap && !is_one_total && !root.relations.is_empty()),
            filters: ShortList::from_iter(filters.plain),
            periods: ShortList::from_iter(filters.periods),
            has_conditions: filters.has_conditions,
            has_joins: filters.has_joins,
            personal: ShortList::from_iter(self.personal_columns()),
            may_export: rows.most_records.is_none_or(|most| most > FEW_RECORDS),
            ..Summary::default()
        };
        self.name_columns(&mut summary);
        // A limit on the rows does not bound the lists within them.
        if root.is_serialized || self.shown_values().into_iter().any(|id| self.gathers(id)) {
            let mut sizes = self
                .query
                .reads
                .tables
                .values()
                .filter(|(own, _)| !own.is_view());
            let size = sizes.try_fold(0_u64, |all, (table, _)| {
                Some(all.saturating_add(table.estimated_rows?))
            });
            summary.returns = RowKind::Lists;
            summary.may_export = !matches!(size, Some(1..=FEW_RECORDS));
        }
        summary
    }

    fn name_columns(&self, summary: &mut Summary) {
        let query = self.query;
        let words = Words::new(query);
        let mut outputs = Vec::from_iter(&query[query.root].outputs);
        let grouped = self.rows[query.root.0]
            .grouped_by
            .filter(|_| summary.returns == RowKind::Totals);
        let grouped = grouped.map(|id| &query[id]);
        let mut groups = Vec::new();
        for key in grouped.iter().flat_map(|own| own.group_keys()) {
            let shows_it = |output: &&Output| query.definitions(output.value).any(|id| id == key);
            match outputs.iter().position(shows_it) {
                Some(at) => groups.push(meaning_of(outputs.remove(at), &words)),
                None if grouped.is_some_and(|own| own.view.is_none()) => {
                    groups.push(words.value_or_sources(key))
                }
                // The view groups by a value that the result does not show unchanged.
                None => summary.returns = RowKind::Rows,
            }
        }
        let mut columns =
            Vec::from_iter(outputs.into_iter().map(|output| meaning_of(output, &words)));
        if summary.returns == RowKind::Rows {
            columns.splice(..0, groups.drain(..));
        }
        summary.groups = ShortList::from_iter(groups);
        summary.columns = ShortList::from_iter(columns);
    }

    /// All the expressions whose values can appear in the result, whole or in part.
    fn shown_values(&self) -> Vec<ExprId> {
        let query = self.query;
        let outputs = query[query.root].values();
        query.reachable(outputs, |id| self.shown_inputs(id))
    }

    fn shown_inputs(&self, id: ExprId) -> Vec<ExprId> {
        let are_records = self.rows[self.query.root.0].kind == RowKind::Records;
        match self.query[id].aggregate() {
            Some(Aggregate::Count) => Vec::new(),
            Some(Aggregate::Sum | Aggregate::Average) if !are_records => Vec::new(),
            _ => self.query.inputs(id),
        }
    }

    fn gathers(&self, id: ExprId) -> bool {
        let query = self.query;
        query[id].call().is_some_and(|call| {
            let takes_a_query = call.name == "array"
                && query[id]
                    .operands
                    .iter()
                    .any(|&own| query[own].subquery().is_some());
            let function = query[id]
                .aggregate()
                .or(Aggregate::named(&call.name, call.arguments));
            takes_a_query || function == Some(Aggregate::Gather)
        })
    }

    /// The personal columns that the result may show. A column read through a view is listed under
    /// the view's name for it.
    fn personal_columns(&self) -> Vec<String> {
        let query = self.query;
        let outputs = query[query.root].values();
        let shown = query.reachable(outputs, |id| {
            if query.table_of(id).is_some() {
                Vec::new()
            } else {
                self.shown_inputs(id)
            }
        });
        let mut names = Vec::new();
        for id in shown {
            let own_columns = self.columns_in(id);
            let shows_one = own_columns.len() == 1 && {
                let under = query.reachable([id], |id| self.shown_inputs(id));
                let mut columns = under.into_iter().skip(1).flat_map(|id| self.columns_in(id));
                columns.any(looks_personal)
            };
            let personal = own_columns
                .into_iter()
                .filter(|&own| shows_one || looks_personal(own));
            names.extend(personal.map(|(table, column)| ColumnName::of(table, column).to_string()));
        }
        names
    }

    /// The stored column that an expression names, or every visible column if it names a whole row.
    fn columns_in(&self, id: ExprId) -> Vec<(&Table, &Column)> {
        let query = self.query;
        match query[id].operation {
            Operation::Row(relation) if let Some(table) = query[relation].table() => {
                let visible = table.columns.iter().filter(|column| !column.hidden);
                visible.map(|column| (table, column)).collect()
            }
            _ => Vec::from_iter(query.stored_column(id)),
        }
    }
}

fn looks_personal((table, column): (&Table, &Column)) -> bool {
    let is_a_key = table
        .foreign_keys
        .iter()
        .any(|key| key.columns.contains(&column.name));
    match is_a_key {
        true => looks_secret(&column.name),
        false => looks_personal_or_secret(&ColumnName::of(table, column)),
    }
}

/// Describes an output. The author can choose any alias, so an alias is followed by what it stands
/// for.
fn meaning_of(output: &Output, words: &Words<'_>) -> String {
    let meaning = words.value_or_sources(output.value);
    let name = &output.name;
    let is_a_word = !name.is_empty() && !name.contains('(');
    let last_part = meaning
        .rsplit('.')
        .next()
        .filter(|_| !meaning.contains(' '))
        .unwrap_or(&meaning);
    match output.has_alias && is_a_word && !name.eq_ignore_ascii_case(last_part) {
        true => format!("{name} ({meaning})"),
        false => meaning,
    }
}

impl FromIterator<String> for ShortList {
    fn from_iter<I: IntoIterator<Item = String>>(texts: I) -> Self {
        let mut list = Self::default();
        let mut seen = HashSet::new();
        for text in texts {
            match list.first.len() {
                _ if !seen.insert(text.clone()) => {}
                MAX_ITEMS.. => list.more += 1,
                _ => list.first.push(text),
            }
        }
        list
    }
}
