//! A client's inbox: how its call gets a thread that people can use.
//!
//! The inbox is a thread that only the store knows. A call is judged under its lock, and queued
//! there as a post. That post's message opens the thread, and an ordinary turn then starts in it.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::client::{ClientCall, Keeping};
use super::ending::{Ending, Outcome};
use super::goal::Goal;
use super::people::Person;
use super::turn::{ChannelContext, Requester, Turn};
use crate::ids::{ThreadId, TurnId};

/// For this long after an outcome was sent, the same call is taken to mean that it never arrived.
const RESEND_MS: i64 = 60_000;

/// A client's question or SQL, before it has a thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub call: ClientCall,
    /// The person who answers for the client.
    pub person: Person,
    pub database: String,
    pub context: ChannelContext,
    pub text: String,
    pub goal: Goal,
}

/// What a client has in hand, as seen under its inbox's lock.
pub struct Inbox {
    /// The calls whose threads are being opened.
    pub queued: Vec<(TurnId, ClientCall)>,
    /// Its calls whose turns have not ended, or whose outcomes are still kept. The newest is first.
    pub turns: Vec<StartedCall>,
    /// When each of its turns of the last hour started.
    pub started_ms: Vec<i64>,
}

/// A call that has its turn.
pub struct StartedCall {
    pub id: TurnId,
    pub call: ClientCall,
    pub ending: Option<Ending>,
}

/// How much one client may put before people.
#[derive(Clone, Copy)]
pub struct InboxLimits {
    pub waiting_cards: NonZeroU32,
    pub questions_per_hour: NonZeroU32,
}

/// What becomes of a call.
#[derive(Debug, PartialEq)]
pub enum Acceptance {
    New,
    /// It repeats the call of this turn.
    Repeat(TurnId),
    /// These turns, which have not ended, leave no room for another.
    TooManyWaiting(Vec<TurnId>),
    TooManyThisHour,
    TooManyThisMinute,
}

impl Inbox {
    /// A repeat is never over a limit, as it adds nothing.
    pub fn judge(&self, call: &ClientCall, limits: InboxLimits, now_ms: i64) -> Acceptance {
        // A call stays queued for a moment after its turn has started.
        let has_no_turn = |id: &TurnId| self.turns.iter().all(|turn| turn.id != *id);
        let queued = Vec::from_iter(self.queued.iter().filter(|(id, _)| has_no_turn(id)));
        if let Some((id, _)) = queued.iter().find(|(_, own)| own.digest == call.digest) {
            return Acceptance::Repeat(id.clone());
        }
        for (place, turn) in self.turns.iter().enumerate() {
            let is_latest = place == 0 && queued.is_empty();
            if self.is_repeated(turn, call, is_latest, now_ms) {
                return Acceptance::Repeat(turn.id.clone());
            }
        }
        let open = self.turns.iter().filter(|turn| turn.ending.is_none());
        let mut waiting = Vec::from_iter(open.map(|turn| turn.id.clone()));
        waiting.extend(queued.iter().map(|(id, _)| id.clone()));
        let this_minute = self
            .started_ms
            .iter()
            .filter(|&&at_ms| now_ms - at_ms < 60_000);
        if waiting.len() >= limits.waiting_cards.get() as usize {
            Acceptance::TooManyWaiting(waiting)
        } else if self.started_ms.len() + queued.len() >= limits.questions_per_hour.get() as usize {
            Acceptance::TooManyThisHour
        } else if this_minute.count() + queued.len() >= limits.questions_per_minute() as usize {
            Acceptance::TooManyThisMinute
        } else {
            Acceptance::New
        }
    }

    fn is_repeated(
        &self,
        turn: &StartedCall,
        call: &ClientCall,
        is_latest: bool,
        now_ms: i64,
    ) -> bool {
        let earlier = &turn.call;
        if earlier.digest != call.digest {
            return false;
        }
        let (
            Some(ending),
            Keeping::Kept {
                ended_ms,
                fetched_ms,
            },
        ) = (&turn.ending, earlier.keeping)
        else {
            return true;
        };
        match ending.outcome {
            // Nobody is asked to make the same change twice.
            Outcome::Answered | Outcome::Unknown if earlier.is_write => true,
            _ if earlier.reason != call.reason || ending.is_by_client() => false,
            // Asking the same again must not wear an approver down.
            Outcome::Rejected | Outcome::Discarded => true,
            _ if self.has_written_since(ended_ms) => false,
            _ => fetched_ms.is_none_or(|fetched_ms| is_latest && now_ms - fetched_ms < RESEND_MS),
        }
    }

    fn has_written_since(&self, at_ms: i64) -> bool {
        let mut calls = self.turns.iter().map(|turn| &turn.call);
        calls.any(|call| {
            call.is_write
                && matches!(call.keeping, Keeping::Kept { ended_ms, .. } if ended_ms > at_ms)
        })
    }
}

impl InboxLimits {
    /// An hour's questions may not all be used at once.
    pub fn questions_per_minute(self) -> u32 {
        (self.questions_per_hour.get() / 6).max(10)
    }
}

impl Submission {
    /// The turn that it has in this thread.
    pub fn turn(&self, id: TurnId, thread: ThreadId) -> Turn {
        Turn::new(
            id,
            thread,
            &self.database,
            &self.person,
            Requester::Client(Box::new(self.call.clone())),
            self.context.clone(),
            &self.text,
        )
    }
}
