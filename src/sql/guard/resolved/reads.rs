//! All that a statement reads, under its views too. Where that is in doubt, it errs towards more.

use std::collections::{BTreeMap, BTreeSet};

use super::queries::TreeBuilder;
use super::{RelationId, ResolvedQuery, Source};
use crate::sql::catalog::{Table, TableName};
use crate::sql::guard::functions::{is_harmless, without_builtin_prefix};
use crate::sql::guard::names::{NamedSource, Target};

/// The tables, views and columns that a statement reads.
#[derive(Default)]
pub struct Reads<'a> {
    /// Each table or view, with the places of its columns that are read.
    pub tables: BTreeMap<&'a TableName, (&'a Table, BTreeSet<usize>)>,
    pub unresolved: BTreeSet<Unresolved>,
    /// Whether some name may mean one of several columns, or a column that no catalog lists.
    pub has_inexact_name: bool,
    /// The functions that it calls, and that are not known to read only their arguments.
    pub opaque_functions: BTreeSet<String>,
}

/// Something that is used, and whose own reads are not known from its syntax.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Unresolved {
    View(TableName),
    /// A relation outside the catalog, by its name in lower case.
    Relation(String),
    /// Like `Relation`, but all its columns are read.
    WholeRow(String),
    /// A function that is not the engine's own, by its name in lower case.
    Function(String),
}

impl<'a> Reads<'a> {
    pub fn add(&mut self, table: &'a Table, places: impl IntoIterator<Item = usize>) {
        let (_, known) = self
            .tables
            .entry(&table.name)
            .or_insert((table, BTreeSet::new()));
        known.extend(places);
        if table.is_full_text() {
            known.extend(0..table.columns.len());
        }
    }
}

impl TreeBuilder<'_, '_> {
    /// Records what the tree reads. It goes by the bindings, so a clause that was never built still
    /// counts.
    pub(super) fn note_reads(&mut self) {
        let reading = self.reading;
        let tables = self.shared.resolved.tables;
        for table in reading.tables.iter().filter_map(|name| tables.table(name)) {
            self.shared.resolved.reads.add(table, []);
            if table.is_view() && !self.shared.views.contains_key(&table.name) {
                self.view_source(table);
            }
        }
        let resolved = &mut self.shared.resolved;
        resolved.reads.has_inexact_name |= !reading.bindings.are_exact();
        for source in reading.bindings.sources.values() {
            if let NamedSource::Unlisted(name) = source {
                resolved
                    .reads
                    .unresolved
                    .insert(Unresolved::Relation(name.to_lowercase()));
            }
        }
        for target in &reading.bindings.used {
            let (Target::Column(node, _) | Target::UndeclaredColumn(node, _) | Target::Row(node)) =
                target
            else {
                continue;
            };
            let Some(&relation) = self.relations.get(node) else {
                continue;
            };
            resolved.reads.has_inexact_name |= matches!(target, Target::UndeclaredColumn(..))
                && resolved[relation].table().is_some();
            // A row id is another name for a key, and a full-text table searches all its columns.
            let tell_nothing = tables.dialect.rules().implicit_columns_are_harmless;
            match (target, resolved[relation].table()) {
                (Target::Column(_, place), Some(table)) => resolved.reads.add(table, [*place]),
                (Target::Column(..) | Target::UndeclaredColumn(..), None) => {}
                (Target::UndeclaredColumn(_, name), Some(table))
                    if tell_nothing && table.column(name).is_none() => {}
                _ => resolved.note_whole_row(relation),
            }
        }
    }

    /// Records a call that may be to a user-defined function. `written` is the name as the query
    /// spells it: a built-in is written with no schema and no quotes.
    pub(super) fn note_function(&mut self, written: &str) {
        let dialect = self.shared.guard.dialect;
        let name = without_quotes(written);
        let is_builtin =
            is_harmless(&name, dialect) || without_builtin_prefix(&name, dialect).is_some();
        let is_plain = name == written && !name.contains('.');
        let bare = without_builtin_prefix(&name, dialect).unwrap_or(&name);
        let is_known = is_harmless(bare, dialect) && !self.is_users_function(&name);
        if !is_known && !self.shared.guard.extension_functions.contains(&name) {
            let opaque = &mut self.shared.resolved.reads.opaque_functions;
            opaque.insert(name.clone());
        }
        if self.is_users_function(&name) || !(is_builtin || is_plain) {
            let bare = name.rsplit('.').next().unwrap_or_default().to_owned();
            self.shared
                .resolved
                .reads
                .unresolved
                .insert(Unresolved::Function(bare));
        }
    }

    pub(super) fn is_users_function(&self, name: &str) -> bool {
        self.shared.resolved.tables.catalog.routines.contains(name)
    }
}

impl ResolvedQuery<'_> {
    pub(super) fn note_whole_row(&mut self, relation: RelationId) {
        let relation = &self.relations[relation.0];
        if let Some(table) = relation.table() {
            self.reads.add(table, 0..table.columns.len());
        } else if let Source::Unlisted(name) = &relation.source {
            self.reads
                .unresolved
                .insert(Unresolved::WholeRow(name.to_lowercase()));
        }
    }
}

/// A function's name without the marks that may stand around its parts.
pub(super) fn without_quotes(name: &str) -> String {
    name.replace(['"', '`', '[', ']'], "")
}
