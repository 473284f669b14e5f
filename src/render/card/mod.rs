//! The card: everything that an approver needs, ahead of the buttons.

mod granted;
mod plan;
mod sections;
mod standing;
mod summary;

use self::granted::granted_body;
pub(super) use self::plan::heading;
use self::plan::plan_body;
pub(super) use self::sections::estimate;
use self::sections::{
    cost_blocks, explanation_block, near_approval_blocks, question_blocks, reading_blocks,
    sent_block, sql_block, statement_name, summary_blocks, values_used, warning_blocks,
    what_changed,
};
pub use self::sections::{marked_sql, warnings};
use self::standing::approval_body;
use super::knowledge::{column_list, knowledge_body};
use super::pack::pack;
use super::span::{decided, pings};
use super::{
    Block, File, Message, Part, RenderContext, Setting, Span, approval, field, grant, line,
};
use crate::job::button::{Action, Ticket};
use crate::job::post::{Card, CardStatus};
use crate::job::proposal::Proposal;
use crate::job::query::{Origin, Query};
use crate::sql::catalog::ColumnName;

const LEARN_TIP: &str = "Say \"learn\", and I need not guess how values are stored.";

/// The messages of a card. Only the last has buttons.
pub fn parts(card: &Card, context: &RenderContext<'_>) -> Vec<Part> {
    let proposal = &card.revision.proposal;
    let mut blocks = Vec::from_iter(origin(context));
    blocks.extend(match proposal {
        _ if matches!(card.status, CardStatus::Granted(_)) => granted_body(card),
        Proposal::Check(_) => granted_body(card),
        Proposal::Queries {
            plan: Some(plan), ..
        } => plan_body(card, plan, context),
        Proposal::Queries { queries, .. } => queries
            .iter()
            .flat_map(|query| body(card, query, context))
            .collect(),
        Proposal::Write(query) | Proposal::Lookup { query, .. } => body(card, query, context),
        Proposal::StandingApproval {
            queries, request, ..
        } => approval_body(card, queries, request),
        Proposal::Knowledge(knowledge) => knowledge_body(card, knowledge),
    });
    let near_grant = card.revision.near_grant.as_ref();
    blocks.extend(near_grant.map(|near| Block::Text(near.to_string())));
    if context.names_database || card.is_about_file {
        blocks.push(field("Database", card.database.clone()));
    }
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

fn actions(card: &Card) -> Vec<Action> {
    use Action::{AllowFollowUps, AlwaysAllow, Approve, Edit, Reject, Revise};
    let proposal = &card.revision.proposal;
    let after_approve: &[Action] = match proposal {
        Proposal::Queries { .. } if proposal.allowable_query().is_some() => {
            &[AlwaysAllow, Reject, Edit]
        }
        Proposal::StandingApproval { .. } if proposal.is_plain_renewal() => &[Reject],
        Proposal::Queries { .. } | Proposal::Write(_) | Proposal::StandingApproval { .. } => {
            &[Reject, Edit]
        }
        Proposal::Lookup { .. } if card.is_about_file => &[Reject, Revise],
        Proposal::Lookup { .. } => &[AlwaysAllow, Reject, Revise],
        Proposal::Knowledge(_) => &[Reject],
        Proposal::Check(_) => return Vec::new(),
    };
    let mut actions = vec![Approve];
    actions.extend(proposal.offers_grant().then_some(AllowFollowUps));
    actions.extend(after_approve);
    actions
}

/// The end of any card: its status, and its buttons for as long as it waits.
fn tail(card: &Card, context: &RenderContext<'_>) -> Message {
    let bold = |text: &str| Span::Bold(text.to_owned());
    let status = match card.status {
        CardStatus::Waiting { .. } if context.setting == Setting::Direct => {
            vec![bold("Waiting for approval in the review channel")]
        }
        // Its buttons say so.
        CardStatus::Waiting { .. } => Vec::new(),
        CardStatus::Decided(ref decision) => decided(decision),
        CardStatus::Allowed(ref matches) | CardStatus::AllowedSince(ref matches) => {
            match &matches[..] {
                [only] => approval::allowed_beforehand(only),
                _ => vec![bold("Each query has a standing approval")],
            }
        }
        CardStatus::Granted(ref matched) | CardStatus::GrantedSince(ref matched) => {
            grant::authority(matched)
        }
        CardStatus::Expired { at_ms } => vec![
            bold("Expired"),
            Span::text(" at "),
            Span::Time { at_ms },
            Span::text("; nothing was run"),
        ],
    };
    let proposal = &card.revision.proposal;
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: card.revision.number,
        digest: proposal.digest(),
    };
    let kind = if proposal.is_write() { "WRITE · " } else { "" };
    let note = match (ticket.revision, &card.status) {
        (1, _) | (_, CardStatus::Granted(_)) => format!("{kind}Turn {}", ticket.turn),
        (later, _) => format!("{kind}Turn {} · Revision {later}", ticket.turn),
    };
    let status = (!status.is_empty()).then_some(Block::Line(status));
    let buttons = match &card.status {
        CardStatus::Waiting { .. } => context.buttons(&actions(card), Some(&ticket)),
        CardStatus::Granted(matched) => grant::stop_button(&matched.id, context),
        _ => Vec::new(),
    };
    Message {
        blocks: [status, pings(context), Some(Block::Note(note))]
            .into_iter()
            .flatten()
            .collect(),
        buttons,
    }
}

/// In the review channel, a line on where the question was asked.
pub(super) fn origin(context: &RenderContext<'_>) -> Option<Block> {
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
        Span::text("."),
    ]))
}

/// All of a card of one query but its status and its buttons.
fn body(card: &Card, query: &Query, context: &RenderContext<'_>) -> Vec<Block> {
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
    if lookup.is_none() {
        blocks.extend(change_blocks(card, query, context));
    }
    blocks.extend(warning_blocks(query, summary));
    blocks.extend(summary_blocks(query, summary));
    blocks.extend(match lookup {
        Some(pending) => Some(lookup_block(card, &pending.columns)),
        None => author_block(card, query),
    });
    blocks.extend(reading_blocks(&query.rationale));
    blocks.extend(near_approval_blocks(card, 0, query));
    blocks.push(sql_block(&query.folded_sql(), query));
    blocks.extend(sent_block(card, 0, context.turn));
    if let CardStatus::Allowed(matches) = &card.status {
        blocks.extend(matches.iter().filter_map(values_used));
    }
    blocks.extend(cost_blocks(query));
    if query.notes.suggests_learn {
        blocks.push(field("Tip", LEARN_TIP.to_owned()));
    }
    blocks
}

fn lookup_block(card: &Card, columns: &[ColumnName]) -> Block {
    let mut text = format!(
        "First I need the values of {}. Only the model sees them.",
        column_list(columns)
    );
    if actions(card).contains(&Action::AlwaysAllow) {
        let them = match columns {
            [_] => "that column",
            _ => "those columns",
        };
        text += &format!(" \"Always allow\" lets me read all of {them} from now on.");
    }
    Block::Text(text)
}

/// Who wrote the SQL, or what the model says of it.
fn author_block(card: &Card, query: &Query) -> Option<Block> {
    editor_block(card, query).or_else(|| explanation_block(&query.rationale))
}

fn editor_block(card: &Card, query: &Query) -> Option<Block> {
    let (Origin::Edited(by) | Origin::Written(by)) = &query.origin else {
        return None;
    };
    let text = format!("{} edited the SQL.", line(&by.name, 60));
    card.revision.replaces.as_ref().map(|_| Block::Text(text))
}

/// How the SQL differs from the last revision's, or else from the thread's last query. A follow-up
/// that keeps few of that one's lines is easier to read by itself. The review channel may never
/// have been shown the last query.
fn change_blocks(card: &Card, query: &Query, context: &RenderContext<'_>) -> Vec<Block> {
    let sql = query.sql.text();
    let has_most_of = |earlier: &&String| {
        let kept = earlier
            .lines()
            .filter(|line| sql.lines().any(|own| own == *line));
        kept.count() * 2 >= earlier.lines().count().max(sql.lines().count())
    };
    let is_in_thread = !matches!(context.setting, Setting::Review { .. });
    let followed = query.notes.follows.as_ref().filter(|_| is_in_thread);
    let followed = followed.filter(has_most_of);
    let earlier = card.revision.replaces.as_ref().or(followed);
    earlier.map_or(Vec::new(), |earlier| what_changed(earlier, sql))
}
