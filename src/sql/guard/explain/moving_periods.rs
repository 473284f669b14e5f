//! Pairs a query's moving dates into periods, by what each is compared with.

use std::collections::HashSet;

use sqlparser::ast::BinaryOperator;

use super::periods::{column_under, literal_in};
use super::times::truncation;
use crate::sql::guard::resolved::{ExprId, Operation, ResolvedQuery};
use crate::sql::guard::{CheckedSql, Guard};
use crate::sql::moment::TimeUnit;
use crate::sql::moving::{Bound, Bounds, MovingValue, Period};

impl Guard {
    /// `moving` is given each literal that is compared with something, and says if that one moves.
    pub(in crate::sql::guard) fn periods(
        &self,
        sql: &CheckedSql,
        mut moving: impl FnMut(&str) -> Option<MovingValue>,
    ) -> Vec<Period> {
        let found = self.with_resolved(&sql.text, |query| {
            let mut periods = Vec::new();
            let negated = negated(query);
            for tests in conjunctions(query) {
                let plain = tests.iter().filter(|test| !negated.contains(test));
                let bounds = plain.filter_map(|&test| bounds_in(query, test, &mut moving));
                for (tested, bounds) in paired(bounds) {
                    periods.push(period_of(query, tested, bounds, &tests));
                }
            }
            periods
        });
        found.unwrap_or_default()
    }
}

/// `tests` are those that must hold together with the bounds.
fn period_of(
    query: &ResolvedQuery<'_>,
    tested: ExprId,
    bounds: Bounds,
    tests: &[ExprId],
) -> Period {
    let is_about_it = |test: &&ExprId| {
        query[**test].operation != Operation::Not && query[**test].operands.contains(&tested)
    };
    let is_one_sided = matches!(bounds, Bounds::From(_) | Bounds::Until(_));
    let has_another_side = is_one_sided && tests.iter().filter(is_about_it).count() > 1;
    let stored = query.passed_column(tested);
    let computed = match stored {
        Some(_) => tested,
        None => query.definitions(tested).last().unwrap_or(tested),
    };
    // The start of a month stands for all of it, which no bound on a day says.
    let is_a_longer_start = truncation(query, query.without_casts(computed))
        .is_some_and(|cut| cut.gives_start && cut.unit != Some(TimeUnit::Day));
    let is_known = !has_another_side && !is_a_longer_start;
    Period {
        column: column_under(query, computed).filter(|_| is_known),
        has_times: stored.is_some_and(|(_, column)| column.is_timestamp()),
        bounds,
    }
}

/// All that stands under a NOT.
fn negated(query: &ResolvedQuery<'_>) -> HashSet<ExprId> {
    let written = query.written_expressions().into_iter();
    let negations = written.filter(|&id| query[id].operation == Operation::Not);
    query.parts(negations).into_iter().collect()
}

/// The lists of tests that must hold together. Each test is in one list.
fn conjunctions(query: &ResolvedQuery<'_>) -> Vec<Vec<ExprId>> {
    let mut lists = Vec::new();
    let mut listed = HashSet::new();
    for id in query.queries_under(query.root) {
        let conditions = Vec::from_iter(query[id].all_conditions());
        let others = query.expressions_of(id).into_iter();
        let others = others
            .filter(|&own| query.is_test(own))
            .map(|own| vec![own]);
        for tops in [conditions].into_iter().chain(others) {
            let mut tests = query.chain(tops, &BinaryOperator::And);
            tests.retain(|&test| listed.insert(test));
            lists.push(tests);
        }
    }
    lists
}

/// The expression that a test compares with a moving date, and how.
fn bounds_in(
    query: &ResolvedQuery<'_>,
    test: ExprId,
    moving: &mut impl FnMut(&str) -> Option<MovingValue>,
) -> Option<(ExprId, Bounds)> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    let mut bound = |id, is_inclusive| {
        let value = moving(literal_in(query, query.definitions(id).last()?)?)?;
        Some(Bound {
            value,
            is_inclusive,
        })
    };
    match (&query[test].operation, &query[test].operands[..]) {
        (Operation::Between, &[tested, low, high]) => {
            let bounds = match (bound(low, true), bound(high, true)) {
                (Some(from), Some(until)) => Bounds::Between(from, until),
                (Some(from), None) => Bounds::From(from),
                (None, until) => Bounds::Until(until?),
            };
            Some((tested, bounds))
        }
        (Operation::Binary(operator @ (Eq | Gt | GtEq | Lt | LtEq)), &[left, right]) => {
            let is_inclusive = !matches!(operator, Gt | Lt);
            let is_left_later = matches!(operator, Gt | GtEq);
            let (tested, bound, is_a_start) = match bound(right, is_inclusive) {
                Some(bound) => (left, bound, is_left_later),
                None => (right, bound(left, is_inclusive)?, !is_left_later),
            };
            let bounds = match (operator, is_a_start) {
                (Eq, _) => Bounds::Equal(bound.value),
                (_, true) => Bounds::From(bound),
                (_, false) => Bounds::Until(bound),
            };
            Some((tested, bounds))
        }
        _ => None,
    }
}

/// Joins a start and an end that are about the same expression.
fn paired(all: impl Iterator<Item = (ExprId, Bounds)>) -> Vec<(ExprId, Bounds)> {
    let mut paired: Vec<(ExprId, Bounds)> = Vec::new();
    'bounds: for (tested, bounds) in all {
        for (_, earlier) in paired.iter_mut().filter(|(other, _)| *other == tested) {
            if let (Bounds::From(from), Bounds::Until(until))
            | (Bounds::Until(until), Bounds::From(from)) = (&*earlier, &bounds)
            {
                *earlier = Bounds::Between(from.clone(), until.clone());
                continue 'bounds;
            }
        }
        paired.push((tested, bounds));
    }
    paired
}
