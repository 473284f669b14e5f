//! The worker: claims a thread, sends its outbox, takes its turns' next steps, and lets it go.
//!
//! Posts and steps run side by side, each in its own task, so a slow query holds back neither its
//! own card's update nor a Cancel, and a panic ends only one try of one step. Every step may run
//! twice, as two workers can overlap for a moment; only the one with the live lease is recorded.

mod draft;
mod outbox;
mod step;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::task::{Id, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::bot::Bot;
use crate::chat::Chat;
use crate::ids::{Platform, ThreadId, TurnId};
use crate::store::{Busy, LEASE, Lease, LeaseLost};
use crate::turn::{State, Turn};

/// How often the store is asked for work that no local signal announced.
const POLL: Duration = Duration::from_secs(1);
/// How many threads of one platform a process works on at once.
const MAX_THREADS: usize = 1024;
/// How long steps get to finish after SIGTERM.
const DRAIN: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Worker {
    pub bot: Arc<Bot>,
    pub chat: Arc<dyn Chat>,
}

/// A step in flight.
struct Stepping {
    turn: TurnId,
    status: &'static str,
    cancel: CancellationToken,
}

impl Worker {
    /// Works on a platform's threads until `stop`, and then finishes what it has begun.
    pub async fn serve(self, platform: Platform, stop: CancellationToken) {
        let (mut threads, give_up) = (JoinSet::new(), CancellationToken::new());
        while !stop.is_cancelled() {
            match self.bot.store.claim_due(platform, MAX_THREADS - threads.len()).await {
                Ok(leases) => {
                    for lease in leases {
                        let (worker, give_up) = (self.clone(), give_up.clone());
                        threads.spawn(async move {
                            if let Err(error) = worker.hold(&lease, &give_up).await {
                                tracing::warn!(thread = %lease.thread, error = format!("{error:#}"), "left a thread for the next claim");
                            }
                        });
                    }
                }
                Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot claim work from the store"),
            }
            tokio::select! {
                () = self.bot.wakers.platform(platform).notified() => {}
                () = tokio::time::sleep(POLL) => {}
                () = stop.cancelled() => {}
            }
            while threads.try_join_next().is_some() {}
        }
        if tokio::time::timeout(DRAIN, async { while threads.join_next().await.is_some() {} }).await.is_err() {
            give_up.cancel();
            threads.join_all().await;
        }
    }

    /// Works on one thread until all its turns have ended or are waiting for a person.
    ///
    /// # Errors
    /// Fails when the store does.
    pub async fn settle(&self, thread: &ThreadId, give_up: &CancellationToken) -> Result<()> {
        loop {
            if let Some(lease) = self.bot.store.claim(thread).await? {
                self.hold(&lease, give_up).await?;
                let is_resting = |turn: &Turn| matches!(turn.state, State::Awaiting { .. } | State::Previewing { .. });
                if self.bot.store.open_turns(thread).await?.iter().all(is_resting) {
                    return Ok(());
                }
            }
            // Another process holds the thread, or a step is waiting out its pause.
            if give_up.run_until_cancelled(tokio::time::sleep(POLL / 4)).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn hold(&self, lease: &Lease, give_up: &CancellationToken) -> Result<()> {
        let waker = Arc::new(Notify::new());
        self.bot.wakers.held.insert(lease.thread.clone(), waker.clone());
        let (mut tasks, cancel) = (JoinSet::new(), CancellationToken::new());
        let outcome = give_up.run_until_cancelled(self.work(lease, &waker, &mut tasks, &cancel)).await;
        self.bot.wakers.held.remove_if(&lease.thread, |_, held| Arc::ptr_eq(held, &waker));
        // A question or a click may have signalled this task just as it let go.
        if futures_util::FutureExt::now_or_never(waker.notified()).is_some() {
            self.bot.wakers.wake(&lease.thread);
        }
        // A cancelled query gets a moment to be stopped on its server.
        cancel.cancel();
        drop(tokio::time::timeout(Duration::from_secs(5), tasks.join_all()).await);
        match outcome {
            Some(outcome) => outcome,
            None => self.bot.store.release(lease).await,
        }
    }

    async fn work(
        &self,
        lease: &Lease,
        waker: &Notify,
        tasks: &mut JoinSet<Result<()>>,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let (mut steps, mut sender) = (HashMap::<Id, Stepping>::new(), None::<Id>);
        loop {
            match self.bot.store.agenda(lease, Busy { sending: sender.is_some(), stepping: !steps.is_empty() }).await {
                Ok(agenda) if agenda.released => return Ok(()),
                Ok(agenda) => {
                    if !agenda.posts.is_empty() {
                        let (worker, lease, cancel) = (self.clone(), lease.clone(), cancel.clone());
                        let send = async move {
                            cancel.run_until_cancelled(worker.send(&lease, agenda.posts)).await.unwrap_or(Ok(()))
                        };
                        sender = Some(tasks.spawn(send).id());
                    }
                    self.reconcile(lease, agenda.turns, &mut steps, tasks, cancel);
                }
                // Work in flight outlasts a short outage of the store, for as long as the lease could.
                Err(error) if error.is::<LeaseLost>() || lease.age() > LEASE => return Err(error),
                Err(_) => {}
            }
            let mut finished = tokio::select! {
                Some(finished) = tasks.join_next_with_id() => Some(finished),
                () = waker.notified() => None,
                () = tokio::time::sleep(POLL) => None,
            };
            while let Some(outcome) = finished {
                let (id, outcome) = outcome.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
                let turn = steps.remove(&id).map(|step| step.turn.0);
                sender.take_if(|sender| *sender == id);
                if let Err(error) = outcome {
                    tracing::warn!(thread = %lease.thread, turn, error = format!("{error:#}"), "a task failed, and will be tried again");
                    tokio::time::sleep(POLL / 2).await;
                }
                finished = tasks.try_join_next_with_id();
            }
        }
    }

    /// Cancels steps whose turns have moved on, and starts those that are due.
    fn reconcile(
        &self,
        lease: &Lease,
        due: Vec<Turn>,
        steps: &mut HashMap<Id, Stepping>,
        tasks: &mut JoinSet<Result<()>>,
        cancel: &CancellationToken,
    ) {
        for step in
            steps.values().filter(|step| !due.iter().any(|turn| turn.id == step.turn && turn.status() == step.status))
        {
            step.cancel.cancel();
        }
        // Drafts go one at a time, because a follow-up builds on the draft before it.
        let mut is_drafting = steps.values().any(|step| step.status == "drafting");
        for turn in due {
            let drafts = matches!(turn.state, State::Drafting(_));
            if steps.values().any(|step| step.turn == turn.id) || (drafts && std::mem::replace(&mut is_drafting, true))
            {
                continue;
            }
            let stepping = Stepping { turn: turn.id.clone(), status: turn.status(), cancel: cancel.child_token() };
            let step = step::Step { bot: self.bot.clone(), lease: lease.clone(), cancel: stepping.cancel.clone() };
            steps.insert(tasks.spawn(step.take(turn)).id(), stepping);
        }
    }
}
