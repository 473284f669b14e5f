//! Messages and forms as Block Kit. Text goes in rich text, where nothing is markup.

use serde::Serialize;
use serde_json::{Value, json};

use super::text::escape;
use crate::app::intake::{ColumnBox, ColumnChoice, Form};
use crate::job::approval::STANDING_DAYS;
use crate::job::button::{Action, Button};
use crate::render::{self, Block, Emphasis, Limits, Message, Span, TableLimits, TextTable};

/// The most that a form's input holds.
pub const FORM_CHARS: usize = 3000;
/// The id of a form's main block, and of the input in each block.
pub const INPUT: &str = "text";
/// The id of the block for a note.
pub const NOTE: &str = "note";

/// What the id of each block of columns' boxes starts with.
pub const COLUMNS: &str = "columns";

/// The most that a section holds, once its text is escaped.
const SECTION_UNITS: usize = 3000;

/// A table may hold 10,000 characters, and whole messages have been refused at about 13,000.
/// Charging each block keeps their number under 50.
pub static LIMITS: Limits = Limits {
    capacity: 9000,
    cost: |block| match block {
        Block::Table(table) => {
            200 + table
                .rows
                .iter()
                .flatten()
                .map(|cell| cell.encode_utf16().count() + 4)
                .sum::<usize>()
        }
        other => 200 + other.plain().encode_utf16().count(),
    },
    fenced: false,
    has_table_blocks: true,
    file_bytes: Some(50 << 20),
    table: TableLimits {
        // The header is one of the hundred rows.
        rows: 99,
        columns: 20,
        cell_width: 80,
        line_width: 480,
    },
};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Element<'a> {
    RichText {
        elements: Vec<Self>,
    },
    RichTextSection {
        elements: Vec<Self>,
    },
    RichTextPreformatted {
        elements: Vec<Self>,
        #[serde(skip_serializing_if = "str::is_empty")]
        language: &'static str,
    },
    Section {
        text: Box<Self>,
    },
    Context {
        elements: Vec<Self>,
    },
    Actions {
        elements: Vec<Self>,
    },
    Table {
        column_settings: Vec<Value>,
        rows: Vec<Vec<Self>>,
    },
    Text {
        text: &'a str,
    },
    #[serde(rename = "text")]
    Styled {
        text: String,
        style: TextStyle,
    },
    RawText {
        text: &'a str,
    },
    User {
        user_id: &'a str,
    },
    Usergroup {
        usergroup_id: &'a str,
    },
    Channel {
        channel_id: &'a str,
    },
    Link {
        url: &'a str,
        text: &'a str,
    },
    Date {
        timestamp: i64,
        format: &'static str,
        fallback: String,
    },
    PlainText {
        text: String,
        emoji: bool,
    },
    Button {
        text: Box<Self>,
        action_id: String,
        value: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        style: Option<&'static str>,
    },
}

#[derive(Serialize)]
struct TextStyle {
    bold: bool,
}

/// The usual layout, as the arguments that posting and editing have in common.
pub fn rich(message: &Message) -> Value {
    with_blocks(message, message.blocks.iter().map(block).collect())
}

/// The same text and buttons in Slack's simplest blocks.
pub fn plain_sections(message: &Message) -> Value {
    let text = plain_text(message);
    let section = |piece: &str| Element::Section {
        text: Box::new(plain(piece)),
    };
    with_blocks(
        message,
        pieces(&text).iter().map(|piece| section(piece)).collect(),
    )
}

/// The text with no blocks at all, and so with no buttons.
pub fn bare_text(message: &Message) -> Value {
    let mut text = plain_text(message);
    if !message.buttons.is_empty() {
        text += "\nSlack would not show this message's buttons.";
    }
    json!({ "text": escape(&text), "parse": "none", "link_names": false })
}

fn with_blocks<'a>(message: &'a Message, mut blocks: Vec<Element<'a>>) -> Value {
    if !message.buttons.is_empty() {
        blocks.push(Element::Actions {
            elements: message.buttons.iter().map(button).collect(),
        });
    }
    let blocks = serde_json::to_string(&blocks).expect("an element has only text for keys");
    // This text is for notifications and screen readers. An edit has no switch against unfurling,
    // so it must hold no link.
    let summary: Vec<String> = message
        .blocks
        .iter()
        .filter(|block| !matches!(block, Block::Table(_)))
        .map(Block::plain)
        .collect();
    let summary = escape(&render::shorten(&summary.join("\n"), 700).replace("://", ":\u{200B}//"));
    json!({ "text": summary, "blocks": blocks, "parse": "none", "link_names": false })
}

/// Plain text is not shown in a fixed width, so a table's cells are parted by bars.
fn plain_text(message: &Message) -> String {
    let mut lines = Vec::new();
    for block in &message.blocks {
        match block {
            Block::Table(table) => lines.extend(table.rows.iter().map(|row| row.join(" | "))),
            other => lines.push(other.plain()),
        }
    }
    lines.join("\n")
}

/// Escapes text, and cuts it into pieces that each fit a section: at a line's end where it can.
fn pieces(text: &str) -> Vec<String> {
    let units = |text: &str| text.encode_utf16().count();
    let mut pieces = vec![String::new()];
    for line in text.split_inclusive('\n') {
        let letters: Vec<char> = line.chars().collect();
        // Escaping makes one character five at most.
        for run in letters.chunks(SECTION_UNITS / 5) {
            let run = escape(&run.iter().collect::<String>());
            match pieces.last_mut() {
                Some(piece) if units(piece) + units(&run) <= SECTION_UNITS => *piece += &run,
                _ => pieces.push(run),
            }
        }
    }
    pieces.retain(|piece| !piece.trim().is_empty());
    pieces
}

fn block(block: &Block) -> Element<'_> {
    let section = |elements| Element::RichText {
        elements: vec![Element::RichTextSection { elements }],
    };
    match block {
        Block::Heading(text) => section(vec![bold(text.clone())]),
        Block::Text(text) => section(vec![Element::Text { text }]),
        Block::Field { label, value } => section(vec![
            bold(format!("{label}: ")),
            Element::Text { text: value },
        ]),
        Block::Code { language, text } => Element::RichText {
            elements: vec![Element::RichTextPreformatted {
                language,
                elements: vec![Element::Text { text }],
            }],
        },
        Block::Note(text) => Element::Context {
            elements: vec![plain(&escape(text))],
        },
        Block::Table(cells) => table(cells),
        Block::Line(spans) => section(spans.iter().map(span).collect()),
    }
}

fn span(span: &Span) -> Element<'_> {
    match span {
        Span::Text(text) => Element::Text { text },
        Span::Bold(text) => bold(text.clone()),
        Span::Time { at_ms } => Element::Date {
            timestamp: at_ms / 1000,
            format: "{date_short} {time}",
            fallback: span.plain(),
        },
        Span::Ping(id) | Span::Person { id, .. } => match id.own_part() {
            group if group.starts_with('S') => Element::Usergroup {
                usergroup_id: group,
            },
            user_id => Element::User { user_id },
        },
        Span::Channel(id) => Element::Channel {
            channel_id: id.as_str(),
        },
        Span::Link { label, url } => Element::Link { url, text: label },
    }
}

fn bold(text: String) -> Element<'static> {
    Element::Styled {
        text,
        style: TextStyle { bold: true },
    }
}

fn table(table: &TextTable) -> Element<'_> {
    let setting = |&is_numeric: &bool| {
        json!({
            "align": if is_numeric { "right" } else { "left" },
            "is_wrapped": !is_numeric,
        })
    };
    let rows = table
        .rows
        .iter()
        .map(|row| row.iter().map(|text| cell(text)).collect());
    Element::Table {
        column_settings: table.numeric.iter().map(setting).collect(),
        rows: rows.collect(),
    }
}

/// Slack refuses an empty cell.
fn cell(text: &str) -> Element<'_> {
    Element::RawText {
        text: if text.is_empty() { " " } else { text },
    }
}

fn button(button: &Button) -> Element<'_> {
    let style = match render::emphasis(button.action) {
        Emphasis::Go => Some("primary"),
        Emphasis::Stop => Some("danger"),
        Emphasis::Plain => None,
    };
    let text = Box::new(plain(&render::label(button)));
    Element::Button {
        text,
        // No two buttons of a message may have the same.
        action_id: match button.action {
            Action::ReadAs | Action::Forget | Action::Revoke => {
                format!("{}_{}", button.action.name(), button.ticket.revision)
            }
            action => action.name().to_owned(),
        },
        value: button.to_string(),
        style,
    }
}

/// A submission names no channel or message, so `origin` travels with the form.
pub fn modal(form: &Form, origin: &Value) -> Value {
    let mut input = json!({
        "type": "plain_text_input",
        "action_id": INPUT,
        "multiline": true,
        "max_length": FORM_CHARS,
    });
    let note = form.note_label.map(|label| {
        json!({ "type": "input", "block_id": NOTE, "optional": true, "label": plain(label), "element": input })
    });
    if !form.text.is_empty() {
        input["initial_value"] = json!(form.text);
    }
    let main =
        json!({ "type": "input", "block_id": INPUT, "label": plain(form.label), "element": input });
    let mut fields = Vec::from_iter(note.into_iter().chain([main]));
    if !form.choices.is_empty() {
        fields = choice_fields(&form.choices);
    }
    if let Some(columns) = &form.columns {
        fields = column_fields(columns);
    }
    json!({ "type": "modal",
        "callback_id": form.button.to_string(),
        "private_metadata": origin.to_string(),
        "title": plain(form.title),
        "submit": plain("Submit"),
        "close": plain("Cancel"),
        "blocks": fields,
    })
}

/// Check boxes, of which one field holds ten, and then the number of days.
fn choice_fields(choices: &[String]) -> Vec<Value> {
    let option = |(number, place): (usize, &String)| {
        json!({
            "text": plain(&render::line(place, 75)),
            "value": number.to_string(),
        })
    };
    let options = Vec::from_iter((1..).zip(choices).map(option));
    let boxes = options.chunks(10).enumerate().map(|(at, options)| {
        json!({
            "type": "input",
            "block_id": format!("choices{at}"),
            "optional": true,
            "label": plain("Which «values» may vary?"),
            "element": { "type": "checkboxes", "action_id": INPUT, "options": options },
        })
    });
    let days = json!({
        "type": "input",
        "block_id": INPUT,
        "label": plain("For how many days?"),
        "element": {
            "type": "plain_text_input",
            "action_id": INPUT,
            "initial_value": STANDING_DAYS.to_string(),
            "max_length": 10,
        },
    });
    boxes.chain([days]).collect()
}

/// The terms, each table's check boxes, and then a field for names that have no box.
fn column_fields(choice: &ColumnChoice) -> Vec<Value> {
    let option = |own: &ColumnBox| {
        let mut option = json!({ "text": plain(&render::line(&own.label, 75)), "value": own.name });
        if !own.note.is_empty() {
            option["description"] = json!(plain(&own.note));
        }
        option
    };
    let mut fields = vec![json!({ "type": "section", "text": plain(&choice.terms) })];
    for table in &choice.tables {
        for boxes in table.boxes.chunks(10) {
            let options = Vec::from_iter(boxes.iter().map(option));
            let mut element =
                json!({ "type": "checkboxes", "action_id": INPUT, "options": options });
            let ticked = Vec::from_iter(boxes.iter().filter(|own| own.is_ticked).map(option));
            if !ticked.is_empty() {
                element["initial_options"] = json!(ticked);
            }
            fields.push(json!({
                "type": "input",
                "block_id": format!("{COLUMNS}{}", fields.len()),
                "optional": true,
                "label": plain(&table.table),
                "element": element,
            }));
        }
    }
    fields.push(json!({
        "type": "input",
        "block_id": INPUT,
        "optional": true,
        "label": plain("Others, as table.column or table.*"),
        "element": { "type": "plain_text_input", "action_id": INPUT, "max_length": FORM_CHARS },
    }));
    fields
}

fn plain(text: &str) -> Element<'static> {
    Element::PlainText {
        text: text.to_owned(),
        emoji: false,
    }
}
