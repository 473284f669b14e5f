//! Marks what is hidden: the entries that the admin wrote, and everything that would give them
//! away.

use std::collections::BTreeSet;

use super::Guard;
use super::derived::{hide_derived, is_partitioned_by_hidden, unhide_safe_views};
use super::hold::Hold;
use super::passing::ViewCaution;
use super::tables::Tables;
use crate::sql::catalog::{Catalog, Column, Pattern, Table, TableName, glob};
use crate::sql::credential::{holds_credential, mentions_credential};
use crate::sql::views::views_over;

/// An entry that matches nothing, but is at least this similar to an existing name, is taken for a
/// misspelling.
const MISSPELLING: f64 = 0.75;

/// What the admin has said that SQL may and may not do.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub hidden_tables: Vec<Pattern>,
    pub hidden_columns: Vec<Pattern>,
    /// Columns that may be read although they look like credentials.
    pub shown_columns: Vec<Pattern>,
    /// The tables and columns that stay hidden, although after a schema change no entry matches
    /// them.
    pub holds: Vec<Hold>,
    /// Views that may be read whatever they are made from.
    pub allowed_views: Vec<Pattern>,
    /// Further functions that may be called, in which `*` stands for any text.
    pub functions: Vec<String>,
    pub max_rows: u64,
    pub writes: Option<Writes>,
}

/// Which writes may be proposed.
#[derive(Clone, Debug)]
pub struct Writes {
    pub tables: Vec<Pattern>,
    /// A write that changes more rows is rolled back.
    pub max_rows: u64,
}

/// An entry that matches nothing. It is most likely misspelt, and would hide nothing.
#[derive(Debug, thiserror::Error)]
#[error(
    "the entry \"{entry}\" in `{key}` matches nothing in the allowed schemas; correct it or \
     remove it"
)]
pub struct PolicyError {
    pub key: &'static str,
    pub entry: String,
}

impl Writes {
    pub(super) fn allows(&self, name: &TableName) -> bool {
        self.tables
            .iter()
            .any(|pattern| pattern.matches_table(name))
    }
}

impl PolicyError {
    /// Fails on the first of the patterns under `key` that matches no column.
    pub fn check_columns(
        key: &'static str,
        patterns: &[Pattern],
        catalog: &Catalog,
    ) -> Result<(), Self> {
        Self::check(key, patterns, |pattern| matches_a_column(pattern, catalog))
    }

    fn check(
        key: &'static str,
        patterns: &[Pattern],
        matches: impl Fn(&Pattern) -> bool,
    ) -> Result<(), Self> {
        match patterns.iter().find(|pattern| !matches(pattern)) {
            Some(pattern) => Err(Self {
                key,
                entry: pattern.0.clone(),
            }),
            None => Ok(()),
        }
    }
}

impl Policy {
    /// Whether the column is hidden because it looks like a credential.
    pub fn hides_by_default(&self, table: &TableName, column: &Column) -> bool {
        let mut shown = self.shown_columns.iter();
        holds_credential(&table.table, &column.name, &column.data_type)
            && !shown.any(|pattern| pattern.matches_column(table, &column.name))
    }

    /// Whether any entry or hold hides a table or a column.
    pub fn hides_anything(&self) -> bool {
        !(self.hidden_tables.is_empty() && self.hidden_columns.is_empty() && self.holds.is_empty())
    }

    pub(super) fn apply(&self, mut catalog: Catalog, guard: &mut Guard) -> Result<(), PolicyError> {
        let caution = self.caution(&catalog);
        self.mark(&mut catalog);
        self.check_entries(&catalog)?;
        let mut suspects = self.views_in_doubt(&catalog, caution);
        for view in &mut catalog.tables {
            view.hidden |= suspects.contains(&view.name);
        }
        // A full-text index may be built on a view, and a vocabulary table on that index.
        let is_built_on = |table: &Table, suspects: &BTreeSet<TableName>| {
            !table.hidden
                && table
                    .shares_rows_with
                    .iter()
                    .any(|source| suspects.contains(source))
        };
        while let Some(table) = catalog
            .tables
            .iter_mut()
            .find(|table| is_built_on(table, &suspects))
        {
            table.hidden = true;
            suspects.insert(table.name.clone());
        }
        guard.tables = Some(Tables::new(catalog, guard.dialect, suspects));
        let listed_functions = guard.functions.clone();
        if let (ViewCaution::OnlyCredentials, Some(tables)) = (caution, &guard.tables) {
            let routines = tables.catalog.routines.iter();
            guard.functions.extend(routines.cloned());
        }
        while unhide_safe_views(guard, caution) {}
        guard.functions = listed_functions;
        if let Some(mut tables) = guard.tables.take() {
            tables.collect_secrets(self.hidden_tables.iter().chain(&self.hidden_columns));
            tables.hide_bypasses(|table| self.allows_view(table));
            // This comes last, since a view may well read what the login itself may not.
            guard.tables = Some(tables.hide_denied(|table| self.allows_writes(table)));
        }
        Ok(())
    }

    /// `catalog` has nothing hidden yet, but for the store's own tables.
    fn caution(&self, catalog: &Catalog) -> ViewCaution {
        let has_entries = !self.hidden_tables.is_empty() || !self.hidden_columns.is_empty();
        let has_other_holds = !self.holds.iter().all(Hold::is_for_a_credential);
        if has_entries || has_other_holds || catalog.tables.iter().any(|table| table.hidden) {
            ViewCaution::Full
        } else {
            ViewCaution::OnlyCredentials
        }
    }

    /// The views that stay hidden unless their definitions pass.
    fn views_in_doubt(&self, catalog: &Catalog, caution: ViewCaution) -> BTreeSet<TableName> {
        let names_a_credential =
            |table: &Table| table.definition().is_some_and(mentions_credential);
        let is_source = |table: &Table| table.is_restricted() || names_a_credential(table);
        let over_sources =
            (caution == ViewCaution::OnlyCredentials).then(|| views_over(catalog, is_source));
        let is_in_doubt = |view: &&Table| {
            let is_near =
                |over: &BTreeSet<_>| over.contains(&view.name) || names_a_credential(view);
            !view.hidden
                && !self.allows_view(&view.name)
                && over_sources.as_ref().is_none_or(is_near)
        };
        let views = catalog.tables.iter().filter(|table| table.is_view());
        views
            .filter(is_in_doubt)
            .map(|view| view.name.clone())
            .collect()
    }

    /// Hides what the entries and the holds name, and whatever holds the same values. A view is
    /// hidden here only by name: its definition is not examined.
    pub(super) fn mark(&self, catalog: &mut Catalog) {
        for table in &mut catalog.tables {
            self.mark_named(table, catalog.is_partial);
        }
        if catalog.tables.iter().any(Table::is_restricted) {
            while hide_derived(catalog) {}
            for table in &mut catalog.tables {
                table.hidden |= is_partitioned_by_hidden(table);
            }
        }
    }

    fn mark_named(&self, table: &mut Table, is_catalog_partial: bool) {
        let name = &table.name;
        let holds: Vec<&Hold> = self
            .holds
            .iter()
            .filter(|hold| hold.table == *name)
            .collect();
        let is_listed = self
            .hidden_tables
            .iter()
            .any(|pattern| pattern.matches_table(name));
        let is_held = holds.iter().any(|hold| hold.column.is_none());
        table.hidden |= is_listed || is_held;

        let is_named = |column: &str| {
            let is_listed = self
                .hidden_columns
                .iter()
                .any(|pattern| pattern.matches_column(name, column));
            let is_held = holds
                .iter()
                .any(|hold| hold.column.as_deref() == Some(column));
            is_listed || is_held
        };
        for column in &mut table.columns {
            // The source of a generated column may be one that the login is not shown.
            let source = column.generated_from.as_deref().unwrap_or_default();
            let mut quoted_names = source.split('`').skip(1).step_by(2);
            let is_chosen =
                is_named(&column.name) || (is_catalog_partial && quoted_names.any(is_named));
            column.is_hidden_by_default = !is_chosen && self.hides_by_default(name, column);
            column.hidden = is_chosen || column.is_hidden_by_default;
        }
        if let Some(shard) = &mut table.shard {
            let could_match = |pattern: &Pattern| pattern.could_match_a_column_of(name);
            let may_hide_a_column =
                !holds.is_empty() || self.hidden_columns.iter().any(could_match);
            shard.needs_newest = may_hide_a_column && !shard.is_newest;
        }
    }

    /// The entries that hide nothing in this catalog. That need not be a mistake, since an engine
    /// may not list what the login cannot read.
    pub fn unmatched_entries(&self, catalog: &Catalog) -> Vec<String> {
        let tables = self
            .hidden_tables
            .iter()
            .filter(|pattern| !matches_a_table(pattern, catalog));
        let columns = self
            .hidden_columns
            .iter()
            .filter(|pattern| !matches_a_column(pattern, catalog));
        tables
            .chain(columns)
            .map(|pattern| pattern.0.clone())
            .collect()
    }

    fn check_entries(&self, catalog: &Catalog) -> Result<(), PolicyError> {
        let open_tables = || catalog.tables.iter().filter(|table| !table.hidden);
        PolicyError::check("hidden_tables", &self.hidden_tables, |pattern| {
            let is_misspelt = || {
                open_tables()
                    .any(|table| resembles(pattern, &[&table.name.schema, &table.name.table]))
            };
            matches_a_table(pattern, catalog) || (catalog.is_partial && !is_misspelt())
        })?;
        PolicyError::check("hidden_columns", &self.hidden_columns, |pattern| {
            let has_misspelt = |table: &Table| {
                let mut open_columns = table.columns.iter().filter(|column| !column.hidden);
                open_columns.any(|column| {
                    resembles(
                        pattern,
                        &[&table.name.schema, &table.name.table, &column.name],
                    )
                })
            };
            let may_be_in_a_shard = |table: &Table| {
                table.has_assumed_columns() && pattern.could_match_a_column_of(&table.name)
            };
            let may_be_unseen =
                || catalog.is_partial || catalog.tables.iter().any(may_be_in_a_shard);
            matches_a_column(pattern, catalog)
                || (may_be_unseen() && !open_tables().any(has_misspelt))
        })?;
        PolicyError::check_columns("shown_columns", &self.shown_columns, catalog)?;
        PolicyError::check("allowed_views", &self.allowed_views, |pattern| {
            matches_a_table(pattern, catalog)
        })?;
        let written = self
            .writes
            .as_ref()
            .map_or(&[][..], |writes| &writes.tables);
        PolicyError::check("writes.tables", written, |pattern| {
            matches_a_table(pattern, catalog)
        })
    }

    /// Whether `allowed_views` names the view.
    pub fn allows_view(&self, name: &TableName) -> bool {
        self.allowed_views
            .iter()
            .any(|pattern| pattern.matches_table(name))
    }

    fn allows_writes(&self, name: &TableName) -> bool {
        self.writes
            .as_ref()
            .is_some_and(|writes| writes.allows(name))
    }
}

fn matches_a_table(pattern: &Pattern, catalog: &Catalog) -> bool {
    catalog
        .tables
        .iter()
        .any(|table| pattern.matches_table(&table.name))
}

fn matches_a_column(pattern: &Pattern, catalog: &Catalog) -> bool {
    let has_match = |table: &Table| {
        table
            .columns
            .iter()
            .any(|column| pattern.matches_column(&table.name, &column.name))
    };
    catalog.tables.iter().any(has_match)
}

fn resembles(pattern: &Pattern, name: &[&str]) -> bool {
    let is_near = |(part, name): (&str, &&str)| {
        let part = part.to_lowercase();
        let name = name.to_lowercase();
        glob(&part, &name) || strsim::normalized_damerau_levenshtein(&part, &name) >= MISSPELLING
    };
    pattern.0.rsplit('.').zip(name.iter().rev()).all(is_near)
}
