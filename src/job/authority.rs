//! On whose authority SQL runs.
//!
//! Invariant: only a [`Running`] whose authority has been confirmed under the thread's lock gives
//! an [`ApprovedSql`]. Each try, and each query of a plan, needs a confirmation of its own.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{ApprovalMatch, Matching};
use super::audit::{AuditAction, Record};
use super::client::KeptResult;
use super::grant::GrantMatch;
use super::people::Person;
use super::proposal::{Proposal, Revision};
use super::query::Query;
use super::report::FinishedQuery;
use crate::ids::{ApprovalId, TurnId, digest};
use crate::sql::rows::PackedRows;

/// A revision that holds SQL, and what lets it run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub revision: Revision,
    pub by: Person,
    pub(super) at_ms: i64,
    pub(super) authority: Authority,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Authority {
    Click,
    /// One match for each query.
    StandingApprovals(Vec<ApprovalMatch>),
    Grant(GrantMatch),
}

/// The state of a job whose SQL is being run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub approved: Approved,
    is_confirmed: bool,
    /// Whether the thread has been shown the SQL. With no click, that waits for the first
    /// confirmation.
    pub(super) was_shown: bool,
    /// Present if the click also gave a follow-up grant, which may cover other cards that wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_grant: Option<ApprovalId>,
}

/// Proof that one statement may run now.
#[derive(Debug)]
pub struct ApprovedSql<'a> {
    query: &'a Query,
    key: String,
}

/// A query that has run. Its rows are stored apart, and only until they are delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub approved: Approved,
    pub rows: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    pub digest: String,
    /// What code says of a scheduled run's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl Approved {
    pub(super) fn by_click(revision: Revision, by: &Person, at_ms: i64) -> Self {
        Self {
            revision,
            by: by.clone(),
            at_ms,
            authority: Authority::Click,
        }
    }

    /// Returns `None` unless a grant matches the revision, or it only reads and each query has a
    /// standing approval.
    pub(super) fn by_matches(revision: &Revision, matching: &Matching, at_ms: i64) -> Option<Self> {
        let matches = &matching.matches;
        let (by, authority) = match (&matching.grant, &revision.proposal) {
            (Some(Ok(matched)), proposal) if matched.is_for(proposal) => {
                (&matched.by, Authority::Grant(matched.clone()))
            }
            (_, Proposal::Queries { queries, .. })
                if matches.len() == queries.len()
                    && std::iter::zip(matches, queries).all(|(own, query)| own.is_for(query)) =>
            {
                let authority = Authority::StandingApprovals(matches.clone());
                (&matches.first()?.by, authority)
            }
            _ => return None,
        };
        Some(Self {
            by: by.clone(),
            revision: revision.clone(),
            at_ms,
            authority,
        })
    }

    pub fn queries(&self) -> &[Query] {
        self.revision.proposal.queries()
    }

    /// Its only query, or the first of its plan.
    pub fn query(&self) -> &Query {
        let first = self.queries().first();
        first.expect("only a proposal that holds SQL is approved to run")
    }

    /// The standing approval under which the query at this place runs, if it runs under one.
    pub fn approval_for(&self, place: usize) -> Option<&ApprovalMatch> {
        match &self.authority {
            Authority::Click | Authority::Grant(_) => None,
            Authority::StandingApprovals(matches) => matches.get(place),
        }
    }

    /// The follow-up grant under which its queries run, if they run under one.
    pub fn grant(&self) -> Option<&GrantMatch> {
        match &self.authority {
            Authority::Click | Authority::StandingApprovals(_) => None,
            Authority::Grant(matched) => Some(matched),
        }
    }

    /// The same for every try at one query, and for no other query.
    pub fn run_key(&self, turn: &TurnId, place: usize) -> String {
        match place {
            0 => format!("{turn}-{}", self.revision.number),
            later => format!("{turn}-{}-{later}", self.revision.number),
        }
    }

    /// Who approved the query at this place, as the foot of an answer names them.
    pub(super) fn approver(&self, place: usize) -> String {
        match self.approval_for(place) {
            Some(own) if own.is_schedule => format!("{}, for schedule {}", own.by.name, own.id),
            Some(own) => format!("{}, in standing approval {}", own.by.name, own.id),
            None if let Some(own) = self.grant() => {
                format!("{}, in follow-up grant {}", own.by.name, own.id)
            }
            None => self.by.name.clone(),
        }
    }

    /// What the audit says of one query's run: its SQL, all that this reads, and any standing
    /// approval or grant that it runs under.
    pub(super) fn audit_detail(&self, place: usize) -> Option<Value> {
        let proposal = &self.revision.proposal;
        let query = proposal.queries().get(place)?;
        let sql = &query.sql;
        let mut detail = self.revision.audit_detail();
        if proposal.plan().is_some() {
            detail["query"] = json!(proposal.number_of(place));
            detail["sql"] = json!(query.folded_sql());
            if let Some(sent) = detail.get_mut("sent") {
                *sent = json!(query.sent);
            }
            detail["tables"] = json!(sql.facts().tables);
        }
        // A card from an earlier store format does not know its columns.
        if !sql.facts().reads.is_empty() || sql.facts().tables.is_empty() {
            detail["reads"] = json!(sql.facts().reads);
        }
        if let Some(approval) = self.approval_for(place) {
            detail["allowance"] = json!(approval.id);
            detail["allowed_by"] = json!(approval.by);
        }
        if let Some(grant) = self.grant() {
            detail["grant"] = json!(grant.id);
            detail["allowed_by"] = json!(grant.by);
        }
        if let Proposal::Check(check) = proposal {
            detail["check"] = json!(check.rationale.explanation);
        }
        Some(detail)
    }
}

impl Running {
    pub(super) fn new(approved: Approved) -> Self {
        Self {
            was_shown: approved.authority == Authority::Click,
            is_confirmed: false,
            new_grant: None,
            approved,
        }
    }

    /// Lets the query at this place run, and returns the audit's entry for its start.
    #[must_use]
    pub(super) fn confirm(&mut self, place: usize) -> Option<Record> {
        let detail = self.approved.audit_detail(place)?;
        self.is_confirmed = true;
        Some(Record::by_bot(AuditAction::RunStarted, detail))
    }

    pub(super) fn await_confirmation(&mut self) {
        self.is_confirmed = false;
    }

    pub(super) fn approved_sql(&self, turn: &TurnId, place: usize) -> Option<ApprovedSql<'_>> {
        let query = self.approved.queries().get(place)?;
        self.is_confirmed.then(|| ApprovedSql {
            query,
            key: self.approved.run_key(turn, place),
        })
    }
}

impl ApprovedSql<'_> {
    pub fn query(&self) -> &Query {
        self.query
    }

    /// Names this approval, so that a warehouse can recognise a retry.
    pub fn key(&self) -> String {
        self.key.clone()
    }
}

impl Run {
    pub(super) fn new(approved: Approved, rows: &PackedRows) -> Self {
        Self {
            approved,
            rows: rows.count,
            is_cut: rows.cut.is_some(),
            digest: rows.digest.clone(),
            remark: None,
        }
    }

    /// Stands for all the queries of a list.
    pub(super) fn of_finished(approved: Approved, queries: &[FinishedQuery]) -> Self {
        let digests = queries.iter().flat_map(|query| &query.outcome);
        let digest = match (approved.revision.proposal.plan(), queries) {
            (None, [_]) => digests.cloned().collect(),
            _ => digest(digests),
        };
        Self {
            approved,
            rows: queries.iter().map(|query| query.row_count).sum(),
            is_cut: queries.iter().any(|query| query.is_cut),
            digest,
            remark: None,
        }
    }

    pub(super) fn kept_for_client(&self, may_have_more: bool) -> KeptResult {
        let query = self.approved.query();
        KeptResult {
            in_plan: None,
            sql: query.sql.text().to_owned(),
            outcome: Ok(self.rows),
            is_cut: self.is_cut,
            may_have_more,
            reads_no_table: query.reads_no_table(),
            caveats: query.caveats(),
            approver: self.approved.approver(0),
        }
    }
}

/// What the audit says of a read that has ended.
pub(super) fn ran_detail(rows: &PackedRows, duration_ms: u64) -> Value {
    json!({
        "rows": rows.count,
        "cut": rows.cut,
        "result": rows.digest,
        "duration_ms": duration_ms,
    })
}
