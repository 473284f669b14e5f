//! The turn: one question's way from mention to answer, as a pure state machine.
//!
//! Invariant: [`ApprovedSql`] exists only for a turn in [`State::Running`], and the only way into
//! that state is an approval, by someone entitled, that names the waiting revision and its digest.
//! Nothing here does I/O or reads a clock.
//!
//! These types are stored as JSON. Add fields with defaults, and never change what a name means.

mod decide;
pub mod post;
pub mod review;
mod work;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::decide::{Act, Action, Button, Refusal, Ticket};
use self::post::{Card, CardStatus, Notice, Outgoing, Post};
use self::review::{Person, Rules};
pub use self::work::{Progress, Stage};
use crate::audit::Record;
use crate::guard::CheckedSql;
use crate::ids::{ThreadId, TurnId, digest};
use crate::rows::{Estimate, Rows};

/// Guard refusals, plan errors and run errors share these.
pub const MAX_ATTEMPTS: usize = 3;
/// How often one step may start. A crash counts, because a try is recorded before the work.
pub const MAX_TRIES: u8 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: TurnId,
    pub thread: ThreadId,
    pub database: String,
    pub asker: Person,
    pub question: String,
    pub asked_ms: i64,
    /// How many cards it has had.
    pub revisions: u32,
    /// SQL that failed, for the model to repair.
    pub attempts: Vec<Attempt>,
    /// How often the current step has started.
    pub tries: u8,
    /// How many look-ups the model has asked for.
    pub lookups: u8,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Drafting(Brief),
    Awaiting {
        revision: Revision,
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
    Ended(Ending),
}

/// What a mention asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Brief {
    Question,
    /// The asker's own SQL, which needs no model.
    Sql(String),
    Revise {
        sql: String,
        note: String,
        by: Person,
    },
    /// An edit, by mention, of another turn's waiting card.
    Edit {
        ticket: Ticket,
        sql: String,
        by: review::Actor,
    },
    ListSaved,
    Forget(String),
}

/// SQL that has passed the guard and the database's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub sql: CheckedSql,
    /// Identifies the database that it was checked against.
    pub target: String,
    pub estimate: Estimate,
    pub origin: Origin,
    pub account: Account,
}

/// How a draft reads its question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub explanation: String,
    pub assumptions: Vec<String>,
    /// A vague request or a follow-up, put as one clear question.
    pub restated: Option<String>,
    /// Whether the question leans on earlier turns or a reviewer's note, and so does not describe the SQL by itself.
    pub follows_up: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Model,
    /// The model, following this person's note.
    Revised {
        by: Person,
        note: String,
    },
    Saved,
    Written(Person),
    Edited(Person),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub draft: Draft,
    /// The SQL that an edit or a note replaced.
    pub replaces: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub revision: Revision,
    pub by: Person,
    pub at_ms: i64,
}

/// A finished query. Its rows are stored apart, and only until they are delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub approved: Approved,
    pub rows: u64,
    pub digest: String,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub sql: String,
    pub error: String,
    /// Whether the error came from a run, and so may quote a value.
    pub ran: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// The last SQL that had a card.
    pub sql: Option<String>,
    /// The answer's wording, the reply, or the reason for failure.
    pub text: Option<String>,
    /// The person who ended it, if one did.
    pub by: Option<Person>,
    /// Whether the rows filled a limit that nobody asked for.
    pub may_have_more: bool,
    /// Present until the answer's Save button is used.
    pub saveable: Option<Saveable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saveable {
    pub digest: String,
    /// The question in a form that stands alone.
    pub question: String,
}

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
    Failed,
    /// A write may or may not have happened.
    Unknown,
}

/// All that one event does. The store commits it whole or not at all.
#[derive(Debug)]
pub struct Change {
    pub turn: Turn,
    pub records: Vec<Record>,
    pub posts: Vec<Outgoing>,
    pub effect: Effect,
    /// How long to wait before the next step.
    pub pause_ms: i64,
}

/// What else the store must do in the same transaction.
#[derive(Debug)]
pub enum Effect {
    None,
    KeepRows(Rows),
    DropRows,
    SaveQuery { question: String, sql: String },
    ForgetQuery { id: String },
}

/// SQL that a person has approved. Only a running turn can give one.
#[derive(Debug)]
pub struct ApprovedSql<'a> {
    turn: &'a TurnId,
    revision: &'a Revision,
}

impl ApprovedSql<'_> {
    pub fn draft(&self) -> &Draft {
        &self.revision.draft
    }

    /// Names this approval, so that a warehouse can recognise a retry.
    pub fn key(&self) -> String {
        format!("{}-{}", self.turn, self.revision.number)
    }
}

/// A mention, ready to become a turn.
#[derive(Clone, Debug)]
pub struct Question {
    pub id: TurnId,
    pub thread: ThreadId,
    pub database: String,
    pub asker: Person,
    pub text: String,
}

impl Question {
    pub fn start(self, brief: Brief, now_ms: i64) -> Change {
        let takes_time = brief == Brief::Question;
        let mut change = self.open(brief, now_ms);
        if takes_time {
            change.notify("working", Notice::Working);
        }
        change
    }

    /// A turn that ends at once, with help or a refusal.
    pub fn decline(self, notice: Notice, now_ms: i64) -> Change {
        let mut change = self.open(Brief::Question, now_ms);
        change.end_with(notice.outcome(), notice);
        change
    }

    fn open(self, brief: Brief, now_ms: i64) -> Change {
        let Self { id, thread, database, asker, text: question } = self;
        let detail = json!({ "question": question, "database": database });
        let state = State::Drafting(brief);
        let turn = Turn {
            id,
            thread,
            database,
            asker,
            question,
            asked_ms: now_ms,
            revisions: 0,
            attempts: Vec::new(),
            tries: 0,
            lookups: 0,
            state,
        };
        let mut change = Change::of(&turn);
        change.record_by(&turn.asker, "asked", detail);
        change
    }
}

impl Turn {
    pub fn approved_sql(&self) -> Option<ApprovedSql<'_>> {
        match &self.state {
            State::Running { approved, .. } => Some(ApprovedSql { turn: &self.id, revision: &approved.revision }),
            _ => None,
        }
    }

    /// The revision that is waiting, running or being answered.
    pub fn revision(&self) -> Option<&Revision> {
        match &self.state {
            State::Awaiting { revision, .. } => Some(revision),
            State::Running { approved, .. } => Some(&approved.revision),
            State::Previewing { run, .. } | State::Answering(run) => Some(&run.approved.revision),
            State::Drafting(_) | State::Ended(_) => None,
        }
    }

    /// What this turn's live buttons carry.
    pub fn ticket(&self) -> Option<Ticket> {
        let digest = match &self.state {
            State::Ended(ending) => ending.saveable.as_ref()?.digest.clone(),
            _ => self.revision()?.digest(),
        };
        Some(Ticket { turn: self.id.clone(), revision: self.revisions, digest })
    }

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
            State::Awaiting { deadline_ms, .. } | State::Previewing { deadline_ms, .. } => Some(*deadline_ms),
            State::Ended(_) => None,
        }
    }

    pub fn status(&self) -> &'static str {
        match &self.state {
            State::Drafting(_) => "drafting",
            State::Awaiting { .. } => "awaiting",
            State::Running { .. } => "running",
            State::Previewing { .. } => "previewing",
            State::Answering(_) => "answering",
            State::Ended(ending) => ending.outcome.name(),
        }
    }

    /// The post whose buttons are live, for showing it again.
    pub fn waiting_post(&self) -> Option<Post> {
        match &self.state {
            State::Awaiting { revision, deadline_ms } => {
                Some(self.card(revision, CardStatus::Waiting { deadline_ms: *deadline_ms }))
            }
            State::Previewing { .. } => Some(Post::Held(post::HeldStatus::Waiting(self.ticket()?))),
            _ => None,
        }
    }

    fn card(&self, revision: &Revision, status: CardStatus) -> Post {
        Post::Card(Box::new(Card {
            asker: self.asker.name.clone(),
            question: self.question.clone(),
            database: self.database.clone(),
            revision: revision.clone(),
            status,
        }))
    }
}

impl Revision {
    /// Covers the database and the SQL, so that a click approves nothing but what it saw.
    pub fn digest(&self) -> String {
        digest([&self.draft.target, self.draft.sql.text()])[..16].to_owned()
    }

    pub fn is_write(&self) -> bool {
        self.draft.sql.facts().write.is_some()
    }

    pub fn author(&self) -> Option<&Person> {
        match &self.draft.origin {
            Origin::Model | Origin::Saved => None,
            Origin::Revised { by, .. } | Origin::Written(by) | Origin::Edited(by) => Some(by),
        }
    }

    fn detail(&self) -> Value {
        json!({ "revision": self.number, "digest": self.digest(), "sql": self.draft.sql.text(), "tables": self.draft.sql.facts().tables })
    }
}

impl Outcome {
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
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}

/// The moves that both people and workers make.
impl Change {
    fn of(turn: &Turn) -> Self {
        Self { turn: turn.clone(), records: Vec::new(), posts: Vec::new(), effect: Effect::None, pause_ms: 0 }
    }

    fn record(&mut self, action: &'static str, detail: Value) {
        self.records.push(Record::by_bot(action, detail));
    }

    fn record_by(&mut self, person: &Person, action: &'static str, mut detail: Value) {
        detail["name"] = json!(person.name);
        self.records.push(Record { actor: person.id.0.clone(), action, detail });
    }

    fn post(&mut self, slot: &str, post: Post) {
        self.posts.push(Outgoing { slot: format!("{slot}{}", self.turn.revisions), replaces: false, post });
    }

    fn repost(&mut self, slot: &str, post: Post) {
        self.posts.push(Outgoing { slot: format!("{slot}{}", self.turn.revisions), replaces: true, post });
    }

    fn notify(&mut self, slot: &str, notice: Notice) {
        self.post(slot, Post::Notice(notice));
    }

    /// Moves to `state`, taking the Cancel button away if the thread has one.
    fn enter(&mut self, state: State) {
        if let State::Running { announced: true, .. } = self.turn.state {
            self.repost("running", Post::Running(None));
        }
        self.turn.state = state;
        self.turn.tries = 0;
    }

    fn propose(&mut self, draft: Draft, replaces: Option<String>, rules: &Rules, now_ms: i64) {
        self.turn.revisions += 1;
        let revision = Revision { number: self.turn.revisions, draft, replaces };
        let deadline_ms = now_ms + rules.expires_ms;
        match revision.author() {
            Some(author) => self.record_by(author, "proposed", revision.detail()),
            None => self.record("proposed", revision.detail()),
        }
        self.post("card", self.turn.card(&revision, CardStatus::Waiting { deadline_ms }));
        self.enter(State::Awaiting { revision, deadline_ms });
    }

    fn retire_card(&mut self, revision: &Revision, status: CardStatus) {
        self.repost("card", self.turn.card(revision, status));
    }

    fn end(&mut self, outcome: Outcome, text: Option<String>, by: Option<&Person>) {
        let sql = self.turn.revision().map(|revision| revision.draft.sql.text().to_owned());
        self.record("ended", json!({ "outcome": outcome, "text": text }));
        self.turn.attempts.clear();
        self.enter(State::Ended(Ending { outcome, sql, text, by: by.cloned(), may_have_more: false, saveable: None }));
    }

    fn end_with(&mut self, outcome: Outcome, notice: Notice) {
        self.end(outcome, Some(notice.to_string()), None);
        self.notify("end", notice);
    }
}
