//! The card: everything that an approver needs, ahead of the buttons.

use similar::{ChangeTag, TextDiff};

use super::answer::NO_TABLE;
use super::knowledge::column_list;
use super::pack::pack;
use super::plan::plan_body;
use super::{Block, Message, Part, RenderContext, Setting, Span, bytes, count, line, row_security};
use super::{approval, client, summary};
use crate::ids::ClientName;
use crate::job::approval::{ApprovalMatch, MismatchReason};
use crate::job::post::{Card, CardStatus, Decision};
use crate::job::{Action, Button, Origin, Ticket};
use crate::job::{Draft, NearApproval, Rationale};
use crate::sql::guard::Warning;
use crate::sql::rows::Estimate;

const LEARN_TIP: &str = "I cannot see how values are stored here, so I may have to guess. Say \
\"learn\" to let me see them, for one approval.";

/// The messages of a card. Only the last has buttons.
pub fn parts(card: &Card, context: &RenderContext<'_>) -> Vec<Part> {
    let revision = &card.revision;
    let actions = match revision.draft.lookup {
        Some(_) if card.is_about_file => &[Action::Approve, Action::Reject, Action::Revise][..],
        Some(_) => &[
            Action::Approve,
            Action::AlwaysAllow,
            Action::Reject,
            Action::Revise,
        ],
        None if revision.renewal().is_some() => {
            &[Action::Approve, Action::Reject, Action::RejectWithReason]
        }
        None if revision.can_be_allowed() => &[
            Action::Approve,
            Action::AlwaysAllow,
            Action::Reject,
            Action::Edit,
            Action::Revise,
            Action::RejectWithReason,
        ],
        None => &[
            Action::Approve,
            Action::Reject,
            Action::Edit,
            Action::Revise,
            Action::RejectWithReason,
        ],
    };
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: revision.number,
        digest: revision.digest(),
    };
    let kind = if revision.is_write() { "WRITE · " } else { "" };
    let body = match &revision.draft.plan {
        Some(plan) => plan_body(card, plan, context.setting),
        None => body(card),
    };
    let client = card.caller.as_ref().map(|caller| &caller.client);
    let blocks = origin(client, context).into_iter().chain(body);
    pack(
        blocks.collect(),
        tail(&card.status, actions, &ticket, kind, context),
        context,
    )
}

/// The end of any card: its status, and its buttons for as long as it waits.
pub(super) fn tail(
    status: &CardStatus,
    actions: &[Action],
    ticket: &Ticket,
    kind: &str,
    context: &RenderContext<'_>,
) -> Message {
    let bold = |text: &str| Span::Bold(text.to_owned());
    let (mut status, actions) = match *status {
        CardStatus::Waiting { .. } if !context.limits.shows_waits => (Vec::new(), actions),
        CardStatus::Waiting { deadline_ms } => {
            let place = if context.setting == Setting::Direct {
                " in the review channel"
            } else {
                ""
            };
            let until = Span::Text(format!("{place} until "));
            (
                vec![
                    bold("Waiting for approval"),
                    until,
                    Span::Time { at_ms: deadline_ms },
                ],
                actions,
            )
        }
        CardStatus::Decided(ref decision) => (decided(decision), &[][..]),
        CardStatus::Covered(ref covers) => match &covers[..] {
            [only] => (approval::covered(only), &[][..]),
            _ => (vec![bold("Each query was allowed beforehand")], &[][..]),
        },
        CardStatus::Expired { at_ms } => {
            let spans = vec![
                bold("Expired"),
                Span::text(" at "),
                Span::Time { at_ms },
                Span::text("; nothing was run"),
            ];
            (spans, &[][..])
        }
    };
    for approver in context.pings {
        status.extend([Span::text(" "), Span::Ping(approver.clone())]);
    }
    let note = format!("{kind}Turn {} · Revision {}", ticket.turn, ticket.revision);
    let status = (!status.is_empty()).then_some(Block::Line(status));
    Message {
        blocks: status.into_iter().chain([Block::Note(note)]).collect(),
        buttons: buttons(actions, ticket, context),
    }
}

/// Who decided what, and when.
pub(super) fn decided(decision: &Decision) -> Vec<Span> {
    let name = line(&decision.by, 60);
    let by = match &decision.by_id {
        Some(id) => Span::Person {
            id: id.clone(),
            name: Some(name),
        },
        None => Span::Text(name),
    };
    let at = Span::Time {
        at_ms: decision.at_ms,
    };
    vec![
        Span::Bold(decision.verdict.to_string()),
        Span::text(" by "),
        by,
        Span::text(" at "),
        at,
    ]
}

/// Those of the actions that work where the post appears.
pub(super) fn buttons(
    actions: &[Action],
    ticket: &Ticket,
    context: &RenderContext<'_>,
) -> Vec<Button> {
    let works = |action: &&Action| context.setting != Setting::Direct || !action.needs_witnesses();
    let button = |&action| Button {
        action,
        ticket: ticket.clone(),
    };
    actions.iter().filter(works).map(button).collect()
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

fn body(card: &Card) -> Vec<Block> {
    let draft = &card.revision.draft;
    let mut blocks = Vec::new();
    if let Some(write) = &draft.sql.facts().write {
        let table = line(&write.table, 100);
        let heading = format!("⚠ WRITE: this {} changes data in {table}", write.verb);
        blocks.push(Block::Heading(heading));
    }
    blocks.extend(question_blocks(card));
    blocks.extend(warning_blocks(draft));
    blocks.extend(summary_blocks(draft));
    blocks.extend(account_blocks(card));
    blocks.extend(near_approval_blocks(draft));
    blocks.extend(sql_blocks(card));
    if let CardStatus::Covered(covers) = &card.status {
        blocks.extend(covers.iter().filter_map(values_used));
    }
    blocks.push(field("Database", card.database.clone()));
    blocks.extend(cost_blocks(draft));
    if draft.rationale.suggests_learn {
        blocks.push(field("Tip", LEARN_TIP.to_owned()));
    }
    blocks
}

/// What people have asked for.
pub(super) fn question_blocks(card: &Card) -> Vec<Block> {
    let Draft {
        origin,
        grant,
        identity,
        ..
    } = &card.revision.draft;
    let asker = line(&card.asker, 60);
    let question = match origin {
        Origin::Written(_) => "Run the SQL below.".to_owned(),
        _ => card.question.clone(),
    };
    let mut blocks = match (grant, identity, origin) {
        (Some(grant), Some(identity), _) => {
            approval::grant_blocks(grant, &identity.template, &asker)
        }
        _ if let Some(caller) = &card.caller => client::caller_blocks(caller, card),
        (.., Origin::Scheduled) => vec![field(&format!("Scheduled for {asker}"), question)],
        _ => vec![field(&format!("{asker} asks"), question)],
    };
    if let Origin::Revised { by, note } = origin {
        let label = format!("Note from {}", line(&by.name, 60));
        blocks.push(field(&label, note.clone()));
    }
    blocks
}

/// What code can tell of the SQL.
pub(super) fn summary_blocks(draft: &Draft) -> Vec<Block> {
    let facts = draft.sql.facts();
    let tables = facts.tables.join(", ");
    let mut blocks = match &facts.summary {
        _ if facts.write.is_some() => vec![field("Tables", tables)],
        _ if tables.is_empty() => vec![field("Reads", format!("no table. {NO_TABLE}"))],
        Some(own) if draft.lookup.is_none() => summary::blocks(own, tables),
        _ => vec![field("Reads", tables)],
    };
    blocks.extend(draft.rationale.similar_saved.clone().map(Block::Text));
    blocks
}

/// Who wrote the SQL, and what the model says of it.
fn account_blocks(card: &Card) -> Vec<Block> {
    let Draft {
        origin,
        rationale,
        lookup,
        ..
    } = &card.revision.draft;
    let readings = reading_blocks(rationale);
    let explanation = match origin {
        _ if let Some(pending) = lookup => format!(
            "First I need to see values of {}. They go to the model, and are not posted here. I \
             then draft the query by myself. \"Always allow\" also lets me read all the values of \
             {} for later questions, with no card.",
            column_list(&pending.columns),
            if pending.columns.len() == 1 {
                "that column"
            } else {
                "those columns"
            }
        ),
        Origin::Saved => {
            let saved = "This is the saved query for that question; no model drafted it.";
            let mut blocks = vec![Block::Text(saved.to_owned())];
            if !rationale.explanation.is_empty() {
                blocks.push(explanation_block(rationale));
            }
            return [blocks, readings].concat();
        }
        Origin::Edited(by) | Origin::Written(by) if card.revision.replaces.is_some() => {
            format!("{} edited the SQL.", line(&by.name, 60))
        }
        Origin::Model if rationale.explanation.is_empty() => {
            "The model drafted this SQL, and gave no explanation.".to_owned()
        }
        Origin::Model
        | Origin::Revised { .. }
        | Origin::Scheduled
        | Origin::Written(_)
        | Origin::Edited(_) => return [vec![explanation_block(rationale)], readings].concat(),
    };
    [vec![Block::Text(explanation)], readings].concat()
}

/// The model's words stand behind a label, so that they cannot pass for a line of the summary.
pub(super) fn explanation_block(rationale: &Rationale) -> Block {
    field("Explanation", line(&rationale.explanation, 400))
}

/// How the model has read the question.
pub(super) fn reading_blocks(rationale: &Rationale) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(restated) = &rationale.restated {
        blocks.push(field("Read as", line(restated, 400)));
    }
    for assumption in rationale.assumptions.iter().take(5) {
        blocks.push(field("Assumes", line(assumption, 300)));
    }
    for definition in rationale.definitions.iter().take(5) {
        blocks.push(field("Uses", definition.clone()));
    }
    blocks
}

pub(super) fn values_used(cover: &ApprovalMatch) -> Option<Block> {
    (!cover.values.is_empty()).then(|| field("Values used", cover.values.join("; ")))
}

/// Why a standing approval for much the same SQL does not spare the click.
pub(super) fn near_approval_blocks(draft: &Draft) -> Vec<Block> {
    let Some(NearApproval { id, sql, mismatch }) = draft.rationale.near_approval.as_deref() else {
        return Vec::new();
    };
    match changes(sql, draft.sql.text()).filter(|_| *mismatch == MismatchReason::Differs) {
        Some(text) => vec![
            Block::Text(format!(
                "It is near standing approval {id}, but differs from it:"
            )),
            Block::Code {
                language: "diff",
                text,
            },
            Block::Text("The whole SQL:".to_owned()),
        ],
        None => vec![Block::Text(format!(
            "Standing approval {id} does not apply, because {mismatch}."
        ))],
    }
}

/// The whole SQL, after what has changed in it since the last revision.
fn sql_blocks(card: &Card) -> Vec<Block> {
    let sql = card.revision.draft.sql.text();
    let mut blocks = Vec::new();
    if let Some(old) = &card.revision.replaces
        && card.revision.draft.lookup.is_none()
        && let Some(text) = changes(old, sql)
    {
        blocks.push(Block::Text("What changed:".to_owned()));
        blocks.push(Block::Code {
            language: "diff",
            text,
        });
        blocks.push(Block::Text("The whole SQL:".to_owned()));
    }
    blocks.push(Block::Code {
        language: "sql",
        text: sql.to_owned(),
    });
    blocks
}

/// How much it touches.
pub(super) fn cost_blocks(draft: &Draft) -> Vec<Block> {
    let facts = draft.sql.facts();
    let estimate = estimate(&draft.estimate);
    let Some(write) = &facts.write else {
        return Vec::from_iter(estimate.map(|estimate| field("Estimate", estimate)));
    };
    let row_cap = format!("rolls back above {}", count(write.max_rows, "row"));
    vec![
        field("Estimate", estimate.unwrap_or_else(|| "none".to_owned())),
        field("Row cap", row_cap),
    ]
}

pub(super) fn warning_blocks(draft: &Draft) -> impl Iterator<Item = Block> {
    let own = draft.sql.facts().summary.as_ref();
    let mut warnings = own
        .filter(|_| draft.lookup.is_none())
        .map(|own| summary::warnings(own, draft))
        .unwrap_or_default();
    warnings.extend(row_security(&draft.estimate.filtered));
    for (table, rows) in &draft.estimate.full_scans {
        let rows = count(*rows, "row");
        warnings.push(format!("This reads all of {table}, about {rows}."));
    }
    warnings.extend(draft.sql.facts().warnings.iter().map(Warning::to_string));
    warnings.extend(draft.rationale.period_outside.clone());
    warnings.extend(draft.rationale.cautions.iter().take(3).cloned());
    warnings.into_iter().map(|text| field("⚠ Warning", text))
}

pub(super) fn field(label: &str, value: String) -> Block {
    Block::Field {
        label: label.to_owned(),
        value,
    }
}

fn estimate(estimate: &Estimate) -> Option<String> {
    let figures = [
        estimate
            .table_rows
            .map(|rows| format!("its tables hold about {}", count(rows, "row"))),
        estimate
            .bytes
            .map(|total| format!("{} processed", bytes(total))),
        estimate.bytes_cap.map(|cap| {
            format!(
                "bytes processed are unknown beforehand, up to the cap of {}",
                bytes(cap)
            )
        }),
    ];
    figures
        .into_iter()
        .flatten()
        .reduce(|all, next| format!("{all}, {next}"))
}

pub(super) fn changes(old: &str, new: &str) -> Option<String> {
    let old = format!("{old}\n");
    let new = format!("{new}\n");
    let diff = TextDiff::from_lines(&old, &new);
    let lines = diff
        .iter_all_changes()
        .filter_map(|change| match change.tag() {
            ChangeTag::Equal => None,
            ChangeTag::Delete => Some(format!("- {}", change.value().trim())),
            ChangeTag::Insert => Some(format!("+ {}", change.value().trim())),
        });
    lines.reduce(|all, next| format!("{all}\n{next}"))
}
