//! The warnings that a card gives, and the search for one of them: a join with no condition.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, JoinConstraint, Select, TableFactor, TableWithJoins,
};

use super::names::constraint_of;
use super::scope::Relation;
use super::tables::Tables;
use super::tree::visit_expressions;

/// A slip that the card points out. It never refuses a query.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    UnconditionedJoin {
        left: String,
        right: String,
    },
    /// The join repeats each row of `one`, which the call then counts several times.
    MultipliedSum {
        call: String,
        one: String,
        many: String,
    },
    /// Each group is right, but a row of `one` can count in several.
    OverlappingGroups {
        call: String,
        one: String,
        many: String,
    },
    /// No known key says whether the join with this table repeats rows.
    UncheckedJoin {
        call: String,
        table: String,
    },
}

impl Warning {
    /// Whether the keys show that a figure counts rows more than once.
    pub fn is_double_count(&self) -> bool {
        matches!(self, Self::MultipliedSum { .. })
    }
}

/// About how many comparisons [`warnings`] makes at most, beyond resolving each name once more.
pub fn cost(relations: &[Relation<'_>]) -> usize {
    relations.len().saturating_pow(3)
}

/// The slips in one SELECT, whose FROM clause gave `relations`.
pub fn warnings(select: &Select, relations: &[Relation<'_>], tables: &Tables) -> Vec<Warning> {
    if relations.len() < 2 {
        return Vec::new();
    }
    let mut joins = Joins {
        relations,
        tables,
        links: Vec::new(),

        pinned: Vec::new(),
    };
    for from in &select.from {
        joins.read_from(from);
    }
    if let Some(condition) = &select.selection {
        joins.read_condition(condition);
    }
    if let GroupByExpr::Expressions(keys, _) = &select.group_by {
        let grouped: Vec<Slot> = keys.iter().filter_map(|key| joins.slot(key)).collect();
        joins.pinned.extend(grouped);
    }
    joins.unconditioned().into_iter().collect()
}

/// A column: the position of its relation, and its name in lower case.
type Slot = (usize, String);

/// What a SELECT's conditions say about how its relations are joined.
struct Joins<'j, 'a> {
    relations: &'j [Relation<'a>],
    tables: &'j Tables,
    /// The relations that each condition ties together.
    links: Vec<BTreeSet<usize>>,

    /// Columns that have one value within a group: grouped by, or compared with a constant.
    pinned: Vec<Slot>,
}

impl Joins<'_, '_> {
    fn read_from(&mut self, from: &TableWithJoins) {
        for factor in [&from.relation]
            .into_iter()
            .chain(from.joins.iter().map(|join| &join.relation))
        {
            if let TableFactor::NestedJoin {
                table_with_joins, ..
            } = factor
            {
                self.read_from(table_with_joins);
            }
        }
        for join in &from.joins {
            match constraint_of(&join.join_operator) {
                Some(JoinConstraint::On(condition)) => self.read_condition(condition),
                Some(JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _)) => {
                    for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
                        let slots: Vec<Slot> = self.slots_named(None, name).collect();
                        self.links.push(slots.iter().map(|slot| slot.0).collect());
                    }
                }
                Some(JoinConstraint::Natural) => {
                    self.links.push((0..self.relations.len()).collect())
                }
                Some(JoinConstraint::None) | None => {}
            }
        }
    }

    fn read_condition(&mut self, condition: &Expr) {
        match condition {
            Expr::Nested(inner) => return self.read_condition(inner),
            Expr::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => {
                self.read_condition(left);
                return self.read_condition(right);
            }
            Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq,
                right,
            } => match (self.slot(left), self.slot(right)) {
                (Some(slot), None) | (None, Some(slot)) => self.pinned.push(slot),
                (Some(_), Some(_)) | (None, None) => {}
            },
            _ => {}
        }
        let mut linked = BTreeSet::new();
        let _ = visit_expressions(condition, |expr| {
            linked.extend(self.slot(expr).map(|slot| slot.0));
            ControlFlow::Continue(())
        });
        self.links.push(linked);
    }

    fn slot(&self, expr: &Expr) -> Option<Slot> {
        match expr {
            Expr::Identifier(column) => self.slots_named(None, column).next(),
            Expr::CompoundIdentifier(path) => match &path[..] {
                [.., qualifier, column] => self.slots_named(Some(qualifier), column).next(),
                _ => None,
            },
            _ => None,
        }
    }

    fn slots_named(&self, qualifier: Option<&Ident>, column: &Ident) -> impl Iterator<Item = Slot> {
        let owns = move |relation: &Relation<'_>| {
            qualifier.is_none_or(|name| relation.may_be(name, self.tables))
                && relation
                    .columns
                    .known
                    .iter()
                    .any(|field| self.tables.may_name(column, &field.name))
        };
        (0..self.relations.len())
            .filter(move |&at| owns(&self.relations[at]))
            .map(|at| (at, column.value.to_lowercase()))
    }

    /// Two tables that no chain of conditions ties together. Subqueries are left out: joining to a
    /// one-row total is everyday SQL.
    fn unconditioned(&self) -> Option<Warning> {
        let mut tables = (0..self.relations.len())
            .filter(|&at| self.relations[at].table.is_some() && !self.is_one_row(at));
        let first = tables.next()?;
        let mut reached = BTreeSet::from([first]);
        while let Some(link) = self
            .links
            .iter()
            .find(|link| !link.is_disjoint(&reached) && !link.is_subset(&reached))
        {
            reached.extend(link);
        }
        let stranded = tables.find(|at| !reached.contains(at))?;
        Some(Warning::UnconditionedJoin {
            left: self.label(first),
            right: self.label(stranded),
        })
    }

    /// Whether constants and the grouping fix a whole key of this relation.
    fn is_one_row(&self, at: usize) -> bool {
        let is_fixed = |name: &String| self.pinned.contains(&(at, name.to_lowercase()));
        self.relations[at]
            .table
            .is_some_and(|table| table.unique_keys.iter().any(|key| key.iter().all(is_fixed)))
    }

    fn label(&self, at: usize) -> String {
        self.relations[at]
            .table
            .map(|table| self.tables.catalog.label(&table.name))
            .unwrap_or_default()
    }
}
