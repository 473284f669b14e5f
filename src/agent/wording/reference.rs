//! What can stand between a wording's braces.

use regex::regex;

use crate::sql::column_letters::column_at;
use crate::sql::moment::Moment;

/// A value that a wording asks code to write.
pub enum Reference {
    Value(CellPlace),
    Percent(CellPlace),
    Difference(CellPlace, CellPlace),
    Change {
        from: CellPlace,
        to: CellPlace,
    },
    Ratio(CellPlace, CellPlace),
    /// One row's share of the change from one column's total to another's.
    Part {
        from: CellPlace,
        to: CellPlace,
    },
    ColumnTotal(usize),
    TotalsDifference(usize, usize),
    TotalsChange {
        from: usize,
        to: usize,
    },
    Total(Vec<CellPlace>),
    Share(Vec<CellPlace>),
    Highest(usize),
    Lowest(usize),
    RowCount,
    Date(Moment),
    /// The dates of a series' gap, by its position in the list.
    Gap(usize),
    GapLength(usize),
    MissingPeriods,
}

/// A cell's column and row, each counted from zero.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellPlace {
    pub column: usize,
    pub row: usize,
}

impl Reference {
    /// Reads the text between two braces.
    pub fn read(text: &str) -> Option<Self> {
        let words: Vec<&str> = text
            .split([' ', ','])
            .filter(|word| !word.is_empty())
            .collect();
        Some(match words[..] {
            ["rows"] => Self::RowCount,
            ["missing"] => Self::MissingPeriods,
            ["gap", number] => Self::Gap(position_of(number)?),
            ["length", number] => Self::GapLength(position_of(number)?),
            [cell] => Self::Value(cell_at(cell)?),
            ["percent", cell] => Self::Percent(cell_at(cell)?),
            ["difference", one, other]
                if let Some((one, other)) = column_at(one).zip(column_at(other)) =>
            {
                Self::TotalsDifference(one, other)
            }
            ["change", from, to] if let Some((from, to)) = column_at(from).zip(column_at(to)) => {
                Self::TotalsChange { from, to }
            }
            ["part", from, to] => Self::Part {
                from: cell_at(from)?,
                to: cell_at(to)?,
            },
            ["difference", one, other] => Self::Difference(cell_at(one)?, cell_at(other)?),
            ["ratio", one, other] => Self::Ratio(cell_at(one)?, cell_at(other)?),
            ["change", from, to] => Self::Change {
                from: cell_at(from)?,
                to: cell_at(to)?,
            },
            ["total", letters] if let Some(column) = column_at(letters) => {
                Self::ColumnTotal(column)
            }
            ["total", ref cells @ ..] => Self::Total(each_once(cells)?),
            ["share", ref cells @ ..] => Self::Share(each_once(cells)?),
            ["highest", letters] => Self::Highest(column_at(letters)?),
            ["lowest", letters] => Self::Lowest(column_at(letters)?),
            ["date", date] => Self::Date(Moment::read(date)?),
            _ => return None,
        })
    }

    pub fn cells(&self) -> Vec<CellPlace> {
        match self {
            Self::Value(cell) | Self::Percent(cell) => vec![*cell],
            Self::Difference(one, other)
            | Self::Ratio(one, other)
            | Self::Change {
                from: one,
                to: other,
            }
            | Self::Part {
                from: one,
                to: other,
            } => vec![*one, *other],
            Self::Total(cells) | Self::Share(cells) => cells.clone(),
            Self::ColumnTotal(_)
            | Self::TotalsDifference(..)
            | Self::TotalsChange { .. }
            | Self::Highest(_)
            | Self::Lowest(_)
            | Self::RowCount
            | Self::Gap(_)
            | Self::GapLength(_)
            | Self::MissingPeriods
            | Self::Date(_) => Vec::new(),
        }
    }
}

fn each_once(words: &[&str]) -> Option<Vec<CellPlace>> {
    let mut cells: Vec<CellPlace> = words.iter().copied().map(cell_at).collect::<Option<_>>()?;
    cells.sort();
    cells.dedup();
    (cells.len() == words.len()).then_some(cells)
}

fn cell_at(word: &str) -> Option<CellPlace> {
    let (_, [letters, number]) = regex!("^([A-Z]+)([0-9]+)$").captures(word)?.extract();
    Some(CellPlace {
        column: column_at(letters)?,
        row: position_of(number)?,
    })
}

/// Reads a number that counts from 1.
fn position_of(number: &str) -> Option<usize> {
    number.parse::<usize>().ok()?.checked_sub(1)
}
