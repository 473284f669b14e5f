//! The question as a small model is given it, and what its reply must not leave out.

use regex::regex;

use super::period;
use crate::agent::numerals::numerals;
use crate::agent::search::words;
use crate::agent::task::Task;
use crate::agent::values::{KnownValues, NamedValue};

/// The model is slow to read a longer question, and could not follow it.
const MAX_WORDS: usize = 80;

/// The question with any reviewer's notes. A plain follow-up is joined to the questions before it.
pub fn whole(task: &Task) -> String {
    let follow_up =
        regex!(r"(?is)^(?:(?:and|only|just|now|but|what about|how about|same)\b[ ,]*)+(.*)");
    let earlier = task.history.iter().map(|exchange| &exchange.question);
    let mut whole = String::new();
    for question in earlier.chain([&task.question]) {
        whole = match follow_up.captures(question).filter(|_| !whole.is_empty()) {
            Some(found) => followed_by(&whole, &found[1], &task.values),
            None => question.clone(),
        };
    }
    for note in task.notes() {
        whole = followed_by(&whole, note, &task.values);
    }
    whole
}

/// Joins a follow-up to the earlier question. A later period replaces an earlier one, and a later
/// value replaces an earlier value of the same column.
fn followed_by(earlier: &str, later: &str, values: &KnownValues) -> String {
    let mut earlier = earlier.trim_end_matches(['?', '.']).to_owned();
    if period::is_named_in(later) {
        earlier = period::without_period(&earlier);
    }
    let new_values = values.named_in(later);
    let mut replaced = values.named_in(&earlier);
    replaced.retain(|old| new_values.iter().any(|new| new.column == old.column));
    let kept = earlier
        .split_whitespace()
        .filter(|word| !replaced.iter().any(|old| is_word_of(old, word)));
    Vec::from_iter(kept.chain([later])).join(" ")
}

/// Whether the question is too long, or asks for something that the short SQL cannot express.
pub fn is_too_hard(question: &str) -> bool {
    let needs_more = regex!(
        r"(?ix) % | \b (?: why | predict\w* | forecast\w* | correlat\w+ | median | percent\w* | share | ratio | rate
        | cohorts? | retention | churn\w* | running | cumulative | rolling | moving | growth | grew | deviation
        | weekday | second | third | delete | update | insert | drop | remind | schedule | alert ) \b"
    );
    question.split_whitespace().count() > MAX_WORDS
        || needs_more.is_match(question)
        || period::is_more_than_a_period(question)
}

/// Whether the value follows a word such as "not" or "excluding".
pub fn leaves_out(question: &str, value: &NamedValue) -> bool {
    let exclusion = regex!(
        r"(?i)(?:\bnot|n['’]t|\bnon|\bexcluding|\bexcept(?: for)?|\bother than|\bapart from|\bwithout)[ -](?:(?:the|an?|in|been) )*(\S+)"
    );
    let mut exclusions = exclusion.captures_iter(question);
    exclusions.any(|found| is_word_of(value, &found[1]))
}

/// Whether the reply has passed over a number or a negation, and so answers another question.
pub fn is_misread(question: &str, reply: &str) -> bool {
    let negates = regex!(r"(?i)n['’]t\b|\b(?:not|never|excluding|except|without|other than)\b");
    let can_negate = regex!(r"<>|!=|\bNOT\b|\bNULL\b|= 0\b");
    let drops_a_negation = negates.is_match(question) && !can_negate.is_match(reply);
    let numbers = numerals(&period::without_period(question), "en");
    // A number in words may be part of a name, as in "two-person tent".
    let mut needed = numbers
        .iter()
        .filter(|number| number.value != "1" && question.contains(&number.value));
    drops_a_negation || needed.any(|number| !reply.contains(&number.value))
}

fn is_word_of(value: &NamedValue, word: &str) -> bool {
    let stems = words(&value.text);
    words(word).iter().any(|own| stems.contains(own))
}
