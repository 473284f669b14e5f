//! Sends spans to Langfuse as OTLP/JSON, from a bounded queue. When the queue is full, or a
//! request fails, spans are dropped.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::config::{Env, Secret};
use crate::ids::{PersonId, digest};
use crate::system::http;

const QUEUE: usize = 1024;
const BATCH: usize = 64;

pub struct Exporter {
    queue: mpsc::Sender<Item>,
    secret: Secret,
}

/// One span, in the shape of OTLP's JSON.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceSpan {
    pub trace_id: String,
    pub span_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_span_id: Option<String>,
    pub name: &'static str,
    pub start_time_unix_nano: String,
    pub end_time_unix_nano: String,
    pub attributes: Vec<Value>,
}

enum Item {
    Span(TraceSpan),
    /// Dropped once everything before it has been sent.
    Flush(oneshot::Sender<()>),
}

impl Exporter {
    /// Returns `None` unless both keys and a host are set. There is no default host, as traces hold
    /// SQL.
    pub fn from_env(env: &Env) -> Result<Option<Self>> {
        let host = env
            .plain("LANGFUSE_BASE_URL")
            .or_else(|| env.plain("LANGFUSE_HOST"));
        let (Some(public), Some(secret), Some(host)) = (
            env.plain("LANGFUSE_PUBLIC_KEY"),
            env.get("LANGFUSE_SECRET_KEY"),
            host,
        ) else {
            return Ok(None);
        };
        let url = http::join(
            &host.parse().context(
                "LANGFUSE_BASE_URL or LANGFUSE_HOST is not a URL; write it as https://HOST",
            )?,
            "api/public/otel/v1/traces",
        );
        let client = http::client()?;
        let password = secret.clone();
        let (queue, mut queued) = mpsc::channel(QUEUE);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queued.recv_many(&mut batch, BATCH).await > 0 {
                let mut spans = Vec::new();
                let mut flushes = Vec::new();
                for item in batch.drain(..) {
                    match item {
                        Item::Span(span) => spans.push(span),
                        Item::Flush(done) => flushes.push(done),
                    }
                }
                if spans.is_empty() {
                    continue;
                }
                let resource = json!({
                    "attributes": [
                        { "key": "service.name", "value": { "stringValue": "countersign" } },
                    ],
                });
                let body = json!({
                    "resourceSpans": [
                        {
                            "resource": resource,
                            "scopeSpans": [{ "scope": { "name": "countersign" }, "spans": spans }],
                        },
                    ],
                });
                let request = client
                    .post(url.clone())
                    .basic_auth(&public, Some(password.expose()))
                    .header("x-langfuse-ingestion-version", "4");
                if let Err(error) = request
                    .timeout(Duration::from_secs(10))
                    .json(&body)
                    .send()
                    .await
                    .and_then(|reply| reply.error_for_status())
                {
                    tracing::warn!(
                        spans = spans.len(),
                        error = http::describe(error),
                        "Langfuse did not take a batch of spans"
                    );
                }
            }
        });
        Ok(Some(Self { queue, secret }))
    }

    /// Keyed by the secret, so that a list of the workspace's ids does not reverse it.
    pub fn pseudonym(&self, person: &PersonId) -> String {
        digest([self.secret.expose(), person.as_str()])[..16].to_owned()
    }

    /// Never waits: a span that does not fit is dropped.
    pub fn queue(&self, span: TraceSpan) {
        drop(self.queue.try_send(Item::Span(span)));
    }

    /// Waits up to two seconds for the queue to be sent.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.queue.try_send(Item::Flush(done)).is_ok() {
            drop(tokio::time::timeout(Duration::from_secs(2), flushed).await);
        }
    }
}
