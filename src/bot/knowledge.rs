//! What a team has saved, taught and allowed about a database, as the store has it now.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::Bot;
use crate::agent::{AllowedIndex, DataSource, PromptSchema, SavedIndex, Taught};
use crate::ids::ChannelId;
use crate::runtime::offload_if_large;
use crate::store::{SavedQuery, Versions};
use crate::turn::allowance::Allowance;
use crate::warehouse::Schema;

/// How many saved queries a model is shown, and how many standing approvals.
pub const EXAMPLES: usize = 3;

impl Bot {
    /// All the saved queries.
    pub async fn saved(&self, source: &DataSource, versions: Versions) -> Result<Arc<SavedIndex>> {
        let load = self.store.saved_queries(&source.database.name);
        source.saved_index(versions.saved, load).await
    }

    /// The facts, and the columns whose values may be read.
    pub async fn taught(
        &self,
        source: &DataSource,
        prompt_schema: &Arc<PromptSchema>,
        versions: Versions,
    ) -> Result<Arc<Taught>> {
        let load = self.store.standings(&source.database.name);
        source.taught(prompt_schema, versions.standing, load).await
    }

    /// All the standing approvals.
    pub async fn allowed(
        &self,
        source: &DataSource,
        versions: Versions,
    ) -> Result<Arc<AllowedIndex>> {
        let load = self.store.standing_approvals(&source.database.name);
        source.allowed_index(versions.allowances, load).await
    }

    /// The saved queries that are most like a question. Each passes today's guard.
    pub async fn nearest_saved(
        &self,
        source: &DataSource,
        question: &str,
        schema: &Arc<Schema>,
        versions: Versions,
    ) -> Result<Vec<SavedQuery>> {
        let saved = self.saved(source, versions).await?;
        let index = saved.clone();
        let question = question.to_owned();
        // Ranking touches one score for each saved query.
        let input_bytes = saved.queries.len() * size_of::<f64>();
        let ranked = offload_if_large(input_bytes, move || index.nearest(&question)).await;
        let mut nearest: Vec<SavedQuery> = Vec::new();
        for query in ranked.into_iter().map(|at| &saved.queries[at]) {
            if nearest.len() == EXAMPLES {
                break;
            }
            // A query that was saved in a thread comes first, and takes the place of the file's.
            let question = SavedQuery::normalize(&query.question);
            let mut taken = nearest.iter();
            let is_replaced = taken.any(|newer| SavedQuery::normalize(&newer.question) == question);
            if !is_replaced && schema.check(&query.sql).await.is_ok() {
                nearest.push(query.clone());
            }
        }
        Ok(nearest)
    }

    /// Likewise, a channel's standing approvals.
    pub async fn nearest_allowed(
        &self,
        source: &DataSource,
        channel: &ChannelId,
        question: &str,
        schema: &Arc<Schema>,
        versions: Versions,
    ) -> Result<Vec<Allowance>> {
        let index = self.allowed(source, versions).await?;
        let is_switched_on = self.rules(&source.database.name).standing_approvals;
        let Some(allowed) = index.of(channel).filter(|_| is_switched_on) else {
            return Ok(Vec::new());
        };
        let now_ms = Timestamp::now().as_millisecond();
        let lasting = allowed
            .resembling(question)
            .filter(|own| own.ends_ms > now_ms);
        let mut nearest = Vec::new();
        for allowance in Vec::from_iter(lasting.take(EXAMPLES)) {
            if !schema.guard.mentions_hidden(&allowance.question)
                && schema.check(&allowance.sql).await.is_ok()
            {
                nearest.push(allowance.clone());
            }
        }
        Ok(nearest)
    }
}
