//! Questions, decisions and reads. None of them needs a lease.

use anyhow::Result;
use serde_json::json;
use sqlx::Row;

use super::{Store, from_json};
use crate::audit::Record;
use crate::ids::{Address, PersonId, ThreadId, TurnId};
use crate::rows::Rows;
use crate::turn::review::Person;
use crate::turn::{Button, Change, Question, Refusal, Turn};

impl Store {
    /// Starts a turn. Returns `None` if this message already has one.
    ///
    /// # Errors
    /// Fails when the store does; the question is then not recorded.
    pub async fn ask(
        &self,
        question: Question,
        address: &Address,
        start: impl FnOnce(Question, i64) -> Change,
    ) -> Result<Option<Turn>> {
        let mut thread = self.create_and_lock(&question.thread, address).await?;
        if thread.turn(&question.id).await?.is_some() {
            return Ok(None);
        }
        let turn = thread.apply(start(question, thread.now_ms)).await?;
        thread.commit().await?;
        Ok(Some(turn))
    }

    /// Puts a person's act to the turn as it stands under the lock. A refusal is audited too.
    ///
    /// # Errors
    /// Fails when the store does; the decision may or may not have been recorded.
    pub async fn decide(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        decide: impl FnOnce(&Turn, i64) -> Result<Change, Refusal>,
    ) -> Result<Result<Turn, Refusal>> {
        let Some(mut thread) = self.lock(thread).await? else { return Ok(Err(Refusal::Stale)) };
        let Some(turn) = thread.turn(&button.ticket.turn).await? else { return Ok(Err(Refusal::Stale)) };
        let outcome = match decide(&turn, thread.now_ms) {
            Ok(change) => Ok(thread.apply(change).await?),
            Err(refusal) => {
                let detail = json!({
                    "name": person.name,
                    "button": button.action.name(),
                    "revision": button.ticket.revision,
                    "reason": refusal.to_string(),
                });
                thread.record(&turn.id, Record { actor: person.id.0.clone(), action: "click_refused", detail });
                Err(refusal)
            }
        };
        thread.commit().await?;
        Ok(outcome)
    }

    /// # Errors
    /// Fails when the store does.
    pub async fn turn(&self, id: &TurnId) -> Result<Option<Turn>> {
        let row = sqlx::query("SELECT body FROM countersign_turns WHERE id = $1")
            .bind(&id.0)
            .fetch_optional(&self.pool)
            .await?;
        row.map(|row| from_json(&row, "body")).transpose()
    }

    /// The thread's unfinished turns, oldest first.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn open_turns(&self, thread: &ThreadId) -> Result<Vec<Turn>> {
        let sql = "SELECT body FROM countersign_turns WHERE thread_id = $1 AND due_ms IS NOT NULL ORDER BY seq";
        sqlx::query(sql).bind(&thread.0).fetch_all(&self.pool).await?.iter().map(|row| from_json(row, "body")).collect()
    }

    /// Up to `count` of the turns that came before this one in its thread, oldest first.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn turns_before(&self, turn: &Turn, count: u8) -> Result<Vec<Turn>> {
        let sql = "SELECT body FROM countersign_turns
                   WHERE thread_id = $1 AND seq < (SELECT seq FROM countersign_turns WHERE id = $2) ORDER BY seq DESC LIMIT $3";
        let rows =
            sqlx::query(sql).bind(&turn.thread.0).bind(&turn.id.0).bind(i64::from(count)).fetch_all(&self.pool).await?;
        rows.iter().rev().map(|row| from_json(row, "body")).collect()
    }

    /// # Errors
    /// Fails when the store does.
    pub async fn has_thread(&self, thread: &ThreadId) -> Result<bool> {
        Ok(sqlx::query("SELECT 1 FROM countersign_threads WHERE id = $1")
            .bind(&thread.0)
            .fetch_optional(&self.pool)
            .await?
            .is_some())
    }

    /// A turn's result, from its run until it is delivered or discarded.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn rows(&self, turn: &TurnId) -> Result<Option<Rows>> {
        let row = sqlx::query("SELECT body FROM countersign_results WHERE turn_id = $1")
            .bind(&turn.0)
            .fetch_optional(&self.pool)
            .await?;
        row.map(|row| from_json(&row, "body")).transpose()
    }

    /// # Errors
    /// Fails when the store does.
    pub async fn questions_in_last_hour(&self, asker: &PersonId) -> Result<i64> {
        let sql = self.sql("SELECT count(*) FROM countersign_turns WHERE asker = $1 AND asked_ms > {now} - 3600000");
        Ok(sqlx::query(sql).bind(&asker.0).fetch_one(&self.pool).await?.try_get(0)?)
    }
}
