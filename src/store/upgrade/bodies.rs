//! Converts the turns, posts and standing approvals that store formats 1 to 6 have left, once.
//!
//! A body that cannot be converted is logged and left as it is, so that it costs only its own
//! thread, and nothing is lost.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{old_approvals, old_json};
use crate::ids::ApprovalId;
use crate::job::Job;
use crate::job::approval::StandingApproval;
use crate::job::post::Outgoing;
use crate::store::Store;
use crate::store::engine::returned::Returned;
use crate::store::engine::statement::sql;
use crate::store::engine::work::Urgency;

#[derive(Deserialize)]
struct OldTurn {
    id: String,
    body: String,
}

#[derive(Deserialize)]
struct OldPost {
    thread_id: String,
    seq: i64,
    turn_id: String,
    body: String,
}

#[derive(Deserialize)]
struct OldApproval {
    id: ApprovalId,
    body: String,
    snapshot: Option<String>,
}

/// Works in batches, which keep the write lock short and the memory small.
pub async fn convert_turns(store: &Store) -> Result<()> {
    let any = sql!("SELECT id FROM countersign_turns WHERE format < 7 LIMIT 1");
    let mut done_up_to = (store.engine.read(any).await?.count() > 0).then(String::new);
    while let Some(after) = done_up_to {
        let batch = sql!(
            "SELECT id, body FROM countersign_turns WHERE format < 7 AND id > $1
             ORDER BY id LIMIT 500 {for_update}",
            after
        );
        let convert_batch = |[batch]: [Returned; 1]| {
            let turns: Vec<OldTurn> = batch.all()?;
            let mut writes = Vec::new();
            for OldTurn { id, body } in &turns {
                let update = "UPDATE countersign_turns SET body = $1, format = 7 WHERE id = $2";
                let body = convert::<Job>(body, old_json::job, id);
                writes.extend(body.map(|body| sql!(update, body, id.as_str()).erasing()));
            }
            Ok((turns.last().map(|last| last.id.clone()), writes))
        };
        done_up_to = store
            .engine
            .transact(Urgency::Routine, [batch], convert_batch)
            .await?;
    }
    Ok(())
}

pub async fn convert_posts(store: &Store) -> Result<()> {
    let select =
        sql!("SELECT thread_id, seq, turn_id, body FROM countersign_outbox WHERE format < 7");
    for post in store.engine.read(select).await?.all::<OldPost>()? {
        let Some(body) = convert::<Outgoing>(&post.body, old_json::outgoing, &post.turn_id) else {
            continue;
        };
        let update = sql!(
            "UPDATE countersign_outbox SET body = $1, format = 7
             WHERE thread_id = $2 AND seq = $3 AND format < 7",
            body,
            post.thread_id,
            post.seq
        );
        store.engine.write(update.erasing()).await?;
    }
    Ok(())
}

/// Follows [`convert_turns`], as a schedule's job knows whether its alert holds.
pub async fn convert_approvals(store: &Store) -> Result<()> {
    let select = sql!("SELECT id, body, snapshot FROM countersign_allowances WHERE format < 7");
    let all: Vec<OldApproval> = store.engine.read(select).await?.all()?;
    for batch in all.chunks(500) {
        let mut writes = Vec::new();
        for OldApproval { id, body, snapshot } in batch {
            let reshape = |old| old_approvals::approval(&old);
            let Some(body) = convert::<StandingApproval>(body, reshape, id.as_str()) else {
                continue;
            };
            let approval: StandingApproval = serde_json::from_str(&body)?;
            let mut last_run = String::new();
            if approval.schedule.is_some() {
                let job = store.job(&id.job_id()).await.unwrap_or_default();
                let is_holding = job
                    .and_then(Job::into_schedule)
                    .is_some_and(|own| own.is_holding);
                let kept = old_approvals::last_run(&approval, snapshot.as_deref(), is_holding);
                last_run = serde_json::to_string(&kept)?;
            }
            if approval.schedule.is_some_and(|own| own.needs_new_dates) {
                store.wake_schedule(id).await?;
            }
            let update = "UPDATE countersign_allowances
                SET body = $1, snapshot = nullif($2, ''), format = 7 WHERE id = $3 AND format < 7";
            writes.push(sql!(update, body, last_run, id.as_str()).erasing());
        }
        let write = move |[]: [Returned; 0]| Ok(((), writes));
        store.engine.transact(Urgency::Routine, [], write).await?;
    }
    Ok(())
}

/// The body in today's shape, which is proved by reading it as a `T`.
fn convert<T>(body: &str, reshape: fn(Value) -> Value, turn: &str) -> Option<String>
where
    T: DeserializeOwned + Serialize,
{
    let old = serde_json::from_str::<Value>(body)
        .ok()
        .filter(Value::is_object);
    let converted = old.and_then(|old| serde_json::from_value::<T>(reshape(old)).ok());
    if converted.is_none() {
        // The parser's message is left out, as it may quote what someone wrote.
        tracing::error!(turn, "cannot convert a damaged row of the store");
    }
    serde_json::to_string(&converted?).ok()
}
