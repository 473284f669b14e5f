//! What a new draft needs before it can be allowed: its identity, and any schedule that it asks
//! for.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Bot;
use crate::job::approval::{ApprovalRequest, QueryIdentity, SCHEDULE_DAYS};
use crate::job::people::Requester;
use crate::job::schedule::{Schedule, ScheduleRequest, moving_dates};
use crate::job::{ActRefusal, Draft, Origin, Turn};
use crate::render::line;
use crate::sql::guard::CheckedSql;
use crate::store::ApprovalKind;
use crate::warehouse::Schema;

/// How many of a schedule's times its card shows.
const UPCOMING: usize = 3;

impl Bot {
    /// Adds both to a draft. Gives a sentence on why, if it asks for a schedule that it cannot
    /// have.
    pub async fn prepare_to_allow(
        &self,
        turn: &Turn,
        draft: &mut Draft,
        schema: &Schema,
    ) -> Result<Result<(), String>> {
        let is_allowable =
            self.rules(&turn.database).standing_approvals && turn.approval_channel().is_some();
        let identity = identity_of(&draft.sql, schema);
        draft.identity = identity
            .clone()
            .ok()
            .filter(|_| is_allowable && draft.lookup.is_none());
        let Some(schedule_request) = chosen_wish(turn, draft).filter(|_| draft.lookup.is_none())
        else {
            return Ok(Ok(()));
        };
        if let Some(reason) = self.why_no_schedule(turn).await? {
            return Ok(Err(reason));
        }
        let grant = identity
            .and_then(|identity| grant_for(&schedule_request, &identity, turn, draft, schema));
        draft.rationale.schedule_request = Some(Box::new(schedule_request));
        Ok(grant.map(|grant| draft.grant = Some(grant)))
    }

    /// Why this turn could start no schedule, whatever its SQL.
    pub async fn why_no_schedule(&self, turn: &Turn) -> Result<Option<String>> {
        if turn.call.is_some() {
            return Ok(Some("An agent cannot ask for a schedule.".to_owned()));
        }
        if turn.file.is_some() {
            let refusal = "An attached file does not change and is soon erased, so it cannot have \
                           a schedule.";
            return Ok(Some(refusal.to_owned()));
        }
        let channel = turn
            .approval_channel()
            .filter(|_| turn.requester() != Requester::TerminalUser);
        let Some(channel) = channel else {
            return Ok(Some(
                "A schedule posts in a channel, so ask for it in one, in Slack or Discord."
                    .to_owned(),
            ));
        };
        if !self.rules(&turn.database).standing_approvals {
            return Ok(Some(
                "Every run needs a click here, so there are no schedules.".to_owned(),
            ));
        }
        let running = self
            .store
            .count_approvals(&channel, &turn.database, ApprovalKind::Schedule)
            .await?;
        let limit = self.rules(&turn.database).schedules_per_channel;
        Ok((running >= limit.into()).then(|| ActRefusal::TooManySchedules(limit).to_string()))
    }
}

/// What an allowance would know checked SQL by.
///
/// # Errors
/// Gives a sentence on why it can have none.
pub fn identity_of(sql: &CheckedSql, schema: &Schema) -> Result<QueryIdentity, String> {
    let template = schema
        .guard
        .template(sql)
        .ok_or("A write needs its own click each time.")?;
    let reads = schema.guard.basis(sql).map_err(|name| {
        format!(
            "My login is not shown what {} is made of, so I could not tell if that changed.",
            line(&name, 100)
        )
    })?;
    Ok(QueryIdentity {
        template,
        reads: Some(reads),
        released_basis: None,
    })
}

/// A schedule's next few times, on the clock of its zone.
pub fn upcoming(schedule: &Schedule, zone: &TimeZone) -> Vec<jiff::civil::DateTime> {
    let after = |at_ms: &i64| schedule.timetable.after(*at_ms, zone);
    let times = std::iter::successors(after(&Timestamp::now().as_millisecond()), after);
    let instants = times.take(UPCOMING).flat_map(Timestamp::from_millisecond);
    instants.map(|at| zone.to_datetime(at)).collect()
}

/// What a person has typed holds against the model's reading, unless a note has since asked for a
/// change.
fn chosen_wish(turn: &Turn, draft: &Draft) -> Option<ScheduleRequest> {
    let mut schedule_request = match (
        turn.schedule_request.clone(),
        draft.rationale.schedule_request.as_deref().cloned(),
        &draft.origin,
    ) {
        (Some(known), Some(revised), Origin::Revised { .. }) => ScheduleRequest {
            condition: revised.condition.or(known.condition),
            ..revised
        },
        (known, drafted, _) => known.or(drafted)?,
    };
    if schedule_request.subject.is_empty() {
        schedule_request.subject = turn.subject_of(draft);
    }
    if draft.origin.is_from_model() || turn.revisions > 0 {
        schedule_request.written_ms = None;
    }
    Some(schedule_request)
}

fn grant_for(
    schedule_request: &ScheduleRequest,
    identity: &QueryIdentity,
    turn: &Turn,
    draft: &Draft,
    schema: &Schema,
) -> Result<ApprovalRequest, String> {
    let zone = match &schedule_request.timetable.zone {
        Some(name) => {
            TimeZone::get(name).map_err(|_| format!("I know no time zone {}.", line(name, 60)))?
        }
        None => schema.time_zone.clone(),
    };
    // A database may give its zone as an offset, which has no rules for summer time.
    let zone = Some(zone)
        .filter(|zone| zone.iana_name().is_some())
        .unwrap_or(TimeZone::UTC);
    let written = schedule_request
        .written_ms
        .and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok());
    let today = schema
        .time_zone
        .to_datetime(written.unwrap_or_else(Timestamp::now))
        .date();
    let is_own_words = draft.origin.is_from_model();
    let words = format!(
        "{} {}",
        schedule_request.subject,
        if is_own_words {
            turn.question.as_str()
        } else {
            ""
        }
    );
    let schedule = Schedule {
        timetable: schedule_request.timetable.clone(),
        zone: zone.iana_name().unwrap_or("UTC").to_owned(),
        dates: moving_dates(&identity.template, &words, today),
        condition: schedule_request.condition.clone(),
    };
    Ok(ApprovalRequest {
        question: schedule_request.subject.clone(),
        free: schedule.dates.iter().map(|date| date.position).collect(),
        days: SCHEDULE_DAYS,
        upcoming: upcoming(&schedule, &zone),
        schedule: Some(schedule),
        renewal: None,
    })
}
