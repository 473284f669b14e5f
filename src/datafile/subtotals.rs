//! Finds rows that add up the rows beside them, and have no label that says so.
//!
//! Any row may equal a sum by chance, so one match is not enough: the matches must form a pattern.
//! What is found is only ever a reason to ask.

use std::collections::{BTreeMap, BTreeSet};

use super::grid::GridRow;
use super::totals::{is_near, is_same};

/// Subtotals are for people to read, so a table that has them shows them within so many cells.
const MAX_CELLS: usize = 100_000;
/// How many patterns of empty cells are tried, from the commonest on.
const MAX_SHAPES: usize = 8;

pub struct Subtotals {
    pub lines: BTreeSet<u64>,
    /// Whether the table is longer than was searched.
    pub is_partial: bool,
}

/// What the search needs of a row.
struct Row {
    line: u64,
    /// Which of its cells are filled.
    shape: Vec<bool>,
    /// The label in its first cell, or else in that of the nearest row above.
    group: usize,
    amounts: Vec<[Option<f64>; 2]>,
}

/// The rows of a table in one direction, read under one decimal mark.
struct Search<'a> {
    rows: Vec<&'a Row>,
    mark: usize,
}

/// `least_groups` is how many subtotals make a pattern, if they look like any other row.
pub fn find(
    mut table: impl Iterator<Item = GridRow>,
    width: usize,
    least_groups: usize,
) -> Subtotals {
    let mut rows = Vec::new();
    let mut label = String::new();
    let mut group = 0;
    for mut row in table.by_ref().take(MAX_CELLS / width.max(1)) {
        row.cells.resize(width, Default::default());
        let first = row.cells.first().map_or("", |cell| &cell.text);
        if !first.is_empty() && first != label {
            label = first.to_owned();
            group += 1;
        }
        rows.push(Row {
            line: row.line,
            shape: row.cells.iter().map(|cell| !cell.text.is_empty()).collect(),
            group,
            amounts: row.cells.iter().map(|cell| cell.amounts()).collect(),
        });
    }
    // A subtotal stands below its rows, or above them.
    let search = |(mark, is_above): (usize, bool)| {
        let mut rows = Vec::from_iter(&rows);
        if is_above {
            rows.reverse();
        }
        Search { rows, mark }.run(width, least_groups)
    };
    let found = [(0, false), (1, false), (0, true), (1, true)].map(search);
    Subtotals {
        lines: found
            .into_iter()
            .rev()
            .max_by_key(BTreeSet::len)
            .unwrap_or_default(),
        is_partial: table.next().is_some(),
    }
}

impl Search<'_> {
    fn run(mut self, width: usize, least_groups: usize) -> BTreeSet<u64> {
        let mut lines = BTreeSet::new();
        // A number in the first of several columns is an id, and the third is the sum of two.
        let places = usize::from(width > 1)..width;
        // The subtotals of a town are taken out before those of its region are looked for.
        for shape in self.sparse_shapes() {
            let by_column = places.clone().map(|place| self.of_shape(&shape, place));
            lines.extend(by_column.max_by_key(Vec::len).unwrap_or_default());
            self.rows.retain(|row| !lines.contains(&row.line));
        }
        if lines.is_empty() {
            let by_column = places.map(|place| self.in_a_chain(place, least_groups));
            lines.extend(by_column.max_by_key(Vec::len).unwrap_or_default());
        }
        lines
    }

    /// The shapes with more empty cells than some other row has. The fullest comes first.
    fn sparse_shapes(&self) -> Vec<Vec<bool>> {
        let filled = |shape: &Vec<bool>| shape.iter().filter(|is_filled| **is_filled).count();
        let mut counts = BTreeMap::<&Vec<bool>, usize>::new();
        for row in &self.rows {
            *counts.entry(&row.shape).or_default() += 1;
        }
        let fullest = counts.keys().map(|shape| filled(shape)).max();
        let mut shapes = Vec::from_iter(counts.keys().map(|&shape| shape.clone()));
        shapes.retain(|shape| Some(filled(shape)) < fullest);
        shapes.sort_by_key(|shape| std::cmp::Reverse(counts[shape]));
        shapes.truncate(MAX_SHAPES);
        shapes.sort_by_key(|shape| std::cmp::Reverse(filled(shape)));
        shapes
    }

    /// The rows of this shape that add up the rows before them in one column. There are none unless
    /// most rows of the shape do so, and one of them adds up a whole group.
    fn of_shape(&self, shape: &[bool], place: usize) -> Vec<u64> {
        let mut lines = Vec::new();
        let mut candidates = 0;
        let mut whole_group = None;
        let mut start = 0;
        let mut grand_total = 0.0;
        for (at, row) in self.rows.iter().enumerate() {
            let amount = self.amount(row, place);
            if row.shape != shape {
                grand_total += amount.unwrap_or(0.0);
                continue;
            }
            let before = &self.rows[std::mem::replace(&mut start, at + 1)..at];
            let Some(amount) = amount.filter(|&own| own != 0.0) else {
                continue;
            };
            candidates += 1;
            let added = self.rows_that_add_up(before, place, amount);
            if let [first, _, ..] = added
                && (added.len() == before.len() || is_one_group(first, added, before))
            {
                whole_group = Some((row, added));
            }
            if !added.is_empty() || is_near(grand_total, amount) {
                lines.push(row.line);
            } else {
                grand_total += amount;
            }
        }
        // One row alone has to add up in every column.
        let is_pattern = whole_group.is_some_and(|(row, added)| match lines.len() {
            1 => candidates == 1 && self.sums_up_wholly(row, added),
            found => found * 2 > candidates,
        });
        if is_pattern { lines } else { Vec::new() }
    }

    /// The last of these rows that come to the amount. One row counts only if it is the only one.
    fn rows_that_add_up<'r>(
        &self,
        rows: &'r [&'r Row],
        place: usize,
        amount: f64,
    ) -> &'r [&'r Row] {
        let mut sum = 0.0;
        let mut found: &[&Row] = &[];
        for (at, row) in rows.iter().enumerate().rev() {
            sum += self.amount(row, place).unwrap_or(0.0);
            if is_near(sum, amount) && (at == 0 || at + 1 < rows.len()) {
                found = &rows[at..];
            }
        }
        found
    }

    fn sums_up_wholly(&self, row: &Row, added: &[&Row]) -> bool {
        (0..row.amounts.len()).all(|place| {
            let sum = added.iter().filter_map(|own| self.amount(own, place)).sum();
            self.amount(row, place)
                .is_none_or(|amount| is_near(sum, amount))
        })
    }

    /// The rows that each add up exactly all those since the last such row, if these groups make up
    /// most of the table.
    fn in_a_chain(&self, place: usize, least_groups: usize) -> Vec<u64> {
        let mut lines = Vec::new();
        let mut start = 0;
        let mut sum = 0.0;
        let mut terms = 0;
        let mut grand_total = 0.0;
        for (at, row) in self.rows.iter().enumerate() {
            let amount = self.amount(row, place).unwrap_or(0.0);
            let is_subtotal = terms > 1 && is_same(sum, amount);
            let is_grand_total = terms == 0 && lines.len() > 1 && is_same(grand_total, amount);
            if amount == 0.0 {
                continue;
            } else if is_subtotal || is_grand_total {
                lines.push(row.line);
                start = at + 1;
                sum = 0.0;
                terms = 0;
            } else {
                sum += amount;
                grand_total += amount;
                terms += 1;
            }
        }
        let is_pattern = lines.len() >= least_groups && start * 4 >= self.rows.len() * 3;
        if is_pattern { lines } else { Vec::new() }
    }

    fn amount(&self, row: &Row, place: usize) -> Option<f64> {
        row.amounts[place][self.mark]
    }
}

/// Whether `added`, which ends `rows` and starts with `first`, is all the rows of one group.
fn is_one_group(first: &Row, added: &[&Row], rows: &[&Row]) -> bool {
    let of_group = rows.iter().filter(|row| row.group == first.group);
    added.iter().all(|row| row.group == first.group) && of_group.count() == added.len()
}
