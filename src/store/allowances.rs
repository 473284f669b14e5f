//! Standing approvals and schedules.
//!
//! Invariant: a run under one starts in a transaction that locks its row, and revoking one deletes
//! that row. So one of the two comes first, and no run starts after a revocation.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::engine::returned::{BodyRow, Json, Returned};
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use super::thread::{self, LockedThread};
use super::turns::CountRow;
use super::{Decided, Lease, LeaseLost, Store};
use crate::ids::{AllowanceId, ChannelId, ThreadId};
use crate::turn::allowance::Allowance;
use crate::turn::people::Person;
use crate::turn::{ActRefusal, Button, Change, Effect, Giving, GivingContext, Position, Turn};

/// Which allowances a list holds.
#[derive(Clone, Copy, PartialEq)]
pub enum AllowanceKind {
    Standing,
    Schedule,
}

/// An allowance, with what its row holds beside it.
#[derive(Deserialize)]
pub struct StoredAllowance {
    body: Json<Allowance>,
    pub uses: i64,
    pub used_ms: Option<i64>,
    pub snapshot: Option<String>,
}

impl Store {
    /// One allowance, unless it has been revoked.
    pub async fn allowance(&self, id: &AllowanceId) -> Result<Option<StoredAllowance>> {
        let select = sql!(
            "SELECT body, uses, used_ms, snapshot FROM countersign_allowances WHERE id = $1",
            id.as_str()
        );
        self.engine.read(select).await?.optional()
    }

    /// A database's standing approvals, newest first. They are left as JSON, as there may be many.
    pub async fn standing_approvals(&self, database: &str) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT body FROM countersign_allowances
             WHERE warehouse = $1 AND kind = 'standing' ORDER BY given_ms DESC",
            database
        );
        let rows: Vec<BodyRow<String>> = self.engine.read(select).await?.all()?;
        Ok(rows.into_iter().map(|row| row.body).collect())
    }

    /// Up to `most` of a channel's that have not ended, with the last to be given or used first.
    pub async fn allowances_in(
        &self,
        channel: &ChannelId,
        database: &str,
        kind: AllowanceKind,
        most: u32,
    ) -> Result<Vec<StoredAllowance>> {
        let select = sql!(
            "SELECT body, uses, used_ms, CAST(NULL AS TEXT) AS snapshot FROM countersign_allowances
             WHERE channel = $1 AND warehouse = $2 AND kind = $3 AND ends_ms > {now}
             ORDER BY coalesce(used_ms, given_ms) DESC LIMIT $4",
            channel.as_str(),
            database,
            kind.name(),
            i64::from(most)
        );
        self.engine.read(select).await?.all()
    }

    /// How many of a channel's have not ended.
    pub async fn count_allowances(
        &self,
        channel: &ChannelId,
        database: &str,
        kind: AllowanceKind,
    ) -> Result<i64> {
        self.count(count(channel, database, kind)).await
    }

    /// As [`Self::record_act`], for an act that has been found to give an allowance like
    /// `expected`. The act is judged again, with any allowance that it replaces locked, so that
    /// only one card can renew that, and none after its revocation.
    pub(super) async fn record_giving(
        &self,
        thread: &ThreadId,
        person: &Person,
        button: &Button,
        expected: &Giving,
        decide: impl FnOnce(&Turn, i64) -> Result<Change, ActRefusal> + Send + 'static,
    ) -> Result<Result<Decided, ActRefusal>> {
        let Allowance {
            id,
            channel,
            database,
            ..
        } = &expected.allowance;
        // A new allowance's own id matches nothing yet.
        let predecessor = expected.replaces.as_ref().unwrap_or(id);
        let first = [
            thread::lock(thread),
            thread::one_turn(thread, &button.ticket.turn),
            sql!(
                "SELECT body, uses, used_ms, snapshot FROM countersign_allowances \
                 WHERE id = $1 {for_update}",
                predecessor.as_str()
            ),
            sql!(
                "SELECT body FROM countersign_turns WHERE id = $1",
                &predecessor.keeper()
            ),
            count(channel, database, AllowanceKind::Schedule),
        ];
        let person = person.clone();
        let button = button.clone();
        let record = move |[locked, turns, predecessor, keeper, schedules]: [Returned; 5]| {
            let mut thread = LockedThread::load(locked, turns)?.context("the thread is gone")?;
            let predecessor = predecessor.optional::<StoredAllowance>()?;
            let context = GivingContext {
                has_predecessor: predecessor.is_some(),
                predecessors_snapshot: predecessor.and_then(|stored| stored.snapshot),
                predecessors_keeper: keeper.bodies()?.pop(),
                schedules_in_channel: schedules.optional::<CountRow>()?.map_or(0, |row| row.count),
            };
            let judged = thread.judge(&button, decide).and_then(|mut change| {
                if let Effect::Give(giving) = &mut change.effect {
                    giving.settle(context)?;
                }
                Ok(change)
            });
            let outcome = thread.apply_or_audit_refusal(&person, &button, judged)?;
            Ok((outcome, thread.into_writes()?))
        };
        self.engine.transact(Urgency::Urgent, first, record).await
    }

    /// Starts one try at a run under an allowance, and returns the turn as it then stands. Returns
    /// `None` if the allowance has been revoked, or has ended.
    ///
    /// # Errors
    /// Fails when the turn has moved on, or another worker has its thread.
    pub async fn use_allowance(
        &self,
        lease: &Lease,
        at: Position,
        id: &AllowanceId,
        run: String,
    ) -> Result<Option<Turn>> {
        let count_use = sql!(
            "UPDATE countersign_allowances
             SET uses = uses + CASE WHEN used_by = $2 THEN 0 ELSE 1 END, used_by = $2, used_ms = \
                 {now}
             WHERE id = $1 AND ends_ms > {now} RETURNING id",
            id.as_str(),
            run
        );
        let first = [
            thread::lock(&lease.thread),
            thread::one_turn(&lease.thread, &at.turn),
            count_use,
        ];
        let lease = lease.clone();
        let transaction =
            self.engine
                .transact(Urgency::Routine, first, move |[locked, turns, used]| {
                    let thread = LockedThread::load(locked, turns)?;
                    let mut thread = thread
                        .filter(|thread| lease.holds(thread))
                        .ok_or(LeaseLost)?;
                    if used.count() == 0 {
                        return Ok((None, Vec::new()));
                    }
                    let turn = thread.turn(&at.turn).filter(|turn| turn.position() == at);
                    let change = turn
                        .and_then(Turn::confirm_authority)
                        .context("the turn has moved on")?;
                    let turn = thread.apply(change)?.clone();
                    Ok((Some(turn), thread.into_writes()?))
                });
        transaction.await
    }
}

impl StoredAllowance {
    /// What was given.
    pub fn allowance(&self) -> &Allowance {
        &self.body.0
    }
}

impl AllowanceKind {
    fn name(self) -> &'static str {
        match self {
            Self::Standing => "standing",
            Self::Schedule => "schedule",
        }
    }
}

fn count(channel: &ChannelId, database: &str, kind: AllowanceKind) -> Statement {
    sql!(
        "SELECT count(*) AS count FROM countersign_allowances
         WHERE channel = $1 AND warehouse = $2 AND kind = $3 AND ends_ms > {now}",
        channel.as_str(),
        database,
        kind.name()
    )
}

pub(super) fn insert(allowance: &Allowance) -> Result<Statement> {
    let kind = allowance
        .schedule
        .as_ref()
        .map_or(AllowanceKind::Standing, |_| AllowanceKind::Schedule);
    Ok(sql!(
        "INSERT INTO countersign_allowances (id, warehouse, channel, kind, given_ms, ends_ms, \
         uses, body)
         VALUES ($1, $2, $3, $4, $5, $6, 0, $7)",
        allowance.id.as_str(),
        allowance.database.as_str(),
        allowance.channel.as_str(),
        kind.name(),
        allowance.given_ms,
        allowance.ends_ms,
        serde_json::to_string(allowance)?
    ))
}

pub(super) fn delete(id: &AllowanceId) -> Statement {
    sql!(
        "DELETE FROM countersign_allowances WHERE id = $1",
        id.as_str()
    )
    .erasing()
}

pub(super) fn replace_snapshot(id: &AllowanceId, snapshot: Option<String>) -> Statement {
    let replace = sql!(
        "UPDATE countersign_allowances SET snapshot = nullif($1, '') WHERE id = $2",
        snapshot.unwrap_or_default(),
        id.as_str()
    );
    replace.erasing()
}
