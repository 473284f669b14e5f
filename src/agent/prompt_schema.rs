//! The schema as a model reads it: one line a table, and a choice of tables when all will not fit.

use std::collections::HashSet;
use std::sync::Arc;

use super::joins::add_undeclared_keys;
use super::knowledge::Knowledge;
use super::search::{TableIndex, words};
use super::table_line::describe;
use crate::guard::mentions;
use crate::render::{count, line, shorten};
use crate::sql::catalog::{Catalog, TableName};
use crate::sql::dialect::Dialect;
use crate::warehouse::Schema;

/// How many characters of a prompt the tables may take.
pub(super) const SCHEMA_CHARS: usize = 19_000;
const GLOSSARY_CHARS: usize = 3000;
/// How many tables of the thread's earlier SQL are sure of a place.
const EARLIER_TABLES: usize = 12;
/// How many of the best matches bring the tables that join them.
const JOINED_MATCHES: usize = 4;

/// One [`Schema`], described and indexed for prompts.
pub struct PromptSchema {
    pub schema: Arc<Schema>,
    /// The visible catalog, with the team's notes, and the keys that it does not declare.
    pub catalog: Catalog,
    pub dialect: Dialect,
    /// Each table's line, by its place in the catalog.
    pub(super) lines: Vec<String>,
    pub(super) index: TableIndex,
    glossary: Vec<(String, String)>,
}

impl PromptSchema {
    /// Describes and indexes every table, which takes a while on a large catalog.
    pub fn new(schema: Arc<Schema>, knowledge: &Knowledge) -> Self {
        let dialect = schema.guard.dialect();
        let showable = |text: &str| !schema.guard.mentions_hidden(text);
        let mut catalog = schema.visible.clone();
        knowledge.annotate(&mut catalog, showable);
        add_undeclared_keys(&mut catalog, &schema.guard);
        let mut glossary: Vec<_> = knowledge.glossary.clone().into_iter().collect();
        glossary.retain(|(term, meaning)| showable(term) && showable(meaning));
        let lines = catalog
            .tables
            .iter()
            .map(|table| describe(table, &catalog, dialect, SCHEMA_CHARS))
            .collect();
        let index = TableIndex::new(&catalog);
        Self {
            schema,
            catalog,
            dialect,
            lines,
            index,
            glossary,
        }
    }

    /// Whether every table can go into a prompt.
    pub fn fits_whole(&self) -> bool {
        self.lines.iter().map(|line| line.len() + 1).sum::<usize>() <= SCHEMA_CHARS
    }

    /// The tables for a question, best first, within the budget less `reserved` characters. Those
    /// that `earlier_sql` names come first, then the best matches and the joins between them.
    pub fn select(&self, question: &str, earlier_sql: &str, reserved: usize) -> Vec<usize> {
        let mut subject: Vec<&str> = self
            .terms_in(question)
            .map(|(_, meaning)| meaning.as_str())
            .collect();
        subject.push(question);
        let ranked = self.index.rank(&subject.join(" "));

        let mut candidates = self.named_in(earlier_sql);
        candidates.extend(ranked.iter().take(JOINED_MATCHES));
        candidates.extend(self.joins_between(&candidates));
        candidates.extend(ranked);
        candidates.extend(self.index.by_joins());

        let mut chosen = Vec::new();
        let mut seen = HashSet::new();
        let mut chars_left = SCHEMA_CHARS.saturating_sub(reserved);
        for table in candidates {
            let chars = self.lines[table].len() + 1;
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

    /// The tables on the way from each of these to each other.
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
            .map(|at| self.lines[at].as_str())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The whole glossary if it is short, or else the terms that the question uses.
    pub(super) fn glossary_for(&self, question: &str) -> String {
        let entry =
            |(term, meaning): &(String, String)| format!("- {term}: {}\n", line(meaning, 600));
        let whole: String = self.glossary.iter().map(entry).collect();
        if whole.len() <= GLOSSARY_CHARS {
            whole
        } else {
            shorten(
                &self.terms_in(question).map(entry).collect::<String>(),
                GLOSSARY_CHARS,
            )
        }
    }

    pub(super) fn terms_in(&self, question: &str) -> impl Iterator<Item = &(String, String)> {
        let asked = words(question);
        self.glossary.iter().filter(move |(term, _)| {
            let term = words(term);
            !term.is_empty() && term.iter().all(|word| asked.contains(word))
        })
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        let pattern = crate::sql::catalog::Pattern(name.replace(['[', ']', '*'], ""));
        // A star is no pattern here, but it ends the name of a series of shards.
        let without_star =
            |name: &TableName| TableName::new(&name.schema, name.table.trim_end_matches('*'));
        self.catalog
            .tables
            .iter()
            .position(|table| pattern.matches_table(&without_star(&table.name)))
    }

    /// The answer to "What can I ask?".
    pub fn overview(&self, database: &str) -> String {
        const LISTED: usize = 15;
        let tables = self.index.by_joins();
        let mut text = format!(
            "You can ask about {} in {database}:",
            count(tables.len() as u64, "table")
        );
        for table in tables
            .iter()
            .take(LISTED)
            .map(|&at| &self.catalog.tables[at])
        {
            let columns: Vec<&str> = table
                .columns
                .iter()
                .map(|column| column.name.as_str())
                .collect();
            let about = table
                .comment
                .as_ref()
                .map(|comment| format!(" ({})", line(comment, 80)))
                .unwrap_or_default();
            text += &format!(
                "\n• {}{about}: {}",
                self.catalog.label(&table.name),
                line(&columns.join(", "), 120)
            );
        }
        if tables.len() > LISTED {
            text += &format!(
                "\n…and {} more. Name a subject, and I will find its tables.",
                tables.len() - LISTED
            );
        }
        text
    }
}
