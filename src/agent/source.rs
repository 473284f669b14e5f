//! One database as the agent sees it, with the indexes that are kept from question to question.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use dashmap::DashMap;

use super::knowledge::{Knowledge, KnowledgeFiles};
use super::memo::{Memo, Same};
use super::prompt_schema::PromptSchema;
use super::saved_index::SavedIndex;
use crate::config::Config;
use crate::runtime::offload;
use crate::store::{SavedQuery, Tally};
use crate::warehouse::{Database, Schema};

/// A database, and all that the team knows about it.
pub struct DataSource {
    pub database: Database,
    pub knowledge: KnowledgeFiles,
    prompt_schema: Memo<(Same<Schema>, Same<Knowledge>), PromptSchema>,
    saved_index: Memo<(Tally, Same<Knowledge>), SavedIndex>,
    /// A listed column's common values, and when they were read.
    pub(super) common_values: DashMap<String, (Instant, String)>,
}

impl DataSource {
    /// Fails when a knowledge file is malformed.
    pub fn new(database: Database, config: &Config) -> Result<Self> {
        Ok(Self {
            knowledge: KnowledgeFiles::open(&database.config, config)?,
            database,
            prompt_schema: Memo::default(),
            saved_index: Memo::default(),
            common_values: DashMap::new(),
        })
    }

    /// The schema as prompts give it. It is built again only when the catalog or a file has
    /// changed.
    pub async fn prompt_schema(&self, schema: &Arc<Schema>) -> Arc<PromptSchema> {
        let knowledge = self.knowledge.current().await;
        let key = (Same(schema.clone()), Same(knowledge.clone()));
        let build = async { Ok::<_, Infallible>(describe(schema.clone(), knowledge).await) };
        let Ok(prompt_schema) = self.prompt_schema.get(key, build).await;
        prompt_schema
    }

    /// The saved queries at `version`. Only if that is new does it `load` those of the store.
    pub async fn saved_index(
        &self,
        version: Tally,
        load: impl Future<Output = Result<Vec<SavedQuery>>>,
    ) -> Result<Arc<SavedIndex>> {
        let knowledge = self.knowledge.current().await;
        let key = (version, Same(knowledge.clone()));
        let build = async {
            let mut queries = load.await?;
            queries.extend(knowledge.queries.iter().cloned());
            Ok(offload(move || SavedIndex::new(queries)).await)
        };
        self.saved_index.get(key, build).await
    }

    /// Reads the catalog again if it will soon be too old, while questions go on using the one in
    /// hand.
    pub async fn refresh_ahead(&self, now: Instant) {
        let Some(fresh) = self.database.read_schema_ahead(now).await else {
            return;
        };
        let schema = fresh.schema().clone();
        let knowledge = self.knowledge.current().await;
        let built = describe(schema.clone(), knowledge.clone()).await;
        if self.database.adopt_schema(fresh).await {
            let key = (Same(schema), Same(knowledge));
            self.prompt_schema.set(key, built).await;
        }
    }
}

async fn describe(schema: Arc<Schema>, knowledge: Arc<Knowledge>) -> PromptSchema {
    offload(move || PromptSchema::new(schema, &knowledge)).await
}
