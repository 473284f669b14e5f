//! What each column of a result is, as far as its query's own structure says.

use serde::{Deserialize, Serialize};

use super::moment::TimeUnit;

/// The structure of a query's result. By default it claims nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultShape {
    /// Empty if the positions of the result's columns are not certain.
    pub columns: Vec<OutputColumn>,
    /// Whether the result has rows that total others, from `ROLLUP` and its like.
    pub has_subtotals: bool,
    /// Whether a row may be a total for another reason, as in a union.
    pub may_hold_totals: bool,
    /// Whether no row can have been left out for its figures, its rank or by chance, unless the
    /// result fills the query's limit.
    pub has_all_rows: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputColumn {
    pub derivation: Derivation,
    #[serde(skip_serializing_if = "is_default")]
    pub unit: Unit,
    /// For a column of dates, the period that each value stands for. `Day` may be any date or time.
    #[serde(skip_serializing_if = "is_default")]
    pub time: Option<TimeUnit>,
    /// Whether the column gives the number of a date's month.
    #[serde(skip_serializing_if = "is_default")]
    pub is_month_number: bool,
    /// Whether the column is a primary or a foreign key.
    #[serde(skip_serializing_if = "is_default")]
    pub is_key: bool,
    /// Whether the column aggregates only the rows that meet a condition of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub is_conditional: bool,
    /// Whether the column is a `max`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_highest: bool,
    /// What the column computes, as in "sum of total", if nobody has given it a name.
    pub title: Option<String>,
}

/// What a column's numbers are measured in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Unknown,
    /// A number of rows.
    Count,
    /// A ratio, in which 1 is the whole.
    Fraction,
    /// A ratio, in which 100 is the whole.
    Percent,
    /// A stored number that the query multiplies by a hundred. If it is a ratio, it is in percent.
    TimesHundred,
    /// The unit of one stored column, identified by a digest of the column's name.
    OfColumn(String),
    /// A unit that the team has declared, such as EUR.
    Named(String),
}

/// A declared unit is shown as it was typed, but its letter case does not make it another one.
impl PartialEq for Unit {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(own), Self::Named(others)) => own.to_lowercase() == others.to_lowercase(),
            (Self::OfColumn(own), Self::OfColumn(others)) => own == others,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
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
    /// A figure whose values are proved to add up across the rows.
    Additive,
    /// Any other figure over several rows: an average, a ratio, a distinct count, a running total.
    Computed,
    /// A row's place in an order.
    Rank,
}

impl Derivation {
    /// Whether the column is computed over several rows, and so is surely a quantity.
    pub fn is_figure(self) -> bool {
        matches!(self, Self::Additive | Self::Computed)
    }
}

impl Unit {
    /// Whether both units are known and differ, so that their numbers cannot be added or
    /// subtracted.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let is_known =
            |unit: &Self| matches!(unit, Self::Fraction | Self::Percent | Self::Named(_));
        is_known(self) && is_known(other) && self != other
    }

    /// Whether numbers in this unit can take a percent sign without being scaled.
    pub fn is_in_percent(&self) -> bool {
        matches!(self, Self::Percent | Self::TimesHundred)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
