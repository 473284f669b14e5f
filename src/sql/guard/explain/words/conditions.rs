//! A condition in words.

use sqlparser::ast::BinaryOperator;

use super::{MAX_CONDITION_CHARS, MAX_STEPS, NAMED_ITEMS, Words, with_more};
use crate::sql::guard::resolved::{ExprId, Operation};

impl Words<'_> {
    /// Describes a condition, as in "status is 'paid'". If that is too long, it names the columns
    /// that the condition tests.
    pub fn condition(&self, id: ExprId, is_of_dates: bool) -> String {
        self.steps_left.set(MAX_STEPS);
        let text = match self.query[id].operation {
            Operation::Binary(BinaryOperator::Or) => self
                .chain(id, &BinaryOperator::Or)
                .map(|own| format!("either {own}")),
            _ => self.test(id, is_of_dates),
        };
        let tested = |id| [self.inputs(id), self.query[id].operands.clone()].concat();
        text.filter(|text| text.chars().count() <= MAX_CONDITION_CHARS)
            .unwrap_or_else(|| match self.sources(id, tested) {
                Some(columns) => format!("a condition on {columns}"),
                None => "a further condition".to_owned(),
            })
    }

    pub(super) fn test(&self, id: ExprId, is_of_dates: bool) -> Option<String> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        let query = self.query;
        let (tested, not) = match (&query[id].operation, &query[id].operands[..]) {
            (Operation::Not, &[inner]) => (inner, "not "),
            _ => (id, ""),
        };
        let is_negated = !not.is_empty();
        Some(
            match (&query[tested].operation, &query[tested].operands[..]) {
                (Operation::Between, &[value, low, high]) => {
                    format!(
                        "{} is {not}from {} to {}",
                        self.say(value)?,
                        self.say(low)?,
                        self.say(high)?
                    )
                }
                (Operation::InList, [value, items @ ..]) => {
                    let named = items.iter().take(NAMED_ITEMS).map(|&item| self.say(item));
                    let items = with_more(named.collect::<Option<_>>()?, ", ", items.len());
                    format!("{} is {not}one of {items}", self.say(*value)?)
                }
                (Operation::InQuery(_), &[value, ..]) => format!(
                    "{} is {not}one of what another query finds",
                    self.say(value)?
                ),
                (Operation::Like { .. }, &[value, pattern]) => {
                    format!("{} is {not}like {}", self.say(value)?, self.say(pattern)?)
                }
                (Operation::IsNotDistinct, &[left, right]) => format!(
                    "{} is {not}the same as {}",
                    self.say(left)?,
                    self.say(right)?
                ),
                (Operation::IsNull, &[value]) => format!(
                    "{} has {} value",
                    self.say(value)?,
                    if is_negated { "a" } else { "no" }
                ),
                (Operation::Exists(_), _) => format!(
                    "another query finds {} matching row",
                    if is_negated { "no" } else { "a" }
                ),
                _ if is_negated => format!("it is not so that {}", self.test(tested, is_of_dates)?),
                (Operation::Binary(operator @ (BinaryOperator::And | BinaryOperator::Or)), _) => {
                    format!("({})", self.chain(id, operator)?)
                }
                (Operation::Binary(operator), &[left, right])
                    if let Some(verb) = verb(operator, is_of_dates) =>
                {
                    format!("{} {verb} {}", self.say(left)?, self.say(right)?)
                }
                (Operation::Column(..), _) => format!("{} is true", self.operand(id)?),
                _ => self.say(id)?,
            },
        )
    }

    fn chain(&self, id: ExprId, operator: &BinaryOperator) -> Option<String> {
        let parts = self.query.chain([id], operator);
        let named = parts
            .iter()
            .take(NAMED_ITEMS)
            .map(|&part| self.test(part, false));
        let glue = format!(" {} ", operator.to_string().to_lowercase());
        Some(with_more(named.collect::<Option<_>>()?, &glue, parts.len()))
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
