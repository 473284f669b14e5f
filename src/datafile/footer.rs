//! Finds the rows at a table's end that are no data: a total, and remarks.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use bigdecimal::{BigDecimal, Zero};
use regex::regex;

use super::grid::{GridCell, GridRow};
use super::options::{DecimalMark, FileOptions};

/// The longest footer that is found by itself.
const MAX_ROWS: usize = 20;
/// Among fewer rows than this, one can well be the sum of the others by chance.
const ROWS_TO_RULE_OUT_CHANCE: u64 = 3;

/// What some rows come to, column by column.
struct BodyTally {
    rows: u64,
    columns: Vec<ColumnTally>,
}

/// The same, for one column.
#[derive(Clone, Default)]
struct ColumnTally {
    filled: u64,
    /// The cells that are numbers or dates.
    figures: u64,
    /// The sum with a decimal point, and with a decimal comma.
    sums: [BigDecimal; 2],
}

/// The line at which the footer starts, and how many rows it has.
///
/// # Errors
/// Fails on a row that may or may not be a total.
pub fn find(
    rows: impl Iterator<Item = GridRow>,
    width: usize,
    options: &FileOptions,
) -> Result<Option<(u64, usize)>> {
    let mut body = BodyTally {
        rows: 0,
        columns: vec![ColumnTally::default(); width],
    };
    let mut last = VecDeque::new();
    for row in rows {
        last.push_back(row);
        if last.len() > options.footer.unwrap_or(MAX_ROWS)
            && let Some(row) = last.pop_front()
            && options.footer.is_none()
        {
            body.add_data(&row)?;
        }
    }
    // Each row in turn is tried as the footer's first.
    while options.footer.is_none() && !body.is_followed_by_footer(last.make_contiguous())? {
        if let Some(row) = last.pop_front() {
            body.add_data(&row)?;
        }
    }
    Ok(last.front().map(|first| (first.line, last.len())))
}

impl BodyTally {
    fn add_data(&mut self, row: &GridRow) -> Result<()> {
        if self.is_labelled_total(row) {
            bail!(
                "line {} looks like a total, but not of all the rows above it, so a sum could count \
                 rows twice; remove it, or say how many of the last rows are no data, as in \
                 footer=1, or footer=0 to keep them all",
                row.line
            );
        }
        self.rows += 1;
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            let numbers = numbers_in(cell);
            column.filled += u64::from(!cell.is_missing());
            column.figures += u64::from(numbers.iter().any(Option::is_some) || cell.is_date());
            for (sum, number) in column.sums.iter_mut().zip(numbers) {
                *sum += number.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn is_followed_by_footer(&self, rest: &[GridRow]) -> Result<bool> {
        let mut is_set_apart = false;
        let mut doubted = None;
        for row in rest {
            is_set_apart |= row.follows_a_gap;
            let adds_up = self.adds_up_to(row);
            let is_rare = self.rows >= ROWS_TO_RULE_OUT_CHANCE;
            if adds_up && (has_total_label(row) || (is_rare && self.lacks_a_label(row))) {
                is_set_apart = true;
            } else if adds_up && is_rare && self.is_all_sums(row) {
                doubted = Some(row.line);
            } else if self.rows == 0 || !self.is_remark(row, is_set_apart) {
                return Ok(false);
            }
        }
        if let Some(line) = doubted {
            bail!(
                "line {line} adds up the rows above it, and so may be their total; say how many of \
                 the last rows are no data, as in footer={}, or footer=0 to keep them all",
                rest.len()
            );
        }
        Ok(true)
    }

    /// Whether some number of the row is the sum of its column.
    fn adds_up_to(&self, row: &GridRow) -> bool {
        let mut pairs = self.columns.iter().zip(&row.cells);
        pairs.any(|(column, cell)| column.adds_up_to(cell))
    }

    /// Whether every number of the row is, and no date says that it is one more event.
    fn is_all_sums(&self, row: &GridRow) -> bool {
        let mut pairs = self.columns.iter().zip(&row.cells);
        pairs.all(|(column, cell)| {
            !cell.is_date() && (!cell.is_numeric() || column.adds_up_to(cell))
        })
    }

    /// Whether it leaves out what every other row has, or has words where they have figures.
    fn is_unlike_data(&self, row: &GridRow) -> bool {
        self.columns.iter().enumerate().any(|(place, column)| {
            let cell = row.cells.get(place).filter(|cell| !cell.is_missing());
            match cell {
                None => self.rows > 0 && column.filled == self.rows,
                Some(cell) => column.holds_figures() && !cell.is_numeric() && !cell.is_date(),
            }
        })
    }

    fn lacks_a_label(&self, row: &GridRow) -> bool {
        self.is_unlike_data(row) && self.is_all_sums(row)
    }

    /// A company or a category may be called Total, but then its row is like the others.
    fn is_labelled_total(&self, row: &GridRow) -> bool {
        let labels = row.filled().filter(|cell| !cell.is_numeric()).count();
        let has_number = row.filled().any(GridCell::is_numeric);
        let is_subtotal = || {
            row.filled()
                .any(|cell| regex!(r"(?i)^(?:sub-?|grand )total\b").is_match(&cell.text))
        };
        has_number
            && has_total_label(row)
            && (is_subtotal() || (labels == 1 && self.is_unlike_data(row)))
    }

    /// Words that stand alone, such as who made the export.
    fn is_remark(&self, row: &GridRow, is_set_apart: bool) -> bool {
        let filled = Vec::from_iter(row.filled());
        let first = filled[0];
        if first.is_numeric() || first.is_date() {
            return false;
        }
        let is_labelled = filled.len() <= 2 && first.text.ends_with(':');
        if filled.len() > 1 {
            return is_labelled && is_set_apart;
        }
        let used =
            Vec::from_iter((0..self.columns.len()).filter(|&at| self.columns[at].filled > 0));
        let place = row.cells.iter().position(|cell| !cell.text.is_empty());
        let Some(&first_used) = used
            .first()
            .filter(|&&first_used| place <= Some(first_used))
        else {
            return false;
        };
        let is_sentence = first.text.contains(':') || first.text.split(' ').count() > 3;
        let is_cut_short = row.cells.len() < self.columns.len();
        let is_out_of_place = self.columns[first_used].holds_figures() && !first.is_missing();
        is_out_of_place || (used.len() > 1 && (is_set_apart || is_sentence || is_cut_short))
    }
}

impl ColumnTally {
    fn holds_figures(&self) -> bool {
        self.filled > 0 && self.figures == self.filled
    }

    fn adds_up_to(&self, cell: &GridCell) -> bool {
        let mut pairs = self.sums.iter().zip(numbers_in(cell));
        pairs.any(|(sum, number)| !sum.is_zero() && number.as_ref() == Some(sum))
    }
}

fn numbers_in(cell: &GridCell) -> [Option<BigDecimal>; 2] {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| Some(cell.number(mark)?.value()))
}

fn has_total_label(row: &GridRow) -> bool {
    let label = regex!(
        r"(?xi) ^ (?: (?: grand\ | sub-? )? totals? | sum | summe | gesamt\w* | insgesamt | zwischensumme
        | totaal | total[et] | somme | soma | suma | summa | razem | celkem | итого | всего | 合計 | 合计 | 总计 ) \b
        | \ total $"
    );
    row.filled()
        .find(|cell| !cell.is_numeric())
        .is_some_and(|cell| label.is_match(&cell.text))
}
