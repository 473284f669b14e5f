//! What a small model may write: a short SQL with no joins and no aliases, in which every name
//! exists, and every value comes from the question or from the column that it is compared with.

use std::collections::HashMap;

use super::lexeme::{Lexeme, lexemes};
use crate::model::{Fit, Grammar};

/// The whole reply to a question that no query answers.
pub const NO_QUERY: &str = "NONE;";

const FUNCTIONS: &[&str] = &["COUNT", "SUM", "AVG", "MIN", "MAX", "MONTH", "YEAR"];
const COMPARISONS: &[&str] = &["=", "<", ">", "<=", ">=", "<>", "!=", "LIKE", "BETWEEN"];
const ARITHMETIC: &[&str] = &["+", "-", "*", "/"];
/// In the order in which a query has them.
const CLAUSES: &[&str] = &[
    "SELECT", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT",
];

/// The grammar for one question: the names and values that a reply may use.
#[derive(Debug, Default)]
pub struct ShortSql {
    pub tables: Vec<String>,
    /// Each `table.column`, with the strings that it may be compared with, in their quotes.
    pub columns: HashMap<String, Vec<String>>,
    /// The numbers in the question.
    pub numbers: Vec<String>,
    /// Whether the model may reply with [`NO_QUERY`].
    pub may_decline: bool,
}

/// The grammar's state after the first pieces of a reply.
#[derive(Default)]
struct ReplyState<'a> {
    last: &'a str,
    before_last: &'a str,
    last_column: &'a str,
    /// Whether the last piece has ended a value.
    has_value: bool,
    /// The clause that each open query has reached, by its place among the [`CLAUSES`]. A bracket
    /// that holds no query has `None`.
    open: Vec<Option<usize>>,
}

impl Grammar for ShortSql {
    fn fit(&self, text: &str) -> Fit {
        if self.may_decline && NO_QUERY.starts_with(text) {
            return if text == NO_QUERY {
                Fit::Whole
            } else {
                Fit::Unfinished
            };
        }
        let Some(pieces) = lexemes(text) else {
            return Fit::Wrong;
        };
        let mut cursor = ReplyState::default();
        for (at, &piece) in pieces.iter().enumerate() {
            let may_grow = at + 1 == pieces.len() && text.ends_with(piece.text());
            let is_it =
                |next: &&str| *next == piece.text() || (may_grow && next.starts_with(piece.text()));
            if !self.next_pieces(&cursor).iter().any(is_it) {
                return Fit::Wrong;
            }
            cursor.pass(piece);
        }
        match cursor.last {
            ";" if text.ends_with(';') => Fit::Whole,
            ";" => Fit::Wrong,
            _ => Fit::Unfinished,
        }
    }
}

impl ShortSql {
    /// All that may come next.
    fn next_pieces(&self, cursor: &ReplyState<'_>) -> Vec<&str> {
        let numbers = self.numbers.iter().map(String::as_str);
        let is_in_a_list = cursor.open.last() == Some(&None) && cursor.last == ",";
        let mut next = match cursor.last {
            "" => return vec!["SELECT"],
            ";" => return Vec::new(),
            "FROM" => return self.tables.iter().map(String::as_str).collect(),
            "LIMIT" => return numbers.chain(["1"]).collect(),
            "GROUP" | "ORDER" => return vec!["BY"],
            "IS" => return vec!["NULL", "NOT"],
            "NOT" if cursor.before_last == "IS" => return vec!["NULL"],
            "NOT" => return vec!["IN", "LIKE"],
            "IN" => return vec!["("],
            last if FUNCTIONS.contains(&last) => return vec!["("],
            _ if cursor.has_value => return cursor.after_a_value(),
            "SELECT" => vec!["DISTINCT", "*"],
            "(" if cursor.before_last == "COUNT" => vec!["DISTINCT", "*"],
            "(" if !FUNCTIONS.contains(&cursor.before_last) => vec!["SELECT"],
            _ => Vec::new(),
        };
        let follows_in = cursor.last == "(" && cursor.before_last == "IN";
        if COMPARISONS.contains(&cursor.last) || cursor.last == "AND" || follows_in || is_in_a_list
        {
            let strings = self.columns.get(cursor.last_column).into_iter().flatten();
            let is_a_pattern = |string: &&str| string.contains('%');
            let strings = strings.map(String::as_str);
            next.extend(strings.filter(|own| cursor.last == "LIKE" || !is_a_pattern(own)));
            next.extend(numbers);
            // A question can mean 0 or 1 with no number in it, as in "none" or "more than once".
            // That never applies to an id.
            if !cursor.last_column.ends_with("id") || cursor.before_last == ")" {
                next.extend(["0", "1"]);
            }
        } else if ARITHMETIC.contains(&cursor.last) {
            next.extend(numbers);
        }
        next.push("(");
        next.extend(FUNCTIONS);
        next.extend(self.columns.keys().map(String::as_str));
        next
    }
}

impl<'a> ReplyState<'a> {
    fn pass(&mut self, piece: Lexeme<'a>) {
        let text = piece.text();
        let clause = CLAUSES.iter().position(|own| *own == text);
        match text {
            "SELECT" if self.open.is_empty() => self.open.push(clause),
            "(" => self.open.push(None),
            ")" => drop(self.open.pop()),
            _ if let Some(current) = self.open.last_mut() => *current = clause.or(*current),
            _ => {}
        }
        self.has_value = match piece {
            Lexeme::Number(_) | Lexeme::Text(_) => true,
            Lexeme::Word(word) => {
                self.last == "FROM" || word.contains('.') || ["NULL", "ASC", "DESC"].contains(&word)
            }
            Lexeme::Sign(sign) => sign == ")" || (sign == "*" && !self.has_value),
        };
        if matches!(piece, Lexeme::Word(word) if word.contains('.')) {
            self.last_column = text;
        }
        self.before_last = self.last;
        self.last = text;
    }

    fn after_a_value(&self) -> Vec<&'static str> {
        let clause = self
            .open
            .iter()
            .rev()
            .find_map(|own| *own)
            .unwrap_or_default();
        let end = if self.open.len() > 1 { ")" } else { ";" };
        let mut next = match CLAUSES[clause] {
            "WHERE" | "HAVING" => {
                [COMPARISONS, ARITHMETIC, &["AND", "OR", "IN", "IS", "NOT"]].concat()
            }
            "SELECT" => [ARITHMETIC, &[","]].concat(),
            "ORDER" => [ARITHMETIC, &[",", "ASC", "DESC"]].concat(),
            "GROUP" => vec![","],
            _ => Vec::new(),
        };
        match self.open.last() {
            Some(Some(0)) => next.push("FROM"),
            Some(Some(_)) => next.extend(CLAUSES[clause + 1..].iter().chain([&end])),
            _ => next.extend([",", ")"]),
        }
        next
    }
}
