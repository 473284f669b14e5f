//! The last check on names, which needs no syntax tree.
//!
//! sqlparser has many places that hold a word without calling it a column, and an engine may read a
//! column there all the same. So every word that is spelt like a hidden column of a table in the
//! query must be one that the resolver has accounted for.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::lex::Tokens;
use super::names::Reading;
use super::tables::Tables;
use super::{Refusal, keywords, refuse};

/// Refuses a word that could mean a hidden column, and that the resolver did not account for.
pub fn judge(tokens: &Tokens, reading: &Reading, tables: &Tables) -> Result<(), Refusal> {
    let pieces = &tokens.pieces;
    for (at, piece) in pieces.iter().enumerate().skip(1) {
        let Token::Word(word) = &piece.token else {
            continue;
        };
        let before = &pieces[at - 1];
        let is_alias_or_type =
            before.keyword() == Keyword::AS || before.token == Token::DoubleColon;
        let is_call = pieces
            .get(at + 1)
            .is_some_and(|next| next.token == Token::LParen);
        if is_alias_or_type || is_call || reading.resolved.contains(&piece.span.start) {
            continue;
        }
        let word = word.to_ident(piece.span);
        let is_hidden = tables
            .owners_of_hidden_column(&word)
            .any(|table| reading.tables.contains(table));
        if is_hidden && !keywords::is_grammar(&word) {
            refuse!("{word} could be read as a column here; if it is an alias, put AS before it.");
        }
    }
    Ok(())
}
