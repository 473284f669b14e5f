//! DuckDB's catalog.

use regex::regex;
use serde_json::{Map, Value};

use super::script::Findings;
use super::{DuckDb, OpenFile};
use crate::sql::catalog::{Catalog, Column, ColumnName};
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::{Listing, TextRow, definitions, firsts, text, user_types};
use crate::warehouse::{Result, WarehouseError};

/// Reads the allowed schemas. By default that is `main`, where a name with no schema is looked for.
pub async fn read(duckdb: &DuckDb, file: &OpenFile) -> Result<Catalog> {
    let schemas = duckdb.settings.schemas.iter();
    let mut schemas = Vec::from_iter(schemas.map(|schema| schema.to_lowercase()));
    if schemas.is_empty() {
        schemas.push("main".to_owned());
    }
    let listed = Dialect::Duckdb.literals(&schemas);
    let own = format!("database_name = current_database() AND lower(schema_name) IN ({listed})");
    let queries = [
        format!(
            "SELECT schema_name, table_name, 'table', comment, NULL, NULL, estimated_size
             FROM duckdb_tables() WHERE {own}
             UNION ALL SELECT schema_name, view_name, 'view', comment, sql, NULL, NULL
             FROM duckdb_views() WHERE {own} AND NOT internal"
        ),
        // A generated column's expression is given as its default.
        format!(
            "SELECT schema_name, table_name, column_name, data_type, comment, NULL, column_default
             FROM duckdb_columns() WHERE {own} AND NOT internal ORDER BY column_index"
        ),
        format!(
            "SELECT schema_name, table_name, constraint_index, constraint_column_names[place],
                 schema_name, referenced_table, referenced_column_names[place]
             FROM duckdb_constraints(), range(1, len(constraint_column_names) + 1) AS places (place)
             WHERE {own} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')
             ORDER BY 1, 2, constraint_type <> 'PRIMARY KEY', 3, place"
        ),
        format!(
            "SELECT schema_name, table_name, constraint_text
             FROM duckdb_constraints() WHERE {own} AND constraint_type = 'CHECK'"
        ),
        "SELECT lower(function_name) FROM duckdb_functions() WHERE NOT internal".to_owned(),
        "SELECT lower(type_name), to_json(labels)::VARCHAR FROM duckdb_types()
             WHERE NOT internal"
            .to_owned(),
        "SELECT lower(schema_name) FROM duckdb_schemas()".to_owned(),
        "SELECT current_database()".to_owned(),
        format!(
            "SELECT function_name, concat_ws(' ', parameters, macro_definition), NULL
             FROM duckdb_functions() WHERE NOT internal
             UNION ALL
             SELECT table_name, coalesce(any_value(sql), 'table'),
                 string_agg(column_name, ', ' ORDER BY column_index)
             FROM duckdb_columns() LEFT JOIN (SELECT view_oid AS table_oid, sql FROM duckdb_views())
                 USING (table_oid)
             WHERE NOT internal AND NOT ({own}) GROUP BY table_oid, table_name"
        ),
    ];
    let [
        tables,
        mut columns,
        keys,
        checks,
        routines,
        types,
        all_schemas,
        name,
        outside,
    ] = fetch_together(duckdb, file, queries).await?;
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
    let mut catalog = Catalog {
        name: name.first().map(|row| text(row, 0)),
        search_path: vec!["main".to_owned()],
        tables: listing.into_tables(Dialect::Duckdb),
        routines: firsts(&routines),
        definitions: definitions(&outside),
        user_types: user_types(&types),
        schemas: firsts(&all_schemas),
        time_zone: Some(duckdb.time_zone()),
        ..Catalog::default()
    };
    if let Some(import) = &file.import {
        add_findings(&mut catalog, &import.findings);
    }
    Ok(catalog)
}

fn add_findings(catalog: &mut Catalog, findings: &Findings) {
    catalog.left_out.clone_from(&findings.left_out);
    for (name, caveats) in &findings.caveats {
        if let Some(column) = column_in(catalog, name) {
            column.caveats.clone_from(caveats);
        }
    }
    for name in &findings.sorted_as_words {
        if let Some(column) = column_in(catalog, name) {
            column.sorts_as_words = true;
        }
    }
}

fn column_in<'a>(catalog: &'a mut Catalog, name: &ColumnName) -> Option<&'a mut Column> {
    let table = catalog.tables.iter_mut().find(|own| own.name == name.table);
    table?.column_mut(&name.column)
}

/// Runs the queries as one statement, since each statement costs a process. DuckDB keeps the order
/// of rows through `UNION ALL`.
async fn fetch_together<const N: usize>(
    duckdb: &DuckDb,
    file: &OpenFile,
    queries: [String; N],
) -> Result<[Vec<TextRow>; N]> {
    let part = |(place, sql)| {
        format!(
            "SELECT {place}, to_json(part) FROM (SELECT COLUMNS(*)::VARCHAR FROM ({sql})) AS part"
        )
    };
    let parts = Vec::from_iter(queries.iter().enumerate().map(part));
    let mut results = std::array::from_fn(|_| Vec::new());
    for row in duckdb.fetch(file, &parts.join(" UNION ALL ")).await? {
        let place = text(&row, 0).parse::<usize>().ok();
        let result = place.and_then(|place| results.get_mut(place));
        let cells = serde_json::from_str::<Map<String, Value>>(&text(&row, 1)).ok();
        let Some((result, cells)) = result.zip(cells) else {
            return Err(WarehouseError::Fatal(
                "DuckDB's catalog cannot be read".to_owned(),
            ));
        };
        let cell = |value: &Value| value.as_str().map(str::to_owned);
        result.push(cells.values().map(cell).collect());
    }
    Ok(results)
}

fn enum_labels(sql_type: &str) -> Option<Vec<String>> {
    let list = sql_type.strip_prefix("ENUM(")?.strip_suffix(')')?;
    let labels = regex!(r"'((?:[^']|'')*)'").captures_iter(list);
    Some(labels.map(|found| found[1].replace("''", "'")).collect())
}
