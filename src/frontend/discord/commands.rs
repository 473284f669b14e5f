//! `/ask` and `/pending`, which need no mention and so cannot miss the bot for its role.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use serenity::all::CommandInteraction;

use super::mention::{self, Spoken};
use super::{Discord, PATIENCE};
use crate::app::bot::Bot;
use crate::app::chat::{Chat, Opening, retry_for};
use crate::app::commands::{PendingReader, pending_messages};
use crate::app::intake;
use crate::ids::{MessageId, Platform};
use crate::render::{self, Block, Message};

/// The numbers by which Discord knows an option of text, and a server and a direct message.
const TEXT_OPTION: u8 = 3;
const CONTEXTS: [u8; 2] = [0, 1];

/// Registers each by its name, which leaves any other command of the application alone.
pub async fn register(discord: &Discord) {
    let question = json!({
        "type": TEXT_OPTION,
        "name": "question",
        "description": "A question about your data, or your own SQL",
        "required": true,
    });
    let commands = [
        json!({ "name": "ask", "description": "Ask about your data", "options": [question] }),
        json!({ "name": "pending", "description": "List the cards that wait for approval" }),
    ];
    let path = format!("applications/{}/commands", discord.application);
    for mut command in commands {
        command["contexts"] = json!(CONTEXTS);
        let send = || async { Ok(discord.rest.send(Method::POST, &path, &command).await?) };
        if let Err(error) = retry_for(PATIENCE, send).await {
            return tracing::warn!(%error, "cannot register /ask and /pending");
        }
    }
}

/// Does what a command says, and returns what only its author is to see.
pub async fn run(discord: &Discord, bot: &Bot, command: &CommandInteraction) -> Vec<Message> {
    let outcome = match command.data.name.as_str() {
        "pending" => {
            let person = Platform::Discord.person(command.user.id);
            let reader = PendingReader::Person(&person);
            pending_messages(bot, discord, Platform::Discord, reader).await
        }
        _ => ask(discord, bot, command)
            .await
            .map(|message| vec![message]),
    };
    outcome.unwrap_or_else(|error| {
        tracing::warn!(
            error = format!("{error:#}"),
            "a command was not carried out"
        );
        vec![render::private(
            "That did not go through. Please try again.",
        )]
    })
}

async fn ask(discord: &Discord, bot: &Bot, command: &CommandInteraction) -> Result<Message> {
    let option = command
        .data
        .options
        .first()
        .and_then(|option| option.value.as_str());
    let text = mention::as_typed(discord, option.unwrap_or_default());
    let message = MessageId::from_number(command.id.get());
    let spoken = Spoken {
        here: command.channel_id.get(),
        author: &command.user,
        roles: command.member.as_ref().map(|member| member.roles.clone()),
        message: &message,
        text: &text,
    };
    let Some(mut mention) = mention::as_mention(discord, bot, spoken).await? else {
        return Ok(render::where_to_ask(&discord.config.channels));
    };
    // A command leaves no message for a thread to start from, so the bot posts one.
    if mention.address.title.is_some() {
        let question = Block::Field {
            label: format!("{} asks", mention.actor.person.name),
            value: render::line(&text, 500),
        };
        let opening = Opening {
            title: text,
            message: Message {
                blocks: vec![question],
                buttons: Vec::new(),
            },
        };
        let open = || discord.open_thread(&mention.address.channel, message.as_str(), &opening);
        let opened = retry_for(PATIENCE, open).await?;
        mention.thread = opened.thread;
        mention.address = opened.address;
    }
    intake::ask_with_retries(bot, mention).await?;
    Ok(render::private("I have your question."))
}
