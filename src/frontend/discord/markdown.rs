//! Messages as Discord's Markdown, with everything that came from outside escaped.

use regex::{Captures, regex};
use serde_json::{Value, json};
use serenity::all::{ButtonStyle, CreateActionRow, CreateAllowedMentions, CreateButton};

use crate::job::button::Button;
use crate::render::{self, Block, Emphasis, Limits, Message, Span, TableLimits};

/// The most that a form's input holds.
pub const FORM_CHARS: usize = 4000;

/// A message holds 2,000 characters. Discord does not say how it counts them, and UTF-16 units
/// are the safe way.
pub static LIMITS: Limits = Limits {
    capacity: 2000,
    cost: |each| block(each, &[]).encode_utf16().count() + 1,
    fenced: true,
    has_table_blocks: false,
    // The limit is 10 MiB, for the file and its wrapping.
    file_bytes: Some(10_000_000),
    table: TableLimits {
        rows: 15,
        columns: 10,
        cell_width: 48,
        line_width: 76,
    },
};

/// A message's text. `roles` tells which of the ids in it are those of roles.
pub fn content(message: &Message, roles: &[String]) -> String {
    message
        .blocks
        .iter()
        .map(|each| block(each, roles))
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

/// A message's buttons, each carrying its ticket.
pub fn buttons(message: &Message) -> Vec<CreateActionRow> {
    let button = |button: &Button| {
        CreateButton::new(button.to_string())
            .label(render::label(button))
            .style(match render::emphasis(button.action) {
                Emphasis::Go => ButtonStyle::Success,
                Emphasis::Stop => ButtonStyle::Danger,
                Emphasis::Plain => ButtonStyle::Secondary,
            })
    };
    message
        .buttons
        .chunks(5)
        .map(|row| CreateActionRow::Buttons(row.iter().map(button).collect()))
        .collect()
}

/// The setting under which a message pings nobody, whatever its text.
pub fn no_mentions() -> CreateAllowedMentions {
    CreateAllowedMentions::new()
}

/// The setting under which a message pings just those whom code has put in it for that.
pub fn allowed_mentions(message: &Message, roles: &[String]) -> Value {
    let pinged = message.spans().filter_map(|span| match span {
        Span::Ping(id) => Some(id.own_part()),
        _ => None,
    });
    let (roles, users): (Vec<&str>, Vec<&str>) =
        pinged.partition(|id| roles.iter().any(|role| role == id));
    json!({ "parse": [], "users": users, "roles": roles })
}

/// Whether it has an id that may be a user's or a role's.
pub fn needs_roles(message: &Message) -> bool {
    message
        .spans()
        .any(|span| matches!(span, Span::Ping(_) | Span::Person { name: None, .. }))
}

fn span(span: &Span, roles: &[String]) -> String {
    match span {
        // A username is unique, whereas a mention shows a nickname.
        Span::Text(text)
        | Span::Person {
            name: Some(text), ..
        } => escape(text),
        Span::Bold(text) => format!("**{}**", escape(text)),
        Span::Time { at_ms } => format!("<t:{}:f>", at_ms / 1000),
        Span::Ping(id) | Span::Person { id, name: None } => {
            let is_a_role = roles.iter().any(|role| role == id.own_part());
            format!("<@{}{}>", if is_a_role { "&" } else { "" }, id.own_part())
        }
        Span::Channel(id) => format!("<#{id}>"),
        // A label could close the brackets of a masked link, so it stands before a bare one.
        Span::Link { label, url } => format!("{} {url}", escape(label)),
    }
}

fn block(block: &Block, roles: &[String]) -> String {
    // SQL that holds a fence never gets here; it goes in a file. Other text is parted by a space of
    // no width.
    let fenced = |language: &str, text: &str| {
        let text = if text.contains("```") {
            text.replace('`', "`\u{200B}")
        } else {
            text.to_owned()
        };
        format!("```{language}\n{text}\n```")
    };
    match block {
        Block::Heading(text) => format!("**{}**", escape(text)),
        Block::Text(text) => escape(text),
        Block::Field { label, value } => format!("**{}:** {}", escape(label), escape(value)),
        Block::Code { language, text } => fenced(language, text),
        Block::Table(table) => fenced("", &table.aligned()),
        Block::Line(spans) => spans.iter().map(|each| span(each, roles)).collect(),
        Block::Note(text) => format!("-# {}", escape(text)),
    }
}

fn escape(text: &str) -> String {
    // In order: marks of style; tags such as <@1> and <t:1>; links; and what starts a heading,
    // quote or list.
    let markup = regex!(
        r"(?m)(?<inside>[[:alnum:]]_[[:alnum:]])|(?<a>[\\*_~`|\[])|(?<b><(?:[@#/[:alpha:]]|:\w))|(?<c>://)|^[ \t]*(?:\d+(?<d>\.)[ \t]|(?<e>[#>]|[-+][ \t#]))"
    );
    let escape = |found: &Captures<'_>| match (
        found.get(0),
        ["a", "b", "c", "d", "e"]
            .into_iter()
            .find_map(|name| found.name(name)),
    ) {
        (Some(whole), Some(mark)) => {
            format!(
                "{}\\{}",
                &text[whole.start()..mark.start()],
                &text[mark.start()..whole.end()]
            )
        }
        _ => found[0].to_owned(),
    };
    // An invitation is shown as a link even with no scheme.
    markup
        .replace_all(text, escape)
        .replace("discord.gg/", "discord.gg\u{200B}/")
}
