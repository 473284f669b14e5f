//! What a column name can mean at one place in a query.
//!
//! Engines disagree about which enclosing queries a clause can see. So a name is refused if it
//! could reach a hidden column by any engine's rules, and an inner column is trusted to shadow an
//! outer one only where all of them agree. That is never so for a subquery's column, which each
//! engine names by rules of its own.

use std::collections::HashSet;

use sqlparser::ast::{Ident, TableAlias, TableFactor};

use super::path::dotted;
use super::tables::{Tables, suggestion};
use super::tree::Node;
use super::{Refusal, refuse};
use crate::sql::catalog::Table;
use crate::sql::dialect::Dialect;

/// How many columns a refusal offers in the place of a whole row.
const NAMED_COLUMNS: usize = 30;

/// One item of a FROM clause.
#[derive(Clone, Default)]
pub struct Relation<'a> {
    pub node: Node,
    pub name: Option<String>,
    pub columns: Columns,
    pub table: Option<&'a Table>,
}

/// The columns of a relation, as far as the guard can know them.
#[derive(Clone, Default)]
pub struct Columns {
    pub known: Vec<Field>,
    /// Whether there may be further columns, as from a function that the admin listed.
    pub open: bool,
    /// How many columns a star gives, if each field's position among them is sure.
    pub width: Option<usize>,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub visibility: Visibility,
    pub origin: Origin,
    /// Whether a USING join has merged this column into the other side's column of the same name.
    pub is_joined: bool,
}

/// Which value a field is.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// By its place among a table's columns, or in a query's select list.
    Place(usize),
    /// For an alias, the expression that it names.
    Expression(Node),
    Unknown,
}

/// Whether a clause takes the alias or the column, where the two share a name.
#[derive(Clone, Copy, Default)]
pub enum Preference {
    #[default]
    Column,
    Alias,
    /// Engines differ.
    Either,
}

/// Whether a query may name a column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Visibility {
    Visible,
    /// The column is harmless if it exists. It may not exist, so it shadows nothing.
    Guessed,
    Hidden,
}

/// One enclosing SELECT, linked to those around it.
#[derive(Clone, Copy, Default)]
pub struct Scope<'s, 'a> {
    pub outer: Option<&'s Scope<'s, 'a>>,
    pub relations: &'s [Relation<'a>],
    /// The select list's own names, where the clause may use them.
    pub aliases: &'s [Field],
    /// Within a select list, the names of the items still to come, where those shadow columns.
    pub later_aliases: &'s [Field],
    pub prefers: Preference,
    /// Whether a column found here is sure to be the one that the engine picks.
    pub shadows: bool,
    /// Marks the edge of a SQLite CTE, whose free names are resolved wherever it is used.
    pub floats: bool,
}

/// The outcome of looking up a name that was not refused for being hidden.
pub enum Meaning {
    Allowed,
    Unknown,
}

impl<'s, 'a> Scope<'s, 'a> {
    /// A scope with none around it.
    pub fn outermost(relations: &'s [Relation<'a>]) -> Self {
        Self {
            relations,
            ..Self::default()
        }
    }

    /// A scope within this one, which also sees `relations`.
    pub fn inside(&'s self, relations: &'s [Relation<'a>]) -> Self {
        Self {
            outer: Some(self),
            relations,
            ..Self::default()
        }
    }

    /// A scope within this one that also sees these named values, if there are any.
    pub fn with_values(&'s self, values: &'s [Field]) -> Option<Self> {
        (!values.is_empty()).then(|| Self {
            aliases: values,
            prefers: Preference::Alias,
            ..self.inside(&[])
        })
    }

    /// This scope and those around it, innermost first.
    pub fn chain(&self) -> impl Iterator<Item = &Scope<'s, 'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    /// How many relations and columns a name is compared with here, at most.
    pub fn width(&self) -> usize {
        let own_width = |scope: &Scope<'_, '_>| {
            let columns = count_columns(scope.relations);
            1 + scope.relations.len() + columns + scope.aliases.len() + scope.later_aliases.len()
        };
        self.chain().map(own_width).sum()
    }

    /// Judges the `schema.table` before a column or a `*`. Engines differ on whether it may mean an
    /// alias or a subquery, or skips those for a table further out, so nothing else may have the
    /// name.
    pub fn require_table(&self, path: &[Ident], tables: &Tables) -> Result<(), Refusal> {
        let [.., schema, name] = path else {
            return Ok(());
        };
        // MySQL takes a table's alias here as well, and writes its views' definitions that way.
        let is_that_table = |relation: &Relation<'_>| {
            relation.table.is_some_and(|table| {
                tables.names_schema(schema, &table.name.schema)
                    && (tables.dialect.rules().schema_may_qualify_alias
                        || tables.may_name(name, &table.name.table))
            })
        };
        let relations = self.chain().flat_map(|scope| scope.relations);
        if !relations
            .filter(|relation| relation.may_be(name, tables))
            .all(is_that_table)
        {
            refuse!(
                "{} could mean a table or an alias; give the table an alias of its own, and use \
                 that.",
                dotted(path)
            );
        }
        Ok(())
    }

    /// Resolves `column` or `qualifier.column`.
    pub fn column(
        &self,
        qualifier: Option<&Ident>,
        column: &Ident,
        tables: &Tables,
    ) -> Result<Meaning, Refusal> {
        let mut meaning = Meaning::Unknown;
        for scope in self.chain() {
            let mut is_resolved = false;
            for relation in scope
                .relations
                .iter()
                .filter(|r| qualifier.is_none_or(|q| r.may_be(q, tables)))
            {
                for field in relation
                    .columns
                    .known
                    .iter()
                    .filter(|field| tables.may_name(column, &field.name))
                {
                    if field.visibility == Visibility::Hidden {
                        return Err(self.no_such_column(qualifier, column, tables));
                    }
                    if !is_spelt_like(column, &field.name) {
                        continue;
                    }
                    meaning = Meaning::Allowed;
                    is_resolved |= field.visibility == Visibility::Visible
                        && relation.table.is_some()
                        && tables.names_column(column, &field.name)
                        && qualifier.is_none_or(|q| relation.is_surely(q, tables));
                }
                if relation.columns.open {
                    meaning = Meaning::Allowed;
                }
            }
            // BigQuery prefers a table's name to a column's; PostgreSQL the other way round.
            let reads_rows = match tables.dialect {
                Dialect::Bigquery => true,
                Dialect::Postgres | Dialect::Duckdb => !(is_resolved && scope.shadows),
                Dialect::Sqlite
                | Dialect::Mysql
                | Dialect::Tsql
                | Dialect::Clickhouse
                | Dialect::Trino
                | Dialect::Snowflake => false,
            };
            if qualifier.is_none() {
                for relation in scope
                    .relations
                    .iter()
                    .filter(|relation| reads_rows && relation.may_be(column, tables))
                {
                    relation.require_whole()?;
                    meaning = Meaning::Allowed;
                }
                let mut aliases = scope.aliases.iter();
                if aliases.any(|alias| alias.is_called(column, tables)) {
                    meaning = Meaning::Allowed;
                }
            }
            if is_resolved && scope.shadows {
                break;
            }
            if scope.floats
                && tables.has_hidden_column(column)
                && !self.is_local(qualifier, column, tables)
            {
                return Err(self.no_such_column(qualifier, column, tables));
            }
        }
        Ok(meaning)
    }

    /// Whether the column is surely found before the edge of the CTE.
    fn is_local(&self, qualifier: Option<&Ident>, column: &Ident, tables: &Tables) -> bool {
        let inner = self
            .chain()
            .take_while(|scope| !scope.floats)
            .flat_map(|scope| scope.relations);
        inner
            .filter(|relation| qualifier.is_none_or(|q| relation.may_be(q, tables)))
            .any(|relation| relation.columns.find_visible(column, tables).is_some())
    }

    /// Every relation that `name` could mean, innermost first.
    pub fn relations_named(&self, name: &Ident, tables: &Tables) -> Vec<&'s Relation<'a>> {
        let mut found = Vec::new();
        for scope in self.chain() {
            found.extend(
                scope
                    .relations
                    .iter()
                    .filter(|relation| relation.may_be(name, tables)),
            );
            if scope.shadows && found.iter().any(|r| r.is_surely(name, tables)) {
                break;
            }
        }
        found
    }

    /// A hidden column gets the same refusal as one that does not exist.
    pub fn no_such_column(
        &self,
        qualifier: Option<&Ident>,
        column: &Ident,
        tables: &Tables,
    ) -> Refusal {
        let written = dotted(
            &qualifier
                .into_iter()
                .chain([column])
                .cloned()
                .collect::<Vec<_>>(),
        );
        let known = self
            .chain()
            .flat_map(|scope| scope.relations)
            .flat_map(|relation| {
                let visible = relation
                    .columns
                    .known
                    .iter()
                    .filter(|field| field.visibility == Visibility::Visible);
                visible.map(move |field| {
                    let owner = relation
                        .name
                        .iter()
                        .map(|name| format!("{}.", tables.dialect.spell(name)));
                    (
                        field.name.as_str(),
                        owner.chain([tables.dialect.spell(&field.name)]).collect(),
                    )
                })
            });
        let quotes = if column.quote_style == Some('"') {
            " (a string takes single quotes)"
        } else {
            ""
        };
        Refusal(format!(
            "There is no column {written} that may be read here{quotes}{}",
            suggestion(&column.value, known)
        ))
    }
}

impl<'a> Relation<'a> {
    pub fn unnamed(columns: Columns) -> Self {
        Self {
            columns,
            ..Self::default()
        }
    }

    /// The relation that one name reads: a table, or the shards that a wildcard matches.
    pub fn of_tables(found: &[&'a Table], dialect: Dialect) -> Self {
        // Where the policy lets an older shard be read by itself, it hides no column there.
        let mut columns = Columns {
            known: Vec::new(),
            open: found.iter().all(|table| table.has_assumed_columns()),
            width: match found {
                [only] if !only.has_assumed_columns() => Some(only.columns.len()),
                _ => None,
            },
        };
        let own_columns = found.first().map_or(0, |table| table.columns.len());
        let mut seen = HashSet::new();
        for (at, column) in found.iter().flat_map(|table| &table.columns).enumerate() {
            let visibility = match (column.hidden, found) {
                (true, _) => Visibility::Hidden,
                (false, [_]) => Visibility::Visible,
                (false, _) => Visibility::Guessed,
            };
            if seen.insert((&column.name, visibility)) {
                let origin = match at < own_columns {
                    true => Origin::Place(at),
                    false => Origin::Unknown,
                };
                columns
                    .known
                    .push(Field::new(&column.name, visibility, origin));
            }
        }
        let mut relation = Self {
            name: found.first().map(|table| table.name.table.clone()),
            columns,
            table: found.first().copied(),
            ..Self::default()
        };
        // A row id can be another name for a hidden key, a row's version moves when a hidden value
        // does, and a full-text table searches all its columns.
        let visibility = if relation.has_hidden() {
            Visibility::Hidden
        } else {
            Visibility::Guessed
        };
        let own_name = relation.name.clone().unwrap_or_default();
        let implicit: &[&str] = match dialect {
            Dialect::Sqlite => &["rowid", "oid", "_rowid_", "rank", &own_name],
            Dialect::Mysql => &["_rowid"],
            Dialect::Postgres => &["ctid", "xmin"],
            Dialect::Bigquery => &["_TABLE_SUFFIX", "_PARTITIONTIME", "_PARTITIONDATE"],
            Dialect::Duckdb => &["rowid"],
            Dialect::Tsql | Dialect::Clickhouse | Dialect::Trino | Dialect::Snowflake => &[],
        };
        let is_full_text = found.iter().any(|table| !table.shares_rows_with.is_empty());
        for &name in implicit {
            let applies = !dialect.rules().implicit_columns_need_full_text
                || is_full_text
                || name.contains("id") && name != own_name;
            if applies
                && !relation
                    .columns
                    .known
                    .iter()
                    .any(|field| field.name.eq_ignore_ascii_case(name))
            {
                let visibility = if dialect.rules().implicit_columns_are_harmless {
                    Visibility::Guessed
                } else {
                    visibility
                };
                let field = Field::new(name, visibility, Origin::Unknown);
                relation.columns.known.push(field);
            }
        }
        relation
    }

    /// Whether `name` could mean this relation.
    pub fn may_be(&self, name: &Ident, tables: &Tables) -> bool {
        self.name
            .as_ref()
            .is_some_and(|known| tables.may_name(name, known))
    }

    fn is_surely(&self, name: &Ident, tables: &Tables) -> bool {
        self.name
            .as_ref()
            .is_some_and(|known| tables.names(name, known))
    }

    /// Whether any of the relation's columns is hidden, or unknown to the catalog.
    pub fn has_hidden(&self) -> bool {
        self.has_unseen()
            || self
                .columns
                .known
                .iter()
                .any(|field| field.visibility == Visibility::Hidden)
    }

    /// Whether the relation has columns whose very names are unknown.
    pub fn has_unseen(&self) -> bool {
        self.table.is_some_and(|table| table.has_unseen_columns)
    }

    /// Refuses a use of the relation's whole rows, if they hold anything hidden.
    pub fn require_whole(&self) -> Result<(), Refusal> {
        if self.has_hidden() {
            let name = self.name.as_deref().unwrap_or("the join");
            let fields = self.columns.known.iter();
            let visible = fields.filter(|field| field.visibility == Visibility::Visible);
            let mut names = Vec::from_iter(visible.map(|field| field.name.as_str()));
            if names.len() > NAMED_COLUMNS {
                names.splice(NAMED_COLUMNS.., ["…"]);
            }
            let choice = match names.is_empty() {
                true => String::new(),
                false => format!(", from: {}", names.join(", ")),
            };
            refuse!(
                "Whole rows of {name} include columns that may not be read; list the columns that \
                 you need{choice}."
            );
        }
        Ok(())
    }

    /// The relation under its alias, if it has one.
    pub fn with_alias(
        mut self,
        alias: Option<&TableAlias>,
        tables: &Tables,
    ) -> Result<Self, Refusal> {
        let Some(alias) = alias else { return Ok(self) };
        if !alias.columns.is_empty() {
            // Renaming goes by position, so it reads the row as a whole.
            self.require_whole()?;
            self.columns.rename(alias, tables);
            self.table = None;
        }
        self.name = Some(tables.fold(&alias.name));
        Ok(self)
    }
}

impl Field {
    pub fn new(name: impl Into<String>, visibility: Visibility, origin: Origin) -> Self {
        Self {
            name: name.into(),
            visibility,
            origin,
            is_joined: false,
        }
    }

    pub fn is_called(&self, name: &Ident, tables: &Tables) -> bool {
        tables.may_name(name, &self.name) && is_spelt_like(name, &self.name)
    }
}

impl Columns {
    /// Columns of which not even the names are known.
    pub fn open() -> Self {
        Self {
            open: true,
            ..Self::default()
        }
    }

    /// The first visible column that `name` is sure to mean.
    pub fn find_visible(&self, name: &Ident, tables: &Tables) -> Option<&Field> {
        let mut fields = self.known.iter();
        fields.find(|field| {
            field.visibility == Visibility::Visible && tables.names(name, &field.name)
        })
    }

    /// Keeps the names, but no longer says which value each stands for.
    pub fn forget_origins(&mut self) {
        self.width = None;
        for field in &mut self.known {
            field.origin = Origin::Unknown;
        }
    }

    /// Columns that may or may not exist.
    pub fn guessed<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Self {
        let field = |name| Field::new(name, Visibility::Guessed, Origin::Unknown);
        Self {
            known: names.into_iter().map(field).collect(),
            ..Self::default()
        }
    }

    pub fn rename(&mut self, alias: &TableAlias, tables: &Tables) {
        if alias.columns.is_empty() {
            return;
        }
        // Which old names survive depends on positions, and a USING join moves those.
        if self.width.is_none() {
            self.forget_origins();
        }
        for field in &mut self.known {
            field.visibility = Visibility::Guessed;
            if matches!(field.origin, Origin::Place(place) if place < alias.columns.len()) {
                field.origin = Origin::Unknown;
            }
        }
        if !tables.dialect.rules().short_alias_list_keeps_columns
            || self.known.len() <= alias.columns.len()
        {
            self.known.clear();
        }
        for (place, column) in alias.columns.iter().enumerate() {
            let origin = match self.width {
                Some(width) if place < width => Origin::Place(place),
                _ => Origin::Unknown,
            };
            let name = tables.fold(&column.name);
            self.known
                .push(Field::new(name, Visibility::Visible, origin));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.known.extend(other.known.iter().cloned());
        self.open |= other.open;
    }
}

/// Whether `written` matches `name` without help from a collation. A match that only some
/// collations make is enough to refuse a query, but never to allow one.
fn is_spelt_like(written: &Ident, name: &str) -> bool {
    written.value.is_ascii()
        || written
            .value
            .to_lowercase()
            .starts_with(&name.to_lowercase())
}

pub fn count_columns(relations: &[Relation<'_>]) -> usize {
    relations
        .iter()
        .map(|relation| relation.columns.known.len())
        .sum()
}

pub fn alias_of(factor: &TableFactor) -> Option<&TableAlias> {
    match factor {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::TableFunction { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::JsonTable { alias, .. }
        | TableFactor::OpenJsonTable { alias, .. }
        | TableFactor::Pivot { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => alias.as_ref(),
        _ => None,
    }
}
