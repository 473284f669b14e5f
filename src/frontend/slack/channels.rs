//! What Slack's channels hold and who is in them: members, earlier messages, and links.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::payload::{MembersPage, MessageEvent, RepliesPage, SharedFile, SlackMessage};
use super::{Slack, text};
use crate::app::chat::{ChatError, ThreadMessage, read_reply, retry_for};
use crate::ids::{Address, ChannelId, MessageId, Platform};
use crate::system::http::string;

/// How many pages are read of a channel's members, and of a thread before a question.
const MEMBER_PAGES: usize = 100;
const THREAD_PAGES: usize = 10;
/// A rate limit lasts for up to a minute.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(90);

impl Slack {
    /// Up to `most` pages of a list that Slack gives out by cursor.
    pub(super) async fn pages<P: DeserializeOwned>(
        &self,
        method: &str,
        mut arguments: Value,
        most: usize,
    ) -> Result<Vec<P>, ChatError> {
        let mut pages = Vec::new();
        for _page in 0..most {
            let reply = self.api.call(method, arguments.clone()).await?;
            let cursor = string(&reply["response_metadata"]["next_cursor"]);
            pages.push(read_reply(reply)?);
            if cursor.is_empty() {
                break;
            }
            arguments["cursor"] = json!(cursor);
        }
        Ok(pages)
    }

    pub(super) async fn is_member(
        &self,
        user: &str,
        channel: &ChannelId,
    ) -> Result<bool, ChatError> {
        let fetch = async {
            let arguments = json!({ "channel": channel, "limit": 1000 });
            let pages = self.pages::<MembersPage>("conversations.members", arguments, MEMBER_PAGES);
            let members = pages.await?.into_iter().flat_map(|page| page.members);
            Ok::<_, ChatError>(Arc::new(HashSet::from_iter(members)))
        };
        let members = self.channel_members.get(channel.as_str(), fetch).await?;
        Ok(members.contains(user))
    }

    /// What people wrote in a thread before a message, less their mentions of the bot.
    pub(super) async fn remarks_before(
        &self,
        thread: &Address,
        message: &MessageId,
    ) -> Result<Vec<ThreadMessage>, ChatError> {
        let Some(root) = thread
            .root
            .as_ref()
            .filter(|root| *root != message && !thread.is_direct)
        else {
            return Ok(Vec::new());
        };
        let arguments =
            json!({ "channel": thread.channel, "ts": root, "latest": message, "limit": 200 });
        let pages = self.pages::<RepliesPage>("conversations.replies", arguments, THREAD_PAGES);
        let remark = |earlier: SlackMessage| {
            let user = earlier
                .user
                .filter(|user| *user != self.user && earlier.bot_id.is_none())?;
            let written = earlier
                .text
                .filter(|written| !text::mentions(written, &self.user))?;
            Some(ThreadMessage {
                author: Platform::Slack.person(user),
                text: text::as_typed(&written, &self.user),
            })
        };
        let all = pages.await?.into_iter().flat_map(|page| page.messages);
        let earlier = all.take_while(|earlier| earlier.ts != *message);
        Ok(earlier.filter_map(remark).collect())
    }

    /// The files of a message.
    pub(super) async fn files_of(
        &self,
        event: &MessageEvent,
    ) -> Result<Option<Vec<SharedFile>>, ChatError> {
        // A reply comes after the message that starts its thread.
        let arguments = json!({
            "channel": event.channel,
            "ts": event.thread_ts.as_ref().unwrap_or(&event.ts),
            "oldest": event.ts,
            "latest": event.ts,
            "inclusive": true,
            "limit": 2,
        });
        let call = || self.api.call("conversations.replies", arguments.clone());
        let page: RepliesPage = read_reply(retry_for(LOOKUP_PATIENCE, call).await?)?;
        let mut messages = page.messages.into_iter();
        Ok(messages
            .find(|message| message.ts == event.ts)
            .and_then(|message| message.files))
    }

    pub(super) async fn permalink(
        &self,
        channel: &ChannelId,
        message: &MessageId,
    ) -> Option<String> {
        let arguments = json!({ "channel": channel, "message_ts": message });
        let reply = self.api.call("chat.getPermalink", arguments).await.ok()?;
        reply["permalink"].as_str().map(str::to_owned)
    }

    /// Sets the line under a thread that says what the bot is doing. Empty text takes it away.
    pub(super) async fn set_status(&self, thread: &Address, status: &str) {
        let arguments =
            json!({ "channel_id": thread.channel, "thread_ts": thread.root, "status": status });
        if let Err(error) = self
            .api
            .call("assistant.threads.setStatus", arguments)
            .await
        {
            tracing::debug!(%error, "cannot set a thread's status");
        }
    }
}
