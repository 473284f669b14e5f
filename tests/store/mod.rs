//! The bot's own store.

mod operations;
#[cfg(target_os = "linux")]
mod upgrade;
