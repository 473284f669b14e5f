//! Sends a thread's posts in order.
//!
//! After a try whose outcome is unclear, the thread is searched for the part before it is sent
//! again. Where it cannot be searched, the part is sent again: a duplicate beats a lost answer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::Worker;
use crate::chat::{ChatError, patiently};
use crate::ids::{MessageId, digest};
use crate::render::{self, Part};
use crate::store::{Delivery, LEASE, Lease, Queued};
use crate::turn::post::{Notice, Post};

/// A post that no try has delivered for this long is given up.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

impl Worker {
    pub(super) async fn send(&self, lease: &Lease, posts: Vec<Queued>) -> Result<()> {
        for post in posts {
            let (delivery, apology) = self.deliver(lease, &post).await?;
            let result = if matches!(delivery, Delivery::Sent(_)) { "sent" } else { "dead" };
            self.bot.telemetry.metrics.add("posts_total", ("result", result), 1);
            // An apology that cannot be posted gets none of its own.
            let apology = apology
                .filter(|_| !matches!(post.outgoing.post, Post::Notice(Notice::Undelivered { .. } | Notice::Working)));
            self.bot.store.settle(lease, &post, delivery, apology).await?;
        }
        Ok(())
    }

    async fn deliver(&self, lease: &Lease, post: &Queued) -> Result<(Delivery, Option<Notice>)> {
        let parts = self.render(post).await?;
        let patience = PATIENCE.saturating_sub(Duration::from_millis(post.age_ms.unsigned_abs()));
        let dead = |reason: String| {
            tracing::warn!(turn = %post.turn, post = post.outgoing.slot, reason, "a post cannot be delivered");
            Delivery::Dead { reason }
        };
        if post.outgoing.replaces {
            let (Some(id), Some(Part::Message(message))) =
                (self.bot.store.message_id(&post.turn, &post.outgoing.slot).await?, parts.last())
            else {
                return Ok((dead("the message to edit was never posted".to_owned()), None));
            };
            let update = patiently(patience, || self.chat.update(&lease.address, &id, message))
                .await
                .map_err(|error| error.to_string());
            return Ok((update.map_or_else(dead, |()| Delivery::Sent(id.clone())), None));
        }

        let (mut sent, mut refused_files) = (None::<MessageId>, Vec::new());
        for (at, part) in parts.iter().enumerate() {
            let key = &digest([post.turn.0.clone(), post.seq.to_string(), at.to_string()])[..24];
            let is_unclear = AtomicBool::new(post.attempted);
            let try_once = || async {
                if is_unclear.load(Ordering::Relaxed) {
                    match self.chat.find(&lease.address, key, part).await {
                        Ok(Some(found)) => return Ok(found),
                        Ok(None) | Err(ChatError::Refused(_)) => {}
                        Err(passing) => return Err(passing),
                    }
                }
                // A process that was frozen must learn whether it still holds the thread before it speaks.
                if lease.age() > LEASE / 2 {
                    return Err(ChatError::Wait(Duration::from_millis(200)));
                }
                let posted = self.chat.post(&lease.address, key, part).await;
                if let Err(ChatError::Unclear(reason)) = &posted {
                    tracing::warn!(turn = %post.turn, reason, "a post may not have arrived");
                    is_unclear.store(true, Ordering::Relaxed);
                }
                posted
            };
            match (patiently(patience, try_once).await.map_err(|error| error.to_string()), part) {
                (Ok(id), Part::Message(_)) => sent = Some(id),
                (Ok(_), Part::File(_)) => {}
                (Err(reason), Part::File(file)) if matches!(post.outgoing.post, Post::Answer(_)) => {
                    refused_files.push((file.name.clone(), reason))
                }
                // No later part goes out, so a card whose SQL is not all there never gets its buttons.
                (Err(reason), _) => {
                    return Ok((
                        dead(reason.clone()),
                        Some(Notice::Undelivered { what: "a message".to_owned(), reason }),
                    ));
                }
            }
        }
        let apology =
            refused_files.into_iter().reduce(|(names, reason), (name, _)| (format!("{names} or {name}"), reason));
        Ok((
            sent.map_or_else(|| dead("it had no message".to_owned()), Delivery::Sent),
            apology.map(|(what, reason)| Notice::Undelivered { what, reason }),
        ))
    }

    async fn render(&self, post: &Queued) -> Result<Vec<Part>> {
        let rows =
            if matches!(post.outgoing.post, Post::Answer(_)) { self.bot.store.rows(&post.turn).await? } else { None };
        rows.iter().for_each(|rows| self.chat.receive_rows(&post.turn, rows));
        let is_heavy = rows.as_ref().is_some_and(|rows| rows.rows.len() > 1);
        let (worker, post) = (self.clone(), post.clone());
        let render = move || {
            let (limits, fonts) = (worker.chat.limits(), &worker.bot.fonts);
            render::parts(
                &post.outgoing.post,
                &render::Context { turn: &post.turn, receipt: &post.receipt, rows: rows.as_ref(), limits, fonts },
            )
        };
        // A chart or a large CSV takes long enough to delay a click's acknowledgement.
        Ok(if is_heavy { tokio::task::spawn_blocking(render).await? } else { render() })
    }
}
