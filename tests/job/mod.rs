//! The state machines, with no I/O.

mod alerts;
mod random_events;
mod timetables;
mod tries;
