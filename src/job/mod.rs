//! The turn: one question's way from mention to answer, as a pure state machine.
//!
//! Invariant: [`ApprovedSql`] exists only for a turn in [`State::Running`], and the only way into
//! that state is an approval, by someone entitled, that names the waiting revision and its digest,
//! or an allowance that covers that digest. The store must vouch for an allowance before each try.
//! Nothing here does I/O or reads a clock.
//!
//! These types are stored as JSON. Add fields with defaults, and never change what a name means.

mod afterwards;
pub mod approval;
mod ask;
pub mod audience;
pub mod audit;
mod button;
pub mod call;
mod change;
mod closing;
mod decide;
mod delay;
mod draft;
mod file;
pub mod inbox;
pub mod investigation;
pub mod knowledge;
pub mod people;
mod pings;
pub mod plan;
pub mod post;
pub mod presentation;
mod refusal;
pub mod report;
pub mod review;
mod reword;
pub mod saving;
pub mod schedule;
pub mod scheduled_result;
pub mod sharing;
pub mod slot;
mod standing;
pub mod steps;
pub mod watch;
mod work;

use serde::{Deserialize, Serialize};

use self::afterwards::Offers;
pub use self::afterwards::SecondTry;
pub use self::ask::Question;
pub use self::button::{Action, Button, Ticket};
use self::call::ClientCall;
pub use self::change::{Change, Effect};
pub use self::decide::Act;
use self::delay::Delay;
pub use self::draft::{Draft, NearApproval, Origin, Rationale, Revision};
pub use self::file::AttachedFile;
use self::investigation::Investigation;
use self::knowledge::KnowledgeProposal;
use self::people::{Person, Requester};
pub use self::pings::ChannelContext;
use self::post::{Card, CardStatus, Post};
pub use self::refusal::{ActRefusal, EarlierAct};
pub use self::reword::Version;
use self::sharing::ShareOffer;
pub use self::standing::{
    NewApproval, NewApprovalContext, Predecessor, Revocation, StandingAuthority,
};
use self::steps::{Lookup, PastStep};
use self::watch::Watch;
pub use self::work::{Position, Progress, Worded};
use crate::ids::{ApprovalId, Platform, ThreadId, TurnId};
use crate::job::schedule::ScheduleRequest;

/// Guard refusals, the database's refusals and run errors share these.
pub const MAX_ATTEMPTS: usize = 3;
/// How often one step may be cut short. A crash counts, because a try is recorded before the work.
pub const MAX_TRIES: u8 = 3;

/// One question, and where its answer stands. This is the checkpoint that the store keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub thread: ThreadId,
    /// The configured database, whose rules of review apply even where there is a `file`.
    pub database: String,
    /// Present if its SQL runs on an attached file, in place of that database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Box<AttachedFile>>,
    /// The person who answers for the question.
    pub asker: Person,
    /// Absent from a turn that an earlier release stored.
    #[serde(default)]
    requester: Option<Requester>,
    #[serde(default)]
    #[serde(rename = "venue")]
    pub context: ChannelContext,
    pub question: String,
    pub asked_ms: i64,
    /// Present once the mention has been edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// How many cards it has had.
    pub revisions: u32,
    /// SQL that failed, for the model to repair.
    pub attempts: Vec<Attempt>,
    /// How often the current step has started, leaving out the tries that found an outage.
    pub tries: u8,
    /// Its look-ups, and the drafts that were sent back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PastStep>,
    /// Present from the end of a plan's first query until the turn ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub investigation: Option<Box<Investigation>>,
    /// How many tokens its model calls have used, in and out.
    #[serde(default)]
    pub tokens: u64,
    /// Present if a button under an earlier answer started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_try: Option<SecondTry>,
    /// Present while the thread is being told that the current step is delayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
    /// Whether the mention was refused at once. It then does not count toward the hourly limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_turned_away: bool,
    /// Present if it asks for a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "wish")]
    pub schedule_request: Option<ScheduleRequest>,
    /// Present if it is an allowance's keeper.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Box<Watch>>,
    /// Present if an MCP client has asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Box<ClientCall>>,
    /// One for each private entry that its thread has been offered to share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    share_offers: Vec<ShareOffer>,
    /// When the reminder of its present wait is due, until that has been sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reminder_ms: Option<i64>,
    /// Private, so that no other module can put a turn into [`State::Running`].
    state: State,
}

/// Where a turn stands, with all that it needs to go on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Drafting(DraftGoal),
    Awaiting {
        revision: Revision,
        deadline_ms: i64,
    },
    /// A card that holds no SQL waits for its decision.
    AwaitingLesson {
        proposal: KnowledgeProposal,
        deadline_ms: i64,
    },
    /// `announced` says that the thread has a post with a Cancel button.
    Running {
        approved: Approved,
        announced: bool,
    },
    /// The second pause: the result waits for an approver to share it.
    Previewing {
        run: Run,
        deadline_ms: i64,
    },
    Answering(Run),
    /// A keeper, between its wakings.
    Resting {
        until_ms: i64,
    },
    Ended(Ending),
}

/// What a mention asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftGoal {
    Question,
    /// The asker's own SQL, which needs no model.
    Sql(String),
    /// Likewise, but of several statements.
    Plan(String),
    /// What follows a plan's run: a report, or a further plan.
    Weigh {
        approver: Person,
    },
    Revise {
        sql: String,
        note: String,
        by: Person,
    },
    /// An edit, by mention, of another turn's waiting card.
    Edit {
        ticket: Ticket,
        sql: String,
        by: people::Actor,
    },
    /// A look-up that a person has asked for, and then a draft.
    LookUp(Lookup),
    ListSaved,
    ListKnowledge,
    ListPending,
    ListAllowed,
    ListSchedules,
    Revoke {
        id: ApprovalId,
        by: people::Actor,
    },
    Renew {
        id: ApprovalId,
        days: Option<u32>,
    },
    /// A keeper's look at what is due.
    Tend,
    /// A keeper's SQL, for the run that is due.
    FillDates,
    Forget(String),
    /// The same, by someone who is no approver, in their direct messages.
    ForgetOwn(String),
    Share(String),
    Remember(String),
    Learn,
    /// What follows the approval of `learn`.
    ReadValues {
        approver: Person,
    },
}

/// A revision, and the approval that lets it run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub revision: Revision,
    pub by: Person,
    at_ms: i64,
    /// Present if they approved it beforehand, with an allowance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<StandingAuthority>,
}

/// A finished query. Its rows are stored apart, and only until they are delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub approved: Approved,
    pub rows: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    pub digest: String,
    pub duration_ms: u64,
    /// What code says of a scheduled run's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

/// SQL that failed, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub sql: String,
    pub error: String,
    /// Whether the error came from a run, and so may quote a value.
    pub ran: bool,
}

/// How a turn ended, and what a follow-up or a Save may still use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The last SQL that had a card.
    pub sql: Option<String>,
    /// The answer's wording, the reply, or the reason for failure.
    pub text: Option<String>,
    /// Who ended it or, for an answer, who approved it.
    pub by: Option<Person>,
    /// Whether the rows filled a limit that nobody asked for.
    pub may_have_more: bool,
    /// Present until the answer's Save button is used.
    pub saveable: Option<Saveable>,
    /// Present for an answer to a read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    offers: Option<Offers>,
}

/// What an answer's Save button would keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saveable {
    pub digest: String,
    /// The question in a form that stands alone.
    pub question: String,
}

/// The ways in which a turn can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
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

/// One statement that a person has approved. Only a running turn can give one.
#[derive(Debug)]
pub struct ApprovedSql<'a> {
    draft: &'a Draft,
    key: String,
}

impl ApprovedSql<'_> {
    /// The SQL, and the database that it was checked against.
    pub fn draft(&self) -> &Draft {
        self.draft
    }

    /// Names this approval, so that a warehouse can recognise a retry.
    pub fn key(&self) -> String {
        self.key.clone()
    }
}

impl Turn {
    /// Where the turn stands.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// What kind of party started the turn.
    pub fn requester(&self) -> Requester {
        match (self.requester, self.thread.platform()) {
            (Some(requester), _) => requester,
            (None, Some(Platform::Terminal)) => Requester::TerminalUser,
            (None, _) => Requester::ChatMember,
        }
    }

    /// The proof that a warehouse asks for. It is there only while the turn is running, and in a
    /// plan it is for the first query that has not finished.
    pub fn approved_sql(&self) -> Option<ApprovedSql<'_>> {
        let State::Running { approved, .. } = &self.state else {
            return None;
        };
        let Approved {
            revision, standing, ..
        } = approved;
        if standing.as_ref().is_some_and(|own| !own.is_confirmed) {
            return None;
        }
        let place = self.next_place();
        Some(ApprovedSql {
            draft: revision.draft.queries().nth(place)?,
            key: self.run_key(revision, place),
        })
    }

    /// The same for every try at one query, and for no other query.
    pub fn run_key(&self, revision: &Revision, place: usize) -> String {
        match place {
            0 => format!("{}-{}", self.id, revision.number),
            later => format!("{}-{}-{later}", self.id, revision.number),
        }
    }

    /// The revision that is waiting, running or being answered.
    pub fn revision(&self) -> Option<&Revision> {
        match &self.state {
            State::Awaiting { revision, .. } => Some(revision),
            State::Running { approved, .. } => Some(&approved.revision),
            State::Previewing { run, .. } | State::Answering(run) => Some(&run.approved.revision),
            State::Drafting(_)
            | State::AwaitingLesson { .. }
            | State::Resting { .. }
            | State::Ended(_) => None,
        }
    }

    /// The last SQL that had a card.
    pub fn last_sql(&self) -> Option<String> {
        match self.ending() {
            Some(ending) => ending.sql.clone(),
            None => Some(self.revision()?.draft.whole_text()),
        }
    }

    /// What this turn's live buttons carry.
    pub fn ticket(&self) -> Option<Ticket> {
        let digest = match &self.state {
            State::Ended(Ending {
                offers: Some(offers),
                ..
            }) => offers.digest.clone(),
            State::Ended(ending) => ending.saveable.as_ref()?.digest.clone(),
            State::AwaitingLesson { proposal, .. } => proposal.entry.digest(),
            _ => self.revision()?.digest(),
        };
        Some(Ticket {
            turn: self.id.clone(),
            revision: self.revisions,
            digest,
        })
    }

    /// How it ended, if it has.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            State::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// When a worker must next look at this turn.
    pub fn due_ms(&self, now_ms: i64) -> Option<i64> {
        match &self.state {
            State::Drafting(_) | State::Running { .. } | State::Answering(_) => Some(now_ms),
            State::Awaiting { .. } | State::AwaitingLesson { .. } | State::Previewing { .. } => {
                self.reminder_ms.or(self.deadline_ms())
            }
            State::Resting { until_ms } => Some(*until_ms),
            State::Ended(_) => self.call.as_ref()?.kept_until_ms(),
        }
    }

    /// Until when it waits for a person, if it is waiting for one.
    pub fn deadline_ms(&self) -> Option<i64> {
        match &self.state {
            State::Awaiting { deadline_ms, .. }
            | State::AwaitingLesson { deadline_ms, .. }
            | State::Previewing { deadline_ms, .. } => Some(*deadline_ms),
            State::Drafting(_)
            | State::Running { .. }
            | State::Answering(_)
            | State::Resting { .. }
            | State::Ended(_) => None,
        }
    }

    /// One word for where it stands, or for how it ended.
    pub fn status(&self) -> &'static str {
        match &self.state {
            State::Drafting(_) => "drafting",
            State::Awaiting { .. } | State::AwaitingLesson { .. } => "awaiting",
            State::Running { .. } => "running",
            State::Previewing { .. } => "previewing",
            State::Answering(_) => "answering",
            State::Resting { .. } => "resting",
            State::Ended(ending) => ending.outcome.name(),
        }
    }

    /// The post whose buttons are live, for showing it again.
    pub fn waiting_post(&self) -> Option<Post> {
        let status = CardStatus::Waiting {
            deadline_ms: self.deadline_ms()?,
        };
        match &self.state {
            State::Awaiting { revision, .. } => Some(self.card(revision, status)),
            State::AwaitingLesson { proposal, .. } => Some(self.lesson_card(proposal, status)),
            State::Previewing { .. } => {
                let ticket = self.ticket()?;
                Some(Post::Preview(match &self.call {
                    Some(call) => post::PreviewStatus::WaitingFor(call.client.clone(), ticket),
                    None => post::PreviewStatus::Waiting(ticket),
                }))
            }
            _ => None,
        }
    }

    fn card(&self, revision: &Revision, status: CardStatus) -> Post {
        Post::Card(Box::new(Card {
            asker: self.asker.name.clone(),
            caller: self.call.as_deref().map(ClientCall::caller),
            question: self.question.clone(),
            database: self.source_name(),
            is_about_file: self.file.is_some(),
            revision: revision.clone(),
            status,
        }))
    }
}

impl Outcome {
    /// The word that the store, the audit and the metrics use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Replied => "replied",
            Self::NeedsInput => "needs_input",
            Self::Rejected => "rejected",
            Self::Refused => "refused",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
            Self::Discarded => "discarded",
            Self::Withdrawn => "withdrawn",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}
