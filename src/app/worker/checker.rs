//! Puts SQL to the guard and the database, and says what follows for its turn.

use std::sync::Arc;

use jiff::Timestamp;

use super::step::progress_for_error;
use crate::agent::{DataSource, PromptSchema};
use crate::job::plan::Plan;
use crate::job::post::Notice;
use crate::job::{Attempt, Draft, Origin, Progress, Rationale, Turn};
use crate::render;
use crate::system::telemetry::{Observation, Trace};
use crate::warehouse::{CheckError, Schema, WarehouseError};

/// What a draft is checked with.
pub(super) struct Checker<'a> {
    pub turn: &'a Turn,
    pub source: &'a DataSource,
    pub schema: Arc<Schema>,
    pub trace: &'a Trace,
}

impl Checker<'_> {
    /// Its schema, as prompts give it.
    pub async fn prompt_schema(&self) -> Arc<PromptSchema> {
        self.source.prompt_schema(&self.schema).await
    }

    /// Checks the asker's own statement.
    pub async fn check_own(&self, sql: &str) -> Progress {
        let origin = Origin::Written(self.turn.asker.clone());
        Self::without_repair(self.check(sql, origin, Rationale::default()).await)
    }

    /// Checks the asker's own statements.
    pub async fn check_own_plan(&self, text: &str) -> Progress {
        let origin = Origin::Written(self.turn.asker.clone());
        match self.check_plan(text, &origin).await {
            Ok(queries) => self.planned(queries, Plan::default()),
            Err(failure) => Self::without_repair(*failure),
        }
    }

    /// No model repairs a person's own SQL, so its first failure ends the turn.
    fn without_repair(progress: Progress) -> Progress {
        match progress {
            Progress::DraftFailed {
                attempt,
                refused: true,
            } => Progress::Replied(Notice::Declined(attempt.error)),
            Progress::DraftFailed {
                attempt,
                refused: false,
            } => Progress::Failed(format!(
                "the database did not accept the SQL: {}",
                attempt.error
            )),
            other => other,
        }
    }

    /// Gives a draft, or the failure that the model or the thread is to be told of.
    pub async fn check(&self, sql: &str, origin: Origin, rationale: Rationale) -> Progress {
        let database = &self.source.database;
        let started = Timestamp::now();
        let checked = database.check(sql, &self.schema).await;
        self.observe(
            sql,
            started,
            checked.as_ref().map(|(sql, _)| sql.text().to_owned()),
        );
        match checked {
            Ok((sql, estimate)) => {
                let sql = self.source.explain(sql, &self.schema).await;
                let draft = Draft::new(sql, database.target(), estimate, origin, rationale);
                Progress::Drafted(Box::new(draft))
            }
            Err(error) => self.failure(sql, error),
        }
    }

    /// Gives a draft for each statement, or the failure that the model or the thread is to be told
    /// of.
    pub async fn check_plan(
        &self,
        text: &str,
        origin: &Origin,
    ) -> Result<Vec<Draft>, Box<Progress>> {
        let started = Timestamp::now();

        let checked = self
            .source
            .check_plan(text, self.turn.plan_room(), origin, &self.schema)
            .await;
        let whole = |queries: &Vec<Draft>| {
            Vec::from_iter(queries.iter().map(Draft::whole_text)).join(";\n")
        };
        self.observe(text, started, checked.as_ref().map(whole));
        checked.map_err(|error| Box::new(self.failure(text, error)))
    }

    /// The one draft that holds the turn's next queries.
    pub fn planned(&self, queries: Vec<Draft>, plan: Plan) -> Progress {
        let plan = Plan {
            earlier_queries: self.turn.finished_queries().len(),
            ..plan
        };
        match Draft::of_plan(queries, plan) {
            Some(draft) => Progress::Drafted(Box::new(draft)),
            None => Progress::Failed("the plan has no query".to_owned()),
        }
    }

    fn observe(&self, sql: &str, started: Timestamp, checked: Result<String, &CheckError>) {
        self.trace.record(|| Observation {
            name: "guard",
            kind: "guardrail",
            started,
            input: sql.to_owned(),
            output: checked.map_err(CheckError::to_string),
            extra: Vec::new(),
        });
    }

    fn failure(&self, sql: &str, error: CheckError) -> Progress {
        let failed = |error: String, refused| Progress::DraftFailed {
            attempt: Attempt {
                sql: sql.to_owned(),
                error,
                ran: false,
            },
            refused,
        };
        match error {
            CheckError::Refused(refusal) if let Some(file) = &self.turn.file => {
                let limit = render::file_stands_alone(&file.name, &self.turn.database);
                failed(format!("{refusal} {limit}"), true)
            }
            CheckError::Refused(refusal) => failed(refusal.to_string(), true),
            CheckError::Database(WarehouseError::Sql(error)) => failed(error, false),
            CheckError::Database(WarehouseError::Fatal(reason)) => {
                Progress::Replied(Notice::CannotPropose(reason))
            }
            CheckError::Database(error) => progress_for_error(&error, self.turn),
        }
    }
}
