//! A thread under its lock: the only way to write a turn, an audit entry or a post.

use anyhow::{Context, Result};
use sqlx::any::AnyRow;
use sqlx::{Any, Row, Transaction};

use super::{Store, from_json, saved};
use crate::audit::{Entry, Head, Record};
use crate::ids::{Address, ThreadId, TurnId};
use crate::turn::{Change, Effect, Turn};

pub(super) struct Locked {
    pub transaction: Transaction<'static, Any>,
    pub id: ThreadId,
    pub now_ms: i64,
    pub epoch: i64,
    pub due_ms: Option<i64>,
    pub lease_until_ms: i64,
    head: Head,
    posts: i64,
    entries: Vec<Entry>,
}

impl Store {
    /// Returns `None` for a thread that does not exist.
    pub(super) async fn lock(&self, id: &ThreadId) -> Result<Option<Locked>> {
        let mut transaction = self.begin().await?;
        let sql = match self.engine {
            super::Engine::Sqlite => self.sql("SELECT *, {now} AS now_ms FROM countersign_threads WHERE id = $1"),
            // The clock is read after the wait for the lock.
            super::Engine::Postgres => self.sql(
                "SELECT *, {now} AS now_ms FROM (SELECT * FROM countersign_threads WHERE id = $1 FOR UPDATE) AS locked",
            ),
        };
        let row = sqlx::query(sql).bind(&id.0).fetch_optional(&mut *transaction).await?;
        row.map(|row| Locked::new(transaction, &row)).transpose()
    }

    pub(super) async fn create_and_lock(&self, id: &ThreadId, address: &Address) -> Result<Locked> {
        let mut transaction = self.begin().await?;
        let sql = self.sql(
            "INSERT INTO countersign_threads VALUES ($1, $2, $3, 0, '', 0, NULL, 0, 0)
             ON CONFLICT (id) DO UPDATE SET platform = excluded.platform RETURNING *, {now} AS now_ms",
        );
        let platform = id.platform().context("a thread id starts with its platform")?;
        let query = sqlx::query(sql).bind(&id.0).bind(platform.name()).bind(serde_json::to_string(address)?);
        let row = query.fetch_one(&mut *transaction).await?;
        Locked::new(transaction, &row)
    }
}

impl Locked {
    fn new(transaction: Transaction<'static, Any>, row: &AnyRow) -> Result<Self> {
        Ok(Self {
            transaction,
            id: ThreadId(row.try_get("id")?),
            now_ms: row.try_get("now_ms")?,
            epoch: row.try_get("epoch")?,
            due_ms: row.try_get("due_ms")?,
            lease_until_ms: row.try_get("lease_until_ms")?,
            head: Head { seq: row.try_get("audit_seq")?, hash: row.try_get("audit_hash")? },
            posts: row.try_get("posts")?,
            entries: Vec::new(),
        })
    }

    /// A turn of this thread. One of another thread is as good as absent.
    pub async fn turn(&mut self, id: &TurnId) -> Result<Option<Turn>> {
        let query = sqlx::query("SELECT body FROM countersign_turns WHERE id = $1 AND thread_id = $2")
            .bind(&id.0)
            .bind(&self.id.0);
        query.fetch_optional(&mut *self.transaction).await?.map(|row| from_json(&row, "body")).transpose()
    }

    pub fn record(&mut self, turn: &TurnId, record: Record) {
        self.entries.push(self.head.append(&self.id, turn, self.now_ms, record));
    }

    pub async fn apply(&mut self, change: Change) -> Result<Turn> {
        let Change { turn, records, posts, effect, pause_ms } = change;
        sqlx::query(
            "INSERT INTO countersign_turns VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (id) DO UPDATE SET status = excluded.status, due_ms = excluded.due_ms, body = excluded.body",
        )
        .bind(&turn.id.0)
        .bind(&self.id.0)
        .bind(self.head.seq)
        .bind(&turn.asker.id.0)
        .bind(turn.asked_ms)
        .bind(turn.status())
        .bind(turn.due_ms(self.now_ms + pause_ms))
        .bind(serde_json::to_string(&turn)?)
        .execute(&mut *self.transaction)
        .await?;
        for record in records {
            self.record(&turn.id, record);
        }
        for post in posts {
            self.queue(&turn.id, &post).await?;
        }
        let query = match effect {
            Effect::None => None,
            Effect::KeepRows(rows) => Some(
                sqlx::query("INSERT INTO countersign_results VALUES ($1, $2)")
                    .bind(&turn.id.0)
                    .bind(serde_json::to_string(&rows)?),
            ),
            Effect::DropRows => {
                Some(sqlx::query("DELETE FROM countersign_results WHERE turn_id = $1").bind(&turn.id.0))
            }
            Effect::SaveQuery { question, sql } => Some(saved::insert(&turn.database, &question, sql, self.now_ms)),
            Effect::ForgetQuery { id } => Some(saved::delete(&turn.database, &id)),
        };
        if let Some(query) = query {
            query.execute(&mut *self.transaction).await?;
        }
        self.due_ms = Some(self.due_ms.map_or(self.now_ms, |due_ms| due_ms.min(self.now_ms)));
        Ok(turn)
    }

    pub async fn queue(&mut self, turn: &TurnId, post: &crate::turn::post::Outgoing) -> Result<()> {
        self.posts += 1;
        sqlx::query("INSERT INTO countersign_outbox VALUES ($1, $2, $3, $4, 0, $5, $6)")
            .bind(&self.id.0)
            .bind(self.posts)
            .bind(&turn.0)
            .bind(self.head.receipt())
            .bind(self.now_ms)
            .bind(serde_json::to_string(post)?)
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        for entry in &self.entries {
            sqlx::query("INSERT INTO countersign_audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
                .bind(&entry.thread.0)
                .bind(entry.seq)
                .bind(&entry.turn.0)
                .bind(entry.at_ms)
                .bind(&entry.actor)
                .bind(&entry.action)
                .bind(entry.detail.to_string())
                .bind(&entry.hash)
                .execute(&mut *self.transaction)
                .await?;
        }
        sqlx::query("UPDATE countersign_threads SET audit_seq = $1, audit_hash = $2, posts = $3, due_ms = $4, lease_until_ms = $5 WHERE id = $6")
            .bind(self.head.seq)
            .bind(&self.head.hash)
            .bind(self.posts)
            .bind(self.due_ms)
            .bind(self.lease_until_ms)
            .bind(&self.id.0)
            .execute(&mut *self.transaction)
            .await?;
        Ok(self.transaction.commit().await?)
    }
}
