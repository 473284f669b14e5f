//! Turns a FROM clause into the relations that the rest of the query can see.

use sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, JsonTableColumn, ObjectName, TableAlias,
    TableFactor, TableWithJoins,
};

use super::{COPY_COST, NamedSource, Resolver, constraint_of, joins_an_array};
use crate::sql::dialect::Dialect;
use crate::sql::guard::path::parts;
use crate::sql::guard::rewrite::pivot_expressions;
use crate::sql::guard::scope::{
    Columns, Meaning, Relation, Scope, Visibility, alias_of, count_columns,
};
use crate::sql::guard::tree::Node;
use crate::sql::guard::{Refusal, refuse};

/// The parts of a FROM clause that hold expressions. SQLite lets those name tables further to the
/// right, so they are resolved once every relation is known.
#[derive(Default)]
struct Deferred<'q> {
    factors: Vec<&'q TableFactor>,
    joins: Vec<&'q JoinOperator>,
}

impl<'a> Resolver<'a> {
    /// Resolves a FROM clause, join conditions included, and returns its relations.
    pub fn from<'q>(
        &mut self,
        from: impl IntoIterator<Item = &'q TableWithJoins>,
        outer: &Scope<'_, 'a>,
    ) -> Result<Vec<Relation<'a>>, Refusal> {
        let mut relations = Vec::new();
        let mut deferred = Deferred::default();
        for tables in from {
            self.joined(tables, &mut relations, &mut deferred, outer)?;
        }
        let scope = outer.inside(&relations);
        for factor in deferred.factors {
            self.expressions(factor, &scope)?;
        }
        for join in deferred.joins {
            self.expressions(join, &scope)?;
            if let Some(JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _)) =
                constraint_of(join)
            {
                for name in names {
                    let name = parts(name, self.tables.dialect)?;
                    self.path(&name, &scope)?;
                    self.refuse_unseen(&name, &relations)?;
                }
            }
        }
        Ok(relations)
    }

    fn joined<'q>(
        &mut self,
        tables: &'q TableWithJoins,
        relations: &mut Vec<Relation<'a>>,
        deferred: &mut Deferred<'q>,
        outer: &Scope<'_, 'a>,
    ) -> Result<(), Refusal> {
        let first = relations.len();
        self.factor(&tables.relation, relations, deferred, outer)?;
        for join in &tables.joins {
            let left = relations.len();
            if joins_an_array(&join.join_operator) {
                let items = self.array_items(&join.relation, &outer.inside(relations))?;
                relations.push(items);
                continue;
            }
            self.factor(&join.relation, relations, deferred, outer)?;
            deferred.joins.push(&join.join_operator);

            if constraint_of(&join.join_operator) == Some(&JoinConstraint::Natural) {
                let (left, right) = relations.split_at(left);
                self.spend(count_columns(left) * count_columns(right))?;
                if left.iter().chain(right).any(Relation::has_unseen)
                    || self.could_join_on_hidden(left, right)
                    || self.could_join_on_hidden(right, left)
                {
                    refuse!(
                        "This NATURAL JOIN could compare a column that may not be read; join with \
                         ON."
                    );
                }
            }
            let first = if self.tables.dialect.rules().comma_binds_as_join {
                0
            } else {
                first
            };
            let (left, right) = relations[first..].split_at_mut(left - first);
            self.pair_join_columns(join, left, right);
        }
        Ok(())
    }

    /// What an ARRAY JOIN adds: one column, under its alias, for the items of an array.
    fn array_items(
        &mut self,
        array: &TableFactor,
        left: &Scope<'_, 'a>,
    ) -> Result<Relation<'a>, Refusal> {
        let TableFactor::Table {
            name, alias, args, ..
        } = array
        else {
            refuse!(
                "ARRAY JOIN takes a column or a call here; select the array in a subquery first."
            )
        };
        if args.is_none() {
            self.path(&parts(name, self.tables.dialect)?, left)?;
        }
        self.expressions(array, left)?;
        self.mark_resolved(alias.iter().map(|alias| &alias.name));
        Ok(Relation {
            node: Node::of(array),
            columns: Columns::guessed(alias.iter().map(|alias| alias.name.value.clone())),
            ..Relation::default()
        })
    }

    /// MySQL joins by a column's name without asking whether the login may read that column.
    fn refuse_unseen(&self, name: &[Ident], relations: &[Relation<'a>]) -> Result<(), Refusal> {
        let Some(name) = name.last() else {
            return Ok(());
        };
        let shows = |relation: &Relation<'a>| {
            relation
                .columns
                .known
                .iter()
                .any(|field| self.tables.names_column(name, &field.name))
        };
        if relations
            .iter()
            .any(|relation| relation.has_unseen() && !shows(relation))
        {
            refuse!("USING ({name}) could compare a column that may not be read; join with ON.");
        }
        Ok(())
    }

    fn could_join_on_hidden(&self, one: &[Relation<'a>], other: &[Relation<'a>]) -> bool {
        let mut hidden = one.iter().flat_map(|relation| {
            // Row ids take no part in a natural join.
            let is_declared = |name: &str| {
                relation
                    .table
                    .is_none_or(|table| table.column(name).is_some())
            };
            relation.columns.known.iter().filter(move |field| {
                field.visibility == Visibility::Hidden && is_declared(&field.name)
            })
        });
        hidden.any(|field| {
            let name = Ident::with_quote('"', &field.name);
            other.iter().any(|relation| {
                // An engine names a subquery's columns by rules of its own, so any name is
                // possible.
                relation.table.is_none()
                    || relation
                        .columns
                        .known
                        .iter()
                        .any(|field| self.tables.may_name(&name, &field.name))
            })
        })
    }

    fn factor<'q>(
        &mut self,
        factor: &'q TableFactor,
        relations: &mut Vec<Relation<'a>>,
        deferred: &mut Deferred<'q>,
        outer: &Scope<'_, 'a>,
    ) -> Result<(), Refusal> {
        let dialect = self.tables.dialect;
        let alias = alias_of(factor);
        let relation = match factor {
            TableFactor::Derived {
                subquery,
                lateral,
                sample,
                ..
            } => {
                // CROSS APPLY is lateral without the word, and so is any subquery in BigQuery.
                let is_lateral = *lateral || dialect.rules().subqueries_may_be_lateral;
                let scope = outer.inside(if is_lateral { relations } else { &[] });
                self.expressions(sample, &scope)?;
                Relation::unnamed(self.query(subquery, &scope)?)
            }
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => {
                let first = relations.len();
                self.joined(table_with_joins, relations, deferred, outer)?;
                let is_unknown = alias.is_some() && !dialect.rules().scopes_are_known;
                if (dialect.rules().bracketed_join_selects_all || is_unknown)
                    && relations[first..].iter().any(Relation::has_hidden)
                {
                    refuse!(
                        "A join in brackets takes in columns that may not be read; write it \
                         without the brackets."
                    );
                }
                if alias.is_none() {
                    return Ok(());
                }
                // Some engines forget the inner names once the join has its own, and some do not.
                let mut merged = Columns::default();
                for inner in &mut relations[first..] {
                    for field in inner
                        .columns
                        .known
                        .iter_mut()
                        .filter(|field| field.visibility == Visibility::Visible)
                    {
                        field.visibility = Visibility::Guessed;
                    }
                    merged.extend(&inner.columns);
                    if inner.name.as_ref().is_some_and(|name| {
                        outer
                            .relations_named(&Ident::with_quote('"', name), self.tables)
                            .iter()
                            .any(|other| other.has_hidden())
                    }) {
                        refuse!(
                            "A table inside an aliased join has the name of one outside it; give \
                             it another alias."
                        );
                    }
                }
                merged.forget_origins();
                for inner in &mut relations[first..] {
                    inner.columns.forget_origins();
                }
                Relation::unnamed(merged)
            }
            TableFactor::Pivot { table, .. } => {
                self.pivot(factor, table, outer)?;
                Relation::unnamed(Columns::open())
            }
            _ => {
                deferred.factors.push(factor);
                self.leaf(factor, alias, &outer.inside(relations))?
            }
        };
        self.spend((1 + relation.columns.known.len()) * COPY_COST)?;
        if let Some(alias) = alias {
            self.mark_alias_resolved(alias);
        }
        if let Some((table, alias)) = relation.table.zip(alias) {
            self.reading
                .table_aliases
                .push((table.name.clone(), self.tables.fold(&alias.name)));
        }
        let mut relation = relation.with_alias(alias, self.tables)?;
        relation.node = Node::of(factor);
        self.reading.relation_names.extend(relation.name.clone());
        relations.push(relation);
        Ok(())
    }

    /// A pivot groups by every column that it does not name, so it reads whole rows.
    fn pivot(
        &mut self,
        pivot: &TableFactor,
        table: &TableFactor,
        outer: &Scope<'_, 'a>,
    ) -> Result<(), Refusal> {
        let mut relations = Vec::new();
        let mut deferred = Deferred::default();
        self.factor(table, &mut relations, &mut deferred, outer)?;
        let [relation] = &relations[..] else {
            refuse!("A PIVOT takes one table; put the join in a subquery.");
        };
        relation.require_whole()?;
        let scope = outer.inside(&relations);
        for factor in deferred.factors {
            self.expressions(factor, &scope)?;
        }
        for expr in pivot_expressions(pivot) {
            self.expressions(expr, &scope)?;
        }
        Ok(())
    }

    fn leaf(
        &mut self,
        factor: &TableFactor,
        alias: Option<&TableAlias>,
        left: &Scope<'_, 'a>,
    ) -> Result<Relation<'a>, Refusal> {
        let dialect = self.tables.dialect;
        match factor {
            TableFactor::Table {
                name,
                args: Some(_),
                ..
            }
            | TableFactor::Function { name, .. } => self.function_rows(name, alias),
            TableFactor::TableFunction {
                expr: Expr::Function(call),
                ..
            } => self.function_rows(&call.name, alias),
            TableFactor::Table {
                name,
                index_directives,
                partitions,
                sample,
                ..
            } => {
                let name = parts(name, dialect)?;
                // BigQuery unnests `FROM t, t.array_column` without being told to.
                if dialect.rules().dots_enter_structs
                    && !dialect.rules().field_paths_may_start_with_schema
                    && let [first, .., last] = &name[..]
                    && (!left.relations_named(first, self.tables).is_empty()
                        || (self.tables.find(&name).is_err()
                            && matches!(left.column(None, first, self.tables)?, Meaning::Allowed)))
                {
                    self.path(&name, left)?;
                    return Ok(Relation {
                        name: Some(last.value.clone()),
                        columns: Columns::open(),
                        ..Relation::default()
                    });
                }
                let relation = self.named_relation(&name)?;
                // An index sorts by its columns, and a partition filters by them.
                if relation.has_hidden() && !(index_directives.is_empty() && partitions.is_empty())
                {
                    refuse!(
                        "An index hint or a PARTITION clause could use a column that may not be \
                         read; remove it."
                    );
                }
                let is_open_table = relation
                    .table
                    .is_some_and(|table| !table.is_view() && !table.has_hidden_columns());
                if sample.is_some() && dialect.rules().samples_by_key && !is_open_table {
                    refuse!("SAMPLE could pick rows by a column that may not be read; remove it.");
                }
                Ok(relation)
            }
            TableFactor::UNNEST { .. } => {
                self.function_rows(&ObjectName::from(vec![Ident::new("unnest")]), alias)
            }
            TableFactor::JsonTable { columns, .. } => {
                Ok(Relation::unnamed(Columns::guessed(json_columns(columns))))
            }
            TableFactor::OpenJsonTable { columns, .. } => {
                let names = columns.iter().map(|column| &*column.name.value);
                let names = names.chain(["key", "value", "type"]);
                Ok(Relation::unnamed(Columns::guessed(names)))
            }
            _ => refuse!(
                "That kind of FROM item is not supported; read from tables, views and subqueries."
            ),
        }
    }

    pub fn named_relation(&mut self, name: &[Ident]) -> Result<Relation<'a>, Refusal> {
        self.mark_resolved(name);
        self.spend(self.ctes.len())?;
        if let [name] = name
            && let Some(at) = self
                .ctes
                .iter()
                .rposition(|cte| self.tables.may_name(name, &cte.name))
        {
            self.reading.bare_sources.push((name.clone(), None));
            self.bind_source(
                std::slice::from_ref(name),
                NamedSource::Cte(self.ctes[at].node),
            );
            return self.cte_relation(name, at);
        }
        if self.tables.dialect.rules().has_dual
            && let [only] = name
            && only.quote_style.is_none()
            && only.value.eq_ignore_ascii_case("dual")
        {
            return Ok(Relation::default());
        }
        let hidden_or_not = self
            .tables
            .find_hidden_or_not(name)
            .filter(|_| self.reads_hidden);
        if self.reads_unlisted
            && let Some(last) = name.last()
            && hidden_or_not.is_none()
            && self.tables.find_quietly(name).is_none()
            && (self.reads_hidden || !self.tables.has_restricted_table_named(last))
        {
            self.bind_source(name, NamedSource::Unlisted(last.value.clone()));
            return Ok(Relation {
                name: Some(self.tables.fold(last)),
                columns: Columns::open(),
                ..Relation::default()
            });
        }
        let found = match hidden_or_not {
            Some(found) => found,
            None if let Some(table) = self.tables.find_attached(name)? => vec![table],
            None => self.tables.find(name)?,
        };
        let names = found.iter().map(|table| table.name.clone());
        self.bind_source(name, NamedSource::Tables(names.collect()));
        self.reading.table_name_lengths.insert(name.len());
        if let [name] = name {
            let sources = found
                .iter()
                .map(|table| (name.clone(), Some(table.name.clone())));
            self.reading.bare_sources.extend(sources);
        }
        self.reading
            .tables
            .extend(found.iter().map(|table| table.name.clone()));
        let mut relation = Relation::of_tables(&found, self.tables.dialect);
        for field in &mut relation.columns.known {
            if self.reads_hidden && field.visibility == Visibility::Hidden {
                field.visibility = Visibility::Visible;
            }
        }
        Ok(relation)
    }

    fn bind_source(&mut self, name: &[Ident], source: NamedSource) {
        if let Some(first) = name.first() {
            self.reading
                .bindings
                .sources
                .insert(first.span.start, source);
        }
    }

    fn cte_relation(&self, name: &Ident, at: usize) -> Result<Relation<'a>, Refusal> {
        let cte = &self.ctes[at];
        // Where case may count, another spelling could reach past the CTE to a table.
        if !self.tables.names(name, &cte.name) && self.tables.may_have_table_named(name) {
            refuse!(
                "{name} could mean the CTE {} or a table; spell it exactly as the CTE.",
                cte.name
            );
        }
        // From inside an inner WITH, MariaDB finds a table of that name where MySQL finds the CTE.
        if self.tables.dialect.rules().inner_with_may_miss_outer_cte && at < self.outer_ctes {
            refuse!(
                "An inner WITH may not read the outer CTE {name}; define them all in one WITH at \
                 the start."
            );
        }
        // An engine whose scopes are not known may find the table where the guard finds the CTE.
        if !self.tables.dialect.rules().scopes_are_known {
            let is_in_doubt =
                at < self.ctes_of_outer_queries && self.tables.may_have_table_named(name);
            if is_in_doubt || self.tables.has_restricted_table_named(name) {
                refuse!(
                    "{name} could mean the CTE or a table; give the CTE a name that no table has."
                );
            }
        }
        if cte
            .in_reach_from
            .is_some_and(|place| name.span.start < place)
        {
            refuse!(
                "The CTE {name} may read itself only in the last arm of its UNION; give it a name \
                 that no table has."
            );
        }
        let Some(columns) = cte.columns.clone() else {
            refuse!(
                "The CTE {name} is used before it is defined; define it earlier, under a name \
                 that no table has."
            )
        };
        Ok(Relation {
            name: Some(cte.name.clone()),
            columns,
            ..Relation::default()
        })
    }

    fn function_rows(
        &self,
        name: &ObjectName,
        alias: Option<&TableAlias>,
    ) -> Result<Relation<'a>, Refusal> {
        let dialect = self.tables.dialect;
        let function = parts(name, dialect)?
            .last()
            .map(|name| name.value.to_lowercase())
            .unwrap_or_default();
        let own_name = alias.map_or(function.clone(), |alias| self.tables.fold(&alias.name));
        let mut columns = Columns::guessed(["key", "value", "ordinality", &own_name]);
        // SQLite's columns must be known, so that a misspelt "word" is still caught.
        match dialect {
            Dialect::Sqlite => columns.extend(&Columns::guessed([
                "type", "atom", "id", "parent", "fullkey", "path",
            ])),
            Dialect::Snowflake => {
                columns.extend(&Columns::guessed(["SEQ", "PATH", "INDEX", "THIS"]))
            }
            Dialect::Postgres
            | Dialect::Mysql
            | Dialect::Tsql
            | Dialect::Bigquery
            | Dialect::Duckdb
            | Dialect::Clickhouse
            | Dialect::Trino => columns.open = true,
        }
        Ok(Relation {
            name: Some(function),
            columns,
            ..Relation::default()
        })
    }
}

fn json_columns(columns: &[JsonTableColumn]) -> Vec<String> {
    let names = |column: &JsonTableColumn| match column {
        JsonTableColumn::Named(named) => vec![named.name.value.clone()],
        JsonTableColumn::ForOrdinality(name) => vec![name.value.clone()],
        JsonTableColumn::Nested(nested) => json_columns(&nested.columns),
    };
    columns.iter().flat_map(names).collect()
}
