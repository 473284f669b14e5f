//! Takes a text of several statements apart, each with the comment that stands above it.
//!
//! Nothing rests on where it cuts: every piece is then put to the guard by itself.

use super::lex::comment_length;
use super::quotes::quoted_length;
use super::{Refusal, straighten};
use crate::sql::dialect::Dialect;

/// One statement among several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TitledSql {
    /// The last comment before it, if there is one.
    pub title: String,
    pub sql: String,
}

/// The statements between the semicolons. Where a quote or a comment never ends, all the rest is
/// one statement, for the guard to explain.
pub fn statements(text: &str, dialect: Dialect) -> Vec<TitledSql> {
    let text = straighten(text, dialect);
    let mut found = Vec::new();
    let mut current = TitledSql::default();
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(piece_length(rest, &current.sql, dialect));
        let is_comment = matches!(comment_length(piece, dialect), Ok(Some(_)));
        if piece == ";" {
            found.push(std::mem::take(&mut current));
        } else if current.sql.is_empty() && is_comment {
            let words = piece.trim_start_matches(['-', '#', '/', '*']);
            words
                .trim_end_matches("*/")
                .trim()
                .clone_into(&mut current.title);
        } else if !current.sql.is_empty() || !piece.trim().is_empty() {
            current.sql += piece;
        }
        rest = after;
    }
    found.push(current);
    found.retain(|statement| !statement.sql.is_empty());
    found
}

/// The length of the comment, the quoted part or the single character that starts `rest`.
fn piece_length(rest: &str, before: &str, dialect: Dialect) -> usize {
    let length = match comment_length(rest, dialect) {
        Ok(None) => quoted_length(rest, before, dialect),
        comment => comment,
    };
    match length {
        Ok(length) => length.unwrap_or_else(|| rest.ceil_char_boundary(1)),
        Err(_) => rest.len(),
    }
}

impl Refusal {
    /// The same refusal, said of one query among several.
    pub fn of_query(self, number: usize) -> Self {
        Self(format!("Query {number}: {self}"))
    }

    /// For a write among several statements.
    pub fn of_write_in_plan() -> Self {
        Self("A write is never part of a plan; ask for it by itself.".to_owned())
    }

    /// For a plan that has no statement, or more than `most`.
    pub fn of_plan_size(count: usize, most: usize) -> Self {
        Self(format!(
            "This plan can have from 1 to {most} queries, and it has {count}."
        ))
    }
}
