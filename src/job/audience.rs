//! Who may see what people have saved, taught, disputed and allowed.
//!
//! Invariant: [`Reader::audiences`] alone decides that. The store hands such things out in a
//! [`ByAudience`], which opens only for a [`Reader`].

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::ids::{Address, ChannelId, ThreadId};

/// Those whom a stored thing may reach: the readers of the place that it came from.
///
/// The store compares its JSON, so that form must never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// It came from a public channel or the terminal, or an approver has shared it.
    Everyone,
    /// A private channel, or one person's direct messages.
    Channel(ChannelId),
    /// A private thread, or a thread of which it is not known who can read it.
    Thread(ThreadId),
}

/// The place that a list, a prompt or a tool's reply is for.
#[derive(Clone, Debug)]
pub struct Reader {
    thread: Option<ThreadId>,
    channel: Option<ChannelId>,
}

/// A `T` for each audience that has one.
pub struct ByAudience<T>(HashMap<Audience, T>);

impl Reader {
    /// Whoever can read this thread.
    pub fn of_thread(thread: &ThreadId, address: &Address) -> Self {
        Self {
            thread: Some(thread.clone()),
            channel: Some(address.channel.clone()),
        }
    }

    /// Whoever can read this channel.
    pub fn of_channel(channel: &ChannelId) -> Self {
        Self {
            thread: None,
            channel: Some(channel.clone()),
        }
    }

    /// For output that may go anywhere, such as an export.
    pub fn anyone() -> Self {
        Self {
            thread: None,
            channel: None,
        }
    }

    /// The audiences that it belongs to, narrowest first.
    pub fn audiences(&self) -> impl Iterator<Item = Audience> + use<> {
        let thread = self.thread.clone().map(Audience::Thread);
        let channel = self.channel.clone().map(Audience::Channel);
        thread
            .into_iter()
            .chain(channel)
            .chain([Audience::Everyone])
    }

    pub fn is_in(&self, audience: &Audience) -> bool {
        self.audiences().any(|own| own == *audience)
    }
}

impl Audience {
    /// Whether anyone is left out of it.
    pub fn is_private(&self) -> bool {
        *self != Self::Everyone
    }

    /// The text that the store keeps.
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl<T> ByAudience<T> {
    /// What the reader may see, narrowest audience first.
    pub fn seen_by<'a>(&'a self, reader: &Reader) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let audiences = reader.audiences();
        audiences.filter_map(|audience| self.0.get(&audience))
    }

    /// Those of the reader's audiences whose `T` passes the test. Readers for whom this is the same
    /// can share what is built from it.
    pub fn audiences_with(&self, reader: &Reader, test: impl Fn(&T) -> bool) -> Vec<Audience> {
        let passes = |audience: &Audience| self.0.get(audience).is_some_and(&test);
        reader.audiences().filter(passes).collect()
    }

    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.0.values().any(test)
    }

    /// Converts each `T`, as into an index, for the same audience.
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> ByAudience<U> {
        let converted = |(audience, own)| (audience, convert(own));
        ByAudience(self.0.into_iter().map(converted).collect())
    }
}

impl<T: Clone> ByAudience<Vec<T>> {
    /// All that the reader may see, in one list.
    pub fn list_for(&self, reader: &Reader) -> Vec<T> {
        self.seen_by(reader).flatten().cloned().collect()
    }

    /// How many the reader may not see.
    pub fn count_kept_from(&self, reader: &Reader) -> usize {
        let others = self
            .0
            .iter()
            .filter(|(audience, _)| !reader.is_in(audience));
        others.map(|(_, items)| items.len()).sum()
    }
}

impl<T> FromIterator<(Audience, T)> for ByAudience<Vec<T>> {
    fn from_iter<I: IntoIterator<Item = (Audience, T)>>(items: I) -> Self {
        let mut lists: HashMap<Audience, Vec<T>> = HashMap::new();
        for (audience, item) in items {
            lists.entry(audience).or_default().push(item);
        }
        Self(lists)
    }
}
