//! A hosted model's endpoint: its address, its key, and which failures are worth another try.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use backon::Retryable;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::{ModelError, RAISE_CONTEXT, Reply};
use crate::config::{Config, Secret, SecretCommand, with_secret};
use crate::render::line;
use crate::system::http;
use crate::system::mutex::lock;
use crate::system::retry::{backoffs, retry_after};

const RETRIES: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_EMBARGO: Duration = Duration::from_secs(240);
/// A 429 with one of these types or codes is about money, and waiting does not fix it.
const OUT_OF_CREDIT: [&str; 6] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
];

/// A provider's own service, and the variables that its SDK reads.
pub struct Vendor {
    pub base: &'static str,
    pub base_variable: &'static str,
    pub key_variable: &'static str,
    /// The header for that key, if it is no bearer token.
    pub key_header: Option<&'static str>,
    /// The least context length among its current models, in tokens.
    pub context: usize,
}

pub struct Endpoint {
    pub base: Url,
    key: Option<Secret>,
    key_command: Option<SecretCommand>,
    /// The configured ones, which come last.
    headers: HeaderMap,
    vendor: Vendor,
    /// The setting that gave the address, for advice to name.
    base_setting: &'static str,
    client: reqwest::Client,
    timeout: Duration,
    /// The time until which the server has asked for no calls, and the error to give until then.
    embargo: Mutex<Option<(Instant, ModelError)>>,
}

pub struct Failure {
    pub error: ModelError,
    /// If the server found fault with the request itself: its words, in lower case.
    pub objection: Option<String>,
    retry: Retry,
}

/// Whether, and when, a failed call is worth making again.
enum Retry {
    Never,
    Soon,
    After(Duration),
}

impl Endpoint {
    /// A key is optional only with another address than the vendor's, as local servers need none.
    pub fn new(config: &Config, vendor: Vendor) -> Result<Self> {
        let (base, base_setting) =
            match (&config.model.base_url, config.env.get(vendor.base_variable)) {
                (None, Some(text)) => {
                    let url = Url::parse(text.expose())
                        .ok()
                        .filter(|url| matches!(url.scheme(), "http" | "https"));
                    let url = url.with_context(|| {
                        format!(
                            "{} must be a URL such as {}",
                            vendor.base_variable, vendor.base
                        )
                    })?;
                    (Some(url), vendor.base_variable)
                }
                (configured, _) => (configured.clone(), "`base_url` under [model]"),
            };
        let key_command =
            config.model.api_key_command.as_ref().map(|line| {
                SecretCommand::new("api_key_command", line, &config.folder, &config.env)
            });
        let key = match (&key_command, &base) {
            (Some(_), _) => None,
            (None, Some(_)) => config.env.get(vendor.key_variable),
            (None, None) => Some(config.env.require(vendor.key_variable, "your API key")?),
        };
        Ok(Self {
            base: base.unwrap_or(vendor.base.parse()?),
            key,
            key_command,
            headers: config.model.headers.clone(),
            vendor,
            base_setting,
            client: http::client()?,
            timeout: config.model.timeout,
            embargo: Mutex::default(),
        })
    }

    /// Whether calls go to the vendor itself, rather than to a server that copies its API.
    pub fn is_vendors_own(&self) -> bool {
        Url::parse(self.vendor.base).is_ok_and(|own| own.origin() == self.base.origin())
    }

    /// Posts `body`, and has `read` make a reply of the response. `read` gives the error object
    /// that it finds in place of one, since a server that fails midway has sent its status already.
    pub async fn post(
        &self,
        path: &str,
        body: &Value,
        headers: impl Fn(RequestBuilder) -> RequestBuilder,
        read: impl Fn(&Value) -> Result<Reply, Value>,
    ) -> Result<Reply, Failure> {
        if let Some((_, error)) = lock(&self.embargo)
            .clone()
            .filter(|(until, _)| *until > Instant::now())
        {
            return Err(Failure {
                error,
                objection: None,
                retry: Retry::Never,
            });
        }
        let request = || {
            let request = headers(self.client.post(http::join(&self.base, path)));
            request.timeout(self.timeout).json(body)
        };
        let try_once = || async {
            let (response, key) = self.send(request).await?;
            self.receive(response, key, &read).await
        };
        let pause_after = |failure: &Failure, backoff: Option<Duration>| match failure.retry {
            Retry::Soon => backoff,
            Retry::After(wait) if backoff.is_some() && wait <= LONGEST_WAIT => Some(wait),
            Retry::After(_) | Retry::Never => None,
        };
        let pauses = backoffs(Duration::from_secs(8)).take(RETRIES);
        let outcome = try_once.retry(pauses).adjust(pause_after).await;
        if let Err(failure) = &outcome
            && let Retry::After(wait) = failure.retry
        {
            let until = Instant::now() + wait.min(LONGEST_EMBARGO);
            *lock(&self.embargo) = Some((until, failure.error.clone()));
        }
        outcome
    }

    /// Asks for a document, once.
    pub async fn get(&self, path: &str, timeout: Duration) -> Result<Value> {
        let request = || {
            self.client
                .get(http::join(&self.base, path))
                .timeout(timeout)
        };
        let (response, _) = self.send(request).await.map_err(|failure| failure.error)?;
        let document = async { http::json(response.error_for_status()?).await };
        document
            .await
            .map_err(|error| anyhow!(http::describe(error)))
    }

    /// Gives the response, and the key that it answers.
    async fn send(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<(Response, Option<Secret>), Failure> {
        let attempt = |token: Option<Secret>| {
            let request = match (&token, &self.key, self.vendor.key_header) {
                // A cloud takes its own tokens as bearer tokens, whichever API it copies.
                (Some(key), ..) | (None, Some(key), None) => request().bearer_auth(key.expose()),
                (None, Some(key), Some(name)) => request().header(name, key.expose()),
                (None, None, _) => request(),
            };
            let sending = request.headers(self.headers.clone()).send();
            async { Ok((sending.await?, token.or_else(|| self.key.clone()))) }
        };
        let is_refused = |sent: &reqwest::Result<(Response, _)>| {
            sent.as_ref()
                .is_ok_and(|(response, _)| matches!(response.status().as_u16(), 401 | 403))
        };
        let sent = with_secret(self.key_command.as_ref(), attempt, is_refused).await;
        let sent = sent.map_err(|failure| Failure {
            error: ModelError::Unavailable(failure.to_string()),
            objection: None,
            retry: Retry::Never,
        })?;
        sent.map_err(|error| self.unreachable(error))
    }

    async fn receive(
        &self,
        response: Response,
        key: Option<Secret>,
        read: impl Fn(&Value) -> Result<Reply, Value>,
    ) -> Result<Reply, Failure> {
        let status = response.status();
        let headers = response.headers().clone();
        let bytes = http::body(response, http::MAX_REPLY_BYTES)
            .await
            .map_err(|error| self.unreachable(error))?;
        let bytes = bytes.unwrap_or_default();
        let is_page = headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        let body = match serde_json::from_slice::<Value>(&bytes) {
            Ok(body) => body,
            Err(_) if is_page => Value::from("a web page, not the API"),
            Err(_) if status.is_success() => Value::from("a reply that is not JSON"),
            Err(_) => Value::from(String::from_utf8_lossy(&bytes)),
        };
        // Gemini wraps its error in an array, and older vLLM puts the error's fields at the top.
        let body = body.get(0).unwrap_or(&body);
        let error = match body.get("error").filter(|error| says_something(error)) {
            Some(error) => error.clone(),
            None if status.is_success() && body.is_object() => match read(body) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            },
            None => body.clone(),
        };
        let sent_status = status;
        let status = if status.is_success() && !is_page {
            status_within(&error)
        } else {
            status
        };
        let advice = headers.get("x-should-retry").map(|value| value == "true");
        let is_passing = advice.unwrap_or(matches!(status.as_u16(), 408 | 409 | 429 | 500..));
        let retry = is_passing.then(|| retry_after(&headers).map_or(Retry::Soon, Retry::After));
        Err(self.refusal(sent_status, status, &error, retry, key))
    }

    fn unreachable(&self, error: reqwest::Error) -> Failure {
        // The timeout is long, so whether to sit through it again is left to the turn.
        let retry = if error.is_timeout() {
            Retry::Never
        } else {
            Retry::Soon
        };
        let host = self.base.origin().ascii_serialization();
        let cause = http::describe(error);
        let reason = format!(
            "the model at {host} cannot be reached ({cause}); check that it is up, and {}",
            self.base_setting
        );
        Failure {
            error: ModelError::Unavailable(reason),
            objection: None,
            retry,
        }
    }

    /// `status` is `sent_status`, or the one that an error under a 200 stands for. `retry` is
    /// present if the failure is temporary.
    fn refusal(
        &self,
        sent_status: StatusCode,
        status: StatusCode,
        error: &Value,
        retry: Option<Retry>,
        key: Option<Secret>,
    ) -> Failure {
        let message = [&error["message"], &error["detail"], error]
            .into_iter()
            .find_map(Value::as_str);
        let mut message = message
            .filter(|message| !message.is_empty())
            .unwrap_or("no reason given")
            .to_owned();
        let header_values = self.headers.values().filter_map(|own| own.to_str().ok());
        // A value as short as a team's name is no key, and would blot out ordinary words.
        let header_keys = header_values
            .flat_map(str::split_whitespace)
            .filter(|word| word.len() >= 12);
        for secret in key.iter().map(Secret::expose).chain(header_keys) {
            message = message.replace(secret, "***");
        }
        let message = line(message.trim_end_matches('.'), 300);
        let codes = [
            &error["type"],
            &error["code"],
            &error["details"]["error_code"],
        ];
        let is_broke = codes
            .into_iter()
            .filter_map(Value::as_str)
            .any(|code| OUT_OF_CREDIT.contains(&code));
        let answered = format!(
            "the model's API answered {} ({message})",
            sent_status.as_u16()
        );
        let objection =
            matches!(status.as_u16(), 400 | 422).then(|| error.to_string().to_lowercase());
        let reason = match retry {
            // The provider's own message quotes part of the key.
            _ if status == StatusCode::UNAUTHORIZED => match &self.key_command {
                Some(command) => format!(
                    "the model's API rejected the key that `{}` gave",
                    command.key
                ),
                None => format!(
                    "the model's API rejected the key; set {} to a valid one",
                    self.vendor.key_variable
                ),
            },
            _ if is_broke || status == StatusCode::PAYMENT_REQUIRED => {
                format!(
                    "the model's account is out of credit ({message}); top it up, or raise its \
                     limit"
                )
            }
            Some(retry) => {
                return Failure {
                    error: ModelError::Unavailable(answered),
                    objection: None,
                    retry,
                };
            }
            None if objection
                .as_ref()
                .is_some_and(|words| words.contains("context")) =>
            {
                format!("{answered}; {RAISE_CONTEXT}")
            }
            None => format!(
                "{answered}; check `name` under [model], and {}",
                self.base_setting
            ),
        };
        Failure {
            error: ModelError::Rejected(reason),
            objection,
            retry: Retry::Never,
        }
    }
}

/// The status that an error under a 200 stands for. With no sign of another, it is the server's own
/// fault.
fn status_within(error: &Value) -> StatusCode {
    let code = error["code"]
        .as_u64()
        .or_else(|| error["code"].as_str()?.parse().ok());
    let stated = code
        .filter(|code| (400..600).contains(code))
        .and_then(|code| StatusCode::from_u16(code as u16).ok());
    match stated {
        Some(status) => status,
        None if error["type"] == "invalid_request_error"
            || error.to_string().contains("context length") =>
        {
            StatusCode::BAD_REQUEST
        }
        None => StatusCode::BAD_GATEWAY,
    }
}

/// Some servers put an empty error beside a good reply.
fn says_something(error: &Value) -> bool {
    error.as_object().is_some_and(|fields| !fields.is_empty())
        || error.as_str().is_some_and(|text| !text.is_empty())
}
