//! The letters by which a spreadsheet names its columns.

use regex::regex;

/// The position of the column with these letters, as in a spreadsheet.
pub fn column_at(letters: &str) -> Option<usize> {
    let add = |number: usize, letter: u8| number * 26 + usize::from(letter - b'A') + 1;
    let is_valid = regex!("^[A-Z]{1,3}$").is_match(letters);
    is_valid.then(|| letters.bytes().fold(0, add) - 1)
}

/// The opposite of [`column_at`].
pub fn letters_of(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    match column / 26 {
        0 => last.to_string(),
        higher => format!("{}{last}", letters_of(higher - 1)),
    }
}
