//! The agent: prompts, look-ups, drafts and the wording of answers.
//!
//! Invariants: it never touches the store; it sees only the visible catalog of the turn's own
//! database; no prompt holds a user's or a workspace's id; and every cell value in a prompt is
//! wrapped by [`crate::system::telemetry::data`].

mod allowed_index;
mod analysis;
mod attached;
mod browse;
mod budget;
mod definitions;
mod doubt;
mod drafter;
mod follow_ups;
mod joins;
pub mod knowledge;
mod lookup;
mod memo;
mod metric_use;
mod numerals;
mod overview;
mod private;
mod prompt;
mod prompt_schema;
mod reply;
mod row_limit;
mod saved_index;
mod search;
mod small;
mod source;
mod table_line;
mod task;
mod taught;
mod values;
mod wording;

use std::time::Instant;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::doubt::{doubted_values, found_nothing};
pub use self::drafter::draft;
pub use self::follow_ups::{GrantInForce, check_outcome};
pub use self::overview::{asks_for_overview, overview};

pub use self::allowed_index::Grantee;
pub use self::analysis::{Analysis, Evidence, FurtherPlan, analyse};
pub use self::attached::{FileTables, lookup_in_file};
pub use self::lookup::{LookupPlan, answer as answer_lookup, plan_lookup};
pub use self::prompt_schema::PromptSchema;
pub use self::reply::{
    DraftEvent, ListKind, fenced_statements, is_statement, own_sql, several_fenced,
};
pub use self::row_limit::{may_have_more, names_the_count};
pub use self::search::words;
pub use self::source::DataSource;
pub use self::task::{Exchange, Task};
pub use self::taught::Taught;
pub use self::values::KnownValues;
pub use self::wording::{Wording, word};
use crate::config::Config;
use crate::model::{self, Model, ModelRequest, Reply};

use crate::system::telemetry::{Observation, Trace, data};

/// A model, with a bound on how many calls are in flight.
pub struct Agent {
    model: Box<dyn Model>,
    permits: Semaphore,
    share_values: bool,
    /// How many rows of a result the model is shown.
    pub result_rows: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Draft,
    Word,
    Analyse,
}

impl Agent {
    /// Opens the configured model. The built-in one may have to be downloaded first.
    ///
    /// # Errors
    /// Fails when the model cannot be opened.
    pub async fn open(config: &Config) -> anyhow::Result<Self> {
        Ok(Self::new(model::open(config).await?, config))
    }

    pub fn new(model: Box<dyn Model>, config: &Config) -> Self {
        // The built-in model already uses every core for one call.
        let calls = if model.is_small() {
            1
        } else {
            config.limits.model_calls.get()
        };
        Self {
            model,
            permits: Semaphore::new(calls),
            share_values: config.model.share_values,
            result_rows: config.model.result_rows,
        }
    }

    pub fn model(&self) -> &dyn Model {
        &*self.model
    }

    /// Whether the model may be shown results, and is capable enough to use them.
    pub fn reads_results(&self) -> bool {
        self.share_values && !self.model.is_small()
    }

    /// Warms up a small model with the fixed start of this database's prompts, before any question
    /// comes.
    pub async fn read_ahead(&self, prompt_schema: &PromptSchema) {
        if let Some(start) = small::fixed_start(prompt_schema).filter(|_| self.model.is_small()) {
            self.model.read_ahead(start).await;
        }
    }

    /// Asks for one structured reply, to show that drafting would work.
    ///
    /// # Errors
    /// Fails when the model call fails, or the reply has no SQL.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let request = if self.model.is_small() {
            small::probe()
        } else {
            prompt::probe()
        };
        let reply = self.model.complete(&request).await?;
        anyhow::ensure!(
            matches!(reply::read(&reply), DraftEvent::Sql(_)),
            "it answered, but not with SQL; choose a stronger model with `name` under [model], or \
             raise `max_tokens`"
        );
        Ok(())
    }

    /// Sends a prompt of the largest usual size for a context of so many tokens, and returns its
    /// length in characters.
    ///
    /// # Errors
    /// Fails when the model call fails, or the prompt does not fit the model's context.
    pub async fn probe_at_full_size(&self, context: usize) -> Result<usize, model::ModelError> {
        let request = prompt::full_size_probe(budget::Budget::new(context));
        model::complete_whole(&*self.model, &request).await?;
        Ok(request.system.len())
    }

    async fn call(
        &self,
        purpose: Purpose,
        request: &ModelRequest,
        trace: &Trace,
    ) -> Result<Reply, model::ModelError> {
        let queued_at = Instant::now();
        let _permit = self.permits.acquire().await;
        let started = Timestamp::now();
        let reply = model::complete_whole(&*self.model, request).await;

        trace.metrics().model_wait.observe(queued_at.elapsed());
        let usage = reply.as_ref().map(|reply| reply.usage).unwrap_or_default();
        trace
            .metrics()
            .model_calls
            .add(if reply.is_ok() { "ok" } else { "error" }, 1);
        if reply.is_ok() {
            trace.spend(self.model.name(), usage);
        }
        trace.metrics().model_tokens.add("input", usage.all_input());
        trace.metrics().model_tokens.add("output", usage.output);
        trace.record(|| Observation {
            name: match purpose {
                Purpose::Draft => "draft",
                Purpose::Word => "word",
                Purpose::Analyse => "weigh",
            },
            kind: "generation",
            started,
            input: json!(request).to_string(),
            output: match &reply {
                Ok(reply) if purpose != Purpose::Draft => Ok(data(&reply.text)),
                Ok(reply) => Ok(reply.text.clone()),
                Err(error) => Err(error.to_string()),
            },
            extra: vec![
                ("model.name", self.model.name().to_owned()),
                ("usage_details", json!(usage).to_string()),
            ],
        });
        reply
    }
}
