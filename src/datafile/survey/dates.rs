//! A column's cells, read as dates in each order of day, month and year.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::{Conclusion, Example, Fit, Subject, disagree, only};
use crate::datafile::ambiguity::{Ambiguity, Reading};
use crate::datafile::column::{ColumnType, DateKind};
use crate::datafile::date::{CellDate, USUAL_FIRST_YEAR, whole_year};
use crate::datafile::grid::GridCell;
use crate::datafile::options::{DateOrder, FileOptions, ORDERS};

#[derive(Default)]
pub struct DateSurvey {
    first_year: i16,
    under: [UnderOrder; 3],
    /// The first date with several readings.
    ambiguous: Option<Example>,
    times: u64,
    offsets: u64,
    months: u64,
    /// How many of those are written as `2024-01`.
    padded_months: u64,
    /// The first cell such as `Jan-05`, and the month of each, counted from the year zero.
    of_month_or_day: Option<Example>,
    months_or_days: BTreeSet<i32>,
}

#[derive(Default)]
struct UnderOrder {
    fit: Fit,
    /// The earliest and the latest date whose year has two digits, each with its text.
    short_years: Option<[(Date, String); 2]>,
}

impl DateSurvey {
    pub fn new(options: &FileOptions) -> Self {
        Self {
            first_year: options.years.unwrap_or(USUAL_FIRST_YEAR),
            ..Self::default()
        }
    }

    /// Returns whether the cell is a date in any order.
    pub fn add(&mut self, cell: &GridCell, line: u64, may_be_date: bool) -> bool {
        let date = may_be_date.then(|| CellDate::read(&cell.text)).flatten();
        let days = ORDERS.map(|order| date.as_ref()?.in_order(order, self.first_year));
        let has_short_year = date.as_ref().is_some_and(CellDate::has_short_year);
        for (under, day) in self.under.iter_mut().zip(days) {
            under.fit.add(day.is_some(), cell, line);
            if let Some(day) = day.filter(|_| has_short_year) {
                under.add_short_year(day, &cell.text);
            }
        }
        let Some(date) = date.filter(|_| days.iter().any(Option::is_some)) else {
            return false;
        };
        if disagree(&days) && !date.names_its_month() {
            Example::keep_first(&mut self.ambiguous, cell, line);
        }
        self.times += u64::from(date.time.is_some());
        self.offsets += u64::from(date.offset.is_some());
        self.months += u64::from(date.is_month);
        let is_padded = cell.text.len() == 7 && cell.text.find('-') == Some(4);
        self.padded_months += u64::from(date.is_month && is_padded);
        if let Some(month) = days[0].filter(|_| date.may_be_a_day_of_no_year()) {
            Example::keep_first(&mut self.of_month_or_day, cell, line);
            let number = i32::from(month.year()) * 12 + i32::from(month.month());
            self.months_or_days.insert(number);
        }
        true
    }

    pub fn best_fit(&self) -> &Fit {
        &self.under[self.best_orders()[0] as usize].fit
    }

    /// Whether its dates are all written as `2024-01`. Those sort rightly as text, and `2011-12` may
    /// as well be a season.
    pub fn has_only_padded_months(&self) -> bool {
        self.padded_months > 0 && self.padded_months == self.best_fit().cells
    }

    /// The order in which all the cells are dates, if there is just one.
    pub fn only_order(&self) -> Option<DateOrder> {
        only(
            ORDERS
                .into_iter()
                .filter(|&order| self.under[order as usize].fit.is_whole()),
        )
    }

    pub fn conclude(
        &self,
        subject: &Subject<'_>,
        options: &FileOptions,
    ) -> Result<Conclusion, Ambiguity> {
        let name = subject.name;
        if let (None, Some(example)) = (options.years, &self.of_month_or_day)
            && !self.has_a_run_of_months()
        {
            return Err(question_on_month(example, subject));
        }
        let orders = self.best_orders();
        let order = match (options.dates, &self.ambiguous) {
            (Some(order), _) if orders.contains(&order) => order,
            (_, Some(example)) if orders.len() > 1 => {
                return Err(self.question_on_order(example, &orders, name));
            }
            _ => orders[0],
        };
        let under = &self.under[order as usize];
        let kind = match (self.times, self.offsets) {
            (0, _) => DateKind::Day,
            (_, 0) => DateKind::Timestamp,
            (_, offsets) if offsets >= under.fit.cells => DateKind::Instant,
            _ => {
                let caveat = format!(
                    "{name} is text and sorts as words do, as only some of its times have a zone."
                );
                return Ok(Conclusion::of(ColumnType::Text).with_caveat(caveat));
            }
        };
        let first_year = self.first_year;
        let mut conclusion = Conclusion::of(ColumnType::Date {
            kind,
            order,
            first_year,
        });
        if self.ambiguous.is_some() {
            let first = first_part(order).to_lowercase();
            conclusion
                .notes
                .push(format!("{name} is read with the {first} first."));
        }
        if let Some(ends @ [_, (latest, _)]) = &under.short_years {
            // Plans reach into next year. A date beyond that may as well be a birth long ago.
            if options.years.is_none() && latest.year() > subject.this_year + 1 {
                return Err(question_on_century(ends, subject));
            }
            let last_year = first_year + 99;
            let note =
                format!("The years of {name} are taken to be from {first_year} to {last_year}.");
            conclusion.notes.push(note);
        }
        if self.months > 0 {
            conclusion
                .notes
                .push(format!("Each month in {name} is read as its first day."));
        }
        Ok(conclusion)
    }

    /// Whether cells such as `Jan-05` lie as months do. Days would scatter over up to 31 years.
    fn has_a_run_of_months(&self) -> bool {
        let months = Vec::from_iter(&self.months_or_days);
        let is_close = |pair: &[&i32]| pair[1] - pair[0] < 12;
        months.windows(2).all(is_close) && months[months.len() - 1] - months[0] < 25 * 12
    }

    fn question_on_order(&self, example: &Example, orders: &[DateOrder], name: &str) -> Ambiguity {
        let Example { line, text } = example;
        let reading = |&order: &DateOrder| {
            let day = CellDate::read(text).and_then(|date| date.in_order(order, self.first_year));
            let day = day.map(|day| day.strftime("%-d %B %Y").to_string());
            let sample = format!("{text} is {}", day.as_deref().unwrap_or("no date"));
            Reading::new(
                &format!("{} first", first_part(order)),
                &format!("dates={order}"),
                sample,
            )
        };
        let cause = format!("the dates of {name} have more than one reading, as on line {line}");
        Ambiguity::new(cause, orders.iter().map(reading))
    }

    /// The orders in which the most cells are dates. There is at least one.
    fn best_orders(&self) -> Vec<DateOrder> {
        let cells = |order: &DateOrder| self.under[*order as usize].fit.cells;
        let most = ORDERS.iter().map(cells).max();
        ORDERS
            .into_iter()
            .filter(|order| Some(cells(order)) == most)
            .collect()
    }
}

impl UnderOrder {
    fn add_short_year(&mut self, day: Date, text: &str) {
        let own = || (day, text.to_owned());
        let [earliest, latest] = self.short_years.get_or_insert_with(|| [own(), own()]);
        if day < earliest.0 {
            *earliest = own();
        } else if day > latest.0 {
            *latest = own();
        }
    }
}

fn question_on_month(Example { line, text }: &Example, subject: &Subject<'_>) -> Ambiguity {
    let digits = &text[text.len() - 2..];
    let readings = [
        Reading::new(
            "Month and year",
            &format!("years={USUAL_FIRST_YEAR}"),
            format!("{text} is a month of 20{digits}"),
        ),
        Reading::new(
            "Month and day",
            "type=text",
            format!("{text} has no year, so the column stays text and sorts as words do"),
        ),
    ];
    let name = subject.name;
    let cause = format!("the two digits in {name} may be a year or a day, as on line {line}");
    Ambiguity::new(cause, readings).within(subject.scope)
}

/// Offers the hundred years up to this one, the usual ones, and this century, as far as they differ
/// for the dates at the `ends`.
fn question_on_century(ends: &[(Date, String); 2], subject: &Subject<'_>) -> Ambiguity {
    let reading = |first_year: i16| {
        let placed = |(day, text): &(Date, String)| {
            format!("{text} is in {}", whole_year(day.year(), first_year))
        };
        let mut lines = Vec::from_iter(ends.iter().rev().map(placed));
        lines.dedup();
        let label = format!("{first_year} to {}", first_year + 99);
        Reading::new(&label, &format!("years={first_year}"), lines.join("\n"))
    };
    let this_year = subject.this_year;
    let mut readings =
        Vec::from([this_year - 99, USUAL_FIRST_YEAR, this_year / 100 * 100].map(reading));
    readings.dedup_by(|one, other| one.sample == other.sample);
    let name = subject.name;
    let cause = format!("the years of {name} have two digits, and some may be past or future");
    Ambiguity::new(cause, readings).within(subject.scope)
}

fn first_part(order: DateOrder) -> &'static str {
    match order {
        DateOrder::Dmy => "Day",
        DateOrder::Mdy => "Month",
        DateOrder::Ymd => "Year",
    }
}
