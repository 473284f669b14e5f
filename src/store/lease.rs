//! A worker's side of the store: claiming a thread, and everything done under that claim.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::thread::Locked;
use super::{Store, from_json};
use crate::audit::Record;
use crate::ids::{Address, MessageId, Platform, ThreadId, TurnId};
use crate::turn::post::{Notice, Outgoing, Post};
use crate::turn::{Change, Turn};

/// How long a thread stays with a worker that has gone quiet. Every write renews it.
pub const LEASE: Duration = Duration::from_secs(10);
const LEASE_MS: i64 = LEASE.as_millis() as i64;

/// Proof of a claim. A later claim raises the thread's epoch, and this one's writes then fail.
#[derive(Clone, Debug)]
pub struct Lease {
    pub thread: ThreadId,
    pub address: Address,
    epoch: i64,
    /// A moment before the last renewal that is known to have committed.
    renewed_at: Arc<Mutex<Instant>>,
}

#[derive(Debug, thiserror::Error)]
#[error("another worker has taken the thread over")]
pub struct LeaseLost;

/// What a thread needs now.
#[derive(Default)]
pub struct Agenda {
    pub posts: Vec<Queued>,
    /// Turns with a step to take or a deadline passed, oldest first.
    pub turns: Vec<Turn>,
    /// Whether the lease was given up because there was nothing to do.
    pub released: bool,
}

#[derive(Clone, Debug)]
pub struct Queued {
    pub seq: i64,
    pub turn: TurnId,
    /// The audit chain's head when the post was queued.
    pub receipt: String,
    /// Whether an earlier worker may have sent it already.
    pub attempted: bool,
    pub age_ms: i64,
    pub outgoing: Outgoing,
}

pub enum Delivery {
    Sent(MessageId),
    /// It can never be sent. The rest of the outbox goes on.
    Dead {
        reason: String,
    },
}

impl Store {
    /// Claims up to `count` threads of one platform that need work and have no worker.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn claim_due(&self, platform: Platform, count: usize) -> Result<Vec<Lease>> {
        let mut transaction = self.begin().await?;
        let asked_at = Instant::now();
        let sql = self.sql(
            "UPDATE countersign_threads SET epoch = epoch + 1, lease_until_ms = {now} + $1
             WHERE id IN (SELECT id FROM countersign_threads WHERE due_ms <= {now} AND lease_until_ms <= {now} AND platform = $2
                          ORDER BY due_ms LIMIT $3 {skip_locked})
             RETURNING id, address, epoch",
        );
        let rows = sqlx::query(sql)
            .bind(LEASE_MS)
            .bind(platform.name())
            .bind(i64::try_from(count)?)
            .fetch_all(&mut *transaction)
            .await?;
        transaction.commit().await?;
        rows.iter().map(|row| Lease::from_row(row, asked_at)).collect()
    }

    /// Claims one thread. Returns `None` while another worker holds it.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn claim(&self, thread: &ThreadId) -> Result<Option<Lease>> {
        let mut transaction = self.begin().await?;
        let asked_at = Instant::now();
        let sql = self.sql(
            "UPDATE countersign_threads SET epoch = epoch + 1, lease_until_ms = {now} + $1
             WHERE id = $2 AND lease_until_ms <= {now} RETURNING id, address, epoch",
        );
        let row = sqlx::query(sql).bind(LEASE_MS).bind(&thread.0).fetch_optional(&mut *transaction).await?;
        transaction.commit().await?;
        row.as_ref().map(|row| Lease::from_row(row, asked_at)).transpose()
    }

    /// Renews the lease and lists what is due. Posts are listed, and marked as attempted, only for
    /// a worker that is not `sending`. If it is not `stepping` either and nothing is due, the lease
    /// is released under the same lock, so a question that lands just then is not missed.
    ///
    /// # Errors
    /// Fails with [`LeaseLost`], or when the store does.
    pub async fn agenda(&self, lease: &Lease, busy: Busy) -> Result<Agenda> {
        let asked_at = Instant::now();
        let mut thread = self.lock_leased(lease).await?;
        let mut agenda = Agenda::default();
        if !busy.sending {
            let sql = "UPDATE countersign_outbox SET attempts = attempts + 1 WHERE thread_id = $1 RETURNING *";
            for row in sqlx::query(sql).bind(&lease.thread.0).fetch_all(&mut *thread.transaction).await? {
                agenda.posts.push(Queued {
                    seq: row.try_get("seq")?,
                    turn: TurnId(row.try_get("turn_id")?),
                    receipt: row.try_get("receipt")?,
                    attempted: row.try_get::<i64, _>("attempts")? > 1,
                    age_ms: thread.now_ms - row.try_get::<i64, _>("queued_ms")?,
                    outgoing: from_json(&row, "body")?,
                });
            }
            agenda.posts.sort_by_key(|post| post.seq);
        }
        let sql = "SELECT due_ms, CASE WHEN due_ms <= $1 THEN body ELSE '' END AS body FROM countersign_turns
                   WHERE thread_id = $2 AND due_ms IS NOT NULL ORDER BY seq";
        let mut next_due_ms: Option<i64> = None;
        for row in
            sqlx::query(sql).bind(thread.now_ms).bind(&lease.thread.0).fetch_all(&mut *thread.transaction).await?
        {
            let due_ms: i64 = row.try_get("due_ms")?;
            next_due_ms = Some(next_due_ms.map_or(due_ms, |next| next.min(due_ms)));
            if due_ms <= thread.now_ms {
                agenda.turns.push(from_json(&row, "body")?);
            }
        }
        agenda.released = !busy.sending && !busy.stepping && agenda.posts.is_empty() && agenda.turns.is_empty();
        if agenda.released {
            (thread.due_ms, thread.lease_until_ms) = (next_due_ms, 0);
        }
        thread.commit().await?;
        *lease.renewed_at.lock().unwrap_or_else(PoisonError::into_inner) = asked_at;
        Ok(agenda)
    }

    /// Gives a thread up with work still to do, so that another replica need not wait for the lease.
    ///
    /// # Errors
    /// Fails with [`LeaseLost`], or when the store does.
    pub async fn release(&self, lease: &Lease) -> Result<()> {
        let mut thread = self.lock_leased(lease).await?;
        thread.lease_until_ms = 0;
        thread.commit().await
    }

    /// Puts a worker's report to the turn. Returns `None` if the turn had no use for it.
    ///
    /// # Errors
    /// Fails with [`LeaseLost`], or when the store does.
    pub async fn advance(
        &self,
        lease: &Lease,
        turn: &TurnId,
        advance: impl FnOnce(&Turn, i64) -> Option<Change>,
    ) -> Result<Option<Turn>> {
        let mut thread = self.lock_leased(lease).await?;
        let Some(change) = thread.turn(turn).await?.and_then(|turn| advance(&turn, thread.now_ms)) else {
            return Ok(None);
        };
        let turn = thread.apply(change).await?;
        thread.commit().await?;
        Ok(Some(turn))
    }

    /// The message that a post in this slot became.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn message_id(&self, turn: &TurnId, slot: &str) -> Result<Option<MessageId>> {
        let sql = "SELECT message_id FROM countersign_messages WHERE turn_id = $1 AND slot = $2";
        let row = sqlx::query(sql).bind(&turn.0).bind(slot).fetch_optional(&self.pool).await?;
        Ok(row.map(|row| row.try_get(0)).transpose()?.map(MessageId))
    }

    /// Takes a post out of the outbox and audits what became of it. A delivered answer's rows go
    /// with it, and `apology` is queued in its place.
    ///
    /// # Errors
    /// Fails with [`LeaseLost`], or when the store does.
    pub async fn settle(
        &self,
        lease: &Lease,
        post: &Queued,
        delivery: Delivery,
        apology: Option<Notice>,
    ) -> Result<()> {
        let mut thread = self.lock_leased(lease).await?;
        let Outgoing { slot, replaces, post: body } = &post.outgoing;
        let mut queries = vec![
            sqlx::query("DELETE FROM countersign_outbox WHERE thread_id = $1 AND seq = $2")
                .bind(&lease.thread.0)
                .bind(post.seq),
        ];
        match body {
            Post::Answer(_) => {
                queries.push(sqlx::query("DELETE FROM countersign_results WHERE turn_id = $1").bind(&post.turn.0))
            }
            Post::Notice(_) | Post::Written(_) => {}
            Post::Card(_) | Post::Running(_) | Post::Held(_) => match &delivery {
                _ if *replaces => {
                    queries.push(
                        sqlx::query("DELETE FROM countersign_messages WHERE turn_id = $1 AND slot = $2")
                            .bind(&post.turn.0)
                            .bind(slot),
                    );
                }
                Delivery::Sent(message) => {
                    let sql = "INSERT INTO countersign_messages VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
                    queries.push(sqlx::query(sql).bind(&post.turn.0).bind(slot).bind(&message.0));
                }
                Delivery::Dead { .. } => {}
            },
        }
        for query in queries {
            query.execute(&mut *thread.transaction).await?;
        }
        let record = match &delivery {
            Delivery::Sent(message) => {
                Record::by_bot("delivered", json!({ "post": slot, "edit": replaces, "message": message }))
            }
            Delivery::Dead { reason } => {
                Record::by_bot("undeliverable", json!({ "post": slot, "edit": replaces, "reason": reason }))
            }
        };
        thread.record(&post.turn, record);
        if let Some(notice) = apology {
            thread
                .queue(
                    &post.turn,
                    &Outgoing { slot: "apology".to_owned(), replaces: false, post: Post::Notice(notice) },
                )
                .await?;
        }
        thread.commit().await
    }

    async fn lock_leased(&self, lease: &Lease) -> Result<Locked> {
        let mut thread =
            self.lock(&lease.thread).await?.filter(|thread| thread.epoch == lease.epoch).ok_or(LeaseLost)?;
        thread.lease_until_ms = thread.now_ms + LEASE_MS;
        Ok(thread)
    }
}

/// What a worker is already doing for its thread.
#[derive(Clone, Copy, Default)]
pub struct Busy {
    pub sending: bool,
    pub stepping: bool,
}

impl Lease {
    /// How long ago the lease was last renewed, by this process's own clock.
    pub fn age(&self) -> Duration {
        self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }

    fn from_row(row: &AnyRow, asked_at: Instant) -> Result<Self> {
        let (thread, renewed_at) = (ThreadId(row.try_get("id")?), Arc::new(Mutex::new(asked_at)));
        Ok(Self { thread, address: from_json(row, "address")?, epoch: row.try_get("epoch")?, renewed_at })
    }
}
