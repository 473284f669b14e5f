//! The commands that list and manage what the team has taught. None of them needs a model.

use anyhow::{Context, Result};

use super::step::Step;
use crate::agent::DataSource;
use crate::app::bot::PendingReader;
use crate::job::Progress;
use crate::job::knowledge::{ApprovedFact, KnowledgeEntry, KnowledgeProposal};
use crate::job::post::{KnowledgeList, ListedQuery, Notice};
use crate::render::count;
use crate::store::SavedQuery;

/// How many facts one database may have.
const MAX_FACTS: usize = 500;

impl Step {
    pub(super) async fn list_saved(&self, source: &DataSource) -> Result<Progress> {
        let listed = |saved: SavedQuery| ListedQuery {
            question: saved.question,
            id: saved.id,
            is_private: saved.is_private,
        };
        let saved = self.saved_here(source).await?.into_iter().map(listed);
        Ok(Progress::Replied(Notice::SavedQueries(saved.collect())))
    }

    pub(super) async fn list_knowledge(&self, source: &DataSource) -> Result<Progress> {
        let files = source.knowledge.current().await;
        let elsewhere = [
            (self.saved_here(source).await?.len(), "saved question"),
            (files.glossary.len(), "glossary term"),
            (files.metrics.len(), "metric"),
            (files.facts.len(), "written fact"),
        ];
        let elsewhere = elsewhere.into_iter().filter(|(number, _)| *number > 0);
        Ok(Progress::Replied(Notice::Knowledge(KnowledgeList {
            facts: self.facts_here().await?,
            elsewhere: elsewhere
                .map(|(number, noun)| count(number as u64, noun))
                .collect(),
        })))
    }

    /// The list is posted in the thread, so it holds only the cards of that thread's channel.
    pub(super) async fn list_pending(&self) -> Result<Progress> {
        let platform = self
            .turn
            .thread
            .platform()
            .context("the platform is unknown")?;
        let reader = if self.lease.address.is_direct {
            PendingReader::Person(&self.turn.asker.id)
        } else {
            PendingReader::Channel(&self.lease.address.channel)
        };
        let list = self.bot.pending(&*self.chat, platform, reader).await?;
        Ok(Progress::Replied(Notice::Pending(list)))
    }

    pub(super) async fn forget(&self, id: &str, source: &DataSource) -> Result<Progress> {
        let facts = self.facts_here().await?;
        if let Some(standing) = facts.into_iter().find(|standing| standing.id == id) {
            return Ok(Progress::ForgotLesson(standing));
        }
        let mut saved = self.saved_here(source).await?.into_iter();
        let is_saved = saved.any(|saved| saved.id.as_deref() == Some(id));
        let id = id.to_owned();
        Ok(Progress::Replied(if is_saved {
            Notice::Forgot { id }
        } else {
            Notice::NoSuchSavedQuery { id }
        }))
    }

    /// `share`: finds the private entry that is to get its button.
    pub(super) async fn find_to_share(&self, id: &str, source: &DataSource) -> Result<Progress> {
        let entry = self.bot.private_entry(source, &self.reader(), id).await?;
        Ok(entry.map_or_else(Progress::Replied, |own| Progress::ShareAsked(Box::new(own))))
    }

    /// `forget` in a direct message, where anyone may remove what they have taught there.
    pub(super) async fn forget_own(&self, id: &str) -> Result<Progress> {
        let mut facts = self.facts_here().await?.into_iter();
        let own = facts.find(|standing| standing.is_private && standing.id == id);
        Ok(own.map_or(
            Progress::Replied(Notice::MayNotForget),
            Progress::ForgotLesson,
        ))
    }

    /// The saved queries that the turn's thread may see.
    pub(super) async fn saved_here(&self, source: &DataSource) -> Result<Vec<SavedQuery>> {
        let saved = source
            .saved(&self.bot.store, self.versions().await?)
            .await?;
        Ok(saved.all(&self.reader()).collect())
    }

    /// Likewise, the lessons.
    pub(super) async fn facts_here(&self) -> Result<Vec<ApprovedFact>> {
        let facts = self.bot.store.facts(&self.turn.database).await?;
        Ok(facts.list_for(&self.reader()))
    }

    pub(super) async fn remember(&self, fact: &str, source: &DataSource) -> Result<Progress> {
        let facts = self.facts_here().await?;
        let facts = facts.iter().filter_map(|standing| standing.entry.fact());
        if facts.count() >= MAX_FACTS {
            return Ok(Progress::Replied(Notice::Declined(format!(
                "This database has the limit of {MAX_FACTS} facts. Say \"knowledge\" to list them, \
                 and \"forget\" with an id to remove one."
            ))));
        }
        // To say it only of such a fact would tell anyone which names are hidden.
        let config = &source.database.config;
        let hides = !config.hidden_tables.is_empty() || !config.hidden_columns.is_empty();
        let remark = "A fact that names a hidden table or column is never used. `countersign \
                      doctor` lists any such.";
        Ok(Progress::LessonProposed(KnowledgeProposal {
            entry: KnowledgeEntry::Fact(fact.to_owned()),
            remarks: Vec::from_iter(hides.then(|| remark.to_owned())),
        }))
    }
}
