//! The kinds of join, and the columns that USING and NATURAL join on.

use sqlparser::ast::{Ident, Join, JoinConstraint, JoinOperator};

use super::Resolver;
use super::bindings::{Binding, Target, join_column};
use crate::sql::guard::scope::{Origin, Relation};
use crate::sql::guard::tree::Node;

/// Which rows a join keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The rows of one side that have a match.
    Semi(Side),
    /// The rows of one side that have no match.
    Anti(Side),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

impl JoinKind {
    pub fn of(join: &JoinOperator) -> Self {
        use JoinOperator as J;
        match join {
            J::Join(_)
            | J::Inner(_)
            | J::CrossJoin(_)
            | J::StraightJoin(_)
            | J::CrossApply
            | J::ArrayJoin
            | J::InnerArrayJoin => Self::Inner,
            J::Left(_) | J::LeftOuter(_) | J::OuterApply | J::LeftArrayJoin | J::AsOf { .. } => {
                Self::Left
            }
            J::Right(_) | J::RightOuter(_) => Self::Right,
            J::FullOuter(_) => Self::Full,
            J::Semi(_) | J::LeftSemi(_) => Self::Semi(Side::Left),
            J::RightSemi(_) => Self::Semi(Side::Right),
            J::Anti(_) | J::LeftAnti(_) => Self::Anti(Side::Left),
            J::RightAnti(_) => Self::Anti(Side::Right),
        }
    }

    /// Whether the join gives only one side's rows, and uses the other side as a filter.
    pub fn only_filters(self) -> bool {
        matches!(self, Self::Semi(_) | Self::Anti(_))
    }
}

impl Resolver<'_> {
    /// Pairs the columns of a USING or NATURAL join. From then on, a name with no table before it
    /// means the column of the side whose rows are all kept.
    pub(super) fn pair_join_columns(
        &mut self,
        join: &Join,
        left: &mut [Relation<'_>],
        right: &mut [Relation<'_>],
    ) {
        let mut pairs = Vec::new();
        let names = match constraint_of(&join.join_operator) {
            Some(JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _)) => {
                Vec::from_iter(
                    names
                        .iter()
                        .filter_map(|name| name.0.last()?.as_ident().cloned()),
                )
            }
            Some(JoinConstraint::Natural) => {
                let mut sides = left.iter().chain(&*right);
                if sides.any(|relation| relation.columns.width.is_none()) {
                    pairs.push([Binding::Unknown, Binding::Unknown]);
                    let rows = left.iter().chain(&*right).map(|own| Target::Row(own.node));
                    self.reading.bindings.used.extend(rows);
                }
                self.shared_names(left, right)
            }
            Some(JoinConstraint::On(_) | JoinConstraint::None) | None => return,
        };
        for name in &names {
            let pair = [&*left, &*right].map(|side| join_column(side, name, self.tables));
            match JoinKind::of(&join.join_operator) {
                JoinKind::Full => {}
                JoinKind::Right | JoinKind::Semi(Side::Right) | JoinKind::Anti(Side::Right) => {
                    mark_joined(left, &pair[0]);
                }
                JoinKind::Inner
                | JoinKind::Left
                | JoinKind::Semi(Side::Left)
                | JoinKind::Anti(Side::Left) => {
                    mark_joined(right, &pair[1]);
                }
            }
            let targets = pair.iter().flat_map(Binding::targets);
            self.reading.bindings.used.extend(targets.cloned());
            pairs.push(pair);
        }
        self.reading
            .bindings
            .join_columns
            .insert(Node::of(join), pairs);
    }

    fn shared_names(&self, left: &[Relation<'_>], right: &[Relation<'_>]) -> Vec<Ident> {
        let fields = right.iter().flat_map(|relation| &relation.columns.known);
        let declared = fields.filter(|field| field.origin != Origin::Unknown && !field.is_joined);
        let is_on_the_left = |name: &Ident| {
            let binding = join_column(left, name, self.tables);
            binding
                .targets()
                .iter()
                .any(|own| matches!(own, Target::Column(..)))
        };
        declared
            .map(|field| Ident::with_quote('"', &field.name))
            .filter(is_on_the_left)
            .collect()
    }
}

fn mark_joined(side: &mut [Relation<'_>], column: &Binding) {
    let Binding::Exact(Target::Column(node, place)) = *column else {
        return;
    };
    for relation in side.iter_mut().filter(|relation| relation.node == node) {
        for field in &mut relation.columns.known {
            field.is_joined |= field.origin == Origin::Place(place);
        }
    }
}

/// Whether the join is ClickHouse's ARRAY JOIN, which takes a value where other joins take a table.
pub fn joins_an_array(join: &JoinOperator) -> bool {
    use JoinOperator as J;
    matches!(join, J::ArrayJoin | J::LeftArrayJoin | J::InnerArrayJoin)
}

/// The ON, USING or NATURAL of a join, if its kind takes one.
pub fn constraint_of(join: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator as J;
    match join {
        J::Join(constraint)
        | J::Inner(constraint)
        | J::Left(constraint)
        | J::LeftOuter(constraint)
        | J::Right(constraint)
        | J::RightOuter(constraint)
        | J::FullOuter(constraint)
        | J::CrossJoin(constraint)
        | J::Semi(constraint)
        | J::LeftSemi(constraint)
        | J::RightSemi(constraint)
        | J::Anti(constraint)
        | J::LeftAnti(constraint)
        | J::RightAnti(constraint)
        | J::StraightJoin(constraint)
        | J::AsOf { constraint, .. } => Some(constraint),
        J::CrossApply | J::OuterApply | J::ArrayJoin | J::LeftArrayJoin | J::InnerArrayJoin => None,
    }
}
