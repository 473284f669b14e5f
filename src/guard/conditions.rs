//! A condition in plain words. What has no plain form stays as its SQL.

use regex::regex;
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator};

use super::periods::limits_in;
use crate::sql::checks::{bare, operands};

/// How many items of a list, or of a chain of ORs, are named.
const NAMED_ITEMS: usize = 6;
/// How deep in brackets a condition is still put into words.
const MAX_DEPTH: usize = 3;

/// As in "status is 'paid'", or "total is over 500".
pub fn describe(condition: &Expr, is_of_dates: bool) -> String {
    match condition {
        Expr::BinaryOp { left, op, right } if let Some(verb) = verb(op, is_of_dates) => {
            format!("{} {verb} {}", name_in(left), name_in(right))
        }
        _ => describe_within(condition, MAX_DEPTH),
    }
}

/// Whether it sets a column against a date, or against the clock.
pub fn bounds_a_date(condition: &Expr) -> bool {
    let reads_the_clock = regex!(r"(?i)\bnow\(|'now'|\bcurrent_(?:date|timestamp)|getdate|curdate");
    let names_a_year = |text: &str| regex!(r"(?i)'\d{4}|year").is_match(text);
    match condition {
        Expr::Between { .. } | Expr::BinaryOp { .. } => {
            let text = condition.to_string();
            (!limits_in(condition).is_empty() && names_a_year(&text))
                || reads_the_clock.is_match(&text)
        }
        _ => false,
    }
}

fn describe_within(condition: &Expr, depth: usize) -> String {
    let not = |negated: &bool| if *negated { "not " } else { "" };
    match condition {
        _ if depth == 0 => short(&condition.to_string(), 80),
        Expr::Nested(inner) => describe_within(inner, depth),
        Expr::BinaryOp {
            op: op @ (BinaryOperator::And | BinaryOperator::Or),
            ..
        } => {
            let parts = operands(condition, op);
            let glue = format!(" {} ", op.to_string().to_lowercase());
            let text = some_of(&parts, &glue, |part| describe_within(part, depth - 1));
            if depth == MAX_DEPTH {
                format!("either {text}")
            } else {
                format!("({text})")
            }
        }
        Expr::BinaryOp { left, op, right }
            if let Some(verb) = verb(op, bounds_a_date(condition)) =>
        {
            format!("{} {verb} {}", name_in(left), name_in(right))
        }
        Expr::Between {
            expr,
            negated,
            low,
            high,
            ..
        } => {
            format!(
                "{} is {}from {} to {}",
                name_in(expr),
                not(negated),
                name_in(low),
                name_in(high)
            )
        }
        Expr::In {
            expr,
            target,
            negated,
            ..
        } => {
            let among = match target {
                InTarget::List(items) => some_of(&Vec::from_iter(items), ", ", name_in),
                _ => "what another query finds".to_owned(),
            };
            format!("{} is {}one of {among}", name_in(expr), not(negated))
        }
        Expr::Like {
            negated,
            expr,
            pattern,
            ..
        }
        | Expr::ILike {
            negated,
            expr,
            pattern,
            ..
        } => {
            format!(
                "{} is {}like {}",
                name_in(expr),
                not(negated),
                name_in(pattern)
            )
        }
        Expr::IsNull(tested) => format!("{} has no value", name_in(tested)),
        Expr::IsNotNull(tested) => format!("{} has a value", name_in(tested)),
        Expr::Exists { negated: false, .. } => "another query finds a matching row".to_owned(),
        Expr::Exists { negated: true, .. } => "another query finds no matching row".to_owned(),
        Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr,
        } => {
            format!("it is not so that {}", describe_within(expr, depth - 1))
        }
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
            format!("{} is true", name_in(condition))
        }
        other => short(&other.to_string(), 80),
    }
}

fn verb(operator: &BinaryOperator, is_of_dates: bool) -> Option<&'static str> {
    Some(match (operator, is_of_dates) {
        (BinaryOperator::Eq, _) => "is",
        (BinaryOperator::NotEq, _) => "is not",
        (BinaryOperator::Gt, false) => "is over",
        (BinaryOperator::GtEq, false) => "is at least",
        (BinaryOperator::Lt, false) => "is under",
        (BinaryOperator::LtEq, false) => "is at most",
        (BinaryOperator::Gt, true) => "is after",
        (BinaryOperator::GtEq, true) => "is on or after",
        (BinaryOperator::Lt, true) => "is before",
        (BinaryOperator::LtEq, true) => "is on or before",
        _ => return None,
    })
}

/// A column by its own name, a value without its type, and anything else as its SQL.
pub fn name_in(expr: &Expr) -> String {
    match (expr, bare(expr)) {
        (Expr::Identifier(name), _) => name.value.clone(),
        (Expr::CompoundIdentifier(path), _) => path[path.len() - 1].value.clone(),
        (_, Expr::Value(value)) => short(&value.to_string(), 80),
        (_, Expr::TypedString(typed)) => short(&typed.value.to_string(), 80),
        (_, Expr::Subquery(query)) => format!("({})", short(&query.to_string(), 100)),
        _ => short(&expr.to_string(), 60),
    }
}

fn some_of(items: &[&Expr], glue: &str, say: impl Fn(&Expr) -> String) -> String {
    let named = Vec::from_iter(items.iter().take(NAMED_ITEMS).map(|item| say(item))).join(glue);
    match items.len().saturating_sub(NAMED_ITEMS) {
        0 => named,
        more => format!("{named}{glue}{more} more"),
    }
}

/// At most about `chars` characters, with any cut marked.
pub fn short(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
