//! Sends a message, in a plainer layout if Slack will not take the usual one.

use std::time::Duration;

use serde_json::{Value, json};

use super::payload::SlackMessage;
use super::{Slack, blocks};
use crate::app::chat::{ChatError, read_reply, retry_for};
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

/// Who did something, and where.
pub struct Location {
    pub user: String,
    pub channel: ChannelId,
    /// Absent outside a thread.
    pub root: Option<MessageId>,
}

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

    /// The only way to change a message that one person alone sees. `url` came with their click.
    pub(super) async fn replace(&self, url: &str, message: &Message) -> Result<(), ChatError> {
        let mut body = blocks::rich(message);
        let laid_out = body["blocks"].as_str().unwrap_or_default();
        body["blocks"] = serde_json::from_str(laid_out).unwrap_or_default();
        body["replace_original"] = json!(true);
        self.api.respond(url, &body).await
    }

    /// Shows a message to that person alone.
    pub(super) async fn tell(&self, location: &Location, message: &Message) {
        let mut arguments = json!({ "channel": location.channel, "user": location.user });
        if let Some(root) = &location.root {
            arguments["thread_ts"] = json!(root);
        }
        let fallbacks: [Layout; 1] = [blocks::plain_sections];
        let post = || self.send("chat.postEphemeral", &arguments, message, &fallbacks);
        if let Err(error) = retry_for(Duration::from_secs(30), post).await {
            tracing::warn!(%error, "a private reply was not delivered");
        }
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
