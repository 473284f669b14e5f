//! The body of a card that a follow-up grant covers. Nobody has to decide it, so it has only the SQL,
//! what that is for where the question does not say, and the warnings.

use super::heading;
use super::sections::{sql_block, warning_blocks};
use crate::job::post::Card;
use crate::job::proposal::Proposal;
use crate::render::answer::warning_block;
use crate::render::knowledge::column_list;
use crate::render::{Block, client, field};

pub(super) fn granted_body(card: &Card) -> Vec<Block> {
    let proposal = &card.revision.proposal;
    let mut blocks = Vec::new();
    if let Some(plan) = proposal.plan() {
        let cautions = plan.rationale.cautions.iter().take(3);
        blocks.extend(cautions.cloned().map(warning_block));
    }
    for (place, query) in proposal.queries().iter().enumerate() {
        let purpose = &query.rationale.explanation;
        blocks.extend(match proposal {
            Proposal::Check(_) if purpose.is_empty() => Some(Block::Heading("Check".to_owned())),
            Proposal::Check(_) => Some(field("Check", purpose.clone())),
            Proposal::Lookup { pending, .. } => {
                Some(field("Looking up", column_list(&pending.columns)))
            }
            _ if proposal.plan().is_none() => None,
            _ if card.caller.is_some() && !purpose.is_empty() => {
                let title = client::quoted(purpose, 200);
                Some(heading(proposal.number_of(place), &title))
            }
            _ => Some(heading(proposal.number_of(place), purpose)),
        });
        blocks.extend(warning_blocks(query, query.sql.facts().summary.as_ref()));
        blocks.push(sql_block(query.sql.text(), query));
    }
    blocks
}
