//! Builds the relations and the joins of a FROM clause, and the definitions of its views.

use sqlparser::ast::{
    self, BinaryOperator, Ident, JoinConstraint, JoinOperator, ObjectName, TableFactor,
    TableInheritance, TableWithJoins,
};

use super::queries::{Builder, TreeBuilder};
use super::{
    Computation, ExprId, Join, JoinKind, Operation, Output, Query, QueryId, Relation, RelationId,
    ResolvedQuery, Source, TablePart, Unresolved,
};
use crate::sql::catalog::Table;
use crate::sql::guard::bridge::{self, Omissions};
use crate::sql::guard::derived::finds_the_same_tables;
use crate::sql::guard::functions::is_harmless;
use crate::sql::guard::names::{self, NamedSource, Reading, constraint_of};
use crate::sql::guard::scope::alias_of;
use crate::sql::guard::tables::Tables;
use crate::sql::guard::tree::Node;
use crate::sql::guard::{Guard, rewrite};

/// Past these limits, a view's definition is not followed.
const MAX_VIEW_DEPTH: usize = 16;
const MAX_VIEWS: usize = 200;

/// A view's definition, with the views that it names left unresolved.
pub fn resolve_view<'a>(
    view: &'a Table,
    guard: &'a Guard,
    tables: &'a Tables,
) -> Option<ResolvedQuery<'a>> {
    let mut builder = Builder::new(guard, tables);
    builder.depth = MAX_VIEW_DEPTH - 1;
    let root = TreeBuilder::new(
        &mut builder,
        &Reading::default(),
        Omissions::default(),
        None,
    )
    .view_definition(view)?;
    Some(ResolvedQuery {
        root,
        ..builder.resolved
    })
}

impl<'a> TreeBuilder<'_, 'a> {
    pub(super) fn from<'q>(
        &mut self,
        from: impl IntoIterator<Item = &'q TableWithJoins>,
        query: &mut Query<'a>,
    ) {
        let mut joins = Vec::new();
        for tables in from {
            self.joined(tables, query, &mut joins);
        }
        // SQLite lets a condition name tables further to the right.
        for (at, join) in joins.into_iter().enumerate() {
            query.joins[at].conditions = self.join_conditions(join);
        }
    }

    fn joined<'q>(
        &mut self,
        tables: &'q TableWithJoins,
        query: &mut Query<'a>,
        joins: &mut Vec<&'q ast::Join>,
    ) {
        let first = match self.shared.guard.dialect.rules().comma_binds_as_join {
            true => 0,
            false => query.relations.len(),
        };
        self.factor(&tables.relation, query, joins);
        for join in &tables.joins {
            let middle = query.relations.len();
            self.factor(&join.relation, query, joins);
            let is_asof = matches!(join.join_operator, JoinOperator::AsOf { .. });
            query.joins.push(Join {
                kind: JoinKind::of(&join.join_operator),
                left: first..middle,
                right: middle..query.relations.len(),
                conditions: Vec::new(),
                picks_a_match: is_asof || self.omissions.has_picking_join,
            });
            joins.push(join);
        }
    }

    fn join_conditions(&mut self, join: &ast::Join) -> Vec<ExprId> {
        let mut conditions = Vec::new();
        if let Some(JoinConstraint::On(condition)) = constraint_of(&join.join_operator) {
            conditions = self.conditions([condition]);
        }
        if let JoinOperator::AsOf {
            match_condition, ..
        } = &join.join_operator
        {
            conditions.extend(self.conditions([match_condition]));
        }
        let reading = self.reading;
        for pair in reading
            .bindings
            .join_columns
            .get(&Node::of(join))
            .into_iter()
            .flatten()
        {
            let sides = pair.iter().map(|side| self.binding(side)).collect();
            conditions.push(self.add(Operation::Binary(BinaryOperator::Eq), sides));
        }
        conditions
    }

    fn factor<'q>(
        &mut self,
        factor: &'q TableFactor,
        query: &mut Query<'a>,
        joins: &mut Vec<&'q ast::Join>,
    ) {
        let alias = alias_of(factor).map(|alias| &alias.name);
        let mut name = alias;
        let mut part = None;
        let mut is_lateral = false;
        let source = match factor {
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => {
                let first = query.relations.len();
                self.joined(table_with_joins, query, joins);
                let resolved = &mut self.shared.resolved;
                if resolved.tables.dialect.rules().bracketed_join_selects_all {
                    for &relation in &query.relations[first..] {
                        resolved.note_whole_row(relation);
                    }
                }
                if alias.is_none() {
                    return;
                }
                let inputs = self.whole_rows(&query.relations[first..]);
                Source::Computed {
                    kind: Computation::Other,
                    inputs,
                }
            }
            TableFactor::Derived {
                subquery, sample, ..
            } => {
                let (subquery, outer_columns) = self.subquery(subquery);
                is_lateral = !outer_columns.is_empty();
                part = sample.as_ref().map(|_| TablePart::Sample);
                Source::Query(subquery)
            }
            TableFactor::Table {
                name: path,
                args: None,
                ..
            } => {
                let mut words = path.0.iter().filter_map(|part| part.as_ident());
                name = name.or(words.clone().next_back());
                part = part_of(factor);
                match words.next().and_then(|first| self.named_source(first)) {
                    Some(source) => source,
                    None => return,
                }
            }
            TableFactor::Pivot { table, .. } => self.pivot(factor, table),
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                self.function_rows(factor, Some(name))
            }
            TableFactor::TableFunction {
                expr: ast::Expr::Function(call),
                ..
            } => self.function_rows(factor, Some(&call.name)),
            _ => self.function_rows(factor, None),
        };
        let id = self.add_relation(name.map_or("", |name| &name.value), source);
        let relation = &mut self.shared.resolved.relations[id.0];
        relation.part = part;
        relation.is_lateral = is_lateral;
        relation.is_final =
            name.is_some_and(|name| self.omissions.before_final.contains(&name.span.start));
        self.relations.insert(Node::of(factor), id);
        query.relations.push(id);
    }

    /// The source of the table name that starts with this word. Returns `None` for `FROM dual`.
    fn named_source(&mut self, first: &Ident) -> Option<Source<'a>> {
        let reading = self.reading;
        let bindings = &reading.bindings;
        let Some(source) = bindings.sources.get(&first.span.start) else {
            let array = self.binding(&bindings.values.get(&first.span.start)?.binding);
            return Some(Source::Computed {
                kind: Computation::Unnest,
                inputs: vec![array],
            });
        };
        Some(match source {
            NamedSource::Cte(cte) => self
                .ctes
                .get(cte)
                .map_or(Source::Recursive, |&query| Source::Query(query)),
            NamedSource::Unlisted(name) => Source::Unlisted(name.clone()),
            NamedSource::Tables(names) => {
                match self.shared.resolved.tables.table(names.first()?)? {
                    view if view.is_view() => self.view_source(view),
                    table => Source::Table(table),
                }
            }
        })
    }

    /// The query that `TABLE name` and `IN name` stand for.
    pub(super) fn whole_table(&mut self, first: &Ident) -> Query<'a> {
        let mut query = Query {
            has_inexact_outputs: true,
            ..Query::default()
        };
        if let Some(source) = self.named_source(first) {
            let relation = self.add_relation(&first.value, source);
            self.shared.resolved.note_whole_row(relation);
            query.relations.push(relation);
            let value = self.add(Operation::Row(relation), Vec::new());
            query.outputs.push(Output::unnamed(value));
        }
        query
    }

    fn function_rows(&mut self, factor: &TableFactor, function: Option<&ObjectName>) -> Source<'a> {
        let mut inputs = self.expressions_in(factor);
        inputs.extend(self.starred(Node::of(factor)));
        let dialect = self.shared.guard.dialect;
        let is_harmless = |name: &str| {
            let listed = dialect.rules().table_functions.unwrap_or_default();
            listed.contains(&name) || is_harmless(name, dialect)
        };
        let kind = match function
            .map(|name| name.to_string().to_lowercase())
            .as_deref()
        {
            Some("generate_series" | "range" | "numbers") => Computation::Series,
            Some(name) if !is_harmless(name) || self.is_users_function(name) => {
                self.note_function(name);
                Computation::Other
            }
            _ => Computation::Unnest,
        };
        Source::Computed { kind, inputs }
    }

    /// A pivot reads every column of its table, which becomes a subquery of its own here.
    fn pivot(&mut self, pivot: &TableFactor, table: &TableFactor) -> Source<'a> {
        let mut query = Query {
            has_inexact_outputs: true,
            ..Query::default()
        };
        self.factor(table, &mut query, &mut Vec::new());
        let mut values = self.whole_rows(&query.relations);
        let outer_select = std::mem::replace(&mut self.select, usize::MAX);
        for expr in rewrite::pivot_expressions(pivot) {
            values.push(self.expression(expr));
        }
        self.select = outer_select;
        query.outputs = values.into_iter().map(Output::unnamed).collect();
        let query = self.add_query(query);
        let inputs = vec![self.add(Operation::Subquery(query), Vec::new())];
        Source::Computed {
            kind: Computation::Pivot,
            inputs,
        }
    }

    fn whole_rows(&mut self, relations: &[RelationId]) -> Vec<ExprId> {
        let mut rows = Vec::new();
        for &relation in relations {
            self.shared.resolved.note_whole_row(relation);
            rows.push(self.add(Operation::Row(relation), Vec::new()));
        }
        rows
    }

    pub(super) fn view_source(&mut self, view: &'a Table) -> Source<'a> {
        if !self.shared.views.contains_key(&view.name) {
            self.shared.views.insert(&view.name, None);
            let definition = self.view_definition(view);
            self.shared.views.insert(&view.name, definition);
            if definition.is_none() {
                self.shared
                    .resolved
                    .reads
                    .unresolved
                    .insert(Unresolved::View(view.name.clone()));
            }
        }
        let definition = self.shared.views[&view.name].filter(|_| !view.is_filled_by_inserts);
        let query = definition.map(|query| &self.shared.resolved[query]);
        let is_aligned = query.is_some_and(|query| {
            !query.has_inexact_outputs && query.outputs.len() == view.columns.len()
        });
        Source::View {
            view,
            definition,
            is_aligned,
        }
    }

    fn view_definition(&mut self, view: &'a Table) -> Option<QueryId> {
        if self.shared.depth >= MAX_VIEW_DEPTH || self.shared.views.len() > MAX_VIEWS {
            return None;
        }
        let guard = self.shared.guard;
        let tables = self.shared.resolved.tables;
        guard.inspect_view(view, |query, tokens, _| {
            let reading = names::resolve_view(query, tables).ok()?;
            if !finds_the_same_tables(&view.name, &reading, tables) {
                return None;
            }
            let omissions = bridge::omissions(&tokens.pieces, guard.dialect);
            self.shared.depth += 1;
            let mut tree = TreeBuilder::new(self.shared, &reading, omissions, Some(view));
            let definition = tree.query(query);
            tree.note_reads();
            let is_understood = !tree.has_unknown_clause;
            self.shared.depth -= 1;
            is_understood.then_some(definition)
        })
    }

    pub(super) fn add_relation(&mut self, name: &str, source: Source<'a>) -> RelationId {
        let relations = &mut self.shared.resolved.relations;
        relations.push(Relation {
            name: name.to_owned(),
            source,
            is_lateral: false,
            part: None,
            is_final: false,
        });
        RelationId(relations.len() - 1)
    }
}

fn part_of(factor: &TableFactor) -> Option<TablePart> {
    match factor {
        TableFactor::Table {
            sample: Some(_), ..
        } => Some(TablePart::Sample),
        TableFactor::Table {
            version: Some(_), ..
        } => Some(TablePart::EarlierVersion),
        TableFactor::Table {
            inheritance: Some(TableInheritance::Only { .. }),
            ..
        } => Some(TablePart::WithoutChildren),
        TableFactor::Table { partitions, .. } if !partitions.is_empty() => {
            Some(TablePart::Partitions)
        }
        _ => None,
    }
}
