//! The results that clients are paging through, so that each is unpacked once and not for every
//! page.
//!
//! Invariant: these are only copies. They count toward the memory budget, and give way as soon as
//! anything else waits for it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dashmap::DashMap;

use crate::app::bot::Bot;
use crate::ids::TurnId;
use crate::sql::rows::Rows;
use crate::system::memory::Reservation;

const KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct PagedResults(Arc<DashMap<TurnId, Arc<PagedResult>>>);

pub struct PagedResult {
    pub rows: Rows,
    _reservation: Reservation,
}

impl PagedResults {
    /// The result with this id, unless the store has erased it.
    pub async fn get(&self, bot: &Bot, id: TurnId) -> Result<Option<Arc<PagedResult>>> {
        if let Some(result) = self.0.get(&id) {
            return Ok(Some(result.clone()));
        }
        let (Some(rows), reservation) = bot.store.result(&id, &bot.memory).await? else {
            return Ok(None);
        };
        let is_counted = !reservation.is_empty();
        let result = Arc::new(PagedResult {
            rows,
            _reservation: reservation,
        });
        if is_counted {
            self.0.insert(id.clone(), result.clone());
            let results = self.0.clone();
            let memory = bot.memory.clone();
            tokio::spawn(async move {
                drop(tokio::time::timeout(KEPT_FOR, memory.until_wanted()).await);
                results.remove(&id);
            });
        }
        Ok(Some(result))
    }
}
