//! The pieces of the short SQL that a small model writes.

use regex::regex;

/// One piece of a reply. The last may be only the start of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lexeme<'a> {
    /// A keyword, a table or a `table.column`.
    Word(&'a str),
    Number(&'a str),
    /// A string with its quotes. The closing quote may not have been written yet.
    Text(&'a str),
    Sign(&'a str),
}

/// Returns `None` for a text that holds anything else, or any white space but single spaces.
pub fn lexemes(text: &str) -> Option<Vec<Lexeme<'_>>> {
    let piece =
        regex!(r"^ ?(?:([0-9][0-9.]*)|([\w.]+)|('(?:[^'\n]|'')*'?)|(<>|[<>!]=?|[-+*/=(),;])|$)");
    let kinds = [Lexeme::Number, Lexeme::Word, Lexeme::Text, Lexeme::Sign];
    let mut found = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let captures = piece.captures(rest)?;
        for (kind, part) in kinds.iter().zip(captures.iter().skip(1)) {
            found.extend(part.map(|part| kind(part.as_str())));
        }
        rest = &rest[captures[0].len()..];
    }
    Some(found)
}

impl<'a> Lexeme<'a> {
    pub fn text(self) -> &'a str {
        match self {
            Self::Word(text) | Self::Number(text) | Self::Text(text) | Self::Sign(text) => text,
        }
    }
}
