//! Works out and writes what a reference stands for. The arithmetic is in exact decimals.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use jiff::civil::Date;

use super::Flaw;
use super::gaps::Gap;
use super::reference::{CellPlace, Reference};
use super::sheet::{Sheet, SheetColumn, SheetRow};
use crate::render::{ColumnRole, Notation, decimal, line, rounded};
use crate::sql::column_letters::letters_of;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::result_shape::{Derivation, Unit};

/// Writes one sheet's figures in one notation.
pub struct FigureWriter<'a> {
    pub sheet: &'a Sheet,
    pub notation: Notation,
}

impl FigureWriter<'_> {
    /// Fails when the figure does not exist, or would mislead.
    pub fn write(&self, reference: &Reference) -> Result<String, Flaw> {
        let sheet = self.sheet;
        Ok(match reference {
            Reference::Value(cell) => self.value(sheet.value(*cell)?, sheet.column(cell.column)?),
            Reference::Percent(cell) => self.percentage(&self.in_percent(*cell)?),
            Reference::Difference(one, other) => {
                if sheet.time_of(one.row) < sheet.time_of(other.row) {
                    let flaw =
                        "A difference is the later row minus the earlier, so name the later first.";
                    return Err(Flaw(flaw.to_owned()));
                }
                self.check_units(one.column, other.column)?;
                self.signed(&(self.number(*one)? - self.number(*other)?))
            }
            Reference::Ratio(one, other) => {
                self.quantity(&divide(self.number(*one)?, &self.number(*other)?)?)
            }
            Reference::Change { from, to } => {
                if sheet.time_of(from.row) > sheet.time_of(to.row) {
                    return Err(Flaw(
                        "A change runs from the earlier row to the later.".to_owned(),
                    ));
                }
                self.check_units(from.column, to.column)?;
                self.change(&self.number(*from)?, &self.number(*to)?)?
            }
            Reference::Part { from, to } => self.percentage(&self.part(*from, *to)?),
            Reference::TotalsDifference(one, other) => {
                let [one, other] = self.totals_of_change([*one, *other])?;
                self.signed(&(one - other))
            }
            Reference::TotalsChange { from, to } => {
                let [before, after] = self.totals_of_change([*from, *to])?;
                self.change(before, after)?
            }
            Reference::ColumnTotal(column) => self.quantity(self.column_total(*column)?),
            Reference::Total(cells) => self.quantity(&self.total(cells)?),
            Reference::Share(cells) => self.percentage(&self.share(cells)?),
            Reference::Highest(at) => {
                self.extreme(*at, self.whole_column(*at)?.highest.rows_to_name())?
            }
            Reference::Lowest(at) => {
                self.extreme(*at, self.whole_column(*at)?.lowest.rows_to_name())?
            }
            Reference::RowCount if sheet.fills_a_limit => {
                return Err(Flaw(
                    "The number of rows is only the query's limit.".to_owned(),
                ));
            }
            Reference::RowCount => self.quantity(&BigDecimal::from(sheet.row_count as u64)),
            Reference::Date(moment) => self.notation.moment_in_full(*moment),
            Reference::Gap(at) => self.dates_of(sheet.gap(*at)?),
            Reference::GapLength(at) => self.quantity(&(sheet.gap(*at)?.periods as u64).into()),
            Reference::MissingPeriods => self.quantity(&(sheet.gaps()?.missing as u64).into()),
        })
    }

    /// A gap that only one label has always comes with that label.
    fn dates_of(&self, gap: &Gap) -> String {
        let as_day = |day: Date| Moment {
            start: day.into(),
            unit: TimeUnit::Day,
        };
        let (first, last) = match gap.first.unit {
            TimeUnit::Week => (as_day(gap.first.start.date()), as_day(gap.last_day())),
            _ => (gap.first, gap.last),
        };
        let mut text = self.notation.moment_in_full(first);
        if last != first {
            text += &format!(" – {}", self.notation.moment_in_full(last));
        }
        if let Some(label) = &gap.label {
            text += &format!(" ({})", line(label, usize::MAX));
        }
        text
    }

    /// Writes one value of a column for use in a sentence.
    pub fn value(&self, value: &str, column: &SheetColumn) -> String {
        let reading = &column.reading;
        let written = match reading.role {
            ColumnRole::Quantity => decimal(value).map(|number| {
                let needed = number.normalized().fractional_digit_count();
                if let Some(places) = reading.places().filter(|places| needed <= *places) {
                    return self.notation.quantity(&number.with_scale(places));
                }
                let lacks_a_zero = column.has_cents && number.fractional_digit_count() == 1;
                self.quantity(&if lacks_a_zero {
                    number.with_scale(2)
                } else {
                    number
                })
            }),
            ColumnRole::BareNumber => {
                decimal(value).map(|number| self.notation.ungrouped(&rounded(&number)))
            }
            ColumnRole::Label | ColumnRole::Time(TimeUnit::Instant) => None,
            ColumnRole::Time(_) => {
                let moment = reading.moment(value);
                moment.map(|moment| self.notation.moment_in_full(moment))
            }
            ColumnRole::Truth => Some((value == "t").to_string()),
        };
        written.unwrap_or_else(|| value.to_owned())
    }

    fn number(&self, cell: CellPlace) -> Result<BigDecimal, Flaw> {
        let number = decimal(self.sheet.value(cell)?);
        let reading = &self.sheet.column(cell.column)?.reading;
        // A group key can be a quantity too: to show a stored target beside a sum, a query must
        // group by the target.
        let is_grouped_by = reading.output.derivation == Derivation::Group
            && reading.role == ColumnRole::Label
            && reading.time_order.is_none()
            && !reading.output.is_key
            && self.sheet.columns[cell.column].is_number;
        let is_measurable = reading.is_measurable() || is_grouped_by;
        let flaw = || {
            Flaw(format!(
                "Column {} holds no quantity.",
                letters_of(cell.column)
            ))
        };
        number.filter(|_| is_measurable).ok_or_else(flaw)
    }

    fn check_units(&self, one: usize, other: usize) -> Result<(), Flaw> {
        let unit = |at| Ok(&self.sheet.column(at)?.reading.output.unit);
        if unit(one)?.conflicts_with(unit(other)?) {
            let [one, other] = [one, other].map(letters_of);
            return Err(Flaw(format!(
                "Columns {one} and {other} are in different units."
            )));
        }
        Ok(())
    }

    fn in_percent(&self, cell: CellPlace) -> Result<BigDecimal, Flaw> {
        let number = self.number(cell)?;
        match &self.sheet.column(cell.column)?.reading.output.unit {
            Unit::Fraction => Ok(number * 100),
            unit if unit.is_in_percent() => Ok(number),
            _ => Err(Flaw(format!(
                "Nothing says whether column {} is a fraction or in percent. Give its value, with no sign.",
                letters_of(cell.column)
            ))),
        }
    }

    fn signed(&self, number: &BigDecimal) -> String {
        let sign = if number.is_positive() { "+" } else { "" };
        format!("{sign}{}", self.quantity(number))
    }

    /// The change from `start` to `end`, as a signed percentage.
    fn change(&self, start: &BigDecimal, end: &BigDecimal) -> Result<String, Flaw> {
        let change = divide((end - start) * 100, &start.abs())?;
        let sign = if change.is_positive() { "+" } else { "" };
        Ok(format!("{sign}{}", self.percentage(&change)))
    }

    fn part(&self, from: CellPlace, to: CellPlace) -> Result<BigDecimal, Flaw> {
        if from.row != to.row {
            return Err(Flaw("A part needs two cells of one row.".to_owned()));
        }
        let [before, after] = self.totals_of_change([from.column, to.column])?;
        let whole = after - before;
        divide((self.number(to)? - self.number(from)?) * 100, &whole)
    }

    fn whole_column(&self, at: usize) -> Result<&SheetColumn, Flaw> {
        match self.sheet.why_no_sums {
            Some(reason) => Err(Flaw(format!(
                "Nothing is worked out over all rows, as {reason}."
            ))),
            None => self.sheet.column(at),
        }
    }

    /// The totals of two columns. It fails unless both add up, and no row was left out for its
    /// figures.
    pub fn totals_of_change(&self, [one, other]: [usize; 2]) -> Result<[&BigDecimal; 2], Flaw> {
        self.check_units(one, other)?;
        Ok([self.column_total(one)?, self.column_total(other)?])
    }

    fn column_total(&self, at: usize) -> Result<&BigDecimal, Flaw> {
        self.whole_column(at)?
            .total
            .as_ref()
            .ok_or_else(|| no_total(at))
    }

    fn total(&self, cells: &[CellPlace]) -> Result<BigDecimal, Flaw> {
        let mut total = BigDecimal::zero();
        for &cell in cells {
            self.check_units(cells[0].column, cell.column)?;
            total += self.number(cell)?;
            if !self.sheet.column(cell.column)?.reading.adds_up() {
                return Err(no_total(cell.column));
            }
        }
        Ok(total)
    }

    fn share(&self, cells: &[CellPlace]) -> Result<BigDecimal, Flaw> {
        let at = cells[0].column;
        if self.sheet.column(at)?.has_negatives || cells.iter().any(|cell| cell.column != at) {
            let flaw = "A share needs cells of one column, in which nothing is negative.";
            return Err(Flaw(flaw.to_owned()));
        }
        divide(self.total(cells)? * 100, self.column_total(at)?)
    }

    fn extreme(&self, at: usize, tied: &[SheetRow]) -> Result<String, Flaw> {
        let columns = &self.sheet.columns;
        let Some(Some(value)) = tied.first().map(|row| &row[at]) else {
            let letters = letters_of(at);
            return Err(Flaw(format!(
                "Column {letters} holds no quantity, or many rows tie."
            )));
        };
        let value = self.value(value, &columns[at]);
        let labels = self.labels(&Vec::from_iter(tied));
        Ok(if labels.is_empty() {
            value
        } else {
            format!("{labels} ({value})")
        })
    }

    /// The labels of these rows. With four rows or more, only the first and the last are named.
    pub fn labels(&self, rows: &[&SheetRow]) -> String {
        let columns = self.sheet.naming_columns();
        let label_of = |row: &&SheetRow| {
            let parts = columns
                .iter()
                .map(|&at| self.label(row[at].as_deref(), &self.sheet.columns[at]));
            Vec::from_iter(parts).join(", ")
        };
        match rows {
            _ if columns.is_empty() => String::new(),
            [first, _, _, .., last] => format!("{} … {}", label_of(first), label_of(last)),
            few => Vec::from_iter(few.iter().map(label_of)).join(" / "),
        }
    }

    /// A bare number or a NULL says nothing without its column's name.
    fn label(&self, label: Option<&str>, column: &SheetColumn) -> String {
        let is_a_time = column.reading.time_order.is_some();
        let name = column.name.replace('_', " ");
        match label {
            Some(label) if column.reading.role == ColumnRole::Truth => {
                format!("{name}: {}", self.value(label, column))
            }
            Some(label) if is_a_time || decimal(label).is_none() => self.value(label, column),
            _ => format!("{name} {}", label.unwrap_or("NULL")),
        }
    }

    fn quantity(&self, number: &BigDecimal) -> String {
        self.notation.quantity(&rounded(number))
    }

    /// Rounds to one decimal place, or to as many as it takes not to show a false 0% or 100%.
    fn percentage(&self, percent: &BigDecimal) -> String {
        let at = |places| {
            percent
                .with_scale_round(places, RoundingMode::HalfUp)
                .normalized()
        };
        let is_fair =
            |shown: &BigDecimal| shown == percent || !(shown.is_zero() || shown.abs() == 100);
        let shown = (1..30).map(at).find(is_fair).unwrap_or_else(|| at(30));
        format!("{}%", self.notation.quantity(&shown))
    }
}

fn divide(dividend: BigDecimal, divisor: &BigDecimal) -> Result<BigDecimal, Flaw> {
    if divisor.is_zero() {
        return Err(Flaw("That would divide by zero.".to_owned()));
    }
    Ok(dividend / divisor)
}

fn no_total(column: usize) -> Flaw {
    Flaw(format!("Column {} cannot be added up.", letters_of(column)))
}
