//! One worker's time with one thread, from its claim to its release.
//!
//! Posts and steps run side by side, each in its own task, so a slow query holds back neither its
//! own card's update nor a Cancel, and a panic ends only one try of one step. The tasks do the I/O
//! and report back; the worker checks in with the store.
//!
//! Three tokens stop work. `give_up` comes from outside, at shutdown or on Ctrl-C, and ends the
//! whole of it. `cancel` stops tasks: all of them then, or one step whose job has moved on.
//! `hand_over` fires just before `cancel` when another worker will go on with the job, so that a
//! query on BigQuery is left running for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{Id, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::check_in::{CheckIn, InFlight, NextWork};
use super::report::TaskReport;
use super::{Worker, step};
use crate::app::step::InterimReport;
use crate::warehouse::RunTokens;

use crate::ids::Platform;
use crate::job::StepId;
use crate::job::slot::Destination;
use crate::store::{Lease, LeaseLost};

/// How long a cancelled query gets to be stopped on its server, and a write to finish.
const WIND_DOWN: Duration = Duration::from_secs(5);
const FAILURES_BEFORE_DROPPING_ROWS: u32 = 4;

/// The work on one leased thread: its tasks, and what they have reported.
struct ThreadWorker<'a> {
    worker: &'a Worker,
    lease: &'a Lease,
    tasks: JoinSet<Result<Option<TaskReport>>>,
    /// Stops every task.
    cancel: CancellationToken,
    /// Tells the steps that another worker will go on with their jobs.
    hand_over: CancellationToken,
    /// The tasks that are sending posts. To each destination they go one at a time, in order.
    senders: HashMap<Id, Destination>,
    /// The tasks that are taking steps, each with its own way to stop.
    steps: HashMap<Id, (StepId, CancellationToken)>,
    /// Kept until they are committed, so that a short outage of the store costs no work.
    reports: Vec<TaskReport>,
    /// The steps that wait to hear that their reports have been committed.
    waiting: Vec<oneshot::Sender<()>>,
    /// How many check-ins in a row have failed.
    failures: u32,
}

/// Works on the thread until it needs nothing, the lease is lost, or `give_up` fires.
pub async fn work(worker: &Worker, lease: &Lease, give_up: &CancellationToken) -> Result<()> {
    let wakers = &worker.bot.wakers;
    let waker = Arc::new(Notify::new());
    let mut thread_worker = ThreadWorker {
        worker,
        lease,
        tasks: JoinSet::new(),
        cancel: CancellationToken::new(),
        hand_over: CancellationToken::new(),
        senders: HashMap::new(),
        steps: HashMap::new(),
        reports: Vec::new(),
        waiting: Vec::new(),
        failures: 0,
    };
    wakers.leased.insert(lease.thread.clone(), waker.clone());
    let outcome = thread_worker.run(&waker, give_up).await;
    wakers
        .leased
        .remove_if(&lease.thread, |_, current| Arc::ptr_eq(current, &waker));
    // A question or a click may have signalled this worker just as it let go.
    if waker.notified().now_or_never().is_some() {
        wakers.wake(&lease.thread);
    }
    outcome
}

impl ThreadWorker<'_> {
    async fn run(&mut self, waker: &Notify, give_up: &CancellationToken) -> Result<()> {
        let (interim, mut interims) = mpsc::unbounded_channel();
        while !give_up.is_cancelled() {
            match self.check_in().await {
                Ok(next) if next.is_released => return Ok(()),
                Ok(next) => self.start(next, &interim),
                Err(error) if error.is::<LeaseLost>() => {
                    self.wind_down().await;
                    return Err(error);
                }
                Err(error) => {
                    self.warn(&error, "cannot check in with the store");
                    // Work in flight outlasts a short outage of the store, for as long as the lease
                    // could.
                    if self.lease.age() > self.lease.term {
                        break;
                    }
                }
            }
            give_up
                .run_until_cancelled(self.wait(waker, &mut interims))
                .await;
        }
        // What has been done still counts, unless another worker has taken over.
        self.wind_down().await;
        let release = |check_in: CheckIn<'_>| Ok(check_in.release());
        self.commit(self.reports.clone(), release).await.map(drop)
    }

    async fn check_in(&mut self) -> Result<NextWork> {
        let steps = self.steps.values().map(|(step, _)| step.clone()).collect();
        let in_flight = InFlight {
            sending_to: self.senders.values().copied().collect(),
            steps,
        };
        let carry_on = move |check_in: CheckIn<'_>| check_in.carry_on(&in_flight);
        let outcome = self.commit(self.reports.clone(), carry_on.clone()).await;
        self.failures = if outcome.is_ok() {
            0
        } else {
            self.failures + 1
        };
        if self.failures < FAILURES_BEFORE_DROPPING_ROWS {
            return outcome;
        }
        // A store with no room for one turn's result may still take everything else.
        let reports = self.reports.iter().map(TaskReport::without_rows).collect();
        let next = self.commit(reports, carry_on).await?;
        self.failures = 0;
        Ok(next)
    }

    async fn commit(
        &mut self,
        reports: Vec<TaskReport>,
        conclude: impl FnOnce(CheckIn<'_>) -> Result<NextWork> + Send + 'static,
    ) -> Result<NextWork> {
        let bot = self.worker.bot.clone();
        let transaction = self.worker.bot.store.with_lease(self.lease, move |thread| {
            conclude(CheckIn::record(thread, &bot, reports)?)
        });
        let next = transaction.await?;
        self.reports.clear();
        for waiting in self.waiting.drain(..) {
            waiting.send(()).unwrap_or_default();
        }
        for job in &next.ended {
            self.worker.bot.log_if_ended(job);
        }
        Ok(next)
    }

    /// Returns when there is something to report, a person has acted, or the lease is to be
    /// renewed.
    async fn wait(
        &mut self,
        waker: &Notify,
        interims: &mut mpsc::UnboundedReceiver<InterimReport>,
    ) {
        let poll = self.worker.bot.store.poll_interval();
        let mut finished = Vec::new();
        tokio::select! {
            Some(task) = self.tasks.join_next_with_id() => finished.push(task),
            Some(interim) = interims.recv() => {
                let InterimReport { from, progress, committed } = interim;
                self.reports.push(TaskReport::Stepped { from, progress, spending: None, _memory: None });
                self.waiting.push(committed);
            }
            () = waker.notified() => {}
            () = tokio::time::sleep(poll) => {}
        }
        finished.extend(std::iter::from_fn(|| self.tasks.try_join_next_with_id()));
        let errors: Vec<_> = finished
            .into_iter()
            .filter_map(|task| self.collect(task).err())
            .collect();
        for error in errors {
            self.warn(&error, "a task failed, and will be tried again");
            tokio::time::sleep(poll / 2).await;
        }
    }

    fn start(&mut self, next: NextWork, interim: &mpsc::UnboundedSender<InterimReport>) {
        for (_, cancel) in self
            .steps
            .values()
            .filter(|(step, _)| next.overtaken.contains(&step.turn))
        {
            cancel.cancel();
        }
        for post in next.posts {
            let destination = post.outgoing.slot.destination();
            let worker = self.worker.clone();
            let lease = self.lease.clone();
            let cancel = self.cancel.clone();
            let send = async move {
                let seq = post.seq;
                let sending = cancel.run_until_cancelled(Box::pin(worker.send(&lease, post)));
                let delivery = sending.await.transpose()?;
                Ok(delivery.map(|delivery| TaskReport::Delivered { seq, delivery }))
            };
            self.senders
                .insert(self.tasks.spawn(send).id(), destination);
        }
        for job in next.started {
            let id = job.step_id();
            let cancel = self.cancel.child_token();
            let tokens = RunTokens {
                cancel: cancel.clone(),
                hand_over: self.hand_over.clone(),
            };
            let worker = self.worker.clone();
            let taking = step::take(worker, self.lease.clone(), job, tokens, interim.clone());
            self.steps
                .insert(self.tasks.spawn(taking).id(), (id, cancel));
        }
    }

    fn collect(&mut self, task: Result<(Id, Result<Option<TaskReport>>), JoinError>) -> Result<()> {
        let (id, outcome) = task.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.senders.remove(&id);
        let step = self.steps.remove(&id);
        self.reports.extend(outcome.map_err(|error| match step {
            Some((step, _)) => error.context(format!("turn {}", step.turn)),
            None => error,
        })?);
        Ok(())
    }

    fn warn(&self, error: &anyhow::Error, what: &str) {
        let error = format!("{error:#}");
        tracing::warn!(thread = %self.lease.thread, error, "{what}");
    }

    /// Cancels every task, and keeps what they report in the moment that they are given.
    async fn wind_down(&mut self) {
        // In the terminal, whoever interrupts a query goes on to cancel it.
        if self.lease.thread.platform() != Some(Platform::Terminal) {
            self.hand_over.cancel();
        }
        self.cancel.cancel();
        let collect_all = async {
            while let Some(task) = self.tasks.join_next_with_id().await {
                drop(self.collect(task));
            }
        };
        drop(tokio::time::timeout(WIND_DOWN, collect_all).await);
    }
}
