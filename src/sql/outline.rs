//! What each column of a result is, as far as its query's own structure says.

use serde::{Deserialize, Serialize};

/// The structure of a query's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// One for each column. It is empty where a `*` leaves their places unknown.
    pub columns: Vec<OutputColumn>,
    /// Whether it has rows that total others, from `ROLLUP` and its like.
    pub has_subtotals: bool,
    /// Whether it puts the rows of several queries together, one of which may be a total.
    pub is_union: bool,
    /// Whether it may keep only some of its rows by their rank, or skip some.
    pub is_excerpt: bool,
    /// Whether it keeps only the groups whose figures meet a condition, as `HAVING` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub picks_by_figure: bool,
    /// Whether it lists one table's rows, so that no stored value comes twice.
    pub lists_one_table: bool,
}

/// One column of a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputColumn {
    pub derivation: Derivation,
    /// Whether it is a ratio that the query has scaled by a hundred, or one that it has not.
    pub is_in_percent: bool,
    pub is_fraction: bool,
    /// Whether it takes in only the rows that meet a condition of its own.
    pub is_conditional: bool,
    /// Whether it is a date that has been cut back to its month.
    pub is_month: bool,
    /// Whether it is the highest of some values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_highest: bool,
    /// What it works out, as in "sum of total", for a column whose own name says nothing.
    pub description: Option<String>,
}

/// How a query makes a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Derivation {
    /// A stored value, or an expression on one row.
    #[default]
    Plain,
    /// One stored value out of several, such as the highest.
    Extreme,
    /// What the rows are grouped by.
    Group,
    /// A sum or a count, whose values can be added up across rows.
    Additive,
    /// Any other figure over several rows: an average, a ratio, a distinct count, a running total.
    Computed,
    /// A row's place in an order.
    Rank,
}

impl Derivation {
    /// Whether it is worked out over several rows, and so is surely a quantity.
    pub fn is_figure(self) -> bool {
        matches!(self, Self::Additive | Self::Computed)
    }
}
