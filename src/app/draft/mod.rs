//! The drafting step: from what a mention asks for, to a proposal or a reply.

mod analysis;
mod check;
mod knowledge;
mod lookup;
mod redraw;
mod task;
mod values;

use jiff::tz::TimeZone;
use regex::regex;

pub use self::values::read_all_allowed;
use super::approvals::find_matches;
use super::bot::EXAMPLES;
use super::commands;
use super::prepare::{PrepareError, Purpose, chosen_request, prepare, why_no_schedule};
use super::step::{Step, StepError};
use super::viewer::Viewer;
use crate::agent::{self, DraftEvent};
use crate::ids::ApprovalId;
use crate::job::approval::AllowedQuery;
use crate::job::goal::Goal;
use crate::job::notice::Notice;
use crate::job::past_step::Attempt;
use crate::job::proposal::Plan;
use crate::job::query::{Origin, Rationale};
use crate::job::question::{DraftResult, Question};
use crate::job::schedule::{EarlierSql, ScheduleRequest};
use crate::job::tries::Failure;
use crate::model::ModelError;
use crate::render;
use crate::render::chart::ChartRequest;
use crate::warehouse::{CheckError, WarehouseError};

pub async fn draft(
    step: &Step<'_>,
    question: &Question,
    goal: &Goal,
) -> Result<DraftResult, StepError> {
    let viewer = step.viewer;
    if let Some(request) = &question.schedule_request
        && let Some(reason) = why_no_schedule(viewer, request).await?
    {
        return Ok(DraftResult::Reply(Notice::Declined(reason)));
    }
    let earlier = question
        .schedule_request
        .iter()
        .flat_map(|own| &own.earlier)
        .next();
    match goal {
        Goal::Question
            if let Some(EarlierSql { sql, .. }) = earlier
                && !needs_new_dates(viewer, sql) =>
        {
            let purpose = own_sql_purpose(step, question).await;
            propose_own_sql(step, sql, purpose).await
        }
        Goal::Question => ask_model(step, question, Origin::Model).await,
        Goal::Revise { note, by, .. } => {
            let origin = Origin::Revised {
                by: by.clone(),
                note: note.clone(),
            };
            ask_model(step, question, origin).await
        }
        Goal::Sql(sql) => {
            let purpose = own_sql_purpose(step, question).await;
            propose_own_sql(step, sql, purpose).await
        }
        Goal::Plan(text) => {
            let plan = Plan::default();
            propose_own_sql(step, text, Purpose::Plan { plan, task: None }).await
        }
        Goal::LookUp(lookup) => lookup::look_up(step, lookup.clone(), Origin::Model).await,
        Goal::Analyse { .. } => analysis::analyse(step, question, Origin::Model).await,
        Goal::Remember(fact) => Ok(knowledge::remember(viewer, fact).await?),
        Goal::Learn => knowledge::learn(step).await,
        Goal::Renew { id, days } => renew(step, id, *days).await,
    }
}

/// Whether SQL that was written for one day may hold a date, and there is a model to rewrite that.
fn needs_new_dates(viewer: Viewer<'_>, sql: &str) -> bool {
    let without_limits = regex!(r"(?m)^LIMIT [0-9]+;?$").replace_all(sql, "");
    let has_a_model = viewer.bot.agent.iter().any(|own| !own.model().is_small());
    has_a_model && without_limits.contains(|letter: char| letter.is_ascii_digit())
}

async fn own_sql_purpose<'a>(step: &Step<'_>, question: &'a Question) -> Purpose<'a> {
    let rationale = Rationale::default();
    match question.schedule_request.clone() {
        Some(request) => Purpose::Schedule {
            request: in_askers_zone(step, request).await,
            rationale,
            task: None,
        },
        None => Purpose::Answer {
            question,
            rationale,
            task: None,
        },
    }
}

/// A time with no zone is on the asker's own clock, where the platform says which that is.
async fn in_askers_zone(step: &Step<'_>, mut request: ScheduleRequest) -> Box<ScheduleRequest> {
    if request.timetable.zone.is_none() {
        let zone = step.chat.time_zone_of(&step.viewer.turn.asker.id).await;
        request.timetable.zone = zone.filter(|name| TimeZone::get(name).is_ok());
    }
    Box::new(request)
}

async fn ask_model(
    step: &Step<'_>,
    question: &Question,
    origin: Origin,
) -> Result<DraftResult, StepError> {
    let viewer = step.viewer;
    if question.investigation.is_some() {
        return analysis::analyse(step, question, origin).await;
    }
    if let Some(check) = question.next_check() {
        return check::start(step, check, origin).await;
    }
    if agent::asks_for_overview(&viewer.turn.text) {
        return overview(viewer).await;
    }
    if let Some(request) = ChartRequest::read_alone(&viewer.turn.text)
        && question.revisions == 0
        && question.second_try.is_none()
        && let Some(result) = redraw::redraw(step, question, request.kind()).await?
    {
        return Ok(result);
    }
    let widest = viewer.widest().await;
    let prompt_schema = widest.prompt_schema().await?;
    let Some(agent) = &viewer.bot.agent else {
        return Err(StepError::Failed(Failure::Fatal(
            "no model is open".to_owned(),
        )));
    };
    let task = task::gather(&step.seen_by(widest), question, &prompt_schema, |_| {}).await?;
    let database = &widest.source.database;
    let result = match agent::draft(agent, &task, &prompt_schema, database, viewer.trace).await? {
        DraftEvent::LookUp(lookup) => {
            return lookup::look_up(step, lookup, origin).await;
        }
        DraftEvent::Check(text) => return Ok(check::queue(text, &task, database.dialect()).await),
        DraftEvent::Sql(drafted) | DraftEvent::Plan(drafted)
            if let Some(request) = chosen_request(question, drafted.schedule.clone(), &origin) =>
        {
            let purpose = Purpose::Schedule {
                request: in_askers_zone(step, request).await,
                rationale: drafted.rationale,
                task: Some(&task),
            };
            propose(step, &drafted.sql, origin, purpose).await?
        }
        DraftEvent::Sql(drafted) => {
            let purpose = Purpose::Answer {
                question,
                rationale: drafted.rationale,
                task: Some(&task),
            };
            propose(step, &drafted.sql, origin, purpose).await?
        }
        DraftEvent::Plan(drafted) => {
            let plan = Plan {
                rationale: drafted.rationale,
                ..Plan::default()
            };
            let task = Some(&task);
            propose(step, &drafted.sql, origin, Purpose::Plan { plan, task }).await?
        }
        DraftEvent::Unusable(reason) => DraftResult::Invalid(Attempt::unrun("", reason)),
        DraftEvent::Ask(text) => DraftResult::AskedBack(text),
        DraftEvent::Overview => overview(viewer).await?,
        // What a thread may read is not for an agent.
        DraftEvent::List(..) if viewer.turn.call().is_some() => {
            DraftResult::Reply(Notice::Reply("That can be done only in chat.".to_owned()))
        }
        DraftEvent::List(kind, about) => {
            DraftResult::Reply(commands::list(step, kind, &about).await?)
        }
        DraftEvent::Redraw(kind) => {
            let nothing = Notice::Declined("This thread has no result to draw.".to_owned());
            redraw::redraw(step, question, kind)
                .await?
                .unwrap_or(DraftResult::Reply(nothing))
        }
        DraftEvent::OutOfDepth => DraftResult::Reply(Notice::OutOfDepth),
        DraftEvent::Declined => DraftResult::Reply(Notice::ModelDeclined),
        DraftEvent::Reply(text) => DraftResult::Reply(Notice::ModelReply(text)),
    };
    let drafts = &viewer.trace.metrics().drafts;
    match result {
        DraftResult::Proposed(..) => drafts.add("passed", 1),
        DraftResult::DraftAgain(_) | DraftResult::Refused(_) | DraftResult::Invalid(_) => {
            drafts.add("failed", 1)
        }
        DraftResult::Reply(_)
        | DraftResult::CheckNotRun(_)
        | DraftResult::AskedBack(_)
        | DraftResult::Report(_) => {}
    }
    Ok(result)
}

/// Prepares the SQL, and looks for what may spare it the click. An objection goes back to the model.
async fn propose(
    step: &Step<'_>,
    sql: &str,
    origin: Origin,
    purpose: Purpose<'_>,
) -> Result<DraftResult, StepError> {
    Ok(match prepare(sql, origin, purpose, step.viewer).await {
        Ok(proposal) => {
            let matching = find_matches(step, &proposal).await?;
            DraftResult::Proposed(Box::new(proposal), matching)
        }
        Err(PrepareError::Check(CheckError::Refused(refusal))) => {
            DraftResult::Refused(Attempt::unrun(sql, &refusal.to_string()))
        }
        Err(PrepareError::Check(CheckError::Database(WarehouseError::Sql(error)))) => {
            DraftResult::Invalid(Attempt::unrun(sql, &error))
        }
        Err(PrepareError::Check(CheckError::Database(WarehouseError::Fatal(reason)))) => {
            DraftResult::Reply(Notice::CannotPropose(reason))
        }
        Err(PrepareError::Unschedulable(reason)) => {
            DraftResult::Refused(Attempt::unrun(sql, &reason))
        }
        Err(PrepareError::DraftAgain(step)) => DraftResult::DraftAgain(step),
        Err(PrepareError::Declined(reason)) => DraftResult::Reply(Notice::Declined(reason)),
        Err(error @ (PrepareError::Check(_) | PrepareError::Step(_))) => return Err(error.into()),
    })
}

/// No model repairs a person's own SQL, so its first failure ends the question.
async fn propose_own_sql(
    step: &Step<'_>,
    sql: &str,
    purpose: Purpose<'_>,
) -> Result<DraftResult, StepError> {
    let origin = Origin::Written(step.viewer.turn.asker.clone());
    match propose(step, sql, origin, purpose).await? {
        DraftResult::Refused(attempt) => Ok(DraftResult::Reply(Notice::Declined(attempt.error))),
        DraftResult::Invalid(attempt) => {
            let reason = format!("the database did not accept the SQL: {}", attempt.error);
            Err(StepError::Failed(Failure::Fatal(reason)))
        }
        result => Ok(result),
    }
}

async fn renew(
    step: &Step<'_>,
    id: &ApprovalId,
    days: Option<u32>,
) -> Result<DraftResult, StepError> {
    let Some(old) = &step.viewer.approval(id).await? else {
        return Ok(DraftResult::Reply(render::no_such_approval(id)));
    };
    let sql = AllowedQuery::whole_sql(&old.queries);
    propose_own_sql(step, &sql, Purpose::Renewal { old, days }).await
}

async fn overview(viewer: Viewer<'_>) -> Result<DraftResult, StepError> {
    let prompt_schema = viewer.prompt_schema().await?;
    let mut saved = Vec::new();
    for query in viewer.saved_queries().await?.into_iter().take(EXAMPLES) {
        if prompt_schema.schema.check(&query.sql).await.is_ok() {
            saved.push(query);
        }
    }
    let uses = viewer.bot.store.table_uses().await?;
    let text = agent::overview(&prompt_schema, &viewer.turn.source_name(), &saved, &uses);
    Ok(DraftResult::Reply(Notice::Reply(text)))
}

impl From<ModelError> for StepError {
    fn from(error: ModelError) -> Self {
        Self::Failed(match error {
            ModelError::Unavailable(reason) => Failure::Outage(reason),
            ModelError::Rejected(reason) => Failure::Fatal(reason),
        })
    }
}
