//! Slack, Discord, the terminal and MCP.

mod mcp;
mod mentions;
mod sockets;
mod terminal;
