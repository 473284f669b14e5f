//! A value that is kept for as long as what it was built from stays the same.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Mutex;

use crate::job::audience::Audience;

/// The latest value, under the key that it was built for.
pub struct Memo<K, V>(Mutex<Option<(K, Arc<V>)>>);

/// A [`Memo`] for each list of audiences, so that no reader gets what was built for another.
pub struct Memos<K, V>(DashMap<Vec<Audience>, Arc<Memo<K, V>>>);

/// A key that is compared by pointer, and so equals another only if both are the same allocation.
pub struct Same<T>(pub Arc<T>);

impl<K: PartialEq, V> Memo<K, V> {
    /// Runs `build` only if the key has changed. Concurrent callers wait for that build.
    pub async fn get<E>(
        &self,
        key: K,
        build: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        let mut latest = self.0.lock().await;
        if let Some((known_key, value)) = latest.as_ref()
            && *known_key == key
        {
            return Ok(value.clone());
        }
        let value = Arc::new(build.await?);
        *latest = Some((key, value.clone()));
        Ok(value)
    }

    /// Puts in a value that was built ahead of its use.
    pub async fn set(&self, key: K, value: V) {
        *self.0.lock().await = Some((key, Arc::new(value)));
    }
}

impl<K, V> Memos<K, V> {
    pub fn of(&self, audiences: Vec<Audience>) -> Arc<Memo<K, V>> {
        self.0.entry(audiences).or_default().clone()
    }
}

impl<K, V> Default for Memos<K, V> {
    fn default() -> Self {
        Self(DashMap::new())
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> PartialEq for Same<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
