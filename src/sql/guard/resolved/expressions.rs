//! Builds expressions, from their operands up.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, Function, FunctionArguments, Ident, InTarget, UnaryOperator, Value,
    Visit, WindowType,
};

use super::queries::TreeBuilder;
use super::reads::without_quotes;
use super::{Aggregate, Call, CallKind, ExprId, Expression, Operation, QueryId, Spelling};
use crate::sql::guard::aggregates::{is_among, is_random, with_ending, without_condition};
use crate::sql::guard::calls::{arguments, is_distinct, name_of};
use crate::sql::guard::functions::{is_harmless, is_harmless_aggregate};
use crate::sql::guard::names::{Binding, Target};
use crate::sql::guard::tree::{Node, Visitor, visit};

/// An expression of more nodes is never printed, since printing each link of a chain would be slow.
const MAX_PRINTED_NODES: usize = 24;

/// The state of one walk over a clause.
struct Walk<'w, 'b, 'a> {
    tree: &'w mut TreeBuilder<'b, 'a>,
    /// A frame for the clause, and one for each expression that the walk is inside.
    frames: Vec<Frame>,
    /// How deep the walk is inside subqueries, which have been built by themselves.
    subqueries: usize,
}

/// What has been built within one expression.
#[derive(Default)]
struct Frame {
    operands: Vec<ExprId>,
    /// The expression's subquery, and the outer columns that the subquery uses.
    subquery: Option<(QueryId, Vec<ExprId>)>,
    nodes: usize,
}

impl Visitor for Walk<'_, '_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if let (0, Some(frame)) = (self.subqueries, self.frames.last_mut()) {
            frame.subquery = Some(self.tree.subquery(query));
            frame.nodes += MAX_PRINTED_NODES;
        }
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        if self.subqueries == 0 {
            self.frames.push(Frame::default());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.subqueries > 0 {
            return ControlFlow::Continue(());
        }
        let frame = self.frames.pop().unwrap_or_default();
        let nodes = frame.nodes + 1;
        let mut id = self.tree.build(expr, frame);
        if self.frames.len() == 1 && self.tree.omissions.changes_an_expression {
            id = self
                .tree
                .add(Operation::Other(Spelling::Unique(0)), vec![id]);
        }
        self.tree.expressions.insert(Node::of(expr), id);
        if let Some(parent) = self.frames.last_mut() {
            parent.operands.push(id);
            parent.nodes += nodes;
        }
        ControlFlow::Continue(())
    }
}

impl TreeBuilder<'_, '_> {
    pub(super) fn expression(&mut self, expr: &Expr) -> ExprId {
        self.expressions_in(expr)[0]
    }

    /// Builds every expression under `node`, and returns the outermost ones.
    pub(super) fn expressions_in(&mut self, node: &impl Visit) -> Vec<ExprId> {
        let mut walk = Walk {
            tree: self,
            frames: vec![Frame::default()],
            subqueries: 0,
        };
        let _ = visit(node, &mut walk);
        walk.frames.pop().unwrap_or_default().operands
    }

    /// Builds a subquery, and returns it with the columns of outer queries that it uses.
    pub(super) fn subquery(&mut self, query: &ast::Query) -> (QueryId, Vec<ExprId>) {
        let first_relation = self.shared.resolved.relations.len();
        let first_column = self.columns_named.len();
        let query = self.query(query);
        let resolved = &self.shared.resolved;
        let mut columns = self.columns_named.split_off(first_column);
        columns.retain(|&id| {
            resolved[id]
                .relation()
                .is_some_and(|own| own.0 < first_relation)
        });
        columns.sort();
        columns.dedup();
        self.columns_named.extend(&columns);
        (query, columns)
    }

    fn build(&mut self, expr: &Expr, mut frame: Frame) -> ExprId {
        use Operation as O;
        let mut operands = std::mem::take(&mut frame.operands);
        let (operation, is_negated) = match (expr, frame.subquery.take()) {
            (Expr::Nested(_) | Expr::Prefixed { .. }, _) => return operands[0],
            (Expr::Identifier(word), _) => return self.name(word, expr),
            (Expr::CompoundIdentifier(path), _) => return self.name(&path[0], expr),
            (Expr::Value(value), _) => return self.value(&value.value),
            (Expr::TypedString(typed), _) => {
                operands = vec![self.value(&typed.value.value)];
                (O::Cast(typed.data_type.clone()), false)
            }
            (Expr::Function(call), subquery) => {
                if let Some((query, outer_columns)) = subquery {
                    operands.push(self.add(O::Subquery(query), outer_columns));
                }
                operands.extend(self.starred(Node::of(expr)));
                let spelling = |tree: &mut Self| tree.spelling(expr, frame.nodes);
                return self.call(call, operands, spelling);
            }
            (Expr::Subquery(_), Some((query, outer_columns))) => {
                return self.add(O::Subquery(query), outer_columns);
            }
            (Expr::Exists { negated, .. }, Some((query, outer_columns))) => {
                operands = outer_columns;
                (O::Exists(query), *negated)
            }
            (
                Expr::In {
                    negated,
                    target: InTarget::Subquery(_),
                    ..
                },
                Some((query, outer_columns)),
            ) => {
                operands.extend(outer_columns);
                (O::InQuery(query), *negated)
            }
            (
                Expr::In {
                    negated,
                    target: InTarget::Table { name, args: None },
                    ..
                },
                _,
            ) if let Some(first) = name.0.first().and_then(|part| part.as_ident()) => {
                let table = self.whole_table(first);
                (O::InQuery(self.add_query(table)), *negated)
            }
            (
                Expr::In {
                    negated,
                    target: InTarget::List(_),
                    ..
                },
                _,
            ) => (O::InList, *negated),
            (
                Expr::AnyOp {
                    right,
                    compare_op: BinaryOperator::Eq,
                    ..
                },
                _,
            ) if let Expr::Array(array) = &**right => {
                operands.truncate(1);
                operands.extend(
                    array
                        .elem
                        .iter()
                        .map(|item| self.expressions[&Node::of(item)]),
                );
                (O::InList, false)
            }
            (
                Expr::Case {
                    operand,
                    else_result,
                    ..
                },
                _,
            ) => {
                if operand.is_some() {
                    let tested = operands.remove(0);
                    for branch in operands.chunks_exact_mut(2) {
                        branch[0] =
                            self.add(O::Binary(BinaryOperator::Eq), vec![tested, branch[0]]);
                    }
                }
                if else_result.is_none() {
                    operands.push(self.add(O::Null, Vec::new()));
                }
                (O::Case, false)
            }
            (Expr::Substring { .. }, _) => (scalar("substring", operands.len()), false),
            (
                Expr::Trim {
                    trim_where: None, ..
                },
                _,
            ) if operands.len() == 1 => (scalar("trim", 1), false),
            (
                Expr::UnaryOp {
                    op: UnaryOperator::Plus,
                    ..
                },
                _,
            ) => return operands[0],
            _ if let Some(operation) = plain_operation(expr) => operation,
            _ => {
                operands.extend(self.starred(Node::of(expr)));
                if let Expr::MatchAgainst { columns, .. } = expr {
                    let firsts = columns.iter().filter_map(|name| name.0.first()?.as_ident());
                    operands.extend(firsts.map(|first| self.name(first, expr)));
                }
                (O::Other(self.spelling(expr, frame.nodes)), false)
            }
        };
        let id = self.add(operation, operands);
        if is_negated {
            self.add(O::Not, vec![id])
        } else {
            id
        }
    }

    fn name(&mut self, first: &Ident, expr: &Expr) -> ExprId {
        let reading = self.reading;
        let Some(name) = reading.bindings.values.get(&first.span.start) else {
            return match expr {
                // SQLite takes a word in double quotes for a string, if no column has that name.
                _ if reading.strings.contains(&first.span) => {
                    self.add(Operation::Text(first.value.clone()), Vec::new())
                }
                Expr::Identifier(_) => self.add(Operation::Word(first.value.clone()), Vec::new()),
                _ => self.add(Operation::Candidates, Vec::new()),
            };
        };
        let bound = self.binding(&name.binding);
        if !name.enters_a_field {
            return bound;
        }
        let spelling = self.spelling(expr, 0);
        self.add(Operation::Other(spelling), vec![bound])
    }

    pub(super) fn binding(&mut self, binding: &Binding) -> ExprId {
        let mut meanings = Vec::from_iter(
            binding
                .targets()
                .iter()
                .map(|target| self.named_column(target)),
        );
        // An alias for a column means the same as the column.
        meanings.dedup();
        match (binding, &meanings[..]) {
            (Binding::Exact(_), &[only]) => only,
            (Binding::Candidates(targets), &[only]) if targets.len() > 1 => only,
            _ => self.add(Operation::Candidates, meanings),
        }
    }

    /// Like [`Self::target`], but also records the column for [`Self::subquery`].
    pub(super) fn named_column(&mut self, target: &Target) -> ExprId {
        let id = self.target(target);
        self.columns_named.push(id);
        id
    }

    pub(super) fn target(&mut self, target: &Target) -> ExprId {
        let relation = |node: &Node| self.relations.get(node).copied();
        let operation = match target {
            Target::Expression(node) if let Some(&id) = self.expressions.get(node) => return id,
            Target::Output(place) if let Some(&id) = self.outputs.get(*place) => return id,
            Target::Expression(_) | Target::Output(_) => None,
            Target::Column(node, place) => relation(node).map(|own| Operation::Column(own, *place)),
            Target::UndeclaredColumn(node, name) => {
                relation(node).map(|own| Operation::UndeclaredColumn(own, name.clone()))
            }
            Target::Row(node) => relation(node).map(Operation::Row),
        };
        self.add(operation.unwrap_or(Operation::Candidates), Vec::new())
    }

    /// The whole rows that a star within this node stands for.
    pub(super) fn starred(&mut self, node: Node) -> Vec<ExprId> {
        let reading = self.reading;
        let relations = reading.bindings.starred.get(&node).into_iter().flatten();
        relations
            .map(|&relation| self.named_column(&Target::Row(relation)))
            .collect()
    }

    fn value(&mut self, value: &Value) -> ExprId {
        let operation = match value {
            Value::Number(digits, _) => Operation::Number(digits.clone()),
            Value::Boolean(truth) => Operation::Boolean(*truth),
            Value::Null => Operation::Null,
            Value::SingleQuotedString(text)
            | Value::DoubleQuotedString(text)
            | Value::NationalStringLiteral(text)
            | Value::EscapedStringLiteral(text) => Operation::Text(text.clone()),
            other => Operation::Other(Spelling::Short(other.to_string())),
        };
        self.add(operation, Vec::new())
    }

    fn call(
        &mut self,
        function: &Function,
        operands: Vec<ExprId>,
        spelling: impl FnOnce(&mut Self) -> Spelling,
    ) -> ExprId {
        let written = name_of(function);
        self.note_function(&written);
        let built = |expr: &Expr| self.expressions[&Node::of(expr)];
        let has_clauses =
            matches!(&function.args, FunctionArguments::List(list) if !list.clauses.is_empty());
        let mut arguments = Vec::from_iter(arguments(function).map(built));
        let mut filter = function.filter.as_deref().map(built);
        let mut name = without_quotes(&written);
        if let Some(plain) = without_condition(&name).filter(|_| filter.is_none()) {
            name = plain.to_owned();
            filter = arguments.pop();
        }
        let mut is_distinct = is_distinct(function);
        if let Some((plain, ending)) = self.aggregate_with_plain_ending(&name) {
            is_distinct |= ending == "distinct";
            name = plain;
        }
        let others = Vec::from_iter(operands.into_iter().filter(|id| !arguments.contains(id)));
        let has_clauses = has_clauses
            || function.over.is_some()
            || others.iter().any(|&other| Some(other) != filter);
        let kind = match &function.over {
            Some(WindowType::WindowSpec(window)) if window.window_name.is_none() => {
                CallKind::Window {
                    partition: Some(window.partition_by.iter().map(built).collect()),
                }
            }
            Some(_) => CallKind::Window { partition: None },
            // As in `rank(100) WITHIN GROUP (ORDER BY …)`.
            None if !function.within_group.is_empty()
                && Aggregate::named(&name, 1).is_none()
                && !self.is_users_function(&name) =>
            {
                CallKind::Aggregate {
                    function: Aggregate::Statistic,
                    select: self.select,
                }
            }
            None => self.kind_of(&name, arguments.len()),
        };
        if ["if", "iif", "iff"].contains(&name.as_str()) && arguments.len() == 3 {
            return self.add(Operation::Case, arguments);
        }
        if let CallKind::Aggregate { .. } = kind {
            arguments = arguments
                .into_iter()
                .map(|own| self.without_aggregates(own))
                .collect();
        }
        let call = Call {
            name,
            kind,
            arguments: arguments.len(),
            is_distinct,
            filter,
            clauses: has_clauses.then(|| spelling(self)),
        };
        self.add(Operation::Call(call), [arguments, others].concat())
    }

    /// Splits a name such as ClickHouse's `sumOrNull` into the aggregate and its ending, if the
    /// ending leaves it the same kind of aggregate.
    fn aggregate_with_plain_ending(&self, name: &str) -> Option<(String, &'static str)> {
        let takes_endings = self.shared.guard.dialect.rules().aggregates_take_suffixes;
        ["ornull", "ordefault", "distinct"]
            .into_iter()
            .find_map(|ending| {
                let plain = name.strip_suffix(ending).filter(|_| takes_endings)?;
                Aggregate::named(plain, 1).map(|_| (plain.to_owned(), ending))
            })
    }

    fn kind_of(&self, name: &str, arguments: usize) -> CallKind {
        let dialect = self.shared.guard.dialect;
        let rules = dialect.rules();
        let aggregate = Aggregate::named(name, arguments);
        let has_suffix = || rules.aggregates_take_suffixes && is_harmless_aggregate(name, dialect);
        let function = match aggregate {
            _ if self.is_users_function(name) => return CallKind::Unknown,
            Some(function) => function,
            // ClickHouse's `any` is the comparison's keyword elsewhere.
            None if rules.aggregates_take_suffixes && name == "any" => Aggregate::Pick,
            // `max(value, n)` gives a list.
            None if is_among(rules.own_aggregates, name) && arguments > 1 => Aggregate::Gather,
            None if is_among(rules.own_aggregates, name) => Aggregate::Statistic,
            None if has_suffix() => with_ending(name),
            None if is_among(rules.set_returning_functions, name) => {
                return CallKind::ReturnsSet;
            }
            None if is_random(name) => return CallKind::Random,
            None if is_harmless(name, dialect) => return CallKind::Scalar,
            None => return CallKind::Unknown,
        };
        CallKind::Aggregate {
            function,
            select: self.select,
        }
    }

    /// In `HAVING sum(total)`, the name cannot mean an alias for another aggregate.
    fn without_aggregates(&mut self, argument: ExprId) -> ExprId {
        let resolved = &self.shared.resolved;
        let meanings = resolved[argument].operands.iter().copied();
        match Vec::from_iter(meanings.filter(|&id| !resolved[id].has_aggregate))[..] {
            [only]
                if resolved[argument].operation == Operation::Candidates
                    && resolved[argument].has_aggregate =>
            {
                only
            }
            _ => argument,
        }
    }

    fn spelling(&mut self, expr: &Expr, nodes: usize) -> Spelling {
        match nodes < MAX_PRINTED_NODES {
            true => Spelling::Short(expr.to_string()),
            false => Spelling::Unique(self.next_number()),
        }
    }

    pub(super) fn add(&mut self, operation: Operation, operands: Vec<ExprId>) -> ExprId {
        let shared = &mut *self.shared;
        let key = (operation, operands);
        let kind = match &key.0 {
            Operation::Call(call) => Some(&call.kind),
            _ => None,
        };
        let is_unknown =
            matches!(kind, Some(CallKind::Random)) || key == (Operation::Candidates, Vec::new());
        if let Some(&id) = shared.known_expressions.get(&key).filter(|_| !is_unknown) {
            return id;
        }
        let expressions = &mut shared.resolved.expressions;
        let operands = || key.1.iter().map(|id| &expressions[id.0]);
        let expression = Expression {
            has_aggregate: matches!(kind, Some(CallKind::Aggregate { .. }))
                || operands().any(|own| own.has_aggregate),
            has_window: matches!(kind, Some(CallKind::Window { .. }))
                || operands().any(|own| own.has_window),
            operation: key.0.clone(),
            operands: key.1.clone(),
        };
        let id = ExprId(expressions.len());
        expressions.push(expression);
        shared.known_expressions.insert(key, id);
        id
    }
}

/// The operation of a node whose operands need no rearranging, and whether NOT stands before it.
fn plain_operation(expr: &Expr) -> Option<(Operation, bool)> {
    use Operation as O;
    Some(match expr {
        Expr::BinaryOp { op, .. } => (O::Binary(op.clone()), false),
        Expr::UnaryOp {
            op: UnaryOperator::Not,
            ..
        } => (O::Not, false),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            ..
        } => (O::Negate, false),
        Expr::IsNull(_) => (O::IsNull, false),
        Expr::IsNotNull(_) => (O::IsNull, true),
        Expr::IsNotDistinctFrom(..) => (O::IsNotDistinct, false),
        Expr::IsDistinctFrom(..) => (O::IsNotDistinct, true),
        Expr::Between { negated, .. } => (O::Between, *negated),
        Expr::Like {
            negated,
            any: false,
            escape_char: None,
            ..
        } => (
            O::Like {
                ignores_case: false,
            },
            *negated,
        ),
        Expr::ILike {
            negated,
            any: false,
            escape_char: None,
            ..
        } => (O::Like { ignores_case: true }, *negated),
        Expr::Cast {
            data_type,
            format: None,
            ..
        } => (O::Cast(data_type.clone()), false),
        Expr::Collate { collation, .. } => {
            (O::Collate(collation.to_string().to_lowercase()), false)
        }
        Expr::Extract { field, .. } => (O::Extract(field.clone()), false),
        _ => return None,
    })
}

fn scalar(name: &str, arguments: usize) -> Operation {
    Operation::Call(Call {
        name: name.to_owned(),
        kind: CallKind::Scalar,
        arguments,
        is_distinct: false,
        filter: None,
        clauses: None,
    })
}
