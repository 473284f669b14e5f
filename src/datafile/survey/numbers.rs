//! A column's cells, read as numbers under each decimal mark.

use std::collections::BTreeSet;

use regex::regex;

use super::{Conclusion, Example, Fit, disagree, only};
use crate::datafile::ambiguity::{Ambiguity, Reading};
use crate::datafile::column::{ColumnType, DECIMAL_DIGITS, NumberKind};
use crate::datafile::grid::GridCell;
use crate::datafile::number::WrittenNumber;
use crate::datafile::options::{DecimalMark, FileOptions, MARKS, OddCells};

/// The most digits of DuckDB's whole numbers.
const BIGINT_DIGITS: usize = 18;
/// How many digits a spreadsheet or a program prints of a float that no shorter number equals.
const FLOAT_DIGITS: std::ops::RangeInclusive<usize> = 14..=17;
/// An amount with more places than money has, and with that many digits, was computed.
const MONEY_PLACES: usize = 4;
/// With more places than this, a product of a few decimals has no room left for its whole part.
const MAX_PLACES: usize = 9;

pub struct NumberSurvey {
    /// Whether a cell such as `110*` is to give the number in it.
    strips: bool,
    under: [UnderMark; 2],
    /// The first number with two readings.
    ambiguous: Option<Example>,
    /// Whether one with two readings is other than an amount such as `$1,200`.
    has_open_number: bool,
    /// The first cell that has a digit and is no number.
    first_marked: Option<Example>,
}

#[derive(Default)]
struct UnderMark {
    fit: Fit,
    stripped: u64,
    whole_digits: usize,
    places: usize,
    significant_digits: usize,
    has_exponent: bool,
    has_computed: bool,
    units: BTreeSet<String>,
}

impl NumberSurvey {
    pub fn new(options: &FileOptions) -> Self {
        Self {
            strips: options.odd == Some(OddCells::Strip),
            under: Default::default(),
            ambiguous: None,
            has_open_number: false,
            first_marked: None,
        }
    }

    /// Returns whether the cell is a number under either mark.
    pub fn add(&mut self, cell: &GridCell, line: u64) -> bool {
        let mut numbers = MARKS.map(|mark| cell.number(mark));
        let is_number = numbers.iter().any(Option::is_some);
        if !is_number && cell.text.contains(|own: char| own.is_ascii_digit()) {
            Example::keep_first(&mut self.first_marked, cell, line);
        }
        for ((under, number), mark) in self.under.iter_mut().zip(&mut numbers).zip(MARKS) {
            under.fit.add(number.is_some(), cell, line);
            if self.strips && number.is_none() {
                *number = WrittenNumber::within(&cell.text, mark);
                under.stripped += u64::from(number.is_some());
            }
            if let Some(number) = number {
                under.add(number);
            }
        }
        if disagree(&numbers) {
            Example::keep_first(&mut self.ambiguous, cell, line);
            // Where a comma is the decimal mark, the sign comes last, or is set apart as in € 1,859.
            let money = regex!(r"^[-(]?(?:(?:US|[AC])?[$£¥₹]\s*|\p{Sc})[-(]?[0-9]+,");
            self.has_open_number |= !money.is_match(&cell.text);
        }
        is_number
    }

    pub fn best_fit(&self) -> &Fit {
        &self.under[self.best_marks()[0] as usize].fit
    }

    /// The mark under which all the cells are numbers, if there is just one.
    pub fn only_mark(&self) -> Option<DecimalMark> {
        only(
            MARKS
                .into_iter()
                .filter(|&mark| self.under[mark as usize].fit.is_whole()),
        )
    }

    /// No price has three decimal places after a comma, so such a comma is for thousands.
    fn mark_of_money(&self) -> Option<DecimalMark> {
        (self.ambiguous.is_some() && !self.has_open_number).then_some(DecimalMark::Point)
    }

    /// How many cells give the number in them.
    pub fn stripped(&self, mark: DecimalMark) -> u64 {
        self.under[mark as usize].stripped
    }

    /// A cell that has something beside its number, and that number.
    pub fn first_stripped(&self) -> Option<(&str, String)> {
        let text = &self.first_marked.as_ref()?.text;
        let mut marks = self.best_marks().into_iter();
        let number = marks.find_map(|mark| WrittenNumber::within(text, mark))?;
        Some((text, number.plain))
    }

    pub fn conclude(&self, name: &str, options: &FileOptions) -> Result<Conclusion, Ambiguity> {
        let marks = self.best_marks();
        let mark = match (options.decimal.or(self.mark_of_money()), &self.ambiguous) {
            (Some(mark), _) if marks.contains(&mark) => mark,
            (_, Some(example)) if marks.len() > 1 => return Err(question_on(example, name)),
            _ => marks[0],
        };
        let under = &self.under[mark as usize];
        let units = Vec::from_iter(under.units.iter().filter(|unit| !unit.is_empty()));
        if units.len() > 1 || (under.units.contains("%") && under.units.len() > 1) {
            let caveat = format!(
                "{name} is text and sorts as words do, as its numbers are in several units."
            );
            return Ok(Conclusion::of(ColumnType::Text).with_caveat(caveat));
        }
        let Some(kind) = under.kind() else {
            return Ok(Conclusion::of(ColumnType::Text));
        };
        let notes = [
            self.ambiguous
                .as_ref()
                .map(|_| format!("{name} is read with a decimal {mark}.")),
            units.first().map(|unit| format!("{name} is in {unit}.")),
            (kind == NumberKind::Float)
                .then(|| format!("{name} is floating point, exact to 15 digits.")),
        ];
        let strips = self.strips;
        Ok(Conclusion {
            notes: notes.into_iter().flatten().collect(),
            ..Conclusion::of(ColumnType::Number { kind, mark, strips })
        })
    }

    /// The marks under which the most cells are numbers. There is at least one.
    fn best_marks(&self) -> Vec<DecimalMark> {
        let cells = |&mark: &DecimalMark| self.under[mark as usize].fit.cells + self.stripped(mark);
        let most = MARKS.iter().map(cells).max();
        MARKS
            .into_iter()
            .filter(|mark| Some(cells(mark)) == most)
            .collect()
    }
}

impl UnderMark {
    fn add(&mut self, number: &WrittenNumber) {
        let digits = number.significant_digits();
        self.whole_digits = self.whole_digits.max(number.whole_digits);
        self.places = self.places.max(number.decimals);
        self.significant_digits = self.significant_digits.max(digits);
        self.has_exponent |= number.has_exponent;
        self.has_computed |= number.decimals > MONEY_PLACES && FLOAT_DIGITS.contains(&digits);
        // A bare number beside percentages may be a share of one, or of a hundred.
        if (!number.unit.is_empty() || digits > 0) && !self.units.contains(&number.unit) {
            self.units.insert(number.unit.clone());
        }
    }

    /// Gives `None` for digits that no type holds.
    fn kind(&self) -> Option<NumberKind> {
        let fits_a_float = self.significant_digits <= *FLOAT_DIGITS.end();
        let is_computed = fits_a_float && (self.has_computed || self.places > MAX_PLACES);
        Some(match self.places {
            places if is_computed || self.has_exponent || places > BIGINT_DIGITS => {
                NumberKind::Float
            }
            places if self.whole_digits + places > DECIMAL_DIGITS => return None,
            0 if self.whole_digits <= BIGINT_DIGITS => NumberKind::Whole,
            places => NumberKind::Decimal(places),
        })
    }
}

fn question_on(Example { line, text }: &Example, name: &str) -> Ambiguity {
    let reading = |mark: DecimalMark| {
        let number = WrittenNumber::within(text, mark).map(|number| number.plain);
        let number = number.unwrap_or_default();
        let meaning = match number.split_once('.') {
            Some((whole, fraction)) => format!("{whole} and {fraction} thousandths"),
            None => number,
        };
        Reading::new(
            &format!("Decimal {mark}"),
            &format!("decimal={mark}"),
            format!("{text} is {meaning}"),
        )
    };
    let cause = format!(
        "the numbers of {name} have two readings, as on line {line}: a mark before three digits may \
         be for decimals or for thousands"
    );
    Ambiguity::new(cause, MARKS.map(reading))
}
