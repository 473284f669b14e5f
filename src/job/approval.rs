//! Standing approvals: a person's approval of one exact text, with chosen literals left free, for
//! later runs. A schedule is a standing approval that runs by itself.
//!
//! Invariant: only [`StandingApproval::match_query`] makes an [`ApprovalMatch`].

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};

use super::grant::{GrantMatch, NearGrant};
use super::people::{Actor, Person};
use super::query::{Query, QueryIdentity, titled_statements};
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
    /// For a schedule, its title.
    pub question: String,
    /// Only a schedule can have more than one.
    pub queries: Vec<AllowedQuery>,
    /// Where the database was.
    pub target: String,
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

/// One text that a standing approval lets run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AllowedQuery {
    /// It is empty unless the query is one of several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub title: String,
    /// A schedule's has its moving dates as they were written.
    pub sql: String,
    pub tables: Vec<String>,
    pub identity: QueryIdentity,
    /// The positions of the literals that may vary.
    pub free: Vec<usize>,
}

/// The terms of an approval that a card asks for. A waiting card's digest covers this as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequest {
    pub question: String,
    pub queries: Vec<AllowedQuery>,
    pub days: u32,
    pub schedule: Option<Schedule>,
    /// A schedule's next few times, on the clock of its zone.
    pub upcoming: Vec<DateTime>,
    pub dates: Option<ScheduleDates>,
    pub renewal: Option<Box<Renewal>>,
    /// What the buttons carry, if the card was posted by an earlier store format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posted_digest: Option<String>,
}

/// What a schedule's card says of its dates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleDates {
    /// Each period in words, with its values in the upcoming runs.
    pub moving: Vec<(String, Vec<String>)>,
    pub fixed: Vec<String>,
    /// The zone in which they are counted.
    pub zone: String,
}

/// The approval that a renewal is to replace, and the people who stay behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    pub id: ApprovalId,
    pub owner: Person,
    pub author: Option<Person>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientName>,
    /// Present for an edit of a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<ScheduleBefore>,
}

/// A schedule as it stands, for the card of an edit to show the difference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleBefore {
    pub title: String,
    pub schedule: Schedule,
    pub sql: String,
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

/// Why a standing approval does not match a query, or a follow-up grant is not in force.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MismatchReason {
    Differs,
    SwitchedOff,
    Revoked,
    Ended,
    UsedUp,
    DatabaseMoved,
    Redefined,
    GiverIsNoApprover,
    /// The platform could not say, just then, whether they are one.
    GiverIsUnknown,
    SelfGiven,
    GiversOwnQuestion,
}

/// What the standing approvals, and any follow-up grant, make of a proposal's queries.
#[derive(Clone, Debug, Default)]
pub struct Matching {
    pub matches: Vec<ApprovalMatch>,
    pub near: Vec<NearApproval>,
    /// Present if the asker has a grant, and the standing approvals do not suffice.
    pub grant: Option<Result<GrantMatch, NearGrant>>,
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
        let allowed = self.require_in_force(identity, &query.target, giver, rules, now_ms)?;
        let template = &identity.ok_or(MismatchReason::Redefined)?.template;
        let involved = [Some(&turn.asker), query.origin.author()];
        if rules.second_person && involved.iter().flatten().any(|own| own.id == self.by.id) {
            return Err(MismatchReason::GiversOwnQuestion);
        }
        let values = template.choices();
        let values = values.filter(|(at, _)| self.schedule.is_none() && allowed.free.contains(at));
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

    /// The checks that do not depend on who asks. Gives the allowed query that matches.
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
    ) -> Result<&AllowedQuery, MismatchReason> {
        if !rules.standing_approvals {
            return Err(MismatchReason::SwitchedOff);
        } else if now_ms >= self.ends_ms {
            return Err(MismatchReason::Ended);
        } else if target != self.target {
            return Err(MismatchReason::DatabaseMoved);
        }
        let identity = identity.ok_or(MismatchReason::Redefined)?;
        let allowed = self.matching(&identity.template);
        let allowed = allowed.ok_or(MismatchReason::Differs)?;
        if identity.reads.is_none() || identity.reads != allowed.identity.reads {
            return Err(MismatchReason::Redefined);
        }
        require_entitled(&self.by, self.is_self_given, giver, rules)?;
        Ok(allowed)
    }

    /// Its own query that is the same, token for token, but for its free literals. Code fills in a
    /// schedule's, so those need not be of one kind.
    pub fn matching(&self, template: &Template) -> Option<&AllowedQuery> {
        self.queries.iter().find(|allowed| {
            let own = &allowed.identity.template;
            match self.schedule {
                Some(_) => own.differs_only_at(template, &allowed.free),
                None => own.admits(template, &allowed.free),
            }
        })
    }

    /// Its only query, or the first of a schedule's.
    pub fn query(&self) -> &AllowedQuery {
        self.queries.first().expect("an approval has a query")
    }

    /// Names it as the approval that a card is to replace.
    pub fn as_renewed(&self) -> Renewal {
        Renewal {
            id: self.id.clone(),
            owner: self.owner.clone(),
            author: self.author.clone(),
            client: self.client.clone(),
            before: None,
        }
    }

    /// The word that people use for it.
    pub fn noun(&self) -> &'static str {
        self.schedule
            .as_ref()
            .map_or("standing approval", Schedule::noun)
    }
}

/// Whether what this person gave earlier may still count. `giver` is what the platform says of them now.
pub(super) fn require_entitled(
    by: &Person,
    is_self_given: bool,
    giver: Option<&Actor>,
    rules: &Rules,
) -> Result<(), MismatchReason> {
    match giver.filter(|giver| giver.person.id == by.id) {
        _ if rules.second_person && is_self_given => Err(MismatchReason::SelfGiven),
        Some(giver) if giver.has_unknown_groups && !giver.is_among(&rules.approvers) => {
            Err(MismatchReason::GiverIsUnknown)
        }
        Some(giver) if rules.is_approver(giver) => Ok(()),
        _ => Err(MismatchReason::GiverIsNoApprover),
    }
}

impl AllowedQuery {
    /// The query's very text. Returns `None` for one that can have no standing approval.
    pub fn new(query: &Query, free: Vec<usize>) -> Option<Self> {
        Some(Self {
            title: String::new(),
            sql: query.sql.text().to_owned(),
            tables: query.sql.facts().tables.clone(),
            identity: query.identity.clone()?,
            free,
        })
    }

    /// The place of each literal that may vary.
    pub fn free_places(&self) -> impl Iterator<Item = &str> {
        let choices = self.identity.template.choices();
        choices
            .filter(|(at, _)| self.free.contains(at))
            .map(|(_, place)| place)
    }

    /// All of them as one text, as a person would edit it. Each title is a comment.
    pub fn whole_sql(queries: &[Self]) -> String {
        match queries {
            [only] => only.sql.clone(),
            _ => titled_statements(queries.iter().map(|own| (&*own.title, &*own.sql))),
        }
    }
}

impl ApprovalMatch {
    pub(super) fn is_for(&self, query: &Query) -> bool {
        self.digest == query.digest()
    }
}

impl ApprovalRequest {
    /// One with no title and no schedule, which replaces nothing.
    pub fn new(queries: Vec<AllowedQuery>, days: u32) -> Self {
        Self {
            question: String::new(),
            queries,
            days,
            schedule: None,
            upcoming: Vec::new(),
            dates: None,
            renewal: None,
            posted_digest: None,
        }
    }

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
            ..Self::new(
                vec![AllowedQuery::new(query, free).ok_or(ActRefusal::Stale)?],
                terms.days,
            )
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
