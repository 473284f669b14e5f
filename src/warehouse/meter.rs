//! Bounds what a server can make this process hold.
//!
//! A driver reads a whole row or error into memory before anyone can measure it. So its bytes are
//! counted on their way in, and the connection fails once too many arrive with no row to show for
//! them.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::collect::MAX_ROW_BYTES;

/// Room for the largest row in a wide encoding, and for the later rows that sockets buffer behind
/// it.
const MAX_PENDING_BYTES: usize = MAX_ROW_BYTES * 4;

/// Counts the bytes that have arrived since the last request or row.
#[derive(Clone, Default)]
pub struct Meter(Arc<AtomicUsize>);

/// A stream to a server, whose reads a [`Meter`] counts.
pub struct Metered<S> {
    stream: S,
    meter: Meter,
}

impl Meter {
    /// The same stream, with what is read from it counted.
    pub fn wrap<S>(&self, stream: S) -> Metered<S> {
        Metered {
            stream,
            meter: self.clone(),
        }
    }

    /// Call this for each row that the driver hands over. It does not clear an overrun.
    pub fn reset(&self) {
        if !self.has_overrun() {
            self.0.store(0, Ordering::Relaxed);
        }
    }

    /// Whether more than [`MAX_PENDING_BYTES`] have arrived without making up a row.
    pub fn has_overrun(&self) -> bool {
        self.0.load(Ordering::Relaxed) > MAX_PENDING_BYTES
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.meter.has_overrun() {
            return Poll::Ready(Err(io::Error::other("the server's reply is too large")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.meter
            .0
            .fetch_add(buffer.filled().len() - before, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.meter.reset();
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
