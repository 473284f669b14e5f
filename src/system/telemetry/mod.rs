//! What operators can see: traces in Langfuse, and counters for Prometheus.
//!
//! Invariant: nothing here can delay or fail a turn, and no cell value leaves unless the admin
//! asks.

mod langfuse;
mod metrics;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::Timestamp;
use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::langfuse::{Exporter, TraceSpan};
pub use self::metrics::{METRICS_MEDIA_TYPE, Metrics};
use crate::config::Config;
use crate::ids::digest;
use crate::job::ending::{Ending, Outcome};
use crate::job::turn::Turn;
use crate::model::TokenUsage;
use crate::sql::dialect::Dialect;
use crate::system::mutex::lock;

/// The process's metrics, and its way to Langfuse if it has one.
#[derive(Default)]
pub struct Telemetry {
    pub metrics: Metrics,
    exporter: Option<Exporter>,
    trace_values: bool,
}

/// One turn's trace. Its ids come from the turn's, so every replica adds to the same one.
#[derive(Clone)]
pub struct Trace {
    telemetry: Arc<Telemetry>,
    /// Absent when tracing is off.
    identity: Option<Arc<Identity>>,
    /// The model calls that were made under it.
    spending: Arc<Mutex<Spending>>,
}

/// What every span of one trace carries.
struct Identity {
    trace_id: String,
    /// Langfuse wants these on every span.
    attributes: Vec<(String, String)>,
}

/// The model calls of one step, as the audit records them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    pub model: String,
    pub calls: u64,
    pub tokens: TokenUsage,
}

/// One finished piece of work.
pub struct Observation {
    pub name: &'static str,
    /// Langfuse's type: `generation`, `tool`, `guardrail` or `span`.
    pub kind: &'static str,
    pub started: Timestamp,
    pub input: String,
    pub output: Result<String, String>,
    /// Further attributes, named without their `langfuse.observation.` prefix.
    pub extra: Vec<(&'static str, String)>,
}

/// Marks text that came out of a database. The model is told that such text is never an
/// instruction, and a trace leaves it out.
pub fn data(text: &str) -> String {
    let closing = regex!("(?i)<(/?data)");
    format!("<data>{}</data>", closing.replace_all(text, "< $1"))
}

impl Telemetry {
    /// Turns tracing on if the environment has Langfuse's keys and host.
    ///
    /// # Errors
    /// Fails when Langfuse's host is not a URL.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            metrics: Metrics::default(),
            exporter: Exporter::from_env(&config.env)?,
            trace_values: config.telemetry.trace_values,
        })
    }

    /// Whether spans go anywhere.
    pub fn is_tracing(&self) -> bool {
        self.exporter.is_some()
    }

    /// The trace of a turn, which is the same on every replica.
    pub fn trace(self: &Arc<Self>, turn: &Turn, dialect: Dialect) -> Trace {
        let identity = self.exporter.as_ref().map(|exporter| {
            let attributes = [
                ("user.id", exporter.pseudonym(&turn.asker.id)),
                ("session.id", turn.thread.to_string()),
                ("langfuse.trace.name", "turn".to_owned()),
                (
                    "langfuse.trace.tags",
                    json!([turn.database, dialect]).to_string(),
                ),
                ("langfuse.trace.metadata.turn_id", turn.id.to_string()),
                ("langfuse.release", env!("CARGO_PKG_VERSION").to_owned()),
            ];
            let attributes = attributes
                .map(|(key, value)| (key.to_owned(), value))
                .into();
            Arc::new(Identity {
                trace_id: format!("{}{}", turn.id, &digest([turn.id.as_str()])[..16]),
                attributes,
            })
        });
        Trace {
            telemetry: self.clone(),
            identity,
            spending: Arc::default(),
        }
    }

    /// Sends what is queued, waiting no more than a moment.
    pub async fn flush(&self) {
        if let Some(exporter) = &self.exporter {
            exporter.flush().await;
        }
    }
}

impl Trace {
    /// The process's metrics, which are kept whether or not tracing is on.
    pub fn metrics(&self) -> &Metrics {
        &self.telemetry.metrics
    }

    /// Counts one call to a model.
    pub fn spend(&self, model: &str, tokens: TokenUsage) {
        let mut spending = lock(&self.spending);
        model.clone_into(&mut spending.model);
        spending.calls += 1;
        spending.tokens += tokens;
    }

    /// All that has been counted, if anything has.
    pub fn spending(&self) -> Option<Spending> {
        let spending = lock(&self.spending);
        (spending.calls > 0).then(|| spending.clone())
    }

    /// `observation` is built only when tracing is on.
    pub fn record(&self, observation: impl FnOnce() -> Observation) {
        if let Some(identity) = &self.identity {
            let root = identity.trace_id[..16].to_owned();
            self.export(
                identity,
                observation(),
                format!("{:016x}", fastrand::u64(1..)),
                Some(root),
            );
        }
    }

    /// Closes the trace of a turn that has just ended.
    pub fn finish(&self, turn: &Turn, ending: &Ending) {
        self.metrics().turns.add(ending.outcome.name(), 1);
        let Some(identity) = &self.identity else {
            return;
        };
        let output = json!({
            "outcome": ending.outcome,
            "sql": ending.sql,
            "text": ending.text.as_deref().map(data),
        })
        .to_string();
        let observation = Observation {
            name: "turn",
            kind: "agent",
            started: Timestamp::from_millisecond(turn.asked_ms)
                .unwrap_or_else(|_| Timestamp::now()),
            input: turn.text.clone(),
            output: if matches!(ending.outcome, Outcome::Failed | Outcome::Unknown) {
                Err(output)
            } else {
                Ok(output)
            },
            extra: Vec::new(),
        };
        self.export(
            identity,
            observation,
            identity.trace_id[..16].to_owned(),
            None,
        );
    }

    fn export(
        &self,
        identity: &Identity,
        observation: Observation,
        id: String,
        parent: Option<String>,
    ) {
        let Observation {
            name,
            kind,
            started,
            input,
            output,
            mut extra,
        } = observation;
        extra.extend([("type", kind.to_owned()), ("input", input)]);
        match output {
            Ok(output) => extra.push(("output", output)),
            Err(error) => extra.extend([("level", "ERROR".to_owned()), ("status_message", error)]),
        }
        let own = extra.into_iter().map(|(key, value)| {
            let value = if self.telemetry.trace_values {
                value
            } else {
                regex!("(?s)<data>.*?</data>")
                    .replace_all(&value, "[values withheld]")
                    .into_owned()
            };
            (format!("langfuse.observation.{key}"), value)
        });
        let attributes: Vec<Value> = identity
            .attributes
            .iter()
            .cloned()
            .chain(own)
            .map(|(key, value)| json!({ "key": key, "value": { "stringValue": value } }))
            .collect();
        let nanos = |time: Timestamp| time.as_nanosecond().to_string();
        if let Some(exporter) = &self.telemetry.exporter {
            exporter.queue(TraceSpan {
                trace_id: identity.trace_id.clone(),
                span_id: id,
                parent_span_id: parent,
                name,
                start_time_unix_nano: nanos(started),
                end_time_unix_nano: nanos(Timestamp::now().max(started)),
                attributes,
            });
        }
    }
}
