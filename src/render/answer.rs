//! The answer: the words, the rows, and whatever the reader must know about what is missing.
//! Code writes every sentence about how many rows there are.

use super::chart::{ChartInput, ChartRequest, Unfit};
use super::pack::pack;
use super::readable::{grid, readable};
use super::table::Excerpt;
use super::text::unbroken;
use super::{
    Block, File, Limits, Message, Notation, Part, RenderContext, bytes, chart, count, csv, field,
    line, read_columns,
};
use crate::job::button::Action;
use crate::job::notice::{Notice, Redrawn};
use crate::job::past_step::UnseenValue;
use crate::job::post::{Answer, Written};
use crate::job::presentation::Presentation;
use crate::job::query::Caveats;
use crate::sql::rows::{Cut, Rows};

/// A longer value goes in a table and a file, rather than in a sentence.
const MAX_INLINE_CHARS: usize = 2000;
pub(super) const MAX_ASSUMPTIONS: usize = 10;

/// What is said of a query that reads no table.
pub const NO_TABLE: &str = "Its result is only what the SQL itself states or calls.";

pub fn parts(answer: &Answer, context: &RenderContext<'_>) -> Vec<Part> {
    let none = Rows::default();
    let rows = context.rows.unwrap_or(&none);
    let mut blocks: Vec<Block> = answer.wording.iter().cloned().map(Block::Text).collect();
    let mut files = Vec::new();
    match (&rows.rows[..], &rows.columns[..]) {
        ([], columns) => {
            let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            blocks.push(Block::Text(summary(rows, false)));
            blocks.push(field("Columns", line(&names.join(", "), 300)));
        }
        ([row], [_])
            if row[0]
                .as_ref()
                .is_none_or(|value| value.chars().count() <= MAX_INLINE_CHARS) =>
        {
            let written = first_rows(rows, &answer.presentation, 1);
            let value = spoken(&written.rows[0][0]);
            match (&answer.wording, rows.cut) {
                (None, None) => blocks.push(Block::Text(unbroken(&summary(&written, false)))),
                (Some(wording), None) if states(wording, value) => {}
                _ => blocks.push(field(&line(&written.columns[0].name, 60), value.to_owned())),
            }
        }
        _ if !answer.may_have_more
            && let Some(grid) = whole_grid(rows, &answer.presentation, context.limits) =>
        {
            let headings = first_rows(rows, &answer.presentation, 0).columns;
            blocks.push(Block::Heading(line(&headings[2].name, 60)));
            blocks.push(grid);
        }
        _ => {
            let written = first_rows(rows, &answer.presentation, context.limits.table.rows);
            let preview = Excerpt::of(&written, context.limits);
            let omission = preview.omission(rows);
            blocks.push(Block::Table(preview.table));
            if let Some(omission) = omission {
                let (file, remark) = attachment(rows, answer.may_have_more, context);
                blocks.push(Block::Text(format!("{omission} {remark}")));
                files.extend(file);
            }
        }
    }
    if answer.reads_no_table {
        blocks.push(Block::Text(format!("The query read no table. {NO_TABLE}")));
    }
    blocks.extend(remainder(rows, answer.may_have_more).map(Block::Text));
    blocks.extend(caveats(rows).map(Block::Text));
    blocks.extend(caveat_blocks(&answer.caveats));
    if let Some(question) = &answer.corrects_saved {
        let question = line(question, 200);
        blocks.push(Block::Text(if answer.actions.contains(&Action::Replace) {
            format!("\"{question}\" has another saved query. This one can replace it.")
        } else {
            format!("Saving this query replaces the one saved for \"{question}\".")
        }));
    }

    if context.limits.file_bytes.is_some() {
        let request = ChartRequest::read(&answer.question);
        match chart_of(rows, answer, request, context) {
            Ok(file) => files.insert(0, file),
            Err(reason) if request.wants_one() => blocks.push(no_chart(&reason)),
            Err(_) => {}
        }
    }
    let size = (rows.rows.len() > 1).then(|| count(rows.rows.len() as u64, "row"));
    let footer = footer(size, [&answer.approver], context);
    let tail = Message {
        blocks: vec![footer],
        buttons: context.buttons(&answer.actions, answer.ticket.as_ref()),
    };
    // Files come last, so that a refused upload cannot take the answer with it.
    pack(blocks, tail, context)
        .into_iter()
        .chain(files.into_iter().map(Part::File))
        .collect()
}

/// Whether a sentence has this very value, and not as a part of another.
fn states(sentence: &str, value: &str) -> bool {
    sentence.match_indices(value).any(|(at, _)| {
        let before = sentence[..at].chars().next_back();
        let after = sentence[at + value.len()..].trim_start_matches(['.', ',']);
        before.is_none_or(char::is_whitespace)
            && after.chars().next().is_none_or(char::is_whitespace)
    })
}

pub(super) fn caveat_blocks(caveats: &Caveats) -> impl Iterator<Item = Block> {
    let warnings = caveats.warnings.iter().cloned().map(warning_block);
    warnings.chain(assumption_blocks(&caveats.assumptions))
}

/// The same, for a reader that gets one text.
pub fn caveat_sentences(caveats: &Caveats) -> impl Iterator<Item = String> {
    let sentence = |block: Block| format!("{}.", block.plain().trim_end_matches('.'));
    caveat_blocks(caveats).map(sentence)
}

pub(super) fn warning_block(text: String) -> Block {
    field("⚠ Warning", text)
}

pub(super) fn assumption_blocks(assumptions: &[String]) -> impl Iterator<Item = Block> {
    let shown = assumptions.iter().take(MAX_ASSUMPTIONS);
    shown.map(|assumption| field("Assumes", line(assumption, 300)))
}

pub(super) fn first_rows(rows: &Rows, presentation: &Presentation, most: usize) -> Rows {
    let readings = read_columns(rows, &presentation.result_shape);
    readable(rows, &readings, &Notation::new(&presentation.locale), most)
}

/// The result as a grid, if it makes one of which a message can show all. In one that is not
/// whole, an empty cell could not be told from one that was cut off.
fn whole_grid(rows: &Rows, presentation: &Presentation, limits: &Limits) -> Option<Block> {
    let may_fit = rows.rows.len() <= limits.table.rows * limits.table.columns;
    if rows.columns.len() != 3 || rows.cut.is_some() || !may_fit {
        return None;
    }
    let written = first_rows(rows, presentation, rows.rows.len());
    let readings = read_columns(rows, &presentation.result_shape);
    [1, 0].into_iter().find_map(|across| {
        let grid = grid(rows, &written, &readings, across)?;
        let excerpt = Excerpt::of(&grid, limits);
        let has_whole_header = excerpt.table.rows[0]
            .iter()
            .skip(1)
            .all(|name| !name.ends_with('…'));
        (has_whole_header && excerpt.omission(&grid).is_none())
            .then_some(Block::Table(excerpt.table))
    })
}

/// An earlier answer's chart, drawn anew.
pub fn redrawn(redrawn: &Redrawn, context: &RenderContext<'_>) -> Vec<Part> {
    let mut blocks = Vec::new();
    let mut file = None;
    match context.rows.zip(context.redrawn) {
        None => blocks.push(Block::Text(
            "I no longer have those rows. Please ask again.".to_owned(),
        )),
        Some(_) if context.limits.file_bytes.is_none() => {
            blocks.push(Block::Text(
                "Outside a terminal, a chart needs --chart FILE.".to_owned(),
            ));
        }
        Some((rows, answer)) => match chart_of(rows, answer, redrawn.kind.into(), context) {
            Ok(chart) => file = Some(Part::File(chart)),
            Err(reason) => blocks.push(no_chart(&reason)),
        },
    }
    blocks.push(Block::Text(Notice::Redrawn(redrawn.clone()).to_string()));
    let tail = Message::of(vec![Block::Note(format!("Turn {}", context.turn))]);
    pack(blocks, tail, context)
        .into_iter()
        .chain(file)
        .collect()
}

fn chart_of(
    rows: &Rows,
    answer: &Answer,
    request: ChartRequest,
    context: &RenderContext<'_>,
) -> Result<File, Unfit> {
    let input = ChartInput {
        rows,
        presentation: &answer.presentation,
        request,
        is_partial: answer.may_have_more,
    };
    chart::file(format!("chart-{}.png", context.turn), &input, context.fonts)
}

fn no_chart(reason: &Unfit) -> Block {
    Block::Text(format!("There is no chart: {reason}."))
}

/// What is said in place of "there are none", when that rests on values which nobody has seen.
pub fn doubt(unseen: &[UnseenValue], may_look_up: bool) -> String {
    const NAMED: usize = 3;
    let name = |unseen: &UnseenValue| line(&format!("'{}' in {}", unseen.text, unseen.column), 200);
    let mut names = Vec::from_iter(unseen.iter().take(NAMED).map(name)).join(" or ");
    if unseen.len() > NAMED {
        names += &format!(", or {} more", unseen.len() - NAMED);
    }
    let offer = if may_look_up {
        " I can look the values up."
    } else {
        ""
    };
    format!(
        "An empty result or a zero here may not mean that there are none: I have not seen {names}, \
         which may be stored in another way.{offer}"
    )
}

pub fn written(written: &Written, context: &RenderContext<'_>) -> Vec<Part> {
    let footer = footer(None, [&written.approver], context);
    let blocks = vec![Block::Text(written.to_string())];
    pack(blocks, Message::of(vec![footer]), context)
}

/// A result in one sentence, for when no model has worded it.
pub fn summary(rows: &Rows, may_have_more: bool) -> String {
    match (&rows.rows[..], remainder(rows, may_have_more)) {
        (_, Some(remainder)) => remainder,
        ([], _) => "The query returned no rows.".to_owned(),
        ([row], _) if row.len() == 1 => format!(
            "The answer is {}.",
            super::shorten(spoken(&row[0]), MAX_INLINE_CHARS)
        ),
        (all, _) => format!("The query returned {}.", count(all.len() as u64, "row")),
    }
}

/// What must be said of the data that a result rests on, if anything.
pub fn caveats(rows: &Rows) -> Option<String> {
    let all = [row_security(&rows.filtered), of_cells(&rows.caveats)];
    all.into_iter()
        .flatten()
        .reduce(|all, next| format!("{all} {next}"))
}

/// The caveats on a data file's columns, as one short text.
pub(super) fn of_cells(caveats: &[String]) -> Option<String> {
    (!caveats.is_empty()).then(|| line(&caveats.join(" "), 600))
}

/// The caveat for a query that reads these filtered tables, if it reads any.
pub(super) fn row_security(filtered: &[String]) -> Option<String> {
    let tables = line(&filtered.join(", "), 150);
    (!filtered.is_empty()).then(|| {
        format!(
            "Row security filters {tables}, so this covers only the rows that the bot's login may \
             see."
        )
    })
}

fn spoken(value: &Option<String>) -> &str {
    match value.as_deref() {
        None => "NULL (no value)",
        Some(text) if text.trim().is_empty() => "blank text",
        Some(text) => text,
    }
}

/// A held result, in one message for an approver's eyes.
pub fn preview(rows: &Rows, limits: &Limits) -> Message {
    let preview = Excerpt::of(rows, limits);
    let remarks = [
        Some(format!(
            "Only you can see this preview of {}.",
            count(rows.rows.len() as u64, "row")
        )),
        preview.omission(rows),
        remainder(rows, false),
        caveats(rows),
    ];
    let remarks: Vec<String> = remarks.into_iter().flatten().collect();
    Message::of(vec![
        Block::Table(preview.table),
        Block::Text(remarks.join(" ")),
    ])
}

/// What must be said of a result that is not whole, or may not be.
pub fn remainder(rows: &Rows, may_have_more: bool) -> Option<String> {
    let first = count(rows.rows.len() as u64, "row");
    match rows.cut {
        Some(Cut::Rows) => Some(format!("These are the first {first}; there are more.")),
        Some(Cut::Bytes) => Some(format!(
            "These are the first {first}; there are more, but the result reached its size limit."
        )),
        None => may_have_more.then(|| format!("The query stops at {first}, so there may be more.")),
    }
}

fn attachment(
    rows: &Rows,
    may_have_more: bool,
    context: &RenderContext<'_>,
) -> (Option<File>, String) {
    let is_whole = rows.cut.is_none() && !may_have_more;
    let contents = if is_whole {
        "it whole".to_owned()
    } else {
        format!("the first {}", count(rows.rows.len() as u64, "row"))
    };
    let Some(limit) = context.limits.file_bytes else {
        return (None, format!("Use --csv FILE to get {contents}."));
    };
    let (csv, written) = csv::within(rows, limit);
    let file = File {
        name: format!("result-{}.csv", context.turn),
        bytes: csv.into(),
        description: None,
    };
    let left_out = (rows.rows.len() - written) as u64;
    match (written, left_out) {
        (_, 0) => (Some(file), format!("The CSV has {contents}.")),
        (0, _) => (
            None,
            format!(
                "Even one row is above the file limit of {}, so there is no CSV.",
                bytes(limit as u64)
            ),
        ),
        _ => (
            Some(file),
            format!(
                "The CSV holds the first {}; the file limit of {} left out the other {}.",
                count(written as u64, "row"),
                bytes(limit as u64),
                count(left_out, "row")
            ),
        ),
    }
}

/// The last line of a result: its `size` where that is not plain, who approved it, and its receipt.
pub(super) fn footer<'a>(
    size: Option<String>,
    approvers: impl IntoIterator<Item = &'a String>,
    context: &RenderContext<'_>,
) -> Block {
    let mut distinct = Vec::new();
    for approver in approvers {
        if !distinct.contains(&approver.as_str()) {
            distinct.push(approver.as_str());
        }
    }
    Block::Note(format!(
        "{}Approved by {} · Turn {} · Receipt {}",
        size.map_or(String::new(), |size| format!("{size} · ")),
        line(&distinct.join("; "), 300),
        context.turn,
        context.receipt
    ))
}
