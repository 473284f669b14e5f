//! One job's way through the system. It knows no platform's wire format.
//!
//! `intake` records a mention or a click. A `worker` then takes the job's steps, and sends its
//! posts. The steps are in `draft`, `run`, `answer`, `commands` and `schedule`.

mod answer;
mod approvals;
pub mod bot;
pub mod chat;
pub mod commands;
mod draft;
mod grants;
pub mod intake;
pub mod prepare;
mod run;
mod schedule;
mod step;
mod viewer;
pub mod worker;
