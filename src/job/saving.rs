//! A query that is saved for its question.

use serde::{Deserialize, Serialize};

use super::knowledge::ENTRY_ID_DIGITS;
use crate::ids::digest;
use crate::job::audience::Audience;

/// A query that is to be saved for its question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saving {
    pub question: String,
    pub sql: String,
    pub explanation: String,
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
