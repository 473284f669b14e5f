//! Snowflake's catalog. A schema outside the URL's own database is kept as `DATABASE.SCHEMA`.

use jiff::tz::TimeZone;
use serde_json::Value;

use super::{ShownRow, Snowflake, stored};
use crate::sql::catalog::{Catalog, Table, split_schema};
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::{Listing, TextRow, columns_differ};
use crate::warehouse::{Result, WarehouseError};

/// SHOW gives no more rows than this.
const MAX_SHOWN: usize = 10_000;

/// Reads the allowed schemas. By default that is the URL's.
pub async fn read(snowflake: &Snowflake) -> Result<Catalog> {
    let mut listing = Listing::default();
    let mut catalog = Catalog {
        name: Some(snowflake.database.clone()),
        search_path: vec![snowflake.schema.clone()],
        time_zone: snowflake.settings.time_zone.clone(),
        ..Catalog::default()
    };
    for schema in allowed_schemas(snowflake) {
        let show = async |what: &str| show_in(snowflake, what, &schema).await;
        let (tables, views, primary_keys, foreign_keys, functions) = tokio::try_join!(
            show("TABLES"),
            show("VIEWS"),
            show("PRIMARY KEYS"),
            show("IMPORTED KEYS"),
            show("USER FUNCTIONS"),
        )?;
        let first_table = listing.tables.len();
        // A dynamic table holds what a query selects, and SHOW TABLES does not give that query.
        let kind = |row: &ShownRow| {
            if row.get("is_dynamic") == "Y" {
                "view"
            } else {
                "table"
            }
        };
        let table = |row: &ShownRow| {
            cells([
                &schema,
                row.get("name"),
                kind(row),
                row.get("comment"),
                "",
                "",
                row.get("rows"),
            ])
        };
        let view = |row: &ShownRow| {
            cells([
                &schema,
                row.get("name"),
                "view",
                row.get("comment"),
                row.get("text"),
            ])
        };
        listing
            .tables
            .extend(tables.iter().map(table).chain(views.iter().map(view)));
        listing
            .columns
            .extend(columns_in(snowflake, &schema, &listing.tables[first_table..]).await?);
        listing
            .keys
            .extend(keys(snowflake, &schema, primary_keys, foreign_keys));
        catalog
            .routines
            .extend(functions.iter().map(|row| row.get("name").to_lowercase()));
    }
    if catalog.time_zone.is_none() {
        let shown = snowflake.show("SHOW PARAMETERS LIKE 'TIMEZONE'").await?;
        catalog.time_zone = shown
            .first()
            .and_then(|row| TimeZone::get(row.get("value")).ok());
    }
    catalog.tables = listing.into_tables(Dialect::Snowflake);
    Ok(catalog)
}

/// Reads the columns of just these tables again.
pub async fn has_changed(snowflake: &Snowflake, tables: &[&Table]) -> Result<bool> {
    let mut columns = Vec::new();
    for table in tables.iter().filter(|table| !table.is_view()) {
        match columns_of(snowflake, &table.name.schema, &table.name.table).await {
            Err(WarehouseError::Sql(_)) => return Ok(true),
            outcome => columns.extend(outcome?),
        }
    }
    Ok(columns_differ(tables, &columns))
}

fn allowed_schemas(snowflake: &Snowflake) -> Vec<String> {
    let kept = |entry: &String| match entry.split_once('.') {
        Some((database, schema)) => kept_name(snowflake, &stored(database), &stored(schema)),
        None => stored(entry),
    };
    match &snowflake.settings.schemas[..] {
        [] => vec![snowflake.schema.clone()],
        listed => listed.iter().map(kept).collect(),
    }
}

fn kept_name(snowflake: &Snowflake, database: &str, schema: &str) -> String {
    if database == snowflake.database {
        schema.to_owned()
    } else {
        format!("{database}.{schema}")
    }
}

/// `"DATABASE"."SCHEMA"`.
fn path_of(snowflake: &Snowflake, schema: &str) -> String {
    let (database, schema) = split_schema(schema, &snowflake.database);
    [database, schema]
        .map(|part| Dialect::Snowflake.quote(part))
        .join(".")
}

async fn show_in(snowflake: &Snowflake, what: &str, schema: &str) -> Result<Vec<ShownRow>> {
    snowflake
        .show(&format!(
            "SHOW {what} IN SCHEMA {}",
            path_of(snowflake, schema)
        ))
        .await
}

/// All at once, or table by table where they are too many for that.
async fn columns_in(
    snowflake: &Snowflake,
    schema: &str,
    tables: &[TextRow],
) -> Result<Vec<TextRow>> {
    match show_in(snowflake, "COLUMNS", schema).await {
        Ok(shown) if shown.len() < MAX_SHOWN => {
            return Ok(shown.iter().map(|row| column(schema, row)).collect());
        }
        Ok(_) | Err(WarehouseError::Sql(_)) => {}
        Err(other) => return Err(other),
    }
    let mut columns = Vec::new();
    for table in tables.iter().filter_map(|row| row[1].as_ref()) {
        columns.extend(columns_of(snowflake, schema, table).await?);
    }
    Ok(columns)
}

async fn columns_of(snowflake: &Snowflake, schema: &str, table: &str) -> Result<Vec<TextRow>> {
    let path = format!(
        "{}.{}",
        path_of(snowflake, schema),
        Dialect::Snowflake.quote(table)
    );
    let shown = snowflake
        .show(&format!("SHOW COLUMNS IN TABLE {path}"))
        .await?;
    Ok(shown.iter().map(|row| column(schema, row)).collect())
}

fn column(schema: &str, row: &ShownRow) -> TextRow {
    let described: Value = serde_json::from_str(row.get("data_type")).unwrap_or_default();
    let data_type = match described["type"].as_str().unwrap_or("VARIANT") {
        "FIXED" => format!("NUMBER({},{})", described["precision"], described["scale"]),
        "REAL" => "FLOAT".to_owned(),
        other => other.to_owned(),
    };
    let [table, name, comment, expression] =
        ["table_name", "column_name", "comment", "expression"].map(|key| row.get(key));
    cells([schema, table, name, &data_type, comment, "", expression])
}

fn keys(
    snowflake: &Snowflake,
    schema: &str,
    mut primary: Vec<ShownRow>,
    mut foreign: Vec<ShownRow>,
) -> Vec<TextRow> {
    let order = |row: &ShownRow| {
        let names = ["table_name", "fk_table_name", "fk_name"].map(|key| row.get(key).to_owned());
        (names, row.get("key_sequence").parse::<u32>().ok())
    };
    primary.sort_by_cached_key(order);
    foreign.sort_by_cached_key(order);
    let primary = primary
        .iter()
        .map(|row| cells([schema, row.get("table_name"), "", row.get("column_name")]));
    let foreign = foreign.iter().map(|row| {
        let target = kept_name(
            snowflake,
            row.get("pk_database_name"),
            row.get("pk_schema_name"),
        );
        let [table, name, column, target_table, target_column] = [
            "fk_table_name",
            "fk_name",
            "fk_column_name",
            "pk_table_name",
            "pk_column_name",
        ]
        .map(|key| row.get(key));
        cells([
            schema,
            table,
            name,
            column,
            &target,
            target_table,
            target_column,
        ])
    });
    primary.chain(foreign).collect()
}

fn cells<const N: usize>(texts: [&str; N]) -> TextRow {
    texts.map(|text| Some(text.to_owned())).to_vec()
}
