//! Bulletins: how a scheduled run's result gets from its keeper into a thread that people can use.
//!
//! A bulletin is a post in the keeper's outbox. Its message opens the thread, and a turn there then
//! answers as any other does.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::people::{Person, Requester};
use super::post::Post;
use super::review::Rules;
use super::slot::SlotKind;
use super::watch::DueRun;
use super::{Approved, Change, ChannelContext, DraftGoal, Effect, Question, Run};
use crate::ids::{ApprovalId, ThreadId, TurnId};
use crate::job::audit::AuditAction;
use crate::sql::rows::PackedRows;

/// A run that starts this long after its time is late.
const LATE_MS: i64 = 60_000;

/// A finished run that has yet to be given its thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledResult {
    pub question: String,
    pub due_ms: i64,
    pub is_late: bool,
    pub follows_a_gap: bool,
    pub is_alert: bool,
    /// What an alert has found, unless the result is held.
    pub verdict: Option<String>,
    owner: Person,
    database: String,
    #[serde(rename = "venue")]
    context: ChannelContext,
    run: Run,
}

/// What code has made of a scheduled run's rows.
#[derive(Clone, Debug)]
pub struct RunFinding {
    /// Present for an alert.
    pub holds: Option<bool>,
    /// Its verdict, or the change since the last run.
    pub remark: Option<String>,
    /// What to compare the next run with.
    pub snapshot: Option<String>,
}

impl ScheduledResult {
    /// The turn that tells it, in the thread that it has opened.
    pub fn question(&self, id: TurnId, thread: ThreadId) -> Question {
        Question {
            id,
            thread,
            database: self.database.clone(),
            file: None,
            asker: self.owner.clone(),
            requester: Requester::Schedule,
            context: self.context.clone(),
            text: self.question.clone(),
            version: None,
            remark: None,
            schedule_request: None,
        }
    }

    /// That turn's first change. It shows the SQL, and goes on to the answer or to its preview.
    pub fn tell(self, question: Question, rules: &Rules, now_ms: i64) -> Change {
        let mut change = Change::of(&question.into_turn(DraftGoal::FillDates, now_ms));
        let approved = &self.run.approved;
        change.turn.revisions = approved.revision.number;
        let mut detail = change.turn.asked_detail();
        detail["run"] = json!(approved.detail(0));
        detail["result"] = json!(self.run.digest);
        change.record(AuditAction::Reported, detail);
        change.show_covered(approved, None);
        change.hold_or_answer(self.run, rules, now_ms);
        change
    }
}

impl Change {
    /// A run is audited as its owner's question.
    pub(super) fn record_due(&mut self, id: &ApprovalId, run: DueRun) {
        let mut detail = self.turn.asked_detail();
        detail["schedule"] = json!(id);
        detail["due_ms"] = json!(run.due_ms);
        self.record_by(&self.turn.asker.clone(), AuditAction::Asked, detail);
    }

    /// Keeps the rows, and queues their bulletin.
    pub(super) fn publish(
        &mut self,
        approved: &Approved,
        due: DueRun,
        rows: PackedRows,
        duration_ms: u64,
        finding: RunFinding,
        rules: &Rules,
    ) {
        let is_alert = finding.holds.is_some();
        let mut approved = approved.clone();
        // A keeper counts its runs as revisions, and the new turn has just the one.
        approved.revision.number = 1;
        let scheduled_result = ScheduledResult {
            question: self.turn.question.clone(),
            due_ms: due.due_ms,
            is_late: due.follows_a_gap || approved.at_ms - due.due_ms >= LATE_MS,
            follows_a_gap: due.follows_a_gap,
            is_alert,
            verdict: finding
                .remark
                .clone()
                .filter(|_| is_alert && !rules.preview),
            owner: self.turn.asker.clone(),
            database: self.turn.database.clone(),
            context: self.turn.context.clone(),
            run: Run {
                approved,
                rows: rows.count,
                is_cut: rows.cut.is_some(),
                digest: rows.digest.clone(),
                duration_ms,
                remark: finding.remark,
            },
        };
        self.post(
            SlotKind::End,
            Post::ScheduledResult(Box::new(scheduled_result)),
        );
        if is_alert {
            self.ping(vec![self.turn.asker.id.clone()]);
        }
        self.effect = Effect::KeepScheduledRows {
            rows,
            snapshot: finding.snapshot,
        };
    }
}
