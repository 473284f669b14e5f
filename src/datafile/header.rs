//! Finds the rows that name a table's columns, below any title.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use regex::regex;

use super::ambiguity::{Ambiguity, Reading};
use super::grid::{Grid, GridCell, GridRow, sample_of};
use super::options::FileOptions;
use crate::render::line;

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 200;
/// How many rows show what the columns under a row hold.
const ROWS_BELOW: usize = 20;
const MAX_HEADER_ROWS: usize = 10;
const NAME_CHARS: usize = 120;

/// The names of a table's columns, and where they stand.
pub struct Header {
    pub width: usize,
    /// Empty if the file has no header.
    rows: Vec<GridRow>,
    /// The name at each place, which may be empty.
    written: Vec<String>,
    has_title: bool,
}

/// The first rows of a file.
struct Top<'a> {
    grid: &'a Grid,
    rows: Vec<GridRow>,
    /// How many cells a row of the table fills.
    usual: usize,
}

impl Header {
    /// The rows that the options name, or else those that the file shows to be its header.
    ///
    /// # Errors
    /// Fails with an [`Ambiguity`] where another choice would also make a table.
    pub fn find(grid: &Grid, options: &FileOptions) -> Result<Self> {
        let top = Top::of(grid)?;
        let rows = match &options.header {
            Some(lines) if *lines.end() == 0 => Vec::new(),
            Some(lines) => {
                let named = grid.rows().filter(|row| lines.contains(&row.line));
                let most = (lines.end() - lines.start()).saturating_add(1);
                let rows = Vec::from_iter(named.take(MAX_HEADER_ROWS.min(most as usize)));
                let first = lines.start();
                ensure!(
                    !rows.is_empty(),
                    "line {first}, which header names, is empty"
                );
                rows
            }
            None => top.rows[top.header()?].to_vec(),
        };
        let measured = if rows.is_empty() { &top.rows } else { &rows };
        Ok(Self {
            width: measured
                .iter()
                .map(|row| row.cells.len())
                .max()
                .unwrap_or(0),
            has_title: rows.first().is_some_and(|row| row.line > top.rows[0].line),
            written: joined_names(grid, &rows),
            rows,
        })
    }

    /// Zero if the file has no header.
    pub fn last_line(&self) -> u64 {
        self.rows.last().map_or(0, |row| row.line)
    }

    /// A note for the reader, if the header is not just the first row.
    pub fn note(&self) -> Option<String> {
        let lines = match &self.rows[..] {
            [only] if self.has_title => format!("line {}", only.line),
            [first, .., last] => format!("lines {} to {}", first.line, last.line),
            _ => return None,
        };
        let above = if self.has_title {
            ", and what is above is left out"
        } else {
            ""
        };
        Some(format!("The columns are named on {lines}{above}."))
    }

    /// Exports that have been joined end to end, or printed in pages, repeat their header.
    pub fn is_repeated_by(&self, row: &GridRow) -> bool {
        self.width > 1 && self.rows.iter().any(|own| own.cells == row.cells)
    }

    /// Refuses a row whose cells have shifted, as when a cell holds the delimiter and is not in
    /// quotes.
    pub fn require_room_for(&self, row: &GridRow) -> Result<()> {
        ensure!(
            row.cells
                .iter()
                .skip(self.width)
                .all(|cell| cell.text.is_empty()),
            "line {} has more cells than the header has names; put a cell that holds the delimiter \
             in double quotes, or name the header's line, as in header=3",
            row.line
        );
        Ok(())
    }

    /// How many named columns a row stops short of.
    pub fn cells_absent_from(&self, row: &GridRow) -> usize {
        let last_named = self.written.iter().rposition(|name| !name.is_empty());
        let width = last_named.map_or(self.width, |place| place + 1);
        width.saturating_sub(row.cells.len())
    }

    /// Each column's position and name. A column that has neither a name nor a value is left out.
    pub fn names(&self, is_empty: impl Fn(usize) -> bool) -> Vec<(usize, String)> {
        let mut names = Vec::new();
        let mut taken = HashSet::new();
        for place in 0..self.width {
            let stem = match self.written.get(place).filter(|name| !name.is_empty()) {
                Some(name) => name.clone(),
                None if is_empty(place) => continue,
                None => format!("column_{}", place + 1),
            };
            let mut name = stem.clone();
            let mut number = 1;
            while !taken.insert(name.to_ascii_lowercase()) {
                number += 1;
                name = format!("{stem}_{number}");
            }
            names.push((place, name));
        }
        names
    }
}

impl<'a> Top<'a> {
    fn of(grid: &'a Grid) -> Result<Self> {
        let rows = Vec::from_iter(grid.rows().take(SAMPLE_ROWS));
        let mut counts = Vec::from_iter(rows.iter().map(|row| row.filled().count()));
        counts.sort_unstable();
        let fullest = *counts.last().context("it is empty")?;
        // One row with shifted cells must not set the width.
        let usual = match counts[..] {
            [_, .., second_fullest, _] => second_fullest.max(fullest.min(2)),
            _ => fullest,
        };
        Ok(Self { grid, rows, usual })
    }

    /// The places of the header's rows.
    fn header(&self) -> Result<RangeInclusive<usize>> {
        let first_full = self.first_full();
        if let Some(rows) = (0..=first_full).find_map(|at| self.merged_header(at)) {
            return Ok(rows);
        }
        let at = self.or_a_row_above(first_full)?;
        let here = self.rows[at].line;
        let lower = (at + 1..self.rows.len()).find(|&own| self.is_another_header(own, at));
        if self.is_like_data(at) {
            let none = format!("First row: {}", self.rows[at].sample());
            let mut readings = vec![Reading::new("No names", "header=0", none)];
            let places = (at.saturating_sub(1)..=at).chain(lower);
            readings.extend(places.map(|own| self.reading(own..=own)));
            let cause = format!("line {here} looks like data, and not like the names of columns");
            bail!(Ambiguity::new(cause, readings));
        }
        let Some(lower) = lower else {
            return self.or_with_the_next(at);
        };
        let there = self.rows[lower].line;
        let other = if lower == at + 1 {
            self.reading(at..=lower)
        } else {
            let footer = self.grid.rows().skip(lower).count();
            let last = format!("Last row: {}", self.rows[lower - 1].sample());
            Reading::new(
                "Upper table only",
                &format!("header={here}&footer={footer}"),
                last,
            )
        };
        bail!(Ambiguity::new(
            format!("line {there} has words above figures, so it may name the columns too"),
            [other, self.reading(lower..=lower), self.reading(at..=at)]
        ))
    }

    /// The first row that is about as full as the table's.
    fn first_full(&self) -> usize {
        let is_title = |row: &GridRow| !self.is_full(row) || row.is_label_and_value();
        // In a table of one column a title is as full as any row, but a gap sets it apart.
        if let [_, second, third, ..] = &self.rows[..]
            && self.usual == 1
            && second.follows_a_gap
            && !third.follows_a_gap
            && self.words_above_figures(1) > 0
        {
            return 1;
        }
        self.rows.iter().position(|row| !is_title(row)).unwrap_or(0)
    }

    /// The header that starts at this row, if merged cells show that it has several rows: each
    /// name is merged over lower ones, or has none under it.
    fn merged_header(&self, first: usize) -> Option<RangeInclusive<usize>> {
        let heads_the_next = |at: usize| {
            let [upper, lower] = self.rows.get(at..at + 2)? else {
                return None;
            };
            let merges = self.grid.merges_in(upper);
            let mut pairs = upper.cells.iter().zip(&lower.cells).enumerate();
            let fits = pairs.all(|(place, (above, below))| {
                above.text.is_empty()
                    || below.text.is_empty()
                    || above == below
                    || merges.iter().any(|merge| merge.contains(&place))
            });
            let is_title = upper.filled().count() == 1 && !self.lacks_names(at + 1);
            let is_upper = fits && !merges.is_empty() && !is_title && !lower.follows_a_gap;
            // Numbers name columns too, beside a name that is merged over both rows.
            let shares_a_name = upper.filled().next() == lower.filled().next();
            (is_upper && (shares_a_name || !self.is_like_data(at + 1))).then_some(at + 1)
        };
        let lower_rows = std::iter::successors(heads_the_next(first), |&at| heads_the_next(at));
        Some(first..=lower_rows.take(MAX_HEADER_ROWS - 1).last()?)
    }

    /// A row with several cells above the first full one may be a title, the upper row of the
    /// header, or a header that leaves some columns without a name.
    fn or_a_row_above(&self, full: usize) -> Result<usize> {
        let may_name = |&at: &usize| {
            let row = &self.rows[at];
            row.filled().count() > 1 && row.cells.len() >= self.usual && !row.is_label_and_value()
        };
        let above = Vec::from_iter((0..full).filter(may_name));
        let Some(&first) = above.first() else {
            return Ok(full);
        };
        let is_adjacent = above.ends_with(&[full - 1]) && !self.rows[full].follows_a_gap;
        let other = if self.words_above_figures(full) > 0 {
            if !(is_adjacent && self.lacks_names(full)) {
                return Ok(full);
            }
            full - 1..=full
        } else if self.is_like_data(full)
            || self.recurs_below(full)
            || (is_adjacent && above.len() == 1)
        {
            return Ok(first);
        } else {
            first..=first
        };
        let lines = [*other.start(), full].map(|at| self.rows[at].line);
        bail!(Ambiguity::new(
            format!(
                "both line {} and line {} could name the columns",
                lines[0], lines[1]
            ),
            [self.reading(other), self.reading(full..=full)]
        ))
    }

    /// A row under the header that lacks only the label with which all the others start may hold
    /// years or units, though they look like data.
    fn or_with_the_next(&self, at: usize) -> Result<RangeInclusive<usize>> {
        let has_label = |row: &GridRow| !row.cells[0].text.is_empty();
        if let [next, below @ ..] = &self.rows[at + 1..]
            && !has_label(next)
            && next.filled().count() + 1 >= self.usual.max(3)
            && below.len() > 1
            && below.iter().all(has_label)
        {
            let line = next.line;
            bail!(Ambiguity::new(
                format!("line {line} alone has no first cell, so it may name the columns too"),
                [self.reading(at..=at + 1), self.reading(at..=at)]
            ));
        }
        Ok(at..=at)
    }

    /// Whether a row is a second row of names, a row of units, or the header of another table.
    fn is_another_header(&self, at: usize, header: usize) -> bool {
        let row = &self.rows[at];
        let least = match at - header {
            1 => 1,
            _ if !self.is_full(row) || row.filled().count() < 2 || row.is_label_and_value() => {
                return false;
            }
            // In a file with a gap after every row, a gap sets nothing apart.
            _ if row.follows_a_gap && !self.rows[at - 1].follows_a_gap => 1,
            ..ROWS_BELOW => 2,
            _ => return false,
        };
        // One year may as well be an amount.
        let figures = row.filled().filter(|cell| cell.is_figure()).count();
        figures != 1
            && row.cells != self.rows[header].cells
            && self.words_above_figures(at) >= least
    }

    fn is_full(&self, row: &GridRow) -> bool {
        // A column of row labels often has no name.
        let lacks_corner = row.cells[0].text.is_empty() && row.cells.len() <= self.usual;
        (row.filled().count() + usize::from(lacks_corner)) * 4 >= self.usual * 3
    }

    /// Whether a row repeats a name, or has none where the row above has one.
    fn lacks_names(&self, at: usize) -> bool {
        let row = &self.rows[at];
        let distinct = HashSet::<&String>::from_iter(row.filled().map(|cell| &cell.text));
        let mut pairs = self.rows[at - 1].cells.iter().zip(&row.cells);
        distinct.len() < row.filled().count()
            || pairs.any(|(above, own)| !above.text.is_empty() && own.text.is_empty())
    }

    /// Whether a row looks like data and not like a header. Years and dates can name columns,
    /// unless most cells under them are of the same kind.
    fn is_like_data(&self, at: usize) -> bool {
        let is_year = |cell: &GridCell| regex!(r"^(?:19|20)[0-9]{2}$").is_match(&cell.text);
        let is_when = |cell: &GridCell| cell.is_figure() && !cell.is_numeric();
        self.rows[at].cells.iter().enumerate().any(|(place, cell)| {
            if is_year(cell) {
                self.is_mostly(at, place, is_year)
            } else if is_when(cell) {
                self.is_mostly(at, place, is_when)
            } else {
                cell.is_numeric()
            }
        })
    }

    /// In how many columns of figures a row has a name instead. It is zero for a row of data.
    fn words_above_figures(&self, at: usize) -> usize {
        if self.is_like_data(at) {
            return 0;
        }
        let cells = self.rows[at].cells.iter().enumerate();
        let is_above_figures = |(place, cell): &(usize, &GridCell)| {
            // One such as 007 or 110* is an odd cell, and no name.
            let is_odd =
                cell.text.starts_with(|first: char| first.is_ascii_digit()) && !cell.is_figure();
            !cell.is_missing() && !is_odd && self.is_mostly(at, *place, GridCell::is_figure)
        };
        cells.filter(is_above_figures).count()
    }

    /// Whether a cell of the row comes again in its column, as no name does.
    fn recurs_below(&self, at: usize) -> bool {
        let mut cells = self.rows[at].cells.iter().enumerate();
        cells.any(|(place, cell)| self.cells_below(at, place).any(|below| below == cell))
    }

    fn is_mostly(&self, at: usize, place: usize, is_it: impl Fn(&GridCell) -> bool) -> bool {
        let (such, others): (Vec<_>, Vec<_>) =
            self.cells_below(at, place).partition(|own| is_it(own));
        such.len() > others.len()
    }

    fn cells_below(&self, at: usize, place: usize) -> impl Iterator<Item = &GridCell> {
        let rows = self.rows[at + 1..].iter();
        let rows = rows.filter(move |row| row.cells != self.rows[at].cells);
        let cells = rows.filter_map(move |row| row.cells.get(place));
        cells.filter(|cell| !cell.is_missing()).take(ROWS_BELOW)
    }

    /// The reading in which these rows are the header.
    fn reading(&self, places: RangeInclusive<usize>) -> Reading {
        let rows = &self.rows[places.clone()];
        let names = joined_names(self.grid, rows);
        let names = names
            .iter()
            .map(String::as_str)
            .filter(|name| !name.is_empty());
        let mut sample = format!("Columns: {}", sample_of(names));
        if let Some(next) = self.rows.get(places.end() + 1) {
            sample += &format!("\nFirst row: {}", next.sample());
        }
        let (label, lines) = match rows {
            [first, .., last] => ("lines", format!("{}-{}", first.line, last.line)),
            _ => ("line", rows[0].line.to_string()),
        };
        Reading::new(
            &format!("Names on {label} {lines}"),
            &format!("header={lines}"),
            sample,
        )
    }
}

/// Each column's name, from the top row down. An upper name holds for all the places that it is
/// merged over or, in a row with no merged cell, for the empty places to its right.
fn joined_names(grid: &Grid, rows: &[GridRow]) -> Vec<String> {
    let Some((lowest, upper)) = rows.split_last() else {
        return Vec::new();
    };
    let text_at = |row: &'_ GridRow, place: usize| -> String {
        row.cells
            .get(place)
            .map_or(String::new(), |cell| line(&cell.text, NAME_CHARS))
    };
    let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let mut parts = vec![Vec::new(); width];
    for row in upper {
        let merges = grid.merges_in(row);
        let mut name = String::new();
        for (place, parts) in parts.iter_mut().enumerate() {
            let own = text_at(row, place);
            let is_covered = match merges.is_empty() {
                true => !text_at(lowest, place).is_empty(),
                false => merges
                    .iter()
                    .any(|merge| merge.contains(&place) && *merge.start() < place),
            };
            if !own.is_empty() || !is_covered {
                name = own;
            }
            parts.push(name.clone());
        }
    }
    let join = |(place, mut parts): (usize, Vec<String>)| {
        parts.push(text_at(lowest, place));
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        line(&parts.join(" "), NAME_CHARS)
    };
    parts.into_iter().enumerate().map(join).collect()
}
