//! The post that offers to share a private entry.

use super::knowledge::columns_by_table;
use super::span::decided;
use super::{Block, Message, Span, field};
use crate::job::button::{Action, Button};
use crate::job::knowledge::KnowledgeEntry;
use crate::job::post::SharePost;
use crate::job::saving::EntryContent;

/// Shows all that sharing would let out.
pub(super) fn message(offer: &SharePost) -> Message {
    let mut blocks = match &offer.content {
        EntryContent::Query(saving) => vec![
            field("Saved query", saving.question.clone()),
            Block::sql(&saving.sql),
        ],
        EntryContent::Knowledge(KnowledgeEntry::Fact(fact)) => {
            vec![field("Fact", fact.clone())]
        }
        EntryContent::Knowledge(KnowledgeEntry::Columns(allowed)) => vec![
            Block::Text("Allowed columns:".to_owned()),
            Block::Text(columns_by_table(&allowed.columns)),
        ],
    };
    if let EntryContent::Query(saving) = &offer.content
        && !saving.explanation.is_empty()
    {
        blocks.push(field("Explanation", saving.explanation.clone()));
    }
    let database = &offer.database;
    let mut buttons = Vec::new();
    if let Some(decision) = &offer.shared {
        let reach = format!(". Everyone who asks about {database} can see and use it.");
        blocks.push(Block::Line(
            [decided(decision), vec![Span::Text(reach)]].concat(),
        ));
    } else {
        let replaces = match offer.content {
            EntryContent::Query(_) => ", in place of any other query for that question",
            EntryContent::Knowledge(_) => "",
        };
        blocks.push(Block::Text(format!(
            "This place is private, so I use that only here. An approver can let everyone who asks \
             about {database} see and use it{replaces}."
        )));
        buttons.push(Button {
            action: Action::ShareWithEveryone,
            ticket: offer.ticket.clone(),
        });
    }
    Message { blocks, buttons }
}
