//! The visible catalog and the team's definitions, for an agent that writes its own SQL.

use super::budget::Budget;
use super::prompt_schema::{PromptSchema, SCHEMA_CHARS};
use super::taught::Taught;
use crate::render::shorten;

/// How many tables a search describes.
const MATCHES: usize = 10;
/// How long one table's description may be.
const TABLE_CHARS: usize = 30_000;
/// How many names are suggested when a table's name matches nothing.
const SUGGESTIONS: usize = 5;

impl PromptSchema {
    /// A line for each of the tables that best match the words, or what the team means by them.
    pub fn search(&self, words: &str) -> Vec<String> {
        let named = self.definitions_for(words, &[], Budget::default()).named;
        let mut subject = Vec::from_iter(named.iter().map(|definition| definition.text.as_str()));
        subject.push(words);
        let mut best = self.index.rank(&subject.join(" "));
        // A word that every table has scores nothing. That is common in a small catalog, so there
        // every table is listed.
        if self.lines.len() <= MATCHES && !words.is_empty() {
            let others = Vec::from_iter((0..self.lines.len()).filter(|at| !best.contains(at)));
            best.extend(others);
        }
        best.truncate(MATCHES);
        within_budget(best.into_iter().map(|at| self.lines[at].text.clone()))
    }

    /// The name of each table, as far as there is room.
    pub fn table_names(&self) -> Vec<String> {
        within_budget((0..self.catalog.tables.len()).map(|at| self.name_at(at)))
    }

    /// One table's line, with whole descriptions. If the table is too wide for that, the line has
    /// only the columns that `words` are about.
    ///
    /// # Errors
    /// If there is no such table, gives the names of tables that may be meant. A hidden table is
    /// treated as absent.
    pub fn describe(&self, name: &str, words: &str) -> Result<String, Vec<String>> {
        let Some(at) = self.find(name.trim()) else {
            let near = self.index.rank(name).into_iter().take(SUGGESTIONS);
            return Err(near.map(|at| self.name_at(at)).collect());
        };
        Ok(self.whole_line(at, words, TABLE_CHARS))
    }

    /// The terms, metrics and facts that bear on the words, a line each.
    pub fn definitions_about(&self, words: &str, taught: &Taught) -> Vec<String> {
        let text = self
            .definitions_for(words, &taught.facts, Budget::default())
            .text();
        let entries = text.lines().map(|entry| entry.trim_start_matches("- "));
        entries.map(str::to_owned).collect()
    }

    /// The line of the table at this catalog position, in at most `chars` characters.
    pub(super) fn whole_line(&self, at: usize, words: &str, chars: usize) -> String {
        let table_line = self.table_line(&self.catalog.tables[at]);
        let whole = table_line.whole(chars);
        let picked = table_line.columns_about(words);
        if whole.is_abridged && !picked.is_empty() {
            shorten(&table_line.part(&picked), chars)
        } else {
            whole.text
        }
    }

    fn name_at(&self, at: usize) -> String {
        self.catalog
            .spell(&self.catalog.tables[at].name, self.dialect)
    }
}

fn within_budget(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut chars = 0;
    let fits = |text: &String| {
        chars += text.len();
        chars <= SCHEMA_CHARS
    };
    texts.take_while(fits).collect()
}
