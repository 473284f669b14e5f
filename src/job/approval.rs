//! Standing approvals: a person's approval of one exact text, with chosen literals left free, for
//! later runs. A schedule is a standing approval that runs by itself.
//!
//! Invariant: only [`StandingApproval::match_query`] makes an [`ApprovalMatch`].

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::people::{Actor, Person};
use super::query::{Query, QueryIdentity};
use super::refusal::ActRefusal;
use super::review::Rules;
use super::schedule::Schedule;
use super::turn::{Requester, Turn};
use crate::ids::{ApprovalId, ChannelId, ClientName};
use crate::sql::guard::Template;

/// How many days a standing approval lasts unless its giver says otherwise.
pub const STANDING_DAYS: u32 = 90;
pub const SCHEDULE_DAYS: u32 = 365;
/// The most days that anyone can give.
pub const MAX_DAYS: u32 = 365;
pub const DAY_MS: i64 = 24 * 3600 * 1000;

/// SQL that may run in one channel with no click.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingApproval {
    pub id: ApprovalId,
    pub database: String,
    pub channel: ChannelId,
    /// The agent on whose card it was given. It serves that agent alone, and one without serves
    /// only people: the two have their rows go to different places.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientName>,
    pub question: String,
    pub sql: String,
    pub tables: Vec<String>,
    /// Where the database was.
    pub target: String,
    pub identity: QueryIdentity,
    /// The positions of the literals that may vary.
    pub free: Vec<usize>,
    /// Whoever asked the question.
    pub owner: Person,
    /// Whoever wrote its SQL, or whose note led to it.
    pub author: Option<Person>,
    pub by: Person,
    /// Whether its giver asked for it, or wrote it.
    pub is_self_given: bool,
    pub given_ms: i64,
    pub ends_ms: i64,
    /// Present if it runs by itself. It then matches nobody's question.
    pub schedule: Option<Schedule>,
}

/// The terms of an approval that a card asks for. A waiting card's digest covers this as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub question: String,
    pub free: Vec<usize>,
    pub days: u32,
    pub schedule: Option<Schedule>,
    /// A schedule's next few times, on the clock of its zone.
    pub upcoming: Vec<DateTime>,
    pub renewal: Option<Box<Renewal>>,
}

/// The approval that a renewal is to replace, and the people who stay behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    pub id: ApprovalId,
    pub owner: Person,
    pub author: Option<Person>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientName>,
}

/// What an approver has filled in on the form of Always allow.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// The form's numbers of the literals that may vary, counting from 1.
    pub chosen: Vec<usize>,
    pub days: u32,
}

/// Proof that a standing approval lets one text run, for one asker, now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalMatch {
    pub id: ApprovalId,
    pub by: Person,
    pub given_ms: i64,
    pub ends_ms: i64,
    /// Each free literal of that text, in its place.
    pub values: Vec<String>,
    pub is_schedule: bool,
    /// The digest of that text and its database.
    digest: String,
}

/// Why a standing approval does not match a query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MismatchReason {
    Differs,
    SwitchedOff,
    Revoked,
    Ended,
    DatabaseMoved,
    Redefined,
    GiverIsNoApprover,
    /// The platform could not say, just then, whether they are one.
    GiverIsUnknown,
    SelfGiven,
    GiversOwnQuestion,
}

/// What the standing approvals make of a proposal's queries.
#[derive(Clone, Debug, Default)]
pub struct Matching {
    pub matches: Vec<ApprovalMatch>,
    pub near: Vec<NearApproval>,
}

/// The standing approval that came nearest to matching a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearApproval {
    /// The query's place in its list.
    pub place: usize,
    pub id: ApprovalId,
    pub sql: String,
    pub mismatch: MismatchReason,
}

/// A standing approval that has been ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    pub id: ApprovalId,
    /// Other standing approvals in its channel that allow the same SQL.
    pub twins: Vec<ApprovalId>,
}

impl StandingApproval {
    /// `giver` is what the platform says of them now. It is `None` for someone who has left.
    ///
    /// # Errors
    /// Gives the first reason why the query needs a click.
    pub fn match_query(
        &self,
        turn: &Turn,
        query: &Query,
        giver: Option<&Actor>,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<ApprovalMatch, MismatchReason> {
        let is_at_home = turn.database == self.database
            && turn.approval_channel().as_ref() == Some(&self.channel)
            && turn.client() == self.client.as_ref();
        let is_meant_for_it = match self.schedule {
            Some(_) => turn.id == self.id.job_id(),
            None => turn.requester != Requester::Schedule,
        };
        if !is_at_home || !is_meant_for_it {
            return Err(MismatchReason::Differs);
        }
        let identity = query.identity.as_ref();
        self.require_in_force(identity, &query.target, giver, rules, now_ms)?;
        let template = &identity.ok_or(MismatchReason::Redefined)?.template;
        let involved = [Some(&turn.asker), query.origin.author()];
        if rules.second_person && involved.iter().flatten().any(|own| own.id == self.by.id) {
            return Err(MismatchReason::GiversOwnQuestion);
        }
        let values = template.choices().filter(|(at, _)| self.free.contains(at));
        Ok(ApprovalMatch {
            id: self.id.clone(),
            by: self.by.clone(),
            given_ms: self.given_ms,
            ends_ms: self.ends_ms,
            values: values.map(|(_, place)| place.to_owned()).collect(),
            is_schedule: self.schedule.is_some(),
            digest: query.digest(),
        })
    }

    /// The checks that do not depend on who asks.
    ///
    /// # Errors
    /// Gives the first that fails.
    pub fn require_in_force(
        &self,
        identity: Option<&QueryIdentity>,
        target: &str,
        giver: Option<&Actor>,
        rules: &Rules,
        now_ms: i64,
    ) -> Result<(), MismatchReason> {
        let giver = giver.filter(|giver| giver.person.id == self.by.id);
        Err(match (identity, giver) {
            _ if !rules.standing_approvals => MismatchReason::SwitchedOff,
            _ if now_ms >= self.ends_ms => MismatchReason::Ended,
            _ if target != self.target => MismatchReason::DatabaseMoved,
            (None, _) => MismatchReason::Redefined,
            (Some(identity), _) if !self.matches(&identity.template) => MismatchReason::Differs,
            (Some(identity), _)
                if identity.reads.is_none() || identity.reads != self.identity.reads =>
            {
                MismatchReason::Redefined
            }
            _ if rules.second_person && self.is_self_given => MismatchReason::SelfGiven,
            (_, Some(giver)) if giver.has_unknown_groups && !giver.is_among(&rules.approvers) => {
                MismatchReason::GiverIsUnknown
            }
            (_, Some(giver)) if rules.is_approver(giver) => return Ok(()),
            _ => MismatchReason::GiverIsNoApprover,
        })
    }

    /// Whether that is its own query, token for token, but for its free literals.
    pub fn matches(&self, template: &Template) -> bool {
        self.identity.template.admits(template, &self.free)
    }

    /// The place of each literal that may vary.
    pub fn free_places(&self) -> impl Iterator<Item = &str> {
        let choices = self.identity.template.choices();
        choices
            .filter(|(at, _)| self.free.contains(at))
            .map(|(_, place)| place)
    }

    /// The word that people use for it.
    pub fn noun(&self) -> &'static str {
        self.schedule
            .as_ref()
            .map_or("standing approval", Schedule::noun)
    }
}

impl ApprovalMatch {
    pub(super) fn is_for(&self, query: &Query) -> bool {
        self.digest == query.digest()
    }
}

impl ApprovalRequest {
    /// What Always allow gives on these terms.
    pub(super) fn of_terms(terms: &Terms, turn: &Turn, query: &Query) -> Result<Self, ActRefusal> {
        let template = &query.identity.as_ref().ok_or(ActRefusal::Stale)?.template;
        let mut free = Vec::new();
        for number in &terms.chosen {
            let place = number.checked_sub(1);
            let Some((position, _)) = place.and_then(|at| template.choices().nth(at)) else {
                let missing = format!("The list has no value number {number}.");
                return Err(ActRefusal::Declined(missing));
            };
            free.push(position);
        }
        Ok(Self {
            question: query.subject(turn),
            free,
            days: terms.days,
            schedule: None,
            upcoming: Vec::new(),
            renewal: None,
        })
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            chosen: Vec::new(),
            days: STANDING_DAYS,
        }
    }
}
