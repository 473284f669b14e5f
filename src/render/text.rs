//! Small pieces of text: lines, counts, times and sizes.

use jiff::Timestamp;
use regex::{Captures, regex};

/// Replaces characters that could drive a terminal, or reorder the text around them.
pub fn visible(text: &str) -> String {
    let control = regex!(r"\r\n|[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}--[\n\t]]");
    control
        .replace_all(text, |found: &Captures<'_>| {
            if &found[0] == "\r\n" {
                "\n"
            } else {
                "\u{FFFD}"
            }
        })
        .into_owned()
}

/// Text on one line, of at most `chars` characters.
pub fn line(text: &str, chars: usize) -> String {
    shorten(
        &visible(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        chars,
    )
}

/// At most `chars` characters, of which the last is `…` if any were cut.
pub fn shorten(text: &str, chars: usize) -> String {
    match text.chars().nth(chars) {
        Some(_) => text
            .chars()
            .take(chars.saturating_sub(1))
            .chain(['…'])
            .collect(),
        None => text.to_owned(),
    }
}

/// `1 row`, `10,000 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(&number.to_string()),
        if number == 1 { "" } else { "s" }
    )
}

/// Digits with a comma between each three.
pub fn grouped(digits: &str) -> String {
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// A moment as people read it, to the minute and in UTC.
pub fn time(at_ms: i64) -> String {
    Timestamp::from_millisecond(at_ms)
        .unwrap_or(Timestamp::MAX)
        .strftime("%Y-%m-%d %H:%M UTC")
        .to_string()
}

/// A size as people read it, such as `1.5 GiB`.
pub fn bytes(bytes: u64) -> String {
    let units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} bytes"),
        power => format!(
            "{:.1} {}",
            bytes as f64 / (1_u64 << (10 * power)) as f64,
            units[power as usize]
        ),
    }
}
