//! Stored values as a prompt gives them: a line for each table, and the values that resemble the
//! question's words.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::{KnownColumn, KnownValues, ValueMatch};
use crate::agent::prompt_schema::PromptSchema;
use crate::agent::table_line::{LABEL_CHARS, value_list};
use crate::render::shorten;
use crate::sql::dialect::Dialect;
use crate::sql::profile::ValueRange;
use crate::system::telemetry::data;

/// How many characters of a prompt the tables' lines may take, before a budget scales it.
pub const VALUES_CHARS: usize = 7000;
/// A list of up to this many values and characters is given whole.
const SHORT_LIST_VALUES: usize = 30;
const SHORT_LIST_CHARS: usize = 450;
/// Of a longer list, this many examples are given, each cut to this many characters.
const EXAMPLES: usize = 3;
const EXAMPLE_CHARS: usize = 40;

const TITLE: &str = "Stored values, as they were last read. A list with no … is whole:";

/// The parts of a prompt that hold values. Each is empty if it has nothing to say.
#[derive(Default)]
pub struct ValueSections {
    /// The part that is the same for every question.
    pub shared: String,
    /// The part that was chosen for this question.
    pub own: String,
}

/// The lines of some tables, by their catalog positions.
#[derive(Default)]
struct ValueLines {
    by_table: BTreeMap<usize, String>,
    /// Whether there was no room for some table's line.
    is_cut: bool,
}

impl KnownValues {
    /// `tables` holds the catalog positions of the prompt's tables, best first.
    pub fn sections(
        &self,
        prompt_schema: &PromptSchema,
        tables: &[usize],
        matches: &[ValueMatch],
    ) -> ValueSections {
        let mut by_table: BTreeMap<usize, Vec<&KnownColumn>> = BTreeMap::new();
        for column in self
            .columns
            .iter()
            .filter(|column| column.read_ms.is_some())
        {
            by_table.entry(column.table).or_default().push(column);
        }
        let budget = prompt_schema.budget;
        let whole = prompt_schema.fits_whole().then(|| {
            let room = budget.whole(VALUES_CHARS);
            ValueLines::within(room, by_table.keys(), &by_table, prompt_schema)
        });
        let mut sections = ValueSections::default();
        let lines = if let Some(whole) = whole.filter(|whole| !whole.is_cut) {
            sections.shared = whole.text();
            whole
        } else {
            let room = budget.chosen(VALUES_CHARS);
            let chosen = ValueLines::within(room, tables, &by_table, prompt_schema);
            sections.own = chosen.text();
            chosen
        };
        let shown = BTreeSet::from_iter(lines.by_table.into_keys());
        let resembling = self.match_lines(matches, &shown, prompt_schema);
        sections.own = format!("{}\n{resembling}", sections.own).trim().to_owned();
        sections
    }

    /// Lists the values that resemble the question, except in columns whose whole list the prompt
    /// has already.
    fn match_lines(
        &self,
        matches: &[ValueMatch],
        shown: &BTreeSet<usize>,
        prompt_schema: &PromptSchema,
    ) -> String {
        let dialect = prompt_schema.dialect;
        let mut by_column: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for found in matches {
            let column = &self.columns[found.column];
            let is_in_prompt = column.read_ms.is_none() || shown.contains(&column.table);
            if !(is_in_prompt && column.is_listed_whole()) {
                let literal = dialect.literal(&column.profile.values[found.value]);
                by_column.entry(found.column).or_default().push(literal);
            }
        }
        if by_column.is_empty() {
            return String::new();
        }
        let mut text = "Some stored values that resemble words of the question:".to_owned();
        for (column, literals) in by_column {
            let name = prompt_schema.spell_column(&self.columns[column].profile.column);
            text += &format!("\n{name}: {}", data(&literals.join(", ")));
        }
        text
    }
}

impl ValueLines {
    /// The lines of the first of `tables` that fit in `room` characters. None takes more than half.
    fn within<'a>(
        room: usize,
        tables: impl IntoIterator<Item = &'a usize>,
        columns: &BTreeMap<usize, Vec<&KnownColumn>>,
        prompt_schema: &PromptSchema,
    ) -> Self {
        let mut lines = Self::default();
        let mut chars_left = room;
        for &table in tables {
            let columns = columns.get(&table).map_or(&[][..], Vec::as_slice);
            let Some(line) = table_line(table, columns, room / 2, prompt_schema) else {
                continue;
            };
            if let Some(left) = chars_left.checked_sub(line.len()) {
                chars_left = left;
                lines.by_table.insert(table, line);
            } else {
                lines.is_cut = true;
            }
        }
        lines
    }

    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.by_table.values().map(String::as_str));
        if self.is_cut {
            lines.push("… The other tables' values are left out, and can be looked up.");
        }
        if lines.is_empty() {
            return String::new();
        }
        format!("{TITLE}\n{}", lines.join("\n"))
    }
}

/// The columns that come after `room` characters are left out.
fn table_line(
    at: usize,
    columns: &[&KnownColumn],
    room: usize,
    prompt_schema: &PromptSchema,
) -> Option<String> {
    let dialect = prompt_schema.dialect;
    let table = &prompt_schema.catalog.tables[at];
    let mut items = Vec::new();
    let mut chars = 0;
    for column in &table.columns {
        let mut known = columns.iter();
        let known = known.find(|known| known.profile.column.column == column.name);
        let Some(values) = known.and_then(|known| known.describe(column.is_text(), dialect)) else {
            continue;
        };
        chars += values.len() + column.name.len();
        if chars > room {
            items.push("… more columns".to_owned());
            break;
        }
        items.push(format!("{}: {values}", dialect.spell(&column.name)));
    }
    let name = prompt_schema.catalog.spell(&table.name, dialect);
    (!items.is_empty()).then(|| format!("{name} {}", data(&items.join("; "))))
}

impl KnownColumn {
    /// Whether the column's values are all known, and few enough for a prompt to list them all.
    pub(super) fn is_listed_whole(&self) -> bool {
        let values = &self.profile.values;
        let chars = || values.iter().map(|value| value.len() + 4).sum::<usize>();
        let is_short = match self.read_ms {
            Some(_) => values.len() <= SHORT_LIST_VALUES && chars() <= SHORT_LIST_CHARS,
            None => chars() <= LABEL_CHARS,
        };
        self.profile.is_whole && is_short
    }

    fn describe(&self, is_text: bool, dialect: Dialect) -> Option<String> {
        let values = &self.profile.values;
        let is_text = is_text && !self.profile.are_numbers;
        let is_number = |value: &String| regex!(r"^\s*-?\d+(?:\.\d+)?\s*$").is_match(value);
        let numbers = values.iter().filter(|value| is_number(value)).count();
        let are_numbers = is_text && numbers > 0 && numbers * 10 >= values.len() * 9;
        let remark = if are_numbers {
            "numbers stored as text, "
        } else {
            ""
        };
        let literal = |value: &String| {
            if !is_text && is_number(value) {
                value.clone()
            } else {
                dialect.literal(&shorten(value, EXAMPLE_CHARS))
            }
        };
        let text = match &self.profile.range {
            _ if self.is_listed_whole() && !values.is_empty() && is_text => {
                value_list(values, dialect, usize::MAX)
            }
            _ if self.is_listed_whole() && !values.is_empty() => {
                Vec::from_iter(values.iter().map(literal)).join(", ")
            }
            Some(range) if sorts_in_order(range, is_text) => {
                let about = if range.is_exact { "" } else { "about " };
                format!(
                    "from {about}{} to {}",
                    literal(&range.first),
                    literal(&range.last)
                )
            }
            range => {
                let ends = range.iter().flat_map(|range| [&range.first, &range.last]);
                let examples = values.iter().chain(ends).take(EXAMPLES).map(literal);
                let examples = examples.reduce(|all, next| format!("{all}, {next}"))?;
                format!("{examples}, …")
            }
        };
        Some(format!("{remark}{text}"))
    }
}

/// Dates that are stored as text have a range only if their year comes first.
fn sorts_in_order(range: &ValueRange, is_text: bool) -> bool {
    let is_in_order = |end: &String| {
        let starts_with_year = regex!(r"^[12]\d{3}(?:[-/]\d\d|\d{4}$|\d{2}$|$)").is_match(end);
        starts_with_year || (!is_text && end.parse::<f64>().is_ok())
    };
    is_in_order(&range.first) && is_in_order(&range.last)
}
