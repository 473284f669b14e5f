//! Gathers rows up to the caps, so that memory stays bounded whatever the query returns.

use std::ops::ControlFlow;

use futures_util::FutureExt;

use super::{ReadJob, Result, WarehouseError};
use crate::sql::rows::{Cut, Heading, Rows};
use crate::system::memory::SMALL_BYTES;

/// The largest single row that is read.
pub const MAX_ROW_BYTES: usize = 8 << 20;

pub struct Collector<'a> {
    rows: Rows,
    job: &'a ReadJob,
    has_room: bool,
    bytes_left: usize,
}

impl<'a> Collector<'a> {
    pub fn new(columns: Vec<Heading>, job: &'a ReadJob) -> Self {
        Self {
            rows: Rows {
                columns,
                ..Rows::default()
            },
            job,
            has_room: false,
            bytes_left: job.max_bytes,
        }
    }

    /// Breaks on the first row that does not fit, which proves that the result is cut. Once the
    /// result is no longer small, it waits for its part of the memory budget.
    pub async fn push(&mut self, row: Vec<Option<String>>) -> Result<ControlFlow<()>> {
        let bytes: usize = row
            .iter()
            .map(|cell| size_of_val(cell) + cell.as_ref().map_or(0, String::len))
            .sum();
        self.rows.cut = match self.bytes_left.checked_sub(bytes) {
            _ if self.rows.rows.len() as u64 >= self.job.max_rows => Some(Cut::Rows),
            _ if bytes > MAX_ROW_BYTES => return Err(WarehouseError::RowTooLarge),
            None if self.rows.rows.is_empty() => {
                return Err(WarehouseError::Fatal(
                    "the first row alone is larger than `max_bytes`".to_owned(),
                ));
            }
            None => Some(Cut::Bytes),
            Some(left) => {
                self.bytes_left = left;
                self.rows.rows.push(row);
                self.make_room().await?;
                return Ok(ControlFlow::Continue(()));
            }
        };
        Ok(ControlFlow::Break(()))
    }

    async fn make_room(&mut self) -> Result<()> {
        let is_small = self.job.max_bytes - self.bytes_left <= SMALL_BYTES;
        if is_small || self.has_room {
            return Ok(());
        }
        if let Some(memory) = &self.job.memory {
            self.job.within_job_limits(memory.make().map(Ok)).await?;
            self.has_room = true;
        }
        Ok(())
    }

    /// The rows so far, marked as cut if one did not fit.
    pub fn finish(self) -> Rows {
        self.rows
    }
}
