//! What the team can teach the bot on a card that holds no SQL.
//!
//! The audit shows an entry as JSON, and its id is a digest of that, so its stored names are fixed.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::audience::Audience;
use super::people::Person;
use crate::ids::{digest, short_digest};
use crate::sql::catalog::ColumnName;
use crate::sql::profile::Permission;

/// How many hex digits the id of an approved fact or of a saved query has.
pub const ENTRY_ID_DIGITS: usize = 12;
/// How many facts may serve one place on one database.
pub const MAX_FACTS: usize = 500;

/// Something that an approver can agree to once, for later questions on a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnowledgeEntry {
    /// A fact or a definition, in a person's own words.
    Fact(String),
    Columns(ColumnPermission),
}

/// Permission to read some columns' values without a click, and to give them to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnPermission {
    /// Where the database was. The permission holds nowhere else.
    pub target: String,
    pub columns: Vec<ColumnName>,
    #[serde(rename = "leave")]
    pub permission: Permission,
}

/// An entry that has been approved. It holds until an approver withdraws it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovedFact {
    /// What `forget` takes.
    pub id: String,
    #[serde(rename = "lesson")]
    pub entry: KnowledgeEntry,
    pub by: Person,
    pub given_ms: i64,
    /// Whether it serves only the place where it was taught.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnowledgeProposal {
    pub entry: KnowledgeEntry,
    /// What else the approver should know, such as what it leaves out.
    pub remarks: Vec<String>,
}

impl KnowledgeEntry {
    pub fn fact(&self) -> Option<&str> {
        match self {
            Self::Fact(text) => Some(text),
            Self::Columns(_) => None,
        }
    }

    /// Each audience has it once, under an id of its own.
    pub fn id(&self, database: &str, audience: &Audience) -> String {
        let place = audience.is_private().then(|| audience.to_json());
        let parts = [database.to_owned(), self.digest()]
            .into_iter()
            .chain(place);
        digest(parts)[..ENTRY_ID_DIGITS].to_owned()
    }

    /// Covers the whole entry, so that a click approves nothing but what it saw.
    pub fn digest(&self) -> String {
        short_digest([json!(self).to_string()])
    }
}

impl ApprovedFact {
    pub(super) fn new(
        entry: KnowledgeEntry,
        database: &str,
        audience: &Audience,
        by: &Person,
        now_ms: i64,
    ) -> Self {
        Self {
            id: entry.id(database, audience),
            entry,
            by: by.clone(),
            given_ms: now_ms,
            is_private: audience.is_private(),
        }
    }
}
