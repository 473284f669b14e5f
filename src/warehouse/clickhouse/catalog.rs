//! ClickHouse's catalog. What it calls a database is a schema here.

use regex::regex;

use super::ClickHouse;
use super::values::{bare_type, unescape};
use crate::sql::catalog::{Catalog, Table, TableKind, TableName};
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::{self, Listing, TextRow, firsts, text};
use crate::warehouse::{Result, WarehouseError};

/// The engines whose tables show rows from elsewhere, in ways that are not followed here.
const OPAQUE_ENGINES: &str = "'Dictionary', 'Merge', 'LiveView', 'WindowView', 'Loop'";
/// Reading one of these takes messages off a queue, or runs a program.
const UNREADABLE_ENGINES: &str = "'Kafka', 'RabbitMQ', 'NATS', 'S3Queue', 'AzureQueue', 'FileLog', 'Executable', 'ExecutablePool'";

/// A digest of every table's definition.
pub async fn version(clickhouse: &ClickHouse) -> Result<String> {
    let own = allowed(clickhouse);
    let sql = format!(
        "SELECT count(), sum(cityHash64(database, name, uuid, create_table_query))
         FROM system.tables WHERE database IN ({own})"
    );
    Ok(format!("{:?}", clickhouse.fetch(&sql).await?))
}

/// Reads the allowed databases. By default that is the one that the URL names.
pub async fn read(clickhouse: &ClickHouse) -> Result<Catalog> {
    let own = allowed(clickhouse);
    let fetch = async |sql: String| clickhouse.fetch(&sql).await;
    let (tables, mut columns, routines, session, grants) = tokio::try_join!(
        // After the columns of a listing come the engine, its keys, and the whole definition.
        fetch(format!(
            "SELECT database, name,
                 if(as_select != '' OR engine IN ('View', {OPAQUE_ENGINES}), 'view', 'table'),
                 comment, as_select, if(engine IN ({UNREADABLE_ENGINES}), 'denied', ''), total_rows,
                 replaceOne(toString(uuid), '00000000-0000-0000-0000-000000000000', ''), '',
                 engine, sorting_key, partition_key, create_table_query
             FROM system.tables WHERE database IN ({own}) AND NOT startsWith(name, '.inner')"
        )),
        fetch(format!(
            "SELECT database, table, name, type, comment, '', default_expression FROM system.columns
             WHERE database IN ({own}) AND default_kind != 'EPHEMERAL' ORDER BY position"
        )),
        fetch("SELECT lower(name) FROM system.functions WHERE origin != 'System'".to_owned()),
        fetch("SELECT timezone(), timezoneOffset(now()), currentDatabase()".to_owned()),
        grants(clickhouse),
    )?;
    for column in &mut columns {
        if let Some(labels) = enum_labels(&text(column, 3)) {
            column[3] = Some("Enum".to_owned());
            column[5] = Some(serde_json::json!(labels).to_string());
        }
    }
    let listing = Listing {
        tables: tables.clone(),
        columns,
        row_security: row_policies(clickhouse).await?,
        ..Listing::default()
    };
    let mut catalog = Catalog {
        search_path: session.iter().map(|row| text(row, 2)).collect(),
        tables: listing.into_tables(Dialect::Clickhouse),
        routines: firsts(&routines),
        time_zone: clickhouse
            .settings
            .time_zone
            .clone()
            .or(introspect::time_zone(&session)),
        ..Catalog::default()
    };
    catalog.is_partial = is_shown_in_part(&grants, &catalog);
    for row in &tables {
        add_engine(&mut catalog.tables, row);
    }
    Ok(catalog)
}

/// The login's grants, with those of its roles if the server can give them.
pub async fn grants(clickhouse: &ClickHouse) -> Result<Vec<String>> {
    let rows = match clickhouse.fetch("SHOW GRANTS FINAL").await {
        Err(WarehouseError::Sql(_)) => clickhouse.fetch("SHOW GRANTS").await?,
        outcome => outcome?,
    };
    Ok(firsts(&rows))
}

/// The allowed databases, as a list in SQL.
fn allowed(clickhouse: &ClickHouse) -> String {
    let listed = clickhouse
        .settings
        .schemas
        .iter()
        .map(|name| Dialect::Clickhouse.literal(name));
    listed
        .reduce(|all, next| format!("{all}, {next}"))
        .unwrap_or("currentDatabase()".to_owned())
}

/// Only a login that may list the policies can tell that its rows are filtered.
async fn row_policies(clickhouse: &ClickHouse) -> Result<Vec<TextRow>> {
    let sql = "SELECT database, table, 'some' FROM system.row_policies
        WHERE apply_to_all OR hasAny(apply_to_list, arrayPushBack(enabledRoles(), currentUser()))";
    let mut rows = match clickhouse.fetch(sql).await {
        Err(WarehouseError::Sql(_)) => Vec::new(),
        outcome => outcome?,
    };
    for row in &mut rows {
        row.push(Some(
            TableName::new(text(row, 0), text(row, 1)).quoted(Dialect::Clickhouse),
        ));
    }
    Ok(rows)
}

/// ClickHouse lists only the tables and columns that the login has some right to.
fn is_shown_in_part(grants: &[String], catalog: &Catalog) -> bool {
    let is_narrow =
        |grant: &String| regex!(r"^REVOKE |SELECT\(|SELECT[^.]* ON [^ ]*\.[^*]").is_match(grant);
    let sees_all = |grant: &String| {
        let found =
            regex!(r"^GRANT .*\b(?:ALL|SELECT|SHOW)\b[^(]* ON `?([^ `]+)`?\.\*").captures(grant);
        found.is_some_and(|found| {
            &found[1] == "*" || catalog.search_path.iter().any(|own| *own == found[1])
        })
    };
    let is_revoked = grants.iter().any(|grant| grant.starts_with("REVOKE "));
    grants.iter().any(is_narrow) && (is_revoked || !grants.iter().any(sees_all))
}

/// Notes how a table is laid out, and which other table's rows it shows or receives.
fn add_engine(tables: &mut [Table], row: &TextRow) {
    let name = TableName::new(text(row, 0), text(row, 1));
    let [engine, sorting_key, partition_key, definition] = [9, 10, 11, 12].map(|at| text(row, at));
    let place_of = |name: &TableName| tables.iter().position(|table| table.name == *name);
    let Some(place) = place_of(&name) else { return };
    let named = |found: regex::Captures<'_>| {
        let schema = Some(&found[1]).filter(|schema| !schema.is_empty());
        place_of(&TableName::new(schema.unwrap_or(&name.schema), &found[2]))
    };
    let shown = regex!(r"ENGINE = (?:Distributed\('[^']*', |Buffer\(|Alias\()'([^']*)', '([^']*)'");
    let shown = shown.captures(&definition).and_then(named);
    let target = regex!(r"^CREATE MATERIALIZED VIEW [^(]*? TO `?([^`. ]+)`?\.`?([^`( ]+)");
    let target = target.captures(&definition).and_then(named);

    if let Some(other) = shown {
        let others_name = tables[other].name.clone();
        tables[place].shares_rows_with.push(others_name);
        tables[other].shares_rows_with.push(name);
    }
    // A table that a view fills holds whatever that view selects.
    if let Some(target) = target {
        let own = text(row, 4);
        let definition = match std::mem::take(&mut tables[target].kind) {
            TableKind::View { definition } => {
                definition.map(|earlier| format!("({earlier}) UNION ALL ({own})"))
            }
            TableKind::Table | TableKind::Unlisted => Some(own),
        };
        tables[target].kind = TableKind::View { definition };
    }
    let table = &mut tables[place];
    let first_key = sorting_key.split(',').next().unwrap_or_default();
    let keys = [first_key, &partition_key]
        .into_iter()
        .filter(|key| !key.is_empty());
    table.indexed.extend(keys.map(str::to_lowercase));
    if regex!(r"Replacing|Collapsing|Coalescing").is_match(&engine) {
        table.layout =
            Some("It keeps old versions of its rows, so put FINAL after its name.".to_owned());
    }
}

fn enum_labels(written: &str) -> Option<Vec<String>> {
    let list = bare_type(written).strip_prefix("Enum")?;
    let labels = regex!(r"'((?:[^'\\]|\\.)*)'").captures_iter(list);
    Some(labels.map(|found| unescape(found[1].as_bytes())).collect())
}
