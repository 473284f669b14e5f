//! Numbers in cells that are merged over several rows. A year counts for each, and a fee only once.

use std::ops::Range;

use super::ambiguity::{Ambiguity, Reading};
use super::grid::Grid;
use super::options::{FileOptions, MergedNumbers, scope_of};

pub struct MergedNumber {
    /// The places of its rows among the sheet's. The number is in the first.
    pub rows: Range<usize>,
    pub place: usize,
}

/// Copies each such number below the header into its other rows, where the options say so.
///
/// # Errors
/// Asks about a column for which they say nothing.
pub fn fill(grid: &mut Grid, header_line: u64, options: &FileOptions) -> Result<(), Ambiguity> {
    let Grid::Sheet {
        rows,
        merged_numbers,
        ..
    } = grid
    else {
        return Ok(());
    };
    for number in merged_numbers {
        let merged = &mut rows[number.rows.clone()];
        let line = merged[0].line;
        if line <= header_line {
            continue;
        }
        let cell = merged[0].cells[number.place].clone();
        let scope = scope_of(number.place);
        match options.within(&scope).merged {
            Some(MergedNumbers::Once) => {}
            Some(MergedNumbers::Each) => {
                for row in merged {
                    row.cells[number.place] = cell.clone();
                }
            }
            None => return Err(question_on(&cell.text, line).within(&scope)),
        }
    }
    Ok(())
}

fn question_on(text: &str, line: u64) -> Ambiguity {
    let readings = [
        Reading::new(
            "In each row",
            "merged=each",
            format!("Each row has {text}, as suits a year or an id"),
        ),
        Reading::new(
            "Only once",
            "merged=once",
            format!("Only the first row has {text}, as suits an amount"),
        ),
    ];
    let cause = format!("a number on line {line} is merged over several rows");
    Ambiguity::new(cause, readings)
}
