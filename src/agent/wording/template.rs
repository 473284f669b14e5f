//! A wording as the audit keeps it: with its references, and with no value of the result.

use std::collections::HashSet;

use regex::{Captures, regex};

use super::reference::Reference;
use super::sheet::Sheet;
use crate::agent::numerals::numerals;

/// What stands where the model has written a value out.
const LEFT_OUT: &str = "{…}";
/// A shorter word of a cell counts only where it stands alone.
const MIN_PART_BYTES: usize = 4;

/// The model is told to refer to cells, but it has seen them, and may copy a name or a part of one.
/// So each number goes, and each word that holds a word of some cell.
pub fn without_values<'a>(
    template: &str,
    sheets: impl IntoIterator<Item = &'a Sheet>,
    language: &str,
) -> String {
    let cell_words: HashSet<String> = sheets.into_iter().flat_map(words_of).collect();
    let is_from_a_cell = |word: &str| {
        let word = word.to_lowercase();
        let is_in_it = |own: &String| own.len() >= MIN_PART_BYTES && word.contains(own.as_str());
        cell_words.contains(&word) || cell_words.iter().any(is_in_it)
    };
    let own_text = |text: &str| {
        let mut text = text.to_owned();
        for numeral in numerals(&text, language).into_iter().rev() {
            text.replace_range(numeral.place, LEFT_OUT);
        }
        let word = |found: &Captures<'_>| match &found[0] {
            word if is_from_a_cell(word) || word.contains(char::is_numeric) => LEFT_OUT.to_owned(),
            word => word.to_owned(),
        };
        regex!(r"\w+").replace_all(&text, word).into_owned()
    };
    let piece = |found: &Captures<'_>| match found.get(1).map(|own| Reference::read(own.as_str())) {
        None => own_text(&found[0]),
        Some(None | Some(Reference::Date(_))) => LEFT_OUT.to_owned(),
        Some(Some(_)) => found[0].to_owned(),
    };
    let pieces = regex!(r"\{([^{}]*)\}|[^{}]+");
    pieces.replace_all(template, piece).into_owned()
}

/// In lower case, the words of each cell that the model was shown.
fn words_of(sheet: &Sheet) -> impl Iterator<Item = String> {
    let columns = sheet.columns.iter();
    let extremes = columns.flat_map(|column| column.highest.iter().chain(&column.lowest));
    let cells = sheet.shown.values().chain(extremes).flatten().flatten();
    let words = cells.flat_map(|cell| regex!(r"[^\W_]+").find_iter(cell));
    words.map(|word| word.as_str().to_lowercase())
}
