//! What a step has to do with the talk around it: it shows that it is at work, and reads what
//! people wrote before the question.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::step::Step;
use crate::app::chat::ThreadMessage;
use crate::render::line;
use crate::warehouse::Schema;

/// Work that ends sooner than this shows no sign.
const QUICK_WORK: Duration = Duration::from_millis(400);
/// A draft goes on without the thread's messages if they take longer to fetch.
const FETCH_TIME: Duration = Duration::from_secs(5);
/// How many of the latest messages go to the model, beside the thread's first.
const LATEST_MESSAGES: usize = 10;
const MESSAGE_CHARS: usize = 500;

impl Step {
    /// Keeps the platform's own sign of activity up for as long as `work` lasts.
    pub(super) async fn showing_activity<T>(&self, work: impl Future<Output = T>) -> T {
        if self.turn.watch.is_some() {
            return work.await;
        }
        let was_shown = AtomicBool::new(false);
        let keep_showing = async {
            let mut pause = QUICK_WORK;
            loop {
                tokio::time::sleep(pause).await;
                was_shown.store(true, Ordering::Relaxed);
                pause = self.chat.show_activity(&self.lease.address).await;
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = keep_showing => never,
        };
        if was_shown.into_inner() {
            let ending = self.chat.end_activity(&self.lease.address);
            drop(tokio::time::timeout(Duration::from_secs(1), ending).await);
        }
        outcome
    }

    /// A line for each message, with no name in it. One that names something hidden is left out.
    pub(super) async fn remarks_in_thread(&self, schema: &Schema) -> Vec<String> {
        let Some(question) = self
            .turn
            .context
            .message
            .as_ref()
            .filter(|_| self.bot.shares_threads)
        else {
            return Vec::new();
        };
        let fetch = self.chat.messages_before(&self.lease.address, question);
        let mut messages = match tokio::time::timeout(FETCH_TIME, fetch).await {
            Ok(Ok(messages)) => messages,
            Ok(Err(_)) | Err(_) => {
                tracing::warn!(turn = %self.turn.id, "cannot read the thread's earlier messages");
                return Vec::new();
            }
        };
        let is_fit = |message: &ThreadMessage| {
            !message.text.trim().is_empty() && !schema.guard.mentions_hidden(&message.text)
        };
        messages.retain(is_fit);
        if messages.len() > LATEST_MESSAGES + 1 {
            messages.drain(1..messages.len() - LATEST_MESSAGES);
        }
        let remark = |message: ThreadMessage| {
            let who = if message.author == self.turn.asker.id {
                "The asker"
            } else {
                "A colleague"
            };
            format!("{who}: {}", line(&message.text, MESSAGE_CHARS))
        };
        messages.into_iter().map(remark).collect()
    }
}
