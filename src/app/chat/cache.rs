//! Facts from a platform that may be kept for a while, and may be lost at any time.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use tokio::sync::OnceCell;

use crate::system::mutex::lock;

pub struct Cache<V> {
    entries: DashMap<String, (Instant, Arc<OnceCell<V>>)>,
    age: Duration,
    swept_at: Mutex<Instant>,
}

impl<V: Clone> Cache<V> {
    pub fn new(age: Duration) -> Self {
        Self {
            entries: DashMap::new(),
            age,
            swept_at: Mutex::new(Instant::now()),
        }
    }

    /// An empty cache that keeps its entries for as long as this one does.
    pub fn empty_copy(&self) -> Self {
        Self::new(self.age)
    }

    /// Callers that miss together share one fetch. A failure is not kept.
    ///
    /// # Errors
    /// Fails when `fetch` does.
    pub async fn get<E>(
        &self,
        key: &str,
        fetch: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        self.sweep();
        self.entries
            .remove_if(key, |_, (since, _)| since.elapsed() >= self.age);
        let cell = self
            .entries
            .entry(key.to_owned())
            .or_insert_with(|| (Instant::now(), Arc::default()))
            .1
            .clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }

    /// Once in each `age`, drops the entries that nobody has asked for again.
    fn sweep(&self) {
        let mut swept_at = lock(&self.swept_at);
        if swept_at.elapsed() >= self.age {
            *swept_at = Instant::now();
            self.entries
                .retain(|_, (since, _)| since.elapsed() < self.age);
        }
    }
}
