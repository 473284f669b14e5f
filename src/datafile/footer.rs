//! Finds the rows of a table that are labelled as totals, and the remarks at its end.
//!
//! Invariant: a row is left out unasked only if it cannot be data. It is then labelled as a total
//! and adds up, or follows such a total, or is a remark where the others have a figure.

use std::collections::VecDeque;

use anyhow::{Result, bail};

use super::ambiguity::{Ambiguity, Reading};
use super::grid::{GridCell, GridRow};
use super::label::{TotalLabel, follows_a_total};
use super::options::{FileOptions, TotalRows};
use super::totals::{self, Totals, is_near, is_same};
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
    /// The line of a labelled total, if the rows above it come to twice as much.
    pub doubled_total: Option<u64>,
    /// Notes on the footer, on rows labelled as totals, and on a doubtful row that was kept.
    pub notes: Vec<String>,
}

/// What the rows from some row to the last one are.
#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Data,
    Doubtful,
    Footer,
}

/// Counts and sums of the data rows so far, column by column.
struct BodyTally {
    rows: u64,
    /// How many of them have just one cell.
    lone_cells: u64,
    /// What to do with rows that are labelled as totals, if the options say.
    choice: Option<TotalRows>,
    totals: Totals,
    doubled_total: Option<u64>,
    columns: Vec<ColumnTally>,
}

#[derive(Clone, Default)]
struct ColumnTally {
    filled: u64,
    /// How many cells are numbers, dates or times.
    figures: u64,
    /// The sum when the cells are read with a decimal point, and with a decimal comma.
    sums: [f64; 2],
}

/// Finds the rows to leave out. `rows` are all the rows below the header.
///
/// # Errors
/// Fails with an [`Ambiguity`] on rows that may or may not be data.
pub fn find(
    rows: impl Iterator<Item = GridRow>,
    width: usize,
    options: &FileOptions,
) -> Result<LeftOut> {
    let mut body = BodyTally {
        rows: 0,
        lone_cells: 0,
        choice: options.totals,
        totals: Totals::default(),
        doubled_total: None,
        columns: vec![ColumnTally::default(); width],
    };
    let mut last = VecDeque::new();
    let mut last_amount_line = 0;
    for row in rows {
        if options.footer == Some(0) && row.filled().any(GridCell::is_amount) {
            last_amount_line = row.line;
        }
        last.push_back(row);
        if last.len() > options.footer.unwrap_or(MAX_ROWS)
            && let Some(row) = last.pop_front()
        {
            body.add(&row);
        }
    }
    let mut odd_last_line = None;
    let mut doubted = Vec::new();
    // Each row in turn is tried as the footer's first.
    while options.footer.is_none() {
        let tail = body.judge(last.make_contiguous());
        let Some(row) = last.pop_front_if(|_| tail != Tail::Footer) else {
            break;
        };
        odd_last_line = body.is_odd(&row).then_some(row.line);
        body.add(&row);
        if tail == Tail::Doubtful || !doubted.is_empty() {
            doubted.push(row);
        }
    }

    let mut left_out = LeftOut::default();
    let labelled = body.totals;
    // Whoever keeps the last rows has kept a total among them.
    let is_kept = labelled.lines == [last_amount_line];
    let choice = options.totals.or(is_kept.then_some(TotalRows::Keep));
    let cause = "is labelled as a total, so a sum could count rows twice";
    let choice = labelled.choose(choice, "totals", cause)?;
    if !doubted.is_empty() {
        bail!(question_on(&doubted, last.len()));
    }
    if let Some(first) = last.front() {
        let rows = count(last.len() as u64, "row");
        left_out.footer_line = Some(first.line);
        let note = format!(
            "A footer of {rows}, from line {} on, is left out.",
            first.line
        );
        left_out.notes.push(note);
    }
    left_out
        .notes
        .extend(labelled.note(choice, "labelled as a total"));
    if choice == TotalRows::Drop {
        left_out.total_lines = labelled.lines;
        left_out.doubled_total = body.doubled_total;
    }
    if let Some(line) = odd_last_line.filter(|line| !left_out.total_lines.contains(line)) {
        left_out.notes.push(format!(
            "Line {line} is kept, though it may sum up the rows above it; footer={} leaves it out.",
            last.len() + 1
        ));
    }
    Ok(left_out)
}

/// Asks about the last rows but for so many `sure_rows`, which are a footer in any case. A gap
/// among them may be where the data ends.
fn question_on(doubted: &[GridRow], sure_rows: usize) -> Ambiguity {
    let leave_out_from = |at: usize| {
        let rows = &doubted[at..];
        let label = format!("Leave out {}", count(rows.len() as u64, "row"));
        let setting = format!("footer={}", rows.len() + sure_rows);
        Reading::new(
            &label,
            &setting,
            totals::sample("Left out", rows, rows.len()),
        )
    };
    let kept = totals::sample("Kept as data", doubted, doubted.len());
    let mut readings = vec![
        Reading::new("Keep as data", &format!("footer={sure_rows}"), kept),
        leave_out_from(0),
    ];
    let after_gap = (1..doubted.len()).find(|&at| doubted[at].follows_a_gap);
    readings.extend(after_gap.map(leave_out_from));
    let line = doubted[0].line;
    let cause = match doubted[0].filled().any(GridCell::is_amount) {
        true => format!("line {line} adds up the rows above it, and so may be their total"),
        false => format!("line {line} has only words, and so may be a remark or a row of data"),
    };
    Ambiguity::new(cause, readings)
}

impl BodyTally {
    /// Until the options say otherwise, a labelled total is counted as if it were left out.
    fn add(&mut self, row: &GridRow) {
        if self.is_labelled_total(row) {
            let mut pairs = self.columns.iter().zip(&row.cells);
            let is_half = |(column, cell): (&ColumnTally, _)| {
                column.has(cell, |sum, own| is_same(sum, own * 2.0))
            };
            if self.rows > 2 && self.totals.lines.is_empty() && pairs.any(is_half) {
                self.doubled_total = Some(row.line);
            }
            self.totals.add(row);
            if self.choice != Some(TotalRows::Keep) {
                return;
            }
        }
        self.rows += 1;
        self.lone_cells += u64::from(row.filled().nth(1).is_none());
        for (column, cell) in self.columns.iter_mut().zip(&row.cells) {
            let amounts = cell.amounts();
            column.filled += u64::from(!cell.is_missing());
            column.figures += u64::from(amounts.iter().any(Option::is_some) || cell.is_date());
            for (sum, amount) in column.sums.iter_mut().zip(amounts) {
                *sum += amount.unwrap_or(0.0);
            }
        }
    }

    fn judge(&self, rest: &[GridRow]) -> Tail {
        let mut is_set_apart = false;
        let mut follows_total = false;
        let mut tail = Tail::Footer;
        for row in rest {
            is_set_apart |= row.follows_a_gap;
            if self.is_proven_total(row) {
                follows_total = true;
            } else if follows_total && is_an_afterword(row) {
                continue;
            } else if self.may_be_total(row) {
                tail = Tail::Doubtful;
            } else {
                match self.judge_remark(row, is_set_apart || follows_total) {
                    Tail::Data => return Tail::Data,
                    Tail::Doubtful if !follows_total => tail = Tail::Doubtful,
                    Tail::Doubtful | Tail::Footer => {}
                }
            }
        }
        tail
    }

    /// Whether the row says that it is a total, and its numbers bear that out.
    fn is_proven_total(&self, row: &GridRow) -> bool {
        let pairs = self.columns.iter().zip(&row.cells);
        let mut amounts = pairs.filter(|(_, cell)| cell.is_amount());
        let words = row.filled().filter(|cell| !cell.is_amount());
        match TotalLabel::of(row) {
            TotalLabel::Whole => {
                self.rows > 0 && amounts.any(|(column, cell)| column.has(cell, is_near))
            }
            // With a date or other words of its own, it may be a shop such as Total Wine.
            TotalLabel::Partial => {
                self.rows > 1
                    && words.count() == 1
                    && amounts.all(|(column, cell)| column.has(cell, is_same))
            }
            TotalLabel::Faint | TotalLabel::None => false,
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

    /// How many numbers of the row are the sums of their columns. The first of several columns may
    /// well number the rows, and the third is then the sum of the first two.
    fn sums_in(&self, row: &GridRow) -> usize {
        let may_be_third = self.rows == 2 && self.columns.len() > 1;
        let pairs = self
            .columns
            .iter()
            .zip(&row.cells)
            .skip(usize::from(may_be_third));
        pairs
            .filter(|(column, cell)| column.adds_up_to(cell))
            .count()
    }

    /// Whether every number in the row is the sum of its column, and the row has no date that marks
    /// it as one more event.
    fn is_all_sums(&self, row: &GridRow) -> bool {
        let mut pairs = self.columns.iter().zip(&row.cells);
        pairs
            .all(|(column, cell)| !cell.is_date() && (!cell.is_amount() || column.adds_up_to(cell)))
    }

    /// Whether the row leaves out a cell that every other row has, or has words where the others
    /// have figures.
    fn is_unlike_data(&self, row: &GridRow) -> bool {
        self.columns.iter().enumerate().any(|(place, column)| {
            let cell = row.cells.get(place).filter(|cell| !cell.is_missing());
            match cell {
                None => self.rows > 0 && column.filled == self.rows,
                Some(cell) => column.holds_figures() && !cell.is_figure(),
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

    /// A shop or a song may be called Total. So until one total has been found, the row must also
    /// have a total's shape, position or sum.
    fn is_labelled_total(&self, row: &GridRow) -> bool {
        let label = TotalLabel::of(row);
        if label < TotalLabel::Partial {
            return false;
        }
        let words = row
            .filled()
            .filter(|cell| !cell.is_amount() && !cell.is_missing());
        let starts_with_its_label = words.count() == 1 && !row.cells[0].is_amount();
        let is_an_event = row.filled().any(GridCell::is_date);
        let mut pairs = self.columns.iter().zip(&row.cells);
        self.choice.is_some()
            || !self.totals.lines.is_empty()
            || starts_with_its_label
            || (self.is_unlike_data(row) && !is_an_event)
            || (self.rows == 0 && label == TotalLabel::Whole)
            || pairs
                .any(|(column, cell)| column.has(cell, |sum, own| sum != 0.0 && is_near(sum, own)))
    }

    /// Judges a row as a remark, such as who made the export.
    fn judge_remark(&self, row: &GridRow, is_set_apart: bool) -> Tail {
        let mut used = self
            .columns
            .iter()
            .enumerate()
            .filter(|(_, own)| own.filled > 0);
        let mut filled = row
            .cells
            .iter()
            .enumerate()
            .filter(|(_, own)| !own.text.is_empty());
        let (Some((first_used, column)), Some((place, first))) = (used.next(), filled.next())
        else {
            return Tail::Data;
        };
        let is_alone = filled.next().is_none();
        let has_its_shape = is_alone || (row.is_label_and_value() && is_set_apart);
        if !has_its_shape || place > first_used || first.is_figure() || first.is_missing() {
            return Tail::Data;
        }
        let has_other_columns = used.next().is_some();
        let is_sentence = first.text.contains(':') || first.text.split(' ').count() > 3;
        let has_digit = first.text.contains(|letter: char| letter.is_ascii_digit());
        let is_cut_short = row.cells.len() < self.columns.len()
            && (has_digit || self.columns.iter().any(ColumnTally::holds_figures));
        let stands_out = self.lone_cells == 0 && (is_sentence || is_cut_short);
        let is_a_remark = first.text.contains(':') || (is_cut_short && first.text.contains(' '));
        // In a table of one column, such a row is one more cell.
        if column.holds_figures() && (is_set_apart || (has_other_columns && is_a_remark)) {
            Tail::Footer
        } else if has_other_columns && (is_set_apart || stands_out || column.holds_figures()) {
            Tail::Doubtful
        } else {
            Tail::Data
        }
    }
}

impl ColumnTally {
    fn holds_figures(&self) -> bool {
        self.filled > 0 && self.figures == self.filled
    }

    fn adds_up_to(&self, cell: &GridCell) -> bool {
        self.has(cell, |sum, own| sum != 0.0 && is_same(sum, own))
    }

    /// Whether the column's sum and the cell's amount are so related, under either decimal mark.
    fn has(&self, cell: &GridCell, are_related: impl Fn(f64, f64) -> bool) -> bool {
        let mut pairs = self.sums.iter().zip(cell.amounts());
        self.figures > 0
            && pairs.any(|(&sum, amount)| amount.is_some_and(|own| are_related(sum, own)))
    }
}

/// Whether the row is of a kind that follows a total: another total, an average, or the date of the
/// export.
fn is_an_afterword(row: &GridRow) -> bool {
    let is_a_date = row.filled().all(GridCell::is_date);
    is_a_date
        || row.filled().next().is_some_and(follows_a_total)
        || TotalLabel::of(row) >= TotalLabel::Partial
}
