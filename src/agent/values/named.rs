//! The stored values that a question names, for a model that cannot find them in a list.

use super::resemblance::{INITIALS, Phrase, are_alike, fold};
use super::{KnownColumn, KnownValues};
use crate::agent::numerals::numerals;
use crate::sql::catalog::ColumnName;

/// In a list of up to this many values, a part of a value or a near spelling is enough for a match.
const SHORT_LIST: usize = 30;
/// In a list of more than this many values, almost any common word is some value.
const LONG_LIST: usize = 300;

/// A value that some words of a question stand for.
pub struct NamedValue {
    pub column: ColumnName,
    pub text: String,
    /// Whether the text is one item of a value that lists several, as in "reading, chess".
    pub is_an_item: bool,
    /// The words of the value that the question has.
    pub words: Vec<String>,
    is_whole: bool,
}

impl KnownValues {
    /// Where two values share words of the question, only the one that accounts for more is given.
    pub fn named_in(&self, question: &str) -> Vec<NamedValue> {
        let phrase = Phrase::new(question);
        let mut candidates = Vec::new();
        for found in self.resembling(question) {
            let known = &self.columns[found.column];
            let value = &known.profile.values[found.value];
            let texts = if known.holds_lists() {
                value.split(", ").collect()
            } else {
                vec![value.as_str()]
            };
            for text in texts {
                let is_likely =
                    known.profile.values.len() <= SHORT_LIST || is_spelt_out(text, question, known);
                candidates.extend(NamedValue::of(text, known, &phrase).filter(|_| is_likely));
            }
        }
        candidates.sort_by_key(|own| {
            std::cmp::Reverse((
                own.words.len(),
                own.is_whole,
                phrase.has_word(&own.words[0]),
            ))
        });
        let mut kept: Vec<NamedValue> = Vec::new();
        for candidate in candidates {
            let is_taken = |word: &String| {
                let mut taken = kept.iter().flat_map(|better| &better.words);
                taken.any(|other| are_alike(word, other))
            };
            if !candidate.words.iter().all(is_taken) {
                kept.push(candidate);
            }
        }
        kept
    }

    /// All of a column's values, if they are known and few.
    pub fn short_list(&self, column: &ColumnName) -> Option<&[String]> {
        let known = self
            .column(column)
            .filter(|known| known.is_listed_whole())?;
        Some(&known.profile.values)
    }
}

/// Whether the question has the whole value, or its initials. In a long list, initials do not
/// count, and a one-word value must also match in letter case.
fn is_spelt_out(value: &str, question: &str, column: &KnownColumn) -> bool {
    let folded = fold(value);
    let phrase = Phrase::new(question);
    if column.profile.values.len() <= LONG_LIST {
        return phrase.has_word(&folded) || phrase.resemblance(&folded) == INITIALS;
    }
    let (_first_word, rest) = question.split_once(' ').unwrap_or_default();
    phrase.has_word(&folded) && (folded.contains(' ') || rest.contains(value))
}

impl NamedValue {
    /// A single word stands for a longer value only if it is that value's first or last word, and
    /// is not a number.
    fn of(text: &str, known: &KnownColumn, question: &Phrase) -> Option<Self> {
        let folded = fold(text);
        let all = Vec::from_iter(folded.split(' '));
        let is_abbreviated = question.resemblance(&folded) == INITIALS;
        let is_said = |word: &&&str| is_abbreviated || question.resemblance(word) > 0.0;
        let words = Vec::from_iter(all.iter().filter(is_said).map(|word| (*word).to_owned()));
        let is_whole = words.len() == all.len();
        let is_telling = match &words[..] {
            [] => false,
            [only] => {
                let is_an_end = [all[0], all[all.len() - 1]].contains(&only.as_str());
                // "Cost" is much like the name "Costa", and is not meant for it.
                let is_plainly_said = is_whole || question.has_word(only);
                is_an_end && is_plainly_said && numerals(only, "en").is_empty()
            }
            several => several.len() * 2 >= all.len(),
        };
        is_telling.then(|| Self {
            column: known.profile.column.clone(),
            text: text.to_owned(),
            is_an_item: known.holds_lists(),
            words,
            is_whole,
        })
    }
}

impl KnownColumn {
    fn holds_lists(&self) -> bool {
        let values = &self.profile.values;
        values.iter().filter(|value| value.contains(", ")).count() * 2 > values.len()
    }
}
