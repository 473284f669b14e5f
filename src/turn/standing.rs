//! How a turn gives an allowance, runs under one, and revokes one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::allowance::{Allowance, Cover, Grant, Lapse, Terms};
use super::draft::NearAllowance;
use super::people::Person;
use super::post::{CardStatus, Notice};
use super::review::Rules;
use super::slot::SlotKind;
use super::{ActRefusal, Approved, Change, Draft, Effect, Origin, Outcome, Revision, State, Turn};
use crate::audit::AuditAction;
use crate::ids::AllowanceId;

const DAY_MS: i64 = 24 * 3600 * 1000;

/// The authority of a run that nobody has clicked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingAuthority {
    pub cover: Cover,
    /// Whether this try has found the allowance in the store, under the thread's lock.
    pub(super) is_confirmed: bool,
    /// Whether some try has, so that the thread has been shown the SQL.
    was_shown: bool,
}

/// A new allowance, for the store to keep.
#[derive(Debug)]
pub struct Giving {
    pub allowance: Allowance,
    pub replaces: Option<AllowanceId>,
    /// The first change of its keeper. The terminal has nothing that would wake one.
    pub keeper: Option<Change>,
}

impl Turn {
    /// Lets one try run, now that the store has vouched for its allowance. Returns `None` unless the
    /// turn is waiting for that.
    pub fn confirm_authority(&self) -> Option<Change> {
        let mut change = Change::of(self);
        let State::Running { approved, .. } = &mut change.turn.state else {
            return None;
        };
        let authority = approved.standing.as_mut()?;
        authority.is_confirmed = true;
        let was_shown = std::mem::replace(&mut authority.was_shown, true);
        let approved = approved.clone();
        change.record(AuditAction::RunStarted, approved.detail());
        change.subject = self.scheduled_run_id();
        if !was_shown && self.watch.is_none() {
            change.show_covered(&approved, Some(self.asked_ms));
        }
        Some(change)
    }

    /// The question that an allowance for this revision is listed under.
    pub fn subject_of(&self, draft: &Draft) -> String {
        match (&draft.origin, &draft.rationale.restated) {
            (Origin::Written(_), _) => {
                format!("A query on {}", draft.sql.facts().tables.join(", "))
            }
            (_, Some(restated)) => restated.clone(),
            (_, None) => self.question.clone(),
        }
    }
}

impl Approved {
    pub(super) fn under(cover: Cover, revision: Revision, now_ms: i64) -> Option<Self> {
        cover.is_for(&revision.draft).then(|| Self {
            revision,
            by: cover.by.clone(),
            at_ms: now_ms,
            standing: Some(StandingAuthority {
                cover,
                is_confirmed: false,
                was_shown: false,
            }),
        })
    }

    /// What the audit says of a run: its SQL, and any allowance that it stands on.
    pub(super) fn detail(&self) -> Value {
        let mut detail = self.revision.detail();
        if let Some(StandingAuthority { cover, .. }) = &self.standing {
            detail["allowance"] = json!(cover.id);
            detail["allowed_by"] = json!(cover.by);
        }
        detail
    }

    /// Who approved, as the foot of an answer names them.
    pub(super) fn approver(&self) -> String {
        match &self.standing {
            Some(authority) if authority.cover.is_schedule => {
                format!("{}, for schedule {}", self.by.name, authority.cover.id)
            }
            Some(authority) => format!(
                "{}, in standing approval {}",
                self.by.name, authority.cover.id
            ),
            None => self.by.name.clone(),
        }
    }
}

impl Grant {
    /// What Always allow gives on these terms.
    pub(super) fn of_terms(terms: &Terms, turn: &Turn, draft: &Draft) -> Result<Self, ActRefusal> {
        let template = &draft.identity.as_ref().ok_or(ActRefusal::Stale)?.template;
        let position = |&number: &usize| {
            let choice = number
                .checked_sub(1)
                .and_then(|at| template.choices().nth(at));
            let missing =
                || ActRefusal::Declined(format!("The list has no value number {number}."));
            choice.map(|(position, _)| position).ok_or_else(missing)
        };
        Ok(Self {
            question: turn.subject_of(draft),
            free: terms
                .chosen
                .iter()
                .map(position)
                .collect::<Result<_, _>>()?,
            days: terms.days,
            schedule: None,
            upcoming: Vec::new(),
            replaces: None,
        })
    }
}

impl Change {
    /// Gives an allowance for a revision, on the word of someone who may approve it. Returns what the
    /// thread is to be told.
    pub(super) fn give(
        &mut self,
        grant: Grant,
        revision: &Revision,
        by: &Person,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<Notice, ActRefusal> {
        if !rules.standing_approvals {
            return Err(ActRefusal::Declined(
                "Standing approvals are switched off.".to_owned(),
            ));
        }
        let turn = &self.turn;
        let draft = &revision.draft;
        let is_self_given =
            turn.asker.id == by.id || revision.author().is_some_and(|own| own.id == by.id);
        let allowance = Allowance {
            id: AllowanceId::of_card(&turn.id, revision.number),
            database: turn.database.clone(),
            channel: turn.allowance_channel().ok_or(ActRefusal::Stale)?,
            question: grant.question,
            sql: draft.sql.text().to_owned(),
            tables: draft.sql.facts().tables.clone(),
            target: draft.target.clone(),
            identity: draft.identity.clone().ok_or(ActRefusal::Stale)?,
            free: grant.free,
            owner: turn.asker.clone(),
            by: by.clone(),
            is_self_given,
            given_ms: now_ms,
            ends_ms: now_ms + i64::from(grant.days) * DAY_MS,
            schedule: grant.schedule,
        };
        let detail = json!({
            "id": allowance.id,
            "channel": allowance.channel,
            "sql": allowance.sql,
            "may_vary": Vec::from_iter(allowance.free_places()),
            "schedule": allowance.schedule,
            "ends_ms": allowance.ends_ms,
            "replaces": grant.replaces,
        });
        let keeper = turn.keeper_of(&allowance);
        self.record_by(by, AuditAction::Allowed, detail);
        let notice = Notice::Given(Box::new(allowance.clone()));
        self.effect = Effect::Give(Box::new(Giving {
            allowance,
            replaces: grant.replaces,
            keeper,
        }));
        Ok(notice)
    }

    /// Goes straight from a draft to its run. The thread sees the SQL once the store has vouched for it.
    pub(super) fn start_covered(
        &mut self,
        draft: Draft,
        replaces: Option<String>,
        cover: Cover,
        now_ms: i64,
    ) -> Option<()> {
        let revision = self.next_revision(draft, replaces);
        let approved = Approved::under(cover, revision, now_ms)?;
        self.enter(State::Running {
            approved,
            announced: false,
        });
        Some(())
    }

    pub(super) fn show_covered(&mut self, approved: &Approved, awaited_since_ms: Option<i64>) {
        if let Some(authority) = &approved.standing {
            let status = CardStatus::Covered(authority.cover.clone());
            self.post_awaited(
                SlotKind::Card,
                self.turn.card(&approved.revision, status),
                awaited_since_ms,
            );
        }
    }

    /// The allowance has gone between the draft and its run, which now needs a click.
    pub(super) fn lose_cover(
        &mut self,
        approved: &Approved,
        lapse: Lapse,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<()> {
        let authority = approved.standing.as_ref()?;
        let id = authority.cover.id.clone();
        if authority.was_shown {
            self.end_with(Outcome::Refused, Notice::Lapsed { id, lapse });
            return Some(());
        }
        let mut revision = approved.revision.clone();
        let sql = revision.draft.sql.text().to_owned();
        revision.draft.rationale.near_allowance = Some(Box::new(NearAllowance { id, sql, lapse }));
        self.await_decision(revision, rules, now_ms);
        Some(())
    }

    /// Ends an allowance, on the word of the asker, who has been found entitled to that.
    pub(super) fn revoke(&mut self, id: AllowanceId) {
        let asker = self.turn.asker.clone();
        self.record_by(&asker, AuditAction::Revoked, json!({ "id": id }));
        self.end_with(Outcome::Replied, Notice::Revoked(id.clone()));
        self.effect = Effect::Revoke(id);
    }
}
