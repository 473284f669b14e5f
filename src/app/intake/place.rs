//! Which channel's rules hold where. A platform gives the facts, and the rules are applied here.

use crate::app::bot::Bot;
use crate::app::chat::{Chat, ChatError};
use crate::ids::{Address, ChannelId, Platform, ThreadId};
use crate::job::button::Button;

/// Where a button was.
#[derive(Clone)]
pub enum ClickPlace {
    /// A thread in a listed channel.
    Thread(ThreadId, ChannelId),
    /// A listed channel itself, where schedules post.
    Channel(ChannelId),
    Direct(ThreadId),
    /// The review channel of this platform, whose buttons belong to questions in other threads.
    Review(Platform),
    Terminal(ThreadId),
    /// An entry of `pending`, wherever that was shown. Each of its cards has a place of its own.
    Listing(Platform),
}

impl ClickPlace {
    /// `thread` is the one that a job at this address would have. Returns `None` where the bot does
    /// not take clicks.
    pub async fn find(
        bot: &Bot,
        chat: &dyn Chat,
        platform: Platform,
        address: &Address,
        thread: Option<ThreadId>,
        button: &Button,
    ) -> Option<Self> {
        let config = bot.platforms.get(&platform)?;
        if button.ticket.is_of_a_listing() {
            return Some(Self::Listing(platform));
        }
        let channel = &address.channel;
        if address.is_direct {
            return thread.filter(|_| config.direct_messages).map(Self::Direct);
        }
        if address.root.is_none() && config.review_channel.as_ref() == Some(channel) {
            return Some(Self::Review(platform));
        }
        let listed = listed_channel(bot, chat, platform, channel).await.ok()??;
        Some(match thread {
            Some(thread) => Self::Thread(thread, listed),
            None => Self::Channel(listed),
        })
    }
}

/// The listed channel that this one is, or is a thread of.
pub async fn listed_channel(
    bot: &Bot,
    chat: &dyn Chat,
    platform: Platform,
    channel: &ChannelId,
) -> Result<Option<ChannelId>, ChatError> {
    let listed = bot
        .platforms
        .get(&platform)
        .map_or(&[][..], |own| &own.channels);
    if listed.contains(channel) {
        return Ok(Some(channel.clone()));
    }
    let parent = chat.parent_of(channel).await?;
    Ok(parent.filter(|parent| listed.contains(parent)))
}

/// The channel whose database and rules hold for a direct message: the first listed one in which
/// its author could ask. `could_ask` says so, with whatever it has learnt of them there.
pub async fn channel_for_direct_message<'a, T, F>(
    bot: &'a Bot,
    platform: Platform,
    could_ask: impl Fn(&'a ChannelId) -> F,
) -> Result<Option<(ChannelId, T)>, ChatError>
where
    F: Future<Output = Result<Option<T>, ChatError>>,
{
    let Some(config) = bot
        .platforms
        .get(&platform)
        .filter(|own| own.direct_messages)
    else {
        return Ok(None);
    };
    for channel in &config.channels {
        match could_ask(channel).await {
            Ok(Some(found)) => return Ok(Some((channel.clone(), found))),
            Ok(None) | Err(ChatError::Refused(_)) => {}
            Err(passing) => return Err(passing),
        }
    }
    Ok(None)
}
