//! A file's rows and cells, before anything is known of its header or its types.

use std::io::Read;
use std::ops::RangeInclusive;

use regex::regex;

use super::MAX_COLUMNS;
use super::date::CellDate;
use super::merged::MergedNumber;
use super::number::WrittenNumber;
use super::options::{DecimalMark, MARKS, TimeUnit};
use super::time::CellTime;
use crate::render::line;

/// The longest row of a text file. Its cells may take ten times as much.
pub const MAX_ROW_BYTES: usize = 4 << 20;

/// Rows that can be iterated several times.
pub enum Grid {
    /// The text is split anew on each pass, since its cells would take many times its size.
    Text { text: String, delimiter: u8 },
    Sheet {
        rows: Vec<GridRow>,
        merges: Vec<Merge>,
        merged_numbers: Vec<MergedNumber>,
    },
}

/// A cell that is merged over several columns.
pub struct Merge {
    pub line: u64,
    pub places: RangeInclusive<usize>,
}

/// A row that is not empty.
#[derive(Clone)]
pub struct GridRow {
    /// The row's line number, as an editor or a spreadsheet counts it.
    pub line: u64,
    /// Whether an empty row comes just before this one.
    pub follows_a_gap: bool,
    pub cells: Vec<GridCell>,
}

/// One cell, with no space at either end.
#[derive(Clone, Default, PartialEq)]
pub struct GridCell {
    pub text: String,
    pub stored_as: Storage,
}

/// What a workbook knows of a cell, beyond its text.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Storage {
    #[default]
    Text,
    /// A point in it is surely a decimal point.
    Number,
    /// It is surely no time of day.
    Duration,
}

impl Grid {
    pub fn rows(&self) -> Box<dyn Iterator<Item = GridRow> + '_> {
        match self {
            Self::Text { text, delimiter } => Box::new(split_rows(text, *delimiter)),
            Self::Sheet { rows, .. } => Box::new(rows.iter().cloned()),
        }
    }

    /// The places that each merged cell of a row covers.
    pub fn merges_in(&self, row: &GridRow) -> Vec<RangeInclusive<usize>> {
        let Self::Sheet { merges, .. } = self else {
            return Vec::new();
        };
        let own = merges.iter().filter(|merge| merge.line == row.line);
        own.map(|merge| merge.places.clone()).collect()
    }
}

impl GridRow {
    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &GridCell> {
        self.cells.iter().filter(|cell| !cell.text.is_empty())
    }

    /// Whether it has the form of `Made by:, Accounts`.
    pub fn is_label_and_value(&self) -> bool {
        let labels = self.filled().map(|cell| cell.text.ends_with(':'));
        Vec::from_iter(labels.take(3)) == [true, false]
    }

    /// Its first cells, as an example for a person.
    pub fn sample(&self) -> String {
        sample_of(self.filled().map(|cell| cell.text.as_str()))
    }
}

impl GridCell {
    /// A cell whose meaning rests on its text alone.
    pub fn of_text(text: &str) -> Self {
        Self {
            text: text.trim().to_owned(),
            stored_as: Storage::Text,
        }
    }

    /// The cell's number, if it is one when `mark` is the file's decimal mark.
    pub fn number(&self, mark: DecimalMark) -> Option<WrittenNumber> {
        match self.stored_as {
            Storage::Number => WrittenNumber::read(&self.text, DecimalMark::Point),
            Storage::Text | Storage::Duration => WrittenNumber::read(&self.text, mark),
        }
    }

    /// Whether the cell is a number under either decimal mark.
    pub fn is_numeric(&self) -> bool {
        MARKS.into_iter().any(|mark| self.number(mark).is_some())
    }

    /// What the cell adds to a sum under each of [`MARKS`], if it is a number or a duration.
    pub fn amounts(&self) -> [Option<f64>; 2] {
        if let Some(time) = CellTime::read(&self.text) {
            return [Some(time.microseconds(TimeUnit::Hours) as f64); 2];
        }
        MARKS.map(|mark| self.number(mark)?.plain.parse().ok())
    }

    pub fn is_amount(&self) -> bool {
        self.is_numeric() || CellTime::read(&self.text).is_some()
    }

    pub fn is_date(&self) -> bool {
        CellDate::read(&self.text).is_some()
    }

    /// Whether the cell is a number, a date or a time.
    pub fn is_figure(&self) -> bool {
        self.is_amount() || self.is_date()
    }

    /// Whether the cell is empty, is an error value, or holds a mark such as `n/a`.
    pub fn is_missing(&self) -> bool {
        // Accountants write a nil amount as a dash, beside the currency's sign.
        let mark = regex!(
            r"(?xi) ^ (?: \p{Sc}? \s* [-–—]{1,2} \s* \p{Sc}? | n/a | nan? | null | \\n )? $"
        );
        mark.is_match(&self.text) || self.is_error()
    }

    /// Whether the cell is what a spreadsheet shows for a formula that has failed, in any language.
    pub fn is_error(&self) -> bool {
        let error = regex!(
            r"(?x) ^ (?: \# [¡¿]? \p{Lu} [\p{Lu}_/.0]* [!?] | \# (?i: n/[abd] | nv | getting_data )
            | Err:[0-9]{3} ) $"
        );
        self.text.starts_with(['#', 'E']) && error.is_match(&self.text)
    }
}

/// The first of some texts on one short line.
pub fn sample_of<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    let texts = Vec::from_iter(texts.take(12).map(|text| line(text, 40)));
    line(&texts.join(" | "), 120)
}

/// The rows of a delimited text that are not empty, up to the last column that a table may have.
pub fn split_rows(text: &str, delimiter: u8) -> impl Iterator<Item = GridRow> {
    let mut next_line = 1;
    let mut last_end = 0;
    records(text, delimiter).filter_map(move |(record, written)| {
        let blank_lines = written.len() - written.trim_start_matches('\n').len();
        let line = next_line + blank_lines as u64;
        next_line += written.matches('\n').count() as u64;
        let cells = Vec::from_iter(record.iter().take(MAX_COLUMNS).map(GridCell::of_text));
        if cells.iter().all(|cell| cell.text.is_empty()) {
            return None;
        }
        let follows_a_gap = line > std::mem::replace(&mut last_end, next_line);
        Some(GridRow {
            line,
            follows_a_gap,
            cells,
        })
    })
}

/// Each record, with its text and that of any blank lines before it. One that is too long
/// is cut a little past the limit, and is the last.
pub fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (csv::StringRecord, &str)> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .flexible(true)
        .from_reader(text.as_bytes().take(0));
    // With headers given, the first record is read like any other, and no copies of it are kept.
    reader.set_byte_headers(csv::ByteRecord::new());
    let mut start = 0;
    std::iter::from_fn(move || {
        let read_ahead = text.len() - reader.get_ref().get_ref().len();
        let stop = text.ceil_char_boundary(start + MAX_ROW_BYTES + 1);
        reader.get_mut().set_limit((stop - read_ahead) as u64);
        let mut record = csv::StringRecord::new();
        let has_record = reader
            .read_record(&mut record)
            .expect("text in memory can be read");
        let end = reader.position().byte() as usize;
        let is_cut = end - start > MAX_ROW_BYTES;
        (has_record || is_cut).then(|| (record, &text[std::mem::replace(&mut start, end)..end]))
    })
}
