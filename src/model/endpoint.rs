//! A hosted model's endpoint: its key, its timeout, and which failures are worth another try.

use std::time::Duration;

use anyhow::Result;
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use super::Error;
use crate::config::{Config, Secret};
use crate::http;
use crate::render::line;

const RETRIES: u32 = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A 429 with one of these types or codes is about money, and waiting does not mend it.
const OUT_OF_CREDIT: [&str; 6] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
];

pub struct Endpoint {
    pub base: Url,
    pub key: Option<Secret>,
    key_name: &'static str,
    client: reqwest::Client,
    timeout: Duration,
}

impl Endpoint {
    /// A key is optional only with a `base_url`, as local servers need none.
    pub fn new(config: &Config, default_base: &str, key_name: &'static str) -> Result<Self> {
        let (base, key) = match &config.model.base_url {
            Some(base) => (base.clone(), config.env.get(key_name)),
            None => (default_base.parse()?, Some(config.env.require(key_name, "your API key")?)),
        };
        Ok(Self { base, key, key_name, client: http::client()?, timeout: config.model.timeout })
    }

    pub async fn post(
        &self,
        path: &str,
        body: &Value,
        headers: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Error> {
        let mut failures = 0;
        loop {
            let request = headers(self.client.post(http::join(&self.base, path))).timeout(self.timeout).json(body);
            let (error, wait) = match self.send(request).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            failures += 1;
            if failures > RETRIES || matches!(error, Error::Rejected(_)) || wait.is_some_and(|wait| wait > LONGEST_WAIT)
            {
                return Err(error);
            }
            tokio::time::sleep(wait.unwrap_or_else(|| http::backoff(failures, Duration::from_secs(8)))).await;
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Value, (Error, Option<Duration>)> {
        let unreachable = |error| {
            let (host, cause) = (self.base.origin().ascii_serialization(), http::describe(error));
            (
                Error::Unavailable(format!(
                    "the model at {host} cannot be reached ({cause}); check that it is up, and `base_url` under [model]"
                )),
                None,
            )
        };
        let response = request.send().await.map_err(unreachable)?;
        let (status, wait) = (response.status(), http::retry_after(response.headers()));
        let advice = response.headers().get("x-should-retry").map(|value| value == "true");
        let body = http::json(response).await.map_err(unreachable)?;
        if status.is_success() && body.is_object() && body["error"].is_null() {
            return Ok(body);
        }

        // Gemini wraps its error in an array, and vLLM's is a bare string.
        let error = &body.get(0).unwrap_or(&body)["error"];
        let mut message = error["message"].as_str().or(error.as_str()).unwrap_or("no reason given").to_owned();
        if let Some(key) = &self.key {
            message = message.replace(key.expose(), "***");
        }
        let message = line(message.trim_end_matches('.'), 300);
        let is_broke = [&error["type"], &error["code"], &error["details"]["error_code"]]
            .iter()
            .any(|code| code.as_str().is_some_and(|code| OUT_OF_CREDIT.contains(&code)));
        let is_passing = advice.unwrap_or(matches!(status.as_u16(), 408 | 409 | 429 | 500..));
        let error = match status {
            // The provider's own message quotes part of the key.
            StatusCode::UNAUTHORIZED => {
                Error::Rejected(format!("the model's API rejected the key; set {} to a valid one", self.key_name))
            }
            _ if is_broke || status == StatusCode::PAYMENT_REQUIRED => Error::Rejected(format!(
                "the model's account is out of credit ({message}); top it up, or raise its limit"
            )),
            _ if is_passing => {
                Error::Unavailable(format!("the model's API answered {} ({message}); try again later", status.as_u16()))
            }
            _ => Error::Rejected(format!(
                "the model's API answered {} ({message}); check `name` and `base_url` under [model]",
                status.as_u16()
            )),
        };
        Err((error, wait))
    }
}
