//! What people and agents touch. A front end turns its own events into calls to `app::intake`, and
//! implements `app::chat::Chat` so that a worker can post to it. Wire formats stay here.

pub mod discord;
pub mod mcp;
pub mod slack;
pub mod terminal;
