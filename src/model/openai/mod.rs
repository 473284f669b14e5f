//! OpenAI's chat completions, and the servers that copy them.

mod reply;
mod style;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use serde_json::{Value, json};

use self::style::{ReplyFormat, RequestStyle};
use super::endpoint::{Endpoint, Vendor};
use super::{Model, ModelError, ModelRequest, Reply};
use crate::config::{Config, ModelConfig};
use crate::system::mutex::lock;

const DEFAULT_MODEL: &str = "gpt-6.2-sol";
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const VENDOR: Vendor = Vendor {
    base: "https://api.openai.com/v1",
    base_variable: "OPENAI_BASE_URL",
    key_variable: "OPENAI_API_KEY",
    key_header: None,
    context: 128_000,
};

pub struct OpenAi {
    endpoint: Endpoint,
    name: String,
    config: ModelConfig,
    /// The style that the server is known, or at first expected, to take.
    style: Mutex<RequestStyle>,
}

/// The names of the models that the configured server has.
///
/// # Errors
/// Fails when the server cannot be reached, or does not answer with a list.
pub async fn served_models(config: &Config) -> anyhow::Result<Vec<String>> {
    let endpoint = Endpoint::new(config, VENDOR)?;
    let listing = endpoint.get("models", LISTING_TIMEOUT).await;
    let listing = listing.context("the server did not list its models")?;
    let models = listing["data"].as_array().into_iter().flatten();
    Ok(models
        .filter_map(|model| Some(model["id"].as_str()?.to_owned()))
        .collect())
}

impl OpenAi {
    /// Takes the address and the key from the configuration. It makes no call.
    pub fn new(config: &Config, name: Option<String>) -> anyhow::Result<Self> {
        let endpoint = Endpoint::new(config, VENDOR)?;
        let name = name.unwrap_or_else(|| DEFAULT_MODEL.to_owned());
        let style = RequestStyle::expected(endpoint.base.host_str().unwrap_or_default(), &name);
        Ok(Self {
            endpoint,
            name,
            config: config.model.clone(),
            style: Mutex::new(style),
        })
    }

    fn body(&self, request: &ModelRequest, style: RequestStyle) -> Value {
        let content = |text: &str, is_reused: bool| {
            if is_reused && style.marks_cache {
                json!([
                    {
                        "type": "text",
                        "text": text,
                        "prompt_cache_breakpoint": { "mode": "explicit" },
                    },
                ])
            } else {
                json!(text)
            }
        };
        let mut messages =
            vec![json!({ "role": "system", "content": content(&request.system, true) })];
        for message in &request.messages {
            messages.push(json!({
                "role": message.role,
                "content": content(&message.content, message.is_reused),
            }));
        }
        let mut body = json!({ "model": self.name, "messages": messages });
        if let Some(name) = style.cap_names.first() {
            body[name] = json!(request.max_tokens.unwrap_or(self.config.max_tokens));
        }
        if style.marks_cache {
            // Otherwise each whole prompt is written to the cache, at a higher price, and never
            // read.
            body["prompt_cache_options"] = json!({ "mode": "explicit" });
        }
        match (request.schema, style.format) {
            (Some(schema), ReplyFormat::Schema) => {
                let schema = json!({ "name": "reply", "strict": true, "schema": schema });
                body["response_format"] = json!({ "type": "json_schema", "json_schema": schema });
            }
            (Some(_), ReplyFormat::Object) => {
                body["response_format"] = json!({ "type": "json_object" })
            }
            (Some(_), ReplyFormat::Text) | (None, _) => {}
        }
        if let Some(effort) = &self.config.effort {
            body["reasoning_effort"] = json!(effort);
        }
        body
    }
}

#[async_trait]
impl Model for OpenAi {
    fn name(&self) -> &str {
        &self.name
    }

    fn may_cut_prompts(&self) -> bool {
        !self.endpoint.is_vendors_own()
    }

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError> {
        let known = *lock(&self.style);
        let mut style = known;
        let reply = loop {
            let body = self.body(request, style);
            let read = |response: &Value| reply::read(response, request);
            let failure = match self
                .endpoint
                .post("chat/completions", &body, |call| call, read)
                .await
            {
                Ok(reply) => break reply,
                Err(failure) => failure,
            };
            let plainer = failure
                .objection
                .and_then(|objection| style.step_down(&objection));
            style = plainer.ok_or(failure.error)?;
        };
        // Only a style that has worked is kept, so that one bad request cannot spoil the later
        // ones.
        if style != known {
            tracing::info!(?style, "the model's server takes only a plainer request");
            *lock(&self.style) = style;
        }
        Ok(reply)
    }
}
