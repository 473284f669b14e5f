//! What people say to the bot: a mention, a direct message, or the reply to a question of its own.

use anyhow::Result;
use jiff::Timestamp;
use regex::{Captures, regex};
use serenity::all::{Message, MessageType, RoleId, User};

use super::{CATCH_UP_MS, Discord, PATIENCE, actor, thread_title};
use crate::app::bot::Bot;
use crate::app::chat::{ChatError, retry_for};
use crate::app::commands::{PendingReader, pending_messages};
use crate::app::intake::{self, Attachment, Download, Mention};
use crate::ids::{Address, ChannelId, MessageId, Platform};
use crate::job::Work;
use crate::job::notice::Notice;
use crate::job::people::Actor;
use crate::job::turn::Requester;
use crate::render;

/// Something that a person has said to the bot, in a message or with a command.
pub struct Spoken<'a> {
    /// The channel or the thread.
    pub here: u64,
    pub author: &'a User,
    /// Absent from a direct message, and from a message in history.
    pub roles: Option<Vec<RoleId>>,
    pub message: &'a MessageId,
    pub text: &'a str,
}

/// Starts a turn, if a person's message is meant for the bot.
pub async fn handle(discord: &Discord, bot: &Bot, message: &Message) {
    let take_up = async {
        let is_direct = message.guild_id.is_none();
        if is_direct || names_the_bot(discord, message) || answers_the_bot(bot, message).await? {
            mention(discord, bot, message).await?;
        }
        Ok(())
    };
    if is_from_person(message) {
        report(message, take_up.await);
    }
}

/// A message from history counts only if it is a mention, as the talk may have moved on since.
pub async fn handle_missed(discord: &Discord, bot: &Bot, message: &Message) {
    if is_from_person(message) && names_the_bot(discord, message) {
        report(message, mention(discord, bot, message).await);
    }
}

fn report(message: &Message, outcome: Result<()>) {
    if let Err(error) = outcome {
        let error = format!("{error:#}");
        tracing::warn!(message = %message.id, error, "a mention was not recorded");
    }
}

/// Whether it is an ordinary message, and no bot's or webhook's.
pub fn is_from_person(message: &Message) -> bool {
    let is_ordinary = matches!(
        message.kind,
        MessageType::Regular | MessageType::InlineReply
    );
    is_ordinary && !message.author.bot && message.webhook_id.is_none()
}

/// Whether it mentions the bot, or the role that has the bot's name.
pub fn names_the_bot(discord: &Discord, message: &Message) -> bool {
    let mut users = message.mentions.iter();
    let mut roles = message.mention_roles.iter();
    users.any(|user| user.id.to_string() == discord.user)
        || roles.any(|role| discord.own_roles.contains(role))
}

/// Without Message Content it has no text, and words to someone else are not for the bot.
async fn answers_the_bot(bot: &Bot, message: &Message) -> Result<bool> {
    if message.content.is_empty()
        || !message.mentions.is_empty()
        || message.edited_timestamp.is_some()
    {
        return Ok(false);
    }
    let thread = Platform::Discord.thread(message.channel_id);
    intake::awaits_reply(bot, &thread, &Platform::Discord.person(message.author.id)).await
}

/// Discord also sends an update when a message is pinned or gets a preview, however old it is.
pub async fn handle_update(discord: &Discord, bot: &Bot, message: &Message) {
    let recent_ms = Timestamp::now().as_millisecond() - CATCH_UP_MS;
    if edited_ms(message).is_some_and(|edited_ms| edited_ms > recent_ms) {
        handle(discord, bot, message).await;
    }
}

fn edited_ms(message: &Message) -> Option<i64> {
    let edited: Timestamp = message.edited_timestamp?.to_string().parse().ok()?;
    Some(edited.as_millisecond())
}

/// Makes a mention of it, as yet with no attachments. Returns `None` where the bot does not answer.
pub async fn as_mention(
    discord: &Discord,
    bot: &Bot,
    spoken: Spoken<'_>,
) -> Result<Option<Mention>> {
    let Some((channel, address, actor)) = locate(discord, bot, &spoken).await? else {
        return Ok(None);
    };
    Ok(bot.channels.get(&channel).map(|database| Mention {
        thread: Platform::Discord.thread(address.innermost()),
        address,
        message: spoken.message.clone(),
        channel: Some(channel),
        database: database.clone(),
        actor,
        requester: Requester::ChatMember,
        text: spoken.text.to_owned(),
        attachments: Vec::new(),
        edited_ms: None,
    }))
}

/// The listed channel whose rules apply, where the thread is, and who asks.
async fn locate(
    discord: &Discord,
    bot: &Bot,
    spoken: &Spoken<'_>,
) -> Result<Option<(ChannelId, Address, Actor)>> {
    let here = ChannelId::from_number(spoken.here);
    let user = &spoken.author.id.to_string();
    let place = retry_for(PATIENCE, || discord.place(here.as_str())).await?;
    if place.is_direct {
        let address = Address {
            is_direct: true,
            ..Address::channel(here)
        };
        let could_ask =
            |channel| retry_for(PATIENCE, move || roles_to_ask_with(discord, user, channel));
        let found = intake::channel_for_direct_message(bot, Platform::Discord, could_ask).await?;
        return Ok(found.map(|(channel, roles)| (channel, address, actor(spoken.author, &roles))));
    }
    let Some(channel) = intake::listed_channel(bot, discord, Platform::Discord, &here).await?
    else {
        return Ok(None);
    };
    let address = match place.parent {
        Some(_) => Address::thread(channel.clone(), MessageId::from_number(spoken.here)),
        None => Address {
            title: Some(thread_title(spoken.text)),
            ..Address::thread(channel.clone(), spoken.message.clone())
        },
    };
    let roles = match spoken.roles.clone() {
        Some(roles) => roles,
        // Only a command must have them.
        None if intake::needs_groups(spoken.text) => role_ids(
            retry_for(PATIENCE, || discord.access(user, &channel))
                .await?
                .roles,
        ),
        None => Vec::new(),
    };
    Ok(Some((channel, address, actor(spoken.author, &roles))))
}

/// Someone's roles in a channel's server, if they could ask in that channel.
async fn roles_to_ask_with(
    discord: &Discord,
    user: &str,
    channel: &ChannelId,
) -> Result<Option<Vec<RoleId>>, ChatError> {
    let access = discord.access(user, channel).await?;
    let is_open = !discord.place(channel.as_str()).await?.is_private;
    let may_ask =
        is_open && access.permissions.view_channel() && access.permissions.send_messages();
    Ok(may_ask.then(|| role_ids(access.roles)))
}

fn role_ids(ids: Vec<String>) -> Vec<RoleId> {
    ids.iter().filter_map(|id| id.parse().ok()).collect()
}

/// Nothing is private in a channel, so only a direct message gets this.
async fn say_where_to_ask(discord: &Discord, message: &Message) -> Result<()> {
    let here = message.channel_id.to_string();
    let say = async {
        if discord.place(&here).await?.is_direct {
            let line = render::where_to_ask(&discord.config.channels);
            discord
                .create_message(&here, &message.id.to_string(), &line)
                .await?;
        }
        Ok(())
    };
    discord.redirected.get(&here, say).await
}

/// Everyone in the review channel has seen these cards there.
async fn list_announced(
    discord: &Discord,
    bot: &Bot,
    review: &ChannelId,
    asking: &MessageId,
) -> Result<()> {
    let reader = PendingReader::Channel(review);
    let messages = pending_messages(bot, discord, Platform::Discord, reader).await?;
    for (at, message) in messages.iter().enumerate() {
        discord
            .create_message(review.as_str(), &format!("{asking}-{at}"), message)
            .await?;
    }
    Ok(())
}

async fn mention(discord: &Discord, bot: &Bot, message: &Message) -> Result<()> {
    let id = MessageId::from_number(message.id.get());
    let text = as_typed(discord, &message.content);
    let spoken = Spoken {
        here: message.channel_id.get(),
        author: &message.author,
        roles: message.member.as_ref().map(|member| member.roles.clone()),
        message: &id,
        text: &text,
    };
    let Some(mention) = as_mention(discord, bot, spoken).await? else {
        let review = discord.config.review_channel.as_ref();
        return match review.filter(|review| review.as_str() == message.channel_id.to_string()) {
            Some(review) if intake::asks_for_pending(&text) => {
                list_announced(discord, bot, review, &id).await
            }
            _ => say_where_to_ask(discord, message).await,
        };
    };
    let files = message.attachments.iter();
    let mention = Mention {
        attachments: files.map(|file| attachment(discord, file)).collect(),
        edited_ms: edited_ms(message),
        ..mention
    };
    let hint = "That mentions my role, and Discord does not show me such a message. Mention me, \
        the app, instead, or use /ask.";
    if message.content.is_empty()
        && message.mentions.is_empty()
        && !message.mention_roles.is_empty()
    {
        let work = Work::Reply(Notice::Declined(hint.to_owned()));
        return intake::start(bot, &mention, work).await.map(drop);
    }
    intake::ask_with_retries(bot, mention).await
}

/// A message without the mention of the bot. No user's id survives.
pub fn as_typed(discord: &Discord, content: &str) -> String {
    let tag = regex!(r"<(@[!&]?|#)(\d+)>");
    let text = tag.replace_all(content, |found: &Captures<'_>| match &found[1] {
        _ if found[2] == discord.user
            || found[2]
                .parse()
                .is_ok_and(|role: RoleId| discord.own_roles.contains(&role)) =>
        {
            ""
        }
        "#" => "#channel",
        _ => "@someone",
    });
    text.into_owned()
}

fn attachment(discord: &Discord, file: &serenity::all::Attachment) -> Attachment {
    let if_refused = "Discord no longer has it; please send it again";
    let url = file
        .url
        .parse()
        .ok()
        .filter(|url| discord.rest.is_discords(url));
    let download = url.map(|url| Download {
        url,
        token: None,
        if_refused,
    });
    Attachment {
        size: Some(file.size as usize),
        name: file.filename.clone(),
        is_marked_as_text: false,
        download,
    }
}
