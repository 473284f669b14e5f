//! What a draft starts from: the question, and what the thread has said about it.

use super::definitions::{self, ChosenDefinitions, Definition};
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
    /// What the team has taught in threads.
    pub facts: Vec<Definition>,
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

    /// The definitions for its prompt.
    pub(super) fn definitions<'a>(
        &'a self,
        prompt_schema: &'a PromptSchema,
    ) -> ChosenDefinitions<'a> {
        let all: Vec<&Definition> = self
            .facts
            .iter()
            .chain(&prompt_schema.definitions)
            .collect();
        definitions::choose(&all, &self.subject())
    }

    /// The tables for its prompt, best first, within the budget less `reserved` characters.
    pub fn tables(&self, prompt_schema: &PromptSchema, reserved: usize) -> Vec<usize> {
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
        let definitions = self.definitions(prompt_schema);
        prompt_schema.select(&self.subject(), &definitions, &earlier.join("\n"), reserved)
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
