//! The labels along a chart's axis and, where they have an order, their places on it.

use std::collections::HashMap;

use jiff::civil::DateTime;
use regex::regex;

use super::Unfit;
use crate::render::role::{ColumnReading, ColumnRole, is_named_as};
use crate::render::{Notation, line};
use crate::sql::catalog::in_words;
use crate::sql::moment::{Moment, TimeUnit};
use crate::sql::rows::{Kind, Rows};

/// More times than this are no ranking, but rows that happen to come in no order.
const MAX_RANKED: usize = 20;

/// Each different label once: in their own order if they have one, and else in that of the rows.
pub struct MarkLabels {
    pub texts: Vec<String>,
    /// For times and numbers, ascending. Neighbours are 1 apart, so more than that is a gap.
    pub places: Option<Vec<f64>>,
    pub are_times: bool,
    /// For each row of the result, which label it has.
    pub of_row: Vec<usize>,
}

impl MarkLabels {
    /// The labels that these columns make together.
    pub fn new(
        rows: &Rows,
        readings: &[ColumnReading],
        columns: &[usize],
        notation: &Notation,
    ) -> Result<Self, Unfit> {
        let mut known = HashMap::new();
        let mut firsts = Vec::new();
        let mut of_row = Vec::new();
        for row in &rows.rows {
            let key = Vec::from_iter(columns.iter().map(|&at| &row[at]));
            of_row.push(*known.entry(key).or_insert_with(|| {
                firsts.push(&row[..]);
                firsts.len() - 1
            }));
        }
        let mut labels = Self {
            texts: Vec::new(),
            places: None,
            are_times: Self::are_times(rows, readings, columns),
            of_row,
        };
        for row in &firsts {
            let parts = columns
                .iter()
                .map(|&at| text_of(row[at].as_deref(), &readings[at], notation));
            labels.texts.push(Vec::from_iter(parts).join(" · "));
        }
        if labels.are_times {
            let moments = firsts.iter().map(|row| moment_of(row, readings, columns));
            let moments: Vec<Moment> = moments.collect::<Option<_>>().ok_or(Unfit::Undated)?;
            let mut places = places_in_time(&moments);
            if are_known_times(readings, columns) {
                labels.texts = moments.iter().map(|own| notation.moment(*own)).collect();
            } else if let ([_], TimeUnit::Month) = (
                columns,
                moments.first().map_or(TimeUnit::Day, |own| own.unit),
            ) {
                // `2011-12` may as well be a fiscal year, a week or a season.
                places = in_usual_steps(places);
            }
            return labels.ordered_by(places);
        }
        if let [only] = *columns
            && rows.columns[only].kind == Kind::Number
        {
            let numbers = firsts
                .iter()
                .map(|row| row[only].as_ref()?.parse::<f64>().ok());
            let numbers = numbers.map(|number| number.filter(|own| own.is_finite()));
            labels.places = numbers.collect::<Option<_>>().map(in_usual_steps);
            let dates = firsts.iter().map(|row| date_in_digits(row[only].as_ref()?));
            if let Some(dates) = dates
                .collect::<Option<Vec<_>>>()
                .filter(|dates| !dates.is_empty())
            {
                labels.places = Some(places_in_time(&dates));
            }
        }
        Ok(labels)
    }

    /// Whether these columns give a time: one alone, or a year and its month.
    pub fn are_times(rows: &Rows, readings: &[ColumnReading], columns: &[usize]) -> bool {
        match *columns {
            [only] => readings[only].time_order.is_some(),
            [year, month] => is_year_and_month(rows, readings, year, month),
            _ => false,
        }
    }

    /// In the order of their places. Numbers come in that of the rows until this is called.
    pub fn in_order(mut self) -> Result<Self, Unfit> {
        match self.places.take() {
            Some(places) => self.ordered_by(places),
            None => Ok(self),
        }
    }

    /// Times that the query has put in some other order, such as its best days, keep that.
    pub fn into_ranking(mut self) -> Self {
        let is_by_time = self.of_row.is_sorted() || self.of_row.iter().rev().is_sorted();
        if !is_by_time && self.of_row.len() == self.texts.len() && self.texts.len() <= MAX_RANKED {
            self.texts = self
                .of_row
                .iter()
                .map(|&at| self.texts[at].clone())
                .collect();
            self.of_row = (0..self.texts.len()).collect();
            self.places = None;
        }
        self
    }

    fn ordered_by(mut self, places: Vec<f64>) -> Result<Self, Unfit> {
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by(|&one, &other| places[one].total_cmp(&places[other]));
        if order
            .windows(2)
            .any(|pair| places[pair[0]] == places[pair[1]])
        {
            return Err(Unfit::Repeats);
        }
        let mut new_place = vec![0; order.len()];
        for (new, &old) in order.iter().enumerate() {
            new_place[old] = new;
        }
        self.texts = order.iter().map(|&at| self.texts[at].clone()).collect();
        self.places = Some(order.iter().map(|&at| places[at]).collect());
        self.of_row = self.of_row.iter().map(|&old| new_place[old]).collect();
        Ok(self)
    }
}

/// Whether one column holds years, and the other the numbers of their months.
pub fn is_year_and_month(
    rows: &Rows,
    readings: &[ColumnReading],
    year: usize,
    month: usize,
) -> bool {
    let is_a_month = |value: &str| matches!(value.parse(), Ok(1..=12_u8));
    let name = in_words(&rows.columns[month].name);
    readings[year].time_order == Some(TimeUnit::Year)
        && (readings[month].output.is_month_number || is_named_as(&name, TimeUnit::Month))
        && rows.column(month).flatten().all(is_a_month)
}

/// Whether they are times by their type or their expression, and not only by their look.
fn are_known_times(readings: &[ColumnReading], columns: &[usize]) -> bool {
    matches!(readings[columns[0]].role, ColumnRole::Time(_))
        && columns[1..]
            .iter()
            .all(|&month| readings[month].output.is_month_number)
}

fn moment_of(
    row: &[Option<String>],
    readings: &[ColumnReading],
    columns: &[usize],
) -> Option<Moment> {
    let first = readings[columns[0]].place_in_time(row[columns[0]].as_ref()?)?;
    match columns.get(1) {
        Some(&month) => Moment::read(&format!(
            "{}-{:0>2}",
            first.start.year(),
            row[month].as_ref()?
        )),
        None => Some(first),
    }
}

/// Reads `202112` or `20211231`.
fn date_in_digits(number: &str) -> Option<Moment> {
    let form = regex!(r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})?$");
    let found = form.captures(number)?;
    let parts = found.iter().skip(1).flatten().map(|part| part.as_str());
    Moment::read(&Vec::from_iter(parts).join("-"))
}

fn text_of(value: Option<&str>, reading: &ColumnReading, notation: &Notation) -> String {
    match value {
        None => "NULL".to_owned(),
        Some(value) if reading.role == ColumnRole::Truth => (value == "t").to_string(),
        Some(value) if let Some(moment) = reading.moment(value) => notation.moment(moment),
        Some(value) => line(value, 200),
    }
}

/// Counts in the longest calendar unit that all the moments keep to.
fn places_in_time(moments: &[Moment]) -> Vec<f64> {
    let all_start = |unit| moments.iter().all(|moment| moment.starts_a(unit));
    let end_months = moments
        .iter()
        .all(|own| own.start.date() == own.start.date().last_of_month());
    let months = |own: &Moment| f64::from(own.start.year()) * 12.0 + f64::from(own.start.month());
    let days = |own: &Moment| own.start.duration_since(DateTime::ZERO).as_secs_f64() / 86_400.0;
    let places = |count: &dyn Fn(&Moment) -> f64, step: f64| {
        Vec::from_iter(moments.iter().map(|own| count(own) / step))
    };
    let unit = moments[0].unit;
    // Two or three firsts of the month may lie a quarter apart by chance.
    let is_a_pattern = moments.len() > 3;
    let same_weekday = moments
        .iter()
        .all(|own| own.start.weekday() == moments[0].start.weekday());
    let on_the_hour = moments
        .iter()
        .all(|own| own.start.minute() == 0 && own.start.second() == 0);
    if unit == TimeUnit::Year || (unit == TimeUnit::Day && all_start(TimeUnit::Year)) {
        places(&months, 12.0)
    } else if unit == TimeUnit::Quarter
        || (unit == TimeUnit::Day && is_a_pattern && all_start(TimeUnit::Quarter))
    {
        places(&months, 3.0)
    } else if unit == TimeUnit::Week {
        places(&days, 7.0)
    } else if all_start(TimeUnit::Month) || (unit == TimeUnit::Day && end_months) {
        places(&months, 1.0)
    } else if all_start(TimeUnit::Day) {
        places(
            &days,
            if same_weekday && is_a_pattern {
                7.0
            } else {
                1.0
            },
        )
    } else if on_the_hour {
        places(&days, 1.0 / 24.0)
    } else {
        in_usual_steps(places(&days, 1.0))
    }
}

/// Divides by the median distance between neighbours.
fn in_usual_steps(places: Vec<f64>) -> Vec<f64> {
    let mut sorted = places.clone();
    sorted.sort_by(f64::total_cmp);
    let mut steps = Vec::from_iter(sorted.windows(2).map(|pair| pair[1] - pair[0]));
    steps.sort_by(f64::total_cmp);
    let usual = steps
        .get(steps.len().saturating_sub(1) / 2)
        .filter(|step| **step > 0.0);
    places
        .iter()
        .map(|place| place / usual.unwrap_or(&1.0))
        .collect()
}
