//! What a statement would cost, from the catalog alone.
//!
//! A planner's estimate is no use before approval: it comes from statistics on the stored values,
//! or from the values themselves, and so a card could be made to spell one out.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::{Expr, GroupByExpr, JoinConstraint, OrderBy, Select, Statement, Visit};

use super::limit::is_aggregate;
use super::names::constraint_of;
use super::tables::Tables;
use super::tree::{Visitor, visit, visit_expressions};
use crate::sql::catalog::mentions;
use crate::sql::catalog::{RowSecurity, Table};
use crate::sql::rows::Estimate;

/// A full scan of a table with this many rows earns a warning on the card.
const LARGE_TABLE_ROWS: u64 = 1_000_000;

/// It warns of a scan only where no index of the table could serve any part of the statement.
pub fn estimate(statement: &Statement, read: &[&Table], tables: &Tables) -> Estimate {
    let mut usage = IndexUsage {
        reads_on: !matches!(statement, Statement::Query(_)),
        ..IndexUsage::default()
    };
    let _ = visit(statement, &mut usage);
    match statement {
        Statement::Update(update) => usage.search_by(&update.selection),
        Statement::Delete(delete) => usage.search_by(&delete.selection),
        Statement::Insert(_) => usage.may_use_any_index = true,
        _ => {}
    }
    let is_scanned = |table: &Table| {
        let serves = |index: &String| {
            usage
                .searched_by
                .iter()
                .any(|column| mentions(index, column))
        };
        usage.reads_on && !usage.may_use_any_index && !table.indexed.iter().any(serves)
    };
    // The size of a filtered table would count rows that the login may not see.
    let size = |table: &Table| {
        table
            .estimated_rows
            .filter(|_| table.row_security == RowSecurity::Off)
    };
    let label = |table: &Table| tables.catalog.label(&table.name);

    let mut estimate = Estimate::default();
    for table in read {
        if let Some(rows) =
            size(table).filter(|rows| *rows >= LARGE_TABLE_ROWS && is_scanned(table))
        {
            estimate.full_scans.push((label(table), rows));
        }
    }
    for table in read
        .iter()
        .filter(|table| table.row_security != RowSecurity::Off)
    {
        estimate.filtered.push(label(table));
    }
    estimate.table_rows = read
        .iter()
        .map(|table| size(table))
        .sum::<Option<u64>>()
        .filter(|rows| *rows > 0);
    estimate
}

/// How a statement uses its tables.
#[derive(Default)]
struct IndexUsage {
    /// In lower case, the names that it filters, joins or sorts by, or takes an extreme of.
    searched_by: BTreeSet<String>,
    may_use_any_index: bool,
    /// Whether anything is filtered, sorted or added up. If not, the row limit ends a scan early.
    reads_on: bool,
}

impl IndexUsage {
    fn search_by(&mut self, node: &impl Visit) {
        let _ = visit_expressions(node, |expr| {
            let name = match expr {
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(path) => path.last(),
                _ => None,
            };
            self.searched_by
                .extend(name.map(|name| name.value.to_lowercase()));
            self.reads_on = true;
            ControlFlow::Continue(())
        });
    }
}

impl Visitor for IndexUsage {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        self.search_by(&select.selection);
        for join in select.from.iter().flat_map(|from| &from.joins) {
            match constraint_of(&join.join_operator) {
                Some(JoinConstraint::On(condition)) => self.search_by(condition),
                Some(JoinConstraint::None) | None => {}
                Some(
                    JoinConstraint::Using(_)
                    | JoinConstraint::UsingAlias(..)
                    | JoinConstraint::Natural,
                ) => {
                    self.may_use_any_index = true;
                }
            }
        }
        let is_grouped =
            !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        self.reads_on |= is_grouped || select.distinct.is_some();
        ControlFlow::Continue(())
    }

    fn pre_visit_order_by(&mut self, order_by: &OrderBy) -> ControlFlow<()> {
        self.search_by(order_by);
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let Expr::Function(call) = expr {
            self.reads_on |= is_aggregate(call) || call.over.is_some();
            if ["min", "max"].contains(&call.name.to_string().to_lowercase().as_str()) {
                self.search_by(&call.args);
            }
        }
        ControlFlow::Continue(())
    }
}
