//! Undoes what chat clients and word processors do to pasted SQL.
//!
//! It runs before the guard, and the card shows the result. Whatever stands within quotes is a
//! value or a name, and keeps its every character.

use regex::regex;

use super::MAX_SQL_CHARS;
use super::lex::comment_length;
use super::quotes::quoted_length;
use crate::sql::dialect::Dialect;

const SINGLE_QUOTES: [char; 4] = ['‘', '’', '‚', '‛'];
const DOUBLE_QUOTES: [char; 4] = ['“', '”', '„', '‟'];

/// Turns curly quotes that open or close a string or a name into straight ones, and unusual spaces
/// outside quotes into plain ones. Text that the guard cannot read is left for it to explain.
pub fn straighten(sql: &str, dialect: Dialect) -> String {
    if sql.is_ascii() || sql.len() > MAX_SQL_CHARS * 16 {
        return sql.to_owned();
    }
    // The same text with every quote straight, character for character.
    let all_straight = sql.replace(SINGLE_QUOTES, "'").replace(DOUBLE_QUOTES, "\"");
    let mut typed = sql;
    let mut straight = all_straight.as_str();
    let mut done = String::new();
    while !typed.is_empty() {
        let Some(piece) = next_piece(typed, straight, &done, dialect) else {
            return done + typed;
        };
        let chars = piece.chars().count();
        typed = after_chars(typed, chars);
        straight = after_chars(straight, chars);
        done += &piece;
    }
    done
}

/// The comment, quoted part or single character that starts `typed`, straightened. Its length in
/// characters does not change.
fn next_piece(typed: &str, straight: &str, before: &str, dialect: Dialect) -> Option<String> {
    let plain_spaces = |text: &str| regex!(r"\p{Zs}").replace_all(text, " ").into_owned();
    if let Some(length) = comment_length(typed, dialect).ok()? {
        return Some(plain_spaces(&typed[..length]));
    }
    if let Some(length) = quoted_length(typed, before, dialect).ok()? {
        return Some(typed[..length].to_owned());
    }
    let Some(length) = quoted_length(straight, before, dialect).ok()? else {
        return Some(plain_spaces(&typed[..typed.ceil_char_boundary(1)]));
    };
    let rest = after_chars(typed, straight[..length].chars().count());
    let quoted = &typed[..typed.len() - rest.len()];
    // Quotes of the other kind are part of the value.
    Some(if straight.starts_with('\'') {
        quoted.replace(SINGLE_QUOTES, "'")
    } else {
        quoted.replace(DOUBLE_QUOTES, "\"")
    })
}

fn after_chars(text: &str, count: usize) -> &str {
    text.char_indices()
        .nth(count)
        .map_or("", |(at, _)| &text[at..])
}
