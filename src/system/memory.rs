//! The one budget that results and files wait on before they are loaded.
//!
//! Invariant: whoever holds a reservation waits for no second one, and for no place among the
//! running queries. So every wait ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::unconstrained;

/// Up to this size nothing is reserved, so an ordinary answer does not wait for the budget.
pub const SMALL_BYTES: usize = 256 << 10;

/// Bytes are given out first come, first served. Its clones share them.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    /// One permit is one KiB.
    free: Arc<Semaphore>,
    total_kib: u32,
    /// How many callers are waiting.
    waiters: watch::Sender<usize>,
}

/// A part of the budget, which is given back on drop.
#[derive(Debug, Default)]
pub struct Reservation(Option<OwnedSemaphorePermit>);

/// A reservation for a result whose size is not known yet. It is made only if that proves large.
#[derive(Debug)]
pub struct LazyReservation {
    budget: MemoryBudget,
    bytes: usize,
    made: OnceCell<Reservation>,
    has_waited: AtomicBool,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        let total_kib = kib(bytes);
        Self {
            free: Arc::new(Semaphore::new(total_kib as usize)),
            total_kib,
            waiters: watch::Sender::new(0),
        }
    }

    /// Waits for so many bytes. Anything larger than the whole budget waits until it is alone.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        if bytes <= SMALL_BYTES {
            return Reservation::default();
        }
        let wanted = kib(bytes).min(self.total_kib);
        if let Ok(permit) = self.free.clone().try_acquire_many_owned(wanted) {
            return Reservation(Some(permit));
        }
        let _waiter = Waiter::count_in(&self.waiters);
        Reservation(self.free.clone().acquire_many_owned(wanted).await.ok())
    }

    /// Returns once someone is waiting, so that a cache can give way.
    pub async fn until_wanted(&self) {
        let mut waiters = self.waiters.subscribe();
        drop(waiters.wait_for(|count| *count > 0).await);
    }
}

impl Reservation {
    /// Whether it is for something too small to count.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl LazyReservation {
    pub fn new(budget: &MemoryBudget, bytes: usize) -> Self {
        Self {
            budget: budget.clone(),
            bytes,
            made: OnceCell::new(),
            has_waited: AtomicBool::new(false),
        }
    }

    /// Makes the reservation, unless it has been made.
    pub async fn make(&self) {
        let reserve = || self.budget.reserve(self.bytes);
        if unconstrained(self.made.get_or_init(reserve))
            .now_or_never()
            .is_none()
        {
            self.has_waited.store(true, Ordering::Relaxed);
            self.made.get_or_init(reserve).await;
        }
    }

    /// Whether there has been a wait since this was last asked.
    pub fn take_has_waited(&self) -> bool {
        self.has_waited.swap(false, Ordering::Relaxed)
    }
}

/// Counts a caller for as long as it waits, which may end by its being dropped.
struct Waiter<'a>(&'a watch::Sender<usize>);

impl<'a> Waiter<'a> {
    fn count_in(waiters: &'a watch::Sender<usize>) -> Self {
        waiters.send_modify(|count| *count += 1);
        Self(waiters)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

fn kib(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX)
}
