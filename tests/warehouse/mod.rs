//! The databases that questions are about.

pub mod analytic;
pub mod engines;
mod passwords;
mod remote;
mod row_security;
mod session;
mod snowflake;
