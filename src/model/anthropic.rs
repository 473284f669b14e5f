//! Anthropic's messages API.

use async_trait::async_trait;
use serde_json::json;

use super::endpoint::Endpoint;
use super::{Ending, Error, Model, Reply, Request, Usage};
use crate::config::{Config, ModelConfig};

const DEFAULT_MODEL: &str = "claude-sonnet-5-6";

pub struct Anthropic {
    endpoint: Endpoint,
    name: String,
    config: ModelConfig,
}

impl Anthropic {
    pub fn new(config: &Config, name: Option<String>) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(config, "https://api.anthropic.com", "ANTHROPIC_API_KEY")?;
        Ok(Self { endpoint, name: name.unwrap_or_else(|| DEFAULT_MODEL.to_owned()), config: config.model.clone() })
    }
}

#[async_trait]
impl Model for Anthropic {
    fn name(&self) -> &str {
        &self.name
    }

    async fn complete(&self, request: &Request) -> Result<Reply, Error> {
        let mut body = json!({
            "model": self.name,
            "max_tokens": self.config.max_tokens,
            "system": [{ "type": "text", "text": request.system, "cache_control": { "type": "ephemeral" } }],
            "messages": request.messages,
        });
        if let Some(schema) = request.schema {
            body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
        }
        if let Some(effort) = &self.config.effort {
            body["output_config"]["effort"] = json!(effort);
        }
        let headers = |request: reqwest::RequestBuilder| {
            let request = request.header("anthropic-version", &self.config.anthropic_version);
            self.endpoint.key.iter().fold(request, |request, key| request.header("x-api-key", key.expose()))
        };
        // A base is written both with and without the version.
        let path =
            if self.endpoint.base.path().trim_end_matches('/').ends_with("/v1") { "messages" } else { "v1/messages" };
        let reply = self.endpoint.post(path, &body, headers).await?;

        let ending = match reply["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded" | "schema_enforcement_failed" | "pause_turn") => {
                Ending::CutOff
            }
            Some("refusal") => Ending::Refused,
            _ => Ending::Complete,
        };
        let blocks = reply["content"].as_array().into_iter().flatten();
        let text = blocks.filter(|block| block["type"] == "text").filter_map(|block| block["text"].as_str()).collect();
        let tokens = |name| reply["usage"][name].as_u64().unwrap_or_default();
        let usage = Usage {
            input: tokens("input_tokens"),
            input_cached_tokens: tokens("cache_read_input_tokens"),
            input_cache_creation: tokens("cache_creation_input_tokens"),
            output: tokens("output_tokens"),
        };
        Ok(Reply { text, ending, usage })
    }
}
