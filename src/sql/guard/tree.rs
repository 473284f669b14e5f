//! Goes through a syntax tree.
//!
//! sqlparser compiles its walk of the whole grammar anew for each type of visitor, which is slow to
//! build and large to load. So every visitor here reaches it through one type, [`AnyVisitor`].

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, Query, Select, TableFactor, ValueWithSpan, Visit};

use super::Refusal;

/// Declares each hook together with the code that forwards it, so that no hook can be declared and
/// never called.
macro_rules! hooks {
    ($($hook:ident($node:ty),)*) => {
        /// Visits a tree's nodes. The hooks are those of [`ast::Visitor`].
        pub trait Visitor {
            type Break;

            $(fn $hook(&mut self, _: &$node) -> ControlFlow<Self::Break> {
                ControlFlow::Continue(())
            })*
        }

        impl<B> ast::Visitor for AnyVisitor<'_, B> {
            type Break = B;

            $(fn $hook(&mut self, node: &$node) -> ControlFlow<B> {
                self.0.$hook(node)
            })*
        }
    };
}

hooks! {
    pre_visit_query(Query),
    post_visit_query(Query),
    pre_visit_select(Select),
    pre_visit_table_factor(TableFactor),
    pre_visit_expr(Expr),
    post_visit_expr(Expr),
    pre_visit_value(ValueWithSpan),
}

/// Passes sqlparser's calls on to any visitor.
struct AnyVisitor<'v, B>(&'v mut dyn Visitor<Break = B>);

/// Adapts a closure over expressions to a [`Visitor`].
struct EachExpression<F>(F);

impl<F: FnMut(&Expr) -> ControlFlow<()>> Visitor for EachExpression<F> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0(expr)
    }
}

/// Visits this node and everything within it, until the visitor stops the walk.
pub fn visit<B>(node: &impl Visit, visitor: &mut dyn Visitor<Break = B>) -> ControlFlow<B> {
    node.visit(&mut AnyVisitor(visitor))
}

/// Like [`visit`], for expressions alone. An outer expression comes before its parts.
pub fn visit_expressions(
    node: &impl Visit,
    look_at: impl FnMut(&Expr) -> ControlFlow<()>,
) -> ControlFlow<()> {
    visit(node, &mut EachExpression(look_at))
}

/// A node of a syntax tree, by its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node(usize);

impl Node {
    pub fn of<T>(node: &T) -> Self {
        Self(std::ptr::from_ref(node).addr())
    }
}

/// A verdict in the form that sqlparser's visitors return.
pub fn flow(result: Result<(), Refusal>) -> ControlFlow<Refusal> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// The reverse of [`flow`].
pub fn result(flow: ControlFlow<Refusal>) -> Result<(), Refusal> {
    flow.break_value().map_or(Ok(()), Err)
}
