//! Trino's catalogs. A schema outside the URL's own catalog is kept as `catalog.schema`.

use std::collections::BTreeMap;

use super::Trino;
use crate::sql::catalog::{Catalog, Table, split_schema};
use crate::sql::dialect::Dialect;
use crate::warehouse::Result;
use crate::warehouse::introspect::{self, Listing, TextRow, columns_differ};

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
    /// A materialized view is listed as a table, and only `system` knows better.
    async fn tables(&self) -> Result<Vec<TextRow>> {
        let listings = self.information_schema();
        let own = self.condition("table_schema");
        let in_system = format!(
            "catalog_name = {} AND {}",
            Dialect::Trino.literal(&self.catalog),
            self.condition("schema_name")
        );
        let sql = format!(
            "SELECT {}, table_name,
                 if(table_type LIKE '%VIEW' OR definition IS NOT NULL, 'view', 'table'),
                 comment, coalesce(view_definition, definition)
             FROM (SELECT table_schema, table_name, table_type FROM {listings}.tables WHERE {own})
             LEFT JOIN (SELECT table_schema, table_name, view_definition
                 FROM {listings}.views WHERE {own})
                 USING (table_schema, table_name)
             LEFT JOIN (SELECT schema_name AS table_schema, table_name, comment
                 FROM system.metadata.table_comments WHERE {in_system})
                 USING (table_schema, table_name)
             LEFT JOIN (SELECT schema_name AS table_schema, name AS table_name, definition
                 FROM system.metadata.materialized_views WHERE {in_system})
                 USING (table_schema, table_name)",
            self.kept_schema()
        );
        self.trino.fetch(&sql).await
    }

    async fn columns(&self, condition: &str) -> Result<Vec<TextRow>> {
        let sql = format!(
            "SELECT {}, table_name, column_name, data_type, comment FROM {}.columns
             WHERE {} AND {condition} ORDER BY ordinal_position",
            self.kept_schema(),
            self.information_schema(),
            self.condition("table_schema")
        );
        self.trino.fetch(&sql).await
    }

    fn information_schema(&self) -> String {
        format!("{}.information_schema", Dialect::Trino.quote(&self.catalog))
    }

    /// As SQL, the name under which a table's schema is kept.
    fn kept_schema(&self) -> String {
        if self.catalog == self.trino.catalog {
            return "table_schema".to_owned();
        }
        format!(
            "{} || table_schema",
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
