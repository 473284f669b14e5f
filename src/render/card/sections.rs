//! The sections that a card of one query and a plan's card have in common.

use similar::{ChangeTag, TextDiff};

use super::summary;
use crate::ids::TurnId;
use crate::job::approval::{ApprovalMatch, MismatchReason, NearApproval};
use crate::job::post::Card;
use crate::job::proposal::Proposal;
use crate::job::query::{Origin, Query, Rationale, SentTable};
use crate::render::answer::{NO_TABLE, assumption_blocks, of_cells, row_security, warning_block};
use crate::render::{Block, approval, bytes, client, count, field, line};
use crate::sql::guard::{Summary, Write};
use crate::sql::rows::Estimate;

/// Tables with fewer rows than this cost too little to mention.
const NOTABLE_ROWS: u64 = 100_000;

/// What people have asked for. `query` is the card's first.
pub(super) fn question_blocks(card: &Card, query: &Query) -> Vec<Block> {
    let asker = line(&card.asker, 60);
    let question = card.question.clone();
    let mut blocks = match &card.revision.proposal {
        Proposal::StandingApproval { request, .. } => approval::request_blocks(request, &asker),
        _ if let Some(caller) = &card.caller => client::caller_blocks(caller, card),
        _ if query.origin == Origin::Scheduled => {
            vec![field(&format!("Scheduled for {asker}"), question)]
        }
        _ if matches!(query.origin, Origin::Written(_)) => {
            vec![Block::Heading(format!("{asker} asks to run SQL"))]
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
    let mut blocks = summary_without_period(query, summary);
    blocks.extend(summary.and_then(summary::period_block));
    blocks.extend(query.notes.similar_saved.clone().map(Block::Text));
    blocks
}

pub(super) fn summary_without_period(query: &Query, summary: Option<&Summary>) -> Vec<Block> {
    let facts = query.sql.facts();
    let tables = facts.tables.join(", ");
    match summary {
        _ if facts.write.is_some() => vec![field("Tables", tables)],
        _ if tables.is_empty() => vec![field("Reads", format!("no table. {NO_TABLE}"))],
        Some(summary) => summary::blocks(summary, tables),
        None => vec![field("Reads", tables)],
    }
}

/// The model's words stand behind a label, so that they cannot pass for a line of the summary.
pub(super) fn explanation_block(rationale: &Rationale) -> Option<Block> {
    let explanation = line(&rationale.explanation, 400);
    (!explanation.is_empty()).then(|| field("Explanation", explanation))
}

/// How the model has read the question.
pub(super) fn reading_blocks(rationale: &Rationale) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(restated) = &rationale.restated {
        blocks.push(field("Read as", line(restated, 400)));
    }
    blocks.extend(assumption_blocks(&rationale.assumptions));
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
        Some(diff) => vec![
            Block::Text(format!(
                "It is near standing approval {id}, but differs from it:"
            )),
            diff,
            Block::Text("SQL:".to_owned()),
        ],
        None => vec![Block::Text(format!(
            "Standing approval {id} does not apply, because {mismatch}."
        ))],
    }
}

/// Which cells of an attached file the query at this place takes to the database, if any.
pub(super) fn sent_block(card: &Card, place: usize, turn: &TurnId) -> Option<Block> {
    let describe = |table: &SentTable| match &table.columns[..] {
        [] => format!("the number of rows of {}", table.name),
        columns => format!(
            "{} of {} ({})",
            count(table.rows, "row"),
            table.name,
            line(&columns.join(", "), 300)
        ),
    };
    let tables = card.revision.proposal.queries().get(place)?.sent_tables();
    let cells = tables
        .iter()
        .map(describe)
        .reduce(|all, next| format!("{all}; {next}"))?;
    let file = statement_name(card, place, turn);
    Some(field(
        "Sends to the database",
        format!("{cells}. The whole text that runs is in {file}."),
    ))
}

/// The name of the file that holds the whole text of the query at this place.
pub(super) fn statement_name(card: &Card, place: usize, turn: &TurnId) -> String {
    let revision = &card.revision;
    match revision.proposal.plan() {
        Some(_) => format!(
            "query-{turn}-{}-{}.sql",
            revision.number,
            revision.proposal.number_of(place)
        ),
        None => format!("query-{turn}-{}.sql", revision.number),
    }
}

/// How much it touches.
pub(super) fn cost_blocks(query: &Query) -> Vec<Block> {
    let facts = query.sql.facts();
    let estimate = estimate(&query.estimate);
    let row_cap = |write: &Write| format!("rolls back above {}", count(write.max_rows, "row"));
    let blocks = [
        estimate.map(|estimate| field("Estimate", estimate)),
        facts
            .write
            .as_ref()
            .map(|write| field("Row cap", row_cap(write))),
    ];
    blocks.into_iter().flatten().collect()
}

/// The text to approve, with a comment on the limit that the bot has put in.
pub fn marked_sql(sql: &str, query: &Query) -> String {
    match query.sql.facts().row_cap {
        Some(cap) if sql.ends_with(&format!("LIMIT {cap}")) => format!("{sql} -- row cap"),
        Some(cap) => format!("{sql}\n-- {cap} is the row cap"),
        None => sql.to_owned(),
    }
}

pub(super) fn sql_block(sql: &str, query: &Query) -> Block {
    Block::sql(&marked_sql(sql, query))
}

pub(super) fn warning_blocks(
    query: &Query,
    summary: Option<&Summary>,
) -> impl Iterator<Item = Block> {
    warnings(query, summary).into_iter().map(warning_block)
}

pub fn warnings(query: &Query, summary: Option<&Summary>) -> Vec<String> {
    let mut warnings = summary.map_or(Vec::new(), |own| summary::warnings(own, query));
    warnings.extend(row_security(&query.estimate.filtered));
    warnings.extend(of_cells(&query.estimate.caveats));
    for (table, rows) in &query.estimate.full_scans {
        let rows = count(*rows, "row");
        warnings.push(format!("This reads all of {table}, about {rows}."));
    }
    warnings.extend(query.caveats().warnings);
    warnings
}

pub fn estimate(estimate: &Estimate) -> Option<String> {
    let figures = [
        estimate
            .table_rows
            .filter(|rows| *rows >= NOTABLE_ROWS)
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

/// Nothing, if no line differs.
pub(super) fn what_changed(old: &str, new: &str) -> Vec<Block> {
    let labelled = |diff| vec![Block::Text("What changed:".to_owned()), diff];
    changes(old, new).map_or(Vec::new(), labelled)
}

/// The lines that differ, if any do.
fn changes(old: &str, new: &str) -> Option<Block> {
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
    Some(Block::Code {
        language: "diff",
        text: lines.reduce(|all, next| format!("{all}\n{next}"))?,
    })
}
