//! The ways by which a table's rows reach the figures of a query's result.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use super::plain_forms::Aggregation;
use crate::sql::guard::resolved::{
    Distinct, ExprId, JoinKind, Operation, Query, QueryId, RelationId, ResolvedQuery,
};

/// CTEs that use each other twice could otherwise make the search take very long.
const MAX_USES: usize = 2000;

/// One relation, as a SELECT that aggregates reads it.
pub struct TableUse {
    select: QueryId,
    /// The parts of the SELECT's outputs that reach the result.
    pub shown: Rc<[ExprId]>,
    /// The relations that lead from the SELECT to this one, which comes last.
    pub path: Vec<RelationId>,
}

/// An expression, with the relations that lead from its own SELECT to the table.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub id: ExprId,
    pub path: &'a [RelationId],
}

/// Each relation whose rows reach a figure of the result, with no grouping on the way.
pub fn find(query: &ResolvedQuery<'_>) -> Vec<TableUse> {
    let inputs = |id| match (query.definition(id), &query[id].operation) {
        (Some(definition), _) => vec![definition],
        (None, Operation::Subquery(inner)) => query[*inner].values().collect(),
        (None, _) => query[id].operands.clone(),
    };
    let in_result = HashSet::<ExprId>::from_iter(query.walk(query[query.root].values(), inputs));
    let mut uses = Vec::new();
    for (at, select) in query.queries.iter().enumerate() {
        let parts = query.parts(select.values()).into_iter();
        let shown = Rc::<[_]>::from_iter(parts.filter(|part| in_result.contains(part)));
        if shown.iter().any(|&id| Aggregation::of(query, id).is_some()) {
            uses.extend(select.relations.iter().map(|&relation| TableUse {
                select: QueryId(at),
                shown: shown.clone(),
                path: vec![relation],
            }));
        }
    }
    let mut next = 0;
    while let Some(outer) = uses.get(next).filter(|_| uses.len() < MAX_USES) {
        next += 1;
        let inner = outer.path.last().and_then(|&last| query[last].query());
        let inner = inner
            .map(|id| &query[id])
            .filter(|inner| inner.grouping.is_none());
        let relations = inner.iter().flat_map(|inner| &inner.relations);
        let further = Vec::from_iter(relations.map(|&relation| TableUse {
            select: outer.select,
            shown: outer.shown.clone(),
            path: [&outer.path[..], &[relation]].concat(),
        }));
        uses.extend(further);
    }
    uses
}

impl TableUse {
    /// An expression of the SELECT that aggregates.
    pub fn place(&self, id: ExprId) -> Placed<'_> {
        Placed {
            id,
            path: &self.path,
        }
    }

    /// Each query on the path, with the relations that lead on from it.
    fn levels<'a, 'q>(
        &'a self,
        query: &'a ResolvedQuery<'q>,
    ) -> impl Iterator<Item = (&'a Query<'q>, &'a [RelationId])> {
        let inner = self.path.iter().filter_map(|&own| query[own].query());
        let queries = std::iter::once(self.select).chain(inner);
        let paths = (0..self.path.len()).map(|at| &self.path[at..]);
        queries.map(|id| &query[id]).zip(paths)
    }

    pub fn has_joins(&self, query: &ResolvedQuery<'_>) -> bool {
        self.levels(query).any(|(own, _)| own.relations.len() > 1)
    }

    /// Whether DISTINCT or a set operation changes the rows before they are aggregated.
    pub fn merges_rows(&self, query: &ResolvedQuery<'_>) -> bool {
        let mut inner = self.levels(query).skip(1);
        inner.any(|(own, _)| own.distinct != Distinct::No || own.set_operation.is_some())
    }

    /// The conditions that a row of the relation must meet to count in the result.
    pub fn conditions<'a>(&'a self, query: &'a ResolvedQuery<'_>) -> Vec<Placed<'a>> {
        let mut found = Vec::new();
        for (select, path) in self.levels(query) {
            let is_among = |side: &Range<usize>| select.relations[side.clone()].contains(&path[0]);
            let joins = select.joins.iter().filter(|join| match join.kind {
                JoinKind::Inner | JoinKind::Semi(_) => {
                    is_among(&join.left) || is_among(&join.right)
                }
                JoinKind::Left => is_among(&join.right),
                JoinKind::Right => is_among(&join.left),
                JoinKind::Full | JoinKind::Anti(_) => false,
            });
            let of_joins = joins.flat_map(|join| &join.conditions);
            let of_groups = select
                .late_conditions
                .iter()
                .filter(|_| select.grouping.is_some());
            let all = of_joins.chain(&select.conditions).chain(of_groups);
            found.extend(all.map(|&id| Placed { id, path }));
        }
        found
    }
}

impl Placed<'_> {
    /// Another expression of the same SELECT.
    pub fn beside(self, id: ExprId) -> Self {
        Self { id, ..self }
    }

    /// What the expression stands for, through the columns of subqueries, views and set operations.
    /// It is `None` for a column that does not come from the table.
    pub fn followed(mut self, query: &ResolvedQuery<'_>) -> Option<Self> {
        loop {
            let expression = &query[self.id];
            let is_on_path = |id: &ExprId| query[*id].relation() == Some(self.path[0]);
            self = match expression.operation {
                Operation::Combined => {
                    self.beside(*expression.operands.iter().find(|arm| is_on_path(arm))?)
                }
                Operation::Column(..) if !is_on_path(&self.id) => return None,
                Operation::Column(..) if self.path.len() > 1 => Self {
                    id: query.definition(self.id)?,
                    path: &self.path[1..],
                },
                _ => return Some(self),
            };
        }
    }
}
