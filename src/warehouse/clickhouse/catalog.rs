//! ClickHouse's catalog. What it calls a database is a schema here.

use regex::regex;

use super::ClickHouse;
use super::engines::{self, TableDefinition};
use super::values::{bare_type, unescape};
use crate::sql::catalog::{Catalog, TableName};
use crate::sql::dialect::Dialect;
use crate::sql::views::mark_bypasses;
use crate::warehouse::introspect::{self, Listing, TextRow, firsts, text};
use crate::warehouse::{Result, WarehouseError};

/// A digest of every table's definition.
pub async fn version(clickhouse: &ClickHouse) -> Result<String> {
    let own = allowed(clickhouse);
    let sql = format!(
        "SELECT count(), sum(cityHash64(database, name, uuid, create_table_query))
             + (SELECT sum(cityHash64(create_query)) FROM system.functions WHERE origin != 'System')
         FROM system.tables WHERE database IN ({own}) OR engine IN ('View', 'MaterializedView')"
    );
    Ok(format!("{:?}", clickhouse.fetch(&sql).await?))
}

/// Reads the allowed databases. By default that is the one that the URL names.
pub async fn read(clickhouse: &ClickHouse) -> Result<Catalog> {
    let own = allowed(clickhouse);
    let fetch = async |sql: String| clickhouse.fetch(&sql).await;
    let (tables, other_views, mut columns, routines, session, grants, outside) = tokio::try_join!(
        // After the columns of a listing come the engine, its keys, and the whole definition.
        fetch(format!(
            "SELECT database, name, 'table', comment, as_select, '', total_rows,
                 replaceOne(toString(uuid), '00000000-0000-0000-0000-000000000000', ''), '',
                 engine, sorting_key, partition_key, create_table_query
             FROM system.tables WHERE database IN ({own}) AND NOT startsWith(name, '.inner')"
        )),
        fetch(format!(
            "SELECT database, name, '', '', as_select, '', '', '', '', engine, '', '',
                 create_table_query
             FROM system.tables WHERE database NOT IN ({own}) AND engine = 'MaterializedView'"
        )),
        fetch(format!(
            "SELECT database, table, name, type, comment, '', default_expression FROM system.columns
             WHERE database IN ({own}) AND default_kind != 'EPHEMERAL' ORDER BY position"
        )),
        fetch("SELECT lower(name) FROM system.functions WHERE origin != 'System'".to_owned()),
        fetch("SELECT timezone(), timezoneOffset(now()), currentDatabase(), getSetting('join_use_nulls')".to_owned()),
        grants(clickhouse),
        fetch(format!(
            "SELECT name, create_query, '' FROM system.functions WHERE origin != 'System'
             UNION ALL
             SELECT name, if(as_select = '', 'table', as_select), create_table_query
             FROM system.tables
             WHERE database NOT IN ({own}, 'system', 'information_schema', 'INFORMATION_SCHEMA')"
        )),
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
        indexed: tables.iter().flat_map(leading_keys).collect(),
        row_security: row_policies(clickhouse).await?,
        ..Listing::default()
    };
    let mut catalog = Catalog {
        search_path: session.iter().map(|row| text(row, 2)).collect(),
        tables: listing.into_tables(Dialect::Clickhouse),
        routines: firsts(&routines),
        definitions: introspect::definitions(&outside),
        outer_joins_give_defaults: session
            .iter()
            .any(|row| ["false", "0"].contains(&text(row, 3).as_str())),
        time_zone: clickhouse
            .settings
            .time_zone
            .clone()
            .or(introspect::time_zone(&session)),
        ..Catalog::default()
    };
    catalog.is_partial = is_shown_in_part(&grants, &catalog);
    let definitions = Vec::from_iter(tables.iter().chain(&other_views).map(definition));
    engines::classify(&mut catalog, &definitions);
    let reads_as_login = |name: &TableName| {
        definitions.iter().any(|own| {
            let has_definer = regex!(r"SQL SECURITY (?:DEFINER|NONE)").is_match(&own.statement);
            own.name == *name && own.engine == "View" && !has_definer
        })
    };
    mark_bypasses(&mut catalog, reads_as_login);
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
    match &clickhouse.settings.schemas[..] {
        [] => "currentDatabase()".to_owned(),
        schemas => Dialect::Clickhouse.literals(schemas),
    }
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

fn definition(row: &TextRow) -> TableDefinition {
    TableDefinition {
        name: TableName::new(text(row, 0), text(row, 1)),
        select: text(row, 4),
        engine: text(row, 9),
        statement: text(row, 12),
    }
}

/// The first part of the sorting key, and the partition key, as rows of a listing.
fn leading_keys(row: &TextRow) -> Vec<TextRow> {
    let [sorting_key, partition_key] = [10, 11].map(|at| text(row, at));
    let first_key = sorting_key.split(',').next().unwrap_or_default();
    let keys = [first_key, &partition_key]
        .into_iter()
        .filter(|key| !key.is_empty());
    keys.map(|key| vec![row[0].clone(), row[1].clone(), Some(key.to_owned())])
        .collect()
}

fn enum_labels(written: &str) -> Option<Vec<String>> {
    let list = bare_type(written).strip_prefix("Enum")?;
    let labels = regex!(r"'((?:[^'\\]|\\.)*)'").captures_iter(list);
    Some(labels.map(|found| unescape(found[1].as_bytes())).collect())
}
