//! What is known of the values that one column holds.

use serde::{Deserialize, Serialize};

use super::catalog::ColumnName;

/// Some or all of a column's values, or their range. It is empty if they could not be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub column: ColumnName,
    /// Distinct values, the commonest first. NULL is left out.
    pub values: Vec<String>,
    /// Whether the column held no other value when it was read.
    pub is_whole: bool,
    pub range: Option<ValueRange>,
    /// Whether the engine returned the values as numbers. A SQLite column need not declare that.
    pub are_numbers: bool,
}

/// A column's lowest and highest value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueRange {
    pub first: String,
    pub last: String,
    /// Whether the range comes from the rows, and not from the engine's statistics.
    pub is_exact: bool,
}

/// How much of a column's values may be read without a click.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Every value may be read, since a person chose this very column.
    AllValues,
    /// Only values that do not look personal or secret may be read, since `learn` chose the column
    /// by its name.
    HarmlessValues,
}

impl Profile {
    pub fn empty(column: ColumnName) -> Self {
        Self {
            column,
            values: Vec::new(),
            is_whole: false,
            range: None,
            are_numbers: false,
        }
    }

    /// Whether anything was found out, if only that there are no values.
    pub fn was_read(&self) -> bool {
        self.is_whole || self.range.is_some() || !self.values.is_empty()
    }
}
