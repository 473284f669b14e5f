//! How a scheduled run's result gets into a thread that people can use.
//!
//! It is a post in the schedule's own outbox. Its message opens a thread, in which a question then
//! starts with its query already run, and answers as any other does.

use serde::{Deserialize, Serialize};

use crate::ids::{ThreadId, TurnId};
use crate::job::authority::Run;
use crate::job::people::Person;
use crate::job::review::Rules;
use crate::job::turn::{ChannelContext, Requester, Turn};

/// A run that starts this long after its time is late.
const LATE_MS: i64 = 60_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledResult {
    pub question: String,
    pub due_ms: i64,
    pub is_late: bool,
    pub follows_a_gap: bool,
    pub is_alert: bool,
    /// What an alert has found, unless the result waits for an approver's preview.
    pub verdict: Option<String>,
    owner: Person,
    database: String,
    context: ChannelContext,
    pub run: Run,
}

/// One run of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DueRun {
    pub due_ms: i64,
    pub started_ms: i64,
    /// Whether earlier due times were missed, and get no run.
    pub follows_a_gap: bool,
}

/// What code has made of a scheduled run's rows.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// Present for an alert: whether its condition holds.
    pub holds: Option<bool>,
    /// The alert's verdict, or the change since the last run.
    pub remark: Option<String>,
    /// What to compare the next run with.
    pub snapshot: Option<String>,
}

impl ScheduledResult {
    pub(super) fn new(
        schedule: &Turn,
        due: DueRun,
        mut run: Run,
        finding: &Finding,
        rules: &Rules,
    ) -> Self {
        let is_alert = finding.holds.is_some();
        run.remark.clone_from(&finding.remark);
        // The schedule numbers its revisions by its runs, and the new question has just the one.
        run.approved.revision.number = 1;
        Self {
            question: schedule.text.clone(),
            due_ms: due.due_ms,
            is_late: due.follows_a_gap || run.approved.at_ms - due.due_ms >= LATE_MS,
            follows_a_gap: due.follows_a_gap,
            is_alert,
            verdict: run.remark.clone().filter(|_| is_alert && !rules.preview),
            owner: schedule.asker.clone(),
            database: schedule.database.clone(),
            context: schedule.context.clone(),
            run,
        }
    }

    /// The turn that tells it, in the thread that it has opened.
    pub fn turn(&self, id: TurnId, thread: ThreadId) -> Turn {
        Turn::new(
            id,
            thread,
            &self.database,
            &self.owner,
            Requester::Schedule,
            self.context.clone(),
            &self.question,
        )
    }
}
