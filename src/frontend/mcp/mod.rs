//! MCP: agents submit SQL over HTTP, people approve it in chat, and the rows go back to the agent.
//!
//! Invariants: no tool decides a card; a client is shown only its own turns; and nothing is kept in
//! memory between calls but each client's rate, so any replica can answer any call.

mod browse;
mod call;
mod clients;
mod gate;
mod outcome;
mod page;
mod paging;
mod submit;
mod tools;
mod wait;

use std::sync::Arc;

use anyhow::{Context, Result};
use dashmap::DashMap;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use self::clients::{McpClient, load_clients};
use self::paging::PagedResults;
use crate::app::bot::Bot;
use crate::app::chat::Chat;
use crate::config::McpConfig;
use crate::ids::Platform;

/// What every call works with.
pub struct McpServer {
    pub bot: Arc<Bot>,
    pub clients: Vec<Arc<McpClient>>,
    /// The platforms that have let the bot in so far.
    pub chats: Arc<DashMap<Platform, Arc<dyn Chat>>>,
    pub paged: PagedResults,
    /// Ends every wait, and then the server.
    pub stop: CancellationToken,
}

impl McpServer {
    /// Serves `/mcp` in the background. The task ends after `stop`, once its calls are answered.
    ///
    /// # Errors
    /// Fails when the address is taken.
    pub async fn start(self, config: &McpConfig) -> Result<JoinHandle<std::io::Result<()>>> {
        let address = config.address();
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; change `listen` under [mcp]"))?;
        let address = listener.local_addr()?;
        tracing::info!(
            clients = self.clients.len(),
            "serving MCP at http://{address}/mcp"
        );
        if !address.ip().is_loopback() {
            tracing::warn!("MCP is open beyond this machine, and has no TLS of its own");
        }
        let stopped = self.stop.clone().cancelled_owned();
        let routes = gate::routes(Arc::new(self), config);
        let serving = axum::serve(listener, routes).with_graceful_shutdown(stopped);
        Ok(tokio::spawn(serving.into_future()))
    }
}
