//! A thread under its lock: the only way to write a job, an audit entry or a post.
//!
//! It is loaded, changed in memory, and then turned into the statements that store it.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::outbox::{self, Delivery, Queued};
use super::{approvals, audit, facts, grants, results, saved};
use crate::ids::{Address, ThreadId, TurnId};
use crate::job::audience::Audience;
use crate::job::audit::{AuditAction, Head, Record};
use crate::job::button::Button;
use crate::job::change::{Change, Effect};
use crate::job::new_approval::NewApproval;
use crate::job::people::Person;
use crate::job::post::{Outgoing, Post};
use crate::job::refusal::ActRefusal;
use crate::job::slot::{Destination, Slot};
use crate::job::turn::Requester;
use crate::job::{Job, StepId};

/// The stored status of a mention that was refused at once.
pub(super) const TURNED_AWAY: &str = "turned_away";

/// A thread that nobody else can change until the transaction ends.
pub struct LockedThread {
    pub(super) row: ThreadRow,
    head: Head,
    /// The jobs and posts that were loaded, and those added since, oldest first.
    jobs: Vec<StoredJob>,
    pub(super) outbox: Vec<Queued>,
    writes: Vec<Statement>,
}

/// The thread's own row, and the store's clock just after the lock was won.
#[derive(Deserialize)]
pub(super) struct ThreadRow {
    id: ThreadId,
    audit_seq: i64,
    audit_hash: String,
    /// How many posts the thread has ever queued.
    posts: i64,
    due_ms: Option<i64>,
    pub epoch: i64,
    pub lease_until_ms: i64,
    now_ms: i64,
}

/// A job, with what its row holds beside it.
#[derive(Deserialize)]
struct StoredJob {
    seq: i64,
    due_ms: Option<i64>,
    body: Json<Job>,
    #[serde(skip)]
    is_changed: bool,
    /// Whether the change took away stored values, of which no copy may be left.
    #[serde(skip)]
    drops_values: bool,
}

/// The error of a run whose job has moved on, as after a Cancel.
#[derive(Debug, thiserror::Error)]
#[error("the job has moved on")]
pub struct JobMovedOn;

/// An act that was accepted.
#[derive(Debug)]
pub struct Decided {
    pub job: Job,
    /// Whether the job had not yet ended when the act reached it.
    pub was_open: bool,
}

impl LockedThread {
    /// Takes the rows of [`lock`], and of [`one_job`] or [`open_jobs`]. Returns `None` for a
    /// thread that does not exist.
    pub(super) fn load(locked: Returned, jobs: Returned) -> Result<Option<Self>> {
        let Some(row) = locked.optional::<ThreadRow>()? else {
            return Ok(None);
        };
        Ok(Some(Self::new(row, jobs.all()?)))
    }

    fn new(row: ThreadRow, jobs: Vec<StoredJob>) -> Self {
        let head = Head {
            seq: row.audit_seq,
            hash: row.audit_hash.clone(),
        };
        Self {
            row,
            head,
            jobs,
            outbox: Vec::new(),
            writes: Vec::new(),
        }
    }

    /// The store's clock, which every replica shares.
    pub fn now_ms(&self) -> i64 {
        self.row.now_ms
    }

    /// One of the jobs that were loaded or added, as it now stands.
    pub fn job(&self, id: &TurnId) -> Option<&Job> {
        let mut jobs = self.jobs.iter().map(StoredJob::job);
        jobs.find(|job| job.turn().id == *id)
    }

    /// The jobs with a step to take or a deadline passed, oldest first.
    pub fn due_jobs(&self) -> impl Iterator<Item = &Job> {
        let is_due =
            |stored: &&StoredJob| stored.due_ms.is_some_and(|due_ms| due_ms <= self.now_ms());
        self.jobs.iter().filter(is_due).map(StoredJob::job)
    }

    /// Stores all that a change holds, and returns the job as it now stands.
    pub fn apply(&mut self, Change { job, output }: Change) -> Result<&Job> {
        let turn = job.turn();
        let place = self
            .jobs
            .iter()
            .position(|own| own.job().turn().id == turn.id);
        let earlier = place.map(|place| self.jobs.remove(place));
        let seq = earlier.as_ref().map_or(self.head.seq, |own| own.seq);
        let subject = output.subject.as_ref().unwrap_or(&turn.id);
        for record in output.records {
            self.record(subject, record);
        }
        for post in output.posts {
            self.queue(subject, post)?;
        }
        self.call_for_worker();

        let database = turn.database.clone();
        let stored = StoredJob {
            seq,
            due_ms: job.due_ms(self.now_ms() + output.pause_ms),
            body: Json(job),
            is_changed: true,
            drops_values: output.drops_values || earlier.is_some_and(|own| own.drops_values),
        };
        let place = place.unwrap_or(self.jobs.len());
        self.jobs.insert(place, stored);
        for effect in output.effects {
            self.take_effect(effect, &database)?;
        }
        Ok(self.jobs[place].job())
    }

    fn take_effect(&mut self, effect: Effect, database: &str) -> Result<()> {
        let writes = match effect {
            Effect::Start(change) => return self.apply(*change).map(drop),
            Effect::KeepRows(id, rows) => vec![results::insert(&id, rows)],
            Effect::DropRows(id) => vec![results::delete(&id)],
            Effect::KeepSnapshot(id, snapshot) => vec![approvals::replace_snapshot(&id, snapshot)],
            Effect::Approve(new, its_job) => self.writes_to_approve(*new, its_job)?,
            Effect::Revoke(id) => vec![approvals::delete(&id)],
            Effect::Grant(grant) => vec![grants::upsert(&grant)?],
            Effect::EndGrantOf(holder) => vec![grants::delete_of(&holder)],
            Effect::EndGrant(id) => vec![grants::delete(&id)],
            Effect::SaveQuery(saving, audience) => {
                saved::insert(database, saving, &audience, self.now_ms())
            }
            Effect::ShareQuery { private_id, saving } => {
                saved::share(database, saving, &private_id, self.now_ms())
            }
            Effect::ForgetQuery { id } => saved::delete(database, &id),
            Effect::DisputeQuery {
                sql,
                note,
                audience,
            } => saved::dispute(database, &sql, note, &audience),
            Effect::KeepFact(fact, audience) => vec![facts::insert(database, &fact, &audience)?],
            Effect::ShareFact { private_id, fact } => facts::share(database, &fact, &private_id)?,
            Effect::ForgetFact(fact) => facts::delete(database, &fact),
        };
        self.writes.extend(writes);
        Ok(())
    }

    /// The thread of the approval's job is new, so nobody else can hold its lock. A schedule posts
    /// in its channel, and a standing approval in this thread. Either stays in a private thread
    /// that it belongs to.
    fn writes_to_approve(
        &self,
        new: NewApproval,
        its_job: Option<Box<Change>>,
    ) -> Result<Vec<Statement>> {
        let NewApproval {
            approval,
            audience,
            replaces,
            snapshot,
            ..
        } = new;
        let mut writes = vec![approvals::insert(&approval, &audience)?];
        writes.extend(replaces.as_ref().map(approvals::delete));
        if snapshot.is_some() {
            writes.push(approvals::replace_snapshot(&approval.id, snapshot));
        }
        let Some(first_change) = its_job else {
            return Ok(writes);
        };
        let id = first_change.job.turn().thread.clone();
        writes.push(create(&id, &Address::channel(approval.channel))?);
        if let Audience::Thread(private) = &audience {
            writes.push(copy_address(private, &id));
        } else if approval.schedule.is_none() {
            writes.push(copy_address(&self.row.id, &id));
        }
        let row = ThreadRow {
            id,
            audit_seq: 0,
            audit_hash: String::new(),
            posts: 0,
            due_ms: None,
            epoch: 0,
            lease_until_ms: 0,
            now_ms: self.now_ms(),
        };
        let mut thread = Self::new(row, Vec::new());
        thread.apply(*first_change)?;
        writes.extend(thread.into_writes()?);
        Ok(writes)
    }

    /// What `decide` makes of the button's job. Nothing is stored.
    pub fn judge(
        &self,
        button: &Button,
        decide: impl FnOnce(&Job, i64) -> Result<Change, ActRefusal>,
    ) -> Result<Change, ActRefusal> {
        let job = self.job(&button.ticket.turn).ok_or(ActRefusal::Stale)?;
        decide(job, self.now_ms())
    }

    /// Applies what an act on the button's job changes, or audits its refusal.
    pub fn apply_or_audit_refusal(
        &mut self,
        person: &Person,
        button: &Button,
        judged: Result<Change, ActRefusal>,
    ) -> Result<Result<Decided, ActRefusal>> {
        let Some(job) = self.job(&button.ticket.turn) else {
            return Ok(Err(ActRefusal::Stale));
        };
        let was_open = job.ending().is_none();
        match judged {
            Ok(change) => {
                let job = self.apply(change)?.clone();
                Ok(Ok(Decided { job, was_open }))
            }
            Err(refusal) => {
                let detail = json!({
                    "name": person.name,
                    "button": button.action.name(),
                    "revision": button.ticket.revision,
                    "reason": refusal.to_string(),
                });
                let record = Record {
                    actor: person.id.to_string(),
                    action: AuditAction::ClickRefused,
                    detail,
                };
                self.record(&button.ticket.turn, record);
                Ok(Err(refusal))
            }
        }
    }

    /// Lets the query at this place run, and returns its job as it then stands.
    pub(super) fn confirm_run(&mut self, step: &StepId, place: usize) -> Result<Job> {
        let job = self.job(&step.turn);
        let change = job.and_then(|job| job.confirm_run(step, place, self.now_ms()));
        self.apply(change.ok_or(JobMovedOn)?).cloned()
    }

    /// The post that is to go there next, which from now on counts as attempted. The thread never
    /// waits for the review channel. That waits for the thread, so that nothing is announced before
    /// it can be read.
    pub fn attempt_post(&mut self, destination: Destination) -> Option<Queued> {
        let goes_there = |post: &&Queued| post.outgoing.slot.destination() == destination;
        let post = match destination {
            Destination::Thread => self.outbox.iter().find(goes_there)?,
            Destination::ReviewChannel => self.outbox.first().filter(goes_there)?,
        };
        self.writes.push(outbox::count_attempt(&self.row.id, post));
        Some(post.clone())
    }

    /// Takes a post out of the outbox, and audits what became of it.
    pub fn finish_post(&mut self, seq: i64, delivery: Delivery) -> Result<()> {
        // If a commit went through but its reply was lost, the post has been taken out already.
        let Some(place) = self.outbox.iter().position(|post| post.seq == seq) else {
            return Ok(());
        };
        let post = self.outbox.remove(place);
        self.writes
            .extend(outbox::delete(&self.row.id, &post, &delivery));
        self.record(&post.turn, delivery.record(&post.outgoing));
        if let (Post::ScheduledResult(result), Err(_)) = (&post.outgoing.post, &delivery.message)
            && let Some(job) = self.job(&result.schedule.job_id())
            && let Some(change) = job.note_lost_post(result, self.now_ms())
        {
            self.apply(change)?;
        }
        let Some(apology) = delivery.apology else {
            return Ok(());
        };
        let apology = Outgoing::new(Slot::Apology, Post::Notice(apology));
        self.queue(&post.turn, apology)
    }

    /// Gives the lease up. When the thread is next due is worked out under the same lock, so a
    /// question that lands just then is not missed.
    pub fn release(&mut self) {
        let post_due_ms = self.outbox.first().map(|_| self.now_ms());
        let jobs_due_ms = self.jobs.iter().filter_map(|stored| stored.due_ms);
        self.row.due_ms = jobs_due_ms.chain(post_due_ms).min();
        self.row.lease_until_ms = 0;
    }

    /// Everything that must be written for the store to match this thread.
    pub(super) fn into_writes(mut self) -> Result<Vec<Statement>> {
        for stored in self.jobs.iter().filter(|stored| stored.is_changed) {
            self.writes.push(stored.upsert(&self.row.id)?);
        }
        self.writes.push(sql!(
            "UPDATE countersign_threads
             SET audit_seq = $1, audit_hash = $2, posts = $3, due_ms = $4, lease_until_ms = $5
             WHERE id = $6",
            self.head.seq,
            self.head.hash,
            self.row.posts,
            self.row.due_ms,
            self.row.lease_until_ms,
            &self.row.id
        ));
        Ok(self.writes)
    }

    pub fn record(&mut self, turn: &TurnId, record: Record) {
        let entry = self
            .head
            .append(&self.row.id, turn, self.row.now_ms, record);
        self.writes.push(audit::insert(entry));
    }

    fn call_for_worker(&mut self) {
        let now_ms = self.now_ms();
        self.row.due_ms = Some(self.row.due_ms.unwrap_or(now_ms).min(now_ms));
    }

    pub(super) fn queue(&mut self, turn: &TurnId, outgoing: Outgoing) -> Result<()> {
        self.call_for_worker();
        self.row.posts += 1;
        let post = Queued {
            seq: self.row.posts,
            turn: turn.clone(),
            receipt: self.head.receipt().to_owned(),
            attempted: false,
            age_ms: 0,
            outgoing,
        };
        self.writes
            .push(outbox::insert(&self.row.id, &post, self.row.now_ms)?);
        self.outbox.push(post);
        Ok(())
    }
}

impl StoredJob {
    fn job(&self) -> &Job {
        &self.body.0
    }

    fn upsert(&self, thread: &ThreadId) -> Result<Statement> {
        let job = self.job();
        let turn = job.turn();
        let was_turned_away = job.ending().is_some_and(|own| own.was_turned_away);
        let status = if was_turned_away {
            TURNED_AWAY
        } else {
            job.status()
        };
        // What a schedule or a client does counts toward no person's hourly limit.
        let asker = match &turn.requester {
            Requester::Client(call) => call.client.actor(),
            Requester::Schedule => "schedule".to_owned(),
            Requester::ChatMember | Requester::TerminalUser => turn.asker.id.to_string(),
        };
        let upsert = sql!(
            "INSERT INTO countersign_turns
                 (id, thread_id, seq, asker, asked_ms, status, due_ms, body, format)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, 7)
             ON CONFLICT (id) DO UPDATE
             SET status = excluded.status, due_ms = excluded.due_ms, body = excluded.body",
            &turn.id,
            thread,
            self.seq,
            asker,
            turn.asked_ms,
            status,
            self.due_ms,
            serde_json::to_string(job)?
        );
        Ok(if self.drops_values {
            upsert.erasing()
        } else {
            upsert
        })
    }
}

/// Takes the thread's lock. The clock is read after the wait for it.
pub(super) fn lock(id: &ThreadId) -> Statement {
    sql!(
        "SELECT id, audit_seq, audit_hash, posts, due_ms, epoch, lease_until_ms, {now} AS now_ms
         FROM (SELECT * FROM countersign_threads WHERE id = $1 {for_update}) AS locked",
        id
    )
}

/// Gives the thread a row, unless it has one.
pub(super) fn create(id: &ThreadId, address: &Address) -> Result<Statement> {
    let platform = id
        .platform()
        .context("a thread id starts with its platform")?;
    Ok(sql!(
        "INSERT INTO countersign_threads
             (id, platform, address, audit_seq, audit_hash, posts, due_ms, epoch, lease_until_ms)
         VALUES ($1, $2, $3, 0, '', 0, NULL, 0, 0)
         ON CONFLICT (id) DO NOTHING",
        id,
        platform.name(),
        serde_json::to_string(address)?
    ))
}

/// Has one thread post where another does.
pub(super) fn copy_address(from: &ThreadId, to: &ThreadId) -> Statement {
    sql!(
        "UPDATE countersign_threads
         SET address = (SELECT address FROM countersign_threads WHERE id = $1) WHERE id = $2",
        from,
        to
    )
}

/// Selects one job. A job of another thread is as good as absent.
pub(super) fn one_job(thread: &ThreadId, turn: &TurnId) -> Statement {
    sql!(
        "SELECT seq, due_ms, body FROM countersign_turns WHERE id = $1 AND thread_id = $2",
        turn,
        thread
    )
}

/// Selects the jobs that have work to come, oldest first. One that has ended is among them until
/// what it keeps for its client has been erased.
pub(super) fn open_jobs(thread: &ThreadId) -> Statement {
    sql!(
        "SELECT seq, due_ms, body FROM countersign_turns
         WHERE thread_id = $1 AND due_ms IS NOT NULL ORDER BY seq",
        thread
    )
}
