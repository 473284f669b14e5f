//! ClickHouse, over HTTP.
//!
//! Every statement of a query's runs under `readonly`. The engine runs a scalar subquery even to
//! explain or describe a statement, so one that may hold any is checked for its syntax alone.

mod catalog;
mod engines;
mod statement;
mod values;

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use regex::regex;

use self::statement::ClickHouseStatement;
use super::endpoint::{DefaultPorts, HttpEndpoint};
use super::introspect::{TextRow, text};
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, stream};
use crate::config::Server;
use crate::sql::catalog::{Catalog, mentions};
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Estimate, Rows};
use crate::system::mutex::lock;

pub struct ClickHouse {
    endpoint: HttpEndpoint,
    server: Server,
    settings: Settings,
    /// In lower case, the views and the users' functions, which may hold subqueries of their own.
    /// It is `None` until the catalog has been read.
    definitions: Mutex<Option<Vec<String>>>,
}

impl ClickHouse {
    pub(super) fn new(server: &Server, settings: Settings) -> anyhow::Result<Self> {
        let ports = DefaultPorts {
            plain: 8123,
            tls: 8443,
        };
        Ok(Self {
            endpoint: HttpEndpoint::of(server, ports, Dialect::Clickhouse)?,
            server: server.clone(),
            settings,
            definitions: Mutex::default(),
        })
    }

    /// Runs SQL of our own.
    async fn fetch(&self, sql: &str) -> Result<Vec<TextRow>> {
        let statement = ClickHouseStatement::new(self, sql, Vec::new());
        Ok(stream::fetch(statement).await?.rows)
    }

    /// The `readonly` of the login's own profile.
    async fn readonly_level(&self) -> Result<String> {
        let rows = self
            .fetch("SELECT value FROM system.settings WHERE name = 'readonly'")
            .await?;
        Ok(rows.first().map(|row| text(row, 0)).unwrap_or_default())
    }

    /// A statement that can change nothing, with as many limits as the login may set.
    async fn confined<'a>(
        &'a self,
        sql: &str,
        timeout: Duration,
    ) -> Result<ClickHouseStatement<'a>> {
        let zone = self.settings.zone_name();
        let level = self.readonly_level().await?;
        if level == "1" && zone.is_some() {
            let advice = "a login with readonly = 1 cannot set `timezone`; remove that, or give \
                          the login readonly = 2";
            return Err(WarehouseError::Fatal(advice.to_owned()));
        }
        let mut settings = Vec::new();
        if level != "1" {
            // The bot's own timeout fires first. This one stops the query if the bot has died.
            let seconds = timeout.as_secs() + 2;
            settings.extend([
                ("max_execution_time", seconds.to_string()),
                // A profile may ask for part of a result in place of an error.
                ("timeout_overflow_mode", "throw".to_owned()),
                ("read_overflow_mode", "throw".to_owned()),
                ("result_overflow_mode", "throw".to_owned()),
                ("group_by_overflow_mode", "throw".to_owned()),
                // Otherwise a subquery finds a table where the guard has found a CTE.
                ("enable_global_with_statement", "1".to_owned()),
                (
                    "cancel_http_readonly_queries_on_client_close",
                    "1".to_owned(),
                ),
            ]);
            settings.extend(zone.map(|zone| ("session_timezone", zone.to_owned())));
        }
        if !["1", "2"].contains(&level.as_str()) {
            settings.push(("readonly", "1".to_owned()));
        }
        Ok(ClickHouseStatement::new(self, sql, settings))
    }

    /// Whether describing the SQL could read rows. A subquery in FROM or in WITH is not run.
    fn may_read_to_describe(&self, sql: &str) -> bool {
        let sql = sql.to_lowercase();
        let subqueries = regex!(r"(\b(?:from|join|as)\s*)?\(\s*(?:select|with|from|explain)\b");
        // IS DISTINCT FROM, EXTRACT and TRIM put a value after FROM.
        let from_takes_a_value =
            regex!(r"\bdistinct\s+from\b|\b(?:extract|trim|substring|overlay)\s*\(").is_match(&sql);
        let has_scalar = subqueries
            .captures_iter(&sql)
            .any(|found| found.get(1).is_none() || from_takes_a_value);
        let definitions = lock(&self.definitions);
        has_scalar
            || definitions
                .as_ref()
                .is_none_or(|names| names.iter().any(|name| mentions(&sql, name)))
    }
}

#[async_trait]
impl Warehouse for ClickHouse {
    async fn schema_version(&self) -> Result<String> {
        catalog::version(self).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        let catalog = catalog::read(self).await?;
        let views = catalog.tables.iter().filter(|table| table.is_view());
        let names = views.map(|view| view.name.table.to_lowercase());
        let names = names.chain(catalog.routines.iter().cloned()).collect();
        *lock(&self.definitions) = Some(names);
        Ok(catalog)
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        let check = if self.may_read_to_describe(sql) {
            format!("EXPLAIN AST {sql}")
        } else {
            format!("DESCRIBE ({sql})")
        };
        stream::fetch(self.confined(&check, METADATA_TIMEOUT).await?).await?;
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let statement = job
            .within_job_limits(self.confined(sql, job.timeout))
            .await?;
        stream::read(statement, job).await
    }

    async fn login_can_write(&self) -> Result<bool> {
        let writes =
            regex!(r"^GRANT .*\b(?:ALL|ALTER|CREATE|DROP|INSERT|OPTIMIZE|SYSTEM|TRUNCATE)\b.* ON ");
        let grants = catalog::grants(self).await?;
        Ok(
            self.readonly_level().await? == "0"
                && grants.iter().any(|grant| writes.is_match(grant)),
        )
    }
}
