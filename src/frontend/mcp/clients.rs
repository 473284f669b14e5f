//! The configured clients: how each is recognised, who answers for it, and how often it may call.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::app::chat::cache::Cache;
use crate::app::chat::{Chat, ChatError};
use crate::config::{ClientConfig, Config, McpConfig};
use crate::ids::{Address, ChannelId, ClientName, PersonId, Platform, ThreadId};
use crate::job::inbox::InboxLimits;
use crate::job::people::Person;
use crate::system::mutex::lock;

const MIN_TOKEN_CHARS: usize = 32;
const MINUTE: Duration = Duration::from_secs(60);
/// How long a platform's word on a person is taken to hold.
const VERIFIED_FOR: Duration = Duration::from_secs(30);

/// One agent's account.
pub struct McpClient {
    pub name: ClientName,
    pub platform: Platform,
    pub person: PersonId,
    pub channel: ChannelId,
    pub(super) database: String,
    pub(super) limits: InboxLimits,
    pub(super) keep_results: Duration,
    pub(super) calls_per_minute: NonZeroU32,
    /// Digests have one length, so comparing them does not tell a token's.
    token_digest: [u8; 32],
    /// When its latest calls came, oldest first.
    calls: Mutex<VecDeque<Instant>>,
    verified: Cache<Option<Person>>,
}

/// Reads each client's token. There are no clients unless `[mcp]` is set.
///
/// # Errors
/// Fails on a token that is missing, short or shared.
pub fn load_clients(config: &Config) -> Result<Vec<Arc<McpClient>>> {
    let mut clients: Vec<Arc<McpClient>> = Vec::new();
    let Some(mcp) = &config.mcp else {
        return Ok(clients);
    };
    for (name, own) in &mcp.clients {
        let client = McpClient::new(name, own, mcp, config)
            .with_context(|| format!("in [mcp.clients.{name}]"))?;
        let mut earlier = clients.iter();
        if let Some(twin) = earlier.find(|other| other.token_digest == client.token_digest) {
            bail!(
                "the MCP clients {} and {name} have the same token; give each its own",
                twin.name
            );
        }
        clients.push(Arc::new(client));
    }
    Ok(clients)
}

/// The client that has this token. Every client's is compared, each in constant time.
pub(super) fn holder_of<'a>(
    token: &str,
    clients: &'a [Arc<McpClient>],
) -> Option<&'a Arc<McpClient>> {
    let digest: [u8; 32] = Sha256::digest(token).into();
    let mut holder = None;
    for client in clients {
        if client.token_digest.ct_eq(&digest).into() {
            holder = Some(client);
        }
    }
    holder
}

impl McpClient {
    fn new(
        name: &ClientName,
        own: &ClientConfig,
        mcp: &McpConfig,
        config: &Config,
    ) -> Result<Self> {
        let variable = &own.token_env;
        let advice = "a token, such as the output of `openssl rand -hex 32`,";
        let token = config.env.require(variable, advice)?;
        let token = token.expose();
        ensure!(
            token.len() >= MIN_TOKEN_CHARS && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{variable} is too short for a token, or cannot go in a header; it needs at least \
             {MIN_TOKEN_CHARS} ASCII characters and no space, as from `openssl rand -hex 32`"
        );
        let database = config.channel_databases()?.remove(&own.channel);
        Ok(Self {
            name: name.clone(),
            platform: own
                .person
                .platform()
                .context("its person has no platform")?,
            person: own.person.clone(),
            channel: own.channel.clone(),
            database: database.context("its channel has no database")?,
            limits: InboxLimits {
                waiting_cards: mcp.waiting_cards,
                questions_per_hour: mcp.questions_per_hour,
            },
            keep_results: mcp.keep_results,
            calls_per_minute: mcp.calls_per_minute,
            token_digest: Sha256::digest(token).into(),
            calls: Mutex::default(),
            verified: Cache::new(VERIFIED_FOR),
        })
    }

    /// The person who answers for it. Gives `None` if they could not ask in its channel themselves.
    ///
    /// # Errors
    /// Fails while the platform cannot say.
    pub async fn responsible(&self, chat: &dyn Chat) -> Result<Option<Person>, ChatError> {
        let unnamed = Person {
            id: self.person.clone(),
            name: String::new(),
        };
        let ask = async {
            let listed = std::slice::from_ref(&self.person);
            let actor = chat.verify_person(&unnamed, &self.channel, listed).await?;
            let can_read = chat.is_open_to(Some(&self.person), &self.address()).await?;
            Ok(actor.filter(|_| can_read).map(|actor| actor.person))
        };
        let fetch = async {
            match ask.await {
                Err(ChatError::Refused(_)) => Ok(None),
                outcome => outcome,
            }
        };
        self.verified.get(self.person.as_str(), fetch).await
    }

    /// Counts a call, or else says how long it must be until the next.
    pub(super) fn count_call(&self, now: Instant) -> Result<(), Duration> {
        let mut calls = lock(&self.calls);
        if calls.len() >= self.calls_per_minute.get() as usize {
            let age = now.duration_since(calls[0]);
            if age < MINUTE {
                return Err(MINUTE - age);
            }
            calls.pop_front();
        }
        calls.push_back(now);
        Ok(())
    }

    pub(super) fn address(&self) -> Address {
        Address::channel(self.channel.clone())
    }

    pub(super) fn inbox(&self) -> ThreadId {
        self.name.inbox(self.platform, &self.channel)
    }
}
