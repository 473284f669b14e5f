//! Tells a worker in this process that work is due, so that it need not wait for its next poll.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Notify, broadcast};

use crate::ids::{Platform, ThreadId, TurnId};

/// Hints that work is due. Losing one costs the time until the next poll, and nothing else.
#[derive(Default)]
pub struct Wakers {
    pub endings: Endings,
    discord: Notify,
    slack: Notify,
    terminal: Notify,
    /// The threads that this process holds a lease on.
    pub leased: DashMap<ThreadId, Arc<Notify>>,
}

impl Wakers {
    /// What that platform's worker waits on between its polls.
    pub fn platform(&self, platform: Platform) -> &Notify {
        match platform {
            Platform::Discord => &self.discord,
            Platform::Slack => &self.slack,
            Platform::Terminal => &self.terminal,
        }
    }

    /// Tells whichever worker holds the thread, or else the one that would claim it.
    pub fn wake(&self, thread: &ThreadId) {
        match (self.leased.get(thread), thread.platform()) {
            (Some(holder), _) => holder.notify_one(),
            (None, Some(platform)) => self.platform(platform).notify_one(),
            (None, None) => {}
        }
    }
}

/// Tells those who wait for a turn that it has ended in this process.
pub struct Endings(broadcast::Sender<TurnId>);

impl Default for Endings {
    fn default() -> Self {
        Self(broadcast::Sender::new(64))
    }
}

impl Endings {
    pub fn announce(&self, turn: &TurnId) {
        drop(self.0.send(turn.clone()));
    }

    /// Ends with the turn, if that ends after this call. It ends early if it has missed some news.
    pub fn of<'a>(&self, turn: &'a TurnId) -> impl Future<Output = ()> + use<'a> {
        let mut endings = self.0.subscribe();
        async move { while endings.recv().await.is_ok_and(|ended| ended != *turn) {} }
    }
}
