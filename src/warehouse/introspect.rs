//! Builds tables from catalog queries. Each engine writes its queries to return the same shapes.

use std::collections::BTreeMap;

use crate::catalog::{Column, ForeignKey, Table, TableKind, TableName};

pub type TextRow = Vec<Option<String>>;

/// Every row starts with a schema and a table.
#[derive(Default)]
pub struct Listing {
    /// Then: `table`, `unlisted` or `view`; comment; definition.
    pub tables: Vec<TextRow>,
    /// Then, in the table's order: name; type; comment; enum labels as a JSON array; generating expression.
    pub columns: Vec<TextRow>,
    /// Then, in the key's order and primary keys first: key name; column; and for a foreign key, the
    /// target's schema, table and column.
    pub keys: Vec<TextRow>,
    /// Then the schema and name of a table whose rows it shares.
    pub relatives: Vec<TextRow>,
}

impl Listing {
    pub fn into_tables(self) -> Vec<Table> {
        let mut tables = BTreeMap::new();
        for row in &self.tables {
            let kind = match text(row, 2).as_str() {
                "view" => TableKind::View { definition: filled(row, 4) },
                "unlisted" => TableKind::Unlisted,
                _ => TableKind::Table,
            };
            tables
                .insert(name(row, 0), Table { name: name(row, 0), kind, comment: filled(row, 3), ..Table::default() });
        }
        for row in &self.columns {
            let Some(table) = tables.get_mut(&name(row, 0)) else { continue };
            table.columns.push(Column {
                name: text(row, 2),
                data_type: text(row, 3),
                comment: filled(row, 4),
                labels: serde_json::from_str(&text(row, 5)).unwrap_or_default(),
                generated_from: filled(row, 6),
                hidden: false,
            });
        }
        for key in self.keys.chunk_by(|one, next| one[..3] == next[..3]) {
            let Some(table) = tables.get_mut(&name(&key[0], 0)) else { continue };
            let column = |at| key.iter().map(|row| text(row, at)).collect();
            match filled(&key[0], 5) {
                Some(_) => table.foreign_keys.push(ForeignKey {
                    columns: column(3),
                    target: name(&key[0], 4),
                    target_columns: column(6),
                }),
                None => table.unique_keys.push(column(3)),
            }
        }
        for row in &self.relatives {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                table.shares_rows_with.push(name(row, 2));
            }
        }
        tables.into_values().collect()
    }
}

pub fn text(row: &TextRow, at: usize) -> String {
    filled(row, at).unwrap_or_default()
}

/// The first cell of each row.
pub fn firsts<C: FromIterator<String>>(rows: &[TextRow]) -> C {
    rows.iter().filter_map(|row| filled(row, 0)).collect()
}

fn filled(row: &TextRow, at: usize) -> Option<String> {
    row.get(at).cloned().flatten().filter(|text| !text.is_empty())
}

fn name(row: &TextRow, at: usize) -> TableName {
    TableName::new(text(row, at), text(row, at + 1))
}
