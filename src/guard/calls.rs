//! The parts of a function call, and the calls in an expression.

use std::ops::ControlFlow;

use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Query,
    Visit,
};

use super::tree::{Visitor, visit};

/// A call's name, in lower case.
pub fn name_of(call: &Function) -> String {
    call.name.to_string().to_lowercase()
}

/// The arguments that are plain expressions. `count(*)` has none.
pub fn arguments(call: &Function) -> impl Iterator<Item = &Expr> {
    let list = match &call.args {
        FunctionArguments::List(list) => &list.args[..],
        FunctionArguments::None | FunctionArguments::Subquery(_) => &[],
    };
    list.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

/// Whether it takes each value once, as `count(DISTINCT x)` does.
pub fn is_distinct(call: &Function) -> bool {
    matches!(&call.args, FunctionArguments::List(list)
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
}

/// What a clause holds at its own level, and not within a subquery.
#[derive(Default)]
pub struct OwnParts {
    pub calls: Vec<Function>,
    pub subqueries: Vec<Query>,
    depth: usize,
}

impl OwnParts {
    /// Those of one clause or expression.
    pub fn of(node: &impl Visit) -> Self {
        let mut parts = Self::default();
        parts.add(node);
        parts
    }

    /// Takes in those of another.
    pub fn add(&mut self, node: &impl Visit) {
        let _ = visit(node, self);
    }
}

impl Visitor for OwnParts {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if self.depth == 0 {
            self.subqueries.push(query.clone());
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let (0, Expr::Function(call)) = (self.depth, expr) {
            self.calls.push(call.clone());
        }
        ControlFlow::Continue(())
    }
}
