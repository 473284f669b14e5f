//! Language models, behind one trait.

mod anthropic;
#[cfg(feature = "builtin-model")]
mod builtin;
mod context;
mod endpoint;
mod openai;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::context::complete_whole;
pub use self::openai::served_models;
use crate::config::{Config, Provider, SMALL_CONTEXT};

/// The advice for a prompt that does not fit.
const RAISE_CONTEXT: &str = "raise the server's context length to 16,384 tokens or more \
    (OLLAMA_CONTEXT_LENGTH in Ollama, --ctx-size in llama.cpp, --max-model-len in vLLM), and set \
    `context` under [model] to no more than that length";

#[async_trait]
pub trait Model: Send + Sync {
    fn name(&self) -> &str;

    /// Whether it needs the short prompt, and cannot be trusted to word an answer.
    fn is_small(&self) -> bool {
        false
    }

    /// Whether its server might cut a long prompt in silence, rather than refuse it.
    fn may_cut_prompts(&self) -> bool {
        false
    }

    /// Gets ready for requests that start as this one does, if that saves it time.
    async fn read_ahead(&self, _request: ModelRequest) {}

    async fn complete(&self, request: &ModelRequest) -> Result<Reply, ModelError>;
}

/// The replies that the built-in model may write.
pub trait Grammar: std::fmt::Debug + Send + Sync {
    fn fit(&self, text: &str) -> Fit;
}

/// Whether a text matches a [`Grammar`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// No reply starts like that.
    Wrong,
    Unfinished,
    Whole,
}

/// A request in a form that any provider can take.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ModelRequest {
    /// The part that is the same from one question to the next, so that providers can cache it.
    pub system: String,
    pub messages: Vec<PromptMessage>,
    /// The JSON schema of the reply. Without one, the reply is plain text.
    #[serde(skip)]
    pub schema: Option<&'static Value>,
    /// What a small model has in place of a schema.
    #[serde(skip)]
    pub grammar: Option<Arc<dyn Grammar>>,
    /// A cap on the reply, in place of the configured one.
    #[serde(skip)]
    pub max_tokens: Option<u32>,
    /// The database and the question that it drafts for. It is not sent, but names a recorded call.
    #[serde(skip)]
    pub about: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct PromptMessage {
    pub role: Role,
    pub content: String,
    /// Whether later calls may repeat the prompt up to here, so that it is worth caching.
    #[serde(skip)]
    pub is_reused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::AsRefStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    pub stop_reason: StopReason,
    pub usage: TokenUsage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Complete,
    /// SQL from such a reply is never used: half a query can still parse.
    CutOff,
    Refused,
}

/// Tokens, in buckets that do not overlap.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TokenUsage {
    pub input: u64,
    pub input_cached_tokens: u64,
    pub input_cache_creation: u64,
    pub output: u64,
}

/// Each variant holds one sentence, with no secret in it, that names the cause and any fix.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Rejected(String),
}

impl PromptMessage {
    pub fn user(content: impl Into<String>) -> Self {
        Self {
            role: Role::User,
            content: content.into(),
            is_reused: false,
        }
    }

    /// A message that stands for the model's own words.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self {
            role: Role::Assistant,
            content: content.into(),
            is_reused: false,
        }
    }
}

impl TokenUsage {
    /// The tokens of the prompt and of the reply.
    pub fn all(&self) -> u64 {
        self.all_input().saturating_add(self.output)
    }

    /// The tokens of the prompt, whether or not a cache served them.
    pub fn all_input(&self) -> u64 {
        self.input
            .saturating_add(self.input_cached_tokens)
            .saturating_add(self.input_cache_creation)
    }
}

/// The provider that the configuration names, or that its base URL or the environment's keys imply.
pub fn provider(config: &Config) -> Option<Provider> {
    let with_key = |name, provider| config.env.get(name).map(|_| provider);
    (config.model.provider)
        .or(config.model.base_url.as_ref().map(|_| Provider::Openai))
        .or_else(|| with_key("ANTHROPIC_API_KEY", Provider::Anthropic))
        .or_else(|| with_key("OPENAI_API_KEY", Provider::Openai))
}

/// The model's context length in tokens: as configured, or else its vendor's, if no other server
/// is named.
pub fn context_length(config: &Config) -> usize {
    let vendor = match provider(config) {
        Some(Provider::Openai) => Some(openai::VENDOR),
        Some(Provider::Anthropic) => Some(anthropic::VENDOR),
        Some(Provider::Builtin) | None => None,
    };
    let vendor = vendor.filter(|vendor| {
        config.model.base_url.is_none() && config.env.get(vendor.base_variable).is_none()
    });
    let default = vendor.map_or(SMALL_CONTEXT, |vendor| vendor.context);
    config.model.context.unwrap_or(default)
}

/// Opens the configured model, or the built-in one if nothing names another.
///
/// # Errors
/// Fails on a missing key, or when the built-in model cannot be fetched or loaded.
pub async fn open(config: &Config) -> Result<Box<dyn Model>> {
    let name = config
        .env
        .plain("COUNTERSIGN_MODEL")
        .or_else(|| config.model.name.clone());
    Ok(match provider(config).unwrap_or(Provider::Builtin) {
        Provider::Openai => Box::new(openai::OpenAi::new(config, name)?),
        Provider::Anthropic => Box::new(anthropic::Anthropic::new(config, name)?),
        #[cfg(feature = "builtin-model")]
        Provider::Builtin => Box::new(builtin::Builtin::open(config, name).await?),
        #[cfg(not(feature = "builtin-model"))]
        Provider::Builtin => anyhow::bail!(
            "this build has no built-in model; set ANTHROPIC_API_KEY or OPENAI_API_KEY, or a \
             [model] base_url"
        ),
    })
}

impl std::ops::AddAssign for TokenUsage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.input_cached_tokens += other.input_cached_tokens;
        self.input_cache_creation += other.input_cache_creation;
        self.output += other.output;
    }
}
