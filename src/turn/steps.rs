//! What a turn has been through on its way to an answer, kept so that every later draft knows it.
//!
//! A step may hold stored values. They never go into the audit, and are erased when the turn ends.

use serde::{Deserialize, Serialize};

use crate::sql::catalog::ColumnName;
use crate::sql::profile::Profile;

/// One thing that happened before the present draft.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PastStep {
    /// `found` holds any values that were read. What the catalog answers is not kept, but looked
    /// up anew under the policy of the day.
    LookedUp { lookup: Lookup, found: Vec<Profile> },
    /// A reviewer asked for another draft.
    SentBack { sql: String, note: String },
}

/// Something that the model has asked to see, by the names that it gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lookup {
    Schemas,
    Tables {
        schema: String,
    },
    Search {
        words: String,
    },
    Table {
        name: String,
        word: Option<String>,
    },
    Values {
        columns: Vec<String>,
        words: Vec<String>,
    },
}

/// What makes a draft a look-up: its rows go to the model, which then drafts again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingLookup {
    pub lookup: Lookup,
    /// The columns that the SQL lists, in its order.
    pub columns: Vec<ColumnName>,
}

impl PastStep {
    /// The draft that it is about, if it is about one.
    pub fn sql(&self) -> Option<&str> {
        match self {
            Self::LookedUp { .. } => None,
            Self::SentBack { sql, .. } => Some(sql),
        }
    }
    /// The look-up, if it was one.
    pub fn lookup(&self) -> Option<&Lookup> {
        match self {
            Self::LookedUp { lookup, .. } => Some(lookup),
            Self::SentBack { .. } => None,
        }
    }
}
