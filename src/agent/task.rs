//! What a draft starts from: the question, and what the thread has said about it.

use super::prompt_schema::PromptSchema;
use crate::store::SavedQuery;
use crate::turn::Attempt;

/// What the model is asked to draft, and all that bears on it.
#[derive(Default)]
pub struct Task {
    pub question: String,
    /// The thread's earlier turns, oldest first.
    pub history: Vec<Exchange>,
    pub sent_back: Option<SentBack>,
    pub attempts: Vec<Attempt>,
    /// The nearest saved queries that pass today's guard.
    pub saved: Vec<SavedQuery>,
    pub lookups: u8,
}

/// SQL that a reviewer sent back for another draft, and their note.
pub struct SentBack {
    pub sql: String,
    pub note: String,
}

/// An earlier turn of the thread, as far as a follow-up may see it.
pub struct Exchange {
    pub question: String,
    pub sql: Option<String>,
    pub answer: Option<String>,
    pub status: &'static str,
}

impl Task {
    /// The saved query for this very question, if it opens its thread.
    pub fn saved_for_question(&self) -> Option<&SavedQuery> {
        let is_first =
            self.history.is_empty() && self.sent_back.is_none() && self.attempts.is_empty();
        let question = SavedQuery::normalize(&self.question);
        self.saved
            .iter()
            .find(|saved| is_first && SavedQuery::normalize(&saved.question) == question)
    }

    pub(super) fn tables(&self, prompt_schema: &PromptSchema, reserved: usize) -> Vec<usize> {
        let earlier = self
            .history
            .iter()
            .filter_map(|exchange| exchange.sql.as_deref());
        let earlier: Vec<&str> = earlier
            .chain(
                self.sent_back
                    .iter()
                    .map(|sent_back| sent_back.sql.as_str()),
            )
            .collect();
        prompt_schema.select(&self.subject(), &earlier.join("\n"), reserved)
    }

    /// All the words that say what is wanted.
    pub(super) fn subject(&self) -> String {
        let note = self
            .sent_back
            .as_ref()
            .map_or("", |sent_back| &sent_back.note);
        // After a question back, the subject is in the turn before.
        let open = self
            .history
            .last()
            .filter(|last| last.sql.is_none())
            .map_or("", |last| &last.question);
        format!("{} {note} {open}", self.question)
    }
}
