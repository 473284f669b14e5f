//! BigQuery's catalog, from the table API, which unlike `INFORMATION_SCHEMA` costs nothing.
//!
//! A schema is a dataset of the URL's project, or `project.dataset` for one of another.

use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::api::path;
use super::shards::{self, Group};
use super::{BigQuery, items};
use crate::ids::digest;
use crate::sql::catalog::{Catalog, Column, ForeignKey, Shard, Table, TableKind, TableName};
use crate::system::http::string;
use crate::warehouse::Result;

/// A listing does not show a changed column; [`has_changed`] does.
pub async fn version(bigquery: &BigQuery) -> Result<String> {
    let listed = list(bigquery).await?;
    Ok(digest(listed.iter().flat_map(|table| {
        [string(&table["id"]), string(&table["creationTime"])]
    })))
}

/// Lists the allowed datasets, and reads each table, or the newest shard of each series.
pub async fn read(bigquery: &BigQuery) -> Result<Catalog> {
    let groups = futures_util::stream::iter(shards::group(list(bigquery).await?));
    Ok(Catalog {
        name: Some(bigquery.project.clone()),
        search_path: bigquery.dataset.iter().cloned().collect(),
        tables: groups
            .map(|group| read_group(bigquery, group))
            .buffered(16)
            .try_concat()
            .await?,
        ..Catalog::default()
    })
}

/// Reads the newest member that has not been dropped since the listing, and gives the older ones
/// its columns.
async fn read_group(bigquery: &BigQuery, mut group: Group) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    while let Some(listed) = group.members.pop() {
        let name = name_of(bigquery, &listed["tableReference"]);
        let Some(mut newest) = fetch(bigquery, &name).await? else {
            continue;
        };
        // Dated clones look like shards, but each has a source of its own, which may be hidden.
        group
            .wildcard
            .take_if(|_| !newest.shares_rows_with.is_empty());
        let Some(wildcard) = &group.wildcard else {
            tables.push(newest);
            continue;
        };
        let shard = |is_newest| Shard {
            series: TableName::new(&name.schema, wildcard),
            is_newest,
            needs_newest: false,
        };
        let older = |listed: Value| Table {
            name: name_of(bigquery, &listed["tableReference"]),
            columns: newest.columns.clone(),
            shard: Some(shard(false)),
            ..Table::default()
        };
        tables.extend(group.members.drain(..).map(older));
        newest.shard = Some(shard(true));
        tables.push(newest);
    }
    Ok(tables)
}

/// Gives `None` for a table that is gone.
async fn fetch(bigquery: &BigQuery, name: &TableName) -> Result<Option<Table>> {
    let (project, dataset) = name
        .schema
        .rsplit_once('.')
        .unwrap_or((&bigquery.project, &name.schema));
    let resource = bigquery
        .api
        .find(&[project, "datasets", dataset, "tables", &name.table])
        .await?;
    Ok(resource.map(|resource| table_of(bigquery, &resource)))
}

/// Looks at no more than the last few tables that a wildcard covers.
pub async fn has_changed(bigquery: &BigQuery, tables: &[&Table]) -> Result<bool> {
    let names = |table: &Table| {
        table
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect::<Vec<_>>()
    };
    for known in tables
        .iter()
        .rev()
        .filter(|table| !table.has_assumed_columns())
        .take(32)
    {
        let now = fetch(bigquery, &known.name).await?;
        if now.is_none_or(|now| now.kind != known.kind || names(&now) != names(known)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Asks about the first table of each dataset.
pub async fn login_can_write(bigquery: &BigQuery) -> Result<bool> {
    let mut listed: Vec<[String; 3]> = list(bigquery)
        .await?
        .iter()
        .map(|table| path(&table["tableReference"]))
        .collect();
    listed.dedup_by(|one, other| one[..2] == other[..2]);
    for [project, dataset, table] in listed {
        let method = format!("{table}:testIamPermissions");
        let asked = json!({ "permissions": ["bigquery.tables.updateData"] });
        if !items(
            &bigquery
                .api
                .post(
                    &[&project, "datasets", &dataset, "tables", &method],
                    &[],
                    &asked,
                )
                .await?["permissions"],
        )
        .is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn list(bigquery: &BigQuery) -> Result<Vec<Value>> {
    let mut tables = Vec::new();
    for schema in &bigquery.settings.schemas {
        let (project, dataset) = schema
            .rsplit_once('.')
            .unwrap_or((&bigquery.project, schema));
        let mut token = String::new();
        loop {
            let page = bigquery
                .api
                .get(
                    &[project, "datasets", dataset, "tables"],
                    &[("maxResults", "1000"), ("pageToken", &token)],
                )
                .await?;
            tables.extend_from_slice(items(&page["tables"]));
            token = string(&page["nextPageToken"]);
            if token.is_empty() {
                break;
            }
        }
    }
    Ok(tables)
}

fn name_of(bigquery: &BigQuery, reference: &Value) -> TableName {
    match path(reference) {
        [project, dataset, table] if project == bigquery.project => TableName::new(dataset, table),
        [project, dataset, table] => TableName::new(format!("{project}.{dataset}"), table),
    }
}

fn table_of(bigquery: &BigQuery, resource: &Value) -> Table {
    let name = |reference: &Value| name_of(bigquery, reference);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let column = |field: &Value| Column {
        name: string(&field["name"]),
        data_type: type_of(field),
        comment: text(&field["description"]),
        ..Column::default()
    };
    let constraints = &resource["tableConstraints"];
    let foreign_key = |key: &Value| {
        let side = |side: &str| {
            items(&key["columnReferences"])
                .iter()
                .map(|pair| string(&pair[side]))
                .collect()
        };
        ForeignKey {
            columns: side("referencingColumn"),
            target: name(&key["referencedTable"]),
            target_columns: side("referencedColumn"),
            is_guess: false,
        }
    };
    let sources =
        ["snapshotDefinition", "cloneDefinition"].map(|kind| &resource[kind]["baseTableReference"]);
    Table {
        name: name(&resource["tableReference"]),
        kind: match resource["type"].as_str() {
            Some("VIEW" | "MATERIALIZED_VIEW") => TableKind::View {
                definition: text(&resource["view"]["query"])
                    .or(text(&resource["materializedView"]["query"])),
            },
            _ => TableKind::Table,
        },
        comment: text(&resource["description"]),
        layout: partitioning(resource),
        columns: items(&resource["schema"]["fields"])
            .iter()
            .map(column)
            .collect(),
        unique_keys: constraints["primaryKey"]["columns"]
            .as_array()
            .map(|key| key.iter().map(string).collect())
            .into_iter()
            .collect(),
        foreign_keys: items(&constraints["foreignKeys"])
            .iter()
            .map(foreign_key)
            .collect(),
        shares_rows_with: sources
            .into_iter()
            .filter(|source| source.is_object())
            .map(name)
            .collect(),
        ..Table::default()
    }
}

/// How to filter a partitioned table. With no field named, rows are partitioned by when they were
/// loaded.
fn partitioning(resource: &Value) -> Option<String> {
    let by_time = &resource["timePartitioning"];
    let column = match by_time["field"]
        .as_str()
        .or(resource["rangePartitioning"]["field"].as_str())
    {
        Some(field) => field,
        None if by_time.is_object() => "_PARTITIONTIME (a TIMESTAMP, of when the rows were loaded)",
        None => return None,
    };
    let is_required =
        resource["requirePartitionFilter"] == true || by_time["requirePartitionFilter"] == true;
    let advice = if is_required {
        "a filter on it is required"
    } else {
        "filter on it where you can"
    };
    Some(format!("Partitioned by {column}: {advice}."))
}

/// The API gives the legacy names of types, and queries need GoogleSQL's.
fn type_of(field: &Value) -> String {
    let members = || {
        items(&field["fields"])
            .iter()
            .map(|member| format!("{} {}", string(&member["name"]), type_of(member)))
            .collect::<Vec<_>>()
    };
    let name = match field["type"].as_str().unwrap_or_default() {
        "INTEGER" => "INT64".to_owned(),
        "FLOAT" => "FLOAT64".to_owned(),
        "BOOLEAN" => "BOOL".to_owned(),
        "RECORD" | "STRUCT" => format!("STRUCT<{}>", members().join(", ")),
        other => other.to_owned(),
    };
    if field["mode"] == "REPEATED" {
        format!("ARRAY<{name}>")
    } else {
        name
    }
}
