//! The body of a card that holds several queries: their purposes, what they share, and then each.

use super::editor_block;
use super::sections::{
    cost_blocks, explanation_block, near_approval_blocks, question_blocks, reading_blocks,
    sent_block, sql_block, summary_blocks, values_used, warning_blocks, what_changed,
};
use crate::job::post::{Card, CardStatus};
use crate::job::proposal::Plan;
use crate::job::query::Query;
use crate::job::report::{Claim, Findings};
use crate::render::answer::warning_block;
use crate::render::{Block, RenderContext, Setting, approval, client, field};

/// All of a plan's card but its status and its buttons.
pub(super) fn plan_body(card: &Card, plan: &Plan, context: &RenderContext<'_>) -> Vec<Block> {
    let proposal = &card.revision.proposal;
    let queries = proposal.queries();
    let first = queries.iter().take(1);
    let mut blocks = Vec::from_iter(first.flat_map(|query| question_blocks(card, query)));
    // Results go only to where the question was asked.
    let shows_findings = !matches!(context.setting, Setting::Review { .. });
    blocks.extend(
        plan.found
            .as_ref()
            .filter(|_| shows_findings)
            .map(found_block),
    );
    blocks.extend(purpose_blocks(card));
    if let Some(old) = &card.revision.replaces {
        blocks.extend(queries.first().and_then(|query| editor_block(card, query)));
        blocks.extend(what_changed(old, &proposal.whole_sql()));
    }
    let cautions = plan.rationale.cautions.iter().take(3).cloned();
    blocks.extend(cautions.map(warning_block));

    let facts = Vec::from_iter(queries.iter().map(fact_blocks));
    let is_shared = |block: &&Block| facts.iter().all(|own| own.contains(block));
    blocks.extend(facts.iter().take(1).flatten().filter(is_shared).cloned());
    if shows_findings || plan.found.is_none() {
        blocks.extend(explanation_block(&plan.rationale));
    }
    blocks.extend(reading_blocks(&plan.rationale));
    for (place, query) in queries.iter().enumerate() {
        if queries.len() > 1 {
            blocks.push(heading(proposal.number_of(place), ""));
        }
        blocks.extend(facts[place].iter().filter(|own| !is_shared(own)).cloned());
        blocks.extend(near_approval_blocks(card, place, query));
        blocks.push(sql_block(&query.folded_sql(), query));
        blocks.extend(sent_block(card, place, context.turn));
        if let CardStatus::Allowed(matches) = &card.status
            && let Some(matched) = matches.get(place)
        {
            blocks.extend(values_used(matched));
            blocks.extend(
                (matches.len() > 1).then(|| Block::Line(approval::allowed_beforehand(matched))),
            );
        }
    }
    if plan.earlier_queries > 0 && !matches!(card.status, CardStatus::Allowed(_)) {
        blocks.push(Block::Text(
            "Reject reports what was found so far.".to_owned(),
        ));
    }
    blocks
}

/// A query's number, and its purpose if it has one.
pub fn heading(number: usize, purpose: &str) -> Block {
    Block::Heading(match purpose {
        "" => format!("Query {number}"),
        _ => format!("Query {number}: {purpose}"),
    })
}

fn purpose_blocks(card: &Card) -> Vec<Block> {
    let proposal = &card.revision.proposal;
    let purpose_block = |(place, query): (usize, &Query)| {
        let label = format!("Query {}", proposal.number_of(place));
        match (query.rationale.explanation.as_str(), &card.caller) {
            ("", _) => None,
            (purpose, None) => Some(field(&label, purpose.to_owned())),
            (purpose, Some(_)) => {
                let label = format!("{label}'s title (untrusted text)");
                Some(field(&label, client::quoted(purpose, 200)))
            }
        }
    };
    let queries = proposal.queries().iter().enumerate();
    queries.filter_map(purpose_block).collect()
}

/// What code can tell of one query.
fn fact_blocks(query: &Query) -> Vec<Block> {
    let summary = query.sql.facts().summary.as_ref();
    let mut blocks = Vec::from_iter(warning_blocks(query, summary));
    blocks.extend(summary_blocks(query, summary));
    blocks.extend(cost_blocks(query));
    blocks
}

fn found_block(found: &Findings) -> Block {
    let mut sentences = Vec::from_iter(found.finding.iter().map(Claim::cited));
    sentences.extend(found.partial_period.clone());
    field("Found so far", sentences.join(" "))
}
