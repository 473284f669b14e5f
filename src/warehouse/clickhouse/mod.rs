//! ClickHouse, over HTTP.
//!
//! Every statement of a query's runs under `readonly`. The engine runs a scalar subquery even to
//! explain or describe a statement, so one that may hold any is checked for its syntax alone.

mod catalog;
mod engines;
mod profile;
mod statement;
mod values;

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use regex::regex;

use self::profile::Profile;
use self::statement::ClickHouseStatement;
use super::endpoint::{DefaultPorts, HttpEndpoint, Signer};
use super::introspect::TextRow;
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, stream};
use crate::config::{Secret, Server};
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
            endpoint: HttpEndpoint::of(server, ports, Dialect::Clickhouse, signer(server))?,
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

    /// A statement that can change nothing, with as many limits as the login may set.
    async fn confined<'a>(
        &'a self,
        sql: &str,
        timeout: Duration,
    ) -> Result<ClickHouseStatement<'a>> {
        let profile = Profile::read(self).await?;
        let settings = profile.changes_for(timeout, self.settings.zone_name())?;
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
        Ok(!Profile::read(self).await?.is_read_only()
            && grants.iter().any(|grant| writes.is_match(grant)))
    }
}

fn signer(server: &Server) -> Signer {
    let user = Some(server.user()).filter(|user| !user.is_empty());
    let user = user.unwrap_or("default".to_owned());
    let own_password = Secret::from(server.password());
    Box::new(move |request, password| {
        let password = password.as_ref().unwrap_or(&own_password);
        request.basic_auth(&user, Some(password.expose()))
    })
}
