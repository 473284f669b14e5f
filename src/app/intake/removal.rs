//! A Remove button in a list. It says "forget" or "revoke" for whoever presses it, so the rules, the
//! reply and the audit are those of that command.

use anyhow::Result;
use jiff::Timestamp;

use super::click::{Click, Reaction};
use super::listing::verify;
use super::{ClickPlace, Mention};
use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::ids::{MessageId, short_digest};
use crate::job::refusal::ActRefusal;
use crate::job::turn::Requester;

/// One person's presses of a button count as one for so long.
const REPEAT_SECONDS: i64 = 60;

pub async fn remove(bot: &Bot, chat: &dyn Chat, click: &Click) -> Result<Reaction> {
    let ticket = &click.button.ticket;
    let Some(job) = bot.store.job(&ticket.turn).await? else {
        return Ok(Reaction::Refused(ActRefusal::OldList));
    };
    let list = job.turn();
    let address = bot.store.address_of(&list.thread).await?;
    let channel = list.context.channel.as_ref();
    let channel = channel.filter(|own| bot.channels.get(own) == Some(&list.database));
    let Some((address, channel)) = address.zip(channel) else {
        return Ok(Reaction::Refused(ActRefusal::OldList));
    };
    let actor = match (&click.place, &click.actor) {
        (ClickPlace::Thread(thread, _), actor) if *thread == list.thread => actor.clone(),
        (ClickPlace::Direct(thread), Ok(actor)) if *thread == list.thread => {
            verify(bot, chat, &actor.person, channel, &list.database).await
        }
        _ => return Ok(Reaction::Refused(ActRefusal::Misplaced)),
    };
    let actor = match actor {
        Ok(actor) => actor,
        Err((_, reason)) => return Ok(Reaction::Refused(ActRefusal::Unverified(reason))),
    };
    let period = Timestamp::now().as_second() / REPEAT_SECONDS;
    let press = short_digest([
        click.button.to_string(),
        actor.person.id.to_string(),
        period.to_string(),
    ]);
    let mention = Mention {
        thread: list.thread.clone(),
        address,
        message: MessageId::from_number(u64::from_str_radix(&press, 16)?),
        channel: Some(channel.clone()),
        database: list.database.clone(),
        actor,
        requester: Requester::ChatMember,
        text: format!("{} {}", click.button.action.name(), ticket.digest),
        attachments: Vec::new(),
        edited_ms: None,
    };
    super::ask(bot, mention).await?;
    Ok(Reaction::Nothing)
}
