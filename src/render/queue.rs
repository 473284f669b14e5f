//! What helps people find their way: the waiting cards, the approvers, and where to ask.

use super::pack::room;
use super::span::joined;
use super::{Block, Limits, Message, Span, line};
use crate::ids::{ChannelId, PersonId};
use crate::job::notice::PendingList;

/// How many approvers or channels one line names.
const MAX_NAMED: usize = 10;

/// A heading, and a line for each card.
pub fn pending_blocks(list: &PendingList) -> Vec<Block> {
    let place = if list.is_of_one_channel {
        " in this channel"
    } else {
        ""
    };
    if list.cards.is_empty() {
        return vec![Block::Text(format!("No card is waiting{place}."))];
    }
    let mut blocks = vec![Block::Heading(format!(
        "Waiting for approval{place}, oldest first"
    ))];
    for card in &list.cards {
        let label = line(&card.subject, 60);
        let subject = match &card.link {
            Some(url) => Span::Link {
                label,
                url: url.clone(),
            },
            None => Span::Text(format!("{label} ({})", card.thread)),
        };
        blocks.push(Block::Line(vec![
            Span::text("• "),
            subject,
            Span::Text(format!(" · {} · ", line(&card.asker, 30))),
            Span::Time {
                at_ms: card.asked_ms,
            },
        ]));
    }
    blocks.extend(
        list.has_more
            .then(|| Block::Text("Newer ones are waiting too.".to_owned())),
    );
    blocks
}

/// The list, in as many messages for one reader as it needs.
pub fn pending(list: &PendingList, limits: &Limits) -> Vec<Message> {
    let mut messages = Vec::new();
    let mut current = Message::default();
    for block in pending_blocks(list) {
        let cost: usize = current.blocks.iter().chain([&block]).map(limits.cost).sum();
        if cost > room(limits) {
            messages.push(std::mem::take(&mut current));
        }
        current.blocks.push(block);
    }
    messages.push(current);
    messages
}

/// The line that follows "You are not one of the approvers".
pub fn approvers(listed: &[PersonId]) -> Block {
    let person = |id: &PersonId| Span::Person {
        id: id.clone(),
        name: None,
    };
    naming("Those are: ", listed.iter().map(person))
}

/// For someone who has asked where the bot does not answer.
pub fn where_to_ask(channels: &[ChannelId]) -> Message {
    let start = "I do not answer here. Please mention me in ";
    Message::of(vec![naming(
        start,
        channels.iter().cloned().map(Span::Channel),
    )])
}

fn naming(start: &str, names: impl ExactSizeIterator<Item = Span>) -> Block {
    let end = if names.len() > MAX_NAMED {
        ", and others."
    } else {
        "."
    };
    let mut spans = vec![Span::text(start)];
    spans.extend(joined(names.take(MAX_NAMED), ", "));
    spans.push(Span::text(end));
    Block::Line(spans)
}
