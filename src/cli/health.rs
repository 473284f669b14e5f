//! `/healthz`, `/readyz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::app::bot::Bot;
use crate::app::chat::listener::Listener;
use crate::system::telemetry::METRICS_MEDIA_TYPE;

/// Serves the three paths in the background. Fails when the address is taken.
pub async fn start(address: SocketAddr, bot: Arc<Bot>, listeners: Vec<Listener>) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!("cannot listen on {address}; change `listen` under [telemetry]")
    })?;
    let store = bot.store.clone();
    let ready = async move || {
        if !listeners
            .iter()
            .all(|listener| listener.is_connected() && !listener.stop.is_cancelled())
        {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "a platform is not connected\n",
            );
        }
        match tokio::time::timeout(Duration::from_secs(2), store.ping()).await {
            Ok(Ok(())) => (StatusCode::OK, "ready\n"),
            _ => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the store does not answer\n",
            ),
        }
    };
    let metrics = async move || {
        let metrics = &bot.telemetry.metrics;
        metrics.threads_held.set(bot.wakers.leased.len() as i64);
        ([(CONTENT_TYPE, METRICS_MEDIA_TYPE)], metrics.to_string())
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
