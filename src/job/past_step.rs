//! What a question has been through on its way to an answer, kept so that every later draft knows it.
//!
//! A step may hold stored values. They never go into the audit, and are erased when the turn ends.

use serde::{Deserialize, Serialize};

use super::check::Check;
use crate::sql::catalog::ColumnName;
use crate::sql::guard::Warning;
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
    /// A draft had strings that are not stored as it wrote them, and so got no card.
    Misspelt { sql: String, misses: Vec<NearMiss> },
    /// A draft was all but sure to give a wrong result, and so got no card.
    Warned { sql: String, warning: Warning },
    /// The answer that this turn has a second try at was empty.
    FoundNothing { sql: String },
    /// The checks that the model asked for in one reply.
    Checked(Vec<Check>),
    /// The latest plan has run. The turn's investigation has its queries, and all earlier ones.
    Ran,
}

/// SQL that failed, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub sql: String,
    pub error: String,
    /// Whether the error came from a run, and so may quote a value.
    pub ran: bool,
}

/// A string in a draft, and the stored values that it may have been meant for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NearMiss {
    pub column: ColumnName,
    pub text: String,
    pub nearest: Vec<String>,
}

/// A string that a draft compares with a column, and that nobody has seen there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnseenValue {
    pub column: ColumnName,
    pub text: String,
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

/// A look-up of values that needs a card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingLookup {
    pub lookup: Lookup,
    /// The columns that the SQL lists, in its order.
    pub columns: Vec<ColumnName>,
}

impl Attempt {
    /// SQL that failed before any run.
    pub fn unrun(sql: &str, error: &str) -> Self {
        Self {
            sql: sql.to_owned(),
            error: error.to_owned(),
            ran: false,
        }
    }
}

impl PastStep {
    /// The draft that it is about, if it is about one.
    pub fn sql(&self) -> Option<&str> {
        match self {
            Self::LookedUp { .. } | Self::Checked(_) | Self::Ran => None,
            Self::SentBack { sql, .. }
            | Self::Misspelt { sql, .. }
            | Self::Warned { sql, .. }
            | Self::FoundNothing { sql } => Some(sql),
        }
    }

    /// What the audit says of a draft that code has sent back.
    pub fn objection(&self) -> Option<String> {
        match self {
            Self::Misspelt { .. } => Some("A string is stored in another way.".to_owned()),
            Self::Warned { warning, .. } => Some(warning.to_string()),
            Self::LookedUp { .. }
            | Self::SentBack { .. }
            | Self::FoundNothing { .. }
            | Self::Checked(_)
            | Self::Ran => None,
        }
    }

    /// The same objection to one query, as one to the whole text that holds it.
    pub fn about(mut self, text: &str) -> Self {
        if let Self::Misspelt { sql, .. } | Self::Warned { sql, .. } = &mut self {
            text.clone_into(sql);
        }
        self
    }

    pub fn lookup(&self) -> Option<&Lookup> {
        match self {
            Self::LookedUp { lookup, .. } => Some(lookup),
            Self::SentBack { .. }
            | Self::Misspelt { .. }
            | Self::Warned { .. }
            | Self::FoundNothing { .. }
            | Self::Checked(_)
            | Self::Ran => None,
        }
    }

    pub fn checks(&self) -> &[Check] {
        match self {
            Self::Checked(checks) => checks,
            Self::LookedUp { .. }
            | Self::SentBack { .. }
            | Self::Misspelt { .. }
            | Self::Warned { .. }
            | Self::FoundNothing { .. }
            | Self::Ran => &[],
        }
    }

    pub fn found(&self) -> &[Profile] {
        match self {
            Self::LookedUp { found, .. } => found,
            Self::SentBack { .. }
            | Self::Misspelt { .. }
            | Self::Warned { .. }
            | Self::FoundNothing { .. }
            | Self::Checked(_)
            | Self::Ran => &[],
        }
    }

    /// The strings that it was about, if a draft was sent back for them.
    pub fn near_misses(&self) -> Option<&[NearMiss]> {
        match self {
            Self::Misspelt { misses, .. } => Some(misses),
            Self::LookedUp { .. }
            | Self::SentBack { .. }
            | Self::Warned { .. }
            | Self::FoundNothing { .. }
            | Self::Checked(_)
            | Self::Ran => None,
        }
    }
}

impl Lookup {
    /// How many columns one look-up of values may have, and how many words.
    pub const MAX_ITEMS: usize = 6;

    /// The look-up that would show how these values are stored, if there are any.
    pub(super) fn of_unseen(unseen: &[UnseenValue]) -> Option<Self> {
        let mut columns = Vec::new();
        let mut words = Vec::new();
        for UnseenValue { column, text } in unseen.iter().take(Self::MAX_ITEMS) {
            columns.push(match column.table.is_attached() {
                true => column.to_string(),
                false => format!("{}.{column}", column.table.schema),
            });
            words.push(text.trim_matches(['%', ' ']).to_owned());
        }
        columns.dedup();
        (!columns.is_empty()).then_some(Self::Values { columns, words })
    }
}
