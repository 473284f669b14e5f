//! What is particular to a turn that an MCP client has asked for.
//!
//! Invariants: no post of such a turn holds a value of its result; its client is given only the
//! results that [`ClientCall::results`] lists; and those are erased when its time is up.

use serde::{Deserialize, Serialize};

use super::query::Caveats;
use super::report::FinishedQuery;
use crate::ids::{ClientName, TurnId};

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
    #[serde(default)]
    pub caveats: Caveats,
    pub approver: String,
}

impl ClientCall {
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

    /// Returns the same results for the thread, without the errors, which may quote a value.
    pub(super) fn keep_results(&mut self, mut results: Vec<KeptResult>) -> Vec<KeptResult> {
        self.results.clone_from(&results);
        clear_errors(&mut results);
        results
    }
}

impl KeptResult {
    pub(super) fn of_query(query: &FinishedQuery) -> Self {
        let fills_its_limit = query.sql.facts().limit == Some(query.row_count);
        Self {
            in_plan: Some((query.number, query.purpose.clone())),
            sql: query.sql.text().to_owned(),
            outcome: query.outcome.clone().map(|_digest| query.row_count),
            is_cut: query.is_cut,
            may_have_more: query.is_from_model && fills_its_limit,
            reads_no_table: query.reads_no_table(),
            caveats: query.caveats.clone(),
            approver: query.approver.clone(),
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

pub(super) fn clear_errors(results: &mut [KeptResult]) {
    for result in results {
        if let Err(error) = &mut result.outcome {
            error.clear();
        }
    }
}
