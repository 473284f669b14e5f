//! Earlier messages: mentions that no gateway session heard, and the talk before a question.
//!
//! Only a resumed session replays events, so a new one reads the recent history of every listed
//! channel and of its active threads. A mention that was heard already has the same turn id, and so
//! starts nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serenity::all::Message;

use super::{CATCH_UP_MS, Discord, PATIENCE, Place, mention};
use crate::app::bot::Bot;
use crate::app::chat::{ChatError, ThreadMessage, retry_for};
use crate::ids::{Address, MessageId, Platform};
use crate::system::http::string;

const DISCORD_EPOCH_MS: i64 = 1_420_070_400_000;
const PAGE: usize = 100;

/// Takes up the recent mentions in every listed channel and its active threads.
pub async fn catch_up(discord: &Discord, bot: &Bot) {
    // An id begins with its time.
    let since =
        (Timestamp::now().as_millisecond() - CATCH_UP_MS - DISCORD_EPOCH_MS).unsigned_abs() << 22;
    let listed = discord
        .config
        .channels
        .iter()
        .map(|channel| channel.to_string());
    for channel in listed.chain(recent_threads(discord, since).await) {
        if let Err(error) = replay(discord, bot, &channel, since).await {
            tracing::warn!(channel, %error, "cannot look for missed mentions");
        }
    }
}

async fn recent_threads(discord: &Discord, since: u64) -> Vec<String> {
    let mut guilds = BTreeSet::new();
    let mut threads = Vec::new();
    for channel in &discord.config.channels {
        guilds.extend(
            retry_for(PATIENCE, || discord.place(channel.as_str()))
                .await
                .map(|place| place.guild),
        );
    }
    let is_recent = |thread: &&Value| {
        string(&thread["last_message_id"])
            .parse()
            .is_ok_and(|last: u64| last > since)
    };
    let is_listed = |thread: &&Value| {
        Place::of(thread)
            .parent
            .is_some_and(|parent| discord.config.channels.contains(&parent))
    };
    for guild in guilds {
        let path = format!("guilds/{guild}/threads/active");
        let active = discord
            .rest
            .get_with_retries(&path, PATIENCE)
            .await
            .unwrap_or_default();
        let active = active["threads"].as_array().into_iter().flatten();
        threads.extend(
            active
                .filter(is_listed)
                .filter(is_recent)
                .map(|thread| string(&thread["id"])),
        );
    }
    threads
}

async fn replay(
    discord: &Discord,
    bot: &Bot,
    channel: &str,
    mut after: u64,
) -> Result<(), ChatError> {
    loop {
        let path = format!("channels/{channel}/messages?after={after}&limit={PAGE}");
        let page = discord.rest.get_with_retries(&path, PATIENCE).await?;
        let page = page.as_array().map_or(&[][..], Vec::as_slice);
        let mut messages: Vec<Message> = page
            .iter()
            .filter_map(|each| Message::deserialize(each).ok())
            .collect();
        messages.sort_by_key(|message| message.id);
        for message in &messages {
            mention::handle_missed(discord, bot, message).await;
        }
        match messages.last() {
            Some(last) if page.len() == PAGE && last.id.get() > after => after = last.id.get(),
            _ => return Ok(()),
        }
    }
}

/// What people wrote before a message: what its thread started from, and then the thread.
pub async fn remarks_before(
    discord: &Discord,
    thread: &Address,
    message: &MessageId,
) -> Result<Vec<ThreadMessage>, ChatError> {
    let root = thread.innermost();
    let mut earlier: Vec<Message> = Vec::new();
    if root != message.as_str() {
        let path = format!("channels/{root}/messages?before={message}&limit=50");
        let page = discord.rest.get(&path).await?;
        let page = page.as_array().into_iter().flatten();
        earlier.extend(page.filter_map(|each| Message::deserialize(each).ok()));
    }
    // A thread need not have started from a message. If it started from a reply, the message that
    // was replied to is read too.
    let path = format!("channels/{}/messages/{root}", thread.channel);
    if let Ok(Ok(mut first)) = discord.rest.get(&path).await.map(Message::deserialize) {
        earlier.extend(
            first
                .referenced_message
                .take()
                .map(|replied_to| *replied_to),
        );
        earlier.push(first);
    }
    earlier.sort_by_key(|each| each.id);
    earlier.retain(|each| mention::is_from_person(each) && !mention::names_the_bot(discord, each));
    let remark = |each: Message| ThreadMessage {
        author: Platform::Discord.person(each.author.id),
        text: mention::as_typed(discord, &each.content),
    };
    Ok(earlier.into_iter().map(remark).collect())
}
