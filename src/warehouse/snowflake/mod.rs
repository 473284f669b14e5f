//! Snowflake, over its SQL API.
//!
//! It has no read-only mode, so a login that can write is refused. The catalog is read with SHOW,
//! and a draft is checked with EXPLAIN, as neither wakes a warehouse.

mod catalog;
mod grants;
mod login;
mod statement;
mod values;

use std::collections::HashMap;
use std::sync::Mutex;

use async_trait::async_trait;
use jiff::tz::TimeZone;

use self::statement::SnowflakeStatement;
use super::endpoint::HttpEndpoint;
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, stream};
use crate::config::{DatabaseConfig, Env, Server};
use crate::sql::catalog::{Catalog, Table};
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Estimate, Rows};
use crate::system::mutex::lock;

const DOMAIN: &str = ".snowflakecomputing.";

pub struct Snowflake {
    endpoint: HttpEndpoint,
    settings: Settings,
    database: String,
    schema: String,
    warehouse: Option<String>,
    role: Option<String>,
    /// The session's zone, as it was when the catalog was last read.
    time_zone: Mutex<TimeZone>,
}

/// A row of what SHOW gives, by the names of its columns. Null is empty.
struct ShownRow(HashMap<String, String>);

impl Snowflake {
    pub(super) fn new(server: &Server, config: &DatabaseConfig, env: &Env) -> anyhow::Result<Self> {
        let host = server.url.host_str().unwrap_or_default().to_lowercase();
        // No certificate covers a name that has an underscore.
        let base = match host.replace('_', "-") {
            host if host.contains(DOMAIN) => format!("https://{host}"),
            account => format!("https://{account}{DOMAIN}com"),
        };
        let base = config.api_url.clone().unwrap_or(base.parse()?);
        let mut path = server.path().into_iter().map(|part| stored(&part));
        Ok(Self {
            endpoint: HttpEndpoint::at(
                base,
                server,
                Dialect::Snowflake,
                login::signer(server, env)?,
            )?,
            settings: Settings::from(config),
            database: path.next().unwrap_or_default(),
            schema: path.next().unwrap_or("PUBLIC".to_owned()),
            warehouse: server.option("warehouse").map(|name| stored(&name)),
            role: server.option("role").map(|name| stored(&name)),
            time_zone: Mutex::new(config.timezone.clone().unwrap_or(TimeZone::UTC)),
        })
    }

    /// Runs SQL of our own, which needs no warehouse.
    async fn show(&self, sql: &str) -> Result<Vec<ShownRow>> {
        let Rows { columns, rows, .. } =
            stream::fetch(SnowflakeStatement::new(self, sql, METADATA_TIMEOUT)).await?;
        let names = columns.iter().map(|column| column.name.to_lowercase());
        let shown = |row: Vec<Option<String>>| {
            ShownRow(
                names
                    .clone()
                    .zip(row.into_iter().map(Option::unwrap_or_default))
                    .collect(),
            )
        };
        Ok(rows.into_iter().map(shown).collect())
    }

    fn time_zone(&self) -> TimeZone {
        lock(&self.time_zone).clone()
    }
}

#[async_trait]
impl Warehouse for Snowflake {
    /// There is no version: the catalog is read again when it is old, and checked table by table
    /// before a run.
    async fn schema_version(&self) -> Result<String> {
        Ok(String::new())
    }

    async fn catalog(&self) -> Result<Catalog> {
        if let Some(grant) = grants::read(self).await?.writing.first() {
            return Err(WarehouseError::Fatal(format!(
                "Snowflake has no read-only mode, and this login can write ({grant}); use one \
                 whose every role can only read, as docs/databases.md shows"
            )));
        }
        let catalog = catalog::read(self).await?;
        if let Some(zone) = &catalog.time_zone {
            *lock(&self.time_zone) = zone.clone();
        }
        Ok(catalog)
    }

    /// The plan itself rests on the stored values, and so may any error but one of compiling.
    async fn check(&self, sql: &str) -> Result<Estimate> {
        match self.show(&format!("EXPLAIN USING TEXT {sql}")).await {
            Err(WarehouseError::Sql(error)) if !error.starts_with("SQL ") => {}
            outcome => drop(outcome?),
        }
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        stream::read(SnowflakeStatement::of_job(self, sql, job), job).await
    }

    fn charges_for_reads(&self) -> bool {
        true
    }

    fn can_be_brought_down(&self) -> bool {
        false
    }

    async fn login_can_write(&self) -> Result<bool> {
        Ok(!grants::read(self).await?.writing.is_empty())
    }

    async fn unknown_grants(&self) -> Result<Vec<String>> {
        Ok(grants::read(self).await?.unknown)
    }

    async fn has_changed(&self, tables: &[&Table]) -> Result<bool> {
        catalog::has_changed(self, tables).await
    }
}

impl ShownRow {
    fn get(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }
}

/// As in SQL, a name that is not in quotes is in upper case.
fn stored(name: &str) -> String {
    match name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(exact) => exact.replace("\"\"", "\""),
        None => name.to_uppercase(),
    }
}
