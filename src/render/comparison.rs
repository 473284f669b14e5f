//! How a scheduled result has changed since the run before, and the little that is kept to tell.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use serde::{Deserialize, Serialize};

use super::{ColumnReading, ColumnRole, Notation, count, decimal, line, read_columns, rounded};
use crate::ids::short_digest;
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::Rows;

/// How many figures of a result are compared as a whole.
const MAX_FIGURES: usize = 4;
/// A longer result is not compared row by row.
const MAX_ROWS: usize = 200;
/// How many of the rows that have changed are named.
const NAMED_ROWS: usize = 3;

/// What is kept of a result until the next run. It holds numbers and digests, and no text of a row.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    digest: String,
    /// Absent for a result that was cut.
    rows: Option<u64>,
    /// By column: a lone row's figures, or the totals of those columns that add up.
    figures: BTreeMap<String, String>,
    /// Each row's main figure, under a digest of its labels.
    by_row: BTreeMap<String, String>,
}

/// One row's main figure.
struct LabelledFigure {
    label: String,
    key: String,
    value: BigDecimal,
}

/// What to keep of a result, and the sentences on its change, if there is an earlier one.
pub fn compare(
    rows: &Rows,
    result_shape: &ResultShape,
    earlier: Option<&Snapshot>,
) -> (Snapshot, Option<String>) {
    let mut snapshot = Snapshot {
        digest: rows.digest(),
        ..Snapshot::default()
    };
    let readings = read_columns(rows, result_shape);
    let mut figures = Vec::new();
    let mut labelled = Vec::new();
    if rows.cut.is_none() {
        snapshot.rows = Some(rows.rows.len() as u64);
        figures = whole_figures(rows, &readings, result_shape);
        labelled = by_row(rows, &readings).unwrap_or_default();
    }
    snapshot.figures = figures
        .iter()
        .map(|(name, value)| (name.clone(), value.to_plain_string()))
        .collect();
    snapshot.by_row = labelled
        .iter()
        .map(|row| (row.key.clone(), row.value.to_plain_string()))
        .collect();
    let change = earlier.map(|earlier| match (earlier.rows, snapshot.rows) {
        (Some(_), Some(_)) if earlier.digest == snapshot.digest => {
            "Nothing has changed since the last run.".to_owned()
        }
        (Some(before), Some(now)) => {
            let mut lines = vec!["Since the last run:".to_owned()];
            lines.extend(changed_figures(&figures, earlier));
            lines.extend(largest_changes(&labelled, earlier));
            lines.extend(unmatched_rows(&labelled, earlier));
            if before != now {
                lines.push(format!(
                    "• The result has {}, and had {before}.",
                    count(now, "row")
                ));
            } else if lines.len() == 1 {
                lines.push("• The result has as many rows, but they differ.".to_owned());
            }
            lines.join("\n")
        }
        _ => "This result or the last was cut, so the two are not compared.".to_owned(),
    });
    (snapshot, change)
}

fn whole_figures(
    rows: &Rows,
    readings: &[ColumnReading],
    result_shape: &ResultShape,
) -> Vec<(String, BigDecimal)> {
    let is_one_figure_each =
        rows.rows.len() == 1 && readings.iter().all(|own| own.role != ColumnRole::Label);
    let may_hold_totals = result_shape.has_subtotals || result_shape.may_hold_totals;
    let figure = |(at, reading): (usize, &ColumnReading)| {
        let name = &rows.columns[at].name;
        let is_named_once = rows
            .columns
            .iter()
            .filter(|other| other.name == *name)
            .count()
            == 1;
        let sum = rows
            .column(at)
            .flatten()
            .map(decimal)
            .reduce(|all, next| Some(all? + next?))??;
        match reading {
            _ if !is_named_once => None,
            _ if is_one_figure_each && reading.is_measurable() => Some((name.clone(), sum)),
            _ if reading.adds_up() && !may_hold_totals => {
                Some((format!("{name}, over all rows shown"), sum))
            }
            _ => None,
        }
    };
    readings
        .iter()
        .enumerate()
        .filter_map(figure)
        .take(MAX_FIGURES)
        .collect()
}

/// Returns `None` unless labels tell all the rows apart.
fn by_row(rows: &Rows, readings: &[ColumnReading]) -> Option<Vec<LabelledFigure>> {
    let quantity = readings
        .iter()
        .position(|own| own.role == ColumnRole::Quantity);
    let main = quantity.or(readings.iter().rposition(ColumnReading::is_measurable))?;
    let is_a_label = |&at: &usize| at != main && readings[at].role != ColumnRole::Quantity;
    let labels = Vec::from_iter((0..readings.len()).filter(is_a_label));
    if labels.is_empty() || rows.rows.len() > MAX_ROWS {
        return None;
    }
    let mut figures: Vec<LabelledFigure> = Vec::new();
    for row in &rows.rows {
        let cells = Vec::from_iter(
            labels
                .iter()
                .map(|&at| row[at].as_deref().unwrap_or("NULL")),
        );
        let key = short_digest(&cells);
        if figures.iter().any(|known| known.key == key) {
            return None;
        }
        let label = format!("{} for {}", rows.columns[main].name, cells.join(", "));
        figures.extend(
            row[main]
                .as_deref()
                .and_then(decimal)
                .map(|value| LabelledFigure { label, key, value }),
        );
    }
    Some(figures)
}

fn changed_figures(figures: &[(String, BigDecimal)], earlier: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, value) in figures {
        lines.push(
            match earlier.figures.get(name).and_then(|old| decimal(old)) {
                Some(old) => sentence(name, &old, value),
                None => format!(
                    "• {}: {}, with no figure before",
                    line(name, 100),
                    written(value)
                ),
            },
        );
    }
    for (name, old) in &earlier.figures {
        if let Some(old) = decimal(old)
            && figures.iter().all(|(own, _)| own != name)
        {
            lines.push(format!(
                "• {}: no figure now, and {} before",
                line(name, 100),
                written(&old)
            ));
        }
    }
    lines
}

/// The rows that have a figure in only one of the two results. The earlier ones' labels are not
/// kept.
fn unmatched_rows(rows: &[LabelledFigure], earlier: &Snapshot) -> Vec<String> {
    if rows.is_empty() || earlier.by_row.is_empty() {
        return Vec::new();
    }
    let mut new = Vec::from_iter(
        rows.iter()
            .filter(|row| !earlier.by_row.contains_key(&row.key)),
    );
    let gone = earlier.by_row.len() - (rows.len() - new.len());
    // Rows that are labelled by their dates are all new in each run, which is no news.
    if new.len() == rows.len() {
        return vec!["• No row has the same labels as one of the last run.".to_owned()];
    }
    new.sort_by_key(|row| std::cmp::Reverse(row.value.abs()));
    let name = |row: &&LabelledFigure| {
        format!(
            "• {}: new, at {}",
            line(&row.label, 100),
            written(&row.value)
        )
    };
    let mut lines = Vec::from_iter(new.iter().take(NAMED_ROWS).map(name));
    if new.len() > NAMED_ROWS {
        lines.push(format!(
            "• New besides: {}",
            count((new.len() - NAMED_ROWS) as u64, "row")
        ));
    }
    if gone > 0 {
        lines.push(format!(
            "• Gone, or now without a figure: {}",
            count(gone as u64, "row")
        ));
    }
    lines
}

fn written(figure: &BigDecimal) -> String {
    Notation::new("en").quantity(&rounded(figure))
}

fn largest_changes(rows: &[LabelledFigure], earlier: &Snapshot) -> Vec<String> {
    let with_earlier = rows
        .iter()
        .filter_map(|row| Some((row, decimal(earlier.by_row.get(&row.key)?)?)));
    let mut changed = Vec::from_iter(with_earlier.filter(|(row, old)| row.value != *old));
    changed.sort_by_key(|(row, old)| std::cmp::Reverse((&row.value - old).abs()));
    let named = changed.iter().take(NAMED_ROWS);
    let mut lines = Vec::from_iter(named.map(|(row, old)| sentence(&row.label, old, &row.value)));
    if changed.len() > NAMED_ROWS {
        lines.push(format!(
            "• {} changed by no more than those.",
            count((changed.len() - NAMED_ROWS) as u64, "other row")
        ));
    }
    lines
}

/// A percentage is given only of a positive number.
fn sentence(name: &str, old: &BigDecimal, new: &BigDecimal) -> String {
    let notation = Notation::new("en");
    let [name, was, is] = [line(name, 100), written(old), written(new)];
    let change = new - old;
    if change.is_zero() {
        return format!("• {name}: unchanged at {is}");
    }
    let direction = if change.is_positive() { "up" } else { "down" };
    let percent = old.is_positive().then(|| {
        let percent =
            (change.abs() * BigDecimal::from(100) / old).with_scale_round(1, RoundingMode::HalfUp);
        format!(" ({}%)", notation.quantity(&percent))
    });
    format!(
        "• {name}: {direction} {}{}, from {was} to {is}",
        written(&change.abs()),
        percent.unwrap_or_default()
    )
}
