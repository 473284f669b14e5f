//! The card: everything that an approver needs, ahead of the buttons.

mod plan;
mod sections;
mod standing;
mod summary;

pub(super) use self::plan::heading;
use self::plan::plan_body;
use self::sections::{
    changes, cost_blocks, explanation_block, near_approval_blocks, question_blocks, reading_blocks,
    sent_block, statement_name, summary_blocks, values_used, warning_blocks,
};
use self::standing::approval_body;
use super::knowledge::{column_list, knowledge_body};
use super::pack::pack;
use super::span::decided;
use super::{Block, File, Message, Part, RenderContext, Setting, Span, approval, field, line};
use crate::ids::{ClientName, TurnId};
use crate::job::button::{Action, Ticket};
use crate::job::post::{Card, CardStatus};
use crate::job::proposal::Proposal;
use crate::job::query::{Origin, Query};
use crate::sql::catalog::ColumnName;

const LEARN_TIP: &str = "I cannot see how values are stored here, so I may have to guess. Say \
\"learn\" to let me see them, for one approval.";

/// The messages of a card. Only the last has buttons.
pub fn parts(card: &Card, context: &RenderContext<'_>) -> Vec<Part> {
    let proposal = &card.revision.proposal;
    let client = card.caller.as_ref().map(|caller| &caller.client);
    let mut blocks = Vec::from_iter(origin(client, context));
    blocks.extend(match proposal {
        Proposal::Queries {
            plan: Some(plan), ..
        } => plan_body(card, plan, context),
        Proposal::Queries { queries, .. } => queries
            .iter()
            .flat_map(|query| body(card, query, context.turn))
            .collect(),
        Proposal::Write(query) | Proposal::Lookup { query, .. } => body(card, query, context.turn),
        Proposal::StandingApproval {
            queries, request, ..
        } => approval_body(card, queries, request),
        Proposal::Knowledge(knowledge) => knowledge_body(card, knowledge),
    });
    // The files come first, so that no card gets its buttons without them.
    let file = |(place, text): &(usize, String)| {
        Part::File(File {
            name: statement_name(card, *place, context.turn),
            bytes: text.clone().into(),
            description: None,
        })
    };
    let files = context.statements.iter().map(file);
    files
        .chain(pack(blocks, tail(card, context), context))
        .collect()
}

fn actions(card: &Card) -> &'static [Action] {
    use Action::{AlwaysAllow, Approve, Edit, Reject, RejectWithReason, Revise};
    let proposal = &card.revision.proposal;
    match proposal {
        Proposal::Queries { .. } if proposal.allowable_query().is_some() => {
            &[Approve, AlwaysAllow, Reject, Edit, Revise, RejectWithReason]
        }
        Proposal::StandingApproval { .. } if proposal.is_plain_renewal() => {
            &[Approve, Reject, RejectWithReason]
        }
        Proposal::Queries { .. } | Proposal::Write(_) | Proposal::StandingApproval { .. } => {
            &[Approve, Reject, Edit, Revise, RejectWithReason]
        }
        Proposal::Lookup { .. } if card.is_about_file => &[Approve, Reject, Revise],
        Proposal::Lookup { .. } => &[Approve, AlwaysAllow, Reject, Revise],
        Proposal::Knowledge(_) => &[Approve, Reject],
    }
}

/// The end of any card: its status, and its buttons for as long as it waits.
fn tail(card: &Card, context: &RenderContext<'_>) -> Message {
    let bold = |text: &str| Span::Bold(text.to_owned());
    let mut status = match card.status {
        CardStatus::Waiting { .. } if !context.limits.shows_waits => Vec::new(),
        CardStatus::Waiting { deadline_ms } => {
            let place = if context.setting == Setting::Direct {
                " in the review channel"
            } else {
                ""
            };
            vec![
                bold("Waiting for approval"),
                Span::Text(format!("{place} until ")),
                Span::Time { at_ms: deadline_ms },
            ]
        }
        CardStatus::Decided(ref decision) => decided(decision),
        CardStatus::Allowed(ref matches) => match &matches[..] {
            [only] => approval::allowed_beforehand(only),
            _ => vec![bold("Each query was allowed beforehand")],
        },
        CardStatus::Expired { at_ms } => vec![
            bold("Expired"),
            Span::text(" at "),
            Span::Time { at_ms },
            Span::text("; nothing was run"),
        ],
    };
    for approver in context.pings {
        status.extend([Span::text(" "), Span::Ping(approver.clone())]);
    }
    let proposal = &card.revision.proposal;
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: card.revision.number,
        digest: proposal.digest(),
    };
    let kind = if proposal.is_write() { "WRITE · " } else { "" };
    let note = format!("{kind}Turn {} · Revision {}", ticket.turn, ticket.revision);
    let status = (!status.is_empty()).then_some(Block::Line(status));
    let is_waiting = matches!(card.status, CardStatus::Waiting { .. });
    Message {
        blocks: status.into_iter().chain([Block::Note(note)]).collect(),
        buttons: context.buttons(actions(card), is_waiting.then_some(&ticket)),
    }
}

/// In the review channel, a line on where the question was asked, by a person or by a `client`.
pub(super) fn origin(client: Option<&ClientName>, context: &RenderContext<'_>) -> Option<Block> {
    let Setting::Review { is_direct, link } = context.setting else {
        return None;
    };
    let label = "this thread".to_owned();
    let place = match link {
        _ if is_direct => Span::text("a direct message"),
        Some(url) => Span::Link {
            label,
            url: url.to_owned(),
        },
        None => Span::text("a thread"),
    };
    Some(Block::Line(vec![
        Span::text("Asked in "),
        place,
        Span::text(match client {
            Some(_) => ".",
            None => ". The answer goes only there.",
        }),
    ]))
}

/// All of a card of one query but its status and its buttons.
fn body(card: &Card, query: &Query, turn: &TurnId) -> Vec<Block> {
    let facts = query.sql.facts();
    let lookup = match &card.revision.proposal {
        Proposal::Lookup { pending, .. } => Some(pending),
        _ => None,
    };
    // A look-up's SQL is the bot's own, and its rows are not posted, so it needs no summary.
    let summary = facts.summary.as_ref().filter(|_| lookup.is_none());
    let mut blocks = Vec::new();
    if let Some(write) = &facts.write {
        let table = line(&write.table, 100);
        let heading = format!("⚠ WRITE: this {} changes data in {table}", write.verb);
        blocks.push(Block::Heading(heading));
    }
    blocks.extend(question_blocks(card, query));
    blocks.extend(warning_blocks(query, summary));
    blocks.extend(summary_blocks(query, summary));
    blocks.push(match lookup {
        Some(pending) => lookup_block(card, &pending.columns),
        None => author_block(card, query),
    });
    blocks.extend(reading_blocks(&query.rationale));
    blocks.extend(near_approval_blocks(card, 0, query));
    let replaced = card.revision.replaces.as_ref().filter(|_| lookup.is_none());
    blocks.extend(sql_blocks(query, replaced));
    blocks.extend(sent_block(card, 0, turn));
    if let CardStatus::Allowed(matches) = &card.status {
        blocks.extend(matches.iter().filter_map(values_used));
    }
    blocks.push(field("Database", card.database.clone()));
    blocks.extend(cost_blocks(query));
    if query.notes.suggests_learn {
        blocks.push(field("Tip", LEARN_TIP.to_owned()));
    }
    blocks
}

fn lookup_block(card: &Card, columns: &[ColumnName]) -> Block {
    let mut text = format!(
        "First I need to see values of {}. They go to the model, and are not posted here. I then \
         draft the query by myself.",
        column_list(columns)
    );
    if actions(card).contains(&Action::AlwaysAllow) {
        let them = match columns {
            [_] => "that column",
            _ => "those columns",
        };
        text += &format!(
            " \"Always allow\" also lets me read all the values of {them} for later questions, with \
             no card."
        );
    }
    Block::Text(text)
}

/// Who wrote the SQL, or what the model says of it.
fn author_block(card: &Card, query: &Query) -> Block {
    match &query.origin {
        Origin::Edited(by) | Origin::Written(by) if card.revision.replaces.is_some() => {
            Block::Text(format!("{} edited the SQL.", line(&by.name, 60)))
        }
        Origin::Model if query.rationale.explanation.is_empty() => {
            Block::Text("The model drafted this SQL, and gave no explanation.".to_owned())
        }
        _ => explanation_block(&query.rationale),
    }
}

/// The whole SQL, after what has changed in it since the last revision.
fn sql_blocks(query: &Query, replaced: Option<&String>) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(diff) = replaced.and_then(|old| changes(old, query.sql.text())) {
        blocks.push(Block::Text("What changed:".to_owned()));
        blocks.push(diff);
        blocks.push(Block::Text("The whole SQL:".to_owned()));
    }
    blocks.push(Block::sql(&query.folded_sql()));
    blocks
}
