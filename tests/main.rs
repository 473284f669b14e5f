//! One test binary. `cargo test` runs what needs no server; `tests/run` runs everything.

#![allow(clippy::unwrap_used)]

mod agent;
mod analytic;
mod analytic_guard;
mod approvers;
mod attached;
#[cfg(feature = "builtin-model")]
mod builtin;
mod chaos;
mod charts;
mod conversation;
mod datafiles;
mod differential;
mod eval;
mod faults;
mod figures;
mod first_run;
mod gist;
mod grain;
mod guard;
mod hiding;
mod investigations;
mod literals;
mod mcp;
mod mentions;
mod models;
mod outages;
mod prompts;
mod recipes;
mod remote;
mod rendering;
mod review;
mod scale;
mod schedules;
mod session;
mod setup;
mod shops;
mod snowflake;
mod sockets;
mod standing;
mod store;
mod support;
mod talk;
mod teaching;
mod telemetry;
mod templates;
mod terminal;
mod tidy;
mod timetables;
mod turn;
mod urls;
mod usage;
mod values;
mod warehouses;
mod writes;
