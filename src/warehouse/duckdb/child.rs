//! A child process that is stopped whole. The `duckdb` on a PATH may be a launcher, as pip's is.

use std::io;
use std::process::ExitStatus;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdout, Command};

/// How much of the child's standard error is read.
const MESSAGE_BYTES: u64 = 64 << 10;

/// Dropping it kills the child, and whatever that has started.
pub struct ChildGroup(Child);

impl ChildGroup {
    /// Starts a command whose input and errors are piped, and gives it all its input. On Linux it
    /// can take no more than `max_bytes` of memory, beside what its threads need.
    pub async fn start(command: &mut Command, input: &str, max_bytes: u64) -> io::Result<Self> {
        // This also keeps a terminal's Ctrl-C for the bot, which then stops the child itself.
        #[cfg(unix)]
        command.process_group(0);
        let mut group = Self(command.kill_on_drop(true).spawn()?);
        cap_memory(&group.0, max_bytes)?;
        if let Some(mut pipe) = group.0.stdin.take() {
            // A child that has already failed reads nothing, and its own message says why.
            drop(pipe.write_all(input.as_bytes()).await);
        }
        Ok(group)
    }

    /// Gives `None` if the output is not piped, or has been taken already.
    pub fn take_output(&mut self) -> Option<ChildStdout> {
        self.0.stdout.take()
    }

    /// Waits for it to end, and gives what it wrote as errors.
    pub async fn finish(mut self) -> io::Result<(ExitStatus, String)> {
        let mut message = Vec::new();
        if let Some(errors) = self.0.stderr.take() {
            errors.take(MESSAGE_BYTES).read_to_end(&mut message).await?;
        }
        let status = self.0.wait().await?;
        Ok((status, String::from_utf8_lossy(&message).into_owned()))
    }
}

#[cfg(target_os = "linux")]
fn cap_memory(child: &Child, max_bytes: u64) -> io::Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    /// The limit counts address space, of which each thread's stack and heap use little.
    const THREAD_BYTES: u64 = 32 << 20;
    let threads = std::thread::available_parallelism()?.get() as u64;
    let inherited = getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
    let bytes = Some(inherited.min(max_bytes + threads * THREAD_BYTES));
    let limit = Rlimit {
        current: bytes,
        maximum: bytes,
    };
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        prlimit(Some(pid), Resource::Data, limit)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn cap_memory(_child: &Child, _max_bytes: u64) -> io::Result<()> {
    Ok(())
}

#[cfg(unix)]
impl Drop for ChildGroup {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        // A child has an id only until it has been waited for, so the id cannot have passed to
        // another process.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process_group(leader, Signal::KILL).unwrap_or_default();
        }
    }
}
