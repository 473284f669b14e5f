//! The drafting step: from what a mention asks for, to SQL that is fit for a card.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::step::{Step, progress_for_error};
use crate::agent::{self, DataSource, Drafter, Exchange, PromptSchema, SavedIndex, SentBack, Task};
use crate::model;
use crate::runtime::{offload, offload_if_large};
use crate::store::SavedQuery;
use crate::telemetry::{Observation, Trace};
use crate::turn::people::Actor;
use crate::turn::post::Notice;
use crate::turn::{Attempt, Draft, DraftGoal, Origin, Outcome, Progress, Rationale, Ticket, Turn};
use crate::warehouse::{self, CheckError, Schema};

/// How many earlier turns a follow-up can build on.
const HISTORY_TURNS: u8 = 8;
/// How many saved queries go into a prompt.
const EXAMPLES: usize = 3;

/// What a draft is checked with.
struct Checker<'a> {
    turn: &'a Turn,
    source: &'a DataSource,
    schema: Arc<Schema>,
    trace: &'a Trace,
}

/// Where a draft's SQL comes from.
enum Author<'a> {
    Asker(&'a str),
    /// With the SQL that a reviewer sent back and their note, if there is one.
    Model(Origin, Option<SentBack>),
}

impl Step {
    pub(super) async fn draft(
        &self,
        goal: &DraftGoal,
        source: &DataSource,
        trace: &Trace,
    ) -> Result<Progress> {
        let author = match goal {
            DraftGoal::Question => Author::Model(Origin::Model, None),
            DraftGoal::Revise { sql, note, by } => Author::Model(
                Origin::Revised {
                    by: by.clone(),
                    note: note.clone(),
                },
                Some(SentBack {
                    sql: sql.clone(),
                    note: note.clone(),
                }),
            ),
            DraftGoal::Sql(sql) => Author::Asker(sql),
            DraftGoal::Edit { ticket, sql, by } => return self.check_edit(ticket, sql, by).await,
            DraftGoal::ListSaved => return self.list_saved(source).await,
            DraftGoal::ListKnowledge => return self.list_knowledge(source).await,
            DraftGoal::Forget(id) => return self.forget(id, source).await,
            DraftGoal::Remember(fact) => return self.remember(fact).await,
        };
        let checker = match source.database.schema().await {
            Ok(schema) => Checker {
                turn: &self.turn,
                source,
                schema,
                trace,
            },
            Err(error) => return Ok(progress_for_error(&error, &self.turn)),
        };
        match author {
            Author::Asker(sql) => Ok(checker.check_own(sql).await),
            Author::Model(origin, sent_back) => self.propose(&checker, origin, sent_back).await,
        }
    }

    async fn propose(
        &self,
        checker: &Checker<'_>,
        origin: Origin,
        sent_back: Option<SentBack>,
    ) -> Result<Progress> {
        let Checker {
            turn,
            source,
            schema,
            trace,
        } = checker;
        if agent::asks_for_overview(&turn.question) {
            return self.overview(checker).await;
        }
        let task = self.task(checker, sent_back).await?;
        if let Some(saved) = task.saved_for_question()
            && fits_still(saved, source.prompt_schema(schema).await).await
        {
            let rationale = Rationale {
                explanation: saved.explanation.clone(),
                ..Rationale::default()
            };
            return Ok(checker.check(&saved.sql, Origin::Saved, rationale).await);
        }
        let Some(agent) = &self.bot.agent else {
            return Ok(Progress::Failed("no model is open".to_owned()));
        };

        let mut drafter = Drafter::new(
            agent,
            source,
            source.prompt_schema(schema).await,
            task,
            trace,
        );
        let progress = loop {
            match drafter.next().await {
                Ok(agent::DraftEvent::LookUp { what, sql, shown }) => self
                    .announce(Progress::LookingUp { what, sql, shown })
                    .await
                    .context("the thread was let go")?,
                Ok(agent::DraftEvent::Sql { sql, rationale }) => {
                    break checker.check(&sql, origin, rationale).await;
                }
                Ok(agent::DraftEvent::Unusable(reason)) => {
                    let attempt = Attempt {
                        sql: String::new(),
                        error: reason.to_owned(),
                        ran: false,
                    };
                    break Progress::DraftFailed {
                        attempt,
                        refused: false,
                    };
                }
                Ok(agent::DraftEvent::Ask(question)) => break Progress::AskedBack(question),
                Ok(agent::DraftEvent::Overview) => break self.overview(checker).await?,
                Ok(agent::DraftEvent::Declined) => break Progress::Replied(Notice::ModelDeclined),
                Ok(agent::DraftEvent::Reply(text)) => break Progress::Replied(Notice::Reply(text)),
                Err(model::ModelError::Unavailable(reason)) => break Progress::Stalled(reason),
                Err(model::ModelError::Rejected(reason)) => break Progress::Failed(reason),
            }
        };
        match progress {
            Progress::Drafted(_) => trace.metrics().drafts.add("passed", 1),
            Progress::DraftFailed { .. } => trace.metrics().drafts.add("failed", 1),
            _ => {}
        }
        Ok(progress)
    }

    async fn overview(&self, checker: &Checker<'_>) -> Result<Progress> {
        let Checker { source, schema, .. } = checker;
        let mut saved = Vec::new();
        for query in self.saved(source).await?.queries.iter().take(EXAMPLES) {
            if schema.check(&query.sql).await.is_ok() {
                saved.push(query.clone());
            }
        }
        let prompt_schema = source.prompt_schema(schema).await;
        let text = agent::overview(&prompt_schema, &self.turn.database, &saved);
        Ok(Progress::Replied(Notice::Reply(text)))
    }

    /// Earlier and saved SQL is put to today's guard, which keeps hidden names out of the prompt.
    async fn task(&self, checker: &Checker<'_>, sent_back: Option<SentBack>) -> Result<Task> {
        let Checker {
            turn,
            source,
            schema,
            ..
        } = checker;
        let (saved, earlier) = tokio::try_join!(
            self.saved(source),
            self.bot.store.turns_before(turn, HISTORY_TURNS)
        )?;
        let question = turn.question.clone();
        let attempts = turn.attempts.clone();
        let mut task = Task {
            question,
            sent_back,
            attempts,
            lookups: turn.lookups,
            ..Task::default()
        };
        for exchange in earlier
            .iter()
            .filter(|earlier| earlier.database == turn.database)
            .filter_map(exchange)
        {
            match &exchange.sql {
                Some(sql) if schema.check(sql).await.is_err() => {}
                _ => task.history.push(exchange),
            }
        }
        let standings = self.bot.store.standings(&turn.database).await?;
        task.facts = agent::taught_facts(&standings, &schema.guard);
        let index = saved.clone();
        let question = turn.question.clone();
        // Ranking touches one score for each saved query.
        let input_bytes = saved.queries.len() * size_of::<f64>();
        let nearest = offload_if_large(input_bytes, move || index.nearest(&question)).await;
        for query in nearest.into_iter().map(|at| &saved.queries[at]) {
            if task.saved.len() == EXAMPLES {
                break;
            }
            if schema.check(&query.sql).await.is_ok() {
                task.saved.push(query.clone());
            }
        }
        Ok(task)
    }

    pub(super) async fn saved(&self, source: &DataSource) -> Result<Arc<SavedIndex>> {
        let store = &self.bot.store;
        let database = &source.database.name;
        let version = store.versions(database).await?.saved;
        source
            .saved_index(version, store.saved_queries(database))
            .await
    }

    async fn check_edit(&self, ticket: &Ticket, sql: &str, by: &Actor) -> Result<Progress> {
        let Some(target) = self.bot.store.turn(&ticket.turn).await? else {
            return Ok(Progress::Replied(Notice::NoCardToEdit));
        };
        Ok(match self.bot.check_edit(&target, &by.person, sql).await {
            Ok(act) => Progress::EditChecked(act),
            Err(refusal) => Progress::Replied(Notice::EditRefused(refusal.to_string())),
        })
    }
}

impl Checker<'_> {
    /// No model repairs a person's own SQL, so its first failure ends the turn.
    async fn check_own(&self, sql: &str) -> Progress {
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

    async fn check(&self, sql: &str, origin: Origin, rationale: Rationale) -> Progress {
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
            Ok((sql, estimate)) => Progress::Drafted(Box::new(Draft {
                sql,
                target: database.target().to_owned(),
                estimate,
                origin,
                rationale,
            })),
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

async fn fits_still(saved: &SavedQuery, prompt_schema: Arc<PromptSchema>) -> bool {
    let saved = saved.clone();
    offload(move || agent::is_reusable(&saved, &prompt_schema)).await
}

/// An earlier turn, as far as a follow-up may see it.
fn exchange(earlier: &Turn) -> Option<Exchange> {
    let (sql, answer) = match earlier.ending() {
        None => (Some(earlier.revision()?.draft.sql.text().to_owned()), None),
        Some(ending) => match ending.outcome {
            Outcome::Answered => (ending.sql.clone(), ending.text.clone()),
            Outcome::NeedsInput if !earlier.question.is_empty() => (None, ending.text.clone()),
            Outcome::Rejected | Outcome::Expired | Outcome::Cancelled | Outcome::Failed => {
                (Some(ending.sql.clone()?), None)
            }
            Outcome::NeedsInput
            | Outcome::Replied
            | Outcome::Refused
            | Outcome::Discarded
            | Outcome::Withdrawn
            | Outcome::Unknown => {
                return None;
            }
        },
    };
    Some(Exchange {
        question: earlier.question.clone(),
        sql,
        answer,
        status: earlier.status(),
    })
}
