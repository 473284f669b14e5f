//! Finds the row that names a table's columns, below any title.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use regex::regex;

use super::grid::{Grid, GridCell, GridRow};
use super::options::FileOptions;
use crate::render::line;

/// How many rows are looked at.
const SAMPLE_ROWS: usize = 200;
const NAME_CHARS: usize = 120;

/// The names of a table's columns, and where they stand.
pub struct Header {
    /// Zero if the file has no header.
    pub line: u64,
    pub width: usize,
    cells: Vec<GridCell>,
    has_title: bool,
}

impl Header {
    /// The row that the options name, or else the first that is about as full as the others.
    ///
    /// # Errors
    /// Fails when that row looks like data.
    pub fn find(grid: &Grid, options: &FileOptions) -> Result<Self> {
        let sample = Vec::from_iter(grid.rows().take(SAMPLE_ROWS));
        let first = sample.first().context("it is empty")?;
        let row = match options.header {
            Some(0) => {
                let width = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
                return Ok(Self {
                    line: 0,
                    width,
                    cells: Vec::new(),
                    has_title: false,
                });
            }
            Some(line) => {
                let row = grid.rows().find(|row| row.line == line);
                row.with_context(|| format!("line {line}, which header names, is empty"))?
            }
            None => likeliest(&sample)?.clone(),
        };
        Ok(Self {
            line: row.line,
            width: row.cells.len(),
            has_title: row.line > first.line,
            cells: row.cells,
        })
    }

    /// A note for the reader, if lines above the header are left out.
    pub fn note(&self) -> Option<String> {
        let note = format!(
            "The columns are named on line {}, and what is above is left out.",
            self.line
        );
        self.has_title.then_some(note)
    }

    /// Exports that have been joined end to end, or printed in pages, repeat their header.
    pub fn is_repeated_by(&self, row: &GridRow) -> bool {
        self.width > 1 && row.cells == self.cells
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
        let last_named = self.cells.iter().rposition(|cell| !cell.text.is_empty());
        let width = last_named.map_or(self.width, |place| place + 1);
        width.saturating_sub(row.cells.len())
    }

    /// Each column's position and name. A column that has neither a name nor a value is left out.
    pub fn names(&self, is_empty: impl Fn(usize) -> bool) -> Vec<(usize, String)> {
        let mut names = Vec::new();
        let mut taken = HashSet::new();
        for place in 0..self.width {
            let written = self
                .cells
                .get(place)
                .map(|cell| line(&cell.text, NAME_CHARS));
            let stem = match written.filter(|name| !name.is_empty()) {
                Some(name) => name,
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

fn likeliest(sample: &[GridRow]) -> Result<&GridRow> {
    let mut counts = Vec::from_iter(sample.iter().map(|row| row.filled().count()));
    counts.sort_unstable();
    // Take the second fullest row as usual, so that one row with shifted cells does not set the
    // width.
    let usual = counts[counts.len() - if counts.len() > 2 { 2 } else { 1 }]
        .max(counts[counts.len() - 1].min(2));
    let is_full = |row: &GridRow| {
        // A column of row labels often has no name.
        let lacks_corner = row.cells[0].text.is_empty() && row.cells.len() <= usual;
        (row.filled().count() + usize::from(lacks_corner)) * 4 >= usual * 3
    };
    let full = Vec::from_iter((0..sample.len()).filter(|&at| is_full(&sample[at])));
    let has_figures = |row: &GridRow| row.filled().any(|cell| cell.is_numeric() || cell.is_date());
    let names_columns = |at: usize| !is_like_data(&sample[at], &sample[at + 1..]);
    // A block of remarks on the export can be as wide as the table, but a gap sets it apart.
    let follows_remarks = |&&at: &&usize| {
        let is_over_figures = sample.get(at + 1).is_some_and(has_figures);
        let remarks = &sample[..at];
        let is_labelled =
            |row: &GridRow| row.filled().count() <= 2 && row.cells[0].text.ends_with(':');
        let are_remarks =
            remarks.len() == 1 || remarks.iter().all(|row| !is_full(row) || is_labelled(row));
        sample[at].follows_a_gap
            && !has_figures(&sample[at])
            && is_over_figures
            && are_remarks
            && (usual == 1 || remarks.iter().any(is_labelled))
    };
    let at = *full
        .iter()
        .find(follows_remarks)
        .or(full.first())
        .unwrap_or(&0);
    if !names_columns(at) {
        bail!(
            "line {} looks like data, and not like the names of columns; give the line that has \
             those, as in header=1, or header=0 if none does",
            sample[at].line
        );
    }
    Ok(&sample[at])
}

/// Whether a row looks like data and not like a header. Years and dates can name columns, unless
/// most cells under them are of the same kind.
fn is_like_data(row: &GridRow, below: &[GridRow]) -> bool {
    let is_year = |cell: &GridCell| regex!(r"^(?:19|20)[0-9]{2}$").is_match(&cell.text);
    row.cells.iter().enumerate().any(|(place, cell)| {
        let under = below.iter().filter_map(|row| row.cells.get(place));
        let under = Vec::from_iter(under.filter(|own| !own.is_missing()));
        let mostly = |is_it: &dyn Fn(&GridCell) -> bool| {
            under.iter().filter(|own| is_it(own)).count() * 2 > under.len()
        };
        if is_year(cell) {
            mostly(&is_year)
        } else if cell.is_date() {
            mostly(&GridCell::is_date)
        } else {
            cell.is_numeric()
        }
    })
}
