//! What people see.

mod charts;
mod forging;
pub mod posts;
pub mod snapshots;
