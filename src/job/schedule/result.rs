//! A scheduled run's result, and how it gets into a thread that people can use.
//!
//! It is a post in the schedule's own outbox. Its message opens a thread, in which a question then
//! starts with its queries already run. The first run opens none: it is told in the card's thread.

use serde::{Deserialize, Serialize};

use super::last_run::Snapshot;
use crate::ids::{ApprovalId, ThreadId, TurnId};
use crate::job::authority::Approved;
use crate::job::button::Ticket;
use crate::job::people::Person;
use crate::job::report::FinishedQuery;
use crate::job::turn::{ChannelContext, Requester, Turn};

/// A run that starts this long after its time is late.
const LATE_MS: i64 = 60_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledResult {
    pub schedule: ApprovalId,
    pub title: String,
    pub due: DueRun,
    /// Present for the first run: the thread of the schedule's card.
    pub card_thread: Option<ThreadId>,
    pub alert: Option<AlertPost>,
    /// When the run was due that this one is compared with, if that is known.
    pub last_due_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    pub sections: Vec<Section>,
    pub approved: Approved,
    pub(super) owner: Person,
    pub database: String,
    pub(super) context: ChannelContext,
}

/// One run of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DueRun {
    pub due_ms: i64,
    pub started_ms: i64,
    /// Whether earlier due times were missed, and get no run.
    pub follows_a_gap: bool,
    /// Whether it is the run that the approval itself brings.
    #[serde(default)]
    pub is_first: bool,
}

/// What an alert's post says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertPost {
    pub verdict: String,
    pub holds: bool,
    /// The place of the condition's column.
    pub watched: Option<usize>,
    /// The rows to show, if not the first ones.
    pub rows: Option<Vec<usize>>,
}

/// One query of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub query: FinishedQuery,
    pub notes: SectionNotes,
}

/// What code has found out about one query's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SectionNotes {
    /// Whether its SQL has moving dates, and so differs from the card's.
    pub has_moving_dates: bool,
    /// What its periods were in this run.
    pub periods: Vec<String>,
    pub warnings: Vec<String>,
    /// What it is to be compared with.
    pub earlier: Option<Snapshot>,
    /// Present if it is not compared in that way: some sentences in the place of that.
    pub remark: Option<String>,
}

impl ScheduledResult {
    /// The turn that tells it, in its thread.
    pub fn turn(&self, id: TurnId, thread: ThreadId) -> Turn {
        Turn::new(
            id,
            thread,
            &self.database,
            &self.owner,
            Requester::Schedule,
            self.context.clone(),
            &self.title,
        )
    }

    pub fn is_late(&self) -> bool {
        let delay_ms = self.approved.at_ms - self.due.due_ms;
        !self.due.is_first && (self.due.follows_a_gap || delay_ms >= LATE_MS)
    }

    /// What each query's rows are stored under. They are where the run's question will look for them.
    pub fn rows_ids(&self, run: &TurnId) -> Vec<TurnId> {
        match &self.sections[..] {
            [_] => vec![run.clone()],
            several => (1..=several.len()).map(|own| run.of_query(own)).collect(),
        }
    }

    /// What its Stop button carries.
    pub fn stop_ticket(&self) -> Ticket {
        Ticket {
            turn: self.schedule.job_id(),
            revision: 0,
            digest: self.schedule.to_string(),
        }
    }

    /// Its verdict and its warnings, for a result that is told only after a preview.
    pub fn remarks(&self) -> Option<String> {
        let verdict = self.alert.iter().map(|alert| alert.verdict.clone());
        let notes = self.sections.iter().map(|section| &section.notes);
        let others = notes.flat_map(|own| own.warnings.iter().chain(&own.remark).cloned());
        verdict
            .chain(others)
            .reduce(|all, next| format!("{all} {next}"))
    }
}
