//! A query taken apart into its structure and its literals, so that a later one can be matched
//! with it token for token.
//!
//! Invariant: both sides of a match are texts that the guard has passed. No value is ever put into
//! a query on the strength of a match.

use std::ops::ControlFlow;

use regex::regex;
use serde::{Deserialize, Serialize};
use sqlparser::ast::{BinaryOperator, Expr, InTarget, Statement, UnaryOperator};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::tokenizer::{Span, Token};

use super::calls::{arguments, name_of};
use super::layout::outermost;
use super::lex::Tokens;
use super::piece::Piece;
use super::tree::visit_expressions;
use super::{CheckedSql, Guard, with_stack_for};
use crate::ids::digest;
use crate::sql::checks::bare;
use crate::sql::dialect::Dialect;
use crate::sql::moment::{Moment, TimeUnit};

/// How many literals of one query can be chosen to vary. A form lists them all.
const MAX_CHOICES: usize = 40;
/// How many characters are shown before a literal, of the literal itself, and after it.
const SHOWN_CHARS: [usize; 3] = [32, 26, 10];

/// A query's tokens, split into its structure and its literals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// A digest of every token, with a blank for each literal.
    pub structure: String,
    pub literals: Vec<Literal>,
}

/// A string or a number in a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Literal {
    /// As the query spells it, quotes and all.
    pub text: String,
    pub kind: LiteralKind,
    /// The literal, marked among the words around it. Only a literal that has a place can vary: one
    /// that is compared with something, or is a row limit within the cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

/// A literal may be replaced only by one of the same kind, except that a date may replace text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LiteralKind {
    Number,
    Date,
    Text,
}

impl Template {
    /// Whether `other` is the same query, but for a literal of the same kind at each of the `free`
    /// positions.
    pub fn admits(&self, other: &Self, free: &[usize]) -> bool {
        let fits = |(at, (own, other)): (usize, (&Literal, &Literal))| {
            own.text == other.text || (free.contains(&at) && own.may_become(other))
        };
        let mut pairs = self.literals.iter().zip(&other.literals).enumerate();
        self.structure == other.structure && pairs.all(fits)
    }

    /// Whether `other` is the same query, but for any literal at each of these positions.
    pub fn differs_only_at(&self, other: &Self, positions: &[usize]) -> bool {
        let mut pairs = self.literals.iter().zip(&other.literals).enumerate();
        self.structure == other.structure
            && pairs.all(|(at, (own, other))| own.text == other.text || positions.contains(&at))
    }

    /// The literals that can be chosen to vary, each by its position and with its place.
    pub fn choices(&self) -> impl Iterator<Item = (usize, &str)> {
        let literals = self.literals.iter().enumerate();
        literals.filter_map(|(at, literal)| Some((at, literal.place.as_deref()?)))
    }
}

impl Literal {
    fn may_become(&self, other: &Self) -> bool {
        let widens = (self.kind, other.kind) == (LiteralKind::Text, LiteralKind::Date);
        self.place.is_some() && other.place.is_some() && (self.kind == other.kind || widens)
    }
}

impl Guard {
    /// Returns `None` for a write.
    pub fn template(&self, sql: &CheckedSql) -> Option<Template> {
        if sql.facts.write.is_some() {
            return None;
        }
        with_stack_for(&sql.text, || {
            let tokens = Tokens::read(&sql.text, self.dialect).ok()?;
            let compared = compared_literals(&self.parse(&tokens).ok()?);
            let pieces = &tokens.pieces;
            let limit = sql.facts.limit.and_then(|_| row_limit(pieces));
            let mut structure = Vec::new();
            let mut literals = Vec::new();
            let mut choices = 0;
            for (at, piece) in pieces.iter().enumerate() {
                let Some(kind) = kind_of(piece) else {
                    structure.push(spelling(piece, self.dialect));
                    continue;
                };
                let is_compared = compared.iter().any(|span| span.start == piece.span.start);
                let is_a_choice = (is_compared || limit == Some(at)) && choices < MAX_CHOICES;
                choices += usize::from(is_a_choice);
                structure.push(String::new());
                literals.push(Literal {
                    text: piece.text.clone(),
                    kind,
                    place: is_a_choice.then(|| place(pieces, at)),
                });
            }
            Some(Template {
                structure: digest(structure),
                literals,
            })
        })
    }
}

/// Any other way to write a value, such as an escape string, counts as structure.
fn kind_of(piece: &Piece) -> Option<LiteralKind> {
    match &piece.token {
        Token::Number(..) if regex!(r"^[0-9.]+(?:[eE][+-]?[0-9]+)?$").is_match(&piece.text) => {
            Some(LiteralKind::Number)
        }
        Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => {
            // Four digits alone are as likely to be a code as a year.
            let date = Moment::read(text).filter(|moment| moment.unit != TimeUnit::Year);
            Some(date.map_or(LiteralKind::Text, |_| LiteralKind::Date))
        }
        _ => None,
    }
}

/// A token's text, in lower case where the engine is sure to ignore case.
fn spelling(piece: &Piece, dialect: Dialect) -> String {
    let is_bare = matches!(&piece.token, Token::Word(word) if word.quote_style.is_none());
    let is_reserved = RESERVED_FOR_COLUMN_ALIAS.contains(&piece.keyword());
    if is_bare && (is_reserved || dialect.rules().bare_names_ignore_case) {
        piece.text.to_ascii_lowercase()
    } else {
        piece.text.clone()
    }
}

/// Where the literals stand that are compared with something other than a literal.
fn compared_literals(statement: &Statement) -> Vec<Span> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let mut found = Vec::new();
    let _ = visit_expressions(statement, |expr| {
        let sides: Vec<&Expr> = match expr {
            Expr::BinaryOp {
                left,
                op: Eq | NotEq | Lt | LtEq | Gt | GtEq,
                right,
            } => vec![left, right],
            Expr::Between {
                expr, low, high, ..
            } => vec![expr, low, high],
            Expr::Like { expr, pattern, .. } | Expr::ILike { expr, pattern, .. } => {
                vec![expr, pattern]
            }
            Expr::In {
                expr,
                target: InTarget::List(list),
                ..
            } => [&**expr].into_iter().chain(list).collect(),
            _ => Vec::new(),
        };
        let literals = Vec::from_iter(sides.iter().filter_map(|side| lone_literal(side)));
        if literals.len() < sides.len() {
            found.extend(literals);
        }
        ControlFlow::Continue(())
    });
    found
}

/// The span of the literal, if the expression is just one, perhaps with a sign, a cast or a call
/// such as `lower`.
fn lone_literal(expr: &Expr) -> Option<Span> {
    const CONVERSIONS: [&str; 5] = ["lower", "upper", "date", "datetime", "timestamp"];
    match bare(expr) {
        Expr::Value(value) => Some(value.span),
        Expr::TypedString(typed) => Some(typed.value.span),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => lone_literal(expr),
        Expr::Function(call) if CONVERSIONS.contains(&name_of(call).as_str()) => {
            let [only] = Vec::from_iter(arguments(call))[..] else {
                return None;
            };
            lone_literal(only)
        }
        _ => None,
    }
}

/// The piece that holds the whole query's row limit. In `LIMIT 5, 10` the first is an offset.
fn row_limit(pieces: &[Piece]) -> Option<usize> {
    let openers = [Keyword::LIMIT, Keyword::TOP, Keyword::FIRST, Keyword::NEXT];
    let is_count = |&at: &usize| {
        let is_offset = pieces
            .get(at + 1)
            .is_some_and(|next| next.token == Token::Comma);
        let is_opened = at > 0 && openers.contains(&pieces[at - 1].keyword());
        is_opened && !is_offset && matches!(pieces[at].token, Token::Number(..))
    };
    outermost(pieces).filter(is_count).last()
}

/// Shows a literal in its context, as in `WHERE country = «'UK'»`. Neighbouring conditions are left
/// out.
fn place(pieces: &[Piece], at: usize) -> String {
    let line = pieces[at].span.start.line;
    let text_of = |pieces: &[Piece]| {
        let mut text = String::new();
        for piece in pieces.iter().filter(|piece| piece.span.start.line == line) {
            text.extend(piece.spaced.then_some(' '));
            text.push_str(&piece.text);
        }
        Vec::from_iter(
            text.chars()
                .map(|letter| if letter.is_control() { ' ' } else { letter }),
        )
    };
    let start_of = |letters: Vec<char>, most: usize| {
        let cut = (letters.len() > most).then_some('…');
        String::from_iter(letters.into_iter().take(most).chain(cut))
    };
    let [most_before, most_own, most_after] = SHOWN_CHARS;
    let is_a_link = |&own: &usize| {
        let mut earlier = pieces[own.saturating_sub(3)..own].iter();
        let closes_a_range = earlier.any(|piece| piece.keyword() == Keyword::BETWEEN);
        matches!(pieces[own].keyword(), Keyword::AND | Keyword::OR) && !closes_a_range
    };
    let [first, last] = [
        at.saturating_sub(most_before),
        pieces.len().min(at + most_after),
    ];
    let first = (first..at).rfind(is_a_link).unwrap_or(first);
    let last = (at + 1..last).find(is_a_link).unwrap_or(last);
    let mut before = text_of(&pieces[first..at]);
    before.reverse();
    let before: String = start_of(before, most_before).chars().rev().collect();
    let own = start_of(text_of(&pieces[at..=at]), most_own);
    let after = start_of(text_of(&pieces[at + 1..last]), most_after);
    let gap = if pieces[at].spaced { " " } else { "" };
    format!("{}{gap}«{}»{after}", before.trim(), own.trim())
}
