//! Traces a plain view's columns back to the tables that they are taken from.

use sqlparser::ast::{
    Expr, GroupByExpr, Ident, Query, Select, SelectItem, SetExpr, Statement, TableFactor,
};

use super::calls::OwnParts;
use super::lex::Tokens;
use super::path::parts;
use super::tables::Tables;
use super::{Guard, with_stack_for};
use crate::sql::catalog::{Column, ColumnName, Table, TableKind};

/// A longer definition is seldom plain, and would be slow to read on a catalog of many views.
const MAX_DEFINITION_BYTES: usize = 6000;

/// Where a view's columns come from.
pub struct Lineage {
    /// The columns that are another table's, unchanged, each under its name in the view.
    pub columns: Vec<(String, ColumnName)>,
    /// Whether no row of its one table can come out twice.
    pub repeats_no_row: bool,
}

/// A table in a FROM clause, under the name that the query calls it by.
pub(super) struct NamedTable<'a> {
    pub name: String,
    pub table: &'a Table,
}

impl Guard {
    /// Returns `None` unless the view is one SELECT, from tables and views alone.
    pub fn lineage(&self, view: &Table) -> Option<Lineage> {
        self.inspect_view(view, |query| trace(query, view, self.tables.as_ref()?))
    }

    /// Returns `None` unless the view's definition is known, and can be read.
    pub(super) fn inspect_view<T>(
        &self,
        view: &Table,
        look: impl FnOnce(&Query) -> Option<T>,
    ) -> Option<T> {
        let TableKind::View { definition } = &view.kind else {
            return None;
        };
        let definition = definition.as_ref()?;
        if definition.len() > MAX_DEFINITION_BYTES {
            return None;
        }
        with_stack_for(definition, || {
            let tokens = Tokens::read(definition, self.dialect).ok()?;
            match self.parse(&tokens).ok()? {
                Statement::Query(query) => look(&query),
                Statement::CreateView(create) => look(&create.query),
                _ => None,
            }
        })
    }
}

fn trace(query: &Query, view: &Table, tables: &Tables) -> Option<Lineage> {
    let (None, SetExpr::Select(select)) = (&query.with, &*query.body) else {
        return None;
    };
    let sources = sources(select, tables)?;
    let mut origins = Vec::new();
    let mut has_calls = false;
    for item in &select.projection {
        match (item, &sources[..]) {
            (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }, _) => {
                has_calls |= !OwnParts::of(expr).calls.is_empty();
                origins.push(columns_meant(expr, &sources).next());
            }
            (SelectItem::Wildcard(_), [only]) => {
                let columns = only.table.columns.iter();
                origins.extend(columns.map(|column| Some((only.table, column))));
            }
            _ => return None,
        }
    }
    if origins.len() != view.columns.len() {
        return None;
    }
    let mut columns = Vec::new();
    for (own, origin) in view.columns.iter().zip(origins) {
        if let Some((table, column)) = origin {
            columns.push((own.name.clone(), ColumnName::of(table, column)));
        }
    }
    let is_ungrouped =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let may_make_rows = has_calls && tables.dialect.rules().select_list_may_return_sets;
    Some(Lineage {
        columns,
        repeats_no_row: sources.len() == 1 && is_ungrouped && !may_make_rows,
    })
}

/// Every item of the FROM clause, if each is a table.
fn sources<'a>(select: &Select, tables: &'a Tables) -> Option<Vec<NamedTable<'a>>> {
    let mut sources = Vec::new();
    let mut pending: Vec<_> = select.from.iter().collect();
    while let Some(from) = pending.pop() {
        let joined = from.joins.iter().map(|join| &join.relation);
        for factor in joined.chain([&from.relation]) {
            match factor {
                TableFactor::NestedJoin {
                    table_with_joins, ..
                } => pending.push(table_with_joins),
                _ => sources.push(NamedTable::of(factor, tables)?),
            }
        }
    }
    Some(sources)
}

impl<'a> NamedTable<'a> {
    /// Returns `None` for anything but a visible table whose columns keep their names.
    pub fn of(factor: &TableFactor, tables: &'a Tables) -> Option<Self> {
        let TableFactor::Table { name, alias, .. } = factor else {
            return None;
        };
        if alias.iter().any(|alias| !alias.columns.is_empty()) {
            return None;
        }
        let path = parts(name, tables.dialect).ok()?;
        let table = *tables.find_quietly(&path)?.first()?;
        let name = alias.as_ref().map(|alias| &alias.name).or(path.last())?;
        Some(Self {
            name: name.value.clone(),
            table,
        })
    }
}

/// The visible columns that `expr` may be, if it is a column's name.
pub(super) fn columns_meant<'a>(
    expr: &Expr,
    sources: &[NamedTable<'a>],
) -> impl Iterator<Item = (&'a Table, &'a Column)> {
    let path: &[Ident] = match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(path) => path,
        _ => &[],
    };
    sources.iter().filter_map(move |source| {
        let (name, qualifiers) = path.split_last()?;
        let is_named = |qualifier: &Ident| qualifier.value.eq_ignore_ascii_case(&source.name);
        let column = source.table.column(&name.value)?;
        (qualifiers.last().is_none_or(is_named) && !column.hidden).then_some((source.table, column))
    })
}
