//! The commands that list, renew and revoke allowances. None of them needs a model.

use anyhow::Result;
use jiff::Timestamp;

use super::checker::Checker;
use super::keeper::{sql_on, zone_of};
use super::step::Step;
use crate::agent::{DataSource, Grantee};
use crate::app::bot::{identity_of, upcoming};
use crate::ids::ApprovalId;
use crate::job::approval::{
    ApprovalRequest, MismatchReason, Renewal, SCHEDULE_DAYS, STANDING_DAYS, StandingApproval,
};
use crate::job::people::Actor;
use crate::job::post::Notice;
use crate::job::{ActRefusal, Progress, Revocation};
use crate::render::{self, ApprovalEntry};
use crate::store::ApprovalKind;

/// How many standing approvals one list holds. A list of schedules holds all that a channel can
/// have.
const LISTED: u32 = 30;

impl Step {
    pub(super) async fn list_approvals(
        &self,
        kind: ApprovalKind,
        source: &DataSource,
    ) -> Result<Progress> {
        let Some(channel) = self.turn.approval_channel() else {
            return Ok(declined(
                "Standing approvals and schedules belong to a channel, so ask there.",
            ));
        };
        let store = &self.bot.store;
        let database = &self.turn.database;
        let most = if kind == ApprovalKind::Standing {
            LISTED
        } else {
            u32::MAX
        };
        let mut entries = Vec::new();
        let (listed, all) = store
            .approvals_in(&channel, &self.reader(), database, kind, most)
            .await?;
        for stored in listed {
            let approval = stored.approval().clone();
            let watch = store
                .turn(&approval.id.keeper())
                .await?
                .and_then(|keeper| keeper.watch);
            let mismatch = match kind {
                ApprovalKind::Standing => self.mismatch_of(&approval, source).await,
                ApprovalKind::Schedule => None,
            };
            entries.push(ApprovalEntry {
                zone: zone_of(&approval),
                is_held: self.bot.rules(database).preview,
                approval,
                uses: stored.uses.unsigned_abs(),
                used_ms: stored.used_ms,
                mismatch,
                watch,
            });
        }
        let noun = if kind == ApprovalKind::Standing {
            "standing approval"
        } else {
            "schedule"
        };
        Ok(Progress::Replied(Notice::Reply(render::approval_list(
            &entries, all, noun,
        ))))
    }

    /// Says nothing while the database is down.
    async fn mismatch_of(
        &self,
        approval: &StandingApproval,
        source: &DataSource,
    ) -> Option<MismatchReason> {
        let schema = source.database.schema().await.ok()?;
        let approval = self.bot.bound_approval(approval).await.ok()?;
        let sql = schema.check(&approval.sql).await.ok();
        let identity = sql.and_then(|sql| identity_of(&sql, &schema).ok());
        let giver = self.giver_of(&approval).await.ok()?;
        let rules = self.bot.rules(&approval.database);
        let now_ms = Timestamp::now().as_millisecond();
        approval
            .require_in_force(
                identity.as_ref(),
                source.database.target(),
                giver.as_ref(),
                &rules,
                now_ms,
            )
            .err()
    }

    /// An approver may end any of the database's, and anyone one that they gave or asked for.
    pub(super) async fn revoke(
        &self,
        id: &ApprovalId,
        by: &Actor,
        source: &DataSource,
    ) -> Result<Progress> {
        let is_approver = self.bot.rules(&self.turn.database).is_approver(by);
        let stored = self.bot.store.approval(id).await?;
        let Some(stored) = stored.filter(|stored| stored.approval().database == self.turn.database)
        else {
            let facts = self.facts_here().await?;
            if is_approver && facts.iter().any(|entry| entry.id == id.as_str()) {
                return self.forget(id.as_str(), source).await;
            }
            return Ok(unknown(id));
        };
        let StandingApproval {
            owner, by: giver, ..
        } = stored.approval();
        Ok(
            if is_approver || [&owner.id, &giver.id].contains(&&by.person.id) {
                Progress::Revoked(self.revocation(stored.approval(), source).await?)
            } else if by.has_unknown_groups {
                declined(&ActRefusal::GroupsUnknown.to_string())
            } else {
                declined("Only an approver, or whoever asked for that, can revoke it.")
            },
        )
    }

    async fn revocation(
        &self,
        revoked: &StandingApproval,
        source: &DataSource,
    ) -> Result<Revocation> {
        let index = source
            .allowed(&self.bot.store, self.versions().await?)
            .await?;
        let allowed = index.of(&Grantee::of(revoked), &self.reader());
        let alike = allowed
            .matching(&revoked.identity.template)
            .filter(|_| revoked.schedule.is_none());
        let ids = alike.map(|other| other.id.clone());
        Ok(Revocation {
            id: revoked.id.clone(),
            twins: ids.filter(|id| *id != revoked.id).collect(),
        })
    }

    /// A card for the same text and the same terms, under today's catalog.
    pub(super) async fn renew(
        &self,
        id: &ApprovalId,
        days: Option<u32>,
        checker: &Checker<'_>,
    ) -> Result<Progress> {
        let stored = self.bot.store.approval(id).await?;
        let is_here = |old: &&StandingApproval| {
            old.database == self.turn.database
                && self.turn.approval_channel().as_ref() == Some(&old.channel)
        };
        let Some(old) = stored
            .as_ref()
            .filter(|stored| stored.is_seen_by(&self.reader()))
            .map(|stored| stored.approval())
            .filter(is_here)
        else {
            return Ok(unknown(id));
        };
        let sql = sql_on(
            Timestamp::now().as_millisecond(),
            old,
            &checker.schema.guard,
        )?;
        let mut draft = match checker.check_own(&sql).await {
            Progress::Drafted(draft) => draft,
            failure => return Ok(failure),
        };
        match identity_of(&draft.sql, &checker.schema) {
            Ok(identity) => draft.identity = Some(identity),
            Err(reason) => return Ok(declined(&reason)),
        }
        let schedule = old.schedule.clone();
        draft.grant = Some(ApprovalRequest {
            question: old.question.clone(),
            free: old.free.clone(),
            days: days.unwrap_or(if schedule.is_some() {
                SCHEDULE_DAYS
            } else {
                STANDING_DAYS
            }),
            upcoming: schedule
                .iter()
                .flat_map(|own| upcoming(own, &zone_of(old)))
                .collect(),
            schedule,
            renewal: Some(Box::new(Renewal {
                id: id.clone(),
                owner: old.owner.clone(),
                author: old.author.clone(),
                client: old.client.clone(),
            })),
        });
        Ok(Progress::Drafted(draft))
    }
}

fn unknown(id: &ApprovalId) -> Progress {
    declined(&format!(
        "I have no standing approval or schedule {id} here. Say \"allowed\" or \"schedules\" to \
         list them."
    ))
}

fn declined(reason: &str) -> Progress {
    Progress::Replied(Notice::Declined(reason.to_owned()))
}
