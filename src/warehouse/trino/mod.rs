//! Trino, over its client protocol. A query runs in a read-only transaction.

mod catalog;
mod statement;

use async_trait::async_trait;

use self::statement::TrinoStatement;
use super::endpoint::{DefaultPorts, HttpEndpoint};
use super::introspect::TextRow;
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, stream};
use crate::config::Server;
use crate::sql::catalog::{Catalog, Table};
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Estimate, Rows};

pub struct Trino {
    endpoint: HttpEndpoint,
    server: Server,
    settings: Settings,
    /// The catalog for a name that does not give one.
    catalog: String,
    schema: Option<String>,
}

impl Trino {
    pub(super) fn new(server: &Server, settings: Settings) -> anyhow::Result<Self> {
        let ports = DefaultPorts {
            plain: 8080,
            tls: 443,
        };
        let mut path = server.path().into_iter().map(|part| part.to_lowercase());
        Ok(Self {
            endpoint: HttpEndpoint::of(server, ports, Dialect::Trino)?,
            server: server.clone(),
            settings,
            catalog: path.next().unwrap_or_default(),
            schema: path.next(),
        })
    }

    /// Runs SQL that changes nothing.
    async fn fetch(&self, sql: &str) -> Result<Vec<TextRow>> {
        let statement = TrinoStatement::new(self, sql, METADATA_TIMEOUT);
        Ok(stream::fetch(statement).await?.rows)
    }
}

#[async_trait]
impl Warehouse for Trino {
    /// A lake's catalog is slow to list, so there is no version: it is read again when it is old,
    /// and checked table by table before a run.
    async fn schema_version(&self) -> Result<String> {
        Ok(String::new())
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::read(self).await
    }

    async fn check(&self, sql: &str) -> Result<Estimate> {
        self.fetch(&format!("EXPLAIN (TYPE VALIDATE) {sql}"))
            .await?;
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        stream::read(TrinoStatement::new(self, sql, job.timeout).read_only(), job).await
    }

    fn can_be_brought_down(&self) -> bool {
        false
    }

    async fn login_can_write(&self) -> Result<bool> {
        Err(WarehouseError::Fatal(
            "Trino does not say; its transactions are read-only".to_owned(),
        ))
    }

    async fn has_changed(&self, tables: &[&Table]) -> Result<bool> {
        catalog::has_changed(self, tables).await
    }
}
