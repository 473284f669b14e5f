//! Posts and edits the card or the preview that a question waits on, and pings whoever can decide.
//!
//! Invariant: only approvers and the asker are ever pinged.

use super::{Question, State, Wait};
use crate::ids::PersonId;
use crate::job::authority::Authority;
use crate::job::change::Output;
use crate::job::decision::Decider;
use crate::job::notice::Notice;
use crate::job::people::{Actor, Person};
use crate::job::post::{CardStatus, Post};
use crate::job::proposal::Revision;
use crate::job::review::Rules;
use crate::job::slot::{Slot, SlotKind};
use crate::job::turn::{Requester, Turn};

/// How many approvers one post pings. A larger team lists a group or a role.
const MAX_PINGS: usize = 10;
/// The reminder comes when this part of the wait is left.
const REMINDER_DIVISOR: i64 = 4;

impl Wait {
    pub(super) fn new(turn: &Turn, rules: &Rules, now_ms: i64) -> Self {
        let deadline_ms = now_ms + rules.expires_ms;
        let reminder_ms = deadline_ms - rules.expires_ms / REMINDER_DIVISOR;
        Self {
            deadline_ms,
            reminder_ms: (!turn.is_in_terminal()).then_some(reminder_ms),
        }
    }
}

/// Posts what the question has just begun to wait on, in its thread and in any review channel. The
/// approvers are pinged in one of the two.
pub(super) fn call_for_review(
    question: &Question,
    kind: SlotKind,
    awaited_since_ms: Option<i64>,
    rules: &Rules,
    out: &mut Output,
) {
    let Some(post) = question.waiting_post() else {
        return;
    };
    let turn = &question.turn;
    let mut approvers = awaited_approvers(question, rules);
    if let Some(approver) = approver_at_work(question, rules).filter(|_| !approvers.is_empty()) {
        approvers = vec![approver.id.clone()];
    }
    // Where anyone may approve, somebody must still hear of a card that no person has asked for.
    if turn.call().is_some() && approvers.is_empty() {
        approvers.push(turn.asker.id.clone());
    }
    let copy = turn.context.is_announced.then(|| post.clone());
    let in_thread = out.post(question.slot(kind), post);
    in_thread.awaited_since_ms = awaited_since_ms;
    match copy {
        Some(copy) => out.post(Slot::Review(kind, question.revisions), copy).pings = approvers,
        None => in_thread.pings = approvers,
    }
}

/// Edits both copies of what the question has waited on.
pub(super) fn close_review(question: &Question, kind: SlotKind, post: Post, out: &mut Output) {
    let copy = question.turn.context.is_announced.then(|| post.clone());
    out.edit(question.slot(kind), post);
    if let Some(copy) = copy {
        out.edit(Slot::Review(kind, question.revisions), copy);
    }
}

/// Takes the card's buttons away.
pub(super) fn close_card(
    question: &Question,
    revision: &Revision,
    status: CardStatus,
    out: &mut Output,
) {
    let card = question.card(revision, status);
    close_review(question, SlotKind::Card, card, out);
}

/// The one reminder, for the approvers or else for the asker.
pub(super) fn remind(question: &mut Question, rules: &Rules, out: &mut Output) {
    let (State::Awaiting { wait, .. } | State::Previewing { wait, .. }) = &mut question.state
    else {
        return;
    };
    wait.reminder_ms = None;
    let approvers = awaited_approvers(question, rules);
    match reminder(question) {
        Some(reminder) if approvers.is_empty() => out.ping(
            &question.turn.asker.id,
            question.slot(SlotKind::Reminder),
            reminder,
        ),
        _ => drop(remind_approvers(question, approvers, out)),
    }
}

/// Returns `None` if the question no longer waits.
pub(in crate::job) fn remind_approvers(
    question: &Question,
    approvers: Vec<PersonId>,
    out: &mut Output,
) -> Option<()> {
    let slot = match question.turn.context.is_announced {
        true => Slot::Review(SlotKind::Reminder, question.revisions),
        false => question.slot(SlotKind::Reminder),
    };
    out.notify(slot, reminder(question)?).pings = approvers;
    Some(())
}

fn reminder(question: &Question) -> Option<Notice> {
    let turn = &question.turn;
    Some(Notice::Reminder {
        asker: turn
            .client()
            .map_or(turn.asker.name.clone(), ToString::to_string),
        deadline_ms: question.deadline_ms()?,
    })
}

/// Tells the asker of an ending that only an edit to the card would otherwise show.
pub(super) fn tell_asker(question: &Question, notice: Notice, out: &mut Output) {
    if !question.turn.is_in_terminal() {
        out.ping(
            &question.turn.asker.id,
            question.slot(SlotKind::End),
            notice,
        );
    }
}

/// An approver whose own act has led to the present wait, and who can end it. The others need not
/// hear of the question again.
fn approver_at_work<'a>(question: &'a Question, rules: &Rules) -> Option<&'a Person> {
    match &question.state {
        State::Previewing { run, .. } if run.approved.authority == Authority::Click => {
            Some(&run.approved.by)
        }
        State::Awaiting { revision, .. }
            if !rules.second_person && !revision.proposal.is_write() =>
        {
            let author = revision.proposal.author();
            author.filter(|author| author.id != question.turn.asker.id)
        }
        _ => None,
    }
}

/// Those who could end the present wait, if the asker cannot.
fn awaited_approvers(question: &Question, rules: &Rules) -> Vec<PersonId> {
    let turn = &question.turn;
    let Some(revision) = question.revision().filter(|_| !turn.is_in_terminal()) else {
        return Vec::new();
    };
    let may_approve = |person: Person, groups: Vec<PersonId>| {
        let decider = Decider {
            actor: &Actor::new(person, groups),
            rules,
            audience: None,
        };
        decider.may_approve(turn, revision).is_ok()
    };
    let is_present = turn.requester == Requester::ChatMember;
    if is_present && may_approve(turn.asker.clone(), turn.context.asker_groups.clone()) {
        return Vec::new();
    }
    let could = |id: &&PersonId| {
        let person = Person {
            id: (*id).clone(),
            name: String::new(),
        };
        id.platform() == turn.thread.platform() && may_approve(person, Vec::new())
    };
    let listed = revision.proposal.approvers(rules).iter();
    listed.filter(could).take(MAX_PINGS).cloned().collect()
}
