//! `pending`: the cards that wait, as far as the reader may see them.

use anyhow::Result;

use super::Bot;
use crate::app::chat::Chat;
use crate::ids::{Address, ChannelId, PersonId, Platform};
use crate::job::post::{PendingCard, PendingList};
use crate::job::slot::{Slot, SlotKind};
use crate::job::{State, Turn};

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

impl Bot {
    /// A card's link leads to its thread or, for a reader who cannot see that, to its announcement.
    pub async fn pending(
        &self,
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
        let mut review = self.review_address(platform);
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
        for (id, address) in self.store.waiting_turns(platform).await? {
            let sees_thread = may_see(&address).await;
            if !sees_thread && review.is_none() {
                continue;
            }
            let Some(turn) = self.store.turn(&id).await? else {
                continue;
            };
            let kind = match turn.state() {
                State::Previewing { .. } => SlotKind::Preview,
                _ => SlotKind::Card,
            };
            let (address, slot) = match &review {
                _ if sees_thread => (&address, Slot::OfRevision(kind, turn.revisions)),
                Some(review) if turn.context.is_announced => {
                    (review, Slot::Review(kind, turn.revisions))
                }
                _ => continue,
            };
            if list.cards.len() == LISTED {
                list.has_more = true;
                break;
            }
            let message = self.store.message_id(&id, slot).await?;
            list.cards
                .push(entry(turn, chat.link(address, message.as_ref()).await));
        }
        Ok(list)
    }
}

fn entry(turn: Turn, link: Option<String>) -> PendingCard {
    let is_write = turn.revision().is_some_and(|revision| revision.is_write());
    let mark = if is_write { "WRITE: " } else { "" };
    let restated = turn
        .revision()
        .and_then(|revision| revision.draft.rationale.restated.as_ref());
    PendingCard {
        subject: format!(
            "{mark}{}",
            crate::render::line(restated.unwrap_or(&turn.question), 100)
        ),
        asker: match &turn.call {
            Some(call) => format!("{} for {}", call.client, turn.asker.name),
            None => turn.asker.name,
        },
        asked_ms: turn.asked_ms,
        thread: turn.thread,
        link,
    }
}
