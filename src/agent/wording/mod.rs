//! Puts a result into words. The model refers to cells and sums, and code writes every figure.

mod binding;
mod breakdown;
mod fill;
mod gaps;
mod reference;
mod reply;
mod sheet;
mod sums;
mod template;

pub(super) use self::breakdown::breakdown;
pub(super) use self::fill::Filler;
pub(super) use self::reply::chart_choice;
pub(super) use self::sheet::Sheet;
pub(super) use self::template::SeenWords;
use super::reply::without_thinking;
use super::{Agent, Purpose};
use crate::job::presentation::ChartAdvice;
use crate::job::query::{Origin, Query};
use crate::model::{ModelRequest, PromptMessage, StopReason};
use crate::render::{Notation, unbroken};
use crate::sql::rows::Rows;
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::{Trace, data};

const INSTRUCTIONS: &str = include_str!("instructions.txt").trim_ascii_end();
/// How the model is to refer to figures. Instructions say `{references}` where this belongs.
pub(super) const REFERENCES: &str = include_str!("references.txt").trim_ascii_end();

/// What the model has made of a result.
#[derive(Default)]
pub struct Wording {
    /// Absent when the rows must speak for themselves.
    pub text: Option<String>,
    /// The same, with no value filled in.
    pub template: Option<String>,
    pub locale: String,
    pub chart: ChartAdvice,
}

/// Why a wording cannot be shown, in words for the model.
pub(super) struct Flaw(pub String);

/// Asks for a wording, unless the result is one of which code says all that is safe to say.
pub async fn word(
    agent: &Agent,
    question: &str,
    query: &Query,
    rows: Rows,
    trace: &Trace,
) -> Wording {
    // Any summary of a cut result would pass a part off as the whole.
    let facts = query.sql.facts();
    let is_whole_data = rows.cut.is_none() && !rows.rows.is_empty() && !facts.tables.is_empty();
    let is_wanted = is_whole_data && !matches!(query.origin, Origin::Written(_));
    if !is_wanted || !agent.reads_results() {
        return Wording::default();
    }
    // A result can be many megabytes, and the model may take a minute, so only a sheet is kept.
    let own_facts = facts.clone();
    let shown_rows = agent.result_rows;
    let bytes = rows.bytes();
    let sheet = offload_if_large(bytes, move || Sheet::new(&rows, &own_facts, shown_rows)).await;
    if sheet.is_empty() {
        return Wording::default();
    }
    let mut said = question.to_owned();
    if let Origin::Revised { note, .. } = &query.origin {
        said += &format!("\nA reviewer adds: {note}");
    }
    let mut content = format!("Question: {said}\n");
    if let Some(restated) = &query.rationale.restated {
        content += &format!("It was read as: {restated}\n");
    }
    content += &format!("\nQuery:\n{}\n\n{}", query.sql.text(), sheet.for_prompt());
    let request = ModelRequest {
        system: INSTRUCTIONS.replace("{references}", REFERENCES),
        messages: vec![PromptMessage::user(content)],
        ..ModelRequest::default()
    };
    let filler = |locale: &str| Filler::new(&sheet, &said, query.sql.text(), Notation::new(locale));
    let restated = query.rationale.restated.as_deref().unwrap_or_default();
    let seen = SeenWords::new([&sheet], restated, &said);
    ask(agent, request, filler, &seen, trace).await
}

/// A flawed wording is sent back once, and then given up.
async fn ask<'a>(
    agent: &Agent,
    mut request: ModelRequest,
    filler_for: impl Fn(&str) -> Filler<'a>,
    seen: &SeenWords,
    trace: &Trace,
) -> Wording {
    let mut wording = Wording::default();
    for _try in 0..2 {
        let reply = agent.call(Purpose::Word, &request, trace).await.ok();
        let Some(reply) = reply.filter(|reply| reply.stop_reason == StopReason::Complete) else {
            break;
        };
        let reply = without_thinking(&reply.text);
        let template = reply::read(reply, &mut wording);
        let filler = filler_for(&wording.locale);
        if let ChartAdvice::Draw(choice) = &mut wording.chart {
            choice.title = filler.fill_caption(&choice.title);
            choice.unit = filler.fill_caption(&choice.unit);
        }
        let Flaw(flaw) = match filler.fill_answer(&template) {
            Ok(text) => {
                let text = unbroken(&text.trim().replace('\n', " "));
                wording.text = Some(text).filter(|text| !text.is_empty());
                let notation = Notation::new(&wording.locale);
                wording.template = Some(seen.take_out_of(&template, notation.language()));
                break;
            }
            Err(flaw) => flaw,
        };
        trace.metrics().wordings_rejected.add("number", 1);
        request.messages.extend([
            PromptMessage::assistant(data(reply)),
            PromptMessage::user(format!("{flaw} Answer again.")),
        ]);
    }
    wording
}
