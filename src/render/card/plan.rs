//! The body of a card that holds several queries. Each is shown as it would be alone.

use super::sections::{
    changes, cost_blocks, explanation_block, near_approval_blocks, question_blocks, reading_blocks,
    sent_block, summary_blocks, values_used, warning_blocks,
};
use crate::job::post::{Card, CardStatus};
use crate::job::proposal::Plan;
use crate::job::query::Origin;
use crate::job::report::Claim;
use crate::render::{Block, RenderContext, Setting, approval, client, field, line};

/// All of a plan's card but its status and its buttons.
pub(super) fn plan_body(card: &Card, plan: &Plan, context: &RenderContext<'_>) -> Vec<Block> {
    let proposal = &card.revision.proposal;
    let first = proposal.queries().iter().take(1);
    let mut blocks = Vec::from_iter(first.flat_map(|query| question_blocks(card, query)));
    // Results go only to where the question was asked.
    if !matches!(context.setting, Setting::Review { .. }) || plan.found.is_none() {
        blocks.extend(reason_blocks(plan));
    }
    if proposal
        .queries()
        .iter()
        .any(|own| own.origin != Origin::Scheduled)
    {
        blocks.push(Block::Text(scope(card, plan)));
    }
    blocks.extend(reading_blocks(&plan.rationale));
    let cautions = plan.rationale.cautions.iter().take(3).cloned();
    blocks.extend(cautions.map(|caution| field("⚠ Warning", caution)));
    if let Some(old) = &card.revision.replaces
        && let Some(diff) = changes(old, &proposal.whole_sql())
    {
        blocks.push(Block::Text("What changed:".to_owned()));
        blocks.push(diff);
    }
    for (place, query) in proposal.queries().iter().enumerate() {
        let number = proposal.number_of(place);
        let purpose = &query.rationale.explanation;
        if card.caller.is_some() && !purpose.is_empty() {
            blocks.push(heading(number, ""));
            blocks.push(field(
                "Its title (untrusted text)",
                client::quoted(purpose, 200),
            ));
        } else {
            blocks.push(heading(number, purpose));
        }
        let summary = query.sql.facts().summary.as_ref();
        blocks.extend(warning_blocks(query, summary));
        blocks.extend(summary_blocks(query, summary));
        blocks.extend(cost_blocks(query));
        blocks.extend(near_approval_blocks(card, place, query));
        blocks.push(Block::sql(&query.folded_sql()));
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
    blocks.push(field("Database", card.database.clone()));
    blocks
}

/// A query's number, and its purpose if it has one.
pub fn heading(number: usize, purpose: &str) -> Block {
    Block::Heading(match purpose {
        "" => format!("Query {number}"),
        _ => format!("Query {number}: {purpose}"),
    })
}

/// What has been found so far, and what the model says of the plan.
fn reason_blocks(plan: &Plan) -> Vec<Block> {
    let Some(found) = &plan.found else {
        return vec![explanation_block(&plan.rationale)];
    };
    let mut sentences = Vec::from_iter(found.finding.iter().map(Claim::cited));
    sentences.extend(found.partial_period.clone());
    vec![
        field("Found so far", sentences.join(" ")),
        field("Why more", line(&plan.rationale.explanation, 400)),
    ]
}

/// What a decision on the card is about.
fn scope(card: &Card, plan: &Plan) -> String {
    let queries = card.revision.proposal.queries();
    let what = match (queries.len(), plan.earlier_queries) {
        (1, 0) => "This plan has one query.".to_owned(),
        (1, _) => "This plan has one further query.".to_owned(),
        (count, 0) => format!("This plan has {count} queries."),
        (count, _) => format!("This plan has {count} further queries."),
    };
    let edit = match queries.first().map(|query| &query.origin) {
        Some(Origin::Edited(by) | Origin::Written(by)) if card.revision.replaces.is_some() => {
            format!(" {} edited it.", line(&by.name, 60))
        }
        _ => String::new(),
    };
    let decision = match (&card.status, plan.earlier_queries) {
        (CardStatus::Allowed(_), _) => "",
        (_, 0) => " One approval covers exactly the SQL below.",
        (_, _) => " Rejecting it ends with a report of what was found so far.",
    };
    format!("{what}{edit}{decision}")
}
