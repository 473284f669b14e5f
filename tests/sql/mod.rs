//! The guard, and what code says of a query.

pub mod analytic_guard;
mod credentials;
mod differential;
mod formulas;
mod gold;
mod grain;
pub mod guard;
mod hiding;
mod moving_dates;
mod side_doors;
mod statements;
mod summary;
pub mod templates;
