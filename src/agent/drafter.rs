//! One attempt at a draft. It stops before each read, so that its caller can audit the read first.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::lookup::{self, Lookup, Plan};
use super::prompt_schema::PromptSchema;
use super::reply::{self, Intent};
use super::task::Task;
use super::{Agent, DataSource, Purpose, numbers, prompt, small};
use crate::model::{self, PromptMessage};
use crate::runtime::offload_if_large;
use crate::store::SavedQuery;
use crate::telemetry::{Observation, Trace};
use crate::turn::Rationale;
use crate::warehouse::profile::{Aspect, ProfileQuery, Subject};

/// How many look-ups one turn may ask for.
const MAX_LOOKUPS: u8 = 5;
/// How many listed columns have their common values in a prompt, and for how long those are kept.
const MAX_EXAMPLE_COLUMNS: usize = 8;
const EXAMPLE_AGE: Duration = Duration::from_secs(900);

/// What a [`Drafter`] has come to, each time that it stops.
pub enum DraftEvent {
    /// The next call reads this. `shown` says that the model asked for it.
    LookUp {
        what: String,
        sql: Vec<String>,
        shown: bool,
    },
    Sql {
        sql: String,
        rationale: Rationale,
    },
    Ask(String),
    Reply(String),
    /// The asker wants to know what can be asked.
    Overview,
    Declined,
    Unusable(&'static str),
}

/// Talks with the model until it has SQL, a question back or a reply.
pub struct Drafter<'a> {
    agent: &'a Agent,
    source: &'a DataSource,
    prompt_schema: Arc<PromptSchema>,
    trace: &'a Trace,
    task: Task,
    /// What was said after the prompt: look-ups, their answers, and corrections.
    dialogue: Vec<PromptMessage>,
    phase: DraftPhase,
    was_corrected: bool,
}

/// What a drafter must do before it next calls the model.
enum DraftPhase {
    Fresh,
    CommonValues(Vec<(String, ProfileQuery)>),
    LookUp(String, Plan),
    Ready,
}

impl<'a> Drafter<'a> {
    /// Calls no model until [`Self::next`].
    pub fn new(
        agent: &'a Agent,
        source: &'a DataSource,
        prompt_schema: Arc<PromptSchema>,
        task: Task,
        trace: &'a Trace,
    ) -> Self {
        Self {
            agent,
            source,
            prompt_schema,
            trace,
            task,
            dialogue: Vec::new(),
            phase: DraftPhase::Fresh,
            was_corrected: false,
        }
    }

    /// Call it again after a [`DraftEvent::LookUp`]; any other step is the last.
    ///
    /// # Errors
    /// Fails when the model does.
    pub async fn next(&mut self) -> Result<DraftEvent, model::ModelError> {
        match std::mem::replace(&mut self.phase, DraftPhase::Ready) {
            DraftPhase::Fresh => {
                let is_fresh = |name: &String| {
                    self.source
                        .common_values
                        .get(name)
                        .is_some_and(|cached| cached.0.elapsed() < EXAMPLE_AGE)
                };
                let stale: Vec<_> = self
                    .example_columns()
                    .into_iter()
                    .filter(|(name, _)| !is_fresh(name))
                    .collect();
                if !stale.is_empty() {
                    let sql = stale
                        .iter()
                        .map(|(_, query)| query.sql().to_owned())
                        .collect();
                    self.phase = DraftPhase::CommonValues(stale);
                    return Ok(DraftEvent::LookUp {
                        what: "common values".to_owned(),
                        sql,
                        shown: false,
                    });
                }
            }
            DraftPhase::CommonValues(stale) => self.read_common_values(stale).await,
            DraftPhase::LookUp(what, plan) => self.look_up(what, plan).await,
            DraftPhase::Ready => {}
        }
        loop {
            if let Some(step) = self.ask_model().await? {
                return Ok(step);
            }
        }
    }

    /// Returns `None` when the model has been corrected, and is to be asked once more.
    async fn ask_model(&mut self) -> Result<Option<DraftEvent>, model::ModelError> {
        let is_small = self.agent.model.is_small();
        let mut request = if is_small {
            small::request(&self.task, &self.prompt_schema)
        } else {
            let cached = self
                .example_columns()
                .into_iter()
                .filter_map(|(name, _)| Some(self.source.common_values.get(&name)?.1.clone()));
            let values: Vec<String> = cached.filter(|line| !line.is_empty()).collect();
            let task = &self.task;
            let prompt_schema = &*self.prompt_schema;
            let config = &self.source.database.config;
            prompt::request(&prompt::PromptInput {
                task,
                prompt_schema,
                config,
                values: &values,
                share_values: self.agent.share_values,
            })
        };
        request.messages.extend(self.dialogue.iter().cloned());
        let reply = self
            .agent
            .call(Purpose::Draft, &request, self.trace)
            .await?;
        let (intent, reply) =
            offload_if_large(reply.text.len(), move || (reply::read(&reply), reply)).await;

        let (correction, otherwise) = match intent {
            Intent::Sql { sql, rationale } => return Ok(Some(self.proposal(sql, rationale))),
            Intent::Unusable(reason) => return Ok(Some(DraftEvent::Unusable(reason))),
            Intent::Declined => return Ok(Some(DraftEvent::Declined)),
            Intent::Catalog => return Ok(Some(DraftEvent::Overview)),
            _ if is_small => {
                return Ok(Some(DraftEvent::Unusable("The model's reply held no SQL.")));
            }
            Intent::LookUp(lookup) if self.task.lookups < MAX_LOOKUPS => {
                return Ok(Some(self.begin_lookup(&lookup, reply.text)));
            }
            Intent::LookUp(_) => (
                "No look-ups are left. Draft from what you have.",
                DraftEvent::Unusable("The model asked for too many look-ups."),
            ),
            Intent::Ask(text) if !numbers::states_figure(&text, &self.task.question) => {
                return Ok(Some(DraftEvent::Ask(text)));
            }
            Intent::Reply(text) if !numbers::states_figure(&text, "") => {
                return Ok(Some(DraftEvent::Reply(text)));
            }
            Intent::Ask(_) | Intent::Reply(_) => (
                "That states a figure, but no query has run. Propose SQL, or reply without \
                 figures.",
                DraftEvent::Reply(
                    "I have no query for that, and I give no figures without one. Please put the \
                     question another way."
                        .to_owned(),
                ),
            ),
        };
        if std::mem::replace(&mut self.was_corrected, true) {
            return Ok(Some(otherwise));
        }
        self.dialogue.extend([
            PromptMessage::assistant(reply.text),
            PromptMessage::user(correction),
        ]);
        Ok(None)
    }

    fn proposal(&self, sql: String, mut rationale: Rationale) -> DraftEvent {
        let is_same = |restated: &mut String| {
            SavedQuery::normalize(restated) == SavedQuery::normalize(&self.task.question)
        };
        let stands_alone =
            rationale.restated.take_if(is_same).is_some() || self.task.history.is_empty();
        rationale.follows_up = !stands_alone || self.task.sent_back.is_some();
        let definitions = self.task.definitions(&self.prompt_schema);
        let usage = definitions.used_by(&sql, &rationale.definitions);
        rationale.definitions = usage.followed;
        rationale.cautions = usage.cautions;
        DraftEvent::Sql { sql, rationale }
    }

    fn begin_lookup(&mut self, lookup: &Lookup, said: String) -> DraftEvent {
        let plan = lookup.plan(
            &self.prompt_schema,
            &self.source.database,
            self.may_see_profiles(),
        );
        let sql = match &plan {
            Plan::Card { sql, explanation } => {
                // It does not answer the question, so it must not be saved as if it did.
                return DraftEvent::Sql {
                    sql: sql.clone(),
                    rationale: Rationale {
                        explanation: explanation.clone(),
                        follows_up: true,
                        ..Rationale::default()
                    },
                };
            }
            Plan::Known(_) => Vec::new(),
            Plan::Profile(queries) => queries.iter().map(|query| query.sql().to_owned()).collect(),
        };
        self.task.lookups += 1;
        self.dialogue.push(PromptMessage::assistant(said));
        self.phase = DraftPhase::LookUp(lookup.describe(), plan);
        DraftEvent::LookUp {
            what: lookup.describe(),
            sql,
            shown: true,
        }
    }

    async fn look_up(&mut self, what: String, plan: Plan) {
        let started = Timestamp::now();
        let answer = match plan {
            Plan::Known(answer)
            | Plan::Card {
                explanation: answer,
                ..
            } => answer,
            Plan::Profile(queries) => {
                let outcomes = futures_util::future::join_all(
                    queries
                        .iter()
                        .map(|query| self.source.database.profile(query)),
                )
                .await;
                outcomes
                    .iter()
                    .map(lookup::tell)
                    .collect::<Vec<_>>()
                    .join("\n")
            }
        };
        self.trace.record(|| Observation {
            name: "look-up",
            kind: "tool",
            started,
            input: what,
            output: Ok(answer.clone()),
            extra: Vec::new(),
        });
        self.dialogue.push(PromptMessage::user(answer));
    }

    async fn read_common_values(&self, columns: Vec<(String, ProfileQuery)>) {
        let read = async |(name, query): (String, ProfileQuery)| {
            let started = Timestamp::now();
            // A failure is remembered too, so that a slow column is not scanned for every question.
            let line = self
                .source
                .database
                .profile(&query)
                .await
                .map(|rows| lookup::common_values(&name, &rows, &self.prompt_schema))
                .unwrap_or_default();
            self.trace.record(|| Observation {
                name: "look-up",
                kind: "tool",
                started,
                input: query.sql().to_owned(),
                output: Ok(line.clone()),
                extra: Vec::new(),
            });
            self.source
                .common_values
                .insert(name, (Instant::now(), line));
        };
        futures_util::future::join_all(columns.into_iter().map(read)).await;
    }

    /// Under `preview`, no value reaches the model before an approver has seen it.
    fn may_see_profiles(&self) -> bool {
        self.agent.share_values && !self.source.database.config.preview
    }

    /// The listed text columns of the likeliest tables.
    fn example_columns(&self) -> Vec<(String, ProfileQuery)> {
        let listed = &self.source.database.config.profile_columns;
        let catalog = &self.prompt_schema.catalog;
        if listed.is_empty() || !self.may_see_profiles() || self.agent.model.is_small() {
            return Vec::new();
        }
        let tables = self
            .task
            .tables(&self.prompt_schema, 0)
            .into_iter()
            .take(6)
            .map(|at| &catalog.tables[at]);
        let columns = tables.flat_map(|table| {
            table
                .columns
                .iter()
                .filter(|column| column.is_text())
                .map(move |column| (table, column))
        });
        let queries = columns.filter_map(|(table, column)| {
            let query = ProfileQuery::new(
                Subject {
                    dialect: self.prompt_schema.dialect,
                    catalog,
                    table,
                    column,
                },
                Aspect::Common,
                listed,
            )?;
            Some((
                format!("{}.{}", catalog.label(&table.name), column.name),
                query,
            ))
        });
        queries.take(MAX_EXAMPLE_COLUMNS).collect()
    }
}
