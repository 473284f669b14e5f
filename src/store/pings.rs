//! Keeps each approver to one ping in five minutes, across threads and replicas. Each private
//! place counts apart, since a ping there may not reach them, and its cards are not for others to count.
//!
//! Invariant: a ping that is withheld is made up for, by the next ping or once the time is over.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Returned;
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use crate::ids::{PersonId, TurnId};

const QUIET_MS: i64 = 5 * 60 * 1000;

/// A card of which an approver has not been told.
#[derive(Deserialize)]
pub struct WithheldPing {
    pub person: PersonId,
    pub place: String,
    pub turn_id: TurnId,
}

impl Store {
    /// Gives how many cards wait for this person in that place, if the post may ping them. `post` is
    /// the same for every try at it, and a further try gets the same answer.
    pub async fn claim_ping(
        &self,
        person: &PersonId,
        place: &str,
        turn: &TurnId,
        post: &str,
    ) -> Result<Option<u64>> {
        let lock = Statement::lock_limit(format!("pings of {person}"));
        let add_card = sql!(
            "INSERT INTO countersign_pinged_cards (person, place, turn_id, is_withheld)
             VALUES ($1, $2, $3, 1)
             ON CONFLICT (person, place, turn_id) DO UPDATE SET is_withheld = 1",
            person,
            place,
            turn
        );
        let drop_decided = sql!(
            "DELETE FROM countersign_pinged_cards WHERE person = $1 AND NOT EXISTS (
                 SELECT 1 FROM countersign_turns AS turns
                 WHERE turns.id = turn_id AND turns.status IN ('awaiting', 'previewing'))",
            person
        );
        // A last ping that seems to lie far ahead is from a clock that was wrong.
        let claim = sql!(
            "INSERT INTO countersign_pings (person, place, pinged_ms, post, waiting)
             VALUES ($1, $2, {now}, $3, (
                 SELECT count(*) FROM countersign_pinged_cards WHERE person = $1 AND place = $2))
             ON CONFLICT (person, place) DO UPDATE
             SET pinged_ms = excluded.pinged_ms, post = excluded.post, waiting = excluded.waiting
             WHERE countersign_pings.pinged_ms NOT BETWEEN {now} - $4 AND {now} + $4
                 AND countersign_pings.post <> excluded.post
             RETURNING person",
            person,
            place,
            post,
            QUIET_MS
        );
        let select = sql!(
            "SELECT waiting AS count FROM countersign_pings
             WHERE person = $1 AND place = $2 AND post = $3",
            person,
            place,
            post
        );
        let told_of_all = sql!(
            "UPDATE countersign_pinged_cards SET is_withheld = 0 WHERE person = $1 AND place = $2",
            person,
            place
        );
        let told_of_this = sql!(
            "UPDATE countersign_pinged_cards SET is_withheld = 0 WHERE person = $1 AND turn_id = $2",
            person,
            turn
        );
        let decide = move |[_, _, _, claimed, own]: [Returned; 5]| {
            let waiting: Option<i64> = own.value("count")?;
            let writes = match (waiting, claimed.count()) {
                (None, _) => Vec::new(),
                (Some(_), 0) => vec![told_of_this],
                (Some(_), _) => vec![told_of_all],
            };
            Ok((waiting.map(i64::unsigned_abs), writes))
        };
        let first = [lock, add_card, drop_decided, claim, select];
        self.engine.transact(Urgency::Routine, first, decide).await
    }

    /// Takes out those whose quiet time is over.
    pub async fn take_withheld_pings(&self) -> Result<Vec<WithheldPing>> {
        let any = sql!("SELECT person FROM countersign_pinged_cards WHERE is_withheld = 1 LIMIT 1");
        if self.engine.read(any).await?.count() == 0 {
            return Ok(Vec::new());
        }
        let take = sql!(
            "UPDATE countersign_pinged_cards SET is_withheld = 0
             WHERE is_withheld = 1 AND (person, place) IN (
                 SELECT person, place FROM countersign_pings
                 WHERE pinged_ms NOT BETWEEN {now} - $1 AND {now} + $1)
             RETURNING person, place, turn_id",
            QUIET_MS
        );
        self.engine.write(take).await?.all()
    }
}
