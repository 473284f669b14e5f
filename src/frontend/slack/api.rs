//! The Web API. Every call is a form, since several methods ignore a JSON body.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use crate::app::chat::ChatError;
use crate::app::intake::Download;
use crate::config::{Config, PlatformConfig, Secret};
use crate::render::line;
use crate::system::{http, retry};

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct SlackApi {
    client: reqwest::Client,
    base: Url,
    bot_token: Secret,
    app_token: Secret,
}

impl SlackApi {
    /// Fails when either token is not set.
    pub fn new(config: &Config, platform: &PlatformConfig) -> anyhow::Result<Self> {
        Ok(Self {
            client: http::client()?,
            base: platform
                .api_url
                .clone()
                .map_or_else(|| "https://slack.com/api".parse(), Ok)?,
            bot_token: config
                .env
                .require("SLACK_BOT_TOKEN", "the Bot User OAuth Token (xoxb-…)")?,
            app_token: config.env.require(
                "SLACK_APP_TOKEN",
                "an app-level token (xapp-…) with connections:write",
            )?,
        })
    }

    /// The same API, over the listeners' connections.
    pub fn for_listener(&self) -> anyhow::Result<Self> {
        Ok(Self {
            client: http::listeners_client()?,
            ..self.clone()
        })
    }

    /// Calls a method as the bot, once.
    pub async fn call(&self, method: &str, arguments: Value) -> Result<Value, ChatError> {
        let form: Vec<(&String, Cow<'_, str>)> = (arguments.as_object().into_iter().flatten())
            .map(|(name, value)| {
                (
                    name,
                    value
                        .as_str()
                        .map_or_else(|| value.to_string().into(), Cow::from),
                )
            })
            .collect();
        call(method, self.request(method, &self.bot_token).form(&form)).await
    }

    /// Calls a method that takes the app-level token, and no arguments.
    pub async fn call_as_app(&self, method: &str) -> Result<Value, ChatError> {
        let request = self.request(method, &self.app_token).form(&[("", ""); 0]);
        call(method, request).await
    }

    /// The bot token's scopes, separated by commas.
    pub async fn scopes(&self) -> Result<String, ChatError> {
        let response = send(self.request("auth.test", &self.bot_token)).await?;
        Ok(response
            .headers()
            .get("x-oauth-scopes")
            .and_then(|scopes| scopes.to_str().ok())
            .unwrap_or_default()
            .to_owned())
    }

    /// How to fetch a file from `url`, if that is Slack's own. The token must go nowhere else.
    pub fn download(&self, url: Url) -> Option<Download> {
        let is_slacks = url.scheme() == "https"
            && matches!(
                url.domain(),
                Some("files.slack.com" | "files.slack-gov.com")
            );
        let if_refused = "Slack would not hand it over; paste its text, or have an admin give me \
            the scope files:read";
        (is_slacks || url.origin() == self.base.origin()).then(|| Download {
            url,
            token: Some(self.bot_token.clone()),
            if_refused,
        })
    }

    /// Sends a file's bytes to the address that Slack gave for them.
    pub async fn upload(&self, url: &str, bytes: Bytes) -> Result<(), ChatError> {
        send(self.client.post(url).timeout(TIMEOUT * 8).body(bytes))
            .await
            .map(drop)
    }

    /// Sends a message to the address that came with a click, which takes no token.
    pub async fn respond(&self, url: &str, body: &Value) -> Result<(), ChatError> {
        send(self.client.post(url).timeout(TIMEOUT).json(body))
            .await
            .map(drop)
    }

    fn request(&self, method: &str, token: &Secret) -> RequestBuilder {
        self.client
            .post(http::join(&self.base, method))
            .bearer_auth(token.expose())
            .timeout(TIMEOUT)
    }
}

async fn send(request: RequestBuilder) -> Result<Response, ChatError> {
    let response = request.send().await?;
    match response.status() {
        status if status.is_success() => Ok(response),
        StatusCode::TOO_MANY_REQUESTS => Err(ChatError::Wait(
            retry::retry_after(response.headers()).unwrap_or(Duration::from_secs(1)),
        )),
        status if status.is_server_error() => Err(ChatError::Unclear(status.to_string())),
        status => Err(ChatError::Refused(status.to_string())),
    }
}

async fn call(method: &str, request: RequestBuilder) -> Result<Value, ChatError> {
    let reply = http::json(send(request).await?).await?;
    if reply.is_null() {
        return Err(ChatError::Unclear("the reply could not be read".to_owned()));
    }
    if reply["ok"] == true {
        return Ok(reply);
    }
    let code = reply["error"].as_str().unwrap_or("unknown_error");
    let explanation = warnings_in(&reply).join("; ");
    if !explanation.is_empty() {
        tracing::warn!(method, code, explanation, "Slack refused a call");
    }
    Err(match code {
        "ratelimited" | "rate_limited" => ChatError::Wait(Duration::from_secs(1)),
        // The workspace is moving into an organisation.
        "team_added_to_org" | "org_login_required" | "migration_in_progress" => {
            ChatError::Postponed(code.to_owned())
        }
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" => {
            ChatError::Unclear(code.to_owned())
        }
        _ => ChatError::Refused(code.to_owned()),
    })
}

/// What a reply says beside its outcome, in Slack's own words.
pub fn warnings_in(reply: &Value) -> Vec<String> {
    let metadata = &reply["response_metadata"];
    let mut warnings: Vec<&str> = reply["warning"]
        .as_str()
        .unwrap_or_default()
        .split_terminator(',')
        .collect();
    for list in [
        &metadata["warnings"],
        &metadata["messages"],
        &reply["errors"],
    ] {
        for text in list
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            if !warnings.contains(&text) {
                warnings.push(text);
            }
        }
    }
    warnings
        .into_iter()
        .take(10)
        .map(|text| line(text, 300))
        .collect()
}
