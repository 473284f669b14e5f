//! One `[databases.NAME]` section.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;
use serde::Deserialize;
use url::Url;

use super::values::{approvers, channels, duration, size, time_zone, week_start};
use super::{CommandLine, Secret};
use crate::calendar::WeekStart;
use crate::ids::{ChannelId, PersonId};
use crate::sql::catalog::Pattern;
use crate::sql::guard::{Policy, Writes};

/// Where a database is, what is hidden in it, and its limits. `docs/configuration.md` explains each
/// key.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatabaseConfig {
    pub url: Option<Secret>,
    pub url_env: Option<String>,
    pub password_command: Option<CommandLine>,
    #[serde(deserialize_with = "channels")]
    pub channels: Vec<ChannelId>,
    pub schemas: Vec<String>,
    pub hidden_tables: Vec<Pattern>,
    pub hidden_columns: Vec<Pattern>,
    pub shown_columns: Vec<Pattern>,
    pub allowed_views: Vec<Pattern>,
    pub functions: Vec<String>,
    pub profile_columns: Vec<Pattern>,
    pub max_rows: u64,
    /// The size limit of a result.
    #[serde(deserialize_with = "size")]
    pub max_bytes: usize,
    /// For BigQuery only.
    #[serde(deserialize_with = "size")]
    pub max_bytes_billed: u64,
    /// For BigQuery and Snowflake.
    pub api_url: Option<Url>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// Absent means the database's own.
    #[serde(deserialize_with = "time_zone")]
    pub timezone: Option<TimeZone>,
    #[serde(deserialize_with = "week_start")]
    pub week_starts: WeekStart,
    pub knowledge: Option<PathBuf>,
    pub dbt_manifest: Option<PathBuf>,
    #[serde(deserialize_with = "approvers")]
    pub approvers: Option<Vec<PersonId>>,
    pub second_person: Option<bool>,
    pub preview: bool,
    pub writes: Option<WritesConfig>,
    /// Whether it comes from the command line, and not from the file.
    #[serde(skip)]
    pub is_ad_hoc: bool,
}

/// The `writes` section of a database, which allows approved writes.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WritesConfig {
    pub url: Option<Secret>,
    pub url_env: Option<String>,
    pub password_command: Option<CommandLine>,
    pub tables: Vec<Pattern>,
    #[serde(deserialize_with = "approvers")]
    pub approvers: Option<Vec<PersonId>>,
    pub max_rows: u64,
}

impl DatabaseConfig {
    /// The part that the guard enforces.
    pub fn policy(&self) -> Policy {
        Policy {
            hidden_tables: self.hidden_tables.clone(),
            hidden_columns: self.hidden_columns.clone(),
            shown_columns: self.shown_columns.clone(),
            holds: Vec::new(),
            allowed_views: self.allowed_views.clone(),
            functions: self.functions.clone(),
            max_rows: self.max_rows,
            writes: self.writes.as_ref().map(|writes| Writes {
                tables: writes.tables.clone(),
                max_rows: writes.max_rows,
            }),
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(
            self.max_rows > 0 && self.max_bytes > 0 && self.max_bytes_billed > 0,
            "`max_rows`, `max_bytes` and `max_bytes_billed` must be above 0"
        );
        if let Some(bare) = self
            .hidden_columns
            .iter()
            .chain(&self.shown_columns)
            .chain(&self.profile_columns)
            .find(|pattern| !pattern.0.contains('.'))
        {
            bail!(
                "the column \"{0}\" needs its table: write \"TABLE.{0}\", or \"*.{0}\" for every \
                 table",
                bare.0
            );
        }
        ensure!(
            self.functions
                .iter()
                .all(|entry| entry.contains(char::is_alphanumeric)),
            "an entry of `functions` would allow every function; start it with a name, as in \
             \"st_*\" or \"reports.*\""
        );
        let Some(writes) = &self.writes else {
            return Ok(());
        };
        ensure!(
            writes.url.is_some() || writes.url_env.is_some(),
            "writes need a login of their own; set `url` or `url_env` under writes"
        );
        ensure!(
            !writes.tables.is_empty(),
            "writes need a list of `tables` that may be changed"
        );
        ensure!(
            writes
                .approvers
                .as_ref()
                .is_some_and(|listed| !listed.is_empty()),
            "writes need named `approvers`; list them under writes"
        );
        ensure!(
            writes.max_rows > 0,
            "`max_rows` under writes must be above 0"
        );
        Ok(())
    }
}

impl Default for DatabaseConfig {
    fn default() -> Self {
        Self {
            url: None,
            url_env: None,
            password_command: None,
            channels: Vec::new(),
            schemas: Vec::new(),
            hidden_tables: Vec::new(),
            hidden_columns: Vec::new(),
            shown_columns: Vec::new(),
            allowed_views: Vec::new(),
            functions: Vec::new(),
            profile_columns: Vec::new(),
            max_rows: 10_000,
            max_bytes: 16 << 20,
            max_bytes_billed: 10 << 30,
            api_url: None,
            timeout: Duration::from_secs(30),
            timezone: None,
            week_starts: WeekStart::default(),
            knowledge: None,
            dbt_manifest: None,
            approvers: None,
            second_person: None,
            preview: false,
            writes: None,
            is_ad_hoc: false,
        }
    }
}

impl Default for WritesConfig {
    fn default() -> Self {
        Self {
            url: None,
            url_env: None,
            password_command: None,
            tables: Vec::new(),
            approvers: None,
            max_rows: 100,
        }
    }
}
