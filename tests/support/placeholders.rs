//! Takes out of a transcript all that differs from run to run.

use regex::{Captures, Regex, regex};

/// Ids are numbered as they first appear, so that a snapshot shows which of them are the same.
/// Dates in 2020 stay, as those are the tests' own data.
pub fn with_placeholders(text: &str) -> String {
    let replacements = [
        (regex!(r"Receipt [0-9a-f]+"), "Receipt <receipt>"),
        (regex!(r"\b\d[\d,.]* m?s\b"), "<duration>"),
        (
            regex!(r"\b[A-Z][a-z]{2} \d{1,2}, \d{4} \d\d:\d\d"),
            "<time>",
        ),
        (
            regex!(r"\b20(2[1-9]|[3-9]\d)-\d\d-\d\d \d\d:\d\d"),
            "<time>",
        ),
        (regex!(r"\b20(2[1-9]|[3-9]\d)-\d\d-\d\dT[\d:.]+Z"), "<time>"),
        (regex!(r"\b20(2[1-9]|[3-9]\d)-\d\d-\d\d"), "<date>"),
        (regex!(r"\b199\d-01-01|\b20[01]\d-01-01"), "<date>"),
        (regex!(r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun) <"), "<weekday> <"),
        (regex!(r"terminal:[0-9a-f]{12}"), "terminal:<thread>"),
    ];
    let mut text = text.to_owned();
    for (pattern, placeholder) in replacements {
        text = pattern.replace_all(&text, placeholder).into_owned();
    }
    let text = numbered(&text, regex!(r"\b[0-9a-f]{16}\b"), "turn");
    numbered(&text, regex!(r"\b[0-9a-f]{12}\b"), "id")
}

fn numbered(text: &str, pattern: &Regex, name: &str) -> String {
    let mut known: Vec<String> = Vec::new();
    let placeholder = |found: &Captures<'_>| {
        let place = known.iter().position(|id| *id == found[0]);
        let place = place.unwrap_or_else(|| {
            known.push(found[0].to_owned());
            known.len() - 1
        });
        format!("<{name} {}>", place + 1)
    };
    pattern.replace_all(text, placeholder).into_owned()
}
