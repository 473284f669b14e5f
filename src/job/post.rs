//! What a turn says in its thread, before any platform has given it a form.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::approval::{ApprovalMatch, MismatchReason, StandingApproval};
use super::call::{Caller, KeptResult};
use super::inbox::Submission;
use super::knowledge::{ApprovedFact, KnowledgeProposal};
use super::people::Person;
use super::presentation::{ChartKind, Presentation};
use super::report::Report;
use super::scheduled_result::ScheduledResult;
use super::sharing::EntryContent;
use super::slot::Slot;
use super::{Action, Attempt, Outcome, Revision, Revocation, Ticket};
use crate::ids::{ApprovalId, ClientName, PersonId, ThreadId, TurnId};
use crate::sql::catalog::ColumnName;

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

/// Something that a turn says in its thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Notice(Notice),
    Card(Box<Card>),
    #[serde(rename = "lesson")]
    KnowledgeEntry(Box<LessonCard>),
    ShareOffer(Box<SharePost>),
    /// A slow query, with its Cancel button for as long as it runs.
    Running(Option<Ticket>),
    Delay(DelayLine),
    /// A result that waits to be shared.
    #[serde(rename = "held")]
    Preview(PreviewStatus),
    Answer(Box<Answer>),
    Report(Box<Report>),
    Written(Written),
    #[serde(rename = "bulletin")]
    ScheduledResult(Box<ScheduledResult>),
    Submission(Box<Submission>),
    /// Word that a client's results are ready for it. The thread is never shown them.
    Handover(ClientName, Vec<KeptResult>),
}

/// A revision's SQL, put up for a decision.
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

/// A lesson, put up for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LessonCard {
    pub asker: String,
    pub database: String,
    pub revision: u32,
    pub proposal: KnowledgeProposal,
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

/// One line of what `saved` lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedQuery {
    pub question: String,
    /// A query from the knowledge file has none.
    pub id: Option<String>,
    #[serde(default)]
    pub is_private: bool,
}

/// What `knowledge` lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnowledgeList {
    #[serde(rename = "standings")]
    pub facts: Vec<ApprovedFact>,
    /// How much else there is, such as "3 metrics".
    pub elsewhere: Vec<String>,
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
    /// It never had any, as an allowance covers each of its queries.
    Covered(Vec<ApprovalMatch>),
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
    /// Absent from a decision that an earlier release stored.
    #[serde(default)]
    pub by_id: Option<PersonId>,
    pub at_ms: i64,
}

impl Decision {
    /// One that this person has made.
    pub fn new(verdict: Verdict, by: &Person, at_ms: i64) -> Self {
        Self {
            verdict,
            by: by.name.clone(),
            by_id: Some(by.id.clone()),
            at_ms,
        }
    }
}

/// What `pending` lists, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingList {
    pub cards: Vec<PendingCard>,
    pub has_more: bool,
    /// Whether it leaves out other channels, because a whole channel will read it.
    pub is_of_one_channel: bool,
}

/// One waiting card in that list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingCard {
    pub subject: String,
    pub asker: String,
    pub asked_ms: i64,
    pub thread: ThreadId,
    pub link: Option<String>,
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
    /// Whether a model's query gave these rows without reading any data.
    #[serde(default)]
    pub reads_no_table: bool,
    /// Whether the rows fill a LIMIT that nobody asked for.
    pub may_have_more: bool,
    pub approver: String,
    pub duration_ms: u64,
    /// What its buttons carry.
    #[serde(rename = "save")]
    pub ticket: Option<Ticket>,
    #[serde(default = "only_save")]
    pub actions: Vec<Action>,
    /// The question of the saved query that this one can replace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrects_saved: Option<String>,
}

/// An earlier answer's rows, drawn anew from memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redrawn {
    pub of: TurnId,
    pub kind: Option<ChartKind>,
}

/// The buttons of an answer that was stored without a list of them.
fn only_save() -> Vec<Action> {
    vec![Action::Save]
}

/// The report of a write that was committed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub write: crate::sql::guard::Write,
    pub rows: u64,
    pub approver: String,
    pub duration_ms: u64,
}

/// A file that came with a mention, and why it was not read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unread {
    pub name: String,
    pub reason: String,
}

/// What has been made of an attached file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileReport {
    pub name: String,
    /// Its tables, columns and types.
    pub understood: String,
    /// The configured database, whose place it takes.
    pub database: String,
    /// How long the thread may be quiet before the file is erased.
    pub kept_for: Duration,
    /// The other files of the same mention.
    pub unread: Vec<Unread>,
}

/// A short message. `render` gives each its sentence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Found only in an outbox that an earlier release has left.
    Working,
    Reminder {
        asker: String,
        deadline_ms: i64,
    },
    Rejected {
        by: String,
        reason: Option<String>,
    },
    Expired,
    Pending(PendingList),
    Given(Box<StandingApproval>),
    Revoked(Revocation),
    Lapsed {
        id: ApprovalId,
        #[serde(rename = "lapse")]
        mismatch: MismatchReason,
    },
    EndsSoon(Box<StandingApproval>),
    RanOut(Box<StandingApproval>),
    ScheduleFailed {
        id: ApprovalId,
        question: String,
        reason: String,
        is_paused: bool,
    },
    CheckedAgain(ApprovalId),
    Help,
    TooLong {
        limit: usize,
    },
    TooMany {
        per_hour: u32,
    },
    NotRead(Vec<Unread>),
    FileRead(FileReport),
    /// Why a file cannot be read. It is kept, since a setting may be all that it lacks.
    FileUnreadable(String),
    FileErased {
        name: String,
        database: String,
    },
    Reworded,
    RewordedTooLate,
    /// What the model is looking up.
    LookingUp(String),
    /// Code's words, with no query behind them.
    Reply(String),
    /// The model's, likewise.
    ModelReply(String),
    /// Such words have gone to a client, and are not for the thread.
    RepliedToClient,
    /// A rejection of a client's card, after which nothing is drafted in its thread.
    RejectedForClient {
        by: String,
        reason: Option<String>,
    },
    /// Why the bot will not do what the mention asks.
    Declined(String),
    ModelDeclined,
    /// The built-in model could only guess.
    OutOfDepth,
    CannotPropose(String),
    Repairing {
        error: String,
    },
    QueryFailed {
        error: String,
    },
    GaveUp(Vec<Attempt>),
    Failed(String),
    ApprovalTooOld,
    Cancelled {
        by: String,
    },
    DraftCancelled {
        by: String,
    },
    WriteUnknown,
    Saved {
        by: String,
    },
    Disputed {
        by: String,
        note: String,
    },
    SavedQueries(Vec<ListedQuery>),
    Forgot {
        id: String,
    },
    NoSuchSavedQuery {
        id: String,
    },
    MayNotForget,
    Remembered {
        id: String,
    },
    /// How many allowed columns have their values known, and which do not.
    Learnt {
        read: usize,
        unread: Vec<ColumnName>,
    },
    Allowed {
        by: String,
        columns: Vec<ColumnName>,
        id: String,
    },
    Knowledge(KnowledgeList),
    Redrawn(Redrawn),
    ForgotLesson(ApprovedFact),
    Edited {
        turn: TurnId,
        revision: u32,
    },
    EditRefused(String),
    NoCardToEdit,
    SeveralCardsToEdit,
    Undelivered {
        what: String,
        reason: String,
    },
}

impl Outgoing {
    /// A new message.
    pub fn new(slot: Slot, post: Post) -> Self {
        Self {
            slot,
            replaces: false,
            awaited_since_ms: None,
            pings: Vec::new(),
            post,
        }
    }

    /// An edit of the message in this slot.
    pub fn edit(slot: Slot, post: Post) -> Self {
        Self {
            replaces: true,
            ..Self::new(slot, post)
        }
    }
}

impl Notice {
    /// How a turn that ends with this notice, and no query, has ended.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Help | Self::FileRead(_) | Self::FileUnreadable(_) => Outcome::NeedsInput,
            Self::Reply(_)
            | Self::ModelReply(_)
            | Self::SavedQueries(_)
            | Self::Knowledge(_)
            | Self::Pending(_)
            | Self::Redrawn(_)
            | Self::Learnt { .. }
            | Self::Forgot { .. }
            | Self::Edited { .. } => Outcome::Replied,
            Self::TooLong { .. }
            | Self::TooMany { .. }
            | Self::NotRead(_)
            | Self::FileErased { .. }
            | Self::Declined(_)
            | Self::ModelDeclined
            | Self::OutOfDepth
            | Self::CannotPropose(_)
            | Self::NoSuchSavedQuery { .. }
            | Self::MayNotForget
            | Self::EditRefused(_)
            | Self::NoCardToEdit
            | Self::SeveralCardsToEdit => Outcome::Refused,
            _ => Outcome::Failed,
        }
    }
}
