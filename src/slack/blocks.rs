//! Messages and forms as Block Kit. Text goes in rich text, where nothing is markup.

use serde_json::{Value, json};

use super::text::escape;
use crate::ids::ChannelId;
use crate::intake::Form;
use crate::render::{self, Block, Limits, Message, Table, TableLimits};
use crate::turn::{Action, Button};

/// The most that a form's input holds.
pub const FORM_CHARS: usize = 3000;
/// The id of a form's only block, and of the input in it.
pub const INPUT: &str = "text";

/// A table may hold 10,000 characters, and whole messages have been refused at about 13,000.
/// Charging each block keeps their number under 50.
pub static LIMITS: Limits = Limits {
    capacity: 9000,
    cost: |block| match block {
        Block::Table(table) => {
            200 + table.rows.iter().flatten().map(|cell| cell.encode_utf16().count() + 4).sum::<usize>()
        }
        other => 200 + other.plain().encode_utf16().count(),
    },
    fenced: false,
    file_bytes: Some(50 << 20),
    table: TableLimits { rows: 20, columns: 10, cell_width: 80, line_width: 240 },
};

/// What posting and editing have in common.
pub fn arguments(message: &Message, channel: &ChannelId) -> Value {
    let mut blocks: Vec<Value> = message.blocks.iter().map(block).collect();
    if !message.buttons.is_empty() {
        blocks.push(json!({ "type": "actions", "elements": message.buttons.iter().map(button).collect::<Vec<_>>() }));
    }
    // This text is for notifications and screen readers. An edit has no switch against unfurling,
    // so it must hold no link.
    let summary: Vec<String> =
        message.blocks.iter().filter(|block| !matches!(block, Block::Table(_))).map(Block::plain).collect();
    let summary = escape(&render::shorten(&summary.join("\n"), 700).replace("://", ":\u{200B}//"));
    json!({ "channel": channel, "text": summary, "blocks": blocks, "parse": "none", "link_names": false })
}

fn block(block: &Block) -> Value {
    let literal = |text: &str| json!({ "type": "text", "text": text });
    let bold = |text: &str| json!({ "type": "text", "text": text, "style": { "bold": true } });
    let rich = |kind: &str, elements: Vec<Value>| json!({ "type": "rich_text", "elements": [{ "type": kind, "elements": elements }] });
    match block {
        Block::Heading(text) => rich("rich_text_section", vec![bold(text)]),
        Block::Text(text) => rich("rich_text_section", vec![literal(text)]),
        Block::Field { label, value } => rich("rich_text_section", vec![bold(&format!("{label}: ")), literal(value)]),
        Block::Code { text, .. } => rich("rich_text_preformatted", vec![literal(text)]),
        Block::Note(text) => json!({ "type": "context", "elements": [plain(&escape(text))] }),
        Block::Table(cells) => table(cells),
    }
}

fn table(table: &Table) -> Value {
    // Slack refuses an empty cell.
    let cell = |text: &String| json!({ "type": "raw_text", "text": if text.is_empty() { " " } else { text } });
    let settings = table
        .numeric
        .iter()
        .map(|&is_numeric| json!({ "align": if is_numeric { "right" } else { "left" }, "is_wrapped": !is_numeric }));
    let rows: Vec<Vec<Value>> = table.rows.iter().map(|row| row.iter().map(cell).collect()).collect();
    json!({ "type": "table", "column_settings": settings.collect::<Vec<_>>(), "rows": rows })
}

fn button(button: &Button) -> Value {
    let mut element = json!({ "type": "button", "text": plain(render::label(button.action)), "action_id": button.action.name(), "value": button.to_string() });
    match button.action {
        Action::Approve | Action::Share => element["style"] = json!("primary"),
        Action::Reject | Action::Cancel | Action::Discard => element["style"] = json!("danger"),
        Action::Edit | Action::Revise | Action::Preview | Action::Save => {}
    }
    element
}

/// A submission names no channel or message, so `origin` travels with the form.
pub fn modal(form: &Form, origin: &Value) -> Value {
    let mut input =
        json!({ "type": "plain_text_input", "action_id": INPUT, "multiline": true, "max_length": FORM_CHARS });
    if !form.text.is_empty() {
        input["initial_value"] = json!(form.text);
    }
    json!({
        "type": "modal",
        "callback_id": form.button.to_string(),
        "private_metadata": origin.to_string(),
        "title": plain(form.title),
        "submit": plain("Submit"),
        "close": plain("Cancel"),
        "blocks": [{ "type": "input", "block_id": INPUT, "label": plain(form.label), "element": input }],
    })
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text, "emoji": false })
}
