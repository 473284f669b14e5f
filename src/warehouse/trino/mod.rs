//! Trino, over its client protocol.
//!
//! A read-only transaction would not do, because a gateway sends its statements to different
//! clusters. So before it runs any SQL, Trino itself is made to confirm that this is a query.

mod catalog;
mod statement;
mod time_limit;

use std::sync::Mutex;

use async_trait::async_trait;

use self::statement::TrinoStatement;
use self::time_limit::TimeLimit;
use super::endpoint::{DefaultPorts, HttpEndpoint, Signer};
use super::introspect::TextRow;
use super::{METADATA_TIMEOUT, ReadJob, Result, Settings, Warehouse, WarehouseError, stream};
use crate::config::{Secret, Server};
use crate::sql::catalog::{Catalog, Table};
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Estimate, Rows};
use crate::system::mutex::lock;

pub struct Trino {
    endpoint: HttpEndpoint,
    settings: Settings,
    /// The catalog for a name that does not give one.
    catalog: String,
    schema: Option<String>,
    /// As it was when the catalog was last read.
    time_limit: Mutex<TimeLimit>,
}

impl Trino {
    pub(super) fn new(server: &Server, settings: Settings) -> anyhow::Result<Self> {
        let ports = DefaultPorts {
            plain: 8080,
            tls: 443,
        };
        let mut path = server.path().into_iter().map(|part| part.to_lowercase());
        Ok(Self {
            endpoint: HttpEndpoint::of(server, ports, Dialect::Trino, signer(server))?,
            settings,
            catalog: path.next().unwrap_or_default(),
            schema: path.next(),
            time_limit: Mutex::default(),
        })
    }

    /// Runs SQL that changes nothing.
    async fn fetch(&self, sql: &str) -> Result<Vec<TextRow>> {
        let time_limit = lock(&self.time_limit).for_timeout(METADATA_TIMEOUT);
        let statement = TrinoStatement::new(self, sql, time_limit);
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
        let time_limit = TimeLimit::read(self).await?;
        *lock(&self.time_limit) = time_limit;
        catalog::read(self).await
    }

    /// Nothing but a query can follow EXISTS.
    async fn check(&self, sql: &str) -> Result<Estimate> {
        self.fetch(&format!("EXPLAIN (TYPE VALIDATE) SELECT EXISTS ({sql}\n)"))
            .await?;
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        job.within_job_limits(self.check(sql)).await?;
        let time_limit = lock(&self.time_limit).for_timeout(job.timeout);
        stream::read(TrinoStatement::new(self, sql, time_limit), job).await
    }

    fn can_be_brought_down(&self) -> bool {
        false
    }

    async fn login_can_write(&self) -> Result<bool> {
        Err(WarehouseError::Fatal(
            "Trino does not say; it is sent only queries".to_owned(),
        ))
    }

    async fn has_changed(&self, tables: &[&Table]) -> Result<bool> {
        catalog::has_changed(self, tables).await
    }
}

fn signer(server: &Server) -> Signer {
    let user = server.user();
    let token = server.option("token");
    let own_password = Secret::from(server.password());
    Box::new(move |request, password| {
        let request = request.header("X-Trino-User", &user);
        match (&token, password.as_ref().unwrap_or(&own_password).expose()) {
            (Some(token), _) => request.bearer_auth(token),
            (None, "") => request,
            (None, password) => request.basic_auth(&user, Some(password)),
        }
    })
}
