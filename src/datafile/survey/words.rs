//! A column's cells that are no number, date or time, and what they may stand for all the same.

use std::collections::BTreeSet;

use regex::regex;

use crate::calendar::find_month;

/// How many different words are kept: enough for the months in two spellings.
const MAX_WORDS: usize = 25;
/// So few different words among figures, such as "pending", count once each.
const FEW_WORDS: usize = 3;

#[derive(Default)]
pub struct WordSurvey {
    pub cells: u64,
    /// The first of their different texts.
    words: BTreeSet<String>,
    pub booleans: u64,
    pub with_digits: u64,
    /// How many have only digits, and start with a zero.
    pub padded: u64,
    /// Whether one of those is longer than a padded day or month, as `007` is.
    pub has_code: bool,
    /// How many are a number and little else, such as `110*`, `<5` or `9 kg`.
    marked: u64,
    /// The first two different words that follow those numbers.
    units: BTreeSet<String>,
}

impl WordSurvey {
    pub fn add(&mut self, text: &str) {
        self.cells += 1;
        if self.words.len() < MAX_WORDS && !self.words.contains(text) {
            self.words.insert(text.to_owned());
        }
        let is_boolean = ["true", "false"].map(|word| text.eq_ignore_ascii_case(word));
        self.booleans += u64::from(is_boolean.contains(&true));
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return;
        }
        self.with_digits += 1;
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            self.padded += 1;
            self.has_code |= text.len() > 2;
        }
        let marked = regex!(
            r"(?x) ^ [<>≤≥~≈=]{0,2} \ ? [-−–]? \p{Sc}? [0-9]+ (?: [.,] [0-9]+ )*
            \ ? (?: [*†‡]{1,3} | [\p{L}°²³/]{1,6} )? $"
        );
        if marked.is_match(text) {
            self.marked += 1;
            let unit = text.rsplit(|own: char| own.is_ascii_digit()).next();
            let unit = unit.filter(|unit| unit.contains(char::is_alphabetic));
            if let Some(unit) = unit.filter(|_| self.units.len() < 2) {
                self.units.insert(unit.trim().to_owned());
            }
        }
    }

    /// How many cells may be measures. With several units, as in `9M` and `2B`, the numbers alone
    /// would not be.
    pub fn measures(&self) -> u64 {
        if self.units.len() > 1 { 0 } else { self.marked }
    }

    /// How many different words there are, if they are few.
    pub fn few(&self) -> Option<u64> {
        (self.words.len() <= FEW_WORDS).then_some(self.words.len() as u64)
    }

    /// The words from January to December, if they are several and all name months.
    pub fn in_order_of_months(&self) -> Option<Vec<String>> {
        let numbered = |word: &String| {
            let start = word.trim_end_matches('.').to_lowercase();
            let number = find_month(|name| start.len() >= 3 && name.starts_with(&start))?;
            Some((number, word.clone()))
        };
        let months: BTreeSet<_> = self.words.iter().map(numbered).collect::<Option<_>>()?;
        let are_all_kept = (2..MAX_WORDS).contains(&months.len());
        are_all_kept.then(|| months.into_iter().map(|(_, word)| word).collect())
    }
}
