//! `allowed`, `schedules` and `revoke`.

use anyhow::Result;

use super::knowledge::forget;
use crate::agent::{self, Grantee};
use crate::app::approvals::why_not_in_force;
use crate::app::grants;
use crate::app::schedule::zone_of;
use crate::app::step::Step;
use crate::app::viewer::Viewer;
use crate::ids::{ApprovalId, ChannelId};
use crate::job::Job;
use crate::job::approval::{MismatchReason, Revocation, StandingApproval};
use crate::job::command::CommandResult;
use crate::job::grant::{HeldGrant, Scope};
use crate::job::notice::{ListEntry, Notice};
use crate::job::people::Actor;
use crate::job::refusal::ActRefusal;
use crate::render::{self, ApprovalEntry};
use crate::store::{ApprovalKind, StoredApproval};

/// How many standing approvals one list holds. A list of schedules holds all that a channel can
/// have.
const LISTED: u32 = 30;

/// If some entries have any of the words in `about`, only those with the most are listed.
pub async fn list(step: &Step<'_>, kind: ApprovalKind, about: &str) -> Result<Notice> {
    let viewer = step.viewer;
    let Some(channel) = viewer.turn.approval_channel() else {
        let reason = "Standing approvals and schedules belong to a channel, so ask there.";
        return Ok(Notice::Declined(reason.to_owned()));
    };
    let (noun, most) = match kind {
        ApprovalKind::Standing => ("standing approval", LISTED),
        ApprovalKind::Schedule => ("schedule", u32::MAX),
    };
    let store = &viewer.bot.store;
    let (mut listed, mut all) = store
        .approvals_in(
            &channel,
            &viewer.reader(),
            &viewer.turn.database,
            kind,
            most,
        )
        .await?;
    let wanted = agent::words(about);
    let shared_words = |stored: &StoredApproval| {
        let own = agent::words(&stored.approval().question);
        wanted.iter().filter(|word| own.contains(word)).count()
    };
    let most = listed.iter().map(shared_words).max().unwrap_or(0);
    if most > 0 {
        listed.retain(|stored| shared_words(stored) == most);
        all = listed.len() as u64;
    }
    let mut entries = Vec::new();
    for stored in listed {
        let approval = stored.approval().clone();
        entries.push(ApprovalEntry {
            mismatch: match kind {
                ApprovalKind::Standing => why_not_in_force(step, &approval).await,
                ApprovalKind::Schedule => None,
            },
            job: store
                .job(&approval.id.job_id())
                .await?
                .and_then(Job::into_schedule),
            zone: zone_of(&approval),
            is_held: viewer.rules().preview,
            approval,
            uses: stored.uses.unsigned_abs(),
            used_ms: stored.used_ms,
        });
    }
    let mut list = render::approval_list(&entries, all, noun);
    list.is_a_match = most > 0;
    if kind == ApprovalKind::Standing && !list.is_a_match {
        let grants = grants_here(step, &channel).await?;
        if !grants.is_empty() {
            list.heading.clear();
        }
        list.entries.splice(..0, grants);
    }
    Ok(Notice::Approvals(list))
}

/// The follow-up grants of this thread, and those of the channel's agents.
async fn grants_here(step: &Step<'_>, channel: &ChannelId) -> Result<Vec<ListEntry>> {
    let viewer = step.viewer;
    let live = viewer.bot.store.live_grants(&viewer.turn.database).await?;
    let is_here = |held: &HeldGrant| match &held.grant.holder.scope {
        Scope::Thread(thread) => *thread == viewer.turn.thread,
        Scope::Client(_) => held.grant.holder.channel == *channel,
    };
    let mut here = Vec::new();
    for held in live.into_iter().filter(is_here) {
        match grants::require_in_force(step, &held.grant).await {
            Ok(()) | Err(MismatchReason::GiverIsUnknown) => here.push(held),
            Err(_) => {}
        }
    }
    // While the database is down its catalog cannot be read, and nothing counts as newly hidden.
    if !here.is_empty()
        && let Ok(schema) = viewer.schema().await
    {
        for held in &mut here {
            held.grant.columns = held.grant.columns.within(&schema.visible);
        }
    }
    Ok(here.iter().map(render::grant::list_entry).collect())
}

/// An approver may end any of the database's, and anyone one that they gave or asked for.
pub async fn revoke(viewer: Viewer<'_>, id: &ApprovalId, by: &Actor) -> Result<CommandResult> {
    let is_approver = viewer.rules().is_approver(by);
    let stored = viewer.bot.store.approval(id).await?;
    let approval = stored.as_ref().map(|stored| stored.approval());
    let Some(approval) = approval.filter(|own| own.database == viewer.turn.database) else {
        if is_approver
            && viewer
                .facts()
                .await?
                .iter()
                .any(|own| own.id == id.as_str())
        {
            return forget(viewer, id.as_str()).await;
        }
        return Ok(CommandResult::Reply(render::no_such_approval(id)));
    };
    if is_approver || [&approval.owner.id, &approval.by.id].contains(&&by.person.id) {
        revocation(viewer, approval)
            .await
            .map(CommandResult::Revoke)
    } else if by.has_unknown_groups {
        Ok(declined(&ActRefusal::GroupsUnknown.to_string()))
    } else {
        Ok(declined(
            "Only an approver, or whoever asked for that, can revoke it.",
        ))
    }
}

async fn revocation(viewer: Viewer<'_>, revoked: &StandingApproval) -> Result<Revocation> {
    let versions = viewer.versions().await?;
    let index = viewer.source.allowed(&viewer.bot.store, versions).await?;
    let allowed = index.of(&Grantee::of(revoked), &viewer.reader());
    let alike = allowed.matching(&revoked.query().identity.template);
    let twins = alike.filter(|other| revoked.schedule.is_none() && other.id != revoked.id);
    Ok(Revocation {
        id: revoked.id.clone(),
        twins: twins.map(|other| other.id.clone()).collect(),
    })
}

fn declined(reason: &str) -> CommandResult {
    CommandResult::Reply(Notice::Declined(reason.to_owned()))
}
