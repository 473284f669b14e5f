//! The visible sheets of an Excel workbook.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use bigdecimal::BigDecimal;
use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use regex::regex;

use super::grid::{Grid, GridCell, GridRow, MAX_ROW_BYTES, Merge, Storage};
use super::merged::MergedNumber;
use super::{MAX_COLUMNS, ReadContext, time};
use crate::render;
use crate::sql::column_letters::letters_of;

const DAMAGED: &str =
    "it is not a workbook that can be opened; save it again as .xlsx, with no password";
/// From here on, a float cannot tell one whole number from the next.
const LEAST_INEXACT: f64 = (1_u64 << 53) as f64;
/// The day after 31 December 9999, as Excel counts days.
const END_OF_DATES: f64 = 2_958_466.0;

pub struct Sheet {
    pub name: String,
    /// Its rows, or why this one sheet cannot be read.
    pub grid: Result<Grid>,
}

struct Workbook<'a> {
    sheets: Xlsx<Cursor<&'a [u8]>>,
    long_numbers: LongNumbers<'a>,
    context: &'a ReadContext,
    used_bytes: u64,
}

/// The digits of the whole numbers that are too long for the floats which the library gives.
struct LongNumbers<'a> {
    archive: &'a [u8],
    /// By a cell's reference and its float. It is read when it is first needed. A cell has none if
    /// two sheets have different numbers there.
    digits: Option<HashMap<(String, u64), Option<String>>>,
}

/// Each sheet that is not empty. Neither the archive nor its cells may come to more than the limit.
pub fn sheets(bytes: &[u8], context: &ReadContext) -> Result<Vec<Sheet>> {
    let size = unpacked_size(bytes, context.bytes).context(DAMAGED)?;
    ensure!(size <= context.bytes, too_large(context));
    let mut workbook = Workbook {
        sheets: Xlsx::new(Cursor::new(bytes)).context(DAMAGED)?,
        long_numbers: LongNumbers {
            archive: bytes,
            digits: None,
        },
        context,
        used_bytes: 0,
    };
    let mut listed = workbook.sheets.sheets_metadata().to_vec();
    listed.retain(|sheet| {
        sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet
    });
    let mut sheets = Vec::new();
    for name in listed.into_iter().map(|sheet| sheet.name) {
        context.stop_if_abandoned()?;
        let grid = match workbook.rows(&name)? {
            Ok(rows) if rows.is_empty() => continue,
            Ok(rows) => Ok(workbook.grid(&name, rows)?),
            Err(fault) => Err(fault),
        };
        sheets.push(Sheet { name, grid });
    }
    Ok(sheets)
}

impl Workbook<'_> {
    /// The outer error is the whole workbook's, and the inner one this sheet's.
    fn rows(&mut self, sheet: &str) -> Result<Result<Vec<GridRow>>> {
        let mut reader = self.sheets.worksheet_cells_reader(sheet).context(DAMAGED)?;
        let mut rows: Vec<GridRow> = Vec::new();
        let mut row_bytes = 0;
        while let Some(found) = reader.next_cell_with_formula().context(DAMAGED)? {
            let (row, place) = found.pos;
            let line = u64::from(row) + 1;
            let place = place as usize;
            if found.formula.is_some() && found.value == DataRef::Empty {
                return Ok(Err(anyhow!(
                    "a formula in row {line} was saved with no value; open the file in a \
                     spreadsheet program, and save it again"
                )));
            }
            let mut cell = cell_of(&found.value);
            if cell.text.is_empty() {
                continue;
            }
            if place >= MAX_COLUMNS {
                return Ok(Err(anyhow!("it has more than {MAX_COLUMNS} columns")));
            }
            if let DataRef::Float(number) = found.value
                && number.abs() >= LEAST_INEXACT
            {
                match self.long_numbers.at(line, place, number)? {
                    Some(Some(digits)) => cell.text = digits,
                    Some(None) => {
                        return Ok(Err(anyhow!(
                            "a number in row {line} has too many digits; format its column as text"
                        )));
                    }
                    None => {}
                }
            }
            let last_line = rows.last().map_or(0, |last| last.line);
            ensure!(line >= last_line, DAMAGED);
            if line > last_line {
                self.context.stop_if_abandoned()?;
                row_bytes = 0;
                rows.push(GridRow {
                    line,
                    follows_a_gap: line > last_line + 1,
                    cells: Vec::new(),
                });
            }
            row_bytes += cell.text.len();
            if row_bytes > MAX_ROW_BYTES {
                let limit = MAX_ROW_BYTES >> 20;
                return Ok(Err(anyhow!(
                    "row {line} is longer than the limit of {limit} MiB"
                )));
            }
            let cells = &mut rows.last_mut().context(DAMAGED)?.cells;
            let added = (place + 1).saturating_sub(cells.len());
            // Many cells can share one long string, which the archive holds only once.
            self.used_bytes += (cell.text.len() + added * size_of::<GridCell>()) as u64;
            ensure!(
                self.used_bytes <= self.context.bytes,
                too_large(self.context)
            );
            cells.resize(cells.len() + added, GridCell::default());
            cells[place] = cell;
        }
        Ok(Ok(rows))
    }

    /// Makes the rows equally long, and applies the sheet's merged cells.
    fn grid(&mut self, sheet: &str, mut rows: Vec<GridRow>) -> Result<Grid> {
        let max_bytes = self.context.bytes;
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let absent: usize = rows.iter().map(|row| width - row.cells.len()).sum();
        self.used_bytes += (absent * size_of::<GridCell>()) as u64;
        ensure!(self.used_bytes <= max_bytes, too_large(self.context));
        for row in &mut rows {
            row.cells.resize(width, GridCell::default());
        }
        let mut merges = Vec::new();
        let mut merged_numbers = Vec::new();
        for range in self
            .sheets
            .merge_cells_by_sheet_name(sheet)
            .context(DAMAGED)?
        {
            let place = range.start.1 as usize;
            if let Some((covered, cell)) = merged_down(&rows, &range) {
                self.used_bytes += ((cell.text.len() + 1) * covered.len()) as u64;
                ensure!(self.used_bytes <= max_bytes, too_large(self.context));
                match cell.stored_as {
                    Storage::Number | Storage::Duration => merged_numbers.push(MergedNumber {
                        rows: covered,
                        place,
                    }),
                    Storage::Text => {
                        for row in &mut rows[covered] {
                            row.cells[place] = cell.clone();
                        }
                    }
                }
            }
            if range.end.1 > range.start.1 {
                merges.push(Merge {
                    line: u64::from(range.start.0) + 1,
                    places: place..=range.end.1 as usize,
                });
            }
        }
        Ok(Grid::Sheet {
            rows,
            merges,
            merged_numbers,
        })
    }
}

impl LongNumbers<'_> {
    /// Gives `None` if the file does not spell the cell out in digits.
    fn at(&mut self, line: u64, place: usize, number: f64) -> Result<Option<Option<String>>> {
        let digits = match &mut self.digits {
            Some(digits) => digits,
            none => none.insert(Self::read(self.archive).context(DAMAGED)?),
        };
        let reference = format!("{}{line}", letters_of(place));
        Ok(digits.get(&(reference, number.to_bits())).cloned())
    }

    fn read(archive: &[u8]) -> Result<HashMap<(String, u64), Option<String>>> {
        let cell = regex!(r#"\br="([A-Z]+[0-9]+)"[^<>]*>\s*<(?:\w+:)?v>(-?[0-9]{16,38})<"#);
        let mut archive = zip::ZipArchive::new(Cursor::new(archive))?;
        let mut all = HashMap::new();
        for at in 0..archive.len() {
            let mut part = Vec::new();
            archive.by_index(at)?.read_to_end(&mut part)?;
            for found in cell.captures_iter(&String::from_utf8_lossy(&part)) {
                let (_, [reference, digits]) = found.extract();
                let key = (reference.to_owned(), digits.parse::<f64>()?.to_bits());
                let known = all.entry(key).or_insert(Some(digits.to_owned()));
                known.take_if(|known| known != digits);
            }
        }
        Ok(all)
    }
}

fn too_large(context: &ReadContext) -> String {
    let limit = render::bytes(context.bytes);
    format!("it unpacks to more than the limit of {limit}")
}

/// The places of the rows that a merged cell covers, if they are several, and that cell.
fn merged_down(rows: &[GridRow], range: &Dimensions) -> Option<(Range<usize>, GridCell)> {
    let [first_line, last_line] = [range.start.0, range.end.0].map(|row| u64::from(row) + 1);
    let start = rows.partition_point(|row| row.line < first_line);
    let end = rows.partition_point(|row| row.line <= last_line);
    let first = rows.get(start).filter(|row| row.line == first_line)?;
    let cell = first.cells.get(range.start.1 as usize)?;
    (end > start + 1 && !cell.text.is_empty()).then(|| (start..end, cell.clone()))
}

/// Unpacks the archive to measure it, since its declared sizes cannot be trusted. Counting stops
/// just past `max_bytes`.
fn unpacked_size(bytes: &[u8], max_bytes: u64) -> Result<u64> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let mut size = 0;
    for at in 0..archive.len() {
        let mut part = archive
            .by_index(at)?
            .take((max_bytes + 1).saturating_sub(size));
        size += std::io::copy(&mut part, &mut std::io::sink())?;
    }
    Ok(size)
}

fn cell_of(value: &DataRef<'_>) -> GridCell {
    // A text file's line ends are made the same.
    let text_cell = |text: &str| GridCell::of_text(&regex!("\r\n?").replace_all(text, "\n"));
    match value {
        DataRef::Int(number) => number_cell(*number as f64),
        DataRef::Float(number) => number_cell(*number),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text_cell(text)
        }
        DataRef::SharedString(text) => text_cell(text),
        DataRef::Bool(value) => GridCell::of_text(&value.to_string()),
        DataRef::DateTime(moment) => moment_cell(moment),
        DataRef::Error(error) => GridCell::of_text(&error.to_string()),
        DataRef::Empty => GridCell::default(),
    }
}

/// Excel shows 15 digits, and so hides what binary arithmetic has added to a sum of money. A whole
/// number may be an id, and keeps its sixteenth.
fn number_cell(number: f64) -> GridCell {
    let shown = || format!("{number:.14e}").parse::<BigDecimal>().ok();
    let is_exact = number.fract() == 0.0 && number.abs() < LEAST_INEXACT;
    let text = match is_exact {
        true => (number as i64).to_string(),
        false => match shown().map(|shown| shown.normalized()) {
            Some(shown) if shown.fractional_digit_count().abs() < 30 => shown.to_plain_string(),
            _ => format!("{number:.14e}"),
        },
    };
    GridCell {
        text,
        stored_as: Storage::Number,
    }
}

fn moment_cell(moment: &ExcelDateTime) -> GridCell {
    let days = moment.as_f64();
    // A number such as 20240115 in a cell that is formatted as a date.
    if days.abs() >= END_OF_DATES {
        return number_cell(days);
    }
    if moment.is_duration() || days < 1.0 {
        let milliseconds = (days * 86_400_000.0).round() as i64;
        return GridCell {
            text: time::spell(milliseconds * 1000),
            stored_as: if moment.is_duration() {
                Storage::Duration
            } else {
                Storage::Text
            },
        };
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    GridCell::of_text(&match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    })
}
