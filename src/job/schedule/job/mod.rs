//! The job of a standing approval or a schedule. It lasts as long as that does, in a thread of its
//! own, and wakes for the reminder before its end and for each of a schedule's due times.
//!
//! Invariant: a due time is taken, and the next one set, in one change under that thread's lock. So
//! each due time gets one run, however many replicas wake for it.

mod run;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::run::{AlertOutcome, RunResult};
use super::alert::LostPost;
use super::result::{DueRun, ScheduledResult};
use crate::ids::{ApprovalId, ThreadId, TurnId};
use crate::job::Job;
use crate::job::approval::{ApprovalMatch, DAY_MS, Matching, MismatchReason, StandingApproval};
use crate::job::audit::AuditAction;
use crate::job::authority::{Approved, ApprovedSql, Running};
use crate::job::button::Action;
use crate::job::change::{Change, Effect, Output};
use crate::job::decision::{Act, Decider};
use crate::job::ending::{Ending, Outcome};
use crate::job::notice::Notice;
use crate::job::people::Person;
use crate::job::proposal::{Proposal, Revision};
use crate::job::refusal::ActRefusal;
use crate::job::review::Rules;
use crate::job::slot::SlotKind;
use crate::job::tries::{Failure, MAX_TRIES, Tries};
use crate::job::turn::{ChannelContext, Requester, Turn};

/// A run that seems to have started this far in the future shows that the clock was wrong then.
pub const CLOCK_SLACK_MS: i64 = 120_000;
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
    /// The thread in which the first run is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    card_thread: Option<ThreadId>,
    /// Absent before the first run.
    next_run_ms: Option<i64>,
    /// When the last run began.
    #[serde(default)]
    last_start_ms: i64,
    /// How often the clock has been found to have gone back. A due time can then come again.
    #[serde(default)]
    clock_corrections: u32,
    /// The place of the query that is running.
    #[serde(default)]
    place: usize,
    #[serde(default)]
    opening: RunOpening,
    /// A post of an alert that the next check has to make up for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_post: Option<LostPost>,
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

/// How the audit opens the present run. An alert may be checked every minute, so a check that has
/// nothing to say is one entry, written before its query runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum RunOpening {
    /// With an entry of its own, as its owner's question.
    #[default]
    Asked,
    NotYet,
    /// Within the entry for the start of its query.
    WithQuery,
}

/// What a step has come to, with the data of the state that it began in.
#[derive(Clone, Debug)]
pub enum Progress {
    Woke(DueAction),
    Prepared(Box<Proposal>, DueRun, Vec<ApprovalMatch>),
    Ran(DueRun, Box<Approved>, Box<RunResult>),
    /// The step is about to read how far some allowed columns have been loaded, and goes on.
    ReadingLatestDates(Vec<String>),
    /// The clocks have gone back, so that the run's period holds no time as it is written. The
    /// runs before and after it cover that time.
    Skipped,
    /// A step of a run has found that the approval does not let it go on.
    Mismatch(MismatchReason),
    /// The guard no longer passes the SQL.
    Refused(String),
    /// The database has reported an error on the run, or an alert cannot be judged by its rows.
    QueryFailed(String),
}

/// What the job finds to do when it wakes.
#[derive(Clone, Debug)]
pub enum DueAction {
    /// Its approval has been revoked or replaced.
    Retire,
    Expire(Box<StandingApproval>),
    Remind(Box<StandingApproval>),
    AskForNewDates(Box<StandingApproval>),
    /// The last run was taken by a clock that was ahead.
    CorrectClock {
        next_ms: Option<i64>,
    },
    Run {
        run: DueRun,
        next_ms: i64,
        /// Whether it is posted only if it has news.
        may_be_silent: bool,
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
            card_thread: approval.schedule.as_ref().map(|_| given_in.thread.clone()),
            next_run_ms: None,
            last_start_ms: 0,
            clock_corrections: 0,
            place: 0,
            opening: RunOpening::Asked,
            lost_post: None,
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
        let next_ms = approval
            .schedule
            .as_ref()
            .and_then(|own| own.timetable.after(now_ms, zone));
        let is_alert = approval.schedule.iter().any(|own| own.condition.is_some());
        let run_at = |run: DueRun| DueAction::Run {
            run,
            may_be_silent: is_alert && !run.is_first,
            next_ms: next_ms.unwrap_or(approval.ends_ms),
        };
        match (&approval.schedule, self.next_run_ms(&approval, zone)) {
            (Some(schedule), Some(_)) if schedule.needs_new_dates => {
                DueAction::AskForNewDates(Box::new(approval))
            }
            (Some(_), Some(_)) if self.last_start_ms > now_ms + CLOCK_SLACK_MS => {
                DueAction::CorrectClock { next_ms }
            }
            (Some(_), _) if self.card_thread.is_some() && self.next_run_ms.is_none() => {
                run_at(DueRun {
                    due_ms: now_ms,
                    started_ms: now_ms,
                    follows_a_gap: false,
                    is_first: true,
                })
            }
            (Some(schedule), Some(first_ms)) if first_ms <= now_ms => {
                let due_ms = schedule.timetable.latest(first_ms, now_ms, zone);
                run_at(DueRun {
                    due_ms,
                    started_ms: now_ms,
                    follows_a_gap: due_ms != first_ms,
                    is_first: false,
                })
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
        running.approved_sql(&self.turn.id, self.place)
    }

    /// Whether the run with this id is under way.
    pub fn is_running(&self, id: &TurnId) -> bool {
        self.present_run()
            .is_some_and(|run| self.run_id(run) == *id)
    }

    fn present_run(&self) -> Option<DueRun> {
        match self.state {
            State::Preparing(run) | State::Running(run, _) => Some(run),
            State::Resting { .. } | State::Waking { .. } | State::Ended(_) => None,
        }
    }

    /// The id under which a run is audited, and its result posted.
    fn run_id(&self, run: DueRun) -> TurnId {
        self.turn.id.branch(&match self.clock_corrections {
            _ if run.is_first => "first".to_owned(),
            0 => run.due_ms.to_string(),
            corrections => format!("{} {corrections}", run.due_ms),
        })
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
        if let Some(run) = self.present_run() {
            if !self.tries.has_more() {
                self.fail_run(format!("the run was interrupted {MAX_TRIES} times"), out);
            } else if !run.is_first && self.next_run_ms.is_some_and(|next_ms| now_ms >= next_ms) {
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

    pub(in crate::job) fn confirm_run(&mut self, place: usize, out: &mut Output) -> Option<()> {
        self.file_under_present_run(out);
        let State::Running(run, running) = &mut self.state else {
            return None;
        };
        let run = *run;
        let mut started = running.confirm(place)?;
        self.place = place;
        if self.opening == RunOpening::NotYet {
            let mut detail = self.run_detail(run);
            detail
                .as_object_mut()?
                .append(started.detail.as_object_mut()?);
            out.record_by(&self.turn.asker, started.action, detail);
            self.opening = RunOpening::WithQuery;
        } else {
            out.records.push(started);
        }
        Some(())
    }

    /// Its only button is the Stop on its posts.
    pub(in crate::job) fn decide(
        &mut self,
        act: &Act,
        decider: Decider<'_>,
        out: &mut Output,
    ) -> Result<(), ActRefusal> {
        if act.action() != Action::Stop {
            return Err(ActRefusal::Stale);
        } else if self.ending().is_some() {
            return Err(ActRefusal::NothingToStop);
        }
        decider.require_involved_or(&self.giver, &self.turn)?;
        let by = decider.person();
        self.file_under_present_run(out);
        out.record_by(by, AuditAction::Revoked, json!({ "id": self.approval }));
        out.effects.push(Effect::Revoke(self.approval.clone()));
        self.end(Outcome::Cancelled, out);
        let stopped = Notice::Stopped {
            id: self.approval.clone(),
            title: self.turn.text.clone(),
            by: by.name.clone(),
        };
        out.notify(SlotKind::Saved.of(self.runs), stopped);
        Ok(())
    }

    /// Of several lost posts, the one to make up for is the last that said the condition held.
    pub(in crate::job) fn note_lost_post(&mut self, result: &ScheduledResult) -> Option<()> {
        let condition_held = result.alert.as_ref()?.holds;
        if condition_held || self.lost_post.is_none() {
            let due_ms = result.due.due_ms;
            self.lost_post = Some(LostPost {
                due_ms,
                condition_held,
            });
        }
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
                let matching = Matching {
                    matches,
                    ..Matching::default()
                };
                let approved = Approved::by_matches(&revision, &matching, out.now_ms)?;
                self.enter(State::Running(run, Box::new(Running::new(approved))), out);
            }
            Progress::Ran(run, approved, result) => {
                self.finish_run(run, *approved, *result, rules, out)?
            }
            Progress::ReadingLatestDates(sql) => {
                let detail = json!({ "what": "the latest dates of allowed columns", "sql": sql });
                out.record(AuditAction::LookedUp, detail);
            }
            Progress::Skipped => {
                let reason = "the clocks went back, so its period held no time".to_owned();
                self.end_run(Outcome::Cancelled, Some(reason), out)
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
            DueAction::AskForNewDates(approval) => {
                self.pause = Some("its dates could not be converted in an upgrade".to_owned());
                self.tell_owner(Notice::NeedsNewDates(approval), out);
                self.rest(out.now_ms, out);
            }
            DueAction::CorrectClock { next_ms } => {
                self.next_run_ms = next_ms.or(self.next_run_ms);
                self.last_start_ms = 0;
                self.clock_corrections += 1;
                self.rest(out.now_ms, out);
            }
            DueAction::Run {
                run,
                next_ms,
                may_be_silent,
            } => {
                self.last_start_ms = run.started_ms;
                self.next_run_ms = Some(next_ms);
                self.enter(State::Preparing(run), out);
                self.file_under_present_run(out);
                self.opening = RunOpening::NotYet;
                if !may_be_silent {
                    self.open_run_in_audit(out);
                }
            }
            DueAction::Rest { until_ms } => self.rest(until_ms, out),
        }
    }

    /// Audits the present run as its owner's question, unless the audit has it already.
    fn open_run_in_audit(&mut self, out: &mut Output) {
        if let (RunOpening::NotYet, Some(run)) = (self.opening, self.present_run()) {
            out.record_by(&self.turn.asker, AuditAction::Asked, self.run_detail(run));
            self.opening = RunOpening::Asked;
        }
    }

    fn run_detail(&self, run: DueRun) -> Value {
        let mut detail = self.turn.audit_detail();
        detail["schedule"] = json!(self.approval);
        detail["due_ms"] = json!(run.due_ms);
        detail
    }

    fn tell_owner(&self, notice: Notice, out: &mut Output) {
        out.ping(&self.turn.asker.id, SlotKind::End.of(self.runs), notice);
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
