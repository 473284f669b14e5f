//! What `bot.toml` accepts.

mod urls;
