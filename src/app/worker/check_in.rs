//! A worker's check-in: one transaction that records what its tasks have done, and says what to do
//! next.

use anyhow::Result;
use serde_json::json;

use super::report::TaskReport;
use crate::app::bot::Bot;
use crate::ids::TurnId;
use crate::job::audience::Audience;
use crate::job::audit::{AuditAction, Record};
use crate::job::post::Notice;
use crate::job::{Act, Action, Button, DraftGoal, Position, Progress, State, Turn};
use crate::store::{Decided, LockedThread, Queued};

/// What the worker's tasks are still doing.
#[derive(Clone)]
pub struct InFlight {
    pub is_sending: bool,
    pub steps: Vec<Position>,
}

/// What the worker is to do now that its check-in has been committed.
#[derive(Default)]
pub struct NextWork {
    /// The post to send.
    pub post: Option<Queued>,
    /// Turns whose next step is now on record as started.
    pub started: Vec<Turn>,
    /// Steps in flight whose turns have moved on without them, as after a Cancel.
    pub overtaken: Vec<TurnId>,
    /// Turns whose ending is to be logged and traced.
    pub ended: Vec<Turn>,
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
                    progress: Progress::EditChecked(act),
                    ..
                } => check_in.edit_card(&from, act)?,
                TaskReport::Stepped {
                    from,
                    progress,
                    spending,
                } => {
                    let tokens = spending.as_ref().map_or(0, |own| own.tokens.all());
                    if let Some(spending) = spending.filter(|_| check_in.turn_at(&from).is_some()) {
                        let record = Record::by_bot(AuditAction::ModelUsed, json!(spending));
                        check_in.thread.record(&from.turn, record);
                    }
                    check_in.record_progress(&from, progress, tokens)?;
                }
            }
        }
        Ok(check_in)
    }

    /// Starts whatever is due, and lets the thread go if nothing is left to do.
    pub fn carry_on(mut self, in_flight: &InFlight) -> Result<NextWork> {
        for step in &in_flight.steps {
            if self.turn_at(step).is_none() {
                self.next.overtaken.push(step.turn.clone());
            }
        }
        self.start_due_steps(&in_flight.steps)?;
        if !in_flight.is_sending {
            self.next.post = self.thread.attempt_post();
        }
        let is_busy = in_flight.is_sending || !in_flight.steps.is_empty();
        let has_new_work = self.next.post.is_some() || !self.next.started.is_empty();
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

    fn start_due_steps(&mut self, in_flight: &[Position]) -> Result<()> {
        let mut is_drafting = in_flight.iter().any(Position::is_drafting);
        let due: Vec<Position> = self.thread.due_turns().map(Turn::position).collect();
        for position in due {
            let is_under_way = in_flight.iter().any(|step| step.turn == position.turn);
            // Drafts go one at a time, because a follow-up builds on the draft before it.
            if is_under_way || (is_drafting && position.is_drafting()) {
                continue;
            }
            // The try is counted first, so that a step which kills the process cannot do so for
            // ever.
            if let Some(started) = self
                .record_progress(&position, Progress::Starting, 0)?
                .cloned()
            {
                is_drafting |= position.is_drafting();
                self.next.started.push(started);
            }
        }
        Ok(())
    }

    /// Asks the turn what `progress` changes, and stores that. Returns the turn if it has changed
    /// and goes on. `tokens` are those that the step has used.
    fn record_progress(
        &mut self,
        from: &Position,
        progress: Progress,
        tokens: u64,
    ) -> Result<Option<&Turn>> {
        let Some(turn) = self.turn_at(from) else {
            return Ok(None);
        };
        let was_open = turn.ending().is_none();
        let rules = self.bot.rules(&turn.database);
        let Some(mut change) = turn.advance(progress, &rules, self.thread.now_ms()) else {
            return Ok(None);
        };
        change.turn.tokens = change.turn.tokens.saturating_add(tokens);
        let turn = self.thread.apply(change)?;
        if turn.ending().is_some() {
            self.next.ended.extend(was_open.then(|| turn.clone()));
            return Ok(None);
        }
        Ok(Some(turn))
    }

    /// Edits the card and ends the mention's own turn together, so that no crash can come between
    /// the two.
    fn edit_card(&mut self, from: &Position, act: Act) -> Result<()> {
        let state = self.turn_at(from).map(|mention| mention.state().clone());
        let Some(State::Drafting(DraftGoal::Edit { ticket, by, .. })) = state else {
            return Ok(());
        };
        let button = Button {
            action: Action::Edit,
            ticket,
        };
        let decide = |card: &Turn, now_ms| {
            let rules = self.bot.rules(&card.database);
            let audience = Audience::Thread(card.thread.clone());
            card.decide(&by, &button.ticket, act, &audience, &rules, now_ms)
        };
        let judged = self.thread.judge(&button, decide);
        let notice = match self
            .thread
            .apply_or_audit_refusal(&by.person, &button, judged)?
        {
            Ok(Decided { turn, .. }) => Notice::Edited {
                turn: turn.id,
                revision: turn.revisions,
            },
            Err(refusal) => Notice::Declined(refusal.to_string()),
        };
        self.record_progress(from, Progress::Replied(notice), 0)?;
        Ok(())
    }

    /// The turn, unless it has moved on. That happens after a Cancel, and when a commit went
    /// through but its reply was lost, so that a report comes twice.
    fn turn_at(&self, position: &Position) -> Option<&Turn> {
        let turn = self.thread.turn(&position.turn)?;
        (turn.position() == *position).then_some(turn)
    }
}
