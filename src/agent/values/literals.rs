//! Compares the strings in a draft with the values that are known to be stored.

use std::collections::HashSet;

use super::KnownValues;
use super::resemblance::{ALL_WORDS, Phrase, fold};
use crate::job::past_step::{Lookup, NearMiss, PastStep, UnseenValue};
use crate::render::line;
use crate::sql::catalog::ColumnName;
use crate::sql::guard::Comparison;
use crate::sql::profile::Profile;

/// How many stored values the model is offered in place of one string.
const NEAREST: usize = 6;
/// How many times in one turn a draft is sent back for its strings.
const MAX_CORRECTIONS: usize = 2;

/// What is wrong or doubtful about a draft's strings.
#[derive(Default)]
pub struct LiteralCheck {
    /// The strings to send back, of which the model has not been told before.
    pub near_misses: Vec<NearMiss>,
    /// The strings that match no value seen so far, and are not known to be absent.
    pub unseen: Vec<UnseenValue>,
    /// A sentence for the card on each string that is missing from a column's complete list of
    /// values.
    pub cautions: Vec<String>,
}

/// All that has been seen of the column in one comparison.
struct Evidence<'a> {
    values: Vec<&'a String>,
    /// Whether the column holds no other values.
    is_whole: bool,
    /// Whether the model has been shown all the column's values.
    was_shown_whole: bool,
    /// Whether this turn has searched the column for this very string.
    was_searched: bool,
}

impl KnownValues {
    /// `steps` gives the values that the turn has looked up, and what the model has been told.
    pub fn check_literals(&self, comparisons: &[Comparison], steps: &[PastStep]) -> LiteralCheck {
        let mut check = LiteralCheck::default();
        let mut done = HashSet::new();
        for comparison in comparisons {
            if is_a_label(&comparison.text) && done.insert((&comparison.columns, &comparison.text))
            {
                check.add(comparison, self.evidence(comparison, steps), comparisons);
            }
        }
        let told: Vec<&[NearMiss]> = steps.iter().filter_map(PastStep::near_misses).collect();
        let was_told = |miss: &NearMiss| told.iter().any(|earlier| earlier.contains(miss));
        check
            .near_misses
            .retain(|miss| told.len() < MAX_CORRECTIONS && !was_told(miss));
        check
    }

    fn evidence<'a>(&'a self, comparison: &Comparison, steps: &'a [PastStep]) -> Evidence<'a> {
        let mut profiles: Vec<&Profile> = steps.iter().flat_map(PastStep::found).collect();
        profiles.retain(|profile| comparison.columns.contains(&profile.column));
        let mut was_shown_whole = profiles.iter().any(|profile| profile.is_whole);
        for known in comparison
            .columns
            .iter()
            .filter_map(|name| self.column(name))
        {
            profiles.push(&known.profile);
            was_shown_whole |= known.is_listed_whole();
        }
        let has_whole_list = |name: &ColumnName| {
            let mut profiles = profiles.iter();
            profiles.any(|profile| profile.column == *name && profile.is_whole)
        };
        let mut values: Vec<&String> = profiles.iter().flat_map(|known| &known.values).collect();
        values.sort();
        values.dedup();
        let wanted = fold(&comparison.text);
        let searched_for_it = |step: &PastStep| {
            let is_on_it = |found: &Profile| comparison.columns.contains(&found.column);
            let Some(Lookup::Values { words, .. }) = step.lookup() else {
                return false;
            };
            step.found().iter().any(is_on_it) && words.iter().any(|word| fold(word) == wanted)
        };
        Evidence {
            was_searched: steps.iter().any(searched_for_it),
            values,
            is_whole: comparison.columns.iter().all(has_whole_list),
            was_shown_whole,
        }
    }
}

impl LiteralCheck {
    /// Judges one comparison. `all` holds every comparison of the draft.
    fn add(&mut self, comparison: &Comparison, evidence: Evidence<'_>, all: &[Comparison]) {
        let column = &comparison.columns[0];
        let text = &comparison.text;
        let mut values = evidence.values;
        let is_seen = values.iter().any(|value| comparison.matches(value));
        // Ignore the values that some comparison on this column matches: the draft may test both
        // spellings on purpose.
        let on_the_column: Vec<&Comparison> = all
            .iter()
            .filter(|other| other.columns == comparison.columns)
            .collect();
        values.retain(|value| !on_the_column.iter().any(|other| other.matches(value)));

        let mut nearest = respellings(comparison, &values);
        let is_absent = evidence.is_whole && !is_seen && nearest.is_empty();
        if is_absent {
            nearest = lookalikes(text, &values);
            let caution = format!("'{text}' is not among the known values of {column}.");
            self.cautions.push(line(&caution, 300));
        }
        // A string that is known to be absent, with nothing like it, rightly finds no rows.
        let is_known_absent = nearest.is_empty() && (evidence.is_whole || evidence.was_searched);
        // A model that has seen the whole list and names something else may well mean to.
        if !nearest.is_empty() || (is_absent && !evidence.was_shown_whole) {
            self.near_misses.push(NearMiss {
                column: column.clone(),
                text: text.clone(),
                nearest,
            });
        }
        if !is_seen && !is_known_absent {
            self.unseen.push(UnseenValue {
                column: column.clone(),
                text: text.clone(),
            });
        }
    }
}

/// Whether the text is made of words. A date or a number that is absent is not taken for a
/// misspelling.
fn is_a_label(text: &str) -> bool {
    let is_a_time = regex::regex!(r"^\d{4}-\d\d-\d\dT").is_match(text);
    text.contains(char::is_alphabetic) && !is_a_time
}

/// The values that would match but for letter case, accents, spaces or punctuation.
fn respellings(comparison: &Comparison, values: &[&String]) -> Vec<String> {
    let squeezed = |text: &str| fold(text).replace(' ', "");
    let wanted = squeezed(&comparison.text);
    let is_open_before = comparison.is_pattern() && comparison.text.starts_with('%');
    let is_open_after = comparison.is_pattern() && comparison.text.ends_with('%');
    let would_match = |value: &&&String| match (is_open_before, is_open_after) {
        (true, true) => fold(value).contains(&fold(&comparison.text)),
        (true, false) => squeezed(value).ends_with(&wanted),
        (false, true) => squeezed(value).starts_with(&wanted),
        // "A+" is not "A-" misspelt, nor is "C#" "C".
        (false, false) => squeezed(value) == wanted && signs(value) == signs(&comparison.text),
    };
    let respelt = values.iter().filter(would_match).take(NEAREST);
    respelt.map(|&value| value.clone()).collect()
}

/// The signs at the end of a text, where they are likely to carry meaning.
fn signs(text: &str) -> &str {
    let text = text.trim_end_matches([' ', '.']);
    &text[text.trim_end_matches(['+', '-', '#', '*']).len()..]
}

/// The values that the text abbreviates, spells out, contains, or nearly spells.
fn lookalikes(text: &str, values: &[&String]) -> Vec<String> {
    let phrase = Phrase::new(text);
    let folded = fold(text);
    let digits = |text: &str| text.matches(char::is_numeric).collect::<String>();
    let mut scored = Vec::new();
    for &value in values.iter().filter(|value| signs(value) == signs(text)) {
        let own = fold(value);
        let similarity = strsim::normalized_damerau_levenshtein(&folded, &own) as f32;
        let is_typo = similarity >= 0.75 && digits(&folded) == digits(&own);
        let holds_text = format!(" {own} ").contains(&format!(" {folded} "));
        let initials: String = folded
            .split(' ')
            .filter_map(|word| word.chars().next())
            .collect();
        let is_short_for_it = own.replace(' ', "") == initials;
        if is_typo || holds_text || is_short_for_it || phrase.resemblance(&own) >= ALL_WORDS {
            scored.push((similarity, value));
        }
    }
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let best = scored.into_iter().take(NEAREST);
    best.map(|(_, value)| value.clone()).collect()
}
