//! A series of daily tables, which prompts and cards show as one wildcard table.

use std::collections::{BTreeSet, HashMap, HashSet};

use sqlparser::ast::Ident;

use super::tables::Tables;
use crate::sql::catalog::{Table, TableName};

/// Replaces shards with the name of their series, wherever `names` has several shards of one
/// series.
pub fn abridge(names: &BTreeSet<TableName>, tables: &Tables) -> BTreeSet<TableName> {
    let series_of = |name| Some(&tables.table(name)?.shard.as_ref()?.series);
    let mut counts: HashMap<&TableName, usize> = HashMap::new();
    for series in names.iter().filter_map(series_of) {
        *counts.entry(series).or_default() += 1;
    }
    names
        .iter()
        .map(|name| {
            series_of(name)
                .filter(|series| counts[series] > 1)
                .unwrap_or(name)
                .clone()
        })
        .collect()
}

/// The catalog's tables as a prompt lists them, with a wildcard in place of the shards that it
/// reads.
pub fn listed(tables: &Tables) -> Vec<Table> {
    let mut wildcards = Vec::new();
    let mut merged: HashSet<&TableName> = HashSet::new();
    for table in &tables.catalog.tables {
        if let Some((wildcard, shards)) = merge(table, tables) {
            wildcards.push(wildcard);
            merged.extend(shards.into_iter().map(|shard| &shard.name));
        }
    }
    let stands_alone = |table: &&Table| {
        !merged.contains(&table.name)
            && table.shard.as_ref().is_none_or(|shard| !shard.needs_newest)
    };
    tables
        .catalog
        .tables
        .iter()
        .filter(stands_alone)
        .cloned()
        .chain(wildcards)
        .collect()
}

/// If `newest` is the newest shard of a series, returns the widest wildcard table of that series
/// that may be read, and the shards that it matches.
fn merge<'a>(newest: &Table, tables: &'a Tables) -> Option<(Table, Vec<&'a Table>)> {
    let series = &newest
        .shard
        .as_ref()
        .filter(|shard| shard.is_newest)?
        .series;
    let name = &newest.name.table;
    let (prefix, matched) = (series.table.len() - 1..name.len()).find_map(|length| {
        let prefix = &name[..length];
        let matched = tables
            .find(&[Ident::new(&series.schema), Ident::new(format!("{prefix}*"))])
            .ok()?;
        Some((prefix, matched))
    })?;
    let all_columns = matched.iter().flat_map(|table| &table.columns);
    let hidden: HashSet<&str> = all_columns
        .filter(|column| column.hidden)
        .map(|column| &*column.name)
        .collect();
    let is_own = |table: &&Table| {
        table
            .shard
            .as_ref()
            .is_some_and(|shard| shard.series == *series)
    };
    let shards: Vec<&Table> = matched.into_iter().filter(is_own).collect();
    let suffixes = shards.iter().map(|shard| &shard.name.table[prefix.len()..]);
    let first = suffixes.clone().min()?;
    let last = suffixes.max()?;

    let mut wildcard = Table {
        name: TableName::new(&series.schema, format!("{prefix}*")),
        layout: Some(format!(
            "One shard a day: always filter on _TABLE_SUFFIX, which runs from '{first}' to \
             '{last}'."
        )),
        shard: None,
        unique_keys: Vec::new(),
        ..newest.clone()
    };
    for column in &mut wildcard.columns {
        column.hidden = hidden.contains(&*column.name);
    }
    Some((wildcard, shards))
}
