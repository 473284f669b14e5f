//! Each thread's last delivered result, kept for a few minutes so that it can be drawn again.
//!
//! Invariant: these rows are in this process's memory alone, and may be lost at any time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::ids::{ThreadId, TurnId};
use crate::job::post::Answer;
use crate::sql::rows::Rows;
use crate::system::mutex::lock;

const KEPT_FOR: Duration = Duration::from_secs(600);
/// The most memory that one result may take, and that all may. The oldest make room.
const RESULT_BYTES: usize = 2 << 20;
const ALL_BYTES: usize = 8 << 20;
/// What a value and a result take beyond their text.
const CELL_OVERHEAD: usize = 40;
const RESULT_OVERHEAD: usize = 16 << 10;

/// Oldest first.
#[derive(Default)]
pub struct LastResults(Mutex<VecDeque<Arc<LastResult>>>);

/// An answer's rows, and all else that its chart was made from.
pub struct LastResult {
    thread: ThreadId,
    pub turn: TurnId,
    pub rows: Rows,
    pub answer: Answer,
    since: Instant,
    bytes: usize,
}

impl LastResults {
    /// Takes the place of the thread's earlier result, even if it is itself too large to keep.
    pub fn keep(&self, thread: &ThreadId, turn: &TurnId, rows: &Rows, answer: &Answer) {
        let mut results = lock(&self.0);
        results.retain(|result| result.thread != *thread);
        let cells = rows.rows.len() * rows.columns.len();
        let bytes = rows.bytes() + cells * CELL_OVERHEAD + RESULT_OVERHEAD;
        if bytes > RESULT_BYTES {
            return;
        }
        let mut all_bytes = bytes + results.iter().map(|result| result.bytes).sum::<usize>();
        while let Some(oldest) = results.pop_front_if(|_| all_bytes > ALL_BYTES) {
            all_bytes -= oldest.bytes;
        }
        results.push_back(Arc::new(LastResult {
            thread: thread.clone(),
            turn: turn.clone(),
            rows: rows.clone(),
            answer: answer.clone(),
            since: Instant::now(),
            bytes,
        }));
    }

    /// The thread's result, if it is still that of this turn.
    pub fn get(&self, thread: &ThreadId, turn: &TurnId) -> Option<Arc<LastResult>> {
        self.drop_old();
        let is_it = |result: &&Arc<LastResult>| result.thread == *thread && result.turn == *turn;
        lock(&self.0).iter().find(is_it).cloned()
    }

    pub fn drop_old(&self) {
        lock(&self.0).retain(|result| result.since.elapsed() < KEPT_FOR);
    }
}
