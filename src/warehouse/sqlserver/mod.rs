//! SQL Server, through tiberius.
//!
//! It has no read-only transaction, and nothing stops one batch from holding several statements.
//! So a login that can write is refused before every check and run, and every query is rolled back.

mod catalog;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use regex::regex;
use tiberius::{AuthMethod, Config, EncryptionLevel, QueryItem};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use url::Url;

use super::collect::{Collector, MAX_ROW_BYTES};
use super::introspect::{TextRow, firsts};
use super::{Error, Job, LARGE_TABLE_ROWS, Result, Settings, Warehouse};
use crate::catalog::Catalog;
use crate::rows::{Estimate, Rows};

type Client = tiberius::Client<Compat<TcpStream>>;

pub struct SqlServer {
    config: Config,
    settings: Settings,
}

impl SqlServer {
    pub(super) fn new(url: &Url, settings: Settings) -> anyhow::Result<Self> {
        let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut config = Config::new();
        config.host(url.host_str().unwrap_or("localhost"));
        config.port(url.port().unwrap_or(1433));
        config
            .authentication(AuthMethod::sql_server(decode(url.username()), decode(url.password().unwrap_or_default())));
        config.application_name("countersign");
        config.encryption(EncryptionLevel::Required);
        config.readonly(true);
        // tiberius's own timer measures stalls, not the whole query.
        config.command_timeout(None);
        if let Some(database) = url.path().strip_prefix('/').filter(|name| !name.is_empty()) {
            config.database(decode(database));
        }
        for (key, value) in url.query_pairs() {
            match (key.to_lowercase().replace('_', "").as_str(), &*value) {
                ("trustservercertificate", "true") => config.trust_cert(),
                ("trustservercertificate", "false") => {}
                ("cafile", path) => config.trust_cert_ca(path),
                _ => anyhow::bail!(
                    "the URL's option `{key}` is not known; use trust_server_certificate=true or ca_file=PATH"
                ),
            }
        }
        Ok(Self { config, settings })
    }

    /// A connection serves one call. Closing it rolls back whatever is open.
    async fn connect(&self) -> Result<Client> {
        let connect = async |config: Config| {
            let stream = TcpStream::connect(config.get_addr()).await?;
            stream.set_nodelay(true)?;
            Client::connect(config, stream.compat_write()).await
        };
        let connect_or_follow = async {
            match connect(self.config.clone()).await {
                Err(tiberius::error::Error::Routing { host, port }) => {
                    let mut config = self.config.clone();
                    config.host(host.split('\\').next().unwrap_or(&host));
                    config.port(port);
                    connect(config).await
                }
                outcome => outcome,
            }
        };
        let connected = tokio::time::timeout(Duration::from_secs(20), connect_or_follow)
            .await
            .map_err(|_| Error::Unavailable("no answer within 20s".to_owned()))?;
        let mut client = connected.map_err(|error| Error::Unavailable(failure(error).to_string()))?;
        // A long value is cut by the server at two bytes a character, just above what a row may hold.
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
            return Err(Error::Fatal("the login can write, and SQL Server has no read-only session; use one with only db_datareader and SHOWPLAN".to_owned()));
        }
        catalog::version(&mut client).await
    }

    async fn catalog(&self) -> Result<Catalog> {
        catalog::read(&mut self.connect().await?, &self.settings.schemas).await
    }

    /// A server may accept either switch and then execute all the same, so each is proved on a
    /// harmless query first. If neither holds, the guard's own check of names must do.
    async fn plan(&self, sql: &str) -> Result<Estimate> {
        let mut client = self.connect().await?;
        rows(&mut client, "SET SHOWPLAN_XML ON").await?;
        let probe = rows(&mut client, "SELECT 1 AS probe").await;
        if probe.is_ok_and(|probe| firsts::<String>(&probe).contains("<ShowPlanXML")) {
            match rows(&mut client, sql).await {
                Ok(plan) => return Ok(estimate(&firsts::<String>(&plan))),
                // The login may only lack SHOWPLAN, which the other switch does not need.
                Err(Error::Sql(_)) => {}
                Err(error) => return Err(error),
            }
        }
        rows(&mut client, "SET SHOWPLAN_XML OFF").await?;
        rows(&mut client, "SET NOEXEC ON").await?;
        if rows(&mut client, "SELECT 1 AS probe").await?.is_empty() {
            rows(&mut client, sql).await?;
        }
        Ok(Estimate::default())
    }

    async fn read(&self, sql: &str, job: &Job) -> Result<Rows> {
        let mut client = job.bound(self.connect()).await?;
        let outcome = job.bound(read(&mut client, sql, job)).await;
        let end = async {
            if !matches!(outcome, Ok(Rows { cut: None, .. })) {
                client.cancel_query().await.map_err(failure)?;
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

async fn read(client: &mut Client, sql: &str, job: &Job) -> Result<Rows> {
    rows(client, "BEGIN TRANSACTION").await?;
    let mut stream = client.simple_query(sql).await.map_err(failure)?;
    let mut collector: Option<Collector> = None;
    while let Some(item) = stream.try_next().await.map_err(failure)? {
        match (item, &mut collector) {
            (QueryItem::Metadata(metadata), None) => {
                collector = Some(Collector::new(metadata.columns().iter().map(values::heading).collect(), job))
            }
            (QueryItem::Row(row), Some(collector)) => {
                if collector.push(values::cells(&row)?)?.is_break() {
                    break;
                }
            }
            _ => return Err(Error::Sql("only one query may run".to_owned())),
        }
    }
    collector.map(Collector::finish).ok_or_else(|| Error::Sql("only a query may run".to_owned()))
}

fn estimate(plan: &str) -> Estimate {
    let estimate = regex!(r#"StatementEstRows="([^"]+)""#);
    let full_scan = regex!(
        r#"(?s)PhysicalOp="(?:Table|Clustered Index|Index) Scan"[^>]*TableCardinality="([^"]+)".*?<Object [^>]*Table="\[([^"]*)\]""#
    );
    let number = |text: &str| text.parse::<f64>().ok().map(|number| number.round() as u64);
    let scans = full_scan.captures_iter(plan).filter_map(|scan| Some((scan[2].to_owned(), number(&scan[1])?)));
    Estimate {
        rows: estimate.captures(plan).and_then(|rows| number(&rows[1])),
        full_scans: scans.filter(|(_, rows)| *rows >= LARGE_TABLE_ROWS).collect(),
        ..Estimate::default()
    }
}

async fn rows(client: &mut Client, sql: &str) -> Result<Vec<TextRow>> {
    let results = client.simple_query(sql).await.map_err(failure)?.into_results().await.map_err(failure)?;
    results.iter().flatten().map(values::cells).collect()
}

fn failure(error: tiberius::error::Error) -> Error {
    match error {
        // A deadlock, a lock wait, or a fault of the server's own.
        tiberius::error::Error::Server(error) if matches!(error.code(), 1205 | 1222) || error.class() >= 17 => {
            Error::Unavailable(error.message().to_owned())
        }
        tiberius::error::Error::Server(error) => Error::Sql(error.message().to_owned()),
        other => Error::Unavailable(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_gives_rows_and_large_scans() {
        let scan = |rows, table| {
            format!(
                r#"<RelOp PhysicalOp="Clustered Index Scan" TableCardinality="{rows}"><IndexScan><Object Schema="[dbo]" Table="[{table}]"/></IndexScan></RelOp>"#
            )
        };
        let plan = format!(
            r#"<ShowPlanXML><StmtSimple StatementEstRows="41.7">{}{}</StmtSimple></ShowPlanXML>"#,
            scan("12", "users"),
            scan("2.5e+06", "orders")
        );
        assert_eq!(
            estimate(&plan),
            Estimate { rows: Some(42), full_scans: vec![("orders".to_owned(), 2_500_000)], ..Estimate::default() }
        );
    }
}
