//! The proposals of a schedule: a new one, an edit, a renewal, and the queries of one run.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::check::PURPOSE_CHARS;
use super::{PrepareError, Preparer};
use crate::agent::Task;
use crate::app::approvals::identity_of;
use crate::app::schedule::{now_at, zone_of};
use crate::app::viewer::Viewer;
use crate::job::approval::{
    AllowedQuery, ApprovalRequest, Renewal, SCHEDULE_DAYS, STANDING_DAYS, ScheduleBefore,
    ScheduleDates, StandingApproval,
};
use crate::job::proposal::Proposal;
use crate::job::query::{Notes, Origin, Query, Rationale};
use crate::job::question::Question;
use crate::job::refusal::ActRefusal;
use crate::job::schedule::{
    Condition, MAX_SCHEDULED_QUERIES, MAX_TITLE_CHARS, Schedule, ScheduleRequest,
};
use crate::render::{self, line};
use crate::sql::guard::{CheckedSql, MovingSql, TitledSql, statements};
use crate::sql::moving::{self, Now, Period};
use crate::store::ApprovalKind;
use crate::system::runtime::{offload, offload_if_large};
use crate::warehouse::CheckError;

/// How many of a schedule's times its card shows.
const UPCOMING: usize = 3;

/// One query of a schedule.
struct ScheduledQuery {
    /// With its dates filled in for now.
    query: Query,
    allowed: AllowedQuery,
    moving: MovingSql,
}

/// What a person has typed holds against the model's reading, unless a note has since asked for a
/// change. The model adds what the person has left out.
pub fn chosen_request(
    question: &Question,
    drafted: Option<ScheduleRequest>,
    origin: &Origin,
) -> Option<ScheduleRequest> {
    let (mut request, drafted) = match (question.schedule_request.clone(), drafted) {
        (Some(known), Some(drafted)) => (known, drafted),
        (known, drafted) => return known.or(drafted),
    };
    let is_revised = matches!(origin, Origin::Revised { .. });
    if is_revised {
        let zone = drafted.timetable.zone.clone().or(request.timetable.zone);
        request.timetable = drafted.timetable;
        request.timetable.zone = zone;
    }
    if drafted.condition.is_some() && (is_revised || request.condition.is_none()) {
        request.condition = drafted.condition;
    }
    if !drafted.title.is_empty() && (is_revised || request.title.is_empty()) {
        request.title = drafted.title;
    }
    Some(request)
}

impl Preparer<'_> {
    pub(super) async fn schedule(
        &self,
        text: &str,
        mut asked_for: ScheduleRequest,
        rationale: Rationale,
        task: Option<&Task>,
    ) -> Result<Proposal, PrepareError> {
        if let Some(reason) = why_no_schedule(self.viewer, &asked_for).await? {
            return Err(PrepareError::Declined(reason));
        }
        let renewal = self.replaced_by(&asked_for).await?;
        let zone = match &asked_for.timetable.zone {
            Some(name) => TimeZone::get(name).map_err(|_| {
                PrepareError::Declined(format!("I know no time zone {}.", line(name, 60)))
            })?,
            None => self.schema.time_zone.clone(),
        };
        // A database may give its zone as an offset, which has no rules for summer time.
        let zone = Some(zone).filter(|zone| zone.iana_name().is_some());
        let zone = zone.unwrap_or(TimeZone::UTC);
        // An edit leaves the meaning of the dates as it is.
        let before = renewal.iter().flat_map(|own| &own.before).next();
        let mut schedule = Schedule {
            timetable: asked_for.timetable.clone(),
            zone: zone.iana_name().unwrap_or("UTC").to_owned(),
            condition: asked_for.condition.clone(),
            week_starts: match before {
                Some(before) => before.schedule.week_starts,
                None => self.viewer.source.database.config.week_starts,
            },
            assumptions: rationale.assumptions.clone(),
            dates_zone: before.and_then(|before| before.schedule.dates_zone.clone()),
            needs_new_dates: false,
        };

        let mut queries = self.scheduled_queries(text, &schedule, task).await?;
        if let Some(condition) = &schedule.condition {
            self.judge_condition(condition, &queries).await?;
        }
        if let Some(before) = before.filter(|before| before.sql == text) {
            schedule
                .assumptions
                .clone_from(&before.schedule.assumptions);
        }
        let is_alone = queries.len() == 1;
        let first = &mut queries[0];
        if is_alone {
            let comment = std::mem::take(&mut first.allowed.title);
            if asked_for.title.is_empty() {
                asked_for.title = comment;
            }
        }
        first.query.rationale = rationale;
        let all_tables = queries.iter().flat_map(|own| &own.allowed.tables);
        if asked_for.subject.is_empty() && self.origin.is_from_model() {
            asked_for.subject = queries[0].query.subject(self.viewer.turn);
        }
        let given = [&asked_for.title, &asked_for.subject];
        let title = match given.into_iter().find(|own| !own.is_empty()) {
            Some(title) => title.clone(),
            None => render::schedule::default_title(queries.len(), all_tables),
        };
        let request = ApprovalRequest {
            question: line(&title, MAX_TITLE_CHARS),
            renewal: renewal.map(Box::new),
            ..self.terms(schedule, &zone, &queries)
        };
        Ok(Proposal::StandingApproval {
            queries: queries.into_iter().map(|own| own.query).collect(),
            request: Box::new(request),
            asked_for: Some(asked_for),
        })
    }

    /// The same text and the same terms, under today's catalog.
    pub(super) async fn renewal(
        &self,
        old: &StandingApproval,
        days: Option<u32>,
    ) -> Result<Proposal, PrepareError> {
        let (queries, terms) = match &old.schedule {
            Some(schedule) if schedule.needs_new_dates => {
                let advice = format!(
                    "Its dates have to be written anew. Say \"edit {}\".",
                    old.id
                );
                return Err(PrepareError::Declined(advice));
            }
            Some(schedule) => {
                let text = AllowedQuery::whole_sql(&old.queries);
                let queries = self.scheduled_queries(&text, schedule, None).await?;
                let terms = self.terms(schedule.clone(), &zone_of(old), &queries);
                (queries.into_iter().map(|own| own.query).collect(), terms)
            }
            None => {
                let mut query = self.plain_query(&old.query().sql).await?;
                let allowed = self.allow(&mut query, old.query().free.clone())?;
                (
                    vec![query],
                    ApprovalRequest::new(vec![allowed], STANDING_DAYS),
                )
            }
        };
        let request = ApprovalRequest {
            question: old.question.clone(),
            days: days.unwrap_or(terms.days),
            renewal: Some(Box::new(old.as_renewed())),
            ..terms
        };
        Ok(Proposal::StandingApproval {
            queries,
            request: Box::new(request),
            asked_for: None,
        })
    }

    /// Several queries run as a plan does, so that they see the same data.
    pub(super) async fn scheduled_run(
        &self,
        text: &str,
        now: &Now,
    ) -> Result<Proposal, PrepareError> {
        let mut queries = Vec::new();
        for TitledSql { title, sql } in self.statements(text).await {
            let sql = moving::fill(&sql, now).map_err(PrepareError::Unschedulable)?;
            let mut query = self.plain_query(&sql).await?;
            query.rationale.explanation = title;
            queries.push(query);
        }
        let plan = (queries.len() > 1).then(Box::default);
        Ok(Proposal::Queries { queries, plan })
    }

    async fn statements(&self, text: &str) -> Vec<TitledSql> {
        let dialect = self.schema.guard.dialect();
        let text = text.to_owned();
        offload_if_large(text.len(), move || statements(&text, dialect)).await
    }

    /// There is at least one.
    async fn scheduled_queries(
        &self,
        text: &str,
        schedule: &Schedule,
        task: Option<&Task>,
    ) -> Result<Vec<ScheduledQuery>, PrepareError> {
        let statements = self.statements(text).await;
        let count = statements.len();
        if !(1..=MAX_SCHEDULED_QUERIES).contains(&count) {
            return Err(PrepareError::Unschedulable(format!(
                "A schedule can have from 1 to {MAX_SCHEDULED_QUERIES} queries, and this has {count}."
            )));
        }
        let now = now_at(Timestamp::now().as_millisecond(), schedule, &self.schema);
        let mut queries = Vec::new();
        for (number, statement) in (1..).zip(statements) {
            let query = self.scheduled_query(statement, &now, task).await;
            queries.push(query.map_err(|error| match error {
                PrepareError::Check(error) if count > 1 => error.of_query(number).into(),
                PrepareError::DraftAgain(step) => PrepareError::DraftAgain(step.about(text)),
                other => other,
            })?);
        }
        Ok(queries)
    }

    async fn scheduled_query(
        &self,
        TitledSql { title, sql }: TitledSql,
        now: &Now,
        task: Option<&Task>,
    ) -> Result<ScheduledQuery, PrepareError> {
        let (schema, checked_at) = (self.schema.clone(), now.clone());
        let moving = offload(move || schema.guard.check_moving(&sql, &checked_at)).await;
        let moving = moving.map_err(CheckError::from)?;
        let filled = moving::fill(&moving.text, now).map_err(PrepareError::Unschedulable)?;
        let checked = self.check(&filled).await?;
        let notes = Notes {
            similar_saved: None,
            ..self.notes_on(&checked, task).await?
        };
        let title = match task {
            Some(task) => task.without_figures(&title, &moving.text),
            None => title,
        };
        let mut query = self.query(checked, Rationale::default(), notes);
        let allowed = AllowedQuery {
            title: line(&title, PURPOSE_CHARS),
            sql: moving.text.clone(),
            ..self.allow(&mut query, moving.moving_literals.clone())?
        };
        Ok(ScheduledQuery {
            query,
            allowed,
            moving,
        })
    }

    fn allow(&self, query: &mut Query, free: Vec<usize>) -> Result<AllowedQuery, PrepareError> {
        let identity = identity_of(&query.sql, &self.schema).map_err(PrepareError::Declined)?;
        query.identity = Some(identity);
        Ok(AllowedQuery::new(query, free).expect("it has just been given an identity"))
    }

    /// All of a schedule's terms but its title, and what it replaces.
    fn terms(
        &self,
        schedule: Schedule,
        zone: &TimeZone,
        queries: &[ScheduledQuery],
    ) -> ApprovalRequest {
        let now_ms = Timestamp::now().as_millisecond();
        let after = |at_ms: &i64| schedule.timetable.after(*at_ms, zone);
        let times = Vec::from_iter(std::iter::successors(after(&now_ms), after).take(UPCOMING));
        let now_at = |&at_ms: &i64| now_at(at_ms, &schedule, &self.schema);
        let runs = Vec::from_iter(times.iter().map(now_at));
        let mut dates = ScheduleDates {
            moving: Vec::new(),
            fixed: Vec::new(),
            zone: render::zone_name(&now_at(&now_ms).at),
        };
        for ScheduledQuery { moving, .. } in queries {
            for period in &Vec::from_iter(moving.periods.iter().flat_map(Period::as_stated)) {
                let values = runs
                    .iter()
                    .map(|now| render::schedule::period_in_run(period, now));
                let said = (render::schedule::period_in_words(period), values.collect());
                if !dates.moving.contains(&said) {
                    dates.moving.push(said);
                }
            }
            for literal in &moving.fixed_dates {
                if !dates.fixed.contains(literal) {
                    dates.fixed.push(literal.clone());
                }
            }
        }
        let allowed = queries.iter().map(|own| own.allowed.clone());
        ApprovalRequest {
            upcoming: runs
                .iter()
                .map(|now| zone.to_datetime(now.at.timestamp()))
                .collect(),
            dates: Some(dates),
            schedule: Some(schedule),
            ..ApprovalRequest::new(allowed.collect(), SCHEDULE_DAYS)
        }
    }

    /// Refuses a condition that could never be judged, or whose verdict could never change.
    async fn judge_condition(
        &self,
        condition: &Condition,
        queries: &[ScheduledQuery],
    ) -> Result<(), PrepareError> {
        let refuse = |reason: &str| Err(PrepareError::Unschedulable(reason.to_owned()));
        let [ScheduledQuery { query, .. }] = queries else {
            return refuse("An alert has one query.");
        };
        if matches!(condition, Condition::Change { .. }) && self.viewer.rules().preview {
            return refuse(
                "Each result here waits for a preview, so none is kept for a later run to compare with.",
            );
        }
        let (schema, sql): (_, CheckedSql) = (self.schema.clone(), query.sql.clone());
        let (names, always_has_a_row) = offload(move || {
            (
                schema.guard.column_names(&sql),
                schema.guard.always_has_a_row(&sql),
            )
        })
        .await;
        if always_has_a_row && matches!(condition, Condition::AnyRows | Condition::NoRows) {
            return refuse(
                "That query always returns a row, even when it counts nothing. Compare its value \
                 instead, as in \"= 0\" or \"> 0\".",
            );
        }
        let place = |names: &Vec<String>| condition.place_among(names.iter().map(String::as_str));
        match names.as_ref().map(place) {
            Some(Err(reason)) => refuse(&format!(
                "The condition cannot be checked, as {reason}. Name the column with AS."
            )),
            Some(Ok(_)) | None => Ok(()),
        }
    }

    /// The schedule that the request is an edit of.
    async fn replaced_by(
        &self,
        request: &ScheduleRequest,
    ) -> Result<Option<Renewal>, PrepareError> {
        let Some(id) = &request.replaces else {
            return Ok(None);
        };
        let gone = || PrepareError::Declined(ActRefusal::NothingToRenew.to_string());
        let old = self.viewer.approval(id).await?.ok_or_else(gone)?;
        let before = ScheduleBefore {
            title: old.question.clone(),
            schedule: old.schedule.clone().ok_or_else(gone)?,
            sql: AllowedQuery::whole_sql(&old.queries),
        };
        Ok(Some(Renewal {
            before: Some(before),
            ..old.as_renewed()
        }))
    }
}

/// Why this turn could start no schedule, whatever its SQL.
pub async fn why_no_schedule(
    viewer: Viewer<'_>,
    request: &ScheduleRequest,
) -> Result<Option<String>> {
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
        Some(_) if request.replaces.is_some() => return Ok(None),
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
