//! The data files that are attached in threads, until they are erased.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Returned;
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use crate::ids::{FileId, PersonId, ThreadId, TurnId};
use crate::job::Job;
use crate::job::turn::AttachedFile;
use crate::system::runtime::offload_if_large;

/// A file that has not arrived after so long was being fetched by a process that has ended.
const ARRIVAL_MS: i64 = 600_000;
const ARRIVAL_POLL: Duration = Duration::from_millis(200);

/// The file that a thread was given last.
pub enum ThreadFile {
    Kept(AttachedFile),
    /// Only its description is left.
    Erased(AttachedFile),
}

/// How many bytes the kept files have.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct FileUsage {
    pub of_everyone: u64,
    pub of_giver: u64,
}

/// A row of the files, without its contents.
#[derive(Deserialize)]
struct FileRow {
    /// Empty for a file that is arriving.
    body: String,
    bytes: i64,
}

/// A file whose contents have just been erased.
#[derive(Deserialize)]
struct ErasedFile {
    id: FileId,
    thread_id: ThreadId,
}

impl Store {
    /// Notes that a file is arriving in a thread, until [`Self::end_arrival`].
    pub async fn begin_arrival(&self, thread: &ThreadId, turn: &TurnId) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO countersign_files (id, thread_id, given_ms, bytes, body)
             VALUES ($1, $2, {now}, 0, '')
             ON CONFLICT (id) DO UPDATE SET given_ms = excluded.given_ms",
            turn,
            thread
        );
        self.engine.write(upsert).await.map(drop)
    }

    pub async fn end_arrival(&self, turn: &TurnId) -> Result<()> {
        let delete = sql!("DELETE FROM countersign_files WHERE id = $1", turn);
        self.engine.write(delete).await.map(drop)
    }

    /// Makes a file its thread's newest, unless there is an objection to it beside the files that
    /// are kept already. Returns that objection.
    pub async fn keep_file<T: Send + 'static>(
        &self,
        thread: &ThreadId,
        giver: &PersonId,
        file: &AttachedFile,
        contents: Vec<u8>,
        objection: impl FnOnce(FileUsage) -> Option<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let bytes = contents.len();
        let encoded = offload_if_large(bytes, move || STANDARD.encode(contents)).await;
        let upsert = sql!(
            "INSERT INTO countersign_files (id, thread_id, given_ms, given_by, bytes, body, contents)
             VALUES ($1, $2, {now}, $3, $4, $5, $6)
             ON CONFLICT (id) DO UPDATE SET given_ms = excluded.given_ms, bytes = excluded.bytes,
                 given_by = excluded.given_by, body = excluded.body, contents = excluded.contents",
            file.id.as_str(),
            thread,
            giver,
            i64::try_from(bytes)?,
            serde_json::to_string(file)?,
            encoded
        );
        let first = [
            Statement::lock_limit("files".to_owned()),
            usage(giver, file.id.as_str()),
        ];
        let keep = |[_, usage]: [Returned; 2]| {
            let objection = objection(usage.optional()?.unwrap_or_default());
            let writes = Vec::from_iter(objection.is_none().then(|| upsert.erasing()));
            Ok((objection, writes))
        };
        self.engine.transact(Urgency::Routine, first, keep).await
    }

    /// What the files of the other threads take.
    pub async fn file_usage(&self, giver: &PersonId, thread: &ThreadId) -> Result<FileUsage> {
        let usage = self.engine.read(usage(giver, thread.as_str())).await?;
        Ok(usage.optional()?.unwrap_or_default())
    }

    /// Stores the settings with which a file is read from now on.
    pub async fn update_file(&self, file: &AttachedFile) -> Result<()> {
        let update = sql!(
            "UPDATE countersign_files SET body = $1 WHERE id = $2",
            serde_json::to_string(file)?,
            file.id.as_str()
        );
        self.engine.write(update.erasing()).await.map(drop)
    }

    /// A thread's newest file, if it has any. It waits for one that is arriving, so that a question
    /// that follows a file closely goes neither to the database nor to an earlier file.
    pub async fn file_once_arrived(&self, thread: &ThreadId) -> Result<Option<ThreadFile>> {
        while let Some(row) = self.newest_file(thread).await? {
            if row.body.is_empty() {
                tokio::time::sleep(ARRIVAL_POLL).await;
                continue;
            }
            let file = serde_json::from_str(&row.body)?;
            return Ok(Some(match row.bytes {
                0 => ThreadFile::Erased(file),
                _ => ThreadFile::Kept(file),
            }));
        }
        Ok(None)
    }

    async fn newest_file(&self, thread: &ThreadId) -> Result<Option<FileRow>> {
        let select = sql!(
            "SELECT body, bytes FROM countersign_files WHERE thread_id = $1
                 AND (body <> '' OR given_ms > {now} - $2)
             ORDER BY given_ms DESC LIMIT 1",
            thread,
            ARRIVAL_MS
        );
        self.engine.read(select).await?.optional()
    }

    /// How many bytes a file has, if its contents are still there.
    pub async fn size_of_file(&self, id: &FileId) -> Result<Option<usize>> {
        let select = sql!(
            "SELECT bytes FROM countersign_files WHERE id = $1 AND bytes > 0",
            id.as_str()
        );
        self.engine.read(select).await?.value("bytes")
    }

    /// Those contents, unless they have been erased.
    pub async fn file_contents(&self, id: &FileId) -> Result<Option<Vec<u8>>> {
        let select = sql!(
            "SELECT contents AS body FROM countersign_files WHERE id = $1 AND bytes > 0",
            id.as_str()
        );
        let Some(body) = self.engine.read(select).await?.value::<String>("body")? else {
            return Ok(None);
        };
        let contents = offload_if_large(body.len(), move || STANDARD.decode(body)).await;
        contents.map(Some).context("the store holds a damaged file")
    }

    /// Erases a thread's files, and all trace that it had any.
    pub async fn forget_files(&self, thread: &ThreadId) -> Result<()> {
        let delete = sql!("DELETE FROM countersign_files WHERE thread_id = $1", thread);
        self.forget_words_on_files(thread, None).await?;
        self.engine.write(delete.erasing()).await.map(drop)
    }

    /// Drops what is left of a thread's erased files, once it has been told of them.
    pub async fn forget_erased_files(&self, thread: &ThreadId) -> Result<()> {
        let delete = sql!(
            "DELETE FROM countersign_files WHERE thread_id = $1 AND bytes = 0 AND body <> ''",
            thread
        );
        self.engine.write(delete).await.map(drop)
    }

    /// Erases the files of the threads that have no open turn, and whose audit has had no entry
    /// for so long. In such a thread, a file that another has replaced goes at once.
    pub async fn erase_quiet_files(&self, quiet_for: Duration) -> Result<()> {
        let kept = sql!("SELECT count(*) AS count FROM countersign_files WHERE bytes > 0");
        if self.count(kept).await? == 0 {
            return Ok(());
        }
        let erase = sql!(
            "UPDATE countersign_files AS file SET contents = NULL, bytes = 0
             WHERE bytes > 0
             AND NOT EXISTS (SELECT 1 FROM countersign_turns
                 WHERE thread_id = file.thread_id AND due_ms IS NOT NULL)
             AND (
                 EXISTS (SELECT 1 FROM countersign_files AS newer
                     WHERE newer.thread_id = file.thread_id AND newer.given_ms > file.given_ms
                         AND newer.body <> '')
                 OR given_ms < {now} - $1 AND NOT EXISTS (SELECT 1 FROM countersign_audit
                     WHERE thread_id = file.thread_id AND at_ms >= {now} - $1)
             )
             RETURNING id, thread_id",
            i64::try_from(quiet_for.as_millis())?
        );
        for erased in self
            .engine
            .write(erase.erasing())
            .await?
            .all::<ErasedFile>()?
        {
            self.forget_words_on_files(&erased.thread_id, Some(&erased.id))
                .await?;
        }
        Ok(())
    }

    /// Erases the wording of a thread's answers about one of its files, or else about any.
    async fn forget_words_on_files(&self, thread: &ThreadId, only: Option<&FileId>) -> Result<()> {
        let select = sql!(
            "SELECT body FROM countersign_turns WHERE thread_id = $1",
            thread
        );
        for job in self.engine.read(select).await?.bodies::<Job>()? {
            let is_chosen = |file: &AttachedFile| only.is_none_or(|id| *id == file.id);
            if job.turn().file.as_deref().is_some_and(is_chosen) {
                self.change_job(job.turn(), Job::erase_last_words).await?;
            }
        }
        Ok(())
    }
}

/// It leaves out the file or the thread with the id `except`, so that a mention which comes twice
/// is not refused for its own file.
fn usage(giver: &PersonId, except: &str) -> Statement {
    sql!(
        "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) AS of_everyone,
             CAST(coalesce(sum(bytes) FILTER (WHERE given_by = $1), 0) AS BIGINT) AS of_giver
         FROM countersign_files WHERE id <> $2 AND thread_id <> $2",
        giver,
        except
    )
}
