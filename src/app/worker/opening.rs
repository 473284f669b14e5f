//! Posts whose message opens a thread, and the turn that then starts in it.

use anyhow::Result;

use super::Worker;
use crate::ids::{MessageId, TurnId};
use crate::job::Outcome;
use crate::job::inbox::Submission;
use crate::job::post::Post;
use crate::job::scheduled_result::ScheduledResult;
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
            Post::ScheduledResult(scheduled_result) => {
                Some(Self::ScheduledResult(scheduled_result.clone()))
            }
            Post::Submission(submission) => Some(Self::Submission(submission.clone())),
            _ => None,
        }
    }
}

impl Worker {
    /// Has `posting` send the message, and starts the turn under it. After a crash between the two,
    /// the message is found again.
    pub(super) async fn open_thread(
        &self,
        lease: &Lease,
        turn: &TurnId,
        opener: Opener,
        posting: impl Future<Output = Delivery>,
    ) -> Result<Delivery> {
        if let Some(started) = self.bot.store.turn(turn).await? {
            let refused = || "its thread could not be opened".to_owned();
            return Ok(Delivery {
                message: started.context.message.ok_or_else(refused),
                apology: None,
            });
        }
        let mut delivery = posting.await;
        match (delivery.message.clone(), opener) {
            (Ok(root), opener) => self.start_under(root, lease, turn, opener).await?,
            (Err(reason), Opener::Submission(submission)) => {
                // The client is told, as the channel cannot be.
                delivery.apology = None;
                let question = submission.question(turn.clone(), lease.thread.clone());
                let reason = format!("The card could not be posted: {reason}.");
                let fail = move |question, now_ms| {
                    submission.turn_away(question, Outcome::Failed, reason, now_ms)
                };
                self.bot.store.ask(question, &lease.address, fail).await?;
            }
            (Err(_), Opener::ScheduledResult(_)) => {}
        }
        Ok(delivery)
    }

    async fn start_under(
        &self,
        root: MessageId,
        lease: &Lease,
        turn: &TurnId,
        opener: Opener,
    ) -> Result<()> {
        let title = match &opener {
            Opener::ScheduledResult(scheduled_result) => scheduled_result.question.clone(),
            Opener::Submission(submission) => {
                let call = &submission.call;
                let subject = call.reason.as_ref().unwrap_or(&submission.text);
                format!("{}: {subject}", call.client)
            }
        };
        let opened = self.chat.thread_under(&lease.address, root.clone(), &title);
        let mut question = match &opener {
            Opener::ScheduledResult(scheduled_result) => {
                scheduled_result.question(turn.clone(), opened.thread.clone())
            }
            Opener::Submission(own) => own.question(turn.clone(), opened.thread.clone()),
        };
        question.context.message = Some(root);
        let rules = self.bot.rules(&question.database);
        let start = move |question, now_ms| match opener {
            Opener::ScheduledResult(scheduled_result) => {
                scheduled_result.tell(question, &rules, now_ms)
            }
            Opener::Submission(submission) => submission.start(question, now_ms),
        };
        self.bot.store.ask(question, &opened.address, start).await?;
        self.bot.wakers.wake(&opened.thread);
        Ok(())
    }
}
