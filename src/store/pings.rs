//! Keeps each approver to one ping in five minutes, across threads and replicas.
//!
//! Invariant: a ping that is withheld is made up for, by the next ping or once the time is over.

use anyhow::Result;
use serde::Deserialize;

use super::Store;
use super::engine::returned::Returned;
use super::engine::statement::sql;
use super::engine::work::Urgency;
use crate::ids::{PersonId, TurnId};

const QUIET_MS: i64 = 5 * 60 * 1000;

/// A card of which an approver has not been told.
#[derive(Deserialize)]
pub struct WithheldPing {
    pub person: PersonId,
    pub turn_id: TurnId,
}

impl Store {
    /// Gives how many cards wait, if the post may ping this person. `post` is the same for every try
    /// at it, and a further try gets the same answer.
    pub async fn claim_ping(
        &self,
        person: &PersonId,
        turn: &TurnId,
        post: &str,
    ) -> Result<Option<u64>> {
        // A last ping that seems to lie far ahead is from a clock that was wrong.
        let claim = sql!(
            "INSERT INTO countersign_pings (person, pinged_ms, post, waiting)
             VALUES ($1, {now}, $2, (
                 SELECT count(*) FROM countersign_threads AS threads
                 JOIN countersign_turns AS turns ON turns.thread_id = threads.id
                 WHERE threads.due_ms IS NOT NULL AND threads.platform = $3
                     AND turns.status IN ('awaiting', 'previewing')))
             ON CONFLICT (person) DO UPDATE
             SET pinged_ms = excluded.pinged_ms, post = excluded.post, waiting = excluded.waiting
             WHERE countersign_pings.pinged_ms NOT BETWEEN {now} - $4 AND {now} + $4
                 AND countersign_pings.post <> excluded.post
             RETURNING person",
            person,
            post,
            person.platform().map_or("", |platform| platform.name()),
            QUIET_MS
        );
        let select = sql!(
            "SELECT post, waiting FROM countersign_pings WHERE person = $1",
            person
        );
        let told = sql!(
            "DELETE FROM countersign_withheld_pings WHERE person = $1",
            person
        );
        let withheld = sql!(
            "INSERT INTO countersign_withheld_pings (person, turn_id) VALUES ($1, $2)
             ON CONFLICT DO NOTHING",
            person,
            turn
        );
        let post = post.to_owned();
        let decide = move |[claimed, last]: [Returned; 2]| {
            let last = last
                .optional::<LastPing>()?
                .filter(|last| last.post == post);
            let writes = match (&last, claimed.count()) {
                (None, _) => vec![withheld],
                (Some(_), 0) => Vec::new(),
                (Some(_), _) => vec![told],
            };
            Ok((last.map(|last| last.waiting.unsigned_abs()), writes))
        };
        self.engine
            .transact(Urgency::Routine, [claim, select], decide)
            .await
    }

    /// Takes out those of each person whose quiet time is over.
    pub async fn take_withheld_pings(&self) -> Result<Vec<WithheldPing>> {
        let any = sql!("SELECT person FROM countersign_withheld_pings LIMIT 1");
        if self.engine.read(any).await?.count() == 0 {
            return Ok(Vec::new());
        }
        let take = sql!(
            "DELETE FROM countersign_withheld_pings WHERE person IN (
                 SELECT person FROM countersign_pings
                 WHERE pinged_ms NOT BETWEEN {now} - $1 AND {now} + $1)
             RETURNING person, turn_id",
            QUIET_MS
        );
        self.engine.write(take).await?.all()
    }
}

#[derive(Deserialize)]
struct LastPing {
    post: String,
    waiting: i64,
}
