//! Finds rows that add up the rows beside them, and have no label that says so.
//!
//! Any row may equal a sum by chance, so one match is not enough: the matches must form a pattern.
//! What is found is only ever a reason to ask.

use std::collections::{BTreeMap, BTreeSet};

use super::grid::{GridCell, GridRow};
use super::totals::{is_near, is_same};

/// Subtotals are for people to read, so a table that has them shows them within so many cells.
const MAX_CELLS: usize = 100_000;
/// How many patterns of empty cells are tried, from the commonest on.
const MAX_SHAPES: usize = 8;
/// How many groups of a single row may follow each other.
const MAX_LONE_GROUPS: usize = 3;
/// In a wide table, some column comes to a smaller sum by chance.
const LARGE_SUM: f64 = 50.0;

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
    /// Whether it has a word or an empty cell. Nobody could tell a subtotal that has neither.
    may_be_total: bool,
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
            may_be_total: !row.cells.iter().all(GridCell::is_amount),
            amounts: row.cells.iter().map(|cell| cell.amounts()).collect(),
        });
    }
    // A subtotal stands below its rows, or above them.
    let search = |(mark, is_above): (usize, bool)| {
        let mut rows = Vec::from_iter(&rows);
        if is_above {
            rows.reverse();
        }
        let search = Search { rows, mark };
        let whole = search.total_of_all().filter(|_| is_above);
        let mut lines = search.run(width, least_groups);
        lines.extend(whole);
        lines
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

    /// The last row's line, if in each column it adds up all the others, and they are too many for
    /// that to be chance.
    fn total_of_all(&self) -> Option<u64> {
        let (last, others) = self
            .rows
            .split_last()
            .filter(|(_, others)| others.len() > 2)?;
        let adds_up = |place: usize| {
            let amounts = others.iter().filter_map(|own| self.amount(own, place));
            let terms = amounts.clone().filter(|amount| *amount != 0.0).count();
            let amount = self.amount(last, place)?;
            Some(terms > 2 && amount != 0.0 && is_same_when_rounded(amounts.sum(), amount))
        };
        let checks = Vec::from_iter((0..last.amounts.len()).filter_map(adds_up));
        (last.may_be_total && !checks.is_empty() && !checks.contains(&false)).then_some(last.line)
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
            found => {
                let is_large = self
                    .amount(row, place)
                    .is_some_and(|own| own.abs() >= LARGE_SUM);
                found * 2 > candidates && (is_large || self.sums_up_widely(row, added))
            }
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
            if is_about(sum, amount) && (at == 0 || at + 1 < rows.len()) {
                found = &rows[at..];
            }
        }
        found
    }

    fn sums_up_wholly(&self, row: &Row, added: &[&Row]) -> bool {
        (0..row.amounts.len()).all(|place| self.sums_up_in(place, row, added) != Some(false))
    }

    /// Whether half the row's amounts are sums. The others may be ids or averages.
    fn sums_up_widely(&self, row: &Row, added: &[&Row]) -> bool {
        let places = (1..row.amounts.len()).filter(|&place| self.amount(row, place) != Some(0.0));
        let checks = places.filter_map(|place| self.sums_up_in(place, row, added));
        let (sums, others): (Vec<bool>, Vec<bool>) = checks.partition(|is_sum| *is_sum);
        sums.len() >= others.len()
    }

    /// Gives `None` if the row has no amount there.
    fn sums_up_in(&self, place: usize, row: &Row, added: &[&Row]) -> Option<bool> {
        let sum = added.iter().filter_map(|own| self.amount(own, place)).sum();
        Some(is_about(sum, self.amount(row, place)?))
    }

    /// The rows that each add up all those since the last such row, if these groups make up most of
    /// the table.
    fn in_a_chain(&self, place: usize, least_groups: usize) -> Vec<u64> {
        let mut lines = Vec::new();
        let mut groups = 0;
        let mut covered = 0;
        // The lines and amounts since the last subtotal, and their sum.
        let mut open: Vec<(u64, f64)> = Vec::new();
        let mut sum = 0.0;
        let mut grand_total = 0.0;
        for (at, row) in self.rows.iter().enumerate() {
            let Some(amount) = self.amount(row, place).filter(|own| *own != 0.0) else {
                continue;
            };
            if open.is_empty() && groups > 1 && is_same_when_rounded(grand_total, amount) {
                lines.push(row.line);
                covered = at + 1;
                continue;
            }
            let lone = Vec::from_iter(lone_groups(&open));
            let of_first = |count: usize| lone[..count].iter().map(|own| own.1).sum::<f64>();
            let is_subtotal_after = |&count: &usize| {
                let rest = sum - 2.0 * of_first(count);
                open.len() > 2 * count + 1 && is_same_when_rounded(rest, amount)
            };
            match (0..=lone.len()).find(is_subtotal_after) {
                Some(count) if row.may_be_total => {
                    grand_total += sum - of_first(count);
                    lines.extend(lone[..count].iter().map(|own| own.0));
                    lines.push(row.line);
                    groups += 1;
                    covered = at + 1;
                    open.clear();
                    sum = 0.0;
                }
                _ => {
                    open.push((row.line, amount));
                    sum += amount;
                }
            }
        }
        let last = Vec::from_iter(lone_groups(&open));
        covered += 2 * last.len();
        lines.extend(last.iter().map(|own| own.0));
        // One row equals the next by chance too often for such groups to make a pattern alone.
        let is_pattern = groups > 0 && lines.len() >= least_groups;
        if is_pattern && covered * 4 >= self.rows.len() * 3 {
            lines
        } else {
            Vec::new()
        }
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

/// The second of each pair of equal amounts at the start, which may be a row and its subtotal.
fn lone_groups(rows: &[(u64, f64)]) -> impl Iterator<Item = (u64, f64)> {
    let pairs = rows.chunks_exact(2).take(MAX_LONE_GROUPS);
    let equal = pairs.take_while(|pair| is_same(pair[0].1, pair[1].1));
    equal.map(|pair| pair[1])
}

fn is_about(sum: f64, amount: f64) -> bool {
    is_near(sum, amount) || is_same_when_rounded(sum, amount)
}

/// Whether an amount is a sum, or is one off in its last place as 35.8 is from 35.7. That counts only
/// for three digits or more.
fn is_same_when_rounded(sum: f64, amount: f64) -> bool {
    let is_one_off = |step: f64| is_same(sum + step, amount) || is_same(sum - step, amount);
    let mut steps = [1.0, 0.1, 0.01].into_iter();
    is_same(sum, amount) || steps.any(|step| amount.abs() >= 100.0 * step && is_one_off(step))
}
