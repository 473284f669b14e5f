//! Resolves the names inside expressions, and hands each subquery back to the resolver.

use std::collections::HashSet;
use std::ops::ControlFlow;

use regex::regex;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, InTarget, ObjectName, Query, TableFactor, Value, Visit,
};

use super::{Binding, COPY_COST, Resolver, Target};
use crate::sql::dialect::Dialect;
use crate::sql::guard::functions::is_harmless;
use crate::sql::guard::path::{as_path, dotted, parts};
use crate::sql::guard::scope::{Meaning, Relation, Scope};
use crate::sql::guard::tables::Tables;
use crate::sql::guard::tree::{Node, Visitor, flow, result, visit, visit_expressions};
use crate::sql::guard::{Refusal, refuse};

impl<'a> Resolver<'a> {
    pub fn expressions(&mut self, node: &impl Visit, scope: &Scope<'_, 'a>) -> Result<(), Refusal> {
        self.without_passing(|resolver| {
            let mut walk = Walk {
                resolver,
                scope,
                subqueries: 0,
                resolved: HashSet::new(),
                parameters: Vec::new(),
            };
            result(visit(node, &mut walk))
        })
    }

    /// Every relation that the `name` before a `*` could mean, innermost first.
    pub(super) fn relations_named<'s>(
        &mut self,
        name: &[Ident],
        scope: &Scope<'s, 'a>,
    ) -> Result<Vec<&'s Relation<'a>>, Refusal> {
        self.spend(scope.width())?;
        self.mark_resolved(name);
        let tables = self.tables;
        if !tables.dialect.rules().dots_enter_structs {
            scope.require_table(name, tables)?;
        }
        let Some(last) = name.last() else {
            return Ok(Vec::new());
        };
        // An engine with unknown scopes may find a table by its own name, even if the table has an
        // alias or is shadowed.
        if !tables.dialect.rules().scopes_are_known && !self.passes_hidden {
            let read = self
                .reading
                .tables
                .iter()
                .filter_map(|own| tables.table(own));
            for table in read.filter(|table| self.reading.may_call(last, table, tables)) {
                Relation::of_tables(&[table], tables.dialect).require_whole()?;
            }
        }
        Ok(scope.relations_named(last, tables))
    }

    pub(super) fn path(&mut self, path: &[Ident], scope: &Scope<'_, 'a>) -> Result<(), Refusal> {
        let tables = self.tables;
        self.spend(scope.width())?;
        self.mark_resolved(path);
        let Some(start) = path.first() else {
            return Ok(());
        };
        let path = without_schema(path, scope, tables)?;
        if let Some(column) = as_dotted_column(path, scope, tables)? {
            let binding = scope.binding(None, &column, tables);
            self.reading.bindings.bind(start, binding, false);
            return Ok(());
        }
        let (qualifier, column) = match path {
            [] => return Ok(()),
            [column] => (None, column),
            // In BigQuery a dot may also step into a struct, so the column comes first or second.
            [first, second, ..] if tables.dialect.rules().dots_enter_structs => {
                if scope.relations_named(first, tables).is_empty() {
                    (None, first)
                } else {
                    (Some(first), second)
                }
            }
            [.., qualifier, column] => {
                scope.require_table(&path[..path.len() - 1], tables)?;
                (Some(qualifier), column)
            }
        };
        if tables.dialect.rules().dots_enter_structs
            && qualifier.is_some()
            && tables.has_hidden_column(&path[0])
        {
            scope.column(None, &path[0], tables)?;
        }
        if let Meaning::Unknown = scope.column(qualifier, column, tables)? {
            return Err(scope.no_such_column(qualifier, column, tables));
        }
        let binding = scope.binding(qualifier, column, tables);
        let enters_a_field = path.last().is_some_and(|last| !std::ptr::eq(last, column));
        self.reading.bindings.bind(start, binding, enters_a_field);
        // On a row that turns out to have no such column, PostgreSQL calls the function of that
        // name with the row.
        let owners = qualifier
            .filter(|_| is_callable(column, tables))
            .map(|name| scope.relations_named(name, tables));
        for owner in owners.unwrap_or_default() {
            let is_declared = owner.columns.find_visible(column, tables).is_some();
            if !is_declared && (owner.has_hidden() || is_unsafe_call(column, tables)) {
                return Err(scope.no_such_column(qualifier, column, tables));
            }
        }
        Ok(())
    }
}

/// Strips the schema from `schema.table.column`, in dialects where a dot may also select a field.
fn without_schema<'p>(
    path: &'p [Ident],
    scope: &Scope<'_, '_>,
    tables: &Tables,
) -> Result<&'p [Ident], Refusal> {
    if !tables.dialect.rules().field_paths_may_start_with_schema {
        return Ok(path);
    }
    for at in 1..path.len().min(3) {
        let relations = scope.relations_named(&path[at], tables);
        let Some(named) = tables
            .find_quietly(&path[..=at])
            .filter(|_| !relations.is_empty())
        else {
            continue;
        };
        if at + 1 == path.len() {
            Relation::of_tables(&named, tables.dialect).require_whole()?;
        } else {
            return Ok(&path[at..]);
        }
    }
    Ok(path)
}

/// ClickHouse keeps the parts of a Nested column as columns, with names such as `visits.page`.
fn as_dotted_column(
    path: &[Ident],
    scope: &Scope<'_, '_>,
    tables: &Tables,
) -> Result<Option<Ident>, Refusal> {
    let [head, part] = path else { return Ok(None) };
    let is_free = tables.dialect.rules().dots_enter_structs
        && scope.relations_named(head, tables).is_empty()
        && !tables.has_hidden_column(head);
    let whole = Ident::with_quote('"', format!("{}.{}", head.value, part.value));
    let is_a_column = is_free && matches!(scope.column(None, &whole, tables)?, Meaning::Allowed);
    Ok(is_a_column.then_some(whole))
}

fn is_callable(word: &Ident, tables: &Tables) -> bool {
    let word = word.value.to_lowercase();
    tables.dialect.rules().dots_call_functions
        && (tables.catalog.routines.contains(&word) || tables.catalog.builtins.contains(&word))
}

/// Whether PostgreSQL could take `value.word` for a call to a function that is not harmless.
fn is_unsafe_call(word: &Ident, tables: &Tables) -> bool {
    let name = word.value.to_lowercase();
    is_callable(word, tables)
        && (tables.catalog.routines.contains(&name) || !is_harmless(&name, tables.dialect))
}

/// The state of one walk over an expression, within one scope.
struct Walk<'w, 's, 'a> {
    resolver: &'w mut Resolver<'a>,
    scope: &'w Scope<'s, 'a>,
    /// How deep the walk is inside subqueries, which have been resolved in their own scope.
    subqueries: usize,
    /// The addresses of nodes still to be visited that were already resolved along with their
    /// parent.
    resolved: HashSet<*const Expr>,
    /// The parameters of the lambdas that the walk is inside.
    parameters: Vec<Ident>,
}

impl Visitor for Walk<'_, '_, '_> {
    type Break = Refusal;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Refusal> {
        self.subqueries += 1;
        flow(if self.subqueries == 1 {
            self.resolver.query(query, self.scope).map(drop)
        } else {
            Ok(())
        })
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Refusal> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Refusal> {
        flow(match factor {
            _ if self.subqueries > 0 => Ok(()),
            TableFactor::Table {
                args, with_hints, ..
            } => {
                self.resolved
                    .extend(with_hints.iter().map(std::ptr::from_ref));
                args.as_ref()
                    .map_or(Ok(()), |args| self.arguments(&args.args, Node::of(factor)))
            }
            TableFactor::Function { args, .. } => self.arguments(args, Node::of(factor)),
            _ => Ok(()),
        })
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Refusal> {
        if self.subqueries > 0 {
            return ControlFlow::Continue(());
        }
        if self.resolved.contains(&std::ptr::from_ref(expr)) {
            return flow(self.resolver.spend(self.scope.width()));
        }
        flow(self.expr(expr))
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Refusal> {
        if let (0, Expr::Lambda(lambda)) = (self.subqueries, expr) {
            self.parameters
                .truncate(self.parameters.len() - lambda.params.len());
        }
        ControlFlow::Continue(())
    }
}

impl Walk<'_, '_, '_> {
    fn expr(&mut self, expr: &Expr) -> Result<(), Refusal> {
        let dialect = self.resolver.tables.dialect;
        if dialect.rules().unknown_quoted_name_is_string {
            self.find_strings(expr)?;
        }
        match expr {
            Expr::Identifier(name)
                if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default") =>
            {
                Ok(())
            }
            Expr::Identifier(name) => self.path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => self.path(path),
            // DuckDB reads `c -> 'email'` as a step into JSON, so a parameter may be a value too.
            Expr::Lambda(lambda) => {
                let mut names = lambda.params.iter().map(|own| &own.name);
                self.parameters.extend(names.clone().cloned());
                names.try_for_each(|name| self.path(std::slice::from_ref(name)))
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.field_access(root, access_chain)
            }
            Expr::Function(call) => self.call(call, Node::of(expr)),
            Expr::QualifiedWildcard(name, _) => self.whole_rows(name, Node::of(expr)),
            Expr::Wildcard(_) => self.read_whole(self.scope.relations, Node::of(expr)),
            Expr::MatchAgainst { columns, .. } => columns
                .iter()
                .try_for_each(|name| self.resolver.path(&parts(name, dialect)?, self.scope)),
            Expr::In {
                target: InTarget::Table { name, args: None },
                ..
            } => self
                .resolver
                .named_relation(&parts(name, dialect)?)?
                .require_whole(),
            // sqlparser reads `_name 'alias'` as a character set and a string; only MySQL has
            // those.
            Expr::Prefixed { prefix, .. }
                if !dialect.rules().has_charset_prefixes
                    || self.resolver.tables.has_hidden_column(prefix) =>
            {
                refuse!("{prefix} is followed by a string; put AS between a column and its alias.")
            }
            // sqlparser reads `date 'alias'` as a typed value, but SQLite and SQL Server do not.
            Expr::TypedString(typed) => {
                let word = Ident::new(typed.data_type.to_string());
                self.resolver.spend(self.scope.width())?;
                self.scope
                    .column(None, &word, self.resolver.tables)
                    .map(drop)
                    .or_else(|refusal| match dialect {
                        Dialect::Postgres | Dialect::Bigquery => Ok(()),
                        Dialect::Mysql
                            if ["DATE", "TIME", "TIMESTAMP"].contains(&word.value.as_str()) =>
                        {
                            Ok(())
                        }
                        Dialect::Sqlite
                        | Dialect::Mysql
                        | Dialect::Tsql
                        | Dialect::Duckdb
                        | Dialect::Clickhouse
                        | Dialect::Trino
                        | Dialect::Snowflake => Err(refusal),
                    })
            }
            _ => Ok(()),
        }
    }

    /// A lambda's parameter is known in its body, but shadows nothing.
    fn path(&mut self, path: &[Ident]) -> Result<(), Refusal> {
        let tables = self.resolver.tables;
        self.resolver.spend(self.parameters.len())?;
        let is_meant = |own: &&Ident| {
            path.first()
                .is_some_and(|first| tables.names(first, &tables.fold(own)))
        };
        let Some(parameter) = self.parameters.iter().find(is_meant) else {
            return self.resolver.path(path, self.scope);
        };
        self.resolver.spend(self.scope.width())?;
        self.scope.column(None, parameter, tables)?;
        let same_named = self.scope.binding(None, parameter, tables);
        let binding = Binding::Candidates(same_named.targets().to_vec());
        self.resolver.reading.bindings.bind(&path[0], binding, true);
        Ok(())
    }

    fn call(&mut self, call: &Function, node: Node) -> Result<(), Refusal> {
        if let FunctionArguments::List(parameters) = &call.parameters {
            self.arguments(&parameters.args, node)?;
        }
        let FunctionArguments::List(list) = &call.args else {
            return Ok(());
        };
        let name = call.name.to_string().to_lowercase();
        for (at, argument) in list.args.iter().enumerate() {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(word @ Expr::Identifier(ident))) =
                argument
                && takes_word(&name, at, self.resolver.tables.dialect)
                && ident.quote_style.is_none()
                && (self
                    .resolver
                    .tables
                    .dialect
                    .rules()
                    .unit_words_are_never_columns
                    || !self.resolver.tables.has_hidden_column(ident))
            {
                self.resolved.insert(word);
            }
        }
        if ["count", "count_big"].contains(&name.as_str())
            && list.duplicate_treatment.is_none()
            && matches!(
                &list.args[..],
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            )
        {
            return Ok(());
        }
        self.arguments(&list.args, node)
    }

    fn arguments(&mut self, arguments: &[FunctionArg], call: Node) -> Result<(), Refusal> {
        for argument in arguments {
            if let FunctionArg::ExprNamed {
                name: name @ Expr::Identifier(word),
                operator,
                ..
            } = argument
                && matches!(operator.to_string().as_str(), "=>" | ":=")
            {
                self.resolver.mark_resolved([word]);
                self.resolved.insert(name);
            }
            let (FunctionArg::Named { arg, .. }
            | FunctionArg::ExprNamed { arg, .. }
            | FunctionArg::Unnamed(arg)) = argument;
            if let FunctionArg::Named { name, operator, .. } = argument
                && !matches!(operator.to_string().as_str(), "=>" | ":=")
            {
                self.resolver.path(std::slice::from_ref(name), self.scope)?;
            }
            match arg {
                FunctionArgExpr::Expr(_) => {}
                FunctionArgExpr::QualifiedWildcard(name) => self.whole_rows(name, call)?,
                FunctionArgExpr::Wildcard | FunctionArgExpr::WildcardWithOptions(_) => {
                    self.read_whole(self.scope.relations, call)?;
                }
            }
        }
        Ok(())
    }

    fn whole_rows(&mut self, name: &ObjectName, reader: Node) -> Result<(), Refusal> {
        let path = parts(name, self.resolver.tables.dialect)?;
        let found = self.resolver.relations_named(&path, self.scope)?;
        if found.is_empty() {
            refuse!(
                "{} is not a table of this query; name one from its FROM clause.",
                dotted(&path)
            );
        }
        self.read_whole(found, reader)
    }

    fn read_whole<'r>(
        &mut self,
        relations: impl IntoIterator<Item = &'r Relation<'r>>,
        reader: Node,
    ) -> Result<(), Refusal> {
        let bindings = &mut self.resolver.reading.bindings;
        for relation in relations {
            relation.require_whole()?;
            bindings
                .starred
                .entry(reader)
                .or_default()
                .push(relation.node);
            bindings.used.push(Target::Row(relation.node));
        }
        Ok(())
    }

    /// Resolves `t.column[1].field`, `(value).field`, and SQLite's `t.'column'`.
    fn field_access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<(), Refusal> {
        let tables = self.resolver.tables;
        let mut path: Vec<Ident> = word_of(root).into_iter().collect();
        let mut in_path = !path.is_empty();
        if in_path {
            self.resolved.insert(root);
        }
        for step in chain {
            let AccessExpr::Dot(field) = step else {
                in_path = false;
                continue;
            };
            let Some(word) = word_of(field) else {
                refuse!("`.{field}` is not a column or a field; write it plainly.")
            };
            self.resolved.insert(field);
            if in_path {
                path.push(word);
            } else if !tables.dialect.rules().dots_enter_structs
                && (!tables.dialect.rules().dots_call_functions || is_unsafe_call(&word, tables))
            {
                refuse!(
                    "{word} is not a field of a composite type; call functions as function(value)."
                );
            }
        }
        self.path(&path)
    }

    /// Marks each double-quoted word that is no column, but is compared with one, as a string.
    fn find_strings(&mut self, expr: &Expr) -> Result<(), Refusal> {
        use BinaryOperator as Op;
        let (subject, others): (&Expr, Vec<&Expr>) = match expr {
            Expr::BinaryOp {
                left,
                op:
                    Op::Eq
                    | Op::NotEq
                    | Op::Lt
                    | Op::LtEq
                    | Op::Gt
                    | Op::GtEq
                    | Op::Is
                    | Op::IsNot
                    | Op::Glob
                    | Op::Match
                    | Op::Regexp,
                right,
            }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => {
                if self.is_unresolved_word(left) {
                    (right, vec![left])
                } else {
                    (left, vec![right])
                }
            }
            Expr::Like { expr, pattern, .. } | Expr::RLike { expr, pattern, .. } => {
                (expr, vec![pattern])
            }
            Expr::Between {
                expr, low, high, ..
            } => (expr, vec![low, high]),
            Expr::In {
                expr,
                target: InTarget::List(list),
                ..
            } => (expr, list.iter().collect()),
            Expr::Case {
                operand: Some(operand),
                conditions,
                ..
            } => (
                operand,
                conditions.iter().map(|when| &when.condition).collect(),
            ),
            _ => return Ok(()),
        };
        let mut words = Vec::new();
        for mut other in others {
            while let Expr::Nested(inner) | Expr::Collate { expr: inner, .. } = other {
                other = inner;
            }
            if let Expr::Identifier(word) = other {
                self.resolver.spend(self.scope.width())?;
                words.extend(self.is_unresolved_word(other).then_some((word, other)));
            }
        }
        if !words.is_empty() && self.reads_a_column(subject)? {
            for (word, expr) in words {
                self.resolver.reading.strings.push(word.span);
                self.resolver.mark_resolved([word]);
                self.resolved.insert(expr);
            }
        }
        Ok(())
    }

    fn is_unresolved_word(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Identifier(word) if word.quote_style == Some('"')
            && matches!(self.scope.column(None, word, self.resolver.tables), Ok(Meaning::Unknown)))
    }

    fn reads_a_column(&mut self, expr: &Expr) -> Result<bool, Refusal> {
        let mut visited = 0;
        let search = visit_expressions(expr, |expr| {
            visited += 1;
            let is_column = as_path(expr).is_some() && !self.is_unresolved_word(expr);
            if is_column {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        self.resolver
            .spend(visited * (COPY_COST + self.scope.width()))?;
        Ok(search.is_break())
    }
}

fn word_of(expr: &Expr) -> Option<Ident> {
    match expr {
        Expr::Identifier(word) => Some(word.clone()),
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(word) | Value::DoubleQuotedString(word) => {
                Some(Ident::with_quote('\'', word))
            }
            _ => None,
        },
        _ => None,
    }
}

/// Whether the function's argument at this position is a bare word such as `DAY`, not a column.
fn takes_word(function: &str, position: usize, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Mysql => {
            position == 0 && ["timestampadd", "timestampdiff", "get_format"].contains(&function)
        }
        Dialect::Tsql => {
            position == 0 && function.starts_with("date") && !function.ends_with("fromparts")
        }
        Dialect::Postgres | Dialect::Trino => position == 1 && function == "normalize",
        Dialect::Clickhouse => {
            position == 0 && regex!(r"^(?:date|timestamp)_?(?:add|sub|diff)$").is_match(function)
        }
        Dialect::Snowflake => match position {
            0 => regex!(r"^(?:(?:date|time|timestamp)(?:add|diff)|date_(?:part|trunc))$")
                .is_match(function),
            _ => position == 1 && function == "last_day",
        },
        Dialect::Bigquery => match position {
            0 => function == "week",
            1 => {
                function.ends_with("_trunc")
                    || function == "last_day"
                    || function.starts_with("normalize")
            }
            _ => function.ends_with("_diff"),
        },
        Dialect::Sqlite | Dialect::Duckdb => false,
    }
}
