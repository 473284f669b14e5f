//! A stand-in for Slack's Socket Mode and Web API.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::room::{Ack, Call, Fault, Form, Place, Room, Said, Seen, Who, local_time};
use super::{items, string, units};

pub const BOT_TOKEN: &str = "xoxb-stand-in-secret";
pub const APP_TOKEN: &str = "xapp-stand-in-secret";
pub const GROUP: &str = "S1";

#[derive(Default)]
pub struct Slack {
    pub room: Room,
    pub port: OnceLock<u16>,
    pub socket_port: OnceLock<u16>,
    pub socket_url: Mutex<String>,
    pub missing_scopes: Mutex<Vec<&'static str>>,
    pub group_is_empty: AtomicBool,
    pub opened: AtomicU64,
    /// The error that each of a method's next calls is answered with.
    pub errors: Mutex<Vec<(&'static str, &'static str)>>,
    /// The types of block that it refuses, whatever they hold.
    pub refused_blocks: Mutex<Vec<&'static str>>,
    pub is_socket_mode_off: AtomicBool,
    /// Who belongs to the organisation, but only to another of its workspaces.
    pub in_another_workspace: Mutex<Vec<Who>>,
    /// A channel that takes no post or edit for now.
    pub rate_limited: Mutex<Option<Place>>,
    /// What a new socket says in place of the greeting.
    pub first_frame: Mutex<Option<Value>>,
    counter: AtomicU64,
    sockets: Mutex<Vec<mpsc::UnboundedSender<Order>>>,
    acks: Mutex<HashMap<String, oneshot::Sender<Value>>>,
    /// Each trigger's thread and time.
    triggers: Mutex<HashMap<String, (String, Instant)>>,
    /// The channel of each thread, and the thread of each of the bot's messages.
    channels: Mutex<HashMap<String, String>>,
    parents: Mutex<HashMap<String, String>>,
    uploads: Mutex<HashMap<String, Upload>>,
    /// People's messages, by thread.
    history: Mutex<HashMap<String, Vec<Value>>>,
}

struct Upload {
    name: String,
    length: usize,
    alt_txt: String,
    bytes: Option<Vec<u8>>,
}

enum Order {
    Send(Value),
    Close,
    /// Stays open, and neither reads nor answers.
    FallSilent,
}

pub fn user(who: Who) -> String {
    format!("U{}", who as u8)
}

pub fn channel(place: Place) -> String {
    format!(
        "{}{}",
        if place == Place::Direct { "D" } else { "C" },
        place as u8
    )
}

impl Slack {
    pub async fn start() -> Arc<Self> {
        let slack = Arc::new(Self::default());
        let routes = Router::new()
            .route("/api/{method}", post(api))
            .route("/upload/{id}", post(upload))
            .route("/actions/{thread}/{ts}", post(respond))
            .route("/files/{hex}", get(download))
            .with_state(slack.clone());
        slack.port.set(super::serve(routes).await).unwrap();
        let accepting = slack.clone();
        let port = super::accept(move |stream| accepting.clone().socket(stream)).await;
        slack.socket_port.set(port).unwrap();
        *slack.socket_url.lock().unwrap() =
            format!("ws://127.0.0.1:{port}/link?ticket=secret-ticket");
        slack
    }

    pub fn connections(&self) -> usize {
        let mut sockets = self.sockets.lock().unwrap();
        sockets.retain(|socket| !socket.is_closed());
        sockets.len()
    }

    async fn socket(self: Arc<Self>, stream: tokio::net::TcpStream) {
        let Ok(mut socket) = tokio_tungstenite::accept_async(stream).await else {
            return;
        };
        let (orders, mut ordered) = mpsc::unbounded_channel();
        if self.connections() >= 10 {
            return self.room.breach("an eleventh socket");
        }
        let hello = json!({
            "type": "hello",
            "num_connections": self.connections() + 1,
            "connection_info": { "app_id": "A1" },
        });
        drop(orders.send(Order::Send(
            self.first_frame.lock().unwrap().clone().unwrap_or(hello),
        )));
        self.sockets.lock().unwrap().push(orders);
        self.opened.fetch_add(1, Ordering::Relaxed);
        loop {
            tokio::select! {
                order = ordered.recv() => match order {
                    Some(Order::Send(frame)) => drop(socket.send(Frame::text(frame.to_string())).await),
                    Some(Order::FallSilent) => {
                        ordered.close();
                        return tokio::time::sleep(Duration::from_secs(120)).await;
                    }
                    Some(Order::Close) | None => return,
                },
                frame = socket.next() => match frame {
                    Some(Ok(Frame::Text(ack))) => {
                        let ack: Value = serde_json::from_str(&ack).unwrap();
                        if let Some(waiting) = self.acks.lock().unwrap().remove(&string(&ack["envelope_id"])) {
                            drop(waiting.send(ack["payload"].clone()));
                        }
                    }
                    Some(Ok(_)) => {}
                    _ => return,
                },
            }
        }
    }

    /// Warns each socket, and closes it a moment later.
    pub fn refresh(&self) {
        for socket in self.sockets.lock().unwrap().clone() {
            drop(socket.send(Order::Send(
                json!({ "type": "disconnect", "reason": "warning" }),
            )));
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(500)).await;
                drop(socket.send(Order::Send(
                    json!({ "type": "disconnect", "reason": "refresh_requested" }),
                )));
                drop(socket.send(Order::Close));
            });
        }
    }

    pub fn silence_one(&self) {
        self.connections();
        self.sockets
            .lock()
            .unwrap()
            .pop()
            .inspect(|socket| drop(socket.send(Order::FallSilent)));
    }

    /// Sends to any one socket, and allows three seconds for the acknowledgement.
    async fn envelope(&self, kind: &str, payload: &Value) -> Option<Value> {
        let id = format!("envelope-{}", self.next());
        let (waiting, acknowledged) = oneshot::channel();
        self.acks.lock().unwrap().insert(id.clone(), waiting);
        self.send(kind, payload, &id);
        tokio::time::timeout(Duration::from_secs(3), acknowledged)
            .await
            .ok()?
            .ok()
    }

    fn send(&self, kind: &str, payload: &Value, id: &str) {
        self.connections();
        if let Some(socket) = fastrand::choice(self.sockets.lock().unwrap().iter()) {
            drop(socket.send(Order::Send(json!({
                "envelope_id": id,
                "type": kind,
                "payload": payload,
                "accepts_response_payload": kind == "interactive",
            }))));
        }
    }

    /// A mention as Slack's client would send it: escaped, and with bare domains made into links.
    pub fn compose(&self, who: Who, place: Place, thread: Option<&str>, text: &str) -> Said {
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        let linked = |word: &str| {
            if word.ends_with(".id") || word.ends_with(".name") {
                format!("<http://{word}|{word}>")
            } else {
                word.to_owned()
            }
        };
        let text = text.split(' ').map(linked).collect::<Vec<_>>().join(" ");
        let ts = self.ts();
        let mut event = json!({
            "type": "app_mention",
            "user": user(who),
            "text": format!("<@UBOT> {text}"),
            "ts": ts,
            "channel": channel(place),
            "team": "T1",
        });
        if let Some(thread) = thread {
            event["thread_ts"] = json!(thread);
        }
        if who == Who::Robot {
            event["bot_id"] = json!("B5");
        }
        if place == Place::Direct {
            (event["type"], event["channel_type"]) = (json!("message"), json!("im"));
        }
        let thread = thread.unwrap_or(&ts).to_owned();
        self.channels
            .lock()
            .unwrap()
            .insert(thread.clone(), channel(place));
        let event = json!({
            "type": "event_callback",
            "team_id": "T1",
            "event": event,
            "is_ext_shared_channel": place == Place::Shared,
        });
        Said { thread, event }
    }

    /// Takes over a thread, or a channel, from an earlier stand-in.
    pub fn restore(&self, place: Place, thread: &str, messages: &[Seen]) {
        // No later message gets the id of an earlier one.
        self.counter.fetch_max(100_000, Ordering::Relaxed);
        if thread != channel(place) {
            let mut channels = self.channels.lock().unwrap();
            channels.insert(thread.to_owned(), channel(place));
        }
        for seen in messages {
            let mut parents = self.parents.lock().unwrap();
            parents.insert(seen.id.clone(), thread.to_owned());
            self.room.add(seen.clone());
        }
    }

    /// Takes the mention of the bot out of a message.
    pub fn unmention(&self, said: &mut Said) {
        let event = &mut said.event["event"];
        event["text"] = json!(string(&event["text"]).replace("<@UBOT> ", ""));
        if event["type"] != "message" {
            (event["type"], event["channel_type"]) = (json!("message"), json!("channel"));
        }
    }

    /// Puts a message in its thread, and tells the bot nothing.
    pub fn store(&self, said: &Said) {
        let message = &said.event["event"];
        let mut history = self.history.lock().unwrap();
        let thread = history.entry(said.thread.clone()).or_default();
        if thread.iter().all(|known| known["ts"] != message["ts"]) {
            thread.push(message.clone());
        }
    }

    /// Sends this one event, and waits for its acknowledgement.
    pub async fn deliver_alone(&self, event: &Value) {
        assert!(self.envelope("events_api", event).await.is_some());
    }

    /// Returns whether the event was acknowledged, at once or on one of three redeliveries.
    pub async fn deliver(&self, said: &Said) -> bool {
        let message = &said.event["event"];
        self.store(said);
        if self.missing_scopes.lock().unwrap().contains(&"im:history")
            && message["type"] == "message"
        {
            return true;
        }
        if message["type"] == "app_mention" && message["edited"].is_null() {
            // An app that hears every message gets a mention as one of those, too.
            let mut twin = said.event.clone();
            twin["event"]["type"] = json!("message");
            twin["event"]["channel_type"] = json!("channel");
            self.send("events_api", &twin, &format!("envelope-{}", self.next()));
        }
        for _ in 0..4 {
            let mut payload = said.event.clone();
            payload["event_id"] = json!(format!("Ev{}", self.next()));
            if self.envelope("events_api", &payload).await.is_some() {
                return true;
            }
        }
        false
    }

    pub async fn edit(&self, said: &Said, text: &str) {
        let mut edited = said.clone();
        edited.event["event"]["text"] = json!(format!("<@UBOT> {text}"));
        edited.event["event"]["edited"] =
            json!({ "user": "U1", "ts": format!("{}.000000", jiff::Timestamp::now().as_second()) });
        // Any event may come twice.
        assert!(self.deliver(&edited).await && self.deliver(&edited).await);
    }

    pub async fn click(&self, who: Who, seen: &Seen, value: &str) -> Ack {
        let trigger = format!("trigger-{}", self.next());
        let in_thread = self.channels.lock().unwrap().get(&seen.thread).cloned();
        let thread_ts = in_thread.as_ref().map(|_| &seen.thread);
        let channel = in_thread.clone().unwrap_or(seen.thread.clone());
        self.triggers
            .lock()
            .unwrap()
            .insert(trigger.clone(), (seen.thread.clone(), Instant::now()));
        let payload = json!({
            "type": "block_actions",
            "user": { "id": user(who), "team_id": "T1" },
            "team": { "id": "T1" },
            "channel": { "id": channel },
            "trigger_id": trigger,
            "response_url": format!("http://127.0.0.1:{}/actions/{}/{}", self.port.get().unwrap(), seen.thread, seen.id),
            "container": {
                "type": "message",
                "message_ts": seen.id,
                "thread_ts": thread_ts,
                "channel_id": channel,
                "is_ephemeral": seen.private_to.is_some(),
            },
            "actions": [{ "type": "button", "action_id": value.split(':').next(), "value": value }],
        });
        self.envelope("interactive", &payload)
            .await
            .map_or(Ack::Missed, |_| Ack::Plain)
    }

    pub async fn submit(&self, who: Who, form: &Form, text: &str, note: &str) -> Ack {
        let mut view = form.wire.clone();
        // For a form with check boxes, the text is their values, a semicolon, and the last field's.
        let (input, boxes) = items(&form.wire["blocks"]).split_last().unwrap();
        let is_a_note = |block: &&Value| block["element"]["type"] == "plain_text_input";
        let inputs = boxes.iter().filter(|block| block["type"] == "input");
        let (notes, boxes): (Vec<_>, Vec<_>) = inputs.partition(is_a_note);
        assert!(
            note.is_empty() || !notes.is_empty(),
            "the form takes no note"
        );
        let (ticked, text) = text
            .split_once(';')
            .filter(|_| !boxes.is_empty())
            .unwrap_or(("", text));
        let field = |block: &Value| {
            (
                string(&block["block_id"]),
                string(&block["element"]["action_id"]),
            )
        };
        for (block, action) in notes.into_iter().map(field) {
            let value = Some(note).filter(|own| !own.is_empty());
            view["state"]["values"][block][action] =
                json!({ "type": "plain_text_input", "value": value });
        }
        for block in boxes {
            let options = items(&block["element"]["options"]).iter();
            let selected =
                options.filter(|option| ticked.split(' ').any(|value| option["value"] == value));
            let (block, action) = field(block);
            view["state"]["values"][block][action] =
                json!({ "type": "checkboxes", "selected_options": Vec::from_iter(selected) });
        }
        let (block, action) = field(input);
        let value = Some(text).filter(|own| !own.is_empty() || input["optional"] != true);
        view["state"]["values"][block][action] =
            json!({ "type": "plain_text_input", "value": value });
        let payload = json!({
            "type": "view_submission",
            "user": { "id": user(who), "team_id": "T1" },
            "team": { "id": "T1" },
            "view": view,
        });
        match self.envelope("interactive", &payload).await {
            None => Ack::Missed,
            Some(reply) if reply["response_action"] == "errors" => {
                Ack::FormError(string(&reply["errors"][string(&input["block_id"])]))
            }
            Some(_) => Ack::Plain,
        }
    }

    fn next(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    fn ts(&self) -> String {
        format!("1790000000.{:06}", self.next())
    }

    fn call(
        self: &Arc<Self>,
        method: &str,
        form: &HashMap<String, String>,
    ) -> Result<Value, String> {
        let argument = |name: &str| {
            form.get(name)
                .cloned()
                .ok_or_else(|| format!("invalid_arguments: {method} needs {name}"))
        };
        Ok(match method {
            "auth.test" => {
                json!({ "user_id": "UBOT", "bot_id": "B1", "team_id": "T1", "enterprise_id": "E1", "user": "countersign" })
            }
            "apps.connections.open" => {
                let warning = self
                    .is_socket_mode_off
                    .load(Ordering::Relaxed)
                    .then_some("[WARN] Socket Mode is not turned on.");
                json!({
                    "url": *self.socket_url.lock().unwrap(),
                    "response_metadata": { "messages": warning.as_slice() },
                })
            }
            "users.info" if argument("user")? == "UBOT" => {
                json!({
                    "user": {
                        "id": "UBOT",
                        "team_id": "T1",
                        "is_bot": true,
                        "profile": { "api_app_id": "A1" },
                    },
                })
            }
            "users.info" => {
                let who = Who::ALL
                    .into_iter()
                    .find(|who| Some(&user(*who)) == form.get("user"))
                    .ok_or("user_not_found")?;
                let is_elsewhere = self.in_another_workspace.lock().unwrap().contains(&who);
                let team = if is_elsewhere { "T2" } else { "T1" };
                json!({
                    "user": {
                        "id": user(who),
                        "team_id": team,
                        "enterprise_user": { "enterprise_id": "E1", "teams": [team] },
                        "name": who.name(),
                        "tz": if who == Who::Cy { "Australia/Sydney" } else { "UTC" },
                        "is_restricted": who == Who::Guest,
                        "is_bot": who == Who::Robot,
                    },
                })
            }
            "conversations.info" => {
                let id = Some(argument("channel")?)
                    .filter(|id| id.len() == 2)
                    .ok_or("channel_not_found")?;
                if id.starts_with('D') {
                    return Err("missing_scope".to_owned());
                }
                let is_private = self
                    .room
                    .state()
                    .shut_out
                    .iter()
                    .any(|(_, place)| channel(*place) == id);
                json!({
                    "channel": {
                        "id": id,
                        "is_private": is_private,
                        "is_member": id != channel(Place::Unlisted),
                        "is_ext_shared": id == channel(Place::Shared),
                    },
                })
            }
            "conversations.members" => {
                let id = argument("channel")?;
                let shut_out = self.room.state().shut_out.clone();
                let elsewhere = self.in_another_workspace.lock().unwrap().clone();
                let is_member = |who: &Who| {
                    // This one channel is shared between the workspaces.
                    (!elsewhere.contains(who) || id == channel(Place::AlsoListed))
                        && !shut_out
                            .iter()
                            .any(|(own, place)| own == who && channel(*place) == id)
                };
                let members = Who::ALL
                    .into_iter()
                    .filter(is_member)
                    .map(|who| json!(user(who)));
                page("members", members.collect(), form)
            }
            "chat.getPermalink" => {
                let ts = argument("message_ts")?.replace('.', "");
                json!({
                    "permalink": format!("https://team.slack.com/archives/{}/p{ts}", argument("channel")?),
                })
            }
            "assistant.threads.setStatus" => {
                argument("channel_id")?;
                if !argument("status")?.is_empty() {
                    self.room.state().activity.push(argument("thread_ts")?);
                }
                json!({})
            }
            "usergroups.users.list" if argument("usergroup")? != GROUP => {
                return Err("no_such_subteam".to_owned());
            }
            "usergroups.users.list" => {
                json!({
                    "users": if self.group_is_empty.load(Ordering::Relaxed) { vec![] } else { vec![user(Who::Cy)] },
                })
            }
            "chat.postMessage" | "chat.postEphemeral" => {
                let mut seen = self.read_message(
                    form,
                    self.ts(),
                    argument("thread_ts").or(argument("channel"))?,
                )?;
                if method == "chat.postEphemeral" {
                    seen.pings.clear();
                    seen.private_to = Some(
                        Who::ALL
                            .into_iter()
                            .find(|who| Some(&user(*who)) == form.get("user"))
                            .ok_or("user_not_in_channel")?,
                    );
                } else if argument("unfurl_links")? != "false"
                    || argument("unfurl_media")? != "false"
                {
                    self.room.breach("a post that may unfurl");
                }
                if !form.contains_key("thread_ts") {
                    // Any message in a channel can start a thread.
                    self.channels
                        .lock()
                        .unwrap()
                        .insert(seen.id.clone(), seen.thread.clone());
                }
                self.parents
                    .lock()
                    .unwrap()
                    .insert(seen.id.clone(), seen.thread.clone());
                let reply = json!({ "ts": seen.id });
                self.room.add(seen);
                reply
            }
            "chat.delete" => {
                argument("channel")?;
                let id = argument("ts")?;
                let thread = self.parents.lock().unwrap().get(&id).cloned();
                if !thread.is_some_and(|thread| self.room.delete(&thread, &id)) {
                    return Err("message_not_found".to_owned());
                }
                json!({})
            }
            "chat.update" => {
                let thread = self
                    .parents
                    .lock()
                    .unwrap()
                    .get(&argument("ts")?)
                    .cloned()
                    .ok_or("message_not_found")?;
                let mut seen = self.read_message(form, argument("ts")?, thread)?;
                let old = self
                    .room
                    .messages(&seen.thread)
                    .into_iter()
                    .find(|old| old.id == seen.id)
                    .ok_or("message_not_found")?;
                seen.wire["metadata"] = old.wire["metadata"].clone();
                self.room.edit(seen);
                json!({})
            }
            "conversations.replies" | "conversations.history" => {
                let place = argument(if method == "conversations.replies" {
                    "ts"
                } else {
                    "channel"
                })?;
                let with_metadata = form
                    .get("include_all_metadata")
                    .is_some_and(|all| all == "true");
                let message = |seen: &Seen| {
                    let files: Vec<Value> = seen
                        .file
                        .iter()
                        .map(|(name, _)| json!({ "name": name }))
                        .collect();
                    json!({
                        "ts": seen.id,
                        "user": "UBOT",
                        "bot_id": "B1",
                        "text": seen.wire["text"],
                        "files": files,
                        "metadata": if with_metadata { &seen.wire["metadata"] } else { &Value::Null },
                    })
                };
                let own = self.room.messages(&place);
                let own = own.iter().filter(|seen| seen.private_to.is_none());
                let mut all = self
                    .history
                    .lock()
                    .unwrap()
                    .get(&place)
                    .cloned()
                    .unwrap_or_default();
                all.extend(own.map(message));
                let is_inclusive = form.get("inclusive").is_some_and(|own| own == "true");
                let precedes = |a: &str, b: &str| a < b || (is_inclusive && a == b);
                all.retain(|each| {
                    let ts = string(&each["ts"]);
                    let is_root = ts == place;
                    form.get("latest").is_none_or(|last| precedes(&ts, last))
                        && (is_root
                            || method == "conversations.history"
                            || form.get("oldest").is_none_or(|first| precedes(first, &ts)))
                });
                all.sort_by_key(|each| string(&each["ts"]));
                if method == "conversations.history" {
                    all.reverse();
                }
                page("messages", all, form)
            }
            "views.open" => {
                let (thread, at) = self
                    .triggers
                    .lock()
                    .unwrap()
                    .remove(&argument("trigger_id")?)
                    .ok_or("exchanged_trigger_id")?;
                let view: Value = serde_json::from_str(&argument("view")?).unwrap();
                let input = &items(&view["blocks"]).last().unwrap()["element"];
                let length = |value: &Value| units(&string(value));
                if at.elapsed() > Duration::from_secs(3) {
                    return Err("expired_trigger_id".to_owned());
                }
                for block in items(&view["blocks"]) {
                    let options = items(&block["element"]["options"]);
                    let is_short = |option: &Value| {
                        length(&option["text"]["text"]) <= 150
                            && length(&option["value"]) <= 150
                            && length(&option["description"]["text"]) <= 75
                    };
                    let are_offered = |ticked: &Value| {
                        let ticked = items(ticked);
                        !ticked.is_empty() && ticked.iter().all(|own| options.contains(own))
                    };
                    require(
                        options.len() <= 10
                            && options.iter().all(is_short)
                            && block["element"]
                                .get("initial_options")
                                .is_none_or(are_offered),
                        "bad check boxes",
                    )?;
                }
                let fits = (1..=24).contains(&length(&view["title"]["text"]))
                    && length(&view["callback_id"]) <= 255
                    && items(&view["blocks"]).len() <= 100
                    && view["submit"].is_object();
                require(
                    fits && length(&input["initial_value"]) <= 3000
                        && input["max_length"].as_u64() <= Some(3000),
                    "a modal past its limits",
                )?;
                self.room.state().forms.push(Form {
                    thread,
                    text: string(&input["initial_value"]),
                    wire: view,
                });
                json!({})
            }
            "files.getUploadURLExternal" => {
                let id = format!("F{}", self.next());
                let upload = Upload {
                    name: argument("filename")?,
                    alt_txt: argument("alt_txt").unwrap_or_default(),
                    length: argument("length")?.parse().unwrap(),
                    bytes: None,
                };
                require(units(&upload.alt_txt) <= 1000, "too long an alt_txt")?;
                self.uploads.lock().unwrap().insert(id.clone(), upload);
                json!({
                    "file_id": id,
                    "upload_url": format!("http://127.0.0.1:{}/upload/{id}", self.port.get().unwrap()),
                })
            }
            "files.completeUploadExternal" => {
                let id =
                    string(&serde_json::from_str::<Value>(&argument("files")?).unwrap()[0]["id"]);
                let upload = self
                    .uploads
                    .lock()
                    .unwrap()
                    .remove(&id)
                    .ok_or("invalid_arguments: an upload completed twice")?;
                let bytes = upload
                    .bytes
                    .filter(|bytes| bytes.len() == upload.length)
                    .ok_or("invalid_arguments: an upload of the wrong length")?;
                let channel = argument("channel_id")?;
                let slack = self.clone();
                let seen = Seen {
                    id: self.ts(),
                    thread: argument("thread_ts").unwrap_or(channel),
                    file: Some((upload.name, bytes)),
                    wire: json!({ "alt_txt": upload.alt_txt }),
                    ..Seen::default()
                };
                self.room.state().files_on_their_way += 1;
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    slack.room.add(seen);
                    slack.room.state().files_on_their_way -= 1;
                });
                json!({})
            }
            _ => return Err(format!("invalid_arguments: no method {method}")),
        })
    }

    fn read_message(
        &self,
        form: &HashMap<String, String>,
        id: String,
        thread: String,
    ) -> Result<Seen, String> {
        require(
            self.channels.lock().unwrap().get(&thread).or(Some(&thread)) == form.get("channel"),
            "a post outside its thread's channel",
        )?;
        let json = |name: &str| {
            form.get(name)
                .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
        };
        let wire = json!({
            "text": form.get("text"),
            "blocks": json("blocks"),
            "metadata": json("metadata"),
        });
        require(
            !string(&wire["metadata"]["event_type"]).contains('.'),
            "a dot in the metadata's type",
        )?;
        let refused = self.refused_blocks.lock().unwrap();
        if let Some(at) = items(&wire["blocks"])
            .iter()
            .position(|block| refused.iter().any(|kind| block["type"] == *kind))
        {
            return Err(format!(
                "invalid_blocks: [ERROR] unsupported type [json-pointer:/blocks/{at}/type]"
            ));
        }
        let (text, buttons) = if wire["blocks"].is_null() {
            require(
                form.get("mrkdwn").is_some_and(|mrkdwn| mrkdwn == "false"),
                "text that could become markup",
            )?;
            (unescaped(&wire["text"])?, Vec::new())
        } else {
            read_blocks(&wire)?
        };
        let sections = items(&wire["blocks"])
            .iter()
            .flat_map(|block| items(&block["elements"]));
        let elements: Vec<&Value> = sections
            .flat_map(|section| items(&section["elements"]))
            .collect();
        let named = elements
            .iter()
            .filter(|each| each["type"] == "user" || each["type"] == "usergroup");
        let linked = elements.iter().filter(|each| each["type"] == "link");
        Ok(Seen {
            id,
            thread,
            text,
            buttons,
            pings: named.flat_map(|each| shown(each)).collect(),
            links: linked.map(|each| string(&each["url"])).collect(),
            wire,
            ..Seen::default()
        })
    }
}

/// Short pages, as an app outside the Marketplace gets.
fn page(name: &str, all: Vec<Value>, form: &HashMap<String, String>) -> Value {
    let from: usize = form
        .get("cursor")
        .map_or(0, |cursor| cursor.parse().unwrap());
    let cursor = if from + 2 < all.len() {
        (from + 2).to_string()
    } else {
        String::new()
    };
    json!({
        name: all.iter().skip(from).take(2).collect::<Vec<_>>(),
        "response_metadata": { "next_cursor": cursor },
    })
}

/// What a client shows for one element of rich text.
fn shown(element: &Value) -> Result<String, String> {
    let unknown = || format!("invalid_arguments: a bad element {element}");
    Ok(match string(&element["type"]).as_str() {
        "text" | "link" => string(&element["text"]),
        "user" => {
            let is_them = |who: &Who| element["user_id"] == user(*who);
            Who::ALL
                .into_iter()
                .find(is_them)
                .ok_or_else(unknown)?
                .name()
        }
        "usergroup" if string(&element["usergroup_id"]).starts_with('S') => "group".to_owned(),
        "channel" => format!("#{}", &string(&element["channel_id"])[1..]),
        "date" if element["format"].is_string() => {
            local_time(element["timestamp"].as_i64().ok_or_else(unknown)?)
        }
        _ => return Err(unknown()),
    })
}

fn require(holds: bool, breach: &str) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(format!("invalid_arguments: {breach}"))
    }
}

fn unescaped(text: &Value) -> Result<String, String> {
    let text = string(text);
    require(
        !text.contains(['<', '>']),
        "unescaped text, which could ping",
    )?;
    Ok(text
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&"))
}

/// Checks a message against Block Kit's limits, and returns its text and its buttons.
pub fn read_blocks(message: &Value) -> Result<(String, Vec<(String, String)>), String> {
    let blocks = items(&message["blocks"]);
    require(
        (1..=4000).contains(&units(&string(&message["text"])))
            && !unescaped(&message["text"])?.contains("://"),
        "a bad fallback text",
    )?;
    require((1..=50).contains(&blocks.len()), "too many blocks")?;
    require(
        blocks
            .iter()
            .filter(|block| block["type"] == "table")
            .count()
            <= 1,
        "two tables",
    )?;
    let mut lines = Vec::new();
    let mut buttons = Vec::new();
    for block in blocks {
        let elements = items(&block["elements"]);
        match string(&block["type"]).as_str() {
            "rich_text" => {
                let texts: Vec<String> = elements
                    .iter()
                    .flat_map(|section| items(&section["elements"]))
                    .map(shown)
                    .collect::<Result<_, _>>()?;
                require(
                    !texts.is_empty() && texts.iter().all(|text| !text.is_empty()),
                    "empty rich text",
                )?;
                lines.push(texts.concat());
            }
            "context" => {
                require(
                    elements.len() == 1
                        && elements[0]["type"] == "plain_text"
                        && (1..=3000).contains(&units(&string(&elements[0]["text"]))),
                    "a bad context",
                )?;
                lines.push(unescaped(&elements[0]["text"])?);
            }
            "section" => {
                let text = &block["text"];
                require(
                    text["type"] == "plain_text"
                        && (1..=3000).contains(&units(&string(&text["text"]))),
                    "a bad section",
                )?;
                lines.push(unescaped(&text["text"])?.trim_end().to_owned());
            }
            "table" => {
                let rows: Vec<Vec<String>> = items(&block["rows"])
                    .iter()
                    .map(|row| {
                        items(row)
                            .iter()
                            .map(|cell| string(&cell["text"]))
                            .collect()
                    })
                    .collect();
                require(
                    rows.len() <= 100
                        && rows.iter().all(|row| {
                            (1..=20).contains(&row.len()) && row.iter().all(|cell| !cell.is_empty())
                        }),
                    "a bad table",
                )?;
                require(
                    units(&rows.concat().concat()) <= 10_000,
                    "a table that is too long",
                )?;
                lines.extend(rows.iter().map(|row| row.join("  ")));
            }
            "actions" => {
                for button in elements {
                    let label = string(&button["text"]["text"]);
                    let value = string(&button["value"]);
                    let is_unique = elements
                        .iter()
                        .filter(|other| other["action_id"] == button["action_id"])
                        .count()
                        == 1;
                    require(
                        units(&label) <= 75 && units(&value) <= 2000 && is_unique,
                        "a bad button",
                    )?;
                    buttons.push((label, value));
                }
            }
            other => require(false, &format!("a block of type {other}"))?,
        }
    }
    let text = lines.join("\n");
    require(units(&text) <= 13_000, "blocks that are too long")?;
    Ok((text, buttons))
}

async fn api(
    State(slack): State<Arc<Slack>>,
    Path(method): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name: &str| {
        headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let (token, scope, call) = match method.as_str() {
        "apps.connections.open" => (APP_TOKEN, "", None),
        "chat.postMessage" => (BOT_TOKEN, "chat:write", Some(Call::Post)),
        "chat.update" => (BOT_TOKEN, "chat:write", Some(Call::Edit)),
        "files.completeUploadExternal" => (BOT_TOKEN, "files:write", Some(Call::Upload)),
        "conversations.replies" | "conversations.history" => {
            (BOT_TOKEN, "channels:history", Some(Call::History))
        }
        "conversations.info" | "conversations.members" => (BOT_TOKEN, "channels:read", None),
        "usergroups.users.list" => (BOT_TOKEN, "usergroups:read", Some(Call::Lookup)),
        "users.info" => (BOT_TOKEN, "users:read", None),
        _ => (BOT_TOKEN, "", None),
    };
    // Several methods ignore a JSON body, so this one reads only forms.
    let is_form = header("content-type").starts_with("application/x-www-form-urlencoded");
    let form: HashMap<String, String> =
        url::form_urlencoded::parse(if is_form { &body } else { &[] })
            .into_owned()
            .collect();
    let missing = slack.missing_scopes.lock().unwrap().clone();
    let planned = slack
        .errors
        .lock()
        .unwrap()
        .extract_if(.., |(planned, _)| *planned == method)
        .next();
    let limited = slack.rate_limited.lock().unwrap().map(channel);
    let fault = match call {
        Some(Call::Post | Call::Edit) if limited.as_ref() == form.get("channel") => {
            Some(Fault::RateLimit)
        }
        _ => call.and_then(|call| slack.room.fault(call)),
    };
    let outcome = match fault {
        _ if let Some((_, code)) = planned => Err(code.to_owned()),
        _ if header("authorization") != format!("Bearer {token}") => Err("invalid_auth".to_owned()),
        _ if missing.contains(&scope) => Err("missing_scope".to_owned()),
        Some(Fault::RateLimit) => {
            return (
                StatusCode::TOO_MANY_REQUESTS,
                [("retry-after", "1")],
                Json(json!({ "ok": false, "error": "ratelimited" })),
            )
                .into_response();
        }
        Some(Fault::Error) => Err("internal_error".to_owned()),
        Some(Fault::Refuse) => Err("restricted_action".to_owned()),
        Some(Fault::StoredButError) => slack
            .call(&method, &form)
            .and(Err("internal_error".to_owned())),
        None => slack.call(&method, &form),
    };
    let mut reply = outcome
        .clone()
        .unwrap_or_else(|error| match error.split_once(": ") {
            Some((code, message)) => {
                json!({ "error": code, "response_metadata": { "messages": [message] } })
            }
            None => json!({ "error": error }),
        });
    reply["ok"] = json!(outcome.is_ok());
    if let Some(breach) = outcome
        .err()
        .filter(|error| error.starts_with("invalid_arguments"))
    {
        slack.room.breach(breach);
    }
    let scopes: Vec<&str> = countersign::internals::frontend::slack::SCOPES
        .into_iter()
        .filter(|scope| !missing.contains(scope))
        .collect();
    ([("x-oauth-scopes", scopes.join(","))], Json(reply)).into_response()
}

async fn respond(
    State(slack): State<Arc<Slack>>,
    Path((thread, ts)): Path<(String, String)>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> &'static str {
    match read_blocks(&body) {
        Ok((text, buttons))
            if body["replace_original"] == true && !headers.contains_key("authorization") =>
        {
            let mut messages = slack.room.messages(&thread).into_iter();
            let old = messages.find(|seen| seen.id == ts).unwrap();
            slack.room.edit(Seen {
                text,
                buttons,
                links: Vec::new(),
                ..old
            });
        }
        other => slack
            .room
            .breach(format!("a bad response to a click: {other:?}")),
    }
    "ok"
}

async fn upload(
    State(slack): State<Arc<Slack>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> &'static str {
    if headers.contains_key("authorization") {
        slack.room.breach("a token sent to the upload address");
    }
    slack.uploads.lock().unwrap().get_mut(&id).unwrap().bytes = Some(body.to_vec());
    "OK"
}

async fn download(
    State(slack): State<Arc<Slack>>,
    Path(place): Path<usize>,
    headers: HeaderMap,
) -> Response {
    let has_token = headers
        .get("authorization")
        .is_some_and(|value| *value == format!("Bearer {BOT_TOKEN}"));
    if !has_token || slack.missing_scopes.lock().unwrap().contains(&"files:read") {
        return axum::response::Html("<!DOCTYPE html><title>Sign in | Slack</title>")
            .into_response();
    }
    slack.room.download(place).into_response()
}
