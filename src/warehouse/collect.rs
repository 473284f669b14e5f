//! Gathers rows up to the caps, so that memory stays bounded whatever the query returns.

use std::ops::ControlFlow;

use super::{ReadJob, Result, WarehouseError};
use crate::sql::rows::{Cut, Heading, Rows};

/// The largest single row that is read.
pub const MAX_ROW_BYTES: usize = 8 << 20;

pub struct Collector {
    rows: Rows,
    max_rows: u64,
    bytes_left: usize,
}

impl Collector {
    pub fn new(columns: Vec<Heading>, job: &ReadJob) -> Self {
        Self {
            rows: Rows {
                columns,
                ..Rows::default()
            },
            max_rows: job.max_rows,
            bytes_left: job.max_bytes,
        }
    }

    /// Breaks on the first row that does not fit, which proves that the result is cut.
    pub fn push(&mut self, row: Vec<Option<String>>) -> Result<ControlFlow<()>> {
        let bytes: usize = row
            .iter()
            .map(|cell| size_of_val(cell) + cell.as_ref().map_or(0, String::len))
            .sum();
        self.rows.cut = match self.bytes_left.checked_sub(bytes) {
            _ if self.rows.rows.len() as u64 >= self.max_rows => Some(Cut::Rows),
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
                return Ok(ControlFlow::Continue(()));
            }
        };
        Ok(ControlFlow::Break(()))
    }

    /// The rows so far, marked as cut if one did not fit.
    pub fn finish(self) -> Rows {
        self.rows
    }
}
