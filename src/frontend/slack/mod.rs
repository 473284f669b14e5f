//! Slack, over Socket Mode and the Web API. Slack's wire formats are known nowhere else.

mod ack;
mod api;
pub mod blocks;
mod channels;
mod diagnose;
mod events;
mod mention;
mod messages;
mod payload;
mod people;
mod socket;
mod text;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use self::api::SlackApi;
use self::payload::{RepliesPage, SlackMessage, UploadOffer};
use self::people::{Member, Membership};
pub use self::socket::listen;
use crate::app::chat::cache::Cache;
use crate::app::chat::{Chat, ChatError, OpenedThread, ThreadMessage, read_reply, retry_for};
use crate::config::{Config, PlatformConfig};
use crate::ids::{Address, ChannelId, MessageId, PersonId, Platform, ThreadId};
use crate::job::people::{Actor, Person};
use crate::render::{File, Limits, Message, Part};
use crate::system::retry::backoff;

/// The scopes that the bot can do without, each with what it would gain.
const OPTIONAL_SCOPES: [(&str, &str); 2] = [
    ("files:read", "read an attached .sql file"),
    ("im:history", "hear direct messages"),
];
/// The events of the manifest. An app that has only the first needs a mention for everything.
const EVENTS: [&str; 4] = [
    "app_mention",
    "message.channels",
    "message.groups",
    "message.im",
];

/// The bot token's scopes, and all that the app asks for.
pub const SCOPES: [&str; 11] = [
    "app_mentions:read",
    "channels:history",
    "channels:read",
    "chat:write",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "usergroups:read",
    "users:read",
];

/// The bot's account in one Slack workspace.
pub struct Slack {
    api: SlackApi,
    config: PlatformConfig,
    /// The bot's own user, its workspace, and that workspace's organisation if it has one.
    user: String,
    team: String,
    enterprise: Option<String>,
    pub name: String,
    members: Cache<Member>,
    channel_infos: Cache<Arc<Value>>,
    channel_members: Cache<Arc<HashSet<String>>>,
    recent_groups: Cache<Arc<HashSet<String>>>,
    /// Who has lately been told where to ask, and in which channel.
    redirected: Cache<()>,
    /// By [`payload::MessageEvent::key`].
    twins: Cache<Arc<SetOnce<bool>>>,
    taken_up: Cache<()>,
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
            config: self.config.clone(),
            user: self.user.clone(),
            team: self.team.clone(),
            enterprise: self.enterprise.clone(),
            name: self.name.clone(),
            members: self.members.empty_copy(),
            channel_infos: self.channel_infos.empty_copy(),
            channel_members: self.channel_members.empty_copy(),
            recent_groups: self.recent_groups.empty_copy(),
            redirected: self.redirected.empty_copy(),
            twins: self.twins.empty_copy(),
            taken_up: self.taken_up.empty_copy(),
        })
    }

    fn thread(&self, channel: &ChannelId, root: &MessageId) -> ThreadId {
        Platform::Slack.thread(format_args!("{}:{channel}:{root}", self.team))
    }

    /// A channel may have been shared, or taken off the list, since a question was asked in it.
    async fn require_served(&self, to: &Address) -> Result<(), ChatError> {
        if !self.config.serves(to) || (!to.is_direct && self.is_shared(&to.channel).await?) {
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
        let mut arguments = json!({ "files": files, "channel_id": to.channel });
        if let Some(root) = &to.root {
            arguments["thread_ts"] = json!(root);
        }
        self.api
            .call("files.completeUploadExternal", arguments)
            .await?;
        Ok(file_id)
    }
}

/// The tokens and channels of a bot that Slack has not let in yet.
pub struct SlackLogin {
    api: SlackApi,
    config: PlatformConfig,
}

impl SlackLogin {
    /// Fails when a token is not set.
    pub fn new(config: &Config, platform: &PlatformConfig) -> Result<Self> {
        Ok(Self {
            api: SlackApi::new(config, platform)?,
            config: platform.clone(),
        })
    }

    /// Gives `None` while the workspace is being migrated. Fails on a rejected token, or when Slack
    /// cannot be reached.
    pub async fn attempt(&self) -> Result<Option<Slack>> {
        let call = || self.api.call("auth.test", json!({}));
        let identity = match retry_for(Duration::from_secs(3), call).await {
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
            config: self.config.clone(),
            user: field("user_id")?,
            team: field("team_id")?,
            enterprise: field("enterprise_id").ok(),
            name: field("user").or(field("user_id"))?,
            members: Cache::new(Duration::from_secs(60)),
            channel_infos: Cache::new(Duration::from_secs(30)),
            channel_members: Cache::new(Duration::from_secs(30)),
            recent_groups: Cache::new(Duration::from_secs(300)),
            redirected: Cache::new(Duration::from_secs(60)),
            twins: Cache::new(Duration::from_secs(5)),
            taken_up: Cache::new(Duration::from_secs(60)),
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

    fn thread_under(&self, place: &Address, message: MessageId, _title: &str) -> OpenedThread {
        let root = place.root.clone().unwrap_or(message);
        OpenedThread {
            thread: self.thread(&place.channel, &root),
            address: Address::thread(place.channel.clone(), root),
        }
    }

    async fn verify_person(
        &self,
        person: &Person,
        channel: &ChannelId,
        listed: &[PersonId],
    ) -> Result<Option<Actor>, ChatError> {
        let user = person.id.own_part();
        if listed.is_empty() && !self.is_member(user, channel).await? {
            return Ok(None);
        }
        let groups = if listed.contains(&person.id) {
            &[]
        } else {
            listed
        };
        Ok(match self.membership(user, None, groups).await? {
            Membership::Insider(actor) => Some(actor),
            Membership::Outsider(..) => None,
        })
    }

    async fn time_zone_of(&self, person: &PersonId) -> Option<String> {
        self.member(person.own_part()).await.ok()?.time_zone
    }

    async fn prepare_to_post(&self, to: &Address) -> Result<(), ChatError> {
        self.require_served(to).await
    }

    async fn post(&self, to: &Address, key: &str, part: &Part) -> Result<MessageId, ChatError> {
        self.require_served(to).await?;
        match part {
            Part::File(file) => self.upload(to, file).await,
            Part::Message(message) => {
                self.post_message(&to.channel, to.root.as_ref(), key, message)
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

    async fn delete(&self, to: &Address, id: &MessageId) -> Result<(), ChatError> {
        let arguments = json!({ "channel": to.channel, "ts": id });
        self.api.call("chat.delete", arguments).await.map(drop)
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
        let mut arguments =
            json!({ "channel": to.channel, "include_all_metadata": true, "limit": 200 });
        // A thread comes oldest first, and a channel newest first.
        let (method, most) = match &to.root {
            Some(root) => {
                arguments["ts"] = json!(root);
                ("conversations.replies", usize::MAX)
            }
            None => {
                // No post is tried for longer than a day.
                arguments["oldest"] = json!(jiff::Timestamp::now().as_second() - 25 * 3600);
                ("conversations.history", 50)
            }
        };
        let pages = self.pages::<RepliesPage>(method, arguments, most).await?;
        let mut messages = pages.into_iter().flat_map(|page| page.messages);
        Ok(messages.find(is_it).map(|found| found.ts))
    }

    /// Slack takes a status away after two minutes.
    async fn show_activity(&self, at: &Address) -> Duration {
        self.set_status(at, "is working on it…").await;
        Duration::from_secs(90)
    }

    async fn end_activity(&self, at: &Address) {
        self.set_status(at, "").await;
    }

    async fn messages_before(
        &self,
        at: &Address,
        message: &MessageId,
    ) -> Result<Vec<ThreadMessage>, ChatError> {
        self.remarks_before(at, message).await
    }

    /// Only full members get this far. They can read any public channel of their own workspaces.
    async fn is_open_to(&self, person: Option<&PersonId>, at: &Address) -> Result<bool, ChatError> {
        let Some(person) = person else {
            return Ok(true);
        };
        let user = person.own_part();
        let is_public = self.channel_info(&at.channel).await?["channel"]["is_private"] == false;
        if is_public && self.member(user).await?.is_in_workspace {
            return Ok(true);
        }
        self.is_member(user, &at.channel).await
    }

    async fn is_public(&self, channel: &ChannelId) -> Result<bool, ChatError> {
        let info = self.fresh_channel_info(channel).await?;
        Ok(info["channel"]["is_private"] == false)
    }

    async fn link(&self, at: &Address, message: Option<&MessageId>) -> Option<String> {
        self.permalink(&at.channel, message.or(at.root.as_ref())?)
            .await
    }
}

/// The message that a thread's id ends with.
fn root_of(thread: &ThreadId) -> Option<MessageId> {
    read_reply(json!(thread.as_str().rsplit(':').next()?)).ok()
}

/// What to paste into "Create an app from a manifest".
pub fn manifest() -> Value {
    json!({
        "display_information": {
            "name": "Countersign",
            "description": "Drafts SQL, waits for approval, then answers.",
        },
        "features": {
            "bot_user": { "display_name": "countersign", "always_online": true },
            "app_home": { "messages_tab_enabled": true, "messages_tab_read_only_enabled": false },
        },
        "oauth_config": { "scopes": { "bot": SCOPES } },
        "settings": {
            "socket_mode_enabled": true,
            "interactivity": { "is_enabled": true },
            "event_subscriptions": { "bot_events": EVENTS },
            "token_rotation_enabled": false,
        },
    })
}
