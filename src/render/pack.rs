//! Spreads blocks over as many messages as they need. Nothing is ever cut off.

use super::{Block, File, Limits, Message, Part, RenderContext, unbroken, visible};

/// Room kept in every message for its notes. It is the same whatever they say, so a card's
/// messages break at the same places before and after its decision.
const NOTE_ROOM: usize = 480;
/// How many messages a reply in plain words may take.
const MAX_MESSAGES: usize = 3;

/// `tail` joins the last message.
pub fn pack(blocks: Vec<Block>, tail: Message, context: &RenderContext<'_>) -> Vec<Part> {
    let limits = context.limits;
    let mut parts = Vec::new();
    let mut current = Vec::new();
    let mut used = 0;
    let mut flush = |current: &mut Vec<Block>, file: Option<File>| {
        if !current.is_empty() {
            current.push(Block::Note(format!(
                "Continues below · Part {} · Turn {}",
                parts.len() + 1,
                context.turn
            )));
            parts.push(Part::Message(Message::of(std::mem::take(current))));
        }
        parts.extend(file.map(Part::File));
    };
    let is_table = |block: &Block| matches!(block, Block::Table(_));
    let mut tables_left = blocks.iter().filter(|block| is_table(block)).count();
    for block in blocks {
        tables_left -= usize::from(is_table(&block));
        // A table that is not drawn as code is a message's only one, and comes at its bottom.
        let ends_message = is_table(&block) && tables_left > 0 && limits.has_table_blocks;
        let block = match block {
            // No escape works inside a fence, and SQL must be shown exactly.
            Block::Code {
                language: "sql",
                text,
            } if limits.fenced && text.contains("```") => {
                let name = format!(
                    "query-{}-{}.sql",
                    context.turn,
                    &crate::ids::digest([&text])[..6]
                );
                flush(
                    &mut current,
                    Some(File {
                        name: name.clone(),
                        bytes: text.into(),
                        description: None,
                    }),
                );
                used = 0;
                Block::Text(format!(
                    "The SQL holds a code fence, so it is shown whole in {name}, above."
                ))
            }
            other => other,
        };
        for piece in split(block, limits) {
            let cost = (limits.cost)(&piece);
            if used + cost > room(limits) {
                flush(&mut current, None);
                used = 0;
            }
            used += cost;
            current.push(piece);
        }
        if ends_message {
            flush(&mut current, None);
            used = 0;
        }
    }
    current.extend(tail.blocks);
    parts.push(Part::Message(Message {
        blocks: current,
        buttons: tail.buttons,
    }));
    parts
}

/// A text in no more than a few messages. Of a longer one the start and the end are shown, and a
/// file holds all of it.
pub fn abridge(text: String, context: &RenderContext<'_>) -> (Vec<Block>, Option<File>) {
    let pieces = split(Block::Text(text.clone()), context.limits);
    let (first, last) = match &pieces[..] {
        [first, .., last] if pieces.len() > MAX_MESSAGES => (first, last),
        _ => return (vec![Block::Text(text)], None),
    };
    let name = format!("reply-{}.txt", context.turn);
    let gap = Block::Text(format!(
        "… Much is left out here. All of it is in {name}, below."
    ));
    let whole = File {
        name,
        bytes: visible(&text).into(),
        description: None,
    };
    (vec![first.clone(), gap, last.clone()], Some(whole))
}

/// What one block may cost.
pub fn room(limits: &Limits) -> usize {
    limits.capacity - NOTE_ROOM
}

/// Cuts a block into pieces that each fit a message, at a line's end or a space where there is one.
pub fn split(block: Block, limits: &Limits) -> Vec<Block> {
    let text = match &block {
        Block::Text(text) | Block::Code { text, .. } => visible(text),
        Block::Field { value, .. } => unbroken(value),
        Block::Heading(_) | Block::Note(_) | Block::Table(_) | Block::Line(_) => {
            return vec![block];
        }
    };
    let mut pieces = Vec::new();
    let mut rest = text.as_str();
    while !rest.trim().is_empty() {
        let piece = |text: &str| match &block {
            Block::Code { language, .. } => Block::Code {
                language,
                text: text.to_owned(),
            },
            Block::Field { label, .. } if pieces.is_empty() => Block::Field {
                label: label.clone(),
                value: text.to_owned(),
            },
            // What a break leaves of a value must not look like a line of its own.
            Block::Field { .. } => Block::Text(format!("… {text}")),
            _ => Block::Text(text.to_owned()),
        };
        let fits = |end: usize| (limits.cost)(&piece(&rest[..end])) <= room(limits);
        // Costing all that is left, for every piece, would take time by the square of the length.
        let may_fit = rest.len() <= limits.capacity.saturating_mul(char::MAX_LEN_UTF8);
        let (end, next) = if may_fit && fits(rest.len()) {
            (rest.len(), rest.len())
        } else {
            break_point(rest, longest_prefix(rest, limits.capacity, fits))
        };
        let piece = piece(&rest[..end]);
        pieces.push(piece);
        rest = &rest[next..];
    }
    pieces
}

/// The length in bytes of the longest start of `text` that `fits`. It is at least one character.
fn longest_prefix(text: &str, max_chars: usize, fits: impl Fn(usize) -> bool) -> usize {
    let starts = text.char_indices().map(|(at, _)| at);
    let ends: Vec<usize> = starts.skip(1).take(max_chars).collect();
    let fitting = ends.partition_point(|&end| fits(end));
    ends.get(fitting.saturating_sub(1))
        .copied()
        .unwrap_or(text.len())
}

/// Where a piece of at most `most` bytes should end, and where the next one starts.
fn break_point(text: &str, most: usize) -> (usize, usize) {
    let last_in_second_half = |mark| text[..most].rfind(mark).filter(|&at| at > most / 2);
    if let Some(line_end) = last_in_second_half('\n') {
        return (line_end, line_end + 1);
    }
    let end = last_in_second_half(' ').map_or(most, |space| space + 1);
    (end, end)
}
