//! The state machines, with no I/O.

mod random_events;
mod timetables;
mod tries;
