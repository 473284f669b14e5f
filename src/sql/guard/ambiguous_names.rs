//! The check on names for an engine whose scopes the guard does not claim to know.
//!
//! It ignores scopes altogether. Once a query reads a table that has a hidden column, every word
//! that is spelt like that column must be qualified by the name of some other relation. So however
//! the engine looks a name up, it cannot reach the hidden column.

use sqlparser::ast::Ident;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::lex::Tokens;
use super::names::Reading;
use super::tables::Tables;
use super::{Refusal, keywords, refuse};
use crate::sql::catalog::Table;

/// Refuses a word that could mean a hidden column under any rules of scope.
pub fn judge(tokens: &Tokens, reading: &Reading, tables: &Tables) -> Result<(), Refusal> {
    if tables.dialect.rules().scopes_are_known {
        return Ok(());
    }
    require_distinct_aliases(reading, tables)?;
    let read = reading.tables.iter().filter_map(|name| tables.table(name));
    for table in read.filter(|table| table.has_hidden_columns()) {
        for at in 0..tokens.pieces.len() {
            let place = Cursor {
                pieces: &tokens.pieces,
                at,
            };
            let Some(word) = word_at(place, 0) else {
                continue;
            };
            let is_grammar = keywords::is_grammar(&word)
                && !reading.resolved.contains(&word.span.start)
                && !place.is(-1, ".");
            let names_no_column = place.is(-1, "AS ::") || place.is(1, "(") || is_grammar;
            let is_anothers = || {
                let qualifier =
                    word_at(place, -2).filter(|_| place.is(-1, ".") && !place.is(-3, "."));
                qualifier.is_some_and(|qualifier| {
                    let mut names = reading
                        .relation_names
                        .iter()
                        .filter(|name| tables.may_name(&qualifier, name));
                    names.next().is_some() && !reading.may_call(&qualifier, table, tables)
                })
            };
            let is_passed_on = reading.passed_on.contains(&word.span.start);
            if !names_no_column
                && !is_passed_on
                && could_be_hidden(&word, table, tables)
                && !is_anothers()
            {
                refuse!(
                    "{word} is ambiguous here; put the alias of its table before it, or give it \
                     another name."
                );
            }
        }
    }
    Ok(())
}

/// In `FROM leads, users AS leads`, ClickHouse takes the first `leads` for the alias too.
fn require_distinct_aliases(reading: &Reading, tables: &Tables) -> Result<(), Refusal> {
    for (name, own) in &reading.bare_sources {
        let mut aliases = reading.table_aliases.iter();
        if aliases.any(|(table, alias)| Some(table) != own.as_ref() && tables.may_name(name, alias))
        {
            refuse!("{name} is also the alias of another table; give that table another alias.");
        }
    }
    Ok(())
}

impl Reading {
    /// Whether `name` may refer to the table anywhere in the query, as its own name or as an alias.
    pub fn may_call(&self, name: &Ident, table: &Table, tables: &Tables) -> bool {
        let mut aliases = self
            .table_aliases
            .iter()
            .filter(|(own, _)| *own == table.name);
        tables.may_name(name, &table.name.table)
            || aliases.any(|(_, alias)| tables.may_name(name, alias))
    }
}

/// In ClickHouse a name may hold a dot, as `email.size` does for a part of the column `email`.
fn could_be_hidden(word: &Ident, table: &Table, tables: &Tables) -> bool {
    let head = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    let hidden = || table.columns.iter().filter(|column| column.hidden);
    let mut visible = table.columns.iter().filter(|column| !column.hidden);
    if hidden().any(|column| tables.may_name(word, &column.name)) {
        return true;
    }
    if visible.any(|column| tables.names_column(word, &column.name)) {
        return false;
    }
    let prefix = tables.dialect.rules().virtual_column_prefix;
    let is_virtual = prefix.is_some_and(|prefix| word.value.to_lowercase().starts_with(prefix));
    let start = Ident::with_quote('"', head(&word.value));
    is_virtual || hidden().any(|column| tables.may_name(&start, &head(&column.name)))
}

fn word_at(place: Cursor<'_>, offset: isize) -> Option<Ident> {
    let piece = place.piece(offset)?;
    let Token::Word(word) = &piece.token else {
        return None;
    };
    Some(word.to_ident(piece.span))
}
