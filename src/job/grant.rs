//! Follow-up grants: an approver lets one asker read some columns with no further click, for a while.
//!
//! Invariant: only [`HeldGrant::match_proposal`] makes a [`GrantMatch`], and never for a write or a
//! schedule.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{MismatchReason, require_entitled};
use super::decision::Decider;
use super::people::{Actor, Person};
use super::proposal::{Proposal, Revision};
use super::query::Query;
use super::refusal::ActRefusal;
use super::review::Rules;
use super::turn::{Requester, Turn};
use crate::ids::{ApprovalId, ChannelId, ClientName, PersonId, ThreadId, digest};
use crate::sql::column_set::ColumnSet;
use crate::sql::guard::{Guard, Uncovered};

pub const GRANT_MS: i64 = 3600 * 1000;
/// How many runs may start under one grant. Another try at a query is another run.
pub const GRANT_QUERIES: u32 = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: ApprovalId,
    pub holder: Holder,
    /// For an agent, the person who answers for it.
    pub asker_name: String,
    /// Where the database was.
    pub target: String,
    pub columns: ColumnSet,
    pub by: Person,
    /// Whether its giver asked for that card's SQL, or wrote it.
    is_self_given: bool,
    pub ends_ms: i64,
}

/// Whose queries a grant is for. Each holder has at most one, so a new grant replaces the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub database: String,
    pub channel: ChannelId,
    pub asker: PersonId,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Thread(ThreadId),
    /// Each submission of an agent opens a thread of its own.
    Client(ClientName),
}

/// What an approver has chosen on the form of Allow follow-ups.
#[derive(Clone, Debug, Default)]
pub struct GrantTerms {
    pub columns: ColumnSet,
    /// The grant that the holder has now. The new one keeps its id, so that `revoke` still finds it.
    pub widens: Option<ApprovalId>,
}

/// A grant as the store has it now.
#[derive(Clone, Debug)]
pub struct HeldGrant {
    pub grant: Grant,
    pub queries_left: u32,
}

/// Proof that a grant lets one proposal run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrantMatch {
    pub id: ApprovalId,
    pub by: Person,
    pub ends_ms: i64,
    digest: String,
}

/// The asker's grant, which does not spare the click on a card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearGrant {
    pub id: ApprovalId,
    pub mismatch: GrantMismatch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantMismatch {
    NotInForce(MismatchReason),
    Uncovered(Uncovered),
    Export,
    Cost,
    /// Someone else has written the SQL, or the note that led to it.
    OthersSql,
    /// A model has written every figure in it.
    ReadsNoTable,
}

/// What a grant is judged by, beside its own terms.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    /// What the platform says of the giver now. It is `None` for someone who has left.
    pub giver: Option<&'a Actor>,
    pub rules: &'a Rules,
    pub now_ms: i64,
}

impl Grant {
    /// The decider has been found entitled to approve the revision.
    pub(super) fn new(
        terms: GrantTerms,
        revision: &Revision,
        turn: &Turn,
        decider: Decider<'_>,
        now_ms: i64,
    ) -> Result<Self, ActRefusal> {
        let query = revision.proposal.queries().first();
        Ok(Self {
            id: terms
                .widens
                .unwrap_or_else(|| ApprovalId::of_card(&turn.id, revision.number)),
            holder: Holder::of(turn).ok_or(ActRefusal::Stale)?,
            asker_name: turn.asker.name.clone(),
            target: query.ok_or(ActRefusal::Stale)?.target.clone(),
            columns: terms.columns,
            by: decider.person().clone(),
            is_self_given: revision.proposal.stems_from(decider.person(), turn),
            ends_ms: now_ms + GRANT_MS,
        })
    }

    /// One that nobody has clicked for, as `eval` approves everything.
    pub fn for_eval(turn: &Turn, target: &str, columns: ColumnSet, now_ms: i64) -> Option<Self> {
        Some(Self {
            id: ApprovalId::of_card(&turn.id, 0),
            holder: Holder::of(turn)?,
            asker_name: turn.asker.name.clone(),
            target: target.to_owned(),
            columns,
            by: turn.asker.clone(),
            is_self_given: true,
            ends_ms: now_ms + GRANT_MS,
        })
    }

    /// The checks that do not depend on the query.
    ///
    /// # Errors
    /// Gives the first that fails.
    pub fn require_in_force(&self, now: Circumstances<'_>) -> Result<(), MismatchReason> {
        if !now.rules.standing_approvals {
            return Err(MismatchReason::SwitchedOff);
        } else if now.now_ms >= self.ends_ms {
            return Err(MismatchReason::Ended);
        }
        require_entitled(&self.by, self.is_self_given, now.giver, now.rules)
    }

    /// The checks of one query, under today's guard.
    ///
    /// # Errors
    /// Gives the first that fails.
    pub fn require_covered(&self, query: &Query, guard: &Guard) -> Result<(), GrantMismatch> {
        if query.target != self.target {
            return Err(GrantMismatch::NotInForce(MismatchReason::DatabaseMoved));
        }
        let covered = guard.require_within(&query.sql, &self.columns);
        covered.map_err(GrantMismatch::Uncovered)?;
        let author = query.origin.author();
        if author.is_some_and(|author| author.id != self.holder.asker) {
            Err(GrantMismatch::OthersSql)
        } else if query.reads_no_table() {
            Err(GrantMismatch::ReadsNoTable)
        } else if query.export().is_some() {
            Err(GrantMismatch::Export)
        } else if !query.estimate.full_scans.is_empty() || query.estimate.bytes_cap.is_some() {
            Err(GrantMismatch::Cost)
        } else {
            Ok(())
        }
    }

    /// Whether this person may end it.
    pub fn may_be_ended_by(&self, actor: &Actor, rules: &Rules) -> bool {
        rules.is_approver(actor) || [&self.holder.asker, &self.by.id].contains(&&actor.person.id)
    }

    pub(super) fn audit_detail(&self) -> Value {
        json!({
            "id": self.id,
            "holder": self.holder,
            "columns": self.columns.by_label(),
            "queries": GRANT_QUERIES,
            "ends_ms": self.ends_ms,
        })
    }
}

impl HeldGrant {
    /// # Errors
    /// Gives the first reason why the proposal needs a click.
    pub fn match_proposal(
        &self,
        turn: &Turn,
        proposal: &Proposal,
        guard: &Guard,
        now: Circumstances<'_>,
    ) -> Result<GrantMatch, GrantMismatch> {
        let grant = &self.grant;
        if !proposal.only_reads_now() || Holder::of(turn).as_ref() != Some(&grant.holder) {
            return Err(GrantMismatch::NotInForce(MismatchReason::Differs));
        }
        grant
            .require_in_force(now)
            .map_err(GrantMismatch::NotInForce)?;
        if proposal.queries().len() > self.queries_left as usize {
            return Err(GrantMismatch::NotInForce(MismatchReason::UsedUp));
        }
        for query in proposal.queries() {
            grant.require_covered(query, guard)?;
        }
        Ok(GrantMatch {
            id: grant.id.clone(),
            by: grant.by.clone(),
            ends_ms: grant.ends_ms,
            digest: proposal.digest(),
        })
    }
}

impl Holder {
    /// Returns `None` where no grant can hold: for a schedule, in a direct message, and beside a file.
    pub fn of(turn: &Turn) -> Option<Self> {
        let scope = match &turn.requester {
            Requester::ChatMember | Requester::TerminalUser => Scope::Thread(turn.thread.clone()),
            Requester::Client(call) => Scope::Client(call.client.clone()),
            Requester::Schedule => return None,
        };
        Some(Self {
            database: turn.database.clone(),
            channel: turn.approval_channel()?,
            asker: turn.asker.id.clone(),
            scope,
        })
    }

    /// What its grant is stored under.
    pub fn key(&self) -> String {
        digest([json!(self).to_string()])
    }
}

impl GrantMatch {
    pub(super) fn is_for(&self, proposal: &Proposal) -> bool {
        self.digest == proposal.digest()
    }
}
