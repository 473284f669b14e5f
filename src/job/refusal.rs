//! Why a click or a form changed nothing.

use super::people::Person;
use crate::ids::{PersonId, TurnId};

/// Why an act changed nothing. `render` gives each its sentence.
#[derive(Clone, Debug, PartialEq)]
pub enum ActRefusal {
    /// It names the approvers.
    NotApprover(Vec<PersonId>),
    NotInvolved,
    /// The platform could not say who is in an approvers' group.
    GroupsUnknown,
    /// The act is to be tried again, once the platform has said who can read the thread.
    AudienceUnknown,
    NeedsSecondPerson,
    WriteInTerminal,
    NeedsReviewChannel,
    WriteCannotBeCancelled,
    /// The ticket names an earlier revision, another thread, or nothing.
    Stale,
    Expired,
    Decided {
        earlier: EarlierAct,
        by: Option<Person>,
    },
    /// The platform could not say who this is, or says that they are an outsider.
    Unverified(String),
    /// The click came from a place that the bot does not serve.
    Misplaced,
    /// The store did not answer, so the act may be tried again.
    NotRecorded(TurnId),
    TooLongForForm(TurnId),
    LookupCannotBeEdited,
    RenewalCannotBeChanged,
    /// What a card would renew has been revoked or renewed since.
    NothingToRenew,
    /// A schedule of the whole channel is to be changed from a private thread.
    EditedInPrivate,
    NothingToStop,
    NoGrantToStop,
    /// The channel has as many schedules as this limit.
    TooManySchedules(u32),
    TooManyFacts,
    NoModel,
    NoNote,
    NoteAndSql,
    OldList,
    /// A whole sentence on why what was typed cannot be done.
    Declined(String),
    /// What the guard said of an edit.
    Guard(crate::sql::guard::Refusal),
    /// What the database said of an edit.
    Database(String),
    /// The database could not be asked about an edit.
    Outage(String),
}

/// What had been done to a turn before an act that came too late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierAct {
    Approved,
    SentBack,
    Rejected,
    Cancelled,
    Discarded,
    Saved,
    Shared,
    Disputed,
    LookedUp,
    Scheduled,
    ChoseReading,
    /// The turn ended without a person's act, as on a failure.
    Other,
}

impl EarlierAct {
    pub(super) fn by(self, person: &Person) -> ActRefusal {
        ActRefusal::Decided {
            earlier: self,
            by: Some(person.clone()),
        }
    }

    pub(super) fn by_someone(self) -> ActRefusal {
        ActRefusal::Decided {
            earlier: self,
            by: None,
        }
    }
}
