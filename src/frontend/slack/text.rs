//! Slack's markup, into and out of plain text.

use regex::{Captures, regex};

/// A message as its author typed it, without the mention of the bot. No user's id survives.
pub fn as_typed(text: &str, bot: &str) -> String {
    let markup = regex!(r"<([^<>|]*)(?:\|([^<>]*))?>");
    let plain = markup.replace_all(text, |found: &Captures<'_>| {
        let target = &found[1];
        let label = found
            .get(2)
            .map(|label| label.as_str())
            .filter(|label| !label.is_empty());
        match (target.chars().next(), label) {
            _ if target.strip_prefix('@') == Some(bot) => String::new(),
            (Some('@'), label) => format!("@{}", label.unwrap_or("someone")),
            (Some('#'), label) => format!("#{}", label.unwrap_or("channel")),
            (_, Some(label)) if is_abridged(label, target) => target.to_owned(),
            // Slack turns `users.id` into a link, and keeps what was typed as its label.
            (_, Some(label)) => label.to_owned(),
            (Some('!'), None) => format!("@{}", target[1..].split('^').next().unwrap_or_default()),
            (_, None) => target.to_owned(),
        }
    });
    plain
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

pub fn mentions(text: &str, user: &str) -> bool {
    text.contains(&format!("<@{user}>")) || text.contains(&format!("<@{user}|"))
}

/// Whether Slack made the label by shortening an address that was pasted. It cuts a long one with
/// an ellipsis, and drops `https://`. A bare name that it has linked by itself gets `http://`.
fn is_abridged(label: &str, target: &str) -> bool {
    let Some((scheme, address)) = target.split_once("://") else {
        return false;
    };
    let starts_address = |start: &str| {
        [target, address, address.trim_start_matches("www.")]
            .iter()
            .any(|whole| whole.starts_with(start))
    };
    match label.split_once('…') {
        Some((start, _)) => starts_address(start.trim_end_matches('[')),
        None => scheme == "https" && label.contains('/') && starts_address(label),
    }
}

/// Text in which Slack finds no mention and no link markup.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
