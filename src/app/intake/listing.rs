//! A click on an entry of `pending`.
//!
//! Invariant: it is a click on each card that the entry has shown, and on no other. Each is judged
//! as if it had been made where that person finds the card now.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::click::{Click, Reaction, act, is_repeat};
use super::form::{self, Form};
use super::{ClickPlace, clean};
use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::commands::{CardPlace, CardView, PendingReader};
use crate::ids::{ChannelId, Platform};
use crate::job::Job;
use crate::job::button::{Action, Button, Ticket};
use crate::job::decision::Act;
use crate::job::people::{Actor, Person};
use crate::job::post::Verdict;
use crate::job::refusal::ActRefusal;
use crate::job::turn::Turn;
use crate::render;

/// Someone who decides cards from a list.
struct ListReader<'a> {
    bot: &'a Arc<Bot>,
    chat: &'a dyn Chat,
    platform: Platform,
    person: &'a Person,
    view: CardView<'a>,
    /// What the platform has said of them, for each channel and database.
    verified: HashMap<(ChannelId, String), Result<Actor, (Person, String)>>,
}

pub async fn decide(
    bot: &Arc<Bot>,
    chat: &dyn Chat,
    platform: Platform,
    click: &Click,
) -> Result<Reaction> {
    let button = &click.button;
    let person = match &click.actor {
        Ok(actor) => &actor.person,
        Err((_, reason)) => return Ok(Reaction::Refused(ActRefusal::Unverified(reason.clone()))),
    };
    let each = match (button.action, &click.input) {
        (Action::Approve | Action::Reject, _) => Act::Press(button.action),
        (Action::RejectWithReason, None) => return Ok(Reaction::Form(Form::for_reason(button))),
        (Action::RejectWithReason, Some(reason)) => match form::words(&clean(reason)) {
            Ok(reason) => Act::Reject(reason),
            Err(refusal) => return Ok(Reaction::Refused(refusal)),
        },
        _ => return Ok(Reaction::Refused(ActRefusal::Stale)),
    };
    let mut reader = ListReader {
        bot,
        chat,
        platform,
        person,
        view: CardView::new(bot, chat, platform, PendingReader::Person(&person.id)).await,
        verified: HashMap::new(),
    };
    let mut askers = Vec::new();
    let mut refusals = Vec::new();
    let mut is_one_left = false;
    for ticket in bot.store.listing(&button.ticket.turn).await? {
        let Some(job) = bot.store.job(&ticket.turn).await? else {
            continue;
        };
        let turn = job.turn();
        let action = button.action;
        let was_waiting = waits_on(&job, &ticket);
        let Some(own) = reader.click_on(turn, Button { action, ticket }).await? else {
            continue;
        };
        match act(bot, chat, &own, each.clone()).await? {
            Err(refusal) if !is_repeat(&own, &refusal) => {
                is_one_left |= was_waiting;
                refusals.push((turn.asker.name.clone(), refusal))
            }
            _ => askers.push(turn.asker.name.clone()),
        }
    }
    if askers.is_empty() {
        let first = refusals.into_iter().next();
        return Ok(Reaction::Refused(
            first.map_or(ActRefusal::OldList, |own| own.1),
        ));
    }
    let message = match button.action {
        Action::Approve => render::decided_entry(Verdict::Approved, &askers, &refusals),
        Action::Reject => {
            let mut message = render::decided_entry(Verdict::Rejected, &askers, &refusals);
            message.buttons.push(Button {
                action: Action::RejectWithReason,
                ..button.clone()
            });
            message
        }
        _ => return Ok(Reaction::Nothing),
    };
    // Others may read the same entry, and still need it.
    Ok(match is_one_left {
        true => Reaction::Private(vec![message]),
        false => Reaction::Replace(message),
    })
}

fn waits_on(job: &Job, ticket: &Ticket) -> bool {
    matches!(job, Job::Question(question)
        if question.deadline_ms().is_some() && question.ticket().as_ref() == Some(ticket))
}

impl ListReader<'_> {
    /// Their click on a turn's own card. Gives `None` if they cannot see that.
    async fn click_on(&mut self, turn: &Turn, button: Button) -> Result<Option<Click>> {
        let address = self.bot.store.address_of(&turn.thread).await?;
        let Some((address, channel)) = address.zip(turn.context.channel.clone()) else {
            return Ok(None);
        };
        let (place, channel) = match self.view.place_of(turn, &address).await {
            None => return Ok(None),
            Some(CardPlace::Thread) => (
                ClickPlace::Thread(turn.thread.clone(), channel.clone()),
                channel,
            ),
            Some(CardPlace::Review(review)) => {
                (ClickPlace::Review(self.platform), review.channel.clone())
            }
        };
        let key = (channel, turn.database.clone());
        if !self.verified.contains_key(&key) {
            let actor = verify(self.bot, self.chat, self.person, &key.0, &key.1).await;
            self.verified.insert(key.clone(), actor);
        }
        Ok(Some(Click {
            place,
            actor: self.verified[&key].clone(),
            button,
            input: None,
            note: String::new(),
        }))
    }
}

/// The platform's word on someone who acts for a channel from outside it, with their groups there.
pub async fn verify(
    bot: &Bot,
    chat: &dyn Chat,
    person: &Person,
    channel: &ChannelId,
    database: &str,
) -> Result<Actor, (Person, String)> {
    let approvers = &bot.rules(database).approvers;
    let reason = match chat.verify_person(person, channel, approvers).await {
        Ok(Some(actor)) => return Ok(actor),
        Ok(None) => "you are not in that channel".to_owned(),
        Err(error) => format!("I could not confirm who you are ({error}); please try again"),
    };
    Err((person.clone(), reason))
}
