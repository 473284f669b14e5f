//! The relations of one FROM clause, and the attribute that each expression stands for.

use std::collections::HashMap;
use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, Ident, InTarget};

use super::model::{Attribute, AttributeFacts, GrainModel, OuterJoin};
use crate::guard::calls::arguments;
use crate::guard::tree::visit_expressions;
use crate::sql::checks::bare;

/// The rows that a table or a query gives.
#[derive(Clone, Default)]
pub struct Grain {
    /// The name that the query calls it by.
    pub name: String,
    pub columns: Vec<(String, Attribute)>,
    /// The rows that each of its own is made of, and that together identify it.
    pub rows: Vec<Attribute>,
    /// Whether it may have columns that are not listed.
    pub is_open: bool,
}

/// What the names in one SELECT can mean.
#[derive(Default)]
pub struct GrainScope {
    pub relations: Vec<Grain>,
    /// The relations around a lateral subquery. Any other name from outside counts as a constant.
    pub outer: Vec<Grain>,
    /// The attribute of each expression so far, by its text.
    expressions: HashMap<String, Attribute>,
}

impl Grain {
    /// The column with this name, in any letter case.
    pub fn column(&self, name: &str) -> Option<Attribute> {
        let mut columns = self.columns.iter();
        let (_, attribute) = columns.find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(*attribute)
    }
}

impl GrainScope {
    /// A scope that also sees these relations.
    pub fn within(outer: Vec<Grain>) -> Self {
        Self {
            outer,
            ..Self::default()
        }
    }

    /// All the rows that are joined.
    pub fn rows(&self) -> Vec<Attribute> {
        let relations = self.relations.iter();
        relations
            .flat_map(|relation| relation.rows.iter().copied())
            .collect()
    }

    /// The column that `expr` names, if it is a name.
    pub fn column(&mut self, expr: &Expr, model: &mut GrainModel) -> Option<Attribute> {
        let path: &[Ident] = match bare(expr) {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => path,
            _ => return None,
        };
        let (name, qualifiers) = path.split_last()?;
        let may_be = |relation: &Grain| {
            let qualifier = qualifiers.last();
            qualifier.is_none_or(|qualifier| qualifier.value.eq_ignore_ascii_case(&relation.name))
        };
        let candidates = self.relations.iter().chain(&self.outer);
        let mut candidates = candidates.filter(|relation| may_be(relation));
        if let Some(found) = candidates.find_map(|relation| relation.column(&name.value)) {
            return Some(found);
        }
        let mut relations = self.relations.iter_mut();
        let open = relations.find(|relation| relation.is_open && may_be(relation))?;
        let column = model.add_column(*open.rows.first()?);
        open.columns.push((name.value.clone(), column));
        Some(column)
    }

    /// A column's own attribute, or one that the columns in the expression fix.
    pub fn attribute(&mut self, expr: &Expr, model: &mut GrainModel) -> Attribute {
        if let Some(column) = self.column(expr, model) {
            return column;
        }
        let text = expr.to_string().to_lowercase();
        if let Some(&known) = self.expressions.get(&text) {
            return known;
        }
        let mut inputs = Vec::new();
        let _ = visit_expressions(expr, |part| {
            if matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
                inputs.extend(self.column(part, model));
            }
            ControlFlow::Continue(())
        });
        let amounts_of = self.amounts_in(expr, model);
        let attribute = model.add(AttributeFacts {
            amounts_of,
            ..AttributeFacts::default()
        });
        model.add_rule(inputs, attribute);
        self.expressions.insert(text, attribute);
        attribute
    }

    /// The rows whose values an expression passes on, as against those that it only tests.
    pub fn amounts_in(&mut self, expr: &Expr, model: &mut GrainModel) -> Vec<Attribute> {
        use BinaryOperator::{Divide, Minus, Multiply, Plus};
        let mut rows = Vec::new();
        let mut pending = vec![expr];
        while let Some(expr) = pending.pop() {
            match bare(expr) {
                Expr::UnaryOp { expr, .. } => pending.push(expr),
                Expr::BinaryOp {
                    left,
                    op: Plus | Minus | Multiply | Divide,
                    right,
                } => pending.extend([&**right, &**left]),
                Expr::Case {
                    conditions,
                    else_result,
                    ..
                } => {
                    pending.extend(conditions.iter().map(|when| &when.result));
                    pending.extend(else_result.as_deref());
                }
                Expr::Function(call) => pending.extend(arguments(call)),
                name => {
                    let column = self.column(name, model);
                    rows.extend(
                        column
                            .iter()
                            .flat_map(|&column| &model.facts(column).amounts_of),
                    );
                }
            }
        }
        rows
    }

    /// Notes what holds for each row that meets a condition, which may be an outer join's.
    pub fn assume(&mut self, condition: &Expr, join: Option<&OuterJoin>, model: &mut GrainModel) {
        let mut pending = vec![condition];
        while let Some(condition) = pending.pop() {
            match bare(condition) {
                Expr::BinaryOp {
                    left,
                    op: BinaryOperator::And,
                    right,
                } => {
                    pending.extend([&**left, &**right]);
                }
                Expr::BinaryOp {
                    left,
                    op: BinaryOperator::Eq,
                    right,
                }
                | Expr::IsNotDistinctFrom(left, right) => {
                    let left = self.attribute(left, model);
                    let right = self.attribute(right, model);
                    model.equate(left, right, join);
                }
                Expr::In {
                    expr,
                    target: InTarget::List(items),
                    negated: false,
                    ..
                } if items.len() == 1 => {
                    let left = self.attribute(expr, model);
                    let right = self.attribute(&items[0], model);
                    model.equate(left, right, join);
                }
                // No row's number is below one.
                Expr::BinaryOp { left, op, right }
                    if matches!(
                        (op, right.to_string().as_str()),
                        (BinaryOperator::LtEq, "1") | (BinaryOperator::Lt, "2")
                    ) && let Some(column) = self.column(left, model)
                        && model.facts(column).is_row_number =>
                {
                    model.add_rule(Vec::new(), column);
                }
                // An anti-join: a key or a joined column is NULL only where nothing has matched.
                Expr::IsNull(tested) if join.is_none() => {
                    let Some(column) = self.column(tested, model) else {
                        continue;
                    };
                    self.assume_unmatched(column, model);
                }
                _ => {}
            }
        }
    }

    fn assume_unmatched(&self, column: Attribute, model: &mut GrainModel) {
        let has_it = |relation: &&Grain| relation.columns.iter().any(|(_, own)| *own == column);
        let Some(relation) = self.relations.iter().skip(1).find(has_it) else {
            return;
        };
        let is_in_a_key = |&row: &Attribute| {
            let source = model.facts(row).source.as_ref();
            source.is_some_and(|source| source.key_parts.contains(&column))
        };
        let is_joined = model.equalities().iter().any(|(own, _)| *own == column);
        if is_joined || relation.rows.iter().any(is_in_a_key) {
            for &row in &relation.rows {
                model.add_rule(Vec::new(), row);
            }
        }
    }
}
