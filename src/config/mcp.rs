//! The `[mcp]` section: where agents connect, and who answers for each.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Result, ensure};
use regex::regex;
use serde::Deserialize;

use super::{Config, values};
use crate::ids::{ChannelId, ClientName, PersonId};

const DEFAULT_PORT: u16 = 8765;
const LONGEST_KEEP: Duration = Duration::from_secs(7 * 24 * 3600);

/// The `[mcp]` section. Its limits hold for each client.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpConfig {
    #[serde(deserialize_with = "values::listen")]
    listen: Option<SocketAddr>,
    /// The names that clients reach it by, beside those of loopback.
    pub hosts: Vec<String>,
    #[serde(deserialize_with = "values::duration")]
    pub keep_results: Duration,
    pub waiting_cards: NonZeroU32,
    pub questions_per_hour: NonZeroU32,
    pub calls_per_minute: NonZeroU32,
    pub clients: BTreeMap<ClientName, ClientConfig>,
}

/// One `[mcp.clients.NAME]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientConfig {
    pub token_env: String,
    /// Who answers for the client, and counts as the asker.
    #[serde(deserialize_with = "values::chat_user")]
    pub person: PersonId,
    /// Where its cards go, which also picks its database.
    #[serde(deserialize_with = "values::one_channel")]
    pub channel: ChannelId,
}

impl McpConfig {
    pub fn address(&self) -> SocketAddr {
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT));
        self.listen.unwrap_or(loopback)
    }

    pub(super) fn validate(&self, root: &Config) -> Result<()> {
        ensure!(
            !self.clients.is_empty(),
            "[mcp] has no client; add [mcp.clients.NAME], with `token_env`, `person` and `channel`"
        );
        ensure!(
            self.keep_results <= LONGEST_KEEP,
            "`keep_results` under [mcp] can be at most 7 days"
        );
        for host in &self.hosts {
            ensure!(
                regex!(r"^(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?$").is_match(host),
                "an entry of `hosts` under [mcp] is not a host's name; write one like \
                 \"mcp.example.com\", with no scheme, path or star"
            );
        }
        for (name, client) in &self.clients {
            ensure!(
                ClientName::parse(name.as_str()).is_some(),
                "the client {:?} under [mcp.clients] needs a name of up to 40 letters, digits, - \
                 and _",
                name.as_str()
            );
            ensure!(
                // A name that is not set is printed, so nothing that could be a token counts as
                // one.
                regex!(r"^(?:[A-Za-z_]\w{0,23}|[A-Z0-9]*_[A-Z0-9_]*)$").is_match(&client.token_env),
                "`token_env` under [mcp.clients.{name}] takes the name of a variable; the token \
                 itself goes in the environment or in .env"
            );
            let ClientConfig {
                person, channel, ..
            } = client;
            let platform = person.platform().and_then(|own| root.platform(own));
            ensure!(
                platform.is_some_and(|platform| platform.channels.contains(channel)),
                "[mcp.clients.{name}] names channel {channel}; add it to `channels` under the \
                 platform of {person}"
            );
        }
        Ok(())
    }
}

impl Default for McpConfig {
    fn default() -> Self {
        let count = |n| NonZeroU32::new(n).expect("the defaults are not zero");
        Self {
            listen: None,
            hosts: Vec::new(),
            keep_results: Duration::from_secs(3600),
            waiting_cards: count(5),
            questions_per_hour: count(60),
            calls_per_minute: count(300),
            clients: BTreeMap::new(),
        }
    }
}
