//! Slack, Discord, the terminal and MCP.

mod mcp;
mod mentions;
mod slack;
mod sockets;
mod terminal;
