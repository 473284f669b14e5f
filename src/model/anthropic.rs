//! Anthropic's messages API.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::endpoint::{Endpoint, Vendor};
use super::{Model, ModelError, ModelRequest, Reply, StopReason, TokenUsage};
use crate::config::{Config, ModelConfig};

const DEFAULT_MODEL: &str = "claude-sonnet-5-6";
const VENDOR: Vendor = Vendor {
    base: "https://api.anthropic.com",
    base_variable: "ANTHROPIC_BASE_URL",
    key_variable: "ANTHROPIC_API_KEY",
};

pub struct Anthropic {
    endpoint: Endpoint,
    name: String,
    config: ModelConfig,
}

impl Anthropic {
    /// Takes the address and the key from the configuration. It makes no call.
    pub fn new(config: &Config, name: Option<String>) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(config, VENDOR)?;
        Ok(Self {
            endpoint,
            name: name.unwrap_or_else(|| DEFAULT_MODEL.to_owned()),
            config: config.model.clone(),
        })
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
        let mut body = json!({
            "model": self.name,
            "max_tokens": request.max_tokens.unwrap_or(self.config.max_tokens),
            "system": cached(&request.system),
            "messages": messages,
        });
        if let Some(schema) = request.schema {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        if let Some(effort) = &self.config.effort {
            body["output_config"]["effort"] = json!(effort);
        }
        let headers = |request: reqwest::RequestBuilder| {
            let request = request.header("anthropic-version", &self.config.anthropic_version);
            self.endpoint.key.iter().fold(request, |request, key| {
                request.header("x-api-key", key.expose())
            })
        };
        // A base is written both with and without the version.
        let path = if self
            .endpoint
            .base
            .path()
            .trim_end_matches('/')
            .ends_with("/v1")
        {
            "messages"
        } else {
            "v1/messages"
        };
        self.endpoint
            .post(path, &body, headers, read)
            .await
            .map_err(|failure| failure.error)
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
