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
    /// Starts a command whose input and errors are piped, and gives it all its input.
    pub async fn start(command: &mut Command, input: &str) -> io::Result<Self> {
        // This also keeps a terminal's Ctrl-C for the bot, which then stops the child itself.
        #[cfg(unix)]
        command.process_group(0);
        let mut group = Self(command.kill_on_drop(true).spawn()?);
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
