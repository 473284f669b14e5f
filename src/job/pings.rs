//! Who is told that a turn waits for them, and where.
//!
//! Invariant: only approvers and the asker are ever pinged.

use serde::{Deserialize, Serialize};

use super::people::{Actor, Person, Requester};
use super::post::{Notice, Outgoing, Post};
use super::review::Rules;
use super::slot::{Slot, SlotKind};
use super::{Change, State, Turn};
use crate::ids::{ChannelId, MessageId, PersonId};

/// How many approvers one post pings. A larger team lists a group or a role.
const MAX_PINGS: usize = 10;
/// The reminder comes when this part of the wait is left.
const REMINDER_DIVISOR: i64 = 4;

/// Where a question was asked, as things stood then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChannelContext {
    /// The listed channel whose database and rules apply. The terminal has none.
    pub channel: Option<ChannelId>,
    /// The message that asks.
    pub message: Option<MessageId>,
    /// Whether it came as a direct message, in which nothing can be approved.
    pub is_direct: bool,
    /// Whether its cards are announced in a review channel.
    pub is_announced: bool,
    /// The roles or groups that the asker was known to have. They decide pings, and nothing else.
    pub asker_groups: Vec<PersonId>,
}

impl Turn {
    /// An approver whose own act has led to the present wait, and who can end it. The others need
    /// not hear of the turn again.
    fn approver_at_work(&self, rules: &Rules) -> Option<&Person> {
        match &self.state {
            State::Previewing { run, .. } if run.approved.standing.is_none() => {
                Some(&run.approved.by)
            }
            State::Awaiting { revision, .. } if !rules.second_person && !revision.is_write() => {
                revision
                    .author()
                    .filter(|author| author.id != self.asker.id)
            }
            _ => None,
        }
    }

    /// Those who could end the present wait, if the asker cannot.
    fn awaited_approvers(&self, rules: &Rules) -> Vec<PersonId> {
        let may_approve = |actor: &Actor| match &self.state {
            State::AwaitingLesson { .. } => rules.may_approve_knowledge(actor, self).is_ok(),
            _ => self
                .revision()
                .is_some_and(|revision| rules.may_approve(actor, self, revision).is_ok()),
        };
        let asker = Actor::new(self.asker.clone(), self.context.asker_groups.clone());
        let is_present = self.requester() == Requester::ChatMember;
        if self.requester() == Requester::TerminalUser || (is_present && may_approve(&asker)) {
            return Vec::new();
        }
        let is_write = self.revision().is_some_and(|revision| revision.is_write());
        let listed = if is_write {
            &rules.write_approvers
        } else {
            &rules.approvers
        };
        let could = |id: &&PersonId| {
            let person = Person {
                id: (*id).clone(),
                name: String::new(),
            };
            id.platform() == self.thread.platform() && may_approve(&Actor::new(person, Vec::new()))
        };
        listed
            .iter()
            .filter(could)
            .take(MAX_PINGS)
            .cloned()
            .collect()
    }
}

impl Change {
    /// Posts what the turn has just begun to wait on, here and in any review channel. The
    /// approvers are pinged in one of the two.
    pub(super) fn call_for_review(
        &mut self,
        kind: SlotKind,
        rules: &Rules,
        awaited_since_ms: Option<i64>,
    ) {
        let (Some(post), Some(deadline_ms)) = (self.turn.waiting_post(), self.turn.deadline_ms())
        else {
            return;
        };
        let mut approvers = self.turn.awaited_approvers(rules);
        if let Some(approver) = self
            .turn
            .approver_at_work(rules)
            .filter(|_| !approvers.is_empty())
        {
            approvers = vec![approver.id.clone()];
        }
        // Where anyone may approve, somebody must still hear of a card that no person has asked
        // for.
        if self.turn.call.is_some() && approvers.is_empty() {
            approvers.push(self.turn.asker.id.clone());
        }
        self.post_awaited(kind, post.clone(), awaited_since_ms);
        if self.turn.context.is_announced {
            self.posts
                .push(Outgoing::new(Slot::Review(kind, self.turn.revisions), post));
        }
        self.ping(approvers);
        if self.turn.requester() != Requester::TerminalUser {
            self.turn.reminder_ms = Some(deadline_ms - rules.expires_ms / REMINDER_DIVISOR);
        }
    }

    /// Edits both copies of what the turn has waited on.
    pub(super) fn close_review(&mut self, kind: SlotKind, post: Post) {
        self.repost(kind, post.clone());
        if self.turn.context.is_announced {
            self.posts.push(Outgoing::edit(
                Slot::Review(kind, self.turn.revisions),
                post,
            ));
        }
    }

    /// The one reminder, for the approvers or else for the asker.
    pub(super) fn remind(&mut self, rules: &Rules, deadline_ms: i64) {
        self.turn.reminder_ms = None;
        let reminder = Post::Notice(Notice::Reminder {
            asker: match &self.turn.call {
                Some(call) => call.client.to_string(),
                None => self.turn.asker.name.clone(),
            },
            deadline_ms,
        });
        let approvers = self.turn.awaited_approvers(rules);
        if approvers.is_empty() {
            self.post(SlotKind::Reminder, reminder);
            return self.ping_asker();
        }
        let revision = self.turn.revisions;
        let slot = if self.turn.context.is_announced {
            Slot::Review(SlotKind::Reminder, revision)
        } else {
            Slot::OfRevision(SlotKind::Reminder, revision)
        };
        self.posts.push(Outgoing::new(slot, reminder));
        self.ping(approvers);
    }

    /// Tells the asker of an ending that only an edit to the card would otherwise show.
    pub(super) fn tell_asker(&mut self, notice: Notice) {
        if self.turn.requester() != Requester::TerminalUser {
            self.notify(SlotKind::End, notice);
            self.ping_asker();
        }
    }

    fn ping_asker(&mut self) {
        self.ping(vec![self.turn.asker.id.clone()]);
    }

    /// With the post that was queued last.
    pub(super) fn ping(&mut self, people: Vec<PersonId>) {
        if let Some(last) = self.posts.last_mut() {
            last.pings = people;
        }
    }
}
