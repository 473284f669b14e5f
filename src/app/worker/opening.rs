//! Posts whose message opens a thread, and the question that then starts in it.

use anyhow::{Context, Result};

use super::Worker;
use crate::ids::{Address, MessageId};
use crate::job::change::Change;
use crate::job::ending::Outcome;
use crate::job::post::Post;
use crate::job::question::Question;
use crate::job::schedule::result::ScheduledResult;
use crate::job::turn::Turn;
use crate::job::{Job, Work};
use crate::store::{Delivery, Lease, Queued};

/// Has `posting` send the message and, if that opens a thread, starts the question under it. After
/// a crash between the two, the message is found again.
pub(super) async fn post_and_open(
    worker: &Worker,
    lease: &Lease,
    queued: &Queued,
    posting: impl Future<Output = Delivery>,
) -> Result<Delivery> {
    let post = &queued.outgoing.post;
    if !matches!(post, Post::ScheduledResult(_) | Post::Submission(_)) {
        return Ok(posting.await);
    }
    let Worker { bot, chat } = worker;
    let id = queued.turn.clone();
    if let Some(started) = bot.store.job(&id).await? {
        let refused = || "its thread could not be opened".to_owned();
        return Ok(Delivery {
            message: started.turn().context.message.clone().ok_or_else(refused),
            apology: None,
        });
    }
    if let Post::ScheduledResult(result) = post
        && let Some(thread) = &result.card_thread
    {
        return hand_to_cards_thread(worker, result.turn(id, thread.clone()), result).await;
    }
    let mut delivery = posting.await;
    match (delivery.message.clone(), post.clone()) {
        (Ok(root), Post::ScheduledResult(result)) => {
            let opened = chat.thread_under(&lease.address, root.clone(), &result.title);
            let turn = result.turn(id, opened.thread);
            let rules = bot.rules(&turn.database).clone();
            let start = move |turn| Question::start_with_result(turn, *result, &rules);
            start_under(worker, root, &opened.address, turn, start).await?;
        }
        (Ok(root), Post::Submission(submission)) => {
            let subject = submission.call.reason.as_ref().unwrap_or(&submission.text);
            let title = format!("{}: {subject}", submission.call.client);
            let opened = chat.thread_under(&lease.address, root.clone(), &title);
            let turn = submission.turn(id, opened.thread);
            let start = move |turn| Job::start(turn, Work::Question(submission.goal), None);
            start_under(worker, root, &opened.address, turn, start).await?;
        }
        (Err(reason), Post::Submission(submission)) => {
            // The client is told, as the channel cannot be.
            delivery.apology = None;
            let turn = submission.turn(id, lease.thread.clone());
            let reason = format!("The card could not be posted: {reason}.");
            let fail = move |turn| Question::turn_away(turn, Outcome::Failed, reason);
            bot.store.start_job(turn, &lease.address, fail).await?;
        }
        _ => {}
    }
    Ok(delivery)
}

/// A schedule's first run is posted by the outbox of its card's thread, after the word that it has
/// been approved.
async fn hand_to_cards_thread(
    worker: &Worker,
    turn: Turn,
    result: &ScheduledResult,
) -> Result<Delivery> {
    let address = worker.bot.store.address_of(&turn.thread).await?;
    let address = address.context("a schedule's card has no thread")?;
    let root = address.root.clone().unwrap_or(MessageId::from_number(0));
    let rules = worker.bot.rules(&turn.database).clone();
    let result = result.clone();
    let start = move |turn| Question::start_with_result(turn, result, &rules);
    start_under(worker, root.clone(), &address, turn, start).await?;
    Ok(Delivery {
        message: Ok(root),
        apology: None,
    })
}

async fn start_under(
    worker: &Worker,
    root: MessageId,
    address: &Address,
    mut turn: Turn,
    start: impl FnOnce(Turn) -> Change + Send + 'static,
) -> Result<()> {
    let thread = turn.thread.clone();
    turn.context.message = Some(root);
    worker.bot.store.start_job(turn, address, start).await?;
    worker.bot.wakers.wake(&thread);
    Ok(())
}
