//! Finds the rows of a table that are not data: totals, and the remarks at its end.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};
use bigdecimal::{BigDecimal, Zero};

use super::column::MARKS;
use super::grid::{GridCell, GridRow};
use super::label::{TotalLabel, follows_a_total};
use super::options::{FileOptions, TotalRows};
use crate::render::count;

/// The longest footer that is detected without the `footer` option.
const MAX_ROWS: usize = 20;
/// Among fewer rows than this, one can well be the sum of the others by chance.
const ROWS_TO_RULE_OUT_CHANCE: u64 = 3;

#[derive(Default)]
pub struct LeftOut {
    /// The line at which the footer starts, if there is one.
    pub footer_line: Option<u64>,
    /// The lines of the totals above the footer, in order.
    pub total_lines: Vec<u64>,
    /// Notes on the footer, on rows labelled as totals, and on a doubtful row that was kept.
    pub notes: Vec<String>,
}

/// Counts and sums of the data rows so far, column by column.
struct BodyTally {
    rows: u64,
    /// What to do with rows that are labelled as totals, if the options say.
    totals: Option<TotalRows>,
    total_lines: Vec<u64>,
    columns: Vec<ColumnTally>,
}

#[derive(Clone, Default)]
struct ColumnTally {
    filled: u64,
    /// How many cells are numbers or dates.
    figures: u64,
    /// The sum when the cells are read with a decimal point, and with a decimal comma.
    sums: [BigDecimal; 2],
}

/// Finds the rows to leave out. `rows` are all the rows below the header.
///
/// # Errors
/// Fails on a row that may or may not be a total.
pub fn find(
    rows: impl Iterator<Item = GridRow>,
    width: usize,
    options: &FileOptions,
) -> Result<LeftOut> {
    let keeps_all = (options.footer == Some(0)).then_some(TotalRows::Keep);
    let mut body = BodyTally {
        rows: 0,
        totals: options.totals.or(keeps_all),
        total_lines: Vec::new(),
        columns: vec![ColumnTally::default(); width],
    };
    let mut last = VecDeque::new();
    for row in rows {
        last.push_back(row);
        if last.len() > options.footer.unwrap_or(MAX_ROWS)
            && let Some(row) = last.pop_front()
        {
            body.add_data(&row)?;
        }
    }
    let mut odd_last_line = None;
    // Each row in turn is tried as the footer's first.
    while options.footer.is_none() && !body.is_followed_by_footer(last.make_contiguous())? {
        if let Some(row) = last.pop_front() {
            odd_last_line = body.is_odd(&row).then_some(row.line);
            body.add_data(&row)?;
        }
    }
    let mut left_out = LeftOut::default();
    if let Some(first) = last.front() {
        let rows = count(last.len() as u64, "row");
        left_out.footer_line = Some(first.line);
        left_out.notes.push(format!(
            "A footer of {rows}, from line {} on, is left out.",
            first.line
        ));
    }
    if let Some(first) = body.total_lines.first() {
        let rows = count(body.total_lines.len() as u64, "row");
        let is_dropped = body.totals == Some(TotalRows::Drop);
        let fate = if is_dropped { "Left out" } else { "Kept" };
        left_out.notes.push(format!(
            "{fate}: {rows} labelled as a total, from line {first} on."
        ));
        if is_dropped {
            left_out.total_lines = body.total_lines;
        }
    }
    if let Some(line) = odd_last_line.filter(|line| !left_out.total_lines.contains(line)) {
        left_out.notes.push(format!(
            "Line {line} is kept, though it may sum up the rows above it; footer={} leaves it out.",
            last.len() + 1
        ));
    }
    Ok(left_out)
}

impl BodyTally {
    fn add_data(&mut self, row: &GridRow) -> Result<()> {
        if self.is_labelled_total(row) {
            let mut pairs = self.columns.iter().zip(&row.cells);
            let is_half = self.rows > 2 && pairs.any(|(column, cell)| column.is_twice(cell));
            ensure!(
                !is_half || self.totals == Some(TotalRows::Keep) || !self.total_lines.is_empty(),
                "the rows above line {} come to twice its total, so they hold subtotals with no \
                 label; remove those, or say totals=keep",
                row.line
            );
            self.total_lines.push(row.line);
            match self.totals {
                Some(TotalRows::Drop) => return Ok(()),
                Some(TotalRows::Keep) => {}
                None => bail!(
                    "line {} is labelled as a total, so a sum could count rows twice; say \
                     totals=drop to leave out every such row, or totals=keep if they are data",
                    row.line
                ),
            }
        }
        self.rows += 1;
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            let numbers = numbers_in(cell);
            column.filled += u64::from(!cell.is_missing());
            column.figures += u64::from(numbers.iter().any(Option::is_some) || cell.is_date());
            for (sum, number) in column.sums.iter_mut().zip(numbers) {
                if let Some(number) = number {
                    *sum += number;
                }
            }
        }
        Ok(())
    }

    fn is_followed_by_footer(&self, rest: &[GridRow]) -> Result<bool> {
        let mut is_set_apart = false;
        let mut follows_total = false;
        let mut doubted = None;
        for row in rest {
            is_set_apart |= row.follows_a_gap;
            if self.is_surely_total(row) {
                is_set_apart = true;
                follows_total = true;
            } else if follows_total && is_an_afterword(row) {
                continue;
            } else if self.may_be_total(row) {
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

    fn is_surely_total(&self, row: &GridRow) -> bool {
        let pairs = self.columns.iter().zip(&row.cells);
        let mut numbers = pairs.filter(|(_, cell)| cell.is_numeric());
        let is_near = |(column, cell): (&ColumnTally, _)| column.rounds_to(cell);
        match TotalLabel::of(row) {
            TotalLabel::Whole => self.rows > 0 && numbers.any(is_near),
            TotalLabel::Partial => self.rows > 1 && numbers.all(is_near),
            TotalLabel::Faint | TotalLabel::None => {
                self.rows >= ROWS_TO_RULE_OUT_CHANCE
                    && self.sums_in(row) > 0
                    && self.is_unlike_data(row)
                    && self.is_all_sums(row)
            }
        }
    }

    /// Whether the row has no clear label, but may be a total of the rows above. With only a few
    /// rows above, one matching sum alone is likely to be chance.
    fn may_be_total(&self, row: &GridRow) -> bool {
        let sums = self.sums_in(row);
        let is_rare = self.rows >= ROWS_TO_RULE_OUT_CHANCE
            || sums > 1
            || TotalLabel::of(row) == TotalLabel::Faint;
        sums > 0
            && self.rows > 1
            && !self.is_labelled_total(row)
            && (self.is_unlike_data(row) || (is_rare && self.is_all_sums(row)))
    }

    /// How many numbers of the row are the sums of their columns.
    fn sums_in(&self, row: &GridRow) -> usize {
        let pairs = self.columns.iter().zip(&row.cells);
        pairs
            .filter(|(column, cell)| column.adds_up_to(cell))
            .count()
    }

    /// Whether every number in the row is the sum of its column, and the row has no date that marks
    /// it as one more event.
    fn is_all_sums(&self, row: &GridRow) -> bool {
        let mut pairs = self.columns.iter().zip(&row.cells);
        pairs.all(|(column, cell)| {
            !cell.is_date() && (!cell.is_numeric() || column.adds_up_to(cell))
        })
    }

    /// Whether the row leaves out a cell that every other row has, or has words where the others
    /// have figures.
    fn is_unlike_data(&self, row: &GridRow) -> bool {
        self.columns.iter().enumerate().any(|(place, column)| {
            let cell = row.cells.get(place).filter(|cell| !cell.is_missing());
            match cell {
                None => self.rows > 0 && column.filled == self.rows,
                Some(cell) => column.holds_figures() && !cell.is_numeric() && !cell.is_date(),
            }
        })
    }

    /// Whether the row could be a summary, though nothing proves it: it is labelled "All", adds up
    /// the other rows, or leaves out the id or the date with which they start.
    fn is_odd(&self, row: &GridRow) -> bool {
        let lacks_first = self.columns[0].filled == self.rows && row.cells[0].is_missing();
        let is_rare = self.rows >= ROWS_TO_RULE_OUT_CHANCE;
        TotalLabel::of(row) == TotalLabel::Faint
            || (is_rare && (lacks_first || self.sums_in(row) > 0))
    }

    /// A shop or a song may be called Total. So unless the `totals` option is set, the row must
    /// also have a total's shape, position or sum.
    fn is_labelled_total(&self, row: &GridRow) -> bool {
        let label = TotalLabel::of(row);
        if label < TotalLabel::Partial {
            return false;
        }
        let words = row
            .filled()
            .filter(|cell| !cell.is_numeric() && !cell.is_missing());
        let starts_with_its_label = words.count() == 1 && !row.cells[0].is_numeric();
        let is_an_event = row.filled().any(GridCell::is_date);
        let mut pairs = self.columns.iter().zip(&row.cells);
        self.totals.is_some()
            || starts_with_its_label
            || (self.is_unlike_data(row) && !is_an_event)
            || (self.rows == 0 && label == TotalLabel::Whole)
            || pairs.any(|(column, cell)| {
                column.rounds_to(cell) && !column.sums.iter().all(Zero::is_zero)
            })
    }

    /// Whether the row is a remark that stands alone, such as who made the export.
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
        // In a list of people, a name alone is one more row.
        let is_a_name = !first.text.contains(|letter: char| letter.is_ascii_digit())
            && !self.columns.iter().any(ColumnTally::holds_figures);
        let is_cut_short = row.cells.len() < self.columns.len() && !is_a_name;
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

    fn is_twice(&self, cell: &GridCell) -> bool {
        let mut pairs = self.sums.iter().zip(numbers_in(cell));
        pairs.any(|(sum, number)| !sum.is_zero() && number == Some(sum.half()))
    }

    /// Whether the cell is within 0.1% of the column's sum. A total that was worked out before its
    /// rows were rounded is off by a little.
    fn rounds_to(&self, cell: &GridCell) -> bool {
        let is_near =
            |sum: &BigDecimal, number: BigDecimal| (sum - number).abs() * 1000 <= sum.abs();
        let mut pairs = self.sums.iter().zip(numbers_in(cell));
        self.figures > 0
            && pairs.any(|(sum, number)| number.is_some_and(|number| is_near(sum, number)))
    }
}

fn numbers_in(cell: &GridCell) -> [Option<BigDecimal>; 2] {
    MARKS.map(|mark| Some(cell.number(mark)?.value()))
}

/// Whether the row is of a kind that follows a total: another total, an average, or the date of the
/// export.
fn is_an_afterword(row: &GridRow) -> bool {
    let is_a_date = row.filled().all(GridCell::is_date);
    is_a_date
        || row.filled().next().is_some_and(follows_a_total)
        || TotalLabel::of(row) >= TotalLabel::Partial
}
