//! The short messages that a job can post. `render` gives each its sentence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::approval::{MismatchReason, Revocation, StandingApproval};
use super::button::{Action, Ticket};
use super::ending::{LastWords, Outcome};
use super::file_question::FileQuestion;
use super::knowledge::ApprovedFact;
use super::past_step::Attempt;
use super::presentation::ChartKind;
use crate::ids::{ApprovalId, ThreadId, TurnId};
use crate::sql::catalog::ColumnName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Reminder {
        asker: String,
        deadline_ms: i64,
    },
    Rejected {
        by: String,
        reason: Option<String>,
    },
    /// Why a card was rejected, said afterwards.
    Reason {
        by: String,
        reason: String,
    },
    Expired,
    Pending(PendingList),
    Given(Box<StandingApproval>),
    Revoked(Revocation),
    GrantsEnded {
        ids: Vec<ApprovalId>,
        by: String,
    },
    /// A standing approval or a grant has ceased to hold between two tries at a run.
    NotRunAgain {
        id: ApprovalId,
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
    Stopped {
        id: ApprovalId,
        title: String,
        by: String,
    },
    /// A schedule from an earlier store format has been paused.
    NeedsNewDates(Box<StandingApproval>),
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
    FileAmbiguous(FileQuestion),
    /// It takes that question's place.
    ReadingChosen {
        by: String,
        label: String,
    },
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
    /// The model's words, with no query behind them.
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
    /// What `allowed` and `schedules` list.
    Approvals(EntryList),
    Redrawn(Redrawn),
    ForgotFact(ApprovedFact),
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
    pub facts: Vec<ApprovedFact>,
    /// How much else there is, such as "3 metrics".
    pub elsewhere: Vec<String>,
}

/// Any list of what the bot keeps, as it is shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EntryList {
    pub heading: String,
    pub entries: Vec<ListEntry>,
    pub footer: String,
    /// Whether it holds only what someone has asked to end.
    pub is_a_match: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListEntry {
    pub text: String,
    /// The button that removes it and its id, unless it comes from the knowledge file.
    pub removal: Option<(Action, String)>,
}

/// What `pending` lists, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingList {
    pub entries: Vec<PendingEntry>,
    /// How many cards wait, with those that are not listed.
    pub waiting: usize,
    /// Whether it leaves out other channels, because a whole channel will read it.
    pub is_of_one_channel: bool,
}

/// One card, or several that have the same SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingEntry {
    pub questions: Vec<PendingQuestion>,
    pub warnings: Vec<String>,
    /// What else its cards say that bears on the decision, each with its label.
    pub remarks: Vec<(String, String)>,
    /// The SQL and what the buttons carry, unless a decision needs more than that text.
    pub decision: Option<(String, Ticket)>,
}

/// The cards of one entry that ask the same. The thread and the link are the oldest's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingQuestion {
    pub subject: String,
    /// One for each card.
    pub askers: Vec<String>,
    pub thread: ThreadId,
    pub link: Option<String>,
}

/// An earlier answer's rows, drawn anew from memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Redrawn {
    pub of: TurnId,
    pub kind: Option<ChartKind>,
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
    /// The configured database, beside which it stands.
    pub database: String,
    /// How long the thread may be quiet before the file is erased.
    pub kept_for: Duration,
    /// The other files of the same mention.
    pub unread: Vec<Unread>,
}

/// Whether a notice's text may hold a value from a row. The audit keeps no such text.
enum Quotes {
    NoValue,
    Values,
}

impl Notice {
    /// How a job that ends with this notice has ended.
    pub fn outcome(&self) -> Outcome {
        self.as_ending().0
    }

    pub(super) fn last_words(&self) -> LastWords {
        match self.as_ending().1 {
            Quotes::NoValue => LastWords::without_values(self.to_string()),
            Quotes::Values => LastWords::with_values(self.to_string(), None),
        }
    }

    fn as_ending(&self) -> (Outcome, Quotes) {
        match self {
            Self::Help => (Outcome::NeedsInput, Quotes::NoValue),
            Self::FileAmbiguous(question) if question.is_about_a_left_out_sheet => {
                (Outcome::Replied, Quotes::Values)
            }
            Self::FileRead(_) | Self::FileUnreadable(_) | Self::FileAmbiguous(_) => {
                (Outcome::NeedsInput, Quotes::Values)
            }
            Self::Reply(_) | Self::ModelReply(_) | Self::Approvals(_) => {
                (Outcome::Replied, Quotes::Values)
            }
            Self::SavedQueries(_)
            | Self::Knowledge(_)
            | Self::Pending(_)
            | Self::Redrawn(_)
            | Self::Learnt { .. }
            | Self::Forgot { .. }
            | Self::ForgotFact(_)
            | Self::Remembered { .. }
            | Self::Given(_)
            | Self::Revoked(_)
            | Self::GrantsEnded { .. }
            | Self::Edited { .. } => (Outcome::Replied, Quotes::NoValue),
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
            | Self::SeveralCardsToEdit => (Outcome::Refused, Quotes::NoValue),
            Self::QueryFailed { .. } => (Outcome::Failed, Quotes::Values),
            Self::GaveUp(attempts) if attempts.last().is_some_and(|last| last.ran) => {
                (Outcome::Failed, Quotes::Values)
            }
            Self::GaveUp(_) | Self::Failed(_) => (Outcome::Failed, Quotes::NoValue),
            // These end no job, or are given their outcome by the code that ends it.
            Self::Reminder { .. }
            | Self::Rejected { .. }
            | Self::Reason { .. }
            | Self::Expired
            | Self::NotRunAgain { .. }
            | Self::EndsSoon(_)
            | Self::RanOut(_)
            | Self::ScheduleFailed { .. }
            | Self::CheckedAgain(_)
            | Self::Stopped { .. }
            | Self::NeedsNewDates(_)
            | Self::ReadingChosen { .. }
            | Self::Reworded
            | Self::RewordedTooLate
            | Self::LookingUp(_)
            | Self::RepliedToClient
            | Self::RejectedForClient { .. }
            | Self::Repairing { .. }
            | Self::ApprovalTooOld
            | Self::Cancelled { .. }
            | Self::DraftCancelled { .. }
            | Self::WriteUnknown
            | Self::Saved { .. }
            | Self::Disputed { .. }
            | Self::Allowed { .. }
            | Self::Undelivered { .. } => (Outcome::Failed, Quotes::NoValue),
        }
    }
}
