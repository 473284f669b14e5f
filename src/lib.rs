//! Countersign drafts SQL for a question, waits for a person to approve it, and then answers.
//!
//! The modules are listed by layer, and each imports only from its own layer and those below.
//! `docs/architecture.md` follows one question down through them. The library exists for the
//! binary and its tests, and is not a stable API.

// Layer 5: commands and wiring.
pub mod cli;

// Layer 4: front ends.
pub mod discord;
pub mod eval;
pub mod mcp;
pub mod slack;
pub mod terminal;

// Layer 3: the work.
pub mod agent;
pub mod bot;
pub mod intake;
pub mod worker;

// Layer 2: the outside world.
pub mod chat;
pub mod config;
pub mod model;
pub mod net;
pub mod runtime;
pub mod store;
pub mod telemetry;
pub mod warehouse;

// Layer 1: rules, with no I/O.
pub mod audit;
pub mod datafile;
pub mod guard;
pub mod render;
pub mod schedule;
pub mod turn;

// Layer 0: plain types.
pub mod audience;
pub mod ids;
pub mod sql;
