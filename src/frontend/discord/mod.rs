//! Discord: serenity's models and builders, over our own gateway and REST clients. Discord's wire
//! formats are known nowhere else.

mod commands;
mod diagnose;
mod gateway;
mod guild;
mod history;
mod interaction;
pub mod markdown;
mod mention;
mod rest;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use dashmap::DashSet;
use reqwest::Method;
use serde_json::{Value, json};
use serenity::all::{CreateMessage, EditMessage, MessageFlags, Nonce, RoleId, User};

pub use self::diagnose::{PERMISSIONS, permission_names};
pub use self::gateway::listen;
use self::rest::{Rest, RestError};
use crate::app::chat::cache::Cache;
use crate::app::chat::{Chat, ChatError, OpenedThread, ThreadMessage, read_reply, retry_for};
use crate::config::{Config, PlatformConfig};
use crate::ids::{Address, ChannelId, MessageId, PersonId, Platform};
use crate::job::people::{Actor, Person};
use crate::render::{self, Limits, Message, Part};
use crate::system::http::string;

/// How long an event waits for Discord to answer.
const PATIENCE: Duration = Duration::from_secs(60);
/// How old a mention or an edit may be, and still be taken up.
const CATCH_UP_MS: i64 = 15 * 60 * 1000;

/// An application has one of these flags once Message Content is switched on for it.
const MESSAGE_CONTENT_FLAGS: u64 = 1 << 18 | 1 << 19;

pub struct Discord {
    rest: Rest,
    config: PlatformConfig,
    application: String,
    /// Whether the application may read messages that do not mention it.
    reads_messages: bool,
    user: String,
    pub name: String,
    /// The roles that Discord made for the bot, which its picker offers under the bot's name.
    own_roles: DashSet<RoleId>,
    places: Cache<Place>,
    /// Threads that are known to exist.
    opened: Cache<()>,
    /// What Discord last said of a server, a member or a channel's permissions, by path.
    recent_replies: Cache<Arc<Value>>,
    /// Who has lately been told where to ask.
    redirected: Cache<()>,
}

#[derive(Clone)]
struct Place {
    guild: String,
    /// Present for a thread.
    parent: Option<ChannelId>,
    is_direct: bool,
    /// Whether it is a thread that only those who were invited can see.
    is_private: bool,
}

impl Discord {
    /// Checks the token, and learns who the bot is.
    ///
    /// # Errors
    /// Fails on a missing or rejected token, or when Discord cannot be reached.
    pub async fn connect(config: &Config, platform: &PlatformConfig) -> Result<Self> {
        let rest = Rest::new(config, platform)?;
        let me = rest
            .get_with_retries("users/@me", Duration::from_secs(3))
            .await;
        let me = me.map_err(|error| match error {
            ChatError::Refused(reason) => anyhow!(rejected_token(&reason)),
            other => anyhow!(
                "cannot reach Discord ({other}); check the network, and `api_url` under \
                 [discord]"
            ),
        })?;
        let application = rest
            .get_with_retries("applications/@me", Duration::from_secs(3))
            .await;
        let application = application.unwrap_or_default();
        let flags = application["flags"].as_u64().unwrap_or_default();
        let hour = Duration::from_secs(3600);
        Ok(Self {
            rest,
            config: platform.clone(),
            application: string(application.get("id").unwrap_or(&me["id"])),
            reads_messages: flags & MESSAGE_CONTENT_FLAGS != 0,
            recent_replies: Cache::new(Duration::from_secs(30)),
            redirected: Cache::new(Duration::from_secs(60)),
            user: string(&me["id"]),
            name: string(&me["username"]),
            own_roles: DashSet::new(),
            places: Cache::new(hour),
            opened: Cache::new(hour),
        })
    }

    /// A copy that shares no connection and no cache, so that it never waits for a worker.
    fn for_listener(&self) -> Result<Self> {
        Ok(Self {
            rest: self.rest.for_listener()?,
            config: self.config.clone(),
            application: self.application.clone(),
            reads_messages: self.reads_messages,
            recent_replies: self.recent_replies.empty_copy(),
            redirected: self.redirected.empty_copy(),
            user: self.user.clone(),
            name: self.name.clone(),
            own_roles: self.own_roles.clone(),
            places: self.places.empty_copy(),
            opened: self.opened.empty_copy(),
        })
    }

    async fn place(&self, channel: &str) -> Result<Place, ChatError> {
        let fetch = async {
            Ok(Place::of(
                &self.rest.get(&format!("channels/{channel}")).await?,
            ))
        };
        self.places.get(channel, fetch).await
    }

    fn require_served(&self, to: &Address) -> Result<(), ChatError> {
        if !self.config.serves(to) {
            return Err(ChatError::Refused(
                "the channel is no longer listed".to_owned(),
            ));
        }
        Ok(())
    }

    /// A thread takes the id of the message that starts it, so opening it twice is harmless.
    async fn ensure_thread(&self, to: &Address) -> Result<(), ChatError> {
        const ALREADY_OPEN: u64 = 160_004;
        const NO_SUCH_MESSAGE: u64 = 10_008;
        let Some(title) = &to.title else {
            return Ok(());
        };
        let open = async {
            let path = format!(
                "channels/{}/messages/{}/threads",
                to.channel,
                to.innermost()
            );
            match self
                .rest
                .send(
                    Method::POST,
                    &path,
                    &json!({ "name": title, "auto_archive_duration": 10080 }),
                )
                .await
            {
                // A thread outlives the message that started it.
                Ok(_)
                | Err(RestError::Refused {
                    code: ALREADY_OPEN | NO_SUCH_MESSAGE,
                    ..
                }) => Ok(()),
                Err(error @ RestError::Refused { .. }) => {
                    // With no thread to speak in, the channel is told why, once.
                    let text = format!(
                        "I could not open a thread for that ({error}). I need a text channel, and \
                         the permission Create Public Threads."
                    );
                    drop(
                        self.create_message(
                            to.channel.as_str(),
                            to.innermost(),
                            &render::private(&text),
                        )
                        .await,
                    );
                    Ok(())
                }
                Err(error) => Err(error.into()),
            }
        };
        self.opened.get(to.innermost(), open).await
    }

    async fn roles_for(&self, message: &Message) -> Result<Vec<String>, ChatError> {
        if markdown::needs_roles(message) {
            self.role_ids().await
        } else {
            Ok(Vec::new())
        }
    }

    async fn create_message(
        &self,
        channel: &str,
        key: &str,
        message: &Message,
    ) -> Result<Value, RestError> {
        let roles = self.roles_for(message).await.map_err(RestError::Passing)?;
        let mut body = json!(
            CreateMessage::new()
                .content(markdown::content(message, &roles))
                .components(markdown::buttons(message))
                .flags(MessageFlags::SUPPRESS_EMBEDS)
                .nonce(Nonce::String(key.to_owned()))
                .enforce_nonce(true)
        );
        body["allowed_mentions"] = markdown::allowed_mentions(message, &roles);
        self.rest
            .send(Method::POST, &format!("channels/{channel}/messages"), &body)
            .await
    }
}

#[async_trait]
impl Chat for Discord {
    fn limits(&self) -> &Limits {
        &markdown::LIMITS
    }

    async fn parent_of(&self, channel: &ChannelId) -> Result<Option<ChannelId>, ChatError> {
        let place = retry_for(PATIENCE, || self.place(channel.as_str())).await?;
        Ok(place.parent)
    }

    fn thread_under(&self, place: &Address, message: MessageId, title: &str) -> OpenedThread {
        let address = match place.root {
            Some(_) => place.clone(),
            None => Address {
                title: Some(thread_title(title)),
                ..Address::thread(place.channel.clone(), message)
            },
        };
        let thread = Platform::Discord.thread(address.innermost());
        OpenedThread { thread, address }
    }

    async fn verify_person(
        &self,
        person: &Person,
        channel: &ChannelId,
        listed: &[PersonId],
    ) -> Result<Option<Actor>, ChatError> {
        let user = person.id.own_part();
        if listed.is_empty() && !self.access(user, channel).await?.permissions.view_channel() {
            return Ok(None);
        }
        self.present_member(user, channel).await.map(Some)
    }

    async fn post(&self, to: &Address, key: &str, part: &Part) -> Result<MessageId, ChatError> {
        self.require_served(to)?;
        self.ensure_thread(to).await?;
        let posted = match part {
            Part::Message(message) => self.create_message(to.innermost(), key, message).await?,
            Part::File(file) => {
                let mut attachments = json!([{ "id": 0, "filename": file.name }]);
                if let Some(description) = &file.description {
                    attachments[0]["description"] = json!(description);
                }
                let flags = MessageFlags::SUPPRESS_EMBEDS.bits();
                let body = json!({
                    "attachments": attachments,
                    "allowed_mentions": markdown::no_mentions(),
                    "flags": flags,
                    "nonce": key,
                    "enforce_nonce": true,
                });
                self.rest
                    .upload(
                        &format!("channels/{}/messages", to.innermost()),
                        &body,
                        file,
                    )
                    .await?
            }
        };
        read_reply(posted["id"].clone())
    }

    async fn update(
        &self,
        to: &Address,
        id: &MessageId,
        message: &Message,
    ) -> Result<(), ChatError> {
        const ARCHIVED: u64 = 50_083;
        // An edit forgets the message's mention settings, so they are sent again.
        let body = EditMessage::new()
            .content(markdown::content(message, &[]))
            .components(markdown::buttons(message))
            .allowed_mentions(markdown::no_mentions())
            .suppress_embeds(true);
        let path = format!("channels/{}/messages/{id}", to.innermost());
        match self.rest.send(Method::PATCH, &path, &body).await {
            // Nothing in an archived thread can be edited, but a new message reopens it.
            Err(RestError::Refused { code: ARCHIVED, .. }) => {
                self.create_message(
                    to.innermost(),
                    id.as_str(),
                    &render::private("Reopening this thread to update a card."),
                )
                .await?;
                self.rest.send(Method::PATCH, &path, &body).await?
            }
            other => other?,
        };
        Ok(())
    }

    async fn delete(&self, to: &Address, id: &MessageId) -> Result<(), ChatError> {
        let path = format!("channels/{}/messages/{id}", to.innermost());
        Ok(self.rest.delete(&path).await?)
    }

    /// A nonce is remembered for only a few minutes, and history does not show it. Every message but
    /// small talk names its turn, so its text identifies it.
    async fn find(
        &self,
        to: &Address,
        _key: &str,
        part: &Part,
    ) -> Result<Option<MessageId>, ChatError> {
        let history = self
            .rest
            .get(&format!("channels/{}/messages?limit=100", to.innermost()))
            .await?;
        let content = if let Part::Message(message) = part {
            markdown::content(message, &self.roles_for(message).await?)
        } else {
            String::new()
        };
        let is_it = |message: &&Value| match part {
            Part::Message(_) => message["content"] == *content,
            Part::File(file) => message["attachments"][0]["filename"] == *file.name,
        };
        let mut own = history
            .as_array()
            .into_iter()
            .flatten()
            .filter(|message| message["author"]["id"] == *self.user);
        own.find(is_it)
            .map(|message| read_reply(message["id"].clone()))
            .transpose()
    }

    /// Discord shows the sign for ten seconds.
    async fn show_activity(&self, at: &Address) -> Duration {
        let typing = async {
            self.require_served(at)?;
            self.ensure_thread(at).await?;
            let path = format!("channels/{}/typing", at.innermost());
            Ok::<_, ChatError>(self.rest.send(Method::POST, &path, &json!({})).await?)
        };
        if let Err(error) = typing.await {
            tracing::debug!(%error, "cannot show that the bot is typing");
        }
        Duration::from_secs(8)
    }

    async fn messages_before(
        &self,
        at: &Address,
        message: &MessageId,
    ) -> Result<Vec<ThreadMessage>, ChatError> {
        if !self.reads_messages || at.is_direct {
            return Ok(Vec::new());
        }
        history::remarks_before(self, at, message).await
    }

    async fn is_open_to(&self, person: Option<&PersonId>, at: &Address) -> Result<bool, ChatError> {
        if let Some(person) = person {
            let access = self.access(person.own_part(), &at.channel).await?;
            if !access.permissions.view_channel() || !access.permissions.read_message_history() {
                return Ok(false);
            }
        }
        // A thread that the bot has opened is public.
        Ok(at.title.is_some() || !self.place(at.innermost()).await?.is_private)
    }

    async fn is_public(&self, channel: &ChannelId) -> Result<bool, ChatError> {
        self.is_read_by_every_member(channel).await
    }

    async fn link(&self, at: &Address, message: Option<&MessageId>) -> Option<String> {
        let guild = self.place(at.channel.as_str()).await.ok()?.guild;
        let place = format!("https://discord.com/channels/{guild}/{}", at.innermost());
        Some(message.map_or(place.clone(), |message| format!("{place}/{message}")))
    }
}

impl Place {
    fn of(channel: &Value) -> Self {
        let is_thread = matches!(channel["type"].as_u64(), Some(10..=12));
        Self {
            guild: string(&channel["guild_id"]),
            is_direct: channel["type"] == 1,
            is_private: channel["type"] == 12,
            parent: channel["parent_id"]
                .as_str()
                .filter(|_| is_thread)
                .and_then(ChannelId::parse),
        }
    }
}

/// A username is unique and cannot be another's, unlike a nickname.
fn actor(user: &User, roles: &[RoleId]) -> Actor {
    let person = Person {
        id: Platform::Discord.person(user.id),
        name: user.name.clone(),
    };
    Actor::new(
        person,
        roles
            .iter()
            .map(|role| Platform::Discord.person(role))
            .collect(),
    )
}

/// A thread's name holds 100 characters, which may each count as two, and may not be empty.
fn thread_title(text: &str) -> String {
    let title = render::line(text, 48);
    if title.is_empty() {
        "Question".to_owned()
    } else {
        title
    }
}

fn rejected_token(reason: &str) -> String {
    format!(
        "Discord rejected DISCORD_TOKEN ({reason}); copy a new one from the application's Bot page"
    )
}
