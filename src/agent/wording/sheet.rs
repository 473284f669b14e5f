//! As much of a result as a wording can refer to: some of its rows, and sums over all of them.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use jiff::civil::DateTime;
use regex::regex;
use serde_json::json;

use super::Flaw;
use super::gaps::{self, Gap, Gaps};
use super::reference::CellPlace;
use crate::calendar::MONTH_NAMES;
use crate::render::{ColumnReading, ColumnRole, count, decimal, read_columns, shorten};
use crate::sql::catalog::in_words;
use crate::sql::column_letters::letters_of;
use crate::sql::guard::Facts;
use crate::sql::result_shape::{Derivation, Unit};
use crate::sql::rows::{Kind, Rows};
use crate::system::telemetry::data;

/// One in so many of the rows that the model sees are the last ones, which show where a series ends.
const LAST_ROWS_DIVISOR: usize = 5;
/// How long those rows may be on average.
const ROW_CHARS: usize = 160;
/// For how many columns the highest and the lowest value are listed.
const MAX_RANGES: usize = 10;
const CELL_CHARS: usize = 300;
/// The most rows that may tie for a highest or a lowest value, since the answer names them all.
const MAX_TIES: usize = 3;

/// One row's values, shortened.
pub type SheetRow = Vec<Option<String>>;

/// A result, cut down to what is needed to fill a wording in.
pub struct Sheet {
    pub columns: Vec<SheetColumn>,
    /// The rows that the model sees, by their positions in the result.
    pub shown: BTreeMap<usize, SheetRow>,
    pub row_count: usize,
    /// Present if nothing may be computed over all the rows: the reason, as the model is told it.
    pub why_no_sums: Option<&'static str>,
    /// Whether the result was cut, or has exactly as many rows as one of the query's limits.
    pub fills_a_limit: bool,
    /// The numbers that the query's conditions pick rows by.
    pub matched_numbers: Vec<String>,
    pub gaps: Option<Gaps>,
    is_filtered: bool,
}

/// One column, with what has been worked out over all the rows.
pub struct SheetColumn {
    pub name: String,
    pub reading: ColumnReading,
    /// Whether the column says what a row is about, as against what was measured for it.
    pub is_label: bool,
    pub is_number: bool,
    pub total: Option<BigDecimal>,
    pub has_negatives: bool,
    /// Whether some value has two decimal places. Values with one place are then padded to two.
    pub has_cents: bool,
    pub highest: Extreme,
    pub lowest: Extreme,
    nulls: usize,
}

/// The rows that hold a column's highest value, or its lowest. There are none if it has no number.
#[derive(Default)]
pub struct Extreme {
    /// All of them, or only the first if more than [`MAX_TIES`] tie.
    rows: Vec<SheetRow>,
    first_position: usize,
    count: usize,
}

impl Extreme {
    /// It is empty if too many rows tie for an answer to name them.
    pub fn rows_to_name(&self) -> &[SheetRow] {
        if self.count <= MAX_TIES {
            &self.rows
        } else {
            &[]
        }
    }
}

impl Sheet {
    /// Goes through every row once for each column of numbers. The model sees up to `shown_rows`.
    pub fn new(rows: &Rows, facts: &Facts, shown_rows: usize) -> Self {
        let row_count = rows.rows.len();
        let mut limits = facts.limit.iter().chain(&facts.inner_limits);
        let fills_a_limit = rows.cut.is_some() || limits.any(|&limit| limit == row_count as u64);
        let why_no_sums = if fills_a_limit || !facts.result_shape.has_all_rows {
            Some("the query may have left rows out")
        } else if facts.result_shape.has_subtotals || facts.result_shape.may_hold_totals {
            Some("some rows may be totals of others")
        } else {
            None
        };
        let mut columns = Vec::new();
        for (at, reading) in read_columns(rows, &facts.result_shape)
            .into_iter()
            .enumerate()
        {
            columns.push(SheetColumn::new(rows, at, reading));
        }
        if let [first, _, ..] = &columns[..]
            && first.reading.role == ColumnRole::BareNumber
            && !columns.iter().any(|column| column.is_label)
        {
            columns[0].is_label = true;
        }
        // Where rows may have been left out, one that is missing says nothing about the data.
        let has_all_rows = !fills_a_limit && facts.result_shape.has_all_rows;
        Self {
            gaps: has_all_rows.then(|| gaps::find(rows, &columns)).flatten(),
            columns,
            shown: rows_to_show(rows, shown_rows),
            row_count,
            why_no_sums,
            fills_a_limit,
            matched_numbers: facts.matched_numbers.clone(),
            is_filtered: !rows.filtered.is_empty(),
        }
    }

    /// Whether even one row is too large to show.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// The columns and the shown rows, with warnings of what the result may leave out.
    pub fn for_prompt(&self) -> String {
        let mut text = format!("The result has {}.", count(self.row_count as u64, "row"));
        if self.shown.len() < self.row_count {
            text += " You see only some, so find a highest or a lowest only by its reference.";
        }
        if let Some(reason) = self.why_no_sums {
            text += &format!(" Use no column's total, share, highest or lowest, as {reason}.");
        }
        if self.fills_a_limit {
            text += " Do not use {rows}.";
        }
        if self.is_filtered {
            text += " Row security may have kept rows out of it, so do not call it complete.";
        }
        text += "\nColumns:";
        for (at, column) in self.columns.iter().enumerate() {
            text += &format!("\n{}: {}", letters_of(at), json!(column.name));
            let reading = &column.reading;
            if self.row_count > 1 && reading.is_measurable() && !reading.adds_up() {
                text += ", which has no total or share";
            }
            text += match reading.output.unit {
                Unit::Fraction => ", a ratio",
                Unit::Percent => ", a ratio times 100",
                _ => "",
            };
        }
        let line = |(at, row): (&usize, &SheetRow)| format!("{}: {}", at + 1, json!(row));
        let lines = Vec::from_iter(self.shown.iter().map(line));
        text += &format!("\nRows:\n{}", data(&lines.join("\n")));
        if self.shown.len() < self.row_count && self.why_no_sums.is_none() {
            text += &self.describe_extremes();
        }
        text + &self.gaps.as_ref().map(Gaps::for_prompt).unwrap_or_default()
    }

    fn describe_extremes(&self) -> String {
        let mut lines = Vec::new();
        let measures = self.columns.iter().enumerate();
        let measures = measures.filter(|(_, own)| !own.is_label && own.highest.count > 0);
        for (at, column) in measures.take(MAX_RANGES) {
            let mut parts = Vec::new();
            for (word, extreme) in [("highest", &column.highest), ("lowest", &column.lowest)] {
                let first = &extreme.rows[0];
                let labels = self.naming_columns().into_iter().map(|at| &first[at]);
                let others = match extreme.count - 1 {
                    0 => String::new(),
                    more => format!(" and {more} more"),
                };
                parts.push(format!(
                    "{word} {} in row {} {}{others}",
                    json!(first[at]),
                    extreme.first_position + 1,
                    json!(Vec::from_iter(labels))
                ));
            }
            if column.nulls > 0 {
                parts.push(format!("no value in {}", count(column.nulls as u64, "row")));
            }
            lines.push(format!("{}: {}", letters_of(at), parts.join("; ")));
        }
        match lines.is_empty() {
            true => String::new(),
            false => format!("\nOver all the rows:\n{}", data(&lines.join("\n"))),
        }
    }

    /// The positions of the label columns, two at most, that best say which row is meant. An id
    /// serves only if the rows are grouped by it, or have no other label.
    pub fn naming_columns(&self) -> Vec<usize> {
        let values = |at: usize| self.shown.values().map(move |row| &row[at]);
        let varies = |&at: &usize| values(at).min() != values(at).max();
        let labels = (0..self.columns.len()).filter(|&at| self.columns[at].is_label);
        let is_an_id = |&at: &usize| {
            let is_stored = self.columns[at].reading.output.derivation == Derivation::Plain;
            is_stored
                && values(at)
                    .flatten()
                    .all(|value| value.parse::<u64>().is_ok())
        };
        let (ids, names): (Vec<usize>, Vec<usize>) = labels.filter(varies).partition(is_an_id);
        let mut best = if names.is_empty() { ids } else { names };
        best.truncate(2);
        best
    }

    /// A key for putting rows in order of time, from each of the row's cells that dates it. Cells
    /// that merely look like periods count too, since a wrong guess can only refuse a wording.
    pub fn time_of(&self, row: usize) -> Vec<(Option<DateTime>, Option<usize>)> {
        let cells = self
            .shown
            .get(&row)
            .into_iter()
            .flatten()
            .zip(&self.columns);
        let time = |(value, column): (&Option<String>, &SheetColumn)| {
            let value = value
                .as_deref()
                .filter(|_| column.is_label || column.reading.time_order.is_some())?;
            let start = column
                .reading
                .place_in_time(value)
                .map(|moment| moment.start);
            let number = column
                .counts_periods()
                .then(|| value.parse().ok())
                .flatten();
            Some((start, number.or(place_of_period(value)))).filter(|time| *time != (None, None))
        };
        let mut times = Vec::from_iter(cells.filter_map(time));
        // A year decides before its month, whichever column comes first.
        times.sort_by_key(|(start, _)| start.is_none());
        times
    }

    pub fn column(&self, at: usize) -> Result<&SheetColumn, Flaw> {
        let absent = || Flaw(format!("There is no column {}.", letters_of(at)));
        self.columns.get(at).ok_or_else(absent)
    }

    pub fn gaps(&self) -> Result<&Gaps, Flaw> {
        let absent = || Flaw("No gap is known in this result.".to_owned());
        self.gaps.as_ref().ok_or_else(absent)
    }

    pub fn gap(&self, at: usize) -> Result<&Gap, Flaw> {
        let absent = || Flaw(format!("There is no gap {}.", at + 1));
        self.gaps()?.longest.get(at).ok_or_else(absent)
    }

    /// Every value that the model is shown, or that code may write for it.
    pub fn seen_values(&self) -> impl Iterator<Item = &String> {
        let extremes = self
            .columns
            .iter()
            .flat_map(|own| [&own.highest, &own.lowest]);
        let of_columns = extremes.flat_map(|extreme| &extreme.rows);
        let rows = self.shown.values().chain(of_columns);
        let gaps = self.gaps.iter().flat_map(|gaps| &gaps.longest);
        rows.flatten()
            .flatten()
            .chain(gaps.flat_map(|gap| &gap.label))
    }

    /// A value that the model has seen, and that is not NULL.
    pub fn value(&self, cell: CellPlace) -> Result<&str, Flaw> {
        let value = self
            .shown
            .get(&cell.row)
            .and_then(|row| row.get(cell.column));
        let name = format!("{}{}", letters_of(cell.column), cell.row + 1);
        match value {
            Some(Some(value)) => Ok(value),
            Some(None) => Err(Flaw(format!("{name} has no value; say that in words."))),
            None => Err(Flaw(format!("{name} is not among the cells that you see."))),
        }
    }
}

impl SheetColumn {
    /// Whether the column's numbers may be those of months, weeks or the like.
    fn counts_periods(&self) -> bool {
        let names_one = regex!(r"\b(?:year|quarter|month|week|day|hour|period|date)\b");
        self.reading.output.is_month_number || names_one.is_match(&in_words(&self.name))
    }

    fn new(rows: &Rows, at: usize, reading: ColumnReading) -> Self {
        let is_label = match (reading.output.derivation, reading.role) {
            (Derivation::Group, _) => true,
            (Derivation::Plain, _) if reading.time_order.is_some() => at == 0,
            (Derivation::Plain, ColumnRole::Label | ColumnRole::Truth) => true,
            _ => false,
        };
        let mut numbers = Vec::new();
        if reading.is_measurable() {
            let filled = rows
                .column(at)
                .enumerate()
                .filter_map(|(row, value)| Some((row, value?)));
            let read = filled.map(|(row, value)| Some((row, decimal(value)?)));
            numbers = read.collect::<Option<Vec<_>>>().unwrap_or_default();
        }
        let values = || numbers.iter().map(|(_, number)| number);
        let extreme = |value: &BigDecimal| {
            let tied = numbers.iter().filter(|(_, number)| number == value);
            let positions = Vec::from_iter(tied.map(|&(position, _)| position));
            let count = positions.len();
            let kept = &positions[..if count <= MAX_TIES { count } else { 1 }];
            Extreme {
                rows: kept.iter().map(|&row| shortened(&rows.rows[row])).collect(),
                first_position: positions[0],
                count,
            }
        };
        Self {
            nulls: rows.column(at).filter(Option::is_none).count(),
            name: rows.columns[at].name.clone(),
            is_label,
            is_number: rows.columns[at].kind == Kind::Number,
            total: (reading.adds_up() && !numbers.is_empty()).then(|| values().sum()),
            has_cents: values().any(|number| number.fractional_digit_count() == 2),
            has_negatives: values().any(|number| *number < BigDecimal::default()),
            highest: values().max().map(extreme).unwrap_or_default(),
            lowest: values().min().map(extreme).unwrap_or_default(),
            reading,
        }
    }
}

/// A number by which labels such as `March`, `Q3`, `Mar 2025` and `03/2025` can be put in order.
fn place_of_period(label: &str) -> Option<usize> {
    let label = label.to_lowercase();
    let words = label.split(|letter: char| !letter.is_alphanumeric());
    let is_a_year = |word: &&str| word.len() == 4 && word.parse::<usize>().is_ok();
    let (years, others): (Vec<_>, Vec<_>) =
        words.filter(|word| !word.is_empty()).partition(is_a_year);
    let (year, period, number) = match (&years[..], &others[..]) {
        ([], [period]) => (0, *period, None),
        ([year], [period]) => (year.parse().ok()?, *period, period.parse().ok()),
        _ => return None,
    };
    let is_it = |month: &&str| period.len() >= 3 && month.starts_with(period);
    let quarter = period.strip_prefix('q').and_then(|own| own.parse().ok());
    let place = MONTH_NAMES.iter().position(is_it).or(quarter).or(number)?;
    (place < 100).then(|| year * 100 + place)
}

fn rows_to_show(rows: &Rows, most: usize) -> BTreeMap<usize, SheetRow> {
    let count = rows.rows.len();
    let last_rows = most / LAST_ROWS_DIVISOR;
    let first = 0..count.min(most - last_rows);
    let last = count.saturating_sub(last_rows).max(first.end)..count;
    let mut shown = BTreeMap::new();
    let mut chars = 0;
    for at in first.chain(last) {
        let row = shortened(&rows.rows[at]);
        chars += json!(row).to_string().len();
        if chars > most * ROW_CHARS {
            break;
        }
        shown.insert(at, row);
    }
    shown
}

fn shortened(row: &[Option<String>]) -> SheetRow {
    let short = |cell: &Option<String>| cell.as_ref().map(|text| shorten(text, CELL_CHARS));
    row.iter().map(short).collect()
}
