//! Hides what would give hidden values away: copies, generated columns, partitions and views.

use super::Guard;
use super::names::Reading;
use super::passing::{self, ViewCaution};
use super::rules::ViewTables;
use super::tables::Tables;
use crate::sql::catalog::{Catalog, Table, TableKind, TableName, mentions};

/// Hides the tables that share rows with a hidden table, and the columns that copy or are computed
/// from hidden ones. Returns whether it hid anything.
pub(super) fn hide_derived(catalog: &mut Catalog) -> bool {
    let mut changed = false;
    for at in 0..catalog.tables.len() {
        let table = &catalog.tables[at];
        let relatives = || {
            table
                .shares_rows_with
                .iter()
                .filter_map(|name| catalog.table(name))
        };
        let hide_table = !table.hidden
            && (relatives().any(|relative| relative.hidden)
                || (table.is_full_text() && table.has_hidden_columns()));
        let secrets: Vec<String> = relatives()
            .chain([table])
            .flat_map(|table| &table.columns)
            .filter(|column| column.hidden)
            .map(|column| column.name.to_lowercase())
            .collect();
        let table = &mut catalog.tables[at];
        table.hidden |= hide_table;
        changed |= hide_table;
        for column in table.columns.iter_mut().filter(|column| !column.hidden) {
            let source = column
                .generated_from
                .as_deref()
                .unwrap_or_default()
                .to_lowercase();
            column.hidden = column.reads_elsewhere
                || secrets.iter().any(|secret| {
                    *secret == column.name.to_lowercase() || mentions(&source, secret)
                });
            changed |= column.hidden;
        }
    }
    changed
}

/// Every view starts out hidden, and is cleared once its own definition passes the guard. A view
/// that cannot be read or parsed therefore stays hidden. Returns whether it cleared any.
pub(super) fn unhide_safe_views(guard: &mut Guard, caution: ViewCaution) -> bool {
    let Some(tables) = &guard.tables else {
        return false;
    };
    let judge = |name: &TableName| {
        let view = tables.table(name)?;
        match &view.kind {
            TableKind::View { .. } => judge_view(view, guard, caution),
            TableKind::Table => {
                let mut sources = view.shares_rows_with.iter();
                let is_clear = |own| own == name || !tables.withheld_views.contains(own);
                sources
                    .all(is_clear)
                    .then_some(Clearance::ReadsNothingHidden)
            }
            TableKind::Unlisted => None,
        }
    };
    let withheld = tables.withheld_views.iter();
    let cleared = Vec::from_iter(withheld.filter_map(|name| Some((name.clone(), judge(name)?))));
    if let Some(tables) = &mut guard.tables {
        for (name, clearance) in &cleared {
            tables.clear_view(name);
            if let Clearance::PassesOnCredentials(columns) = clearance {
                tables.hide_credentials(name, columns);
                guard.passing_views.insert(name.clone());
            }
        }
    }
    !cleared.is_empty()
}

/// Why a view may be read.
enum Clearance {
    ReadsNothingHidden,
    /// The view only selects credentials, into these columns, and makes no other use of them.
    PassesOnCredentials(Vec<String>),
}

fn judge_view(view: &Table, guard: &Guard, caution: ViewCaution) -> Option<Clearance> {
    let tables = guard.tables.as_ref()?;
    guard.inspect_view(view, |query, tokens, renames| {
        let (reading, clearance) = match guard.judge(query, tokens) {
            Ok(reading) => (reading, Clearance::ReadsNothingHidden),
            Err(_) if renames => return None,
            Err(_) => {
                let (reading, columns) = passing::judge(view, query, tokens, guard, caution)?;
                (reading, Clearance::PassesOnCredentials(columns))
            }
        };
        finds_the_same_tables(&view.name, &reading, tables).then_some(clearance)
    })
}

/// Whether the engine is sure to resolve the table names in a view's definition as the guard did.
pub(super) fn finds_the_same_tables(view: &TableName, reading: &Reading, tables: &Tables) -> bool {
    let parts_needed = match tables.dialect.rules().view_tables {
        ViewTables::AsInSession => 1,
        ViewTables::InItsOwnSchema if tables.catalog.search_path.contains(&view.schema) => 1,
        ViewTables::InItsOwnSchema => tables.dialect.schema_path(&view.schema).len() + 1,
        ViewTables::Unknown => 3,
    };
    reading
        .table_name_lengths
        .iter()
        .all(|&parts| parts >= parts_needed)
}

/// The partition that holds a row reveals the row's key, so such a partition must be hidden. The
/// parent table stays readable.
pub(super) fn is_partitioned_by_hidden(table: &Table) -> bool {
    let keys = table
        .partition_keys
        .as_deref()
        .unwrap_or_default()
        .to_lowercase();
    table
        .columns
        .iter()
        .any(|column| column.hidden && mentions(&keys, &column.name.to_lowercase()))
}
