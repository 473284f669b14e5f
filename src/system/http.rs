//! The HTTP clients, and the reading of their replies.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use url::Url;

/// Far above any real reply from a model or a platform.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// The workers' client. Each request sets its own overall timeout.
pub fn client() -> Result<reqwest::Client> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    build_once(&CLIENT)
}

/// The listeners' client. A connection is driven by the thread that opened it, so a listener that
/// shared the workers' connections would stall when they do.
pub fn listeners_client() -> Result<reqwest::Client> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    build_once(&CLIENT)
}

/// Fails when the system's certificates cannot be loaded.
fn build_once(cell: &OnceLock<reqwest::Client>) -> Result<reqwest::Client> {
    if let Some(client) = cell.get() {
        return Ok(client.clone());
    }
    // Header names such as `x-api-key` are not stripped on a redirect, so only downloads follow
    // one.
    let client = builder()
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    Ok(cell.get_or_init(|| client).clone())
}

pub fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("countersign/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
}

/// Adds `path` to a base that may or may not end in a slash, keeping the base's query.
pub fn join(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// Reads a reply's body, or gives `None` as soon as it passes `max_bytes`.
pub async fn body(
    mut response: reqwest::Response,
    max_bytes: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend(chunk);
    }
    Ok(Some(body))
}

/// Reads a reply as JSON. One that is no JSON, or far larger than any real reply, counts as null.
pub async fn json(response: reqwest::Response) -> reqwest::Result<serde_json::Value> {
    let body = body(response, MAX_REPLY_BYTES).await?.unwrap_or_default();
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

/// The root cause of a failed request, without its URL, which may hold a token.
pub fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".to_owned();
    }
    anyhow::Error::from(error.without_url())
        .root_cause()
        .to_string()
}

/// A field of a reply, or nothing where it is absent or not text.
pub fn string(field: &serde_json::Value) -> String {
    field.as_str().unwrap_or_default().to_owned()
}
