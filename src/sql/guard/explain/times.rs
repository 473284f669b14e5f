//! Which expressions give dates, and which stretch of time each such date stands for.

use sqlparser::ast::{BinaryOperator, DataType, DateTimeField};

use crate::sql::guard::resolved::{Aggregate, CallKind, ExprId, Operation, ResolvedQuery};
use crate::sql::moment::TimeUnit;

/// For each expression, by its id. `Day` stands for any date or time that has not been cut back.
pub struct Times(Vec<Option<TimeUnit>>);

/// An expression that cuts a date back to its day, its month or the like.
pub struct Truncation {
    pub date: ExprId,
    /// Absent for a unit such as a week, whose start the engine chooses.
    pub unit: Option<TimeUnit>,
    /// Whether it gives the date on which the stretch starts, as against its name, such as `2025-03`.
    pub gives_start: bool,
}

impl Times {
    pub(super) fn of(query: &ResolvedQuery<'_>) -> Self {
        let mut times = Self(Vec::new());
        for id in (0..query.expressions.len()).map(ExprId) {
            let unit = times.work_out(query, id);
            times.0.push(unit);
        }
        times
    }

    pub(super) fn unit(&self, id: ExprId) -> Option<TimeUnit> {
        self.0[id.0]
    }

    fn work_out(&self, query: &ResolvedQuery<'_>, id: ExprId) -> Option<TimeUnit> {
        let alike = |ids: &[ExprId]| {
            let first = self.unit(*ids.first()?);
            first.filter(|_| ids.iter().all(|&id| self.unit(id) == first))
        };
        if let Some(unit) = query
            .definition(id)
            .and_then(|definition| self.unit(definition))
        {
            return Some(unit);
        }
        if let Some(truncation) = truncation(query, id) {
            return Some(truncation.unit.unwrap_or(TimeUnit::Day));
        }
        match (&query[id].operation, &query[id].operands[..]) {
            (Operation::Column(..), _) => query
                .stored_column(id)
                .filter(|(_, own)| own.is_date())
                .map(|_| TimeUnit::Day),
            (
                Operation::Cast(DataType::Date | DataType::Datetime(_) | DataType::Timestamp(..)),
                &[value],
            ) => self.unit(value).or(Some(TimeUnit::Day)),
            (Operation::Cast(_), &[value]) => self.unit(value),
            (Operation::Binary(BinaryOperator::Plus | BinaryOperator::Minus), &[date, shift]) => {
                let is_shifted =
                    self.unit(date) == Some(TimeUnit::Day) && self.unit(shift).is_none();
                is_shifted.then_some(TimeUnit::Day)
            }
            (Operation::Combined | Operation::Subquery(_), _) => alike(&query.inputs(id)),
            (Operation::Call(call), _) if call.kind != CallKind::Unknown => {
                let arguments = query.arguments(id);
                let number = |at: usize| query[*arguments.get(at)?].number();
                let start_of =
                    |length: Option<f64>| match (self.unit(*arguments.first()?)?, length? as u8) {
                        (TimeUnit::Day, 10) => Some(TimeUnit::Day),
                        (TimeUnit::Day | TimeUnit::Month, 7) => Some(TimeUnit::Month),
                        (TimeUnit::Day | TimeUnit::Month, 4) => Some(TimeUnit::Year),
                        _ => None,
                    };
                match (
                    Aggregate::named(&call.name, call.arguments),
                    call.name.as_str(),
                ) {
                    (Some(Aggregate::Highest | Aggregate::Lowest), _)
                    | (_, "coalesce" | "any_value") => alike(arguments),
                    (
                        _,
                        "date" | "datetime" | "now" | "current_date" | "current_timestamp"
                        | "getdate" | "curdate" | "today",
                    ) => Some(TimeUnit::Day),
                    (_, "substr" | "substring") if number(1) == Some(1.0) => start_of(number(2)),
                    (_, "left") => start_of(number(1)),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// How an expression cuts a date back, if it does nothing else.
pub fn truncation(query: &ResolvedQuery<'_>, id: ExprId) -> Option<Truncation> {
    use TimeUnit::{Day, Month, Quarter, Year};
    let (date, unit, gives_start) = match (&query[id].operation, &query[id].operands[..]) {
        (Operation::Extract(DateTimeField::Year), &[date]) => (date, Some(Year), false),
        (Operation::Call(call), &[date]) if call.kind == CallKind::Scalar => {
            match call.name.as_str() {
                "year" | "toyear" => (date, Some(Year), false),
                "tostartofmonth" => (date, Some(Month), true),
                "tostartofquarter" => (date, Some(Quarter), true),
                "tostartofyear" => (date, Some(Year), true),
                _ => return None,
            }
        }
        (Operation::Call(call), &[_, _]) if call.kind == CallKind::Scalar => {
            let (word, date) = word_and_date(query, id)?;
            match (call.name.as_str(), word.to_lowercase().as_str()) {
                ("date_trunc" | "datetrunc" | "timestamp_trunc" | "datetime_trunc", unit) => {
                    let units = [
                        ("day", Day),
                        ("month", Month),
                        ("quarter", Quarter),
                        ("year", Year),
                    ];
                    let unit = units.into_iter().find(|(name, _)| *name == unit);
                    (date, unit.map(|(_, unit)| unit), true)
                }
                ("date", "start of month") => (date, Some(Month), true),
                ("date", "start of year") => (date, Some(Year), true),
                ("date_part" | "datepart", "year") => (date, Some(Year), false),
                (name, _) if formats_dates(name) => match word {
                    "%Y" | "YYYY" | "yyyy" => (date, Some(Year), false),
                    "%Y-%m" | "YYYY-MM" | "yyyy-MM" => (date, Some(Month), false),
                    "%Y-%m-01" | "YYYY-MM-01" | "yyyy-MM-01" => (date, Some(Month), true),
                    "%Y-%m-%d" | "YYYY-MM-DD" | "yyyy-MM-dd" => (date, Some(Day), false),
                    _ => return None,
                },
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Truncation {
        date,
        unit,
        gives_start,
    })
}

/// Whether it gives the number of a date's month, from 1 to 12.
pub fn is_month_number(query: &ResolvedQuery<'_>, id: ExprId) -> bool {
    let id = query.without_casts(id);
    let word = word_and_date(query, id).map(|(word, _)| word);
    match (
        &query[id].operation,
        query[id].call().map(|call| call.name.as_str()),
    ) {
        (Operation::Extract(field), _) => *field == DateTimeField::Month,
        (_, Some("month" | "tomonth")) => true,
        (_, Some("date_part" | "datepart")) => {
            word.is_some_and(|word| word.eq_ignore_ascii_case("month"))
        }
        (_, Some(name)) => formats_dates(name) && matches!(word, Some("%m" | "MM")),
        (_, None) => false,
    }
}

/// A call's unit or format, and its other argument. Engines put the two in either order.
fn word_and_date<'q>(query: &'q ResolvedQuery<'_>, call: ExprId) -> Option<(&'q str, ExprId)> {
    let &[one, other] = query.arguments(call) else {
        return None;
    };
    [[one, other], [other, one]]
        .into_iter()
        .find_map(
            |[word, date]| match &query[query.without_casts(word)].operation {
                Operation::Text(word) | Operation::Word(word) => Some((word.as_str(), date)),
                _ => None,
            },
        )
}

fn formats_dates(function: &str) -> bool {
    matches!(
        function,
        "strftime"
            | "to_char"
            | "date_format"
            | "format_date"
            | "format_timestamp"
            | "formatdatetime"
    )
}
