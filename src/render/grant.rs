//! Follow-up grants: the post that gives one, its lines on cards, and its entry in a list.

use std::fmt;

use super::pack::pack;
use super::{Block, Message, Part, RenderContext, Setting, Span, card, field, line, time};
use crate::ids::{ApprovalId, ClientName};
use crate::job::button::{Action, Button, Ticket};
use crate::job::grant::{
    GRANT_QUERIES, Grant, GrantMatch, GrantMismatch, HeldGrant, NearGrant, Scope,
};
use crate::job::notice::ListEntry;
use crate::sql::column_set::{ColumnSet, TableColumns};
use crate::sql::guard::Uncovered;

/// How much of a list of columns one line holds.
const LIST_CHARS: usize = 600;

/// It names every column, so that the thread has the whole grant.
pub(super) fn parts(grant: &Grant, context: &RenderContext<'_>) -> Vec<Part> {
    let mut blocks = Vec::from_iter(card::origin(context));
    let place = match (&grant.holder.scope, context.setting) {
        (Scope::Client(_), _) => "",
        (Scope::Thread(_), Setting::Review { .. }) => " there",
        (Scope::Thread(_), Setting::Thread | Setting::Direct) => " in this thread",
    };
    blocks.push(Block::Line(vec![
        Span::Bold("Follow-ups allowed".to_owned()),
        Span::Text(format!(
            " by {}: {} can run {GRANT_QUERIES} more queries{place} with no click, until ",
            line(&grant.by.name, 60),
            holder(grant)
        )),
        Span::Time {
            at_ms: grant.ends_ms,
        },
        Span::text(". Any value of these columns can be shown:"),
    ]));
    for TableColumns { label, columns, .. } in grant.columns.tables() {
        let names = Vec::from_iter(columns.iter().map(String::as_str));
        blocks.push(field(&line(label, 130), names.join(", ")));
    }
    // The review channel takes no command but `pending`.
    let note = match context.setting {
        Setting::Review { .. } => format!("{} · Turn {}", grant.id, context.turn),
        _ => format!("\"revoke {}\" ends it · Turn {}", grant.id, context.turn),
    };
    let tail = Message {
        blocks: vec![Block::Note(note)],
        buttons: stop_button(&grant.id, context),
    };
    pack(blocks, tail, context)
}

pub(super) fn stop_button(id: &ApprovalId, context: &RenderContext<'_>) -> Vec<Button> {
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: 0,
        digest: id.to_string(),
    };
    context.buttons(&[Action::StopFollowUps], Some(&ticket))
}

/// The last line of a card that needed no click.
pub(super) fn authority(matched: &GrantMatch) -> Vec<Span> {
    vec![
        Span::Bold("Follow-up".to_owned()),
        Span::Text(format!(
            " allowed by {} · {}",
            line(&matched.by.name, 60),
            matched.id
        )),
    ]
}

/// What the form says above its boxes.
pub fn form_text(asker: &str, client: Option<&ClientName>) -> String {
    let who = match client {
        Some(client) => format!("the agent {client}"),
        None => format!("{}, in this thread,", line(asker, 60)),
    };
    format!(
        "This approves the card, and lets {who} run {GRANT_QUERIES} more queries within an hour with \
         no click. Any value of a ticked column can then be shown."
    )
}

pub(super) fn ended(ids: &[ApprovalId], by: &str) -> String {
    let (noun, it) = if ids.len() == 1 {
        ("grant", "it")
    } else {
        ("grants", "them")
    };
    let ids = Vec::from_iter(ids.iter().map(ApprovalId::as_str)).join(", ");
    format!(
        "{} ended the follow-up {noun} {ids}. Nothing more will run under {it}.",
        line(by, 60)
    )
}

/// What `allowed` says of one.
pub fn list_entry(held: &HeldGrant) -> ListEntry {
    let grant = &held.grant;
    let text = format!(
        "{} · Follow-ups for {}\n{}\nAllowed by {}, until {}. Queries left: {}.",
        grant.id,
        holder(grant),
        column_list(&grant.columns),
        line(&grant.by.name, 60),
        time(grant.ends_ms),
        held.queries_left
    );
    let removal = Some((Action::Revoke, grant.id.to_string()));
    ListEntry { text, removal }
}

fn holder(grant: &Grant) -> String {
    match &grant.holder.scope {
        Scope::Thread(_) => line(&grant.asker_name, 60),
        Scope::Client(client) => format!("the agent {client}"),
    }
}

/// As in `payment (amount, staff_id), store`.
fn column_list(columns: &ColumnSet) -> String {
    let of_table = |TableColumns { label, columns, .. }: &TableColumns| {
        let names = Vec::from_iter(columns.iter().map(String::as_str)).join(", ");
        if names.is_empty() {
            label.clone()
        } else {
            format!("{label} ({names})")
        }
    };
    let tables = Vec::from_iter(columns.tables().iter().map(of_table));
    line(&tables.join(", "), LIST_CHARS)
}

impl fmt::Display for NearGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, mismatch } = self;
        write!(
            f,
            "Follow-up grant {id} does not apply, because {mismatch}."
        )
    }
}

impl fmt::Display for GrantMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInForce(reason) => reason.fmt(f),
            Self::Uncovered(Uncovered::Columns(new)) => {
                write!(f, "this also reads {}", column_list(new))
            }
            Self::Uncovered(Uncovered::Inexact) => {
                f.write_str("I cannot list exactly which columns this reads")
            }
            Self::ReadsNoTable => f.write_str("this reads no table"),
            Self::Export => f.write_str("this may be an export"),
            Self::Cost => f.write_str("this may be costly"),
            Self::OthersSql => f.write_str("this SQL comes from someone other than the asker"),
        }
    }
}
