//! Tells whether what the team has taught about a database has changed, without reading it.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Store;
use super::engine::statement::sql;
use super::grants::REMEMBERED_MS;

/// One tally for each kind of thing. It changes whichever replica makes the change.
#[derive(Clone, Copy)]
pub struct Versions {
    pub saved: RowTally,
    pub facts: RowTally,
    pub profiles: RowTally,
    pub approvals: RowTally,
    /// Whether anyone has a follow-up grant. Most questions then need no read of their own for that.
    pub has_grants: bool,
}

/// How many rows there are, and the sum of the times at which they were written.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct RowTally {
    count: i64,
    sum_of_times: Option<i64>,
}

impl Store {
    /// One read, which indexes alone can answer.
    pub async fn versions(&self, database: &str) -> Result<Versions> {
        let select = sql!(
            "SELECT 1 AS place, count(*) AS count, CAST(sum(saved_ms) AS BIGINT) AS sum_of_times
             FROM countersign_saved WHERE warehouse = $1
             UNION ALL
             SELECT 2, count(*), CAST(sum(given_ms) AS BIGINT)
             FROM countersign_standing WHERE warehouse = $1
             UNION ALL
             SELECT CAST(3 AS BIGINT), count(*), CAST(sum(read_ms) AS BIGINT)
             FROM countersign_profiles WHERE warehouse = $1
             UNION ALL
             SELECT 4, count(*), CAST(sum(given_ms) AS BIGINT)
             FROM countersign_allowances WHERE warehouse = $1 AND kind = 'standing'
             UNION ALL
             SELECT 5, count(*), NULL
             FROM countersign_grants WHERE warehouse = $1 AND ends_ms > {now} - $2
             ORDER BY place",
            database,
            REMEMBERED_MS
        );
        let tallies: Vec<RowTally> = self.engine.read(select).await?.all()?;
        let [saved, facts, profiles, approvals, grants] =
            *tallies.first_chunk().context("a count gave no row")?;
        Ok(Versions {
            saved,
            facts,
            profiles,
            approvals,
            has_grants: grants.count > 0,
        })
    }
}
