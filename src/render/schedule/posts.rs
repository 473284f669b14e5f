//! The two posts of a scheduled run: its result in the channel, and its record in the thread.

use super::changes::{ROW_VALUES, Shown, VALUE_CHARS};
use crate::job::button::{Action, Ticket};
use crate::job::presentation::Presentation;
use crate::job::schedule::figures::Figures;
use crate::job::schedule::result::{ScheduledResult, Section};
use crate::render::answer::{MAX_ASSUMPTIONS, caveats, remainder, warning_block};
use crate::render::chart::{self, ChartInput, ChartRequest};
use crate::render::pack::pack;
use crate::render::report::{csv_file, footer_of};
use crate::render::span::pings;
use crate::render::{Block, File, Message, Part, RenderContext, Span, field, line};
use crate::sql::rows::Rows;

/// It has no figure and no verdict if the rows are not given, as under a preview.
pub fn channel_post(result: &ScheduledResult, context: &RenderContext<'_>) -> Vec<Part> {
    let label = match result.alert {
        Some(_) => "Alert",
        None => "Scheduled",
    };
    let mut blocks = Vec::from_iter(pings(context));
    blocks.push(field(label, line(&result.title, 300)));
    if context.results.is_empty() {
        let held = "The result waits in its thread for an approver to preview it.";
        blocks.push(Block::Text(held.to_owned()));
    } else {
        blocks.extend(result_blocks(result, context));
    }
    let turn = Block::Note(format!("Turn {}", context.turn));
    let tail = Message {
        blocks: times(result).into_iter().chain([turn]).collect(),
        buttons: context.buttons(&[Action::Stop], Some(&result.stop_ticket())),
    };
    let messages = pack(blocks, tail, context).into_iter();
    messages
        .chain(main_chart(result, context).map(Part::File))
        .collect()
}

/// A first run has no post in the channel, so its result comes first. Its SQL is on the card above,
/// unless dates have been filled in.
pub fn record(
    result: &ScheduledResult,
    ticket: Option<&Ticket>,
    context: &RenderContext<'_>,
) -> Vec<Part> {
    let is_first = result.due.is_first;
    let mut blocks = Vec::new();
    let mut files = Vec::new();
    let mut buttons = context.buttons(&[Action::Wrong], ticket);
    if is_first {
        blocks.push(field("First run", line(&result.title, 300)));
        blocks.extend(result_blocks(result, context));
        blocks.extend(times(result));
        files.extend(main_chart(result, context));
        buttons.extend(context.buttons(&[Action::Stop], Some(&result.stop_ticket())));
    }
    for (Section { query, notes }, rows) in result.sections.iter().zip(context.results) {
        if !is_first || notes.has_moving_dates {
            blocks.push(match result.sections.len() {
                1 => Block::Text("This SQL ran:".to_owned()),
                _ => crate::render::card::heading(query.number, &query.purpose),
            });
            blocks.push(Block::sql(query.sql.text()));
        }
        let rows = rows.as_ref().filter(|rows| !is_shown_whole(rows));
        if let Some((rows, limit)) = rows.zip(context.limits.file_bytes) {
            let (file, shortfall) = csv_file(query.number, rows, limit, context);
            files.push(file);
            blocks.extend(shortfall.map(Block::Text));
        }
    }
    let queries = Vec::from_iter(result.sections.iter().map(|own| own.query.clone()));
    let tail = Message {
        blocks: vec![footer_of(&queries, context)],
        buttons,
    };
    let messages = pack(blocks, tail, context).into_iter();
    messages.chain(files.into_iter().map(Part::File)).collect()
}

/// Whether the post in the channel has all of it, so that it needs no file.
fn is_shown_whole(rows: &Rows) -> bool {
    let fits = |row: &Vec<Option<String>>| {
        let is_short = |text: &String| text.len() <= VALUE_CHARS && !text.contains('\n');
        row.len() <= ROW_VALUES && row.iter().flatten().all(is_short)
    };
    rows.rows.len() <= 1 && rows.rows.iter().all(fits)
}

/// What all the queries have in common is said once.
fn result_blocks(result: &ScheduledResult, context: &RenderContext<'_>) -> Vec<Block> {
    let sections = &result.sections;
    let first = sections.first().map(|section| &section.notes);
    let shared_periods = first.map(|notes| &notes.periods);
    let shared_periods =
        shared_periods.filter(|first| sections.iter().all(|own| own.notes.periods == **first));
    let is_shared = |warning: &&String| {
        sections
            .iter()
            .all(|own| own.notes.warnings.contains(warning))
    };
    let shared_warnings = first
        .iter()
        .flat_map(|notes| &notes.warnings)
        .filter(is_shared);
    let period_block =
        |periods: &Vec<String>| (!periods.is_empty()).then(|| field("Period", periods.join("; ")));
    let is_compared = sections.iter().any(|own| own.notes.earlier.is_some());

    let mut blocks = Vec::from_iter(
        result
            .alert
            .iter()
            .map(|own| Block::Text(own.verdict.clone())),
    );
    blocks.extend(shared_periods.and_then(period_block));
    blocks.extend(shared_warnings.cloned().map(warning_block));
    for (Section { query, notes }, rows) in sections.iter().zip(context.results) {
        let title = match query.purpose.as_str() {
            "" => format!("Query {}", query.number),
            purpose => format!("{}. {purpose}", query.number),
        };
        let shape = &query.sql.facts().result_shape;
        let alert = result.alert.as_ref();
        let shown = rows.as_ref().map(|rows| Shown {
            figures: Figures::of(rows, shape, alert.and_then(|own| own.watched)),
            shape,
            earlier: notes.earlier.as_ref(),
            chosen: alert.and_then(|own| own.rows.as_deref()),
        });
        let lone_value = shown
            .as_ref()
            .filter(|_| sections.len() > 1)
            .and_then(Shown::lone_value);
        match lone_value.clone() {
            Some(value) => blocks.push(field(&title, value)),
            None => blocks.extend((sections.len() > 1).then_some(Block::Heading(title))),
        }
        blocks.extend(period_block(&notes.periods).filter(|_| shared_periods.is_none()));
        let warnings = notes.warnings.iter().filter(|warning| !is_shared(warning));
        blocks.extend(warnings.cloned().map(warning_block));
        let (Some(shown), Some(rows)) = (shown, rows) else {
            let error = query.outcome.as_ref().err();
            let error = error.map_or("its rows are no longer kept".to_owned(), |own| {
                line(own, 300)
            });
            blocks.push(field("⚠ It failed", error));
            continue;
        };
        blocks.extend(shown.blocks(lone_value.is_some(), context.limits));
        let remarks = [
            remainder(rows, false),
            caveats(rows),
            notes.remark.clone(),
            match &notes.earlier {
                None if is_compared => Some("It is not compared with the last run.".to_owned()),
                Some(earlier) if earlier.was_partial => {
                    Some("The last run's data stopped before the end of its period.".to_owned())
                }
                None | Some(_) => None,
            },
        ];
        blocks.extend(remarks.into_iter().flatten().map(Block::Text));
    }
    // One may name a date of that time, which later runs have left behind.
    let assumed = |text: &String| field("Assumed when it was set up", line(text, 300));
    blocks.extend(result.assumptions.iter().take(MAX_ASSUMPTIONS).map(assumed));
    blocks
}

/// When it was due, and what it is compared with.
fn times(result: &ScheduledResult) -> Option<Block> {
    let mut spans = Vec::new();
    if !result.due.is_first {
        let lateness = match (result.is_late(), result.due.follows_a_gap) {
            (false, _) => ". ",
            (true, false) => ". This run is late. ",
            (true, true) => {
                ". This run is late, and those that were missed before it are left out. "
            }
        };
        let at_ms = result.due.due_ms;
        spans.extend([
            Span::text("Due at "),
            Span::Time { at_ms },
            Span::text(lateness),
        ]);
    }
    if let Some(at_ms) = result.last_due_ms {
        spans.extend([
            Span::text("Changes are since "),
            Span::Time { at_ms },
            Span::text(". "),
        ]);
    }
    if let Some(Span::Text(last)) = spans.last_mut() {
        last.pop();
    }
    (!spans.is_empty()).then_some(Block::Line(spans))
}

/// That of the first result which suits one. An alert is about its rows, and has none.
fn main_chart(result: &ScheduledResult, context: &RenderContext<'_>) -> Option<File> {
    let draw = |(section, rows): (&Section, &Option<Rows>)| {
        let presentation = Presentation {
            result_shape: section.query.sql.facts().result_shape.clone(),
            title: match section.query.purpose.as_str() {
                "" => result.title.clone(),
                purpose => purpose.to_owned(),
            },
            ..Presentation::default()
        };
        let input = ChartInput {
            rows: rows.as_ref()?,
            presentation: &presentation,
            request: ChartRequest::Nothing,
            is_partial: false,
        };
        chart::file(format!("chart-{}.png", context.turn), &input, context.fonts).ok()
    };
    let sections = result.sections.iter().filter(|_| result.alert.is_none());
    sections.zip(context.results).find_map(draw)
}
