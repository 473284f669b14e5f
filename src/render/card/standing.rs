//! The body of a card that asks for a schedule, or for the renewal of a standing approval.

use super::sections::{
    changes, cost_blocks, question_blocks, reading_blocks, summary_blocks, summary_without_period,
    warning_blocks,
};
use super::{author_block, heading};
use crate::job::approval::ApprovalRequest;
use crate::job::post::Card;
use crate::job::query::Query;
use crate::render::{Block, field};
use crate::sql::moving;

/// Its SQL is the text that is approved, with any moving dates as they were written.
pub(super) fn approval_body(
    card: &Card,
    queries: &[Query],
    request: &ApprovalRequest,
) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(first) = queries.first() {
        blocks.extend(question_blocks(card, first));
        blocks.push(author_block(card, first));
        blocks.extend(reading_blocks(&first.rationale));
    }
    let running = request.renewal.as_ref().and_then(|own| own.before.as_ref());
    let replaced = running
        .map(|own| &own.sql)
        .or(card.revision.replaces.as_ref());
    let whole_sql = card.revision.proposal.whole_sql();
    if let Some(diff) = replaced.and_then(|old| changes(old, &whole_sql)) {
        blocks.push(Block::Text("What changed:".to_owned()));
        blocks.push(diff);
    }
    for (number, (query, allowed)) in (1..).zip(queries.iter().zip(&request.queries)) {
        if queries.len() > 1 {
            blocks.push(heading(number, &allowed.title));
        }
        let summary = query.sql.facts().summary.as_ref();
        blocks.extend(warning_blocks(query, summary));
        // Periods that move have been given above, for the runs to come.
        blocks.extend(match moving::has_dates(&allowed.sql) {
            true => summary_without_period(query, summary),
            false => summary_blocks(query, summary),
        });
        blocks.push(Block::sql(&allowed.sql));
        blocks.extend(cost_blocks(query));
    }
    blocks.push(field("Database", card.database.clone()));
    blocks
}
