//! Infers a column's type from all its cells.

mod dates;
mod numbers;
mod times;

use std::collections::BTreeSet;

use self::dates::DateSurvey;
use self::numbers::NumberSurvey;
use self::times::TimeSurvey;
use super::ambiguity::{Ambiguity, Reading};
use super::column::ColumnType;
use super::grid::GridCell;
use super::options::{FileOptions, OddCells};
use crate::calendar::MONTH_NAMES;
use crate::render::{count, line};

/// How many different words of a column are kept: one for each month, and one to show that there
/// are more.
const MAX_WORDS: usize = 13;
/// So few different words among figures, such as "pending", count once each.
const FEW_WORDS: usize = 3;

/// What a column's cells have shown so far.
pub struct ColumnSurvey {
    /// Those for this column.
    options: FileOptions,
    filled: u64,
    /// How many cells are neither empty nor a mark for a missing value.
    values: u64,
    errors: u64,
    booleans: u64,
    /// Whether a cell has only digits and yet is no number, as `007` is not.
    has_code: bool,
    /// How many cells are no figure of any kind, and the first of their different texts.
    word_cells: u64,
    words: BTreeSet<String>,
    numbers: NumberSurvey,
    dates: DateSurvey,
    times: TimeSurvey,
}

/// A column's type, with what a reader should know of it.
pub struct Conclusion {
    pub kind: ColumnType,
    /// Sentences for whoever gives the file.
    pub notes: Vec<String>,
    /// Sentences that also go with every query on the column, and with its answer.
    pub caveats: Vec<String>,
}

/// The column that a conclusion is about.
pub struct Subject<'a> {
    /// What a message calls it.
    pub name: &'a str,
    /// What a setting calls it.
    pub scope: &'a str,
    pub this_year: i16,
}

/// How many cells fit one reading, and the first that does not.
#[derive(Default)]
struct Fit {
    cells: u64,
    first_misfit: Option<Example>,
}

struct Example {
    line: u64,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Number,
    Date,
    Time,
}

/// Gives each column that has no decimal mark or date order of its own the one that the others
/// show. That is only where all the columns that allow just one reading agree on it.
pub fn share_conventions(surveys: &mut [ColumnSurvey]) {
    let marks = surveys.iter().filter_map(|own| own.numbers.only_mark());
    let marks_of_money = surveys.iter().filter_map(|own| own.numbers.mark_of_money());
    let mark = match marks.clone().next() {
        Some(_) => agreed(marks),
        None => agreed(marks_of_money),
    };
    let order = agreed(surveys.iter().filter_map(|own| own.dates.only_order()));
    for ColumnSurvey { options, .. } in surveys {
        options.decimal = options.decimal.or(mark);
        options.dates = options.dates.or(order);
    }
}

impl ColumnSurvey {
    pub fn new(options: FileOptions) -> Self {
        Self {
            filled: 0,
            values: 0,
            errors: 0,
            booleans: 0,
            has_code: false,
            word_cells: 0,
            words: BTreeSet::new(),
            numbers: NumberSurvey::new(&options),
            dates: DateSurvey::new(&options),
            times: TimeSurvey::default(),
            options,
        }
    }

    pub fn add(&mut self, cell: &GridCell, line: u64) {
        self.filled += u64::from(!cell.text.is_empty());
        if cell.is_missing() {
            self.errors += u64::from(cell.is_error());
            return;
        }
        self.values += 1;
        let is_number = self.numbers.add(cell, line);
        // Of all numbers only one such as 10.2024 can be a date too, and reading a date is slow.
        let may_be_date = !is_number || cell.text.contains(".20");
        let is_date = self.dates.add(cell, line, may_be_date);
        let is_time = self.times.add(cell, line, !is_number && !is_date);
        if is_number || is_date || is_time {
            return;
        }
        let is_boolean = ["true", "false"].map(|word| cell.text.eq_ignore_ascii_case(word));
        self.booleans += u64::from(is_boolean.contains(&true));
        self.has_code |= cell.text.bytes().all(|byte| byte.is_ascii_digit());
        self.word_cells += 1;
        if self.words.len() < MAX_WORDS && !self.words.contains(&cell.text) {
            self.words.insert(cell.text.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// # Errors
    /// Fails when the cells have several readings, and the options choose none.
    pub fn conclude(&self, subject: &Subject<'_>) -> Result<Conclusion, Ambiguity> {
        if self.options.keeps_text || self.values == 0 || self.has_code {
            return Ok(Conclusion::of(ColumnType::Text));
        }
        if self.booleans == self.values {
            return Ok(Conclusion::of(ColumnType::Boolean));
        }
        let name = subject.name;
        if let Some(months) = self.month_names() {
            let note =
                format!("{name} sorts from January to December, but < and > compare it as text.");
            return Ok(Conclusion::of(ColumnType::Ordered(months)).with_note(note));
        }
        let Some((figure, fit)) = self.commonest_figure() else {
            return Ok(Conclusion::of(ColumnType::Text));
        };
        let noun = figure.noun();
        match (&fit.first_misfit, self.options.odd) {
            (Some(misfit), None) => return Err(self.question_on(misfit, figure, subject)),
            (Some(misfit), Some(OddCells::Text)) => {
                let line = misfit.line;
                let note =
                    format!("{name} is text, as line {line} holds no {noun} like the others.");
                return Ok(Conclusion::of(ColumnType::Text).with_note(note));
            }
            (None, _) | (_, Some(OddCells::Blank | OddCells::Strip)) => {}
        }
        let mut conclusion = match figure {
            Figure::Number => self.numbers.conclude(name, &self.options)?,
            Figure::Date => self.dates.conclude(subject, &self.options)?,
            Figure::Time => self.times.conclude(name, &self.options),
        };
        let stripped = match conclusion.kind {
            ColumnType::Text => return Ok(conclusion),
            ColumnType::Number { mark, .. } => self.numbers.stripped(mark),
            _ => 0,
        };
        if stripped > 0 {
            let cells = count(stripped, "cell");
            let caveat = format!("In {cells} of {name}, what stood beside the number is ignored.");
            conclusion.caveats.push(caveat);
        }
        let missing = self.errors + self.values - fit.cells - stripped;
        if missing > 0 {
            let cells = count(missing, "cell");
            let caveat = format!("{name} has {cells} with no {noun}, counted as missing.");
            conclusion.caveats.push(caveat);
        }
        Ok(conclusion)
    }

    /// The kind of figure that the column is made of, unless it is mostly of something else.
    fn commonest_figure(&self) -> Option<(Figure, &Fit)> {
        let times = self.times.fit().map(|fit| (Figure::Time, fit));
        let fits = times.into_iter().chain([
            (Figure::Date, self.dates.best_fit()),
            (Figure::Number, self.numbers.best_fit()),
        ]);
        let (figure, fit) = fits.max_by_key(|(_, fit)| fit.cells)?;
        let mut odd = self.values - fit.cells;
        if self.words.len() <= FEW_WORDS && fit.cells * 10 >= self.values {
            odd = odd - self.word_cells + self.words.len() as u64;
        }
        let stays_text = figure == Figure::Date && self.dates.has_only_padded_months();
        (fit.cells > 0 && fit.cells >= odd && !stays_text).then_some((figure, fit))
    }

    fn question_on(&self, misfit: &Example, figure: Figure, subject: &Subject<'_>) -> Ambiguity {
        let noun = figure.noun();
        let text = &misfit.text;
        let mut readings = vec![
            Reading::new(
                "Count as missing",
                "odd=blank",
                format!("{text} has no value, and the others are {noun}s"),
            ),
            Reading::new(
                "Keep all as text",
                "odd=text",
                format!("{text} stays, and the column sorts as words do: 10 before 9"),
            ),
        ];
        if let (Figure::Number, Some((text, number))) = (figure, self.numbers.first_stripped()) {
            let sample = format!("{text} is {number}, and a cell with no number has no value");
            readings.push(Reading::new("Use the number in it", "odd=strip", sample));
        }
        let cause = format!(
            "{} holds {noun}s, but its cell on line {} is none",
            subject.name, misfit.line
        );
        Ambiguity::new(cause, readings).within(subject.scope)
    }

    /// All twelve months as the column spells them, if it holds nothing else.
    fn month_names(&self) -> Option<Vec<String>> {
        let spellings: [fn(&str) -> String; 3] = [
            |name| name[..1].to_uppercase() + &name[1..],
            str::to_uppercase,
            str::to_owned,
        ];
        let lists = spellings.into_iter().flat_map(|spell| {
            let short = MONTH_NAMES.map(|name| spell(&name[..3]));
            let mut with_sept = short.clone();
            with_sept[8] = spell("sept");
            [MONTH_NAMES.map(spell), short, with_sept]
        });
        let mut lists = lists.filter(|_| self.word_cells == self.values && self.words.len() > 1);
        let months = lists.find(|months| self.words.iter().all(|word| months.contains(word)))?;
        Some(months.into())
    }
}

impl Conclusion {
    fn of(kind: ColumnType) -> Self {
        Self {
            kind,
            notes: Vec::new(),
            caveats: Vec::new(),
        }
    }

    fn with_note(mut self, note: String) -> Self {
        self.notes.push(note);
        self
    }

    fn with_caveat(mut self, caveat: String) -> Self {
        self.caveats.push(caveat);
        self
    }
}

impl Fit {
    fn add(&mut self, fits: bool, cell: &GridCell, line: u64) {
        if fits {
            self.cells += 1;
        } else {
            Example::keep_first(&mut self.first_misfit, cell, line);
        }
    }

    fn is_whole(&self) -> bool {
        self.cells > 0 && self.first_misfit.is_none()
    }
}

impl Example {
    fn keep_first(first: &mut Option<Self>, cell: &GridCell, number: u64) {
        first.get_or_insert_with(|| Self {
            line: number,
            text: line(&cell.text, 80),
        });
    }
}

impl Figure {
    fn noun(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Date => "date",
            Self::Time => "time",
        }
    }
}

/// Whether a cell has two readings that differ.
fn disagree<T: PartialEq>(readings: &[Option<T>]) -> bool {
    let mut readings = readings.iter().flatten();
    readings
        .next()
        .is_some_and(|first| readings.any(|other| other != first))
}

fn only<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

fn agreed<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|first| all.all(|other| other == *first))
}
