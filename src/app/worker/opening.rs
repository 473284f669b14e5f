//! Posts whose message opens a thread, and the question that then starts in it.

use anyhow::Result;

use super::Worker;
use crate::ids::{MessageId, TurnId};
use crate::job::ending::Outcome;
use crate::job::inbox::Submission;
use crate::job::post::Post;
use crate::job::question::Question;
use crate::job::schedule::result::ScheduledResult;
use crate::job::{Job, Work};
use crate::store::{Delivery, Lease};

/// What a new thread is for.
pub(super) enum Opener {
    ScheduledResult(Box<ScheduledResult>),
    Submission(Box<Submission>),
}

impl Opener {
    /// Gives `None` for a post that opens no thread.
    pub fn of(post: &Post) -> Option<Self> {
        match post {
            Post::ScheduledResult(result) => Some(Self::ScheduledResult(result.clone())),
            Post::Submission(submission) => Some(Self::Submission(submission.clone())),
            _ => None,
        }
    }

    fn title(&self) -> String {
        match self {
            Self::ScheduledResult(result) => result.question.clone(),
            Self::Submission(submission) => {
                let call = &submission.call;
                let subject = call.reason.as_ref().unwrap_or(&submission.text);
                format!("{}: {subject}", call.client)
            }
        }
    }
}

/// Has `posting` send the message, and starts the question under it. After a crash between the two,
/// the message is found again.
pub(super) async fn open_thread(
    worker: &Worker,
    lease: &Lease,
    id: &TurnId,
    opener: Opener,
    posting: impl Future<Output = Delivery>,
) -> Result<Delivery> {
    let store = &worker.bot.store;
    if let Some(started) = store.job(id).await? {
        let refused = || "its thread could not be opened".to_owned();
        return Ok(Delivery {
            message: started.turn().context.message.clone().ok_or_else(refused),
            apology: None,
        });
    }
    let mut delivery = posting.await;
    match (delivery.message.clone(), opener) {
        (Ok(root), opener) => start_under(worker, root, lease, id, opener).await?,
        (Err(reason), Opener::Submission(submission)) => {
            // The client is told, as the channel cannot be.
            delivery.apology = None;
            let turn = submission.turn(id.clone(), lease.thread.clone());
            let reason = format!("The card could not be posted: {reason}.");
            let fail = move |turn| Question::turn_away(turn, Outcome::Failed, reason);
            store.start_job(turn, &lease.address, fail).await?;
        }
        (Err(_), Opener::ScheduledResult(_)) => {}
    }
    Ok(delivery)
}

async fn start_under(
    worker: &Worker,
    root: MessageId,
    lease: &Lease,
    id: &TurnId,
    opener: Opener,
) -> Result<()> {
    let opened = worker
        .chat
        .thread_under(&lease.address, root.clone(), &opener.title());
    let mut turn = match &opener {
        Opener::ScheduledResult(result) => result.turn(id.clone(), opened.thread.clone()),
        Opener::Submission(submission) => submission.turn(id.clone(), opened.thread.clone()),
    };
    turn.context.message = Some(root);
    let rules = worker.bot.rules(&turn.database).clone();
    let start = move |turn| match opener {
        Opener::ScheduledResult(result) => Question::start_with_result(turn, result.run, &rules),
        Opener::Submission(submission) => Job::start(turn, Work::Question(submission.goal), None),
    };
    worker
        .bot
        .store
        .start_job(turn, &opened.address, start)
        .await?;
    worker.bot.wakers.wake(&opened.thread);
    Ok(())
}
