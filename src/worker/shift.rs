//! One worker's time with one thread, from its claim to its release.
//!
//! Posts and steps run side by side, each in its own task, so a slow query holds back neither its
//! own card's update nor a Cancel, and a panic ends only one try of one step. The tasks do the I/O
//! and report back; the shift checks in with the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::{Id, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::agenda::{self, Agenda, InFlight, Report};
use super::step::Step;
use super::{POLL, Worker};
use crate::bot::Bot;
use crate::store::{Held, LEASE, Lease, LeaseLost};
use crate::turn::Stage;

/// How long a cancelled query gets to be stopped on its server, and a write to finish.
const WIND_DOWN: Duration = Duration::from_secs(5);

/// A report from a step that goes on, and the means to tell that step that it has been committed.
pub type Interim = (Report, oneshot::Sender<()>);

struct Shift<'a> {
    worker: &'a Worker,
    lease: &'a Lease,
    tasks: JoinSet<Result<Option<Report>>>,
    cancel: CancellationToken,
    sender: Option<Id>,
    steps: HashMap<Id, (Stage, CancellationToken)>,
    /// Kept until they are committed, so that a short outage of the store costs no work.
    reports: Vec<Report>,
    waiting: Vec<oneshot::Sender<()>>,
}

/// Works on the thread until it needs nothing, the lease is lost, or `give_up` fires.
pub async fn work(worker: &Worker, lease: &Lease, give_up: &CancellationToken) -> Result<()> {
    let (wakers, waker) = (&worker.bot.wakers, Arc::new(Notify::new()));
    let mut shift = Shift {
        worker,
        lease,
        tasks: JoinSet::new(),
        cancel: CancellationToken::new(),
        sender: None,
        steps: HashMap::new(),
        reports: Vec::new(),
        waiting: Vec::new(),
    };
    wakers.held.insert(lease.thread.clone(), waker.clone());
    let outcome = shift.run(&waker, give_up).await;
    wakers.held.remove_if(&lease.thread, |_, held| Arc::ptr_eq(held, &waker));
    // A question or a click may have signalled this shift just as it let go.
    if waker.notified().now_or_never().is_some() {
        wakers.wake(&lease.thread);
    }
    outcome
}

impl Shift<'_> {
    async fn run(&mut self, waker: &Notify, give_up: &CancellationToken) -> Result<()> {
        let (interim, mut interims) = mpsc::unbounded_channel();
        while !give_up.is_cancelled() {
            let steps = self.steps.values().map(|(stage, _)| stage.clone()).collect();
            let in_flight = InFlight { is_sending: self.sender.is_some(), steps };
            match self.commit(move |thread, bot, reports| agenda::check_in(thread, bot, reports, &in_flight)).await {
                Ok(agenda) if agenda.is_released => return Ok(()),
                Ok(agenda) => self.follow(agenda, &interim),
                // Work in flight outlasts a short outage of the store, for as long as the lease could.
                Err(error) if error.is::<LeaseLost>() || self.lease.age() > LEASE => {
                    self.wind_down().await;
                    return Err(error);
                }
                Err(_) => {}
            }
            let mut finished = None;
            tokio::select! {
                Some(task) = self.tasks.join_next_with_id() => finished = Some(task),
                Some((report, waiting)) = interims.recv() => {
                    self.reports.push(report);
                    self.waiting.push(waiting);
                }
                () = waker.notified() => {}
                () = tokio::time::sleep(POLL) => {}
                () = give_up.cancelled() => {}
            }
            while let Some(task) = finished.take().or_else(|| self.tasks.try_join_next_with_id()) {
                if let Err(error) = self.collect(task) {
                    let (thread, error) = (&self.lease.thread, format!("{error:#}"));
                    tracing::warn!(%thread, error, "a task failed, and will be tried again");
                    tokio::time::sleep(POLL / 2).await;
                }
            }
        }
        self.wind_down().await;
        self.commit(agenda::check_out).await.map(drop)
    }

    async fn commit(
        &mut self,
        check: impl FnOnce(&mut Held, &Bot, Vec<Report>) -> Result<Agenda> + Send + 'static,
    ) -> Result<Agenda> {
        let (bot, reports) = (self.worker.bot.clone(), self.reports.clone());
        let agenda = self.worker.bot.store.hold(self.lease, move |thread| check(thread, &bot, reports)).await?;
        self.reports.clear();
        for waiting in self.waiting.drain(..) {
            waiting.send(()).unwrap_or_default();
        }
        agenda.ended.iter().for_each(|turn| self.worker.bot.ended(turn));
        Ok(agenda)
    }

    fn follow(&mut self, agenda: Agenda, interim: &mpsc::UnboundedSender<Interim>) {
        for (_, cancel) in self.steps.values().filter(|(stage, _)| agenda.overtaken.contains(&stage.turn)) {
            cancel.cancel();
        }
        if let Some(post) = agenda.post {
            let (worker, lease, cancel) = (self.worker.clone(), self.lease.clone(), self.cancel.clone());
            let send = async move { cancel.run_until_cancelled(worker.send(&lease, post)).await.transpose() };
            self.sender = Some(self.tasks.spawn(send).id());
        }
        for turn in agenda.started {
            let (stage, cancel) = (turn.stage(), self.cancel.child_token());
            let step = Step { bot: self.worker.bot.clone(), turn, cancel: cancel.clone(), interim: interim.clone() };
            self.steps.insert(self.tasks.spawn(step.take()).id(), (stage, cancel));
        }
    }

    fn collect(&mut self, task: Result<(Id, Result<Option<Report>>), JoinError>) -> Result<()> {
        let (id, outcome) = task.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.sender.take_if(|sender| *sender == id);
        let step = self.steps.remove(&id);
        self.reports.extend(outcome.map_err(|error| match step {
            Some((stage, _)) => error.context(format!("turn {}", stage.turn)),
            None => error,
        })?);
        Ok(())
    }

    async fn wind_down(&mut self) {
        self.cancel.cancel();
        let collect_all = async {
            while let Some(task) = self.tasks.join_next_with_id().await {
                drop(self.collect(task));
            }
        };
        drop(tokio::time::timeout(WIND_DOWN, collect_all).await);
    }
}
