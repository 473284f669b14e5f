//! One round of an investigation: the model sees the results so far, and reports on them or
//! proposes a further plan.

mod evidence;
mod findings;
mod partial;

use std::sync::LazyLock;

use serde_json::{Value, json};

pub use self::evidence::Evidence;
use self::findings::ReportFiller;
use super::prompt::{self, PromptInput, strict_object};
use super::reply::{unfenced, without_thinking};
use super::wording::{REFERENCES, SeenWords};
use super::{Agent, PromptSchema, Purpose, Task};
use crate::job::check::Check;
use crate::job::past_step::PastStep;
use crate::job::report::Findings;
use crate::model::{ModelError, PromptMessage, Reply, StopReason};
use crate::system::telemetry::{Trace, data};
use crate::warehouse::Database;

const INSTRUCTIONS: &str = include_str!("instructions.txt").trim_ascii_end();

static REPORT_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let text = json!({ "type": "string" });
    let query = json!({ "type": "integer" });
    let list = |items: Value| json!({ "type": "array", "items": items });
    let claims = list(strict_object(json!({ "query": query, "text": text })));
    let breakdown = json!({ "query": query, "before": text, "after": text });
    let chart = json!({
        "query": query,
        "kind": { "type": "string", "enum": ["line", "bar", "stacked", "scatter", "heatmap"] },
        "x": list(text.clone()),
        "y": list(text.clone()),
        "series": text,
        "unit": text,
        "title": text,
    });
    strict_object(json!({
        "locale": text,
        "finding": claims,
        "evidence": claims,
        "breakdowns": list(strict_object(breakdown)),
        "charts": list(strict_object(chart)),
        "not_checked": list(text.clone()),
        "sql": text,
        "why": text,
    }))
});

/// What the model has made of the results.
#[derive(Default)]
pub struct Analysis {
    pub findings: Findings,
    pub further: Option<FurtherPlan>,
}

/// The queries that the model wants next. They have yet to be checked.
pub struct FurtherPlan {
    pub sql: String,
    pub why: String,
}

impl Task {
    /// Adds the results to the task, and tells the model that it has `room` for so many further
    /// queries.
    pub fn add_results(&mut self, evidence: &Evidence, room: usize) {
        let instructions = INSTRUCTIONS.replace("{references}", REFERENCES);
        let budget = match room {
            0 => "No further query can run, so conclude.".to_owned(),
            _ if self.grant.is_some() => format!(
                "A further plan can have at most {room} queries. It needs no approval if it reads \
                 only the columns that run at once, so do not leave open what it could settle."
            ),
            _ => format!("A further plan can have at most {room} queries."),
        };
        self.ran = evidence.statements();
        self.results = format!("{}\n\n{instructions}\n\n{budget}", evidence.for_prompt());
    }
}

/// Asks for a report on the results that `task` holds. A flawed report is sent back once, and then
/// shown without its flawed parts.
///
/// # Errors
/// Fails when the first model call fails.
pub async fn analyse(
    agent: &Agent,
    task: &Task,
    evidence: &Evidence,
    prompt_schema: &PromptSchema,
    database: &Database,
    trace: &Trace,
) -> Result<Analysis, ModelError> {
    let mut request = prompt::request(&PromptInput {
        task,
        prompt_schema,
        config: &database.config,
        share_values: agent.share_values,
    });
    request.schema = Some(&REPORT_SCHEMA);
    let mut said = vec![task.question.as_str()];
    said.extend(task.notes());
    let said = said.join("\n");
    let answers = task.history.iter().filter_map(|own| own.answer.as_deref());
    let checks = task.steps.iter().flat_map(PastStep::checks);
    let recalled = Vec::from_iter(answers.chain(checks.flat_map(Check::values))).join("\n");
    let seen = SeenWords::new(evidence.sheets(), &recalled, &said);

    let reply = agent.call(Purpose::Analyse, &request, trace).await?;
    let (first, flaws) = read(&reply, evidence, &said, &seen);
    if flaws.is_empty() {
        return Ok(first);
    }
    trace.metrics().wordings_rejected.add("number", 1);
    request.messages.extend([
        PromptMessage::assistant(data(without_thinking(&reply.text))),
        PromptMessage::user(format!(
            "{}\nReply again, with the whole object.",
            flaws.join("\n")
        )),
    ]);
    let reply = agent.call(Purpose::Analyse, &request, trace).await;
    let second = reply
        .ok()
        .map(|reply| read(&reply, evidence, &said, &seen).0);
    let is_usable = |own: &Analysis| own.further.is_some() || !own.findings.finding.is_empty();
    Ok(second.filter(is_usable).unwrap_or(first))
}

/// What can be used of a reply, and what is wrong with the rest.
fn read(
    reply: &Reply,
    evidence: &Evidence,
    said: &str,
    seen: &SeenWords,
) -> (Analysis, Vec<String>) {
    let object = object_in(reply).unwrap_or_default();
    let field = |key: &str| object[key].as_str().unwrap_or_default().trim();
    let mut filler = ReportFiller::new(evidence, said, seen, field("locale"));
    let findings = filler.findings(&object);
    let further = (!field("sql").is_empty()).then(|| FurtherPlan {
        sql: unfenced(field("sql")),
        why: filler.remark(&object["why"]).unwrap_or_default(),
    });
    let mut flaws = filler.flaws;
    if flaws.is_empty() && findings.finding.is_empty() && further.is_none() {
        flaws.push("The reply is not that JSON object, or has no finding.".to_owned());
    }
    (Analysis { findings, further }, flaws)
}

fn object_in(reply: &Reply) -> Option<Value> {
    if reply.stop_reason != StopReason::Complete {
        return None;
    }
    let text = without_thinking(&reply.text);
    let values = serde_json::Deserializer::from_str(&text[text.find('{')?..]);
    values.into_iter().next()?.ok()
}
