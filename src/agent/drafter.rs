//! One attempt at a draft: the model is asked, and corrected once if need be.

use super::prompt_schema::PromptSchema;
use super::reply::{self, DraftEvent, DraftedSql};
use super::task::Task;
use super::{Agent, Purpose, numerals, prompt, small};
use crate::job::past_step::{Lookup, PastStep};
use crate::job::saving::normalize_question;
use crate::model::{ModelError, PromptMessage};
use crate::sql::catalog::mentions;
use crate::system::runtime::offload_if_large;
use crate::system::telemetry::Trace;
use crate::warehouse::Database;

/// How many look-ups one turn may ask for.
const MAX_LOOKUPS: usize = 5;

/// A reply that cannot be used as it is.
struct Objection {
    /// What the model is told, the first time.
    correction: &'static str,
    /// What comes of a second such reply.
    otherwise: DraftEvent,
}

/// Asks the model for a draft.
///
/// # Errors
/// Fails when the model does.
pub async fn draft(
    agent: &Agent,
    task: &Task,
    prompt_schema: &PromptSchema,
    database: &Database,
    trace: &Trace,
) -> Result<DraftEvent, ModelError> {
    let about = format!("{}: {}", database.name, task.question);
    if agent.model.is_small() {
        return small::draft(agent, task, prompt_schema, about, trace).await;
    }
    let mut request = prompt::request(&prompt::PromptInput {
        task,
        prompt_schema,
        config: &database.config,
        share_values: agent.share_values,
    });
    request.about = about;
    let mut was_corrected = false;
    loop {
        let reply = agent.call(Purpose::Draft, &request, trace).await?;
        let (mut event, reply) =
            offload_if_large(reply.text.len(), move || (reply::read(&reply), reply)).await;
        if let DraftEvent::Sql(drafted) | DraftEvent::Plan(drafted) = &mut event {
            check_rationale(drafted, task, prompt_schema);
        }
        let Some(objection) = objection_to(&event, task, prompt_schema) else {
            return Ok(event);
        };
        if was_corrected {
            return Ok(objection.otherwise);
        }
        was_corrected = true;
        request.messages.extend([
            PromptMessage::assistant(reply.text),
            PromptMessage::user(objection.correction),
        ]);
    }
}

fn objection_to(
    event: &DraftEvent,
    task: &Task,
    prompt_schema: &PromptSchema,
) -> Option<Objection> {
    let states_figure = match event {
        DraftEvent::LookUp(lookup) => return objection_to_lookup(lookup, task),
        DraftEvent::Check(_) => return objection_to_check(task),
        DraftEvent::Ask(text) => numerals::states_figure(text, &task.question),
        DraftEvent::Reply(text) => {
            numerals::states_figure(&unexplained(text, task, prompt_schema), "")
        }
        DraftEvent::Sql(_)
        | DraftEvent::Plan(_)
        | DraftEvent::Overview
        | DraftEvent::List(..)
        | DraftEvent::Redraw(_)
        | DraftEvent::Declined
        | DraftEvent::OutOfDepth
        | DraftEvent::Unusable(_) => false,
    };
    states_figure.then(|| Objection {
        correction: "That states a figure, but no query has run. Propose SQL, or reply without \
            figures.",
        otherwise: DraftEvent::Reply(
            "I have no query for that, and I give no figures without one. Please put the question \
             another way."
                .to_owned(),
        ),
    })
}

fn objection_to_lookup(lookup: &Lookup, task: &Task) -> Option<Objection> {
    let earlier: Vec<&Lookup> = task.steps.iter().filter_map(PastStep::lookup).collect();
    (earlier.len() >= MAX_LOOKUPS || earlier.contains(&lookup)).then_some(Objection {
        correction: "That look-up is not made, as it repeats one or is one too many. Draft from \
            what you have.",
        otherwise: DraftEvent::Unusable("The model asked for too many look-ups."),
    })
}

fn objection_to_check(task: &Task) -> Option<Objection> {
    (task.room_for_checks() == 0).then_some(Objection {
        correction: "No check can run now. Propose the SQL from what you have.",
        otherwise: DraftEvent::Unusable("The model asked for a check, where none can run."),
    })
}

/// A reply without the numbers that it may repeat: those of the thread's SQL, and those in the
/// descriptions of the columns that it names.
fn unexplained(reply: &str, task: &Task, prompt_schema: &PromptSchema) -> String {
    let earlier_sql = task
        .history
        .iter()
        .filter_map(|exchange| exchange.sql.as_deref());
    let mut sources = Vec::from_iter(earlier_sql);
    let lower_reply = reply.to_lowercase();
    for at in task.tables(prompt_schema, 0) {
        let columns = prompt_schema.catalog.tables[at].columns.iter();
        let named = columns.filter(|column| mentions(&lower_reply, &column.name.to_lowercase()));
        sources.extend(named.filter_map(|column| column.comment.as_deref()));
    }
    numerals::without_those_of(reply, &sources.join("\n"))
}

/// Takes unfounded figures out of what the model says of its SQL, and adds what code can tell.
fn check_rationale(drafted: &mut DraftedSql, task: &Task, prompt_schema: &PromptSchema) {
    let DraftedSql {
        sql,
        rationale,
        schedule,
    } = drafted;
    let without_figures = |text: &str| task.without_figures(text, sql);
    rationale.explanation = without_figures(&rationale.explanation);
    if let Some(schedule) = schedule {
        schedule.title = without_figures(&schedule.title);
    }
    for assumption in &mut rationale.assumptions {
        *assumption = without_figures(assumption);
    }
    rationale
        .restated
        .take_if(|restated| without_figures(restated) != *restated);

    let question = normalize_question(&task.question);
    let is_same = |restated: &mut String| normalize_question(restated) == question;
    let stands_alone = rationale.restated.take_if(is_same).is_some();
    let has_context =
        !task.history.is_empty() || !task.remarks.is_empty() || task.notes().next().is_some();
    rationale.follows_up = has_context && !stands_alone;

    let usage = task.definitions(prompt_schema).used_by(
        sql,
        &rationale.definitions,
        &prompt_schema.schema.guard,
    );
    rationale.definitions = usage.followed;
    rationale.cautions = usage.cautions;
}
