//! Dotted names, such as `shop.orders`.

use sqlparser::ast::{Expr, Ident, ObjectName, Table};

use super::{Refusal, refuse};
use crate::sql::dialect::Dialect;

/// The parts of a dotted name. BigQuery lets one pair of backticks hold a whole path.
pub fn parts(name: &ObjectName, dialect: Dialect) -> Result<Vec<Ident>, Refusal> {
    let mut parts = Vec::new();
    for part in &name.0 {
        let Some(ident) = part.as_ident() else {
            refuse!("The name {name} is computed; write it plainly.")
        };
        if dialect.rules().dots_split_quoted_names {
            parts.extend(ident.value.split('.').map(|value| Ident {
                value: value.to_owned(),
                ..ident.clone()
            }));
        } else {
            parts.push(ident.clone());
        }
    }
    Ok(parts)
}

/// The parts as a query writes them.
pub fn dotted(parts: &[Ident]) -> String {
    parts
        .iter()
        .map(Ident::to_string)
        .collect::<Vec<_>>()
        .join(".")
}

/// The parts of an expression that is a plain or a dotted name.
pub fn as_path(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(path) => Some(path),
        _ => None,
    }
}

/// The parts of the name in `TABLE name`.
pub fn table_path(table: &Table) -> Vec<Ident> {
    let parts = table.schema_name.iter().chain(&table.table_name);
    parts.cloned().collect()
}
