//! Small pieces of text: lines, counts, times and sizes.

use jiff::{Timestamp, ZonedDateTime};
use regex::{Captures, Regex, regex};

/// How many blanks in a row [`unbroken`] keeps.
const MAX_BLANKS: usize = 4;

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
    shorten(blanks().replace_all(&visible(text), " ").trim(), chars)
}

/// The whole text on one line, with a mark for each line break. No part of it can then start a
/// line, and pass for one of the bot's.
pub fn unbroken(text: &str) -> String {
    let shorten_gap = |gap: &Captures<'_>| match &gap[0] {
        gap if gap.contains('\n') => " ↵ ".to_owned(),
        gap => gap.chars().take(MAX_BLANKS).collect(),
    };
    blanks()
        .replace_all(&visible(text), shorten_gap)
        .into_owned()
}

/// Text that keeps its lines, each marked as quoted. A line is short enough for one message.
pub fn quotation(text: &str) -> String {
    let mut quoted = Vec::new();
    for line in visible(text.trim()).lines().map(unbroken) {
        let pieces = regex!(r"^$|.{1,500}(?: |$)|.{500}").find_iter(&line);
        quoted.extend(pieces.map(|piece| format!("│ {}", piece.as_str())));
    }
    quoted.join("\n")
}

/// A run of white space, or of letters that are drawn as none. A long one makes a line wrap where
/// its writer wants.
fn blanks() -> &'static Regex {
    regex!(r"[\s\u{115F}\u{1160}\u{2800}\u{3164}\u{FFA0}]+")
}

/// JSON in which every character that could drive a terminal, or reorder the text around it, is
/// escaped. It parses to the same value.
pub fn json(value: &serde_json::Value) -> String {
    let escape = |found: &Captures<'_>| {
        let units = found[0].encode_utf16();
        String::from_iter(units.map(|unit| format!("\\u{unit:04x}")))
    };
    regex!(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]")
        .replace_all(&value.to_string(), escape)
        .into_owned()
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

/// The name of its zone, or else its offset.
pub fn zone_name(at: &ZonedDateTime) -> String {
    let name = at.time_zone().iana_name();
    name.map_or_else(|| at.strftime("UTC%:z").to_string(), str::to_owned)
}
