//! What a card puts up for a decision, and the digest that a click on it names.
//!
//! `app::prepare` builds every proposal that holds SQL.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{ApprovalRequest, NearApproval, QueryIdentity, Renewal};
use super::knowledge::KnowledgeProposal;
use super::past_step::{PendingLookup, UnseenValue};
use super::people::Person;
use super::report::Findings;
use super::schedule::ScheduleRequest;
use super::turn::Turn;
use crate::ids::short_digest;
use crate::sql::guard::CheckedSql;
use crate::sql::rows::Estimate;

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
    /// A new schedule, or the renewal of a schedule or a standing approval. Approving runs nothing.
    StandingApproval {
        query: Box<Query>,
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
}

/// One statement that has passed the guard and the database's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub sql: CheckedSql,
    /// Identifies the database that it was checked against.
    pub target: String,
    pub estimate: Estimate,
    pub origin: Origin,
    /// In a plan, its explanation is the query's purpose.
    pub rationale: Rationale,
    pub notes: Notes,
    /// Present if a standing approval could be given for it, or could match it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<QueryIdentity>,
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

/// Who wrote a query's SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Model,
    /// The model, following this person's note.
    Revised {
        by: Person,
        note: String,
    },
    /// A schedule's own text, with the dates of one run.
    Scheduled,
    Written(Person),
    Edited(Person),
}

/// How the model has read the question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rationale {
    pub explanation: String,
    pub assumptions: Vec<String>,
    /// The team's definitions that the SQL follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<String>,
    /// Where the SQL departs from those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// A vague request or a follow-up, put as one clear question.
    pub restated: Option<String>,
    /// Whether the question leans on earlier turns or a reviewer's note, and so does not describe
    /// the SQL by itself.
    pub follows_up: bool,
}

/// What code has found by comparing a query with the known values and the saved queries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// The strings that it compares with columns in which nobody has seen them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<UnseenValue>,
    /// Whether the model could be shown how those are stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_look_up: bool,
    /// Present if it asks about a period in which there is no data: a sentence that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period_outside: Option<String>,
    /// The question of a saved query that it takes the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrects_saved: Option<String>,
    /// Whether it is the very query that is saved for its question.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_saved: bool,
    /// Present if it is a saved query, or differs from one only in its values: a sentence on that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similar_saved: Option<String>,
    /// Whether its card is to mention `learn`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suggests_learn: bool,
}

impl Proposal {
    /// Its statements, in the order in which they would run. Knowledge has none.
    pub fn queries(&self) -> &[Query] {
        match self {
            Self::Queries { queries, .. } => queries,
            Self::Write(query)
            | Self::Lookup { query, .. }
            | Self::StandingApproval { query, .. } => std::slice::from_ref(query),
            Self::Knowledge(_) => &[],
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Queries { plan, .. } => plan.as_deref(),
            Self::Write(_)
            | Self::Lookup { .. }
            | Self::StandingApproval { .. }
            | Self::Knowledge(_) => None,
        }
    }

    pub fn renewal(&self) -> Option<&Renewal> {
        match self {
            Self::StandingApproval { request, .. } => request.renewal.as_deref(),
            Self::Queries { .. } | Self::Write(_) | Self::Lookup { .. } | Self::Knowledge(_) => {
                None
            }
        }
    }

    pub fn is_write(&self) -> bool {
        matches!(self, Self::Write(_))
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

    /// The number by which people know the query at this place in the list.
    pub fn number_of(&self, place: usize) -> usize {
        self.plan().map_or(0, |plan| plan.earlier_queries) + place + 1
    }

    /// All its SQL as one text, as a person would edit it. In a plan, each purpose is a comment.
    pub fn whole_sql(&self) -> String {
        let statement = |query: &Query| match query.rationale.explanation.as_str() {
            _ if self.plan().is_none() => query.sql.text().to_owned(),
            "" => format!("{};", query.sql.text()),
            purpose => format!("-- {purpose}\n{};", query.sql.text()),
        };
        Vec::from_iter(self.queries().iter().map(statement)).join("\n\n")
    }

    /// That text, if it is what the asker wanted, so that a follow-up can build on it.
    pub fn asked_sql(&self) -> Option<String> {
        match self {
            Self::Queries { .. } | Self::Write(_) | Self::StandingApproval { .. } => {
                Some(self.whole_sql())
            }
            Self::Lookup { .. } | Self::Knowledge(_) => None,
        }
    }

    /// A click names this, so that it approves nothing but what it saw.
    pub fn digest(&self) -> String {
        match self {
            Self::Queries {
                queries,
                plan: None,
            } => queries.iter().map(Query::digest).collect(),
            Self::Queries { queries, .. } => short_digest(queries.iter().map(Query::digest)),
            Self::Write(query) | Self::Lookup { query, .. } => query.digest(),
            Self::StandingApproval { query, request, .. } => {
                short_digest([&query.target, query.sql.text(), &json!(request).to_string()])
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
        detail
    }
}

impl Query {
    /// Covers the SQL and the database that it is for.
    pub(super) fn digest(&self) -> String {
        short_digest([&self.target, self.sql.text()])
    }

    pub fn cautions(&self) -> impl Iterator<Item = &String> {
        self.rationale.cautions.iter().chain(&self.notes.cautions)
    }

    /// Whether a model's query gives its rows without reading any data.
    pub fn reads_no_table(&self) -> bool {
        self.origin.is_from_model() && self.sql.facts().tables.is_empty()
    }

    /// The question under which a standing approval of it is listed.
    pub fn subject(&self, turn: &Turn) -> String {
        match (&self.origin, &self.rationale.restated) {
            (Origin::Written(_), _) => match self.sql.facts().tables.join(", ") {
                tables if tables.is_empty() => "A query that reads no table".to_owned(),
                tables => format!("A query on {tables}"),
            },
            (_, Some(restated)) => restated.clone(),
            (_, None) => turn.text.clone(),
        }
    }
}

impl Origin {
    pub fn is_from_model(&self) -> bool {
        match self {
            Self::Model | Self::Revised { .. } => true,
            Self::Scheduled | Self::Written(_) | Self::Edited(_) => false,
        }
    }

    /// The person who wrote the SQL, or whose note led to it.
    pub fn author(&self) -> Option<&Person> {
        match self {
            Self::Model | Self::Scheduled => None,
            Self::Revised { by, .. } | Self::Written(by) | Self::Edited(by) => Some(by),
        }
    }
}
