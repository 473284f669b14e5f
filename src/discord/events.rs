//! Mentions, clicks and form submissions.

use std::sync::Arc;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use regex::{Captures, Regex};
use reqwest::Method;
use serde_json::{Value, json};
use serenity::all::{
    ActionRowComponent, CreateActionRow, CreateInputText, CreateInteractionResponse, CreateModal, InputTextStyle,
    Interaction, Message, MessageFlags, MessageType, RoleId, User,
};

use super::{Discord, Place, markdown, string};
use crate::bot::Bot;
use crate::chat::{ChatError, patiently};
use crate::guard::MAX_SQL_CHARS;
use crate::ids::{Address, ChannelId, MessageId, Platform};
use crate::intake::{self, Click, Mention, Reaction, Surface};
use crate::render;
use crate::turn::post::Notice;
use crate::turn::review::{Actor, Person};

/// Discord allows three seconds. A form whose SQL takes longer to check is closed meanwhile.
const ACK_WITHIN: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);
/// How far back a new gateway session looks for mentions that no session heard.
const CATCH_UP_MS: i64 = 15 * 60 * 1000;
const SURFACE: Surface<'static> = Surface { limits: &markdown::LIMITS, form_chars: markdown::FORM_CHARS };

pub async fn message(discord: &Discord, bot: &Bot, message: &Message) {
    let is_from_person = !message.author.bot
        && message.webhook_id.is_none()
        && matches!(message.kind, MessageType::Regular | MessageType::InlineReply);
    let is_for_us = message.mentions.iter().any(|user| user.id.to_string() == discord.user)
        || message.mention_roles.iter().any(|role| discord.own_roles.contains(role));
    if is_from_person
        && is_for_us
        && let Err(error) = mention(discord, bot, message).await
    {
        tracing::warn!(message = %message.id, error = format!("{error:#}"), "a mention was not recorded");
    }
}

async fn mention(discord: &Discord, bot: &Bot, message: &Message) -> Result<()> {
    let (here, id) = (message.channel_id.to_string(), MessageId(message.id.to_string()));
    let Some((channel, place)) = listed_channel(discord, &here).await? else { return Ok(()) };
    let Some(database) = bot.channels.get(&channel).cloned() else { return Ok(()) };
    let attached = attached_text(message).await;
    let text = format!("{}\n{}", as_typed(discord, message), attached.as_deref().unwrap_or_default());
    let address = match place.parent {
        Some(_) => Address { channel, root: MessageId(here), title: None },
        None => {
            // A name holds 100 characters, which may each count as two.
            let title = Some(render::line(&text, 48)).filter(|title| !title.is_empty());
            Address { channel, root: id.clone(), title: title.or(Some("Question".to_owned())) }
        }
    };
    let roles = message.member.as_ref().map_or(&[][..], |member| &member.roles);
    let mention = Mention {
        thread: Platform::Discord.thread(&address.root),
        address,
        message: id,
        database,
        actor: actor(&message.author, roles),
        text,
    };
    let hint = "That mentions my role, and Discord does not show me such a message. Mention me, the app, instead.";
    let role_hint =
        (message.content.is_empty() && message.mentions.is_empty()).then(|| Notice::Declined(hint.to_owned()));
    if let Some(notice) = attached.err().or(role_hint) {
        return intake::start(bot, mention, Err(notice)).await.map(drop);
    }
    intake::ask_patiently(bot, mention).await
}

/// The listed channel that this one is, or is a thread of.
async fn listed_channel(discord: &Discord, id: &str) -> Result<Option<(ChannelId, Place)>, ChatError> {
    let place = patiently(PATIENCE, || discord.place(id)).await?;
    let listed = [Some(ChannelId(id.to_owned())), place.parent.clone()]
        .into_iter()
        .flatten()
        .find(|channel| discord.channels.contains(channel));
    Ok(listed.map(|channel| (channel, place)))
}

/// A message without the mention of the bot. No user's id survives.
fn as_typed(discord: &Discord, message: &Message) -> String {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<(@[!&]?|#)(\d+)>").expect("the pattern is a constant"));
    let text = TAG.replace_all(&message.content, |found: &Captures<'_>| match &found[1] {
        _ if found[2] == discord.user
            || found[2].parse().is_ok_and(|role: RoleId| discord.own_roles.contains(&role)) =>
        {
            ""
        }
        "#" => "#channel",
        _ => "@someone",
    });
    text.into_owned()
}

/// Discord turns a paste of more than 2,000 characters into a file, which is how long SQL arrives.
async fn attached_text(message: &Message) -> Result<String, Notice> {
    let is_text = |name: &str| [".sql", ".txt"].iter().any(|ending| name.to_lowercase().ends_with(ending));
    let Some(file) = message.attachments.iter().find(|file| is_text(&file.filename)) else { return Ok(String::new()) };
    if file.size as usize > MAX_SQL_CHARS * 4 {
        return Err(Notice::TooLong { limit: MAX_SQL_CHARS });
    }
    let unreadable = |error: &dyn std::fmt::Display| {
        Notice::Failed(format!("the attachment could not be read ({error}); please send it again"))
    };
    let client = crate::http::client().map_err(|error| unreadable(&error))?;
    let fetch = || async {
        Ok(client.get(&file.url).timeout(Duration::from_secs(15)).send().await?.error_for_status()?.bytes().await?)
    };
    let bytes = patiently(Duration::from_secs(3), fetch).await.map_err(|error| unreadable(&error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Only a resumed session replays events, so a new one reads the recent history of every listed
/// channel and of its active threads. A mention that was heard already meets its turn's key.
pub async fn catch_up(discord: &Discord, bot: &Bot) {
    const DISCORD_EPOCH_MS: i64 = 1_420_070_400_000;
    let since = (Timestamp::now().as_millisecond() - CATCH_UP_MS - DISCORD_EPOCH_MS).unsigned_abs() << 22;
    let get = async |path: String| patiently(PATIENCE, || async { Ok(discord.rest.get(&path).await?) }).await;
    let (mut channels, mut guilds): (Vec<String>, Vec<String>) = Default::default();
    for channel in &discord.channels {
        channels.push(channel.0.clone());
        guilds.extend(
            patiently(PATIENCE, || discord.place(&channel.0))
                .await
                .map(|place| place.guild)
                .ok()
                .filter(|guild| !guilds.contains(guild)),
        );
    }
    for guild in guilds {
        let active = get(format!("guilds/{guild}/threads/active")).await.unwrap_or_default();
        let is_recent =
            |thread: &&Value| string(&thread["last_message_id"]).parse().is_ok_and(|last: u64| last > since);
        let is_listed =
            |thread: &&Value| Place::of(thread).parent.is_some_and(|parent| discord.channels.contains(&parent));
        channels.extend(
            active["threads"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(is_listed)
                .filter(is_recent)
                .map(|thread| string(&thread["id"])),
        );
    }
    for channel in channels {
        let mut after = since;
        loop {
            let page = get(format!("channels/{channel}/messages?after={after}&limit=100")).await;
            let page = page
                .inspect_err(|error| tracing::warn!(channel, %error, "cannot look for missed mentions"))
                .unwrap_or_default();
            let mut messages: Vec<Message> = page
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|each| serde_json::from_value(each.clone()).ok())
                .collect();
            messages.sort_by_key(|each| each.id);
            for each in &messages {
                message(discord, bot, each).await;
            }
            match messages.last() {
                Some(last) if messages.len() == 100 && last.id.get() > after => after = last.id.get(),
                _ => break,
            }
        }
    }
}

pub async fn interaction(discord: &Discord, bot: &Arc<Bot>, interaction: Interaction) {
    let callback = format!("interactions/{}/{}/callback", interaction.id(), interaction.token());
    let webhook = format!("webhooks/{}/{}", interaction.application_id(), interaction.token());
    let (here, member, button, input) = match interaction {
        Interaction::Component(click) => (click.channel_id, click.member, click.data.custom_id, None),
        Interaction::Modal(form) => {
            let mut inputs = form.data.components.into_iter().flat_map(|row| row.components);
            let text = inputs
                .find_map(|input| if let ActionRowComponent::InputText(input) = input { input.value } else { None });
            (form.channel_id, form.member, form.data.custom_id, Some(text.unwrap_or_default()))
        }
        _ => return,
    };
    let mut work = std::pin::pin!(async {
        let (Some(member), Ok(button), Ok(Some((channel, _)))) =
            (member, button.parse(), listed_channel(discord, &here.to_string()).await)
        else {
            return Reaction::Private(render::private("That button does not work here just now."));
        };
        let actor = Ok(actor(&member.user, &member.roles));
        intake::click(
            bot,
            &Click {
                thread: Platform::Discord.thread(here),
                channel: Some(channel),
                actor,
                button,
                input: input.clone(),
            },
            SURFACE,
        )
        .await
    });
    let private = |message: &render::Message| {
        let flags = (MessageFlags::EPHEMERAL | MessageFlags::SUPPRESS_EMBEDS).bits();
        json!({ "content": markdown::content(message), "flags": flags, "allowed_mentions": markdown::no_mentions() })
    };
    let replies = |reaction| match reaction {
        Reaction::Nothing | Reaction::Form(_) => Vec::new(),
        Reaction::Private(message) => vec![private(&message)],
        // The form has closed, so the person gets their text back.
        Reaction::Invalid(reason) => render::returned(&reason, input.as_deref().unwrap_or_default(), SURFACE.limits)
            .iter()
            .map(private)
            .collect(),
    };
    let send = async |path: &str, body: Value, patience| {
        let sent = patiently(patience, || async { Ok(discord.rest.send(Method::POST, path, &body).await?) }).await;
        // With several replicas each gets the click, and only the first may acknowledge it.
        sent.inspect_err(|error| tracing::debug!(%error, "a reply to a click was not delivered")).is_ok()
    };

    let (acknowledge, second) = (json!({ "type": 6 }), Duration::from_secs(1));
    // However long a button takes, an acknowledgement must mean that its decision is stored.
    let patience = if input.is_some() { ACK_WITHIN } else { Duration::MAX };
    let rest = match tokio::time::timeout(patience, &mut work).await {
        Ok(Reaction::Form(form)) => {
            let mut field = CreateInputText::new(InputTextStyle::Paragraph, form.label, "text")
                .max_length(markdown::FORM_CHARS as u16);
            if !form.text.is_empty() {
                field = field.value(form.text);
            }
            let modal = CreateModal::new(form.button.to_string(), form.title)
                .components(vec![CreateActionRow::InputText(field)]);
            send(&callback, json!(CreateInteractionResponse::Modal(modal)), second).await;
            return;
        }
        Ok(reaction) => {
            let mut replies = replies(reaction).into_iter();
            let first = replies.next().map_or(acknowledge, |data| json!({ "type": 4, "data": data }));
            if send(&callback, first, second).await { replies.collect() } else { Vec::new() }
        }
        Err(_) => match tokio::join!(send(&callback, acknowledge, second), work) {
            (true, reaction) => replies(reaction),
            (false, _) => Vec::new(),
        },
    };
    for reply in rest {
        send(&webhook, reply, PATIENCE).await;
    }
}

/// A username is unique and cannot be another's, unlike a nickname.
fn actor(user: &User, roles: &[RoleId]) -> Actor {
    let person = Person { id: Platform::Discord.person(user.id), name: user.name.clone() };
    Actor { person, groups: roles.iter().map(|role| Platform::Discord.person(role)).collect() }
}
