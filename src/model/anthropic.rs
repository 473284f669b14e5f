//! Anthropic's messages API, at Anthropic itself and in the clouds.

use std::sync::Mutex;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::endpoint::{Endpoint, Failure, Vendor};
use super::{Model, ModelError, ModelRequest, Reply, StopReason, TokenUsage};
use crate::config::{Config, ModelConfig};
use crate::system::mutex::lock;

const DEFAULT_MODEL: &str = "claude-sonnet-5-6";
pub(super) const VENDOR: Vendor = Vendor {
    base: "https://api.anthropic.com",
    base_variable: "ANTHROPIC_BASE_URL",
    key_variable: "ANTHROPIC_API_KEY",
    key_header: Some("x-api-key"),
    context: 200_000,
};

pub struct Anthropic {
    endpoint: Endpoint,
    name: String,
    config: ModelConfig,
    /// For a key that belongs to no one workspace.
    workspace: Option<String>,
    /// The form that the server is known, or at first expected, to take.
    format: Mutex<ReplyFormat>,
}

/// How a structured reply is asked for. The prompt describes it in any case.
#[derive(Clone, Copy, PartialEq)]
enum ReplyFormat {
    Schema,
    Text,
}

impl Anthropic {
    /// Takes the address and the key from the configuration. It makes no call.
    pub fn new(config: &Config, name: Option<String>) -> anyhow::Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(config, VENDOR)?,
            name: name.unwrap_or_else(|| DEFAULT_MODEL.to_owned()),
            config: config.model.clone(),
            workspace: config.env.plain("ANTHROPIC_WORKSPACE_ID"),
            format: Mutex::new(ReplyFormat::Schema),
        })
    }

    fn base_ends_with(&self, end: &str) -> bool {
        let path = self.endpoint.base.path();
        path.trim_end_matches('/').ends_with(end)
    }

    /// Vertex takes the model in the path, and the version in the body.
    fn is_on_vertex(&self) -> bool {
        self.base_ends_with("/publishers/anthropic")
    }

    fn path(&self) -> String {
        if self.is_on_vertex() {
            format!("models/{}:rawPredict", self.name)
        } else if self.base_ends_with("/v1") {
            "messages".to_owned()
        } else {
            "v1/messages".to_owned()
        }
    }

    fn body(&self, request: &ModelRequest, format: ReplyFormat) -> Value {
        let cached = |text: &str| {
            json!([
                { "type": "text", "text": text, "cache_control": { "type": "ephemeral" } },
            ])
        };
        let mut messages = Vec::new();
        for message in &request.messages {
            let content = if message.is_reused {
                cached(&message.content)
            } else {
                json!(message.content)
            };
            messages.push(json!({ "role": message.role, "content": content }));
        }
        let mut body = if self.is_on_vertex() {
            json!({ "anthropic_version": self.config.anthropic_version })
        } else {
            json!({ "model": self.name })
        };
        body["max_tokens"] = json!(request.max_tokens.unwrap_or(self.config.max_tokens));
        body["system"] = cached(&request.system);
        body["messages"] = Value::Array(messages);
        if let (Some(schema), ReplyFormat::Schema) = (request.schema, format) {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        if let Some(effort) = &self.config.effort {
            body["output_config"]["effort"] = json!(effort);
        }
        body
    }

    fn add_headers(&self, request: RequestBuilder) -> RequestBuilder {
        let request = request.header("anthropic-version", &self.config.anthropic_version);
        match &self.workspace {
            Some(workspace) => request.header("anthropic-workspace-id", workspace),
            None => request,
        }
    }

    async fn post(&self, request: &ModelRequest, format: ReplyFormat) -> Result<Reply, Failure> {
        let body = self.body(request, format);
        let headers = |call| self.add_headers(call);
        self.endpoint.post(&self.path(), &body, headers, read).await
    }
}

#[async_trait]
impl Model for Anthropic {
    fn name(&self) -> &str {
        &self.name
    }

    fn may_cut_prompts(&self) -> bool {
        !self.endpoint.is_vendors_own()
    }

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let format = *lock(&self.format);
        let failure = match self.post(request, format).await {
            Ok(reply) => return Ok(reply),
            Err(failure) => failure,
        };
        let has_sent_a_schema = format == ReplyFormat::Schema && request.schema.is_some();
        let objection = failure.objection.unwrap_or_default();
        let names = |word| objection.contains(word);
        if !(has_sent_a_schema && ["output_config", "format", "schema"].into_iter().any(names)) {
            return Err(failure.error);
        }
        let reply = self.post(request, ReplyFormat::Text).await;
        let reply = reply.map_err(|failure| failure.error)?;
        // Only a form that has worked is kept, so that one bad request cannot spoil the later ones.
        tracing::info!("the model's server takes no schema for a reply");
        *lock(&self.format) = ReplyFormat::Text;
        Ok(reply)
    }
}

fn read(reply: &Value) -> Result<Reply, Value> {
    let Some(blocks) = reply["content"].as_array() else {
        return Err(json!({ "message": "the response holds no reply" }));
    };
    let stop_reason = match reply["stop_reason"].as_str() {
        Some(
            "max_tokens"
            | "model_context_window_exceeded"
            | "schema_enforcement_failed"
            | "pause_turn",
        ) => StopReason::CutOff,
        Some("refusal") => StopReason::Refused,
        _ => StopReason::Complete,
    };
    let text = blocks
        .iter()
        .filter(|block| block["type"] == "text")
        .filter_map(|block| block["text"].as_str())
        .collect();
    let tokens = |name| reply["usage"][name].as_u64().unwrap_or_default();
    let usage = TokenUsage {
        input: tokens("input_tokens"),
        input_cached_tokens: tokens("cache_read_input_tokens"),
        input_cache_creation: tokens("cache_creation_input_tokens"),
        output: tokens("output_tokens"),
    };
    Ok(Reply {
        text,
        stop_reason,
        usage,
    })
}
