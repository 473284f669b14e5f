//! Reads the values that a CHECK constraint allows, as in `CHECK (status IN ('paid', 'open'))`.
//!
//! Each engine rewrites such a list in its own way: as `= ANY (ARRAY[…])` with casts, as a chain of
//! ORs, or with a character set before each string.

use sqlparser::ast::{BinaryOperator, DataType, Expr, Ident, InTarget};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::dialect::Dialect;

/// A longer definition is not read, as a chain of ORs makes a tree as deep as it is long.
const MAX_DEFINITION_BYTES: usize = 20_000;

/// A column, and all the values but NULL that a constraint lets it hold.
#[derive(Debug, PartialEq)]
pub struct AllowedValues {
    pub column: String,
    pub values: Vec<String>,
}

/// The lists in every `CHECK (…)` of a definition. A condition of any other form is passed over.
pub fn allowed_values(definition: &str, dialect: Dialect) -> Vec<AllowedValues> {
    let mut lists = Vec::new();
    if definition.len() > MAX_DEFINITION_BYTES {
        return lists;
    }
    let Ok(mut parser) = Parser::new(dialect.parser()).try_with_sql(definition) else {
        return lists;
    };
    loop {
        match parser.next_token().token {
            Token::EOF => return lists,
            Token::Word(word) if word.keyword == Keyword::CHECK => {}
            _ => continue,
        }
        if parser.consume_token(&Token::LParen)
            && let Ok(condition) = parser.parse_expr()
            && parser.consume_token(&Token::RParen)
        {
            let conjuncts = operands(&condition, &BinaryOperator::And);
            lists.extend(conjuncts.into_iter().filter_map(list_in));
        }
    }
}

/// The list that a condition amounts to, if each of its alternatives tests the same column.
fn list_in(condition: &Expr) -> Option<AllowedValues> {
    let mut column = None;
    let mut values = Vec::new();
    for alternative in operands(condition, &BinaryOperator::Or) {
        let (tested, allowed) = test_in(alternative)?;
        let name = whole_column(tested)?;
        if *column.get_or_insert(&name.value) != &name.value {
            return None;
        }
        for value in allowed {
            values.push(string_in(value)?);
        }
    }
    let column = column?.clone();
    (!values.is_empty()).then_some(AllowedValues { column, values })
}

/// The column that is tested, unless a cast may test only a part of its value.
fn whole_column(tested: &Expr) -> Option<&Ident> {
    match tested {
        Expr::Identifier(name) => Some(name),
        Expr::Nested(inner)
        | Expr::Cast {
            expr: inner,
            data_type: DataType::Text | DataType::CharacterVarying(None),
            ..
        } => whole_column(inner),
        _ => None,
    }
}

/// The expression that one alternative tests, and the values that it may equal.
fn test_in(alternative: &Expr) -> Option<(&Expr, &[Expr])> {
    match alternative {
        Expr::IsNull(tested) => Some((tested, &[])),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } => Some((left, std::slice::from_ref(right))),
        Expr::In {
            expr,
            target: InTarget::List(list),
            negated: false,
            ..
        } => Some((expr, list)),
        Expr::AnyOp {
            left,
            compare_op: BinaryOperator::Eq,
            right,
            ..
        } => match bare(right) {
            Expr::Array(array) => Some((left, &array.elem)),
            _ => None,
        },
        _ => None,
    }
}

/// The operands of a chain of one operator, from left to right.
fn operands<'a>(chain: &'a Expr, operator: &BinaryOperator) -> Vec<&'a Expr> {
    let mut found = Vec::new();
    let mut pending = vec![chain];
    while let Some(expr) = pending.pop() {
        match bare(expr) {
            Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, &**left]);
            }
            operand => found.push(operand),
        }
    }
    found
}

/// The text of a string literal, however it is cast or prefixed.
fn string_in(expr: &Expr) -> Option<String> {
    match bare(expr) {
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    }
}

/// An expression without its brackets, its casts and the name of its character set.
pub fn bare(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner)
    | Expr::Cast { expr: inner, .. }
    | Expr::Prefixed { value: inner, .. } = expr
    {
        expr = inner;
    }
    expr
}
