//! Puts SQL to the guard and the database, and says what follows for its turn.

use std::sync::Arc;

use jiff::Timestamp;

use super::step::progress_for_error;
use crate::agent::{DataSource, PromptSchema};
use crate::telemetry::{Observation, Trace};
use crate::turn::post::Notice;
use crate::turn::{Attempt, Draft, Origin, Progress, Rationale, Turn};
use crate::warehouse::{self, CheckError, Schema};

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
    /// No model repairs a person's own SQL, so its first failure ends the turn.
    pub async fn check_own(&self, sql: &str) -> Progress {
        match self
            .check(
                sql,
                Origin::Written(self.turn.asker.clone()),
                Rationale::default(),
            )
            .await
        {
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
        self.trace.record(|| Observation {
            name: "guard",
            kind: "guardrail",
            started,
            input: sql.to_owned(),
            output: checked
                .as_ref()
                .map(|(sql, _)| sql.text().to_owned())
                .map_err(CheckError::to_string),
            extra: Vec::new(),
        });
        let failed = |error: String, refused| Progress::DraftFailed {
            attempt: Attempt {
                sql: sql.to_owned(),
                error,
                ran: false,
            },
            refused,
        };
        match checked {
            Ok((sql, estimate)) => {
                let sql = self.source.with_grain_warnings(sql, &self.schema).await;
                Progress::Drafted(Box::new(Draft::new(
                    sql,
                    database.target(),
                    estimate,
                    origin,
                    rationale,
                )))
            }
            Err(CheckError::Refused(refusal)) => failed(refusal.to_string(), true),
            Err(CheckError::Database(warehouse::WarehouseError::Sql(error))) => {
                failed(error, false)
            }
            Err(CheckError::Database(warehouse::WarehouseError::Fatal(reason))) => {
                Progress::Replied(Notice::CannotPropose(reason))
            }
            Err(CheckError::Database(error)) => progress_for_error(&error, self.turn),
        }
    }
}
