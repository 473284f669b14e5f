//! The fault run's plans: three queries under one approval, and a report.

use std::collections::HashMap;

use serde_json::json;

use crate::support::model::{self, Asked, Says};
use crate::support::servers::Scratch;

const QUERIES: i64 = 3;

/// The plan for the turn of this number, or its report once it has run.
pub fn reply(asked: &Asked, number: &str) -> Says {
    if asked.all().contains("Now report on these results") {
        return model::object(json!({ "finding": [{ "query": 0, "text": "All is well." }] }));
    }
    let query = |part| {
        format!("SELECT 'drafted-{number}-part{part}' AS marker FROM counters WHERE id = 0;\n")
    };
    let sql: String = (1..=QUERIES).map(query).collect();
    model::object(json!({ "action": "plan", "sql": sql }))
}

/// Counts what has gone wrong. `statements` are those that the warehouse's log has as run.
pub async fn judge(store: &Scratch, statements: &[&str]) -> i64 {
    let entries = "(SELECT turn_id, seq, action, detail::json ->> 'query' AS query \
        FROM countersign_audit WHERE detail LIKE '%\"query\":%')";
    let restarted = format!(
        "SELECT count(*) FROM {entries} AS ran JOIN {entries} AS later USING (turn_id, query)
         WHERE ran.action = 'ran' AND later.seq > ran.seq"
    );
    let restarted = store.number(&restarted).await;
    let finished = format!("SELECT count(*) FROM {entries} AS entry WHERE action = 'ran'");
    let finished = store.number(&finished).await;

    let marker = regex::Regex::new(r"drafted-\d+-part\d").unwrap();
    let mut runs = HashMap::new();
    for found in statements.iter().filter_map(|entry| marker.find(entry)) {
        *runs.entry(found.as_str()).or_insert(0) += 1;
    }
    let mut unrecorded = 0;
    for (marker, count) in &runs {
        let starts = format!(
            "SELECT count(*) FROM countersign_audit
             WHERE action = 'run_started' AND detail LIKE '%{marker}%'"
        );
        unrecorded += (count - store.number(&starts).await).max(0);
    }
    let left = store
        .number("SELECT count(*) FROM countersign_results")
        .await;
    println!(
        "{finished} queries of plans finished, {restarted} started again afterwards, {unrecorded} \
         runs not in the audit, {left} results left in the store"
    );
    assert!(finished >= QUERIES);
    restarted + unrecorded + left
}
