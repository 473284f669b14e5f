//! What each column of a result is to a reader: a label, a time or a quantity.
//!
//! The query's structure decides wherever it can. A name counts only where that says nothing.

use regex::regex;

use crate::sql::catalog::in_words;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::outline::{Derivation, Outline, OutputColumn};
use crate::sql::rows::{Kind, Rows};

/// One column, as tables, sentences and charts all understand it.
#[derive(Clone, Debug)]
pub struct ColumnReading {
    pub role: ColumnRole,
    pub output: OutputColumn,
    /// Whether the query lists one table's rows, each once.
    is_of_one_table: bool,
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

/// One reading for each column.
pub fn read_columns(rows: &Rows, outline: &Outline) -> Vec<ColumnReading> {
    let is_outlined = outline.columns.len() == rows.columns.len();
    let mut readings = Vec::new();
    for (at, column) in rows.columns.iter().enumerate() {
        let output = outline.columns.get(at).filter(|_| is_outlined);
        let mut output = output.cloned().unwrap_or_default();
        let name = in_words(&column.name);
        output.is_in_percent |= !output.is_fraction
            && regex!(r"percent|prozent|pourcent|porcent|\bpct\b|%").is_match(&name);
        let values = rows.column(at).flatten();
        let is_truth = |value: &str| value == "t" || value == "f";
        let role = match column.kind {
            Kind::Number => role_of_numbers(&name, output.derivation, values),
            Kind::Other if values.clone().all(is_truth) => ColumnRole::Truth,
            Kind::Text | Kind::Other => {
                time_unit(&name, &output, values).map_or(ColumnRole::Label, ColumnRole::Time)
            }
        };
        readings.push(ColumnReading {
            role,
            output,
            is_of_one_table: outline.lists_one_table,
        });
    }
    readings
}

fn role_of_numbers<'a>(
    name: &str,
    derivation: Derivation,
    mut values: impl Iterator<Item = &'a str> + Clone,
) -> ColumnRole {
    let names_a_thing = regex!(
        r"(?x) \b (?: id | key | code | number | no | nr | zip | phone | sku | isbn | version | rank
            | order | cent(?:er|re) | account | ref | \w+\ num
            | year | yr | quarter | month | week | day | hour | lat | latitude | lon | lng | longitude
            ) $"
    );
    let names_a_quantity = regex!(
        r"(?x) \b (?: amount | total | sum | count | qty | quantity | price | cost | revenue | sales
            | profit | income | spend | spent | salary | balance | budget | fee | population | stock
            | size | bytes | (?:milli)?seconds | minutes | duration | length | weight | area | volume
            | rate | score | value | num | n ) \b | ^number\ of"
    );
    let are_years = values.clone().all(is_a_year);
    let has_fractions = values.any(|value| {
        value
            .trim_end_matches('0')
            .rfind('.')
            .is_some_and(|at| !value[at + 1..].trim_matches('0').is_empty())
    });
    let is_named_as_a_thing = names_a_thing.is_match(name);
    match derivation {
        Derivation::Additive => ColumnRole::Quantity,
        Derivation::Rank => ColumnRole::Label,
        Derivation::Group if are_years && !names_a_quantity.is_match(name) => {
            ColumnRole::Time(TimeUnit::Year)
        }
        Derivation::Group => ColumnRole::Label,
        _ if are_years && is_named_as(name, TimeUnit::Year) => ColumnRole::Time(TimeUnit::Year),
        // The mean of some years is still a year, and a subquery may well give an id.
        Derivation::Computed if is_named_as_a_thing && !names_a_quantity.is_match(name) => {
            ColumnRole::BareNumber
        }
        Derivation::Computed if are_years && !names_a_quantity.is_match(name) => {
            ColumnRole::BareNumber
        }
        Derivation::Computed => ColumnRole::Quantity,
        Derivation::Plain | Derivation::Extreme => {
            let is_over_a_period = regex!(r"\b(?:this|last|per|by) \w+$").is_match(name);
            if is_named_as_a_thing && !is_over_a_period {
                ColumnRole::Label
            } else if has_fractions || names_a_quantity.is_match(name) {
                ColumnRole::Quantity
            } else {
                ColumnRole::BareNumber
            }
        }
    }
}

fn is_a_year(value: &str) -> bool {
    matches!(value.parse::<u16>(), Ok(1800..=2200))
}

/// The unit of a column in which every value is a time. Dates stand for their months, quarters or
/// years only if the query or the name says so, since a few may all be firsts by chance.
fn time_unit<'a>(
    name: &str,
    output: &OutputColumn,
    values: impl Iterator<Item = &'a str> + Clone,
) -> Option<TimeUnit> {
    let moments: Vec<Moment> = values.clone().map(Moment::read).collect::<Option<_>>()?;
    let finest = moments.iter().map(|moment| moment.unit).min()?;
    let coarsest = moments.iter().map(|moment| moment.unit).max()?;
    if coarsest > TimeUnit::Day {
        let may_be_codes = coarsest == TimeUnit::Year && !values.into_iter().all(is_a_year);
        // `2024-05` may as well be a week, a season or a part's number.
        let names_a_month = regex!(r"month|monat|\b(?:mois|m[eê]s|ym)\b|period|cohort|date|月");
        let is_unsure =
            coarsest == TimeUnit::Month && !output.is_month && !names_a_month.is_match(name);
        return (finest == coarsest && !may_be_codes && !is_unsure).then_some(finest);
    }
    let is_meant = |&unit: &TimeUnit| {
        let is_said = is_named_as(name, unit) || (unit == TimeUnit::Month && output.is_month);
        is_said && moments.iter().all(|moment| moment.starts_a(unit))
    };
    let mut periods = [TimeUnit::Year, TimeUnit::Quarter, TimeUnit::Month].into_iter();
    Some(periods.find(is_meant).unwrap_or(finest))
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

    /// Whether a sum of its rows means anything. That of averages or distinct counts does not, and
    /// a join may have repeated a stored value.
    pub fn adds_up(&self) -> bool {
        let derivation = self.output.derivation;
        let is_stored_once = derivation == Derivation::Plain && self.is_of_one_table;
        self.is_measurable() && (derivation == Derivation::Additive || is_stored_once)
    }

    /// A value of its own as a time, if it holds times.
    pub fn moment(&self, value: &str) -> Option<Moment> {
        let ColumnRole::Time(unit) = self.role else {
            return None;
        };
        Moment::read(value).map(|moment| Moment { unit, ..moment })
    }
}
