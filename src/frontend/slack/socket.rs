//! Socket Mode: keeps one socket open, and opens the next before the old one closes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_util::sync::CancellationToken;

use super::ack::Ack;
use super::api::warnings_in;
use super::{Slack, events};
use crate::app::bot::Bot;
use crate::app::chat::ChatError;
use crate::app::chat::listener::Listener;
use crate::system::http::string;
use crate::system::retry::backoff;
use crate::system::websocket::{self, Socket};

const PING_EVERY: Duration = Duration::from_secs(5);
/// A socket that has said nothing for this long, not even a pong, is dead.
const SILENCE: Duration = Duration::from_secs(15);
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// A socket that lasts this long shows that whatever was wrong has passed.
const STEADY: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// A socket that Slack has greeted.
pub struct Greeted {
    pub socket: Socket,
    pub hello: Value,
    /// What Slack had to say about the app when it gave out the socket's address.
    pub warnings: Vec<String>,
}

/// Receives events until the listener is stopped.
///
/// # Errors
/// Fails when Slack rejects the app token.
pub async fn listen(slack: Arc<Slack>, bot: Arc<Bot>, listener: Listener) -> Result<()> {
    let slack = Arc::new(slack.for_listener()?);
    let connect_forever = async {
        let mut failures = 0;
        loop {
            let mut pause = Duration::ZERO;
            match open(&slack).await {
                Ok(greeted) => {
                    for warning in greeted.warnings {
                        tracing::warn!(warning, "Slack warns about this app");
                    }
                    listener.set_connected(true);
                    let is_spent = CancellationToken::new();
                    listener.tasks.spawn(read(
                        greeted.socket,
                        slack.clone(),
                        bot.clone(),
                        listener.clone(),
                        is_spent.clone(),
                    ));
                    is_spent.cancelled().await;
                }
                Err(ChatError::Refused(code)) => bail!(rejected(&code)),
                Err(ChatError::Wait(wait)) => pause = wait,
                Err(ChatError::Unclear(reason) | ChatError::Postponed(reason)) => {
                    tracing::warn!(reason, "cannot open a socket to Slack");
                }
            }
            if listener.connected_for() >= STEADY {
                failures = 0;
            }
            listener.set_connected(false);
            if failures > 0 {
                pause = pause.max(backoff(failures, LONGEST_BACKOFF));
            }
            failures += 1;
            tokio::time::sleep(pause).await;
        }
    };
    listener
        .stop
        .run_until_cancelled(connect_forever)
        .await
        .unwrap_or(Ok(()))
}

/// What to tell an admin whose app token was refused with `code`.
pub fn rejected(code: &str) -> String {
    format!(
        "Slack rejected SLACK_APP_TOKEN ({code}); make an app-level token (xapp-…) with \
         connections:write under Basic Information"
    )
}

/// Opens a socket, and waits for the greeting. The address holds a ticket, so it is never logged.
pub async fn open(slack: &Slack) -> Result<Greeted, ChatError> {
    let unclear = |reason: &str| ChatError::Unclear(reason.to_owned());
    let reply = slack.api.call_as_app("apps.connections.open").await?;
    let url = string(&reply["url"])
        .parse()
        .map_err(|_| unclear("Slack gave no address"))?;
    let mut socket = websocket::open(url)
        .await
        .map_err(|error| unclear(&error.to_string()))?;
    let greeting = tokio::time::timeout(GREETING_TIMEOUT, greeting(&mut socket)).await;
    let hello = greeting.unwrap_or_else(|_| Err(unclear("Slack sent no greeting")))?;
    Ok(Greeted {
        socket,
        hello,
        warnings: warnings_in(&reply),
    })
}

async fn greeting(socket: &mut Socket) -> Result<Value, ChatError> {
    while let Some(Ok(frame)) = socket.next().await {
        let envelope = envelope_in(&frame);
        match envelope["type"].as_str() {
            Some("hello") => return Ok(envelope),
            Some("disconnect") => {
                return Err(ChatError::Unclear(format!(
                    "Slack closed the socket with {}",
                    string(&envelope["reason"])
                )));
            }
            _ => {}
        }
    }
    Err(ChatError::Unclear(
        "the socket closed before Slack's greeting".to_owned(),
    ))
}

/// Null for a frame that holds none, such as a ping.
fn envelope_in(frame: &Frame) -> Value {
    frame
        .to_text()
        .ok()
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// Cancels `is_spent` as soon as another socket is needed, and reads on for as long as this one
/// lasts.
async fn read(
    mut socket: Socket,
    slack: Arc<Slack>,
    bot: Arc<Bot>,
    listener: Listener,
    is_spent: CancellationToken,
) {
    let _spent_on_exit = is_spent.clone().drop_guard();
    let (outgoing, mut acks) = mpsc::unbounded_channel();
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_EVERY, PING_EVERY);
    let mut heard_at = Instant::now();
    let receive = |mut envelope: Value| match envelope["type"].as_str() {
        Some("disconnect") => {
            let reason = envelope["reason"].as_str();
            tracing::info!(reason, "Slack is closing a socket");
            is_spent.cancel();
        }
        Some(_) if envelope["envelope_id"].is_string() => {
            let ack = Ack::new(envelope["envelope_id"].take(), outgoing.clone());
            let payload = envelope["payload"].take();
            listener
                .tasks
                .spawn(events::handle(slack.clone(), bot.clone(), payload, ack));
        }
        _ => {}
    };
    let mut closes = std::pin::pin!(async {
        // Acknowledgements that are on their way get a moment to leave.
        tokio::select! {
            () = listener.stop.cancelled() => tokio::time::sleep(Duration::from_millis(250)).await,
            () = async { is_spent.cancelled().await; tokio::time::sleep(SILENCE).await } => {}
        }
    });
    loop {
        let frame = tokio::select! {
            () = &mut closes => break,
            Some(ack) = acks.recv() => Frame::text(Value::to_string(&ack)),
            _ = pings.tick() => {
                if heard_at.elapsed() >= SILENCE {
                    break;
                }
                Frame::Ping(Default::default())
            }
            received = socket.next() => {
                let Some(Ok(frame)) = received else { break };
                heard_at = Instant::now();
                receive(envelope_in(&frame));
                continue;
            }
        };
        let sent = tokio::time::timeout(SILENCE, socket.send(frame)).await;
        if !matches!(sent, Ok(Ok(()))) {
            break;
        }
    }
    is_spent.cancel();
    websocket::close(socket, 1000).await;
}
