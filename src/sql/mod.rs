//! All that is known of SQL: what a database holds, how its SQL is spelt, whether a statement may
//! run, and what a query gives. No I/O.

pub mod catalog;
pub mod checks;
pub mod column_letters;
pub mod column_set;
pub mod credential;
pub mod dialect;
mod extended;
pub mod finder;
pub mod guard;
pub mod inline;
pub mod moment;
pub mod moving;
pub mod profile;
pub mod result_shape;
pub mod rows;
pub mod sensitive;
mod trino;
pub mod views;
