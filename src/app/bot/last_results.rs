//! Each thread's last delivered result, kept for a few minutes so that it can be drawn again.
//!
//! Invariant: these rows are in this process's memory alone, and may be lost at any time.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::ids::{ThreadId, TurnId};
use crate::job::post::Answer;
use crate::sql::rows::Rows;

const KEPT_FOR: Duration = Duration::from_secs(600);
/// The most memory that one result may take, and that all may. The oldest make room.
const RESULT_BYTES: usize = 2 << 20;
const ALL_BYTES: usize = 16 << 20;
/// What a value and a result take beyond their text.
const CELL_OVERHEAD: usize = 40;
const RESULT_OVERHEAD: usize = 4096;

#[derive(Default)]
pub struct LastResults(Arc<DashMap<ThreadId, Arc<LastResult>>>);

/// An answer's rows, and all else that its chart was made from.
pub struct LastResult {
    pub turn: TurnId,
    pub rows: Rows,
    pub answer: Answer,
    since: Instant,
    bytes: usize,
}

impl LastResults {
    /// Takes the place of the thread's earlier result, even if it is itself too large to keep.
    pub fn keep(&self, thread: &ThreadId, turn: &TurnId, rows: &Rows, answer: &Answer) {
        self.0.remove(thread);
        let cells = rows.rows.len() * rows.columns.len();
        let bytes = rows.bytes() + cells * CELL_OVERHEAD + RESULT_OVERHEAD;
        if bytes > RESULT_BYTES {
            return;
        }
        self.make_room(bytes);
        let since = Instant::now();
        let result = LastResult {
            turn: turn.clone(),
            rows: rows.clone(),
            answer: answer.clone(),
            since,
            bytes,
        };
        self.0.insert(thread.clone(), Arc::new(result));
        let results = self.0.clone();
        let thread = thread.clone();
        tokio::spawn(async move {
            tokio::time::sleep_until(since + KEPT_FOR).await;
            results.remove_if(&thread, |_, result| result.since == since);
        });
    }

    /// The thread's result, if it is still that of this turn.
    pub fn get(&self, thread: &ThreadId, turn: &TurnId) -> Option<Arc<LastResult>> {
        let result = self.0.get(thread)?.clone();
        (result.turn == *turn).then_some(result)
    }

    fn make_room(&self, bytes: usize) {
        while self.0.iter().map(|result| result.bytes).sum::<usize>() + bytes > ALL_BYTES {
            let ages = self
                .0
                .iter()
                .map(|result| (result.since, result.key().clone()));
            let Some((_, oldest)) = ages.min_by_key(|(since, _)| *since) else {
                return;
            };
            self.0.remove(&oldest);
        }
    }
}
