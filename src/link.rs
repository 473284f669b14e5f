//! A running connection to a platform, as `serve` sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::ids::Platform;

#[derive(Clone)]
pub struct Link {
    pub stop: CancellationToken,
    /// The events being handled, which shutdown waits for.
    pub tasks: TaskTracker,
    platform: Platform,
    is_connected: Arc<AtomicBool>,
}

impl Link {
    pub fn new(platform: Platform, stop: CancellationToken, tasks: TaskTracker) -> Self {
        Self { stop, tasks, platform, is_connected: Arc::default() }
    }

    pub fn is_connected(&self) -> bool {
        self.is_connected.load(Ordering::Relaxed)
    }

    pub fn set_connected(&self, is_connected: bool) {
        if self.is_connected.swap(is_connected, Ordering::Relaxed) != is_connected {
            tracing::info!(
                platform = self.platform.name(),
                "{}",
                if is_connected { "connected" } else { "reconnecting" }
            );
        }
    }
}
