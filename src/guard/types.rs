//! The user-defined types that would give away the values of a hidden column.

use std::collections::HashSet;

use crate::sql::catalog::{Catalog, UserType, mentions};

/// Once anything is hidden, the names of those that no visible column has.
pub fn unshown_types(catalog: &Catalog) -> Vec<String> {
    let tables = &catalog.tables;
    let hides_something = tables
        .iter()
        .any(|own| own.hidden || own.has_hidden_columns());
    if catalog.user_types.is_empty() || !hides_something {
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
    // An enum goes by its labels, as types of two schemas can share a name.
    let is_shown = |own: &&UserType| match own.labels[..] {
        [] => shown_types.contains(&own.name),
        _ => shown_labels.contains(&own.labels),
    };
    let unshown = catalog.user_types.iter().filter(|own| !is_shown(own));
    unshown.map(|own| own.name.clone()).collect()
}

/// Whether a type, as it is written in lower case, names one of them or an array of one.
pub fn names_any(written: &str, types: &[String]) -> bool {
    let is_named = |name: &String| {
        let name = name.replace('"', "");
        mentions(written, &name) || mentions(written, &format!("_{name}"))
    };
    types.iter().any(is_named)
}
