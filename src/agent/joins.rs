//! Finds the keys that a warehouse does not declare: on partitions, under views, and in names.
//!
//! Invariant: a key is added only if both of its ends are in the visible catalog.

use std::collections::HashMap;

use super::search::KnownWords;
use crate::sql::catalog::{Catalog, Column, ForeignKey, Table, TableKind, TableName};
use crate::sql::guard::{Guard, Lineage};

/// Reading a view's definition takes a moment, and a catalog may have many thousands.
pub(super) const MAX_TRACED_VIEWS: usize = 1000;
/// How many views deep a column is followed.
const VIEW_DEPTH: usize = 3;
/// The stems of words that say what kind of table it is, and not what it holds.
const TABLE_KINDS: [&str; 8] = ["dim", "fct", "fact", "stg", "raw", "src", "tbl", "base"];

/// Each table's position in the catalog.
type Places = HashMap<TableName, usize>;

/// `catalog` must be the visible part of the guard's catalog.
pub fn add_undeclared_keys(catalog: &mut Catalog, guard: &Guard, places: &Places) {
    take_from_partitions(catalog, guard, places);
    take_through_views(catalog, guard, places);
    for (at, key) in guesses(catalog) {
        catalog.tables[at].add_foreign_key(key);
    }
}

/// Before PostgreSQL 11 a partitioned table could have no foreign key, so its partitions have them.
fn take_from_partitions(catalog: &mut Catalog, guard: &Guard, places: &Places) {
    let all_tables = guard.catalog().into_iter().flat_map(|whole| &whole.tables);
    for partition in all_tables.filter(|table| table.kind == TableKind::Unlisted) {
        let parents = partition.shares_rows_with.iter();
        for &parent in parents.filter_map(|name| places.get(name)) {
            for key in &partition.foreign_keys {
                let target = places.get(&key.target).map(|&at| &catalog.tables[at]);
                if target.is_some_and(|target| target.spell_columns(&key.target_columns).is_some())
                {
                    catalog.tables[parent].add_foreign_key(key.clone());
                }
            }
        }
    }
}

fn take_through_views(catalog: &mut Catalog, guard: &Guard, places: &Places) {
    let has_keys = |table: &Table| !table.unique_keys.is_empty() || !table.foreign_keys.is_empty();
    if !catalog.tables.iter().any(has_keys) {
        return;
    }
    let mut traced = Vec::new();
    let all_tables = guard.catalog().into_iter().flat_map(|whole| &whole.tables);
    let views = all_tables.filter(|table| table.is_view() && places.contains_key(&table.name));
    for view in views.take(MAX_TRACED_VIEWS) {
        traced.extend(
            guard
                .lineage(view)
                .map(|lineage| (places[&view.name], lineage)),
        );
    }
    for _depth in 0..VIEW_DEPTH {
        for (view, lineage) in &traced {
            let mut sources: Vec<&TableName> = Vec::new();
            sources.extend(lineage.columns.iter().map(|(_, origin)| &origin.table));
            sources.dedup();
            for &source in sources.into_iter().filter_map(|name| places.get(name)) {
                let source = catalog.tables[source].clone();
                inherit(&mut catalog.tables[*view], &source, lineage);
            }
        }
    }
}

/// Gives a view the keys of one table under it, as far as it shows their columns.
fn inherit(view: &mut Table, source: &Table, lineage: &Lineage) {
    let in_view = |columns: &[String]| -> Option<Vec<String>> {
        let renamed = |name: &String| {
            let mut columns = lineage.columns.iter();
            let (own, _) =
                columns.find(|(_, from)| from.table == source.name && from.column == *name)?;
            Some(own.clone())
        };
        columns.iter().map(renamed).collect()
    };
    for key in &source.foreign_keys {
        if let Some(columns) = in_view(&key.columns) {
            view.add_foreign_key(ForeignKey {
                columns,
                ..key.clone()
            });
        }
    }
    for key in &source.unique_keys {
        let Some(columns) = in_view(key) else {
            continue;
        };
        if lineage.repeats_no_row {
            view.add_unique_key(&columns);
        }
        view.add_foreign_key(ForeignKey {
            columns,
            target: source.name.clone(),
            target_columns: key.clone(),
            is_guess: false,
        });
    }
}

/// Guesses a foreign key from a column such as `customer_id`, if it has none, to the table of
/// customers in the same schema.
fn guesses(catalog: &Catalog) -> Vec<(usize, ForeignKey)> {
    let mut known_words = KnownWords::default();
    let mut by_subject: HashMap<(&str, Vec<String>), &Table> = HashMap::new();
    for table in &catalog.tables {
        let mut subject = known_words.of(&table.name.table).to_vec();
        subject.retain(|word| !TABLE_KINDS.contains(&word.as_str()));
        let known = by_subject
            .entry((&table.name.schema, subject))
            .or_insert(table);
        // Of `customers` and `stg_customers`, the plainer name is the likelier.
        if table.name.table.len() < known.name.table.len() {
            *known = table;
        }
    }
    let mut guesses = Vec::new();
    for (at, table) in catalog.tables.iter().enumerate() {
        for column in &table.columns {
            let Some((last, subject)) = known_words.of(&column.name).split_last() else {
                continue;
            };
            if !["id", "key"].contains(&last.as_str()) || subject.is_empty() {
                continue;
            }
            if let Some(target) = by_subject.get(&(&table.name.schema, subject.to_vec())) {
                guesses.extend(guess(table, column, target).map(|key| (at, key)));
            }
        }
    }
    guesses
}

fn guess(table: &Table, column: &Column, target: &Table) -> Option<ForeignKey> {
    let mut keys = table.foreign_keys.iter();
    if target.name == table.name || keys.any(|key| key.columns.contains(&column.name)) {
        return None;
    }
    let target_column = target.column(&column.name).or(target.column("id"))?;
    Some(ForeignKey {
        columns: vec![column.name.clone()],
        target: target.name.clone(),
        target_columns: vec![target_column.name.clone()],
        is_guess: true,
    })
}
