//! Judges a view that selects a credential and does nothing else with it, as `SELECT * FROM users`
//! does. Such a view is readable, less that column.

use sqlparser::ast::Query;
use sqlparser::keywords::Keyword;

use super::lex::Tokens;
use super::names::{self, Reading};
use super::scope::Visibility;
use super::{Guard, ambiguous_names, functions, shape, unresolved_words};
use crate::sql::catalog::Table;
use crate::sql::credential::mentions_credential;

/// How strictly views are judged.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ViewCaution {
    /// Each view must pass the guard, as a query would.
    Full,
    /// The admin has hidden nothing. Only a view that may read a credential is examined, and not
    /// for what else it calls or reads.
    OnlyCredentials,
}

/// Returns the view's columns that may hold a credential. Returns `None` if the view does more with
/// a credential than select it, or reads anything else that is hidden.
pub fn judge(
    view: &Table,
    query: &Query,
    tokens: &Tokens,
    guard: &Guard,
    caution: ViewCaution,
) -> Option<(Reading, Vec<String>)> {
    let tables = guard.tables.as_ref()?;
    let mut pieces = tokens.pieces.iter();
    if pieces.any(|piece| piece.keyword() == Keyword::NATURAL) {
        return None;
    }
    // Where the guard knows the engine's scopes, a view that names no credential can reach one in
    // only two ways. A star is followed below. A function's code is not examined for any view.
    let is_trusted = caution == ViewCaution::OnlyCredentials
        && guard.dialect.rules().scopes_are_known
        && !mentions_credential(&query.to_string());
    if !is_trusted {
        shape::judge(query, guard).ok()?;
        functions::judge_hooks(tokens, guard).ok()?;
    }
    let (reading, output) = names::resolve_passing_hidden(query, tables, is_trusted).ok()?;
    unresolved_words::judge(tokens, &reading, tables).ok()?;
    ambiguous_names::judge(tokens, &reading, tables).ok()?;

    let mut sources = reading.tables.iter().filter_map(|name| tables.table(name));
    if sources.any(Table::is_restricted_by_choice) {
        return None;
    }
    let is_hidden = |visibility| visibility == Visibility::Hidden;
    let passes_any = output.known.iter().any(|field| is_hidden(field.visibility));
    // A column that matches no field has been renamed by the engine, and may be any of the fields.
    let may_hold_one = |name: &str| {
        let fields = output.known.iter();
        let mut same_named = fields.filter(|field| field.name.eq_ignore_ascii_case(name));
        same_named.clone().next().is_none() || same_named.any(|field| is_hidden(field.visibility))
    };
    // MySQL leaves a view's own list of column names out of its definition.
    let is_aligned = view.columns.len() == output.known.len();
    let stands_for_one = |at: usize| is_aligned && is_hidden(output.known[at].visibility);
    let columns = view.columns.iter().enumerate();
    let credentials = columns
        .filter(|(at, column)| passes_any && (stands_for_one(*at) || may_hold_one(&column.name)))
        .map(|(_, column)| column.name.clone());
    Some((reading, credentials.collect()))
}
