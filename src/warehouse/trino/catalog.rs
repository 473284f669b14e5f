//! Trino's catalogs. A schema outside the URL's own catalog is kept as `catalog.schema`.

use std::collections::{BTreeMap, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Trino;
use crate::sql::catalog::{Catalog, Table, TableName, split_schema};
use crate::sql::dialect::Dialect;
use crate::warehouse::introspect::{self, Listing, TextRow, columns_differ, text};
use crate::warehouse::{Result, WarehouseError};

const IS_A_TABLE: &str = "is a table, not a materialized view";
const QUESTIONS_AT_ONCE: usize = 8;

type ByTable = HashMap<TableName, Option<String>>;

/// The allowed part of one of Trino's catalogs.
struct AllowedPart<'a> {
    trino: &'a Trino,
    catalog: String,
    /// Empty means all of them.
    schemas: Vec<String>,
}

/// Reads the allowed schemas. By default that is the URL's, or all those of its catalog.
pub async fn read(trino: &Trino) -> Result<Catalog> {
    let mut by_catalog = BTreeMap::<String, Vec<String>>::new();
    for schema in &trino.settings.schemas {
        let schema = schema.to_lowercase();
        let (catalog, schema) = split_schema(&schema, &trino.catalog);
        by_catalog
            .entry(catalog.to_owned())
            .or_default()
            .push(schema.to_owned());
    }
    if by_catalog.is_empty() {
        by_catalog.insert(trino.catalog.clone(), Vec::from_iter(trino.schema.clone()));
    }
    let mut listing = Listing::default();
    for (catalog, schemas) in by_catalog {
        let part = AllowedPart {
            trino,
            catalog,
            schemas,
        };
        let (tables, columns) = tokio::try_join!(part.tables(), part.columns("true"))?;
        listing.tables.extend(tables);
        listing.columns.extend(columns);
    }
    let zone =
        "SELECT current_timezone(), timezone_hour(now()) * 3600 + timezone_minute(now()) * 60";
    Ok(Catalog {
        name: Some(trino.catalog.clone()),
        search_path: Vec::from_iter(trino.schema.clone()),
        tables: listing.into_tables(Dialect::Trino),
        time_zone: introspect::time_zone(&trino.fetch(zone).await?),
        ..Catalog::default()
    })
}

/// Reads the columns of just these tables again.
pub async fn has_changed(trino: &Trino, tables: &[&Table]) -> Result<bool> {
    let mut columns = Vec::new();
    for table in tables {
        let (catalog, schema) = split_schema(&table.name.schema, &trino.catalog);
        let part = AllowedPart {
            trino,
            catalog: catalog.to_owned(),
            schemas: vec![schema.to_owned()],
        };
        let only = format!("table_name = {}", Dialect::Trino.literal(&table.name.table));
        columns.extend(part.columns(&only).await?);
    }
    Ok(columns_differ(tables, &columns))
}

impl AllowedPart<'_> {
    async fn tables(&self) -> Result<Vec<TextRow>> {
        let listings = self.information_schema();
        let own = self.condition("table_schema");
        let sql = format!(
            "SELECT {}, table_name, if(table_type LIKE '%VIEW', 'view', 'table'), NULL,
                 view_definition
             FROM (SELECT table_schema, table_name, table_type FROM {listings}.tables WHERE {own})
             LEFT JOIN (SELECT table_schema, table_name, view_definition
                 FROM {listings}.views WHERE {own})
                 USING (table_schema, table_name)",
            self.kept_schema("table_schema")
        );
        let (mut tables, comments, materialized) = tokio::try_join!(
            self.trino.fetch(&sql),
            self.metadata("table_comments", "table_name, comment"),
            self.metadata("materialized_views", "name, definition"),
        )?;
        // A materialized view is listed as a table, though it may show what is hidden.
        let mut materialized = match materialized {
            Some(listed) => listed,
            None => self.ask_of_each(&tables).await?,
        };
        let mut comments = comments.unwrap_or_default();
        for table in &mut tables {
            let name = name_in(table);
            table[3] = comments.remove(&name).flatten();
            if let Some(definition) = materialized.remove(&name) {
                table[2] = Some("view".to_owned());
                table[4] = definition;
            }
        }
        Ok(tables)
    }

    /// One column of a listing in `system.metadata`. Gives `None` if the login may not read that.
    async fn metadata(&self, listing: &str, name_and_column: &str) -> Result<Option<ByTable>> {
        let sql = format!(
            "SELECT {}, {name_and_column} FROM system.metadata.{listing}
             WHERE catalog_name = {} AND {}",
            self.kept_schema("schema_name"),
            Dialect::Trino.literal(&self.catalog),
            self.condition("schema_name")
        );
        let entry = |row: TextRow| (name_in(&row), row[2].clone());
        match self.trino.fetch(&sql).await {
            Ok(rows) => Ok(Some(rows.into_iter().map(entry).collect())),
            Err(WarehouseError::Sql(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Finds the materialized views without `system`, and so without their definitions. Only what
    /// Trino calls a table is taken for one.
    async fn ask_of_each(&self, tables: &[TextRow]) -> Result<ByTable> {
        let listed_as_tables = tables.iter().filter(|row| text(row, 2) == "table");
        let names = Vec::from_iter(listed_as_tables.map(name_in));
        let ask = |name: TableName| async move {
            let (_, schema) = split_schema(&name.schema, &self.catalog);
            let path = [&self.catalog, schema, &name.table].map(|part| Dialect::Trino.quote(part));
            let sql = format!("SHOW CREATE MATERIALIZED VIEW {}", path.join("."));
            match self.trino.fetch(&sql).await {
                Err(WarehouseError::Sql(reason)) if reason.ends_with(IS_A_TABLE) => Ok(None),
                Ok(_) | Err(WarehouseError::Sql(_)) => Ok(Some((name, None))),
                Err(error) => Err(error),
            }
        };
        let answers = stream::iter(names)
            .map(ask)
            .buffer_unordered(QUESTIONS_AT_ONCE);
        let found: Vec<_> = answers.try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn columns(&self, condition: &str) -> Result<Vec<TextRow>> {
        let sql = format!(
            "SELECT {}, table_name, column_name, data_type, comment FROM {}.columns
             WHERE {} AND {condition} ORDER BY ordinal_position",
            self.kept_schema("table_schema"),
            self.information_schema(),
            self.condition("table_schema")
        );
        self.trino.fetch(&sql).await
    }

    fn information_schema(&self) -> String {
        format!("{}.information_schema", Dialect::Trino.quote(&self.catalog))
    }

    /// As SQL, the name under which a table's schema is kept.
    fn kept_schema(&self, column: &str) -> String {
        if self.catalog == self.trino.catalog {
            return column.to_owned();
        }
        format!(
            "{} || {column}",
            Dialect::Trino.literal(&format!("{}.", self.catalog))
        )
    }

    fn condition(&self, column: &str) -> String {
        match &self.schemas[..] {
            [] => format!("{column} <> 'information_schema'"),
            schemas => format!("{column} IN ({})", Dialect::Trino.literals(schemas)),
        }
    }
}

fn name_in(row: &TextRow) -> TableName {
    TableName::new(text(row, 0), text(row, 1))
}
