//! The user-defined types that would give away the values of a hidden column.

use std::collections::HashSet;

use crate::sql::catalog::{Catalog, Column, Table, UserType, mentions};

/// The user-defined types that no visible column has. The list is empty unless some hidden column
/// of a table has a user-defined type.
pub fn unshown_types(catalog: &Catalog) -> Vec<String> {
    let tables = &catalog.tables;
    let names = Vec::from_iter(catalog.user_types.iter().map(|own| own.name.clone()));
    let has_user_type = |column: &Column| {
        let data_type = column.data_type.to_lowercase().replace('"', "");
        mentions(&data_type, "enum") || names_any(&data_type, &names)
    };
    let hides_one = |table: &Table| {
        let mut columns = table.columns.iter();
        !table.is_view() && columns.any(|own| (table.hidden || own.hidden) && has_user_type(own))
    };
    if names.is_empty() || !tables.iter().any(hides_one) {
        return Vec::new();
    }
    let columns = tables
        .iter()
        .filter(|own| !own.hidden)
        .flat_map(|own| &own.columns);
    let mut shown_types = HashSet::new();
    let mut shown_labels = HashSet::new();
    for column in columns.filter(|column| !column.hidden) {
        let name = column.data_type.trim_end_matches("[]").rsplit('.').next();
        shown_types.extend(name.map(|name| name.trim_matches('"').to_lowercase()));
        shown_labels.insert(&column.labels);
    }
    // An enum is identified by its labels, since types in two schemas can share a name.
    let is_shown = |own: &&UserType| match own.labels[..] {
        [] => shown_types.contains(&own.name),
        _ => shown_labels.contains(&own.labels),
    };
    let unshown = catalog.user_types.iter().filter(|own| !is_shown(own));
    unshown.map(|own| own.name.clone()).collect()
}

/// Whether `written`, a type in lower case, names one of `types` or an array of one.
pub fn names_any(written: &str, types: &[String]) -> bool {
    let written = &written.replace(" time zone", "");
    let is_named = |name: &String| {
        let name = name.replace('"', "");
        mentions(written, &name) || mentions(written, &format!("_{name}"))
    };
    types.iter().any(is_named)
}
