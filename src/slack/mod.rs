//! Slack, over Socket Mode and the Web API. Slack's wire formats are known nowhere else.

mod ack;
mod api;
pub mod blocks;
mod diagnose;
mod events;
mod messages;
mod payload;
mod people;
mod socket;
mod text;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};

use self::api::SlackApi;
use self::payload::{RepliesPage, SlackMessage, UploadOffer};
use self::people::Member;
pub use self::socket::listen;
use crate::chat::cache::Cache;
use crate::chat::{Chat, ChatError, OpenedThread, Opening, patiently, read_reply};
use crate::config::{Config, PlatformConfig};
use crate::ids::{Address, ChannelId, MessageId, Platform, ThreadId};
use crate::net::http::backoff;
use crate::render::{File, Limits, Message, Part};

/// The one scope that the bot can do without. It then says that an attached file was not read.
const FILES_SCOPE: &str = "files:read";

/// The bot token's scopes, and all that the app asks for.
pub const SCOPES: [&str; 10] = [
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    FILES_SCOPE,
    "files:write",
    "groups:history",
    "groups:read",
    "usergroups:read",
    "users:read",
];

/// The bot's account in one Slack workspace.
pub struct Slack {
    api: SlackApi,
    channels: Vec<ChannelId>,
    /// The bot's own user, its workspace, and that workspace's organisation if it has one.
    user: String,
    team: String,
    enterprise: Option<String>,
    pub name: String,
    members: Cache<Member>,
    shared_channels: Cache<bool>,
}

impl Slack {
    /// Checks the bot token, and learns who the bot is.
    pub async fn connect(config: &Config, platform: &PlatformConfig) -> Result<Self> {
        let slack = SlackLogin::new(config, platform)?.attempt().await?;
        slack.context("Slack is migrating this workspace; try again later")
    }

    /// A copy that shares no connection and no cache, so that it never waits for a worker.
    fn for_listener(&self) -> Result<Self> {
        Ok(Self {
            api: self.api.for_listener()?,
            channels: self.channels.clone(),
            user: self.user.clone(),
            team: self.team.clone(),
            enterprise: self.enterprise.clone(),
            name: self.name.clone(),
            members: self.members.empty_copy(),
            shared_channels: self.shared_channels.empty_copy(),
        })
    }

    fn thread(&self, channel: &ChannelId, root: &MessageId) -> ThreadId {
        Platform::Slack.thread(format_args!("{}:{channel}:{root}", self.team))
    }

    /// A channel may have been shared, or taken off the list, since a question was asked in it.
    async fn require_served(&self, channel: &ChannelId) -> Result<(), ChatError> {
        if !self.channels.contains(channel) || self.is_shared(channel).await? {
            let reason = "the channel is no longer listed, or is shared with another organisation";
            return Err(ChatError::Refused(reason.to_owned()));
        }
        Ok(())
    }

    async fn upload(&self, to: &Address, file: &File) -> Result<MessageId, ChatError> {
        let mut arguments = json!({ "filename": file.name, "length": file.bytes.len() });
        if let Some(description) = &file.description {
            arguments["alt_txt"] = json!(description);
        }
        let offer = self
            .api
            .call("files.getUploadURLExternal", arguments)
            .await?;
        let UploadOffer {
            upload_url,
            file_id,
        } = read_reply(offer)?;
        self.api.upload(&upload_url, file.bytes.clone()).await?;
        let files = json!([{ "id": file_id, "title": file.name }]);
        let arguments = json!({ "files": files, "channel_id": to.channel, "thread_ts": to.root });
        self.api
            .call("files.completeUploadExternal", arguments)
            .await?;
        Ok(file_id)
    }
}

/// The tokens and channels of a bot that Slack has not let in yet.
pub struct SlackLogin {
    api: SlackApi,
    channels: Vec<ChannelId>,
}

impl SlackLogin {
    /// Fails when a token is not set.
    pub fn new(config: &Config, platform: &PlatformConfig) -> Result<Self> {
        Ok(Self {
            api: SlackApi::new(config, platform)?,
            channels: platform.channels.clone(),
        })
    }

    /// Gives `None` while the workspace is being migrated. Fails on a rejected token, or when Slack
    /// cannot be reached.
    pub async fn attempt(&self) -> Result<Option<Slack>> {
        let call = || self.api.call("auth.test", json!({}));
        let identity = match patiently(Duration::from_secs(3), call).await {
            Ok(identity) => identity,
            Err(ChatError::Postponed(reason)) => {
                tracing::warn!(reason, "Slack does not let the bot in yet");
                return Ok(None);
            }
            Err(ChatError::Refused(code)) => bail!(
                "Slack rejected SLACK_BOT_TOKEN ({code}); copy the Bot User OAuth Token (xoxb-…) \
                 from OAuth & Permissions"
            ),
            Err(other) => bail!(
                "cannot reach Slack ({other}); check the network, and `api_url` under [slack]"
            ),
        };
        let field = |name: &str| {
            identity[name]
                .as_str()
                .map(str::to_owned)
                .with_context(|| format!("Slack's auth.test gave no {name}"))
        };
        Ok(Some(Slack {
            api: self.api.clone(),
            channels: self.channels.clone(),
            user: field("user_id")?,
            team: field("team_id")?,
            enterprise: field("enterprise_id").ok(),
            name: field("user").or(field("user_id"))?,
            members: Cache::new(Duration::from_secs(60)),
            shared_channels: Cache::new(Duration::from_secs(30)),
        }))
    }

    /// Tries again for as long as the migration lasts.
    pub async fn wait(self) -> Result<Slack> {
        let mut failures = 1;
        loop {
            tokio::time::sleep(backoff(failures, Duration::from_secs(60))).await;
            if let Some(slack) = self.attempt().await? {
                return Ok(slack);
            }
            failures += 1;
        }
    }
}

#[async_trait]
impl Chat for Slack {
    fn limits(&self) -> &Limits {
        &blocks::LIMITS
    }

    async fn open_thread(
        &self,
        channel: &ChannelId,
        key: &str,
        opening: &Opening,
    ) -> Result<OpenedThread, ChatError> {
        self.require_served(channel).await?;
        let root = self
            .post_message(channel, None, key, &opening.message)
            .await?;
        let thread = self.thread(channel, &root);
        let address = Address {
            channel: channel.clone(),
            root,
            title: None,
        };
        Ok(OpenedThread { thread, address })
    }

    async fn prepare_to_post(&self, to: &Address) -> Result<(), ChatError> {
        self.require_served(&to.channel).await
    }

    async fn post(&self, to: &Address, key: &str, part: &Part) -> Result<MessageId, ChatError> {
        self.require_served(&to.channel).await?;
        match part {
            Part::File(file) => self.upload(to, file).await,
            Part::Message(message) => {
                self.post_message(&to.channel, Some(&to.root), key, message)
                    .await
            }
        }
    }

    async fn update(
        &self,
        to: &Address,
        id: &MessageId,
        message: &Message,
    ) -> Result<(), ChatError> {
        self.edit_message(to, id, message).await.map(drop)
    }

    async fn find(
        &self,
        to: &Address,
        key: &str,
        part: &Part,
    ) -> Result<Option<MessageId>, ChatError> {
        let is_it = |message: &SlackMessage| match part {
            Part::Message(_) => message.metadata["event_payload"]["key"] == key,
            Part::File(file) => {
                let mut files = message.files.iter().flatten();
                files.any(|shared| shared.name.as_ref() == Some(&file.name))
            }
        };
        if matches!(part, Part::File(_)) {
            // Slack shares an upload some time after it has been completed.
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        let mut arguments = json!({
            "channel": to.channel,
            "ts": to.root,
            "include_all_metadata": true,
            "limit": 200,
        });
        loop {
            let page = self
                .api
                .call("conversations.replies", arguments.clone())
                .await?;
            let RepliesPage {
                messages,
                response_metadata,
            } = read_reply(page)?;
            if let Some(found) = messages.into_iter().find(is_it) {
                return Ok(Some(found.ts));
            }
            match response_metadata.and_then(|mark| mark.next_cursor) {
                Some(cursor) if !cursor.is_empty() => arguments["cursor"] = json!(cursor),
                _ => return Ok(None),
            }
        }
    }
}

/// What to paste into "Create an app from a manifest".
pub fn manifest() -> Value {
    json!({
        "display_information": {
            "name": "Countersign",
            "description": "Drafts SQL, waits for approval, then answers.",
        },
        "features": { "bot_user": { "display_name": "countersign", "always_online": true } },
        "oauth_config": { "scopes": { "bot": SCOPES } },
        "settings": {
            "socket_mode_enabled": true,
            "interactivity": { "is_enabled": true },
            "event_subscriptions": { "bot_events": ["app_mention"] },
            "token_rotation_enabled": false,
        },
    })
}
