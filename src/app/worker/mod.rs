//! The worker: claims a thread, sends its outbox, takes its jobs' next steps, and lets it go.
//!
//! Every step but a write may run twice, as two workers can overlap for a moment. Only the one with
//! the live lease is recorded.

mod check_in;
mod opening;
mod outbox;
pub mod pings;
mod report;
mod step;
mod thread;
mod widening;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::ids::{Platform, ThreadId};
use crate::job::Job;
use crate::store::Lease;

/// How many threads of one platform a process works on at once.
const MAX_THREADS: usize = 1024;
/// How long work waits at start-up for the platform to say who can read some threads.
const WIDENING_WAIT: Duration = Duration::from_secs(5);
const CLOCK_CHECK: Duration = Duration::from_secs(15);
/// How long steps get to finish after SIGTERM.
const DRAIN: Duration = Duration::from_secs(20);

/// Works on the threads of one front end.
#[derive(Clone)]
pub struct Worker {
    pub bot: Arc<Bot>,
    pub chat: Arc<dyn Chat>,
}

impl Worker {
    /// Works on a platform's threads until `stop`, and then finishes what it has begun.
    pub async fn serve(self, platform: Platform, stop: CancellationToken) {
        let widening = self.clone().widen_audiences(platform);
        let mut widening = AbortOnDropHandle::new(tokio::spawn(widening));
        // The first questions after an upgrade should find what the team has taught.
        drop(tokio::time::timeout(WIDENING_WAIT, &mut widening).await);
        let mut threads = JoinSet::new();
        let give_up = CancellationToken::new();
        let _clock_check = AbortOnDropHandle::new(tokio::spawn(self.clone().check_the_clock()));
        while !stop.is_cancelled() {
            match self
                .bot
                .store
                .claim_due(platform, MAX_THREADS - threads.len())
                .await
            {
                Ok(leases) => {
                    for lease in leases {
                        threads.spawn(self.clone().work_on(lease, give_up.clone()));
                    }
                }
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::warn!(error, "cannot claim work from the store");
                }
            }
            tokio::select! {
                () = self.bot.wakers.platform(platform).notified() => {}
                () = tokio::time::sleep(self.bot.store.poll_interval()) => {}
                () = stop.cancelled() => {}
            }
            while threads.try_join_next().is_some() {}
        }
        let all_finish = async { while threads.join_next().await.is_some() {} };
        if tokio::time::timeout(DRAIN, all_finish).await.is_err() {
            give_up.cancel();
            threads.join_all().await;
        }
    }

    /// A schedule that has run by a clock that was ahead would otherwise rest for that long.
    async fn check_the_clock(self) {
        loop {
            if let Err(error) = self.bot.store.wake_schedules_from_the_future().await {
                let error = format!("{error:#}");
                tracing::debug!(
                    error,
                    "cannot look for schedules that ran ahead of the clock"
                );
            }
            tokio::time::sleep(CLOCK_CHECK).await;
        }
    }

    async fn work_on(self, lease: Lease, give_up: CancellationToken) {
        if let Err(error) = thread::work(&self, &lease, &give_up).await {
            let error = format!("{error:#}");
            tracing::warn!(thread = %lease.thread, error, "left a thread for the next claim");
        }
    }

    /// Works on one thread until all its jobs have ended or are waiting for a person.
    pub async fn work_until_idle(
        &self,
        thread: &ThreadId,
        give_up: &CancellationToken,
    ) -> Result<()> {
        loop {
            if let Some(lease) = self.bot.store.claim(thread).await? {
                thread::work(self, &lease, give_up).await?;
                let waits = |job: &Job| {
                    job.as_question()
                        .is_some_and(|own| own.deadline_ms().is_some())
                };
                if self.bot.store.open_jobs(thread).await?.iter().all(waits) {
                    return Ok(());
                }
            }
            // Another process holds the thread, or a step is waiting out its pause.
            if give_up
                .run_until_cancelled(tokio::time::sleep(self.bot.store.poll_interval() / 4))
                .await
                .is_none()
            {
                return Ok(());
            }
        }
    }
}
