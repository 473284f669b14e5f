//! Which views may draw on which tables, going by the names in their definitions. It errs towards
//! yes.

use std::collections::BTreeSet;

use super::catalog::{Bypass, Catalog, RowSecurity, Table, TableKind, TableName, mentions};

/// The views whose definitions name a source, directly or through other views.
pub fn views_over(catalog: &Catalog, is_source: impl Fn(&Table) -> bool) -> BTreeSet<TableName> {
    let mut sources = Vec::from_iter(catalog.tables.iter().filter(|table| is_source(table)));
    let mut found = BTreeSet::new();
    if sources.is_empty() {
        return found;
    }
    let mut others = Vec::new();
    for view in &catalog.tables {
        if let Some(definition) = view.definition() {
            others.push((view, definition.to_lowercase()));
        }
    }
    while let Some(source) = sources.pop() {
        let name = source.name.table.to_lowercase();
        // A definition doubles or escapes a quote within a name.
        let name = name
            .split(['"', '`', ']', '\'', '\\'])
            .max_by_key(|part| part.len());
        let names_it = |(view, definition): &mut (&Table, String)| {
            view.name != source.name && mentions(definition, name.unwrap_or_default())
        };
        for (view, _) in others.extract_if(.., names_it) {
            found.insert(view.name.clone());
            sources.push(view);
        }
    }
    found
}

/// Marks whatever may show a filtered table's rows unfiltered, on an engine that does not say what
/// its views read. `reads_as_login` says whether the login's policies apply inside a view.
pub fn mark_bypasses(catalog: &mut Catalog, reads_as_login: impl Fn(&TableName) -> bool) {
    let is_filtered = |table: &Table| table.row_security != RowSecurity::Off;
    if !catalog.tables.iter().any(is_filtered) {
        return;
    }
    let over_filtered = views_over(catalog, is_filtered);
    let goes_round = |table: &Table| {
        let mut relatives = table.shares_rows_with.iter();
        let shares_rows = relatives.any(|name| catalog.table(name).is_some_and(is_filtered));
        let may_read_any = table.kind == TableKind::View { definition: None };
        let reads_as_another = over_filtered.contains(&table.name) && !reads_as_login(&table.name);
        !is_filtered(table) && (shares_rows || may_read_any || reads_as_another)
    };
    let mut bypasses = views_over(catalog, goes_round);
    let direct = catalog.tables.iter().filter(|table| goes_round(table));
    bypasses.extend(direct.map(|table| table.name.clone()));
    for table in &mut catalog.tables {
        if bypasses.contains(&table.name) {
            table.bypass = Bypass::ThisLogin;
        }
    }
}
