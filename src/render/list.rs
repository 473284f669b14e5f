//! The lists of what the bot keeps, with a button to remove each entry.

use std::fmt;

use super::knowledge::ONLY_HERE;
use super::pack::pack;
use super::{Block, File, Message, Part, RenderContext, line, visible};
use crate::job::button::{Action, Button, Ticket};
use crate::job::notice::{EntryList, ListEntry, ListedQuery, Notice};

/// Two rows of buttons.
const ENTRIES_IN_A_MESSAGE: usize = 10;
/// A longer list is attached whole.
const MAX_SHOWN: usize = 30;

/// The notice as a list, if it is one.
pub fn of(notice: &Notice) -> Option<EntryList> {
    match notice {
        Notice::SavedQueries(saved) => Some(of_saved(saved)),
        Notice::Knowledge(knowledge) => Some(super::knowledge::list(knowledge)),
        Notice::Approvals(list) => Some(list.clone()),
        _ => None,
    }
}

pub fn of_saved(saved: &[ListedQuery]) -> EntryList {
    let entry = |query: &ListedQuery| {
        let id = query.id.as_deref().unwrap_or("from the knowledge file");
        let reach = if query.is_private { ONLY_HERE } else { "" };
        ListEntry {
            text: format!("{} ({id}{reach})", line(&query.question, 200)),
            removal: query.id.clone().map(|id| (Action::Forget, id)),
        }
    };
    let heading = match saved {
        [] => "No queries are saved. An approver can save one with the button under an answer.",
        _ => "Saved queries:",
    };
    EntryList {
        heading: heading.to_owned(),
        entries: saved.iter().map(entry).collect(),
        ..EntryList::default()
    }
}

pub fn parts(list: &EntryList, context: &RenderContext<'_>) -> Vec<Part> {
    let is_numbered = !(list.is_a_match && list.entries.len() == 1);
    let mut messages = vec![Message::of(vec![Block::Text(list.heading.clone())])];
    for (number, entry) in (1..).zip(list.entries.iter().take(MAX_SHOWN)) {
        if number > 1 && (number - 1) % ENTRIES_IN_A_MESSAGE == 0 {
            messages.push(Message::default());
        }
        let message = messages.last_mut().expect("there is one from the start");
        message.blocks.push(Block::Text(match is_numbered {
            true => format!("{number}. {}", entry.text),
            false => entry.text.clone(),
        }));
        message
            .buttons
            .extend(entry.removal.clone().map(|(action, id)| Button {
                action,
                ticket: Ticket {
                    turn: context.turn.clone(),
                    revision: if is_numbered { number as u32 } else { 0 },
                    digest: id,
                },
            }));
    }
    let whole = (list.entries.len() > MAX_SHOWN).then(|| File {
        name: format!("list-{}.txt", context.turn),
        bytes: visible(&list.to_string()).into(),
        description: None,
    });
    let last = messages.last_mut().expect("there is one from the start");
    let more = |file: &File| format!("All {} are in {}, below.", list.entries.len(), file.name);
    last.blocks
        .extend(whole.as_ref().map(more).map(Block::Text));
    last.blocks.push(Block::Text(list.footer.clone()));
    let packed = |Message { blocks, buttons }| {
        let note = vec![Block::Note(format!("Turn {}", context.turn))];
        pack(
            blocks,
            Message {
                blocks: note,
                buttons,
            },
            context,
        )
    };
    messages
        .into_iter()
        .flat_map(packed)
        .chain(whole.map(Part::File))
        .collect()
}

impl fmt::Display for EntryList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.entries.iter().map(|entry| format!("• {}", entry.text));
        let lines = [self.heading.clone()]
            .into_iter()
            .chain(entries)
            .chain([self.footer.clone()]);
        f.write_str(Vec::from_iter(lines).join("\n").trim())
    }
}
