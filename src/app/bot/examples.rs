//! The saved queries and the standing approvals that are nearest to a question.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::Bot;
use crate::agent::{DataSource, Grantee};
use crate::job::approval::StandingApproval;
use crate::job::audience::Reader;
use crate::job::saving::normalize_question;
use crate::store::{SavedQuery, Versions};
use crate::system::runtime::offload_if_large;
use crate::warehouse::Schema;

/// How many saved queries a model is shown, and how many standing approvals.
pub const EXAMPLES: usize = 3;
/// How many of the nearest saved queries are tried, as some may no longer pass the guard.
const CANDIDATES: usize = 100;

impl Bot {
    /// The saved queries that are most like a question. Each passes today's guard.
    pub async fn nearest_saved(
        &self,
        source: &DataSource,
        reader: &Reader,
        question: &str,
        schema: &Arc<Schema>,
        versions: Versions,
    ) -> Result<Vec<SavedQuery>> {
        let saved = source.saved(&self.store, versions).await?;
        // Ranking touches one score for each saved query.
        let input_bytes = saved.count(reader) * size_of::<f64>();
        let question = question.to_owned();
        let reader = reader.clone();
        let rank = move || saved.nearest(&question, &reader, CANDIDATES);
        let mut nearest: Vec<SavedQuery> = Vec::new();
        for query in offload_if_large(input_bytes, rank).await {
            if nearest.len() == EXAMPLES {
                break;
            }
            // A place's own query replaces everyone's, and either replaces the knowledge file's.
            let question = normalize_question(&query.question);
            let mut taken = nearest.iter();
            let is_replaced = taken.any(|newer| normalize_question(&newer.question) == question);
            if !is_replaced && schema.check(&query.sql).await.is_ok() {
                nearest.push(query);
            }
        }
        Ok(nearest)
    }

    /// The grantee's standing approvals that are most like a question. Each passes today's guard.
    pub async fn nearest_allowed(
        &self,
        source: &DataSource,
        grantee: &Grantee,
        reader: &Reader,
        question: &str,
        schema: &Arc<Schema>,
        versions: Versions,
    ) -> Result<Vec<StandingApproval>> {
        if !self.rules(&source.database.name).standing_approvals {
            return Ok(Vec::new());
        }
        let index = source.allowed(&self.store, versions).await?;
        let allowed = index.of(grantee, reader);
        let now_ms = Timestamp::now().as_millisecond();
        let lasting = allowed
            .resembling(question)
            .filter(|own| own.ends_ms > now_ms);
        let mut nearest = Vec::new();
        for approval in Vec::from_iter(lasting.take(EXAMPLES)) {
            if !schema.guard.mentions_hidden(&approval.question)
                && schema.check(&approval.query().sql).await.is_ok()
            {
                nearest.push(approval.clone());
            }
        }
        Ok(nearest)
    }
}
