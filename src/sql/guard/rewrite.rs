//! Puts three forms that sqlparser cannot read into forms that it can, and that read no less.
//!
//! As with a bridge, only what the parser sees is changed, never the text that runs.
//!
//! | Written | Parsed as |
//! |---|---|
//! | `FROM t` | `SELECT * FROM t` |
//! | `PIVOT t ON k IN (…) USING f GROUP BY g` | `SELECT * FROM t PIVOT (f FOR (k, g) IN (…))` |
//! | `WITH value AS name` | `WITH name AS (SELECT value)`, which [`named_value`] tells from a CTE |

use std::ops::Range;

use sqlparser::ast::{Cte, Expr, SelectItem, TableFactor};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{Refusal, refuse};
use crate::sql::dialect::Dialect;

const SET_OPERATORS: &str = "UNION EXCEPT INTERSECT";

struct Rewriter(Vec<TokenWithSpan>);

/// Rewrites whichever of the three forms the dialect has.
pub fn apply(tokens: Vec<TokenWithSpan>, dialect: Dialect) -> Result<Vec<TokenWithSpan>, Refusal> {
    let rewrite: fn(&mut Rewriter, usize) -> Result<(), Refusal> = match dialect {
        Dialect::Duckdb => Rewriter::short_query,
        Dialect::Clickhouse => Rewriter::named_values,
        Dialect::Sqlite
        | Dialect::Postgres
        | Dialect::Mysql
        | Dialect::Tsql
        | Dialect::Bigquery
        | Dialect::Trino
        | Dialect::Snowflake => return Ok(tokens),
    };
    let mut rewriter = Rewriter(tokens);
    // From right to left, so that no change moves a place that is still to come.
    for start in rewriter.query_starts().into_iter().rev() {
        rewrite(&mut rewriter, start)?;
    }
    Ok(rewriter.0)
}

/// The value of ClickHouse's `WITH value AS name`, if that is what was written.
pub fn named_value(cte: &Cte) -> Option<&Expr> {
    match cte.query.body.as_select()?.projection[..] {
        [SelectItem::UnnamedExpr(ref value)] if is_named_value(cte) => Some(value),
        _ => None,
    }
}

/// Whether the CTE was rewritten from `value AS name`, however that value has been parsed.
pub fn is_named_value(cte: &Cte) -> bool {
    cte.closing_paren_token.0.span == cte.alias.name.span
}

/// The expressions of a pivot that read its table's columns.
pub fn pivot_expressions(pivot: &TableFactor) -> Vec<&Expr> {
    let TableFactor::Pivot {
        aggregate_functions,
        value_column,
        default_on_null,
        ..
    } = pivot
    else {
        return Vec::new();
    };
    let aggregates = aggregate_functions.iter().map(|own| &own.expr);
    aggregates
        .chain(value_column)
        .chain(default_on_null)
        .collect()
}

impl Rewriter {
    /// Every place at which a query could start.
    fn query_starts(&self) -> Vec<usize> {
        let mut starts = Vec::new();
        let mut may_start = true;
        for at in (0..self.0.len()).filter(|&at| !self.is_space(at)) {
            let is_a_quantifier = may_start && self.is(at, "ALL DISTINCT BY NAME");
            if may_start && self.is(at, "WITH FROM PIVOT") {
                starts.push(at);
            }
            may_start =
                is_a_quantifier || self.is(at, SET_OPERATORS) || self.0[at].token == Token::LParen;
        }
        starts
    }

    /// The positions from `start` to the end of its query, skipping white space and whatever is in
    /// brackets. The last position is where the query ends.
    fn level(&self, start: usize) -> Vec<usize> {
        let mut places = Vec::new();
        let mut depth = 0;
        for at in (start..self.0.len()).filter(|&at| !self.is_space(at)) {
            let closes = matches!(
                self.0[at].token,
                Token::RParen | Token::RBracket | Token::RBrace
            );
            if depth == 0 {
                let follows_a_star = places
                    .last()
                    .is_some_and(|&last: &usize| self.0[last].token == Token::Mul);
                places.push(at);
                if closes || (self.is(at, SET_OPERATORS) && !follows_a_star) {
                    return places;
                }
            }
            depth += i32::from(matches!(
                self.0[at].token,
                Token::LParen | Token::LBracket | Token::LBrace
            ));
            depth -= i32::from(closes);
        }
        places.push(self.0.len());
        places
    }

    /// Rewrites DuckDB's queries that have no SELECT.
    fn short_query(&mut self, start: usize) -> Result<(), Refusal> {
        let level = self.level(start);
        let body = level
            .iter()
            .position(|&at| self.is(at, "SELECT VALUES FROM PIVOT"));
        let Some(level @ &[first, ..]) = body.map(|body| &level[body..]) else {
            return Ok(());
        };
        if self.is(first, "PIVOT") {
            return self.pivot(level);
        }
        let mut earlier = (0..first).rev().filter(|&at| !self.is_space(at));
        let is_in_trim = earlier.nth(1).is_some_and(|at| self.is(at, "TRIM"));
        if self.is(first, "FROM") && !is_in_trim && !level.iter().any(|&at| self.is(at, "SELECT")) {
            let words = words("SELECT *", self.0[first].span);
            self.0.splice(first..first, words);
        }
        Ok(())
    }

    fn pivot(&mut self, level: &[usize]) -> Result<(), Refusal> {
        let find = |words| level.iter().position(|&at| self.is(at, words));
        let last = find("ORDER LIMIT").unwrap_or(level.len() - 1);
        let group = find("GROUP").unwrap_or(last);
        let using = find("USING").unwrap_or(group);
        let (Some(on), Some(list)) = (find("ON"), find("IN")) else {
            refuse!("A PIVOT must list its values, as in ON year IN (2024, 2025).");
        };
        let is_in_order = on < list && list + 2 == using && using <= group && group <= last;
        if !is_in_order || (group < last && !self.is(level[group + 1], "BY")) {
            refuse!("Write it as PIVOT table ON column IN (…) USING aggregate GROUP BY columns.");
        }
        let span = self.0[level[0]].span;
        let part = |range: Range<usize>| {
            self.0[level[range.start.min(range.end)]..level[range.end]].to_vec()
        };
        let aggregates = if using < group {
            part(using + 1..group)
        } else {
            words("count ( * )", span)
        };
        let groups = if group < last {
            [words(",", span), part(group + 2..last)].concat()
        } else {
            Vec::new()
        };
        let rewritten = [
            words("SELECT * FROM", span),
            part(1..on),
            words("PIVOT (", span),
            aggregates,
            words("FOR (", span),
            part(on + 1..list),
            groups,
            words(")", span),
            part(list..using),
            words(")", span),
        ];
        self.0.splice(level[0]..level[last], rewritten.concat());
        Ok(())
    }

    fn named_values(&mut self, start: usize) -> Result<(), Refusal> {
        let level = self.level(start);
        let body = level.iter().position(|&at| self.is(at, "SELECT FROM"));
        let Some(body) = body.filter(|_| self.is(start, "WITH")) else {
            return Ok(());
        };
        let first = if self.is(level[1], "RECURSIVE") { 2 } else { 1 };
        let items = level[first.min(body)..body].split(|&at| self.0[at].token == Token::Comma);
        for item in Vec::from_iter(items).into_iter().rev() {
            if let &[value, .., keyword, name] = item
                && self.is(keyword, "AS")
                && matches!(self.0[name].token, Token::Word(_))
            {
                let word = self.0[name].clone();
                let opening = [vec![word.clone()], words("AS ( SELECT", word.span)].concat();
                self.0.splice(keyword..=name, words(")", word.span));
                self.0.splice(value..value, opening);
            }
        }
        Ok(())
    }

    fn is_space(&self, at: usize) -> bool {
        matches!(self.0[at].token, Token::Whitespace(_))
    }

    /// Whether the token at `at` is one of these words, with no quotes and no dot before it.
    fn is(&self, at: usize, words: &str) -> bool {
        let Some(Token::Word(word)) = self.0.get(at).map(|own| &own.token) else {
            return false;
        };
        let is_it = |known: &str| word.value.eq_ignore_ascii_case(known);
        let follows_a_dot = at > 0 && self.0[at - 1].token == Token::Period;
        word.quote_style.is_none() && !follows_a_dot && words.split(' ').any(is_it)
    }
}

fn words(text: &str, span: Span) -> Vec<TokenWithSpan> {
    let token = |word| match word {
        "(" => Token::LParen,
        ")" => Token::RParen,
        "," => Token::Comma,
        "*" => Token::Mul,
        word => Token::make_keyword(word),
    };
    text.split(' ')
        .map(|word| TokenWithSpan::new(token(word), span))
        .collect()
}
