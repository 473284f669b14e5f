//! The job of a standing approval or a schedule. It lasts as long as that does, in a thread of its
//! own, and wakes for the reminder before its end and for each of a schedule's due times.
//!
//! Invariant: a due time is taken, and the next one set, in one change under that thread's lock. So
//! each due time gets one run, however many replicas wake for it.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::result::{DueRun, Finding, ScheduledResult};
use crate::ids::{ApprovalId, TurnId};
use crate::job::Job;
use crate::job::approval::{ApprovalMatch, DAY_MS, MismatchReason, StandingApproval};
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, ApprovedSql, Run, Running, ran_detail};
use crate::job::change::{Change, Effect, Output};
use crate::job::ending::{Ending, LastWords, Outcome};
use crate::job::notice::Notice;
use crate::job::people::Person;
use crate::job::post::Post;
use crate::job::proposal::{Proposal, Revision};
use crate::job::review::Rules;
use crate::job::slot::SlotKind;
use crate::job::tries::{Failure, MAX_TRIES, Tries};
use crate::job::turn::{ChannelContext, Requester, Turn};
use crate::sql::rows::PackedRows;

/// How many runs in a row may fail before a schedule is paused.
const MAX_FAILURES: u32 = 3;
/// Outages alone pause it only once they have lasted this long.
const LONG_OUTAGE_MS: i64 = DAY_MS;
/// The reminder comes this long before the end, or a quarter of a shorter term before it.
const NOTICE_MS: i64 = 7 * DAY_MS;
const RETRY_MS: i64 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleJob {
    /// Its asker is the approval's owner.
    pub turn: Turn,
    pub approval: ApprovalId,
    giver: Person,
    pub(in crate::job) tries: Tries,
    /// How many runs have had their SQL prepared.
    runs: u32,
    was_reminded: bool,
    /// Absent before the first run.
    next_run_ms: Option<i64>,
    /// Whether an alert's condition held at its last check.
    pub is_holding: bool,
    /// How many runs in a row have failed.
    pub failures: u32,
    failing_since_ms: i64,
    /// Present once it has been paused: why.
    pub pause: Option<String>,
    state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Resting {
        until_ms: i64,
    },
    /// It looks at what is due at this time.
    Waking {
        at_ms: i64,
    },
    /// It fills in the run's dates, and has the SQL checked.
    Preparing(DueRun),
    Running(DueRun, Box<Running>),
    Ended(Ending),
}

/// What a step has come to, with the data of the state that it began in.
#[derive(Clone, Debug)]
pub enum Progress {
    Woke(DueAction),
    Prepared(Box<Proposal>, DueRun, Vec<ApprovalMatch>),
    Ran(DueRun, Box<Approved>, Box<RunResult>),
    /// A step of a run has found that the approval does not let it go on.
    Mismatch(MismatchReason),
    /// The guard no longer passes the SQL.
    Refused(String),
    /// The database has reported an error on the run, or an alert cannot be judged by its rows.
    QueryFailed(String),
}

#[derive(Clone, Debug)]
pub struct RunResult {
    pub rows: PackedRows,
    pub duration_ms: u64,
    pub finding: Finding,
}

/// What the job finds to do when it wakes.
#[derive(Clone, Debug)]
pub enum DueAction {
    /// Its approval has been revoked or replaced.
    Retire,
    Expire(Box<StandingApproval>),
    Remind(Box<StandingApproval>),
    Run {
        run: DueRun,
        next_ms: i64,
    },
    Rest {
        until_ms: i64,
    },
}

impl ScheduleJob {
    /// The first change of the job of an approval that is given in this turn. The terminal has no
    /// process that would wake one.
    pub(in crate::job) fn start(approval: &StandingApproval, given_in: &Turn) -> Option<Change> {
        let context = ChannelContext {
            message: None,
            ..given_in.context.clone()
        };
        let mut turn = Turn::new(
            approval.id.job_id(),
            approval.id.job_thread(&given_in.thread)?,
            &approval.database,
            &approval.owner,
            Requester::Schedule,
            context,
            &approval.question,
        );
        turn.asked_ms = approval.given_ms;
        let job = Job::Schedule(Box::new(Self {
            turn,
            approval: approval.id.clone(),
            giver: approval.by.clone(),
            tries: Tries::default(),
            runs: 0,
            was_reminded: false,
            next_run_ms: None,
            is_holding: false,
            failures: 0,
            failing_since_ms: 0,
            pause: None,
            state: State::Waking {
                at_ms: approval.given_ms,
            },
        }));
        let mut output = Output::at(approval.given_ms);
        let detail = json!({ "id": approval.id, "given_in": given_in.id });
        output.record(AuditAction::Watched, detail);
        Some(Change { job, output })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// `zone` is the schedule's, if there is one.
    pub fn due_action(
        &self,
        approval: StandingApproval,
        zone: &TimeZone,
        now_ms: i64,
    ) -> DueAction {
        let notice_ms = NOTICE_MS.min((approval.ends_ms - approval.given_ms) / 4);
        let reminder_ms = (!self.was_reminded).then_some(approval.ends_ms - notice_ms);
        if now_ms >= approval.ends_ms {
            return DueAction::Expire(Box::new(approval));
        }
        if reminder_ms.is_some_and(|reminder_ms| now_ms >= reminder_ms) {
            return DueAction::Remind(Box::new(approval));
        }
        match (&approval.schedule, self.next_run_ms(&approval, zone)) {
            (Some(schedule), Some(first_ms)) if first_ms <= now_ms => {
                let due_ms = schedule.timetable.latest(first_ms, now_ms, zone);
                let run = DueRun {
                    due_ms,
                    started_ms: now_ms,
                    follows_a_gap: due_ms != first_ms,
                };
                let next_ms = schedule.timetable.after(now_ms, zone);
                let next_ms = next_ms.unwrap_or(approval.ends_ms);
                DueAction::Run { run, next_ms }
            }
            (_, run_ms) => {
                let sooner = run_ms.into_iter().chain(reminder_ms);
                let until_ms = sooner.fold(approval.ends_ms, i64::min);
                DueAction::Rest { until_ms }
            }
        }
    }

    /// When its schedule is next due, unless it is paused.
    pub fn next_run_ms(&self, approval: &StandingApproval, zone: &TimeZone) -> Option<i64> {
        let schedule = approval
            .schedule
            .as_ref()
            .filter(|_| self.pause.is_none())?;
        self.next_run_ms
            .or_else(|| schedule.timetable.after(approval.given_ms, zone))
    }

    pub(in crate::job) fn ending(&self) -> Option<&Ending> {
        match &self.state {
            State::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    pub(in crate::job) fn status(&self) -> &'static str {
        match &self.state {
            State::Resting { .. } => "resting",
            State::Waking { .. } | State::Preparing(_) => "drafting",
            State::Running(..) => "running",
            State::Ended(ending) => ending.outcome.name(),
        }
    }

    pub(in crate::job) fn due_ms(&self, now_ms: i64) -> Option<i64> {
        match self.state {
            State::Resting { until_ms } => Some(until_ms),
            State::Waking { .. } | State::Preparing(_) | State::Running(..) => Some(now_ms),
            State::Ended(_) => None,
        }
    }

    pub(in crate::job) fn approved_sql(&self) -> Option<ApprovedSql<'_>> {
        let State::Running(_, running) = &self.state else {
            return None;
        };
        running.approved_sql(&self.turn.id, 0)
    }

    fn present_run(&self) -> Option<DueRun> {
        match self.state {
            State::Preparing(run) | State::Running(run, _) => Some(run),
            State::Resting { .. } | State::Waking { .. } | State::Ended(_) => None,
        }
    }

    /// The id under which a run is audited, and its result posted.
    fn run_id(&self, run: DueRun) -> TurnId {
        self.turn.id.branch(&run.due_ms.to_string())
    }

    fn file_under_present_run(&self, out: &mut Output) {
        out.subject = self.present_run().map(|run| self.run_id(run));
    }
}

impl ScheduleJob {
    pub(in crate::job) fn start_step(&mut self, out: &mut Output) -> Option<()> {
        let now_ms = out.now_ms;
        if now_ms < self.due_ms(now_ms)? {
            return None;
        }
        self.file_under_present_run(out);
        if self.present_run().is_some() {
            if !self.tries.has_more() {
                self.fail_run(format!("the run was interrupted {MAX_TRIES} times"), out);
            } else if self.next_run_ms.is_some_and(|next_ms| now_ms >= next_ms) {
                self.end_run(Outcome::Expired, None, out);
            }
        }
        match &mut self.state {
            State::Resting { .. } => self.enter(State::Waking { at_ms: now_ms }, out),
            State::Waking { at_ms } => *at_ms = now_ms,
            State::Running(_, running) => running.await_confirmation(),
            State::Preparing(_) | State::Ended(_) => {}
        }
        if self.tries.start().is_err() {
            self.rest(now_ms + RETRY_MS, out);
        }
        Some(())
    }

    pub(in crate::job) fn wake(&mut self, out: &mut Output) -> Option<()> {
        matches!(self.state, State::Resting { .. }).then(|| self.rest(out.now_ms, out))
    }

    pub(in crate::job) fn confirm_run(&mut self, out: &mut Output) -> Option<()> {
        self.file_under_present_run(out);
        let State::Running(_, running) = &mut self.state else {
            return None;
        };
        out.records.push(running.confirm(0)?);
        Some(())
    }

    pub(in crate::job) fn advance(
        &mut self,
        progress: Progress,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        self.file_under_present_run(out);
        match progress {
            Progress::Woke(action) => self.take_up(action, out),
            Progress::Prepared(proposal, run, matches) => {
                self.runs += 1;
                let revision = Revision::new(self.runs, *proposal, None);
                let approved = Approved::by_matches(&revision, matches, out.now_ms)?;
                self.enter(State::Running(run, Box::new(Running::new(approved))), out);
            }
            Progress::Ran(run, approved, result) => {
                self.finish_run(run, *approved, *result, rules, out)
            }
            Progress::Mismatch(MismatchReason::Revoked | MismatchReason::Ended) => {
                self.end_run(Outcome::Cancelled, None, out)
            }
            Progress::Mismatch(reason @ MismatchReason::GiverIsUnknown) => {
                self.wait_out(reason.to_string(), rules, out)?
            }
            Progress::Mismatch(reason) => self.pause(reason.to_string(), out),
            Progress::Refused(reason) => {
                self.pause(format!("the guard now refuses its SQL. {reason}"), out)
            }
            Progress::QueryFailed(error) => self.fail_run(rules.showable_error(error), out),
        }
        Some(())
    }

    pub(in crate::job) fn fail(
        &mut self,
        failure: Failure,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        self.file_under_present_run(out);
        match failure {
            _ if self.present_run().is_none() => self.rest(out.now_ms + RETRY_MS, out),
            Failure::Outage(reason) => self.wait_out(reason, rules, out)?,
            Failure::Interrupted(reason) | Failure::Fatal(reason) => self.fail_run(reason, out),
        }
        Some(())
    }

    fn take_up(&mut self, action: DueAction, out: &mut Output) {
        match action {
            DueAction::Retire => self.end(Outcome::Cancelled, out),
            DueAction::Expire(approval) => {
                out.effects.push(Effect::Revoke(approval.id.clone()));
                self.end(Outcome::Expired, out);
                if approval.schedule.is_some() {
                    self.tell_owner(Notice::RanOut(approval), out);
                }
            }
            DueAction::Remind(approval) => {
                self.was_reminded = true;
                if approval.schedule.is_some() {
                    self.tell_owner(Notice::EndsSoon(approval), out);
                } else {
                    let slot = SlotKind::Reminder.of(self.runs);
                    out.ping(&self.giver.id, slot, Notice::EndsSoon(approval));
                }
                self.rest(out.now_ms, out);
            }
            // A run is audited as its owner's question.
            DueAction::Run { run, next_ms } => {
                self.next_run_ms = Some(next_ms);
                self.enter(State::Preparing(run), out);
                self.file_under_present_run(out);
                let mut detail = self.turn.audit_detail();
                detail["schedule"] = json!(self.approval);
                detail["due_ms"] = json!(run.due_ms);
                out.record_by(&self.turn.asker, AuditAction::Asked, detail);
            }
            DueAction::Rest { until_ms } => self.rest(until_ms, out),
        }
    }

    /// An alert's result is posted only when its condition has started or stopped holding.
    fn finish_run(
        &mut self,
        due: DueRun,
        approved: Approved,
        result: RunResult,
        rules: &Rules,
        out: &mut Output,
    ) {
        let RunResult {
            rows,
            duration_ms,
            finding,
        } = result;
        out.record(AuditAction::Ran, ran_detail(&rows, duration_ms));
        let is_alert = finding.holds.is_some();
        if finding.holds != Some(self.is_holding) {
            let run = Run::new(approved, &rows, duration_ms);
            let result = ScheduledResult::new(&self.turn, due, run, &finding, rules);
            let post = Post::ScheduledResult(Box::new(result));
            let posted = out.post(SlotKind::End.of(self.runs), post);
            posted
                .pings
                .extend(is_alert.then(|| self.turn.asker.id.clone()));
            out.effects.extend([
                Effect::KeepRows(self.run_id(due), rows),
                Effect::KeepSnapshot(self.approval.clone(), finding.snapshot),
            ]);
        }
        // Otherwise its silence could not be told from a further failure.
        if is_alert && self.failures > 0 {
            let notice = Notice::CheckedAgain(self.approval.clone());
            out.notify(SlotKind::Remark.of(self.runs), notice);
        }
        self.is_holding = finding.holds.unwrap_or_default();
        self.failures = 0;
        self.end_run(Outcome::Answered, None, out);
    }

    /// Tries again until the outage has lasted too long, or the next run is near.
    fn wait_out(&mut self, reason: String, rules: &Rules, out: &mut Output) -> Option<()> {
        let started_ms = self.present_run()?.started_ms;
        let until_ms = started_ms.saturating_add(rules.outage_wait_ms(&self.turn));
        if out.now_ms + 2 * RETRY_MS < until_ms.min(self.next_run_ms?) {
            self.tries.uncount();
            out.pause_ms = RETRY_MS;
        } else if self.failures + 1 >= MAX_FAILURES
            && out.now_ms - self.failing_since_ms < LONG_OUTAGE_MS
        {
            // The owner has been told twice, and it is too soon to pause.
            self.failures += 1;
            self.end_run(Outcome::Failed, Some(reason), out);
        } else {
            self.fail_run(reason, out);
        }
        Some(())
    }

    fn fail_run(&mut self, reason: String, out: &mut Output) {
        if self.failures == 0 {
            self.failing_since_ms = out.now_ms;
        }
        self.failures += 1;
        if self.failures < MAX_FAILURES {
            return self.end_failed_run(reason, out);
        }
        let failures = self.failures;
        let reason = format!("{failures} runs in a row have failed. The last time, {reason}");
        self.pause(reason, out);
    }

    fn pause(&mut self, reason: String, out: &mut Output) {
        self.pause = Some(reason.clone());
        self.end_failed_run(reason, out);
    }

    fn end_failed_run(&mut self, reason: String, out: &mut Output) {
        let notice = Notice::ScheduleFailed {
            id: self.approval.clone(),
            question: self.turn.text.clone(),
            reason: reason.clone(),
            is_paused: self.pause.is_some(),
        };
        self.tell_owner(notice, out);
        self.end_run(Outcome::Failed, Some(reason), out);
    }

    fn tell_owner(&self, notice: Notice, out: &mut Output) {
        out.ping(&self.turn.asker.id, SlotKind::End.of(self.runs), notice);
    }

    /// The `reason` for a failure may be the database's own message.
    fn end_run(&mut self, outcome: Outcome, reason: Option<String>, out: &mut Output) {
        let words = reason.map(|reason| LastWords::with_values(reason, None));
        let (_, mut detail) = Ending::new(outcome, words, None);
        if self.pause.is_some() {
            detail["paused"] = json!(true);
        }
        out.record(AuditAction::Ended, detail);
        self.rest(out.now_ms, out);
    }

    fn end(&mut self, outcome: Outcome, out: &mut Output) {
        let (ending, detail) = Ending::new(outcome, None, None);
        out.record(AuditAction::Ended, detail);
        self.enter(State::Ended(ending), out);
    }

    fn rest(&mut self, until_ms: i64, out: &mut Output) {
        self.enter(State::Resting { until_ms }, out);
    }

    fn enter(&mut self, state: State, out: &mut Output) {
        self.tries.next_state(out);
        self.state = state;
    }
}
