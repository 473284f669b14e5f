//! Finds the allowance that covers a draft, and makes sure of it again just before the run.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::step::Step;
use crate::agent::{AllowedIndex, DataSource};
use crate::bot::identity_of;
use crate::chat::ChatError;

use crate::turn::allowance::{Allowance, Cover, Lapse};
use crate::turn::people::Actor;
use crate::turn::post::Notice;
use crate::turn::{Approved, Draft, NearAllowance, Progress, Turn};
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
            self.note_likeness(query, source, schema, versions).await?;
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
    async fn find_cover(&self, draft: &mut Draft, index: &AllowedIndex) -> Result<Option<Cover>> {
        let identity = draft.identity.as_ref().filter(|_| draft.grant.is_none());
        let Some((grantee, identity)) = self.grantee().zip(identity) else {
            return Ok(None);
        };
        let allowed = index.of(&grantee, &self.reader());
        let mut nearest = None;
        for allowance in Vec::from_iter(allowed.matching(&identity.template).take(MAX_CANDIDATES)) {
            let bound = self.bot.bound_allowance(allowance).await?;
            match self.cover(&bound, draft).await {
                Ok(cover) => return Ok(Some(cover)),
                Err(lapse) => nearest = nearest.or(Some((allowance, lapse))),
            }
        }
        let nearest = nearest.or_else(|| {
            Some((
                allowed.nearest_to(&draft.sql, &identity.template)?,
                Lapse::Differs,
            ))
        });
        draft.rationale.near_allowance = nearest.map(|(allowance, lapse)| {
            Box::new(NearAllowance {
                id: allowance.id.clone(),
                sql: allowance.sql.clone(),
                lapse,
            })
        });
        Ok(None)
    }

    /// Whether the allowance covers a draft of this turn, as its giver stands now.
    pub(super) async fn cover(&self, allowance: &Allowance, draft: &Draft) -> Result<Cover, Lapse> {
        let giver = self.giver_of(allowance).await?;
        let rules = self.bot.rules(&self.turn.database);
        allowance.cover(
            &self.turn,
            draft,
            giver.as_ref(),
            &rules,
            Timestamp::now().as_millisecond(),
        )
    }

    /// Gives `None` for someone who has left.
    pub(super) async fn giver_of(&self, allowance: &Allowance) -> Result<Option<Actor>, Lapse> {
        let listed = self.bot.rules(&self.turn.database).approvers;
        match self
            .chat
            .vouch_for(&allowance.by, &allowance.channel, &listed)
            .await
        {
            Ok(giver) => Ok(giver),
            Err(ChatError::Refused(_)) => Ok(None),
            Err(_) => Err(Lapse::GiverIsUnknown),
        }
    }

    /// The turn once the query at this place may run, or why it may not. A click needs nothing
    /// further.
    pub(super) async fn confirm(
        &self,
        approved: &Approved,
        place: usize,
        admission: &Admission,
    ) -> Result<Result<Turn, Lapse>> {
        let Some(Cover { id, .. }) = approved.cover(place) else {
            return Ok(Ok(self.turn.clone()));
        };
        let Some(stored) = self.bot.store.allowance(id).await? else {
            return Ok(Err(Lapse::Revoked));
        };
        let query = approved.revision.draft.queries().nth(place);
        let mut draft = query.context("a cover has no query")?.clone();
        draft.identity = identity_of(&admission.sql, &admission.schema).ok();
        if let Err(lapse) = self
            .cover(
                &*self.bot.bound_allowance(stored.allowance()).await?,
                &draft,
            )
            .await
        {
            return Ok(Err(lapse));
        }
        let run = self.turn.run_key(&approved.revision, place);
        let confirmed = self
            .bot
            .store
            .use_allowance(&self.lease, self.turn.position(), id, run)
            .await;
        self.bot.wakers.wake(&self.turn.thread);
        Ok(confirmed
            .context("cannot start a run under its allowance")?
            .ok_or(Lapse::Revoked))
    }
}
