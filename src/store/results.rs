//! A turn's result, from its run until it is delivered or discarded.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::TurnId;
use crate::sql::rows::{PackedRows, Rows};
use crate::system::memory::{MemoryBudget, Reservation, SMALL_BYTES};
use crate::system::runtime::offload_if_large;

/// Results in memory, and their part of the budget.
#[derive(Default)]
pub struct LoadedResults {
    /// One that has failed, or is no longer kept, is `None`.
    pub results: Vec<Option<Rows>>,
    pub reservation: Reservation,
}

/// A result's size, and the result itself unless it is larger than was asked for.
#[derive(Deserialize)]
struct ResultRow {
    bytes: usize,
    body: Option<String>,
}

impl Store {
    /// Loads the results with these ids, once the budget has room for all of them.
    pub async fn results(&self, ids: &[TurnId], budget: &MemoryBudget) -> Result<LoadedResults> {
        let mut found = Vec::new();
        for id in ids {
            found.push(self.result_up_to(SMALL_BYTES / ids.len(), id).await?);
        }
        let bytes = found.iter().flatten().map(|row| row.bytes).sum();
        let reservation = match bytes {
            ..=SMALL_BYTES => Reservation::default(),
            // The rows are in hand beside their stored form, and then beside their CSV.
            _ => budget.reserve(2 * bytes).await,
        };
        let mut results = Vec::new();
        for (id, row) in ids.iter().zip(found) {
            let row = match row {
                Some(ResultRow { bytes, body: None }) => self.result_up_to(bytes, id).await?,
                whole => whole,
            };
            results.push(match row.and_then(|row| row.body) {
                Some(body) => Some(unpack(body).await?),
                None => None,
            });
        }
        Ok(LoadedResults {
            results,
            reservation,
        })
    }

    /// As [`Self::results`], for one.
    pub async fn result(
        &self,
        id: &TurnId,
        budget: &MemoryBudget,
    ) -> Result<(Option<Rows>, Reservation)> {
        let mut loaded = self.results(std::slice::from_ref(id), budget).await?;
        Ok((loaded.results.pop().flatten(), loaded.reservation))
    }

    async fn result_up_to(&self, bytes: usize, id: &TurnId) -> Result<Option<ResultRow>> {
        let select = sql!(
            "SELECT CAST(octet_length(body) AS BIGINT) AS bytes,
                 CASE WHEN octet_length(body) <= $2 THEN body END AS body
             FROM countersign_results WHERE turn_id = $1",
            id,
            i64::try_from(bytes)?
        );
        self.engine.read(select).await?.optional()
    }
}

async fn unpack(body: String) -> Result<Rows> {
    let rows = offload_if_large(body.len(), move || serde_json::from_str(&body)).await;
    rows.context("the store holds a damaged result")
}

pub(super) fn insert(turn: &TurnId, rows: PackedRows) -> Statement {
    sql!(
        "INSERT INTO countersign_results (turn_id, body) VALUES ($1, $2)",
        turn,
        rows.json
    )
}

pub(super) fn delete(turn: &TurnId) -> Statement {
    sql!("DELETE FROM countersign_results WHERE turn_id = $1", turn).erasing()
}
