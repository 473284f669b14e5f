//! The form of Always allow as text, for a front end that has no check boxes.

use regex::regex;

use crate::job::approval::{MAX_DAYS, STANDING_DAYS, Terms};
use crate::job::refusal::ActRefusal;
use crate::render::line;

/// A line for each literal, with a box to put an x in, and a line for the days.
pub fn checklist(choices: &[String]) -> String {
    let boxes = (1..)
        .zip(choices)
        .map(|(number, place)| format!("[ ] {number}. {}\n", line(place, 80)));
    format!("{}For {STANDING_DAYS} days", String::from_iter(boxes))
}

/// Reads such a list, or numbers and days alone, as in "1 3 for 30 days".
pub fn read(text: &str) -> Result<Terms, ActRefusal> {
    let mut terms = Terms::default();
    for typed in text.lines() {
        let unclear = || {
            ActRefusal::Declined(format!(
                "I cannot read \"{}\". Choose values by their numbers, and give a term like \"for \
                 30 days\".",
                line(typed, 60)
            ))
        };
        if let Some(found) = regex!(r"^\s*\[\s*([xX✓✔]?)\s*\]\s*([0-9]{1,3})\b").captures(typed)
        {
            if !found[1].is_empty() {
                terms.chosen.push(found[2].parse().map_err(|_| unclear())?);
            }
            continue;
        }
        let form = regex!(
            r"(?i)^\s*(?:none|(?<numbers>(?:[0-9]{1,3}\b[\s,]*)*?))\s*(?:(?:for\s+)?\b(?<days>[0-9]+)\s*days?)?\s*$"
        );
        let found = form.captures(typed).ok_or_else(unclear)?;
        let numbers = found.name("numbers").map_or("", |numbers| numbers.as_str());
        terms.chosen.extend(
            numbers
                .split([' ', ',', '\t'])
                .flat_map(str::parse::<usize>),
        );
        if let Some(days) = found.name("days") {
            terms.days = read_days(days.as_str()).map_err(ActRefusal::Declined)?;
        }
    }
    Ok(terms)
}

/// Gives a sentence on a number that is out of range.
pub fn read_days(digits: &str) -> Result<u32, String> {
    let days = digits
        .parse()
        .ok()
        .filter(|days| (1..=MAX_DAYS).contains(days));
    days.ok_or_else(|| format!("A term is from 1 to {MAX_DAYS} days."))
}
