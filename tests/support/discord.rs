//! A stand-in for Discord's gateway and REST API.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use axum::extract::{FromRequest, Multipart, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use serenity::all::Permissions;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Message as Frame, handshake};

use super::room::{Ack, Call, Fault, Form, Place, Room, Said, Seen, Who, local_time};
use super::{items, string, units};

pub const TOKEN: &str = "discord-stand-in-secret";
pub const BOT: &str = "900";
pub const GUILD: &str = "800";
pub const ROLE: &str = "700";
pub const BOT_ROLE: &str = "701";
const MESSAGE_CONTENT: u64 = 32768;
const PRIVILEGED_INTENTS: u64 = 2 | 256 | MESSAGE_CONTENT;
const DIRECT_MESSAGES: u64 = 4096;

#[derive(Default)]
pub struct Discord {
    pub room: Room,
    pub port: OnceLock<u16>,
    pub socket_port: OnceLock<u16>,
    pub socket_url: Mutex<String>,
    pub role_is_empty: AtomicBool,
    pub denied_permissions: AtomicU64,
    /// Whether Message Content is switched on in the portal.
    pub has_message_content: AtomicBool,
    /// The names of the commands that have been registered.
    pub commands: Mutex<Vec<String>>,
    pub identified: AtomicU64,
    pub resumed: AtomicU64,
    /// How many of the day's thousand sessions have been started, and when that count returns to
    /// zero.
    pub sessions_used: Mutex<(u64, Option<Instant>)>,
    /// Where each of the next connections falls silent, last first.
    pub stalls: Mutex<Vec<Stall>>,
    pub is_resume_server_gone: AtomicBool,
    pub interactions_url: Mutex<Option<String>>,
    counter: AtomicU64,
    sessions: Mutex<Vec<Session>>,
    threads: Mutex<HashMap<String, Thread>>,
    /// People's messages, by channel.
    history: Mutex<HashMap<String, Vec<Value>>>,
    interactions: Mutex<HashMap<String, Pending>>,
    nonces: Mutex<HashMap<String, Value>>,
}

struct Session {
    intents: u64,
    events: Vec<Value>,
    socket: mpsc::UnboundedSender<Order>,
    is_valid: bool,
}

struct Thread {
    parent: String,
    is_archived: bool,
    is_private: bool,
}

struct Pending {
    who: Who,
    thread: String,
    at: Instant,
    is_form: bool,
    clicked: Option<Seen>,
    acknowledge: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stall {
    Handshake,
    Greeting,
    /// It answers heartbeats, and never starts or resumes the session.
    Session,
}

enum Order {
    Send(Value),
    /// With no close frame.
    Close,
    CloseWith(Option<u16>),
    StopAnswering,
}

type Refusal = (u16, u64, String);

pub fn user(who: Who) -> String {
    format!("10{}", who as u8)
}

pub fn channel(place: Place) -> String {
    format!("20{}", place as u8)
}

fn author(id: &str, name: &str, is_bot: bool) -> Value {
    json!({ "id": id, "username": name, "discriminator": "0", "bot": is_bot })
}

fn message(id: &str, channel: &str, author: Value, content: &str) -> Value {
    json!({
        "id": id,
        "channel_id": channel,
        "author": author,
        "content": content,
        "timestamp": "2026-01-01T00:00:00Z",
        "tts": false,
        "mention_everyone": false,
        "mentions": [],
        "mention_roles": [],
        "attachments": [],
        "embeds": [],
        "pinned": false,
        "type": 0,
    })
}

fn own_message(seen: &Seen) -> Value {
    let mut own = message(
        &seen.id,
        &seen.thread,
        author(BOT, "countersign", true),
        &string(&seen.wire["content"]),
    );
    own["attachments"] = seen
        .file
        .iter()
        .map(|(name, bytes)| {
            json!({
                "id": "1",
                "filename": name,
                "size": bytes.len(),
                "url": "",
                "proxy_url": "",
            })
        })
        .collect();
    own
}

impl Discord {
    pub async fn start() -> Arc<Self> {
        let discord = Arc::new(Self::default());
        discord
            .port
            .set(super::serve(Router::new().fallback(api).with_state(discord.clone())).await)
            .unwrap();
        let accepting = discord.clone();
        let port = super::accept(move |stream| accepting.clone().socket(stream)).await;
        discord.socket_port.set(port).unwrap();
        *discord.socket_url.lock().unwrap() = format!("ws://127.0.0.1:{port}");
        discord
    }

    pub fn connections(&self) -> usize {
        self.sessions
            .lock()
            .unwrap()
            .iter()
            .filter(|session| session.is_valid && !session.socket.is_closed())
            .count()
    }

    async fn socket(self: Arc<Self>, stream: tokio::net::TcpStream) {
        let stall = self.stalls.lock().unwrap().pop();
        if stall == Some(Stall::Handshake) {
            return std::future::pending().await;
        }
        let mut address = String::new();
        let note_address = |request: &handshake::server::Request, response| {
            address = request.uri().to_string();
            Ok(response)
        };
        let Ok(mut socket) = tokio_tungstenite::accept_hdr_async(stream, note_address).await else {
            return;
        };
        let is_resume_server = address.starts_with("/resume");
        if !address.ends_with("?v=10&encoding=json") {
            self.room.breach(format!("a socket to {address}"));
        }
        if is_resume_server && self.is_resume_server_gone.load(Ordering::Relaxed) {
            return;
        }
        if stall == Some(Stall::Greeting) {
            return std::future::pending().await;
        }
        let (orders, mut ordered) = mpsc::unbounded_channel();
        let send = |frame| drop(orders.send(Order::Send(frame)));
        let mut answers_heartbeats = true;
        send(json!({ "op": 10, "d": { "heartbeat_interval": 3000 } }));
        loop {
            let frame: Value = tokio::select! {
                Some(order) = ordered.recv() => {
                    match order {
                        Order::Send(frame) => drop(socket.send(Frame::text(frame.to_string())).await),
                        Order::StopAnswering => answers_heartbeats = false,
                        Order::Close => return,
                        Order::CloseWith(code) => {
                            return drop(socket.close(code.map(|code| CloseFrame { code: code.into(), reason: "".into() })).await);
                        }
                    }
                    continue;
                }
                frame = socket.next() => match frame {
                    Some(Ok(Frame::Text(text))) => serde_json::from_str(&text).unwrap(),
                    Some(Ok(Frame::Close(Some(close)))) if matches!(u16::from(close.code), 1000 | 1001) => {
                        let mut sessions = self.sessions.lock().unwrap();
                        let own = sessions.iter_mut().filter(|session| session.socket.same_channel(&orders));
                        return own.for_each(|session| session.is_valid = false);
                    }
                    Some(Ok(Frame::Close(_)) | Err(_)) | None => return,
                    Some(Ok(_)) => continue,
                },
            };
            let data = &frame["d"];
            let close_code = match frame["op"].as_u64() {
                Some(2 | 6) if string(&data["token"]).trim_start_matches("Bot ") != TOKEN => {
                    Some(4004)
                }
                Some(2) if data["intents"].as_u64().unwrap() & self.refused_intents() != 0 => {
                    Some(4014)
                }
                _ => None,
            };
            if let Some(code) = close_code {
                return drop(
                    socket
                        .close(Some(CloseFrame {
                            code: code.into(),
                            reason: "".into(),
                        }))
                        .await,
                );
            }
            let mut sessions = self.sessions.lock().unwrap();
            match frame["op"].as_u64() {
                Some(1) if answers_heartbeats => send(json!({ "op": 11 })),
                _ if stall == Some(Stall::Session) => {}
                Some(6) if !is_resume_server => {
                    self.room.breach("a resume that ignores resume_gateway_url")
                }
                Some(2) => {
                    if self.session_limit()["remaining"] == 0 {
                        self.room
                            .breach("a session past the day's limit, which resets the token");
                    }
                    self.sessions_used.lock().unwrap().0 += 1;
                    self.identified.fetch_add(1, Ordering::Relaxed);
                    let mut session = Session {
                        intents: data["intents"].as_u64().unwrap(),
                        events: Vec::new(),
                        socket: orders.clone(),
                        is_valid: true,
                    };
                    let id = sessions.len().to_string();
                    let url = format!("{}/resume", self.socket_url.lock().unwrap());
                    let me = author(BOT, "countersign", true);
                    session.dispatch(
                        "READY",
                        json!({
                            "v": 10,
                            "user": me,
                            "guilds": [],
                            "session_id": id,
                            "resume_gateway_url": url,
                            "application": { "id": BOT, "flags": 0 },
                        }),
                    );
                    session.dispatch("GUILD_CREATE", guild());
                    sessions.push(session);
                }
                Some(6) => match sessions
                    .get_mut(string(&data["session_id"]).parse::<usize>().unwrap())
                    .filter(|session| session.is_valid)
                {
                    Some(session) => {
                        self.resumed.fetch_add(1, Ordering::Relaxed);
                        session.socket = orders.clone();
                        session
                            .events
                            .iter()
                            .skip(data["seq"].as_u64().unwrap() as usize)
                            .for_each(|event| send(event.clone()));
                        session.dispatch("RESUMED", json!({}));
                    }
                    None => send(json!({ "op": 9, "d": false })),
                },
                _ => {}
            }
        }
    }

    fn refused_intents(&self) -> u64 {
        if self.has_message_content.load(Ordering::Relaxed) {
            PRIVILEGED_INTENTS - MESSAGE_CONTENT
        } else {
            PRIVILEGED_INTENTS
        }
    }

    fn session_limit(&self) -> Value {
        let mut used = self.sessions_used.lock().unwrap();
        if used.1.is_some_and(|reset_at| reset_at <= Instant::now()) {
            *used = (0, None);
        }
        let reset_after = used.1.map_or(86_400_000, |reset_at| {
            (reset_at - Instant::now()).as_millis() + 1
        });
        json!({
            "total": 1000,
            "remaining": 1000_u64.saturating_sub(used.0),
            "reset_after": reset_after,
            "max_concurrency": 1,
        })
    }

    /// Every session gets every event. One that is between connections gets it on resuming.
    fn dispatch(&self, kind: &str, data: &Value) {
        let mut sessions = self.sessions.lock().unwrap();
        let recent = sessions.len().saturating_sub(12);
        for (at, session) in sessions.iter_mut().enumerate() {
            session.is_valid &= at >= recent || !session.socket.is_closed();
            let is_direct_message = kind.starts_with("MESSAGE") && data["guild_id"].is_null();
            if session.is_valid && (!is_direct_message || session.intents & DIRECT_MESSAGES != 0) {
                session.dispatch(kind, data.clone());
            }
        }
    }

    fn order_all(&self, order: impl Fn(&mut Session) -> Order) {
        for session in self.sessions.lock().unwrap().iter_mut() {
            let order = order(session);
            drop(session.socket.send(order));
        }
    }

    pub fn ask_to_reconnect(&self) {
        self.order_all(|_| Order::Send(json!({ "op": 7 })));
    }

    pub fn drop_sockets(&self) {
        self.order_all(|_| Order::Close);
    }

    /// Sends a close frame, which need not have a code.
    pub fn close_sockets(&self, code: Option<u16>) {
        self.order_all(|session| {
            session.is_valid &= !matches!(code, Some(4007 | 4009));
            Order::CloseWith(code)
        });
    }

    pub fn stop_answering_heartbeats(&self) {
        self.order_all(|_| Order::StopAnswering);
    }

    pub fn invalidate_sessions(&self) {
        self.order_all(|session| {
            session.is_valid = false;
            Order::Send(json!({ "op": 9, "d": false }))
        });
    }

    pub fn archive(&self, thread: &str) {
        self.threads
            .lock()
            .unwrap()
            .get_mut(thread)
            .unwrap()
            .is_archived = true;
    }

    pub fn forget_nonces(&self) {
        self.nonces.lock().unwrap().clear();
    }

    pub fn compose(&self, who: Who, place: Place, thread: Option<&str>, text: &str) -> Said {
        let id = self.snowflake();
        let here = thread.map_or_else(|| channel(place), str::to_owned);
        let mut event = message(
            &id,
            &here,
            author(&user(who), &who.name(), who == Who::Robot),
            &format!("<@{BOT}> {text}"),
        );
        event["mentions"] = json!([author(BOT, "countersign", true)]);
        if place != Place::Direct {
            (event["guild_id"], event["member"]) = (json!(GUILD), self.member(who));
        }
        // Direct messages have no threads.
        let opened = if place == Place::Direct { &here } else { &id };
        Said {
            thread: thread.unwrap_or(opened).to_owned(),
            event,
        }
    }

    /// Takes the mention of the bot out of a message.
    pub fn unmention(&self, said: &mut Said) {
        let content = string(&said.event["content"]).replace(&format!("<@{BOT}> "), "");
        (said.event["content"], said.event["mentions"]) = (json!(content), json!([]));
    }

    /// Opens a thread from a person's message, as their client would.
    pub fn open_thread(&self, place: Place, message: &str) {
        let thread = Thread {
            parent: channel(place),
            is_archived: false,
            is_private: false,
        };
        self.threads
            .lock()
            .unwrap()
            .insert(message.to_owned(), thread);
    }

    /// Opens a thread that only those who are invited can see. It starts from no message.
    pub fn open_private_thread(&self, place: Place, id: &str) {
        self.open_thread(place, id);
        self.threads.lock().unwrap().get_mut(id).unwrap().is_private = true;
    }

    /// Runs a slash command, which takes a question or nothing.
    pub async fn command(&self, who: Who, here: &str, name: &str, question: Option<&str>) -> Ack {
        assert!(
            self.commands
                .lock()
                .unwrap()
                .iter()
                .any(|known| known == name)
        );
        let option = question.map(|text| json!({ "name": "question", "type": 3, "value": text }));
        let data = json!({ "id": "1", "name": name, "type": 1, "options": option.as_slice() });
        self.interact(who, here, 2, data).await
    }

    pub fn deliver(&self, said: &Said) {
        let mut event = said.event.clone();
        // Without the privileged intent, only a message that mentions the bot keeps its text.
        let is_shown =
            event["guild_id"].is_null() || self.has_message_content.load(Ordering::Relaxed);
        if items(&event["mentions"]).is_empty() && !is_shown {
            event["content"] = json!("");
        }
        let mut history = self.history.lock().unwrap();
        let history = history.entry(string(&event["channel_id"])).or_default();
        // Only the gateway adds these two.
        let mut stored = event.clone();
        stored
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "member" && key != "guild_id");
        if history.iter().all(|known| known["id"] != event["id"]) {
            history.push(stored);
        }
        self.dispatch("MESSAGE_CREATE", &event);
    }

    pub fn edit(&self, said: &Said, text: &str) {
        let mut event = said.event.clone();
        event["content"] = json!(format!("<@{BOT}> {text}"));
        event["edited_timestamp"] = json!(jiff::Timestamp::now());
        // It comes again when a link gets its preview.
        self.dispatch("MESSAGE_UPDATE", &event);
        self.dispatch("MESSAGE_UPDATE", &event);
    }

    pub async fn click(&self, who: Who, seen: &Seen, value: &str) -> Ack {
        self.interact(
            who,
            &seen.thread,
            3,
            json!({ "custom_id": value, "component_type": 2 }),
        )
        .await
    }

    pub async fn submit(&self, who: Who, form: &Form, text: &str, note: &str) -> Ack {
        let rows = items(&form.wire["components"]).iter().rev();
        assert!(note.is_empty() || rows.len() == 2, "the form takes no note");
        let fill = |(row, value): (&Value, &str)| {
            let id = &row["components"][0]["custom_id"];
            json!({ "type": 1, "components": [{ "type": 4, "custom_id": id, "value": value }] })
        };
        let rows = Vec::from_iter(rows.zip([text, note]).map(fill));
        self.interact(
            who,
            &form.thread,
            5,
            json!({
                "custom_id": form.wire["custom_id"],
                "components": rows,
            }),
        )
        .await
    }

    async fn interact(&self, who: Who, thread: &str, kind: u8, data: Value) -> Ack {
        let id = self.snowflake();
        let (acknowledge, acknowledged) = oneshot::channel();
        let pending = Pending {
            who,
            thread: thread.to_owned(),
            at: Instant::now(),
            is_form: kind == 5,
            clicked: self.room.messages(thread).into_iter().rfind(|seen| {
                let has_it = seen.buttons.iter().any(|own| data["custom_id"] == own.1);
                has_it && seen.private_to.is_none_or(|reader| reader == who)
            }),
            acknowledge: Some(acknowledge),
        };
        self.interactions
            .lock()
            .unwrap()
            .insert(format!("secret-{id}"), pending);
        let mut event = json!({
            "id": id,
            "application_id": BOT,
            "type": kind,
            "data": data,
            "guild_id": GUILD,
            "channel_id": thread,
            "member": self.member(who),
            "token": format!("secret-{id}"),
            "version": 1,
            "locale": "en-US",
            "entitlements": [],
            "attachment_size_limit": 10 << 20,
            "message": message("1", thread, author(BOT, "countersign", true), ""),
        });
        if thread == channel(Place::Direct) {
            event["user"] = event["member"]["user"].clone();
            event
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "member" && key != "guild_id");
        }
        self.dispatch("INTERACTION_CREATE", &event);
        tokio::time::timeout(Duration::from_secs(3), acknowledged)
            .await
            .map_or(Ack::Missed, |_| Ack::Plain)
    }

    fn member(&self, who: Who) -> Value {
        let roles = if who == Who::Cy && !self.role_is_empty.load(Ordering::Relaxed) {
            vec![ROLE]
        } else {
            vec![]
        };
        json!({
            "user": author(&user(who), &who.name(), false),
            "roles": roles,
            "deaf": false,
            "mute": false,
            "flags": 0,
        })
    }

    fn snowflake(&self) -> String {
        let since_2015 = jiff::Timestamp::now().as_millisecond() as u64 - 1_420_070_400_000;
        ((since_2015 << 22) | (self.counter.fetch_add(1, Ordering::Relaxed) % (1 << 22)))
            .to_string()
    }

    fn channel(&self, id: &str) -> Result<Value, Refusal> {
        let deny = |id: String, kind: u8, bits: u64| {
            json!({
                "id": id,
                "type": kind,
                "allow": "0",
                "deny": bits.to_string(),
            })
        };
        let mut denial = vec![deny(
            GUILD.to_owned(),
            0,
            self.denied_permissions.load(Ordering::Relaxed),
        )];
        for (who, place) in &self.room.state().shut_out {
            if channel(*place) == id {
                denial.push(deny(user(*who), 1, Permissions::VIEW_CHANNEL.bits()));
            }
        }
        let last = self
            .history
            .lock()
            .unwrap()
            .get(id)
            .and_then(|messages| messages.last())
            .map(|last| last["id"].clone());
        match self.threads.lock().unwrap().get(id) {
            Some(thread) => Ok(json!({
                "id": id,
                "type": if thread.is_private { 12 } else { 11 },
                "guild_id": GUILD,
                "parent_id": thread.parent,
                "last_message_id": last,
            })),
            None if id == channel(Place::Direct) => Ok(json!({ "id": id, "type": 1 })),
            None if id.starts_with("20") && id.len() == 3 => Ok(json!({
                "id": id,
                "type": 0,
                "guild_id": GUILD,
                "parent_id": "1",
                "permission_overwrites": denial,
            })),
            None => Err((404, 10_003, "Unknown Channel".to_owned())),
        }
    }

    fn call(
        &self,
        method: &str,
        path: &[&str],
        query: &str,
        body: Value,
        file: Option<(String, Vec<u8>)>,
    ) -> Result<Value, Refusal> {
        let refuse = |status, code, text: &str| Err((status, code, text.to_owned()));
        let read = |body: &Value, id: &str, thread: &str| {
            let (text, buttons) =
                read_message(body, file.is_some()).map_err(|breach| (400, 50_035, breach))?;
            Ok(Seen {
                id: id.to_owned(),
                thread: thread.to_owned(),
                text,
                buttons,
                file: file.clone(),
                private_to: None,
                pings: pinged(body),
                links: regex::regex!(r"https://discord\.com/channels/[\d/]+")
                    .find_iter(&string(&body["content"]))
                    .map(|link| link.as_str().to_owned())
                    .collect(),
                wire: body.clone(),
            })
        };
        match (method, path) {
            ("GET", ["gateway"]) => Ok(json!({ "url": *self.socket_url.lock().unwrap() })),
            ("GET", ["gateway", "bot"]) => Ok(json!({
                "url": *self.socket_url.lock().unwrap(),
                "shards": 1,
                "session_start_limit": self.session_limit(),
            })),
            ("GET", ["applications", "@me"]) => Ok(json!({
                           "id": BOT,
                           "bot_public": false,
            "flags": u64::from(self.has_message_content.load(Ordering::Relaxed)) << 19,
                           "interactions_endpoint_url": *self.interactions_url.lock().unwrap(),
                       })),
            ("GET", ["users", "@me"]) => Ok(author(BOT, "countersign", true)),
            ("GET", ["channels", id]) => self.channel(id),
            ("GET", ["guilds", GUILD]) => Ok(guild()),
            ("POST", ["applications", BOT, "commands"]) => {
                let described = [&body].into_iter().chain(items(&body["options"]));
                if !described
                    .into_iter()
                    .all(|each| (1..=100).contains(&units(&string(&each["description"]))))
                {
                    return refuse(400, 50_035, "a command with a bad description");
                }
                self.commands.lock().unwrap().push(string(&body["name"]));
                Ok(body)
            }
            ("POST", ["channels", id, "typing"]) => {
                self.channel(id)?;
                self.room.state().activity.push((*id).to_owned());
                Ok(json!({}))
            }
            ("GET", ["channels", channel, "messages", id]) => {
                let history = self.history.lock().unwrap();
                let mut messages = history.get(*channel).into_iter().flatten();
                let found = messages.find(|message| message["id"] == *id).cloned();
                found.map_or(refuse(404, 10_008, "Unknown Message"), Ok)
            }
            ("GET", ["guilds", GUILD, "members", BOT]) => Ok(json!({ "roles": [BOT_ROLE] })),
            ("GET", ["guilds", GUILD, "members", id]) => {
                match Who::ALL.into_iter().find(|who| user(*who) == *id) {
                    Some(who) => Ok(self.member(who)),
                    None => refuse(404, 10_007, "Unknown Member"),
                }
            }
            ("GET", ["guilds", GUILD, "threads", "active"]) => {
                let ids: Vec<String> = self.threads.lock().unwrap().keys().cloned().collect();
                Ok(json!({
                    "threads": ids.iter().flat_map(|id| self.channel(id)).collect::<Vec<_>>(),
                }))
            }
            ("GET", ["channels", id, "messages"]) => {
                self.channel(id)?;
                let mut all = self
                    .history
                    .lock()
                    .unwrap()
                    .get(*id)
                    .cloned()
                    .unwrap_or_default();
                all.extend(
                    self.room
                        .messages(id)
                        .iter()
                        .filter(|seen| seen.private_to.is_none())
                        .map(own_message),
                );
                let number = |message: &Value| string(&message["id"]).parse::<u64>().unwrap();
                all.sort_by_key(number);
                if let Some((_, before)) =
                    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "before")
                {
                    all.retain(|message| number(message) < before.parse().unwrap());
                }
                let page: Vec<Value> = match url::form_urlencoded::parse(query.as_bytes())
                    .find(|(key, _)| key == "after")
                {
                    Some((_, after)) => all
                        .into_iter()
                        .filter(|message| number(message) > after.parse().unwrap())
                        .take(100)
                        .collect(),
                    None => all.split_off(all.len().saturating_sub(100)),
                };
                Ok(page.into_iter().rev().collect())
            }
            ("POST", ["channels", parent, "messages", id, "threads"]) => {
                match self.channel(parent)?["type"].as_u64() {
                    _ if !(1..=100).contains(&units(&string(&body["name"]))) => {
                        refuse(400, 50_035, "a bad thread name")
                    }
                    _ if self.denied_permissions.load(Ordering::Relaxed) & (1 << 35) != 0 => {
                        refuse(403, 50_013, "Missing Permissions")
                    }
                    _ if self.channel(id).is_ok() => refuse(
                        400,
                        160_004,
                        "A thread has already been created for this message",
                    ),
                    Some(0) => {
                        self.threads.lock().unwrap().insert(
                            (*id).to_owned(),
                            Thread {
                                parent: (*parent).to_owned(),
                                is_archived: false,
                                is_private: false,
                            },
                        );
                        self.channel(id)
                    }
                    _ => refuse(400, 50_024, "Cannot execute action on this channel type"),
                }
            }
            ("POST", ["channels", id, "messages"]) => {
                self.channel(id)?;
                let seen = read(&body, &self.snowflake(), id)?;
                let nonce = string(&body["nonce"]);
                if nonce.len() > 25
                    || file
                        .as_ref()
                        .is_some_and(|(_, bytes)| bytes.len() > 10 << 20)
                {
                    return refuse(400, 50_035, "a nonce or a file that is too long");
                }
                let mut posted = own_message(&seen);
                if body["enforce_nonce"] == true {
                    let earlier = self
                        .nonces
                        .lock()
                        .unwrap()
                        .entry(nonce)
                        .or_insert(posted.clone())
                        .clone();
                    if earlier != posted {
                        return Ok(earlier);
                    }
                }
                self.threads
                    .lock()
                    .unwrap()
                    .entry((*id).to_owned())
                    .and_modify(|thread| thread.is_archived = false);
                self.room.add(seen);
                posted["guild_id"] = json!(GUILD);
                self.dispatch("MESSAGE_CREATE", &posted);
                Ok(posted)
            }
            ("PATCH", ["channels", thread, "messages", id]) => match read(&body, id, thread)? {
                _ if self
                    .threads
                    .lock()
                    .unwrap()
                    .get(*thread)
                    .is_some_and(|thread| thread.is_archived) =>
                {
                    refuse(400, 50_083, "Thread is archived")
                }
                // An edit that leaves the components out keeps the old ones.
                _ if !body["components"].is_array() => {
                    refuse(400, 50_035, "an edit that keeps the buttons")
                }
                seen if self.room.edit(seen.clone()) => Ok(own_message(&seen)),
                _ => refuse(404, 10_008, "Unknown Message"),
            },
            ("DELETE", ["channels", thread, "messages", id]) => {
                match self.room.delete(thread, id) {
                    true => Ok(Value::Null),
                    false => refuse(404, 10_008, "Unknown Message"),
                }
            }
            ("POST", ["interactions", _, token, "callback"] | ["webhooks", BOT, token]) => {
                let mut interactions = self.interactions.lock().unwrap();
                let pending = interactions.get_mut(*token).unwrap();
                let is_callback = path[0] == "interactions";
                let data = if is_callback { &body["data"] } else { &body };
                match (is_callback, &pending.acknowledge, body["type"].as_u64()) {
                    (true, None, _) => {
                        return refuse(400, 40_060, "Interaction has already been acknowledged");
                    }
                    (true, ..) if pending.at.elapsed() > Duration::from_secs(3) => {
                        return refuse(404, 10_062, "Unknown interaction");
                    }
                    (false, Some(_), _) => return refuse(404, 10_015, "Unknown Webhook"),
                    (true, _, Some(5 | 6)) => {}
                    (true, _, Some(7)) => {
                        let Some(old) = pending.clicked.clone() else {
                            return refuse(400, 50_035, "no message to update");
                        };
                        let private_to = old.private_to;
                        self.room.edit(Seen {
                            private_to,
                            ..read(data, &old.id, &old.thread)?
                        });
                    }
                    (true, _, Some(9)) => {
                        let input = &items(&data["components"]).last().unwrap()["components"][0];
                        let fits = [
                            (&data["title"], 45),
                            (&data["custom_id"], 100),
                            (&input["label"], 45),
                            (&input["value"], 4000),
                        ];
                        if pending.is_form
                            || fits.iter().any(|(text, most)| units(&string(text)) > *most)
                        {
                            return refuse(400, 50_035, "a modal past its limits");
                        }
                        self.room.state().forms.push(Form {
                            thread: pending.thread.clone(),
                            text: string(&input["value"]),
                            wire: data.clone(),
                        });
                    }
                    _ => {
                        let private_to =
                            (data["flags"].as_u64().unwrap_or(0) & 64 != 0).then_some(pending.who);
                        self.room.add(Seen {
                            private_to,
                            ..read(data, &self.snowflake(), &pending.thread)?
                        });
                    }
                }
                pending
                    .acknowledge
                    .take()
                    .map(|acknowledge| acknowledge.send(()));
                Ok(json!({}))
            }
            _ => refuse(
                400,
                50_035,
                &format!("no route {method} {}", path.join("/")),
            ),
        }
    }
}

impl Session {
    fn dispatch(&mut self, kind: &str, data: Value) {
        let event = json!({ "op": 0, "s": self.events.len() + 1, "t": kind, "d": data });
        drop(self.socket.send(Order::Send(event.clone())));
        self.events.push(event);
    }
}

fn guild() -> Value {
    let of_everyone =
        Permissions::VIEW_CHANNEL | Permissions::SEND_MESSAGES | Permissions::READ_MESSAGE_HISTORY;
    let role = |id: &str, permissions: u64, tags: Value| {
        json!({
            "id": id,
            "name": "role",
            "color": 0,
            "colors": { "primary_color": 0 },
            "hoist": false,
            "managed": false,
            "mentionable": true,
            "permissions": permissions.to_string(),
            "position": 0,
            "flags": 0,
            "tags": tags,
        })
    };
    json!({
        "id": GUILD,
        "name": "Team",
        "owner_id": "199",
        "verification_level": 0,
        "default_message_notifications": 0,
        "explicit_content_filter": 0,
        "roles": [
            role(GUILD, of_everyone.bits(), json!({})),
            role(ROLE, 0, json!({})),
            role(BOT_ROLE, countersign::internals::frontend::discord::PERMISSIONS.bits(), json!({ "bot_id": BOT })),
        ],
        "emojis": [],
        "features": [],
        "mfa_level": 0,
        "system_channel_flags": 0,
        "premium_tier": 0,
        "preferred_locale": "en-US",
        "nsfw_level": 0,
        "stickers": [],
        "premium_progress_bar_enabled": false,
        "joined_at": "2026-01-01T00:00:00Z",
        "large": false,
        "member_count": 5,
        "voice_states": [],
        "members": [],
        "channels": [],
        "threads": [],
        "presences": [],
        "stage_instances": [],
        "guild_scheduled_events": [],
    })
}

/// Checks a message against Discord's limits, and returns its text as a client shows it, and its
/// buttons.
pub fn read_message(
    body: &Value,
    has_file: bool,
) -> Result<(String, Vec<(String, String)>), String> {
    let content = string(&body["content"]);
    let rows = items(&body["components"]);
    let mentions = &body["allowed_mentions"];
    let buttons: Vec<_> = rows
        .iter()
        .flat_map(|row| items(&row["components"]))
        .map(|button| (string(&button["label"]), string(&button["custom_id"])))
        .collect();
    let is_good = |(label, id): &(String, String)| {
        units(label) <= 80
            && (1..=100).contains(&units(id))
            && buttons.iter().filter(|other| other.1 == *id).count() == 1
    };
    let rules = [
        (units(&content) <= 2000, "content above 2000"),
        (has_file || !content.trim().is_empty(), "an empty message"),
        (
            mentions["parse"] == json!([]),
            "a message that could ping anyone",
        ),
        (
            body["flags"].as_u64().unwrap_or(0) & 4 != 0,
            "a message that could unfurl",
        ),
        (
            rows.len() <= 5
                && rows
                    .iter()
                    .all(|row| (1..=5).contains(&items(&row["components"]).len()))
                && buttons.iter().all(is_good),
            "bad buttons",
        ),
    ];
    if let Some((_, breach)) = rules.iter().find(|(holds, _)| !holds) {
        return Err(format!("{breach}: {content}"));
    }
    let mut shown = Vec::new();
    let mut in_fence = false;
    for line in content.split('\n') {
        match (in_fence, line.contains("```")) {
            (false, true) if line.starts_with("```") => in_fence = true,
            (true, true) if line == "```" => in_fence = false,
            (true, true) => return Err(format!("a fence broken by its own text: {line}")),
            (true, false) => shown.push(line.replace('\u{200B}', "")),
            (false, _) => shown.push(unescape(line.strip_prefix("-# ").unwrap_or(line))?),
        }
    }
    if in_fence {
        Err("an unclosed fence".to_owned())
    } else {
        Ok((shown.join("\n"), buttons))
    }
}

/// Those who are both mentioned and allowed to be.
fn pinged(body: &Value) -> Vec<String> {
    let content = string(&body["content"]);
    let allowed = &body["allowed_mentions"];
    let users = items(&allowed["users"])
        .iter()
        .map(|id| format!("<@{}>", string(id)));
    let roles = items(&allowed["roles"])
        .iter()
        .map(|id| format!("<@&{}>", string(id)));
    let tags = users.chain(roles).filter(|tag| content.contains(tag));
    tags.map(|tag| shown_tag(&tag).unwrap_or(tag)).collect()
}

/// What a client shows for a tag that names something real, or for a link to a message.
fn shown_tag(tag: &str) -> Option<String> {
    if let Some(seconds) = tag.strip_prefix("<t:") {
        return Some(local_time(seconds.strip_suffix(":f>")?.parse().ok()?));
    }
    match tag {
        _ if tag == format!("<@&{ROLE}>") => Some("group".to_owned()),
        _ if let Some(rest) = tag.strip_prefix("<#20") => Some(format!("#{}", &rest[..1])),
        _ if tag.starts_with(&format!(" https://discord.com/channels/{GUILD}/")) => {
            Some(String::new())
        }
        _ => Who::ALL
            .into_iter()
            .find(|who| tag == format!("<@{}>", user(*who)))
            .map(Who::name),
    }
}

/// The bot's own markup is bold at the start of a line, tags and links to messages. Any other is
/// text that escaped its escaping.
fn unescape(line: &str) -> Result<String, String> {
    let tags = regex::regex!(r"\\.|<(?:@&?|#|t:)[\d:f]+>| https://discord\.com/channels/[\d/]+");
    let line = tags.replace_all(line, |found: &regex::Captures<'_>| {
        shown_tag(&found[0]).unwrap_or(found[0].to_owned())
    });
    let has_bold = line.starts_with("**") || line.starts_with("Result: **");
    let mut shown = String::new();
    let mut live = String::new();
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => (shown.extend(letters.next()), live.push('\\')).0,
            '*' if has_bold => {}
            _ => (shown.push(letter), live.push(letter)).0,
        }
    }
    let is_live = ["<@", "<#", "://", "`", "*", "||", "~~", "__", "["]
        .iter()
        .any(|markup| live.contains(markup))
        || live.starts_with(['#', '>']);
    if is_live {
        Err(format!("live markup: {line}"))
    } else {
        Ok(shown)
    }
}

async fn api(State(discord): State<Arc<Discord>>, request: Request) -> Response {
    let headers = request.headers().clone();
    let header = |name: &str| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
            .to_owned()
    };
    let method = request.method().to_string();
    let uri = request.uri().clone();
    let token = header("authorization");
    let agent = header("user-agent");
    if let Some(number) = uri.path().strip_prefix("/attachments/") {
        return discord
            .room
            .download(number.parse().unwrap())
            .into_response();
    }
    let mut body = Value::Null;
    let mut file = None;
    if header("content-type").starts_with("multipart/") {
        let mut parts = Multipart::from_request(request, &()).await.unwrap();
        while let Ok(Some(part)) = parts.next_field().await {
            match (
                part.name().unwrap().to_owned().as_str(),
                part.file_name().map(str::to_owned),
                part.bytes().await,
            ) {
                ("payload_json", _, Ok(json)) => body = serde_json::from_slice(&json).unwrap(),
                ("files[0]", Some(name), Ok(bytes)) => file = Some((name, bytes.to_vec())),
                _ => return StatusCode::BAD_REQUEST.into_response(),
            }
        }
    } else {
        let Ok(bytes) = axum::body::to_bytes(request.into_body(), usize::MAX).await else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        body = serde_json::from_slice(&bytes).unwrap_or_default();
    }
    let path: Vec<&str> = uri
        .path()
        .trim_start_matches("/api/v10/")
        .split('/')
        .collect();
    let call = match (method.as_str(), &path[..]) {
        ("POST", ["channels", _, "messages"]) => Some(if file.is_some() {
            Call::Upload
        } else {
            Call::Post
        }),
        ("PATCH", _) => Some(Call::Edit),
        ("GET", ["gateway", "bot"]) => Some(Call::Lookup),
        ("GET", ["channels", _, "messages"])
            if uri.query().unwrap_or_default().starts_with("limit") =>
        {
            Some(Call::History)
        }
        _ => None,
    };
    let query = uri.query().unwrap_or_default();
    let failure = (502, 0, "Bad Gateway".to_owned());
    let outcome = match call.and_then(|call| discord.room.fault(call)) {
        _ if token != format!("Bot {TOKEN}") => Err((401, 0, "401: Unauthorized".to_owned())),
        _ if !agent.starts_with("DiscordBot (") => {
            Err((403, 40_333, "internal network error".to_owned()))
        }
        Some(Fault::RateLimit) => {
            return (
                StatusCode::TOO_MANY_REQUESTS,
                Json(json!({ "retry_after": 0.3, "global": false })),
            )
                .into_response();
        }
        Some(Fault::Error) => Err(failure),
        Some(Fault::Refuse) => Err((403, 50_013, "Missing Permissions".to_owned())),
        Some(Fault::StoredButError) => discord
            .call(&method, &path, query, body, file)
            .and(Err(failure)),
        None => discord.call(&method, &path, query, body, file),
    };
    outcome
        .map(|reply| Json(reply).into_response())
        .unwrap_or_else(|(status, code, message)| {
            if code == 50_035 {
                discord.room.breach(message.clone());
            }
            (
                StatusCode::from_u16(status).unwrap(),
                Json(json!({ "code": code, "message": message })),
            )
                .into_response()
        })
}
