//! What each column of a result is to a reader: a label, a time or a quantity.
//!
//! The engine's type and the query's expression decide how a value is written. A column's name can
//! only withhold something, and the look of its values can only give them an order.

use iso_currency::Currency;
use regex::regex;

use crate::sql::catalog::in_words;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::result_shape::{Derivation, OutputColumn, ResultShape, Unit};
use crate::sql::rows::{Kind, Rows};

/// One column, as tables, sentences and charts all understand it.
#[derive(Clone, Debug)]
pub struct ColumnReading {
    pub role: ColumnRole,
    pub output: OutputColumn,
    /// Present if its values are times, or only read as such. They can then be put in order.
    pub time_order: Option<TimeUnit>,
}

/// What a column's values stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnRole {
    /// Text, or a number that names something.
    Label,
    Time(TimeUnit),
    /// PostgreSQL's `t` and `f`.
    Truth,
    Quantity,
    /// A stored number, of which nothing says whether it counts or names.
    BareNumber,
}

pub fn read_columns(rows: &Rows, result_shape: &ResultShape) -> Vec<ColumnReading> {
    let has_shape = result_shape.columns.len() == rows.columns.len();
    let mut readings = Vec::new();
    for (at, column) in rows.columns.iter().enumerate() {
        let output = result_shape.columns.get(at).filter(|_| has_shape);
        let output = output.cloned().unwrap_or_default();
        let name = in_words(&column.name);
        let values = rows.column(at).flatten();
        let is_a_time = column.kind == Kind::Date || output.time.is_some();
        let may_be_years =
            output.derivation == Derivation::Group || is_named_as(&name, TimeUnit::Year);
        let is_a_number = column.kind == Kind::Number;
        let may_have_order = !is_a_number
            || is_a_time
            || (may_be_years && output.derivation != Derivation::Additive);
        let time_order = may_have_order
            .then(|| time_unit(output.time, values.clone()))
            .flatten();
        let role = match (column.kind, time_order) {
            (Kind::Truth, _) => ColumnRole::Truth,
            // A column that is declared a date can still hold any text, in SQLite.
            (_, Some(unit))
                if is_a_time && (unit <= TimeUnit::Day || output.time == Some(unit)) =>
            {
                ColumnRole::Time(unit)
            }
            (Kind::Number, None) => role_of_numbers(&name, &output, values),
            _ => ColumnRole::Label,
        };
        readings.push(ColumnReading {
            role,
            output,
            time_order,
        });
    }
    readings
}

fn role_of_numbers<'a>(
    name: &str,
    output: &OutputColumn,
    mut values: impl Iterator<Item = &'a str> + Clone,
) -> ColumnRole {
    let names_a_thing = regex!(
        r"(?x) \b (?: id | key | code | number | no | nr | zip | phone | sku | isbn | version | rank
            | order | cent(?:er|re) | account | ref | \S+\ num
            | year | yr | quarter | month | week | day | hour | lat | latitude | lon | lng | longitude
            ) $"
    );
    let is_over_a_period = regex!(r"\b(?:this|last|per|by) \S+$").is_match(name);
    let may_name_a_thing = names_a_thing.is_match(name) && !is_over_a_period;
    let has_a_unit = !matches!(output.unit, Unit::Unknown | Unit::OfColumn(_));
    match output.derivation {
        Derivation::Group | Derivation::Rank => ColumnRole::Label,
        Derivation::Additive => ColumnRole::Quantity,
        _ if has_a_unit && (output.derivation.is_figure() || output.unit != Unit::Count) => {
            ColumnRole::Quantity
        }
        // The mean of some years is still a year, and a subquery may well give an id.
        Derivation::Computed if may_name_a_thing || values.clone().all(is_a_year) => {
            ColumnRole::BareNumber
        }
        Derivation::Computed => ColumnRole::Quantity,
        Derivation::Plain | Derivation::Extreme if output.is_key || may_name_a_thing => {
            ColumnRole::Label
        }
        // No engine prints a point in a value of a whole-number type.
        Derivation::Plain | Derivation::Extreme if values.any(|value| value.contains('.')) => {
            ColumnRole::Quantity
        }
        Derivation::Plain | Derivation::Extreme => ColumnRole::BareNumber,
    }
}

fn is_a_year(value: &str) -> bool {
    matches!(value.parse::<u16>(), Ok(1800..=2200))
}

/// The unit of a column in which every value reads as a time. Dates stand for their months,
/// quarters or years only if the query has `cut` them back to those, since a few may all be firsts
/// by chance.
fn time_unit<'a>(
    cut: Option<TimeUnit>,
    values: impl Iterator<Item = &'a str> + Clone,
) -> Option<TimeUnit> {
    let moments: Vec<Moment> = values.clone().map(Moment::read).collect::<Option<_>>()?;
    let finest = moments.iter().map(|moment| moment.unit).min()?;
    let coarsest = moments.iter().map(|moment| moment.unit).max()?;
    if coarsest > TimeUnit::Day {
        let may_be_codes = coarsest == TimeUnit::Year && !values.into_iter().all(is_a_year);
        return (finest == coarsest && !may_be_codes).then_some(finest);
    }
    let is_borne_out = |unit: &TimeUnit| moments.iter().all(|moment| moment.starts_a(*unit));
    Some(cut.filter(is_borne_out).unwrap_or(finest))
}

/// Whether a name, in words, ends with the unit.
pub(super) fn is_named_as(name: &str, unit: TimeUnit) -> bool {
    let words: &[&str] = match unit {
        TimeUnit::Year => &["year", "yr", "jahr", "année", "annee", "año", "ano"],
        TimeUnit::Quarter => &["quarter", "quartal", "trimestre"],
        TimeUnit::Month => &["month", "monat", "mois", "mes"],
        TimeUnit::Week | TimeUnit::Day | TimeUnit::Instant => &[],
    };
    name.rsplit(' ')
        .next()
        .is_some_and(|last| words.contains(&last))
}

impl ColumnReading {
    /// Whether its values can be set against each other, as by a difference or a bar.
    pub fn is_measurable(&self) -> bool {
        matches!(self.role, ColumnRole::Quantity | ColumnRole::BareNumber)
    }

    /// Its name in words, or what it computes if the engine has made the name up.
    pub fn title(&self, name: &str) -> String {
        let title = self.output.title.as_deref();
        title.unwrap_or(name).replace('_', " ")
    }

    /// Its title, with any unit that the team has declared.
    pub fn heading(&self, name: &str) -> String {
        let title = self.title(name);
        let Unit::Named(unit) = &self.output.unit else {
            return title;
        };
        let mut words = title.split([' ', '(', ')']);
        match words.any(|word| word.eq_ignore_ascii_case(unit)) {
            true => title,
            false => format!("{title} ({unit})"),
        }
    }

    /// How many decimal places its unit has: none for a count, and for a currency its own.
    pub fn places(&self) -> Option<i64> {
        match &self.output.unit {
            Unit::Count if self.output.derivation == Derivation::Additive => Some(0),
            Unit::Named(unit) => {
                let currency = Currency::from_code(&unit.to_uppercase())?;
                currency.exponent().map(i64::from)
            }
            _ => None,
        }
    }

    /// Whether its rows are proved to add up.
    pub fn adds_up(&self) -> bool {
        self.is_measurable() && self.output.derivation == Derivation::Additive
    }

    /// A value of its own as a time, if it is known to hold times.
    pub fn moment(&self, value: &str) -> Option<Moment> {
        self.place_in_time(value)
            .filter(|_| matches!(self.role, ColumnRole::Time(_)))
    }

    /// The time that a value reads as. That may order it, but not say how it is written.
    pub fn place_in_time(&self, value: &str) -> Option<Moment> {
        let unit = self.time_order?;
        Moment::read(value).map(|moment| Moment { unit, ..moment })
    }
}
