//! How a job ends, and what the audit may keep of its last words.
//!
//! Invariant: the audit is kept for ever, so it gets no text that may quote a cell. It has such a
//! text's digest instead, against which the thread's copy can be checked.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoStaticStr;

use super::people::Person;
use super::refusal::{ActRefusal, EarlierAct};
use crate::ids::digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The last SQL that had a card, for a follow-up to build on.
    pub sql: Option<String>,
    /// The answer's wording, the reply, or the reason for failure.
    pub text: Option<String>,
    /// Who ended it or, for an answer, who approved it.
    pub by: Option<Person>,
    /// Whether the bot has asked something back, so that the asker's next words need no mention.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_reply: bool,
    /// Whether the mention was refused at once. It then does not count toward the hourly limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_turned_away: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    /// Answered without a query.
    Replied,
    NeedsInput,
    Rejected,
    /// The guard, or a limit, said no.
    Refused,
    Expired,
    Cancelled,
    Discarded,
    /// The asker edited the question before anything was decided.
    Withdrawn,
    Failed,
    /// A write may or may not have happened.
    Unknown,
}

/// What a job or a scheduled run ends with.
pub(super) struct LastWords {
    text: String,
    /// The same with no value of any row in it, if there is such a form.
    for_audit: Option<String>,
}

impl Ending {
    /// The ending, and the audit's detail for it.
    pub(super) fn new(
        outcome: Outcome,
        words: Option<LastWords>,
        by: Option<&Person>,
    ) -> (Self, Value) {
        let for_audit = words.as_ref().and_then(|words| words.for_audit.as_ref());
        let mut detail = json!({ "outcome": outcome, "text": for_audit });
        if let Some(words) = words.as_ref().filter(|own| for_audit != Some(&own.text)) {
            detail["text_digest"] = json!(digest([&words.text]));
        }
        let ending = Self {
            outcome,
            sql: None,
            text: words.map(|words| words.text),
            by: by.cloned(),
            awaits_reply: outcome == Outcome::NeedsInput,
            was_turned_away: false,
        };
        (ending, detail)
    }

    /// Whether an MCP client has cancelled its own question.
    pub fn is_by_client(&self) -> bool {
        self.outcome == Outcome::Cancelled && self.by.is_none()
    }

    /// Whether this person has rejected it, and has not said why.
    pub fn awaits_reason_from(&self, person: &Person) -> bool {
        let is_theirs = self.by.as_ref().is_some_and(|by| by.id == person.id);
        self.outcome == Outcome::Rejected && self.text.is_none() && is_theirs
    }

    /// What someone is told who presses a button afterwards.
    pub(super) fn too_late(&self) -> ActRefusal {
        let earlier = match self.outcome {
            Outcome::Expired => return ActRefusal::Expired,
            Outcome::Withdrawn => return ActRefusal::Stale,
            Outcome::Answered | Outcome::Replied if self.by.is_some() => EarlierAct::Approved,
            Outcome::Rejected => EarlierAct::Rejected,
            Outcome::Cancelled => EarlierAct::Cancelled,
            Outcome::Discarded => EarlierAct::Discarded,
            Outcome::Answered
            | Outcome::Replied
            | Outcome::NeedsInput
            | Outcome::Refused
            | Outcome::Failed
            | Outcome::Unknown => return EarlierAct::Other.by_someone(),
        };
        ActRefusal::Decided {
            earlier,
            by: self.by.clone(),
        }
    }
}

impl Outcome {
    /// The word that the store, the audit and the metrics use.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl LastWords {
    /// A person's words, or code's about something other than the rows.
    pub fn without_values(text: String) -> Self {
        Self {
            for_audit: Some(text.clone()),
            text,
        }
    }

    /// Words that may quote a cell. `template` has references in the places of the values.
    pub fn with_values(text: String, template: Option<String>) -> Self {
        Self {
            text,
            for_audit: template,
        }
    }
}

/// What the audit says of the database's message on a run.
pub(super) fn run_failed_detail(error: &str) -> Value {
    json!({ "error_digest": digest([error]) })
}
