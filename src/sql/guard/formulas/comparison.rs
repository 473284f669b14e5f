//! A metric, held against one use of its table in a query.

use std::collections::BTreeSet;

use sqlparser::ast::BinaryOperator::{And, Eq, Multiply, NotEq, Or, Plus};

use super::FormulaUse;
use super::plain_forms::{Aggregation, plainly};
use super::table_uses::{Placed, TableUse};
use crate::sql::guard::resolved::{CallKind, ExprId, Operation, ResolvedQuery};

/// How many expressions are followed in search of what one aggregate takes in.
const MAX_STEPS: usize = 2000;

pub struct Comparison<'a> {
    metric: &'a ResolvedQuery<'a>,
    formula: ExprId,
    query: &'a ResolvedQuery<'a>,
    table_use: &'a TableUse,
    /// What a row of the table must meet on its way to the aggregates.
    on_the_way: Vec<Placed<'a>>,
}

/// A value of the table that an aggregate takes in.
struct Input<'a> {
    /// The column's position. It is `None` for a constant, or the row itself.
    column: Option<usize>,
    /// The aggregate's own conditions, and those of each CASE that chooses the value.
    conditions: Vec<Placed<'a>>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        metric: &'a ResolvedQuery<'a>,
        formula: ExprId,
        query: &'a ResolvedQuery<'a>,
        table_use: &'a TableUse,
    ) -> Self {
        Self {
            metric,
            formula,
            query,
            table_use,
            on_the_way: table_use.conditions(query),
        }
    }

    pub fn judge(&self) -> FormulaUse {
        let parts = self.metric.parts([self.formula]).into_iter();
        let aggregations = parts.filter_map(|part| Aggregation::of(self.metric, part));
        let inputs = aggregations.flat_map(|own| self.inputs_like(&own));
        let filter = &self.metric[self.metric.root].conditions;
        let (filtered, unfiltered): (Vec<_>, Vec<_>) =
            inputs.partition(|input| self.ensure(&input.conditions, filter));
        let is_formula = |&id: &ExprId| self.is_same(self.formula, self.table_use.place(id));
        match (filtered.is_empty(), unfiltered.is_empty()) {
            (true, false) => FormulaUse::LacksFilter,
            (false, false) => FormulaUse::PartlyFiltered,
            (false, true) if self.table_use.shown.iter().any(is_formula) => FormulaUse::Follows,
            (_, true) => FormulaUse::Absent,
        }
    }

    /// What the query's calls of the same function take from the columns that `own` takes. It is
    /// empty unless they take all of those columns.
    fn inputs_like(&self, own: &Aggregation<'_>) -> Vec<Input<'a>> {
        let amounts = self.metric.amounts(&own.arguments).into_iter();
        let wanted = BTreeSet::from_iter(amounts.filter_map(|id| column_of(self.metric, id)));
        let shown = self.table_use.shown.iter();
        let others = shown.filter_map(|&id| Aggregation::of(self.query, id));
        let others = others.filter(|other| other.function == own.function);
        let mut inputs = Vec::from_iter(others.flat_map(|other| self.inputs_of(&other)));
        if !wanted.is_empty() {
            inputs.retain(|input| input.column.is_some_and(|at| wanted.contains(&at)));
        }
        let taken = BTreeSet::from_iter(inputs.iter().filter_map(|input| input.column));
        if taken.is_superset(&wanted) {
            inputs
        } else {
            Vec::new()
        }
    }

    fn inputs_of(&self, aggregation: &Aggregation<'_>) -> Vec<Input<'a>> {
        let place = |&id: &ExprId| self.table_use.place(id);
        let conditions = Vec::from_iter(aggregation.conditions.iter().map(place));
        if aggregation.arguments.is_empty() {
            return vec![Input {
                column: None,
                conditions,
            }];
        }
        let arguments = aggregation.arguments.iter();
        let mut pending = Vec::from_iter(arguments.map(|id| (place(id), conditions.clone())));
        let mut inputs = Vec::new();
        for _ in 0..MAX_STEPS {
            let Some((value, conditions)) = pending.pop() else {
                break;
            };
            let Some(value) = value.followed(self.query) else {
                continue;
            };
            let expression = &self.query[value.id];
            let column = column_of(self.query, value.id);
            if column.is_some() || expression.number().is_some() {
                inputs.push(Input { column, conditions });
            } else if expression.operation == Operation::Case {
                for branch in expression.operands.chunks(2) {
                    let Some((&result, condition)) = branch.split_last() else {
                        continue;
                    };
                    let mut conditions = conditions.clone();
                    conditions.extend(condition.iter().map(|&id| value.beside(id)));
                    pending.push((value.beside(result), conditions));
                }
            } else if Aggregation::of(self.query, value.id).is_none() {
                let operands = self.query.amount_operands(value.id).into_iter();
                pending.extend(operands.map(|id| (value.beside(id), conditions.clone())));
            }
        }
        inputs
    }

    /// Whether a row that meets `conditions`, and those on its way, meets all of the metric's `wanted`.
    fn ensure(&self, conditions: &[Placed<'_>], wanted: &[ExprId]) -> bool {
        wanted.iter().all(|&own| {
            let mut held = conditions.iter().chain(&self.on_the_way);
            held.any(|&other| self.implies(other, own))
        })
    }

    fn implies(&self, other: Placed<'_>, own: ExprId) -> bool {
        let links = |operator| self.query.chain([other.id], operator).into_iter();
        let link_implies = |id| self.implies(other.beside(id), own);
        self.is_same(own, other)
            || match &self.query[other.id].operation {
                Operation::Binary(And) => links(&And).any(link_implies),
                Operation::Binary(Or) => links(&Or).all(link_implies),
                _ => false,
            }
    }

    /// `own` is the metric's expression, and `other` the query's.
    fn is_same(&self, own: ExprId, other: Placed<'_>) -> bool {
        let Some(other) = other.followed(self.query) else {
            return false;
        };
        if let Some(column) = column_of(self.metric, own) {
            return column_of(self.query, other.id) == Some(column);
        }
        if let Some(own) = Aggregation::of(self.metric, own) {
            // An aggregate of an inner SELECT has other rows than those of this use.
            let is_outermost = other.path == self.table_use.path;
            let other = Aggregation::of(self.query, other.id).filter(|_| is_outermost);
            return other.is_some_and(|other| self.is_same_aggregation(&own, &other));
        }
        let (own_operation, own_operands) = plainly(self.metric, own);
        let (other_operation, other_operands) = plainly(self.query, other.id);
        if own_operation != other_operation || own_operands.len() != other_operands.len() {
            return false;
        }
        let match_at = |own_at: usize, other_at: usize| {
            self.is_same(own_operands[own_at], other.beside(other_operands[other_at]))
        };
        let count = own_operands.len();
        match own_operation {
            Operation::Binary(And | Or | Eq | NotEq | Plus | Multiply) => {
                (match_at(0, 0) && match_at(1, 1)) || (match_at(0, 1) && match_at(1, 0))
            }
            Operation::InList => {
                let is_listed = |other_at| (1..count).any(|own_at| match_at(own_at, other_at));
                let is_kept = |own_at| (1..count).any(|other_at| match_at(own_at, other_at));
                match_at(0, 0) && (1..count).all(is_listed) && (1..count).all(is_kept)
            }
            _ => (0..count).all(|at| match_at(at, at)),
        }
    }

    fn is_same_aggregation(&self, own: &Aggregation<'_>, other: &Aggregation<'_>) -> bool {
        let place = |&id: &ExprId| self.table_use.place(id);
        let is_same_call = own.function == other.function
            && own.call.is_distinct == other.call.is_distinct
            && own.call.clauses == other.call.clauses
            && !matches!(other.call.kind, CallKind::Window { .. });
        let mut pairs = own.arguments.iter().zip(&other.arguments);
        let has_same_arguments = own.arguments.len() == other.arguments.len()
            && pairs.all(|(&own, other)| self.is_same(own, place(other)));
        let counts_joined_rows = own.arguments.is_empty() && self.table_use.has_joins(self.query);
        let has_other_rows = counts_joined_rows || self.table_use.merges_rows(self.query);
        let conditions = Vec::from_iter(other.conditions.iter().map(place));
        is_same_call
            && has_same_arguments
            && !has_other_rows
            && self.ensure(&conditions, &own.conditions)
    }
}

fn column_of(query: &ResolvedQuery<'_>, id: ExprId) -> Option<usize> {
    match query[id].operation {
        Operation::Column(_, place) => Some(place),
        _ => None,
    }
}
