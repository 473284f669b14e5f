//! OpenAI's chat completions, and the servers that copy them.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::{Ending, Error, Model, Reply, Request, Usage};
use crate::config::{Config, ModelConfig};
use crate::http::string;

const DEFAULT_MODEL: &str = "gpt-6.2-sol";

pub struct OpenAi {
    endpoint: Endpoint,
    name: String,
    config: ModelConfig,
}

impl OpenAi {
    pub fn new(config: &Config, name: Option<String>) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(config, "https://api.openai.com/v1", "OPENAI_API_KEY")?;
        Ok(Self { endpoint, name: name.unwrap_or_else(|| DEFAULT_MODEL.to_owned()), config: config.model.clone() })
    }

    /// OpenAI's own models reject `max_tokens`, behind a gateway too. Ollama ignores the newer name.
    fn cap_name(&self) -> &'static str {
        let host = self.endpoint.base.host_str().unwrap_or_default();
        let is_openai = host.ends_with("openai.com")
            || host.ends_with("azure.com")
            || (self.name.starts_with("gpt-") && !self.name.starts_with("gpt-oss"));
        if is_openai { "max_completion_tokens" } else { "max_tokens" }
    }
}

#[async_trait]
impl Model for OpenAi {
    fn name(&self) -> &str {
        &self.name
    }

    async fn complete(&self, request: &Request) -> Result<Reply, Error> {
        let system = json!({ "role": "system", "content": request.system });
        let messages: Vec<Value> =
            [system].into_iter().chain(request.messages.iter().map(|message| json!(message))).collect();
        let mut body = json!({ "model": self.name, "messages": messages, self.cap_name(): self.config.max_tokens });
        if let Some(schema) = request.schema {
            body["response_format"] =
                json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": true, "schema": schema } });
        }
        if let Some(effort) = &self.config.effort {
            body["reasoning_effort"] = json!(effort);
        }
        let authorize = |request: reqwest::RequestBuilder| match &self.endpoint.key {
            Some(key) => request.bearer_auth(key.expose()),
            None => request,
        };
        let reply = self.endpoint.post("chat/completions", &body, authorize).await?;

        let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
        let ending = match choice["finish_reason"].as_str() {
            _ if choice["message"]["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) => Ending::Refused,
            Some("length") => Ending::CutOff,
            Some("content_filter") => Ending::Refused,
            _ => Ending::Complete,
        };
        let tokens = |value: &Value| value.as_u64().unwrap_or_default();
        let details = &usage["prompt_tokens_details"];
        let (input_cached_tokens, input_cache_creation) =
            (tokens(&details["cached_tokens"]), tokens(&details["cache_write_tokens"]));
        let input = tokens(&usage["prompt_tokens"]).saturating_sub(input_cached_tokens + input_cache_creation);
        let usage =
            Usage { input, input_cached_tokens, input_cache_creation, output: tokens(&usage["completion_tokens"]) };
        Ok(Reply { text: string(&choice["message"]["content"]), ending, usage })
    }
}
