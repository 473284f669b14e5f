//! Infers a column's type from all its cells.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail};

use super::date::CellDate;
use super::grid::GridCell;
use super::number::WrittenNumber;
use super::options::{DateOrder, DecimalMark, FileOptions};

/// Both marks, in the order of their declaration, so that `mark as usize` is an index.
pub const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
/// The most digits of DuckDB's whole numbers and of its decimals.
const BIGINT_DIGITS: usize = 18;
const DECIMAL_DIGITS: usize = 38;

/// How a column's cells are read.
pub enum ColumnType {
    Text,
    Boolean,
    Whole(DecimalMark),
    /// The number is the count of decimal places.
    Decimal(DecimalMark, usize),
    Float(DecimalMark),
    Date(DateOrder),
    Timestamp(DateOrder),
    Instant(DateOrder),
}

/// What a column's cells have shown so far. Each array has an entry for each of [`MARKS`] or of
/// [`ORDERS`].
#[derive(Clone, Default)]
pub struct ColumnSurvey {
    filled: u64,
    /// How many cells are neither empty nor a mark for a missing value.
    values: u64,
    booleans: u64,
    numbers: [NumberSurvey; 2],
    dates: [ReadingFit; 3],
    /// The first line with a number that has two readings. `ambiguous_date` is the same for dates.
    ambiguous_number: Option<u64>,
    ambiguous_date: Option<u64>,
    times: u64,
    offsets: u64,
    has_short_year: bool,
}

/// How many cells fit one reading, and the first line that does not.
#[derive(Clone, Copy, Default)]
struct ReadingFit {
    cells: u64,
    first_misfit: Option<u64>,
}

/// The cells that are numbers under one decimal mark.
#[derive(Clone, Default)]
struct NumberSurvey {
    fit: ReadingFit,
    whole_digits: usize,
    decimals: usize,
    has_exponent: bool,
    units: BTreeSet<String>,
}

/// Fills in the decimal mark and the date order where the options leave them open. A setting is
/// inferred only if all the columns that allow just one reading agree on it.
pub fn infer_options(options: &FileOptions, surveys: &[ColumnSurvey]) -> FileOptions {
    let marks = surveys
        .iter()
        .filter_map(|survey| only(survey.fitting_marks()));
    let orders = surveys
        .iter()
        .filter_map(|survey| only(survey.fitting_orders()));
    FileOptions {
        decimal: options.decimal.or(agreed(marks)),
        dates: options.dates.or(agreed(orders)),
        ..options.clone()
    }
}

impl ColumnSurvey {
    pub fn add(&mut self, cell: &GridCell, line: u64) {
        self.filled += u64::from(!cell.text.is_empty());
        if cell.is_missing() {
            return;
        }
        self.values += 1;
        self.booleans += u64::from(
            ["true", "false"]
                .iter()
                .any(|word| cell.text.eq_ignore_ascii_case(word)),
        );
        let numbers = MARKS.map(|mark| cell.number(mark));
        if disagree(&numbers) {
            self.ambiguous_number.get_or_insert(line);
        }
        let is_number = numbers.iter().any(Option::is_some);
        for (survey, number) in self.numbers.iter_mut().zip(numbers) {
            survey.add(number, line);
        }
        let date = if is_number {
            None
        } else {
            CellDate::read(&cell.text)
        };
        let days = ORDERS.map(|order| date.as_ref()?.in_order(order));
        if disagree(&days) && !date.as_ref().is_some_and(CellDate::names_its_month) {
            self.ambiguous_date.get_or_insert(line);
        }
        for (fit, day) in self.dates.iter_mut().zip(days) {
            fit.add(day.is_some(), line);
        }
        if let Some(date) = date {
            self.times += u64::from(date.time.is_some());
            self.offsets += u64::from(date.offset.is_some());
            self.has_short_year |= date.has_short_year();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// The column's type, with a note if the type might surprise.
    ///
    /// # Errors
    /// Fails when the cells have two readings, and the options choose neither.
    pub fn conclude(
        &self,
        name: &str,
        options: &FileOptions,
    ) -> Result<(ColumnType, Option<String>)> {
        if self.values > 0 && self.booleans == self.values {
            return Ok((ColumnType::Boolean, None));
        }
        let marks = self.fitting_marks();
        if let Some(&first) = marks.first() {
            let mark = match (options.decimal, self.ambiguous_number) {
                (Some(mark), _) if marks.contains(&mark) => mark,
                (_, Some(line)) if marks.len() > 1 => bail!(
                    "the numbers of {name} have two readings, as on line {line}: a mark before \
                     three digits, as in 2.500, may be for decimals or for thousands; say which \
                     with decimal=point or decimal=comma"
                ),
                _ => first,
            };
            return Ok(self.numbers[mark as usize].conclude(
                name,
                mark,
                self.ambiguous_number.is_some(),
            ));
        }
        let orders = self.fitting_orders();
        if let Some(&first) = orders.first() {
            let order = match (options.dates, self.ambiguous_date) {
                (Some(order), _) if orders.contains(&order) => order,
                (_, Some(line)) if orders.len() > 1 => bail!(
                    "the dates of {name} have more than one reading, as on line {line}: one like \
                     01/02/2024 may be in February or in January; give their order with \
                     dates=dmy, dates=mdy or dates=ymd"
                ),
                _ => first,
            };
            return Ok(self.conclude_dates(name, order));
        }
        Ok((ColumnType::Text, self.note_on_text(name)))
    }

    fn fitting_marks(&self) -> Vec<DecimalMark> {
        let fits = |mark: &DecimalMark| self.numbers[*mark as usize].fit.is_whole();
        MARKS.into_iter().filter(fits).collect()
    }

    fn fitting_orders(&self) -> Vec<DateOrder> {
        let fits = |order: &DateOrder| self.dates[*order as usize].is_whole();
        ORDERS.into_iter().filter(fits).collect()
    }

    fn conclude_dates(&self, name: &str, order: DateOrder) -> (ColumnType, Option<String>) {
        let kind = match (self.times, self.offsets) {
            (0, _) => ColumnType::Date(order),
            (_, 0) => ColumnType::Timestamp(order),
            (_, offsets) if offsets == self.values => ColumnType::Instant(order),
            _ => {
                let note = format!("{name} is text, as only some of its times have a zone.");
                return (ColumnType::Text, Some(note));
            }
        };
        let first = match order {
            DateOrder::Dmy => "day",
            DateOrder::Mdy => "month",
            DateOrder::Ymd => "year",
        };
        let remarks = [
            self.ambiguous_date
                .map(|_| format!("{name} is read with the {first} first.")),
            self.has_short_year
                .then(|| format!("The years of {name} are taken to be from 1969 to 2068.")),
        ];
        (kind, one_note(remarks))
    }

    /// Explains why a column is text when at least half of its cells are numbers or dates, since a
    /// reader would expect all to be.
    fn note_on_text(&self, name: &str) -> Option<String> {
        let numbers = self.numbers.iter().map(|survey| (survey.fit, "number"));
        let dates = self.dates.iter().map(|fit| (*fit, "date"));
        let (fit, what) = numbers.chain(dates).max_by_key(|(fit, _)| fit.cells)?;
        let line = fit.first_misfit.filter(|_| fit.cells * 2 >= self.values)?;
        Some(format!(
            "{name} is text, as line {line} holds no {what} like the others."
        ))
    }
}

impl ReadingFit {
    fn add(&mut self, fits: bool, line: u64) {
        if fits {
            self.cells += 1;
        } else {
            self.first_misfit.get_or_insert(line);
        }
    }

    fn is_whole(self) -> bool {
        self.cells > 0 && self.first_misfit.is_none()
    }
}

impl NumberSurvey {
    fn add(&mut self, number: Option<WrittenNumber>, line: u64) {
        self.fit.add(number.is_some(), line);
        let Some(number) = number else { return };
        self.whole_digits = self.whole_digits.max(number.whole_digits);
        self.decimals = self.decimals.max(number.decimals);
        self.has_exponent |= number.has_exponent;
        // A bare number beside percentages may be a share of one, or of a hundred.
        if !number.unit.is_empty() || number.plain != "0" {
            self.units.insert(number.unit);
        }
    }

    fn conclude(
        &self,
        name: &str,
        mark: DecimalMark,
        was_open: bool,
    ) -> (ColumnType, Option<String>) {
        let units = Vec::from_iter(self.units.iter().filter(|unit| !unit.is_empty()));
        if units.len() > 1 || (self.units.contains("%") && self.units.len() > 1) {
            let note = format!("{name} is text, as its numbers are in several units.");
            return (ColumnType::Text, Some(note));
        }
        let is_too_long = self.whole_digits + self.decimals > DECIMAL_DIGITS;
        let kind = match self.decimals {
            _ if self.has_exponent || self.decimals > BIGINT_DIGITS => ColumnType::Float(mark),
            _ if is_too_long => ColumnType::Text,
            0 if self.whole_digits <= BIGINT_DIGITS => ColumnType::Whole(mark),
            decimals => ColumnType::Decimal(mark, decimals),
        };
        let mark_name = format!("{mark:?}").to_lowercase();
        let remarks = [
            was_open.then(|| format!("{name} is read with a decimal {mark_name}.")),
            units.first().map(|unit| format!("{name} is in {unit}.")),
            matches!(kind, ColumnType::Float(_)).then(|| {
                format!("{name} is not exact, as some of its numbers are very small or very large.")
            }),
        ];
        (kind, one_note(remarks))
    }
}

impl ColumnType {
    /// A cell's value as SQL spells it. It is empty for null.
    pub fn spell(&self, cell: &GridCell) -> String {
        let spelt = match *self {
            Self::Text => Some(cell.text.clone()),
            _ if cell.is_missing() => None,
            Self::Boolean => Some(cell.text.to_lowercase()),
            Self::Whole(mark) | Self::Decimal(mark, _) | Self::Float(mark) => {
                cell.number(mark).map(|number| number.plain)
            }
            Self::Date(order) | Self::Timestamp(order) | Self::Instant(order) => {
                CellDate::read(&cell.text).and_then(|date| {
                    let day = date.in_order(order)?;
                    let time = date.time.map(|time| format!(" {time}")).unwrap_or_default();
                    Some(format!("{day}{time}{}", date.offset.unwrap_or_default()))
                })
            }
        };
        spelt.unwrap_or_default()
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("VARCHAR"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Whole(_) => f.write_str("BIGINT"),
            // A narrower decimal overflows when two values are multiplied.
            Self::Decimal(_, decimals) => write!(f, "DECIMAL({DECIMAL_DIGITS},{decimals})"),
            Self::Float(_) => f.write_str("DOUBLE"),
            Self::Date(_) => f.write_str("DATE"),
            Self::Timestamp(_) => f.write_str("TIMESTAMP"),
            Self::Instant(_) => f.write_str("TIMESTAMPTZ"),
        }
    }
}

fn one_note(remarks: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let remarks = remarks.into_iter().flatten();
    remarks.reduce(|all, next| format!("{all} {next}"))
}

/// Whether a cell has two readings that differ.
fn disagree<T: PartialEq>(readings: &[Option<T>]) -> bool {
    let mut readings = readings.iter().flatten();
    readings
        .next()
        .is_some_and(|first| readings.any(|other| other != first))
}

fn only<T: Copy>(all: Vec<T>) -> Option<T> {
    (all.len() == 1).then(|| all[0])
}

fn agreed<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|first| all.all(|other| other == *first))
}
