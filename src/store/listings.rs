//! The cards that an entry of `pending` has shown. A button has no room to name them all.

use anyhow::Result;

use super::Store;
use super::engine::returned::{Json, Returned};
use super::engine::statement::{Statement, sql};
use super::engine::work::Urgency;
use crate::ids::TurnId;
use crate::job::button::Ticket;

/// How long the buttons of a list work.
const KEPT_MS: i64 = 7 * 24 * 3600 * 1000;

impl Store {
    /// Keeps the tickets of each entry, under [`Ticket::of_listing`].
    pub async fn keep_listings(&self, listings: &[Vec<Ticket>]) -> Result<()> {
        if listings.is_empty() {
            return Ok(());
        }
        let mut inserts = Vec::new();
        for tickets in listings {
            inserts.push(sql!(
                "INSERT INTO countersign_listings (id, tickets, listed_ms) VALUES ($1, $2, {now})
                 ON CONFLICT (id) DO UPDATE SET listed_ms = excluded.listed_ms",
                &Ticket::of_listing(tickets).turn,
                serde_json::to_string(tickets)?
            ));
        }
        let first = [
            Statement::lock_limit("listings".to_owned()),
            sql!(
                "DELETE FROM countersign_listings WHERE listed_ms < {now} - $1",
                KEPT_MS
            ),
        ];
        let insert = move |_: [Returned; 2]| Ok(((), inserts));
        self.engine.transact(Urgency::Routine, first, insert).await
    }

    /// It is empty for a list that is too old.
    pub async fn listing(&self, id: &TurnId) -> Result<Vec<Ticket>> {
        let select = sql!("SELECT tickets FROM countersign_listings WHERE id = $1", id);
        let tickets: Option<Json<_>> = self.engine.read(select).await?.value("tickets")?;
        Ok(tickets.map_or(Vec::new(), |tickets| tickets.0))
    }
}
