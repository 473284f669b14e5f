//! Where work runs.
//!
//! A click must be acknowledged within three seconds, whatever else the process is doing. So the
//! listeners and the store each have a thread of their own, and share none with the workers. Work
//! that blocks, or that grows with its input, is also offloaded, so that one turn holds up no
//! other.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

/// Up to this size, the hop between threads would cost more than the work.
pub const SMALL_INPUT_BYTES: usize = 1000;
/// From this size on, inputs take turns on one thread.
const HUGE_INPUT_BYTES: usize = 512 << 10;

/// A thread with an async runtime of its own. It ends when this is dropped.
pub struct RuntimeThread {
    handle: Handle,
    _stop_on_drop: oneshot::Sender<()>,
}

impl RuntimeThread {
    /// Fails when the system gives no further thread.
    pub fn start(name: &str) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || {
                drop(runtime.block_on(stopped));
                runtime.shutdown_background();
            })?;
        Ok(Self {
            handle,
            _stop_on_drop: stop,
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

/// Runs `work` on another runtime. Dropping the future stops it, and a panic in it reaches the
/// caller.
pub async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let task = AbortOnDropHandle::new(runtime.spawn(work));
    outcome_of(task.await).await
}

/// Runs `work` on a thread that may block. A panic in it reaches the caller.
pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let task = tokio::task::spawn_blocking(work);
    outcome_of(task.await).await
}

/// Runs work that grows with its input wherever suits the size of that.
///
/// Small work is not worth moving. Huge work all goes to one thread, so that only one piece holds
/// its copies at a time, and the next reuses the memory that the allocator keeps for that thread.
pub async fn offload_if_large<T: Send + 'static>(
    input_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    static HUGE_WORK: LazyLock<RuntimeThread> = LazyLock::new(|| {
        RuntimeThread::start("huge work").expect("any offloaded work needs a further thread")
    });
    match input_bytes {
        ..=SMALL_INPUT_BYTES => work(),
        HUGE_INPUT_BYTES.. => run_on(HUGE_WORK.handle(), async { work() }).await,
        _ => offload(work).await,
    }
}

async fn outcome_of<T>(joined: Result<T, JoinError>) -> T {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
