//! The `[model]` section.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::CommandLine;
use super::values::{duration, lower_case};

/// The context length, in tokens, that is expected of a server about which nothing is known.
pub const SMALL_CONTEXT: usize = 16_384;

const RESULT_ROWS: RangeInclusive<usize> = 50..=2000;
const CONTEXT: RangeInclusive<usize> = SMALL_CONTEXT..=10_000_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    #[serde(deserialize_with = "lower_case")]
    pub provider: Option<Provider>,
    pub name: Option<String>,
    pub base_url: Option<Url>,
    pub api_key_command: Option<CommandLine>,
    /// Sent with every request, in place of any of our own by the same name.
    #[serde(deserialize_with = "headers")]
    pub headers: HeaderMap,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// The model's context length, in tokens.
    pub context: Option<usize>,
    pub max_tokens: u32,
    pub effort: Option<String>,
    pub anthropic_version: String,
    /// Whether cell values may reach the model.
    pub share_values: bool,
    /// Whether what people wrote earlier in a thread may reach it.
    pub share_threads: bool,
    /// How many rows of a result it is shown.
    pub result_rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Openai,
    Anthropic,
    Builtin,
}

impl ModelConfig {
    pub(super) fn validate(&self) -> Result<()> {
        // Otherwise a key in the environment would choose where the command's token is sent.
        ensure!(
            self.api_key_command.is_none() || self.provider.is_some() || self.base_url.is_some(),
            "`api_key_command` under [model] needs a `provider` or a `base_url` beside it"
        );
        ensure!(
            RESULT_ROWS.contains(&self.result_rows),
            "`result_rows` under [model] must be from {} to {}",
            RESULT_ROWS.start(),
            RESULT_ROWS.end()
        );
        ensure!(
            self.context.is_none_or(|tokens| CONTEXT.contains(&tokens)),
            "`context` under [model] is a number of tokens, from {} to {}; leave it out for a smaller model",
            CONTEXT.start(),
            CONTEXT.end()
        );
        Ok(())
    }
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            provider: None,
            name: None,
            base_url: None,
            api_key_command: None,
            headers: HeaderMap::new(),
            timeout: Duration::from_secs(120),
            context: None,
            max_tokens: 8192,
            effort: None,
            anthropic_version: "2026-10-21".to_owned(),
            share_values: true,
            share_threads: true,
            result_rows: *RESULT_ROWS.start(),
        }
    }
}

/// A value may be a gateway's key, so none is ever printed.
fn headers<'de, D: Deserializer<'de>>(from: D) -> Result<HeaderMap, D::Error> {
    let Ok(listed) = BTreeMap::<String, String>::deserialize(from) else {
        return Err(D::Error::custom(
            "write `headers` as a table of text, such as { \"x-team\" = \"data\" }",
        ));
    };
    let mut headers = HeaderMap::new();
    for (name, value) in listed {
        let name = HeaderName::try_from(name.trim()).map_err(|_| {
            D::Error::custom("the name of a header has only letters, digits and hyphens")
        })?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| D::Error::custom(format!("the header {name} must be one line of text")))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}
