//! A standing approval that a click has just given, on its way into the store.

use serde_json::{Value, json};

use super::approval::{AllowedQuery, ApprovalRequest, DAY_MS, MAX_DAYS, StandingApproval};
use super::audience::Audience;
use super::decision::Decider;
use super::proposal::Revision;
use super::query::Query;
use super::refusal::ActRefusal;
use super::turn::Turn;
use crate::ids::ApprovalId;

#[derive(Clone, Debug)]
pub struct NewApproval {
    pub approval: StandingApproval,
    pub audience: Audience,
    pub replaces: Option<ApprovalId>,
    /// Whether it brings other words or SQL than the one that it replaces.
    pub is_an_edit: bool,
    /// What a schedule keeps of the last run of the one that it replaces.
    pub snapshot: Option<String>,
    schedules_per_channel: u32,
}

impl NewApproval {
    /// The decider has been found entitled to approve the revision, whose first query this is.
    pub(super) fn new(
        request: ApprovalRequest,
        query: &Query,
        revision: &Revision,
        turn: &Turn,
        decider: Decider<'_>,
        now_ms: i64,
    ) -> Result<Self, ActRefusal> {
        if !decider.rules.standing_approvals {
            let reason = "Standing approvals are switched off.";
            return Err(ActRefusal::Declined(reason.to_owned()));
        }
        let is_an_edit = request.renewal.iter().any(|own| own.before.is_some());
        let (replaces, owner, author, client) = match request.renewal {
            Some(renewed) => {
                let editor = query.origin.author().filter(|_| renewed.before.is_some());
                let author = editor.cloned().or(renewed.author);
                (Some(renewed.id), renewed.owner, author, renewed.client)
            }
            None => (
                None,
                turn.asker.clone(),
                query.origin.author().cloned(),
                turn.client().cloned(),
            ),
        };
        let approval = StandingApproval {
            id: ApprovalId::of_card(&turn.id, revision.number),
            database: turn.database.clone(),
            channel: turn.approval_channel().ok_or(ActRefusal::Stale)?,
            client,
            question: request.question,
            queries: request.queries,
            target: query.target.clone(),
            owner,
            author,
            by: decider.person().clone(),
            is_self_given: revision.proposal.stems_from(decider.person(), turn),
            given_ms: now_ms,
            ends_ms: now_ms + i64::from(request.days.min(MAX_DAYS)) * DAY_MS,
            schedule: request.schedule,
        };
        Ok(Self {
            approval,
            audience: decider.audience()?.clone(),
            replaces,
            is_an_edit,
            snapshot: None,
            schedules_per_channel: decider.rules.schedules_per_channel,
        })
    }

    /// Whether it can be stored only after a look, under lock, at the approval that it renews or at
    /// the channel's other schedules.
    pub fn depends_on_others(&self) -> bool {
        self.replaces.is_some() || self.approval.schedule.is_some()
    }

    /// # Errors
    /// Refuses a new schedule in a channel that has its limit of them.
    pub fn require_room(&self, schedules_in_channel: i64) -> Result<(), ActRefusal> {
        if schedules_in_channel >= self.schedules_per_channel.into() {
            return Err(ActRefusal::TooManySchedules(self.schedules_per_channel));
        }
        Ok(())
    }

    pub(super) fn audit_detail(&self) -> Value {
        let approval = &self.approval;
        json!({
            "id": approval.id,
            "channel": approval.channel,
            "client": approval.client,
            "sql": AllowedQuery::whole_sql(&approval.queries),
            "may_vary": Vec::from_iter(approval.queries.iter().flat_map(AllowedQuery::free_places)),
            "schedule": approval.schedule,
            "ends_ms": approval.ends_ms,
            "replaces": self.replaces,
        })
    }
}
