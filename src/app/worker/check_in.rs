//! A worker's check-in: one transaction that records what its tasks have done, and says what to do
//! next.

use anyhow::Result;
use serde_json::json;

use super::report::TaskReport;
use crate::app::bot::Bot;
use crate::app::commands::CardEdit;
use crate::ids::TurnId;
use crate::job::audit::{AuditAction, Record};
use crate::job::button::{Action, Button};
use crate::job::change::Change;
use crate::job::command::CommandResult;
use crate::job::decision::{Act, Decider};
use crate::job::notice::Notice;
use crate::job::slot::Destination;
use crate::job::{Job, Progress, StepId};
use crate::store::{LockedThread, Queued};
use crate::system::telemetry::Spending;

/// What the worker's tasks are still doing.
#[derive(Clone)]
pub struct InFlight {
    pub sending_to: Vec<Destination>,
    pub steps: Vec<StepId>,
}

/// What the worker is to do now that its check-in has been committed.
#[derive(Default)]
pub struct NextWork {
    pub posts: Vec<Queued>,
    /// Jobs whose next step is now on record as started.
    pub started: Vec<Job>,
    /// Steps in flight whose jobs have moved on without them, as after a Cancel.
    pub overtaken: Vec<TurnId>,
    /// Jobs whose ending is to be logged and traced.
    pub ended: Vec<Job>,
    pub is_released: bool,
}

/// One check-in, while its transaction is open.
pub struct CheckIn<'a> {
    thread: &'a mut LockedThread,
    bot: &'a Bot,
    next: NextWork,
}

impl<'a> CheckIn<'a> {
    /// Begins by recording what the tasks have reported.
    pub fn record(
        thread: &'a mut LockedThread,
        bot: &'a Bot,
        reports: Vec<TaskReport>,
    ) -> Result<Self> {
        let mut check_in = Self {
            thread,
            bot,
            next: NextWork::default(),
        };
        for report in reports {
            match report {
                TaskReport::Delivered { seq, delivery } => {
                    check_in.thread.finish_post(seq, delivery)?
                }
                TaskReport::Stepped {
                    from,
                    progress,
                    spending,
                    ..
                } => check_in.record_progress(&from, progress, spending)?,
                TaskReport::Edited(from, edit) => check_in.edit_card(&from, edit)?,
            }
        }
        Ok(check_in)
    }

    /// Starts whatever is due, and lets the thread go if nothing is left to do.
    pub fn carry_on(mut self, in_flight: &InFlight) -> Result<NextWork> {
        for step in &in_flight.steps {
            if self.job_at(step).is_none() {
                self.next.overtaken.push(step.turn.clone());
            }
        }
        self.start_due_steps(&in_flight.steps)?;
        for destination in [Destination::Thread, Destination::ReviewChannel] {
            if !in_flight.sending_to.contains(&destination) {
                self.next
                    .posts
                    .extend(self.thread.attempt_post(destination));
            }
        }
        let is_busy = !in_flight.sending_to.is_empty() || !in_flight.steps.is_empty();
        let has_new_work = !self.next.posts.is_empty() || !self.next.started.is_empty();
        Ok(if is_busy || has_new_work {
            self.next
        } else {
            self.release()
        })
    }

    /// Lets the thread go even if work remains, so that another replica need not wait for the
    /// lease.
    pub fn release(mut self) -> NextWork {
        self.thread.release();
        self.next.is_released = true;
        self.next
    }

    /// A try is counted before its work starts, so that a step which kills the process cannot do so
    /// for ever.
    fn start_due_steps(&mut self, in_flight: &[StepId]) -> Result<()> {
        let mut under_way = in_flight.iter().filter_map(|step| self.job_at(step));
        let mut is_order_taken = under_way.any(Job::keeps_thread_order);
        let due = Vec::from_iter(self.thread.due_jobs().map(Job::step_id));
        for step in due {
            let is_under_way = in_flight.iter().any(|own| own.turn == step.turn);
            let Some(job) = self.job_at(&step).filter(|_| !is_under_way) else {
                continue;
            };
            if is_order_taken && job.keeps_thread_order() {
                continue;
            }
            let rules = self.bot.rules(&job.turn().database);
            if let Some(change) = job.start_step(rules, self.thread.now_ms())
                && let Some(started) = self.apply(change)?.cloned()
            {
                is_order_taken |= started.keeps_thread_order();
                self.next.started.push(started);
            }
        }
        Ok(())
    }

    fn record_progress(
        &mut self,
        from: &StepId,
        progress: Progress,
        spending: Option<Spending>,
    ) -> Result<()> {
        let Some(job) = self.job_at(from) else {
            return Ok(());
        };
        let rules = self.bot.rules(&job.turn().database);
        let change = job.advance(from, progress, rules, self.thread.now_ms());
        if let Some(spending) = &spending {
            let record = Record::by_bot(AuditAction::ModelUsed, json!(spending));
            self.thread.record(&from.turn, record);
        }
        let Some(mut change) = change else {
            return Ok(());
        };
        if let Some((question, spending)) = change.job.as_question_mut().zip(spending) {
            question.tokens = question.tokens.saturating_add(spending.tokens.all());
        }
        self.apply(change).map(drop)
    }

    /// Edits the card and ends the command together, so that no crash can come between the two.
    fn edit_card(&mut self, from: &StepId, edit: CardEdit) -> Result<()> {
        if self.job_at(from).is_none() {
            return Ok(());
        }
        let CardEdit {
            ticket,
            by,
            proposal,
        } = edit;
        let button = Button {
            action: Action::Edit,
            ticket,
        };
        let decide = |card: &Job, now_ms| {
            let decider = Decider {
                actor: &by,
                rules: self.bot.rules(&card.turn().database),
                audience: None,
            };
            card.decide(&button.ticket, Act::Edit(proposal), decider, now_ms)
        };
        let judged = self.thread.judge(&button, decide);
        let notice = match self
            .thread
            .apply_or_audit_refusal(&by.person, &button, judged)?
        {
            Ok(_) => Notice::Edited {
                turn: button.ticket.turn,
                revision: button.ticket.revision + 1,
            },
            Err(refusal) => Notice::Declined(refusal.to_string()),
        };
        self.record_progress(from, Progress::Command(CommandResult::Reply(notice)), None)
    }

    /// Stores the change. Returns the job unless it has ended.
    fn apply(&mut self, change: Change) -> Result<Option<&Job>> {
        let before = self.thread.job(&change.job.turn().id);
        let was_open = before.is_some_and(|job| job.ending().is_none());
        let job = self.thread.apply(change)?;
        if job.ending().is_none() {
            return Ok(Some(job));
        }
        self.next.ended.extend(was_open.then(|| job.clone()));
        Ok(None)
    }

    /// The job, unless it has moved on. That happens after a Cancel, and when a commit went through
    /// but its reply was lost, so that a report comes twice.
    fn job_at(&self, step: &StepId) -> Option<&Job> {
        let job = self.thread.job(&step.turn)?;
        (job.step_id() == *step).then_some(job)
    }
}
