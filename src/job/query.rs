//! One statement of a proposal, with who wrote it and what is known of it.

use serde::{Deserialize, Serialize};

use super::past_step::UnseenValue;
use super::people::Person;
use super::turn::Turn;
use crate::ids::short_digest;
use crate::sql::guard::{CheckedSql, RowKind, Template};
use crate::sql::rows::Estimate;

/// A table of this many rows may give an export even through a filter.
const LARGE_TABLE_ROWS: u64 = 10_000;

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
    /// Present if it runs on the database although its turn has an attached file: those of the file's
    /// tables that are written into it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<Vec<SentTable>>,
}

/// A table of an attached file, as a statement holds it. It has none of the cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentTable {
    pub name: String,
    pub columns: Vec<String>,
    pub rows: u64,
    /// The size and the digest of its CTE.
    pub bytes: u64,
    pub sha256: String,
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
    /// The SQL of the thread's last query, if the question builds on that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// Whether its card is to mention `learn`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suggests_learn: bool,
}

/// What must go with a result, wherever it is passed on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caveats {
    pub assumptions: Vec<String>,
    /// Those of its card's warnings that change how it is to be read.
    pub warnings: Vec<String>,
}

/// The way in which a query may list many records.
#[derive(Clone, Copy)]
pub enum Export {
    Unfiltered,
    /// Its filters may let many through.
    Filtered,
    /// Nothing shows that there are few.
    Unbounded,
}

/// What makes a query the one that it is: its tokens, and what its names stand for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueryIdentity {
    pub template: Template,
    /// A digest of all that it reads. One from store format 5 has none until it is bound anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads: Option<String>,
    /// What store format 5 had in its place, which left some reads out.
    #[serde(default, rename = "basis", skip_serializing_if = "Option::is_none")]
    pub released_basis: Option<String>,
}

impl Query {
    /// Covers the SQL, the database that it is for, and any cells that it sends there.
    pub(super) fn digest(&self) -> String {
        let sent = self.sent_tables().iter().map(|table| table.sha256.as_str());
        short_digest([&self.target, self.sql.text()].into_iter().chain(sent))
    }

    pub fn sent_tables(&self) -> &[SentTable] {
        self.sent.as_deref().unwrap_or_default()
    }

    /// The SQL, under a comment for each table that is written into it.
    pub fn folded_sql(&self) -> String {
        let fold = |SentTable {
                        name,
                        rows,
                        bytes,
                        sha256,
                        ..
                    }: &SentTable| {
            let rows = if *rows == 1 {
                "1 row".to_owned()
            } else {
                format!("{rows} rows")
            };
            format!(
                "-- WITH {name} AS ({rows}, {bytes} bytes, SHA-256 {})\n",
                &sha256[..12]
            )
        };
        String::from_iter(self.sent_tables().iter().map(fold)) + self.sql.text()
    }

    pub fn cautions(&self) -> impl Iterator<Item = &String> {
        self.rationale.cautions.iter().chain(&self.notes.cautions)
    }

    pub fn caveats(&self) -> Caveats {
        let of_sql = self.sql.facts().warnings.iter();
        let mut warnings = Vec::from_iter(of_sql.map(ToString::to_string));
        warnings.extend(self.notes.period_outside.clone());
        warnings.extend(self.cautions().take(3).cloned());
        Caveats {
            assumptions: self.rationale.assumptions.clone(),
            warnings,
        }
    }

    /// Present if it needs the warning of an export.
    pub fn export(&self) -> Option<Export> {
        let facts = self.sql.facts();
        let summary = facts.summary.as_ref()?;
        let is_filtered = !summary.filters.first.is_empty() || !summary.periods.first.is_empty();
        let shows_personal = !summary.personal.first.is_empty();
        let is_large = self.estimate.table_rows >= Some(LARGE_TABLE_ROWS);
        match summary.returns {
            _ if !summary.may_export || facts.tables.is_empty() => None,
            _ if summary.has_conditions => (is_large || shows_personal).then_some(Export::Filtered),
            RowKind::Records | RowKind::Lists if !is_filtered => Some(Export::Unfiltered),
            _ => Some(Export::Unbounded),
        }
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

impl Caveats {
    /// Leaves out the warnings that the answer's own text gives.
    pub fn beyond(mut self, text: Option<&str>) -> Self {
        let is_said = |warning: &str| text.is_some_and(|text| text.contains(warning));
        self.warnings.retain(|warning| !is_said(warning));
        self
    }

    /// Adds those that it does not have yet.
    pub fn extend(&mut self, other: Self) {
        let lists = [
            (&mut self.assumptions, other.assumptions),
            (&mut self.warnings, other.warnings),
        ];
        for (own, mut more) in lists {
            more.retain(|sentence| !own.contains(sentence));
            own.append(&mut more);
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

/// Several statements as one text, each under a comment that gives its title.
pub fn titled_statements<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let statement = |(title, sql)| match title {
        "" => format!("{sql};"),
        _ => format!("-- {title}\n{sql};"),
    };
    Vec::from_iter(all.map(statement)).join("\n\n")
}
