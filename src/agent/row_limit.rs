//! Tells a row limit that the asker wanted from one that the model chose, and that may hide rows.

use regex::regex;

use super::numerals::{Numeral, numerals};
use crate::job::query::{Origin, Query};
use crate::render::Notation;
use crate::sql::rows::Rows;

/// Whether the rows fill a limit that the model chose, rather than the asker.
pub fn may_have_more(question: &str, query: &Query, rows: &Rows) -> bool {
    let facts = query.sql.facts();
    let count = rows.rows.len() as u64;
    // A limit in a subquery ends a listing just as well.
    let fills_inner_limit = count > 1 && facts.inner_limits.contains(&count);
    let fills_a_limit = count > 0 && (facts.limit == Some(count) || fills_inner_limit);
    if !query.origin.is_from_model() || !fills_a_limit {
        return false;
    }
    let note_asks = match &query.origin {
        Origin::Revised { note, .. } => asks_for_rows(note, count),
        _ => false,
    };
    // "Who is the oldest?" asks for one row without saying so.
    let is_superlative = count == 1 && facts.order.is_some();
    !(asks_for_rows(question, count) || note_asks || is_superlative)
}

/// Whether a question in a language other than English has this number, and not as a length of
/// time. That is taken for the asker's own limit.
pub fn names_the_count(question: &str, locale: &str, count: usize) -> bool {
    let notation = Notation::new(locale);
    let is_a_length_of_time = regex!(
        r"(?i)^[\s-]*(?:%|tag|woche|monat|jahr|jour|semaine|mois|ans?\b|d[ií]as?|seman|mes|a[nñ]o|个?[天周月年])"
    );
    let is_it = |numeral: &Numeral| {
        numeral.value == count.to_string()
            && !is_a_length_of_time.is_match(&question[numeral.place.end..])
    };
    notation.language() != "en" && numerals(question, notation.language()).iter().any(is_it)
}

/// Whether `text` has this number as a count of rows, as "top 10" does and "last 10 days" does not.
fn asks_for_rows(text: &str, count: u64) -> bool {
    let leads_to_a_count = regex!(
        r"(?ix) (?: \b (?: top | first | last | bottom | latest | limit (?:\ to)? | list | show
                         | give | get | find | name | me | the | which ) \s+
                  | 前
                  | ^ (?: (?: only | just | any ) \s+ )? ) $"
    );
    let is_a_unit = regex!(
        r"(?i)^(?:st|nd|rd|th)\b|^[\s-]*(?:%|percent|minute|hour|day|week|month|quarter|year|天)"
    );
    let follows_a_count =
        regex!(r"(?i)^\s+(?:most|least|best|worst|top|rows|results|random|\w+est)\b");
    let mut numerals = numerals(text, "en");
    numerals.retain(|numeral| numeral.value == count.to_string());
    numerals
        .into_iter()
        .map(|numeral| numeral.place)
        .any(|place| {
            let before = &text[..place.start];
            let after = &text[place.end..];
            follows_a_count.is_match(after)
                || (leads_to_a_count.is_match(before) && !is_a_unit.is_match(after))
        })
}
