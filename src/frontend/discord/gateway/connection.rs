//! One socket to the gateway: its greeting, its heartbeats, and why it ended.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use serenity::all::GatewayIntents;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use url::Url;

use crate::config::Secret;
use crate::frontend::discord::rejected_token;
use crate::system::websocket::{self, Socket};

/// How long Discord gets to greet us, to take a frame, or to go on with starting a session.
const TIMEOUT: Duration = Duration::from_secs(10);

const DISPATCH: u8 = 0;
const HEARTBEAT: u8 = 1;
const IDENTIFY: u8 = 2;
const RESUME: u8 = 6;
const RECONNECT: u8 = 7;
const INVALID_SESSION: u8 = 9;
const HELLO: u8 = 10;
const HEARTBEAT_ACK: u8 = 11;

/// A socket that Discord has greeted.
pub struct GatewayConnection {
    socket: Socket,
    heartbeat_interval: Duration,
    next_heartbeat_at: Instant,
    is_heartbeat_unanswered: bool,
    /// Present until the session has started or resumed. Heartbeats are answered even if it never
    /// does.
    start_deadline: Option<Instant>,
}

/// What another connection needs to take up the events where this one left off.
pub struct GatewaySession {
    id: String,
    pub resume_url: Url,
    /// The number of the last event received.
    sequence: u64,
}

/// An event, under Discord's name for it.
pub struct Dispatch {
    pub name: String,
    pub data: Value,
}

/// Why a connection ended, which decides what is tried next.
#[derive(Debug, thiserror::Error)]
pub enum Disconnect {
    #[error("{0}")]
    Resumable(String),
    #[error("{0}")]
    SessionOver(String),
    /// No other connection would fare better.
    #[error("{0}")]
    Fatal(String),
    #[error("the bot is stopping")]
    Stopped,
}

#[derive(Deserialize)]
struct GatewayPayload {
    #[serde(rename = "op")]
    opcode: u8,
    #[serde(rename = "d", default)]
    data: Value,
    #[serde(rename = "s")]
    sequence: Option<u64>,
    #[serde(rename = "t")]
    name: Option<String>,
}

/// What the bot reads of the event that starts a session.
#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: Url,
}

impl GatewayConnection {
    /// Connects, and waits for the greeting.
    pub async fn open(mut url: Url) -> Result<Self, Disconnect> {
        url.query_pairs_mut()
            .append_pair("v", "10")
            .append_pair("encoding", "json");
        let mut socket = websocket::open(url).await.map_err(resumable)?;
        let hello = timeout(TIMEOUT, receive(&mut socket))
            .await
            .map_err(|_| resumable("Discord sent no greeting"))??;
        let (HELLO, Some(interval_ms @ 1..)) =
            (hello.opcode, hello.data["heartbeat_interval"].as_u64())
        else {
            return Err(resumable("Discord's first frame was no greeting"));
        };
        let heartbeat_interval = Duration::from_millis(interval_ms);
        Ok(Self {
            socket,
            heartbeat_interval,
            next_heartbeat_at: Instant::now() + heartbeat_interval.mul_f64(fastrand::f64()),
            is_heartbeat_unanswered: false,
            start_deadline: Some(Instant::now() + TIMEOUT),
        })
    }

    pub async fn identify(
        &mut self,
        token: &Secret,
        intents: GatewayIntents,
    ) -> Result<(), Disconnect> {
        let properties = json!({
            "os": std::env::consts::OS,
            "browser": "countersign",
            "device": "countersign",
        });
        self.send(
            IDENTIFY,
            json!({ "token": token.expose(), "intents": intents.bits(), "properties": properties }),
        )
        .await
    }

    /// Asks for the events that `session` has missed.
    pub async fn resume(
        &mut self,
        token: &Secret,
        session: &GatewaySession,
    ) -> Result<(), Disconnect> {
        self.send(
            RESUME,
            json!({ "token": token.expose(), "session_id": session.id, "seq": session.sequence }),
        )
        .await
    }

    /// Waits for the next event. Meanwhile it sends the heartbeats, and keeps `session` up to date.
    pub async fn next(
        &mut self,
        session: &mut Option<GatewaySession>,
    ) -> Result<Dispatch, Disconnect> {
        loop {
            let sequence = session.as_ref().map(|session| session.sequence);
            let wake_at = self
                .start_deadline
                .unwrap_or(self.next_heartbeat_at)
                .min(self.next_heartbeat_at);
            let payload = tokio::select! {
                // An answer that has arrived counts, even if this process was too busy to read it
                // in time.
                biased;
                payload = receive(&mut self.socket) => payload?,
                () = sleep_until(wake_at) => {
                    self.meet_deadline(sequence).await?;
                    continue;
                }
            };
            match payload.opcode {
                DISPATCH => return self.follow(payload, session),
                HEARTBEAT => self.send(HEARTBEAT, json!(sequence)).await?,
                HEARTBEAT_ACK => self.is_heartbeat_unanswered = false,
                RECONNECT => return Err(resumable("Discord asked for a reconnect")),
                INVALID_SESSION if payload.data == true => {
                    return Err(resumable("Discord interrupted the session"));
                }
                INVALID_SESSION => {
                    return Err(Disconnect::SessionOver(
                        "Discord ended the session".to_owned(),
                    ));
                }
                _ => {}
            }
        }
    }

    /// Closes the socket in a way that lets the session be resumed.
    pub async fn leave_resumable(self) {
        websocket::close(self.socket, 4000).await;
    }

    /// Closes the socket for good, so that the bot shows as offline.
    pub async fn end_session(self) {
        websocket::close(self.socket, 1000).await;
    }

    async fn meet_deadline(&mut self, sequence: Option<u64>) -> Result<(), Disconnect> {
        if self
            .start_deadline
            .is_some_and(|deadline| deadline <= Instant::now())
        {
            return Err(resumable("the session did not start in time"));
        }
        if self.is_heartbeat_unanswered {
            return Err(resumable("a heartbeat went unanswered"));
        }
        self.is_heartbeat_unanswered = true;
        self.next_heartbeat_at = Instant::now() + self.heartbeat_interval;
        self.send(HEARTBEAT, json!(sequence)).await
    }

    fn follow(
        &mut self,
        payload: GatewayPayload,
        session: &mut Option<GatewaySession>,
    ) -> Result<Dispatch, Disconnect> {
        let name = payload.name.unwrap_or_default();
        if name == "READY" {
            let ready = Ready::deserialize(&payload.data).map_err(|error| {
                Disconnect::SessionOver(format!("Discord's READY cannot be read: {error}"))
            })?;
            *session = Some(GatewaySession {
                id: ready.session_id,
                resume_url: ready.resume_gateway_url,
                sequence: 0,
            });
        }
        if let (Some(session), Some(sequence)) = (session, payload.sequence) {
            session.sequence = sequence;
        }
        self.start_deadline = match name.as_str() {
            "READY" | "RESUMED" => None,
            // A long replay is no stall.
            _ => self.start_deadline.map(|_| Instant::now() + TIMEOUT),
        };
        Ok(Dispatch {
            name,
            data: payload.data,
        })
    }

    async fn send(&mut self, opcode: u8, data: Value) -> Result<(), Disconnect> {
        let frame = Frame::text(json!({ "op": opcode, "d": data }).to_string());
        let sent = timeout(TIMEOUT, self.socket.send(frame))
            .await
            .map_err(|_| resumable("Discord takes no frames"))?;
        sent.map_err(resumable)
    }
}

async fn receive(socket: &mut Socket) -> Result<GatewayPayload, Disconnect> {
    loop {
        match socket.next().await {
            Some(Ok(Frame::Text(text))) => match serde_json::from_str(&text) {
                Ok(payload) => return Ok(payload),
                // Resuming would only bring the same frame again.
                Err(_) => tracing::warn!("cannot read a frame from Discord"),
            },
            Some(Ok(Frame::Close(frame))) => return Err(meaning_of(frame)),
            Some(Ok(_)) => {}
            Some(Err(error)) => return Err(resumable(error)),
            None => return Err(resumable("the socket closed")),
        }
    }
}

fn meaning_of(close: Option<CloseFrame>) -> Disconnect {
    let Some(close) = close else {
        return resumable("Discord closed the socket, with no code");
    };
    let code = u16::from(close.code);
    let reason = format!(
        "Discord closed the socket with code {code} {}",
        close.reason
    )
    .trim_end()
    .to_owned();
    match code {
        4004 => Disconnect::Fatal(rejected_token("the gateway's code 4004")),
        // The shard, the API's version or the intents are not accepted.
        4010..=4014 => Disconnect::Fatal(reason),
        // The sequence number is wrong, or the session has timed out.
        4007 | 4009 => Disconnect::SessionOver(reason),
        _ => Disconnect::Resumable(reason),
    }
}

fn resumable(reason: impl ToString) -> Disconnect {
    Disconnect::Resumable(reason.to_string())
}
