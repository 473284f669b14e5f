//! The end of a query: how it orders and limits its rows, and the clamp in each dialect's form.
//!
//! The clamp only ever shortens the final result, so it touches no subquery. Where no clause can
//! say that safely (a computed limit, a percentage), the text stays as it is: the session stops
//! reading at the same row in any case.

use std::ops::ControlFlow;

use sqlparser::ast::{
    Expr, GroupByExpr, LimitClause, OrderByKind, Query, Select, SelectItem, SetExpr, TopQuantity,
    UnaryOperator, Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::aggregates::is_aggregate;
use super::layout::outermost;
use super::lex::Tokens;
use super::tree::{Visitor, visit};
use crate::sql::dialect::Dialect;

/// The limit that a query puts on its own rows.
enum RowLimit {
    Absent,
    Rows(u64),
    /// `LIMIT NULL` in PostgreSQL.
    Unbounded,
    /// A negative limit means no limit in SQLite, and the last rows in ClickHouse.
    Negative,
    Computed,
}

/// Lowers a query's limit to `rows`, or adds one, where the dialect has a place for it.
pub fn clamp(query: &Query, tokens: &mut Tokens, dialect: Dialect, rows: u64) {
    let end = tokens.pieces.len();
    let find = |keyword| {
        outermost(&tokens.pieces)
            .filter(|&at| {
                tokens.pieces[at].keyword() == keyword
                    && tokens.pieces[at.max(1) - 1].token != Token::Period
            })
            .last()
    };
    match limit_of(query) {
        _ if dialect.rules().limit_binds_to_last_arm
            && matches!(*query.body, SetExpr::SetOperation { .. }) => {}
        RowLimit::Rows(written) if written <= rows => {}
        RowLimit::Computed => {}
        RowLimit::Negative if !dialect.rules().negative_limit_is_none => {}
        RowLimit::Rows(_) | RowLimit::Unbounded | RowLimit::Negative => {
            let comma = matches!(
                query.limit_clause,
                Some(LimitClause::OffsetCommaLimit { .. })
            );
            let clause = if comma {
                outermost(&tokens.pieces)
                    .filter(|&at| tokens.pieces[at].token == Token::Comma)
                    .last()
            } else if query.fetch.is_some() {
                find(Keyword::FETCH)
            } else {
                find(if dialect.rules().limits_with_top {
                    Keyword::TOP
                } else {
                    Keyword::LIMIT
                })
            };
            let is_count = |&at: &usize| {
                matches!(tokens.pieces[at].token, Token::Number(..))
                    || tokens.pieces[at].keyword() == Keyword::NULL
            };
            if let Some(at) = clause.and_then(|clause| (clause..end).find(is_count)) {
                let from = if tokens.pieces[at - 1].token == Token::Minus {
                    at - 1
                } else {
                    at
                };
                let spaced = tokens.pieces[from - 1].token != Token::LParen;
                tokens.splice(from..at + 1, &rows.to_string());
                tokens.pieces[from].spaced = spaced;
            }
        }
        RowLimit::Absent => match &*query.body {
            SetExpr::Select(select) if is_one_row(select, dialect) => {}
            // PostgreSQL refuses a second limit on a bracketed query.
            SetExpr::Query(inner) if has_limit_within(inner) => {}
            body if dialect.rules().limit_cannot_follow_values && ends_in_values(body) => {}
            _ if dialect.rules().limits_with_top => add_top_or_fetch(query, tokens, rows),
            _ => {
                // `LIMIT ALL` leaves no trace in the tree.
                let is_before_all = |at: &usize| {
                    tokens
                        .pieces
                        .get(at + 1)
                        .is_some_and(|next| next.keyword() == Keyword::ALL)
                };
                match find(Keyword::LIMIT).filter(is_before_all) {
                    Some(at) => tokens.splice(at + 1..at + 2, &rows.to_string()),
                    None if dialect.rules().limit_cannot_follow_offset
                        && query.limit_clause.is_some() => {}
                    None => tokens.splice(end..end, &format!("LIMIT {rows}")),
                }
            }
        },
    }
}

/// An unordered UNION has no place for TOP or FETCH, so it is cut only as its rows are read.
fn add_top_or_fetch(query: &Query, tokens: &mut Tokens, rows: u64) {
    let end = tokens.pieces.len();
    if query.limit_clause.is_some() {
        tokens.splice(end..end, &format!("FETCH NEXT {rows} ROWS ONLY"));
    } else if let SetExpr::Select(select) = &*query.body {
        let Some(select_at) = tokens.position(select.select_token.0.span) else {
            return;
        };
        let at = select_at + 1 + usize::from(select.distinct.is_some());
        tokens.splice(at..at, &format!("TOP {rows}"));
        tokens.pieces[at + 2].spaced = true;
    } else if query.order_by.is_some() {
        tokens.splice(
            end..end,
            &format!("OFFSET 0 ROWS FETCH NEXT {rows} ROWS ONLY"),
        );
    }
}

/// The row limit that the query states as a number.
pub fn written(query: &Query) -> Option<u64> {
    match (limit_of(query), &*query.body) {
        (RowLimit::Rows(rows), _) => Some(rows),
        (RowLimit::Absent, SetExpr::Query(inner)) => written(inner),
        _ => None,
    }
}

/// The row limits that are stated anywhere below the query itself.
pub fn inner(query: &Query) -> Vec<u64> {
    struct InnerLimits(Vec<u64>);
    impl Visitor for InnerLimits {
        type Break = ();

        fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            self.0.extend(written(query));
            ControlFlow::Continue(())
        }
    }
    let mut limits = InnerLimits(Vec::new());
    let _ = visit(&query.with, &mut limits);
    let _ = visit(&query.body, &mut limits);
    limits.0
}

/// For each ORDER BY term, its position in the result, where that is known. Returns `None` if the
/// query is not ordered.
pub fn sort_keys(query: &Query) -> Option<Vec<Option<usize>>> {
    let (mut body, terms) = match (&*query.body, &query.order_by) {
        (SetExpr::Query(inner), None) => return sort_keys(inner),
        (body, order_by) => match &order_by.as_ref()?.kind {
            OrderByKind::Expressions(terms) => (body, terms),
            OrderByKind::All(_) => return Some(vec![None]),
        },
    };
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let items = if let SetExpr::Select(select) = body {
        &select.projection[..]
    } else {
        &[]
    };
    let is_same = |one: &dyn std::fmt::Display, other: &Expr| {
        one.to_string().eq_ignore_ascii_case(&other.to_string())
    };
    let place = |term: &Expr| {
        // A wildcard moves every later column, so only the items before one have a known place.
        let mut named = items.iter().map_while(|item| match item {
            SelectItem::UnnamedExpr(expr) => Some(is_same(expr, term)),
            SelectItem::ExprWithAlias { expr, alias } => {
                Some(is_same(alias, term) || is_same(expr, term))
            }
            _ => None,
        });
        if let RowLimit::Rows(number @ 1..) = count(term) {
            usize::try_from(number - 1).ok()
        } else {
            named.position(|is_it| is_it)
        }
    };
    Some(terms.iter().map(|term| place(&term.expr)).collect())
}

/// Whether the expression is the literal 0.
pub fn is_zero(rows: &Expr) -> bool {
    matches!(count(rows), RowLimit::Rows(0))
}

fn limit_of(query: &Query) -> RowLimit {
    if let Some(fetch) = &query.fetch {
        return if fetch.percent {
            RowLimit::Computed
        } else {
            fetch.quantity.as_ref().map_or(RowLimit::Rows(1), count)
        };
    }
    if let SetExpr::Select(select) = &*query.body
        && let Some(top) = &select.top
    {
        return match &top.quantity {
            Some(TopQuantity::Constant(rows)) if !top.percent => RowLimit::Rows(*rows),
            Some(TopQuantity::Expr(rows)) if !top.percent => count(rows),
            _ => RowLimit::Computed,
        };
    }
    match &query.limit_clause {
        // `LIMIT 3 BY city` keeps so many rows of each city.
        Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty() => {
            RowLimit::Computed
        }
        Some(
            LimitClause::LimitOffset {
                limit: Some(rows), ..
            }
            | LimitClause::OffsetCommaLimit { limit: rows, .. },
        ) => count(rows),
        Some(LimitClause::LimitOffset { limit: None, .. }) | None => RowLimit::Absent,
    }
}

fn count(rows: &Expr) -> RowLimit {
    match rows {
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                RowLimit::Rows(digits.parse().unwrap_or(u64::MAX))
            }
            Value::Null => RowLimit::Unbounded,
            _ => RowLimit::Computed,
        },
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } if matches!(count(expr), RowLimit::Rows(1..)) => RowLimit::Negative,
        _ => RowLimit::Computed,
    }
}

fn has_limit_within(query: &Query) -> bool {
    query.limit_clause.is_some()
        || query.fetch.is_some()
        || matches!(&*query.body, SetExpr::Query(inner) if has_limit_within(inner))
}

fn ends_in_values(body: &SetExpr) -> bool {
    match body {
        SetExpr::Values(_) => true,
        SetExpr::SetOperation { right, .. } => ends_in_values(right),
        _ => false,
    }
}

/// Whether the SELECT is a total, which gives one row. Its card reads better with no limit added.
fn is_one_row(select: &Select, dialect: Dialect) -> bool {
    /// Looks at a select list's own calls, and not at those of its subqueries.
    #[derive(Default)]
    struct Calls {
        depth: usize,
        has_subquery: bool,
        has_aggregate: bool,
        has_other: bool,
    }
    impl Visitor for Calls {
        type Break = ();

        fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth += 1;
            self.has_subquery = true;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            if let (0, Expr::Function(call)) = (self.depth, expr) {
                self.has_aggregate |= is_aggregate(call);
                self.has_other |= !is_aggregate(call);
            }
            ControlFlow::Continue(())
        }
    }
    let mut calls = Calls::default();
    let _ = visit(&select.projection, &mut calls);
    // In PostgreSQL, a function in the select list may return many rows.
    let is_list_of_totals = select.from.is_empty()
        && calls.has_subquery
        && (!calls.has_other || dialect.rules().set_returning_functions.is_empty());
    let is_ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    is_ungrouped && (calls.has_aggregate || is_list_of_totals)
}
