//! What one turn can see: its database, and those stored entries that its thread may read.

use std::sync::Arc;

use anyhow::Result;

use super::bot::{Bot, Schemas};
use crate::agent::{DataSource, Grantee, PromptSchema, Taught};
use crate::ids::{Address, ApprovalId};
use crate::job::approval::StandingApproval;
use crate::job::audience::Reader;
use crate::job::knowledge::ApprovedFact;
use crate::job::review::Rules;
use crate::job::turn::Turn;
use crate::store::{SavedQuery, Versions};
use crate::system::telemetry::Trace;
use crate::warehouse::{Schema, WarehouseError};

#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    pub bot: &'a Arc<Bot>,
    pub turn: &'a Turn,
    /// Where the turn's posts go.
    pub address: &'a Address,
    /// At first the turn's file, or else its database.
    pub source: &'a DataSource,
    /// The turn's file, once `source` is the database beside it.
    pub file: Option<&'a DataSource>,
    pub trace: &'a Trace,
}

impl Viewer<'_> {
    /// The view of the database, if this one is of a file that stands beside it.
    pub fn on_database(&self) -> Option<Self> {
        let database = self.bot.sources.get(&self.turn.database)?;
        self.is_on_file().then_some(Self {
            source: database,
            file: Some(self.source),
            ..*self
        })
    }

    pub fn is_on_file(&self) -> bool {
        self.turn.file.is_some() && self.file.is_none()
    }

    /// The view that a model drafts in. While the database cannot be read, that is the file's alone.
    pub async fn widest(&self) -> Self {
        match self.on_database() {
            Some(wider) if wider.schema().await.is_ok() => wider,
            _ => *self,
        }
    }

    /// The schemas that SQL in this view may be written for.
    pub async fn schemas(&self) -> Result<Schemas, WarehouseError> {
        match self.file {
            Some(file) => self.bot.schemas_of(self.turn, file).await,
            None => Ok(Schemas(vec![self.schema().await?])),
        }
    }

    pub fn rules(&self) -> &Rules {
        self.bot.rules(&self.turn.database)
    }

    /// Whoever can read the turn's thread.
    pub fn reader(&self) -> Reader {
        Reader::of_thread(&self.turn.thread, self.address)
    }

    /// Whose standing approvals apply to the turn, if anyone's do.
    pub fn grantee(&self) -> Option<Grantee> {
        Some(Grantee {
            channel: self.turn.approval_channel()?,
            client: self.turn.client().cloned(),
        })
    }

    pub async fn schema(&self) -> Result<Arc<Schema>, WarehouseError> {
        self.source.database.schema().await
    }

    pub async fn prompt_schema(&self) -> Result<Arc<PromptSchema>, WarehouseError> {
        Ok(self.source.prompt_schema(&self.schema().await?).await)
    }

    pub async fn versions(&self) -> Result<Versions> {
        self.bot.store.versions(&self.turn.database).await
    }

    /// The facts and the allowed columns, as a prompt uses them.
    pub async fn taught(&self, prompt_schema: &Arc<PromptSchema>) -> Result<Arc<Taught>> {
        let versions = self.versions().await?;
        let reader = self.reader();
        let store = &self.bot.store;
        self.source
            .taught(store, &reader, prompt_schema, versions)
            .await
    }

    /// One of the channel's standing approvals or schedules, if the turn's thread may see it.
    pub async fn approval(&self, id: &ApprovalId) -> Result<Option<StandingApproval>> {
        let stored = self.bot.store.approval(id).await?;
        Ok(stored.and_then(|stored| stored.shown_to(self.turn, &self.reader())))
    }

    pub async fn saved_queries(&self) -> Result<Vec<SavedQuery>> {
        let versions = self.versions().await?;
        let saved = self.source.saved(&self.bot.store, versions).await?;
        Ok(saved.all(&self.reader()).collect())
    }

    pub async fn facts(&self) -> Result<Vec<ApprovedFact>> {
        let facts = self.bot.store.facts(&self.turn.database).await?;
        Ok(facts.list_for(&self.reader()))
    }
}
