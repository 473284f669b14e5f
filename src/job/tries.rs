//! How often a job's present step has been tried, and the one line that tells the thread of a
//! delay. That line has a Cancel button until the step is over.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::audit::AuditAction;
use super::button::Ticket;
use super::change::Output;
use super::post::{DelayLine, Post};
use super::slot::Slot;

/// How often one step may be cut short. A crash counts, because a try is recorded before the work.
pub const MAX_TRIES: u8 = 3;
const LONGEST_PAUSE_MS: i64 = 15 * 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tries {
    /// Goes up with each step, and is the same from a step's start to its last report.
    step: u32,
    /// How often the step has started, leaving out the tries that found an outage.
    count: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delay: Option<Delay>,
}

/// Why a step has no result.
#[derive(Clone, Debug)]
pub enum Failure {
    /// It could not reach the model or the database, and is tried again for a while.
    Outage(String),
    /// It was cut short, perhaps by its own SQL, which must not bring a server down over and over.
    Interrupted(String),
    /// Trying again would not help.
    Fatal(String),
}

/// The line that the thread has been shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Delay {
    slot: Slot,
    cause: Cause,
    outage: Option<Outage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    SlowStep,
    SlowQuery,
    Outage(String),
}

/// A series of tries that have all met an outage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Outage {
    until_ms: i64,
    stalls: u32,
}

impl Tries {
    pub fn step(&self) -> u32 {
        self.step
    }

    pub fn has_started(&self) -> bool {
        self.count > 0
    }

    pub fn has_more(&self) -> bool {
        self.count < MAX_TRIES
    }

    /// Whether the step is waiting out an outage, and so has nothing under way.
    pub fn is_between_tries(&self) -> bool {
        self.delay.is_some() && !self.has_started()
    }

    /// Counts a try.
    ///
    /// # Errors
    /// Gives the reason to end the job with, once the tries are used up.
    pub fn start(&mut self) -> Result<(), String> {
        if !self.has_more() {
            return Err(format!("The work was interrupted {MAX_TRIES} times."));
        }
        self.count += 1;
        Ok(())
    }

    /// A try that has met an outage does not count.
    pub fn uncount(&mut self) {
        self.count = self.count.saturating_sub(1);
    }

    /// The job has entered another state.
    pub fn next_state(&mut self, out: &mut Output) {
        if let Some(Delay { slot, cause, .. }) = self.delay.take() {
            let over = |reason| Post::Delay(DelayLine::Over { reason });
            let post = match cause {
                Cause::SlowStep => over(None),
                Cause::SlowQuery => Post::Running(None),
                Cause::Outage(reason) => over(Some(reason)),
            };
            out.edit(slot, post);
        }
        self.next_step();
    }

    /// The job takes another step in the same state, so any line about a delay stays.
    pub fn next_step(&mut self) {
        self.step += 1;
        self.count = 0;
        self.end_outage();
    }

    /// The step goes on to a plan's next query, which has had no try but the present one.
    pub fn next_query(&mut self) {
        self.count = 1;
        self.end_outage();
    }

    /// Another outage gets a wait of its own.
    fn end_outage(&mut self) {
        if let Some(delay) = &mut self.delay {
            delay.outage = None;
        }
    }

    /// Returns `None` if the thread has a line about a delay already.
    pub fn show_slow_step(&mut self, cancel: Ticket, out: &mut Output) -> Option<()> {
        let post = Post::Delay(DelayLine::Slow(cancel));
        self.show(Slot::Delay, Cause::SlowStep, post, out)
    }

    /// Returns `None` if the thread has a line about a delay already.
    pub fn show_slow_query(&mut self, slot: Slot, cancel: Ticket, out: &mut Output) -> Option<()> {
        self.show(slot, Cause::SlowQuery, Post::Running(Some(cancel)), out)
    }

    fn show(&mut self, slot: Slot, cause: Cause, post: Post, out: &mut Output) -> Option<()> {
        if self.delay.is_some() {
            return None;
        }
        out.post(slot, post);
        self.delay = Some(Delay {
            slot,
            cause,
            outage: None,
        });
        Some(())
    }

    /// Has the step tried again after a pause. An outage is waited out for up to `wait_ms`.
    ///
    /// # Errors
    /// Gives the reason to end the job with, if the step gets no further try.
    pub fn retry(
        &mut self,
        failure: Failure,
        wait_ms: i64,
        cancel: Ticket,
        out: &mut Output,
    ) -> Result<(), String> {
        let reason = match failure {
            Failure::Outage(reason) => {
                self.uncount();
                reason
            }
            Failure::Interrupted(reason) if self.has_more() => reason,
            Failure::Interrupted(reason) | Failure::Fatal(reason) => return Err(reason),
        };
        let known = self.delay.as_ref().and_then(|delay| delay.outage);
        let Outage { until_ms, stalls } = known.unwrap_or(Outage {
            until_ms: out.now_ms.saturating_add(wait_ms),
            stalls: 0,
        });
        if out.now_ms >= until_ms {
            return Err(reason);
        }

        out.record(AuditAction::Stalled, json!({ "reason": reason }));
        let shown_in = self.delay.as_ref().map(|delay| delay.slot);
        let slot = shown_in.unwrap_or(Slot::Delay);
        if known.is_none() {
            let line = DelayLine::Outage {
                reason: reason.clone(),
                until_ms,
                cancel,
            };
            out.post(slot, Post::Delay(line)).replaces = shown_in.is_some();
        }
        self.delay = Some(Delay {
            slot,
            cause: Cause::Outage(reason),
            outage: Some(Outage {
                until_ms,
                stalls: stalls + 1,
            }),
        });
        let pause_ms = (1000 << stalls.min(8)).min(LONGEST_PAUSE_MS);
        out.pause_ms = pause_ms.min(until_ms - out.now_ms);
        Ok(())
    }
}
