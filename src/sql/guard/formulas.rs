//! Whether a query computes a metric's formula, over only the rows that pass the metric's filter.
//!
//! Both are resolved, and compared expression by expression. So aliases, CTEs, views and the order
//! of conditions make no difference, but a condition that is put in other terms is not recognised.

use sqlparser::ast::BinaryOperator;

use super::Guard;
use super::resolved::{
    Aggregate, Call, CallKind, Distinct, ExprId, JoinKind, Operation, QueryId, RelationId,
    ResolvedQuery, Spelling,
};

/// How many relations are followed in search of a metric's table. CTEs that use each other twice
/// could otherwise make that take very long.
const MAX_PATHS: usize = 2000;

/// What a query does with a metric. Of several queries, the greatest value counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FormulaUse {
    /// The query does not plainly compute the metric, nor plainly leave out its filter.
    Absent,
    /// The two cannot be compared.
    Unknown,
    /// The query aggregates what the metric does, without the whole filter.
    LacksFilter,
    Follows,
}

/// The relations that lead from a SELECT to one use of a table, outermost first.
struct Path {
    select: QueryId,
    relations: Vec<RelationId>,
}

/// What two expressions must share to count as the same.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    /// The formula and the filter.
    Exact,
    /// The filter, and aggregates of the same values.
    Filtered,
    /// Aggregates of the same values.
    Loose,
}

/// A metric, held against one use of its table in a query.
struct Comparison<'a> {
    metric: &'a ResolvedQuery<'a>,
    query: &'a ResolvedQuery<'a>,
    path: &'a Path,
    likeness: Likeness,
}

impl Guard {
    /// What `sql` does with each metric. A metric is a SELECT of one value from one table.
    pub fn formula_uses(&self, sql: &str, metrics: &[&str]) -> Vec<FormulaUse> {
        let uses = self.with_resolved(sql, |query| {
            let paths = paths_to_tables(query);
            let of_metric = |metric: &&str| {
                let found = self.with_resolved(metric, |metric| use_of(metric, query, &paths));
                found.unwrap_or(FormulaUse::Unknown)
            };
            Vec::from_iter(metrics.iter().map(of_metric))
        });
        uses.unwrap_or_else(|| vec![FormulaUse::Unknown; metrics.len()])
    }
}

fn use_of(metric: &ResolvedQuery<'_>, query: &ResolvedQuery<'_>, paths: &[Path]) -> FormulaUse {
    let select = &metric[metric.root];
    let (&[relation], [output]) = (&select.relations[..], &select.outputs[..]) else {
        return FormulaUse::Unknown;
    };
    let mut parts = metric.expressions_of(metric.root).into_iter();
    if parts.any(|part| !is_comparable(&metric[part].operation)) {
        return FormulaUse::Unknown;
    }
    let table = |query: &ResolvedQuery<'_>, relation: RelationId| {
        query[relation].table().map(|table| table.name.clone())
    };
    let wanted = table(metric, relation);
    let leads_to_table = |path: &&Path| {
        let last = path.relations.last();
        last.is_some_and(|&last| table(query, last) == wanted)
    };
    let paths = Vec::from_iter(paths.iter().filter(leads_to_table));
    let is_found = |likeness| {
        paths.iter().any(|path| {
            let comparison = Comparison {
                metric,
                query,
                path,
                likeness,
            };
            comparison.finds(output.value)
        })
    };
    if is_found(Likeness::Exact) {
        FormulaUse::Follows
    } else if is_found(Likeness::Loose) && !is_found(Likeness::Filtered) {
        FormulaUse::LacksFilter
    } else {
        FormulaUse::Absent
    }
}

/// Whether the operation means the same in any statement that has it.
fn is_comparable(operation: &Operation) -> bool {
    match operation {
        Operation::Call(call) => !matches!(call.clauses, Some(Spelling::Unique(_))),
        Operation::Subquery(_)
        | Operation::Exists(_)
        | Operation::InQuery(_)
        | Operation::UndeclaredColumn(..)
        | Operation::Candidates
        | Operation::Other(_) => false,
        _ => true,
    }
}

/// The paths from each SELECT that aggregates to the tables and views whose rows reach it one by one.
fn paths_to_tables(query: &ResolvedQuery<'_>) -> Vec<Path> {
    let mut paths = Vec::new();
    for (at, select) in query.queries.iter().enumerate() {
        let relations = select
            .relations
            .iter()
            .filter(|_| select.grouping.is_some());
        paths.extend(relations.map(|&relation| Path {
            select: QueryId(at),
            relations: vec![relation],
        }));
    }
    let mut next = 0;
    while let Some(path) = paths.get(next).filter(|_| paths.len() < MAX_PATHS) {
        next += 1;
        let inner = path.relations.last().and_then(|&last| query[last].query());
        let inner = inner.map(|inner| &query[inner]).filter(|inner| {
            inner.grouping.is_none()
                && inner.set_operation.is_none()
                && inner.distinct == Distinct::No
        });
        let further = inner.iter().flat_map(|inner| &inner.relations);
        let further = Vec::from_iter(further.map(|&relation| Path {
            select: path.select,
            relations: [&path.relations[..], &[relation]].concat(),
        }));
        paths.extend(further);
    }
    paths
}

impl Comparison<'_> {
    /// Whether the path's SELECT has the metric's formula. Any likeness but the exact one is met by
    /// any of the formula's aggregates.
    fn finds(&self, formula: ExprId) -> bool {
        let mut wanted = vec![formula];
        if self.likeness != Likeness::Exact {
            wanted = self.metric.parts(wanted);
            wanted.retain(|&part| self.metric[part].aggregate().is_some());
        }
        let written = self.query.expressions_of(self.path.select);
        let is_written = |&own: &ExprId| {
            let mut written = written.iter();
            written.any(|&other| self.is_same(own, other, &self.path.relations))
        };
        wanted.iter().any(is_written)
    }

    /// `own` is the metric's. `other` is the query's, and `rest` leads from its SELECT to the table.
    fn is_same(&self, own: ExprId, other: ExprId, rest: &[RelationId]) -> bool {
        if let Operation::Column(relation, place) = self.query[other].operation {
            return match rest {
                [last] if *last == relation => {
                    matches!(self.metric[own].operation, Operation::Column(_, at) if at == place)
                }
                [first, rest @ ..] if *first == relation => {
                    let definition = self.query.definition(other);
                    definition.is_some_and(|inner| self.is_same(own, inner, rest))
                }
                _ => false,
            };
        }
        let (own_operation, own_operands) = plainly(self.metric, own);
        let (other_operation, other_operands) = plainly(self.query, other);
        let is_same = |own: &ExprId, other: &ExprId| self.is_same(*own, *other, rest);
        let are_same_in_order = || {
            own_operands.len() == other_operands.len()
                && own_operands
                    .iter()
                    .zip(other_operands)
                    .all(|(own, other)| is_same(own, other))
        };
        let are_same_in_any_order = |own: &[ExprId], other: &[ExprId]| {
            own.iter()
                .all(|own| other.iter().any(|other| is_same(own, other)))
                && other
                    .iter()
                    .all(|other| own.iter().any(|own| is_same(own, other)))
        };
        use BinaryOperator::{And, Eq, Multiply, NotEq, Or, Plus};
        match (&own_operation, &other_operation) {
            (Operation::Call(own_call), Operation::Call(other_call)) => {
                let is_same_function =
                    own_call.name == other_call.name && own_call.clauses == other_call.clauses;
                match (self.metric[own].aggregate(), self.query[other].aggregate()) {
                    // One of an inner SELECT has other rows than those that the path leads to.
                    (Some(function), Some(_)) if rest.len() == self.path.relations.len() => {
                        is_same_function
                            && self.is_same_aggregate(
                                function,
                                (own, own_call),
                                (other, other_call),
                            )
                    }
                    (None, None) => {
                        is_same_function && own_call.kind != CallKind::Random && are_same_in_order()
                    }
                    _ => false,
                }
            }
            _ if own_operation != other_operation => false,
            (Operation::Binary(And | Or | Eq | NotEq | Plus | Multiply), _) => {
                are_same_in_any_order(own_operands, other_operands)
            }
            (Operation::InList, _) => {
                is_same(&own_operands[0], &other_operands[0])
                    && are_same_in_any_order(&own_operands[1..], &other_operands[1..])
            }
            _ => are_same_in_order(),
        }
    }

    fn is_same_aggregate(
        &self,
        function: Aggregate,
        (own, own_call): (ExprId, &Call),
        (other, other_call): (ExprId, &Call),
    ) -> bool {
        let (own_arguments, own_tests) = split_aggregate(self.metric, own, function);
        let (other_arguments, other_tests) = split_aggregate(self.query, other, function);
        let whole_path = &self.path.relations[..];
        let is_exact = self.likeness == Likeness::Exact;
        let has_same_values = if function == Aggregate::Count
            && are_constant(self.metric, &own_arguments)
        {
            let counts_rows = are_constant(self.query, &other_arguments) && !other_call.is_distinct;
            !is_exact || (counts_rows && !self.has_joins())
        } else if is_exact {
            let mut pairs = own_arguments.iter().zip(&other_arguments);
            own_call.is_distinct == other_call.is_distinct
                && own_arguments.len() == other_arguments.len()
                && pairs.all(|(&own, &other)| self.is_same(own, other, whole_path))
        } else {
            let parts = self.query.parts(other_arguments);
            let is_part = |&own: &ExprId| {
                parts
                    .iter()
                    .any(|&part| self.is_same(own, part, whole_path))
            };
            own_arguments.iter().all(is_part)
        };
        if !has_same_values || self.likeness == Likeness::Loose {
            return has_same_values;
        }
        let filter = self.metric[self.metric.root].conditions.iter().copied();
        let mut held = self.conditions_on_rows();
        held.extend(other_tests.into_iter().map(|test| (test, whole_path)));
        let is_held = |own| {
            held.iter()
                .any(|&(other, rest)| self.is_same(own, other, rest))
        };
        filter.chain(own_tests).all(is_held)
    }

    /// Each SELECT on the path, with the relations that lead on from it.
    fn levels(&self) -> impl Iterator<Item = (QueryId, &[RelationId])> {
        let relations = &self.path.relations;
        let inner = relations.iter().filter_map(|&own| self.query[own].query());
        let selects = std::iter::once(self.path.select).chain(inner);
        selects.zip((0..relations.len()).map(|at| &relations[at..]))
    }

    fn has_joins(&self) -> bool {
        let mut levels = self.levels();
        levels.any(|(select, _)| self.query[select].relations.len() > 1)
    }

    /// The conditions that a row of the table must meet to reach the aggregate.
    fn conditions_on_rows(&self) -> Vec<(ExprId, &[RelationId])> {
        let mut found = Vec::new();
        for (select, rest) in self.levels() {
            let select = &self.query[select];
            let is_among =
                |side: &std::ops::Range<usize>| select.relations[side.clone()].contains(&rest[0]);
            let joins = select.joins.iter().filter(|join| match join.kind {
                JoinKind::Inner | JoinKind::Semi(_) => {
                    is_among(&join.left) || is_among(&join.right)
                }
                JoinKind::Left => is_among(&join.right),
                JoinKind::Right => is_among(&join.left),
                JoinKind::Full | JoinKind::Anti(_) => false,
            });
            let conditions = joins
                .flat_map(|join| &join.conditions)
                .chain(&select.conditions);
            found.extend(conditions.map(|&condition| (condition, rest)));
        }
        found
    }
}

/// An expression's operation and operands. `x IN (a)` and `NOT x = a` are given as `=` and `<>`.
fn plainly<'a>(query: &'a ResolvedQuery<'_>, id: ExprId) -> (Operation, &'a [ExprId]) {
    let expression = &query[id];
    let equality = Operation::Binary(BinaryOperator::Eq);
    let is_equality = |id: ExprId| match &query[id].operation {
        Operation::InList => query[id].operands.len() == 2,
        operation => *operation == equality,
    };
    match (&expression.operation, &expression.operands[..]) {
        (_, operands) if is_equality(id) => (equality, operands),
        (Operation::Not, &[tested]) if is_equality(tested) => (
            Operation::Binary(BinaryOperator::NotEq),
            &query[tested].operands,
        ),
        (operation, operands) => (operation.clone(), operands),
    }
}

/// An aggregate's arguments, and the conditions of its FILTER or of the CASE around its argument.
fn split_aggregate(
    query: &ResolvedQuery<'_>,
    id: ExprId,
    function: Aggregate,
) -> (Vec<ExprId>, Vec<ExprId>) {
    let mut arguments = query.arguments(id).to_vec();
    let mut tests = Vec::from_iter(query[id].call().and_then(|call| call.filter));
    if let [argument] = &mut arguments[..]
        && let Some((test, value)) = query.conditional_value(*argument, function)
    {
        tests.push(test);
        *argument = value;
    }
    (arguments, query.chain(tests, &BinaryOperator::And))
}

/// Whether a count of these arguments counts every row, as `count(*)` and `count(1)` do.
fn are_constant(query: &ResolvedQuery<'_>, arguments: &[ExprId]) -> bool {
    arguments.iter().all(|&id| query[id].number().is_some())
}
