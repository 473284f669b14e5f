//! What a draft starts from: the question, and what the thread and the team have said about it.

use std::sync::Arc;

use regex::regex;

use super::attached::FileTables;
use super::definitions::ChosenDefinitions;
use super::follow_ups::GrantInForce;
use super::numerals;
use super::prompt_schema::{PromptSchema, TableClues};
use super::taught::Taught;
use super::values::{KnownValues, ValueMatch};
use crate::job::approval::StandingApproval;
use crate::job::past_step::{Attempt, PastStep};
use crate::job::saving::normalize_question;
use crate::job::schedule::ScheduleRequest;
use crate::store::SavedQuery;

/// What the model is asked to draft, and all that bears on it.
#[derive(Default)]
pub struct Task {
    pub question: String,
    /// Whether the tables are those of an attached file, as the database cannot be read.
    pub is_about_file: bool,
    /// The file that is attached beside the database.
    pub file: Option<FileTables>,
    /// The thread's earlier turns, oldest first.
    pub history: Vec<Exchange>,
    /// What people wrote in the thread before the question, oldest first.
    pub remarks: Vec<String>,
    /// Present if it is already known that the SQL is for a schedule.
    pub schedule: Option<ScheduleRequest>,
    /// What this turn has been through, oldest first.
    pub steps: Vec<PastStep>,
    pub attempts: Vec<Attempt>,
    /// The queries that its plans have run, and what the model is told of their results.
    pub ran: Vec<String>,
    pub results: String,
    /// The nearest saved queries that pass today's guard.
    pub saved: Vec<SavedQuery>,
    /// Likewise, the nearest of the channel's standing approvals.
    pub allowed: Vec<StandingApproval>,
    pub grant: Option<GrantInForce>,
    pub taught: Arc<Taught>,
    pub values: Arc<KnownValues>,
    /// Those of the values that resemble the question.
    pub matches: Vec<ValueMatch>,
}

/// An earlier turn of the thread, as far as a follow-up may see it.
pub struct Exchange {
    pub question: String,
    pub sql: Option<String>,
    pub answer: Option<String>,
    pub status: &'static str,
    /// Why it was rejected, if the reviewer said.
    pub reason: Option<String>,
}

impl Task {
    /// The saved query for these words, if it is among the nearest.
    pub fn saved_for(&self, question: &str) -> Option<&SavedQuery> {
        let question = normalize_question(question);
        let mut saved = self.saved.iter();
        saved.find(|saved| normalize_question(&saved.question) == question)
    }

    /// The definitions for its prompt.
    pub(super) fn definitions<'a>(
        &'a self,
        prompt_schema: &'a PromptSchema,
    ) -> ChosenDefinitions<'a> {
        prompt_schema.definitions_for(&self.subject(), &self.taught.facts, prompt_schema.budget)
    }

    /// The tables for its prompt, best first, within the budget less `reserved` characters.
    pub fn tables(&self, prompt_schema: &PromptSchema, reserved: usize) -> Vec<usize> {
        let mut earlier: Vec<&str> = Vec::new();
        earlier.extend(
            self.history
                .iter()
                .filter_map(|exchange| exchange.sql.as_deref()),
        );
        earlier.extend(self.steps.iter().filter_map(PastStep::sql));
        let checks = self.steps.iter().flat_map(PastStep::checks);
        earlier.extend(checks.map(|check| check.sql.as_str()));
        let to_repeat = self.schedule.iter().flat_map(|own| &own.earlier);
        earlier.extend(to_repeat.map(|own| own.sql.as_str()));
        earlier.extend(self.ran.iter().map(String::as_str));
        earlier.extend(
            self.allowed
                .iter()
                .map(|allowed| allowed.query().sql.as_str()),
        );
        let clues = TableClues {
            subject: &self.subject(),
            definitions: &self.definitions(prompt_schema),
            earlier_sql: &earlier.join("\n"),
            with_values: &self.values.tables_of(&self.matches),
        };
        prompt_schema.select(&clues, reserved)
    }

    /// All the words that say what is wanted.
    pub fn subject(&self) -> String {
        let mut parts = vec![self.question.as_str()];
        parts.extend(self.notes());
        parts.extend(self.remarks.iter().map(String::as_str));
        // After a question back, the subject is in the turn before.
        let open = self.history.last().filter(|last| last.sql.is_none());
        parts.extend(open.map(|last| last.question.as_str()));
        parts.join(" ")
    }

    /// What the model says of its SQL, less any figure that neither the SQL nor a person has given.
    pub fn without_figures(&self, text: &str, sql: &str) -> String {
        let mut said = self.subject();
        for exchange in &self.history {
            said += &format!("\n{}", exchange.question);
        }
        // A plan's comments are the model's own words too.
        let code = regex!(r"(?m)^\s*--.*").replace_all(sql, "");
        numerals::without_figures(text, &code, &said)
    }

    /// What reviewers have asked for, oldest first.
    pub(super) fn notes(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            PastStep::SentBack { note, .. } => Some(note.as_str()),
            _ => None,
        })
    }
}
