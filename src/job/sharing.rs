//! Sharing: an approver lets everyone on a database use what was taught in a private place.
//!
//! An offer holds a copy of its entry, so a click shares just what its post has shown.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::knowledge::{ApprovedFact, KnowledgeEntry};
use super::people::Actor;
use super::post::{Decision, Outgoing, Post, SharePost, Verdict};
use super::review::Rules;
use super::saving::Saving;
use super::slot::{Slot, SlotKind};
use super::{ActRefusal, Change, EarlierAct, Effect, Ticket, Turn};
use crate::ids::digest;
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;

/// An entry that serves only the place where it was taught.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrivateEntry {
    pub id: String,
    pub content: EntryContent,
}

/// What an entry teaches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryContent {
    Query(Saving),
    #[serde(rename = "lesson")]
    KnowledgeEntry(KnowledgeEntry),
}

/// An entry that a turn has posted with a button to share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShareOffer {
    entry: PrivateEntry,
    shared: Option<Decision>,
}

impl Turn {
    /// The entry that the ticket's button would share, unless it has been shared.
    pub fn entry_on_offer(&self, ticket: &Ticket) -> Option<&PrivateEntry> {
        let mut open = self.share_offers.iter().filter(|own| own.shared.is_none());
        let offer = open.find(|offer| offer.entry.digest() == ticket.digest)?;
        Some(&offer.entry)
    }

    /// What a press of an offer's button changes. Its ticket numbers the offer, from 1.
    pub(super) fn share(
        &self,
        actor: &Actor,
        ticket: &Ticket,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<Change, ActRefusal> {
        let number = ticket.revision;
        let mut change = Change::of(self);
        let offer = (number as usize)
            .checked_sub(1)
            .and_then(|at| change.turn.share_offers.get_mut(at))
            .filter(|offer| offer.entry.digest() == ticket.digest)
            .ok_or(ActRefusal::Stale)?;
        let PrivateEntry { id, content } = offer.entry.clone();
        rules.require_approver(actor)?;
        if offer.shared.is_some() {
            return Err(ActRefusal::Decided {
                earlier: EarlierAct::Shared,
                by: None,
            });
        }

        let person = &actor.person;
        offer.shared = Some(Decision::new(Verdict::Shared, person, now_ms));
        let post = offer.post(self, number);
        let slot = Slot::OfRevision(SlotKind::Share, number);
        change.posts.push(Outgoing::edit(slot, post));
        let detail = json!({ "id": id, "entry": content });
        change.record_by(person, AuditAction::SharedWithEveryone, detail);
        change.effect = match content {
            EntryContent::Query(saving) => Effect::ShareQuery {
                private_id: id,
                saving,
            },
            EntryContent::KnowledgeEntry(entry) => Effect::ShareStanding {
                private_id: id,
                standing: ApprovedFact::new(
                    entry,
                    &self.database,
                    &Audience::Everyone,
                    person,
                    now_ms,
                ),
            },
        };
        Ok(change)
    }
}

impl Change {
    /// Follows the teaching of an entry with an offer to share it, if it is private. Nothing is
    /// shared from a direct message, where nobody else would see that done.
    pub(super) fn offer_if_private(&mut self, entry: PrivateEntry, audience: &Audience) {
        if audience.is_private() && !self.turn.context.is_direct {
            self.offer_to_share(entry);
        }
    }

    pub(super) fn offer_to_share(&mut self, entry: PrivateEntry) {
        let offer = ShareOffer {
            entry,
            shared: None,
        };
        let number = self.turn.share_offers.len() as u32 + 1;
        let slot = Slot::OfRevision(SlotKind::Share, number);
        let post = offer.post(&self.turn, number);
        self.posts.push(Outgoing::new(slot, post));
        self.turn.share_offers.push(offer);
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

impl PrivateEntry {
    /// A lesson that stands.
    pub fn of_fact(standing: ApprovedFact) -> Self {
        Self {
            id: standing.id,
            content: EntryContent::KnowledgeEntry(standing.entry),
        }
    }

    fn digest(&self) -> String {
        digest([json!(self).to_string()])[..16].to_owned()
    }
}
