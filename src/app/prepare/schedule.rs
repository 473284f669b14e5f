//! The proposals that ask for a standing approval: a new schedule, or a renewal.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::PrepareError;
use crate::app::approvals::identity_of;
use crate::app::viewer::Viewer;
use crate::job::approval::{
    ApprovalRequest, Renewal, SCHEDULE_DAYS, STANDING_DAYS, StandingApproval,
};
use crate::job::proposal::Proposal;
use crate::job::query::{Origin, Query};
use crate::job::question::Question;
use crate::job::refusal::ActRefusal;
use crate::job::schedule::{Schedule, ScheduleRequest, moving_dates};
use crate::render::line;
use crate::sql::guard::Guard;
use crate::store::ApprovalKind;
use crate::warehouse::Schema;

/// How many of a schedule's times its card shows.
const UPCOMING: usize = 3;

/// What a person has typed holds against the model's reading, unless a note has since asked for a
/// change.
pub(super) fn chosen_request(
    question: &Question,
    drafted: Option<ScheduleRequest>,
    query: &Query,
) -> Option<ScheduleRequest> {
    let mut request = match (question.schedule_request.clone(), drafted, &query.origin) {
        (Some(known), Some(revised), Origin::Revised { .. }) => ScheduleRequest {
            condition: revised.condition.or(known.condition),
            ..revised
        },
        (known, drafted, _) => known.or(drafted)?,
    };
    if request.subject.is_empty() {
        request.subject = query.subject(&question.turn);
    }
    if query.origin.is_from_model() || question.revisions > 0 {
        request.written_ms = None;
    }
    Some(request)
}

pub(super) async fn new_schedule(
    query: Query,
    asked_for: ScheduleRequest,
    viewer: Viewer<'_>,
    schema: &Schema,
) -> Result<Proposal, PrepareError> {
    if let Some(reason) = why_no_schedule(viewer).await? {
        return Err(PrepareError::Declined(reason));
    }
    let identity = identity_of(&query.sql, schema).map_err(PrepareError::Declined)?;
    let zone = match &asked_for.timetable.zone {
        Some(name) => TimeZone::get(name).map_err(|_| {
            PrepareError::Declined(format!("I know no time zone {}.", line(name, 60)))
        })?,
        None => schema.time_zone.clone(),
    };
    // A database may give its zone as an offset, which has no rules for summer time.
    let zone = Some(zone).filter(|zone| zone.iana_name().is_some());
    let zone = zone.unwrap_or(TimeZone::UTC);
    let written = asked_for.written_ms.map(Timestamp::from_millisecond);
    let written = written.and_then(Result::ok).unwrap_or_else(Timestamp::now);
    let today = schema.time_zone.to_datetime(written).date();
    let mut words = format!("{} ", asked_for.subject);
    if query.origin.is_from_model() {
        words += &viewer.turn.text;
    }
    let schedule = Schedule {
        timetable: asked_for.timetable.clone(),
        zone: zone.iana_name().unwrap_or("UTC").to_owned(),
        dates: moving_dates(&identity.template, &words, today),
        condition: asked_for.condition.clone(),
    };
    let request = ApprovalRequest {
        question: asked_for.subject.clone(),
        free: schedule.dates.iter().map(|date| date.position).collect(),
        days: SCHEDULE_DAYS,
        upcoming: upcoming(&schedule, &zone),
        schedule: Some(schedule),
        renewal: None,
    };
    Ok(Proposal::StandingApproval {
        query: Box::new(query),
        request: Box::new(request),
        asked_for: Some(asked_for),
    })
}

/// The same text and the same terms, under today's catalog.
pub(super) fn renewal(
    query: Query,
    old: &StandingApproval,
    days: Option<u32>,
    schema: &Schema,
) -> Result<Proposal, PrepareError> {
    let identity = Some(identity_of(&query.sql, schema).map_err(PrepareError::Declined)?);
    let (usual_days, upcoming) = match &old.schedule {
        Some(schedule) => (SCHEDULE_DAYS, upcoming(schedule, &zone_of(old))),
        None => (STANDING_DAYS, Vec::new()),
    };
    let request = ApprovalRequest {
        question: old.question.clone(),
        free: old.free.clone(),
        days: days.unwrap_or(usual_days),
        schedule: old.schedule.clone(),
        upcoming,
        renewal: Some(Box::new(Renewal {
            id: old.id.clone(),
            owner: old.owner.clone(),
            author: old.author.clone(),
            client: old.client.clone(),
        })),
    };
    Ok(Proposal::StandingApproval {
        query: Box::new(Query { identity, ..query }),
        request: Box::new(request),
        asked_for: None,
    })
}

/// Why this turn could start no schedule, whatever its SQL.
pub async fn why_no_schedule(viewer: Viewer<'_>) -> Result<Option<String>> {
    let Viewer { bot, turn, .. } = viewer;
    let reason = match turn.approval_channel().filter(|_| !turn.is_in_terminal()) {
        _ if turn.call().is_some() => "An agent cannot ask for a schedule.",
        _ if turn.file.is_some() => {
            "An attached file does not change and is soon erased, so it cannot have a schedule."
        }
        None => "A schedule posts in a channel, so ask for it in one, in Slack or Discord.",
        Some(_) if !viewer.rules().standing_approvals => {
            "Every run needs a click here, so there are no schedules."
        }
        Some(channel) => {
            let kind = ApprovalKind::Schedule;
            let running = bot
                .store
                .count_approvals(&channel, &turn.database, kind)
                .await?;
            let limit = viewer.rules().schedules_per_channel;
            let refusal = ActRefusal::TooManySchedules(limit);
            return Ok((running >= limit.into()).then(|| refusal.to_string()));
        }
    };
    Ok(Some(reason.to_owned()))
}

/// The zone of its schedule. UTC stands in for none, and for one that this machine does not know.
pub fn zone_of(approval: &StandingApproval) -> TimeZone {
    let schedule = approval.schedule.as_ref();
    let named = schedule.and_then(|schedule| TimeZone::get(&schedule.zone).ok());
    named.unwrap_or(TimeZone::UTC)
}

/// The approval's SQL, with the dates of a run at this time.
pub fn sql_on(at_ms: i64, approval: &StandingApproval, guard: &Guard) -> Result<String> {
    let Some(schedule) = &approval.schedule else {
        return Ok(approval.sql.clone());
    };
    let at = Timestamp::from_millisecond(at_ms)?;
    let day = zone_of(approval).to_datetime(at).date();
    let literals = schedule.literals_on(day, &approval.identity.template);
    let sql = literals.and_then(|literals| guard.with_literals(&approval.sql, &literals));
    sql.context("cannot fill in a schedule's dates")
}

/// A schedule's next few times, on the clock of its zone.
fn upcoming(schedule: &Schedule, zone: &TimeZone) -> Vec<DateTime> {
    let after = |at_ms: &i64| schedule.timetable.after(*at_ms, zone);
    let times = std::iter::successors(after(&Timestamp::now().as_millisecond()), after);
    let instants = times.take(UPCOMING).flat_map(Timestamp::from_millisecond);
    instants.map(|at| zone.to_datetime(at)).collect()
}
