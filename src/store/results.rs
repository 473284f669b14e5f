//! A turn's result, from its run until it is delivered or discarded.

use anyhow::{Context, Result};

use super::Store;
use super::engine::statement::{Statement, sql};
use crate::ids::TurnId;
use crate::job::report::FinishedQuery;
use crate::sql::rows::{PackedRows, Rows};
use crate::system::runtime::offload_if_large;

impl Store {
    /// The turn's result, if it is still kept.
    pub async fn rows(&self, turn: &TurnId) -> Result<Option<Rows>> {
        let select = sql!(
            "SELECT body FROM countersign_results WHERE turn_id = $1",
            turn
        );
        let Some(body) = self.engine.read(select).await?.value::<String>("body")? else {
            return Ok(None);
        };
        let rows = offload_if_large(body.len(), move || serde_json::from_str(&body)).await;
        rows.context("the store holds a damaged result")
    }

    /// The rows of each of these queries of a turn. One that has failed has none.
    pub async fn rows_of(
        &self,
        turn: &TurnId,
        queries: &[FinishedQuery],
    ) -> Result<Vec<Option<Rows>>> {
        let mut results = Vec::new();
        for query in queries {
            results.push(self.rows(&turn.of_query(query.number)).await?);
        }
        Ok(results)
    }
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
