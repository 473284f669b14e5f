//! DuckDB's catalog.

use regex::regex;

use super::{DuckDb, OpenFile};
use crate::sql::catalog::Catalog;
use crate::sql::dialect::Dialect;
use crate::warehouse::Result;
use crate::warehouse::introspect::{Listing, definitions, firsts, text, user_types};

/// Reads the allowed schemas. By default that is `main`, where a name with no schema is looked for.
pub async fn read(duckdb: &DuckDb, file: &OpenFile) -> Result<Catalog> {
    let schemas = duckdb.settings.schemas.iter();
    let mut schemas = Vec::from_iter(schemas.map(|schema| schema.to_lowercase()));
    if schemas.is_empty() {
        schemas.push("main".to_owned());
    }
    let listed = Dialect::Duckdb.literals(&schemas);
    let own = format!("database_name = current_database() AND lower(schema_name) IN ({listed})");
    let fetch = async |sql: String| duckdb.fetch(file, &sql).await;
    let (tables, mut columns, keys, checks, routines, types, all_schemas, name, outside) = tokio::try_join!(
        fetch(format!(
            "SELECT schema_name, table_name, 'table', comment, NULL, NULL, estimated_size
             FROM duckdb_tables() WHERE {own}
             UNION ALL SELECT schema_name, view_name, 'view', comment, sql, NULL, NULL
             FROM duckdb_views() WHERE {own} AND NOT internal"
        )),
        // A generated column's expression is given as its default.
        fetch(format!(
            "SELECT schema_name, table_name, column_name, data_type, comment, NULL, column_default
             FROM duckdb_columns() WHERE {own} AND NOT internal ORDER BY column_index"
        )),
        fetch(format!(
            "SELECT schema_name, table_name, constraint_index, constraint_column_names[place],
                 schema_name, referenced_table, referenced_column_names[place]
             FROM duckdb_constraints(), range(1, len(constraint_column_names) + 1) AS places (place)
             WHERE {own} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')
             ORDER BY 1, 2, constraint_type <> 'PRIMARY KEY', 3, place"
        )),
        fetch(format!(
            "SELECT schema_name, table_name, constraint_text
             FROM duckdb_constraints() WHERE {own} AND constraint_type = 'CHECK'"
        )),
        fetch("SELECT lower(function_name) FROM duckdb_functions() WHERE NOT internal".to_owned()),
        fetch(
            "SELECT lower(type_name), to_json(labels)::VARCHAR FROM duckdb_types()
             WHERE NOT internal"
                .to_owned()
        ),
        fetch("SELECT lower(schema_name) FROM duckdb_schemas()".to_owned()),
        fetch("SELECT current_database()".to_owned()),
        fetch(format!(
            "SELECT function_name, concat_ws(' ', parameters, macro_definition), NULL
             FROM duckdb_functions() WHERE NOT internal
             UNION ALL
             SELECT table_name, coalesce(any_value(sql), 'table'),
                 string_agg(column_name, ', ' ORDER BY column_index)
             FROM duckdb_columns() LEFT JOIN (SELECT view_oid AS table_oid, sql FROM duckdb_views())
                 USING (table_oid)
             WHERE NOT internal AND NOT ({own}) GROUP BY table_oid, table_name"
        )),
    )?;
    for column in &mut columns {
        if let Some(labels) = enum_labels(&text(column, 3)) {
            column[3] = Some("ENUM".to_owned());
            column[5] = Some(serde_json::json!(labels).to_string());
        }
    }
    let listing = Listing {
        tables,
        columns,
        keys,
        checks,
        ..Listing::default()
    };
    Ok(Catalog {
        name: name.first().map(|row| text(row, 0)),
        search_path: vec!["main".to_owned()],
        tables: listing.into_tables(Dialect::Duckdb),
        routines: firsts(&routines),
        definitions: definitions(&outside),
        user_types: user_types(&types),
        schemas: firsts(&all_schemas),
        time_zone: Some(duckdb.time_zone()),
        ..Catalog::default()
    })
}

fn enum_labels(sql_type: &str) -> Option<Vec<String>> {
    let list = sql_type.strip_prefix("ENUM(")?.strip_suffix(')')?;
    let labels = regex!(r"'((?:[^']|'')*)'").captures_iter(list);
    Some(labels.map(|found| found[1].replace("''", "'")).collect())
}
