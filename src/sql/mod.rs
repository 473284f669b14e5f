//! Plain types about databases: what one holds, how its SQL is spelt, and what a query gives.

pub mod catalog;
pub mod checks;
pub mod credential;
pub mod dialect;
mod extended;
pub mod finder;
pub mod moment;
pub mod outline;
pub mod profile;
pub mod rows;
pub mod sensitive;
mod trino;
pub mod views;
