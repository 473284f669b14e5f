//! Facts from a platform that may be kept for a while, and may be lost at any time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use tokio::sync::OnceCell;

/// Above this many entries, the old ones are swept out.
const SWEEP_ABOVE: usize = 10_000;

pub struct Cache<V> {
    entries: DashMap<String, (Instant, Arc<OnceCell<V>>)>,
    age: Duration,
}

impl<V: Clone> Cache<V> {
    pub fn new(age: Duration) -> Self {
        Self { entries: DashMap::new(), age }
    }

    /// Callers that miss together share one fetch. A failure is not kept.
    ///
    /// # Errors
    /// Fails when `fetch` does.
    pub async fn get<E>(&self, key: &str, fetch: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        if self.entries.len() > SWEEP_ABOVE {
            self.entries.retain(|_, (since, _)| since.elapsed() < self.age);
        }
        self.entries.remove_if(key, |_, (since, _)| since.elapsed() >= self.age);
        let cell = self.entries.entry(key.to_owned()).or_insert_with(|| (Instant::now(), Arc::default())).1.clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }
}
