//! The visible sheets of an Excel workbook.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use bigdecimal::BigDecimal;
use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::grid::{Grid, GridCell, GridRow};
use super::{MAX_COLUMNS, ReadLimits};
use crate::render;

const DAMAGED: &str =
    "it is not a workbook that can be opened; save it again as .xlsx, with no password";

/// Each sheet's name and rows. Neither the archive nor its cells may come to more than the limit.
pub fn sheets(bytes: &[u8], limits: &ReadLimits) -> Result<Vec<(String, Grid)>> {
    let max_bytes = limits.bytes;
    let too_large = || {
        format!(
            "it unpacks to more than the limit of {}",
            render::bytes(max_bytes)
        )
    };
    ensure!(
        unpacked_size(bytes, max_bytes).context(DAMAGED)? <= max_bytes,
        too_large()
    );
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context(DAMAGED)?;
    let mut listed = workbook.sheets_metadata().to_vec();
    listed.retain(|sheet| {
        sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet
    });
    let mut sheets = Vec::new();
    let mut used_bytes = 0;
    for sheet in listed {
        limits.stop_if_abandoned()?;
        let mut reader = workbook
            .worksheet_cells_reader(&sheet.name)
            .context(DAMAGED)?;
        let mut rows: Vec<GridRow> = Vec::new();
        while let Some(found) = reader.next_cell_with_formula().context(DAMAGED)? {
            let (row, place) = found.pos;
            let line = u64::from(row) + 1;
            ensure!(
                found.formula.is_none() || found.value != DataRef::Empty,
                "a formula in row {line} of the sheet {} was saved with no value; open the file \
                 in a spreadsheet program, and save it again",
                sheet.name
            );
            let cell = cell_of(&found.value);
            if cell.text.is_empty() {
                continue;
            }
            let place = place as usize;
            ensure!(
                place < MAX_COLUMNS,
                "it has more than {MAX_COLUMNS} columns"
            );
            let last_line = rows.last().map_or(0, |last| last.line);
            ensure!(line >= last_line, DAMAGED);
            if line > last_line {
                limits.stop_if_abandoned()?;
                let follows_a_gap = line > last_line + 1;
                rows.push(GridRow {
                    line,
                    follows_a_gap,
                    cells: Vec::new(),
                });
            }
            let cells = &mut rows.last_mut().context(DAMAGED)?.cells;
            let added = (place + 1).saturating_sub(cells.len());
            // Many cells can share one long string, which the archive holds only once.
            used_bytes += (cell.text.len() + added * size_of::<GridCell>()) as u64;
            ensure!(used_bytes <= max_bytes, too_large());
            cells.resize(cells.len() + added, GridCell::default());
            cells[place] = cell;
        }
        // A sheet leaves out the empty cells at the end of a row.
        let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        used_bytes += rows
            .iter()
            .map(|row| (width - row.cells.len()) * size_of::<GridCell>())
            .sum::<usize>() as u64;
        ensure!(used_bytes <= max_bytes, too_large());
        for row in &mut rows {
            row.cells.resize(width, GridCell::default());
        }
        drop(reader);
        for range in workbook
            .merge_cells_by_sheet_name(&sheet.name)
            .context(DAMAGED)?
        {
            used_bytes +=
                fill_down(&mut rows, &range, max_bytes - used_bytes).with_context(too_large)?;
        }
        if width > 0 {
            sheets.push((sheet.name, Grid::Sheet(rows)));
        }
    }
    Ok(sheets)
}

/// Copies a label that is merged over several rows into each of them. A number stays in the first
/// row, so that it is counted once. Returns the bytes that this takes, or `None` if that is over
/// `max_bytes`.
fn fill_down(rows: &mut [GridRow], range: &Dimensions, max_bytes: u64) -> Option<u64> {
    let [first_line, last_line] = [range.start.0, range.end.0].map(|row| u64::from(row) + 1);
    let place = range.start.1 as usize;
    let start = rows.partition_point(|row| row.line < first_line);
    let end = rows.partition_point(|row| row.line <= last_line).max(start);
    let merged = &mut rows[start..end];
    let first = merged.first().filter(|row| row.line == first_line);
    let label = first
        .and_then(|row| row.cells.get(place))
        .filter(|cell| !cell.is_number);
    let Some(label) = label.cloned() else {
        return Some(0);
    };
    let bytes = ((label.text.len() + 1) * merged.len()) as u64;
    if bytes > max_bytes {
        return None;
    }
    for row in merged {
        row.cells[place] = label.clone();
    }
    Some(bytes)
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
    match value {
        DataRef::Int(number) => number_cell(*number as f64),
        DataRef::Float(number) => number_cell(*number),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            GridCell::of_text(text)
        }
        DataRef::SharedString(text) => GridCell::of_text(text),
        DataRef::Bool(value) => GridCell::of_text(&value.to_string()),
        DataRef::DateTime(moment) => GridCell::of_text(&moment_text(moment)),
        DataRef::Error(error) => GridCell::of_text(&error.to_string()),
        DataRef::Empty => GridCell::default(),
    }
}

/// Excel shows 15 digits, and so hides what binary arithmetic has added to a sum of money.
fn number_cell(number: f64) -> GridCell {
    let shown = format!("{number:.14e}").parse::<BigDecimal>();
    GridCell {
        text: shown.map_or(number.to_string(), |shown| {
            shown.normalized().to_plain_string()
        }),
        is_number: true,
    }
}

fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let seconds = (moment.as_f64() * 86_400.0).round() as i64;
        let sign = if seconds < 0 { "-" } else { "" };
        let seconds = seconds.abs();
        return format!(
            "{sign}{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => date,
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}
