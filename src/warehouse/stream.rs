//! The steps of a read, for every engine that keeps no session between statements.
//!
//! An engine says how a statement starts, gives its rows and is stopped. The caps, the timeout and
//! Cancel are applied here, once.

use std::time::Duration;

use async_trait::async_trait;

use super::collect::Collector;
use super::introspect::TextRow;
use super::{METADATA_TIMEOUT, ReadJob, Result, WarehouseError};
use crate::sql::rows::{Heading, Rows};

/// How long a server gets to hear that a statement is no longer wanted.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
/// The size limit of one listing of a catalog.
const LISTING_BYTES: usize = 512 << 20;

/// One statement, from before it is sent until its last row.
#[async_trait]
pub trait RowStream: Send {
    /// Sends the statement, and waits for its columns.
    async fn start(&mut self) -> Result<Vec<Heading>>;

    /// Gives `None` only once the engine has said that the result is whole.
    async fn next_row(&mut self) -> Result<Option<TextRow>>;

    /// Stops whatever is still running. It is called once, however far the others have come.
    async fn close(&mut self);
}

/// Reads a statement's rows, within the job's bounds.
pub async fn read(mut stream: impl RowStream, job: &ReadJob) -> Result<Rows> {
    let gather = async {
        let mut collector = Collector::new(stream.start().await?, job);
        while let Some(row) = stream.next_row().await? {
            if collector.push(row).await?.is_break() {
                break;
            }
        }
        Ok(collector.finish())
    };
    let outcome = job.within_job_limits(gather).await;
    if tokio::time::timeout(STOP_TIMEOUT, stream.close())
        .await
        .is_err()
    {
        tracing::warn!("could not stop a statement; its time limit on the server will");
    }
    outcome
}

/// Reads all the rows of a statement of our own. A catalog with rows missing must never be used.
pub async fn fetch(stream: impl RowStream) -> Result<Rows> {
    let job = ReadJob::of_our_own(u64::MAX, LISTING_BYTES, METADATA_TIMEOUT);
    let rows = read(stream, &job).await?;
    if rows.cut.is_some() {
        let advice = "the catalog is too large to read; list fewer `schemas`";
        return Err(WarehouseError::Fatal(advice.to_owned()));
    }
    Ok(rows)
}
