//! What helps people find their way: the waiting cards, the approvers, and where to ask.

use std::collections::BTreeSet;

use super::answer::{MAX_ASSUMPTIONS, warning_block};
use super::card::estimate;
use super::client::quoted;
use super::pack::{room, split};
use super::span::joined;
use super::{Block, Limits, Message, Span, count, field, line};
use crate::ids::{ChannelId, PersonId};
use crate::job::button::{Action, Button};
use crate::job::notice::{PendingEntry, PendingList, PendingQuestion};
use crate::job::post::Verdict;
use crate::job::proposal::{Proposal, Revision};
use crate::job::query::Origin;
use crate::job::refusal::ActRefusal;
use crate::job::turn::Turn;

/// How many approvers or channels one line names.
const MAX_NAMED: usize = 10;
/// So many fit a message. The audit has them all.
const MAX_REFUSALS: usize = 4;

/// The count, and then a message for each entry. Those with warnings come last, under a heading.
pub fn pending(list: &PendingList, limits: &Limits) -> Vec<Message> {
    let place = if list.is_of_one_channel {
        " in this channel"
    } else {
        ""
    };
    if list.waiting == 0 {
        return vec![Message::of(vec![Block::Text(format!(
            "No card is waiting{place}."
        ))])];
    }
    let questions = list.entries.iter().flat_map(|entry| &entry.questions);
    let listed: usize = questions.map(|question| question.askers.len()).sum();
    let mut blocks = vec![Block::Heading(format!(
        "{} waiting{place}",
        count(list.waiting as u64, "card")
    ))];
    if listed < list.waiting {
        let text = format!(
            "Here are {listed}, from the oldest on. Once they are decided, \"pending\" lists the next."
        );
        blocks.push(Block::Text(text));
    }
    let mut messages = vec![Message::of(blocks)];
    let (plain, warned): (Vec<_>, Vec<_>) =
        list.entries.iter().partition(|own| own.warnings.is_empty());
    messages.extend(
        plain
            .into_iter()
            .flat_map(|entry| entry_messages(entry, limits)),
    );
    if !warned.is_empty() {
        messages.push(Message::of(vec![Block::Heading(
            "⚠ With warnings".to_owned(),
        )]));
    }
    messages.extend(
        warned
            .into_iter()
            .flat_map(|entry| entry_messages(entry, limits)),
    );
    messages
}

/// An entry has buttons only if their own message shows all of it. Otherwise it leads to its cards.
fn entry_messages(entry: &PendingEntry, limits: &Limits) -> Vec<Message> {
    let fits = |blocks: &[Block]| blocks.iter().map(limits.cost).sum::<usize>() <= room(limits);
    let mut blocks = Vec::from_iter(entry.questions.iter().map(question_line));
    let warnings = entry.warnings.iter().cloned().map(warning_block);
    blocks.extend(warnings.flat_map(|warning| split(warning, limits)));
    let remarks = entry.remarks.iter();
    blocks.extend(remarks.map(|(label, text)| field(label, line(text, 300))));
    if let Some((sql, ticket)) = &entry.decision {
        let mut whole = blocks.clone();
        whole.extend(split(Block::sql(sql), limits));
        if fits(&whole) && !(limits.fenced && sql.contains("```")) {
            let button = |action| Button {
                action,
                ticket: ticket.clone(),
            };
            let buttons = [Action::Approve, Action::Reject].map(button).into();
            return vec![Message {
                blocks: whole,
                buttons,
            }];
        }
    }
    blocks.push(Block::Text("Decide it on its card.".to_owned()));
    let mut messages = vec![Message::default()];
    for block in blocks {
        match messages.last_mut() {
            Some(last) if fits(&[&last.blocks[..], std::slice::from_ref(&block)].concat()) => {
                last.blocks.push(block)
            }
            _ => messages.push(Message::of(vec![block])),
        }
    }
    messages
}

/// What was asked for, in the asker's own words.
pub fn pending_subject(turn: &Turn, proposal: &Proposal) -> String {
    let written = proposal.queries().first();
    let written = written.filter(|query| matches!(query.origin, Origin::Written(_)));
    let subject = match (turn.call(), written) {
        (Some(call), _) => {
            let words = call.reason.as_ref().unwrap_or(&turn.text);
            format!("{} (untrusted text)", quoted(words, 150))
        }
        (None, Some(query)) => line(&query.subject(turn), 150),
        (None, None) => line(&turn.text, 150),
    };
    let mark = if proposal.is_write() { "WRITE: " } else { "" };
    format!("{mark}{subject}")
}

/// What a card says, beside its warnings, that its SQL does not show.
pub fn pending_remarks(turn: &Turn, revision: &Revision) -> Vec<(String, String)> {
    let mut remarks = Vec::new();
    let mut add = |label: &str, text: String| remarks.push((label.to_owned(), text));
    let proposal = &revision.proposal;
    if let Some(client) = turn
        .client()
        .filter(|_| matches!(proposal, Proposal::Queries { .. }))
    {
        add("Rows go to", format!("the agent {client}"));
    }
    if let Some(author) = proposal.author().filter(|_| revision.number > 1) {
        add("Edited by", author.name.clone());
    }
    if let Some(near) = &revision.near_grant {
        add("Needs a click because", near.mismatch.to_string());
    }
    for (place, query) in proposal.queries().iter().enumerate() {
        // A follow-up's own words mean little outside its thread.
        let rationale = &query.rationale;
        if let Some(restated) = rationale.restated.as_ref().filter(|_| rationale.follows_up) {
            add("Read as", restated.clone());
        }
        let assumptions = proposal.caveats_of(place).assumptions.into_iter();
        for assumption in assumptions.take(MAX_ASSUMPTIONS) {
            add("Assumes", assumption);
        }
        if let Some(estimate) = estimate(&query.estimate) {
            add("Estimate", estimate);
        }
    }
    remarks
}

fn question_line(question: &PendingQuestion) -> Block {
    let label = line(&question.subject, 200);
    let subject = match question.link.clone() {
        Some(url) => Span::Link { label, url },
        None => Span::Text(format!("{label} ({})", question.thread)),
    };
    let askers = format!("{}: ", names(&question.askers));
    Block::Line(vec![Span::Bold(askers), subject])
}

/// Each once.
fn names(askers: &[String]) -> String {
    let distinct = BTreeSet::from_iter(askers.iter().map(|name| line(name, 60)));
    line(&Vec::from_iter(distinct).join(", "), 600)
}

/// What takes an entry's place once it has been decided. `refusals` has each card that was not, by
/// its asker.
pub fn decided_entry(
    verdict: Verdict,
    askers: &[String],
    refusals: &[(String, ActRefusal)],
) -> Message {
    let decided = field(&format!("{verdict} for"), names(askers));
    let refused = |(asker, refusal): &(String, ActRefusal)| {
        field(
            &format!("Not for {}", line(asker, 30)),
            line(&refusal.to_string(), 100),
        )
    };
    Message::of(
        [decided]
            .into_iter()
            .chain(refusals.iter().take(MAX_REFUSALS).map(refused))
            .collect(),
    )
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
