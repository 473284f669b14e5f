//! One scheduled result as its figures or a short table, with how those have changed.
//!
//! Invariant: a change that has no room is still named or counted.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

use crate::job::schedule::figures::{Figures, MAX_COMPARED_FIGURES, number};
use crate::job::schedule::last_run::Snapshot;
use crate::render::readable::readable;
use crate::render::table::Excerpt;
use crate::render::{Block, Limits, Notation, count, field, line, read_columns, rounded};
use crate::sql::result_shape::ResultShape;
use crate::sql::rows::{Heading, Kind, Rows};

const TABLE_ROWS: usize = 8;
/// How many values of a lone row are given, and how long each may be.
pub const ROW_VALUES: usize = 12;
pub const VALUE_CHARS: usize = 100;
/// How many of the changes that the table has no room for are named.
const NAMED: usize = 3;

/// A result, and the part of it that a post is about.
pub struct Shown<'a> {
    pub figures: Figures<'a>,
    pub shape: &'a ResultShape,
    pub earlier: Option<&'a Snapshot>,
    /// The places of the rows to show, if not of all.
    pub chosen: Option<&'a [usize]>,
}

/// A figure that differs from the last run's.
struct CellChange {
    row: usize,
    column: usize,
    old: Option<BigDecimal>,
    new: Option<BigDecimal>,
}

impl Shown<'_> {
    /// Its only value with any change, if it has just one.
    pub fn lone_value(&self) -> Option<String> {
        let rows = self.figures.rows;
        let is_lone = rows.columns.len() == 1 && rows.rows.len() == 1 && self.chosen.is_none();
        is_lone.then(|| self.value_with_change(&self.written(&[0]), 0, 0))
    }

    /// The rows, and then what has changed beside them. A `lone_value` has been given already.
    pub fn blocks(&self, is_lone_value_given: bool, limits: &Limits) -> Vec<Block> {
        let all = Vec::from_iter(0..self.figures.rows.rows.len());
        let rows = self.chosen.unwrap_or(&all);
        let mut changes = self.changes_in(rows);
        let has_changes = !changes.is_empty();
        let mut blocks = match rows {
            [] if self.chosen.is_some() => Vec::new(),
            [] => vec![Block::Text("The query returned no rows.".to_owned())],
            &[row] => {
                changes.retain(|change| change.column >= ROW_VALUES);
                self.one_row(row).filter(|_| !is_lone_value_given).collect()
            }
            _ => self.table(rows, &mut changes, limits),
        };
        let mut lines = self.unshown(changes);
        if let Some(earlier) = self.earlier.filter(|_| self.chosen.is_none()) {
            lines.extend(self.of_the_whole(earlier, has_changes));
        }
        blocks.extend((!lines.is_empty()).then(|| Block::Text(lines.join("\n"))));
        blocks
    }

    /// These rows, as a person would write them.
    fn written(&self, places: &[usize]) -> Rows {
        let all = self.figures.rows;
        let some = Rows {
            columns: all.columns.clone(),
            rows: places.iter().map(|&row| all.rows[row].clone()).collect(),
            ..Rows::default()
        };
        let readings = read_columns(all, self.shape);
        readable(&some, &readings, &Notation::new("en"), places.len())
    }

    fn change_at(&self, row: usize, column: usize) -> Option<CellChange> {
        let earlier = self.earlier.filter(|own| self.figures.was_in(own, row))?;
        self.figures.columns.contains(&column).then(|| CellChange {
            row,
            column,
            old: self.figures.earlier_value(earlier, row, column),
            new: self.figures.value(row, column),
        })
    }

    fn changes_in(&self, rows: &[usize]) -> Vec<CellChange> {
        let of_row = |&row| {
            self.figures
                .columns
                .iter()
                .filter_map(move |&at| self.change_at(row, at))
        };
        let all = rows.iter().flat_map(of_row);
        all.filter(|change| change.old != change.new).collect()
    }

    fn one_row(&self, row: usize) -> impl Iterator<Item = Block> {
        let written = self.written(&[row]);
        let columns = &self.figures.rows.columns;
        let left_out = columns.len().saturating_sub(ROW_VALUES) as u64;
        let rest =
            (left_out > 0).then(|| format!("The CSV has {} more.", count(left_out, "column")));
        let shown = columns.iter().enumerate().take(ROW_VALUES);
        let fields = shown.map(move |(at, column)| {
            field(
                &line(&column.name, 60),
                self.value_with_change(&written, row, at),
            )
        });
        fields.chain(rest.map(Block::Text))
    }

    /// `written` holds that row alone.
    fn value_with_change(&self, written: &Rows, row: usize, column: usize) -> String {
        let value = written.rows[0][column].as_deref();
        let value = value.map_or("no value".to_owned(), |text| line(text, VALUE_CHARS));
        match self.change_at(row, column) {
            Some(CellChange { old, new, .. }) => {
                format!("{value}, {}", change(old.as_ref(), new.as_ref()))
            }
            None => value,
        }
    }

    /// Each column of figures that has a change is followed by that. Those shown leave `changes`.
    fn table(&self, rows: &[usize], changes: &mut Vec<CellChange>, limits: &Limits) -> Vec<Block> {
        let first = &rows[..rows.len().min(TABLE_ROWS)];
        let mut table = self.written(first);
        let is_new = |row| {
            self.has_matches()
                && self
                    .earlier
                    .is_some_and(|own| !self.figures.was_in(own, row))
        };
        let mut compared = Vec::from_iter(
            changes
                .iter()
                .filter(|own| first.contains(&own.row))
                .map(|own| own.column),
        );
        let main = self.figures.columns.first();
        compared.extend(main.filter(|_| first.iter().any(|&row| is_new(row))));
        compared.sort_unstable();
        compared.dedup();
        for &column in compared.iter().rev() {
            table
                .columns
                .insert(column + 1, Heading::new("change", Kind::Number));
            for (cells, &row) in table.rows.iter_mut().zip(first) {
                let change = self.change_at(row, column);
                let text = change.map_or("new".to_owned(), |own| own.in_short());
                cells.insert(column + 1, Some(text));
            }
        }
        let excerpt = Excerpt::of(&table, limits);
        let is_shown = |change: &CellChange| {
            let place = compared.iter().position(|&column| column == change.column);
            let has_its_column =
                place.is_some_and(|before| change.column + before + 1 < excerpt.columns);
            has_its_column && first[..excerpt.rows].contains(&change.row)
        };
        changes.retain(|change| !is_shown(change));

        let share = |shown: usize, all: usize, noun| {
            (shown < all).then(|| format!("{shown} of {}", count(all as u64, noun)))
        };
        let shares = [
            share(excerpt.rows, rows.len(), "row"),
            (excerpt.columns < table.columns.len()).then(|| "the first columns".to_owned()),
        ];
        let shares = shares
            .into_iter()
            .flatten()
            .reduce(|rows, columns| format!("{rows}, and {columns}"));
        let omission =
            shares.map(|shares| Block::Text(format!("Showing {shares}. The CSV has more.")));
        // A platform's own table must be a message's only one, and come at its end.
        let text = excerpt.table.aligned();
        let table = match limits.has_table_blocks {
            true => Block::Code { language: "", text },
            false => Block::Table(excerpt.table),
        };
        [table].into_iter().chain(omission).collect()
    }

    /// Whether any row is one of the last run's. Rows that are labelled by dates are all new.
    fn has_matches(&self) -> bool {
        let mut rows = 0..self.figures.rows.rows.len();
        self.earlier
            .is_some_and(|earlier| rows.any(|row| self.figures.was_in(earlier, row)))
    }

    fn unshown(&self, mut changes: Vec<CellChange>) -> Vec<String> {
        changes.sort_by_cached_key(|change| std::cmp::Reverse(change.amount().abs()));
        let sentence = |own: &CellChange| {
            let name = self.name_of(own.row, own.column);
            let value = own.new.as_ref().map_or("no value".to_owned(), written);
            format!(
                "• {name}: {value}, {}",
                change(own.old.as_ref(), own.new.as_ref())
            )
        };
        let mut lines = Vec::from_iter(changes.iter().take(NAMED).map(sentence));
        if changes.len() > NAMED {
            let others = count((changes.len() - NAMED) as u64, "other figure");
            lines.push(format!("• {others} changed by no more than those."));
        }
        lines
    }

    fn name_of(&self, row: usize, column: usize) -> String {
        let name = &self.figures.rows.columns[column].name;
        let labels = self
            .figures
            .labels
            .iter()
            .map(|&at| self.figures.cell(row, at).unwrap_or("NULL"));
        match Vec::from_iter(labels).join(", ").as_str() {
            "" => line(name, 100),
            labels => line(&format!("{name} for {labels}"), 100),
        }
    }

    /// The totals, the rows that have come or gone, and any change that has no figure.
    fn of_the_whole(&self, earlier: &Snapshot, has_changes: bool) -> Vec<String> {
        let rows = self.figures.rows;
        let row_count = rows.rows.len() as u64;
        let Some(earlier_count) = earlier.rows.filter(|_| rows.cut.is_none()) else {
            return vec![
                "This result or the last was cut, so the two are not compared.".to_owned(),
            ];
        };
        if earlier.digest == rows.digest() {
            let has_said_so = row_count == 1 && !self.figures.columns.is_empty();
            return Vec::from_iter((!has_said_so).then(|| "Nothing has changed.".to_owned()));
        }
        let mut lines = Vec::new();
        for (name, total) in self
            .figures
            .totals()
            .iter()
            .filter(|_| row_count.max(earlier_count) > 1)
        {
            let old = earlier.totals.get(*name).and_then(|old| number(old));
            let change = change(old.as_ref(), Some(total));
            lines.push(format!(
                "• {}, over all its rows: {}, {change}",
                line(name, 100),
                written(total)
            ));
        }
        let matched = (0..rows.rows.len())
            .filter(|&row| self.figures.was_in(earlier, row))
            .count() as u64;
        let [new, gone] = [row_count, earlier_count].map(|all| all.saturating_sub(matched));
        if matched > 0 {
            lines.extend((new > 0).then(|| format!("• New: {}", count(new, "row"))));
            lines.extend((gone > 0).then(|| format!("• Gone: {}", count(gone, "row"))));
            if !has_changes && new + gone == 0 {
                lines.push(
                    "• Its figures are the same, but something else in it has changed.".to_owned(),
                );
            }
        } else if row_count == 0 || earlier_count == 0 {
            lines.push(format!(
                "• The last run had {}.",
                count(earlier_count, "row")
            ));
        } else if rows.rows.len() * self.figures.columns.len() > MAX_COMPARED_FIGURES {
            lines.push("• It has changed, and is too long to compare row by row.".to_owned());
        } else if !self.figures.is_labelled_by_time() {
            lines.push(format!(
                "• No row could be matched with one of the last run, which had {}.",
                count(earlier_count, "row")
            ));
        }
        lines
    }
}

impl CellChange {
    fn amount(&self) -> BigDecimal {
        self.new.clone().unwrap_or_default() - self.old.clone().unwrap_or_default()
    }

    fn in_short(&self) -> String {
        match (&self.old, &self.new) {
            _ if self.old == self.new => "0".to_owned(),
            (Some(old), Some(new)) => {
                let sign = if new > old { "+" } else { "" };
                format!("{sign}{}{}", written(&self.amount()), percentage(old, new))
            }
            (Some(old), None) => format!("was {}", written(old)),
            (None, _) => "was none".to_owned(),
        }
    }
}

/// What follows a figure, as in "up 50 (6.3%) from 800".
fn change(old: Option<&BigDecimal>, new: Option<&BigDecimal>) -> String {
    match (old, new) {
        _ if old == new => "unchanged".to_owned(),
        (Some(old), Some(new)) if !new.is_zero() => {
            let direction = if new > old { "up" } else { "down" };
            let amount = written(&(new - old).abs());
            format!(
                "{direction} {amount}{} from {}",
                percentage(old, new),
                written(old)
            )
        }
        (Some(old), _) => format!("and {} before", written(old)),
        (None, _) => "with no figure before".to_owned(),
    }
}

/// It is given only of a positive number, and never for a fall to zero, which may be no data.
fn percentage(old: &BigDecimal, new: &BigDecimal) -> String {
    if !old.is_positive() || new.is_zero() {
        return String::new();
    }
    let percent = (new - old).abs() * BigDecimal::from(100) / old;
    let percent = percent.with_scale_round(1, RoundingMode::HalfUp);
    format!(" ({}%)", Notation::new("en").quantity(&percent))
}

/// Two places are kept even if both are zero, as in a sum of money.
fn written(figure: &BigDecimal) -> String {
    let shown = match figure.fractional_digit_count() {
        2 => figure.clone(),
        _ => rounded(figure),
    };
    Notation::new("en").quantity(&shown)
}
