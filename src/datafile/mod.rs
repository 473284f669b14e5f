//! Reads a CSV file or a workbook, as people save them, into tables with typed columns.
//!
//! Invariant: nothing is guessed in silence. What could be read in two ways is refused, with the
//! setting that decides it, and each row that is left out is reported. No message quotes a value,
//! as it may be read before any approval. No I/O.

mod column;
mod date;
mod delimited;
mod excel;
mod footer;
mod grid;
mod header;
mod label;
mod number;
mod options;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use self::column::{ColumnSurvey, ColumnType};
use self::footer::LeftOut;
use self::grid::{Grid, GridRow};
use self::header::Header;
pub use self::options::FileOptions;
use crate::render::count;
use crate::sql::credential::names_credential;

const MAX_COLUMNS: usize = 2000;
/// A cell that a short row leaves out takes memory in the table, but no space in the file.
const MAX_ABSENT_CELLS: usize = 20_000_000;

/// What reading one file may cost.
#[derive(Clone)]
pub struct ReadLimits {
    /// What a workbook may unpack to.
    pub bytes: u64,
    pub sheets: usize,
    /// It is asked at each row. The work stops once nobody waits for it, as after a timeout.
    pub is_abandoned: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl ReadLimits {
    fn stop_if_abandoned(&self) -> Result<()> {
        ensure!(!(self.is_abandoned)(), "the reading was stopped");
        Ok(())
    }
}

/// The kinds of file that can be a database's tables.
#[derive(Clone, Copy, PartialEq)]
pub enum FileFormat {
    Delimited,
    Excel,
    Parquet,
}

/// One sheet, or one text file, with its layout and its column types worked out.
pub struct FileTable {
    /// Present if the file has several sheets.
    pub sheet: Option<String>,
    pub columns: Vec<FileColumn>,
    /// A sentence on each thing that was left out, or was read in one of several ways.
    pub notes: Vec<String>,
    grid: Grid,
    header: Header,
    left_out: LeftOut,
    limits: ReadLimits,
}

pub struct FileColumn {
    pub name: String,
    place: usize,
    kind: ColumnType,
}

impl FileFormat {
    /// Goes by the file's extension. Returns `None` if that is not a data file's.
    ///
    /// # Errors
    /// Says how to save a spreadsheet whose format is not read.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        Ok(match ending.to_lowercase().as_str() {
            "csv" | "tsv" | "tab" => Some(Self::Delimited),
            "xlsx" | "xlsm" => Some(Self::Excel),
            "parquet" | "pq" => Some(Self::Parquet),
            old @ ("xls" | "xlsb" | "ods" | "numbers") => {
                bail!(".{old} files are not read; save it as .xlsx or .csv")
            }
            _ => None,
        })
    }
}

/// Reads a CSV or similar file as one table.
///
/// # Errors
/// Names what is wrong or ambiguous, and the setting that would decide it.
pub fn read_delimited(
    bytes: &[u8],
    options: &FileOptions,
    limits: &ReadLimits,
) -> Result<FileTable> {
    FileTable::new(delimited::grid(bytes, options)?, options, limits)
}

/// A table for each visible sheet that is not empty.
///
/// # Errors
/// Fails as [`read_delimited`] does, and on a workbook that is damaged or too large.
pub fn read_workbook(
    bytes: &[u8],
    options: &FileOptions,
    limits: &ReadLimits,
) -> Result<Vec<FileTable>> {
    let sheets = excel::sheets(bytes, limits)?;
    ensure!(
        !sheets.is_empty(),
        "it has no visible sheet that holds anything"
    );
    ensure!(
        sheets.len() <= limits.sheets || options.sheet.is_some(),
        "it has more than the limit of {} sheets; sheet=1 reads the first alone",
        limits.sheets
    );
    let has_several = sheets.len() > 1;
    let mut tables = Vec::new();
    for (number, (name, grid)) in (1..).zip(sheets) {
        if options.sheet.is_some_and(|chosen| chosen != number) {
            continue;
        }
        let place = || match has_several {
            _ if options.withholds_names => format!("in sheet {number}"),
            true => format!("in the sheet {name} (sheet={number} reads it alone)"),
            false => format!("in the sheet {name}"),
        };
        let table = FileTable::new(grid, options, limits).with_context(place)?;
        let sheet = has_several.then_some(name);
        tables.push(FileTable { sheet, ..table });
    }
    ensure!(
        !tables.is_empty(),
        "it has no sheet of that number; the first is sheet=1"
    );
    Ok(tables)
}

impl FileTable {
    fn new(grid: Grid, options: &FileOptions, limits: &ReadLimits) -> Result<Self> {
        let header = Header::find(&grid, options)?;
        let mut table = Self {
            sheet: None,
            columns: Vec::new(),
            notes: Vec::from_iter(header.note()),
            grid,
            header,
            left_out: LeftOut::default(),
            limits: limits.clone(),
        };
        table.left_out = footer::find(table.rows(), table.header.width, options)?;
        table.notes.append(&mut table.left_out.notes);
        let mut short_lines = Vec::new();
        let mut absent_cells = 0;
        let mut surveys = vec![ColumnSurvey::default(); table.header.width];
        for row in table.rows() {
            limits.stop_if_abandoned()?;
            table.header.require_room_for(&row)?;
            let absent = table.header.cells_absent_from(&row);
            short_lines.extend((absent > 0).then_some(row.line));
            absent_cells += absent;
            ensure!(
                absent_cells <= MAX_ABSENT_CELLS,
                "its rows have far fewer cells than its header has names"
            );
            for (survey, cell) in surveys.iter_mut().zip(&row.cells) {
                survey.add(cell, row.line);
            }
        }
        if let Some(first) = short_lines.first() {
            let rows = count(short_lines.len() as u64, "row");
            table.notes.push(format!(
                "Too few cells: {rows}, from line {first} on. The last columns are empty there."
            ));
        }
        let options = column::infer_options(options, &surveys);
        for (place, name) in table.header.names(|place| surveys[place].is_empty()) {
            // The table has no name yet, so the column is judged as in a table of users.
            let is_withheld = options.withholds_names || names_credential("users", &name);
            let label = if is_withheld {
                format!("column {}", place + 1)
            } else {
                name.clone()
            };
            let (kind, note) = surveys[place].conclude(&label, &options)?;
            table.notes.extend(note);
            table.columns.push(FileColumn { name, place, kind });
        }
        Ok(table)
    }

    /// Writes the rows as CSV with no header, and each value as SQL spells it. NULL is an empty
    /// field.
    ///
    /// # Errors
    /// Fails when writing to `out` fails.
    pub fn write_rows(&self, out: impl Write) -> Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        for row in self.rows() {
            self.limits.stop_if_abandoned()?;
            for column in &self.columns {
                let cell = row.cells.get(column.place);
                let value = cell.map(|cell| column.kind.spell(cell));
                writer
                    .write_field(value.unwrap_or_default())
                    .map_err(into_io)?;
            }
            writer.write_record(None::<&[u8]>).map_err(into_io)?;
        }
        Ok(writer.flush()?)
    }

    fn rows(&self) -> impl Iterator<Item = GridRow> {
        let below = self
            .grid
            .rows()
            .skip_while(|row| row.line <= self.header.line);
        let total_lines = &self.left_out.total_lines;
        let rows = below.take_while(|row| Some(row.line) != self.left_out.footer_line);
        let rows = rows.filter(|row| total_lines.binary_search(&row.line).is_err());
        rows.filter(|row| !self.header.is_repeated_by(row))
    }
}

impl FileColumn {
    /// The column's type, as DuckDB spells it.
    pub fn sql_type(&self) -> String {
        self.kind.to_string()
    }
}

/// The library's own error hides that of the system, by which a full disk is told.
fn into_io(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => std::io::Error::other(format!("{other:?}")),
    }
}
