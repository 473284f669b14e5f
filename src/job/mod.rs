//! The state machines. A job is a question, a command or a schedule, stored as one JSON value.
//!
//! Something happens to a job: a step starts or reports, or a person acts. The job works out a
//! [`Change`], which the store commits whole or not at all. Nothing here does I/O or reads a clock.
//!
//! Give a new field of a stored type a default, and never change what a stored name means.

pub mod approval;
pub mod audience;
pub mod audit;
pub mod authority;
pub mod button;
pub mod change;
pub mod check;
pub mod client;
pub mod command;
pub mod decision;
pub mod ending;
pub mod file_question;
pub mod goal;
pub mod grant;
pub mod inbox;
pub mod knowledge;
pub mod new_approval;
pub mod notice;
pub mod past_step;
pub mod people;
pub mod post;
pub mod presentation;
pub mod proposal;
pub mod query;
pub mod question;
pub mod refusal;
pub mod report;
pub mod review;
pub mod saving;
pub mod schedule;
pub mod sharing;
pub mod slot;
pub mod tries;
pub mod turn;

use serde::{Deserialize, Serialize};

use self::approval::Matching;
use self::authority::ApprovedSql;
use self::button::{Action, Ticket};
use self::change::{Change, Effect, Output};
use self::command::{Command, CommandResult};
use self::decision::{Act, Decider};
use self::ending::Ending;
use self::file_question::FileQuestion;
use self::goal::Goal;
use self::grant::Grant;
use self::notice::Notice;
use self::question::{Question, client_events, review_posts};
use self::refusal::ActRefusal;
use self::review::Rules;
use self::saving::PrivateEntry;
use self::schedule::ScheduleRequest;
use self::schedule::job::ScheduleJob;
use self::schedule::result::ScheduledResult;
use self::slot::SlotKind;
use self::tries::Failure;
use self::turn::{Turn, Version};
use crate::ids::{PersonId, TurnId};

/// A turn's checkpoint: all that is needed to go on with it, in any process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Leads to a card, and waits for a person's decision.
    Question(Box<Question>),
    /// Takes at most one step, and replies.
    Command(Box<Command>),
    /// Lasts as long as a standing approval, and wakes for its reminder and its runs.
    Schedule(Box<ScheduleJob>),
}

/// What a mention asks for.
#[derive(Clone, Debug)]
pub enum Work {
    Question(Goal),
    /// A question whose query is to run on a schedule.
    Schedule(Goal, ScheduleRequest),
    Command(command::Request),
    /// Ends these grants as the job starts, so that it waits for no draft in its thread. The asker
    /// has been found entitled to that.
    EndGrants(Vec<Grant>),
    /// Nothing but this reply, such as help or a refusal.
    Reply(Notice),
}

/// What a step reports to its job.
#[derive(Clone, Debug)]
pub enum Progress {
    Question(question::Progress),
    Command(CommandResult),
    Schedule(schedule::job::Progress),
    /// The step is taking long, and goes on.
    Slow,
    Failed(Failure),
}

/// Names one step of one job, so that a report which comes late or twice changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct StepId {
    pub turn: TurnId,
    number: u32,
}

impl Job {
    /// The first change of a mention's job. A `remark` is said before anything else.
    pub fn start(turn: Turn, work: Work, remark: Option<Notice>) -> Change {
        let mut output = Output::of_new_turn(&turn);
        if let Some(remark) = remark {
            output.notify(SlotKind::Remark.of(0), remark);
        }
        let job = match work {
            Work::Question(goal) => Question::new(turn, goal).into(),
            Work::Schedule(goal, request) => Question::for_schedule(turn, goal, request).into(),
            Work::Command(request) => Command::new(turn, request).into(),
            Work::EndGrants(grants) => {
                for grant in &grants {
                    output.end_grant(grant, &turn.asker);
                }
                let notice = Notice::GrantsEnded {
                    ids: grants.into_iter().map(|grant| grant.id).collect(),
                    by: turn.asker.name.clone(),
                };
                Command::replied(turn, notice, &mut output).into()
            }
            Work::Reply(notice) => Command::replied(turn, notice, &mut output).into(),
        };
        Change { job, output }
    }

    /// Like [`Self::start`], where a file has just been read. The question about a sheet that was left
    /// out gets a job of its own, as it may be answered whenever the first job has ended.
    pub fn start_with_file(
        turn: Turn,
        work: Work,
        remark: Option<Notice>,
        question: Option<FileQuestion>,
    ) -> Change {
        let asking = question.map(|question| {
            let own_turn = turn.continued("sheet", turn.asked_ms);
            Self::start(own_turn, Work::Reply(Notice::FileAmbiguous(question)), None)
        });
        let mut change = Self::start(turn, work, remark);
        change
            .output
            .effects
            .extend(asking.map(Box::new).map(Effect::Start));
        change
    }

    /// Counts a try at the next step, or acts on a deadline. Returns `None` if nothing is due.
    pub fn start_step(&self, rules: &Rules, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| match job {
            Self::Question(question) => question.start_step(rules, out),
            Self::Command(command) => command.start_step(out),
            Self::Schedule(schedule) => schedule.start_step(out),
        })
    }

    /// Takes a step's report. Returns `None` if the job has moved on, as after a Cancel.
    pub fn advance(
        &self,
        from: &StepId,
        progress: Progress,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<Change> {
        if self.step_id() != *from {
            return None;
        }
        self.change(now_ms, |job, out| match (job, progress) {
            (Self::Question(question), Progress::Question(own)) => {
                question.advance(own, rules, out)
            }
            (Self::Question(question), Progress::Slow) => question.offer_cancel(out),
            (Self::Question(question), Progress::Failed(why)) => question.fail(why, rules, out),
            (Self::Command(command), Progress::Command(result)) => command.finish(result, out),
            (Self::Command(command), Progress::Slow) => command.offer_cancel(out),
            (Self::Command(command), Progress::Failed(why)) => command.fail(why, rules, out),
            (Self::Schedule(schedule), Progress::Schedule(own)) => {
                schedule.advance(own, rules, out)
            }
            (Self::Schedule(schedule), Progress::Failed(why)) => schedule.fail(why, rules, out),
            // Nobody waits for a scheduled run, so it has no Cancel button.
            (Self::Schedule(_), Progress::Slow) => None,
            // A job never changes its kind, so none of its own steps reports these.
            (_, Progress::Question(_) | Progress::Command(_) | Progress::Schedule(_)) => None,
        })
    }

    /// Lets the query at this place run, and audits its start. The caller holds the thread's lock,
    /// and has found that any standing approval or grant for the query is still in the store.
    pub fn confirm_run(&self, from: &StepId, place: usize, now_ms: i64) -> Option<Change> {
        if self.step_id() != *from {
            return None;
        }
        self.change(now_ms, |job, out| match job {
            Self::Question(question) => question.confirm_run(place, out),
            Self::Command(_) => None,
            Self::Schedule(schedule) => schedule.confirm_run(place, out),
        })
    }

    /// Takes a press of a button, or the form that it opened.
    ///
    /// # Errors
    /// Refuses an act on anything but the live revision, or by someone who may not do it.
    pub fn decide(
        &self,
        ticket: &Ticket,
        act: Act,
        decider: Decider<'_>,
        now_ms: i64,
    ) -> Result<Change, ActRefusal> {
        if ticket.turn != self.turn().id {
            return Err(ActRefusal::Stale);
        }
        let mut job = self.clone();
        let mut output = Output::at(now_ms);
        let out = &mut output;
        let shares = act.action() == Action::ShareWithEveryone;
        match &mut job {
            Self::Question(own) if shares => own.offers.share(&own.turn, ticket, decider, out)?,
            Self::Command(own) if shares => own.offers.share(&own.turn, ticket, decider, out)?,
            Self::Question(question) => question.decide(ticket, act, decider, out)?,
            Self::Command(command) => command.decide(ticket, &act, decider, out)?,
            Self::Schedule(schedule) => schedule.decide(&act, decider, out)?,
        }
        Ok(Change { job, output })
    }

    /// Runs the card that the ticket names, under approvals or a grant that came while it waited.
    pub fn allow(&self, ticket: &Ticket, matching: Matching, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| {
            job.as_question_mut()?.allow(ticket, matching, out)
        })
    }

    /// Pings these approvers about what it waits on. Returns `None` if it no longer waits.
    pub fn remind(&self, approvers: Vec<PersonId>, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| {
            review_posts::remind_approvers(job.as_question()?, approvers, out)
        })
    }

    /// Takes an edit of the mention. A turn answers one wording, so the job is withdrawn if nothing
    /// has been decided yet, and otherwise says that it is too late.
    pub fn reword(&self, version: Version, now_ms: i64) -> Option<Change> {
        let is_over = self.gives_way() && !self.offers_readings();
        if !self.turn().is_outdated_by(&version) || is_over {
            return None;
        }
        self.change(now_ms, |job, out| {
            match job {
                Self::Question(question) => question.reword(version, out),
                Self::Command(command) => command.reword(out),
                Self::Schedule(_) => return None,
            }
            Some(())
        })
    }

    /// Whether it has ended with nothing decided, so that a new wording may take its place.
    pub fn gives_way(&self) -> bool {
        let had_a_card = self.as_question().is_some_and(|own| own.revisions > 0);
        self.ending()
            .is_some_and(|ending| ending.outcome == ending::Outcome::Withdrawn || !had_a_card)
    }

    /// Whether it has asked how a file is to be read, and nobody has chosen.
    pub fn offers_readings(&self) -> bool {
        matches!(self, Self::Command(command) if command.offers_readings())
    }

    /// Erases its last words, which may quote an attached file that has been erased.
    pub fn erase_last_words(&self, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| {
            let ending = match job {
                Self::Question(question) => question.ending_mut()?,
                Self::Command(command) => command.ending_mut()?,
                Self::Schedule(_) => return None,
            };
            out.drops_values = true;
            ending.text.take().map(drop)
        })
    }

    /// Notes that an MCP client is being given the outcome. Returns `None` unless that is for the
    /// first time.
    pub fn note_fetch(&self, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| {
            client_events::note_fetch(job.as_question_mut()?, out)
        })
    }

    /// Ends a question on its MCP client's word. Returns `None` if it is too late for that.
    pub fn withdraw(&self, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| {
            client_events::withdraw(job.as_question_mut()?, out)
        })
    }

    /// Has a resting schedule look at its standing approval again.
    pub fn wake(&self, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, out| match job {
            Self::Schedule(schedule) => schedule.wake(out),
            Self::Question(_) | Self::Command(_) => None,
        })
    }

    /// Notes that the platform has refused a schedule's result for good.
    pub fn note_lost_post(&self, result: &ScheduledResult, now_ms: i64) -> Option<Change> {
        self.change(now_ms, |job, _| match job {
            Self::Schedule(schedule) => schedule.note_lost_post(result),
            Self::Question(_) | Self::Command(_) => None,
        })
    }

    fn change(
        &self,
        now_ms: i64,
        work_out: impl FnOnce(&mut Self, &mut Output) -> Option<()>,
    ) -> Option<Change> {
        let mut job = self.clone();
        let mut output = Output::at(now_ms);
        work_out(&mut job, &mut output)?;
        Some(Change { job, output })
    }
}

impl Job {
    pub fn turn(&self) -> &Turn {
        match self {
            Self::Question(question) => &question.turn,
            Self::Command(command) => &command.turn,
            Self::Schedule(schedule) => &schedule.turn,
        }
    }

    pub fn as_question(&self) -> Option<&Question> {
        match self {
            Self::Question(question) => Some(question),
            Self::Command(_) | Self::Schedule(_) => None,
        }
    }

    pub fn as_question_mut(&mut self) -> Option<&mut Question> {
        match self {
            Self::Question(question) => Some(question),
            Self::Command(_) | Self::Schedule(_) => None,
        }
    }

    pub fn into_question(self) -> Option<Question> {
        match self {
            Self::Question(question) => Some(*question),
            Self::Command(_) | Self::Schedule(_) => None,
        }
    }

    pub fn into_schedule(self) -> Option<ScheduleJob> {
        match self {
            Self::Schedule(schedule) => Some(*schedule),
            Self::Question(_) | Self::Command(_) => None,
        }
    }

    pub fn step_id(&self) -> StepId {
        let tries = match self {
            Self::Question(question) => &question.tries,
            Self::Command(command) => &command.tries,
            Self::Schedule(schedule) => &schedule.tries,
        };
        StepId {
            turn: self.turn().id.clone(),
            number: tries.step(),
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::Question(question) => question.ending(),
            Self::Command(command) => command.ending(),
            Self::Schedule(schedule) => schedule.ending(),
        }
    }

    /// One word for where it stands, or for how it ended.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Question(question) => question.status(),
            Self::Command(command) => command.status(),
            Self::Schedule(schedule) => schedule.status(),
        }
    }

    /// When a worker must next look at it, if one that has a step to take is due at `now_ms`.
    pub fn due_ms(&self, now_ms: i64) -> Option<i64> {
        match self {
            Self::Question(question) => question.due_ms(now_ms),
            Self::Command(command) => command.ending().is_none().then_some(now_ms),
            Self::Schedule(schedule) => schedule.due_ms(now_ms),
        }
    }

    /// Whether its next step must wait for those of the thread's earlier mentions, as a follow-up
    /// builds on the draft before it.
    pub fn keeps_thread_order(&self) -> bool {
        match self {
            Self::Question(question) => question.is_drafting(),
            Self::Command(_) => true,
            Self::Schedule(_) => false,
        }
    }

    /// The proof that a warehouse asks for. It is there only once a run has been confirmed.
    pub fn approved_sql(&self) -> Option<ApprovedSql<'_>> {
        match self {
            Self::Question(question) => question.approved_sql(),
            Self::Command(_) => None,
            Self::Schedule(schedule) => schedule.approved_sql(),
        }
    }

    /// The entry that the ticket's button would share, unless it has been shared.
    pub fn entry_on_offer(&self, ticket: &Ticket) -> Option<&PrivateEntry> {
        match self {
            Self::Question(question) => question.offers.entry_for(ticket),
            Self::Command(command) => command.offers.entry_for(ticket),
            Self::Schedule(_) => None,
        }
    }
}

impl From<Question> for Job {
    fn from(question: Question) -> Self {
        Self::Question(Box::new(question))
    }
}

impl From<Command> for Job {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}
