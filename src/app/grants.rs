//! Finds the follow-up grant that lets a proposal run with no click.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::approvals::giver_of;
use super::step::Step;
use super::viewer::Viewer;
use crate::job::approval::MismatchReason;
use crate::job::grant::{
    Circumstances, Grant, GrantMatch, GrantMismatch, HeldGrant, Holder, NearGrant,
};
use crate::job::people::Actor;
use crate::job::proposal::Proposal;
use crate::job::query::Query;
use crate::store::Versions;
use crate::system::runtime::offload;
use crate::warehouse::Schema;

/// Returns `None` if the asker has no grant, or the proposal is of a kind that none is for.
pub(super) async fn find_match(
    step: &Step<'_>,
    proposal: &Proposal,
    versions: Versions,
) -> Result<Option<Result<GrantMatch, NearGrant>>> {
    let viewer = step.viewer;
    // An agent's grant is for rows that go to the agent, and a look-up's values do not.
    let is_agents_lookup =
        viewer.turn.call().is_some() && matches!(proposal, Proposal::Lookup { .. });
    if !versions.has_grants || !proposal.only_reads_now() || is_agents_lookup {
        return Ok(None);
    }
    let Some(held) = held_by(viewer).await? else {
        return Ok(None);
    };
    let id = held.grant.id.clone();
    let matched = match current_giver(step, &held.grant).await {
        Ok(giver) => {
            let schema = viewer.schema().await?;
            let bot = viewer.bot.clone();
            let turn = viewer.turn.clone();
            let proposal = proposal.clone();
            let judge = move || {
                let now = Circumstances {
                    giver: giver.as_ref(),
                    rules: bot.rules(&turn.database),
                    now_ms: Timestamp::now().as_millisecond(),
                };
                held.match_proposal(&turn, &proposal, &schema.guard, now)
            };
            offload(judge).await
        }
        Err(reason) => Err(GrantMismatch::NotInForce(reason)),
    };
    Ok(Some(matched.map_err(|mismatch| NearGrant { id, mismatch })))
}

/// The asker's grant, if a query could run under it now.
pub(super) async fn in_force(step: &Step<'_>, versions: Versions) -> Result<Option<HeldGrant>> {
    if !versions.has_grants {
        return Ok(None);
    }
    let Some(held) = held_by(step.viewer).await? else {
        return Ok(None);
    };
    let is_in_force = held.queries_left > 0 && require_in_force(step, &held.grant).await.is_ok();
    Ok(is_in_force.then_some(held))
}

/// The grant that matched at the draft, if it still covers this query under the schema of its run.
pub(super) async fn still_covering(
    step: &Step<'_>,
    matched: &GrantMatch,
    query: &Query,
    schema: &Arc<Schema>,
) -> Result<Result<Grant, MismatchReason>> {
    let held = held_by(step.viewer).await?;
    let Some(held) = held.filter(|held| held.grant.id == matched.id) else {
        return Ok(Err(MismatchReason::Revoked));
    };
    if let Err(reason) = require_in_force(step, &held.grant).await {
        return Ok(Err(reason));
    } else if held.queries_left == 0 {
        return Ok(Err(MismatchReason::UsedUp));
    } else if Timestamp::now().as_millisecond() >= matched.ends_ms {
        // It has been widened since, but the run would name its earlier giver.
        return Ok(Err(MismatchReason::Ended));
    }
    let query = query.clone();
    let schema = schema.clone();
    let judge = move || match held.grant.require_covered(&query, &schema.guard) {
        Ok(()) => Ok(held.grant),
        Err(GrantMismatch::NotInForce(reason)) => Err(reason),
        Err(_) => Err(MismatchReason::Redefined),
    };
    Ok(offload(judge).await)
}

async fn held_by(viewer: Viewer<'_>) -> Result<Option<HeldGrant>> {
    match Holder::of(viewer.turn) {
        Some(holder) => viewer.bot.store.grant_of(&holder).await,
        None => Ok(None),
    }
}

pub(super) async fn require_in_force(step: &Step<'_>, grant: &Grant) -> Result<(), MismatchReason> {
    let giver = current_giver(step, grant).await?;
    grant.require_in_force(Circumstances {
        giver: giver.as_ref(),
        rules: step.viewer.rules(),
        now_ms: Timestamp::now().as_millisecond(),
    })
}

async fn current_giver(step: &Step<'_>, grant: &Grant) -> Result<Option<Actor>, MismatchReason> {
    giver_of(step, &grant.by, &grant.holder.channel).await
}
