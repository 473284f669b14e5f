//! A wording as the audit keeps it: with its references, and with no value of the result.

use std::collections::HashSet;

use regex::{Captures, regex};

use super::reference::Reference;
use super::sheet::Sheet;
use crate::agent::numerals::numerals;
use crate::agent::values::fold;

/// Replaces a value that the model has written out.
const LEFT_OUT: &str = "{…}";
/// A word of a value that is shorter than this counts only as a whole word, not inside another.
const MIN_PART_BYTES: usize = 4;

/// The words of every value that the model has been shown, in lower case and without accents. The
/// model is told to refer to cells, but it may copy a name, or a part of one.
pub struct SeenWords(HashSet<String>);

impl SeenWords {
    /// `recalled` is text that may quote an earlier result. Its words count unless people have
    /// `said` them.
    pub fn new<'a>(
        sheets: impl IntoIterator<Item = &'a Sheet>,
        recalled: &str,
        said: &str,
    ) -> Self {
        let mut words = &words_of(recalled) - &words_of(said);
        for value in sheets.into_iter().flat_map(Sheet::seen_values) {
            words.extend(words_of(value));
        }
        Self(words)
    }

    /// The template, less each number and each word that may be from a value.
    pub fn take_out_of(&self, template: &str, language: &str) -> String {
        let piece = |found: &Captures<'_>| {
            let reference = found.get(1).map(|own| Reference::read(own.as_str()));
            match reference {
                None => self.take_out_of_prose(&found[0], language),
                Some(None | Some(Reference::Date(_))) => LEFT_OUT.to_owned(),
                Some(Some(_)) => found[0].to_owned(),
            }
        };
        let pieces = regex!(r"\{([^{}]*)\}|[^{}]+");
        pieces.replace_all(template, piece).into_owned()
    }

    fn take_out_of_prose(&self, text: &str, language: &str) -> String {
        let mut text = text.to_owned();
        for numeral in numerals(&text, language).into_iter().rev() {
            text.replace_range(numeral.place, LEFT_OUT);
        }
        let word = |found: &Captures<'_>| match &found[0] {
            word if word.contains(char::is_numeric) || self.is_in(word) => LEFT_OUT.to_owned(),
            word => word.to_owned(),
        };
        regex!(r"\w+").replace_all(&text, word).into_owned()
    }

    /// Whether the word is a seen word, or contains one.
    fn is_in(&self, word: &str) -> bool {
        let word = fold(word);
        let is_a_part = |own: &String| own.len() >= MIN_PART_BYTES && word.contains(own.as_str());
        self.0.contains(&word) || self.0.iter().any(is_a_part)
    }
}

fn words_of(text: &str) -> HashSet<String> {
    fold(text).split_whitespace().map(str::to_owned).collect()
}
