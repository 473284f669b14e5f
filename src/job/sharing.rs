//! Sharing: an approver lets everyone on a database use what was taught in a private place.
//!
//! An offer holds a copy of its entry, so a click shares just what its post has shown.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::audience::Audience;
use super::audit::AuditAction;
use super::button::Ticket;
use super::change::{Effect, Output};
use super::decision::Decider;
use super::knowledge::ApprovedFact;
use super::post::{Decision, Post, SharePost, Verdict};
use super::refusal::{ActRefusal, EarlierAct};
use super::saving::{EntryContent, PrivateEntry};
use super::slot::SlotKind;
use super::turn::Turn;

/// The private entries that a job has posted with a button to share each. A ticket and a slot
/// number them from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ShareOffers(Vec<ShareOffer>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ShareOffer {
    entry: PrivateEntry,
    shared: Option<Decision>,
}

impl ShareOffers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entry_for(&self, ticket: &Ticket) -> Option<&PrivateEntry> {
        let open = self.0.iter().filter(|offer| offer.shared.is_none());
        let mut entries = open.map(|offer| &offer.entry);
        entries.find(|entry| entry.digest() == ticket.digest)
    }

    /// Nothing is shared from a direct message, where nobody else would see that done.
    pub fn offer_if_private(
        &mut self,
        turn: &Turn,
        entry: PrivateEntry,
        audience: &Audience,
        out: &mut Output,
    ) {
        if audience.is_private() && !turn.context.is_direct {
            self.offer(turn, entry, out);
        }
    }

    pub fn offer(&mut self, turn: &Turn, entry: PrivateEntry, out: &mut Output) {
        let number = self.0.len() as u32 + 1;
        let shared = None;
        let offer = self.0.push_mut(ShareOffer { entry, shared });
        out.post(SlotKind::Share.of(number), offer.post(turn, number));
    }

    pub fn share(
        &mut self,
        turn: &Turn,
        ticket: &Ticket,
        decider: Decider<'_>,
        out: &mut Output,
    ) -> Result<(), ActRefusal> {
        let number = ticket.revision;
        let offer = (number as usize)
            .checked_sub(1)
            .and_then(|at| self.0.get_mut(at))
            .filter(|offer| offer.entry.digest() == ticket.digest)
            .ok_or(ActRefusal::Stale)?;
        decider.require_approver()?;
        if offer.shared.is_some() {
            return Err(EarlierAct::Shared.by_someone());
        }

        let person = decider.person();
        offer.shared = Some(Decision::new(Verdict::Shared, person, out.now_ms));
        out.edit(SlotKind::Share.of(number), offer.post(turn, number));
        let PrivateEntry { id, content } = offer.entry.clone();
        let detail = json!({ "id": id, "entry": content });
        out.record_by(person, AuditAction::SharedWithEveryone, detail);
        let everyone = &Audience::Everyone;
        out.effects.push(match content {
            EntryContent::Query(saving) => Effect::ShareQuery {
                private_id: id,
                saving,
            },
            EntryContent::Knowledge(entry) => Effect::ShareFact {
                private_id: id,
                fact: ApprovedFact::new(entry, &turn.database, everyone, person, out.now_ms),
            },
        });
        Ok(())
    }
}

impl ShareOffer {
    fn post(&self, turn: &Turn, number: u32) -> Post {
        Post::ShareOffer(Box::new(SharePost {
            content: self.entry.content.clone(),
            database: turn.database.clone(),
            ticket: Ticket {
                turn: turn.id.clone(),
                revision: number,
                digest: self.entry.digest(),
            },
            shared: self.shared.clone(),
        }))
    }
}
