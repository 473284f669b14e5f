//! Slack's markup, into and out of plain text.

use regex::{Captures, regex};

/// A message as its author typed it, without the mention of the bot. No user's id survives.
pub fn as_typed(text: &str, bot: &str) -> String {
    let markup = regex!(r"<([^<>|]*)(?:\|([^<>]*))?>");
    let plain = markup.replace_all(text, |found: &Captures<'_>| {
        let (target, label) = (&found[1], found.get(2).map(|label| label.as_str()).filter(|label| !label.is_empty()));
        match (target.chars().next(), label) {
            _ if target.strip_prefix('@') == Some(bot) => String::new(),
            (Some('@'), label) => format!("@{}", label.unwrap_or("someone")),
            (Some('#'), label) => format!("#{}", label.unwrap_or("channel")),
            // Slack turns `users.id` into a link, and keeps what was typed as its label.
            (_, Some(label)) => label.to_owned(),
            (Some('!'), None) => format!("@{}", target[1..].split('^').next().unwrap_or_default()),
            (_, None) => target.to_owned(),
        }
    });
    plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
