//! A turn's last words, and what the audit may keep of them.
//!
//! Invariant: the audit is kept for ever, so it gets no text that may quote a cell. It has such a
//! text's digest instead, against which the thread's copy can be checked.

use serde_json::{Value, json};

use super::Outcome;
use super::post::Notice;
use crate::ids::digest;

/// What a turn or a scheduled run ends with.
pub(super) struct LastWords {
    pub text: String,
    /// The same with no value of any row in it, if there is such a form.
    for_audit: Option<String>,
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

    /// A notice's sentence.
    pub fn of_notice(notice: &Notice) -> Self {
        let may_quote_a_cell = match notice {
            Notice::GaveUp(attempts) => attempts.last().is_some_and(|last| last.ran),
            Notice::Reply(_)
            | Notice::ModelReply(_)
            | Notice::QueryFailed { .. }
            | Notice::FileRead(_)
            | Notice::FileUnreadable(_) => true,
            _ => false,
        };
        if may_quote_a_cell {
            Self::with_values(notice.to_string(), None)
        } else {
            Self::without_values(notice.to_string())
        }
    }
}

/// What the audit says of an ending.
pub(super) fn ended_detail(outcome: Outcome, words: Option<&LastWords>) -> Value {
    let text = words.and_then(|words| words.for_audit.as_ref());
    let mut detail = json!({ "outcome": outcome, "text": text });
    if let Some(words) = words.filter(|words| text != Some(&words.text)) {
        detail["text_digest"] = json!(digest([&words.text]));
    }
    detail
}

/// What the audit says of the database's message on a run.
pub(super) fn run_failed_detail(error: &str) -> Value {
    json!({ "error_digest": digest([error]) })
}
