//! A running connection to a platform, as `serve` sees it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::ids::Platform;
use crate::system::mutex::lock;

/// Lets `serve` stop a platform's connection, and see whether it is up.
#[derive(Clone)]
pub struct Listener {
    pub stop: CancellationToken,
    /// The events being handled, which shutdown waits for.
    pub tasks: TaskTracker,
    platform: Platform,
    /// Present while events can arrive.
    connected_at: Arc<Mutex<Option<Instant>>>,
}

impl Listener {
    pub fn new(platform: Platform, stop: CancellationToken, tasks: TaskTracker) -> Self {
        Self {
            stop,
            tasks,
            platform,
            connected_at: Arc::default(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connected_at().is_some()
    }

    /// How long the present connection has lasted, or zero if there is none.
    pub fn connected_for(&self) -> Duration {
        self.connected_at()
            .map(|at| at.elapsed())
            .unwrap_or_default()
    }

    /// Logs each change.
    pub fn set_connected(&self, is_connected: bool) {
        let mut connected_at = self.connected_at();
        if connected_at.is_some() != is_connected {
            *connected_at = is_connected.then(Instant::now);
            let state = if is_connected {
                "connected"
            } else {
                "reconnecting"
            };
            tracing::info!(platform = self.platform.name(), "{state}");
        }
    }

    fn connected_at(&self) -> MutexGuard<'_, Option<Instant>> {
        lock(&self.connected_at)
    }
}
