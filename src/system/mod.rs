//! What any server needs: connections, threads, traces and metrics. Every connection to a platform
//! or a model goes through one kind of HTTP client.

pub mod http;
pub mod memory;
pub mod mutex;
pub mod retry;
pub mod runtime;
pub mod telemetry;
pub mod websocket;
