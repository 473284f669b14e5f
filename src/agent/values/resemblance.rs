//! How much a stored value resembles what a person wrote.

use regex::regex;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::agent::search::words;

/// The score of a value whose words are all in the text. A value with only some of its words there
/// scores that fraction.
pub const ALL_WORDS: f32 = 1.0;
/// The score of a value whose initials are in the text, as `UK` is for `United Kingdom`.
pub const INITIALS: f32 = 2.0;
/// The score of a value that stands in the text as it is.
const VERBATIM: f32 = 3.0;
/// How many of a text's words are compared.
const MAX_WORDS: usize = 60;

/// A text that values are compared with.
pub struct Phrase {
    /// The folded text, with a space at each end.
    padded: String,
    /// The folded words, indexed by their first byte. Stop words such as "the" are left out.
    content_words: Vec<Vec<String>>,
    /// The words that the text writes in capitals, folded.
    abbreviations: Vec<String>,
}

/// A text's words and numbers with one space between, in lower case and without accents.
pub fn fold(text: &str) -> String {
    let mut folded = String::new();
    let mut last = ' ';
    let letters = text.nfkd().filter(|&letter| !is_combining_mark(letter));
    for letter in letters.flat_map(char::to_lowercase) {
        if letter.is_alphanumeric() {
            let starts_a_word = !last.is_alphanumeric() || last.is_numeric() != letter.is_numeric();
            if starts_a_word && !folded.is_empty() {
                folded.push(' ');
            }
            folded.push(letter);
        }
        last = letter;
    }
    folded
}

impl Phrase {
    pub fn new(text: &str) -> Self {
        let folded = fold(text);
        let mut content_words = vec![Vec::new(); 256];
        let own_words = folded.split(' ').filter(|word| !words(word).is_empty());
        for word in own_words.take(MAX_WORDS) {
            content_words[usize::from(word.as_bytes()[0])].push(word.to_owned());
        }
        let capitals = regex!(r"\b(?:\p{Lu}\.?){2,5}\b").find_iter(text);
        Self {
            padded: format!(" {folded} "),
            content_words,
            abbreviations: capitals
                .map(|found| fold(found.as_str()).replace(' ', ""))
                .collect(),
        }
    }

    /// Scores a folded value. It is zero if the value has nothing in common with the text.
    pub fn resemblance(&self, value: &str) -> f32 {
        if value.is_empty() {
            return 0.0;
        }
        if self.abbreviations.iter().any(|short| short == value) {
            return VERBATIM;
        }
        let mut all = 0;
        let mut shared = 0;
        let mut shares_a_long_word = false;
        for word in value.split(' ') {
            all += 1;
            let candidates = word
                .bytes()
                .next()
                .map_or(&[][..], |first| &self.content_words[usize::from(first)]);
            if candidates.iter().any(|own| are_alike(own, word)) {
                shared += 1;
                shares_a_long_word |= word.len() >= 4 && !word.starts_with(char::is_numeric);
            }
        }
        if (shared > 0 || has_no_spaces(value)) && value.len() > 2 && self.says(value) {
            // A longer phrase is less likely to be there by chance.
            VERBATIM + all as f32 / 10.0
        } else if self.abbreviates(value) {
            INITIALS
        } else if shares_a_long_word {
            ALL_WORDS * shared as f32 / all as f32
        } else {
            0.0
        }
    }

    /// Whether the text has this folded word, perhaps with an s after it.
    pub fn has_word(&self, word: &str) -> bool {
        self.says(word) || self.says(&format!("{word}s"))
    }

    fn says(&self, value: &str) -> bool {
        let stands_alone = |at: usize| {
            self.padded[..at].ends_with(' ') && self.padded[at + value.len()..].starts_with(' ')
        };
        let mut places = self.padded.match_indices(value);
        places.any(|(at, _)| stands_alone(at) || has_no_spaces(value))
    }

    fn abbreviates(&self, value: &str) -> bool {
        if self.abbreviations.is_empty() || !value.contains(' ') {
            return false;
        }
        let main_words = value
            .split(' ')
            .filter(|word| !["of", "the", "and"].contains(word));
        let initials: String = main_words.filter_map(|word| word.chars().next()).collect();
        self.abbreviations.contains(&initials)
    }
}

/// Whether two folded words are the same but for an ending, as in `Canada` and `Canadian`, or but
/// for one typo.
pub fn are_alike(one: &str, other: &str) -> bool {
    if one == other {
        return true;
    }
    let pairs = one.bytes().zip(other.bytes());
    let common = pairs.take_while(|(own, theirs)| own == theirs).count();
    if common == 0 || one.starts_with(char::is_numeric) {
        return false;
    }
    let shorter = one.len().min(other.len());
    let longer = one.len().max(other.len());
    let is_plural = common == shorter && longer == shorter + 1 && shorter >= 3;
    let differs_in_ending = common >= 4 && shorter - common <= 1 && longer - common <= 3;
    let from_the_end = one.bytes().rev().zip(other.bytes().rev());
    let common_end = from_the_end
        .take_while(|(own, theirs)| own == theirs)
        .count();
    // One typo changes at most two letters, of up to two bytes each in most alphabets.
    let may_be_a_typo = shorter >= 5 && longer - shorter <= 1 && common + common_end + 4 >= longer;
    is_plural || differs_in_ending || (may_be_a_typo && strsim::osa_distance(one, other) <= 1)
}

/// Whether the value is in a script that puts no spaces between words.
fn has_no_spaces(value: &str) -> bool {
    !value.is_ascii() && regex!(r"^[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}").is_match(value)
}
