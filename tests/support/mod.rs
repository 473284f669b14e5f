//! Stand-ins for the far end of each wire, and the means to drive the real binary against them.
//! Everything listens on loopback, and no test holds a real key.

pub mod agent;
pub mod analytic;
pub mod discord;
pub mod gate;
pub mod grants;
pub mod jobs;
pub mod model;
pub mod placeholders;
pub mod proxy;
pub mod pty;
pub mod room;
pub mod scene;
pub mod servers;
pub mod shop;
pub mod slack;
pub mod snowflake;
pub mod team;
pub mod tls;
pub mod workbook;
pub mod workspace;

use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};

/// Long enough for a lease to run out on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub async fn serve(routes: axum::Router) -> u16 {
    let (listener, port) = listen().await;
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    tokio::spawn(
        axum::serve(
            listener,
            routes.layer(axum::extract::DefaultBodyLimit::disable()),
        )
        .into_future(),
    );
    port
}

/// Hands each connection to `talk`, in a task of its own.
pub async fn accept<F: Future<Output: Send> + Send + 'static>(
    talk: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let (listener, port) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(talk(stream));
        }
    });
    port
}

pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
    }
}

pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(value: &serde_json::Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
