//! One test binary, whose folders mirror `src`. `cargo test` runs what needs no server, and
//! `tests/run` starts the servers too.

#![allow(clippy::unwrap_used)]

mod agent;
mod app;
mod cli;
mod config;
mod datafile;
mod frontend;
mod job;
mod model;
mod render;
mod sql;
mod store;
mod support;
mod system;
mod tidy;
mod warehouse;
