//! What is particular to a turn that an MCP client has asked for.
//!
//! Invariants: no post of such a turn holds a value of its result; its client is given only the
//! results that [`ClientCall::results`] lists; and those are erased when its time is up.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::investigation::FinishedQuery;
use super::post::{CardStatus, Decision, Notice, Post, PreviewStatus, Verdict};
use super::slot::SlotKind;
use super::{Change, Effect, Outcome, Run, State, Turn};
use crate::ids::{ClientName, TurnId};
use crate::job::audit::{AuditAction, Record};

/// What the thread is told in place of a database's message.
pub(super) const WITHHELD: &str =
    "the database's message is for the agent alone, as it may quote a value";

/// A client's call, and what has come of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientCall {
    pub client: ClientName,
    /// Why it wants its SQL to run, in its own words. A question has none.
    pub reason: Option<String>,
    /// The same for every call that asks for the same thing.
    pub digest: String,
    pub is_write: bool,
    /// How long the outcome is kept for it once the turn has ended.
    keep_ms: i64,
    /// Who last edited or revised the SQL, if anyone has.
    pub changed_by: Option<String>,
    /// Empty until the results are the client's to read.
    pub results: Vec<KeptResult>,
    /// Words for the client alone, as they may quote a value: a run's error, or the model's reply.
    pub message: Option<String>,
    pub keeping: Keeping,
}

/// How far a client's outcome is on its way to being erased.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keeping {
    NotEnded,
    Kept {
        ended_ms: i64,
        /// When the client was first given it.
        fetched_ms: Option<i64>,
    },
    Erased,
}

/// What a card says of the client that asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub client: ClientName,
    pub reason: Option<String>,
}

/// A query that has run for a client. Its rows are stored apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptResult {
    /// Its number and its purpose, if it is one of a plan's.
    pub in_plan: Option<(usize, String)>,
    pub sql: String,
    /// How many rows it gave, or else the database's error.
    pub outcome: Result<u64, String>,
    pub is_cut: bool,
    /// Whether the rows fill a limit that a model chose.
    pub may_have_more: bool,
    /// Whether a model's query gave them without reading any data.
    pub reads_no_table: bool,
    pub approver: String,
    pub duration_ms: u64,
}

impl ClientCall {
    /// A call that has yet to be answered.
    pub fn new(caller: Caller, digest: String, keep_ms: i64) -> Self {
        Self {
            client: caller.client,
            reason: caller.reason,
            digest,
            keep_ms,
            is_write: false,
            message: None,
            changed_by: None,
            results: Vec::new(),
            keeping: Keeping::NotEnded,
        }
    }

    /// Who calls, and why.
    pub fn caller(&self) -> Caller {
        Caller {
            client: self.client.clone(),
            reason: self.reason.clone(),
        }
    }

    /// Whether its outcome waits, and has yet to be given to the client.
    pub fn is_unfetched(&self) -> bool {
        matches!(
            self.keeping,
            Keeping::Kept {
                fetched_ms: None,
                ..
            }
        )
    }

    /// When its outcome is to be erased, for as long as that is kept.
    pub fn kept_until_ms(&self) -> Option<i64> {
        match self.keeping {
            Keeping::Kept { ended_ms, .. } => Some(ended_ms + self.keep_ms),
            Keeping::NotEnded | Keeping::Erased => None,
        }
    }
}

impl KeptResult {
    pub(super) fn of_run(run: &Run, may_have_more: bool) -> Self {
        let draft = &run.approved.revision.draft;
        Self {
            in_plan: None,
            sql: draft.sql.text().to_owned(),
            outcome: Ok(run.rows),
            is_cut: run.is_cut,
            may_have_more,
            reads_no_table: draft.origin.is_from_model() && draft.sql.facts().tables.is_empty(),
            approver: run.approved.approver(0),
            duration_ms: run.duration_ms,
        }
    }

    pub(super) fn of_query(query: &FinishedQuery) -> Self {
        let fills_its_limit = query.sql.facts().limit == Some(query.row_count);
        Self {
            in_plan: Some((query.number, query.purpose.clone())),
            sql: query.sql.text().to_owned(),
            outcome: query.outcome.clone().map(|_digest| query.row_count),
            is_cut: query.is_cut,
            may_have_more: query.is_from_model && fills_its_limit,
            reads_no_table: query.reads_no_table(),
            approver: query.approver.clone(),
            duration_ms: query.run.duration_ms,
        }
    }

    /// What its rows are stored under.
    pub fn rows_id(&self, turn: &TurnId) -> TurnId {
        match self.in_plan {
            Some((number, _)) => turn.of_query(number),
            None => turn.clone(),
        }
    }
}

impl Turn {
    /// The agent that has asked, unless a person has.
    pub fn client(&self) -> Option<&ClientName> {
        self.call.as_ref().map(|call| &call.client)
    }

    /// Notes that its client is being given the outcome. Returns `None` unless that is for the
    /// first time.
    pub fn note_fetch(&self, now_ms: i64) -> Option<Change> {
        let mut change = Change::of(self);
        let call = change.turn.call.as_mut()?;
        let Keeping::Kept {
            fetched_ms: fetched_ms @ None,
            ..
        } = &mut call.keeping
        else {
            return None;
        };
        *fetched_ms = Some(now_ms);
        if !call.results.is_empty() {
            change.record_by_client(AuditAction::Fetched, json!({}))?;
        }
        Some(change)
    }

    /// Ends the turn on its client's word. Returns `None` if it has ended, or is just about to.
    pub fn withdraw(&self, now_ms: i64) -> Option<Change> {
        let by = self.call.as_ref()?.client.to_string();
        let decision = Decision {
            verdict: Verdict::Withdrawn,
            by: by.clone(),
            by_id: None,
            at_ms: now_ms,
        };
        let mut change = Change::of(self);
        change.record_by_client(
            AuditAction::Cancelled,
            json!({ "revision": self.revisions }),
        )?;
        match &self.state {
            State::Drafting(_) if self.investigation.is_none() => {
                change.notify(SlotKind::End, Notice::DraftCancelled { by })
            }
            State::Awaiting { revision, .. } => {
                change.retire_card(revision, CardStatus::Decided(decision))
            }
            State::Running { approved, .. } => {
                self.require_stoppable(&approved.revision).ok()?;
                change.notify(SlotKind::End, Notice::Cancelled { by });
            }
            State::Previewing { .. } => {
                let post = Post::Preview(PreviewStatus::Decided(decision));
                change.close_review(SlotKind::Preview, post);
                change.effect = Effect::DropRows(vec![self.id.clone()]);
            }
            State::Drafting(_)
            | State::AwaitingLesson { .. }
            | State::Answering(_)
            | State::Resting { .. }
            | State::Ended(_) => return None,
        }
        change.end(Outcome::Cancelled, None, None);
        change.keep_for_client(now_ms);
        Some(change)
    }
}

impl Change {
    /// Lets the client read these results, and tells the thread how many rows they hold.
    pub(super) fn hand_over(&mut self, mut results: Vec<KeptResult>) {
        if let Some(call) = &mut self.turn.call {
            call.results.clone_from(&results);
            clear_errors(&mut results);
            let post = Post::Handover(call.client.clone(), results);
            self.post(SlotKind::Report, post);
        }
    }

    /// Ends the turn with words that only its client is given. The thread gets the notice.
    pub(super) fn end_in_private(&mut self, outcome: Outcome, message: String, notice: Notice) {
        if let Some(call) = &mut self.turn.call {
            call.message = Some(message);
        }
        self.end_with(outcome, notice);
    }

    /// Starts the time for which a client's outcome is kept, if its turn has just ended.
    pub(super) fn keep_for_client(&mut self, now_ms: i64) {
        if let (State::Ended(_), Some(call)) = (&self.turn.state, &mut self.turn.call)
            && call.keeping == Keeping::NotEnded
        {
            call.keeping = Keeping::Kept {
                ended_ms: now_ms,
                fetched_ms: None,
            };
        }
    }

    /// Returns `None` unless that time is up.
    pub(super) fn erase_kept(&mut self, now_ms: i64) -> Option<()> {
        let call = self.turn.call.as_mut()?;
        if now_ms < call.kept_until_ms()? {
            return None;
        }
        call.keeping = Keeping::Erased;
        clear_errors(&mut call.results);
        if call.message.take().is_some() || !call.results.is_empty() {
            let ids = call.results.iter().map(|kept| kept.rows_id(&self.turn.id));
            self.effect = Effect::DropRows(ids.chain([self.turn.id.clone()]).collect());
            self.record(AuditAction::Erased, json!({}));
        }
        Some(())
    }

    fn record_by_client(&mut self, action: AuditAction, detail: Value) -> Option<()> {
        let actor = self.turn.call.as_ref()?.client.actor();
        self.records.push(Record {
            actor,
            action,
            detail,
        });
        Some(())
    }
}

fn clear_errors(results: &mut [KeptResult]) {
    for result in results {
        if let Err(error) = &mut result.outcome {
            error.clear();
        }
    }
}
