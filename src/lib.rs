//! Countersign drafts SQL for a question, waits for a person to approve it, and then answers.
//!
//! The modules are listed by layer, and each imports only from its own layer and those below.
//! `docs/architecture.md` follows one question down through them. The library exists for the
//! binary and its tests, and is not a stable API.

// Layer 5: commands and wiring.
pub mod cli;

// Layer 4: what people and agents touch.
pub mod frontend;

// Layer 3: the work.
pub mod agent;
pub mod app;

// Layer 2: the outside world.
pub mod config;
pub mod model;
pub mod store;
pub mod system;
pub mod warehouse;

// Layer 1: rules, with no I/O.
pub mod datafile;
pub mod job;
pub mod render;

// Layer 0: SQL, ids and the calendar, with no I/O.
pub mod calendar;
pub mod ids;
pub mod sql;
