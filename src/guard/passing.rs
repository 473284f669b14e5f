//! Judges a view that selects a credential and does nothing else with it, as `SELECT * FROM users`
//! does. Such a view is readable, less that column.

use sqlparser::ast::Query;
use sqlparser::keywords::Keyword;

use super::lex::Tokens;
use super::names::{self, Reading};
use super::scope::Visibility;
use super::tables::Tables;
use super::{Guard, functions, namesakes, shape, strays};
use crate::sql::catalog::{Column, Table};

/// Returns `None` unless all that is hidden in what the view reads is hidden by default, and comes
/// out of it only in columns that are hidden too.
pub fn judge(
    view: &Table,
    query: &Query,
    tokens: &Tokens,
    guard: &Guard,
    tables: &Tables,
) -> Option<Reading> {
    let mut pieces = tokens.pieces.iter();
    if pieces.any(|piece| piece.keyword() == Keyword::NATURAL) {
        return None;
    }
    shape::judge(query, guard).ok()?;
    functions::judge_hooks(tokens, guard).ok()?;
    let (reading, output) = names::resolve_passing_hidden(query, tables).ok()?;
    strays::judge(tokens, &reading, tables).ok()?;
    namesakes::judge(tokens, &reading, tables).ok()?;

    let mut sources = reading.tables.iter().filter_map(|name| tables.table(name));
    if sources.any(Table::is_restricted_by_choice) {
        return None;
    }
    // An engine renames the second of two columns that have one name.
    let is_safe = |column: &Column| {
        let fields = output.known.iter();
        let mut namesakes = fields.filter(|field| field.name.eq_ignore_ascii_case(&column.name));
        column.hidden
            || (namesakes.clone().next().is_some()
                && namesakes.all(|field| field.visibility != Visibility::Hidden))
    };
    view.columns.iter().all(is_safe).then_some(reading)
}
