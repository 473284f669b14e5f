//! How a turn gives an allowance, runs under one, and revokes one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{
    ApprovalMatch, ApprovalRequest, DAY_MS, MAX_DAYS, MismatchReason, StandingApproval, Terms,
};
use super::draft::NearApproval;
use super::people::Person;
use super::post::{CardStatus, Notice};
use super::review::Rules;
use super::slot::SlotKind;
use super::{ActRefusal, Approved, Change, Draft, Effect, Origin, Outcome, Revision, State, Turn};
use crate::ids::{ApprovalId, ClientName};
use crate::job::audience::Audience;
use crate::job::audit::AuditAction;

/// The authority of a run that nobody has clicked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingAuthority {
    /// One for each query.
    pub covers: Vec<ApprovalMatch>,
    /// Whether this try has found the next query's allowance in the store, under the thread's lock.
    pub(super) is_confirmed: bool,
    /// Whether some try has, so that the thread has been shown the SQL.
    was_shown: bool,
}

/// A new allowance, for the store to keep.
#[derive(Debug)]
pub struct NewApproval {
    pub approval: StandingApproval,
    pub audience: Audience,
    pub replaces: Option<ApprovalId>,
    /// What a schedule's first run is compared with.
    pub snapshot: Option<String>,
    schedules_per_channel: u32,
    /// The first change of its keeper. The terminal has nothing that would wake one.
    pub keeper: Option<Change>,
}

/// What the store holds, under lock, that bears on a new allowance.
pub struct NewApprovalContext {
    /// The allowance that it replaces, if that is still there.
    pub predecessor: Option<Predecessor>,
    pub predecessors_keeper: Option<Turn>,
    pub schedules_in_channel: i64,
}

/// What a renewal takes over, wherever and by whomever it was asked for.
pub struct Predecessor {
    pub audience: Audience,
    pub client: Option<ClientName>,
    pub snapshot: Option<String>,
}

/// An allowance that has been ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    pub id: ApprovalId,
    /// Other standing approvals in its channel that cover the same SQL.
    pub twins: Vec<ApprovalId>,
}

impl NewApproval {
    /// Whether it can be stored only once [`Self::check_against`] has passed it.
    pub fn needs_context(&self) -> bool {
        self.replaces.is_some() || self.approval.schedule.is_some()
    }

    /// Has a renewal go on from where its predecessor stands.
    ///
    /// # Errors
    /// Refuses the renewal of what is gone, and a schedule past the channel's limit.
    pub fn check_against(&mut self, context: NewApprovalContext) -> Result<(), ActRefusal> {
        let limit = self.schedules_per_channel;
        match &self.replaces {
            Some(_) if context.predecessor.is_none() => return Err(ActRefusal::NothingToRenew),
            None if context.schedules_in_channel >= limit.into() => {
                return Err(ActRefusal::TooManySchedules(limit));
            }
            _ => {}
        }
        if let Some(predecessor) = context.predecessor {
            self.audience = predecessor.audience;
            self.approval.client = predecessor.client;
            self.snapshot = predecessor.snapshot;
        }
        let earlier = context.predecessors_keeper.and_then(|keeper| keeper.watch);
        let watch = self.keeper.as_mut().and_then(|own| own.turn.watch.as_mut());
        if let Some((watch, earlier)) = watch.zip(earlier) {
            watch.is_holding = earlier.is_holding;
        }
        Ok(())
    }
}

impl Turn {
    /// Lets one try run, now that the store has vouched for its allowance. Returns `None` unless
    /// the turn is waiting for that.
    pub fn confirm_authority(&self) -> Option<Change> {
        let mut change = Change::of(self);
        let State::Running { approved, .. } = &mut change.turn.state else {
            return None;
        };
        let authority = approved.standing.as_mut()?;
        authority.is_confirmed = true;
        let was_shown = std::mem::replace(&mut authority.was_shown, true);
        let approved = approved.clone();
        change.record(AuditAction::RunStarted, approved.detail(self.next_place())?);
        change.subject = self.scheduled_run_id();
        if !was_shown && self.watch.is_none() {
            change.show_covered(&approved, Some(self.asked_ms));
        }
        Some(change)
    }

    /// The question that an allowance for this revision is listed under.
    pub fn subject_of(&self, draft: &Draft) -> String {
        match (&draft.origin, &draft.rationale.restated) {
            (Origin::Written(_), _) => match draft.sql.facts().tables.join(", ") {
                tables if tables.is_empty() => "A query that reads no table".to_owned(),
                tables => format!("A query on {tables}"),
            },
            (_, Some(restated)) => restated.clone(),
            (_, None) => self.question.clone(),
        }
    }
}

impl Approved {
    pub(super) fn under(
        covers: Vec<ApprovalMatch>,
        revision: Revision,
        now_ms: i64,
    ) -> Option<Self> {
        let queries = Vec::from_iter(revision.draft.queries());
        let mut pairs = covers.iter().zip(&queries);
        if covers.len() != queries.len() || !pairs.all(|(cover, query)| cover.is_for(query)) {
            return None;
        }
        Some(Self {
            revision,
            by: covers.first()?.by.clone(),
            at_ms: now_ms,
            standing: Some(StandingAuthority {
                covers,
                is_confirmed: false,
                was_shown: false,
            }),
        })
    }

    /// What the query at this place stands on, unless that is a click.
    pub fn cover(&self, place: usize) -> Option<&ApprovalMatch> {
        self.standing.as_ref()?.covers.get(place)
    }

    /// What the audit says of one query's run: its SQL, all that this reads, and any allowance
    /// that it stands on.
    pub(super) fn detail(&self, place: usize) -> Option<Value> {
        let draft = &self.revision.draft;
        let sql = &draft.queries().nth(place)?.sql;
        let mut detail = self.revision.detail();
        if draft.plan.is_some() {
            detail["query"] = json!(draft.number_of(place));
            detail["sql"] = json!(sql.text());
            detail["tables"] = json!(sql.facts().tables);
        }
        detail["reads"] = json!(sql.facts().reads);
        if let Some(cover) = self.cover(place) {
            detail["allowance"] = json!(cover.id);
            detail["allowed_by"] = json!(cover.by);
        }
        Some(detail)
    }

    /// Who approved the query at this place, as the foot of an answer names them.
    pub(super) fn approver(&self, place: usize) -> String {
        match self.cover(place) {
            Some(ApprovalMatch {
                by,
                id,
                is_schedule: true,
                ..
            }) => format!("{}, for schedule {id}", by.name),
            Some(ApprovalMatch { by, id, .. }) => format!("{}, in standing approval {id}", by.name),
            None => self.by.name.clone(),
        }
    }
}

impl ApprovalRequest {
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
            renewal: None,
        })
    }
}

impl Change {
    /// Gives an allowance for a revision, on the word of someone who may approve it. Returns what
    /// the thread is to be told.
    pub(super) fn give(
        &mut self,
        grant: ApprovalRequest,
        revision: &Revision,
        by: &Person,
        audience: &Audience,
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
        let (replaces, owner, author, client) = match grant.renewal {
            Some(own) => (Some(own.id), own.owner, own.author, own.client),
            None => (
                None,
                turn.asker.clone(),
                revision.author().cloned(),
                turn.client().cloned(),
            ),
        };
        let approval = StandingApproval {
            id: ApprovalId::of_card(&turn.id, revision.number),
            database: turn.database.clone(),
            channel: turn.approval_channel().ok_or(ActRefusal::Stale)?,
            client,
            question: grant.question,
            sql: draft.sql.text().to_owned(),
            tables: draft.sql.facts().tables.clone(),
            target: draft.target.clone(),
            identity: draft.identity.clone().ok_or(ActRefusal::Stale)?,
            free: grant.free,
            owner,
            author,
            by: by.clone(),
            is_self_given: revision.stems_from(by, turn),
            given_ms: now_ms,
            ends_ms: now_ms + i64::from(grant.days.min(MAX_DAYS)) * DAY_MS,
            schedule: grant.schedule,
        };
        let detail = json!({
            "id": approval.id,
            "channel": approval.channel,
            "client": approval.client,
            "sql": approval.sql,
            "may_vary": Vec::from_iter(approval.free_places()),
            "schedule": approval.schedule,
            "ends_ms": approval.ends_ms,
            "replaces": replaces,
        });
        let keeper = turn.keeper_of(&approval);
        self.record_by(by, AuditAction::Allowed, detail);
        let notice = Notice::Given(Box::new(approval.clone()));
        self.effect = Effect::Give(Box::new(NewApproval {
            approval,
            audience: audience.clone(),
            replaces,
            snapshot: None,
            schedules_per_channel: rules.schedules_per_channel,
            keeper,
        }));
        Ok(notice)
    }

    /// Goes straight from a draft to its run. The thread sees the SQL once the store has vouched
    /// for it.
    pub(super) fn start_covered(
        &mut self,
        draft: Draft,
        replaces: Option<String>,
        covers: Vec<ApprovalMatch>,
        now_ms: i64,
    ) -> Option<()> {
        let revision = self.next_revision(draft, replaces);
        let approved = Approved::under(covers, revision, now_ms)?;
        self.enter(State::Running {
            approved,
            announced: false,
        });
        Some(())
    }

    pub(super) fn show_covered(&mut self, approved: &Approved, awaited_since_ms: Option<i64>) {
        if let Some(authority) = &approved.standing {
            let status = CardStatus::Covered(authority.covers.clone());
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
        mismatch: MismatchReason,
        rules: &Rules,
        now_ms: i64,
    ) -> Option<()> {
        let authority = approved.standing.as_ref()?;
        let id = approved.cover(self.turn.next_place())?.id.clone();
        if authority.was_shown {
            self.end_with(Outcome::Refused, Notice::Lapsed { id, mismatch });
            return Some(());
        }
        let mut revision = approved.revision.clone();
        let sql = revision.draft.sql.text().to_owned();
        revision.draft.rationale.near_approval = Some(Box::new(NearApproval { id, sql, mismatch }));
        self.await_decision(revision, rules, now_ms);
        Some(())
    }

    /// Ends an allowance, on the word of the asker, who has been found entitled to that.
    pub(super) fn revoke(&mut self, revocation: Revocation) {
        let id = revocation.id.clone();
        let asker = self.turn.asker.clone();
        self.record_by(&asker, AuditAction::Revoked, json!({ "id": id }));
        self.end_with(Outcome::Replied, Notice::Revoked(revocation));
        self.effect = Effect::Revoke(id);
    }
}
