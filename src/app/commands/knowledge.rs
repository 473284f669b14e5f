//! `saved`, `knowledge`, `forget` and `share`: the commands on what the team has taught.

use anyhow::Result;

use crate::agent::DataSource;
use crate::app::viewer::Viewer;
use crate::job::audience::Reader;
use crate::job::command::CommandResult;
use crate::job::notice::{KnowledgeList, ListedQuery, Notice};
use crate::job::saving::{EntryContent, PrivateEntry, Saving};
use crate::render::count;
use crate::store::{SavedQuery, Store};

pub async fn list_saved(viewer: Viewer<'_>) -> Result<Notice> {
    let listed = |saved: SavedQuery| ListedQuery {
        question: saved.question,
        id: saved.id,
        is_private: saved.is_private,
    };
    let saved = viewer.saved_queries().await?.into_iter().map(listed);
    Ok(Notice::SavedQueries(saved.collect()))
}

pub async fn list(viewer: Viewer<'_>) -> Result<Notice> {
    let files = viewer.source.knowledge.current().await;
    let elsewhere = [
        (viewer.saved_queries().await?.len(), "saved question"),
        (files.glossary.len(), "glossary term"),
        (files.metrics.len(), "metric"),
        (files.facts.len(), "written fact"),
    ];
    let elsewhere = elsewhere.into_iter().filter(|(number, _)| *number > 0);
    Ok(Notice::Knowledge(KnowledgeList {
        facts: viewer.facts().await?,
        elsewhere: elsewhere
            .map(|(number, noun)| count(number as u64, noun))
            .collect(),
    }))
}

pub async fn forget(viewer: Viewer<'_>, id: &str) -> Result<CommandResult> {
    if let Some(fact) = viewer.facts().await?.into_iter().find(|own| own.id == id) {
        return Ok(CommandResult::ForgetFact(fact));
    }
    let saved = viewer.saved_queries().await?;
    let is_saved = saved.iter().any(|own| own.id.as_deref() == Some(id));
    let id = id.to_owned();
    Ok(if is_saved {
        CommandResult::ForgetQuery { id }
    } else {
        CommandResult::Reply(Notice::NoSuchSavedQuery { id })
    })
}

/// In a direct message, anyone may remove what they have taught there.
pub async fn forget_own(viewer: Viewer<'_>, id: &str) -> Result<CommandResult> {
    let mut facts = viewer.facts().await?.into_iter();
    Ok(match facts.find(|own| own.is_private && own.id == id) {
        Some(fact) => CommandResult::ForgetFact(fact),
        None => CommandResult::Reply(Notice::MayNotForget),
    })
}

pub async fn share(viewer: Viewer<'_>, id: &str) -> Result<CommandResult> {
    Ok(
        match private_entry(&viewer.bot.store, viewer.source, &viewer.reader(), id).await? {
            Ok(entry) => CommandResult::OfferToShare(Box::new(entry)),
            Err(notice) => CommandResult::Reply(notice),
        },
    )
}

/// The entry with this id as it stands now, or why the reader has none to share.
pub async fn private_entry(
    store: &Store,
    source: &DataSource,
    reader: &Reader,
    id: &str,
) -> Result<Result<PrivateEntry, Notice>> {
    let database = &source.database.name;
    let facts = store.facts(database).await?.list_for(reader);
    let fact = facts.into_iter().find(|own| own.id == id);
    let queries = source.saved(store, store.versions(database).await?).await?;
    let saved = queries
        .all(reader)
        .find(|own| own.id.as_deref() == Some(id));

    let id = id.to_owned();
    let declined = |reason: &str| Notice::Declined(reason.to_owned());
    Ok(match (fact, saved) {
        (None, None) => Err(Notice::NoSuchSavedQuery { id }),
        (Some(fact), _) if fact.is_private => Ok(PrivateEntry::of_fact(fact)),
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
