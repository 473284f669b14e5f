//! Starts and stops what `serve` runs for each platform: a listener and a worker.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use dashmap::DashMap;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::app::chat::listener::Listener;
use crate::app::worker::Worker;
use crate::ids::Platform;
use crate::system::runtime::{RuntimeThread, run_on};

/// How long events that have arrived get to be recorded at shutdown.
const EVENT_DRAIN: Duration = Duration::from_secs(3);

pub struct Platforms {
    bot: Arc<Bot>,
    /// No worker runs on it, so no fault in one can make a click miss its three seconds.
    listeners_thread: RuntimeThread,
    /// One for each platform, whether or not it has connected.
    pub listeners: Vec<Listener>,
    /// Each platform that has connected.
    pub chats: Arc<DashMap<Platform, Arc<dyn Chat>>>,
    listening: JoinSet<Result<()>>,
    events: TaskTracker,
    workers: TaskTracker,
    stop_listening: CancellationToken,
    stop_working: CancellationToken,
}

impl Platforms {
    pub fn new(bot: Arc<Bot>) -> Result<Self> {
        Ok(Self {
            bot,
            listeners_thread: RuntimeThread::start("listeners")?,
            listeners: Vec::new(),
            chats: Arc::default(),
            listening: JoinSet::new(),
            events: TaskTracker::new(),
            workers: TaskTracker::new(),
            stop_listening: CancellationToken::new(),
            stop_working: CancellationToken::new(),
        })
    }

    /// Starts a platform's worker and its listener, as soon as `connecting` gives the platform.
    pub fn start<C, Listening>(
        &mut self,
        platform: Platform,
        connecting: impl Future<Output = Result<C>> + Send + 'static,
        listen: fn(Arc<C>, Arc<Bot>, Listener) -> Listening,
    ) where
        C: Chat + 'static,
        Listening: Future<Output = Result<()>> + Send + 'static,
    {
        let listener = Listener::new(platform, self.stop_listening.clone(), self.events.clone());
        self.listeners.push(listener.clone());
        let bot = self.bot.clone();
        let chats = self.chats.clone();
        let workers = self.workers.clone();
        let listeners_thread = self.listeners_thread.handle().clone();
        let stop_working = self.stop_working.clone();
        self.listening.spawn(async move {
            let Some(connected) = listener.stop.run_until_cancelled(connecting).await else {
                return Ok(());
            };
            let chat = Arc::new(connected?);
            chats.insert(platform, chat.clone());
            let worker = Worker {
                bot: bot.clone(),
                chat: chat.clone(),
            };
            workers.spawn(worker.serve(platform, stop_working));
            run_on(&listeners_thread, listen(chat, bot, listener)).await
        });
    }

    /// Waits until a listener ends for good, as on a rejected token.
    pub async fn failure(&mut self) -> Error {
        while let Some(ended) = self.listening.join_next().await {
            match ended {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error,
                Err(panic) => return panic.into(),
            }
        }
        std::future::pending().await
    }

    /// Finishes the events first, so that the work which they start is finished too.
    pub async fn stop(self) {
        self.stop_listening.cancel();
        self.events.close();
        let listeners_end = async { tokio::join!(self.listening.join_all(), self.events.wait()) };
        drop(tokio::time::timeout(EVENT_DRAIN, listeners_end).await);
        self.stop_working.cancel();
        self.workers.close();
        self.workers.wait().await;
    }
}
