//! `pending`: the cards that wait, as far as the reader may see them.

use anyhow::{Context, Result};

use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::step::Step;
use crate::app::viewer::Viewer;
use crate::ids::{Address, ChannelId, PersonId, Platform};
use crate::job::command::CommandResult;
use crate::job::notice::{Notice, PendingCard, PendingList};
use crate::job::question::{Question, State};
use crate::job::slot::{Slot, SlotKind};
use crate::render::{self, Message, line};

/// How many cards one list holds.
const LISTED: usize = 20;

/// Who will read a list.
#[derive(Clone, Copy)]
pub enum PendingReader<'a> {
    /// One person, in private.
    Person(&'a PersonId),
    /// Everyone in a channel, who can be sure to see only that channel's cards.
    Channel(&'a ChannelId),
}

/// The list for a front end to show at once, with no job.
pub async fn pending_messages(
    bot: &Bot,
    chat: &dyn Chat,
    platform: Platform,
    reader: PendingReader<'_>,
) -> Result<Vec<Message>> {
    let list = list(bot, chat, platform, reader).await?;
    Ok(render::pending(&list, chat.limits()))
}

pub(super) async fn list_in_thread(step: &Step<'_>) -> Result<CommandResult> {
    let Viewer {
        bot, turn, address, ..
    } = step.viewer;
    let platform = turn.thread.platform().context("the platform is unknown")?;
    let reader = if address.is_direct {
        PendingReader::Person(&turn.asker.id)
    } else {
        PendingReader::Channel(&address.channel)
    };
    let list = list(bot, step.chat, platform, reader).await?;
    Ok(CommandResult::Reply(Notice::Pending(list)))
}

/// A card's link leads to its thread or, for a reader who cannot see that, to its announcement.
async fn list(
    bot: &Bot,
    chat: &dyn Chat,
    platform: Platform,
    reader: PendingReader<'_>,
) -> Result<PendingList> {
    let may_see = async |address: &Address| {
        let is_open = match reader {
            _ if address.is_direct => return false,
            PendingReader::Person(person) => chat.is_open_to(Some(person), address).await,
            PendingReader::Channel(channel) if *channel != address.channel => return false,
            PendingReader::Channel(_) => chat.is_open_to(None, address).await,
        };
        is_open.unwrap_or(false)
    };
    let mut review = bot.review_address(platform);
    if let Some(address) = &review
        && !may_see(address).await
    {
        review = None;
    }
    let is_of_one_channel = matches!(reader, PendingReader::Channel(_)) && review.is_none();
    let mut list = PendingList {
        is_of_one_channel: is_of_one_channel && platform != Platform::Terminal,
        ..PendingList::default()
    };
    for (id, address) in bot.store.waiting_turns(platform).await? {
        let sees_thread = may_see(&address).await;
        if !sees_thread && review.is_none() {
            continue;
        }
        let Some(question) = bot.store.question(&id).await? else {
            continue;
        };
        let kind = match question.state() {
            State::Previewing { .. } => SlotKind::Preview,
            _ => SlotKind::Card,
        };
        let (address, slot) = match &review {
            _ if sees_thread => (&address, kind.of(question.revisions)),
            Some(review) if question.turn.context.is_announced => {
                (review, Slot::Review(kind, question.revisions))
            }
            _ => continue,
        };
        if list.cards.len() == LISTED {
            list.has_more = true;
            break;
        }
        let message = bot.store.message_id(&id, slot).await?;
        let link = chat.link(address, message.as_ref()).await;
        list.cards.push(entry(&question, link));
    }
    Ok(list)
}

fn entry(question: &Question, link: Option<String>) -> PendingCard {
    let turn = &question.turn;
    let proposal = question.revision().map(|revision| &revision.proposal);
    let is_write = proposal.is_some_and(|proposal| proposal.is_write());
    let mark = if is_write { "WRITE: " } else { "" };
    let query = proposal.and_then(|proposal| proposal.queries().first());
    let restated = query.and_then(|query| query.rationale.restated.as_ref());
    PendingCard {
        subject: format!("{mark}{}", line(restated.unwrap_or(&turn.text), 100)),
        asker: match turn.client() {
            Some(client) => format!("{client} for {}", turn.asker.name),
            None => turn.asker.name.clone(),
        },
        asked_ms: turn.asked_ms,
        thread: turn.thread.clone(),
        link,
    }
}
