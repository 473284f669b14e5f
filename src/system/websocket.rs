//! Opens a WebSocket through the HTTP client, so that it obeys the same proxy and trusts the same
//! roots.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::StatusCode;
use reqwest::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use url::Url;

use crate::system::http;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub type Socket = WebSocketStream<reqwest::Upgraded>;

/// Connects to a `wss://` or `ws://` address.
///
/// # Errors
/// Fails when no socket is open within ten seconds. The error never holds the address, which may be
/// a secret.
pub async fn open(mut url: Url) -> Result<Socket> {
    let scheme = match url.scheme() {
        "wss" => "https",
        "ws" => "http",
        _ => bail!("the socket's address does not start with wss://"),
    };
    url.set_scheme(scheme)
        .expect("a URL can change between these schemes");
    let upgraded = tokio::time::timeout(HANDSHAKE_TIMEOUT, upgrade(url))
        .await
        .context("the handshake timed out")??;
    let config = WebSocketConfig::default().read_buffer_size(16 << 10);
    Ok(WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await)
}

/// Says goodbye with `code`, without waiting long for a peer that may be gone.
pub async fn close(mut socket: Socket, code: u16) {
    let frame = CloseFrame {
        code: code.into(),
        reason: "".into(),
    };
    drop(tokio::time::timeout(Duration::from_secs(1), socket.close(Some(frame))).await);
}

async fn upgrade(url: Url) -> Result<reqwest::Upgraded> {
    let failure = |error| anyhow!(http::describe(error));
    let key = generate_key();
    let request = http::client()?
        .get(url)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(failure)?;
    let status = response.status();
    ensure!(
        status == StatusCode::SWITCHING_PROTOCOLS,
        "the handshake was answered with {status}"
    );
    let accepted = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    ensure!(
        accepted.is_some_and(|value| *value == derive_accept_key(key.as_bytes())),
        "the peer is no WebSocket server"
    );
    response.upgrade().await.map_err(failure)
}
