//! Builds tables from catalog queries. Each engine writes its queries to return the same shapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::sql::catalog::{
    Bypass, Column, Definition, ForeignKey, RowSecurity, Table, TableKind, TableName, UserType,
};
use crate::sql::checks::allowed_values;
use crate::sql::dialect::Dialect;

/// A row of values as text, in which `None` is NULL.
pub type TextRow = Vec<Option<String>>;

/// The rows of an engine's catalog queries. Every row starts with a schema and a table, and each
/// field says what follows them. A row may end early, where an engine knows no more.
#[derive(Default)]
pub struct Listing {
    /// Then: `table`, `unlisted` or `view`; comment; definition; `denied` if the login may not read
    /// it; about how many rows it has; its id; the keys that it is a partition by.
    pub tables: Vec<TextRow>,
    /// Then, in the table's order: name; type; comment; enum labels as a JSON array; generating
    /// expression; `denied` if the login may not read it; its id.
    pub columns: Vec<TextRow>,
    /// Then, in the key's order and primary keys first: key name; column; and for a foreign key,
    /// the target's schema, table and column.
    pub keys: Vec<TextRow>,
    /// Then the schema and name of a table whose rows it shares.
    pub relatives: Vec<TextRow>,
    /// Then the first column or expression of an index, or a partition key.
    pub indexed: Vec<TextRow>,
    /// Then `some` or `none`, for the rows that row security may admit, and what to read to see if
    /// it does.
    pub row_security: Vec<TextRow>,
    /// Then `own` if it goes round row security that binds the login, or else `others`.
    pub bypasses: Vec<TextRow>,
    /// Then a definition that holds `CHECK (…)`, and for a domain's, the column that it applies to.
    pub checks: Vec<TextRow>,
}

impl Listing {
    /// Puts each row with its table. Rows of tables that are not listed are dropped.
    pub fn into_tables(self, dialect: Dialect) -> Vec<Table> {
        let mut tables = BTreeMap::new();
        for row in &self.tables {
            let kind = match text(row, 2).as_str() {
                "view" => TableKind::View {
                    definition: filled(row, 4),
                },
                "unlisted" => TableKind::Unlisted,
                _ => TableKind::Table,
            };
            let table = Table {
                name: name(row, 0),
                kind,
                comment: filled(row, 3),
                is_denied: filled(row, 5).is_some(),
                estimated_rows: text(row, 6).parse().ok(),
                id: filled(row, 7),
                partition_keys: filled(row, 8),
                ..Table::default()
            };
            tables.insert(name(row, 0), table);
        }
        for row in &self.columns {
            let Some(table) = tables.get_mut(&name(row, 0)) else {
                continue;
            };
            table.columns.push(Column {
                name: text(row, 2),
                data_type: text(row, 3),
                comment: filled(row, 4),
                labels: serde_json::from_str(&text(row, 5)).unwrap_or_default(),
                generated_from: filled(row, 6),
                is_denied: filled(row, 7).is_some(),
                id: filled(row, 8),
                ..Column::default()
            });
        }
        for key in self.keys.chunk_by(|one, next| one[..3] == next[..3]) {
            let Some(table) = tables.get_mut(&name(&key[0], 0)) else {
                continue;
            };
            let column = |at| key.iter().map(|row| text(row, at)).collect();
            match filled(&key[0], 5) {
                Some(_) => table.foreign_keys.push(ForeignKey {
                    columns: column(3),
                    target: name(&key[0], 4),
                    target_columns: column(6),
                    is_guess: false,
                }),
                None => table.unique_keys.push(column(3)),
            }
        }
        for row in &self.relatives {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                table.shares_rows_with.push(name(row, 2));
            }
        }
        for row in &self.indexed {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                table.indexed.push(text(row, 2).to_lowercase());
            }
        }
        for row in &self.row_security {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                let admitted = if text(row, 2) == "none" {
                    RowSecurity::AdmitsNothing
                } else {
                    RowSecurity::Filters
                };
                table.row_security = table.row_security.max(admitted);
                table.row_security_probes.insert(text(row, 3));
            }
        }
        for row in &self.bypasses {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                table.bypass = table.bypass.max(match text(row, 2).as_str() {
                    "own" => Bypass::ThisLogin,
                    _ => Bypass::OtherLogins,
                });
            }
        }
        for row in &self.checks {
            if let Some(table) = tables.get_mut(&name(row, 0)) {
                add_labels(table, row, dialect);
            }
        }
        for table in tables.values_mut() {
            table.is_denied |=
                !table.columns.is_empty() && table.columns.iter().all(|column| column.is_denied);
        }
        tables.into_values().collect()
    }
}

/// Where several constraints list a column's values, it may hold only those that are in all.
fn add_labels(table: &mut Table, check: &TextRow, dialect: Dialect) {
    for allowed in allowed_values(&text(check, 2), dialect) {
        let name = filled(check, 3).unwrap_or(allowed.column);
        let Some(column) = table.column_mut(&name) else {
            continue;
        };
        if column.labels.is_empty() {
            column.labels = allowed.values;
        } else {
            column.labels.retain(|label| allowed.values.contains(label));
        }
    }
}

/// Whether any of these tables now has other columns than the catalog gave it. `columns` has a row
/// for each, as in a [`Listing`]. What a view reads may have changed as well, so it always counts.
pub fn columns_differ(tables: &[&Table], columns: &[TextRow]) -> bool {
    tables.iter().any(|table| {
        let own = columns.iter().filter(|row| name(row, 0) == table.name);
        let known = table.columns.iter().map(|column| column.name.clone());
        table.is_view() || !own.map(|row| text(row, 2)).eq(known)
    })
}

/// A session's zone, from one row that holds its name and its present offset in seconds. A server
/// may call it by an abbreviation, or by a name that means another zone here.
pub fn time_zone(rows: &[TextRow]) -> Option<TimeZone> {
    let row = rows.first()?;
    let offset = Offset::from_seconds(text(row, 1).parse().ok()?).ok()?;
    let named = TimeZone::get(&text(row, 0))
        .ok()
        .filter(|zone| zone.to_offset(Timestamp::now()) == offset);
    Some(named.unwrap_or_else(|| TimeZone::fixed(offset)))
}

/// Each row has a type's name in lower case, and any labels as a JSON array.
pub fn user_types(rows: &[TextRow]) -> Vec<UserType> {
    let user_type = |row: &TextRow| UserType {
        name: text(row, 0),
        labels: serde_json::from_str(&text(row, 1)).unwrap_or_default(),
    };
    rows.iter().map(user_type).collect()
}

/// A cell's text, which is empty for NULL.
pub fn text(row: &TextRow, at: usize) -> String {
    filled(row, at).unwrap_or_default()
}

/// The first cell of each row.
pub fn firsts<C: FromIterator<String>>(rows: &[TextRow]) -> C {
    rows.iter().filter_map(|row| filled(row, 0)).collect()
}

/// A cell's text, unless it is NULL, empty or missing.
pub fn filled(row: &TextRow, at: usize) -> Option<String> {
    row.get(at)
        .cloned()
        .flatten()
        .filter(|text| !text.is_empty())
}

fn name(row: &TextRow, at: usize) -> TableName {
    TableName::new(text(row, at), text(row, at + 1))
}

/// Each row has a name, its SQL or `table`, and for a relation, its columns.
pub fn definitions(rows: &[TextRow]) -> Option<Arc<[Definition]>> {
    let definition = |row: &TextRow| Definition {
        name: text(row, 0).to_lowercase(),
        text: filled(row, 1).map(|sql| if sql == "table" { String::new() } else { sql }),
        columns: text(row, 2),
    };
    Some(rows.iter().map(definition).collect())
}
