//! The turns that wait for a person, across all of a platform's threads.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Json;
use super::engine::statement::sql;
use crate::ids::{Address, Platform, TurnId};

/// How many of the oldest are looked at.
const MAX_WAITING: i64 = 5000;

#[derive(Deserialize)]
struct WaitingRow {
    id: TurnId,
    address: Json<Address>,
}

impl Store {
    /// Oldest first.
    pub async fn waiting_turns(&self, platform: Platform) -> Result<Vec<(TurnId, Address)>> {
        let select = sql!(
            "SELECT turns.id, threads.address
             FROM countersign_threads AS threads
             JOIN countersign_turns AS turns ON turns.thread_id = threads.id
             WHERE threads.due_ms IS NOT NULL AND threads.platform = $1
                 AND turns.status IN ('awaiting', 'previewing')
             ORDER BY turns.asked_ms LIMIT $2",
            platform.name(),
            MAX_WAITING
        );
        let rows: Vec<WaitingRow> = self.engine.read(select).await?.all()?;
        Ok(rows
            .into_iter()
            .map(|row| (row.id, row.address.0))
            .collect())
    }
}
