//! Countersign drafts SQL for a question, waits for a person to approve it, and then answers.
//!
//! The modules are listed by layer, and each imports only from its own layer and those below.
//! `docs/architecture.md` follows one question down through them.

// Layer 5: commands and wiring.
mod cli;

// Layer 4: what people and agents touch.
mod frontend;

// Layer 3: the work.
mod agent;
mod app;

// Layer 2: the outside world.
mod config;
mod model;
mod store;
mod system;
mod warehouse;

// Layer 1: rules, with no I/O.
mod datafile;
mod job;
mod render;

// Layer 0: SQL, ids and the calendar, with no I/O.
mod calendar;
mod ids;
mod sql;

pub use cli::main;

/// The modules, opened to the tests and benchmarks. They are private in every other build, so the
/// compiler reports any code that the program itself does not use.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! open {
        ($($module:ident)*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    open! { agent app calendar cli config datafile frontend ids job model render sql store system warehouse }
}
