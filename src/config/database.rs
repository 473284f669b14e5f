//! One `[databases.NAME]` section, and the URLs that name a database.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use serde::Deserialize;
use url::Url;

use super::Secret;
use super::values::{approvers, channels, duration, time_zone};
use crate::catalog::Pattern;
use crate::dialect::Dialect;
use crate::guard::{Policy, Writes};
use crate::ids::{ChannelId, PersonId};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatabaseConfig {
    pub url: Option<Secret>,
    pub url_env: Option<String>,
    #[serde(deserialize_with = "channels")]
    pub channels: Vec<ChannelId>,
    pub schemas: Vec<String>,
    pub hidden_tables: Vec<Pattern>,
    pub hidden_columns: Vec<Pattern>,
    pub allowed_views: Vec<Pattern>,
    pub functions: Vec<String>,
    pub profile_columns: Vec<Pattern>,
    pub max_rows: u64,
    /// The most that a result may weigh, in bytes.
    pub max_bytes: usize,
    /// For BigQuery only, as is `api_url`.
    pub max_bytes_billed: u64,
    pub api_url: Option<Url>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "time_zone")]
    pub timezone: TimeZone,
    pub knowledge: Option<PathBuf>,
    pub dbt_manifest: Option<PathBuf>,
    #[serde(deserialize_with = "approvers")]
    pub approvers: Option<Vec<PersonId>>,
    pub second_person: Option<bool>,
    pub preview: bool,
    pub writes: Option<WritesConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WritesConfig {
    pub url: Option<Secret>,
    pub url_env: Option<String>,
    pub tables: Vec<Pattern>,
    #[serde(deserialize_with = "approvers")]
    pub approvers: Option<Vec<PersonId>>,
    pub max_rows: u64,
}

impl DatabaseConfig {
    pub fn policy(&self) -> Policy {
        Policy {
            hidden_tables: self.hidden_tables.clone(),
            hidden_columns: self.hidden_columns.clone(),
            allowed_views: self.allowed_views.clone(),
            functions: self.functions.clone(),
            max_rows: self.max_rows,
            writes: self
                .writes
                .as_ref()
                .map(|writes| Writes { tables: writes.tables.clone(), max_rows: writes.max_rows }),
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(
            self.max_rows > 0 && self.max_bytes > 0 && self.max_bytes_billed > 0,
            "`max_rows`, `max_bytes` and `max_bytes_billed` must be above 0"
        );
        if let Some(bare) =
            self.hidden_columns.iter().chain(&self.profile_columns).find(|pattern| !pattern.0.contains('.'))
        {
            bail!("the column \"{0}\" needs its table: write \"TABLE.{0}\", or \"*.{0}\" for every table", bare.0);
        }
        let Some(writes) = &self.writes else { return Ok(()) };
        ensure!(
            writes.url.is_some() || writes.url_env.is_some(),
            "writes need a login of their own; set `url` or `url_env` under writes"
        );
        ensure!(!writes.tables.is_empty(), "writes need a list of `tables` that may be changed");
        ensure!(
            writes.approvers.as_ref().is_some_and(|listed| !listed.is_empty()),
            "writes need named `approvers`; list them under writes"
        );
        ensure!(writes.max_rows > 0, "`max_rows` under writes must be above 0");
        Ok(())
    }
}

impl Default for DatabaseConfig {
    fn default() -> Self {
        Self {
            url: None,
            url_env: None,
            channels: Vec::new(),
            schemas: Vec::new(),
            hidden_tables: Vec::new(),
            hidden_columns: Vec::new(),
            allowed_views: Vec::new(),
            functions: Vec::new(),
            profile_columns: Vec::new(),
            max_rows: 10_000,
            max_bytes: 16 << 20,
            max_bytes_billed: 10 << 30,
            api_url: None,
            timeout: Duration::from_secs(30),
            timezone: TimeZone::UTC,
            knowledge: None,
            dbt_manifest: None,
            approvers: None,
            second_person: None,
            preview: false,
            writes: None,
        }
    }
}

impl Default for WritesConfig {
    fn default() -> Self {
        Self { url: None, url_env: None, tables: Vec::new(), approvers: None, max_rows: 100 }
    }
}

/// Where a database is. It displays without its login or options, so it is safe to print.
#[derive(Clone, PartialEq, Eq)]
pub enum DatabaseUrl {
    Sample,
    Sqlite(PathBuf),
    Postgres(Url),
    Mysql(Url),
    SqlServer(Url),
    Bigquery(Url),
}

impl DatabaseUrl {
    /// Text with no scheme is the path of a SQLite file.
    ///
    /// # Errors
    /// Fails on an unknown scheme or a malformed URL, without quoting it.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let text = text.trim();
        let (scheme, rest) = text
            .split_once("://")
            .or_else(|| text.strip_prefix("sqlite:").map(|rest| ("sqlite", rest)))
            .unwrap_or(("", text));
        let url = || {
            let fix = "check the host and port, and percent-encode any #, /, ? or @ in the password";
            let url = Url::parse(text).with_context(|| format!("the URL is malformed; {fix}"))?;
            ensure!(url.fragment().is_none() && !url.path().contains('@'), "the URL is malformed; {fix}");
            Ok(url)
        };
        Ok(match scheme.to_lowercase().as_str() {
            "" if text.eq_ignore_ascii_case("sample") => Self::Sample,
            "" if text.contains("password=")
                || (text.contains('@') && text.contains(':') && !Path::new(text).exists()) =>
            {
                bail!("the URL has no scheme; write it as postgres://USER:PASSWORD@HOST/DATABASE")
            }
            "" => Self::Sqlite(folder.join(rest)),
            "sqlite" => Self::Sqlite(folder.join(rest.split_once('?').map_or(rest, |(path, _)| path))),
            "postgres" | "postgresql" => Self::Postgres(url()?),
            "mysql" | "mariadb" => Self::Mysql(url()?),
            "sqlserver" | "mssql" => Self::SqlServer(url()?),
            "bigquery" => Self::Bigquery(url()?),
            other => bail!("{other}:// is not a supported engine; use sqlite, postgres, mysql, sqlserver or bigquery"),
        })
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sample | Self::Sqlite(_) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
            Self::Mysql(_) => Dialect::Mysql,
            Self::SqlServer(_) => Dialect::Tsql,
            Self::Bigquery(_) => Dialect::Bigquery,
        }
    }

    pub fn server(&self) -> Option<&Url> {
        match self {
            Self::Sample | Self::Sqlite(_) => None,
            Self::Postgres(url) | Self::Mysql(url) | Self::SqlServer(url) | Self::Bigquery(url) => Some(url),
        }
    }

    pub(super) fn short_name(&self) -> String {
        let path = match self {
            Self::Sqlite(path) => path,
            _ => Path::new(self.server().map_or("sample", Url::path)),
        };
        path.file_stem().map_or_else(|| "database".to_owned(), |stem| stem.to_string_lossy().into_owned())
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sample => f.write_str("the built-in sample"),
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(url) | Self::Mysql(url) | Self::SqlServer(url) | Self::Bigquery(url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                write!(f, "{}://{}{port}{}", url.scheme(), url.host_str().unwrap_or_default(), url.path())?;
                let places = url
                    .query_pairs()
                    .filter(|(key, _)| ["host", "hostaddr", "port", "dbname", "socket"].contains(&&**key));
                places.into_iter().try_for_each(|(key, value)| write!(f, " {key}={value}"))
            }
        }
    }
}
