//! SQL Server, through tiberius.
//!
//! It has no read-only transaction, and nothing stops one batch from holding several statements.
//! So a login that can write is refused before every check and run, and every query is rolled back.

mod catalog;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use tiberius::{AuthMethod, Config, EncryptionLevel, QueryItem};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::collect::{Collector, MAX_ROW_BYTES};
use super::introspect::TextRow;
use super::login::attempt_login;
use super::meter::{Meter, Metered};
use super::{ReadJob, Result, Settings, Warehouse, WarehouseError};
use crate::config::{Secret, Server, TlsMode};
use crate::sql::catalog::Catalog;
use crate::sql::dialect::Dialect;
use crate::sql::rows::{Estimate, Rows};

struct Client {
    driver: tiberius::Client<Compat<Metered<TcpStream>>>,
    meter: Meter,
}

pub struct SqlServer {
    config: Config,
    server: Server,
    settings: Settings,
}

impl SqlServer {
    pub(super) fn new(server: &Server, settings: Settings) -> Self {
        let url = &server.url;
        let mut config = Config::new();
        config.host(url.host_str().unwrap_or("localhost"));
        config.port(url.port().unwrap_or(1433));
        config.authentication(AuthMethod::sql_server(server.user(), server.password()));
        config.application_name("countersign");
        // Even with encryption off, the login is encrypted, under any certificate.
        config.encryption(if server.tls.mode == TlsMode::Off {
            EncryptionLevel::Off
        } else {
            EncryptionLevel::Required
        });
        match &server.tls.root_certificate {
            _ if server.tls.mode < TlsMode::VerifyAuthority => config.trust_cert(),
            Some(path) => config.trust_cert_ca(path),
            None => {}
        }
        config.readonly(true);
        // tiberius's own timer measures stalls, not the whole query.
        config.command_timeout(None);
        if let Some(database) = server.database() {
            config.database(database);
        }
        Self {
            config,
            server: server.clone(),
            settings,
        }
    }

    /// Logs in with `password`, or else with the URL's own. With no user, it is an Entra token.
    async fn log_in(&self, password: Option<Secret>) -> tiberius::Result<Client> {
        let mut config = self.config.clone();
        match (self.server.user(), password) {
            (_, None) => {}
            (user, Some(token)) if user.is_empty() => {
                config.authentication(AuthMethod::aad_token(token.expose()));
            }
            (user, Some(password)) => {
                config.authentication(AuthMethod::sql_server(user, password.expose()));
            }
        }
        let meter = Meter::default();
        let connect = async |config: Config| {
            let stream = TcpStream::connect(config.get_addr()).await?;
            stream.set_nodelay(true)?;
            tiberius::Client::connect(config, meter.wrap(stream).compat_write()).await
        };
        let driver = match connect(config.clone()).await {
            Err(tiberius::error::Error::Routing { host, port }) => {
                config.host(host.split('\\').next().unwrap_or(&host));
                config.port(port);
                connect(config).await?
            }
            outcome => outcome?,
        };
        Ok(Client { driver, meter })
    }

    /// A connection serves one call. Closing it rolls back whatever is open.
    async fn connect(&self) -> Result<Client> {
        let attempt = |password| self.log_in(password);
        let is_refusal = |error: &_| matches!(error, tiberius::error::Error::Server(_));
        let connected = attempt_login(&self.server, attempt, is_refusal).await?;
        let mut client = connected.map_err(connect_failure)?;
        // A long value is cut by the server at two bytes a character, just above what a row may
        // hold.
        let setup = format!(
            "SET QUOTED_IDENTIFIER ON; SET LOCK_TIMEOUT {}; SET TEXTSIZE {}",
            self.settings.timeout.as_millis(),
            MAX_ROW_BYTES * 2 + 4
        );
        rows(&mut client, &setup).await?;
        Ok(client)
    }
}

#[async_trait]
impl Warehouse for SqlServer {
    /// Every check and every run starts here, so this is where a login that can write is refused.
    async fn schema_version(&self) -> Result<String> {
        let mut client = self.connect().await?;
        if catalog::login_can_write(&mut client).await? {
            return Err(WarehouseError::Fatal(
                "the login can write, and SQL Server has no read-only session; use one with only \
                 db_datareader"
                    .to_owned(),
            ));
        }
        catalog::version(&mut client).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::read(&mut self.connect().await?, &self.settings.schemas).await
    }

    /// A server may accept the switch and then execute all the same, so it is proved on a harmless
    /// query first. If it does not hold, the guard's own check of names must do.
    async fn check(&self, sql: &str) -> Result<Estimate> {
        let mut client = self.connect().await?;
        rows(&mut client, "SET NOEXEC ON").await?;
        if rows(&mut client, "SELECT 1 AS probe").await?.is_empty() {
            rows(&mut client, sql).await?;
        }
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &ReadJob) -> Result<Rows> {
        let mut client = job.within_job_limits(self.connect()).await?;
        let outcome = job.within_job_limits(read(&mut client, sql, job)).await;
        let end = async {
            if !matches!(outcome, Ok(Rows { cut: None, .. })) {
                client.driver.cancel_query().await.map_err(failure)?;
            }
            rows(&mut client, "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION").await
        };
        drop(tokio::time::timeout(Duration::from_secs(3), end).await);
        outcome
    }

    async fn login_can_write(&self) -> Result<bool> {
        catalog::login_can_write(&mut self.connect().await?).await
    }
}

async fn read(client: &mut Client, sql: &str, job: &ReadJob) -> Result<Rows> {
    rows(client, "BEGIN TRANSACTION").await?;
    let Client { driver, meter } = client;
    let failure = |error| {
        if meter.has_overrun() {
            WarehouseError::RowTooLarge
        } else {
            failure(error)
        }
    };
    let mut stream = driver.simple_query(sql).await.map_err(failure)?;
    let mut collector: Option<Collector<'_>> = None;
    while let Some(item) = stream.try_next().await.map_err(failure)? {
        meter.reset();
        match (item, &mut collector) {
            (QueryItem::Metadata(metadata), None) => {
                collector = Some(Collector::new(
                    metadata.columns().iter().map(values::heading).collect(),
                    job,
                ))
            }
            (QueryItem::Row(row), Some(collector)) => {
                if collector.push(values::cells(&row)?).await?.is_break() {
                    break;
                }
            }
            _ => return Err(WarehouseError::Sql("only one query may run".to_owned())),
        }
    }
    collector
        .map(Collector::finish)
        .ok_or_else(|| WarehouseError::Sql("only a query may run".to_owned()))
}

async fn rows(client: &mut Client, sql: &str) -> Result<Vec<TextRow>> {
    let mut rows = Vec::new();
    let mut stream = client
        .driver
        .simple_query(sql)
        .await
        .map_err(failure)?
        .into_row_stream();
    while let Some(row) = stream.try_next().await.map_err(failure)? {
        client.meter.reset();
        rows.push(values::cells(&row)?);
    }
    Ok(rows)
}

fn connect_failure(error: tiberius::error::Error) -> WarehouseError {
    use tiberius::error::Error::{Io, Tls};
    WarehouseError::Unavailable(match error {
        Tls(cause)
        | Io {
            kind: std::io::ErrorKind::InvalidData,
            message: cause,
        } => Server::tls_failure(&cause, Dialect::Tsql),
        other => failure(other).to_string(),
    })
}

fn failure(error: tiberius::error::Error) -> WarehouseError {
    match error {
        // A deadlock, a lock wait, or a fault of the server's own.
        tiberius::error::Error::Server(error)
            if matches!(error.code(), 1205 | 1222) || error.class() >= 17 =>
        {
            WarehouseError::Unavailable(error.message().to_owned())
        }
        tiberius::error::Error::Server(error) => WarehouseError::Sql(error.message().to_owned()),
        other => WarehouseError::Unavailable(other.to_string()),
    }
}
