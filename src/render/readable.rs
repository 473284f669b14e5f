//! A result's values as a person would write them. No value changes, and none is rounded.

use std::collections::{HashMap, HashSet};

use super::notation::{Notation, decimal};
use super::role::{ColumnReading, ColumnRole};
use crate::sql::moment::TimeUnit;
use crate::sql::result_shape::Derivation;
use crate::sql::rows::{Heading, Kind, Rows};

/// The first rows, up to `most`, with their headings, numbers, dates and truths written out.
pub fn readable(rows: &Rows, readings: &[ColumnReading], notation: &Notation, most: usize) -> Rows {
    let first = &rows.rows[..rows.rows.len().min(most)];
    let mut written = vec![Vec::new(); first.len()];
    for (at, reading) in readings.iter().enumerate() {
        let values = first.iter().map(|row| row[at].as_deref());
        let places = values.clone().flatten().map(telling_places).max();
        for (row, value) in written.iter_mut().zip(values) {
            row.push(value.map(|value| write(value, reading, places.unwrap_or(0), notation)));
        }
    }
    let heading = |(column, reading): (&Heading, &ColumnReading)| Heading {
        name: reading.heading(&column.name),
        ..column.clone()
    };
    Rows {
        columns: rows.columns.iter().zip(readings).map(heading).collect(),
        rows: written,
        ..Rows::default()
    }
}

/// How many decimal places a number needs. Money keeps its two.
fn telling_places(value: &str) -> i64 {
    decimal(value).map_or(0, |number| {
        let needed = number.normalized().fractional_digit_count();
        needed.max(number.fractional_digit_count().min(2))
    })
}

/// Zeros are dropped beyond the `places` that the column needs, and added up to the second.
fn write(value: &str, reading: &ColumnReading, places: i64, notation: &Notation) -> String {
    let number = || {
        let number = decimal(value)?;
        if let Some(own_places) = reading.places() {
            let needed = number.normalized().fractional_digit_count();
            return Some(number.with_scale(needed.max(own_places)));
        }
        let places = places.max(0);
        Some(number.with_scale(number.fractional_digit_count().clamp(places.min(2), places)))
    };
    let written = match reading.role {
        ColumnRole::Quantity => number().map(|number| notation.quantity(&number)),
        ColumnRole::BareNumber => number().map(|number| notation.ungrouped(&number)),
        // An instant keeps its offset.
        ColumnRole::Label | ColumnRole::Time(TimeUnit::Instant) => None,
        ColumnRole::Time(_) => reading.moment(value).map(|moment| notation.moment(moment)),
        ColumnRole::Truth => Some((value == "t").to_string()),
    };
    written.unwrap_or_else(|| value.to_owned())
}

/// Two labels and a quantity, laid out with one label down the side and the one at the
/// place `across` along the top.
///
/// `written` is the whole of `rows`, made [`readable`]. There is no grid if a pair of labels comes
/// twice, or if most of it would be empty.
pub fn grid(
    rows: &Rows,
    written: &Rows,
    readings: &[ColumnReading],
    across: usize,
) -> Option<Rows> {
    let [first, second, measure] = readings else {
        return None;
    };
    let down = 1 - across;
    let is_a_label = |reading: &ColumnReading| {
        reading.role != ColumnRole::Quantity && reading.output.derivation != Derivation::Rank
    };
    if !is_a_label(first) || !is_a_label(second) || !measure.is_measurable() {
        return None;
    }
    let sides = distinct(rows, down);
    let mut tops = distinct(rows, across);
    let cells = sides.len() * tops.len();
    let is_dense = rows.rows.len() > sides.len().max(tops.len()) && rows.rows.len() * 2 >= cells;
    if !is_dense {
        return None;
    }
    let place_in_order = |&row: &usize| {
        let value = rows.rows[row][across].as_deref();
        let time = value.and_then(|value| readings[across].place_in_time(value));
        (
            value.is_none(),
            value.and_then(decimal),
            time.map(|time| time.start),
        )
    };
    tops.sort_by_key(place_in_order);

    let mut values = HashMap::new();
    for (row, text) in rows.rows.iter().zip(&written.rows) {
        if values
            .insert((&row[down], &row[across]), &text[2])
            .is_some()
        {
            return None;
        }
    }
    let names = &written.columns;
    let corner = format!("{} ↓ {} →", names[down].name, names[across].name);
    let mut grid = Rows::default();
    grid.columns.push(Heading::new(corner, Kind::Text));
    for &top in &tops {
        let name = written.rows[top][across].as_deref().unwrap_or("NULL");
        grid.columns.push(Heading::new(name, Kind::Number));
    }
    let blank = Some(String::new());
    for side in sides {
        let cell = |&top: &usize| {
            let value = values.get(&(&rows.rows[side][down], &rows.rows[top][across]));
            value.copied().unwrap_or(&blank).clone()
        };
        let mut row = vec![written.rows[side][down].clone()];
        row.extend(tops.iter().map(cell));
        grid.rows.push(row);
    }
    Some(grid)
}

/// The first row that has each of a column's values.
pub(super) fn distinct(rows: &Rows, column: usize) -> Vec<usize> {
    let mut seen = HashSet::new();
    let all = 0..rows.rows.len();
    all.filter(|&row| seen.insert(&rows.rows[row][column]))
        .collect()
}
