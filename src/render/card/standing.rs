//! The body of a card that asks for a schedule, or for the renewal of a standing approval.

use super::sections::{
    cost_blocks, question_blocks, reading_blocks, sql_block, summary_blocks,
    summary_without_period, warning_blocks, what_changed,
};
use super::{author_block, heading};
use crate::job::approval::ApprovalRequest;
use crate::job::post::Card;
use crate::job::query::Query;
use crate::render::Block;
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
        blocks.extend(author_block(card, first));
        blocks.extend(reading_blocks(&first.rationale));
    }
    let running = request.renewal.as_ref().and_then(|own| own.before.as_ref());
    let replaced = running
        .map(|own| &own.sql)
        .or(card.revision.replaces.as_ref());
    let whole_sql = card.revision.proposal.whole_sql();
    blocks.extend(
        replaced
            .iter()
            .flat_map(|old| what_changed(old, &whole_sql)),
    );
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
        blocks.push(sql_block(&allowed.sql, query));
        blocks.extend(cost_blocks(query));
    }
    blocks
}
