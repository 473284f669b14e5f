//! The schema as a model reads it: one line a table, and a choice of tables when all will not fit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::budget::Budget;
use super::definitions::{self, ChosenDefinitions, Definition};
use super::joins::add_undeclared_keys;
use super::knowledge::Knowledge;
use super::search::TableIndex;
use super::table_line::{Description, TableLine};
use crate::render::shorten;
use crate::sql::catalog::{Catalog, ColumnName, Table, TableName, mentions};

use crate::sql::dialect::Dialect;
use crate::warehouse::Schema;
use crate::warehouse::profile::Subject;

/// How many characters of a prompt the tables may take, before a [`Budget`] scales it.
pub(super) const SCHEMA_CHARS: usize = 18_200;

/// How many further characters each wide table may take, for the columns that the question names.
const NAMED_COLUMNS_CHARS: usize = 1200;
/// For how many wide tables those are given.
const WIDE_TABLES: usize = 5;
/// One table may take this part of the room for all: a third.
const TABLE_SHARE: usize = 3;
/// How many tables of the thread's earlier SQL are chosen ahead of all others.
const EARLIER_TABLES: usize = 12;
/// For how many of the best matches the tables that join them are added too.
const JOINED_MATCHES: usize = 4;

/// One [`Schema`], described and indexed for prompts.
pub struct PromptSchema {
    pub schema: Arc<Schema>,
    /// The visible catalog, with the team's notes and the undeclared keys added.
    pub catalog: Catalog,
    pub dialect: Dialect,
    pub(super) budget: Budget,
    /// Each table's line, by its position in the catalog.
    pub(super) lines: Vec<Description>,
    pub(super) index: TableIndex,
    places: HashMap<TableName, usize>,
    pub(super) definitions: Vec<Definition>,
}

/// The evidence for which tables a question needs.
pub(super) struct TableClues<'a> {
    pub subject: &'a str,
    pub definitions: &'a ChosenDefinitions<'a>,
    pub earlier_sql: &'a str,
    /// The tables that hold a value which the question names.
    pub with_values: &'a [usize],
}

impl PromptSchema {
    /// Describes and indexes every table, which takes a while on a large catalog.
    pub fn new(schema: Arc<Schema>, knowledge: &Knowledge, budget: Budget) -> Self {
        let dialect = schema.guard.dialect();
        let showable = |text: &str| !schema.guard.mentions_hidden(text);
        let mut catalog = schema.visible.clone();
        let finder = knowledge.finder(&catalog, schema.guard.catalog().unwrap_or(&catalog));
        knowledge.annotate(&mut catalog, &finder, showable);
        let names = catalog.tables.iter().map(|table| table.name.clone());
        let places = names.zip(0..).collect();
        add_undeclared_keys(&mut catalog, &schema.guard, &places);
        let definitions =
            definitions::showable(knowledge, &catalog, &finder, &schema.guard, budget);
        let lines = describe_tables(&catalog, dialect, budget);
        let index = TableIndex::new(&catalog);
        Self {
            schema,
            catalog,
            dialect,
            budget,
            lines,
            index,
            places,
            definitions,
        }
    }

    /// Whether every table can go into a prompt.
    pub fn fits_whole(&self) -> bool {
        self.lines
            .iter()
            .map(|line| line.text.len() + 1)
            .sum::<usize>()
            <= self.budget.whole(SCHEMA_CHARS)
    }

    /// The tables for a question, best first, within the budget less `reserved` characters. Those
    /// that earlier SQL names come first, then those of the question's metrics, then the best
    /// matches and the joins between them.
    pub(super) fn select(&self, clues: &TableClues<'_>, reserved: usize) -> Vec<usize> {
        let ChosenDefinitions { named, related, .. } = clues.definitions;
        let bearing = named.iter().chain(related);
        let mut subject: Vec<&str> = bearing.map(|each| each.text.as_str()).collect();
        subject.push(clues.subject);
        let ranked = self.index.rank(&subject.join(" "));

        let mut candidates = self.named_in(clues.earlier_sql);
        let measured = named.iter().filter_map(|named| named.table());
        candidates.extend(measured.take(JOINED_MATCHES));
        candidates.extend(ranked.iter().take(JOINED_MATCHES));
        candidates.extend(clues.with_values.iter().take(JOINED_MATCHES));
        candidates.extend(self.joins_between(&candidates));
        candidates.extend(ranked);
        candidates.extend(self.index.by_joins());

        let mut chosen = Vec::new();
        let mut seen = HashSet::new();
        let mut chars_left = self.budget.chosen(SCHEMA_CHARS).saturating_sub(reserved);
        for table in candidates {
            let chars = self.lines[table].text.len() + 1;
            if seen.insert(table) && chars <= chars_left {
                chosen.push(table);
                chars_left -= chars;
            }
        }
        chosen
    }

    fn named_in(&self, sql: &str) -> Vec<usize> {
        if sql.is_empty() {
            return Vec::new();
        }
        let sql = sql.to_lowercase();
        let is_named =
            |at: &usize| mentions(&sql, &self.catalog.tables[*at].name.table.to_lowercase());
        (0..self.lines.len())
            .filter(is_named)
            .take(EARLIER_TABLES)
            .collect()
    }

    /// The tables on the shortest chain of joins between each pair of these tables.
    fn joins_between(&self, tables: &[usize]) -> Vec<usize> {
        let mut between = Vec::new();
        for (at, &one) in tables.iter().enumerate() {
            for &other in &tables[..at] {
                between.extend(self.index.path(one, other));
            }
        }
        between
    }

    pub(super) fn text_of(&self, tables: impl IntoIterator<Item = usize>) -> String {
        tables
            .into_iter()
            .map(|at| self.lines[at].text.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// For each table whose line was abridged, the columns that the question names.
    pub(super) fn columns_named(&self, tables: &[usize], question: &str) -> String {
        let mut lines = Vec::new();
        let abridged = tables.iter().filter(|&&at| self.lines[at].is_abridged);
        for &at in abridged {
            let table_line = self.table_line(&self.catalog.tables[at]);
            let columns = table_line.columns_about(question);
            if !columns.is_empty() {
                lines.push(shorten(&table_line.part(&columns), NAMED_COLUMNS_CHARS));
            }
            if lines.len() == WIDE_TABLES {
                break;
            }
        }
        lines.join("\n")
    }

    pub(super) fn table_line<'a>(&'a self, table: &'a Table) -> TableLine<'a> {
        TableLine {
            table,
            catalog: &self.catalog,
            dialect: self.dialect,
        }
    }

    pub(super) fn metric_names(&self) -> impl Iterator<Item = &str> {
        self.definitions.iter().filter_map(Definition::metric_name)
    }

    /// Chooses among the written definitions and the `facts` that were taught in threads.
    pub(super) fn definitions_for<'a>(
        &'a self,
        question: &str,
        facts: &'a [Definition],
        budget: Budget,
    ) -> ChosenDefinitions<'a> {
        let all = Vec::from_iter(facts.iter().chain(&self.definitions));
        definitions::choose(&all, question, budget)
    }

    pub(super) fn place_of(&self, table: &TableName) -> Option<usize> {
        self.places.get(table).copied()
    }

    /// Each column of the table at this catalog position.
    pub(super) fn subjects(&self, at: usize) -> impl Iterator<Item = Subject<'_>> {
        let table = &self.catalog.tables[at];
        table.columns.iter().map(move |column| Subject {
            dialect: self.dialect,
            catalog: &self.catalog,
            table,
            column,
        })
    }

    /// The column with exactly this name, if it is visible.
    pub fn subject(&self, name: &ColumnName) -> Option<Subject<'_>> {
        let mut subjects = self.subjects(self.place_of(&name.table)?);
        subjects.find(|subject| subject.column.name == name.column)
    }

    /// A column's table and name, as a query must spell them.
    pub(super) fn spell_column(&self, name: &ColumnName) -> String {
        let table = self.catalog.spell(&name.table, self.dialect);
        format!("{table}.{}", self.dialect.spell(&name.column))
    }

    /// The column that a model means by `table.column`.
    pub(super) fn find_column(&self, name: &str) -> Option<Subject<'_>> {
        let (table, column) = name.trim().rsplit_once('.')?;
        let table = &self.catalog.tables[self.find(table)?];
        let column = table.column(column.trim_matches(['"', '`', '[', ']']))?;
        self.subject(&ColumnName::of(table, column))
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let pattern = crate::sql::catalog::Pattern(name.replace(['[', ']', '*'], ""));
        // A star is not a wildcard here, but the name of a series of shards ends in one.
        let without_star =
            |name: &TableName| TableName::new(&name.schema, name.table.trim_end_matches('*'));
        self.catalog
            .tables
            .iter()
            .position(|table| pattern.matches_table(&without_star(&table.name)))
    }
}

/// Each table's line. The lines have their whole descriptions if all of them fit in a prompt.
fn describe_tables(catalog: &Catalog, dialect: Dialect, budget: Budget) -> Vec<Description> {
    let table_lines = || {
        catalog.tables.iter().map(|table| TableLine {
            table,
            catalog,
            dialect,
        })
    };
    let room = budget.whole(SCHEMA_CHARS);
    let mut chars_left = room;
    // This stops at the first line that has no room, so a large catalog is not described twice.
    let whole = table_lines().map(|line| {
        let description = line.whole(room / TABLE_SHARE);
        chars_left = chars_left.checked_sub(description.text.len() + 1)?;
        Some(description)
    });
    let chars = budget.chosen(SCHEMA_CHARS) / TABLE_SHARE;
    Option::from_iter(whole)
        .unwrap_or_else(|| table_lines().map(|line| line.usual(chars)).collect())
}
