//! The REST API. serenity's own client cannot both reach another host and retry a 429, so with it
//! the tests would not cover what runs in production.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use crate::app::chat::{ChatError, retry_for};
use crate::config::{Config, PlatformConfig, Secret};
use crate::render::File;
use crate::system::{http, retry};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The key under which a limit on the whole bot is kept.
const GLOBAL: &str = "";

#[derive(Clone)]
pub struct Rest {
    client: reqwest::Client,
    base: Url,
    pub token: Secret,
    /// When each exhausted route may be used again. Too many 429s get an address banned.
    resets: Arc<DashMap<String, Instant>>,
}

/// Why a call failed. A refusal keeps Discord's code, as some callers expect certain ones.
#[derive(Debug, thiserror::Error)]
pub enum RestError {
    #[error(transparent)]
    Passing(ChatError),
    #[error("{message}")]
    Refused {
        status: StatusCode,
        code: u64,
        message: String,
    },
}

impl Rest {
    /// Fails when `DISCORD_TOKEN` is not set.
    pub fn new(config: &Config, platform: &PlatformConfig) -> anyhow::Result<Self> {
        let token = config
            .env
            .require("DISCORD_TOKEN", "the token from the application's Bot page")?;
        Ok(Self {
            client: http::client()?,
            base: platform
                .api_url
                .clone()
                .map_or_else(|| "https://discord.com/api/v10".parse(), Ok)?,
            token: token.expose().trim_start_matches("Bot ").to_owned().into(),
            resets: Arc::default(),
        })
    }

    /// Whether Discord itself serves this address.
    pub fn is_discords(&self, url: &Url) -> bool {
        let is_a_file_host = matches!(
            url.domain(),
            Some("cdn.discordapp.com" | "media.discordapp.net")
        );
        (url.scheme() == "https" && is_a_file_host) || url.origin() == self.base.origin()
    }

    /// The same API and rate limits, over the listeners' connections.
    pub fn for_listener(&self) -> anyhow::Result<Self> {
        Ok(Self {
            client: http::listeners_client()?,
            ..self.clone()
        })
    }

    /// Tries once.
    pub async fn get(&self, path: &str) -> Result<Value, RestError> {
        self.call(Method::GET, path, |request| request).await
    }

    /// Tries through rate limits and outages, for up to `patience`.
    pub async fn get_with_retries(
        &self,
        path: &str,
        patience: Duration,
    ) -> Result<Value, ChatError> {
        retry_for(patience, || async { Ok(self.get(path).await?) }).await
    }

    /// Sends a body as JSON, once.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Value, RestError> {
        self.call(method, path, |request| request.json(body)).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), RestError> {
        self.call(Method::DELETE, path, |request| request)
            .await
            .map(drop)
    }

    /// Posts a message with one file, once.
    pub async fn upload(&self, path: &str, body: &Value, file: &File) -> Result<Value, RestError> {
        let form = Form::new().text("payload_json", body.to_string()).part(
            "files[0]",
            Part::stream(file.bytes.clone()).file_name(file.name.clone()),
        );
        self.call(Method::POST, path, |request| {
            request.multipart(form).timeout(TIMEOUT * 8)
        })
        .await
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, RestError> {
        let (path, query) = path
            .split_once('?')
            .map_or((path, None), |(path, query)| (path, Some(query)));
        let route = format!(
            "{method} {}",
            path.split('/').take(3).collect::<Vec<_>>().join("/")
        );
        let is_exempt = path.starts_with("interactions/") || path.starts_with("webhooks/");
        let reset = [route.as_str(), GLOBAL]
            .into_iter()
            .filter_map(|key| self.resets.get(key).map(|reset| *reset))
            .max();
        if let Some(wait) = reset
            .and_then(|reset| reset.checked_duration_since(Instant::now()))
            .filter(|_| !is_exempt)
        {
            return Err(RestError::Passing(ChatError::Wait(wait)));
        }

        let mut url = http::join(&self.base, path);
        url.set_query(query);
        let agent = concat!("DiscordBot (countersign, ", env!("CARGO_PKG_VERSION"), ")");
        let request = self
            .client
            .request(method, url)
            .timeout(TIMEOUT)
            .header("user-agent", agent);
        let response =
            body(request.header("authorization", format!("Bot {}", self.token.expose())))
                .send()
                .await?;
        let seconds = |seconds: Option<f64>| {
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        };
        let header = |name| {
            response
                .headers()
                .get(name)?
                .to_str()
                .ok()?
                .parse::<f64>()
                .ok()
        };
        if let (Some(0.0), Some(wait)) = (
            header("x-ratelimit-remaining"),
            seconds(header("x-ratelimit-reset-after")),
        ) {
            self.hold(&route, wait);
        }
        let status = response.status();
        let retry_after = retry::retry_after(response.headers());
        let reply = http::json(response).await?;
        match status {
            _ if status.is_success() => Ok(reply),
            StatusCode::TOO_MANY_REQUESTS => {
                let wait = seconds(reply["retry_after"].as_f64())
                    .or(retry_after)
                    .unwrap_or(Duration::from_secs(1));
                self.hold(
                    if reply["global"] == true {
                        GLOBAL
                    } else {
                        &route
                    },
                    wait,
                );
                Err(RestError::Passing(ChatError::Wait(wait)))
            }
            _ if status.is_server_error() => {
                Err(RestError::Passing(ChatError::Unclear(status.to_string())))
            }
            _ => Err(RestError::Refused {
                status,
                code: reply["code"].as_u64().unwrap_or_default(),
                message: reply["message"]
                    .as_str()
                    .map_or_else(|| status.to_string(), str::to_owned),
            }),
        }
    }

    fn hold(&self, route: &str, wait: Duration) {
        self.resets.retain(|_, reset| *reset > Instant::now());
        self.resets.insert(route.to_owned(), Instant::now() + wait);
    }
}

impl From<reqwest::Error> for RestError {
    fn from(error: reqwest::Error) -> Self {
        Self::Passing(error.into())
    }
}

impl From<RestError> for ChatError {
    fn from(error: RestError) -> Self {
        match error {
            RestError::Passing(error) => error,
            RestError::Refused { message, .. } => Self::Refused(message),
        }
    }
}
