//! Socket Mode: keeps one socket open, and opens the next before the old one closes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use tokio_util::sync::CancellationToken;

use super::{Slack, events};
use crate::bot::Bot;
use crate::chat::ChatError;
use crate::http::backoff;
use crate::link::Link;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

const PING_EVERY: Duration = Duration::from_secs(5);
/// A socket that has said nothing for this long, not even a pong, is dead.
const SILENCE: Duration = Duration::from_secs(15);

/// Acknowledges one envelope. Slack delivers an event again if this is dropped unused.
pub struct Ack {
    envelope: Value,
    outgoing: mpsc::UnboundedSender<Value>,
}

impl Ack {
    pub fn send(self, payload: Option<Value>) {
        let mut ack = json!({ "envelope_id": self.envelope });
        if let Some(payload) = payload {
            ack["payload"] = payload;
        }
        drop(self.outgoing.send(ack));
    }
}

/// Receives events until the link is stopped.
///
/// # Errors
/// Fails when Slack rejects the app token.
pub async fn listen(slack: Arc<Slack>, bot: Arc<Bot>, link: Link) -> Result<()> {
    let mut failures = 0;
    let connect_forever = async {
        loop {
            let (opened_at, mut pause) = (Instant::now(), Duration::ZERO);
            match open(&slack).await {
                Ok(socket) => {
                    let is_spent = CancellationToken::new();
                    link.tasks.spawn(read(socket, slack.clone(), bot.clone(), link.clone(), is_spent.clone()));
                    is_spent.cancelled().await;
                }
                Err(ChatError::Refused(code)) => bail!(rejected(&code)),
                Err(ChatError::Wait(wait)) => pause = wait,
                Err(ChatError::Unclear(reason)) => tracing::warn!(reason, "cannot open a socket to Slack"),
            }
            link.set_connected(false);
            failures = if opened_at.elapsed() > Duration::from_secs(10) { 0 } else { failures + 1 };
            if failures > 1 || !pause.is_zero() {
                tokio::time::sleep(pause.max(backoff(failures - 1, Duration::from_secs(60)))).await;
            }
        }
    };
    link.stop.run_until_cancelled(connect_forever).await.unwrap_or(Ok(()))
}

pub(super) async fn check_token(slack: &Slack) -> Result<()> {
    slack.api.socket_url().await.map(drop).map_err(|error| anyhow!(rejected(&error.to_string())))
}

fn rejected(code: &str) -> String {
    format!(
        "Slack rejected SLACK_APP_TOKEN ({code}); make an app-level token (xapp-…) with connections:write under Basic Information"
    )
}

async fn open(slack: &Slack) -> Result<Socket, ChatError> {
    let url = slack.api.socket_url().await?;
    match tokio::time::timeout(SILENCE, tokio_tungstenite::connect_async_with_config(url.expose(), None, true)).await {
        Ok(Ok((socket, _))) => Ok(socket),
        Ok(Err(error)) => Err(ChatError::Unclear(error.to_string())),
        Err(_) => Err(ChatError::Unclear("the handshake timed out".to_owned())),
    }
}

/// Cancels `is_spent` as soon as another socket is needed, and reads on for as long as this one lasts.
async fn read(mut socket: Socket, slack: Arc<Slack>, bot: Arc<Bot>, link: Link, is_spent: CancellationToken) {
    let _spent_on_exit = is_spent.clone().drop_guard();
    let (outgoing, mut acks) = mpsc::unbounded_channel();
    let (mut pings, mut heard_at) =
        (tokio::time::interval_at(tokio::time::Instant::now() + PING_EVERY, PING_EVERY), Instant::now());
    let mut closes = std::pin::pin!(async {
        // Acknowledgements that are on their way get a moment to leave.
        tokio::select! {
            () = link.stop.cancelled() => tokio::time::sleep(Duration::from_millis(250)).await,
            () = async { is_spent.cancelled().await; tokio::time::sleep(SILENCE).await } => {}
        }
    });
    loop {
        let frame = tokio::select! {
            () = &mut closes => break,
            Some(ack) = acks.recv() => Frame::Text(Value::to_string(&ack)),
            _ = pings.tick() => if heard_at.elapsed() < SILENCE { Frame::Ping(Vec::new()) } else { break },
            received = socket.next() => {
                let Some(Ok(frame)) = received else { break };
                heard_at = Instant::now();
                let mut envelope: Value = frame.to_text().ok().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
                match envelope["type"].as_str() {
                    Some("hello") => link.set_connected(true),
                    Some("disconnect") => {
                        tracing::info!(reason = envelope["reason"].as_str(), "Slack is closing a socket");
                        is_spent.cancel();
                    }
                    Some(_) if envelope["envelope_id"].is_string() => {
                        let ack = Ack { envelope: envelope["envelope_id"].take(), outgoing: outgoing.clone() };
                        link.tasks.spawn(events::handle(slack.clone(), bot.clone(), envelope["payload"].take(), ack));
                    }
                    _ => {}
                }
                continue;
            }
        };
        if !matches!(tokio::time::timeout(SILENCE, socket.send(frame)).await, Ok(Ok(()))) {
            break;
        }
    }
    is_spent.cancel();
    drop(tokio::time::timeout(Duration::from_secs(1), socket.close(None)).await);
}
