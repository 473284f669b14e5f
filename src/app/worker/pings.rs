//! Spares the approvers a ping for each card.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::Worker;
use crate::app::bot::Bot;
use crate::ids::{Address, PersonId, ThreadId, TurnId};
use crate::job::Job;
use crate::store::Queued;

/// Takes from a call for review the pings of those who have just had one. Returns how many cards
/// wait, for those that are left.
pub(super) async fn thin_out(
    worker: &Worker,
    thread: &ThreadId,
    at: &Address,
    post: &mut Queued,
) -> Result<u64> {
    if !post.outgoing.post.calls_for_review() || post.outgoing.pings.is_empty() {
        return Ok(0);
    }
    let name = format!("{thread} {}", post.seq);
    let place = private_place(worker, at).await;
    let store = &worker.bot.store;
    let mut waiting = 0;
    for person in std::mem::take(&mut post.outgoing.pings) {
        if let Some(count) = store.claim_ping(&person, place, &post.turn, &name).await? {
            waiting = waiting.max(count);
            post.outgoing.pings.push(person);
        }
    }
    Ok(waiting)
}

/// The id of the channel or the thread, or nothing if it is known to be open to every member.
async fn private_place<'a>(worker: &Worker, at: &'a Address) -> &'a str {
    let Worker { bot, chat } = worker;
    if !chat.is_open_to(None, at).await.unwrap_or(false) {
        return at.innermost();
    }
    let channel = at.channel.as_str();
    let asking = chat.is_public(&at.channel);
    match bot.public_channels.get(channel, asking).await {
        Ok(true) => "",
        Ok(false) | Err(_) => channel,
    }
}

/// Makes up for the pings that were withheld, for ever.
pub async fn keep_pinging(bot: Arc<Bot>) {
    loop {
        tokio::time::sleep(bot.store.poll_interval() * 2).await;
        if let Err(error) = ping_for_withheld(&bot).await {
            tracing::warn!(error = format!("{error:#}"), "cannot ping the approvers");
        }
    }
}

/// Each person gets one reminder in each place, of a card that still waits and that they have not heard of.
async fn ping_for_withheld(bot: &Bot) -> Result<()> {
    let mut by_turn = BTreeMap::<(TurnId, String), Vec<PersonId>>::new();
    for ping in bot.store.take_withheld_pings().await? {
        by_turn
            .entry((ping.turn_id, ping.place))
            .or_default()
            .push(ping.person);
    }
    let mut told = BTreeSet::new();
    for ((id, place), mut people) in by_turn {
        people.retain(|person| !told.contains(&(person.clone(), place.clone())));
        if people.is_empty() {
            continue;
        }
        let question = bot.store.question(&id).await?;
        let Some(question) = question.filter(|own| own.deadline_ms().is_some()) else {
            continue;
        };
        told.extend(people.iter().map(|person| (person.clone(), place.clone())));
        let remind = move |job: &Job, now_ms| job.remind(people, now_ms);
        bot.wake_after_act(&bot.store.change_job(&question.turn, remind).await?);
    }
    Ok(())
}
