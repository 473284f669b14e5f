//! Finds the allowance that covers a draft, and makes sure of it again just before the run.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::step::Step;
use crate::agent::{AllowedIndex, DataSource};
use crate::app::bot::identity_of;
use crate::app::chat::ChatError;

use crate::job::approval::{ApprovalMatch, MismatchReason, StandingApproval};
use crate::job::people::Actor;
use crate::job::post::Notice;
use crate::job::{Approved, Draft, NearApproval, Progress, Turn};
use crate::warehouse::{Admission, Schema};

/// How many allowances for the same text are tried. Each may need a word from the platform.
const MAX_CANDIDATES: usize = 5;

impl Step {
    /// What follows from a draft: a run at once, or its card. A plan needs a card unless every one
    /// of its queries is covered.
    pub(super) async fn settle_draft(
        &self,
        draft: Box<Draft>,
        source: &DataSource,
        schema: &Arc<Schema>,
    ) -> Result<Progress> {
        let versions = self.versions().await?;
        let index = source.allowed(&self.bot.store, versions).await?;
        let (mut queries, plan) = draft.into_queries();
        let mut covers = Vec::new();
        for query in &mut queries {
            let prepared = self.bot.prepare_to_allow(&self.turn, query, schema);
            if let Err(reason) = prepared.await? {
                return Ok(Progress::Replied(Notice::Declined(reason)));
            }
            self.note_similar_saved(query, source, schema, versions)
                .await?;
            covers.push(self.find_cover(query, &index).await?);
        }
        let draft = match plan {
            Some(plan) => Draft::of_plan(queries, plan),
            None => queries.pop(),
        };
        let draft = Box::new(draft.context("a draft has no query")?);
        Ok(match covers.into_iter().collect() {
            Some(covers) => Progress::Covered { draft, covers },
            None => Progress::Drafted(draft),
        })
    }

    /// The cover for one query. Where there is none, the query notes the allowance that came
    /// nearest.
    async fn find_cover(
        &self,
        draft: &mut Draft,
        index: &AllowedIndex,
    ) -> Result<Option<ApprovalMatch>> {
        let identity = draft.identity.as_ref().filter(|_| draft.grant.is_none());
        let Some((grantee, identity)) = self.grantee().zip(identity) else {
            return Ok(None);
        };
        let allowed = index.of(&grantee, &self.reader());
        let mut nearest = None;
        for approval in Vec::from_iter(allowed.matching(&identity.template).take(MAX_CANDIDATES)) {
            let bound = self.bot.bound_approval(approval).await?;
            match self.cover(&bound, draft).await {
                Ok(cover) => return Ok(Some(cover)),
                Err(mismatch) => nearest = nearest.or(Some((approval, mismatch))),
            }
        }
        let nearest = nearest.or_else(|| {
            Some((
                allowed.nearest_to(&draft.sql, &identity.template)?,
                MismatchReason::Differs,
            ))
        });
        draft.rationale.near_approval = nearest.map(|(approval, mismatch)| {
            Box::new(NearApproval {
                id: approval.id.clone(),
                sql: approval.sql.clone(),
                mismatch,
            })
        });
        Ok(None)
    }

    /// Whether the allowance covers a draft of this turn, as its giver stands now.
    pub(super) async fn cover(
        &self,
        approval: &StandingApproval,
        draft: &Draft,
    ) -> Result<ApprovalMatch, MismatchReason> {
        let giver = self.giver_of(approval).await?;
        let rules = self.bot.rules(&self.turn.database);
        approval.cover(
            &self.turn,
            draft,
            giver.as_ref(),
            &rules,
            Timestamp::now().as_millisecond(),
        )
    }

    /// Gives `None` for someone who has left.
    pub(super) async fn giver_of(
        &self,
        approval: &StandingApproval,
    ) -> Result<Option<Actor>, MismatchReason> {
        let listed = self.bot.rules(&self.turn.database).approvers;
        match self
            .chat
            .verify_person(&approval.by, &approval.channel, &listed)
            .await
        {
            Ok(giver) => Ok(giver),
            Err(ChatError::Refused(_)) => Ok(None),
            Err(_) => Err(MismatchReason::GiverIsUnknown),
        }
    }

    /// The turn once the query at this place may run, or why it may not. A click needs nothing
    /// further.
    pub(super) async fn confirm(
        &self,
        approved: &Approved,
        place: usize,
        admission: &Admission,
    ) -> Result<Result<Turn, MismatchReason>> {
        let Some(ApprovalMatch { id, .. }) = approved.cover(place) else {
            return Ok(Ok(self.turn.clone()));
        };
        let Some(stored) = self.bot.store.approval(id).await? else {
            return Ok(Err(MismatchReason::Revoked));
        };
        let query = approved.revision.draft.queries().nth(place);
        let mut draft = query.context("a cover has no query")?.clone();
        draft.identity = identity_of(&admission.sql, &admission.schema).ok();
        if let Err(mismatch) = self
            .cover(&*self.bot.bound_approval(stored.approval()).await?, &draft)
            .await
        {
            return Ok(Err(mismatch));
        }
        let run = self.turn.run_key(&approved.revision, place);
        let confirmed = self
            .bot
            .store
            .use_approval(&self.lease, self.turn.position(), id, run)
            .await;
        self.bot.wakers.wake(&self.turn.thread);
        Ok(confirmed
            .context("cannot start a run under its allowance")?
            .ok_or(MismatchReason::Revoked))
    }
}
