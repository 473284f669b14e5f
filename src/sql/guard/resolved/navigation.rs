//! Ways to get from one part of a resolved query to others.

use std::collections::HashSet;

use sqlparser::ast::{BinaryOperator, DataType};

use super::{
    Aggregate, CallKind, Distinct, ExprId, Operation, QueryId, Relation, RelationId, ResolvedQuery,
    Source,
};
use crate::sql::catalog::{Column, Table};

impl<'a> ResolvedQuery<'a> {
    /// The table's or the view's own column that an expression names.
    pub fn stored_column(&self, id: ExprId) -> Option<(&'a Table, &'a Column)> {
        let Operation::Column(relation, place) = self[id].operation else {
            return None;
        };
        let table = self[relation].table()?;
        Some((table, table.columns.get(place)?))
    }

    /// The table or the view of which an expression is a column, or the whole row.
    pub fn table_of(&self, id: ExprId) -> Option<&'a Table> {
        self[self[id].relation()?].table()
    }

    /// Whether one of a query's outputs is, or holds, an aggregate.
    pub fn shows_an_aggregate(&self, id: QueryId) -> bool {
        self[id].values().any(|value| self[value].has_aggregate)
    }

    /// For a column of a subquery, a CTE or a view, the expression that gives it.
    pub fn definition(&self, id: ExprId) -> Option<ExprId> {
        let Operation::Column(relation, place) = self[id].operation else {
            return None;
        };
        let query = match self[relation].source {
            Source::Query(query) => query,
            Source::View {
                definition,
                is_aligned,
                ..
            } => definition.filter(|_| is_aligned)?,
            Source::Table(_)
            | Source::Computed { .. }
            | Source::Unlisted(_)
            | Source::Recursive => {
                return None;
            }
        };
        Some(self[query].outputs.get(place)?.value)
    }

    /// The expression, and then each definition that it passes on unchanged.
    pub fn definitions(&self, id: ExprId) -> impl Iterator<Item = ExprId> {
        std::iter::successors(Some(id), |&id| self.definition(id))
    }

    /// The nearest table's or view's column that an expression passes on unchanged.
    pub fn passed_column(&self, id: ExprId) -> Option<(&'a Table, &'a Column)> {
        self.definitions(id).find_map(|id| self.stored_column(id))
    }

    /// The arguments of a call, or nothing.
    pub fn arguments(&self, id: ExprId) -> &[ExprId] {
        match &self[id].operation {
            Operation::Call(call) => &self[id].operands[..call.arguments],
            _ => &[],
        }
    }

    pub fn without_casts(&self, mut id: ExprId) -> ExprId {
        while let Operation::Cast(_) = self[id].operation {
            id = self[id].operands[0];
        }
        id
    }

    /// The expression without its casts to unbounded text, which never make two values equal.
    pub fn without_casts_to_text(&self, mut id: ExprId) -> ExprId {
        while let Operation::Cast(
            DataType::Text | DataType::CharacterVarying(None) | DataType::String(None),
        ) = self[id].operation
        {
            id = self[id].operands[0];
        }
        id
    }

    /// These expressions and all their operands, each once, from left to right.
    pub fn parts(&self, ids: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        self.reachable(ids, |id| self[id].operands.clone())
    }

    /// These expressions, and all that `next` leads to from them, each once.
    pub fn reachable(
        &self,
        ids: impl IntoIterator<Item = ExprId>,
        next: impl Fn(ExprId) -> Vec<ExprId>,
    ) -> Vec<ExprId> {
        self.walk(ids, next).collect()
    }

    /// Like [`Self::reachable`], but lazy.
    pub fn walk(
        &self,
        ids: impl IntoIterator<Item = ExprId>,
        next: impl Fn(ExprId) -> Vec<ExprId>,
    ) -> impl Iterator<Item = ExprId> {
        let mut pending = Vec::from_iter(ids);
        pending.reverse();
        let mut seen = HashSet::new();
        std::iter::from_fn(move || {
            let id = std::iter::from_fn(|| pending.pop()).find(|&id| seen.insert(id))?;
            pending.extend(next(id).into_iter().rev());
            Some(id)
        })
    }

    /// The expressions that a value is directly made from, including those in other queries.
    pub fn inputs(&self, id: ExprId) -> Vec<ExprId> {
        let outputs = |query: QueryId| self[query].values();
        let expression = &self[id];
        if let Some(definition) = self.definition(id) {
            return vec![definition];
        }
        match (&expression.operation, expression.relation()) {
            (_, Some(relation)) => match &self[relation].source {
                Source::Computed { inputs, .. } => inputs.clone(),
                _ => self[relation]
                    .query()
                    .into_iter()
                    .flat_map(outputs)
                    .collect(),
            },
            (Operation::Subquery(query), _) => outputs(*query).collect(),
            (Operation::Exists(_) | Operation::InQuery(_), _) => Vec::new(),
            _ => expression.operands.clone(),
        }
    }

    /// Every expression that stands in one of a query's own clauses, with all its parts.
    pub fn expressions_of(&self, id: QueryId) -> Vec<ExprId> {
        let query = &self[id];
        let mut tops = Vec::from_iter(query.values());
        tops.extend(query.all_conditions());
        tops.extend(query.group_keys());
        tops.extend(&query.order);
        if let Distinct::On(keys) = &query.distinct {
            tops.extend(keys);
        }
        for &relation in &query.relations {
            if let Source::Computed { inputs, .. } = &self[relation].source {
                tops.extend(inputs);
            }
        }
        self.parts(tops)
    }

    /// A query and all that it uses, outermost first. The definitions of views are left out.
    pub fn queries_under(&self, top: QueryId) -> Vec<QueryId> {
        let mut found = vec![top];
        let mut seen = HashSet::from([top]);
        let mut done = 0;
        while let Some(&id) = found.get(done) {
            done += 1;
            let relations = self[id].relations.iter().map(|&relation| &self[relation]);
            let in_from = relations
                .filter(|own| own.table().is_none())
                .filter_map(Relation::query);
            let parts = self.expressions_of(id).into_iter();
            let subqueries = parts.filter_map(|part| self[part].subquery());
            found.extend(
                in_from
                    .chain(subqueries)
                    .filter(|&query| seen.insert(query)),
            );
        }
        found
    }

    /// Every expression that the statement's own author has written.
    pub fn written_expressions(&self) -> Vec<ExprId> {
        let queries = self.queries_under(self.root).into_iter();
        queries
            .flat_map(|query| self.expressions_of(query))
            .collect()
    }

    /// The operands of these chains of one operator, from left to right, each once.
    pub fn chain(
        &self,
        tops: impl IntoIterator<Item = ExprId>,
        operator: &BinaryOperator,
    ) -> Vec<ExprId> {
        let is_link =
            |id: ExprId| matches!(&self[id].operation, Operation::Binary(own) if own == operator);
        let operands = |id| {
            if is_link(id) {
                self[id].operands.clone()
            } else {
                Vec::new()
            }
        };
        let mut found = self.reachable(tops, operands);
        found.retain(|&id| !is_link(id));
        found
    }

    /// The operands whose values an expression passes on, as against those that it only tests.
    pub fn amount_operands(&self, id: ExprId) -> Vec<ExprId> {
        let operands = &self[id].operands;
        match &self[id].operation {
            Operation::Case => {
                let results = operands.iter().skip(1).step_by(2);
                results.chain(operands.last()).copied().collect()
            }
            Operation::Call(_) => self.arguments(id).to_vec(),
            Operation::Subquery(_) => Vec::new(),
            _ if self.is_test(id) => Vec::new(),
            _ => operands.clone(),
        }
    }

    /// These expressions, and all the parts whose values they pass on.
    pub fn amounts(&self, ids: &[ExprId]) -> Vec<ExprId> {
        self.reachable(ids.iter().copied(), |id| self.amount_operands(id))
    }

    /// Whether the expression gives true or false.
    pub fn is_test(&self, id: ExprId) -> bool {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        matches!(
            self[id].operation,
            Operation::Binary(And | Or | Eq | NotEq | Gt | GtEq | Lt | LtEq)
                | Operation::IsNotDistinct
                | Operation::Not
                | Operation::IsNull
                | Operation::Between
                | Operation::InList
                | Operation::Like { .. }
                | Operation::Exists(_)
                | Operation::InQuery(_)
        )
    }

    /// The two relations whose columns a condition makes equal, if it does nothing else.
    pub fn equated_relations(&self, condition: ExprId) -> Option<[RelationId; 2]> {
        let (Operation::Binary(BinaryOperator::Eq), &[left, right]) =
            (&self[condition].operation, &self[condition].operands[..])
        else {
            return None;
        };
        let relation = |side| self[self.without_casts_to_text(side)].relation();
        Some([relation(left)?, relation(right)?])
    }

    /// The condition and the value of an aggregate's argument `CASE WHEN condition THEN value END`.
    /// For a sum, the CASE may also have `ELSE 0`.
    pub fn conditional_value(
        &self,
        argument: ExprId,
        function: Aggregate,
    ) -> Option<(ExprId, ExprId)> {
        let (Operation::Case, &[condition, value, otherwise]) =
            (&self[argument].operation, &self[argument].operands[..])
        else {
            return None;
        };
        let adds_nothing = function == Aggregate::Sum && self[otherwise].number() == Some(0.0);
        (adds_nothing || self[otherwise].operation == Operation::Null).then_some((condition, value))
    }

    /// Whether any of these expressions calls a function that gives many rows.
    pub fn returns_set(&self, ids: impl IntoIterator<Item = ExprId>) -> bool {
        let mut calls = self
            .parts(ids)
            .into_iter()
            .filter_map(|part| self[part].call());
        calls.any(|call| call.kind == CallKind::ReturnsSet)
    }

    /// Whether a computed relation is made from the columns of others.
    pub fn uses_columns(&self, relation: RelationId) -> bool {
        let Source::Computed { inputs, .. } = &self[relation].source else {
            return false;
        };
        let mut parts = self.parts(inputs.iter().copied()).into_iter();
        parts.any(|part| self[part].relation().is_some())
    }
}
