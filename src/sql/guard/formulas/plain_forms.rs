//! One form for each of several ways to write the same aggregate or the same condition.

use sqlparser::ast::BinaryOperator;

use crate::sql::guard::resolved::{Aggregate, Call, CallKind, ExprId, Operation, ResolvedQuery};

/// A call of an aggregate function, with or without a window.
pub struct Aggregation<'a> {
    pub call: &'a Call,
    pub function: &'a str,
    /// Empty for a count of rows.
    pub arguments: Vec<ExprId>,
    /// The conditions of its FILTER, and of a CASE around its argument.
    pub conditions: Vec<ExprId>,
}

impl<'a> Aggregation<'a> {
    pub fn of(query: &'a ResolvedQuery<'_>, id: ExprId) -> Option<Self> {
        let call = query[id].call()?;
        let kind = match call.kind {
            CallKind::Aggregate { function, .. } => function,
            CallKind::Window { .. } => Aggregate::named(&call.name, call.arguments)?,
            _ => return None,
        };
        let mut function = call.name.as_str();
        let mut arguments = query.arguments(id).to_vec();
        let mut conditions = Vec::from_iter(call.filter);
        if function == "count_if" {
            conditions.append(&mut arguments);
            function = "count";
        }
        if let [argument] = &mut arguments[..]
            && let Some((condition, value)) = query.conditional_value(*argument, kind)
        {
            conditions.push(condition);
            *argument = value;
        }
        let is_one = matches!(arguments[..], [only] if query[only].number() == Some(1.0));
        if is_one && matches!(function, "count" | "sum") && !call.is_distinct {
            arguments.clear();
            function = "count";
        }
        let conditions = query.chain(conditions, &BinaryOperator::And);
        Some(Self {
            call,
            function,
            arguments,
            conditions,
        })
    }
}

/// An expression's operation and operands. `x IN (a)` is given as `x = a`, `NOT x = a` as `x <> a`,
/// and `x = FALSE` as `NOT x`.
pub fn plainly<'a>(query: &'a ResolvedQuery<'_>, id: ExprId) -> (Operation, &'a [ExprId]) {
    let is_equality = |id: ExprId| match &query[id].operation {
        Operation::InList => query[id].operands.len() == 2,
        operation => *operation == Operation::Binary(BinaryOperator::Eq),
    };
    let is_false = |id: ExprId| query[id].operation == Operation::Boolean(false);
    let operands = &query[id].operands[..];
    match (&query[id].operation, operands) {
        (_, &[_, value]) if is_equality(id) && is_false(value) => (Operation::Not, &operands[..1]),
        _ if is_equality(id) => (Operation::Binary(BinaryOperator::Eq), operands),
        (Operation::Not, &[tested]) if is_equality(tested) => (
            Operation::Binary(BinaryOperator::NotEq),
            &query[tested].operands,
        ),
        (operation, _) => (operation.clone(), operands),
    }
}
