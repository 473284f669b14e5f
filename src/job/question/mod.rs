//! A question: from a mention, through a card and a person's decision, to an answer.
//!
//! Invariant: the only ways into [`State::Running`] are a click, by someone entitled, that names
//! the waiting revision and its digest; a standing approval that matches each query; and a follow-up
//! grant that covers them all.
//!
//! This file has the states and the events. `drafting`, `awaiting`, `running` and `answering` each
//! handle the events of one state, and `answer_buttons` those after an answer.

mod answer_buttons;
mod answering;
mod awaiting;
pub(super) mod client_events;
mod drafting;
mod ending;
mod follow_ups;
pub mod investigation;
pub(super) mod review_posts;
mod running;
mod scheduled;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::answer_buttons::AnswerButtons;
pub use self::answering::Worded;
pub use self::drafting::{DraftResult, MAX_ATTEMPTS};
use self::investigation::{Investigation, QueryEnd};
pub use self::running::RunResult;
use super::approval::Matching;
use super::audit::AuditAction;
use super::authority::{Approved, ApprovedSql, Run, Running};
use super::button::{Action, Ticket};
use super::change::{Change, Output};
use super::check::Check;
use super::decision::{Act, Decider};
use super::ending::{Ending, LastWords, Outcome};
use super::goal::Goal;
use super::notice::Notice;
use super::past_step::{Attempt, PastStep};
use super::people::Person;
use super::post::{Card, CardStatus, Post, PreviewStatus};
use super::proposal::Revision;
use super::refusal::{ActRefusal, EarlierAct};
use super::review::Rules;
use super::schedule::ScheduleRequest;
use super::schedule::result::ScheduledResult;
use super::sharing::ShareOffers;
use super::slot::{Slot, SlotKind};
use super::tries::{Failure, Tries};
use super::turn::{Turn, Version};
use crate::ids::TurnId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub turn: Turn,
    /// How many cards it has had.
    pub revisions: u32,
    /// SQL that failed, for the model to repair.
    pub attempts: Vec<Attempt>,
    /// Its look-ups, and the drafts that were sent back.
    pub past_steps: Vec<PastStep>,
    /// What its plans have run, until it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub investigation: Option<Box<Investigation>>,
    /// How many tokens its model calls have used, in and out.
    pub tokens: u64,
    /// Present if Wrong or Look up, under an earlier answer, has started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_try: Option<SecondTry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule_request: Option<ScheduleRequest>,
    pub(super) tries: Tries,
    #[serde(default, skip_serializing_if = "ShareOffers::is_empty")]
    pub(super) offers: ShareOffers,
    /// Private, so that no other module can put a question into [`State::Running`].
    state: State,
}

/// Where a question stands, with all that it needs to go on from there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Drafting(Goal),
    /// A card waits for its decision.
    Awaiting {
        revision: Revision,
        wait: Wait,
    },
    Running(Running),
    /// `learn` has been approved, and its columns are being read.
    ReadingValues {
        approver: Person,
    },
    /// Where `preview` is set, the result waits for an approver to share it.
    Previewing {
        run: Run,
        wait: Wait,
    },
    Answering(Run),
    Ended {
        ending: Ending,
        buttons: Option<AnswerButtons>,
    },
}

/// A wait for a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    deadline_ms: i64,
    /// When the reminder is due, until that has been sent.
    reminder_ms: Option<i64>,
}

/// What ties a question to the answer that it has a second try at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecondTry {
    pub of: TurnId,
    /// That answer's question in a form that stands alone, if it had one.
    pub standalone: Option<String>,
}

/// What a step reports. A result comes with the data of the state that its step began in, so only a
/// step of that state can give it.
#[derive(Clone, Debug)]
pub enum Progress {
    Drafted(Goal, DraftResult),
    Ran(Box<Approved>, RunResult),
    ReadValues {
        approver: Person,
        notice: Notice,
    },
    Worded(Box<Run>, Box<Worded>),
    /// The step is about to read before any approval, and goes on. `sql` holds any profile queries.
    LookingUp {
        what: String,
        sql: Vec<String>,
        is_shown: bool,
    },
    /// One query of a plan has ended, and the step goes on.
    QueryEnded(QueryEnd),
}

/// The events.
impl Question {
    pub(super) fn new(turn: Turn, goal: Goal) -> Self {
        Self {
            turn,
            revisions: 0,
            attempts: Vec::new(),
            past_steps: Vec::new(),
            investigation: None,
            tokens: 0,
            second_try: None,
            schedule_request: None,
            tries: Tries::default(),
            offers: ShareOffers::default(),
            state: State::Drafting(goal),
        }
    }

    /// One whose card is to ask for a schedule. A note on a running one starts from its SQL.
    pub(super) fn for_schedule(turn: Turn, goal: Goal, request: ScheduleRequest) -> Self {
        let mut question = Self::new(turn, goal.clone());
        question.schedule_request = Some(request);
        if let Goal::Revise { sql, note, .. } = goal {
            question.past_steps.push(PastStep::SentBack { sql, note });
        }
        question
    }

    /// Starts with a schedule's queries already run.
    pub fn start_with_result(turn: Turn, result: ScheduledResult, rules: &Rules) -> Change {
        let mut output = Output::at(turn.asked_ms);
        let mut question = Self::new(turn, Goal::Question);
        scheduled::tell(&mut question, result, rules, &mut output);
        let job = question.into();
        Change { job, output }
    }

    /// An MCP client's question that ends at once. The audit tells of it, and no channel does. The
    /// client is told at once, so nothing is kept for it.
    pub fn turn_away(turn: Turn, outcome: Outcome, reason: String) -> Change {
        let mut output = Output::of_new_turn(&turn);
        let words = LastWords::without_values(reason);
        let (mut ending, detail) = Ending::new(outcome, Some(words), None);
        ending.was_turned_away = true;
        output.record(AuditAction::Ended, detail);
        let mut question = Self::new(turn, Goal::Question);
        let buttons = None;
        question.enter(State::Ended { ending, buttons }, &mut output);
        let job = question.into();
        Change { job, output }
    }

    pub(super) fn start_step(&mut self, rules: &Rules, out: &mut Output) -> Option<()> {
        if out.now_ms < self.due_ms(out.now_ms)? {
            return None;
        }
        match &self.state {
            State::Drafting(_) | State::ReadingValues { .. } => {
                if let Err(reason) = self.tries.start() {
                    ending::fail(self, reason, out);
                }
            }
            State::Awaiting { wait, .. } | State::Previewing { wait, .. } => {
                if out.now_ms < wait.deadline_ms {
                    review_posts::remind(self, rules, out);
                } else {
                    awaiting::expire(self, out);
                }
            }
            State::Running(_) => running::start(self, rules, out)?,
            State::Answering(run) => {
                let run = run.clone();
                if self.tries.start().is_err() {
                    answering::answer_without_words(self, &run, out);
                }
            }
            State::Ended { .. } => client_events::erase_results(self, out)?,
        }
        Some(())
    }

    pub(super) fn advance(
        &mut self,
        progress: Progress,
        rules: &Rules,
        out: &mut Output,
    ) -> Option<()> {
        match progress {
            Progress::Drafted(goal, result) => drafting::finish(self, goal, result, rules, out)?,
            Progress::Ran(approved, result) => {
                running::finish(self, *approved, result, rules, out)?
            }
            Progress::ReadValues { approver, notice } => {
                ending::reply(self, notice, Some(&approver), out)
            }
            Progress::Worded(run, worded) => answering::answer(self, &run, *worded, out),
            Progress::LookingUp {
                what,
                sql,
                is_shown,
            } => {
                out.record(AuditAction::LookedUp, json!({ "what": what, "sql": sql }));
                if is_shown {
                    out.notify(self.slot(SlotKind::LookUp), Notice::LookingUp(what));
                }
            }
            Progress::QueryEnded(end) => running::finish_plan_query(self, end, rules, out)?,
        }
        Some(())
    }

    /// A step is taking long. Returns `None` if there is no Cancel to add.
    pub(super) fn offer_cancel(&mut self, out: &mut Output) -> Option<()> {
        let cancel = self.cancel_ticket();
        match &self.state {
            State::Drafting(_) | State::ReadingValues { .. } => {
                self.tries.show_slow_step(cancel, out)
            }
            State::Running(running) if !running.approved.revision.proposal.is_write() => {
                let slot = self.slot(SlotKind::Running);
                self.tries.show_slow_query(slot, cancel, out)
            }
            State::Running(_)
            | State::Awaiting { .. }
            | State::Previewing { .. }
            | State::Answering(_)
            | State::Ended { .. } => None,
        }
    }

    pub(super) fn fail(&mut self, failure: Failure, rules: &Rules, out: &mut Output) -> Option<()> {
        let is_write = self.revision().is_some_and(|own| own.proposal.is_write());
        match (&self.state, failure) {
            // The write has been rolled back, and is never repeated.
            (State::Running(_), Failure::Interrupted(error)) if is_write => {
                ending::reply(self, Notice::QueryFailed { error }, None, out)
            }
            (State::Drafting(_) | State::ReadingValues { .. } | State::Running(_), failure) => {
                let wait_ms = rules.outage_wait_ms(&self.turn);
                let cancel = self.cancel_ticket();
                if let Err(reason) = self.tries.retry(failure, wait_ms, cancel, out) {
                    ending::fail(self, reason, out);
                }
            }
            // The rows are safe in the store, so no failure here may lose them.
            (State::Answering(run), _) => answering::answer_without_words(self, &run.clone(), out),
            (State::Awaiting { .. } | State::Previewing { .. } | State::Ended { .. }, _) => {
                return None;
            }
        }
        Some(())
    }

    pub(super) fn confirm_run(&mut self, place: usize, out: &mut Output) -> Option<()> {
        (place == self.next_place()).then(|| running::confirm(self, out))?
    }

    pub(super) fn decide(
        &mut self,
        ticket: &Ticket,
        act: Act,
        decider: Decider<'_>,
        out: &mut Output,
    ) -> Result<(), ActRefusal> {
        // A grant outlasts the revision whose post has its Stop button.
        if let Act::EndGrant(grant) = &act {
            return follow_ups::stop(self, grant, decider, out);
        }
        if ticket.revision != self.revisions || self.ticket().is_some_and(|live| live != *ticket) {
            return Err(ActRefusal::Stale);
        }
        if self.deadline_ms().is_some_and(|at_ms| out.now_ms >= at_ms) {
            return Err(ActRefusal::Expired);
        }
        let approved_by = |by: &Person| Err(EarlierAct::Approved.by(by));
        match (self.state.clone(), act.action()) {
            (State::Awaiting { revision, .. }, _) => {
                awaiting::decide(self, revision, act, decider, out)
            }
            (State::Previewing { run, .. }, action) => {
                answering::decide_on_preview(self, run, action, decider, out)
            }
            (State::Ended { ending, .. }, action)
                if ending.outcome == Outcome::Answered && action.is_under_answers() =>
            {
                answer_buttons::decide(self, act, decider, out)
            }
            (State::Ended { ending, .. }, Action::RejectWithReason)
                if ending.awaits_reason_from(decider.person()) =>
            {
                if let Act::Reject(reason) = act {
                    ending::add_reason(self, reason, decider.person(), out);
                }
                Ok(())
            }
            (State::Ended { ending, .. }, _) => Err(ending.too_late()),
            (State::Drafting(_) | State::ReadingValues { .. }, Action::Cancel) => {
                decider.require_involved(&self.turn)?;
                ending::cancel(self, decider.person(), out)
            }
            (State::Running(running), Action::Cancel) => {
                decider.may_steer(&self.turn, &running.approved.revision)?;
                ending::cancel(self, decider.person(), out)
            }
            (State::Running(Running { approved, .. }), _)
            | (State::Answering(Run { approved, .. }), _) => approved_by(&approved.by),
            (
                State::ReadingValues { approver } | State::Drafting(Goal::Analyse { approver }),
                _,
            ) => approved_by(&approver),
            (State::Drafting(Goal::Revise { by, .. }), _) => Err(EarlierAct::SentBack.by(&by)),
            (State::Drafting(_), _) => Err(ActRefusal::Stale),
        }
    }

    pub(super) fn allow(
        &mut self,
        ticket: &Ticket,
        matching: Matching,
        out: &mut Output,
    ) -> Option<()> {
        (self.ticket()? == *ticket).then(|| awaiting::allow(self, &matching, out))?
    }

    pub(super) fn reword(&mut self, version: Version, out: &mut Output) {
        ending::reword(self, version, out);
    }

    fn enter(&mut self, state: State, out: &mut Output) {
        self.tries.next_state(out);
        self.state = state;
    }
}

/// What can be read of it.
impl Question {
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The revision that is waiting, running or being answered.
    pub fn revision(&self) -> Option<&Revision> {
        match &self.state {
            State::Awaiting { revision, .. } => Some(revision),
            State::Running(running) => Some(&running.approved.revision),
            State::Previewing { run, .. } | State::Answering(run) => Some(&run.approved.revision),
            State::Drafting(_) | State::ReadingValues { .. } | State::Ended { .. } => None,
        }
    }

    /// The last SQL that had a card.
    pub fn last_sql(&self) -> Option<String> {
        match self.ending() {
            Some(ending) => ending.sql.clone(),
            None => Some(self.revision()?.proposal.whole_sql()).filter(|sql| !sql.is_empty()),
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            State::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    pub(super) fn ending_mut(&mut self) -> Option<&mut Ending> {
        match &mut self.state {
            State::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    /// Present once it has ended with an answer to a read.
    pub fn answer_buttons(&self) -> Option<&AnswerButtons> {
        match &self.state {
            State::Ended { buttons, .. } => buttons.as_ref(),
            _ => None,
        }
    }

    /// The buttons that its answer still offers.
    pub fn answer_actions(&self) -> Vec<Action> {
        let buttons = self.answer_buttons();
        buttons.map(AnswerButtons::actions).unwrap_or_default()
    }

    pub fn is_disputed(&self) -> bool {
        self.answer_buttons()
            .is_some_and(AnswerButtons::is_disputed)
    }

    /// The question and the SQL that "send this every Monday" would mean, said after it.
    pub fn query_to_repeat(&self) -> Option<(String, String)> {
        if self.turn.file.is_some() || self.is_disputed() {
            return None;
        }
        if let Some(Revision { proposal, .. }) = self.revision() {
            let subject = proposal.queries().first()?.subject(&self.turn);
            return proposal
                .asked_sql()
                .map(|_| (subject, proposal.whole_sql()));
        }
        let subject = self.answer_buttons()?.subject().unwrap_or(&self.turn.text);
        Some((subject.clone(), self.ending()?.sql.clone()?))
    }

    /// Until when it waits for a person, if it is waiting for one.
    pub fn deadline_ms(&self) -> Option<i64> {
        match &self.state {
            State::Awaiting { wait, .. } | State::Previewing { wait, .. } => Some(wait.deadline_ms),
            _ => None,
        }
    }

    /// The post whose buttons are live, for showing it again.
    pub fn waiting_post(&self) -> Option<Post> {
        let deadline_ms = self.deadline_ms()?;
        if let State::Awaiting { revision, .. } = &self.state {
            return Some(self.card(revision, CardStatus::Waiting { deadline_ms }));
        }
        let ticket = self.ticket()?;
        Some(Post::Preview(match self.turn.client() {
            Some(client) => PreviewStatus::WaitingFor(client.clone(), ticket),
            None => PreviewStatus::Waiting(ticket),
        }))
    }

    /// What its live buttons carry.
    pub fn ticket(&self) -> Option<Ticket> {
        let digest = match self.answer_buttons() {
            Some(buttons) => buttons.digest.clone(),
            None => self.revision()?.proposal.digest(),
        };
        Some(Ticket {
            turn: self.turn.id.clone(),
            revision: self.revisions,
            digest,
        })
    }

    pub fn status(&self) -> &'static str {
        match &self.state {
            State::Drafting(_) | State::ReadingValues { .. } => "drafting",
            State::Awaiting { .. } => "awaiting",
            State::Running(_) => "running",
            State::Previewing { .. } => "previewing",
            State::Answering(_) => "answering",
            State::Ended { ending, .. } => ending.outcome.name(),
        }
    }

    /// The place, in the list that is running, of the first query that has not finished.
    pub fn next_place(&self) -> usize {
        let plan = self.revision().and_then(|own| own.proposal.plan());
        plan.map_or(0, |plan| {
            self.finished_queries().len() - plan.earlier_queries
        })
    }

    /// The first check that the model has asked for, and that has not had its turn.
    pub fn next_check(&self) -> Option<&Check> {
        let checks = self.past_steps.last()?.checks();
        checks.iter().find(|check| check.outcome.is_none())
    }

    pub fn finished_queries(&self) -> &[super::report::FinishedQuery] {
        self.investigation.as_ref().map_or(&[], |own| &own.queries)
    }

    pub(super) fn is_drafting(&self) -> bool {
        matches!(self.state, State::Drafting(_) | State::ReadingValues { .. })
    }

    pub(super) fn due_ms(&self, now_ms: i64) -> Option<i64> {
        match &self.state {
            State::Drafting(_)
            | State::Running(_)
            | State::ReadingValues { .. }
            | State::Answering(_) => Some(now_ms),
            State::Awaiting { wait, .. } | State::Previewing { wait, .. } => {
                Some(wait.reminder_ms.unwrap_or(wait.deadline_ms))
            }
            State::Ended { .. } => self.turn.call()?.kept_until_ms(),
        }
    }

    pub(super) fn approved_sql(&self) -> Option<ApprovedSql<'_>> {
        let State::Running(running) = &self.state else {
            return None;
        };
        running.approved_sql(&self.turn.id, self.next_place())
    }

    fn cancel_ticket(&self) -> Ticket {
        self.ticket()
            .unwrap_or_else(|| Ticket::without_sql(&self.turn.id, self.revisions))
    }

    fn slot(&self, kind: SlotKind) -> Slot {
        kind.of(self.revisions)
    }

    fn card(&self, revision: &Revision, status: CardStatus) -> Post {
        Post::Card(Box::new(Card {
            asker: self.turn.asker.name.clone(),
            caller: self.turn.call().map(|call| call.caller()),
            question: self.turn.text.clone(),
            database: self.turn.source_of(revision.proposal.queries()),
            is_about_file: self.turn.file.is_some(),
            revision: revision.clone(),
            status,
        }))
    }
}
