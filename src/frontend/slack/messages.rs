//! Sends a message, in a plainer layout if Slack will not take the usual one.

use serde_json::{Value, json};

use super::payload::SlackMessage;
use super::{Slack, blocks};
use crate::app::chat::{ChatError, read_reply};
use crate::ids::{Address, ChannelId, MessageId};
use crate::render::Message;

/// The errors with which Slack refuses a message's blocks, rather than the message.
const LAYOUT_ERRORS: [&str; 6] = [
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_attachments",
    "invalid_arguments",
    "msg_blocks_too_long",
    "only_one_table_allowed",
];

/// Lays a message out as the arguments of a call.
type Layout = fn(&Message) -> Value;

impl Slack {
    /// Posts in a channel, or in the thread of `root`, with `key` in the message's metadata.
    pub(super) async fn post_message(
        &self,
        channel: &ChannelId,
        root: Option<&MessageId>,
        key: &str,
        message: &Message,
    ) -> Result<MessageId, ChatError> {
        let mut arguments = json!({
            "channel": channel,
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
            "metadata": { "event_type": "countersign_post", "event_payload": { "key": key } },
        });
        if let Some(root) = root {
            arguments["thread_ts"] = json!(root);
        }
        let fallbacks = [blocks::plain_sections, blocks::bare_text];
        let reply = self
            .send("chat.postMessage", &arguments, message, &fallbacks)
            .await?;
        let SlackMessage { ts, .. } = read_reply(reply)?;
        Ok(ts)
    }

    /// An edit cannot turn markup off for text outside blocks, so it always has blocks.
    pub(super) async fn edit_message(
        &self,
        to: &Address,
        id: &MessageId,
        message: &Message,
    ) -> Result<Value, ChatError> {
        let arguments = json!({ "channel": to.channel, "ts": id });
        self.send(
            "chat.update",
            &arguments,
            message,
            &[blocks::plain_sections],
        )
        .await
    }

    /// Shows a message to one user, in the `thread` if that exists already.
    pub(super) async fn post_privately(
        &self,
        user: &str,
        channel: &ChannelId,
        thread: Option<&MessageId>,
        message: &Message,
    ) -> Result<Value, ChatError> {
        let mut arguments = json!({ "channel": channel, "user": user });
        if let Some(thread) = thread {
            arguments["thread_ts"] = json!(thread);
        }
        self.send(
            "chat.postEphemeral",
            &arguments,
            message,
            &[blocks::plain_sections],
        )
        .await
    }

    async fn send(
        &self,
        method: &str,
        arguments: &Value,
        message: &Message,
        fallbacks: &[Layout],
    ) -> Result<Value, ChatError> {
        let send_as = async |layout: Layout| {
            let mut all = layout(message);
            for (name, value) in arguments.as_object().into_iter().flatten() {
                all[name] = value.clone();
            }
            self.api.call(method, all).await
        };
        let mut outcome = send_as(blocks::rich).await;
        for &layout in fallbacks {
            let Err(ChatError::Refused(code)) = &outcome else {
                break;
            };
            if !LAYOUT_ERRORS.contains(&code.as_str()) {
                break;
            }
            tracing::warn!(
                method,
                code,
                "Slack refused a message's blocks; sending it as plain text"
            );
            outcome = send_as(layout).await;
        }
        outcome
    }
}
