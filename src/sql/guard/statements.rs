//! Takes a text of several statements apart, each with the comment that stands above it.
//!
//! Safety does not depend on where the text is cut: the guard then checks every piece by itself.

use super::lex::comment_length;
use super::quotes::quoted_length;
use super::{Refusal, straighten};
use crate::sql::dialect::Dialect;

/// One statement among several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TitledSql {
    /// The comments above the statement or, if there are none, the comment after its semicolon.
    pub title: String,
    pub sql: String,
}

/// The statements between the semicolons. Where a quote or a comment never ends, all the rest is
/// one statement, for the guard to explain.
pub fn statements(text: &str, dialect: Dialect) -> Vec<TitledSql> {
    let text = straighten(text, dialect);
    let mut found: Vec<TitledSql> = Vec::new();
    let mut current = TitledSql::default();
    let mut rest = text.as_str();
    let mut is_on_last_line = false;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(piece_length(rest, &current.sql, dialect));
        let is_comment = matches!(comment_length(piece, dialect), Ok(Some(_)));
        if piece == ";" {
            found.push(std::mem::take(&mut current));
            is_on_last_line = true;
        } else if current.sql.is_empty() && is_comment {
            let words = piece
                .trim_matches(|letter: char| "-#/*=".contains(letter) || letter.is_whitespace());
            match found.last_mut().filter(|_| is_on_last_line) {
                Some(TitledSql { title, .. }) if title.is_empty() => words.clone_into(title),
                Some(_) => {}
                None => current.title = format!("{} {words}", current.title).trim().to_owned(),
            }
        } else if !current.sql.is_empty() || !piece.trim().is_empty() {
            current.sql += piece;
        }
        is_on_last_line &= !piece.contains('\n');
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
    /// Prefixes the refusal with the number of its query in a plan.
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
