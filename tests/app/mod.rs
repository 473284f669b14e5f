//! Whole conversations with the real binary.

mod approvers;
mod attached;
mod audit_values;
mod chaos;
mod conversation;
mod day;
mod faults;
mod file_questions;
mod grants;
mod investigations;
mod joined;
mod limits;
mod lists;
mod outages;
mod privacy;
mod queue;
mod review;
mod scale;
mod schedules;
mod standing;
mod talk;
pub mod teaching;
mod writes;
