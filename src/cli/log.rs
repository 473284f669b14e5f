//! The log, on standard error.
//!
//! Invariant: `serve` never waits for whoever reads its log. A thread of its own writes the lines,
//! and those that find its queue full are counted and dropped.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

const QUEUE_LINES: usize = 2048;
/// How long the last lines get to be written as the program ends.
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Log {
    /// For a command that a person watches, where the log must keep its place among the output.
    Direct,
    Queued(Arc<Queue>),
}

/// The lines on their way to the thread that writes them.
pub struct Queue {
    entries: SyncSender<LogItem>,
    dropped: Arc<AtomicU64>,
}

enum LogItem {
    Line(Vec<u8>),
    /// Gets a message once every line before it has been written.
    Marker(mpsc::Sender<()>),
}

impl Log {
    /// Starts a log of errors only.
    pub fn for_command() -> Self {
        subscribe(LevelFilter::ERROR, BoxMakeWriter::new(io::stderr));
        Self::Direct
    }

    /// Starts a log that never blocks, and sends the messages of panics to it as well.
    pub fn for_server() -> Self {
        let (entries, queued) = mpsc::sync_channel(QUEUE_LINES);
        let dropped = Arc::new(AtomicU64::new(0));
        let queue = Arc::new(Queue {
            entries,
            dropped: dropped.clone(),
        });
        std::thread::spawn(move || write_lines(queued, &dropped));
        subscribe(LevelFilter::INFO, BoxMakeWriter::new(queue.clone()));
        let for_panics = queue.clone();
        std::panic::set_hook(Box::new(move |panic| {
            for_panics.push(format!("{panic}\n").into_bytes());
            for_panics.wait_until_written();
        }));
        Self::Queued(queue)
    }

    /// Writes the error that ends the program, if there is one, after whatever is still queued.
    pub fn finish(&self, error: Option<String>) {
        let line = error
            .map(|error| format!("error: {error}\n"))
            .unwrap_or_default();
        match self {
            Self::Direct => eprint!("{line}"),
            Self::Queued(queue) => {
                queue.push(line.into_bytes());
                queue.wait_until_written();
            }
        }
    }
}

impl Queue {
    fn push(&self, line: Vec<u8>) {
        if self.entries.try_send(LogItem::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn wait_until_written(&self) {
        let (marker, reached) = mpsc::channel();
        if self.entries.try_send(LogItem::Marker(marker)).is_ok() {
            reached.recv_timeout(LAST_LINES_TIMEOUT).unwrap_or_default();
        }
    }
}

impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only this crate logs. The libraries' own debug output holds tokens, SQL and message text.
fn subscribe(default: LevelFilter, writer: BoxMakeWriter) {
    let level = std::env::var("COUNTERSIGN_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(default);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false);
    // Otherwise a log on a full disk would panic the task that wrote to it.
    let lines = lines.log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("countersign", level))
        .init();
}

fn write_lines(queued: Receiver<LogItem>, dropped: &AtomicU64) {
    for entry in queued {
        match entry {
            LogItem::Line(line) => drop(io::stderr().write_all(&line)),
            LogItem::Marker(marker) => marker.send(()).unwrap_or_default(),
        }
        if let lines @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            drop(writeln!(
                io::stderr(),
                "WARN {lines} lines were left out of the log, as it was not being read"
            ));
        }
    }
}
