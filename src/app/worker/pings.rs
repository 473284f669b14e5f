//! Spares the approvers a ping for each card.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use crate::app::bot::Bot;
use crate::ids::{PersonId, ThreadId, TurnId};
use crate::job::Job;
use crate::store::Queued;

/// Takes from a call for review the pings of those who have just had one. Returns how many cards
/// wait, for those that are left.
pub(super) async fn thin_out(bot: &Bot, thread: &ThreadId, post: &mut Queued) -> Result<u64> {
    if !post.outgoing.post.calls_for_review() {
        return Ok(0);
    }
    let name = format!("{thread} {}", post.seq);
    let mut waiting = 0;
    for person in std::mem::take(&mut post.outgoing.pings) {
        if let Some(count) = bot.store.claim_ping(&person, &post.turn, &name).await? {
            waiting = waiting.max(count);
            post.outgoing.pings.push(person);
        }
    }
    Ok(waiting)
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

/// Each person gets one reminder, of a card that still waits and that they have not heard of.
async fn ping_for_withheld(bot: &Bot) -> Result<()> {
    let mut by_turn = BTreeMap::<TurnId, Vec<PersonId>>::new();
    for ping in bot.store.take_withheld_pings().await? {
        by_turn.entry(ping.turn_id).or_default().push(ping.person);
    }
    let mut told = BTreeSet::new();
    for (id, mut people) in by_turn {
        people.retain(|person| !told.contains(person));
        if people.is_empty() {
            continue;
        }
        let question = bot.store.question(&id).await?;
        let Some(question) = question.filter(|own| own.deadline_ms().is_some()) else {
            continue;
        };
        told.extend(people.clone());
        let remind = move |job: &Job, now_ms| job.remind(people, now_ms);
        bot.wake_after_act(&bot.store.change_job(&question.turn, remind).await?);
    }
    Ok(())
}
