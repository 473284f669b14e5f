//! What a job says in its thread, before any platform has given it a form.

use serde::{Deserialize, Serialize};

use super::approval::ApprovalMatch;
use super::button::{Action, Ticket};
use super::client::{Caller, KeptResult};
use super::grant::{Grant, GrantMatch};
use super::inbox::Submission;
use super::notice::Notice;
use super::people::Person;
use super::presentation::Presentation;
use super::proposal::Revision;
use super::query::Caveats;
use super::report::Report;
use super::saving::EntryContent;
use super::schedule::result::ScheduledResult;
use super::slot::Slot;
use crate::ids::{ClientName, PersonId};
use crate::sql::guard::Write;

/// A post, and the message that it is to become or to edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    /// Names the message within its turn.
    pub slot: Slot,
    /// Whether it edits the earlier post in the same slot.
    pub replaces: bool,
    /// Since when someone has been waiting for it, if it is a turn's first card or its answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited_since_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pings: Vec<PersonId>,
    pub post: Post,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Notice(Notice),
    Card(Box<Card>),
    ShareOffer(Box<SharePost>),
    /// A follow-up grant that has just been given.
    Grant(Box<Grant>),
    /// A slow query, with its Cancel button for as long as it runs.
    Running(Option<Ticket>),
    Delay(DelayLine),
    /// A result that waits to be shared.
    Preview(PreviewStatus),
    Answer(Box<Answer>),
    Report(Box<Report>),
    Written(Written),
    /// Its message opens a thread, as does that of a submission.
    ScheduledResult(Box<ScheduledResult>),
    Submission(Box<Submission>),
    /// The SQL, the files and the receipt of a scheduled run, in its thread.
    RunRecord {
        result: Box<ScheduledResult>,
        /// What its Wrong button carries.
        ticket: Option<Ticket>,
    },
    /// Word that a client's results are ready for it. The thread is never shown them.
    Handover(ClientName, Vec<KeptResult>),
}

/// A revision, put up for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub asker: String,
    /// Present if an MCP client asks, for that person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    pub question: String,
    pub database: String,
    /// Whether that is an attached file, of which nothing can be allowed for later.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_about_file: bool,
    pub revision: Revision,
    pub status: CardStatus,
}

/// A private entry, with a button to share it until someone has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharePost {
    pub content: EntryContent,
    pub database: String,
    pub ticket: Ticket,
    pub shared: Option<Decision>,
}

/// Whether a card still has its buttons, and if not, why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardStatus {
    Waiting {
        deadline_ms: i64,
    },
    Decided(Decision),
    Expired {
        at_ms: i64,
    },
    /// It never had any, as a standing approval matches each of its queries.
    Allowed(Vec<ApprovalMatch>),
    /// The same has come to be true while it waited.
    AllowedSince(Vec<ApprovalMatch>),
    /// It never had any, as a follow-up grant covers it.
    Granted(GrantMatch),
    GrantedSince(GrantMatch),
}

/// Whether a result still waits to be shared, and if not, why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PreviewStatus {
    Waiting(Ticket),
    /// The same, where sharing gives it to this client.
    WaitingFor(ClientName, Ticket),
    Decided(Decision),
    Expired,
}

/// The line about work that is delayed, in each of its forms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayLine {
    Slow(Ticket),
    Outage {
        reason: String,
        until_ms: i64,
        cancel: Ticket,
    },
    Over {
        reason: Option<String>,
    },
}

/// Who ended a wait, how and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub verdict: Verdict,
    pub by: String,
    /// Absent for an MCP client.
    pub by_id: Option<PersonId>,
    pub at_ms: i64,
}

impl Decision {
    pub fn new(verdict: Verdict, by: &Person, at_ms: i64) -> Self {
        Self {
            verdict,
            by: by.name.clone(),
            by_id: Some(by.id.clone()),
            at_ms,
        }
    }
}

/// What a person did to a card, or to a result that was waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
    Edited,
    Revised,
    Reworded,
    Withdrawn,
    Shared,
    Discarded,
}

/// What goes with a result's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// It may ask for a chart.
    pub question: String,
    /// The model's words with their figures filled in, or what code says in their place.
    pub wording: Option<String>,
    #[serde(default)]
    pub presentation: Presentation,
    #[serde(default)]
    pub caveats: Caveats,
    /// Whether a model's query gave these rows without reading any data.
    #[serde(default)]
    pub reads_no_table: bool,
    /// Whether the rows fill a LIMIT that nobody asked for.
    pub may_have_more: bool,
    pub approver: String,
    /// What its buttons carry.
    pub ticket: Option<Ticket>,
    pub actions: Vec<Action>,
    /// The question of the saved query that this one can replace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrects_saved: Option<String>,
}

/// The report of a write that was committed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub write: Write,
    pub rows: u64,
    pub approver: String,
}

impl Post {
    /// Whether those whom it pings are asked to decide something.
    pub fn calls_for_review(&self) -> bool {
        matches!(
            self,
            Self::Card(_) | Self::Preview(_) | Self::Notice(Notice::Reminder { .. })
        )
    }

    /// Whether it only says that a wait is over, so that the line about that wait can go.
    pub fn ends_a_wait(&self) -> bool {
        matches!(
            self,
            Self::Running(None) | Self::Delay(DelayLine::Over { reason: None })
        )
    }
}

impl Outgoing {
    pub fn new(slot: Slot, post: Post) -> Self {
        Self {
            slot,
            replaces: false,
            awaited_since_ms: None,
            pings: Vec::new(),
            post,
        }
    }
}
