//! The attribute that each expression stands for, and what a condition says about attributes.

use sqlparser::ast::BinaryOperator;

use super::Prover;
use super::model::{Attribute, AttributeFacts, OuterJoin};
use crate::sql::catalog::Column;
use crate::sql::guard::resolved::{
    CallKind, Computation, ExprId, Operation, RelationId, ResolvedQuery, Source,
};

impl Prover<'_> {
    /// The attribute of an expression that is a plain column of a relation in scope.
    pub(super) fn column(&mut self, id: ExprId) -> Option<Attribute> {
        match &self.query[self.query.without_casts_to_text(id)].operation {
            Operation::Column(relation, place) => {
                let grain = self.grains.get(relation)?;
                let known = grain.columns.get(*place).copied();
                known.or_else(|| self.undeclared_column(*relation, &place.to_string()))
            }
            Operation::UndeclaredColumn(relation, name) => self.undeclared_column(*relation, name),
            _ => None,
        }
    }

    fn undeclared_column(&mut self, relation: RelationId, name: &str) -> Option<Attribute> {
        let grain = self.grains.get_mut(&relation)?;
        if let Source::Computed {
            kind: Computation::Series,
            ..
        } = self.query[relation].source
        {
            return grain.columns.first().copied();
        }
        let model = &mut self.model;
        let add = || match grain.rows[..] {
            [row] => model.add_column(row),
            // The column could belong to any of the joined rows, so no sum of it is proved right.
            _ => {
                let unknown = model.add(AttributeFacts::default());
                model.add(AttributeFacts {
                    amounts_of: vec![unknown],
                    ..AttributeFacts::default()
                })
            }
        };
        Some(
            *grain
                .undeclared_columns
                .entry(name.to_owned())
                .or_insert_with(add),
        )
    }

    /// A column's own attribute. Any other expression gets a new one, which its columns determine
    /// unless it holds an unknown name or a call that is not scalar.
    pub(super) fn attribute(&mut self, id: ExprId) -> Attribute {
        if let Some(known) = self.column(id).or(self.attributes.get(&id).copied()) {
            return known;
        }
        let amounts_of = self.amounts_in(&[id]);
        let attribute = self.model.add(AttributeFacts {
            amounts_of,
            ..AttributeFacts::default()
        });
        self.attributes.insert(id, attribute);
        let mut inputs = Vec::new();
        for part in self.query.parts([id]) {
            match &self.query[part].operation {
                Operation::Row(relation) => {
                    inputs.extend(self.grains.get(relation).iter().flat_map(|own| &own.rows))
                }
                Operation::Candidates => return attribute,
                Operation::Call(call) if call.kind != CallKind::Scalar => return attribute,
                _ => inputs.extend(self.column(part)),
            }
        }
        self.model.add_rule(inputs, attribute);
        attribute
    }

    /// The rows whose values these expressions pass on, as against those that they only test.
    pub(super) fn amounts_in(&mut self, values: &[ExprId]) -> Vec<Attribute> {
        let mut rows = Vec::new();
        for part in self.query.amounts(values) {
            if self.query[part].operation == Operation::Candidates {
                rows.push(self.model.add(AttributeFacts::default()));
            } else if let Some(column) = self.column(part) {
                rows.extend(&self.model.facts(column).amounts_of);
            }
        }
        rows
    }

    /// Whether a condition makes a column of one side equal to a column of the other.
    pub(super) fn equates(
        &self,
        condition: ExprId,
        left: &[RelationId],
        right: &[RelationId],
    ) -> bool {
        self.query
            .equated_relations(condition)
            .is_some_and(|[one, other]| {
                (left.contains(&one) && right.contains(&other))
                    || (left.contains(&other) && right.contains(&one))
            })
    }

    /// Notes what holds for each row that meets a condition, which may be an outer join's.
    pub(super) fn assume(&mut self, condition: ExprId, join: Option<&OuterJoin>) {
        let resolved = self.query;
        let condition = &resolved[condition];
        match (&condition.operation, &condition.operands[..]) {
            (
                Operation::Binary(BinaryOperator::Eq)
                | Operation::IsNotDistinct
                | Operation::InList,
                &[left, right],
            ) => {
                for (given, fixed) in [(left, right), (right, left)] {
                    if !matches_many_texts(resolved, given, fixed)
                        && !compares_loosely(resolved, given, fixed)
                    {
                        let [given, fixed] = [given, fixed].map(|side| self.attribute(side));
                        self.model.fix(given, fixed, join);
                    }
                }
            }
            // Row numbers start at 1, so `<= 1` and `< 2` both mean `= 1`.
            (Operation::Binary(operator), &[left, right]) => {
                let bound = resolved[right].number();
                let is_first = (*operator == BinaryOperator::LtEq && bound == Some(1.0))
                    || (*operator == BinaryOperator::Lt && bound == Some(2.0));
                if let Some(column) = self
                    .column(left)
                    .filter(|&own| is_first && self.model.facts(own).is_row_number)
                {
                    self.model.add_rule(Vec::new(), column);
                }
            }
            (Operation::IsNull, &[tested]) if join.is_none() => self.assume_unmatched(tested),
            _ => {}
        }
    }

    /// Handles `IS NULL` in an anti-join: a key or a joined column is NULL only where an outer join
    /// has found no match.
    fn assume_unmatched(&mut self, tested: ExprId) {
        let Some((column, relation)) = self.column(tested).zip(self.query[tested].relation())
        else {
            return;
        };
        let rows = self.grains[&relation].rows.clone();
        let sources = || rows.iter().filter_map(|&row| self.model.source(row));
        let is_optional = sources().all(|source| source.matched.is_some());
        let is_in_a_key = sources().any(|source| source.key_parts.contains(&column));
        let is_joined = self
            .model
            .equalities()
            .iter()
            .any(|(own, _)| *own == column);
        if is_optional && (is_joined || is_in_a_key) {
            for row in rows {
                self.model.add_rule(Vec::new(), row);
            }
        }
    }
}

/// Whether one number may equal several texts. To compare a column of numbers with a column of
/// texts, an engine converts the texts, so 1 matches both `'1'` and `'01'`. Some engines do the
/// same for a number in the SQL.
fn matches_many_texts(query: &ResolvedQuery<'_>, number: ExprId, text: ExprId) -> bool {
    let column = |id| query.passed_column(id).map(|(_, column)| column);
    let is_a_number = match query[number].number() {
        Some(_) => query.tables.dialect.rules().compares_text_as_number,
        None => column(number).is_some_and(Column::is_number),
    };
    is_a_number && column(text).is_some_and(|own| own.is_text() && !own.data_type.is_empty())
}

/// Under its own collation, one column's `'a'` may match both `'a'` and `'A'` in the other.
fn compares_loosely(query: &ResolvedQuery<'_>, one: ExprId, other: ExprId) -> bool {
    let collation = |id| {
        let mut columns = query
            .definitions(id)
            .filter_map(|own| query.stored_column(own));
        columns.find_map(|(_, column)| column.collation.as_deref())
    };
    let is_explicit = matches!(query[one].operation, Operation::Collate(_));
    is_explicit || (collation(one).is_some() && collation(one) != collation(other))
}
