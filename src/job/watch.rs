//! Keepers. Each allowance has one: a turn that lasts as long as it does, in a thread of its own,
//! and that wakes for each of its due times.
//!
//! Invariant: a due time is taken, and the next one set, in one change under that thread's lock. So
//! each due time gets one run, however many replicas wake for it.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::approval::{MismatchReason, StandingApproval};

use super::closing::{LastWords, ended_detail};
use super::people::{Person, Requester};
use super::post::{Notice, Post};
use super::review::Rules;
use super::slot::SlotKind;
use super::{
    Change, ChannelContext, DraftGoal, Effect, MAX_TRIES, Outcome, Progress, Question, State, Turn,
};
use crate::ids::{ApprovalId, TurnId};
use crate::job::audit::AuditAction;

/// How many runs in a row may fail before a schedule is paused.
const MAX_FAILURES: u32 = 3;
/// Outages alone pause it only once they have lasted this long.
const LONG_OUTAGE_MS: i64 = 24 * 3600 * 1000;
/// The reminder comes this long before the end, or a quarter of a shorter term before it.
const NOTICE_MS: i64 = 7 * 24 * 3600 * 1000;
const RETRY_MS: i64 = 10_000;

/// What a keeper remembers between its wakings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    #[serde(rename = "allowance")]
    pub approval: ApprovalId,
    giver: Person,
    /// The store's time when its present step started.
    woke_ms: i64,
    was_reminded: bool,
    /// Absent before the first run.
    next_run_ms: Option<i64>,
    /// The run that is under way.
    pub run: Option<DueRun>,
    /// Whether an alert's condition held at its last check.
    pub is_holding: bool,
    /// How many runs in a row have failed, and when the first of them did.
    pub failures: u32,
    failing_since_ms: i64,
    /// Present once it has been paused: why.
    pub pause: Option<String>,
}

/// One run of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DueRun {
    pub due_ms: i64,
    pub started_ms: i64,
    /// Whether earlier due times were missed, and get no run.
    pub follows_a_gap: bool,
}

/// What a keeper finds to do when it wakes.
#[derive(Clone, Debug)]
pub enum DueAction {
    /// Its allowance has been revoked or replaced.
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

impl Watch {
    /// `zone` is the schedule's, if there is one.
    pub fn due_action(&self, approval: StandingApproval, zone: &TimeZone) -> DueAction {
        let now_ms = self.woke_ms;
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
                let next_ms = schedule
                    .timetable
                    .after(now_ms, zone)
                    .unwrap_or(approval.ends_ms);
                DueAction::Run { run, next_ms }
            }
            (_, run_ms) => {
                let sooner = run_ms.into_iter().chain(reminder_ms);
                DueAction::Rest {
                    until_ms: sooner.fold(approval.ends_ms, i64::min),
                }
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
}

impl Turn {
    /// The first change of the keeper of an allowance that is given in this turn.
    pub(super) fn keeper_of(&self, approval: &StandingApproval) -> Option<Change> {
        let question = Question {
            id: approval.id.keeper(),
            thread: approval.id.keeper_thread(&self.thread)?,
            database: approval.database.clone(),
            file: None,
            asker: approval.owner.clone(),
            requester: Requester::Schedule,
            context: ChannelContext {
                message: None,
                ..self.context.clone()
            },
            text: approval.question.clone(),
            version: None,
            remark: None,
            schedule_request: None,
        };
        let mut change = Change::of(&question.into_turn(DraftGoal::Tend, approval.given_ms));
        change.turn.watch = Some(Box::new(Watch {
            approval: approval.id.clone(),
            giver: approval.by.clone(),
            woke_ms: approval.given_ms,
            was_reminded: false,
            next_run_ms: None,
            run: None,
            is_holding: false,
            failures: 0,
            failing_since_ms: 0,
            pause: None,
        }));
        change.record(
            AuditAction::Watched,
            json!({ "id": approval.id, "given_in": self.id }),
        );
        Some(change)
    }

    /// Has a resting keeper look at its allowance again.
    pub fn wake_keeper(&self, now_ms: i64) -> Option<Change> {
        let State::Resting { .. } = self.state else {
            return None;
        };
        let mut change = Change::of(self);
        change.enter(State::Resting { until_ms: now_ms });
        Some(change)
    }

    /// The id under which a keeper's present run is audited, and its result posted.
    pub(super) fn scheduled_run_id(&self) -> Option<TurnId> {
        Some(
            self.id
                .branch(&self.watch.as_ref()?.run?.due_ms.to_string()),
        )
    }

    /// As [`Self::advance`], for a keeper.
    pub(super) fn keep_watch(
        &self,
        watch: &Watch,
        progress: Progress,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<Change> {
        let mut change = Change::of(self);
        change.subject = self.scheduled_run_id();
        let mut waking = Waking {
            change,
            watch: watch.clone(),
            rules,
            now_ms,
        };
        match (&self.state, progress) {
            (State::Resting { until_ms }, _) if now_ms < *until_ms => return None,
            (_, Progress::Starting) => waking.start_step(),
            (State::Drafting(DraftGoal::Tend), Progress::Tended(due_action)) => {
                waking.take_up(due_action)
            }
            (State::Drafting(DraftGoal::Tend), Progress::Failed(_)) => {
                waking.rest(now_ms + RETRY_MS)
            }
            // A report comes twice if its commit went through but the reply to that was lost.
            _ if watch.run.is_none() => return None,
            (State::Drafting(DraftGoal::FillDates), Progress::Covered { draft, covers }) => {
                waking.change.start_covered(*draft, None, covers, now_ms)?
            }
            (
                State::Running { approved, .. },
                Progress::Checked {
                    rows,
                    duration_ms,
                    finding,
                },
            ) => {
                let holds = finding.holds;
                let run = watch.run?;
                let is_news = holds.is_none_or(|holds| holds != watch.is_holding);
                waking.change.record_run(&rows, duration_ms);
                if is_news {
                    waking
                        .change
                        .publish(approved, run, rows, duration_ms, finding, rules);
                }
                waking.succeed(holds);
            }
            (_, Progress::Lapsed(MismatchReason::Revoked | MismatchReason::Ended)) => {
                waking.end_run(Outcome::Cancelled, None)
            }
            (_, Progress::Lapsed(mismatch @ MismatchReason::GiverIsUnknown)) => {
                waking.stall(mismatch.to_string())?
            }
            (_, Progress::Lapsed(mismatch)) => waking.pause(mismatch.to_string()),
            (
                _,
                Progress::DraftFailed {
                    attempt,
                    refused: true,
                },
            ) => waking.pause(format!("the guard now refuses its SQL. {}", attempt.error)),
            (_, Progress::DraftFailed { attempt, .. }) => waking.fail(attempt.error),
            (_, Progress::RunFailed(error)) => waking.fail(rules.showable_error(error)),
            (
                _,
                Progress::Failed(reason)
                | Progress::Interrupted(reason)
                | Progress::Replied(Notice::CannotPropose(reason)),
            ) => waking.fail(reason),
            (_, Progress::Stalled(reason)) => waking.stall(reason)?,
            _ => return None,
        }
        waking.change.turn.watch = Some(Box::new(waking.watch));
        Some(waking.change)
    }
}

/// One change to a keeper, while it is being worked out.
struct Waking<'a> {
    change: Change,
    watch: Watch,
    rules: &'a Rules,
    now_ms: i64,
}

impl Waking<'_> {
    fn start_step(&mut self) {
        self.watch.woke_ms = self.now_ms;
        let is_overtaken = self
            .watch
            .next_run_ms
            .is_some_and(|next_ms| self.now_ms >= next_ms);
        let has_tries = self.change.turn.tries < MAX_TRIES;
        match (self.watch.run, has_tries) {
            (Some(_), false) => self.fail(format!("the run was interrupted {MAX_TRIES} times")),
            (Some(_), true) if is_overtaken => self.end_run(Outcome::Expired, None),
            (None, false) => return self.rest(self.now_ms + RETRY_MS),
            (_, true) => {}
        }
        if let State::Resting { .. } = self.change.turn.state {
            self.change.enter(State::Drafting(DraftGoal::Tend));
        }
        self.change.count_try();
    }

    fn take_up(&mut self, due_action: DueAction) {
        match due_action {
            DueAction::Retire => self.change.end(Outcome::Cancelled, None, None),
            DueAction::Expire(approval) => {
                self.change.effect = Effect::Revoke(approval.id.clone());
                self.change.end(Outcome::Expired, None, None);
                if approval.schedule.is_some() {
                    self.tell_owner(Notice::RanOut(approval));
                }
            }
            DueAction::Remind(_) if self.watch.was_reminded => self.rest(self.now_ms),
            DueAction::Remind(approval) => {
                self.watch.was_reminded = true;
                if approval.schedule.is_some() {
                    self.tell_owner(Notice::EndsSoon(approval));
                } else {
                    self.change
                        .notify(SlotKind::Reminder, Notice::EndsSoon(approval));
                    self.change.ping(vec![self.watch.giver.id.clone()]);
                }
                self.rest(self.now_ms);
            }
            DueAction::Run { run, next_ms } => {
                self.watch.run = Some(run);
                self.watch.next_run_ms = Some(next_ms);
                self.change.turn.watch = Some(Box::new(self.watch.clone()));
                self.change.subject = self.change.turn.scheduled_run_id();
                self.change.record_due(&self.watch.approval, run);
                self.change.enter(State::Drafting(DraftGoal::FillDates));
            }
            DueAction::Rest { until_ms } => self.rest(until_ms),
        }
    }

    fn succeed(&mut self, holds: Option<bool>) {
        // Otherwise its silence could not be told from a further failure.
        if holds.is_some() && self.watch.failures > 0 {
            self.change.notify(
                SlotKind::Remark,
                Notice::CheckedAgain(self.watch.approval.clone()),
            );
        }
        self.watch.is_holding = holds.unwrap_or_default();
        self.watch.failures = 0;
        self.end_run(Outcome::Answered, None);
    }

    /// Tries again until the outage has lasted too long, or the next run is near.
    fn stall(&mut self, reason: String) -> Option<()> {
        let until_ms = self
            .watch
            .run?
            .started_ms
            .saturating_add(self.change.turn.outage_wait_ms(self.rules));
        if self.now_ms + 2 * RETRY_MS < until_ms.min(self.watch.next_run_ms?) {
            self.change.turn.tries = self.change.turn.tries.saturating_sub(1);
            self.change.pause_ms = RETRY_MS;
        } else {
            let has_lasted = self.now_ms - self.watch.failing_since_ms >= LONG_OUTAGE_MS;
            self.count_failure(reason, has_lasted);
        }
        Some(())
    }

    fn fail(&mut self, reason: String) {
        self.count_failure(reason, true);
    }

    fn count_failure(&mut self, reason: String, may_pause: bool) {
        if self.watch.failures == 0 {
            self.watch.failing_since_ms = self.now_ms;
        }
        self.watch.failures += 1;
        if self.watch.failures >= MAX_FAILURES && may_pause {
            return self.pause(format!(
                "{} runs in a row have failed. The last time, {reason}",
                self.watch.failures
            ));
        }
        if self.watch.failures < MAX_FAILURES {
            self.tell_of_failure(reason.clone(), false);
        }
        self.end_run(Outcome::Failed, Some(reason));
    }

    fn pause(&mut self, reason: String) {
        self.watch.pause = Some(reason.clone());
        self.tell_of_failure(reason.clone(), true);
        self.end_run(Outcome::Failed, Some(reason));
    }

    fn tell_of_failure(&mut self, reason: String, is_paused: bool) {
        let id = self.watch.approval.clone();
        let question = self.change.turn.question.clone();
        self.tell_owner(Notice::ScheduleFailed {
            id,
            question,
            reason,
            is_paused,
        });
    }

    fn tell_owner(&mut self, notice: Notice) {
        self.change.post(SlotKind::End, Post::Notice(notice));
        self.change.ping(vec![self.change.turn.asker.id.clone()]);
    }

    /// The `reason` for a failure may be the database's own message.
    fn end_run(&mut self, outcome: Outcome, reason: Option<String>) {
        let words = reason.map(|reason| LastWords::with_values(reason, None));
        let mut detail = ended_detail(outcome, words.as_ref());
        if self.watch.pause.is_some() {
            detail["paused"] = json!(true);
        }
        self.change.record(AuditAction::Ended, detail);
        self.watch.run = None;
        self.rest(self.now_ms);
    }

    fn rest(&mut self, until_ms: i64) {
        self.change.enter(State::Resting { until_ms });
    }
}
