//! Finds the standing approvals, or else the follow-up grant, that let a proposal run with no click.

use std::borrow::Cow;

use anyhow::Result;
use jiff::Timestamp;

use super::bot::{Bot, bind_old_approvals};
use super::chat::ChatError;
use super::grants;
use super::step::Step;
use super::viewer::Viewer;
use crate::ids::{ApprovalId, ChannelId};
use crate::job::Job;
use crate::job::approval::{
    ApprovalMatch, Matching, MismatchReason, NearApproval, StandingApproval,
};
use crate::job::people::{Actor, Person};
use crate::job::proposal::Proposal;
use crate::job::query::{Query, QueryIdentity};
use crate::job::question::State;
use crate::render::line;
use crate::sql::guard::CheckedSql;
use crate::store::Versions;
use crate::warehouse::Schema;

/// How many approvals of the same text are tried. Each may need a word from the platform.
const MAX_CANDIDATES: usize = 5;

/// Standing approvals come first, as they use up none of a grant's queries.
pub(super) async fn find_matches(step: &Step<'_>, proposal: &Proposal) -> Result<Matching> {
    if !proposal.only_reads_now() {
        return Ok(Matching::default());
    }
    let versions = step.viewer.versions().await?;
    let mut matching = find_approvals(step, proposal, versions).await?;
    if matching.matches.len() < proposal.queries().len() {
        matching.grant = grants::find_match(step, proposal, versions).await?;
    }
    Ok(matching)
}

/// The match for each query, and for one that has none, the approval that came nearest.
async fn find_approvals(
    step: &Step<'_>,
    proposal: &Proposal,
    versions: Versions,
) -> Result<Matching> {
    let viewer = step.viewer;
    let mut matching = Matching::default();
    let (Proposal::Queries { queries, .. }, Some(grantee)) = (proposal, viewer.grantee()) else {
        return Ok(matching);
    };
    let index = viewer.source.allowed(&viewer.bot.store, versions).await?;
    let allowed = index.of(&grantee, &viewer.reader());
    'queries: for (place, query) in queries.iter().enumerate() {
        let Some(QueryIdentity { template, .. }) = &query.identity else {
            continue;
        };
        let mut nearest = None;
        for approval in Vec::from_iter(allowed.matching(template).take(MAX_CANDIDATES)) {
            match match_query(step, approval, query).await? {
                Ok(found) => {
                    matching.matches.push(found);
                    continue 'queries;
                }
                Err(mismatch) => nearest = nearest.or(Some((approval, mismatch))),
            }
        }
        let differs = |approval| (approval, MismatchReason::Differs);
        let nearest = nearest.or_else(|| allowed.nearest_to(&query.sql, template).map(differs));
        matching
            .near
            .extend(nearest.map(|(approval, mismatch)| NearApproval {
                place,
                id: approval.id.clone(),
                sql: approval.query().sql.clone(),
                mismatch,
            }));
    }
    Ok(matching)
}

/// Runs the cards that wait in a channel, and that this new standing approval or grant matches. The
/// step is one of a job on the same database.
pub(super) async fn run_waiting_cards(
    step: &Step<'_>,
    new: &ApprovalId,
    channel: &ChannelId,
) -> Result<()> {
    let Viewer { bot, turn, .. } = step.viewer;
    let database = &turn.database;
    let Some(platform) = turn.thread.platform() else {
        return Ok(());
    };
    for (id, address) in bot.store.waiting_turns(platform).await? {
        let Some(question) = bot.store.question(&id).await? else {
            continue;
        };
        let turn = &question.turn;
        let (State::Awaiting { revision, .. }, Some(ticket)) =
            (question.state(), question.ticket())
        else {
            continue;
        };
        if turn.database != *database || turn.approval_channel().as_ref() != Some(channel) {
            continue;
        }
        let viewer = Viewer {
            turn,
            address: &address,
            ..step.viewer
        };
        let matching = find_matches(&step.seen_by(viewer), &revision.proposal).await?;
        let of_approvals = matching.matches.iter().map(|own| &own.id);
        let of_grant = matching.grant.iter().flatten().map(|own| &own.id);
        if of_approvals.chain(of_grant).any(|id| id == new) {
            let allow = move |job: &Job, now_ms| job.allow(&ticket, matching, now_ms);
            bot.wake_after_act(&bot.store.change_job(turn, allow).await?);
        }
    }
    Ok(())
}

/// Whether the approval matches a query of the step's turn, as its giver stands now.
pub(super) async fn match_query(
    step: &Step<'_>,
    approval: &StandingApproval,
    query: &Query,
) -> Result<Result<ApprovalMatch, MismatchReason>> {
    let viewer = step.viewer;
    let approval = bound(viewer.bot, approval).await?;
    let giver = giver_of(step, &approval.by, &approval.channel).await;
    let now_ms = Timestamp::now().as_millisecond();
    Ok(giver.and_then(|giver| {
        approval.match_query(viewer.turn, query, giver.as_ref(), viewer.rules(), now_ms)
    }))
}

/// Why the approval would match nobody's query at present. Says nothing while the database is down.
pub(super) async fn why_not_in_force(
    step: &Step<'_>,
    approval: &StandingApproval,
) -> Option<MismatchReason> {
    let viewer = step.viewer;
    let schema = viewer.schema().await.ok()?;
    let approval = bound(viewer.bot, approval).await.ok()?;
    let sql = schema.check(&approval.query().sql).await.ok();
    let identity = sql.and_then(|sql| identity_of(&sql, &schema).ok());
    let giver = giver_of(step, &approval.by, &approval.channel).await.ok()?;
    let target = viewer.source.database.target();
    let now_ms = Timestamp::now().as_millisecond();
    approval
        .require_in_force(
            identity.as_ref(),
            target,
            giver.as_ref(),
            viewer.rules(),
            now_ms,
        )
        .err()
}

/// What a standing approval would know checked SQL by.
///
/// # Errors
/// Gives a sentence on why it can have none.
pub(super) fn identity_of(sql: &CheckedSql, schema: &Schema) -> Result<QueryIdentity, String> {
    let template = schema.guard.template(sql);
    let template = template.ok_or("A write needs its own click each time.")?;
    let reads = schema.guard.basis(sql).map_err(|name| {
        format!(
            "My login is not shown what {} is made of, so I could not tell if that changed.",
            line(&name, 100)
        )
    })?;
    Ok(QueryIdentity {
        template,
        reads: Some(reads),
        released_basis: None,
    })
}

/// Gives `None` for someone who has left.
pub(super) async fn giver_of(
    step: &Step<'_>,
    giver: &Person,
    channel: &ChannelId,
) -> Result<Option<Actor>, MismatchReason> {
    let listed = &step.viewer.rules().approvers;
    match step.chat.verify_person(giver, channel, listed).await {
        Ok(giver) => Ok(giver),
        Err(ChatError::Refused(_)) => Ok(None),
        Err(_) => Err(MismatchReason::GiverIsUnknown),
    }
}

/// The approval, bound to all that it reads. The one in hand may be older than that binding, or may
/// have been given since the start, on a card that was posted before the upgrade.
async fn bound<'a>(bot: &Bot, approval: &'a StandingApproval) -> Result<Cow<'a, StandingApproval>> {
    let source = bot.sources.get(&approval.database);
    let Some(source) = source.filter(|_| approval.query().identity.released_basis.is_some()) else {
        return Ok(Cow::Borrowed(approval));
    };
    bind_old_approvals(&bot.store, &source.database).await?;
    let stored = bot.store.approval(&approval.id).await?;
    Ok(stored.map_or(Cow::Borrowed(approval), |own| {
        Cow::Owned(own.approval().clone())
    }))
}
