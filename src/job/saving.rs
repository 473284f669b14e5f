//! A query that is saved for its question, and entries that are kept for one place only.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::knowledge::{ApprovedFact, ENTRY_ID_DIGITS, KnowledgeEntry};
use crate::ids::{digest, short_digest};
use crate::job::audience::Audience;

/// A query that is to be saved for its question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    pub question: String,
    pub sql: String,
    pub explanation: String,
}

/// An entry that serves only the place where it was taught.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrivateEntry {
    pub id: String,
    pub content: EntryContent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryContent {
    Query(Saving),
    #[serde(rename = "lesson")]
    Knowledge(KnowledgeEntry),
}

impl PrivateEntry {
    pub fn of_fact(fact: ApprovedFact) -> Self {
        Self {
            id: fact.id,
            content: EntryContent::Knowledge(fact.entry),
        }
    }

    pub(super) fn digest(&self) -> String {
        short_digest([json!(self).to_string()])
    }
}

impl Saving {
    /// An audience has one saved query for a question, so that no other can replace it.
    pub fn id(&self, database: &str, audience: &Audience) -> String {
        let question = normalize_question(&self.question);
        digest([database, &audience.to_json(), &question])[..ENTRY_ID_DIGITS].to_owned()
    }
}

/// Two questions are the same if they differ only in letter case, spacing or the closing mark.
pub fn normalize_question(question: &str) -> String {
    let words: Vec<&str> = question
        .trim_end_matches(['?', '.', '!', '？', '。', ' ', '\n'])
        .split_whitespace()
        .collect();
    words.join(" ").to_lowercase()
}
