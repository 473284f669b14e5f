//! A token, with its exact spelling.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token};

/// One token as its author wrote it.
pub struct Piece {
    pub token: Token,
    pub span: Span,
    pub text: String,
    /// Whether white space or a comment came before the token.
    pub spaced: bool,
}

impl Piece {
    /// A word in quotes is never a keyword.
    pub fn keyword(&self) -> Keyword {
        match &self.token {
            Token::Word(word) if word.quote_style.is_none() => word.keyword,
            _ => Keyword::NoKeyword,
        }
    }
}
