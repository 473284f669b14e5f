//! What an alert asks of a result, as a person or the model writes it.

use std::cmp::Ordering;
use std::fmt;

use regex::{Captures, regex};
use serde::{Deserialize, Serialize};

use crate::render::line;

const FORMS: &str = "I cannot read that condition. Write \"any rows\", \"no rows\", a comparison \
    such as overdue > 1000, or a change such as revenue decreases by 10%. Put a name of several \
    words in quotes, and no separator in a number.";

/// Something that is true or false of a result. With no name, a column is the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    AnyRows,
    NoRows,
    /// Some row's value stands in this relation to the threshold.
    Threshold {
        column: Option<String>,
        relation: Inequality,
        threshold: String,
    },
    /// Some row's value has moved by at least this much since the last run.
    Change {
        column: Option<String>,
        direction: Direction,
        amount: String,
        is_percent: bool,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Increases,
    Decreases,
    Changes,
}

impl Condition {
    /// Reads a condition at the start of a text, such as `overdue > 200`, and gives what follows
    /// it. The caller must refuse a rest that could be part of the condition, as in `> 1 000`.
    ///
    /// # Errors
    /// Gives a sentence on the forms that can be read.
    pub fn read(text: &str) -> Result<(Self, &str), &'static str> {
        let form = regex!(
            r#"(?xi) ^ \s* (?: (?<rows> any | no ) \s+ rows?
            | (?: (?<name> \w+ ) \b | ["“„'‘`] (?<quoted> [^"“”'’`\n]{1,128} ) ["“”'’`] )?? \s*
              (?: (?<sign> [<>!]= | <> | [<>=] ) \s* (?<number> -?[0-9]{1,30} (?: \.[0-9]{1,60} )? )
                | (?: (?<up> increases | rises ) | (?<down> decreases | falls | drops ) | changes )
                  \s+ by \s+ (?<amount> [0-9]{1,30} (?: \.[0-9]{1,30} )? ) (?<percent> \ ?% )? ) )
            (?<rest> [:\s] | $ )"#
        );
        let found = form.captures(text).ok_or(FORMS)?;
        let rest = found.name("rest").map_or("", |rest| &text[rest.start()..]);
        Ok((Self::of(&found), rest))
    }

    /// Reads a text that is a condition and nothing else.
    ///
    /// # Errors
    /// Gives a sentence on the forms that can be read.
    pub fn read_whole(text: &str) -> Result<Self, &'static str> {
        let (condition, rest) = Self::read(text)?;
        rest.trim().is_empty().then_some(condition).ok_or(FORMS)
    }

    fn of(found: &Captures<'_>) -> Self {
        let text = |name| found.name(name).map(|part| part.as_str().to_owned());
        let column = text("name").or(text("quoted"));
        if let Some(amount) = text("amount") {
            return Self::Change {
                column,
                direction: match (text("up"), text("down")) {
                    (Some(_), _) => Direction::Increases,
                    (_, Some(_)) => Direction::Decreases,
                    (None, None) => Direction::Changes,
                },
                amount,
                is_percent: text("percent").is_some(),
            };
        }
        let relation = match text("sign").as_deref() {
            None if found["rows"].eq_ignore_ascii_case("any") => return Self::AnyRows,
            None => return Self::NoRows,
            Some(">") => Inequality::Above,
            Some(">=") => Inequality::AtLeast,
            Some("<") => Inequality::Below,
            Some("<=") => Inequality::AtMost,
            Some("=") => Inequality::Equal,
            Some(_) => Inequality::Unequal,
        };
        Self::Threshold {
            column,
            relation,
            threshold: found["number"].to_owned(),
        }
    }

    /// The name of the column that it is about, if it names one.
    pub fn column(&self) -> Option<&str> {
        match self {
            Self::AnyRows | Self::NoRows => None,
            Self::Threshold { column, .. } | Self::Change { column, .. } => column.as_deref(),
        }
    }

    /// The place of the column that it is about, among columns of these names.
    ///
    /// # Errors
    /// Says that there is none of its name.
    pub fn place_among<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<usize>, String> {
        let names = Vec::from_iter(names.into_iter().map(str::to_lowercase));
        match (self, self.column()) {
            (Self::AnyRows | Self::NoRows, _) => Ok(None),
            (_, None) => Ok(names.len().checked_sub(1)),
            (_, Some(name)) => {
                let found = names.iter().rposition(|own| *own == name.to_lowercase());
                let missing = || format!("the result has no column {}", line(name, 60));
                found.map(Some).ok_or_else(missing)
            }
        }
    }

    /// Whether it watches for a value that is too low, so that no value at all is worth telling.
    pub fn watches_for_less(&self) -> bool {
        match self {
            Self::AnyRows | Self::NoRows => false,
            Self::Threshold {
                relation,
                threshold,
                ..
            } => match relation {
                Inequality::Below | Inequality::AtMost => true,
                Inequality::Equal => threshold.parse() == Ok(0.0),
                Inequality::Above | Inequality::AtLeast | Inequality::Unequal => false,
            },
            Self::Change { direction, .. } => *direction != Direction::Increases,
        }
    }
}

impl Inequality {
    pub(super) fn admits(self, ordering: Ordering) -> bool {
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
        let column = line(self.column().unwrap_or("the last column"), 60);
        match self {
            Self::AnyRows => f.write_str("the query returns any row"),
            Self::NoRows => f.write_str("the query returns no row"),
            Self::Threshold {
                relation,
                threshold,
                ..
            } => {
                let relation = match relation {
                    Inequality::Above => "above",
                    Inequality::AtLeast => "at least",
                    Inequality::Below => "below",
                    Inequality::AtMost => "at most",
                    Inequality::Equal => "exactly",
                    Inequality::Unequal => "other than",
                };
                write!(f, "{column} is {relation} {threshold}")
            }
            Self::Change {
                direction,
                amount,
                is_percent,
                ..
            } => {
                let unit = if *is_percent { "%" } else { "" };
                write!(
                    f,
                    "{column} {direction} by {amount}{unit} or more since the last run"
                )
            }
        }
    }
}
