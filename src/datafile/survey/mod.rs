//! Infers a column's type from all its cells.

mod dates;
mod numbers;
mod times;
mod words;

use self::dates::DateSurvey;
use self::numbers::NumberSurvey;
use self::times::TimeSurvey;
use self::words::WordSurvey;
use super::ambiguity::{Ambiguity, Reading};
use super::column::ColumnType;
use super::grid::GridCell;
use super::options::{FileOptions, OddCells};
use crate::render::{count, line};

/// What a column's cells have shown so far.
pub struct ColumnSurvey {
    /// Those for this column.
    options: FileOptions,
    filled: u64,
    /// How many cells are neither empty nor a mark for a missing value.
    values: u64,
    errors: u64,
    /// How many digits the first value's first number has, and whether another's has more or fewer.
    first_length: Option<usize>,
    has_several_lengths: bool,
    /// The first number, date or time, and whether another differs.
    first_figure: Option<String>,
    has_several_figures: bool,
    words: WordSurvey,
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
    /// Whether it is text with digits, which a person would put in another order.
    pub sorts_as_words: bool,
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
    let mark = agreed(surveys.iter().filter_map(|own| own.numbers.only_mark()));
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
            first_length: None,
            has_several_lengths: false,
            first_figure: None,
            has_several_figures: false,
            words: WordSurvey::default(),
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
        let from_digits = cell.text.bytes().skip_while(|own| !own.is_ascii_digit());
        let length = from_digits.take_while(u8::is_ascii_digit).count();
        self.has_several_lengths |= *self.first_length.get_or_insert(length) != length;
        let is_number = self.numbers.add(cell, line);
        // Of all numbers only one such as 10.2024 can be a date too, and reading a date is slow.
        let may_be_date = !is_number || cell.text.contains(".20");
        let is_date = self.dates.add(cell, line, may_be_date);
        let is_time = self.times.add(cell, line, !is_number && !is_date);
        if is_number || is_date || is_time {
            let first = self.first_figure.get_or_insert_with(|| cell.text.clone());
            self.has_several_figures |= *first != cell.text;
        } else {
            self.words.add(&cell.text);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.filled == 0
    }

    /// # Errors
    /// Fails when the cells have several readings, and the options choose none.
    pub fn conclude(&self, subject: &Subject<'_>) -> Result<Conclusion, Ambiguity> {
        let mut conclusion = self.choose_type(subject)?;
        if matches!(conclusion.kind, ColumnType::Text) && conclusion.caveats.is_empty() {
            let with_digits = self.values - self.words.cells + self.words.with_digits;
            let is_padded = self.has_even_codes() || self.dates.has_only_padded_months();
            conclusion.sorts_as_words = with_digits * 2 > self.values && !is_padded;
        }
        Ok(conclusion)
    }

    fn choose_type(&self, subject: &Subject<'_>) -> Result<Conclusion, Ambiguity> {
        let has_codes = self.words.has_code || self.has_even_codes();
        if self.options.keeps_text || self.values == 0 || has_codes {
            return Ok(Conclusion::of(ColumnType::Text));
        }
        if self.words.booleans == self.values {
            return Ok(Conclusion::of(ColumnType::Boolean));
        }
        let name = subject.name;
        if self.words.cells == self.values
            && let Some(months) = self.words.in_order_of_months()
        {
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
            Figure::Time => self.times.conclude(subject, &self.options)?,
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

    /// Whether zeros pad its numbers to one length, at which they sort rightly as text.
    fn has_even_codes(&self) -> bool {
        self.words.padded > 0 && !self.has_several_lengths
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
        if let Some(words) = self.words.few()
            && self.has_several_figures
            && fit.cells * 10 >= self.values
        {
            odd = odd - self.words.cells + words;
        }
        let is_mostly_figures = fit.cells > 0 && fit.cells >= odd;
        let is_mostly_measures = figure == Figure::Number
            && self.has_several_lengths
            && (fit.cells + self.words.measures()) * 2 > self.values;
        let stays_text = figure == Figure::Date && self.dates.has_only_padded_months();
        ((is_mostly_figures || is_mostly_measures) && !stays_text).then_some((figure, fit))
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
        let Subject { name, .. } = subject;
        let line = misfit.line;
        let mut cause = format!("{name} holds {noun}s, but its cell on line {line} is none");
        if self.words.cells == self.values {
            cause = format!("{name} has something beside its numbers, as on line {line}");
            readings.remove(0);
        }
        Ambiguity::new(cause, readings).within(subject.scope)
    }
}

impl Conclusion {
    fn of(kind: ColumnType) -> Self {
        Self {
            kind,
            notes: Vec::new(),
            caveats: Vec::new(),
            sorts_as_words: false,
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
