//! Work that takes long, or waits out an outage. The thread gets one line about it, with a Cancel
//! button.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::people::Requester;
use super::post::{DelayLine, Notice, Outgoing, Post};
use super::review::Rules;
use super::slot::{Slot, SlotKind};
use super::{Change, Outcome, State, Ticket, Turn};
use crate::job::audit::AuditAction;

/// How long an outage is waited out by default. In the terminal, a person or a script is waiting
/// too.
const CHAT_WAIT_MS: i64 = 5 * 60 * 1000;
const TERMINAL_WAIT_MS: i64 = 45 * 1000;
const LONGEST_PAUSE_MS: i64 = 15 * 1000;

/// What a turn remembers for as long as its thread shows that line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// Whether the line took the place of the one about a slow query.
    is_in_running_slot: bool,
    /// The outage that the line names, if it names one.
    reason: Option<String>,
    outage: Option<Outage>,
}

/// A run of tries that have all met an outage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Outage {
    until_ms: i64,
    stalls: u32,
}

impl Turn {
    pub(super) fn outage_wait_ms(&self, rules: &Rules) -> i64 {
        rules.outage_wait_ms.unwrap_or(match self.requester() {
            Requester::ChatMember | Requester::Schedule | Requester::Client => CHAT_WAIT_MS,
            Requester::TerminalUser => TERMINAL_WAIT_MS,
        })
    }

    /// What a Cancel button carries. A draft has no SQL yet, and so no digest.
    pub(super) fn cancel_ticket(&self) -> Option<Ticket> {
        match self.state {
            State::Drafting(_) => Some(Ticket {
                turn: self.id.clone(),
                revision: self.revisions,
                digest: "draft".to_owned(),
            }),
            _ => self.ticket(),
        }
    }
}

impl Change {
    /// Offers Cancel for a draft that is taking long. Returns `None` if it is on offer already.
    pub(super) fn announce_slow_draft(&mut self) -> Option<()> {
        if self.turn.delay.is_some() {
            return None;
        }
        self.show_delay(DelayLine::Slow(self.turn.cancel_ticket()?));
        self.turn.delay = Some(Delay::default());
        Some(())
    }

    /// Has the step tried again after a pause, or fails the turn once the outage has lasted too
    /// long.
    pub(super) fn wait_out(&mut self, reason: String, rules: &Rules, now_ms: i64) -> Option<()> {
        let known = self.turn.delay.as_ref().and_then(|delay| delay.outage);
        let until_ms = now_ms.saturating_add(self.turn.outage_wait_ms(rules));
        let Outage { until_ms, stalls } = known.unwrap_or(Outage {
            until_ms,
            stalls: 0,
        });
        if now_ms >= until_ms {
            self.end_with(Outcome::Failed, Notice::Failed(reason));
            return Some(());
        }
        self.record(AuditAction::Stalled, json!({ "reason": reason }));
        if let State::Running {
            announced: announced @ true,
            ..
        } = &mut self.turn.state
        {
            *announced = false;
            self.turn.delay = Some(Delay {
                is_in_running_slot: true,
                ..Delay::default()
            });
        }
        if known.is_none() {
            self.show_delay(DelayLine::Outage {
                reason: reason.clone(),
                until_ms,
                cancel: self.turn.cancel_ticket()?,
            });
        }
        let delay = self.turn.delay.get_or_insert_default();
        delay.reason = Some(reason);
        delay.outage = Some(Outage {
            until_ms,
            stalls: stalls + 1,
        });
        self.pause_ms = (1000 << stalls.min(8))
            .min(LONGEST_PAUSE_MS)
            .min(until_ms - now_ms);
        Some(())
    }

    /// Notes that the step got through, so that another outage gets a wait of its own.
    pub(super) fn end_outage(&mut self) {
        if let Some(delay) = &mut self.turn.delay {
            delay.outage = None;
        }
    }

    /// Takes the line's button away, if the thread has such a line.
    pub(super) fn end_delay(&mut self) {
        if let Some(delay) = &self.turn.delay {
            self.show_delay(DelayLine::Over {
                reason: delay.reason.clone(),
            });
        }
        self.turn.delay = None;
    }

    fn show_delay(&mut self, line: DelayLine) {
        if self
            .turn
            .delay
            .as_ref()
            .is_some_and(|delay| delay.is_in_running_slot)
        {
            return self.repost(SlotKind::Running, Post::Delay(line));
        }
        self.posts.push(match self.turn.delay {
            Some(_) => Outgoing::edit(Slot::Delay, Post::Delay(line)),
            None => Outgoing::new(Slot::Delay, Post::Delay(line)),
        });
    }
}
