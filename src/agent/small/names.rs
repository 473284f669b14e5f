//! The tables that a small model is shown, under names that need no quotes.

use regex::regex;

use crate::agent::prompt_schema::PromptSchema;
use crate::sql::catalog::{Column, ColumnName, Table, in_words};

const MAX_COLUMNS: usize = 20;

pub struct ShownTable<'a> {
    /// The table's position in the catalog.
    pub place: usize,
    pub table: &'a Table,
    pub word: String,
    pub columns: Vec<ShownColumn<'a>>,
}

pub struct ShownColumn<'a> {
    pub name: ColumnName,
    pub column: &'a Column,
    /// As in `orders.total`.
    pub word: String,
    /// Whether the column identifies a row of this table or of another.
    pub is_key: bool,
}

/// The tables at these catalog positions. A table whose plain name an earlier table has taken is
/// left out.
pub fn shown_tables<'a>(prompt_schema: &'a PromptSchema, places: &[usize]) -> Vec<ShownTable<'a>> {
    let mut shown: Vec<ShownTable<'_>> = Vec::new();
    for &place in places {
        let table = &prompt_schema.catalog.tables[place];
        let word = plain(&table.name.table);
        if shown.iter().any(|earlier| earlier.word == word) {
            continue;
        }
        let show = |column: &'a Column| {
            let mut keys = table.foreign_keys.iter().map(|key| &key.columns);
            ShownColumn {
                name: ColumnName::of(table, column),
                word: format!("{word}.{}", plain(&column.name)),
                is_key: keys.any(|key| key.contains(&column.name))
                    || regex!(r"\bid$").is_match(&in_words(&column.name)),
                column,
            }
        };
        let columns = table.columns.iter().take(MAX_COLUMNS).map(show).collect();
        shown.push(ShownTable {
            place,
            table,
            word,
            columns,
        });
    }
    shown.retain(|table| !table.columns.is_empty());
    shown
}

impl<'a> ShownTable<'a> {
    /// The table's name as a question would say it.
    pub fn noun(&self) -> String {
        in_words(&self.table.name.table)
    }

    /// Whether this table has a foreign key to `other`. A key to itself does not count.
    pub fn refers_to(&self, other: &ShownTable<'_>) -> bool {
        let mut keys = self.table.foreign_keys.iter();
        other.place != self.place && keys.any(|key| key.target == other.table.name)
    }

    /// The column by which rows are counted: the primary key, or else the first column.
    pub fn key(&self) -> &ShownColumn<'a> {
        let is_primary = |own: &&ShownColumn<'_>| {
            self.table
                .unique_keys
                .first()
                .is_some_and(|key| *key == [own.column.name.clone()])
        };
        self.columns
            .iter()
            .find(is_primary)
            .unwrap_or(&self.columns[0])
    }

    /// The columns of text, of which the first is taken to name a row.
    pub fn texts(&self) -> impl DoubleEndedIterator<Item = &ShownColumn<'a>> {
        self.columns
            .iter()
            .filter(|own| !own.is_key && own.column.is_text())
    }

    /// The columns of numbers that are no keys.
    pub fn numbers(&self) -> impl DoubleEndedIterator<Item = &ShownColumn<'a>> {
        let holds_numbers = regex!(r"(?i)int|real|num|dec|float|double|money");
        let plain = self.columns.iter().filter(|own| !own.is_key);
        plain.filter(|own| holds_numbers.is_match(&own.column.data_type))
    }

    /// The column that says when a row's event happened.
    pub fn date(&self) -> Option<&ShownColumn<'a>> {
        self.columns
            .iter()
            .find(|own| own.column.is_date_of_event())
    }
}

impl ShownColumn<'_> {
    /// The column's name as a question would say it.
    pub fn noun(&self) -> String {
        in_words(&self.column.name)
    }
}

/// A name that needs no quotes. It is in lower case, so that it is never taken for a keyword.
fn plain(name: &str) -> String {
    let word = regex!(r"\W+")
        .replace_all(&in_words(name), "_")
        .into_owned();
    if word.starts_with(char::is_alphabetic) {
        word
    } else {
        format!("_{word}")
    }
}
