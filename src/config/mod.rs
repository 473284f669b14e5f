//! `bot.toml` and the environment. A mistake in either stops start-up, with its place and its fix.

mod database;
mod env;
mod mcp;
mod model;
mod secret_command;
mod url;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ::url::Url;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::database::DatabaseConfig;
pub use self::env::{Env, Secret, read_text, redact};
pub use self::mcp::{ClientConfig, McpConfig};
pub use self::model::{ModelConfig, Provider, SMALL_CONTEXT};
pub use self::secret_command::{CommandFailure, CommandLine, SecretCommand, with_secret};
pub use self::url::{DataFiles, DatabaseUrl, Server, Tls, TlsMode};
use self::values::{approvers, channels, duration};
use crate::ids::{Address, ChannelId, PersonId, Platform};
use crate::job::review::Rules;

pub const DEFAULT_PATH: &str = "bot.toml";

/// The whole of `bot.toml`, and the environment beside it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: StoreConfig,
    pub model: ModelConfig,
    pub databases: BTreeMap<String, DatabaseConfig>,
    pub review: ReviewConfig,
    pub slack: Option<PlatformConfig>,
    pub discord: Option<PlatformConfig>,
    pub mcp: Option<McpConfig>,
    pub charts: ChartsConfig,
    pub limits: LimitsConfig,
    pub telemetry: TelemetryConfig,
    /// The file's folder, which relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub env: Env,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    url: Option<Secret>,
    url_env: Option<String>,
    /// How long a thread stays with a replica that has gone quiet.
    #[serde(deserialize_with = "duration")]
    pub lease: Duration,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: None,
            url_env: None,
            lease: Duration::from_secs(10),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewConfig {
    #[serde(deserialize_with = "approvers")]
    pub approvers: Option<Vec<PersonId>>,
    pub second_person: bool,
    /// Whether an approver may let SQL run again with no click, or on a schedule.
    pub standing_approvals: bool,
    #[serde(deserialize_with = "duration")]
    pub expires_after: Duration,
}

/// The `[slack]` or the `[discord]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlatformConfig {
    #[serde(deserialize_with = "channels")]
    pub channels: Vec<ChannelId>,
    /// Where each waiting card is announced.
    #[serde(default, deserialize_with = "values::some_channel")]
    pub review_channel: Option<ChannelId>,
    /// Whether a member of a listed channel may ask in private.
    #[serde(default)]
    pub direct_messages: bool,
    pub api_url: Option<Url>,
}

impl PlatformConfig {
    /// Every channel that the bot posts in.
    pub fn all_channels(&self) -> impl Iterator<Item = &ChannelId> {
        let review = self.review_channel.iter();
        self.channels
            .iter()
            .chain(review.filter(|own| !self.channels.contains(own)))
    }

    /// Whether the bot may still post there.
    pub fn serves(&self, address: &Address) -> bool {
        if address.is_direct {
            self.direct_messages
        } else {
            self.all_channels().any(|own| *own == address.channel)
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChartsConfig {
    pub font: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsConfig {
    pub model_calls: std::num::NonZeroUsize,
    pub queries: std::num::NonZeroUsize,
    /// How many bytes of results and files may be in hand at once.
    #[serde(deserialize_with = "values::size")]
    pub memory: usize,
    pub questions_per_hour: u32,
    pub schedules_per_channel: u32,
    /// How long a draft or an approved query waits out an outage.
    #[serde(deserialize_with = "values::some_duration")]
    pub outage_wait: Option<Duration>,
    /// The largest data file that may be attached to a question. Zero means that none is read.
    #[serde(deserialize_with = "values::size")]
    pub file_bytes: usize,
    /// How long a thread may be quiet before its file is erased.
    #[serde(deserialize_with = "values::duration")]
    pub keep_files: Duration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TelemetryConfig {
    /// Where to serve health, readiness and metrics: a port on loopback, or an address.
    #[serde(deserialize_with = "values::listen")]
    pub listen: Option<SocketAddr>,
    /// Whether traces may hold cell values.
    pub trace_values: bool,
}

impl Config {
    /// Reads `path`, or `./bot.toml` if there is one, and the `.env` beside it.
    ///
    /// # Errors
    /// Fails on a file that is missing, malformed or at odds with itself.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let file = path.unwrap_or(Path::new(DEFAULT_PATH));
        let config: Self = if path.is_some() || file.exists() {
            read_toml(file)?
        } else {
            Self::default()
        };
        config.beside(file)
    }

    /// Completes the settings of `file` with its folder, and with the `.env` there.
    ///
    /// # Errors
    /// Fails on settings that are at odds with each other.
    pub fn beside(mut self, file: &Path) -> Result<Self> {
        self.folder = std::path::absolute(file)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        self.env = Env::load(&self.folder)?;
        if self.databases.is_empty() {
            self.use_only("sample")?;
        }
        self.validate()
            .with_context(|| format!("in {}", file.display()))?;
        Ok(self)
    }

    /// Replaces the configured databases with one that has default settings. A path is taken from
    /// the current folder, as it was typed there.
    ///
    /// # Errors
    /// Fails on a malformed URL.
    pub fn use_only(&mut self, url: &str) -> Result<()> {
        let parsed = DatabaseUrl::parse(url, &std::env::current_dir()?)?;
        let url = parsed.absolute().unwrap_or_else(|| url.to_owned());
        self.databases = BTreeMap::from([(
            parsed.short_name(),
            DatabaseConfig {
                url: Some(url.into()),
                is_ad_hoc: true,
                ..DatabaseConfig::default()
            },
        )]);
        Ok(())
    }

    /// Has a database of data files read them with other settings, for as long as the process runs.
    pub fn use_files(&mut self, name: &str, files: &DataFiles) {
        if let Some(database) = self.databases.get_mut(name) {
            database.url = Some(files.to_string().into());
            database.url_env = None;
        }
    }

    /// One database's section.
    ///
    /// # Errors
    /// Fails on a name that has none, and lists those that have.
    pub fn database(&self, name: &str) -> Result<&DatabaseConfig> {
        self.databases.get(name).with_context(|| {
            let known: Vec<&str> = self.databases.keys().map(String::as_str).collect();
            format!(
                "there is no database named {name}; the configuration has: {}",
                known.join(", ")
            )
        })
    }

    /// Where the store is. By default, it is a file beside `bot.toml`.
    ///
    /// # Errors
    /// Fails when the URL is missing from the environment, or names an engine that cannot be a
    /// store.
    pub fn store_url(&self) -> Result<DatabaseUrl> {
        let url = match (&self.store.url, &self.store.url_env) {
            (None, None) => DatabaseUrl::Sqlite(self.folder.join("countersign.db")),
            (url, url_env) => self
                .url(url.as_ref(), url_env.as_deref())
                .context("in [store]")?,
        };
        ensure!(
            matches!(url, DatabaseUrl::Sqlite(_) | DatabaseUrl::Postgres(_)),
            "the [store] url must start with sqlite:// or postgres://"
        );
        Ok(url)
    }

    /// Reads the URL of a section that has either `url` or `url_env`.
    ///
    /// # Errors
    /// Fails unless exactly one of `url` and `url_env` gives a URL.
    pub fn url(&self, url: Option<&Secret>, url_env: Option<&str>) -> Result<DatabaseUrl> {
        let url = match (url, url_env) {
            (Some(url), None) => url.clone(),
            (None, Some(name))
                if name.trim().is_empty() || name.contains([':', '=', ';', '@', '/']) =>
            {
                bail!("`url_env` takes the name of a variable; a URL itself goes in `url`")
            }
            (None, Some(name)) => self.env.require(name, "the database's URL")?,
            _ => bail!("set exactly one of `url` and `url_env`"),
        };
        DatabaseUrl::parse(url.expose(), &self.folder)
    }

    /// Like [`Self::url`], for a section that may also have a `password_command`.
    ///
    /// # Errors
    /// Fails too when the URL leaves the command no place.
    pub fn url_with_login(
        &self,
        url: Option<&Secret>,
        url_env: Option<&str>,
        password_command: Option<&CommandLine>,
    ) -> Result<DatabaseUrl> {
        let url = self.url(url, url_env)?;
        let Some(line) = password_command else {
            return Ok(url);
        };
        let command = SecretCommand::new("password_command", line, &self.folder, &self.env);
        url.with_password_command(command)
    }

    /// How a database's turns are reviewed: by its own settings, or else by `[review]`.
    pub fn rules(&self, database: &DatabaseConfig) -> Rules {
        let millis = |time: Duration| i64::try_from(time.as_millis()).unwrap_or(i64::MAX / 2);
        Rules {
            approvers: database
                .approvers
                .clone()
                .or_else(|| self.review.approvers.clone())
                .unwrap_or_default(),
            write_approvers: database
                .writes
                .iter()
                .flat_map(|writes| writes.approvers.clone().unwrap_or_default())
                .collect(),
            second_person: database.second_person.unwrap_or(self.review.second_person),
            standing_approvals: self.review.standing_approvals,
            schedules_per_channel: self.limits.schedules_per_channel,
            preview: database.preview,
            expires_ms: millis(self.review.expires_after),
            outage_wait_ms: self.limits.outage_wait.map(millis),
        }
    }

    pub fn platform(&self, platform: Platform) -> Option<&PlatformConfig> {
        match platform {
            Platform::Slack => self.slack.as_ref(),
            Platform::Discord => self.discord.as_ref(),
            Platform::Terminal => None,
        }
    }

    /// The database of each listed channel.
    ///
    /// # Errors
    /// Fails on a channel with no database, or with two.
    pub fn channel_databases(&self) -> Result<BTreeMap<ChannelId, String>> {
        let listed: Vec<&ChannelId> = self
            .slack
            .iter()
            .chain(&self.discord)
            .flat_map(|platform| &platform.channels)
            .collect();
        let mut map = BTreeMap::new();
        for (name, database) in &self.databases {
            for channel in &database.channels {
                ensure!(
                    listed.contains(&channel),
                    "[databases.{name}] names channel {channel}; add it to `channels` under \
                     [slack] or [discord]"
                );
                if let Some(other) = map
                    .insert(channel.clone(), name.clone())
                    .filter(|other| other != name)
                {
                    bail!(
                        "channel {channel} belongs to both {other} and {name}; keep it under one \
                         database"
                    );
                }
            }
        }
        let only = self
            .databases
            .iter()
            .next()
            .filter(|(_, only)| self.databases.len() == 1 && only.channels.is_empty());
        for channel in listed {
            if !map.contains_key(channel) {
                let (name, _) = only.with_context(|| {
                    format!(
                        "channel {channel} has no database; add it to `channels` under one \
                         [databases.NAME]"
                    )
                })?;
                map.insert(channel.clone(), name.clone());
            }
        }
        Ok(map)
    }

    fn validate(&self) -> Result<()> {
        let is_slack_id =
            |id: &str| id.starts_with(['C', 'G']) && id.chars().all(|c| c.is_ascii_alphanumeric());
        let is_discord_id = |id: &str| id.parse::<std::num::NonZeroU64>().is_ok();
        for (name, platform, is_id, example) in [
            (
                "slack",
                &self.slack,
                &is_slack_id as &dyn Fn(&str) -> bool,
                "C0123ABCD, from the channel's details",
            ),
            (
                "discord",
                &self.discord,
                &is_discord_id,
                "1234567890, from Copy Channel ID",
            ),
        ] {
            let Some(platform) = platform else { continue };
            ensure!(
                !platform.channels.is_empty(),
                "[{name}] lists no channels; add their ids to `channels`"
            );
            ensure!(
                !platform.direct_messages || platform.review_channel.is_some(),
                "`direct_messages` under [{name}] needs a `review_channel`, where their cards go"
            );
            if let Some(wrong) = platform
                .all_channels()
                .find(|channel| !is_id(channel.as_str()))
            {
                bail!("\"{wrong}\" under [{name}] is not a channel id; use one like {example}");
            }
        }
        ensure!(
            (1..=600).contains(&self.store.lease.as_secs()),
            "`lease` under [store] must be from 1s to 10m"
        );
        ensure!(
            self.limits.memory >= 1 << 20,
            "`memory` under [limits] must be at least \"1MiB\""
        );
        self.model.validate()?;
        for (name, database) in &self.databases {
            database
                .validate()
                .with_context(|| format!("[databases.{name}]"))?;
        }
        if let Some(mcp) = &self.mcp {
            mcp.validate(self)?;
        }
        self.channel_databases().map(drop)
    }
}

/// Reads any of the TOML files that users write.
///
/// # Errors
/// Names the file and line of a mistake. It never quotes the line, which may hold a password.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    toml::from_str(&text).map_err(|error| {
        let start = error
            .span()
            .map_or(0, |span| text.floor_char_boundary(span.start));
        let line = text[..start].matches('\n').count() + 1;
        let message = error
            .message()
            .replace("unknown field", "unknown key")
            .replace("missing field", "missing key");
        let row = text.lines().nth(line - 1).unwrap_or_default();
        let hint = if row.contains(['“', '”', '‘', '’']) {
            "; use straight quotes, not curly ones"
        } else if row.contains('\\') {
            "; put a path with backslashes in 'single quotes'"
        } else {
            ""
        };
        anyhow!(
            "{} line {line}: {}{hint}",
            path.display(),
            redact(message.trim())
        )
    })
}

impl Default for ReviewConfig {
    fn default() -> Self {
        Self {
            approvers: None,
            second_person: false,
            standing_approvals: true,
            expires_after: Duration::from_secs(24 * 3600),
        }
    }
}

impl Default for LimitsConfig {
    fn default() -> Self {
        let count = |n| std::num::NonZeroUsize::new(n).expect("the defaults are not zero");
        Self {
            model_calls: count(64),
            queries: count(8),
            memory: 64 << 20,
            questions_per_hour: 1000,
            schedules_per_channel: 200,
            outage_wait: None,
            file_bytes: 20 << 20,
            keep_files: Duration::from_hours(24),
        }
    }
}
