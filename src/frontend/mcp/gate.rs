//! What an HTTP request must pass before a tool sees it: its token, its rate, its `Host` and
//! `Origin`, and its size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::McpServer;
use super::clients::holder_of;
use super::tools::McpTools;
use crate::config::McpConfig;

/// It has room for the longest SQL with every character escaped.
const MAX_REQUEST_BYTES: usize = 512 << 10;
/// Longer than any wait, so it ends only a request that hangs or is sent too slowly.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

/// The protocol's own handling of HTTP, with no sessions.
type Transport = StreamableHttpService<McpTools, NeverSessionManager>;

/// The one path, `/mcp`.
pub fn routes(server: Arc<McpServer>, config: &McpConfig) -> Router {
    let tools = McpTools(server.clone());
    let transport = Transport::new(move || Ok(tools.clone()), Arc::default(), settings(config));
    let handle = async move |request| admit(request, &server, &transport).await;
    Router::new().route("/mcp", any(handle))
}

fn settings(config: &McpConfig) -> StreamableHttpServerConfig {
    let mut hosts = LOOPBACK.map(str::to_owned).to_vec();
    hosts.extend(config.hosts.iter().cloned());
    let address = config.address();
    if !address.ip().is_unspecified() {
        hosts.push(address.to_string());
    }
    // A page that is served from elsewhere has no business here, whatever its browser allows.
    let origins = LOOPBACK.map(|host| format!("http://{host}:*"));
    let mut settings = StreamableHttpServerConfig::default()
        .with_allowed_hosts(hosts)
        .with_allowed_origins(origins);
    settings.legacy_session_mode = false;
    settings.json_response = true;
    settings.max_request_body_bytes = MAX_REQUEST_BYTES;
    settings
}

async fn admit(mut request: Request, server: &McpServer, transport: &Transport) -> Response {
    let client = bearer_token(&request).and_then(|token| holder_of(token, &server.clients));
    let Some(client) = client else {
        let advice = "Send this client's token in the header `Authorization: Bearer TOKEN`.\n";
        return (
            StatusCode::UNAUTHORIZED,
            [(WWW_AUTHENTICATE, "Bearer")],
            advice,
        )
            .into_response();
    };
    if let Err(pause) = client.count_call(Instant::now()) {
        let seconds = pause.as_secs() + 1;
        let advice = format!(
            "This client may make {} calls a minute. Try again in {seconds} s.\n",
            client.calls_per_minute
        );
        let retry_after = [(RETRY_AFTER, seconds.to_string())];
        return (StatusCode::TOO_MANY_REQUESTS, retry_after, advice).into_response();
    }
    request.extensions_mut().insert(client.clone());
    match tokio::time::timeout(REQUEST_TIMEOUT, transport.handle(request)).await {
        Ok(response) => response.into_response(),
        Err(_too_slow) => StatusCode::REQUEST_TIMEOUT.into_response(),
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let header = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
