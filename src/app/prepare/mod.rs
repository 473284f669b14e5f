//! The one way from SQL to a proposal, whether a model, a person, an edit or a schedule wrote it.
//!
//! Invariant: [`prepare`] returns the proposal whole, and nothing changes it afterwards.

mod advice;
mod check;
mod edit;
mod schedule;
mod similar_saved;

use std::sync::Arc;

use jiff::Timestamp;

use self::check::{Checked, observe};
pub use self::check::{PURPOSE_CHARS, Sources, check_plan};
pub(super) use self::edit::prepare_edit;
pub(super) use self::schedule::{chosen_request, why_no_schedule};
use super::approvals::identity_of;
use super::step::StepError;
use super::viewer::Viewer;
use crate::agent::Task;
use crate::job::approval::StandingApproval;
use crate::job::past_step::{PastStep, PendingLookup};
use crate::job::proposal::{Plan, Proposal};
use crate::job::query::{Notes, Origin, Query, Rationale};
use crate::job::question::Question;
use crate::job::schedule::ScheduleRequest;
use crate::job::tries::Failure;
use crate::sql::guard::Refusal;
use crate::sql::moving::{self, Now};
use crate::warehouse::{CheckError, Schema, WarehouseError};

/// What the SQL is for. A `task` is what the model that wrote it was given.
pub(super) enum Purpose<'a> {
    /// One statement, which may turn out to be a write.
    Answer {
        question: &'a Question,
        rationale: Rationale,
        task: Option<&'a Task>,
    },
    /// Several reads, each under a comment that gives its purpose.
    Plan {
        plan: Plan,
        task: Option<&'a Task>,
    },
    Lookup(PendingLookup),
    /// One read, with its purpose.
    Check(&'a str),
    /// One read or several, which may have moving dates.
    Schedule {
        request: Box<ScheduleRequest>,
        rationale: Rationale,
        task: Option<&'a Task>,
    },
    Renewal {
        old: &'a StandingApproval,
        days: Option<u32>,
    },
    ScheduledRun {
        now: &'a Now,
    },
}

/// Why there is no proposal.
pub(super) enum PrepareError {
    /// The guard or the database objects to the SQL, or the database could not be asked.
    Check(CheckError),
    /// A model's SQL is all but sure to give a wrong result.
    DraftAgain(PastStep),
    /// A sentence on why it can have no schedule or renewal.
    Declined(String),
    /// A sentence on why other SQL is needed for the schedule that is asked for.
    Unschedulable(String),
    Step(StepError),
}

pub(super) async fn prepare(
    sql: &str,
    origin: Origin,
    purpose: Purpose<'_>,
    viewer: Viewer<'_>,
) -> Result<Proposal, PrepareError> {
    let preparer = Preparer {
        viewer,
        schema: viewer.schema().await?,
        origin,
    };
    match purpose {
        Purpose::Answer {
            question,
            rationale,
            task,
        } => preparer.answer(sql, question, rationale, task).await,
        Purpose::Plan { plan, task } => preparer.plan(sql, plan, task).await,
        Purpose::Lookup(pending) => {
            let query = Box::new(preparer.plain_query(sql).await?);
            Ok(Proposal::Lookup { query, pending })
        }
        Purpose::Check(purpose) => {
            let mut query = preparer.plain_query(sql).await?;
            if query.sql.facts().write.is_some() {
                return Err(CheckError::from(Refusal::of_write_in_plan()).into());
            }
            purpose.clone_into(&mut query.rationale.explanation);
            Ok(Proposal::Check(Box::new(query)))
        }
        Purpose::Schedule {
            request,
            rationale,
            task,
        } => preparer.schedule(sql, *request, rationale, task).await,
        Purpose::Renewal { old, days } => preparer.renewal(old, days).await,
        Purpose::ScheduledRun { now } => preparer.scheduled_run(sql, now).await,
    }
}

struct Preparer<'a> {
    viewer: Viewer<'a>,
    schema: Arc<Schema>,
    origin: Origin,
}

impl Preparer<'_> {
    async fn answer(
        &self,
        sql: &str,
        question: &Question,
        rationale: Rationale,
        task: Option<&Task>,
    ) -> Result<Proposal, PrepareError> {
        let checked = self.check(&self.for_one_run(sql, task)).await?;
        let mut notes = self.notes_on(&checked, task).await?;
        if let Some(task) = task.filter(|_| self.viewer.turn.file.is_none()) {
            advice::compare_with_saved(&checked.sql, question, task, &mut notes);
            notes.suggests_learn = advice::is_first_use(self.viewer, task).await?;
        }
        if let Some(task) = task.filter(|_| rationale.follows_up) {
            notes.follows = task.history.iter().rev().find_map(|own| own.sql.clone());
        }
        // An edit corrects the same saved query as the SQL that it replaces.
        if let Some(edited) = question
            .revision()
            .and_then(|own| own.proposal.queries().first())
        {
            notes
                .corrects_saved
                .clone_from(&edited.notes.corrects_saved);
        }
        let query = self.query(checked, rationale, notes);
        if query.sql.facts().write.is_some() {
            Ok(Proposal::Write(Box::new(query)))
        } else {
            Ok(Proposal::Queries {
                queries: vec![query],
                plan: None,
            })
        }
    }

    /// Gives each query the checks that it would get alone.
    async fn plan(
        &self,
        text: &str,
        plan: Plan,
        task: Option<&Task>,
    ) -> Result<Proposal, PrepareError> {
        let text = &self.for_one_run(text, task);
        let checking = check_plan(text, plan.earlier_queries, self.sources());
        let mut queries = Vec::new();
        for checked in observe(text, checking, self.viewer.trace).await? {
            let notes = self
                .notes_on(&checked, task)
                .await
                .map_err(|error| match error {
                    PrepareError::DraftAgain(step) => PrepareError::DraftAgain(step.about(text)),
                    other => other,
                })?;
            let rationale = Rationale {
                explanation: match task {
                    Some(task) => task.without_figures(&checked.purpose, checked.sql.text()),
                    None => checked.purpose.clone(),
                },
                ..Rationale::default()
            };
            queries.push(self.query(checked, rationale, notes));
        }
        let plan = Some(Box::new(plan));
        Ok(Proposal::Queries { queries, plan })
    }

    /// A model may write moving dates in a query that is to run only now. A person's SQL is never
    /// changed, and nor is text in braces that the question itself is about.
    fn for_one_run(&self, sql: &str, task: Option<&Task>) -> String {
        let week_starts = self.viewer.source.database.config.week_starts;
        let now_ms = Timestamp::now().as_millisecond();
        let now = Now::new(now_ms, &self.schema.time_zone, week_starts);
        let is_the_models = task.is_some_and(|task| !moving::has_dates(&task.subject()));
        let filled = is_the_models.then(|| moving::fill(sql, &now).ok());
        filled.flatten().unwrap_or_else(|| sql.to_owned())
    }

    /// For SQL whose rows go to the model, and which is compared with nothing.
    async fn plain_query(&self, sql: &str) -> Result<Query, PrepareError> {
        let sources = Sources {
            database: None,
            ..self.sources()
        };
        let mut checked = self.check_against(sql, sources).await?;
        checked.sent = self.viewer.file.map(|_| Vec::new());
        Ok(self.query(checked, Rationale::default(), Notes::default()))
    }

    fn sources(&self) -> Sources<'_> {
        Sources {
            source: self.viewer.source,
            schema: &self.schema,
            database: self.viewer.on_database().map(|own| own.source),
        }
    }

    /// The view of whatever the SQL runs on.
    fn viewer_of(&self, checked: &Checked) -> Viewer<'_> {
        let on_database = self.viewer.on_database().filter(|_| checked.sent.is_some());
        on_database.unwrap_or(self.viewer)
    }

    async fn check(&self, sql: &str) -> Result<Checked, PrepareError> {
        self.check_against(sql, self.sources()).await
    }

    async fn check_against(
        &self,
        sql: &str,
        sources: Sources<'_>,
    ) -> Result<Checked, PrepareError> {
        let checking = async { Ok([Checked::new(sql, sources).await?]) };
        let [checked] = observe(sql, checking, self.viewer.trace).await?;
        Ok(checked)
    }

    async fn notes_on(
        &self,
        checked: &Checked,
        task: Option<&Task>,
    ) -> Result<Notes, PrepareError> {
        let sql = &checked.sql;
        let mut notes = match task {
            Some(task) => {
                advice::on_models_sql(sql, task, self.viewer_of(checked), &checked.schema)
                    .await
                    .map_err(PrepareError::DraftAgain)?
            }
            None => Notes::default(),
        };
        if moving::has_dates(sql.text()) {
            let caution = "Text in double braces is filled in only in a schedule. Here it is compared \
                as it stands.";
            notes.cautions.insert(0, caution.to_owned());
        }
        similar_saved::add_to_notes(sql, self.viewer, &self.schema, &mut notes).await?;
        Ok(notes)
    }

    fn query(&self, checked: Checked, rationale: Rationale, notes: Notes) -> Query {
        let viewer = self.viewer_of(&checked);
        let is_allowable = viewer.rules().standing_approvals && viewer.grantee().is_some();
        let identity = is_allowable.then(|| identity_of(&checked.sql, &self.schema).ok());
        Query {
            identity: identity.flatten(),
            sql: checked.sql,
            target: viewer.source.database.target().to_owned(),
            estimate: checked.estimate,
            origin: self.origin.clone(),
            rationale,
            notes,
            sent: checked.sent,
        }
    }
}

impl From<CheckError> for PrepareError {
    fn from(error: CheckError) -> Self {
        Self::Check(error)
    }
}

impl From<WarehouseError> for PrepareError {
    fn from(error: WarehouseError) -> Self {
        Self::Step(error.into())
    }
}

impl From<anyhow::Error> for PrepareError {
    fn from(error: anyhow::Error) -> Self {
        Self::Step(error.into())
    }
}

/// For a caller with nothing better to do about the SQL than to fail its step.
impl From<PrepareError> for StepError {
    fn from(error: PrepareError) -> Self {
        let reason = match error {
            PrepareError::Step(error) => return error,
            PrepareError::Check(CheckError::Database(error)) => return error.into(),
            PrepareError::Check(CheckError::Refused(refusal)) => refusal.to_string(),
            PrepareError::DraftAgain(step) => step.objection().unwrap_or_default(),
            PrepareError::Declined(reason) | PrepareError::Unschedulable(reason) => reason,
        };
        Self::Failed(Failure::Fatal(reason))
    }
}
