//! A query's result: every value as the engine's own client prints it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::digest;

/// A result, whole or cut at a cap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    pub columns: Vec<Heading>,
    /// `None` is NULL.
    pub rows: Vec<Vec<Option<String>>>,
    /// Present when the query had more rows than these.
    pub cut: Option<Cut>,
    /// The tables and views from which row security kept rows, or may have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filtered: Vec<String>,
    /// What must be said of the columns of a data file that it rests on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub name: String,
    pub kind: Kind,
}

/// What a column's values are, as far as aligning, charting and quoting need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Number,
    Text,
    /// A date, with or without a time of day.
    Date,
    /// PostgreSQL's booleans, which it prints as `t` and `f`.
    Truth,
    /// PostgreSQL's `money`, which it prints with a currency sign and separators.
    Money,
    /// Anything else, such as arrays, bytes, and SQLite columns of mixed types.
    Other,
}

/// The cap that ended a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Rows,
    Bytes,
}

/// A result in the form that the store keeps, with what the audit says of it.
///
/// Packing takes time in proportion to the result, so it is done once, outside any lock. A clone is
/// cheap.
#[derive(Clone, Debug)]
pub struct PackedRows {
    /// The [`Rows`], as JSON.
    pub json: Arc<String>,
    pub count: u64,
    pub cut: Option<Cut>,
    pub digest: String,
}

/// What a statement would cost. It is shown before approval, so nothing in it depends on a stored
/// value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// About how many rows the statement's tables hold in all.
    #[serde(default)]
    pub table_rows: Option<u64>,
    pub bytes: Option<u64>,
    /// Present when the engine cannot tell the bytes beforehand: the most that it would bill.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes_cap: Option<u64>,
    /// Large tables that would be read from end to end, with their sizes in rows.
    pub full_scans: Vec<(String, u64)>,
    /// The tables and views that row security filters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filtered: Vec<String>,
    /// As [`Rows::caveats`]. They count cells, and quote none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

impl Rows {
    /// Identifies the column names and every value, for the audit.
    pub fn digest(&self) -> String {
        let names: Vec<&str> = self
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        digest([serde_json::to_vec(&(names, &self.rows)).expect("strings always serialize")])
    }

    pub fn pack(self) -> PackedRows {
        let digest = self.digest();
        let json = serde_json::to_string(&self).expect("strings always serialize");
        PackedRows {
            json: Arc::new(json),
            count: self.rows.len() as u64,
            cut: self.cut,
            digest,
        }
    }

    /// The total length of all the values.
    pub fn bytes(&self) -> usize {
        self.rows.iter().flatten().flatten().map(String::len).sum()
    }

    pub fn column(&self, at: usize) -> impl Iterator<Item = Option<&str>> + Clone {
        self.rows.iter().map(move |row| row[at].as_deref())
    }
}

impl PackedRows {
    pub fn unpack(&self) -> Rows {
        serde_json::from_str(&self.json).expect("it was packed from rows")
    }
}

impl Heading {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
        }
    }
}
