//! What the bot reads of Slack's events and replies. One that lacks an id is not read at all.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blocks::COLUMNS;
use crate::ids::{ChannelId, MessageId};

/// What an envelope carries.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SlackPayload {
    EventCallback {
        event: SlackEvent,
        is_ext_shared_channel: Option<bool>,
    },
    BlockActions(ButtonPress),
    ViewSubmission(FormSubmission),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SlackEvent {
    AppMention(MessageEvent),
    Message(MessageEvent),
    #[serde(other)]
    Other,
}

/// A message in a channel that the bot is in, or one sent to it directly.
#[derive(Deserialize)]
pub struct MessageEvent {
    /// Present for all but a plain message, such as an edit or someone's joining.
    pub subtype: Option<String>,
    pub channel: ChannelId,
    /// Absent when an app speaks for itself.
    pub user: Option<String>,
    #[serde(default)]
    pub text: String,
    pub ts: MessageId,
    pub thread_ts: Option<MessageId>,
    pub files: Option<Vec<SharedFile>>,
    pub edited: Option<EditMark>,
}

impl MessageEvent {
    pub fn is_direct(&self) -> bool {
        is_direct(&self.channel)
    }

    pub fn has_files(&self) -> bool {
        self.files.as_ref().is_some_and(|files| !files.is_empty())
    }

    /// The same for every event about this wording of the message.
    pub fn key(&self) -> String {
        let edited = self.edited.as_ref().map_or("", |edited| &edited.ts);
        format!("{} {} {edited}", self.channel, self.ts)
    }
}

/// The id of a direct conversation starts with its own letter.
pub fn is_direct(channel: &ChannelId) -> bool {
    channel.as_str().starts_with('D')
}

/// When a message was last edited, in seconds since 1970.
#[derive(Deserialize)]
pub struct EditMark {
    pub ts: String,
}

/// A file or a snippet in a message. Slack leaves out what the bot may not see.
#[derive(Deserialize)]
pub struct SharedFile {
    pub name: Option<String>,
    pub title: Option<String>,
    pub size: Option<usize>,
    pub filetype: Option<String>,
    pub url_private_download: Option<String>,
    pub url_private: Option<String>,
}

#[derive(Deserialize)]
pub struct ButtonPress {
    pub user: Identified<String>,
    pub channel: Identified<ChannelId>,
    pub container: Option<InThread>,
    pub message: Option<InThread>,
    pub actions: Vec<ElementValue>,
    /// What lets the bot open a form, for three seconds.
    pub trigger_id: String,
    /// Where a message can be sent to replace the one that has the button.
    pub response_url: Option<String>,
}

#[derive(Deserialize)]
pub struct FormSubmission {
    pub user: Identified<String>,
    pub view: FormView,
}

/// A form as Slack gives it back.
#[derive(Deserialize)]
pub struct FormView {
    /// The text of the button that opened it.
    pub callback_id: String,
    /// A [`FormPlace`], as JSON.
    pub private_metadata: String,
    pub state: FormState,
}

/// What stands in each field, by its block's id and then its own.
#[derive(Deserialize)]
pub struct FormState {
    pub values: HashMap<String, HashMap<String, ElementValue>>,
}

/// The thread that a form was opened from, which Slack itself does not say.
#[derive(Serialize, Deserialize)]
pub struct FormPlace {
    pub channel: ChannelId,
    pub root: Option<MessageId>,
}

/// Anything of which only the id matters.
#[derive(Deserialize)]
pub struct Identified<T> {
    pub id: T,
}

/// Anything that may name the thread it is in.
#[derive(Deserialize)]
pub struct InThread {
    pub thread_ts: Option<MessageId>,
    /// The message itself, which may be the one that starts that thread.
    #[serde(alias = "ts")]
    pub message_ts: Option<MessageId>,
}

/// What a button carries, or a field holds.
#[derive(Deserialize)]
pub struct ElementValue {
    pub value: Option<String>,
    /// Present for check boxes: those that are ticked.
    pub selected_options: Option<Vec<ElementValue>>,
}

impl FormState {
    /// What was typed into the block with this id.
    pub fn typed(&self, block: &str) -> String {
        let mut fields = self.values.get(block).into_iter().flat_map(HashMap::values);
        fields
            .find_map(|field| field.value.clone())
            .unwrap_or_default()
    }

    /// The same with what is ticked, if there are check boxes. Beside those of Always allow it is a
    /// number of days.
    pub fn text(&self, block: &str) -> String {
        let typed = self.typed(block);
        let fields = self.values.values().flat_map(HashMap::values);
        let ticked = fields.flat_map(|field| field.selected_options.iter().flatten());
        let mut ticked = Vec::from_iter(ticked.filter_map(|option| option.value.as_deref()));
        ticked.sort_unstable();
        let has_blocks = |start| self.values.keys().any(|id| id.starts_with(start));
        if has_blocks(COLUMNS) {
            String::from_iter(ticked.iter().map(|name| format!("[x] {name}\n"))) + &typed
        } else if has_blocks("choices") {
            let days = typed.trim().trim_end_matches("days");
            format!("{}\nfor {days} days", ticked.join(" "))
        } else {
            typed
        }
    }
}

/// A message in a thread, or the reply to posting one.
#[derive(Deserialize)]
pub struct SlackMessage {
    pub ts: MessageId,
    pub user: Option<String>,
    pub bot_id: Option<String>,
    pub text: Option<String>,
    #[serde(default)]
    pub metadata: Value,
    pub files: Option<Vec<SharedFile>>,
}

#[derive(Deserialize)]
pub struct RepliesPage {
    #[serde(default)]
    pub messages: Vec<SlackMessage>,
}

#[derive(Deserialize)]
pub struct MembersPage {
    pub members: Vec<String>,
}

/// Where to send a file's bytes.
#[derive(Deserialize)]
pub struct UploadOffer {
    pub upload_url: String,
    pub file_id: MessageId,
}
