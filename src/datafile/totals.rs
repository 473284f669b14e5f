//! Rows that may be totals of other rows, and the question whether they are.

use super::ambiguity::{Ambiguity, Reading};
use super::grid::GridRow;
use super::options::TotalRows;
use crate::render::count;

/// How many rows a question shows.
const SAMPLE_ROWS: usize = 3;

#[derive(Default)]
pub struct Totals {
    /// In order.
    pub lines: Vec<u64>,
    first_rows: Vec<GridRow>,
}

impl Totals {
    pub fn add(&mut self, row: &GridRow) {
        self.lines.push(row.line);
        if self.first_rows.len() < SAMPLE_ROWS {
            self.first_rows.push(row.clone());
        }
    }

    /// What becomes of the rows.
    ///
    /// # Errors
    /// Asks for the `setting`, if there are any rows and it is not `given`.
    pub fn choose(
        &self,
        given: Option<TotalRows>,
        setting: &str,
        cause: &str,
    ) -> Result<TotalRows, Ambiguity> {
        let (None, Some(first)) = (given, self.lines.first()) else {
            return Ok(given.unwrap_or(TotalRows::Keep));
        };
        let reading = |label, choice: TotalRows, fate| {
            let sample = sample(fate, &self.first_rows, self.lines.len());
            Reading::new(label, &format!("{setting}={choice}"), sample)
        };
        let readings = [
            reading("Leave totals out", TotalRows::Drop, "Left out"),
            reading("Keep as data", TotalRows::Keep, "Kept as data"),
        ];
        Err(Ambiguity::new(format!("line {first} {cause}"), readings))
    }

    /// A sentence on what has become of them, if there are any.
    pub fn note(&self, choice: TotalRows, description: &str) -> Option<String> {
        let first = self.lines.first()?;
        let rows = count(self.lines.len() as u64, "row");
        let fate = match choice {
            TotalRows::Drop => "Left out",
            TotalRows::Keep => "Kept",
        };
        Some(format!(
            "{fate}: {rows} {description}, from line {first} on."
        ))
    }
}

/// The first few of so many rows, a line each.
pub fn sample(fate: &str, first_rows: &[GridRow], all: usize) -> String {
    let shown = first_rows.iter().take(SAMPLE_ROWS);
    let mut lines = Vec::from_iter(shown.map(|row| format!("{fate}: {}", row.sample())));
    if all > lines.len() {
        lines.push(format!(
            "and {}",
            count((all - lines.len()) as u64, "more row")
        ));
    }
    lines.join("\n")
}

/// Whether two amounts differ by no more than floating point accounts for.
pub fn is_same(sum: f64, amount: f64) -> bool {
    (sum - amount).abs() <= sum.abs() * 1e-11
}

/// Whether an amount is within 0.1% of a sum. A total that was worked out before its rows were
/// rounded is off by a little.
pub fn is_near(sum: f64, amount: f64) -> bool {
    (sum - amount).abs() <= sum.abs() * 1e-3 + 1e-9
}
