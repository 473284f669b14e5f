//! Resolves ClickHouse's `WITH value AS name`.
//!
//! The engine reads the value anew wherever the name stands. So a value that names a column or a
//! star may be used only by the SELECT that its WITH belongs to, where it has been resolved.

use std::ops::ControlFlow;

use sqlparser::ast::{Cte, Expr, FunctionArguments, Query};

use super::Resolver;
use crate::sql::guard::aggregates::is_aggregate;
use crate::sql::guard::calls::arguments;
use crate::sql::guard::rewrite::named_value;
use crate::sql::guard::scope::{Field, Origin, Scope, Visibility};
use crate::sql::guard::tree::{Node, Visitor, visit};
use crate::sql::guard::{Refusal, refuse};

/// Looks for anything in a value that depends on where it is used.
struct Search<'s, 'a> {
    resolver: &'s Resolver<'a>,
    earlier: &'s [Field],
    subqueries: usize,
}

impl<'a> Resolver<'a> {
    /// Resolves a value that means the same everywhere, and returns its name. Returns `None` for
    /// any other value. The aliases of `scope` are the names of the earlier values.
    pub(super) fn constant_value(
        &mut self,
        cte: &Cte,
        scope: &Scope<'_, 'a>,
    ) -> Result<Option<Field>, Refusal> {
        self.mark_resolved([&cte.alias.name]);
        let is_all = |value: &&Expr| cte.query.to_string() == format!("SELECT {value}");
        let Some(value) = named_value(cte).filter(is_all) else {
            refuse!(
                "{} must name one value; put a query in brackets.",
                cte.alias.name
            );
        };
        let mut search = Search {
            resolver: self,
            earlier: scope.aliases,
            subqueries: 0,
        };
        if visit(value, &mut search).is_break() {
            return Ok(None);
        }
        self.expressions(value, scope)?;
        self.reading
            .bindings
            .constant_values
            .insert(Node::of(value));
        Ok(Some(self.name_of_value(cte, value)))
    }

    /// Resolves the named values that read rows, among the relations of the query's SELECT, and
    /// returns their names.
    pub(super) fn row_values(
        &mut self,
        query: &Query,
        scope: &Scope<'_, 'a>,
    ) -> Result<Vec<Field>, Refusal> {
        let mut names = Vec::new();
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let Some(value) = named_value(cte) else {
                continue;
            };
            self.spend(scope.width())?;
            let mut columns = scope
                .relations
                .iter()
                .flat_map(|relation| &relation.columns.known);
            let name = &cte.alias.name;
            if columns.any(|column| {
                column.visibility != Visibility::Hidden && self.tables.names(name, &column.name)
            }) {
                refuse!("{name} is also the name of a column; give the value another name.");
            }
            if !self
                .reading
                .bindings
                .constant_values
                .contains(&Node::of(value))
            {
                self.expressions(
                    value,
                    &Scope {
                        aliases: &names,
                        ..*scope
                    },
                )?;
                names.push(self.name_of_value(cte, value));
            }
        }
        Ok(names)
    }

    fn name_of_value(&self, cte: &Cte, value: &Expr) -> Field {
        let origin = Origin::Expression(Node::of(value));
        Field::new(
            self.tables.fold(&cte.alias.name),
            Visibility::Visible,
            origin,
        )
    }
}

impl Visitor for Search<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let depends_on_its_place = match expr {
            _ if self.subqueries > 0 => false,
            Expr::Identifier(name) => !self
                .earlier
                .iter()
                .any(|own| self.resolver.tables.names(name, &own.name)),
            Expr::CompoundIdentifier(_) | Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => true,
            Expr::Function(call) => {
                let may_hold_a_star = |own: &FunctionArguments| match own {
                    FunctionArguments::List(list) => list.args.len() > arguments(call).count(),
                    FunctionArguments::None | FunctionArguments::Subquery(_) => false,
                };
                may_hold_a_star(&call.args)
                    || call.parameters != FunctionArguments::None
                    || is_aggregate(call)
                    || call.over.is_some()
            }
            _ => false,
        };
        if depends_on_its_place {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
