//! What people say to the bot: a mention, a direct message, or the reply to a question of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::SetOnce;
use tokio::time::timeout;

use super::messages::Location;
use super::payload::{MessageEvent, SharedFile};
use super::people::Membership;
use super::{Slack, text};
use crate::app::bot::Bot;
use crate::app::chat::ChatError;
use crate::app::commands::{PendingReader, pending_messages};
use crate::app::intake::{self, Attachment, Mention};
use crate::ids::{Address, ChannelId, Platform};
use crate::job::people::Actor;
use crate::job::turn::Requester;
use crate::render;

/// How long an `app_mention` waits for the `message` event of the same message: at first, and once
/// Slack has refused to show the message.
const TWIN_WAIT: Duration = Duration::from_millis(200);
const LAST_TWIN_WAIT: Duration = Duration::from_secs(2);

/// Takes up an `app_mention`, which may lack the files of its message. To answer without them would
/// put a question about a file to the database. So unless the `message` event comes too, the message
/// is looked up.
pub async fn mentioned(slack: &Slack, bot: &Bot, mut event: MessageEvent) -> Result<()> {
    if event.has_files() {
        return take_up_once(slack, bot, event).await;
    }
    let twin_has_files = twin_has_files(slack, &event).await;
    if timeout(TWIN_WAIT, twin_has_files.wait()).await.is_err() {
        match slack.files_of(&event).await {
            Ok(files) => event.files = files,
            // Without that scope, no `message` event comes either.
            Err(ChatError::Refused(code)) if code == "missing_scope" => {}
            Err(ChatError::Refused(code)) => {
                tracing::warn!(code, "cannot look for a mention's files");
                drop(timeout(LAST_TWIN_WAIT, twin_has_files.wait()).await);
            }
            Err(error) => return Err(error.into()),
        }
    }
    if twin_has_files.get() == Some(&true) {
        return Ok(());
    }
    take_up_once(slack, bot, event).await
}

/// It is set once the `message` event of this mention has come.
async fn twin_has_files(slack: &Slack, event: &MessageEvent) -> Arc<SetOnce<bool>> {
    let unset = async { Ok::<_, Infallible>(Arc::default()) };
    let Ok(has_files) = slack.twins.get(&event.key(), unset).await;
    has_files
}

/// A message may come as two events. Only one of them should fetch its files, or be replied to.
async fn take_up_once(slack: &Slack, bot: &Bot, event: MessageEvent) -> Result<()> {
    let key = (event.has_files() || event.is_direct()).then(|| event.key());
    // It is boxed because it is large, and every other event would carry that size.
    let taking_up = Box::pin(take_up(slack, bot, event));
    match key {
        Some(key) => slack.taken_up.get(&key, taking_up).await,
        None => taking_up.await,
    }
}

async fn take_up(slack: &Slack, bot: &Bot, event: MessageEvent) -> Result<()> {
    // What a person posts through an app has a `bot_id` too, so only the user's own record tells.
    let Some(user) = event.user.clone() else {
        return Ok(());
    };
    let location = Location {
        user,
        channel: event.channel.clone(),
        root: event.thread_ts.clone(),
    };
    let Some(actor) = insider(slack, &location, &event).await? else {
        return Ok(());
    };
    let text = text::as_typed(&event.text, &slack.user);
    if intake::asks_for_pending(&text) {
        let reader = PendingReader::Person(&actor.person.id);
        for message in pending_messages(bot, slack, Platform::Slack, reader).await? {
            slack.tell(&location, &message).await;
        }
        return Ok(());
    }
    match listed_channel(slack, bot, &location.user, &event).await? {
        Some(channel) => ask(slack, bot, event, channel, actor).await,
        None => {
            // Once is enough for a while, also if Slack delivers the event again.
            let key = format!("{} {}", location.user, location.channel);
            let say_where = async {
                slack
                    .tell(&location, &render::where_to_ask(&slack.config.channels))
                    .await;
                anyhow::Ok(())
            };
            slack.redirected.get(&key, say_where).await
        }
    }
}

/// Takes up a `message` event, if it is a direct one, brings the bot a file, or answers it.
pub async fn overheard(slack: &Slack, bot: &Bot, event: MessageEvent) -> Result<()> {
    let is_plain = matches!(
        event.subtype.as_deref(),
        None | Some("file_share" | "thread_broadcast")
    );
    let Some(user) = event
        .user
        .as_ref()
        .filter(|user| is_plain && **user != slack.user)
    else {
        return Ok(());
    };
    let is_a_mention = text::mentions(&event.text, &slack.user);
    if is_a_mention {
        let twin_has_files = twin_has_files(slack, &event).await;
        twin_has_files.set(event.has_files()).unwrap_or_default();
    }
    // A mention with no file comes as an event of its own. Words to others are not for the bot.
    let may_be_a_reply = bot.channels.contains_key(&event.channel) && !event.text.contains("<@");
    let is_for_us = match &event.thread_ts {
        _ if event.is_direct() || (is_a_mention && event.has_files()) => true,
        Some(root) if may_be_a_reply => {
            let thread = slack.thread(&event.channel, root);
            intake::awaits_reply(bot, &thread, &Platform::Slack.person(user)).await?
        }
        _ => false,
    };
    if is_for_us {
        take_up_once(slack, bot, event).await?;
    }
    Ok(())
}

/// The author, unless the bot has nothing to say to them there.
async fn insider(
    slack: &Slack,
    location: &Location,
    event: &MessageEvent,
) -> Result<Option<Actor>> {
    let channel = Some(&event.channel).filter(|_| !event.is_direct());
    match slack.membership(&location.user, channel, &[]).await {
        Ok(Membership::Insider(actor)) => Ok(Some(actor)),
        Ok(Membership::Outsider(person, reason)) => {
            tracing::info!(person = %person.id, reason, "ignored a mention");
            Ok(None)
        }
        Err(ChatError::Refused(code)) => {
            let text = format!(
                "Slack would not confirm who you are ({code}), so I cannot answer. An admin \
                 should run countersign doctor."
            );
            slack.tell(location, &render::private(&text)).await;
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

/// The channel whose database and rules apply.
async fn listed_channel(
    slack: &Slack,
    bot: &Bot,
    user: &str,
    event: &MessageEvent,
) -> Result<Option<ChannelId>, ChatError> {
    if !event.is_direct() {
        return intake::listed_channel(bot, slack, Platform::Slack, &event.channel).await;
    }
    let could_ask = |channel| async move {
        let is_theirs = !slack.is_shared(channel).await? && slack.is_member(user, channel).await?;
        Ok(is_theirs.then_some(()))
    };
    let found = intake::channel_for_direct_message(bot, Platform::Slack, could_ask).await?;
    Ok(found.map(|(channel, ())| channel))
}

async fn ask(
    slack: &Slack,
    bot: &Bot,
    event: MessageEvent,
    channel: ChannelId,
    mut actor: Actor,
) -> Result<()> {
    let Some(database) = bot.channels.get(&channel) else {
        return Ok(());
    };
    let text = text::as_typed(&event.text, &slack.user);
    let listed = intake::listed_approvers(bot, database);
    if intake::needs_groups(&text) {
        slack.add_groups(&mut actor, &listed).await;
    } else if !listed.contains(&actor.person.id) {
        slack.add_recent_groups(&mut actor, &listed).await;
    }
    let is_direct = event.is_direct();
    let mut root = event.thread_ts;
    if is_direct && root.is_none() {
        let thread = intake::thread_to_continue(bot, &actor.person.id, &event.ts).await?;
        root = thread.as_ref().and_then(super::root_of);
    }
    let root = root.unwrap_or_else(|| event.ts.clone());
    let edited_seconds = event
        .edited
        .and_then(|edited| edited.ts.parse::<f64>().ok());
    let files = event.files.into_iter().flatten();
    let mention = Mention {
        thread: slack.thread(&event.channel, &root),
        address: Address {
            is_direct,
            ..Address::thread(event.channel, root)
        },
        message: event.ts,
        channel: Some(channel),
        database: database.clone(),
        actor,
        requester: Requester::ChatMember,
        text,
        attachments: files.map(|file| attachment(slack, file)).collect(),
        edited_ms: edited_seconds.map(|seconds| (seconds * 1000.0) as i64),
    };
    intake::ask_with_retries(bot, mention).await
}

fn attachment(slack: &Slack, file: SharedFile) -> Attachment {
    let first_of =
        |texts: [Option<String>; 2]| texts.into_iter().flatten().find(|text| !text.is_empty());
    let url = first_of([file.url_private_download, file.url_private]);
    let url = url.and_then(|url| url.parse().ok());
    let name = first_of([file.name, file.title]);
    Attachment {
        name: name.unwrap_or_else(|| "the attached file".to_owned()),
        size: file.size,
        // A snippet's name need have no ending.
        is_marked_as_text: matches!(file.filetype.as_deref(), Some("sql" | "text")),
        download: url.and_then(|url| slack.api.download(url)),
    }
}
