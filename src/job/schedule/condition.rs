//! What an alert asks of a result.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::BigDecimal;
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::render::{decimal, line};
use crate::sql::rows::Rows;

/// Something that is true or false of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    AnyRows,
    NoRows,
    /// Some row's value stands in this relation to the threshold. With no name, the column is the
    /// last.
    Threshold {
        column: Option<String>,
        relation: Inequality,
        threshold: String,
    },
}

/// How a value must compare with a threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inequality {
    Above,
    AtLeast,
    Below,
    AtMost,
    Equal,
    Unequal,
}

impl Condition {
    /// Reads a condition at the start of a text, such as `overdue > 200`, and gives what follows
    /// it.
    pub fn read(text: &str) -> Option<(Self, &str)> {
        let form = regex!(
            r"(?xi) ^ \s* (?: (?<rows> any | no ) \s+ rows?
            | (?<column> \w+ )? \s* (?<sign> [<>!]= | <> | [<>=] ) \s* (?<number> -?[0-9]{1,30} (?: \.[0-9]{1,30} )? ) )
            (?: :? \s+ | :? $ )"
        );
        let found = form.captures(text)?;
        let rest = &text[found[0].len()..];
        if let Some(word) = found.name("rows") {
            let wants_any = word.as_str().eq_ignore_ascii_case("any");
            return Some((
                if wants_any {
                    Self::AnyRows
                } else {
                    Self::NoRows
                },
                rest,
            ));
        }
        let relation = match &found["sign"] {
            ">" => Inequality::Above,
            ">=" => Inequality::AtLeast,
            "<" => Inequality::Below,
            "<=" => Inequality::AtMost,
            "=" => Inequality::Equal,
            _ => Inequality::Unequal,
        };
        let condition = Self::Threshold {
            column: found
                .name("column")
                .map(|column| column.as_str().to_owned()),
            relation,
            threshold: found["number"].to_owned(),
        };
        Some((condition, rest))
    }

    /// Whether it holds.
    ///
    /// # Errors
    /// Says why the result cannot decide that. Doubt is never taken for "no".
    pub fn holds(&self, rows: &Rows) -> Result<bool, String> {
        let has_rows = !rows.rows.is_empty() || rows.cut.is_some();
        let (column, relation, threshold) = match self {
            Self::AnyRows => return Ok(has_rows),
            Self::NoRows => return Ok(!has_rows),
            Self::Threshold {
                column,
                relation,
                threshold,
            } => (column, relation, threshold),
        };
        let threshold = decimal(threshold).ok_or("the threshold is no number")?;
        let at = match column {
            Some(name) => {
                let found = rows
                    .columns
                    .iter()
                    .rposition(|own| own.name.eq_ignore_ascii_case(name));
                found.ok_or_else(|| format!("the result has no column {}", line(name, 60)))?
            }
            None => rows
                .columns
                .len()
                .checked_sub(1)
                .ok_or("the result has no column")?,
        };
        let values: Vec<Option<BigDecimal>> =
            rows.column(at).map(|value| decimal(value?)).collect();
        if values
            .iter()
            .flatten()
            .any(|value| relation.admits(value.cmp(&threshold)))
        {
            return Ok(true);
        }
        let name = line(&rows.columns[at].name, 60);
        if rows.cut.is_some() {
            Err("the result was cut, so not every row could be judged".to_owned())
        } else if values.is_empty() {
            Err("the query returned no row, so there was no value to judge".to_owned())
        } else if values.contains(&None) {
            Err(format!(
                "{name} had a value that is missing, or is no number"
            ))
        } else {
            Ok(false)
        }
    }
}

impl Inequality {
    fn admits(self, ordering: Ordering) -> bool {
        match self {
            Self::Above => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
            Self::Below => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::Unequal => ordering.is_ne(),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (column, relation, threshold) = match self {
            Self::AnyRows => return f.write_str("the query returns any row"),
            Self::NoRows => return f.write_str("the query returns no row"),
            Self::Threshold {
                column,
                relation,
                threshold,
            } => (column, relation, threshold),
        };
        let relation = match relation {
            Inequality::Above => "above",
            Inequality::AtLeast => "at least",
            Inequality::Below => "below",
            Inequality::AtMost => "at most",
            Inequality::Equal => "exactly",
            Inequality::Unequal => "other than",
        };
        let column = column
            .as_deref()
            .map_or("the last column".to_owned(), |name| line(name, 60));
        write!(f, "{column} is {relation} {threshold}")
    }
}
