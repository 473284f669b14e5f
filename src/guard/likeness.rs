//! Tells whether two statements are the same but for their values.

use sqlparser::tokenizer::Token;

use super::lex::Tokens;
use super::piece::Piece;
use super::{CheckedSql, Guard};

impl Guard {
    /// Each value of `old` with the one that `new` has in its place, where those differ. Returns
    /// `None` if anything else differs.
    pub fn changed_values(&self, old: &CheckedSql, new: &CheckedSql) -> Option<Vec<[String; 2]>> {
        let old = Tokens::read(old.text(), self.dialect).ok()?.pieces;
        let new = Tokens::read(new.text(), self.dialect).ok()?.pieces;
        if old.len() != new.len() {
            return None;
        }
        let mut changed = Vec::new();
        for (old, new) in old.into_iter().zip(new) {
            if is_a_value(&old) && is_a_value(&new) {
                changed.extend((old.text != new.text).then_some([old.text, new.text]));
            } else if !is_the_same(&old, &new) {
                return None;
            }
        }
        Some(changed)
    }
}

fn is_a_value(piece: &Piece) -> bool {
    matches!(
        piece.token,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::NationalStringLiteral(_)
    )
}

/// Letter case counts only within quotes.
fn is_the_same(one: &Piece, other: &Piece) -> bool {
    let is_bare = matches!(&one.token, Token::Word(word) if word.quote_style.is_none());
    one.text == other.text || (is_bare && one.text.eq_ignore_ascii_case(&other.text))
}
