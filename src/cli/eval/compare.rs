//! Whether two results say the same thing. Column names, column order and float noise do not count;
//! missing rows, repeated rows and, where the gold query orders, the order do.

use std::cmp::Ordering;

use regex::regex;

use crate::render::count;
use crate::sql::rows::{Kind, Rows};

/// How many ways of pairing the columns are tried.
const MAX_PAIRINGS: usize = 500;

/// How far the order of rows matters.
pub enum Order {
    Any,
    /// The gold query's sort keys, as positions in its result. Rows that tie on them may come in
    /// any order. With a key that is not in the result, no ties can be seen, and none is allowed.
    By(Vec<Option<usize>>),
}

/// Whether a result may have columns that the gold one lacks.
#[derive(Clone, Copy)]
pub enum ColumnMatch {
    Exact,
    GoldAmongOthers,
}

/// A value, in the form in which it is compared.
#[derive(Clone, Copy, Debug)]
enum Cell<'a> {
    Null,
    /// A number's value, and its digits if it is whole. Two whole numbers must match exactly.
    Number(f64, Option<i128>),
    Text(&'a str),
}

/// Says how `actual` differs from `gold`, if it does.
pub fn difference(
    gold: &Rows,
    actual: &Rows,
    order: &Order,
    column_match: ColumnMatch,
) -> Option<String> {
    let length = |rows: &Rows| count(rows.rows.len() as u64, "row");
    if gold.cut.is_some() || actual.cut.is_some() {
        return Some("a result is too large to compare".to_owned());
    }
    let has_the_columns = match column_match {
        ColumnMatch::Exact => actual.columns.len() == gold.columns.len(),
        ColumnMatch::GoldAmongOthers => actual.columns.len() >= gold.columns.len(),
    };
    if !has_the_columns {
        return Some(format!(
            "{}, where the gold has {}",
            count(actual.columns.len() as u64, "column"),
            gold.columns.len()
        ));
    }
    if gold.rows.len() != actual.rows.len() {
        return Some(format!(
            "{}, where the gold has {}",
            length(actual),
            length(gold)
        ));
    }
    let gold = columns(gold);
    let actual = columns(actual);
    let candidates: Vec<Vec<usize>> = {
        let gold: Vec<_> = gold.iter().map(|c| sorted_rows(&[c])).collect();
        let actual: Vec<_> = actual.iter().map(|c| sorted_rows(&[c])).collect();
        gold.iter()
            .map(|wanted| {
                (0..actual.len())
                    .filter(|&at| are_same(wanted, &actual[at]))
                    .collect()
            })
            .collect()
    };

    let gold: Vec<&Vec<Cell<'_>>> = gold.iter().collect();
    let gold_rows = sorted_rows(&gold);
    let mut verdict = "the values differ";
    let mut partial = vec![Vec::new()];
    let mut tried = 0;
    while let Some(pairing) = partial.pop().filter(|_| tried < MAX_PAIRINGS) {
        if let Some(options) = candidates.get(pairing.len()) {
            let unused = options.iter().rev().filter(|at| !pairing.contains(*at));
            let before = partial.len();
            partial.extend(unused.map(|&at| [&pairing[..], &[at]].concat()));
            tried += usize::from(partial.len() == before);
            continue;
        }
        tried += 1;
        let paired: Vec<&Vec<Cell<'_>>> = pairing.iter().map(|&at| &actual[at]).collect();
        if !are_same(&gold_rows, &sorted_rows(&paired)) {
            continue;
        }
        let keys: Vec<usize> = match order {
            Order::Any => Vec::new(),
            Order::By(keys) => keys
                .iter()
                .copied()
                .collect::<Option<_>>()
                .unwrap_or_else(|| (0..gold.len()).collect()),
        };
        if keys.iter().all(|&key| {
            gold.get(key)
                .is_none_or(|column| column.iter().zip(paired[key]).all(|(a, b)| a.is_close(b)))
        }) {
            return None;
        }
        verdict = "the rows are right, but in the wrong order";
    }
    Some(verdict.to_owned())
}

fn columns(rows: &Rows) -> Vec<Vec<Cell<'_>>> {
    let column = |at: usize| {
        let cell = move |text| {
            // In a text column, '007' is not 7.
            let number = Some(text).filter(|text: &&str| {
                rows.columns[at].kind != Kind::Text
                    || text.parse::<i64>().is_ok_and(|n| n.to_string() == *text)
            });
            let value = number
                .and_then(|text| text.parse::<f64>().ok())
                .filter(|value| value.is_finite());
            // A day is the same whether it comes as a date or as its midnight.
            let day = regex!(r"^(\d{4}-\d\d-\d\d) 00:00:00(?:\+00)?$").captures(text);
            let words = day.map_or(text, |day| day.extract::<1>().1[0]);
            value.map_or(Cell::Text(words), |value| {
                Cell::Number(value, text.parse().ok())
            })
        };
        rows.column(at)
            .map(|text| text.map_or(Cell::Null, cell))
            .collect()
    };
    (0..rows.columns.len()).map(column).collect()
}

fn sorted_rows<'a>(columns: &[&Vec<Cell<'a>>]) -> Vec<Vec<Cell<'a>>> {
    let length = columns.first().map_or(0, |column| column.len());
    let mut rows: Vec<Vec<Cell<'a>>> = (0..length)
        .map(|at| columns.iter().map(|column| column[at]).collect())
        .collect();
    // Rows sort by their coarse values first, so that noise in one column cannot outrank the next
    // column.
    let by = |a: &[Cell<'a>], b: &[Cell<'a>], is_coarse| {
        a.iter()
            .zip(b)
            .map(|(a, b)| a.order(b, is_coarse))
            .find(|order| order.is_ne())
    };
    rows.sort_by(|a, b| {
        by(a, b, true)
            .or_else(|| by(a, b, false))
            .unwrap_or(Ordering::Equal)
    });
    rows
}

fn are_same(one: &[Vec<Cell<'_>>], other: &[Vec<Cell<'_>>]) -> bool {
    one.iter()
        .flatten()
        .zip(other.iter().flatten())
        .all(|(a, b)| a.is_close(b))
}

impl Cell<'_> {
    fn is_close(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(_, Some(a)), Self::Number(_, Some(b))) => a == b,
            (Self::Number(a, _), Self::Number(b, _)) => {
                (a - b).abs()
                    <= (1e-7 * a.abs().max(b.abs()))
                        .clamp(1e-9, 1e-3)
                        .max(1e-14 * a.abs())
            }
            _ => self.order(other, false).is_eq(),
        }
    }

    fn order(&self, other: &Self, is_coarse: bool) -> Ordering {
        let coarse = |value: f64| {
            if value.abs() < 1e-9 {
                0.0
            } else {
                value as f32
            }
        };
        match (self, other) {
            (Self::Number(a, _), Self::Number(b, _)) if is_coarse => {
                coarse(*a).total_cmp(&coarse(*b))
            }
            (Self::Number(a, whole_a), Self::Number(b, whole_b)) => {
                a.total_cmp(b).then(whole_a.cmp(whole_b))
            }
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Null, _) | (Self::Number(..), Self::Text(_)) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }
}
