//! Sends one post, part by part.
//!
//! After a try whose outcome is unclear, the thread is searched for the part before it is sent
//! again. Where it cannot be searched, the part is sent again: a duplicate beats a lost answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};

use super::opening::post_and_open;
use super::{Worker, pings};
use crate::app::bot::Bot;
use crate::app::chat::{ChatError, retry_for};
use crate::ids::{Address, MessageId, TurnId, digest};
use crate::render::{self, Part, Setting};
use crate::sql::rows::Rows;
use crate::store::{Delivery, Lease, LoadedResults, Queued};
use crate::system::memory::Reservation;
use crate::system::runtime::{SMALL_INPUT_BYTES, offload_if_large};
use crate::warehouse::WarehouseError;

use crate::job::notice::Notice;
use crate::job::post::Post;
use crate::job::report::{FinishedQuery, Report};
use crate::job::slot::{Slot, SlotKind};

/// A post that no try has delivered for this long is given up.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

/// Where a post goes, and under which claim. That may be outside the claimed thread.
#[derive(Clone, Copy)]
struct PostTarget<'a> {
    lease: &'a Lease,
    address: &'a Address,
}

impl Worker {
    pub(super) async fn send(&self, lease: &Lease, mut post: Queued) -> Result<Delivery> {
        let patience = PATIENCE.saturating_sub(Duration::from_millis(post.age_ms.unsigned_abs()));
        let address = match post.outgoing.slot {
            Slot::Review(..) => lease
                .thread
                .platform()
                .and_then(|own| self.bot.review_address(own)),
            _ => Some(lease.address.clone()),
        };
        let Some(address) = &address else {
            let delivery = Delivery {
                message: Err("there is no longer a review channel".to_owned()),
                apology: None,
            };
            self.observe(&post, &delivery);
            return Ok(delivery);
        };
        let target = PostTarget { lease, address };
        let statements = match self.statements_for(&post).await? {
            Ok(statements) => statements,
            Err(reason) => {
                let delivery = undelivered(reason);
                self.observe(&post, &delivery);
                return Ok(delivery);
            }
        };
        let waiting = pings::thin_out(self, &lease.thread, address, &mut post).await?;
        let (parts, _reservation) = self.render(target, &post, statements, waiting).await?;
        let mut delivery = match parts {
            Some(parts) if post.outgoing.replaces => {
                let id = self
                    .bot
                    .store
                    .message_id(&post.turn, post.outgoing.slot)
                    .await?;
                Delivery {
                    message: self
                        .update(target, id, &post.outgoing.post, &parts, patience)
                        .await,
                    apology: None,
                }
            }
            Some(parts) => {
                let posting = self.post(target, &post, &parts, patience);
                post_and_open(self, lease, &post, posting).await?
            }
            None => undelivered("it could not be laid out".to_owned()),
        };
        // An apology that cannot be posted gets none of its own.
        if matches!(post.outgoing.post, Post::Notice(Notice::Undelivered { .. })) {
            delivery.apology = None;
        }
        if let (Slot::Review(..), Some(Notice::Undelivered { what, .. })) =
            (post.outgoing.slot, &mut delivery.apology)
        {
            *what += " in the review channel";
        }
        self.observe(&post, &delivery);
        Ok(delivery)
    }

    /// Logs and counts what became of a post.
    fn observe(&self, post: &Queued, delivery: &Delivery) {
        let metrics = &self.bot.telemetry.metrics;
        if let Err(reason) = &delivery.message {
            let slot = post.outgoing.slot;
            tracing::warn!(turn = %post.turn, post = %slot, reason, "a post cannot be delivered");
            return metrics.posts.add("dead", 1);
        }
        metrics.posts.add("sent", 1);
        match (&post.outgoing.post, post.outgoing.awaited_since_ms) {
            (Post::Card(_), Some(asked_ms)) => metrics.card_wait.observe_since(asked_ms),
            (Post::Answer(_), Some(approved_ms)) => metrics.answer_wait.observe_since(approved_ms),
            _ => {}
        }
    }

    async fn update(
        &self,
        PostTarget { lease, address }: PostTarget<'_>,
        id: Option<MessageId>,
        post: &Post,
        parts: &[Part],
        patience: Duration,
    ) -> Result<MessageId, String> {
        let (Some(id), Some(Part::Message(message))) = (id, parts.last()) else {
            return Err("the message to edit was never posted".to_owned());
        };
        let try_once = || async {
            require_fresh(lease)?;
            if post.ends_a_wait() {
                match self.chat.delete(address, &id).await {
                    // The line must at least lose its button.
                    Err(ChatError::Refused(_)) => {}
                    outcome => return outcome,
                }
            }
            self.chat.update(address, &id, message).await
        };
        let updated = retry_for(patience, try_once).await;
        updated.map(|()| id).map_err(|error| error.to_string())
    }

    async fn post(
        &self,
        target: PostTarget<'_>,
        post: &Queued,
        parts: &[Part],
        patience: Duration,
    ) -> Delivery {
        let mut message = Err("it had no message".to_owned());
        let mut refused: Vec<(String, String)> = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            let mut names = vec![post.turn.to_string(), post.seq.to_string(), at.to_string()];
            // A run posts from two outboxes, which may lead to one thread: first its schedule's, and
            // then that thread's own.
            let is_scheduled_result = matches!(post.outgoing.post, Post::ScheduledResult(_));
            if is_scheduled_result || target.address.root.is_none() {
                names.push(target.lease.thread.to_string());
            }
            let key = &digest(names)[..24];
            let is_unclear = AtomicBool::new(post.attempted);
            let try_once = || self.post_part_once(target, key, part, &is_unclear);
            let posted = retry_for(patience, try_once).await;
            match (posted.map_err(|error| error.to_string()), part) {
                (Ok(id), Part::Message(_)) if refused.is_empty() => message = Ok(id),
                (Ok(_), _) => {}
                // No later part goes out, so a card whose SQL is not all there never gets its
                // buttons.
                (Err(reason), _) if !can_go_without(&post.outgoing.post, part) => {
                    return undelivered(reason);
                }
                (Err(reason), Part::File(file)) => refused.push((file.name.clone(), reason)),
                (Err(reason), Part::Message(_)) => {
                    message = Err(reason.clone());
                    refused.push(("a message of the answer".to_owned(), reason));
                }
            }
        }
        Delivery {
            message,
            apology: apology_for(refused),
        }
    }

    /// `is_unclear` says, from try to try, that the part may be in the thread already.
    async fn post_part_once(
        &self,
        PostTarget { lease, address }: PostTarget<'_>,
        key: &str,
        part: &Part,
        is_unclear: &AtomicBool,
    ) -> Result<MessageId, ChatError> {
        if is_unclear.load(Ordering::Relaxed) {
            match self.chat.find(address, key, part).await {
                Ok(Some(found)) => return Ok(found),
                Ok(None) | Err(ChatError::Refused(_)) => {}
                Err(passing) => return Err(passing),
            }
        }
        self.chat.prepare_to_post(address).await?;
        require_fresh(lease)?;
        let posted = self.chat.post(address, key, part).await;
        if let Err(ChatError::Unclear(reason)) = &posted {
            tracing::warn!(thread = %lease.thread, reason, "a post may not have arrived");
            is_unclear.store(true, Ordering::Relaxed);
        }
        posted
    }

    /// An announcement links to its thread, and a reminder to the announcement.
    async fn link_for(&self, target: PostTarget<'_>, post: &Queued) -> Result<Option<String>> {
        let thread = &target.lease.address;
        Ok(match post.outgoing.slot {
            Slot::Review(SlotKind::Reminder, revision) => {
                let card = Slot::Review(SlotKind::Card, revision);
                let message = self.bot.store.message_id(&post.turn, card).await?;
                self.chat.link(target.address, message.as_ref()).await
            }
            Slot::Review(..) if !thread.is_direct => self.chat.link(thread, None).await,
            _ => None,
        })
    }

    /// A report may come a day after its first queries ran, so today's rules have the last word.
    /// While the database is down its catalog cannot be read, and nothing counts as newly hidden.
    async fn barred_queries(&self, turn: &TurnId, report: &Report) -> Result<Vec<usize>> {
        let job = self.bot.store.job(turn).await?;
        let source = match &job {
            Some(job) => self.bot.source_of(job.turn()).await?.ok(),
            None => None,
        };
        let mut schemas = None;
        if let Some((job, source)) = job.as_ref().zip(source.as_ref()) {
            schemas = self.bot.schemas_of(job.turn(), source).await.ok();
        }
        let needs_preview =
            source.is_none_or(|source| source.database.config.preview && !report.was_shared);
        let mut barred = Vec::new();
        for (place, query) in report.queries.iter().enumerate() {
            let is_hidden = match &schemas {
                Some(schemas) => !schemas.pass(query.sql.text()).await,
                None => false,
            };
            barred.extend((needs_preview || is_hidden).then_some(place));
        }
        Ok(barred)
    }

    /// The whole text of each query of a new card that sends cells of a file, by its place. The inner
    /// error says why the file can no longer give them.
    async fn statements_for(&self, post: &Queued) -> Result<Result<Vec<(usize, String)>, String>> {
        let queries = match &post.outgoing.post {
            Post::Card(card) if !post.outgoing.replaces => card.revision.proposal.queries(),
            _ => &[],
        };
        let mut statements = Vec::new();
        for (place, query) in queries.iter().enumerate() {
            if query.sent_tables().is_empty() {
                continue;
            }
            let job = self
                .bot
                .store
                .job(&post.turn)
                .await?
                .context("the post has no turn")?;
            match Box::pin(self.bot.statement_of(job.turn(), query)).await? {
                Ok(statement) => statements.push((place, statement)),
                Err(WarehouseError::Fatal(reason)) => return Ok(Err(reason)),
                Err(passing) => return Err(passing.into()),
            }
        }
        Ok(Ok(statements))
    }

    /// Gives `None` after a panic. It would panic on every try, and hold back the thread's other
    /// posts. The reservation is for the rows, which the parts still hold.
    async fn render(
        &self,
        target: PostTarget<'_>,
        post: &Queued,
        statements: Vec<(usize, String)>,
        waiting: u64,
    ) -> Result<(Option<Vec<Part>>, Reservation)> {
        let Bot {
            store,
            memory,
            last_results,
            ..
        } = &*self.bot;
        let lease = target.lease;
        let is_direct = lease.address.is_direct;
        let link = self.link_for(target, post).await?;
        let mut post = post.clone();
        let mut rows = None;
        let mut loaded = LoadedResults::default();
        let mut earlier = None;
        match &mut post.outgoing.post {
            Post::Answer(answer) => {
                (rows, loaded.reservation) = store.result(&post.turn, memory).await?;
                if let Some(rows) = &rows {
                    last_results.keep(&lease.thread, &post.turn, rows, answer);
                    self.chat.receive_rows(&post.turn, rows, answer);
                }
            }
            Post::Report(report) => {
                let barred = self.barred_queries(&post.turn, report).await?;
                let ids = FinishedQuery::rows_ids(&report.queries, &post.turn);
                loaded = store.results(&ids, memory).await?;
                for place in barred {
                    if loaded.results[place].take().is_some() {
                        report.withhold(place);
                    }
                }
                self.chat
                    .receive_report(&post.turn, report, &loaded.results);
            }
            // Under a preview its rows are not loaded, and so cannot be shown.
            Post::ScheduledResult(result)
                if result.card_thread.is_some() || self.bot.rules(&result.database).preview => {}
            Post::ScheduledResult(result) | Post::RunRecord { result, .. } => {
                loaded = store.results(&result.rows_ids(&post.turn), memory).await?;
            }
            Post::Notice(Notice::Redrawn(redrawn)) => {
                earlier = last_results.get(&lease.thread, &redrawn.of);
                if let Some(earlier) = &earlier {
                    rows = Some(earlier.rows.clone());
                    self.chat
                        .receive_rows(&post.turn, &earlier.rows, &earlier.answer);
                }
            }
            _ => {}
        }
        let input_bytes = input_bytes(&post.outgoing.post, rows.as_ref());
        let worker = self.clone();
        let render = move || {
            let limits = worker.chat.limits();
            let fonts = &worker.bot.fonts;
            let setting = match post.outgoing.slot {
                Slot::Review(..) => Setting::Review {
                    is_direct,
                    link: link.as_deref(),
                },
                _ if is_direct => Setting::Direct,
                _ => Setting::Thread,
            };
            let context = render::RenderContext {
                pings: &post.outgoing.pings,
                waiting,
                setting,
                names_database: worker.bot.has_several_databases(),
                turn: &post.turn,
                receipt: &post.receipt,
                rows: rows.as_ref(),
                results: &loaded.results,
                redrawn: earlier.as_ref().map(|earlier| &earlier.answer),
                statements: &statements,
                limits,
                fonts,
            };
            catch_unwind(AssertUnwindSafe(|| {
                render::parts(&post.outgoing.post, &context)
            }))
            .ok()
        };
        Ok((
            offload_if_large(input_bytes, render).await,
            loaded.reservation,
        ))
    }
}

/// Whether the rest of a post is still worth sending once this part has been refused.
fn can_go_without(post: &Post, part: &Part) -> bool {
    match post {
        Post::Answer(_) | Post::Report(_) | Post::RunRecord { .. } => true,
        Post::ScheduledResult(_) => matches!(part, Part::File(_)),
        _ => false,
    }
}

/// A process that was frozen must learn whether it still holds the thread before it speaks.
fn require_fresh(lease: &Lease) -> Result<(), ChatError> {
    if lease.age() > lease.term / 2 {
        return Err(ChatError::Wait(Duration::from_millis(200)));
    }
    Ok(())
}

/// Takes the name of each part that was refused, with the reason. The first reason stands for all.
fn apology_for(mut refused: Vec<(String, String)>) -> Option<Notice> {
    refused.dedup();
    let (_, reason) = refused.first()?;
    let names: Vec<&str> = refused.iter().map(|(name, _)| name.as_str()).collect();
    Some(Notice::Undelivered {
        what: names.join(" or "),
        reason: reason.clone(),
    })
}

/// About how much text laying a post out has to go through.
fn input_bytes(post: &Post, rows: Option<&Rows>) -> usize {
    match (post, rows) {
        (Post::Card(card), _) => {
            let replaced = card.revision.replaces.as_deref().unwrap_or_default();
            card.revision.proposal.whole_sql().len() + replaced.len()
        }
        (Post::Report(_) | Post::ScheduledResult(_) | Post::RunRecord { .. }, _) => usize::MAX,
        // Even two rows may get a chart, which is never small work.
        (_, Some(rows)) if rows.rows.len() > 1 => rows.bytes().max(SMALL_INPUT_BYTES + 1),
        (_, Some(rows)) => rows.bytes(),
        (_, None) => 0,
    }
}

fn undelivered(reason: String) -> Delivery {
    let apology = Notice::Undelivered {
        what: "a message".to_owned(),
        reason: reason.clone(),
    };
    Delivery {
        message: Err(reason),
        apology: Some(apology),
    }
}
