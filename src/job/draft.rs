//! What a card proposes: checked SQL, where it came from, and the digest that an approval names.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Turn;
use super::approval::{ApprovalRequest, MismatchReason, QueryIdentity, Renewal};
use super::people::Person;
use super::plan::Plan;
use super::steps::{PendingLookup, UnseenValue};
use crate::ids::{ApprovalId, digest};
use crate::job::schedule::ScheduleRequest;
use crate::sql::guard::CheckedSql;
use crate::sql::rows::Estimate;

/// SQL that has passed the guard and the database's check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub sql: CheckedSql,
    /// Identifies the database that it was checked against.
    pub target: String,
    pub estimate: Estimate,
    pub origin: Origin,
    #[serde(rename = "account")]
    pub rationale: Rationale,
    /// Present if it does not answer the question, but finds values for the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<PendingLookup>,
    /// Present if an allowance could be given for it, or could cover it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<QueryIdentity>,
    /// Present if its card asks for an allowance, and not for a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<ApprovalRequest>,
    /// Present if it is the first query of a plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Box<Plan>>,
}

/// The allowance that came nearest to covering a draft.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearApproval {
    pub id: ApprovalId,
    pub sql: String,
    #[serde(rename = "lapse")]
    pub mismatch: MismatchReason,
}

/// How a draft reads its question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rationale {
    pub explanation: String,
    pub assumptions: Vec<String>,
    /// The team's definitions that the SQL follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<String>,
    /// Where the SQL departs from what the team has defined, or from the known values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// A vague request or a follow-up, put as one clear question.
    pub restated: Option<String>,
    /// Whether the question leans on earlier turns or a reviewer's note, and so does not describe
    /// the SQL by itself.
    pub follows_up: bool,
    /// The strings that it compares with columns in which nobody has seen them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<UnseenValue>,
    /// Whether the model could be shown how those are stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_look_up: bool,
    /// Present if it asks about a period in which there is no data: a sentence that says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_outside: Option<String>,
    /// The question of a saved query that this draft takes the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrects_saved: Option<String>,
    /// Whether it is the very query that is saved for its question.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_saved: bool,
    /// Present if it is a saved query, or differs from one only in its values: a sentence on that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "likeness")]
    pub similar_saved: Option<String>,
    /// Whether its card is to mention `learn`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suggests_learn: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "near_allowance")]
    pub near_approval: Option<Box<NearApproval>>,
    /// Present if it is to run by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "wish")]
    pub schedule_request: Option<Box<ScheduleRequest>>,
}

/// Who wrote a draft's SQL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Model,
    /// The model, following this person's note.
    Revised {
        by: Person,
        note: String,
    },
    /// Only a card that was stored in format 5 has it.
    Saved,
    /// A schedule's own text, with the dates of one run.
    Scheduled,
    Written(Person),
    Edited(Person),
}

/// A draft that has had a card. A turn's revisions count from 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub draft: Draft,
    /// The SQL that an edit or a note replaced.
    pub replaces: Option<String>,
}

impl Origin {
    /// Whether the SQL is a model's choice, now or when it was saved, rather than a person's own.
    pub fn is_from_model(&self) -> bool {
        match self {
            Self::Model | Self::Revised { .. } | Self::Saved => true,
            Self::Scheduled | Self::Written(_) | Self::Edited(_) => false,
        }
    }

    /// The person who wrote the SQL, or whose note led to it.
    pub fn author(&self) -> Option<&Person> {
        match self {
            Self::Model | Self::Saved | Self::Scheduled => None,
            Self::Revised { by, .. } | Self::Written(by) | Self::Edited(by) => Some(by),
        }
    }
}

impl Draft {
    /// SQL that has just passed its checks.
    pub fn new(
        sql: CheckedSql,
        target: &str,
        estimate: Estimate,
        origin: Origin,
        rationale: Rationale,
    ) -> Self {
        Self {
            sql,
            target: target.to_owned(),
            estimate,
            origin,
            rationale,
            lookup: None,
            identity: None,
            grant: None,
            plan: None,
        }
    }

    /// Covers the database, its own SQL and any allowance that it asks for.
    pub(super) fn digest(&self) -> String {
        let grant = self.grant.as_ref().map(|grant| json!(grant).to_string());
        let parts = [&self.target, self.sql.text()]
            .into_iter()
            .chain(grant.as_deref());
        digest(parts)[..16].to_owned()
    }
}

impl Revision {
    /// A click names this, so that it approves nothing but what it saw.
    pub fn digest(&self) -> String {
        match self.draft.plan {
            Some(_) => digest(self.draft.queries().map(Draft::digest))[..16].to_owned(),
            None => self.draft.digest(),
        }
    }

    /// Whether its card offers a standing approval.
    pub fn can_be_allowed(&self) -> bool {
        let Draft {
            identity,
            lookup,
            grant,
            plan,
            ..
        } = &self.draft;
        identity.is_some() && lookup.is_none() && grant.is_none() && plan.is_none()
    }

    /// The places of the literals that such an approval could leave free.
    pub fn choices(&self) -> Vec<String> {
        let identity = self.draft.identity.iter().filter(|_| self.can_be_allowed());
        let choices = identity.flat_map(|identity| identity.template.choices());
        choices.map(|(_, place)| place.to_owned()).collect()
    }

    /// Whether it would change data.
    pub fn is_write(&self) -> bool {
        self.draft.sql.facts().write.is_some()
    }

    /// The person who wrote the SQL, or whose note led to it.
    pub fn author(&self) -> Option<&Person> {
        self.draft.origin.author()
    }

    /// What it renews, if its card asks for that.
    pub fn renewal(&self) -> Option<&Renewal> {
        self.draft.grant.as_ref()?.renewal.as_deref()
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

    pub(super) fn detail(&self) -> Value {
        json!({
            "revision": self.number,
            "digest": self.digest(),
            "sql": self.draft.whole_text(),
            "tables": self.draft.tables(),
        })
    }
}
