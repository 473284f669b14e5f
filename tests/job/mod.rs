//! The state machines, with no I/O.

pub mod random_events;
mod timetables;
