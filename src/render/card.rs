//! The card: everything that an approver needs, ahead of the buttons.

use similar::{ChangeTag, TextDiff};

use super::answer::NO_TABLE;
use super::knowledge::{column_list, knowledge_body};
use super::pack::pack;
use super::plan::plan_body;
use super::{Block, Message, Part, RenderContext, Setting, Span, bytes, count, line, row_security};
use super::{approval, client, summary};
use crate::ids::ClientName;
use crate::job::approval::{ApprovalMatch, MismatchReason, NearApproval};
use crate::job::button::{Action, Button, Ticket};
use crate::job::post::{Card, CardStatus, Decision};
use crate::job::proposal::{Origin, Proposal, Query, Rationale};
use crate::sql::catalog::ColumnName;
use crate::sql::guard::{Summary, Warning};
use crate::sql::rows::Estimate;

const LEARN_TIP: &str = "I cannot see how values are stored here, so I may have to guess. Say \
\"learn\" to let me see them, for one approval.";

/// The messages of a card. Only the last has buttons.
pub fn parts(card: &Card, context: &RenderContext<'_>) -> Vec<Part> {
    let revision = &card.revision;
    let proposal = &revision.proposal;
    let ticket = Ticket {
        turn: context.turn.clone(),
        revision: revision.number,
        digest: proposal.digest(),
    };
    let kind = if proposal.is_write() { "WRITE · " } else { "" };
    let client = card.caller.as_ref().map(|caller| &caller.client);
    let mut blocks = Vec::from_iter(origin(client, context));
    match proposal {
        Proposal::Knowledge(knowledge) => blocks.extend(knowledge_body(card, knowledge)),
        _ if let Some(plan) = proposal.plan() => {
            blocks.extend(plan_body(card, plan, context.setting))
        }
        _ => blocks.extend(
            proposal
                .queries()
                .iter()
                .flat_map(|query| body(card, query)),
        ),
    }
    pack(
        blocks,
        tail(&card.status, actions(card), &ticket, kind, context),
        context,
    )
}

fn actions(card: &Card) -> &'static [Action] {
    use Action::{AlwaysAllow, Approve, Edit, Reject, RejectWithReason, Revise};
    let proposal = &card.revision.proposal;
    match proposal {
        Proposal::Queries { .. } if proposal.allowable_query().is_some() => {
            &[Approve, AlwaysAllow, Reject, Edit, Revise, RejectWithReason]
        }
        Proposal::StandingApproval { .. } if proposal.renewal().is_some() => {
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
fn tail(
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
        CardStatus::Allowed(ref matches) => match &matches[..] {
            [only] => (approval::allowed_beforehand(only), &[][..]),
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

/// All of a card of one query but its status and its buttons.
fn body(card: &Card, query: &Query) -> Vec<Block> {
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
        Some(pending) => lookup_block(&pending.columns),
        None => author_block(card, query),
    });
    blocks.extend(reading_blocks(&query.rationale));
    blocks.extend(near_approval_blocks(card, 0, query));
    let replaced = card.revision.replaces.as_ref().filter(|_| lookup.is_none());
    blocks.extend(sql_blocks(query.sql.text(), replaced));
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

/// What people have asked for. `query` is the card's first.
pub(super) fn question_blocks(card: &Card, query: &Query) -> Vec<Block> {
    let asker = line(&card.asker, 60);
    let question = match query.origin {
        Origin::Written(_) => "Run the SQL below.".to_owned(),
        _ => card.question.clone(),
    };
    let mut blocks = match (&card.revision.proposal, &query.identity) {
        (Proposal::StandingApproval { request, .. }, Some(identity)) => {
            approval::request_blocks(request, &identity.template, &asker)
        }
        _ if let Some(caller) = &card.caller => client::caller_blocks(caller, card),
        _ if query.origin == Origin::Scheduled => {
            vec![field(&format!("Scheduled for {asker}"), question)]
        }
        _ => vec![field(&format!("{asker} asks"), question)],
    };
    if let Origin::Revised { by, note } = &query.origin {
        let label = format!("Note from {}", line(&by.name, 60));
        blocks.push(field(&label, note.clone()));
    }
    blocks
}

/// What code can tell of the SQL.
pub(super) fn summary_blocks(query: &Query, summary: Option<&Summary>) -> Vec<Block> {
    let facts = query.sql.facts();
    let tables = facts.tables.join(", ");
    let mut blocks = match summary {
        _ if facts.write.is_some() => vec![field("Tables", tables)],
        _ if tables.is_empty() => vec![field("Reads", format!("no table. {NO_TABLE}"))],
        Some(summary) => summary::blocks(summary, tables),
        None => vec![field("Reads", tables)],
    };
    blocks.extend(query.notes.similar_saved.clone().map(Block::Text));
    blocks
}

fn lookup_block(columns: &[ColumnName]) -> Block {
    let them = match columns {
        [_] => "that column",
        _ => "those columns",
    };
    Block::Text(format!(
        "First I need to see values of {}. They go to the model, and are not posted here. I then \
         draft the query by myself. \"Always allow\" also lets me read all the values of {them} for \
         later questions, with no card.",
        column_list(columns)
    ))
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

pub(super) fn values_used(matched: &ApprovalMatch) -> Option<Block> {
    (!matched.values.is_empty()).then(|| field("Values used", matched.values.join("; ")))
}

/// Why a standing approval for much the same SQL does not spare the click.
pub(super) fn near_approval_blocks(card: &Card, place: usize, query: &Query) -> Vec<Block> {
    let mut near = card.revision.near_approvals.iter();
    let Some(NearApproval {
        id, sql, mismatch, ..
    }) = near.find(|near| near.place == place)
    else {
        return Vec::new();
    };
    match changes(sql, query.sql.text()).filter(|_| *mismatch == MismatchReason::Differs) {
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
fn sql_blocks(sql: &str, replaced: Option<&String>) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(text) = replaced.and_then(|old| changes(old, sql)) {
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
pub(super) fn cost_blocks(query: &Query) -> Vec<Block> {
    let facts = query.sql.facts();
    let estimate = estimate(&query.estimate);
    let Some(write) = &facts.write else {
        return Vec::from_iter(estimate.map(|estimate| field("Estimate", estimate)));
    };
    let row_cap = format!("rolls back above {}", count(write.max_rows, "row"));
    vec![
        field("Estimate", estimate.unwrap_or_else(|| "none".to_owned())),
        field("Row cap", row_cap),
    ]
}

pub(super) fn warning_blocks(
    query: &Query,
    summary: Option<&Summary>,
) -> impl Iterator<Item = Block> {
    let mut warnings = summary.map_or(Vec::new(), |own| summary::warnings(own, query));
    warnings.extend(row_security(&query.estimate.filtered));
    for (table, rows) in &query.estimate.full_scans {
        let rows = count(*rows, "row");
        warnings.push(format!("This reads all of {table}, about {rows}."));
    }
    warnings.extend(query.sql.facts().warnings.iter().map(Warning::to_string));
    warnings.extend(query.notes.period_outside.clone());
    warnings.extend(query.cautions().take(3).cloned());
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
