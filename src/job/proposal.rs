//! What a card puts up for a decision, and the digest that a click on it names.
//!
//! `app::prepare` builds every proposal that holds SQL.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{AllowedQuery, ApprovalRequest, NearApproval, Renewal};
use super::grant::NearGrant;
use super::knowledge::KnowledgeProposal;
use super::past_step::PendingLookup;
use super::people::Person;
use super::query::{Caveats, Query, Rationale, titled_statements};
use super::report::Findings;
use super::review::Rules;
use super::schedule::ScheduleRequest;
use super::turn::Turn;
use crate::ids::{PersonId, short_digest};

/// How many queries one card can hold.
pub const MAX_PLAN_QUERIES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    /// Reads. With no `plan` there is one, and its rows are the answer.
    Queries {
        queries: Vec<Query>,
        plan: Option<Box<Plan>>,
    },
    Write(Box<Query>),
    /// A read whose rows go to the model, which then drafts again.
    Lookup {
        query: Box<Query>,
        pending: PendingLookup,
    },
    /// The same, where the model has written the SQL. It never gets a card.
    Check(Box<Query>),
    /// A new or edited schedule, or the renewal of a schedule or a standing approval.
    StandingApproval {
        /// With any moving dates filled in for now.
        queries: Vec<Query>,
        request: Box<ApprovalRequest>,
        /// What a new schedule was asked for as, which holds for the next revision too.
        asked_for: Option<ScheduleRequest>,
    },
    Knowledge(KnowledgeProposal),
}

/// A proposal that has had a card. A question's revisions count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub proposal: Proposal,
    /// The SQL that an edit or a note replaced.
    pub replaces: Option<String>,
    /// Why standing approvals of much the same SQL do not spare the click.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub near_approvals: Vec<NearApproval>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub near_grant: Option<NearGrant>,
}

/// Makes a list of queries a plan: their results are analysed together, and end in a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What the model says of the plan as a whole.
    pub rationale: Rationale,
    /// How many queries the question had run before. This plan's are numbered on from there.
    pub earlier_queries: usize,
    /// What the model has made of those.
    pub found: Option<Findings>,
}

impl Proposal {
    /// Its statements, in the order in which they would run. Knowledge has none.
    pub fn queries(&self) -> &[Query] {
        match self {
            Self::Queries { queries, .. } | Self::StandingApproval { queries, .. } => queries,
            Self::Write(query) | Self::Lookup { query, .. } | Self::Check(query) => {
                std::slice::from_ref(query)
            }
            Self::Knowledge(_) => &[],
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Queries { plan, .. } => plan.as_deref(),
            Self::Write(_)
            | Self::Lookup { .. }
            | Self::Check(_)
            | Self::StandingApproval { .. }
            | Self::Knowledge(_) => None,
        }
    }

    pub fn renewal(&self) -> Option<&Renewal> {
        match self {
            Self::StandingApproval { request, .. } => request.renewal.as_deref(),
            Self::Queries { .. }
            | Self::Write(_)
            | Self::Lookup { .. }
            | Self::Check(_)
            | Self::Knowledge(_) => None,
        }
    }

    pub fn is_write(&self) -> bool {
        matches!(self, Self::Write(_))
    }

    /// Whether approving it runs reads, once, and does nothing else.
    pub fn only_reads_now(&self) -> bool {
        match self {
            Self::Queries { .. } | Self::Lookup { .. } | Self::Check(_) => true,
            Self::Write(_) | Self::StandingApproval { .. } | Self::Knowledge(_) => false,
        }
    }

    /// Whether its card offers Allow follow-ups. That holds wherever its queries could have a
    /// standing approval.
    pub fn offers_grant(&self) -> bool {
        let queries = self.queries();
        self.only_reads_now()
            && queries.iter().all(|query| query.identity.is_some())
            && queries.iter().any(|own| !own.sql.facts().tables.is_empty())
    }

    pub(super) fn approvers<'a>(&self, rules: &'a Rules) -> &'a [PersonId] {
        if self.is_write() {
            &rules.write_approvers
        } else {
            &rules.approvers
        }
    }

    /// The query for which its card offers Always allow, if it offers that for one.
    pub fn allowable_query(&self) -> Option<&Query> {
        let Self::Queries {
            queries,
            plan: None,
        } = self
        else {
            return None;
        };
        queries.first().filter(|query| query.identity.is_some())
    }

    /// The places of the literals that a standing approval of that query could leave free.
    pub fn choices(&self) -> Vec<String> {
        let identity = self.allowable_query().and_then(|own| own.identity.as_ref());
        let choices = identity.iter().flat_map(|own| own.template.choices());
        choices.map(|(_, place)| place.to_owned()).collect()
    }

    /// Those of the query at this place, with those of its plan as a whole.
    pub fn caveats_of(&self, place: usize) -> Caveats {
        let query = self.queries().get(place);
        let mut caveats = query.map(Query::caveats).unwrap_or_default();
        if let Some(Plan { rationale, .. }) = self.plan() {
            caveats.extend(Caveats {
                assumptions: rationale.assumptions.clone(),
                warnings: rationale.cautions.iter().take(3).cloned().collect(),
            });
        }
        caveats
    }

    /// The number by which people know the query at this place in the list.
    pub fn number_of(&self, place: usize) -> usize {
        self.plan().map_or(0, |plan| plan.earlier_queries) + place + 1
    }

    /// All its SQL as one text, as a person would edit it. In a plan, each purpose is a comment.
    pub fn whole_sql(&self) -> String {
        match self {
            Self::StandingApproval { request, .. } => AllowedQuery::whole_sql(&request.queries),
            _ => self.plain_sql(),
        }
    }

    /// The same with any moving dates filled in.
    fn plain_sql(&self) -> String {
        self.joined(|query| query.sql.text().to_owned())
    }

    fn joined(&self, text_of: impl Fn(&Query) -> String) -> String {
        match self.queries() {
            [only] if self.plan().is_none() => text_of(only),
            queries => {
                let texts = Vec::from_iter(queries.iter().map(text_of));
                let titles = queries.iter().map(|own| own.rationale.explanation.as_str());
                titled_statements(titles.zip(texts.iter().map(String::as_str)))
            }
        }
    }

    /// That text, if it is what the asker wanted, so that a follow-up can build on it.
    pub fn asked_sql(&self) -> Option<String> {
        match self {
            Self::Queries { .. } | Self::Write(_) | Self::StandingApproval { .. } => {
                Some(self.plain_sql())
            }
            Self::Lookup { .. } | Self::Check(_) | Self::Knowledge(_) => None,
        }
    }

    /// Whether it asks for the same text and terms as an approval has, which are then not to be
    /// changed on its card.
    pub fn is_plain_renewal(&self) -> bool {
        self.renewal().is_some_and(|own| own.before.is_none())
    }

    /// A click names this, so that it approves nothing but what it saw.
    pub fn digest(&self) -> String {
        match self {
            Self::Queries {
                queries,
                plan: None,
            } => queries.iter().map(Query::digest).collect(),
            Self::Queries { queries, .. } => short_digest(queries.iter().map(Query::digest)),
            Self::Write(query) | Self::Lookup { query, .. } | Self::Check(query) => query.digest(),
            Self::StandingApproval {
                queries, request, ..
            } => {
                let terms = json!(request).to_string();
                let whole = || short_digest(queries.iter().map(Query::digest).chain([terms]));
                request.posted_digest.clone().unwrap_or_else(whole)
            }
            Self::Knowledge(proposal) => proposal.entry.digest(),
        }
    }

    /// The person who wrote the SQL, or whose note led to it.
    pub fn author(&self) -> Option<&Person> {
        self.queries().first()?.origin.author()
    }

    /// Whether this person, in `turn` or before a renewal, asked for it or wrote it.
    pub(super) fn stems_from(&self, person: &Person, turn: &Turn) -> bool {
        let renewal = self.renewal();
        let people = [
            Some(&turn.asker),
            self.author(),
            renewal.map(|renewal| &renewal.owner),
            renewal.and_then(|renewal| renewal.author.as_ref()),
        ];
        people.into_iter().flatten().any(|own| own.id == person.id)
    }
}

impl Revision {
    pub fn new(number: u32, proposal: Proposal, replaces: Option<String>) -> Self {
        Self {
            number,
            proposal,
            replaces,
            near_approvals: Vec::new(),
            near_grant: None,
        }
    }

    pub(super) fn audit_detail(&self) -> Value {
        let mut detail = json!({ "revision": self.number, "digest": self.proposal.digest() });
        let queries = self.proposal.queries();
        if queries.is_empty() {
            return detail;
        }
        let mut tables = Vec::new();
        for table in queries.iter().flat_map(|query| &query.sql.facts().tables) {
            if !tables.contains(&table) {
                tables.push(table);
            }
        }
        detail["sql"] = json!(self.proposal.whole_sql());
        detail["tables"] = json!(tables);
        if queries.iter().any(|query| query.sent.is_some()) {
            detail["sql"] = json!(self.proposal.joined(Query::folded_sql));
            detail["sent"] = json!(Vec::from_iter(queries.iter().flat_map(Query::sent_tables)));
        }
        detail
    }
}
