//! All that a statement may read, also through functions, and views that could not be resolved.
//!
//! Such a definition is taken to read every column of each table that it names. That errs towards
//! more, which is the safe side both for the audit and for a standing approval.

use std::collections::{BTreeMap, BTreeSet};

use crate::sql::catalog::{Column, Definition, Table, TableKind, mentions};
use crate::sql::guard::resolved::{Reads, ResolvedQuery, Unresolved};
use crate::sql::guard::tables::Tables;

/// What a statement depends on.
pub(in crate::sql::guard) struct Dependencies<'a> {
    pub reads: Reads<'a>,
    /// The functions, and the relations outside the catalog, that it may use.
    pub definitions: BTreeSet<&'a Definition>,
    /// The relations outside the catalog of which the statement may read every column.
    pub read_whole: BTreeSet<&'a Definition>,
    /// The name of a view or a function that the statement uses, if its definition is not
    /// available.
    pub unknown: Option<String>,
}

/// For each table and view, the columns that are read. A partition counts for its table too.
pub(super) fn for_audit(
    query: &ResolvedQuery<'_>,
    sql: &str,
) -> BTreeMap<String, BTreeSet<String>> {
    let tables = query.tables;
    let mut reads: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let dependencies = Dependencies::of(query, sql);
    // A table of another schema has a name here, but nothing says which of its columns are read.
    for outside in dependencies
        .definitions
        .iter()
        .filter(|own| !own.columns.is_empty())
    {
        reads.entry(outside.name.clone()).or_default();
    }
    for unresolved in &query.reads.unresolved {
        if let Unresolved::Relation(name) = unresolved {
            reads.entry(name.clone()).or_default();
        }
    }
    for (table, places) in dependencies.reads.tables.into_values() {
        let columns = || {
            places
                .iter()
                .map(|&place| table.columns[place].name.clone())
        };
        let own_name = table.lasting_name();
        let wholes = wholes_of(table, tables)
            .into_iter()
            .map(|whole| &whole.name);
        for name in wholes.chain([own_name]) {
            reads
                .entry(tables.catalog.label(name))
                .or_default()
                .extend(columns());
        }
    }
    reads
}

/// The tables that share a table's rows, and that are no partitions themselves.
fn wholes_of<'a>(table: &'a Table, tables: &'a Tables) -> Vec<&'a Table> {
    let mut seen = BTreeSet::from([&table.name]);
    let mut pending = vec![table];
    let mut wholes = Vec::new();
    while let Some(part) = pending.pop() {
        let relatives = part
            .shares_rows_with
            .iter()
            .filter(|name| seen.insert(name));
        for relative in relatives.filter_map(|name| tables.table(name)) {
            match (&relative.kind, &table.kind) {
                (TableKind::Unlisted, TableKind::Unlisted) => pending.push(relative),
                (TableKind::Unlisted, _) => {}
                _ => wholes.push(relative),
            }
        }
    }
    wholes
}

impl<'a> Dependencies<'a> {
    /// Follows each view and function, as far as the catalog has its definition.
    pub fn of(query: &ResolvedQuery<'a>, sql: &str) -> Self {
        let tables = query.tables;
        let mut found = Self {
            reads: Reads {
                tables: query.reads.tables.clone(),
                ..Reads::default()
            },
            definitions: BTreeSet::new(),
            read_whole: BTreeSet::new(),
            unknown: None,
        };
        let mut texts = Vec::new();
        for unresolved in &query.reads.unresolved {
            match unresolved {
                Unresolved::View(name) => texts.extend(
                    tables
                        .table(name)
                        .and_then(|view| found.text_of(view, tables)),
                ),
                Unresolved::Relation(name)
                | Unresolved::WholeRow(name)
                | Unresolved::Function(name) => {
                    let named = Vec::from_iter(definitions(tables).filter(|own| own.name == *name));
                    if named.is_empty() {
                        found.unknown = Some(name.clone());
                    }
                    if let Unresolved::WholeRow(_) = unresolved {
                        found.read_whole.extend(&named);
                    }
                    texts.extend(named.into_iter().filter_map(|own| found.add(own)));
                }
            }
        }
        for (table, places) in query.reads.tables.values() {
            let generated = places
                .iter()
                .filter_map(|&place| table.columns[place].generated_from.as_ref());
            for expression in generated.map(|own| own.to_lowercase()) {
                let called = definitions(tables)
                    .filter(|own| own.columns.is_empty() && mentions(&expression, &own.name));
                texts.extend(called.filter_map(|own| found.add(own)));
            }
        }
        texts.extend(found.behind_operators(sql, tables));
        for (table, _) in query.reads.tables.values() {
            if let Some(text) = table.definition() {
                texts.extend(found.behind_operators(text, tables));
            }
        }
        found.follow(texts, tables);
        found
    }

    /// Adds the functions behind the user-defined operators and casts that a text may use, and
    /// returns the definitions of those that are new.
    fn behind_operators(&mut self, text: &str, tables: &'a Tables) -> Vec<&'a str> {
        let text = text.to_lowercase();
        let hooks = tables.catalog.hooks.iter();
        let used = hooks.filter(|hook| text.contains(&hook.spelling.to_lowercase()));
        let functions =
            used.flat_map(|hook| definitions(tables).filter(|own| own.name == hook.function));
        functions.filter_map(|own| self.add(own)).collect()
    }

    /// Adds the tables and functions that these texts name, and follows their definitions in turn.
    fn follow(&mut self, mut texts: Vec<&'a str>, tables: &'a Tables) {
        let mut seen = BTreeSet::new();
        while let Some(text) = texts.pop() {
            let text = text.to_lowercase();
            for table in &tables.catalog.tables {
                if mentions(&text, &table.name.table.to_lowercase()) && seen.insert(&table.name) {
                    self.reads.add(table, 0..table.columns.len());
                    texts.extend(self.text_of(table, tables));
                }
            }
            for definition in definitions(tables).filter(|own| mentions(&text, &own.name)) {
                self.read_whole.insert(definition);
                texts.extend(self.add(definition));
            }
            texts.extend(self.behind_operators(&text, tables));
        }
    }

    /// Returns the definition's text the first time that it is added.
    fn add(&mut self, definition: &'a Definition) -> Option<&'a str> {
        if definition.text.is_none() {
            self.unknown = Some(definition.name.clone());
        }
        definition
            .text
            .as_deref()
            .filter(|_| self.definitions.insert(definition))
    }

    /// The definition of a view that has not been resolved.
    fn text_of(&mut self, view: &'a Table, tables: &Tables) -> Option<&'a str> {
        let TableKind::View { definition } = &view.kind else {
            return None;
        };
        if definition.is_none() || tables.catalog.definitions.is_none() {
            self.unknown = Some(view.name.table.clone());
        }
        definition.as_deref()
    }
}

/// The PostgreSQL composite types of these columns, and of their fields in turn.
pub(super) fn composite_types<'a>(
    columns: impl Iterator<Item = &'a Column>,
    tables: &'a Tables,
) -> BTreeSet<&'a Definition> {
    let mut found = BTreeSet::new();
    let mut texts = Vec::from_iter(BTreeSet::from_iter(
        columns.map(|own| own.data_type.as_str()),
    ));
    while let Some(text) = texts.pop() {
        let text = text.to_lowercase();
        for own in tables
            .catalog
            .composite_types
            .iter()
            .filter(|own| mentions(&text, &own.name))
        {
            if found.insert(own) {
                texts.push(&own.columns);
            }
        }
    }
    found
}

fn definitions(tables: &Tables) -> impl Iterator<Item = &Definition> {
    tables.catalog.definitions.iter().flat_map(|all| all.iter())
}
