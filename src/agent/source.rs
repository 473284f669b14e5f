//! One database as the agent sees it, with the indexes that are kept from question to question.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::Result;
use tokio::sync::Mutex;

use super::allowed_index::AllowedIndex;
use super::budget::Budget;
use super::knowledge::{Knowledge, KnowledgeFiles};
use super::memo::{Memo, Memos, Same};
use super::prompt_schema::PromptSchema;
use super::saved_index::SavedQueries;
use super::taught::Taught;
use super::values::KnownValues;
use crate::config::Config;
use crate::job::audience::{ByAudience, Reader};
use crate::job::knowledge::{ApprovedFact, KnowledgeEntry};
use crate::model;
use crate::sql::catalog::ColumnName;
use crate::sql::guard::CheckedSql;
use crate::store::{ProfileId, RowTally, Store, StoredProfile, Versions};
use crate::system::runtime::{offload, offload_if_large};
use crate::warehouse::{Database, Schema};

/// A database, and all that the team knows about it.
pub struct DataSource {
    pub database: Database,
    pub knowledge: KnowledgeFiles,
    prompt_schema: Memo<(Same<Schema>, Same<Knowledge>), PromptSchema>,
    saved_index: Memo<(RowTally, Same<Knowledge>), SavedQueries>,
    allowed_index: Memo<RowTally, AllowedIndex>,
    facts: Memo<RowTally, ByAudience<Vec<ApprovedFact>>>,
    taught: Memos<(RowTally, Same<PromptSchema>), Taught>,
    /// Its key has the versions of the profiles and of the facts.
    known_values: Memos<([RowTally; 2], Same<PromptSchema>), KnownValues>,
    /// Under `preview`, no value reaches the model before an approver has seen it.
    shares_values: bool,
    budget: Budget,
    /// Held while values are read for a question, so that questions do not read them twice.
    pub reading: Arc<Mutex<()>>,
    /// Whether this process has drafted on it before.
    pub has_drafted: AtomicBool,
}

impl DataSource {
    /// Fails when a knowledge file is malformed.
    pub fn new(database: Database, config: &Config) -> Result<Self> {
        let knowledge = KnowledgeFiles::open(&database.config, config)?;
        let shares_values = config.model.share_values && !database.config.preview;
        let budget = Budget::new(model::context_length(config));
        Ok(Self::with(database, knowledge, shares_values, budget))
    }

    /// A source that stands beside this one in a thread. The team knows nothing about it.
    pub fn substitute(&self, database: Database) -> Result<Self> {
        let knowledge = KnowledgeFiles::open(&database.config, &Config::default())?;
        Ok(Self::with(
            database,
            knowledge,
            self.shares_values,
            self.budget,
        ))
    }

    fn with(
        database: Database,
        knowledge: KnowledgeFiles,
        shares_values: bool,
        budget: Budget,
    ) -> Self {
        Self {
            knowledge,
            shares_values,
            budget,
            database,
            prompt_schema: Memo::default(),
            saved_index: Memo::default(),
            allowed_index: Memo::default(),
            facts: Memo::default(),
            taught: Memos::default(),
            known_values: Memos::default(),
            reading: Arc::default(),
            has_drafted: AtomicBool::new(false),
        }
    }

    /// The schema as prompts give it. It is built again only when the catalog or a file has
    /// changed.
    pub async fn prompt_schema(&self, schema: &Arc<Schema>) -> Arc<PromptSchema> {
        let knowledge = self.knowledge.current().await;
        let key = (Same(schema.clone()), Same(knowledge.clone()));
        let build = async { Ok::<_, Infallible>(self.describe(schema.clone(), knowledge).await) };
        let Ok(prompt_schema) = self.prompt_schema.get(key, build).await;
        prompt_schema
    }

    /// Adds all that a card and an answer may say of checked SQL, by the team's keys and units too.
    pub async fn explain(&self, sql: CheckedSql, schema: &Arc<Schema>) -> CheckedSql {
        // Those take a while to gather on a large catalog, so SQL that needs none does not wait.
        let reads_one_table = matches!(schema.guard.tables_of(&sql)[..], [only] if !only.is_view());
        let bytes = sql.text().len();
        if reads_one_table && !self.knowledge.current().await.describes_tables() {
            let schema = schema.clone();
            return offload_if_large(bytes, move || schema.guard.explain(sql, &schema.visible))
                .await;
        }
        let described = self.prompt_schema(schema.without_file()).await;
        let schema = schema.clone();
        offload_if_large(bytes, move || schema.guard.explain(sql, &described.catalog)).await
    }

    /// The saved queries. They are read from the store only if their version is new.
    pub async fn saved(&self, store: &Store, versions: Versions) -> Result<Arc<SavedQueries>> {
        let knowledge = self.knowledge.current().await;
        let key = (versions.saved, Same(knowledge.clone()));
        let build = async {
            let taught = store.saved_queries(&self.database.name).await?;
            let disputes = store.disputes(&self.database.name).await?;
            let written = knowledge.queries.clone();
            Ok(offload(move || SavedQueries::new(taught, written, disputes)).await)
        };
        self.saved_index.get(key, build).await
    }

    /// As [`Self::saved`], for the standing approvals.
    pub async fn allowed(&self, store: &Store, versions: Versions) -> Result<Arc<AllowedIndex>> {
        let build = async {
            let bodies = store.standing_approvals(&self.database.name).await?;
            Ok(offload(move || AllowedIndex::new(bodies)).await)
        };
        self.allowed_index.get(versions.approvals, build).await
    }

    /// As [`Self::saved`], for the facts that the reader may see.
    pub async fn taught(
        &self,
        store: &Store,
        reader: &Reader,
        prompt_schema: &Arc<PromptSchema>,
        versions: Versions,
    ) -> Result<Arc<Taught>> {
        let facts = self.facts(store, versions).await?;
        let build = async {
            Ok(Taught::new(
                &facts.list_for(reader),
                &self.database,
                prompt_schema,
                self.shares_values,
            ))
        };
        let memo = self.taught.of(facts.audiences_with(reader, |_| true));
        let key = (versions.facts, Same(prompt_schema.clone()));
        memo.get(key, build).await
    }

    /// As [`Self::saved`], for the values of the columns that are allowed for the reader.
    pub async fn known_values(
        &self,
        store: &Store,
        reader: &Reader,
        prompt_schema: &Arc<PromptSchema>,
        versions: Versions,
    ) -> Result<Arc<KnownValues>> {
        let facts = self.facts(store, versions).await?;
        let allows_columns =
            |facts: &Vec<ApprovedFact>| facts.iter().any(|own| own.entry.fact().is_none());
        let audiences = facts.audiences_with(reader, allows_columns);
        let build = async {
            let taught = self.taught(store, reader, prompt_schema, versions).await?;
            let mut stored = store.profiles(&self.database.name).await?;
            let name = self.database.name.clone();
            let target = self.database.target().to_owned();
            let prompt_schema = prompt_schema.clone();
            let index = move || {
                let id_for = |column: &ColumnName| {
                    let permission = taught.permission_for(column, &prompt_schema)?;
                    Some(ProfileId::new(&name, &target, column, permission))
                };
                // What another audience still uses is neither shown to this one nor erased.
                let is_anothers = |stored: &StoredProfile| {
                    let column = &stored.profile.column;
                    id_for(column).as_ref() != Some(&stored.id)
                        && taught.shares_values
                        && prompt_schema.subject(column).is_some()
                        && facts.any(|own| allows_profile(own, stored, &name, &target))
                };
                stored.retain(|stored| !is_anothers(stored));
                KnownValues::new(stored, &prompt_schema, id_for)
            };
            Ok(offload(index).await)
        };
        let key = (
            [versions.profiles, versions.facts],
            Same(prompt_schema.clone()),
        );
        self.known_values.of(audiences).get(key, build).await
    }

    async fn facts(
        &self,
        store: &Store,
        versions: Versions,
    ) -> Result<Arc<ByAudience<Vec<ApprovedFact>>>> {
        let load = store.facts(&self.database.name);
        self.facts.get(versions.facts, load).await
    }

    /// Whether any stored value may go to the model before an answer.
    pub fn shares_values(&self) -> bool {
        self.shares_values
    }

    /// Reads the catalog again if it will soon be too old, while questions go on using the one in
    /// hand.
    pub async fn refresh_ahead(&self, now: Instant) {
        let Some(fresh) = self.database.read_schema_ahead(now).await else {
            return;
        };
        let schema = fresh.schema().clone();
        let knowledge = self.knowledge.current().await;
        let built = self.describe(schema.clone(), knowledge.clone()).await;
        if self.database.adopt_schema(fresh).await {
            let key = (Same(schema), Same(knowledge));
            self.prompt_schema.set(key, built).await;
        }
    }

    async fn describe(&self, schema: Arc<Schema>, knowledge: Arc<Knowledge>) -> PromptSchema {
        let budget = self.budget;
        offload(move || PromptSchema::new(schema, &knowledge, budget)).await
    }
}

/// Whether one of the facts gives the permission under which a profile was read.
fn allows_profile(
    facts: &[ApprovedFact],
    stored: &StoredProfile,
    name: &str,
    target: &str,
) -> bool {
    let column = &stored.profile.column;
    facts.iter().any(|approved| match &approved.entry {
        KnowledgeEntry::Columns(allowed) => {
            allowed.target == target
                && allowed.columns.contains(column)
                && ProfileId::new(name, target, column, allowed.permission) == stored.id
        }
        KnowledgeEntry::Fact(_) => false,
    })
}
