//! A command: a mention that needs no card. It takes at most one step, and ends with a reply.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::approval::Revocation;
use super::audit::AuditAction;
use super::button::{Action, Ticket};
use super::change::{Effect, Output};
use super::decision::{Act, Decider};
use super::ending::{Ending, LastWords, Outcome};
use super::file_question::{AFTER_READING, FileQuestion, Readings};
use super::knowledge::ApprovedFact;
use super::notice::Notice;
use super::people::{Actor, Person};
use super::post::Post;
use super::refusal::ActRefusal;
use super::review::Rules;
use super::saving::PrivateEntry;
use super::sharing::ShareOffers;
use super::slot::SlotKind;
use super::tries::{Failure, Tries};
use super::turn::{AttachedFile, Turn};
use super::{Job, Work};
use crate::ids::ApprovalId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub turn: Turn,
    pub(super) tries: Tries,
    #[serde(default, skip_serializing_if = "ShareOffers::is_empty")]
    pub(super) offers: ShareOffers,
    /// Present if its reply asks how a file is to be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    readings: Option<Readings>,
    state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working(Request),
    Ended(Ending),
}

/// The commands that need a step. `app::commands` carries each out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    ListSaved,
    ListKnowledge,
    ListPending,
    ListAllowed,
    ListSchedules,
    Revoke {
        id: ApprovalId,
        by: Actor,
    },
    Forget(String),
    /// `forget` by someone who is no approver, in their direct messages.
    ForgetOwn(String),
    Share(String),
    /// Replaces the SQL of a card that waits in the same thread.
    Edit {
        ticket: Ticket,
        sql: String,
        by: Actor,
    },
    /// Adds settings to the thread's file, and takes up the turn's words again.
    ReadFile {
        /// As it was read when the question arose.
        file: Box<AttachedFile>,
        settings: String,
    },
}

/// What a command's step has come to. The step has found the asker entitled to any removal.
#[derive(Clone, Debug)]
pub enum CommandResult {
    Reply(Notice),
    Revoke(Revocation),
    ForgetFact(ApprovedFact),
    ForgetQuery { id: String },
    OfferToShare(Box<PrivateEntry>),
    FileRead(Box<AfterReading>),
}

/// What follows once a file has been read with new settings.
#[derive(Clone, Debug)]
pub struct AfterReading {
    pub file: AttachedFile,
    pub work: Work,
    pub remark: Option<Notice>,
    pub question: Option<FileQuestion>,
}

impl Command {
    pub(super) fn new(turn: Turn, request: Request) -> Self {
        Self::in_state(turn, State::Working(request))
    }

    /// A command that needs no step.
    pub(super) fn replied(turn: Turn, notice: Notice, out: &mut Output) -> Self {
        let (mut ending, detail) = Ending::new(notice.outcome(), Some(notice.last_words()), None);
        ending.was_turned_away = ending.outcome == Outcome::Refused;
        // Help asks the person nothing, so their next words must name the bot again.
        ending.awaits_reply &= notice != Notice::Help;
        out.record(AuditAction::Ended, detail);
        let readings = match &notice {
            Notice::FileAmbiguous(question) => Some(question.readings()),
            _ => None,
        };
        out.notify(SlotKind::End.of(0), notice);
        Self {
            readings,
            ..Self::in_state(turn, State::Ended(ending))
        }
    }

    fn in_state(turn: Turn, state: State) -> Self {
        Self {
            turn,
            tries: Tries::default(),
            offers: ShareOffers::default(),
            readings: None,
            state,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        match &self.state {
            State::Working(_) => None,
            State::Ended(ending) => Some(ending),
        }
    }

    pub(super) fn offers_readings(&self) -> bool {
        matches!(self.readings, Some(Readings::Offered(_)))
    }

    pub(super) fn ending_mut(&mut self) -> Option<&mut Ending> {
        match &mut self.state {
            State::Working(_) => None,
            State::Ended(ending) => Some(ending),
        }
    }

    pub(super) fn status(&self) -> &'static str {
        self.ending().map_or("drafting", |own| own.outcome.name())
    }

    pub(super) fn start_step(&mut self, out: &mut Output) -> Option<()> {
        if self.ending().is_some() {
            return None;
        }
        if let Err(reason) = self.tries.start() {
            self.reply(Notice::Failed(reason), out);
        }
        Some(())
    }

    pub(super) fn finish(&mut self, result: CommandResult, out: &mut Output) -> Option<()> {
        let asker = &self.turn.asker;
        match result {
            CommandResult::Reply(notice) => self.reply(notice, out),
            CommandResult::Revoke(revocation) => {
                out.record_by(asker, AuditAction::Revoked, json!({ "id": revocation.id }));
                out.effects.push(Effect::Revoke(revocation.id.clone()));
                self.reply(Notice::Revoked(revocation), out);
            }
            CommandResult::ForgetFact(fact) => {
                let detail = json!({ "id": fact.id, "lesson": fact.entry });
                out.record_by(asker, AuditAction::Forgot, detail);
                out.effects.push(Effect::ForgetFact(fact.clone()));
                self.reply(Notice::ForgotFact(fact), out);
            }
            CommandResult::ForgetQuery { id } => {
                out.effects.push(Effect::ForgetQuery { id: id.clone() });
                self.reply(Notice::Forgot { id }, out);
            }
            CommandResult::OfferToShare(entry) => {
                self.end(Outcome::Replied, None, None, out);
                self.offers.offer(&self.turn, *entry, out);
            }
            CommandResult::FileRead(after) => {
                self.end(Outcome::Replied, None, None, out);
                let turn = Turn {
                    file: Some(Box::new(after.file)),
                    ..self.turn.continued(AFTER_READING, out.now_ms)
                };
                let next = Job::start_with_file(turn, after.work, after.remark, after.question);
                out.effects.push(Effect::Start(Box::new(next)));
            }
        }
        Some(())
    }

    pub(super) fn offer_cancel(&mut self, out: &mut Output) -> Option<()> {
        self.tries.show_slow_step(self.cancel_ticket(), out)
    }

    pub(super) fn fail(&mut self, failure: Failure, rules: &Rules, out: &mut Output) -> Option<()> {
        let wait_ms = rules.outage_wait_ms(&self.turn);
        let cancel = self.cancel_ticket();
        if let Err(reason) = self.tries.retry(failure, wait_ms, cancel, out) {
            self.reply(Notice::Failed(reason), out);
        }
        Some(())
    }

    /// Its buttons are the Cancel of a delay, and the readings of a file.
    pub(super) fn decide(
        &mut self,
        ticket: &Ticket,
        act: &Act,
        decider: Decider<'_>,
        out: &mut Output,
    ) -> Result<(), ActRefusal> {
        if let (Some(readings), Action::ReadAs) = (&mut self.readings, act.action()) {
            return readings.choose(&self.turn, ticket, decider, out);
        }
        if let Some(ending) = self.ending() {
            return Err(ending.too_late());
        }
        if act.action() != Action::Cancel || *ticket != self.cancel_ticket() {
            return Err(ActRefusal::Stale);
        }
        decider.require_involved(&self.turn)?;
        let person = decider.person();
        out.record_by(person, AuditAction::Cancelled, json!({ "revision": 0 }));
        self.end(Outcome::Cancelled, None, Some(person), out);
        let by = person.name.clone();
        out.notify(SlotKind::End.of(0), Notice::DraftCancelled { by });
        Ok(())
    }

    pub(super) fn reword(&mut self, out: &mut Output) {
        let asker = self.turn.asker.clone();
        out.record_by(&asker, AuditAction::Reworded, json!({}));
        if self.readings.take().is_some() {
            return out.edit(SlotKind::End.of(0), Post::Notice(Notice::Reworded));
        }
        self.end(Outcome::Withdrawn, None, Some(&asker), out);
        out.notify(SlotKind::End.of(0), Notice::Reworded);
    }

    fn cancel_ticket(&self) -> Ticket {
        Ticket::without_sql(&self.turn.id, 0)
    }

    fn reply(&mut self, notice: Notice, out: &mut Output) {
        self.end(notice.outcome(), Some(notice.last_words()), None, out);
        out.notify(SlotKind::End.of(0), notice);
    }

    fn end(
        &mut self,
        outcome: Outcome,
        words: Option<LastWords>,
        by: Option<&Person>,
        out: &mut Output,
    ) {
        let (ending, detail) = Ending::new(outcome, words, by);
        out.record(AuditAction::Ended, detail);
        self.tries.next_state(out);
        self.state = State::Ended(ending);
    }
}
