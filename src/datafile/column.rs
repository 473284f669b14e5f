//! A column's type, and how a cell is spelt under it.

use std::fmt;

use super::date::CellDate;
use super::grid::GridCell;
use super::number::WrittenNumber;
use super::options::{DateOrder, DecimalMark, TimeUnit};
use super::time::{self, CellTime};
use crate::sql::dialect::Dialect;

/// The most digits of DuckDB's decimals.
pub const DECIMAL_DIGITS: usize = 38;

/// How a column's cells are read. A cell that does not fit has no value.
pub enum ColumnType {
    Text,
    /// Text that sorts in this order.
    Ordered(Vec<String>),
    Boolean,
    Number {
        kind: NumberKind,
        mark: DecimalMark,
        /// Whether a cell such as `110*` gives the number in it.
        strips: bool,
    },
    Date {
        kind: DateKind,
        order: DateOrder,
        first_year: i16,
    },
    TimeOfDay,
    Duration(TimeUnit),
}

#[derive(Clone, Copy, PartialEq)]
pub enum NumberKind {
    Whole,
    /// With so many decimal places.
    Decimal(usize),
    Float,
}

#[derive(Clone, Copy)]
pub enum DateKind {
    Day,
    Timestamp,
    Instant,
}

impl ColumnType {
    /// A cell's value as SQL spells it. It is empty for null.
    pub fn spell(&self, cell: &GridCell) -> String {
        let spell_time = |unit| Some(time::spell(CellTime::read(&cell.text)?.microseconds(unit)));
        let spelt = match *self {
            Self::Text => Some(cell.text.clone()),
            _ if cell.is_missing() => None,
            Self::Ordered(_) => Some(cell.text.clone()),
            Self::Boolean => Some(cell.text.to_lowercase()),
            Self::Number { mark, strips, .. } => {
                let within = || WrittenNumber::within(&cell.text, mark).filter(|_| strips);
                cell.number(mark).or_else(within).map(|number| number.plain)
            }
            Self::Date {
                order, first_year, ..
            } => CellDate::read(&cell.text).and_then(|date| {
                let day = date.in_order(order, first_year)?;
                let time = date.time.map(|time| format!(" {time}")).unwrap_or_default();
                Some(format!("{day}{time}{}", date.offset.unwrap_or_default()))
            }),
            Self::TimeOfDay => spell_time(TimeUnit::Hours),
            Self::Duration(unit) => spell_time(unit),
        };
        spelt.unwrap_or_default()
    }
}

/// As DuckDB spells it.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("VARCHAR"),
            Self::Ordered(labels) => write!(f, "ENUM({})", Dialect::Duckdb.literals(labels)),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Number { kind, .. } => match kind {
                NumberKind::Whole => f.write_str("BIGINT"),
                // A narrower decimal overflows when two values are multiplied.
                NumberKind::Decimal(places) => write!(f, "DECIMAL({DECIMAL_DIGITS},{places})"),
                NumberKind::Float => f.write_str("DOUBLE"),
            },
            Self::Date { kind, .. } => f.write_str(match kind {
                DateKind::Day => "DATE",
                DateKind::Timestamp => "TIMESTAMP",
                DateKind::Instant => "TIMESTAMPTZ",
            }),
            Self::TimeOfDay => f.write_str("TIME"),
            Self::Duration(_) => f.write_str("INTERVAL"),
        }
    }
}
