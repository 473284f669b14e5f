//! Columns and values as MySQL's own client shows them.

use sqlx::mysql::{MySqlColumn, MySqlRow};
use sqlx::{Column, MySql, Row, Type, TypeInfo};

use crate::sql::rows::{Heading, Kind};
use crate::warehouse::introspect::TextRow;
use crate::warehouse::{Result, WarehouseError};

pub fn heading(column: &MySqlColumn) -> Heading {
    let name = column.type_info().name();
    let kind = if name.contains("INT") || ["DECIMAL", "FLOAT", "DOUBLE"].contains(&name) {
        Kind::Number
    } else if ["DATE", "DATETIME", "TIMESTAMP"].contains(&name) {
        Kind::Date
    } else if <str as Type<MySql>>::compatible(column.type_info()) {
        Kind::Text
    } else {
        Kind::Other
    };
    Heading::new(column.name(), kind)
}

/// Bytes are shown as the client shows them with `--binary-as-hex`.
pub fn cells(row: &MySqlRow) -> Result<TextRow> {
    let cell = |column: &MySqlColumn| {
        let bytes: Option<&[u8]> = row
            .try_get_unchecked(column.ordinal())
            .map_err(|error| WarehouseError::Unavailable(error.to_string()))?;
        let name = column.type_info().name();
        // Text in a `_bin` collation has a binary type's name, but can be read as a string.
        let is_binary = ["BIT", "GEOMETRY", "VECTOR"].contains(&name)
            || ((name.ends_with("BLOB") || name.ends_with("BINARY"))
                && !<str as Type<MySql>>::compatible(column.type_info()));
        Ok(bytes.map(|bytes| match str::from_utf8(bytes) {
            Ok(text) if !is_binary => text.to_owned(),
            _ => format!("0x{}", hex::encode_upper(bytes)),
        }))
    };
    row.columns().iter().map(cell).collect()
}

/// Whether the column's type can hold a value of any length.
pub fn is_long(column: &MySqlColumn) -> bool {
    ["TEXT", "BLOB", "JSON", "GEOMETRY"]
        .iter()
        .any(|name| column.type_info().name().ends_with(name))
}
