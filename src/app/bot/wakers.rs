//! Tells a worker in this process that work is due, so that it need not wait for its next poll.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Notify;

use crate::ids::{Platform, ThreadId};

/// Hints that work is due. Losing one costs the time until the next poll, and nothing else.
#[derive(Default)]
pub struct Wakers {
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
