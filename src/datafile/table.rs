//! One sheet or one text file as a table: its header, its rows of data, and its columns' types.

use std::io::Write;

use anyhow::{Result, ensure};

use super::column::ColumnType;
use super::footer::{self, LeftOut};
use super::grid::{Grid, GridRow};
use super::header::Header;
use super::options::{FileOptions, TotalRows, scope_of};
use super::survey::{self, ColumnSurvey, Subject};
use super::totals::Totals;
use super::{ReadContext, merged, subtotals};
use crate::render::count;
use crate::sql::credential::names_credential;

/// A cell that a short row leaves out takes memory in the table, but no space in the file.
const MAX_ABSENT_CELLS: usize = 20_000_000;

pub struct FileTable {
    /// Present if the file has several sheets.
    pub sheet: Option<String>,
    pub columns: Vec<FileColumn>,
    /// A sentence on each thing that was left out, or was read in one of several ways.
    pub notes: Vec<String>,
    grid: Grid,
    header: Header,
    left_out: LeftOut,
    context: ReadContext,
}

pub struct FileColumn {
    pub name: String,
    /// Those of the table's notes that must go with any query on this column.
    pub caveats: Vec<String>,
    /// Whether it is text with digits, which a person would put in another order.
    pub sorts_as_words: bool,
    place: usize,
    kind: ColumnType,
}

impl FileTable {
    pub(super) fn new(
        mut grid: Grid,
        options: &FileOptions,
        context: &ReadContext,
    ) -> Result<Self> {
        let header = Header::find(&grid, options)?;
        merged::fill(&mut grid, header.last_line(), options)?;
        let mut table = Self {
            sheet: None,
            columns: Vec::new(),
            notes: Vec::from_iter(header.note()),
            grid,
            header,
            left_out: LeftOut::default(),
            context: context.clone(),
        };
        table.left_out = footer::find(table.rows(), table.header.width, options)?;
        table.notes.append(&mut table.left_out.notes);
        table.leave_out_subtotals(options)?;
        let mut surveys = table.survey(options)?;
        survey::share_conventions(&mut surveys);
        for (place, name) in table.header.names(|place| surveys[place].is_empty()) {
            // The table has no name yet, so the column is judged as in a table of users.
            let is_withheld = options.withholds_names || names_credential("users", &name);
            let by_number = format!("column {}", place + 1);
            let conclusion = surveys[place].conclude(&Subject {
                name: if is_withheld { &by_number } else { &name },
                scope: &scope_of(place),
                this_year: context.this_year,
            })?;
            table.notes.extend_from_slice(&conclusion.caveats);
            table.notes.extend(conclusion.notes);
            table.columns.push(FileColumn {
                name,
                caveats: conclusion.caveats,
                sorts_as_words: conclusion.sorts_as_words,
                place,
                kind: conclusion.kind,
            });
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
            self.context.stop_if_abandoned()?;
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

    fn leave_out_subtotals(&mut self, options: &FileOptions) -> Result<()> {
        let keeps_totals = options.totals.filter(|choice| *choice == TotalRows::Keep);
        let given = options.subtotals.or(keeps_totals);
        if given == Some(TotalRows::Keep) {
            return Ok(());
        }
        let doubled_total = self.left_out.doubled_total;
        let least_groups = if doubled_total.is_some() { 1 } else { 2 };
        let found = subtotals::find(self.rows(), self.header.width, least_groups);
        let Some(&last_line) = found.lines.last() else {
            ensure!(
                doubled_total.is_none(),
                "the rows above line {} come to twice its total, so they hold subtotals that \
                 cannot be found; remove those, or say subtotals=keep",
                doubled_total.unwrap_or_default()
            );
            return Ok(());
        };
        ensure!(
            !found.is_partial,
            "rows such as line {last_line} add up others, and the table is too long to find them \
             all; remove them, or say subtotals=keep"
        );
        let mut totals = Totals::default();
        let mut last_row_line = 0;
        for row in self.rows() {
            last_row_line = row.line;
            if found.lines.contains(&row.line) {
                totals.add(&row);
            }
        }
        // Whoever has said where the data ends has answered for its last row.
        if options.footer.is_some() && totals.lines == [last_row_line] {
            return Ok(());
        }
        let cause = "adds up the rows beside it, so it may be a subtotal";
        let choice = totals.choose(given, "subtotals", cause)?;
        self.notes.extend(totals.note(choice, "adding up others"));
        self.left_out.total_lines.extend(totals.lines);
        self.left_out.total_lines.sort_unstable();
        Ok(())
    }

    /// Shows every cell to its column's survey.
    fn survey(&mut self, options: &FileOptions) -> Result<Vec<ColumnSurvey>> {
        let survey_of = |place| ColumnSurvey::new(options.within(&scope_of(place)));
        let mut surveys = Vec::from_iter((0..self.header.width).map(survey_of));
        let mut short_lines = Vec::new();
        let mut absent_cells = 0;
        for row in self.rows() {
            self.context.stop_if_abandoned()?;
            self.header.require_room_for(&row)?;
            let absent = self.header.cells_absent_from(&row);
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
            self.notes.push(format!(
                "Too few cells: {rows}, from line {first} on. The last columns are empty there."
            ));
        }
        Ok(surveys)
    }

    fn rows(&self) -> impl Iterator<Item = GridRow> {
        let header_line = self.header.last_line();
        let below = self
            .grid
            .rows()
            .skip_while(move |row| row.line <= header_line);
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
