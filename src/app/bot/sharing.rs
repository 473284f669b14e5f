//! Finds the private entry that an approver is to share.

use anyhow::Result;

use super::Bot;
use crate::agent::DataSource;
use crate::job::audience::Reader;
use crate::job::post::Notice;
use crate::job::saving::Saving;
use crate::job::sharing::{EntryContent, PrivateEntry};

impl Bot {
    /// The entry with this id as it stands now, or why the reader has none to share.
    pub async fn private_entry(
        &self,
        source: &DataSource,
        reader: &Reader,
        id: &str,
    ) -> Result<Result<PrivateEntry, Notice>> {
        let database = &source.database.name;
        let facts = self.store.facts(database).await?.list_for(reader);
        let entry = facts.into_iter().find(|standing| standing.id == id);
        let versions = self.store.versions(database).await?;
        let queries = source.saved(&self.store, versions).await?;
        let saved = queries
            .all(reader)
            .find(|own| own.id.as_deref() == Some(id));

        let id = id.to_owned();
        let declined = |reason: &str| Notice::Declined(reason.to_owned());
        Ok(match (entry, saved) {
            (None, None) => Err(Notice::NoSuchSavedQuery { id }),
            (Some(entry), _) if entry.is_private => Ok(PrivateEntry::of_fact(entry)),
            (None, Some(saved)) if saved.is_private && saved.dispute.is_some() => Err(declined(
                "That query's answer is disputed. Save it again first.",
            )),
            (None, Some(saved)) if saved.is_private => Ok(PrivateEntry {
                id,
                content: EntryContent::Query(Saving {
                    question: saved.question,
                    sql: saved.sql,
                    explanation: saved.explanation,
                }),
            }),
            _ => Err(declined("That serves everyone already.")),
        })
    }
}
