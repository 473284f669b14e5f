//! What both platforms' stand-ins keep: the threads as a reader would see them, and every breach
//! of the platform's rules.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use serde_json::Value;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    Ada = 1,
    Bo = 2,
    /// The only member of the approvers' group or role.
    Cy = 3,
    Guest = 4,
    Robot = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Listed = 1,
    AlsoListed = 2,
    Unlisted = 3,
    Direct = 4,
    /// Listed, but shared with another organisation. Only Slack has those.
    Shared = 5,
    Review = 6,
}

/// A message from the bot.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub id: String,
    pub thread: String,
    /// With markup resolved.
    pub text: String,
    /// Labels, and what each carries.
    pub buttons: Vec<(String, String)>,
    pub file: Option<(String, Vec<u8>)>,
    pub private_to: Option<Who>,
    /// Those whom it notified when it was posted, by name. The approvers' group is "group".
    pub pings: Vec<String>,
    pub links: Vec<String>,
    /// As it was sent.
    pub wire: Value,
}

/// A time, as a client shows it in its own zone.
pub fn local_time(seconds: i64) -> String {
    let at = jiff::Timestamp::from_second(seconds).unwrap();
    at.strftime("%b %-d, %Y %H:%M").to_string()
}

/// A form that the bot opened.
#[derive(Clone, Debug)]
pub struct Form {
    pub thread: String,
    pub text: String,
    pub wire: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    RateLimit,
    /// The call fails, and has no effect.
    Error,
    /// The call takes effect, and is answered with an error.
    StoredButError,
    Refuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Post,
    Edit,
    Upload,
    History,
    Lookup,
}

#[derive(Default)]
pub struct State {
    pub threads: HashMap<String, watch::Sender<Vec<Seen>>>,
    pub forms: Vec<Form>,
    pub breaches: Vec<String>,
    pub faults: Vec<(Call, Fault)>,
    /// Seeded faults on one post or edit in this many.
    pub chaos: Option<(fastrand::Rng, u32)>,
    pub injected: usize,
    /// Each thread in which the bot has shown that it is at work.
    pub activity: Vec<String>,
    /// Files that have been accepted, and are not in their threads yet.
    pub files_on_their_way: usize,
    /// Who cannot see which channel. A channel that is named here is a private one.
    pub shut_out: Vec<(Who, Place)>,
    /// The files that people have attached, and how often any has been fetched.
    pub attachments: Vec<Bytes>,
    pub downloads: usize,
}

#[derive(Clone, Default)]
pub struct Room(Arc<Mutex<State>>);

impl Room {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn thread(&self, id: &str) -> watch::Sender<Vec<Seen>> {
        self.state()
            .threads
            .entry(id.to_owned())
            .or_default()
            .clone()
    }

    pub fn messages(&self, thread: &str) -> Vec<Seen> {
        self.thread(thread).borrow().clone()
    }

    pub fn add(&self, seen: Seen) {
        self.thread(&seen.thread)
            .send_modify(|messages| messages.push(seen));
    }

    /// Returns whether the message exists.
    pub fn edit(&self, seen: Seen) -> bool {
        self.thread(&seen.thread).send_if_modified(|messages| {
            messages
                .iter_mut()
                .find(|old| old.id == seen.id)
                .map(|old| {
                    *old = Seen {
                        pings: old.pings.clone(),
                        ..seen
                    }
                })
                .is_some()
        })
    }

    /// Returns whether the message existed.
    pub fn delete(&self, thread: &str, id: &str) -> bool {
        self.thread(thread).send_if_modified(|messages| {
            let place = messages.iter().position(|seen| seen.id == id);
            place.map(|place| messages.remove(place)).is_some()
        })
    }

    /// Keeps a file, and returns the number in its address.
    pub fn attach(&self, bytes: &[u8]) -> usize {
        let mut state = self.state();
        state.attachments.push(Bytes::copy_from_slice(bytes));
        state.attachments.len() - 1
    }

    pub fn download(&self, number: usize) -> Bytes {
        let mut state = self.state();
        state.downloads += 1;
        state.attachments[number].clone()
    }

    pub fn breach(&self, what: impl Into<String>) {
        self.state().breaches.push(what.into());
    }

    pub fn fail_next(&self, call: Call, fault: Fault) {
        self.state().faults.push((call, fault));
    }

    pub fn fault(&self, call: Call) -> Option<Fault> {
        let mut state = self.state();
        let fault = match (
            state
                .faults
                .iter()
                .position(|(planned, _)| *planned == call),
            &mut state.chaos,
        ) {
            (Some(at), _) => Some(state.faults.remove(at).1),
            (None, Some((random, odds))) if matches!(call, Call::Post | Call::Edit) => {
                [Fault::RateLimit, Fault::Error, Fault::StoredButError]
                    .get(random.usize(..*odds as usize * 3))
                    .copied()
            }
            _ => None,
        };
        state.injected += usize::from(fault.is_some());
        fault
    }
}

impl Seen {
    pub fn button(&self, label: &str) -> Option<&str> {
        self.buttons
            .iter()
            .find(|(known, _)| known == label)
            .map(|(_, value)| value.as_str())
    }

    pub fn turn(&self) -> String {
        self.text
            .rsplit_once("Turn ")
            .expect("the message names its turn")
            .1[..16]
            .to_owned()
    }
}

impl Who {
    pub const ALL: [Self; 5] = [Self::Ada, Self::Bo, Self::Cy, Self::Guest, Self::Robot];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A person's message.
#[derive(Clone, Debug)]
pub struct Said {
    pub thread: String,
    pub event: Value,
}

/// How a click or a form was acknowledged.
#[derive(Debug, PartialEq)]
pub enum Ack {
    Missed,
    Plain,
    /// Slack kept the form open, with this error.
    FormError(String),
}
