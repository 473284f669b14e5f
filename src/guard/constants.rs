//! The parts of a query that its author filled in, and might have filled in differently on another
//! day or for another person.

use std::collections::HashSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, LimitClause, ObjectName,
    OrderByExpr, Query, Select, Statement, Value,
};

use super::tree::{Visitor, visit};

/// Every string and number but those that only give the query its shape, and every name with a
/// digit in it, such as a table for one month. `clamp` is the row limit that the guard adds.
pub fn of(statement: &Statement, clamp: u64) -> Vec<String> {
    let mut constants = Constants {
        found: Vec::new(),
        shaping: HashSet::new(),
        clamp: clamp.to_string(),
    };
    let _ = visit(statement, &mut constants);
    constants.found
}

/// Collects the constants in a walk over a query.
struct Constants {
    found: Vec<String>,
    /// The numbers ahead that are a column's place, a precision or a neutral value, by address.
    shaping: HashSet<*const Expr>,
    clamp: String,
}

impl Constants {
    fn excuse(&mut self, expr: &Expr, is_excused: impl Fn(&str) -> bool) {
        if let Expr::Value(value) = expr
            && let Value::Number(digits, _) = &value.value
            && is_excused(digits)
        {
            self.shaping.insert(expr);
        }
    }

    fn note_name(&mut self, name: String) {
        if name.contains(|letter: char| letter.is_ascii_digit()) {
            self.found.push(name);
        }
    }
}

impl Visitor for Constants {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if let Some(LimitClause::LimitOffset {
            limit: Some(limit), ..
        }) = &query.limit_clause
        {
            let clamp = self.clamp.clone();
            self.excuse(limit, |digits| digits == "1" || digits == clamp);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        if let GroupByExpr::Expressions(keys, _) = &select.group_by {
            keys.iter().for_each(|key| self.excuse(key, |_| true));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_order_by_expr(&mut self, term: &OrderByExpr) -> ControlFlow<()> {
        self.excuse(&term.expr, |_| true);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        self.note_name(name.to_string());
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Function(call) => {
                let FunctionArguments::List(list) = &call.args else {
                    return ControlFlow::Continue(());
                };
                if let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(last))) = list.args.last() {
                    match call.name.to_string().to_lowercase().as_str() {
                        "count" => self.excuse(last, |_| true),
                        "round" if list.args.len() == 2 => self.excuse(last, |_| true),
                        "coalesce" | "ifnull" | "nullif" => {
                            self.excuse(last, |digits| digits == "0")
                        }
                        _ => {}
                    }
                }
            }
            Expr::Identifier(column) => self.note_name(column.value.clone()),
            Expr::CompoundIdentifier(path) => self.note_name(path[path.len() - 1].value.clone()),
            Expr::TypedString(typed) => self.found.push(typed.value.to_string()),
            Expr::Value(_) if self.shaping.contains(&std::ptr::from_ref(expr)) => {}
            Expr::Value(value) => match &value.value {
                Value::Null | Value::Boolean(_) => {}
                value => self.found.push(
                    value
                        .clone()
                        .into_string()
                        .unwrap_or_else(|| value.to_string()),
                ),
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
