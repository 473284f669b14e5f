//! What has been made of some data files: their tables, columns and types.

use super::{count, line};
use crate::sql::catalog::{Catalog, Table};

/// How many tables are described, and how many columns of each.
const TABLES: usize = 30;
const COLUMNS: usize = 100;
/// For how many sheets the reason is given why they are left out.
const LEFT_OUT: usize = 10;

/// A line for each table, and one for whatever was noted as it was read.
pub fn understood(catalog: &Catalog) -> String {
    let mut lines = Vec::new();
    for table in catalog.tables.iter().take(TABLES) {
        lines.push(table_line(table));
        lines.extend(
            table
                .comment
                .iter()
                .map(|notes| format!("  {}", line(notes, 2000))),
        );
    }
    lines.extend(more(catalog.tables.len(), TABLES, "more table"));
    lines.extend(
        catalog
            .left_out
            .iter()
            .take(LEFT_OUT)
            .map(|own| line(own, 600)),
    );
    lines.extend(more(
        catalog.left_out.len(),
        LEFT_OUT,
        "more left-out sheet",
    ));
    lines.join("\n")
}

fn table_line(table: &Table) -> String {
    let columns = table.columns.iter().take(COLUMNS);
    let mut columns =
        Vec::from_iter(columns.map(|own| line(&format!("{} {}", own.name, own.data_type), 200)));
    columns.extend(more(table.columns.len(), COLUMNS, "more column"));
    let size = table
        .estimated_rows
        .map(|rows| format!(" ({})", count(rows, "row")));
    format!(
        "• {}{}: {}",
        line(&table.name.table, 200),
        size.unwrap_or_default(),
        columns.join(", ")
    )
}

fn more(all: usize, shown: usize, noun: &str) -> Option<String> {
    (all > shown).then(|| format!("and {}", count((all - shown) as u64, noun)))
}
