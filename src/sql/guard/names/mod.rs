//! Resolves every table and column that a query names, and refuses any that is hidden or unknown.
//!
//! Unknown names are refused as well, because an engine may give them a meaning of its own: SQLite
//! reads `"word"` as a string, and PostgreSQL reads `row.word` as a function call.

mod bindings;
mod expressions;
mod from;
mod joins;
mod named_values;
mod select_list;

use std::collections::{BTreeSet, HashSet};

use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, LimitClause, OrderByExpr, OrderByKind, Query, Select,
    SelectItem, SetExpr, SetOperator, SetQuantifier, TableAlias, With,
};
use sqlparser::tokenizer::{Location, Span};

pub use self::bindings::{Binding, Bindings, NamedSource, Target};
pub use self::joins::{JoinKind, Side, constraint_of, joins_an_array};
use super::path::{as_path, table_path};
use super::rewrite::{is_named_value, named_value};
use super::rules::AliasShadowing;
use super::scope::{Columns, Field, Origin, Preference, Scope, Visibility};
use super::tables::Tables;
use super::tree::Node;
use super::{Refusal, refuse};
use crate::sql::catalog::TableName;

/// How many comparisons of names one statement may need. Copying a column counts as [`COPY_COST`].
const MAX_WORK: usize = 20_000_000;
const COPY_COST: usize = 50;
/// A location after every word of any statement.
const NOWHERE: Location = Location {
    line: u64::MAX,
    column: 0,
};

/// What resolving a statement's names has found.
#[derive(Default)]
pub struct Reading {
    pub tables: BTreeSet<TableName>,
    /// Double-quoted words that SQLite would read as strings.
    pub strings: Vec<Span>,
    pub bindings: Bindings,
    /// The start of each word that the resolver has accounted for.
    pub resolved: HashSet<Location>,
    /// The start of each name of a hidden column that a view selects unchanged.
    pub passed_on: HashSet<Location>,
    /// How many parts each name of a table has.
    pub table_name_lengths: BTreeSet<usize>,
    /// The name of every item of every FROM clause.
    pub relation_names: Vec<String>,
    pub table_aliases: Vec<(TableName, String)>,
    /// Each unqualified name in a FROM clause, with its table, or `None` if it names a CTE.
    pub bare_sources: Vec<(Ident, Option<TableName>)>,
}

pub fn resolve(query: &Query, tables: &Tables) -> Result<Reading, Refusal> {
    let mut resolver = Resolver::new(tables);
    resolver.query(query, &Scope::default())?;
    Ok(resolver.reading)
}

/// Resolves a view's definition, in which a plain SELECT may select a hidden column under its own
/// name. The column then stays hidden in that SELECT's result. Returns the view's columns too.
/// With `reads_unlisted`, it may also read tables that are not in the catalog.
pub fn resolve_passing_hidden(
    query: &Query,
    tables: &Tables,
    reads_unlisted: bool,
) -> Result<(Reading, Columns), Refusal> {
    let mut resolver = Resolver::new(tables);
    resolver.passes_hidden = true;
    resolver.reads_unlisted = reads_unlisted;
    let columns = resolver.query(query, &Scope::default())?;
    Ok((resolver.reading, columns))
}

/// Resolves a view's definition to learn what it reads, which may be hidden, or outside the
/// catalog.
pub fn resolve_view(query: &Query, tables: &Tables) -> Result<Reading, Refusal> {
    let mut resolver = Resolver::new(tables);
    resolver.reads_hidden = true;
    resolver.reads_unlisted = true;
    resolver.query(query, &Scope::default())?;
    Ok(resolver.reading)
}

/// Follows a statement from scope to scope, as the engine would.
pub struct Resolver<'a> {
    tables: &'a Tables,
    /// The CTEs in scope, innermost last.
    ctes: Vec<Cte>,
    /// How many of `ctes` lie outside the WITH clause that is being resolved.
    outer_ctes: usize,
    /// How many of `ctes` lie outside the innermost query that has a WITH clause.
    ctes_of_outer_queries: usize,
    /// The names in the current union's ORDER BY, if the engine tries them on each arm.
    order_names: Vec<Vec<Ident>>,
    work: usize,
    /// See [`resolve_passing_hidden`]. It is off wherever columns are used by position.
    passes_hidden: bool,
    reads_unlisted: bool,
    /// See [`resolve_view`]. It is never on for SQL that is being judged.
    reads_hidden: bool,
    pub reading: Reading,
}

/// A query that a WITH clause has named.
struct Cte {
    node: Node,
    name: String,
    /// `None` until the CTE's first SELECT has been resolved.
    columns: Option<Columns>,
    /// While the CTE is being defined, the location before which its name may mean a table instead.
    in_reach_from: Option<Location>,
}

impl<'a> Resolver<'a> {
    pub fn new(tables: &'a Tables) -> Self {
        Self {
            tables,
            ctes: Vec::new(),
            outer_ctes: 0,
            ctes_of_outer_queries: 0,
            order_names: Vec::new(),
            work: 0,
            passes_hidden: false,
            reads_unlisted: false,
            reads_hidden: false,
            reading: Reading::default(),
        }
    }

    /// Counts work before it is done, so that no short text can keep the guard busy for long.
    fn spend(&mut self, work: usize) -> Result<(), Refusal> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK {
            refuse!(
                "The query joins too many tables and columns to be checked; use fewer, or split \
                 it up."
            );
        }
        Ok(())
    }

    /// Notes that these words have been accounted for, so that the check for unresolved words lets
    /// them pass.
    pub fn mark_resolved<'w>(&mut self, words: impl IntoIterator<Item = &'w Ident>) {
        self.reading
            .resolved
            .extend(words.into_iter().map(|word| word.span.start));
    }

    /// Resolves a part in which no hidden column may be selected.
    fn without_passing<T>(&mut self, resolve: impl FnOnce(&mut Self) -> T) -> T {
        let passed = std::mem::take(&mut self.passes_hidden);
        let outcome = resolve(self);
        self.passes_hidden = passed;
        outcome
    }

    fn mark_alias_resolved(&mut self, alias: &TableAlias) {
        self.mark_resolved([&alias.name]);
        self.mark_resolved(alias.columns.iter().map(|column| &column.name));
    }

    /// Resolves a query, and returns the columns of its result.
    pub fn query(&mut self, query: &Query, scope: &Scope<'_, 'a>) -> Result<Columns, Refusal> {
        let ctes_in_reach = self.ctes.len();
        let enclosing = self.ctes_of_outer_queries;
        let mut values = Vec::new();
        if let Some(with) = &query.with {
            self.ctes_of_outer_queries = ctes_in_reach;
            values = self.with(with, scope)?;
            let mut named = with.cte_tables.iter().filter_map(named_value);
            if query.body.as_select().is_none() && named.nth(values.len()).is_some() {
                refuse!("A value that reads a column can be named only before a plain SELECT.");
            }
        }
        let with_values = scope.with_values(&values);
        let scope = with_values.as_ref().unwrap_or(scope);
        let columns = match &*query.body {
            SetExpr::Select(select) => self.select(select, Some(query), scope)?,
            body => {
                let order_names = self.order_names_of(query);
                let outer_names = std::mem::replace(&mut self.order_names, order_names);
                let columns = self.without_passing(|own| own.body(body, scope))?;
                self.order_names = outer_names;
                self.compound_order(query, &columns, scope)?;
                columns
            }
        };
        match &query.limit_clause {
            // The keys of LIMIT BY belong to the SELECT, and have been resolved with it.
            Some(LimitClause::LimitOffset { limit, offset, .. })
                if matches!(*query.body, SetExpr::Select(_)) =>
            {
                self.expressions(limit, scope)?;
                self.expressions(offset, scope)?;
            }
            clause => self.expressions(clause, scope)?,
        }
        self.expressions(&query.fetch, scope)?;
        self.ctes.truncate(ctes_in_reach);
        self.ctes_of_outer_queries = enclosing;
        Ok(columns)
    }

    /// Brings the CTEs into scope, and returns the names of the `WITH value AS name` items that
    /// read no row.
    fn with(&mut self, with: &With, scope: &Scope<'_, 'a>) -> Result<Vec<Field>, Refusal> {
        let dialect = self.tables.dialect;
        let scope = Scope {
            floats: dialect.rules().ctes_resolve_where_used,
            ..scope.inside(&[])
        };
        // SQLite and SQL Server have no use for the word RECURSIVE: there a CTE always sees itself.
        let sees_itself = with.recursive || dialect.rules().ctes_always_see_themselves;
        let first = self.ctes.len();
        let enclosing = std::mem::replace(&mut self.outer_ctes, first);
        let pending = |cte: &sqlparser::ast::Cte| Cte {
            node: Node::of(cte),
            name: self.tables.fold(&cte.alias.name),
            columns: None,
            in_reach_from: None,
        };
        let queries = with.cte_tables.iter().filter(|cte| !is_named_value(cte));
        let mut unseen: Vec<Cte> = queries.map(pending).rev().collect();
        while sees_itself && let Some(cte) = unseen.pop() {
            self.ctes.push(cte);
        }
        let mut values = Vec::new();
        let mut at = 0;
        for cte in &with.cte_tables {
            let scope = Scope {
                aliases: &values,
                ..scope
            };
            if is_named_value(cte) {
                let name = self.constant_value(cte, &scope)?;
                values.extend(name);
                continue;
            }
            self.mark_alias_resolved(&cte.alias);
            if sees_itself && let SetExpr::SetOperation { left, .. } = &*cte.query.body {
                let mut anchor = &**left;
                while let SetExpr::SetOperation { left, .. } = anchor {
                    anchor = left;
                }
                // The recursive arm needs the column names, which the first arm gives.
                let mut columns = if cte.alias.columns.is_empty() {
                    self.anchor_columns(anchor)
                } else {
                    Columns::default()
                };
                columns.rename(&cte.alias, self.tables);
                self.ctes[first + at].columns = Some(columns);
                if !dialect.rules().scopes_are_known {
                    self.ctes[first + at].in_reach_from = Some(recursive_arm(&cte.query));
                }
            }
            let mut columns = if cte.alias.columns.is_empty() {
                self.query(&cte.query, &scope)?
            } else {
                self.without_passing(|own| own.query(&cte.query, &scope))?
            };
            columns.rename(&cte.alias, self.tables);
            self.ctes.extend(unseen.pop());
            self.ctes[first + at].columns = Some(columns);
            self.ctes[first + at].in_reach_from = None;
            at += 1;
        }
        self.outer_ctes = enclosing;
        Ok(values)
    }

    fn anchor_columns(&self, anchor: &SetExpr) -> Columns {
        let SetExpr::Select(select) = anchor else {
            return Columns::open();
        };
        let mut columns = Columns::default();
        for item in &select.projection {
            match self.output_name(item) {
                Some(field) => columns.known.push(field),
                None => {
                    columns.open |= matches!(
                        item,
                        SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
                    )
                }
            }
        }
        columns
    }

    fn body(&mut self, body: &SetExpr, scope: &Scope<'_, 'a>) -> Result<Columns, Refusal> {
        match body {
            SetExpr::Select(select) => self.select(select, None, scope),
            SetExpr::Query(query) => self.query(query, scope),
            SetExpr::SetOperation { left, right, .. } => {
                let columns = self.body(left, scope)?;
                self.body(right, scope)?;
                Ok(columns)
            }
            SetExpr::Values(values) => {
                self.expressions(values, scope)?;
                let width = values.rows.first().map_or(0, |row| row.content.len());
                Ok(Columns::guessed((0..width).flat_map(|n| {
                    [format!("column{}", n + 1), format!("column_{n}")]
                })))
            }
            SetExpr::Table(table) => {
                let relation = self.named_relation(&table_path(table))?;
                relation.require_whole()?;
                let mut columns = relation.columns;
                columns.forget_origins();
                Ok(columns)
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                refuse!("A query may not hold a write; write a plain SELECT.")
            }
        }
    }

    fn order_names_of(&self, query: &Query) -> Vec<Vec<Ident>> {
        if !self.tables.dialect.rules().compound_order_matches_arms {
            return Vec::new();
        }
        let names = order_terms(query)
            .iter()
            .filter_map(|term| as_path(&term.expr));
        names.map(<[Ident]>::to_vec).collect()
    }

    /// Notes the columns that a union's ORDER BY could name in this arm. SQLite counts such a
    /// column as read, though it takes no value from it.
    fn try_order_names(&mut self, arm: &Scope<'_, 'a>) -> Result<(), Refusal> {
        self.spend(self.order_names.len() * arm.width())?;
        for (column, qualifiers) in self.order_names.iter().filter_map(|path| path.split_last()) {
            let binding = arm.binding(qualifiers.last(), column, self.tables);
            self.reading
                .bindings
                .used
                .extend_from_slice(binding.targets());
        }
        Ok(())
    }

    /// Resolves the ORDER BY of a union, or of a bracketed query.
    fn compound_order(
        &mut self,
        query: &Query,
        columns: &Columns,
        scope: &Scope<'_, 'a>,
    ) -> Result<(), Refusal> {
        for term in order_terms(query) {
            self.expressions(&term.with_fill, scope)?;
            match &*query.body {
                _ if self.resolve_output_name(&term.expr, columns)? => {}
                // An engine moves this ORDER BY inside the brackets, where it sees the tables.
                SetExpr::Query(_) if !matches!(term.expr, Expr::Value(_)) => {
                    refuse!(
                        "An ORDER BY outside brackets may name only the result's columns; move it \
                         inside."
                    )
                }
                // SQLite matches the term against each arm's own select list.
                body if self.tables.dialect.rules().compound_order_matches_arms
                    && is_selected(&term.expr, body) =>
                {
                    self.mark_resolved(as_path(&term.expr).unwrap_or_default());
                }
                _ => self.expressions(
                    &term.expr,
                    &Scope {
                        aliases: &columns.known,
                        ..scope.inside(&[])
                    },
                )?,
            }
        }
        Ok(())
    }

    /// `ending` is the query whose ORDER BY and LIMIT belong to this SELECT, if there is one.
    fn select(
        &mut self,
        select: &Select,
        ending: Option<&Query>,
        outer: &Scope<'_, 'a>,
    ) -> Result<Columns, Refusal> {
        let relations = self.from(&select.from, outer)?;
        let mut values = Vec::new();
        if let Some(query) = ending {
            values = self.row_values(query, &outer.inside(&relations))?;
        }
        let with_values = outer.with_values(&values);
        let outer = with_values.as_ref().unwrap_or(outer);
        let (in_where, in_group_by) = match self.tables.dialect.rules().aliases_shadow_columns {
            AliasShadowing::Never => (Preference::Column, Preference::Column),
            AliasShadowing::InGroupBy => (Preference::Column, Preference::Alias),
            AliasShadowing::Everywhere => (Preference::Alias, Preference::Alias),
        };
        let scope = Scope {
            shadows: true,
            prefers: in_where,
            ..outer.inside(&relations)
        };
        if ending.is_none() {
            self.try_order_names(&scope)?;
        }
        let items = select.projection.iter();
        let aliases = Vec::from_iter(items.filter_map(|item| self.output_name(item)));
        let columns = if self.passes_hidden && !is_plain(select, ending) {
            self.without_passing(|own| own.projection(select, &aliases, &scope))?
        } else {
            self.projection(select, &aliases, &scope)?
        };
        if self.passes_hidden && repeats_a_hidden_name(&columns) {
            refuse!("An engine renames the second column of a name, so it would not stay hidden.");
        }

        let scope = Scope {
            aliases: &aliases,
            ..scope
        };
        self.expressions(&select.prewhere, &scope)?;
        self.expressions(&select.selection, &scope)?;
        if let GroupByExpr::Expressions(keys, _) = &select.group_by {
            let scope = Scope {
                prefers: in_group_by,
                ..scope
            };
            self.expressions(keys, &scope)?;
        }
        // MySQL's HAVING, for one, skips columns that are not selected and looks further out.
        let scope = Scope {
            shadows: false,
            prefers: Preference::Either,
            ..scope
        };
        let (GroupByExpr::Expressions(_, modifiers) | GroupByExpr::All(modifiers)) =
            &select.group_by;
        self.expressions(modifiers, &scope)?;
        self.expressions(&select.distinct, &scope)?;
        self.expressions(&select.top, &scope)?;
        self.expressions(&select.having, &scope)?;
        self.expressions(&select.named_window, &scope)?;
        self.expressions(&select.qualify, &scope)?;
        let scope = Scope {
            shadows: self.tables.dialect.rules().order_by_prefers_aliases,
            ..scope
        };
        for term in ending.into_iter().flat_map(order_terms) {
            self.expressions(&term.with_fill, &scope)?;
            if !self.resolve_output_name(&term.expr, &columns)? {
                self.expressions(term, &scope)?;
            }
        }
        if let Some(LimitClause::LimitOffset { limit_by, .. }) =
            ending.and_then(|query| query.limit_clause.as_ref())
        {
            self.expressions(limit_by, &scope)?;
        }
        // Charge now for the later work of finding how the relations are joined.
        self.spend(relations.len().saturating_pow(3))?;
        Ok(columns)
    }

    /// Every engine reads a bare name in ORDER BY as the result's column, if there is one.
    fn resolve_output_name(&mut self, expr: &Expr, columns: &Columns) -> Result<bool, Refusal> {
        let Expr::Identifier(name) = expr else {
            return Ok(false);
        };
        self.spend(columns.known.len())?;
        let Some(field) = columns.find_visible(name, self.tables) else {
            return Ok(false);
        };
        self.mark_resolved([name]);
        if let Origin::Place(place) = field.origin {
            let binding = Binding::Exact(Target::Output(place));
            self.reading.bindings.bind(name, binding, false);
        }
        Ok(true)
    }
}

/// `ORDER BY ALL` has no terms.
fn order_terms(query: &Query) -> &[OrderByExpr] {
    match query.order_by.as_ref().map(|order_by| &order_by.kind) {
        Some(OrderByKind::Expressions(terms)) => terms,
        Some(OrderByKind::All(_)) | None => &[],
    }
}

/// Whether nothing in a SELECT compares its columns as a whole, or can name one by its position.
fn is_plain(select: &Select, ending: Option<&Query>) -> bool {
    let is_a_name = |expr: &Expr| as_path(expr).is_some();
    let Some(ending) = ending else {
        return false;
    };
    let groups_by_name =
        matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.iter().all(is_a_name));
    let sorts_by_name = ending
        .order_by
        .as_ref()
        .is_none_or(|order| match &order.kind {
            OrderByKind::Expressions(terms) => terms.iter().all(|term| is_a_name(&term.expr)),
            OrderByKind::All(_) => false,
        });
    let has_limit_by = matches!(
        &ending.limit_clause,
        Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty()
    );
    let compares_by_name = match &select.distinct {
        Some(Distinct::On(keys)) => keys.iter().all(is_a_name),
        distinct => distinct.is_none(),
    };
    let is_of_columns = select.value_table_mode.is_none();
    groups_by_name && sorts_by_name && compares_by_name && is_of_columns && !has_limit_by
}

fn repeats_a_hidden_name(columns: &Columns) -> bool {
    let fields = || columns.known.iter();
    let mut hidden = fields().filter(|field| field.visibility == Visibility::Hidden);
    hidden.any(|field| {
        let same_named = fields().filter(|other| other.name.eq_ignore_ascii_case(&field.name));
        same_named.count() > 1
    })
}

fn is_selected(expr: &Expr, body: &SetExpr) -> bool {
    let is_named = |alias: &Ident| matches!(expr, Expr::Identifier(name) if name == alias);
    let selects_it = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias {
            expr: selected,
            alias,
        } => selected == expr || is_named(alias),
        SelectItem::UnnamedExpr(selected) => selected == expr,
        _ => false,
    };
    match body {
        SetExpr::Select(select) => select.projection.iter().any(selects_it),
        SetExpr::SetOperation { left, right, .. } => {
            is_selected(expr, left) || is_selected(expr, right)
        }
        _ => false,
    }
}

/// Where the last arm of a plain UNION starts. Only there does every engine let a CTE see itself.
fn recursive_arm(query: &Query) -> Location {
    match &*query.body {
        SetExpr::SetOperation {
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::None | SetQuantifier::All | SetQuantifier::Distinct,
            right,
            ..
        } if query.order_by.is_none() && query.limit_clause.is_none() => {
            let mut arm = &**right;
            while let SetExpr::Query(inner) = arm {
                arm = &inner.body;
            }
            arm.as_select()
                .map_or(NOWHERE, |select| select.select_token.0.span.start)
        }
        _ => NOWHERE,
    }
}
