//! Reads a CSV file or a workbook, as people save them, into tables with typed columns.
//!
//! Invariant: nothing is guessed in silence. What could be read in two ways is an [`Ambiguity`], and
//! each row that is left out is reported. No message or note quotes a value, as it may be read before
//! any approval. No I/O.

mod ambiguity;
mod column;
mod date;
mod delimited;
mod excel;
mod footer;
mod grid;
mod header;
mod label;
mod merged;
mod number;
mod options;
mod subtotals;
mod survey;
mod table;
mod time;
mod totals;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

pub use self::ambiguity::{Ambiguity, Reading, locate};
pub use self::options::FileOptions;
pub use self::table::{FileColumn, FileTable};
use crate::render::line;

const MAX_COLUMNS: usize = 2000;

/// What reading one file may cost, and when it is read.
#[derive(Clone)]
pub struct ReadContext {
    /// What a workbook may unpack to.
    pub bytes: u64,
    pub sheets: usize,
    /// It is asked at each row. The work stops once nobody waits for it, as after a timeout.
    pub is_abandoned: Arc<dyn Fn() -> bool + Send + Sync>,
    pub this_year: i16,
}

impl ReadContext {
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

/// The sheets of a workbook, as far as they could be read.
pub struct Workbook {
    /// There is at least one.
    pub tables: Vec<FileTable>,
    /// Why each of the other sheets cannot be read.
    pub left_out: Vec<anyhow::Error>,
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
/// Names what is wrong. The error is an [`Ambiguity`] if a setting would decide it.
pub fn read_delimited(
    bytes: &[u8],
    options: &FileOptions,
    context: &ReadContext,
) -> Result<FileTable> {
    FileTable::new(delimited::grid(bytes, options)?, options, context)
}

/// Reads a table from each visible sheet that is not empty, and leaves out those that it cannot.
///
/// # Errors
/// Fails as [`read_delimited`] does if no sheet can be read, and on a workbook that is damaged or
/// too large.
pub fn read_workbook(
    bytes: &[u8],
    options: &FileOptions,
    context: &ReadContext,
) -> Result<Workbook> {
    let sheets = excel::sheets(bytes, context)?;
    ensure!(
        !sheets.is_empty(),
        "it has no visible sheet that holds anything"
    );
    ensure!(
        sheets.len() <= context.sheets || options.sheet.is_some(),
        "it has more than the limit of {} sheets; sheet=1 reads the first alone",
        context.sheets
    );
    let has_several = sheets.len() > 1;
    let mut tables = Vec::new();
    let mut faults = Vec::new();
    for (number, excel::Sheet { name, grid }) in (1..).zip(sheets) {
        if options.sheet.is_some_and(|chosen| chosen != number) {
            continue;
        }
        let scope = format!("sheet{number}");
        match grid.and_then(|grid| FileTable::new(grid, &options.within(&scope), context)) {
            Ok(mut table) => {
                table.sheet = has_several.then_some(name);
                tables.push(table);
            }
            Err(error) => {
                context.stop_if_abandoned()?;
                let sheet = match options.withholds_names {
                    true => format!("sheet {number}"),
                    false => format!("the sheet {}", line(&name, 100)),
                };
                let scope = has_several.then_some(scope.as_str());
                faults.push(locate(error, &format!("in {sheet}"), scope));
            }
        }
    }
    if tables.is_empty() {
        ensure!(
            !faults.is_empty(),
            "it has no sheet of that number; the first is sheet=1"
        );
        let answerable = faults.iter().position(|fault| fault.is::<Ambiguity>());
        return Err(faults.swap_remove(answerable.unwrap_or(0)));
    }
    Ok(Workbook {
        tables,
        left_out: faults,
    })
}
