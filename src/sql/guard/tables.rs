//! The catalog under a policy, indexed so that a name in a query finds what the engine would find.

use std::collections::{BTreeSet, HashMap, HashSet};

use sqlparser::ast::Ident;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::path::dotted;
use super::rules::Folding;
use super::types::unshown_types;
use super::{Refusal, refuse};
use crate::sql::catalog::{
    Bypass, Catalog, Pattern, Table, TableKind, TableName, in_word, mentions,
};
use crate::sql::dialect::Dialect;

/// How many names a refusal's "did you mean" compares, at most.
const MAX_SUGGESTIONS_COMPARED: usize = 20_000;

/// A catalog under its policy, indexed for looking names up.
#[derive(Clone)]
pub struct Tables {
    pub catalog: Catalog,
    pub dialect: Dialect,
    pub withheld_views: BTreeSet<TableName>,
    /// The user-defined types that no query may name.
    pub unshown_types: Vec<String>,
    /// Positions in the catalog, by lower-case table name.
    by_name: HashMap<String, Vec<usize>>,
    /// Each hidden column's name and the position of its table, by the [`skeleton`] of that name.
    hidden_columns: HashMap<String, Vec<(String, usize)>>,
    /// The lower-case names that only hidden tables and columns have, by the first of their
    /// [`ascii_words`].
    secrets: HashMap<String, Vec<String>>,
}

impl Tables {
    /// Indexes a catalog in which the hidden tables and columns are already marked.
    pub fn new(catalog: Catalog, dialect: Dialect, withheld_views: BTreeSet<TableName>) -> Self {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        let mut hidden_columns: HashMap<String, Vec<(String, usize)>> = HashMap::new();
        for (at, table) in catalog.tables.iter().enumerate() {
            by_name
                .entry(table.name.table.to_lowercase())
                .or_default()
                .push(at);
            for column in table.columns.iter().filter(|column| column.hidden) {
                hidden_columns
                    .entry(skeleton(&column.name))
                    .or_default()
                    .push((column.name.clone(), at));
            }
        }
        Self {
            unshown_types: unshown_types(&catalog),
            catalog,
            dialect,
            withheld_views,
            by_name,
            hidden_columns,
            secrets: HashMap::new(),
        }
    }

    /// Adds the tables of an attached file.
    pub fn attach(&mut self, attached: &[Table]) {
        for table in attached {
            let same_named = self.by_name.entry(table.name.table.to_lowercase());
            same_named.or_default().push(self.catalog.tables.len());
            self.catalog.tables.push(table.clone());
        }
    }

    /// The table of an attached file that a name means. In another letter case the name is refused,
    /// since DuckDB would take it for the file's table, and the database for its own.
    pub fn find_attached(&self, parts: &[Ident]) -> Result<Option<&Table>, Refusal> {
        let [name] = parts else { return Ok(None) };
        let mut same_named = self.named(&name.value.to_lowercase());
        match same_named.find(|own| own.name.is_attached()) {
            Some(table) if !self.names(name, &table.name.table) => refuse!(
                "Write the file's table as {}, and put the schema before any other of that name.",
                self.dialect.spell(&table.name.table)
            ),
            found => Ok(found),
        }
    }

    /// The tables that a name reads: one, or several for a BigQuery wildcard.
    ///
    /// A hidden table gets the same refusal as one that does not exist.
    pub fn find(&self, parts: &[Ident]) -> Result<Vec<&Table>, Refusal> {
        if let Some(found) = self.find_quietly(parts) {
            return require_newest(&found).map(|()| found);
        }
        let visible = self.catalog.tables.iter().filter(|table| !table.hidden);
        let spellings = visible.map(|table| {
            (
                table.name.table.as_str(),
                self.catalog.spell(&table.name, self.dialect),
            )
        });
        let hint = parts
            .last()
            .map(|last| suggestion(&last.value, spellings))
            .unwrap_or_default();
        refuse!(
            "There is no table {} that may be read here{hint}",
            dotted(parts)
        )
    }

    /// The visible tables that a name means, without the work of wording a refusal.
    pub fn find_quietly(&self, parts: &[Ident]) -> Option<Vec<&Table>> {
        let found = self.find_hidden_or_not(parts)?;
        found.iter().all(|table| !table.hidden).then_some(found)
    }

    /// Finds hidden tables too. It serves for a view's definition, which the policy does not
    /// restrict.
    pub fn find_hidden_or_not(&self, parts: &[Ident]) -> Option<Vec<&Table>> {
        let found = match parts {
            [table] => self
                .catalog
                .search_path
                .iter()
                .map(|schema| self.in_schema(&Ident::with_quote('"', schema), table))
                .find(|found| !found.is_empty()),
            [schema, table] => Some(self.in_schema(schema, table)),
            [owner, schema, table]
                if self
                    .catalog
                    .name
                    .as_ref()
                    .is_some_and(|name| self.may_name(owner, name)) =>
            {
                Some(self.in_schema(schema, table))
            }
            [project, dataset, table] if self.dialect.rules().reads_other_projects => {
                Some(self.in_schema(
                    &Ident::with_quote(
                        '"',
                        format!("{}.{}", self.fold(project), self.fold(dataset)),
                    ),
                    table,
                ))
            }
            _ => None,
        };
        found.filter(|found| !found.is_empty())
    }

    fn in_schema(&self, schema: &Ident, name: &Ident) -> Vec<&Table> {
        if self.dialect.rules().has_wildcard_tables
            && let Some(prefix) = name.value.strip_suffix('*')
        {
            let matches = |table: &&Table| {
                table.name.schema == schema.value && table.name.table.starts_with(prefix)
            };
            return self.catalog.tables.iter().filter(matches).collect();
        }
        let candidates: Vec<&Table> = self
            .named(&self.fold(name).to_lowercase())
            .filter(|table| {
                self.may_name(schema, &table.name.schema) && self.may_name(name, &table.name.table)
            })
            .collect();
        let schema_is_sure = |table: &&Table| self.names_schema(schema, &table.name.schema);
        match candidates
            .iter()
            .find(|table| self.names(name, &table.name.table) && schema_is_sure(table))
        {
            Some(exact) => vec![exact],
            None => candidates.into_iter().filter(schema_is_sure).collect(),
        }
    }

    fn named(&self, lower_case: &str) -> impl Iterator<Item = &Table> + use<'_> {
        self.by_name
            .get(lower_case)
            .into_iter()
            .flatten()
            .map(|&at| &self.catalog.tables[at])
    }

    /// The name as the engine stores it.
    pub fn fold(&self, ident: &Ident) -> String {
        let name = &ident.value;
        let cut = &name[..name.floor_char_boundary(63)];
        match (self.dialect.rules().folding, ident.quote_style) {
            (Folding::None, _) | (Folding::Upper, Some(_)) => name.clone(),
            (Folding::Upper, None) => name.to_ascii_uppercase(),
            (Folding::Lower, Some(_)) => cut.to_owned(),
            (Folding::Lower, None) => cut.to_ascii_lowercase(),
        }
    }

    /// Whether `ident` is sure to mean `name`, however the server is set up.
    pub fn names(&self, ident: &Ident, name: &str) -> bool {
        match self.dialect {
            Dialect::Sqlite | Dialect::Duckdb | Dialect::Trino => {
                ident.value.eq_ignore_ascii_case(name)
            }
            Dialect::Postgres | Dialect::Snowflake => {
                ident.value.len() >= name.len() && self.fold(ident) == name
            }
            Dialect::Mysql | Dialect::Tsql | Dialect::Bigquery | Dialect::Clickhouse => {
                ident.value == name
            }
        }
    }

    /// As [`Self::names`], for a column, whose letter case never counts in MySQL or BigQuery.
    pub fn names_column(&self, ident: &Ident, column: &str) -> bool {
        match self.dialect {
            Dialect::Mysql | Dialect::Bigquery => ident.value.eq_ignore_ascii_case(column),
            Dialect::Sqlite
            | Dialect::Postgres
            | Dialect::Tsql
            | Dialect::Duckdb
            | Dialect::Clickhouse
            | Dialect::Trino
            | Dialect::Snowflake => self.names(ident, column),
        }
    }

    /// Whether `ident` is sure to mean `schema`. Where letter case may count, another spelling
    /// could mean a schema that is not allowed.
    pub fn names_schema(&self, ident: &Ident, schema: &str) -> bool {
        self.names(ident, schema)
            || (self.dialect.rules().schema_names_are_collated && self.may_name(ident, schema))
    }

    /// Whether `ident` could mean `name`. In most engines that depends on the server's settings.
    pub fn may_name(&self, ident: &Ident, name: &str) -> bool {
        match self.dialect {
            Dialect::Sqlite | Dialect::Postgres | Dialect::Duckdb => self.names(ident, name),
            Dialect::Mysql
            | Dialect::Tsql
            | Dialect::Bigquery
            | Dialect::Clickhouse
            | Dialect::Trino
            | Dialect::Snowflake => {
                let written = ident.value.trim();
                let name = name.trim();
                if written.is_ascii() && name.is_ascii() {
                    written.eq_ignore_ascii_case(name)
                } else {
                    skeleton(written) == skeleton(name)
                }
            }
        }
    }

    /// Whether the engine could find a table of this name, in the catalog or outside it.
    pub fn may_have_table_named(&self, ident: &Ident) -> bool {
        let is_listed = |schema: &String| {
            self.catalog
                .tables
                .iter()
                .any(|table| table.name.schema == *schema)
        };
        self.named(&ident.value.to_lowercase()).next().is_some()
            || !self.catalog.search_path.iter().all(is_listed)
    }

    /// Whether some table of this name is hidden, in whole or in part.
    pub fn has_restricted_table_named(&self, ident: &Ident) -> bool {
        let name = ident.value.to_lowercase();
        self.named(&name).any(Table::is_restricted)
    }

    /// Whether `ident` could mean a hidden column of any table.
    pub fn has_hidden_column(&self, ident: &Ident) -> bool {
        self.owners_of_hidden_column(ident).next().is_some()
    }

    /// The tables with a hidden column that `ident` could mean.
    pub fn owners_of_hidden_column(&self, ident: &Ident) -> impl Iterator<Item = &TableName> {
        let alike = self
            .hidden_columns
            .get(&skeleton(&self.fold(ident)))
            .into_iter()
            .flatten();
        alike
            .filter(|(name, _)| self.may_name(ident, name))
            .map(|&(_, at)| &self.catalog.tables[at].name)
    }

    /// Whether a PostgreSQL type is a row type that would list hidden columns, or is in a schema
    /// off the search path.
    pub fn is_restricted_type(&self, written: &str, name: &str) -> bool {
        let is_on_path = |schema: &str| {
            self.catalog
                .type_path
                .iter()
                .any(|known| known.eq_ignore_ascii_case(schema))
        };
        written
            .split_once('.')
            .is_some_and(|(schema, _)| !is_on_path(schema))
            || self.catalog.other_tables.contains(name)
            || self.named(name).any(Table::is_restricted)
    }

    /// The table with exactly this name, hidden or not.
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.named(&name.table.to_lowercase())
            .find(|table| table.name == *name)
    }

    /// Hides the tables and views that bypass the login's row security, except those that
    /// `is_allowed` accepts.
    pub fn hide_bypasses(&mut self, is_allowed: impl Fn(&TableName) -> bool) {
        for table in &mut self.catalog.tables {
            table.hidden |= table.bypass == Bypass::ThisLogin && !is_allowed(&table.name);
        }
    }

    /// Hides whatever the login may not read, but for the tables that another login may write.
    pub fn hide_denied(mut self, is_written: impl Fn(&TableName) -> bool) -> Self {
        for table in &mut self.catalog.tables {
            if table.is_denied && is_written(&table.name) {
                table.kind = TableKind::Unlisted;
                continue;
            }
            if table.is_denied {
                table.hidden = true;
                self.withheld_views.remove(&table.name);
            }
            for column in &mut table.columns {
                column.hidden |= column.is_denied;
            }
        }
        Self {
            secrets: self.secrets,
            ..Self::new(self.catalog, self.dialect, self.withheld_views)
        }
    }

    /// Shows a withheld view, once its definition has been found to read nothing hidden.
    pub fn clear_view(&mut self, name: &TableName) {
        self.withheld_views.remove(name);
        if let Some(view) = self
            .catalog
            .tables
            .iter_mut()
            .find(|table| table.name == *name)
        {
            view.hidden = false;
        }
    }

    /// Hides the columns of a view that hold another table's credentials.
    pub fn hide_credentials(&mut self, view: &TableName, names: &[String]) {
        let mut tables = self.catalog.tables.iter_mut().enumerate();
        let Some((at, view)) = tables.find(|(_, table)| table.name == *view) else {
            return;
        };
        let columns = view.columns.iter_mut();
        for column in columns.filter(|own| !own.hidden && names.contains(&own.name)) {
            column.hidden = true;
            column.is_hidden_by_default = true;
            let same_named = self.hidden_columns.entry(skeleton(&column.name));
            same_named.or_default().push((column.name.clone(), at));
        }
    }

    /// Gathers the names that only hidden tables and columns have. The policy's `entries` count
    /// too, since the catalog may not list what they name.
    pub fn collect_secrets<'p>(&mut self, entries: impl Iterator<Item = &'p Pattern>) {
        let last_parts = entries.filter_map(|entry| entry.0.rsplit('.').next());
        let mut hidden: BTreeSet<String> = last_parts
            .filter(|name| !name.contains('*') && !name.is_empty())
            .map(str::to_lowercase)
            .collect();
        let mut visible = HashSet::new();
        for table in &self.catalog.tables {
            let name = table.name.table.to_lowercase();
            if table.hidden {
                hidden.insert(name);
                continue;
            }
            for column in &table.columns {
                if column.hidden {
                    hidden.extend([
                        column.name.to_lowercase(),
                        format!("{name}.{}", column.name.to_lowercase()),
                    ]);
                } else if !column.is_denied && !table.is_denied {
                    visible.insert(column.name.to_lowercase());
                }
            }
            if !table.is_denied {
                visible.insert(name);
            }
        }
        self.secrets.clear();
        for name in hidden.into_iter().filter(|name| !visible.contains(name)) {
            let first_word = ascii_words(&name).next().unwrap_or_default().to_owned();
            self.secrets.entry(first_word).or_default().push(name);
        }
    }

    /// Whether a text holds a name that only hidden tables and columns have.
    pub fn mentions_hidden(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        // A name with no ASCII word is indexed under the empty string, and is always a candidate.
        let words: HashSet<&str> = ascii_words(&text).chain([""]).collect();
        let mut candidates = words
            .into_iter()
            .filter_map(|word| self.secrets.get(word))
            .flatten();
        candidates.any(|secret| mentions(&text, secret))
    }

    /// Whether a function's definition names a hidden table or column, whatever else has that name.
    pub fn may_read_hidden(&self, source: &str) -> bool {
        let source = source.to_lowercase();
        let is_named = |name: &str| mentions(&source, &name.to_lowercase());
        self.catalog.tables.iter().any(|table| {
            let names_hidden_column = || {
                table
                    .columns
                    .iter()
                    .any(|column| column.hidden && is_named(&column.name))
            };
            (table.hidden || names_hidden_column()) && is_named(&table.name.table)
        })
    }
}

/// What is left of a name once everything that some collation ignores is taken out: accents, width,
/// letter case and outer spaces. Collations equate `ß` with one `s` or with two.
fn skeleton(name: &str) -> String {
    let letters: String = name
        .trim()
        .nfkd()
        .filter(|&letter| !is_combining_mark(letter))
        .collect();
    letters.to_lowercase().to_uppercase().replace("SS", "S")
}

/// Splits a text so that, if it [`mentions`] a name, it has each of the name's words among its own.
fn ascii_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !in_word(c)).filter(|word| !word.is_empty())
}

/// The "did you mean" that ends a refusal. `known` gives each candidate's name and its spelling in
/// SQL.
pub fn suggestion<'a>(written: &str, known: impl Iterator<Item = (&'a str, String)>) -> String {
    let written = written.to_lowercase();
    let could_be_near = |name: &str| {
        name.len() <= 128 && name.len() * 2 >= written.len() && written.len() * 2 >= name.len()
    };
    let scored = known
        .filter(|(name, _)| could_be_near(name))
        .take(MAX_SUGGESTIONS_COMPARED)
        .map(|(name, spelling)| {
            (
                strsim::normalized_damerau_levenshtein(&written, &name.to_lowercase()),
                spelling,
            )
        });
    match scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
    {
        Some((_, spelling)) => format!("; did you mean {spelling}?"),
        None => "; use only the listed tables and columns.".to_owned(),
    }
}

/// Refuses a read of older shards that could show columns which the policy has not seen.
///
/// Only the newest shard's columns are known, and an older one may have others that should be
/// hidden. A wildcard has just the columns of the newest table that it matches, so it must include
/// the newest shard.
fn require_newest(found: &[&Table]) -> Result<(), Refusal> {
    let shards = || found.iter().filter_map(|table| table.shard.as_ref());
    let series_with_newest: HashSet<&TableName> = shards()
        .filter(|shard| shard.is_newest)
        .map(|shard| &shard.series)
        .collect();
    if let Some(shard) =
        shards().find(|shard| shard.needs_newest && !series_with_newest.contains(&shard.series))
    {
        refuse!(
            "An older shard may have columns that may not be read; use a wildcard of {} that \
             takes in the newest, and choose its days with _TABLE_SUFFIX.",
            shard.series.table
        );
    }
    Ok(())
}
