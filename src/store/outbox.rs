//! Posts, from the change that queues them to the record of their delivery.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::{Store, results};
use crate::ids::{MessageId, ThreadId, TurnId};
use crate::job::audit::{AuditAction, Record};
use crate::job::notice::Notice;
use crate::job::post::{CardStatus, DelayLine, Outgoing, Post};
use crate::job::report::FinishedQuery;
use crate::job::slot::Slot;

/// A post that is waiting in a thread's outbox.
#[derive(Clone, Debug)]
pub struct Queued {
    pub seq: i64,
    pub turn: TurnId,
    /// The audit chain's head when the post was queued.
    pub receipt: String,
    /// Whether an earlier try may have sent it already.
    pub attempted: bool,
    pub age_ms: i64,
    pub outgoing: Outgoing,
}

/// What became of a post.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The message that the post became, or the reason why it can never be sent.
    pub message: Result<MessageId, String>,
    /// What to tell the thread about a part that did not arrive.
    pub apology: Option<Notice>,
}

#[derive(Deserialize)]
struct OutboxRow {
    seq: i64,
    turn_id: TurnId,
    receipt: String,
    attempts: i64,
    queued_ms: i64,
    body: Json<Outgoing>,
}

impl Store {
    /// The message that a post in this slot became.
    pub async fn message_id(&self, turn: &TurnId, slot: Slot) -> Result<Option<MessageId>> {
        let select = sql!(
            "SELECT message_id FROM countersign_messages WHERE turn_id = $1 AND slot = $2",
            turn,
            slot.to_string()
        );
        self.engine.read(select).await?.value("message_id")
    }
}

impl Delivery {
    /// What the audit says of it.
    pub(super) fn record(&self, outgoing: &Outgoing) -> Record {
        let mut detail = json!({ "post": outgoing.slot, "edit": outgoing.replaces });
        match &self.message {
            Ok(message) => {
                match &outgoing.post {
                    Post::ScheduledResult(result) if let Some(thread) = &result.card_thread => {
                        detail["handed_to"] = json!(thread)
                    }
                    _ => detail["message"] = json!(message),
                }
                Record::by_bot(AuditAction::Delivered, detail)
            }
            Err(reason) => {
                detail["reason"] = json!(reason);
                Record::by_bot(AuditAction::Undeliverable, detail)
            }
        }
    }
}

/// Selects a thread's posts, oldest first, for [`load`].
pub(super) fn select(thread: &ThreadId) -> Statement {
    sql!(
        "SELECT seq, turn_id, receipt, attempts, queued_ms, body FROM countersign_outbox
         WHERE thread_id = $1 ORDER BY seq",
        thread
    )
}

pub(super) fn load(selected: Returned, now_ms: i64) -> Result<Vec<Queued>> {
    let queued = |row: OutboxRow| Queued {
        seq: row.seq,
        turn: row.turn_id,
        receipt: row.receipt,
        attempted: row.attempts > 0,
        age_ms: now_ms - row.queued_ms,
        outgoing: row.body.0,
    };
    Ok(selected.all()?.into_iter().map(queued).collect())
}

pub(super) fn insert(thread: &ThreadId, post: &Queued, now_ms: i64) -> Result<Statement> {
    Ok(sql!(
        "INSERT INTO countersign_outbox
             (thread_id, seq, turn_id, receipt, attempts, queued_ms, body, format)
         VALUES ($1, $2, $3, $4, 0, $5, $6, 7)",
        thread,
        post.seq,
        &post.turn,
        post.receipt.as_str(),
        now_ms,
        serde_json::to_string(&post.outgoing)?
    ))
}

pub(super) fn count_attempt(thread: &ThreadId, post: &Queued) -> Statement {
    sql!(
        "UPDATE countersign_outbox SET attempts = attempts + 1 WHERE thread_id = $1 AND seq = $2",
        thread,
        post.seq
    )
}

/// Deletes a post that needs no further try. An answer's rows go with it, and a message's id is
/// kept for as long as an edit may follow.
pub(super) fn delete(thread: &ThreadId, post: &Queued, delivery: &Delivery) -> Vec<Statement> {
    let delete = sql!(
        "DELETE FROM countersign_outbox WHERE thread_id = $1 AND seq = $2",
        thread,
        post.seq
    );
    // Its samples are cells of a file, which may be erased later.
    let delete = match post.outgoing.post {
        Post::Notice(Notice::FileAmbiguous(_)) => delete.erasing(),
        _ => delete,
    };
    let Outgoing {
        slot,
        replaces,
        post: content,
        ..
    } = &post.outgoing;
    let sequel = match content {
        Post::Answer(_) => Some(results::delete(&post.turn)),
        Post::Report(report) => {
            let ids = FinishedQuery::rows_ids(&report.queries, &post.turn);
            return ids.iter().map(results::delete).chain([delete]).collect();
        }
        // The question in its thread takes the rows over.
        Post::ScheduledResult(_) if delivery.message.is_ok() => None,
        Post::ScheduledResult(result) | Post::RunRecord { result, .. } => {
            let ids = result.rows_ids(&post.turn);
            return ids.iter().map(results::delete).chain([delete]).collect();
        }
        Post::Card(card)
            if matches!(card.status, CardStatus::Allowed(_) | CardStatus::Granted(_)) =>
        {
            None
        }
        // It will be edited once more.
        Post::Delay(DelayLine::Outage { .. }) if *replaces => None,
        Post::Card(_)
        | Post::Notice(Notice::FileAmbiguous(_) | Notice::ReadingChosen { .. })
        | Post::ShareOffer(_)
        | Post::Running(_)
        | Post::Delay(_)
        | Post::Preview(_) => match &delivery.message {
            _ if *replaces => Some(forget_message(&post.turn, *slot)),
            Ok(message) => Some(keep_message(&post.turn, *slot, message)),
            Err(_) => None,
        },
        Post::Notice(_)
        | Post::Grant(_)
        | Post::Written(_)
        | Post::Submission(_)
        | Post::Handover(..) => None,
    };
    [delete].into_iter().chain(sequel).collect()
}

fn keep_message(turn: &TurnId, slot: Slot, message: &MessageId) -> Statement {
    sql!(
        "INSERT INTO countersign_messages (turn_id, slot, message_id) VALUES ($1, $2, $3)
         ON CONFLICT DO NOTHING",
        turn,
        slot.to_string(),
        message
    )
}

fn forget_message(turn: &TurnId, slot: Slot) -> Statement {
    sql!(
        "DELETE FROM countersign_messages WHERE turn_id = $1 AND slot = $2",
        turn,
        slot.to_string()
    )
}
